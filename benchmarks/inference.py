#!/usr/bin/env python3
"""Times a Predictor and ONNX Runtime on the same files at batch 1, interleaved, and prints a Markdown table.

Run it with a Python that has torch, onnx and onnxruntime. A model is an .onnx file, or a workload, which PyTorch exports.
ONNX Runtime has its inputs and outputs bound beforehand, and both must give the same values. The best round counts.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import warnings
from pathlib import Path

import numpy as np
import onnxruntime
import peer_everyday
import peer_torch
import torch

HERE = Path(__file__).resolve().parent
USUAL = ["mlp", "convnet", "resnet20", "separable", "tcn", "gpt", "lstm", "amp", "unet"]


def export(name: str, path: Path) -> None:
    torch.manual_seed(0)
    if name in peer_torch.WORKLOADS:
        model, shape = peer_torch.make_workload(name)
        x = torch.randn(1, *shape[1:])
    else:
        model, _, batch = peer_everyday.WORKLOADS[name]()
        x = batch[0][:1]
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(model.eval(), (x,), path, dynamo=False, opset_version=17)


def bind(session: onnxruntime.InferenceSession, folder: Path, length: int) -> onnxruntime.IOBinding:
    """Makes up the inputs, and leaves them and the first output in the folder."""
    random = np.random.default_rng(0)
    inputs = {}
    binding = session.io_binding()
    for place, port in enumerate(session.get_inputs()):
        shape = [size if isinstance(size, int) else length if axis > 0 else 1 for axis, size in enumerate(port.shape)]
        x = random.integers(0, 2, shape) if "int64" in port.type else random.standard_normal(shape, np.float32)
        np.save(folder / f"input_{place}.npy", x)
        binding.bind_cpu_input(port.name, x)
        inputs[port.name] = x
    outputs = session.run(None, inputs)
    np.save(folder / "output.npy", outputs[0])
    for port, y in zip(session.get_outputs(), outputs, strict=True):
        binding.bind_ortvalue_output(port.name, onnxruntime.OrtValue.ortvalue_from_shape_and_type(y.shape, y.dtype.type))
    return binding


def time_both(model: Path, folder: Path, arguments: argparse.Namespace) -> tuple[float, float]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = arguments.threads
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    binding = bind(session, folder, arguments.length)
    command = [arguments.build / "benchmarks/inference", model, folder,
               f"--threads={arguments.threads}", f"--seconds={arguments.seconds}"]
    ours, theirs = [], []
    for _ in range(arguments.rounds):
        ours.append(json.loads(subprocess.check_output(command))["ms"])
        theirs.append(peer_torch.median_ms(lambda: session.run_with_iobinding(binding), "cpu", arguments.seconds))
    return min(ours), min(theirs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=USUAL)
    parser.add_argument("--build", type=Path, default=HERE.parent / "build/release")
    parser.add_argument("--keep", type=Path, help="a folder for the exported models and their inputs")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--length", type=int, default=128, help="of a file's dynamic axes, besides the batch")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=1, help="for each program, model and round")
    arguments = parser.parse_args()
    if not (arguments.build / "benchmarks/inference").is_file():
        parser.error(f"{arguments.build} has no benchmarks/inference: build with -DFLUXNN_ONNX=ON, or give --build")
    if min(arguments.threads, arguments.rounds) < 1:
        parser.error("--threads and --rounds must be at least 1")

    print(f"| Model | fluxnn, µs | ONNX Runtime {onnxruntime.__version__}, µs | Ratio |\n|---|--:|--:|--:|")
    ratios = []
    with tempfile.TemporaryDirectory() as temporary:
        for name in arguments.models:
            folder = (arguments.keep or Path(temporary)) / Path(name).stem
            folder.mkdir(parents=True, exist_ok=True)
            model = Path(name) if name.endswith(".onnx") else folder / "model.onnx"
            if not name.endswith(".onnx"):
                export(name, model)
            ours, theirs = time_both(model, folder, arguments)
            ratios.append(theirs / ours)
            print(f"| {folder.name} | {1e3 * ours:,.1f} | {1e3 * theirs:,.1f} | {ratios[-1]:.2f} |", flush=True)
    print(f"\nThe geometric mean is {statistics.geometric_mean(ratios):.2f}.")


if __name__ == "__main__":
    main()
