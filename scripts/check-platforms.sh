#!/usr/bin/env bash
# Builds for other systems, and runs what Linux can: Windows under Wine, WebAssembly under node and in Chromium, and ARM
# under qemu. macOS is only compiled and linked. It needs Debian on x86-64, root or sudo, and micromamba, mamba or conda.
# The arguments choose among the checks, which all run unless some are named.
set -euo pipefail
source "$(dirname "$0")/setup.sh"
source scripts/platforms.sh

export CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime
passed=0 skipped=0 linked=0 agreed=0
sample=$PWD/build/platform-sample

# build_for FOLDER TARGETS CMAKE_OPTIONS...
build_for() {
    folder=build/$1
    [[ $(cat "$folder.root" 2>/dev/null) == "$root" ]] || rm -rf "$folder"
    cmake -S . -B "$folder" "${cross_options[@]}" -DFLUXNN_WARNINGS_AS_ERRORS=ON \
        -DFLUXNN_{CUDA,MPI,ONNX,BUILD_BENCHMARKS}=OFF "${@:3}" >/dev/null
    echo "$root" >"$folder.root"
    # shellcheck disable=SC2086
    cmake --build "$folder" --parallel "$(nproc)" --target $2
}

run_suites() {
    FLUXNN_TEST_FEWER_CASES=1 ctest --test-dir "$folder" --parallel "$(nproc)" --output-on-failure --no-tests=error \
        --exclude-regex '7_threads$' --output-junit results.xml
    passed=$((passed + $(grep -c 'status="run"' "$folder/results.xml")))
    skipped=$((skipped + $(grep -c 'status="notrun"' "$folder/results.xml" || true)))
}

# agrees COMMAND... holds a system's outputs of a saved model to those of Linux on x86-64.
agrees() {
    "$@" check "$sample"
    agreed=$((agreed + 1))
}

save_sample() (
    install_dependencies "${test_packages[@]}"
    configure ci -DFLUXNN_BUILD_TESTS=ON
    build ci same_outputs
    build/ci/tests/same_outputs write "$sample"
)

# windows COMPILER PRECOMPILES
windows() {
    for_windows "$1"
    local targets="fluxnn_tests fluxnn_windows_tests fluxnn_c_program fluxnn_command example_physics_informed same_outputs"
    build_for "windows-$1" "$targets" -DCMAKE_CXX_FLAGS_RELEASE="-O1 -DNDEBUG" -DFLUXNN_PRECOMPILE_HEADERS="$2"
    wineserver --persistent=30 || true # or the first test would start it, and CTest would wait for it
    wineboot >/dev/null 2>&1
    run_suites
    agrees wine "$folder/tests/same_outputs.exe"
}

macos() {
    for_macos "$1"
    build_for "macos-$1" all -DCMAKE_CXX_FLAGS_RELEASE=-O0 -DFLUXNN_{BUILD_TESTS,BUILD_EXAMPLES,ZIP}=OFF \
        -DFLUXNN_{COMMAND,PRECOMPILE_HEADERS}=ON
    linked=$((linked + 1))
}

webassembly() {
    for_webassembly
    build_for webassembly all -DFLUXNN_{LIGHT,RUNTIME,BUILD_TESTS}=ON
    run_suites
    agrees "$portable/bin/node" "$folder/tests/same_outputs.js"
}

browser() {
    install_packages chromium
    use_portable_packages
    scripts/build-browser-page.sh ci
    "$portable/bin/node" tests/browser/page_test.mjs
    passed=$((passed + 1))
}

arm() {
    install_arm_dependencies
    configure ci-arm -DFLUXNN_BUILD_TESTS=ON
    build ci-arm same_outputs
    toolchain_options=()
    agrees qemu-aarch64 -cpu cortex-a72 -L /usr/aarch64-linux-gnu build/ci-arm/tests/same_outputs
}

declare -A commands=(
    [windows-clang]="windows clang ON"
    [windows-mingw]="windows mingw OFF"
    [macos-arm64]="macos arm64"
    [macos-x86_64]="macos x86_64"
    [webassembly]=webassembly
    [browser]=browser
    [arm]=arm
)
(($# > 0)) || set -- windows-clang windows-mingw macos-arm64 macos-x86_64 webassembly browser arm

install_packages ccache
stage "the sample model" save_sample
for check in "$@"; do
    read -ra command <<<"${commands[$check]:?is not one of: ${!commands[*]}}"
    stage "$check" "${command[@]}"
done
trap - EXIT
printf '\n%s' "$stage_times"
echo "$passed tests passed, $skipped were skipped, $linked builds for macOS linked, and $agreed builds agree with Linux."
