#!/usr/bin/env bash
# Installs what is missing, builds everything, and runs the tests. The argument is a CMake preset: release unless given.
set -euo pipefail
source "$(dirname "$0")/setup.sh"
preset=${1:-release}

[[ $preset != ci-conda ]] || FLUXNN_TOOLCHAIN=conda
if [[ $preset == ci-arm ]]; then
    install_arm_dependencies
else
    install_dependencies "${test_packages[@]}"
fi
if [[ $preset == sanitize || $preset == tsan ]]; then
    use_clang
fi
configure "$preset" -DFLUXNN_BUILD_TESTS=ON
build "$preset"
ctest --preset "$preset" --parallel "$(nproc)"
