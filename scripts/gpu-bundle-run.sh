#!/usr/bin/env bash
# The run.sh of the archive that gpu-bundle.sh makes.
#
#   run.sh [tests] [sanitizer] [example] [benchmarks]     (all four by default)
#
# A step's status is 77 when it is skipped, and then it says what it lacks.
set -uo pipefail
here=$(cd "$(dirname "$0")" && pwd)
python=${PYTHON:-python3}
skipped=77

# The folders of NVIDIA's pip packages, if any are installed.
pip_libraries() {
    "$python" - 2> /dev/null << 'END'
import glob, nvidia
print(":".join(folder for root in nvidia.__path__ for folder in sorted(glob.glob(root + "/*/lib"))))
END
}

# Only our own programs get the bundled libraries: PyTorch brings its own.
libraries=$here/lib
for folders in "${LD_LIBRARY_PATH-}" "$(pip_libraries)" "${CUDA_HOME:-/usr/local/cuda}"/{lib64,lib}; do
    libraries+=${folders:+:$folders}
done
ours() { LD_LIBRARY_PATH=$libraries "$@"; }

run_tests() {
    (cd "$here/tests" && FLUXNN_TEST_DEVICE=cuda FLUXNN_REQUIRE_GPU=1 ours "$@" ./fluxnn_tests --report_level=short)
}

skip() {
    echo "skipped: $1"
    return $skipped
}

step_tests() { run_tests; }

step_sanitizer() {
    local sanitizer
    sanitizer=$(PATH=$PATH:${CUDA_HOME:-/usr/local/cuda}/bin command -v compute-sanitizer) ||
        skip "compute-sanitizer is not on PATH" || return
    # run_items is the entry of all our kernels. Some tests make an allocation fail on purpose.
    run_tests "$sanitizer" --error-exitcode 1 --kernel-name kns=run_items --report-api-errors no
}

step_example() {
    [[ -n ${FLUXNN_DATA-} || -d /usr/share/datasets/fashion-mnist || -d ~/.cache/fluxnn/fashion-mnist ]] ||
        skip "set FLUXNN_DATA to the folder of Fashion-MNIST's four files" || return
    ours "$here/examples/fashion_mnist" --device cuda
}

step_benchmarks() {
    ours "$here/benchmarks/step" --device cuda || return
    "$python" -c 'import torch' 2> /dev/null || skip "$python has no PyTorch to compare with (set PYTHON)" || return
    "$python" "$here/benchmarks/peer_torch.py" --device cuda --compile
}

steps=("$@")
((${#steps[@]} > 0)) || steps=(tests sanitizer example benchmarks)
for step in "${steps[@]}"; do
    if ! declare -F "step_$step" > /dev/null; then
        echo "run.sh: there is no step '$step'. Choose from tests, sanitizer, example and benchmarks." >&2
        exit 2
    fi
done

nvidia-smi --query-gpu=name,driver_version --format=csv 2> /dev/null
summary=
result=0
for step in "${steps[@]}"; do
    echo "== $step"
    "step_$step"
    case $? in
        0) summary+="$step: passed"$'\n' ;;
        "$skipped") summary+="$step: skipped"$'\n' ;;
        *) summary+="$step: FAILED"$'\n' result=1 ;;
    esac
done
printf '== summary\n%s' "$summary"
exit $result
