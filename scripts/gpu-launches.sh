#!/usr/bin/env bash
# Prints "name count" for each benchmark workload: the kernels, copies and libraries' calls in one replayed step, on the
# simulated GPU. It needs the CUDA Toolkit and cuDNN, but no card.
#
#   scripts/gpu-launches.sh [--check] [--plan] [WORKLOAD...]
#
# --check fails if a count is over its bound, and --plan also prints each step's plan.
set -euo pipefail
source "$(dirname "$0")/setup.sh"

{
    install_dependencies "${test_packages[@]}"
    configure ci-cuda -DFLUXNN_BUILD_TESTS=ON
    build ci-cuda fluxnn_gpu_launches
} >&2
exec build/ci-cuda/tests/simulator/fluxnn_gpu_launches "$@"
