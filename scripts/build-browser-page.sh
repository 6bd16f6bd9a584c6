#!/usr/bin/env bash
# Installs what is missing, and builds the page of examples/browser into build/webassembly/browser.
# The argument is the native preset that builds the program for the page's model and images: release unless given.
set -euo pipefail
source "$(dirname "$0")/setup.sh"
source scripts/platforms.sh
preset=${1:-release}

# In a shell of its own, so that the native toolchain's settings do not reach Emscripten.
(
    install_dependencies
    options=(-DFLUXNN_BUILD_EXAMPLES=ON)
    [[ -e build/$preset/CMakeCache.txt ]] || options+=(-DFLUXNN_BUILD_TESTS=OFF) # their libraries may be missing
    configure "$preset" "${options[@]}"
    build "$preset" example_browser_prepare
)

for_webassembly
cmake -S . -B build/webassembly "${cross_options[@]}" -DFLUXNN_LIGHT=ON -DFLUXNN_RUNTIME=ON \
    -DFLUXNN_BROWSER_PREPARE="$PWD/build/$preset/examples/browser_prepare" >/dev/null
cmake --build build/webassembly --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" --target browser_page
echo "Open file://$PWD/build/webassembly/browser/index.html"
