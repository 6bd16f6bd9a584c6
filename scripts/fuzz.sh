#!/usr/bin/env bash
# Fuzzes the file parsers under AddressSanitizer and UndefinedBehaviorSanitizer, with memory capped.
# Usage: scripts/fuzz.sh [SECONDS_EACH [TARGET...]]. The corpus and any crashing input are kept in build/fuzz.
set -euo pipefail
source "$(dirname "$0")/setup.sh"

seconds=${1:-600}
targets=("${@:2}")
((${#targets[@]})) || targets=(safetensors npy npz idx csv image audio onnx model description)
build=build/fuzz

install_dependencies "${test_packages[@]}"
use_clang
cmake -S tests/fuzz -B "$build" -G Ninja "${toolchain_options[@]}"
cmake --build "$build"

for target in "${targets[@]}"; do
    mkdir -p "$build/corpus/$target"
    if [[ $target == onnx ]]; then
        use_python interop tests/interop/requirements.txt
        "$venv/bin/python" tests/interop/node_cases.py "$build/corpus/onnx"
    fi
    if [[ $target == description ]]; then
        for name in dense exact int8 sums; do
            LC_ALL=C grep -azoP '(?s)precision .*\nend\s+\) \)' "tests/data/files/$name-format-1.fluxnn" | tr -d '\0' |
                cat <(echo "$name") - >"$build/corpus/$target/$name"
        done
    fi
    longest=4096
    [[ $target != @(model|description) ]] || longest=131072
    FLUXNN_FUZZ_TARGET=$target "$build/fluxnn_fuzz" "$build/corpus/$target" tests/data/files \
        -max_total_time="$seconds" -max_len="$longest" -timeout=10 -rss_limit_mb=1024 -malloc_limit_mb=64 \
        -artifact_prefix="$build/$target-" -print_final_stats=1
done
