# Sourced by the scripts that build a user's project, which is a copy of tests/install in $work/app.
# shellcheck shell=bash

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp -r tests/install "$work/app"
export CMAKE_GENERATOR=Ninja CMAKE_BUILD_TYPE=Release CMAKE_BUILD_PARALLEL_LEVEL=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}

fail() {
    echo "FAILED: $*" >&2
    exit 1
}

# Shows a command's output only if it fails.
quietly() {
    "$@" >"$work/log" 2>&1 || {
        cat "$work/log" >&2
        fail "$*"
    }
}

# build_with_package PREFIX [SOURCE [CMAKE OPTIONS...]] leaves the program $work/build/app.
build_with_package() {
    rm -rf "$work/build"
    quietly cmake -S "${2:-$work/app}" -B "$work/build" -DCMAKE_PREFIX_PATH="$1" "${@:3}"
    grep -q "^fluxnn_DIR:PATH=$1/" "$work/build/CMakeCache.txt" || fail "find_package took a fluxnn from outside $1"
    quietly cmake --build "$work/build"
}

# build_with_pkg_config PREFIX leaves the program $work/by-pkg-config.
build_with_pkg_config() {
    local flags
    read -ra flags < <(PKG_CONFIG_LIBDIR=$1/lib/pkgconfig pkg-config --cflags --libs fluxnn)
    quietly c++ -std=c++20 "$work/app/main.cpp" "${flags[@]}" -o "$work/by-pkg-config"
}
