#!/usr/bin/env bash
# Installs what is missing, builds everything, and runs the tests. The argument is a CMake preset: release unless given.
set -euo pipefail
source "$(dirname "$0")/setup.sh"
preset=${1:-release}

install_dependencies "${test_packages[@]}"
if [[ $preset == sanitize || $preset == tsan ]]; then
    install_packages clang-16 llvm-16 libclang-rt-16-dev libomp-16-dev
fi
configure "$preset" -DFLUXNN_BUILD_TESTS=ON
build "$preset"
ctest --preset "$preset" --parallel "$(nproc)"
