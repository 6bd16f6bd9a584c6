#!/usr/bin/env bash
# Prints the launches and the instructions in one replayed step of each benchmark workload, and the instructions of some
# single ops, on the simulated GPU. It needs the CUDA Toolkit and cuDNN, but no card.
#
#   scripts/gpu-launches.sh [--check] [--plan] [--kernels] [WORKLOAD...]
#
# --check fails if a count is over its bound, --plan also prints each step's plan, and --kernels each kernel's cost.
set -euo pipefail
source "$(dirname "$0")/setup.sh"

{
    install_dependencies "${test_packages[@]}"
    configure ci-cuda -DFLUXNN_BUILD_TESTS=ON
    build ci-cuda fluxnn_gpu_launches
} >&2
exec build/ci-cuda/tests/simulator/fluxnn_gpu_launches "$@"
