"""Writes tests/data/ops.jsonl and linalg.jsonl: PyTorch's values and gradients of functions, in float64.

Run it with PyTorch installed. Each line's name selects the matching call in op_reference_test.cpp or linalg_test.cpp,
and the gradients are those of sum(output * cos(1, 2, 3, ...)).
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


def special_functions() -> None:
    case("rsqrt", torch.rsqrt, 0.1 + normal(6).abs())
    case("atan2", torch.atan2, normal(3, 4), normal(4))
    case("lgamma", torch.lgamma, torch.tensor([0.05, 0.5, 1, 1.46, 2, 7.3, 120, -0.5, -2.3, -7.6]))
    case("norm", lambda x: torch.linalg.vector_norm(x, dim=(0, 2)), normal(2, 3, 2))
    zeros = normal(3, 5) * torch.tensor([[1] * 5, [1, 0, 1, 1, 1], [0, 1, 1, 0, 1]])
    case("cumprod", lambda x: x.cumprod(1), zeros)
    case("cumprod 0", lambda x: x.cumprod(0), normal(3, 2))
    case("roll", lambda x: x.roll((5, -1), (1, 0)), normal(3, 4))
    case("split", lambda x: torch.cat(x.split([1, 0, 3], 1)[::-1], 1), normal(2, 4))
    for equation, shapes in (
        ("bij,bkj->bik", [(2, 2, 3), (2, 4, 3)]),
        ("ii", [(3, 3)]),
        ("i,j", [(2,), (3,)]),
        ("ij,ij->i", [(2, 3), (1, 3)]),
        ("...i,ij,j...->...", [(2, 1, 3), (3, 2), (2, 4)]),
        ("iji,kj->kj", [(2, 3, 2), (2, 3)]),
    ):
        case(f"einsum {equation}", partial(torch.einsum, equation), *(normal(*shape) for shape in shapes))


def rotated(x: Tensor, heads: int, offset: int, base: float, interleaved: bool) -> Tensor:
    """As a product of complex numbers."""
    pairs = x.shape[2] // heads // 2
    angles = torch.outer(offset + torch.arange(1.0 * x.shape[1]), base ** (-torch.arange(1.0 * pairs) / pairs))
    parts = x.unflatten(2, (heads, pairs, 2)) if interleaved else x.unflatten(2, (heads, 2, pairs)).mT
    y = torch.view_as_real(torch.view_as_complex(parts.contiguous()) * torch.exp(1j * angles[:, None]))
    return (y if interleaved else y.mT).flatten(2)


def grouped(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    heads = [x.unflatten(2, (count, -1)).transpose(1, 2) for x, count in ((q, 4), (k, 2), (v, 2))]
    y = F.scaled_dot_product_attention(heads[0], heads[1], heads[2], is_causal=True, enable_gqa=True)
    return y.transpose(1, 2).flatten(2)


def transformers() -> None:
    case("rms_norm", lambda x, w: F.rms_norm(x, (2, 3), w, 1e-6), normal(2, 2, 3), normal(2, 3))
    case("rms_norm bare", lambda x: F.rms_norm(x, (4,), eps=0.1), normal(2, 4))
    case("PReLU", F.prelu, normal(2, 3, 2), normal(3))
    case("PReLU shared", F.prelu, normal(5), normal(1))
    case("rotary", partial(rotated, heads=2, offset=0, base=1e4, interleaved=False), normal(2, 3, 8))
    case("rotary late", partial(rotated, heads=1, offset=100_000, base=50, interleaved=True), normal(1, 2, 6))
    case("kv_heads", grouped, normal(2, 3, 8), normal(2, 3, 4), normal(2, 3, 6))


def spectra() -> None:
    def stft(x: Tensor, n: int, hop: int, window: Tensor, **options: Any) -> Tensor:
        return torch.view_as_real(torch.stft(x, n, hop, len(window), window, return_complex=True, **options))

    hann = torch.hann_window
    case("stft", lambda x: stft(x, 8, 2, hann(8)), normal(2, 9))
    case("stft odd", lambda x: stft(x, 7, 3, hann(4, False), center=False, normalized=True), normal(14))
    case("stft by its window", lambda x, w: stft(x, 6, 5, w), normal(11), normal(6))
    for power in (1, 2, 0.5):
        call = partial(lambda x, p: stft(F.pad(x, (1, 1)), 6, 3, hann(6) / hann(6).norm()).norm(dim=-1) ** p, p=power)
        case(f"spectrogram {power}", call, normal(2, 8))
    case("istft", lambda z: torch.istft(torch.view_as_complex(z), 8, 2, window=hann(8)), normal(2, 5, 4, 2))
    options: dict[str, Any] = {"center": False, "normalized": True, "length": 9}
    case("istft odd", lambda z: torch.istft(torch.view_as_complex(z), 5, 3, window=torch.ones(5), **options), normal(3, 3, 2))


def linear_algebra() -> None:
    """Squares hide the signs of vectors, which are not unique."""

    def joined(parts: tuple[Tensor, ...]) -> Tensor:
        return torch.cat([part.flatten() ** 2 for part in parts])

    def regular(*batch: int) -> Tensor:
        return normal(*batch, 3, 3) / 2 + 3 * torch.eye(3).flip(0)

    case("solve", torch.linalg.solve, regular(2, 1), normal(3, 3, 2))
    case("solve by one matrix", torch.linalg.solve, regular(), normal(2, 3, 2))
    case("solve a vector", torch.linalg.solve, regular(2), normal(3))
    case("inv", torch.linalg.inv, regular(2))
    case("logabsdet", lambda a: torch.mul(*torch.linalg.slogdet(a)), regular(2) * torch.tensor([1, -1]).view(2, 1, 1))
    case("cholesky", lambda a: torch.linalg.cholesky(a @ a.mT), regular(2))
    case("eigh", lambda a: joined(torch.linalg.eigh(a + a.mT)), normal(2, 3, 3))
    case("eigenvalues", lambda a: torch.linalg.eigh(a + a.mT)[0], normal(3, 3))
    case("singular values", lambda a: torch.linalg.svd(a)[1], normal(3, 2))
    for rows, columns in ((3, 3), (4, 2), (2, 4), (1, 1), (3, 1), (1, 3)):
        case(f"qr {rows} {columns}", lambda a: joined(torch.linalg.qr(a)), normal(2, rows, columns))
        case(f"svd {rows} {columns}", lambda a: joined(torch.linalg.svd(a, False)), normal(2, rows, columns))


def write(name: str, *groups: Callable[[], None]) -> None:
    LINES.clear()
    for group in groups:
        group()
    (Path(__file__).parents[1] / "data" / name).write_text("\n".join(LINES) + "\n")


if __name__ == "__main__":
    write("ops.jsonl", maths, indexing, scattering, windows, resampling, special_functions, transformers, spectra)
    write("linalg.jsonl", linear_algebra)
