#!/usr/bin/env python3
"""Times a Predictor, ONNX Runtime and OpenVINO on the same files at batch 1, interleaved, and prints a Markdown table.

Run it with a Python that has torch, onnx, onnxruntime and openvino. A model is an .onnx file, or a workload, which PyTorch
exports. The peers have their inputs and outputs bound beforehand, and fluxnn must give ONNX Runtime's values. The best
round counts. In int8, both peers run what ONNX Runtime's own tools quantise: dynamically, or a convolutional model statically.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import openvino
import peer_everyday
import peer_torch
import torch
from onnxruntime import quantization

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


def make_inputs(model: Path, folder: Path, length: int) -> dict[str, np.ndarray]:
    """Also leaves them, and the first output, in the folder."""
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    random = np.random.default_rng(0)
    inputs = {}
    for place, port in enumerate(session.get_inputs()):
        shape = [size if isinstance(size, int) else length if axis > 0 else 1 for axis, size in enumerate(port.shape)]
        x = random.integers(0, 2, shape) if "int64" in port.type else random.standard_normal(shape, np.float32)
        np.save(folder / f"input_{place}.npy", x)
        inputs[port.name] = x
    np.save(folder / "output.npy", session.run(None, inputs)[0])
    return inputs


class OneBatch(quantization.CalibrationDataReader):
    def __init__(self, inputs: dict[str, np.ndarray]) -> None:
        self.batches = iter([inputs])

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self.batches, None)


def quantised(model: Path, folder: Path, inputs: dict[str, np.ndarray]) -> Path:
    if any(node.op_type == "Conv" for node in onnx.load(model).graph.node):
        quantization.quantize_static(model, folder / "int8.onnx", OneBatch(inputs), per_channel=True,
                                     activation_type=quantization.QuantType.QUInt8)
    else:
        quantization.quantize_dynamic(model, folder / "int8.onnx", per_channel=True)
    return folder / "int8.onnx"


def onnx_runtime_call(model: Path, inputs: dict[str, np.ndarray], threads: int) -> Callable[[], object]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    binding = session.io_binding()
    for name, x in inputs.items():
        binding.bind_cpu_input(name, x)
    for port, y in zip(session.get_outputs(), session.run(None, inputs), strict=True):
        binding.bind_ortvalue_output(port.name, onnxruntime.OrtValue.ortvalue_from_shape_and_type(y.shape, y.dtype.type))
    return lambda: session.run_with_iobinding(binding)


def openvino_call(model: Path, inputs: dict[str, np.ndarray], threads: int, precision: str) -> Callable[[], object]:
    core = openvino.Core()
    graph = core.read_model(model)
    graph.reshape({name: x.shape for name, x in inputs.items()})
    settings = {"INFERENCE_NUM_THREADS": threads} | ({"INFERENCE_PRECISION_HINT": "f32"} if precision == "exact" else {})
    request = core.compile_model(graph, "CPU", settings).create_infer_request()
    request.infer(inputs)
    return lambda: request.infer(share_outputs=True)


def time_all(model: Path, folder: Path, arguments: argparse.Namespace) -> list[float]:
    inputs = make_inputs(model, folder, arguments.length)
    theirs = quantised(model, folder, inputs) if arguments.precision == "int8" else model
    calls = [onnx_runtime_call(theirs, inputs, arguments.threads), openvino_call(theirs, inputs, arguments.threads, arguments.precision)]
    command = [arguments.build / "benchmarks/inference", model, folder, f"--precision={arguments.precision}",
               f"--threads={arguments.threads}", f"--seconds={arguments.seconds}"]
    rounds = [[json.loads(subprocess.check_output(command))["ms"], *(peer_torch.median_ms(call, "cpu", arguments.seconds) for call in calls)]
              for _ in range(arguments.rounds)]
    return [min(times) for times in zip(*rounds, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=USUAL)
    parser.add_argument("--build", type=Path, default=HERE.parent / "build/release")
    parser.add_argument("--keep", type=Path, help="a folder for the exported models and their inputs")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--length", type=int, default=128, help="of a file's dynamic axes, besides the batch")
    parser.add_argument("--precision", choices=["exact", "bfloat16", "int8"], default="exact")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=1, help="for each program, model and round")
    arguments = parser.parse_args()
    if not (arguments.build / "benchmarks/inference").is_file():
        parser.error(f"{arguments.build} has no benchmarks/inference: build with -DFLUXNN_ONNX=ON, or give --build")
    if min(arguments.threads, arguments.rounds) < 1:
        parser.error("--threads and --rounds must be at least 1")

    print(f"| Model | fluxnn, µs | ONNX Runtime {onnxruntime.__version__}, µs | OpenVINO {openvino.__version__[:6]}, µs | Ratio |")
    print("|---|--:|--:|--:|--:|")
    ratios = []
    with tempfile.TemporaryDirectory() as temporary:
        for name in arguments.models:
            folder = (arguments.keep or Path(temporary)) / Path(name).stem
            folder.mkdir(parents=True, exist_ok=True)
            model = Path(name) if name.endswith(".onnx") else folder / "model.onnx"
            if not name.endswith(".onnx"):
                export(name, model)
            times = time_all(model, folder, arguments)
            ratios.append(min(times[1:]) / times[0])
            print("|", " | ".join([folder.name, *(f"{1e3 * ms:,.1f}" for ms in times), f"{ratios[-1]:.2f}"]), "|", flush=True)
    print(f"\nThe geometric mean is {statistics.geometric_mean(ratios):.2f}.")


if __name__ == "__main__":
    main()
