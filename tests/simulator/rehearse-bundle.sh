#!/usr/bin/env bash
# Runs the GPU bundle's runner on the simulated GPU, with stand-ins for compute-sanitizer and for PyTorch's side.
#
#   rehearse-bundle.sh SIMULATED_TESTS SIMULATED_GPU_CHECK
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
bundle=$(mktemp -d)
trap 'rm -rf "$bundle"' EXIT
mkdir "$bundle"/{tests,benchmarks,bin}
ln -s "$1" "$bundle/tests/fluxnn_tests"
ln -s "$2" "$bundle/benchmarks/gpu_check"
ln -s "$root/tests/data" "$bundle/tests/data"
install -m 755 "$root/scripts/gpu-bundle-run.sh" "$bundle/run.sh"
cp "$root/benchmarks/gpu_compare.py" "$bundle/benchmarks"

cat > "$bundle/bin/torch.py" << 'END'
class cuda:
    is_available = staticmethod(lambda: True)
END
cat > "$bundle/benchmarks/peer_gpu.py" << 'END'
import json, os, sys
print(json.dumps({"workload": sys.argv[2], "variant": sys.argv[1], "ms": float(os.environ["PEER_MS"])}))
END
cat > "$bundle/bin/compute-sanitizer" << 'END'
#!/usr/bin/env bash
[[ $FLUXNN_GPU_CACHE == 0 ]] || exit 1
[[ $* != *"--tool racecheck"* ]] || exit 1
while [[ $1 != ./fluxnn_tests ]]; do shift; done
sleep "${SANITIZER_SECONDS:-0}"
exec "$@"
END
chmod +x "$bundle/bin/compute-sanitizer"
export PATH=$bundle/bin:$PATH PYTHONPATH=$bundle/bin PEER_MS=1e6
export FLUXNN_SUITES="replay_test ops_test" FLUXNN_WORKLOADS=tiny FLUXNN_TIMING_SECONDS=0.01

# expect STATUS PATTERN [STEP...]
expect() {
    local status=0 output
    output=$("$bundle/run.sh" "${@:3}" 2>&1) || status=$?
    echo "$output"
    if [[ $status != "$1" || $output != $2 ]]; then
        echo "expected the status $1 and output like '$2', got the status $status" >&2
        tail -n 20 "$bundle"/logs/*.log >&2
        exit 1
    fi
}

expect 0 'smoke: passed*cuDNN 9*| tiny |*| 0 | yes |*times: passed*suites: passed*2 passed*sanitizer: passed*training: passed*'
PEER_MS=1e-6 expect 1 '*times: FAILED*slower than*: tiny' times
FLUXNN_WORKLOADS="absent tiny" expect 1 '*| tiny |*times: FAILED*not every workload was timed*' times
PYTHON=false expect 77 'times: INCOMPLETE*no PyTorch*' times
FLUXNN_SUITES="ops_test absent_test" expect 1 'suites: FAILED*1 passed; failed: absent_test' suites
FLUXNN_SUITES="ops_test:synccheck ops_test:racecheck" expect 1 '*1 passed; failed: ops_test:racecheck' sanitizer
SANITIZER_SECONDS=60 FLUXNN_SUITE_SECONDS=1 expect 77 'sanitizer: INCOMPLETE*out of time: replay_test ops_test' sanitizer
FLUXNN_SIMULATE_MISSING=libcublas expect 1 'smoke: FAILED*cuBLAS: missing*' smoke
expect 2 '*there is no step*' everything
