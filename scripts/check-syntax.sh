#!/usr/bin/env bash
# The quick part of check-platforms.sh: checks the light build's syntax for Windows, macOS 12 and WebAssembly, with Zig's
# Clang. The SIMD files, which are the same for every system, are left out.
set -euo pipefail
source "$(dirname "$0")/setup.sh"
source scripts/platforms.sh
install_packages g++ cmake ninja-build ccache libhwy-dev nlohmann-json3-dev libfast-float-dev
configure ci-light
export CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime

# Debian's libraries, without its C library.
headers=$PWD/build/ci-light/portable-headers
mkdir -p "$headers"
ln -sf /usr/include/{hwy,nlohmann,fast_float} "$headers"

# check TARGET LEFT_OUT OPTIONS... takes Linux's units and include folders, but for the files that match LEFT_OUT.
check() {
    echo "$1"
    use_zig "$1"
    compile="ccache $tools/c++ -std=c++20 -Wall -Wextra -Wpedantic -Werror -isystem $headers ${*:3}"
    printf '#include <%s>\n' algorithm atomic chrono cmath filesystem functional iomanip iostream map memory mutex optional \
        ranges set span sstream unordered_map variant vector >"$headers/standard.hpp"
    $compile -c -fpch-instantiate-templates -Xclang -fno-pch-timestamp -x c++-header "$headers/standard.hpp" -o "$headers/standard.pch"
    compile+=" -include-pch $headers/standard.pch -fsyntax-only"
    ninja -C build/ci-light -t commands fluxnn | grep ' -c ' | grep -vE "/simd/|/float64/|$2" |
        sed -E "s/ -[^I]\S*| [^-]\S*\.[od]\b//g; s|^(ccache )?\S+|$compile|" | xargs -d '\n' -n 1 -P "$(nproc)" sh -c
}

check aarch64-macos.12.0 '^$'
check wasm32-wasi '/posix/' -U_LIBCPP_HAS_{THREADS,FILESYSTEM} -D_LIBCPP_HAS_{THREADS,FILESYSTEM}=1 -fwasm-exceptions
check x86_64-windows-gnu '/posix/|/text/'

echo "The system folder, and the public headers after windows.h"
mapfile -t includes < <(git ls-files '*/include/fluxnn/*' | sed -E 's|(.*/include)/.*|-I\1|' | sort -u)
mapfile -t public < <(git ls-files '*/include/fluxnn/*' ':!*/internal/*')
for file in framework/system/src/windows/*.cpp tests/windows/main.cpp; do
    $compile "${includes[@]}" -Iframework/system/src "$file"
done
printf '#include <%s>\n' windows.h "${public[@]#*/include/}" | grep -v xtensor |
    "$tools/c++" -std=c++20 -fsyntax-only -pedantic-errors "${includes[@]}" -x c++ -
if grep -nE '__attribute__|__builtin_|__int128|__restrict__|__PRETTY_FUNCTION__|\[\[gnu::|\basm\b' "${public[@]}"; then
    echo "FAILED: MSVC does not know these" >&2
    exit 1
fi
