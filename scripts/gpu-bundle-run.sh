#!/usr/bin/env bash
# The run.sh of the archive that gpu-bundle.sh makes.
#
#   run.sh [smoke] [times] [suites] [sanitizer] [training]     (all five by default, in this order)
#
# Each step ends within seven minutes, and all within twenty. Each writes logs/STEP.log and prints one summary line. The
# exit status is 0 only if every step passed: 1 if one failed, and otherwise 77 if one was skipped or ran out of time.
#
# FLUXNN_SUITES and FLUXNN_WORKLOADS are lists with spaces that choose some of each. FLUXNN_STEP_SECONDS and
# FLUXNN_SUITE_SECONDS change the limits, FLUXNN_TIMING_SECONDS the length of a timing, and PYTHON the peers' Python.
set -uo pipefail
here=$(cd "$(dirname "$0")" && pwd)
python=${PYTHON:-python3}
logs=$here/logs
declare -A seconds_for=([smoke]=90 [times]=400 [suites]=330 [sanitizer]=280 [training]=60)
suite_seconds=${FLUXNN_SUITE_SECONDS:-240}
all_steps=(smoke times suites sanitizer training)
incomplete=77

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

# within SECONDS COMMAND...: the limit is also no later than the step's deadline. A command that is stopped gives 77.
within() {
    local left=$((deadline - SECONDS)) status
    ((left > 0)) || return $incomplete
    timeout --kill-after 5 $(($1 < left ? $1 : left)) "${@:2}"
    status=$?
    return $((status == 124 || status == 137 ? incomplete : status == incomplete ? 1 : status))
}

ours() { within "$1" env LD_LIBRARY_PATH="$libraries" "${@:2}"; }
gpu_check() { ours "$step_seconds" "$here/benchmarks/gpu_check" "$@"; }

# run_suites "SUITE..." [PREFIX...]: each in a process of its own, since one crashed kernel ends a process's use of a GPU.
# SUITE:TOOL ends the prefix with --tool TOOL.
run_suites() {
    local suite tool passed=0 failed=() late=() folder=$logs/$step jobs=$(($(nproc) < 8 ? $(nproc) : 8))
    rm -rf "$folder" && mkdir "$folder"
    for suite in $1; do
        while (($(jobs -rp | wc -l) >= jobs)); do
            wait -n
        done
        tool=()
        [[ $suite != *:* ]] || tool=(--tool "${suite#*:}")
        (
            # These compile new kernels for every random case, so they take a tenth of them.
            [[ $suite != random_models_test && $suite != random_programs_test ]] || export FLUXNN_TEST_FEWER_CASES=1
            cd "$here/tests" && ours "$suite_seconds" FLUXNN_TEST_DEVICE=cuda FLUXNN_REQUIRE_GPU=1 OMP_NUM_THREADS=2 \
                "${@:2}" "${tool[@]}" ./fluxnn_tests --run_test="${suite%:*}" --report_level=short
            echo $? > "$folder/$suite.status"
        ) > "$folder/$suite.log" 2>&1 &
    done
    wait
    for suite in $1; do
        case $(< "$folder/$suite.status") in
            0) passed=$((passed + 1)) ;;
            "$incomplete") late+=("$suite") ;;
            *) failed+=("$suite") && tail -v -n 30 "$folder/$suite.log" ;;
        esac
    done
    echo "$passed passed${failed:+; failed: ${failed[*]}}${late:+; out of time: ${late[*]}}"
    return $((${#failed[@]} > 0 || passed + ${#late[@]} == 0 ? 1 : ${#late[@]} > 0 ? incomplete : 0))
}

# The last line that a step prints is its summary.

step_smoke() {
    nvidia-smi --query-gpu=name,driver_version --format=csv 2> /dev/null
    gpu_check smoke && echo "the gradients agree with the CPU's, on $(grep -m 1 'compute capability' "$logs/smoke.log")"
}

compare_times() {
    if ! "$python" -c 'import sys, torch; sys.exit(not torch.cuda.is_available())' 2> /dev/null; then
        echo "$python has no PyTorch for this GPU to compare with (set PYTHON). Our own times are in logs/times.jsonl"
        return $incomplete
    fi
    "$python" "$here/benchmarks/gpu_compare.py" "$logs/times.jsonl" --within $((deadline - SECONDS - 10))
}

# The workloads that ran are compared even if another did not.
step_times() {
    local own=0 compared=0
    # shellcheck disable=SC2086
    gpu_check time "${FLUXNN_TIMING_SECONDS:-1}" ${FLUXNN_WORKLOADS-} | tee "$logs/times.jsonl" || own=$?
    [[ ! -s $logs/times.jsonl ]] || compare_times || compared=$?
    ((own == 0)) || echo "not every workload was timed (see logs/times.log). The rest: $(tail -n 1 "$logs/times.log")"
    return $((own != 0 && compared != 1 ? own : compared))
}

step_suites() {
    run_suites "${FLUXNN_SUITES:-$(cd "$here/tests" && ours 60 FLUXNN_TEST_DEVICE=cpu ./fluxnn_tests --list_content 2>&1 |
        sed -n 's/^\([a-z0-9_]*_test\)\*$/\1/p')}"
}

step_sanitizer() {
    local sanitizer
    if ! sanitizer=$(PATH=$PATH:${CUDA_HOME:-/usr/local/cuda}/bin command -v compute-sanitizer); then
        echo "compute-sanitizer is not on PATH"
        return $incomplete
    fi
    # These suites reach all our kernels, whose entries are run_items, run_blocks and run_formulas. The cache would hide small overruns.
    local suites="gpu_kernels_test fused_test plan_test ops_test replay_test optimisers_test"
    run_suites "${FLUXNN_SUITES:-$suites gpu_kernels_test:racecheck gpu_kernels_test:synccheck}" \
        FLUXNN_GPU_CACHE=0 "$sanitizer" --error-exitcode 1 --report-api-errors no \
        --kernel-name kns=run_items --kernel-name kns=run_blocks --kernel-name kns=run_formulas --kernel-name kns=MergeSort
}

step_training() { gpu_check train 60; }

steps=("${@:-${all_steps[@]}}")
for step in "${steps[@]}"; do
    if ! declare -F "step_$step" > /dev/null; then
        echo "run.sh: there is no step '$step'. Choose from: ${all_steps[*]}." >&2
        exit 2
    fi
done

mkdir -p "$logs"
result=0
for step in "${steps[@]}"; do
    start=$SECONDS
    step_seconds=${FLUXNN_STEP_SECONDS:-${seconds_for[$step]}}
    deadline=$((start + step_seconds))
    "step_$step" > "$logs/$step.log" 2>&1
    case $? in
        0) verdict=passed ;;
        "$incomplete") verdict=INCOMPLETE result=$((result == 1 ? 1 : incomplete)) ;;
        *) verdict=FAILED result=1 ;;
    esac
    grep '^|' "$logs/$step.log"
    echo "$step: $verdict in $((SECONDS - start)) s: $(tail -n 1 "$logs/$step.log")" | tee -a "$logs/summary.txt"
done
exit $result
