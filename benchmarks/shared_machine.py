"""Times each workload's training step alone, beside a second training, and beside a busy process.

Usage: shared_machine.py STEP [--baseline OLDER_STEP] [WORKLOAD...], where STEP is the program benchmarks/step.
The cases take turns, and each one's best round counts. The last columns are ratios of times.
"""

import argparse
import json
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

WORKLOADS = "tiny mlp lenet convnet resnet20 separable tcn gpt lstm amp unet vae tabular pinn recommender".split()
MOST_SLOWDOWN_WHEN_SHARED = 2.5
MOST_SLOWDOWN_AGAINST_BASELINE = 1.03


def step_ms(command: list[str], seconds: float) -> float:
    output = subprocess.run([*command, "--seconds", str(seconds)], capture_output=True, check=True).stdout
    return float(json.loads(output)["best_ms"])


@contextmanager
def beside(command: list[str]) -> Iterator[None]:
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as other:
        try:
            time.sleep(0.1)
            yield
        finally:
            other.kill()


def one_round(step: list[str], baseline: list[str] | None, seconds: float) -> dict[str, float]:
    times = {"alone": step_ms(step, seconds)}
    if baseline:
        times["baseline"] = step_ms(baseline, seconds)
    with beside([*step, "--seconds", "1000"]):
        times["two trainings"] = step_ms(step, seconds)
    with beside([sys.executable, "-c", "while True: pass"]):
        times["busy process"] = step_ms(step, seconds)
    return times


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step")
    parser.add_argument("workloads", nargs="*", default=WORKLOADS)
    parser.add_argument("--baseline", help="the same program of another release")
    parser.add_argument("--threads", default="2")
    parser.add_argument("--seconds", type=float, default=0.5)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_intermixed_args()

    is_within_limits = True
    for workload in options.workloads:
        arguments = [workload, "--threads", options.threads]
        baseline = [options.baseline, *arguments] if options.baseline else None
        rounds = [one_round([options.step, *arguments], baseline, options.seconds) for _ in range(options.rounds)]
        best = {case: min(times[case] for times in rounds) for case in rounds[0]}
        row = {"alone, ms": best["alone"]} | {
            case: best[case] / best["alone"] for case in ("two trainings", "busy process")
        }
        if baseline:
            row["over baseline"] = best["alone"] / best["baseline"]
        if workload == options.workloads[0]:
            print(f"{'workload':12}" + "".join(f"{case:>15}" for case in row))
        print(f"{workload:12}" + "".join(f"{value:15.3f}" for value in row.values()), flush=True)
        is_within_limits &= max(row["two trainings"], row["busy process"]) <= MOST_SLOWDOWN_WHEN_SHARED
        is_within_limits &= row.get("over baseline", 1) <= MOST_SLOWDOWN_AGAINST_BASELINE
    return 0 if is_within_limits else 1


if __name__ == "__main__":
    sys.exit(main())
