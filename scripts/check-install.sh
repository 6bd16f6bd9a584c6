#!/usr/bin/env bash
# Builds and runs tests/install outside the checkout, in each way that docs/install.md offers. It needs Debian, and
# installs nothing of fluxnn's on the system. After `scripts/test.sh ci`, every object of the library comes from ccache.
set -euo pipefail
source "$(dirname "$0")/setup.sh"
FLUXNN_TOOLCHAIN=apt install_dependencies "${test_packages[@]}" ccache git pkg-config dpkg-dev file
source scripts/outside.sh

# check_prefix KIND PREFIX
check_prefix() {
    echo "$1: find_package"
    build_with_package "$2"
    quietly "$work/build/app"
    [[ $(ldd "$work/build/app") != *@(blas|omp)* ]] || fail "the program loads a BLAS or OpenMP"

    echo "$1: pkg-config"
    build_with_pkg_config "$2"
    LD_LIBRARY_PATH=$2/lib quietly "$work/by-pkg-config"
}

# check_build KIND BUILD_DIR LIBRARY
check_build() {
    local prefix=$work/$1-moved component
    quietly cmake --build "$2" --target fluxnn fluxnn_mpi fluxnn_onnx fluxnn_runtime fluxnn_command
    quietly cmake --install "$2" --prefix "$work/$1"
    mv "$work/$1" "$prefix"
    [[ -f $prefix/lib/$3 ]] || fail "$3 was not installed"
    if grep -rIlF -e "$PWD/" -e "$work/" "$prefix"; then
        fail "these files name the checkout or the first prefix"
    fi
    check_prefix "$1, moved" "$prefix"

    for component in mpi onnx; do
        echo "$1, moved: fluxnn::$component"
        mkdir -p "$work/$component"
        cp "$work/app/CMakeLists.txt" "$work/$component"
        cmake -DPAGE="docs/${component/mpi/training}.md" -DFENCE=c++ -DOUTPUT="$work/$component/main.cpp" \
            -P tests/manual/extract.cmake
        build_with_package "$prefix" "$work/$component" -DCOMPONENT="$component" -DCMAKE_BUILD_TYPE=Debug
        [[ $(ldd "$work/build/app") != *"not found"* ]] || fail "the program cannot load its libraries"
    done
    (cd "$work" && quietly build/app)  # the last one, since MPI does not start as root

    echo "$1, moved: the command, and fluxnn::runtime from C"
    quietly "$prefix/bin/fluxnn" run tests/data/files/dense-format-1.fluxnn
    quietly cmake --fresh -S tests/install/c -B "$work/c" -DCMAKE_PREFIX_PATH="$prefix"
    quietly cmake --build "$work/c"
    (cd tests/data/files && quietly "$work/c/app")
    if ldd "$work/c/app" | grep -vE 'vdso|ld-linux|lib(fluxnn_runtime|hwy|stdc\+\+|gcc_s|m|c)\.so'; then
        fail "the runtime needs these too"
    fi
    strip -o "$work/c/runtime.so" "$prefix/lib/libfluxnn_runtime.so"
    runtime_size=$(cat "$work/c/app" "$work/c/runtime.so" | wc -c)
    ((runtime_size < 2500000)) || fail "a program and the stripped runtime have $runtime_size bytes, which is over 2.5 MB"

    echo "$1: .deb"
    quietly cpack --config "$2/CPackConfig.cmake" -B "$work/$1-package"
    quietly apt-get install --simulate "$work/$1-package"/*.deb
    dpkg-deb --extract "$work/$1-package"/*.deb "$work/$1-root"
    build_with_package "$work/$1-root/usr"
    quietly "$work/build/app"
}

check_fetch_content() {
    echo "FetchContent"
    # A repository of the files as they are now, committed or not.
    git init -q -b main "$work/repository"
    git ls-files -z --cached --others --exclude-standard | tar -c --null --ignore-failed-read -T - | tar -x -C "$work/repository"
    git -C "$work/repository" add --all
    git -C "$work/repository" -c user.name=fluxnn -c user.email=fluxnn@example.org commit -q -m "Working tree"

    local options=(-DFLUXNN_URL="file://$work/repository" -DFLUXNN_CUDA=OFF -DFLUXNN_WARNINGS_AS_ERRORS=ON)
    quietly cmake -S "$work/app" -B "$work/fetch" "${options[@]}"
    # The clone is built from as deep a folder as build/ci, so that ccache sees the same relative paths. The links do
    # the same for the sources that CMake generates.
    local clone=$work/fetch/_deps/fluxnn-src
    local build=$clone/build/app
    mkdir -p "$build/_deps/fluxnn-build"
    for part in framework backends autodiff layers inference io training; do
        mkdir "$build/$part"
        ln -s "../../$part" "$build/_deps/fluxnn-build/$part"
    done
    quietly cmake -S "$work/app" -B "$build" "${options[@]}" -DFETCHCONTENT_SOURCE_DIR_FLUXNN="$clone"
    CCACHE_BASEDIR=$clone quietly cmake --build "$build"
    quietly "$build/app"

    if ninja -C "$build" -t commands | grep -E "fluxnn-src/(tests|examples|benchmarks|mpi|onnx|command|runtime)/"; then
        fail "as a subproject, fluxnn built more than the library"
    fi
    if ninja -C "$build" -t commands CMakeFiles/app.dir/main.cpp.o | tr ' ' '\n' | grep -E '^-' |
        grep -vE "^-(I$clone/[a-z/]+/include|O3|DNDEBUG|std=gnu\+\+20|M[DTF]|o|c)$"; then
        fail "these flags leaked into the user's target"
    fi
    quietly cmake --install "$build" --prefix "$work/app-prefix"
    [[ ! -e $work/app-prefix ]] || fail "as a subproject, fluxnn installed files with the user's"
}

check_missing_packages() {
    echo "FetchContent, on a system that has none of the packages"
    if cmake -S "$work/app" -B "$work/bare" -DFLUXNN_URL=unused -DFETCHCONTENT_SOURCE_DIR_FLUXNN="$PWD" -DFLUXNN_CUDA=OFF \
        -DFLUXNN_{IMAGES,ONNX}=ON -DCMAKE_FIND_ROOT_PATH="$work/nothing" \
        -DCMAKE_FIND_ROOT_PATH_MODE_{INCLUDE,LIBRARY,PACKAGE}=ONLY >/dev/null 2>"$work/errors"; then
        fail "it was configured all the same"
    fi
    (($(grep -c '^CMake Error' "$work/errors") == 1)) || fail "expected one error: $(cat "$work/errors")"
    for package in lib{hwy,zip,png,onnx}-dev zlib1g-dev nlohmann-json3-dev; do
        grep -q -- "$package" "$work/errors" || fail "$package is not named: $(cat "$work/errors")"
    done
}

configure ci
check_build static build/ci libfluxnn.a
configure ci -B build/ci-shared -DBUILD_SHARED_LIBS=ON -DFLUXNN_BUILD_{TESTS,EXAMPLES,BENCHMARKS}=OFF
check_build shared build/ci-shared libfluxnn.so
check_fetch_content
check_missing_packages

size=$(stat -L -c %s "$work/shared-root/usr/lib/libfluxnn.so")
((size < 6500000)) || fail "the stripped library has $size bytes, which is over 6.5 MB"
echo "All passed. The stripped shared library has $size bytes, and a program with the runtime $runtime_size."
