#!/usr/bin/env python3
"""Puts PyTorch's step times on a GPU beside those of `gpu_check time`, and gives a verdict.

The exit status is 1 if a step is slower than PyTorch's best without compiling, if the geometric mean is behind
its best of all, or if a step fell back from cuDNN or was not replayed. It is 77 if a time is missing.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

VARIANTS = ["graph", "eager", "compile+graph"]  # the most telling first, in case time runs out
NOT_COMPILED = {"lstm", "amp", "pinn"}


def time_peer(variant: str, names: list[str], deadline: float) -> dict[str, float]:
    """The best time for each workload that is done by the deadline."""
    with tempfile.TemporaryFile("w+") as output:
        command = [sys.executable, str(Path(__file__).with_name("peer_gpu.py")), variant, *names]
        try:
            subprocess.run(command, stdout=output, timeout=max(deadline - time.monotonic(), 0), check=False)
        except subprocess.TimeoutExpired:
            print(f"PyTorch's {variant} ran out of time", flush=True)
        output.seek(0)
        rows = [json.loads(line) for line in output if line.startswith("{")]
    times: dict[str, float] = {}
    for row in rows:
        if "error" in row:
            print(f"PyTorch's {variant} failed on {row['workload']}: {row['error']}")
        else:
            times[row["workload"]] = min(row["ms"], times.get(row["workload"], row["ms"]))
    return times


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ours", type=Path, help="what `gpu_check time` printed")
    parser.add_argument("--within", type=float, default=400, help="seconds for all of PyTorch's timings")
    args = parser.parse_args()
    deadline = time.monotonic() + args.within
    ours = {row["workload"]: row for row in map(json.loads, args.ours.read_text().splitlines())}
    peers = {variant: time_peer(variant, list(ours), deadline) for variant in VARIANTS}

    print(f"| Workload | fluxnn, ms | {' | '.join(VARIANTS)} | Ratio | Fall-backs | Replayed |\n|---" + "|--:" * 7 + "|")
    ratios, slower, irregular, missing = [], [], [], []
    for name, row in ours.items():
        times = {variant: peers[variant][name] for variant in VARIANTS if name in peers[variant]}
        ratio = min(times.values()) / row["best_ms"] if times else None
        ratios += [ratio] if ratio else []
        if any(ms < row["best_ms"] for variant, ms in times.items() if "compile" not in variant):
            slower.append(name)
        if row["fallbacks"] > 0 or not row["replayed"]:
            irregular.append(name)
        if len(times) < len(VARIANTS) - (name in NOT_COMPILED):
            missing.append(name)
        cells = [f"{value:.3g}" if value else "" for value in (row["best_ms"], *map(times.get, VARIANTS), ratio)]
        print(f"| {name} | {' | '.join(cells)} | {row['fallbacks']} | {'yes' if row['replayed'] else 'no'} |")

    mean = statistics.geometric_mean(ratios) if ratios else float("nan")
    remarks = {"fell back or not replayed": irregular, "without all of PyTorch's times": missing,
               "slower than PyTorch without compiling": slower}
    print(f"PyTorch's best over ours is {mean:.3g} in the geometric mean"
          + "".join(f"; {remark}: {' '.join(names)}" for remark, names in remarks.items() if names))
    return 1 if slower or irregular or mean < 1 else 77 if missing else 0


if __name__ == "__main__":
    sys.exit(main())
