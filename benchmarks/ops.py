#!/usr/bin/env python3
"""Times the ops of ops.cpp beside PyTorch's, and lists them, our slowest first.

Usage: ops.py OPS_PROGRAM [cuda]
"""

import json
import subprocess
import sys
from collections.abc import Callable

import torch
from peer_torch import keep_freed_memory, median_ms
from torch.nn import functional as F


def peers() -> dict[str, Callable[[], object]]:
    x, y = torch.randn(1000, 1000), torch.rand(1000, 1000) + 0.5
    flat, image, mask = x.flatten(), x.view(10, 10, 100, 100), x > 0
    whole, rows = torch.randint(1000, (1000, 1000)), torch.randint(1000, (1000,))
    small, other_mask = whole.to(torch.uint8), y > 1
    pixels = x.view(10, 40, 50, 50).contiguous(memory_format=torch.channels_last)
    tokens = torch.randn(4, 1024, 256, requires_grad=True)

    def attend(t: torch.Tensor) -> torch.Tensor:
        heads = t.view(4, 1024, 4, 64).transpose(1, 2)
        return F.scaled_dot_product_attention(heads, heads, heads, is_causal=True)

    return {
        "add": lambda: x + y,
        "divide": lambda: x / y,
        "pow": lambda: y**x,
        **{name: getattr(y, name) for name in ("sqrt", "log", "log1p")},
        **{name: getattr(x, name) for name in ("exp", "expm1", "sin", "tan", "atan", "erf", "round", "isfinite")},
        "less": lambda: x < y,
        "where": lambda: torch.where(mask, x, y),
        "and": lambda: mask & other_mask,
        "clamp": lambda: x.clamp(-1, 1),
        "gelu": lambda: F.gelu(x, approximate="tanh"),
        "softplus": lambda: F.softplus(x),
        "add int64": lambda: whole + whole,
        "less int64": lambda: whole < 5,
        "to float64": x.double,
        "to int64": x.long,
        "from uint8": small.float,
        "sum": x.sum,
        "sum 0": lambda: x.sum(0),
        "sum 1": lambda: x.sum(1),
        "sum int64": whole.sum,
        "sum bool": mask.sum,
        "max 0": lambda: x.amax(0),
        "max 1": lambda: x.amax(1),
        "var 1": lambda: x.var(1),
        "logsumexp 1": lambda: x.logsumexp(1),
        "cumsum": lambda: flat.cumsum(0),
        "cumsum 0": lambda: x.cumsum(0),
        "cumsum 1": lambda: x.cumsum(1),
        "argmax": x.argmax,
        "argmax 0": lambda: x.argmax(0),
        "argmax 1": lambda: x.argmax(1),
        "sort": flat.sort,
        "sort 1": x.sort,
        "median 1": lambda: x.median(1),
        "softmax 0": lambda: x.softmax(0),
        "softmax 1": lambda: x.softmax(1),
        "gather 1": lambda: x.gather(1, whole),
        "gather rows": lambda: x.index_select(0, rows),
        "scatter_add 0": lambda: torch.zeros_like(x).scatter_add_(0, whole, x),
        "scatter_add 1": lambda: torch.zeros_like(x).scatter_add_(1, whole, x),
        "transpose": x.T.contiguous,
        "cat 1": lambda: torch.cat([x, y], 1),
        "reverse 1": lambda: x.flip(1),
        "pad": lambda: F.pad(image, [2] * 4),
        "pad reflect": lambda: F.pad(image, [2] * 4, "reflect"),
        "maxpool": lambda: F.max_pool2d(pixels, 2),
        "attention": lambda: attend(tokens.detach()),
        "attention gradient": lambda: torch.autograd.grad(attend(tokens).sum(), tokens),
        "upsample": lambda: F.interpolate(image, scale_factor=2),
        "upsample linear": lambda: F.interpolate(image, scale_factor=2, mode="bilinear", align_corners=True),
        "rand": lambda: torch.rand_like(x),
        "randn": lambda: torch.randn_like(x),
        "randint": lambda: torch.randint(1000, x.shape),
        "randperm": lambda: torch.randperm(x.numel()),
        "arange": lambda: torch.arange(x.numel()),
        "onehot": lambda: F.one_hot(rows, 1000).float(),
        "dot": lambda: flat @ flat,
    }


def print_ratios(ours: dict[str, float], theirs: dict[str, float]) -> None:
    print("| Op | fluxnn, µs | PyTorch, µs | Our time over theirs |\n|---|--:|--:|--:|")
    for name in sorted(ours, key=lambda name: theirs[name] / ours[name]):
        print(f"| {name} | {ours[name]:.1f} | {theirs[name]:.1f} | {ours[name] / theirs[name]:.2f} |")


def main() -> None:
    keep_freed_memory()
    ours = json.loads(subprocess.check_output(sys.argv[1:]))
    device = "cuda" if "cuda" in sys.argv[2:] else "cpu"
    torch.set_default_device(device)
    theirs = {name: 1e3 * median_ms(op, device, 0.05) for name, op in peers().items()}
    print_ratios(ours, theirs)


if __name__ == "__main__":
    main()
