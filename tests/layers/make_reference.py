"""Writes tests/data/layers.jsonl: values and gradients of layers, activations and losses, in float64.

Run it with PyTorch installed. What PyTorch lacks is written here from its published formula. Each line's name selects
the matching layer in layer_reference_test.cpp, and the gradients are those of sum(output * cos(1, 2, 3, ...)).
"""

import json
import math
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

torch.set_default_dtype(torch.float64)
torch.manual_seed(0)
EPS = 1e-3  # The default depends on the precision, so the cases name one.
LINES: list[str] = []


def short(x: Tensor) -> Tensor:
    """Few digits keep the file small. The offset keeps values away from kinks."""
    return (x * 100).floor() / 100 + 0.003


def normal(*shape: int) -> Tensor:
    return short(torch.randn(shape))


def unit(*shape: int) -> Tensor:
    return short(torch.rand(shape) * 0.9 + 0.05)


def encode(x: Tensor) -> list[Any]:
    values = x.flatten().tolist()
    return [list(x.shape), [float(f"{v:.12g}") for v in values] if x.is_floating_point() else [int(v) for v in values]]


def encode_all(tensors: Iterable[tuple[str, Tensor]]) -> dict[str, Any]:
    return {name: encode(x) for name, x in tensors if "num_batches_tracked" not in name}


def case(name: str, call: Callable[..., Any], *inputs: Tensor, module: nn.Module | None = None) -> None:
    """`module` holds the parameters, if `call` is not a module itself."""
    module = module or (call if isinstance(call, nn.Module) else nn.Identity())
    for path, value in module.state_dict().items():
        if value.is_floating_point():
            value.copy_(unit(*value.shape) if path.endswith("running_var") else normal(*value.shape))
    line: dict[str, Any] = {"name": name, "state": encode_all(module.state_dict().items())}
    leaves = [x.clone().requires_grad_(x.is_floating_point()) for x in inputs]
    result = call(*leaves)
    outputs = result if isinstance(result, tuple) else (result,)
    torch.stack([(y.flatten() * torch.arange(1.0, y.numel() + 1).cos()).sum() for y in outputs]).sum().backward()
    targets = [*module.named_parameters(), *((f"input {i}", x) for i, x in enumerate(leaves))]
    line["inputs"] = [encode(x) for x in inputs]
    line["outputs"] = [encode(y) for y in outputs]
    line["gradients"] = encode_all((path, x.grad) for path, x in targets if x.grad is not None)
    line["buffers"] = encode_all(module.named_buffers())
    LINES.append(json.dumps(line, separators=(",", ":")))


def activations() -> None:
    table: dict[str, Callable[[Tensor], Tensor]] = {
        "relu6": F.relu6,
        "leakyrelu": F.leaky_relu,
        "leakyrelu 0.2": lambda x: F.leaky_relu(x, 0.2),
        "rrelu of one slope": lambda x: F.rrelu(x, 0.25, 0.25, training=True),
        "trelu": lambda x: F.threshold(x, 1, 0),
        "elu": F.elu,
        "elu 2": lambda x: F.elu(x, 2),
        "celu": F.celu,
        "celu 2": lambda x: F.celu(x, 2),
        "selu": F.selu,
        "softplus": lambda x: x.exp().log1p(),
        "mish": F.mish,
        "logcosh": lambda x: x.cosh().log(),
        "logsigmoid": F.logsigmoid,
        "hardsigmoid": lambda x: F.relu6(x + 3) / 6,  # The gradient of PyTorch's own has a float32 constant.
        "swish": F.silu,
        "hardswish": F.hardswish,
        "sigmoid_fast": torch.sigmoid,
        "tanh_fast": torch.tanh,
        "hardtanh": F.hardtanh,
        "tanhshrink": F.tanhshrink,
        "lisht": lambda x: x * x.tanh(),
        "softsign": F.softsign,
        "softshrink": F.softshrink,
        "gelu": lambda x: F.gelu(x, approximate="tanh"),
        "gelu_erf": F.gelu,
    }
    for name, function in table.items():
        case(name, function, torch.tensor([-40, -7, -2.5, -0.8, -0.3, 0.2, 0.7, 1.5, 4, 6.5, 40]))


def tversky(p: Tensor, y: Tensor) -> Tensor:
    hits = (p * y).sum() + 1
    return 1 - hits / (hits + 0.7 * (p * (1 - y)).sum() + 0.3 * ((1 - p) * y).sum())


def binary_focal(p: Tensor, y: Tensor) -> Tensor:
    q = y * p + (1 - y) * (1 - p) + EPS
    return (-((1 - q) ** 1.5) * q.log()).mean()


def losses() -> None:
    on_reals: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
        "mae": F.l1_loss,
        "mse": F.mse_loss,
        "mse sum": lambda p, y: F.mse_loss(p, y, reduction="sum"),
        "huber_loss": F.huber_loss,
        "huber_loss none 0.5": lambda p, y: F.huber_loss(p, y, reduction="none", delta=0.5),
        "hinge_loss": lambda p, y: (1 - p * y).relu().mean(),
        "squared_hinge_loss": lambda p, y: (1 - p * y).relu().square().mean(),
    }
    for name, loss in on_reals.items():
        case(name, loss, 2 * normal(3, 4), normal(3, 4))
    weight = torch.tensor([0.5, 2, 0, 1])
    on_probabilities: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
        "msle": lambda p, y: F.mse_loss((p + EPS).log(), (y + EPS).log()),
        "crossentropy": lambda p, y: -(y * (p + EPS).log()).sum(1).mean(),
        "logitcrossentropy": F.cross_entropy,
        "logitcrossentropy soft options": lambda p, y: F.cross_entropy(p, y, weight, label_smoothing=0.1),
        "binarycrossentropy": F.binary_cross_entropy,
        "logitbinarycrossentropy": F.binary_cross_entropy_with_logits,
        "kldivergence": lambda p, y: F.kl_div((p + EPS).log(), y, reduction="batchmean"),
        "poisson_loss": lambda p, y: F.poisson_nll_loss(p, y, log_input=False, eps=0),
        "focal_loss": lambda p, y: -(y * (1 - p - EPS) ** 2 * (p + EPS).log()).sum(1).mean(),
        "binary_focal_loss": binary_focal,
        "siamese_contrastive_loss": lambda p, y: ((1 - y) * p**2 + y * (0.6 - p).relu() ** 2).mean(),
        "dice_coeff_loss": lambda p, y: 1 - (2 * (p * y).sum() + 1) / (p.square().sum() + y.square().sum() + 1),
        "tversky_loss": tversky,
    }
    for name, loss in on_probabilities.items():
        case(name, loss, unit(3, 4), unit(3, 4))
    case("label_smoothing", lambda y: y * 0.8 + 0.2 / 4, unit(3, 4))
    on_classes: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
        "logitcrossentropy": F.cross_entropy,
        "classes weighted": lambda p, y: F.cross_entropy(p, y, weight),
        "classes ignored": lambda p, y: F.cross_entropy(p, y, ignore_index=1),
        "classes smoothed": lambda p, y: F.cross_entropy(p, y, label_smoothing=0.2),
        "classes all options": lambda p, y: F.cross_entropy(p, y, weight, ignore_index=1, label_smoothing=0.2),
        "classes none": lambda p, y: F.cross_entropy(p, y, weight, None, 1, None, "none", 0.2),
        "classes last axis": lambda p, y: F.cross_entropy(p.transpose(1, 2), y, reduction="sum"),
    }
    for name, loss in on_classes.items():
        case(name, loss, normal(2, 4, 4), torch.tensor([[0, 1, 2, 3], [3, 3, 1, 0]]))


def norms() -> None:
    image = normal(3, 2, 2, 2)
    case("BatchNorm", nn.BatchNorm2d(2), image)
    batch_norm = nn.BatchNorm1d(3, eps=0.01, momentum=0.3)
    case("BatchNorm relu", lambda x: batch_norm(x).relu(), normal(4, 3), module=batch_norm)
    case("BatchNorm test mode", nn.BatchNorm2d(2).eval(), image)
    case("BatchNorm plain test mode", nn.BatchNorm2d(2, affine=False).eval(), image)
    case("BatchNorm untracked test mode", nn.BatchNorm2d(2, affine=False, track_running_stats=False).eval(), image)
    case("InstanceNorm", nn.InstanceNorm2d(2), image)
    case("InstanceNorm tracked", nn.InstanceNorm2d(2, affine=True, track_running_stats=True), image)
    case("InstanceNorm test mode", nn.InstanceNorm2d(2, affine=True, track_running_stats=True).eval(), image)
    case("GroupNorm", nn.GroupNorm(2, 4), normal(2, 4, 2, 2))
    case("LayerNorm", nn.LayerNorm(4), normal(2, 2, 4))
    case("LayerNorm plain tanh", lambda x: F.layer_norm(x, (2, 2), eps=0.1).tanh(), image)


def recurrent_case(name: str, layer: nn.Module, call: Callable[..., Any], *inputs: Tensor) -> None:
    case(name, lambda *values: call(layer, *values), *inputs, module=layer)


def lstm_with_state(layer: nn.Module, x: Tensor, h: Tensor, c: Tensor) -> tuple[Tensor, ...]:
    y, (last_h, last_c) = layer(x, (h[None], c.expand_as(h)[None]))
    return y, last_h[0], last_c[0]


def recurrent() -> None:
    x, h = normal(2, 4, 3), normal(2, 2)
    layers = {
        "RNN": nn.RNN(3, 2, batch_first=True),
        "RNN relu": nn.RNN(3, 2, nonlinearity="relu", bias=False, batch_first=True),
        "LSTM": nn.LSTM(3, 2, batch_first=True),
        "GRU": nn.GRU(3, 2, batch_first=True),
    }
    for name, layer in layers.items():
        recurrent_case(name, layer, lambda m, x: m(x)[0], x)
    recurrent_case("LSTM with state", nn.LSTM(3, 2, batch_first=True), lstm_with_state, x, h, normal(2))
    recurrent_case("RNNCell", nn.RNNCell(3, 2), lambda m, x, h: (m(x, h),) * 2, x[:, 0], h)
    recurrent_case("GRUCell", nn.GRUCell(3, 2), lambda m, x, h: (m(x, h),) * 2, x[:, 0], h)
    recurrent_case("LSTMCell", nn.LSTMCell(3, 2), lambda m, x: (m(x)[0], *m(x)), x[:, 0])


def attention() -> None:
    q, k, v = normal(2, 3, 4), normal(2, 2, 3), normal(2, 2, 2)
    plain = nn.MultiheadAttention(4, 2, bias=False, batch_first=True)
    case("attention", lambda x: plain(x, x, x, average_attn_weights=False), q, module=plain)
    cross = nn.MultiheadAttention(4, 2, kdim=3, vdim=2, batch_first=True)
    case("attention cross", lambda *x: cross(*x, average_attn_weights=False), q, k, v, module=cross)
    full = nn.MultiheadAttention(4, 2, batch_first=True)

    def masked(x: Tensor, bias: Tensor) -> Any:
        future = torch.full((3, 3), -math.inf).triu(1)
        padding = torch.tensor([[0, 0, 0], [0, -math.inf, 0]])
        return full(x, x, x, attn_mask=bias + future, key_padding_mask=padding, average_attn_weights=False)

    case("attention masked", masked, q, normal(3, 3), module=full)


def others() -> None:
    x = normal(2, 2, 3)
    case("Embedding", nn.Embedding(4, 2), torch.tensor([[3, 0, 3], [1, 1, 3]]))
    case("Embedding padded", nn.Embedding(4, 2, padding_idx=1), torch.tensor([3, 1, 1, 0]))
    case("Bilinear", nn.Bilinear(3, 2, 2), x, normal(2, 2, 2))
    scale = nn.ParameterDict({"scale": torch.ones(3), "bias": torch.ones(3)})
    case("Scale", lambda x: (x * scale["scale"] + scale["bias"]).tanh(), x, module=scale)
    inner = nn.Linear(3, 3)
    case("SkipConnection", lambda x: torch.cat([inner(x), x], 1), x, module=nn.ModuleDict({"layers": inner}))
    a, b = nn.Linear(3, 2), nn.Linear(3, 2)
    pair = nn.ModuleDict({"layers": nn.ModuleList([a, b])})
    case("Maxout", lambda x: torch.maximum(a(x), b(x)), x, module=pair)
    pair.zero_grad()
    case("Parallel", lambda x, y: a(x) * b(y), x, normal(2, 2, 3), module=pair)


if __name__ == "__main__":
    for group in (activations, losses, norms, recurrent, attention, others):
        group()
    (Path(__file__).parents[1] / "data" / "layers.jsonl").write_text("\n".join(LINES) + "\n")
