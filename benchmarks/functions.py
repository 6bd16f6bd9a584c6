#!/usr/bin/env python3
"""Times the functions of functions.cpp beside PyTorch's, and lists them, our slowest first.

Usage: functions.py FUNCTIONS_PROGRAM
"""

import json
import math
import subprocess
import sys
from collections.abc import Callable
from functools import partial

import torch
from ops import print_ratios
from peer_torch import keep_freed_memory, median_ms
from torch import Tensor, linalg, nn
from torch.nn import functional as F
from torch.optim import swa_utils

Function = Callable[[Tensor], Tensor]


def rotary(x: Tensor) -> Tensor:
    angles = torch.outer(torch.arange(1.0 * x.shape[1]), 1e4 ** (torch.arange(16.0) / -16))[:, None]
    cos, sin = angles.cos(), angles.sin()
    first, second = x.unflatten(2, (8, 32)).chunk(2, 3)
    return torch.cat([first * cos - second * sin, first * sin + second * cos], 3).flatten(2)


def mel_filters(bins: int) -> Tensor:
    corners = 700 * torch.linspace(0, math.log1p(8000 / 700), 42).expm1()
    hertz = torch.linspace(0, 8000, bins)[:, None]
    rise, fall = (hertz - corners[:-2]) / corners.diff()[:-1], (corners[2:] - hertz) / corners.diff()[1:]
    return torch.minimum(rise, fall).relu()


def gradient(f: Function, x: Tensor) -> object:
    return torch.autograd.grad(f(x).square().sum(), x)


def peers(n: int) -> dict[str, Callable[[], object]]:
    x, positive, weight = torch.randn(n, n), torch.rand(n, n) * 10 + 0.1, torch.ones(n)
    whole, other, mask, ordered = torch.randint(n, (n, n)), torch.randint(8, (n, n)), x > 0, x[0].sort()[0]
    tokens, keys = torch.randn(n // 128 + 1, n // 4, 256), torch.randn(n // 128 + 1, n // 4, 64)
    frame, audio = (1024, torch.randn(n // 64 + 1, 16000)) if n > 100 else (400, torch.randn(1, 4000))
    window, root = torch.hann_window(frame), torch.randn(8, n // 4, n // 4)
    a = root @ root.mT / n + torch.eye(n // 4)
    model = nn.Sequential(nn.Linear(n // 4, n), nn.Linear(n, n), nn.Linear(n, n // 4))
    average = swa_utils.AveragedModel(model, multi_avg_fn=swa_utils.get_ema_multi_avg_fn(0.999))
    matrix = torch.randn(n // 4, n, requires_grad=True)
    matrix.sin().sum().backward()

    def stft(v: Tensor) -> Tensor:
        return torch.view_as_real(torch.stft(v, frame, window=window, return_complex=True))

    def attend(v: Tensor) -> Tensor:
        queries, shared = (t.unflatten(2, (-1, 32)).transpose(1, 2) for t in (v, keys))
        return F.scaled_dot_product_attention(queries, shared, shared, is_causal=True, enable_gqa=True)

    differentiable: dict[str, tuple[Tensor, Function]] = {
        "rsqrt": (positive, torch.rsqrt),
        "lgamma": (positive, torch.lgamma),
        "atan2": (x, lambda v: v.atan2(positive)),
        "cumprod": (x / 100 + 1, lambda v: v.cumprod(1)),
        "norm": (x, lambda v: linalg.vector_norm(v, dim=1)),
        "roll": (x, lambda v: v.roll(3, 1)),
        "rms_norm": (x, lambda v: F.rms_norm(v, (n,), weight)),
        "PReLU": (x, lambda v: v.prelu(weight)),
        "masked_select": (x, lambda v: v.masked_select(mask)),
        "einsum": (tokens, lambda v: torch.einsum("bti,btj->bij", v, keys)),
        "rotary": (tokens, rotary),
        "kv_heads": (tokens, attend),
        "stft": (audio, stft),
        "spectrogram": (audio, lambda v: torch.view_as_complex(stft(v)).abs().square()),
        "istft": (stft(audio), lambda v: torch.istft(torch.view_as_complex(v), frame, window=window)),
        "solve": (a, lambda v: linalg.solve(v, root)),
        "inv": (a, linalg.inv),
        "cholesky": (a, linalg.cholesky),
        "logabsdet": (a, lambda v: linalg.slogdet(v)[1]),
        "qr": (root, lambda v: linalg.qr(v)[1]),
        "svd": (root, lambda v: linalg.svd(v, False)[1]),
        "eigh": (a, lambda v: linalg.eigh(v)[0]),
    }
    return {
        **{name: partial(f, v) for name, (v, f) in differentiable.items()},
        **{f"{name} gradient": partial(gradient, f, v.clone().requires_grad_()) for name, (v, f) in differentiable.items()},
        "xor": lambda: whole ^ other,
        "shift": lambda: whole << other,
        "any": lambda: mask.any(1),
        "all": mask.all,
        "nonzero": mask.nonzero,
        "searchsorted": lambda: torch.searchsorted(ordered, x),
        "bincount": lambda: whole.flatten().bincount(),
        "linspace": lambda: torch.linspace(0, 1, n * n),
        "eye": lambda: torch.eye(n),
        "split": lambda: x.split([8, 8, n - 16], 1),
        "hann_window": lambda: torch.hann_window(frame),
        "melscale_filterbanks": lambda: mel_filters(frame // 2 + 1),
        "MovingAverage": lambda: average.update_parameters(model),
        "Muon": torch.optim.Muon([matrix]).step,
    }


def main() -> None:
    keep_freed_memory()
    ours = json.loads(subprocess.check_output(sys.argv[1:]))
    theirs = {f"{name} {n}": 1e3 * median_ms(f, "cpu", 0.02) for n in (32, 1000) for name, f in peers(n).items()}
    print_ratios(ours, theirs)


if __name__ == "__main__":
    main()
