#!/usr/bin/env python3
"""Times one PyTorch training step on each workload of workloads.cpp.

A step is forward, cross-entropy, backward and an Adam update, in float32, on a batch that is
already on the device. Every variant that PyTorch offers is timed and the best one is the figure
to beat. Prints one JSON object per workload.
"""
import argparse
import contextlib
import ctypes
import json
import statistics
import time
from collections.abc import Callable

import torch
from torch import nn
from torch.nn import functional as F


class Residual(nn.Module):
    """Two 3x3 convolutions; at stride 2 the first has TensorFlow's (0, 1) padding."""

    def __init__(self, cin: int, cout: int, stride: int) -> None:
        super().__init__()
        pad = [nn.ZeroPad2d((0, 1, 0, 1))] if stride == 2 else []
        self.body = nn.Sequential(
            *pad, nn.Conv2d(cin, cout, 3, stride, int(stride == 1), bias=False),
            nn.BatchNorm2d(cout), nn.ReLU(inplace=True),
            nn.Conv2d(cout, cout, 3, 1, 1, bias=False), nn.BatchNorm2d(cout))
        self.skip = nn.Identity() if stride == 1 else nn.Sequential(
            nn.Conv2d(cin, cout, 1, stride, bias=False), nn.BatchNorm2d(cout))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return F.relu(self.body(x) + self.skip(x))


def relu() -> nn.Module:
    return nn.ReLU(inplace=True)


Workload = tuple[nn.Module, tuple[int, ...]]


def perceptron(batch: int, cin: int, first: int, second: int) -> Workload:
    model = nn.Sequential(nn.Linear(cin, first), relu(), nn.Linear(first, second), relu(), nn.Linear(second, 10))
    return model, (batch, cin)


def tiny(width: int = 32, batch: int = 32) -> Workload:
    return perceptron(batch, 16, width, width)


def mlp(width: int = 128, batch: int = 128) -> Workload:
    return perceptron(batch, 784, 2 * width, width)


def lenet(batch: int = 128) -> Workload:
    features = [nn.Conv2d(1, 6, 5, padding=2), relu(), nn.MaxPool2d(2), nn.Conv2d(6, 16, 5), relu(), nn.MaxPool2d(2)]
    head = [nn.Flatten(), nn.Linear(400, 120), relu(), nn.Linear(120, 84), relu(), nn.Linear(84, 10)]
    return nn.Sequential(*features, *head), (batch, 1, 28, 28)


def convnet(width: int = 32, size: int = 28, kernel: int = 3, batch: int = 128) -> Workload:
    def stage(cin: int, cout: int) -> list[nn.Module]:
        return [nn.Conv2d(cin, cout, kernel, padding=kernel // 2 if kernel % 2 else "same"), relu(), nn.MaxPool2d(2)]

    head = [nn.Flatten(), nn.Linear(2 * width * (size // 4) ** 2, 128), relu(), nn.Linear(128, 10)]
    return nn.Sequential(*stage(1, width), *stage(width, 2 * width), *head), (batch, 1, size, size)


def stem(width: int) -> list[nn.Module]:
    return [nn.Conv2d(3, width, 3, padding=1, bias=False), nn.BatchNorm2d(width), relu()]


def resnet20(width: int = 16, batch: int = 128) -> Workload:
    layers, cin = stem(width), width
    for cout in (width, 2 * width, 4 * width):
        for _ in range(3):
            layers.append(Residual(cin, cout, 1 if cin == cout else 2))
            cin = cout
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(cin, 10)), (batch, 3, 32, 32)


def separable(width: int = 32, batch: int = 64) -> Workload:
    layers, cin = stem(width), width
    for cout, stride in ((2 * width, 1), (4 * width, 2), (4 * width, 1), (8 * width, 2)):
        layers += [nn.ZeroPad2d((0, 1, 0, 1))] if stride == 2 else []
        layers += [nn.Conv2d(cin, cin, 3, stride, int(stride == 1), groups=cin, bias=False), nn.BatchNorm2d(cin), relu()]
        layers += [nn.Conv2d(cin, cout, 1, bias=False), nn.BatchNorm2d(cout), relu()]
        cin = cout
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(cin, 10)), (batch, 3, 32, 32)


def tcn(width: int = 32, size: int = 256, batch: int = 32) -> Workload:
    layers: list[nn.Module] = []
    for dilation in (1, 2, 4, 8, 16, 32):
        conv = nn.Conv1d(8 if dilation == 1 else width, width, 3, dilation=dilation)
        layers += [nn.ConstantPad1d((2 * dilation, 0), 0.0), conv, relu()]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool1d(1), nn.Flatten(), nn.Linear(width, 10)), (batch, 8, size)


WORKLOADS: dict[str, Callable[..., Workload]] = {
    "tiny": tiny,
    "mlp": mlp,
    "lenet": lenet,
    "convnet": convnet,
    "resnet20": resnet20,
    "separable": separable,
    "tcn": tcn,
}


def make_workload(name: str) -> Workload:
    """The name may go on to change settings: convnet:width=20,batch=7."""
    base, _, settings = name.partition(":")
    pairs = (setting.split("=") for setting in settings.split(",") if setting)
    return WORKLOADS[base](**{key: int(value) for key, value in pairs})


def make_step(name: str, device: str, variant: str) -> Callable[[], None]:
    torch.manual_seed(0)
    model, shape = make_workload(name)
    model, x = model.to(device), torch.randn(shape, device=device)
    y = torch.randint(10, shape[:1], device=device)
    if "nhwc" in variant:
        model = model.to(memory_format=torch.channels_last)
        x = x.contiguous(memory_format=torch.channels_last)
    optimiser = torch.optim.Adam(model.parameters(), fused=True, capturable="graph" in variant)

    def loss() -> torch.Tensor:
        with torch.autocast(device, torch.bfloat16) if "autocast" in variant else contextlib.nullcontext():
            return F.cross_entropy(model(x), y)

    forward = torch.compile(loss, dynamic=False) if "compile" in variant else loss

    def step() -> None:
        optimiser.zero_grad(set_to_none=True)
        forward().backward()
        optimiser.step()

    if "graph" not in variant:
        return step
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(3):
            step()
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()

    def replay(keep_alive: object = step) -> None:
        graph.replay()

    return replay


def median_ms(step: Callable[[], object], device: str, seconds: float) -> float:
    def timed(count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            step()
        if device == "cuda":
            torch.cuda.synchronize()
        return (time.perf_counter() - start) / count

    timed(3)
    count = max(1, int(seconds / 7 / timed(2)))
    return 1e3 * statistics.median(timed(count) for _ in range(7))


def keep_freed_memory() -> None:
    """Stops glibc from unmapping large blocks; the page faults cost PyTorch 10 to 45% of a step."""
    m_trim_threshold, m_mmap_max = -1, -4
    libc = ctypes.CDLL(None)
    libc.mallopt(m_mmap_max, 0)
    libc.mallopt(m_trim_threshold, 2**31 - 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=2.0, help="timing budget per variant")
    parser.add_argument("--compile", action="store_true", help="also time torch.compile (slow start)")
    parser.add_argument("--bf16", action="store_true", help="also time autocast")
    args = parser.parse_args()
    keep_freed_memory()
    torch.set_num_threads(args.threads)
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = True
    for name in args.workloads:
        layouts = ["", "+nhwc"] if len(make_workload(name)[1]) == 4 else [""]
        modes = ["eager", "graph"] if args.device == "cuda" else ["eager"]
        variants = [mode + layout for mode in modes for layout in layouts]
        if args.bf16:
            variants.append(variants[-1] + "+autocast")
        if args.compile:
            variants.append("compile+" + variants[-1])
        ms = {v: round(median_ms(make_step(name, args.device, v), args.device, args.seconds), 4)
              for v in variants}
        print(json.dumps({"workload": name, "torch": torch.__version__, "device": args.device,
                          "best_ms": min(ms.values()), "ms": ms}), flush=True)


if __name__ == "__main__":
    main()
