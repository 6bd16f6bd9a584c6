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


def packed(layer: nn.Module, x: Tensor, lengths: Tensor, *state: Tensor) -> tuple[Tensor, ...]:
    sequences = nn.utils.rnn.pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)
    y, last = layer(sequences, state[0] if len(state) == 1 else state or None)
    y, _ = nn.utils.rnn.pad_packed_sequence(y, batch_first=True, total_length=x.shape[1])
    parts = last if isinstance(last, tuple) else (last,)
    return y, *(part[0] if len(part) == 1 else part for part in parts)


def gru_v3(layer: nn.GRU, x: Tensor) -> Tensor:
    """Equations 5 to 8 of arXiv:1406.1078v3, with biases."""
    p = dict(layer.named_parameters())
    w, u, b = p["weight_ih_l0"].chunk(3), p["weight_hh_l0"].chunk(3), (p["bias_ih_l0"] + p["bias_hh_l0"]).chunk(3)
    states = [torch.zeros(len(x), layer.hidden_size)]
    for step in x.unbind(1):
        h = states[-1]
        reset, update = ((step @ w[i].T + h @ u[i].T + b[i]).sigmoid() for i in (0, 1))
        states.append(update * h + (1 - update) * (step @ w[2].T + (reset * h) @ u[2].T + b[2]).tanh())
    return torch.stack(states[1:], 1)


def run_cell(layer: nn.ModuleDict, x: Tensor, lengths: Tensor) -> tuple[Tensor, ...]:
    """Each sequence by itself, as far as its end."""
    outputs, states = [], []
    for steps, length in zip(x, lengths.tolist(), strict=True):
        state = None
        for step in steps[:length]:
            state = layer["cell"](step, state)
            outputs.append(state[0])
        outputs += [torch.zeros(2)] * (len(steps) - length)
        states.append(state)
    return torch.stack(outputs).reshape(len(x), -1, 2), *map(torch.stack, zip(*states, strict=True))


def sequences() -> None:
    x, lengths = normal(3, 4, 3), torch.tensor([2, 4, 1])
    deep: dict[str, Any] = {"num_layers": 2, "bidirectional": True, "batch_first": True}
    recurrent_case("LSTM deep", nn.LSTM(3, 2, **deep), packed, x, lengths, normal(4, 3, 2), normal(4, 3, 2))
    recurrent_case("GRU deep", nn.GRU(3, 2, **deep), packed, x, lengths, normal(4, 3, 2))
    recurrent_case("RNN deep", nn.RNN(3, 2, nonlinearity="relu", bias=False, **deep), packed, x, lengths)
    recurrent_case("GRU lengths", nn.GRU(3, 2, batch_first=True), packed, x, lengths)
    recurrent_case("LSTM three levels", nn.LSTM(3, 2, 3, batch_first=True), lambda m, x: m(x)[0], x)
    recurrent_case("GRUv3", nn.GRU(3, 2), gru_v3, x)
    recurrent_case("Recurrence", nn.ModuleDict({"cell": nn.LSTMCell(3, 2)}), run_cell, x, lengths)

    cached = nn.MultiheadAttention(4, 2, batch_first=True)

    def with_cache(q: Tensor, kv: Tensor, present: Tensor) -> Any:
        future = torch.ones(2, 4, dtype=torch.bool).triu(3)
        return cached(q, kv, kv, attn_mask=future, key_padding_mask=present == 0, average_attn_weights=False)

    present = torch.tensor([[1, 0, 1, 1], [0, 1, 1, 0]])
    case("attention cached", with_cache, normal(2, 2, 4), normal(2, 4, 4), present, module=cached)

    def ctc(**options: Any) -> Callable[..., Tensor]:
        return lambda p, y, n, s: F.ctc_loss(p.log_softmax(2).transpose(0, 1), y, n, s, **options)

    logits, targets = normal(4, 5, 4), torch.tensor([[1, 1, 2], [2, 1, 0], [0, 0, 0], [2, 2, 2]])
    steps, counts = torch.tensor([5, 3, 2, 5]), torch.tensor([3, 2, 0, 3])
    case("ctc_loss", ctc(), logits, targets, steps, counts)
    case("ctc_loss none", ctc(reduction="none", zero_infinity=True), logits, targets, steps - 1, counts)
    case("ctc_loss sum", lambda p, y: ctc(blank=3, reduction="sum")(p, y, [5] * 4, [3] * 4), logits, targets)


def bags_and_wrappers() -> None:
    bags, flat = torch.tensor([[3, 0, 3], [1, 1, 1], [2, 1, 0]]), torch.tensor([3, 0, 3, 1, 2, 1, 0])
    offsets = torch.tensor([0, 3, 3, 4, 7])
    for mode in ("mean", "sum", "max"):
        case(f"EmbeddingBag {mode}", nn.EmbeddingBag(4, 2, mode=mode, padding_idx=1), bags)
        case(f"EmbeddingBag {mode}", nn.EmbeddingBag(4, 2, mode=mode, padding_idx=1), flat, offsets)
    case("EmbeddingBag", nn.EmbeddingBag(4, 2), bags)
    case("EmbeddingBag sum", nn.EmbeddingBag(4, 2, mode="sum", padding_idx=1), flat, offsets, normal(7))

    x = normal(2, 2, 3)
    norm: Callable[..., nn.Module] = nn.utils.weight_norm
    case("WeightNorm", norm(nn.Conv1d(2, 3, 2)), x)
    case("WeightNorm axis 1", norm(nn.ConvTranspose1d(2, 3, 2), dim=1), x)
    case("WeightNorm whole", norm(nn.Linear(3, 2), dim=None), x)
    twice = norm(norm(nn.GRUCell(3, 2), "weight_ih"), "weight_hh")
    recurrent_case("WeightNorm twice", twice, lambda m, x, h: (m(x, h),) * 2, x[0], normal(2, 2))

    a, b = nn.Linear(3, 3), nn.Linear(3, 2)
    pair = nn.ModuleDict({"layers": nn.ModuleList([a, b])})
    case("PairwiseFusion", lambda x, y: (a(x), b(a(x) + y)), x, normal(2, 2, 3), module=pair)


if __name__ == "__main__":
    for group in (activations, losses, norms, recurrent, attention, others, sequences, bags_and_wrappers):
        group()
    (Path(__file__).parents[1] / "data" / "layers.jsonl").write_text("\n".join(LINES) + "\n")
