"""Writes tests/data/ops.jsonl: PyTorch's values and gradients, in float64, of the ops that index and resample.

Run it with PyTorch installed. Each line's name selects the matching call in op_reference_test.cpp, and the gradients
are those of sum(output * cos(1, 2, 3, ...)).
"""

import json
import math
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

torch.set_default_dtype(torch.float64)
torch.manual_seed(0)
LINES: list[str] = []


def normal(*shape: int) -> Tensor:
    """Few digits keep the file small. The offset keeps values away from kinks."""
    return (torch.randn(shape) * 100).floor() / 100 + 0.003


def encode(x: Tensor) -> list[Any]:
    values = x.flatten().tolist()
    return [list(x.shape), [float(f"{v:.11g}") for v in values]]


def case(name: str, call: Callable[..., Tensor], *inputs: Tensor) -> None:
    leaves = [x.clone().requires_grad_() for x in inputs]
    y = call(*leaves)
    (y.flatten() * torch.arange(1.0, y.numel() + 1).cos()).sum().backward()
    gradients = [torch.zeros_like(x) if x.grad is None else x.grad for x in leaves]
    line = {"name": name, "inputs": [encode(x) for x in inputs], "results": [encode(x) for x in (y, *gradients)]}
    LINES.append(json.dumps(line, separators=(",", ":")))


def maths() -> None:
    for name in ("sinh", "cosh", "asinh", "trunc"):
        case(name, getattr(torch, name), 3 * normal(6))
    for name in ("asin", "acos", "atanh"):
        case(name, getattr(torch, name), normal(6) / 4)
    case("acosh", torch.acosh, 1 + normal(6).abs())
    for name in ("fmod", "remainder"):
        case(name, getattr(torch, name), 4 * normal(3, 4), normal(4))
    case("glu", F.glu, normal(2, 6))
    case("glu 0", partial(F.glu, dim=0), normal(2, 3))
    case("normalise", lambda x: F.batch_norm(x, None, None, training=True), normal(4, 3))
    case("normalise last", lambda x: F.layer_norm(x, (2, 3), eps=0.1), normal(2, 2, 3))


def indexing() -> None:
    case("index_select", lambda x: x.index_select(1, torch.tensor([2, 0, 2, 1])), normal(2, 3, 2))
    case("index_select by a table", lambda x: x[:, torch.tensor([[2, 0], [2, 1]])], normal(2, 3, 2))
    case("slice_scatter", lambda x, v: x.slice_scatter(v.expand(2, 2), 1, 1, 3), normal(2, 5), normal(2))
    case("slice_scatter by steps", lambda x, v: x.slice_scatter(v, 0, 1, None, 2), normal(6, 2), normal(3, 2))
    case("repeat", lambda x: x.repeat(2, 2, 3), normal(1, 2))
    case("repeat inner", lambda x: x.repeat_interleave(2, 0).repeat_interleave(3, 1), normal(2, 2))
    case("triu", lambda x: x.triu(1), normal(2, 3, 4))
    case("tril", lambda x: x.tril(-1), normal(4, 3))
    case("topk", lambda x: x.topk(2).values, normal(3, 5))
    case("topk smallest", lambda x: x.topk(2, 0, largest=False).values, normal(4, 2))
    zeros = normal(3, 7) * torch.tensor([[1] * 7, [1, 0, 1, 1, 1, 1, 1], [0, 1, 1, 1, 1, 1, 0]])
    case("prod", lambda x: x.prod(1), zeros)
    case("prod of two axes", lambda x: x.prod(0, keepdim=True).prod(2, keepdim=True), normal(3, 2, 2))


def scattering() -> None:
    index = torch.tensor([[2, 0], [2, 0], [0, 3], [2, 0], [0, 3]])
    # With ties and zeros. Where PyTorch leaves the old values out, it still counts one that ties, so none does.
    values = torch.tensor([[1.5, 0], [1.5, 2], [0, -1], [-2, 0], [3, -1]])
    old = torch.tensor([[3.0, 1], [4, 5], [-2, 6], [7, -1]])
    for op, name in {"add": "sum", "mean": "mean", "multiply": "prod", "max": "amax", "min": "amin"}.items():
        for label, own, x in (("", True, old), (" without self", False, old + 0.25)):
            case(
                f"scatter_into {op}{label}",
                partial(lambda x, v, how, own: x.scatter_reduce(0, index, v, how, include_self=own), how=name, own=own),
                x,
                values,
            )


def windows() -> None:
    options: dict[str, Any] = {"kernel_size": (2, 3), "stride": (2, 1), "padding": (1, 2), "dilation": (1, 2)}
    case("unfold", partial(F.unfold, **options), normal(2, 2, 3, 2))
    case("fold", partial(F.fold, output_size=(3, 2), **options), normal(1, 12, 4))


def turned(x: Tensor, angles: Tensor) -> Tensor:
    """Anticlockwise, as the test of a quarter turn shows."""
    height, width = x.shape[2:]
    cos, sin = angles.cos(), angles.sin()
    theta = torch.stack([cos, -sin * height / width, 0 * cos, sin * width / height, cos, 0 * cos], 1).view(-1, 2, 3)
    return F.grid_sample(x, F.affine_grid(theta, list(x.shape), align_corners=False), align_corners=False)


def resampling() -> None:
    modes, paddings = ("nearest", "bilinear", "bicubic"), ("zeros", "border", "reflection")
    for (m, mode), (p, padding), align in product(enumerate(modes), enumerate(paddings), (False, True)):
        call = partial(F.grid_sample, mode=mode, padding_mode=padding, align_corners=align)
        case(f"grid_sample {m} {p} {align:d} 2", call, normal(2, 1, 3, 4), 1.3 * normal(2, 2, 3, 2))
        if mode != "bicubic":
            case(f"grid_sample {m} {p} {align:d} 3", call, normal(1, 2, 2, 1, 3), normal(1, 2, 1, 3, 3))
    for align in (False, True):
        case(
            f"affine_grid {align:d} 2", partial(F.affine_grid, size=[2, 1, 2, 3], align_corners=align), normal(2, 2, 3)
        )
        case(
            f"affine_grid {align:d} 3",
            partial(F.affine_grid, size=[1, 1, 3, 2 if align else 1, 2], align_corners=align),
            normal(1, 3, 4),
        )
    square = normal(1, 1, 3, 3)
    assert torch.allclose(turned(square, torch.tensor([math.pi / 2])), square.rot90(1, (2, 3)))
    case("imrotate", turned, normal(2, 1, 3, 4), normal(2))
    case("imrotate by a number", lambda x: turned(x, torch.tensor([0.4, 0.4])), normal(2, 2, 2, 3))


if __name__ == "__main__":
    for group in (maths, indexing, scattering, windows, resampling):
        group()
    (Path(__file__).parents[1] / "data" / "ops.jsonl").write_text("\n".join(LINES) + "\n")
