#!/usr/bin/env bash
# Fuzzes the file parsers under AddressSanitizer and UndefinedBehaviorSanitizer, with memory capped.
# Usage: scripts/fuzz.sh [SECONDS_EACH [TARGET...]]. The corpus and any crashing input are kept in build/fuzz.
# Needs Clang and its runtime (Debian: clang-16, libclang-rt-16-dev, libomp-16-dev).
set -euo pipefail
cd "$(dirname "$0")/.."

seconds=${1:-600}
targets=("${@:2}")
((${#targets[@]})) || targets=(safetensors npy npz idx csv image)
build=build/fuzz

cmake -S tests/fuzz -B "$build" -G Ninja -DCMAKE_CXX_COMPILER="${CXX:-$(command -v clang++-16 || echo clang++)}"
cmake --build "$build"

for target in "${targets[@]}"; do
    mkdir -p "$build/corpus/$target"
    FLUXNN_FUZZ_TARGET=$target "$build/fluxnn_fuzz" "$build/corpus/$target" tests/data/files \
        -max_total_time="$seconds" -max_len=4096 -timeout=10 -rss_limit_mb=1024 -malloc_limit_mb=64 \
        -artifact_prefix="$build/$target-" -print_final_stats=1
done
