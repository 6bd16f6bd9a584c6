#!/usr/bin/env bash
# Builds the examples and the manual's programs of each earlier release against today's installed package, after
# their upgrade steps, and runs those that need no files. It needs the history of a full clone.
set -euo pipefail
source "$(dirname "$0")/setup.sh"
install_dependencies "${test_packages[@]}" git

releases=(0.1.0=db775b87403c4abd23277bed9223f16889806c23 0.2.0=847832b581e5ceb0a3c650088da07881edb97228)
work=$PWD/build/compatibility

configure ci
build ci fluxnn fluxnn_mpi fluxnn_onnx
rm -rf "$work"
cmake --install build/ci --prefix "$work/prefix" >/dev/null

for release in "${releases[@]}"; do
    version=${release%=*}
    echo "The programs of $version"
    mkdir -p "$work/$version/source"
    git archive "${release#*=}" README.md docs examples mpi/example | tar -x -C "$work/$version/source"
    find "$work/$version/source" \( -name '*.?pp' -o -name '*.md' \) -exec sed -i -f tests/compatibility/upgrade.sed {} +
    cmake -S tests/compatibility -B "$work/$version/build" -G Ninja --log-level=NOTICE \
        -Dfluxnn_ROOT="$work/prefix" -DRELEASE="$version" -DSOURCE="$work/$version/source" >/dev/null
    cmake --build "$work/$version/build" --parallel "$(nproc)"
    ctest --test-dir "$work/$version/build" --parallel "$(nproc)" --output-on-failure --no-tests=error
done
