#!/usr/bin/env python3
"""Times batch-1 inference in fluxnn and in ONNX Runtime, interleaved, and prints a Markdown table.

Run it with a Python that has numpy and onnxruntime. ONNX Runtime runs the model that fluxnn exports,
with its input and output bound beforehand, and must give the same values. The best round counts.
"""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime

HERE = Path(__file__).resolve().parent


def median_ms(work: Callable[[], object], seconds: float) -> float:
    """As in timing.hpp."""

    def timed(count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            work()
        return (time.perf_counter() - start) / count

    timed(3)
    count = max(1, int(seconds / 7 / timed(2)))
    return 1e3 * statistics.median(timed(count) for _ in range(7))


def time_fluxnn(program: Path, model: str, folder: Path, threads: int, seconds: float) -> float:
    command = [str(program), model, str(folder), "--seconds", str(seconds)]
    output = subprocess.check_output(command, env=os.environ | {"OMP_NUM_THREADS": str(threads)})
    return float(json.loads(output)["ms"])


def time_onnx_runtime(folder: Path, threads: int, seconds: float) -> float:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(folder / "model.onnx", options, providers=["CPUExecutionProvider"])
    x, expected = np.load(folder / "input.npy"), np.load(folder / "output.npy")
    y = np.zeros_like(expected)
    binding = session.io_binding()
    binding.bind_cpu_input("input", x)
    binding.bind_output("output", "cpu", 0, y.dtype.type, y.shape, y.ctypes.data)
    ms = median_ms(lambda: session.run_with_iobinding(binding), seconds)
    np.testing.assert_allclose(y, expected, rtol=0, atol=1e-4)
    return ms


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["tiny", "convnet", "resnet18"])
    parser.add_argument("--build", type=Path, default=HERE.parent / "build/release")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)), help="tiny always has one")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=1, help="for each program, model and round")
    arguments = parser.parse_args()
    program = arguments.build / "benchmarks/inference"
    if not program.is_file():
        parser.error(f"{program} is missing: build with -DFLUXNN_ONNX=ON, or give --build")
    if min(arguments.threads, arguments.rounds) < 1:
        parser.error("--threads and --rounds must be at least 1")

    print(f"| Model | Threads | fluxnn, µs | ONNX Runtime {onnxruntime.__version__}, µs | Speed-up |")
    print("|---|--:|--:|--:|--:|")
    for model in arguments.models:
        threads = 1 if model == "tiny" else arguments.threads
        ours = theirs = float("inf")
        with tempfile.TemporaryDirectory() as folder:
            for _ in range(arguments.rounds):
                ours = min(ours, time_fluxnn(program, model, Path(folder), threads, arguments.seconds))
                theirs = min(theirs, time_onnx_runtime(Path(folder), threads, arguments.seconds))
        print(f"| {model} | {threads} | {1e3 * ours:,.1f} | {1e3 * theirs:,.1f} | {theirs / ours:.2f}x |", flush=True)
    print("\nONNX Runtime's times include one call from Python, which matters for tiny.")


if __name__ == "__main__":
    main()
