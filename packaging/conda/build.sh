#!/usr/bin/env bash
set -euo pipefail

if ! grep -qF "project(fluxnn VERSION $PKG_VERSION " CMakeLists.txt; then
    echo "recipe.yaml has the version $PKG_VERSION, and CMakeLists.txt has another." >&2
    exit 1
fi

# The parts are ON and not AUTO, so that a missing library is an error.
generated_code=OFF
[[ ${target_platform:?} != *-64 ]] || generated_code=ON
# shellcheck disable=SC2086 # CMAKE_ARGS is a list of options, from conda's compiler
cmake -B build/conda-package -G Ninja $CMAKE_ARGS -DCMAKE_BUILD_TYPE=Release -DCMAKE_INSTALL_PREFIX="$PREFIX" \
    -DBUILD_SHARED_LIBS=ON -DFLUXNN_BUILD_{TESTS,EXAMPLES,BENCHMARKS}=OFF -DFLUXNN_{CUDA,MPI,ONNX}=OFF \
    -DFLUXNN_{AUDIO,COMMAND,IMAGES,LINALG,RUNTIME,ZIP}=ON -DFLUXNN_GENERATED_CODE=$generated_code
cmake --build build/conda-package --parallel "$CPU_COUNT"
cmake --install build/conda-package
