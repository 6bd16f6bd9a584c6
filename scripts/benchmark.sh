#!/usr/bin/env bash
# Builds the benchmarks and times them beside PyTorch and JAX. Arguments go to benchmarks/compare.py: try --help.
# PYTHON names an interpreter that has the peers. Without it, they are installed from conda-forge into build/peers.
set -euo pipefail
source "$(dirname "$0")/setup.sh"

python=${PYTHON:-build/peers/bin/python}
if ! command -v "$python" >/dev/null; then
    if ! conda=$(command -v micromamba mamba conda | head -n 1) || [[ -z $conda ]]; then
        echo "Set PYTHON to an interpreter that has torch, jax and optax, or install micromamba." >&2
        exit 1
    fi
    echo "Installing PyTorch and JAX into build/peers"
    "$conda" create -y -q -p "$PWD/build/peers" --override-channels -c conda-forge python=3.12 pytorch-cpu jax optax
    python=build/peers/bin/python
fi
install_dependencies
configure release -DFLUXNN_BUILD_TESTS=OFF
build release bench_step bench_peak bench_padding bench_lengths bench_ops bench_streaming
exec "$python" benchmarks/compare.py "$@"
