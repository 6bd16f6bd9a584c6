"""PyTorch models, exported by both of its exporters, with their outputs and gradients at two input sizes."""

from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn import functional


class InvertedResidual(nn.Module):
    def __init__(self, width, out, kernel, stride, activation):
        super().__init__()
        wide = 3 * width
        self.expand = nn.Sequential(nn.Conv2d(width, wide, 1, bias=False), nn.BatchNorm2d(wide), activation())
        depthwise = nn.Conv2d(wide, wide, kernel, stride, kernel // 2, groups=wide, bias=False)
        self.filter = nn.Sequential(depthwise, nn.BatchNorm2d(wide), activation())
        self.gate = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Conv2d(wide, wide, 1), nn.Hardsigmoid())
        self.project = nn.Conv2d(wide, out, 1)
        self.skips = stride == 1 and width == out

    def forward(self, x):
        y = self.filter(self.expand(x))
        y = self.project(y * self.gate(y))
        return x + y if self.skips else y


def mobilenet():
    blocks = [(8, 8, 3, 1, nn.ReLU6), (8, 12, 5, 2, nn.Hardswish), (12, 12, 3, 1, nn.SiLU)]
    body = [nn.Conv2d(3, 8, 3, 2, 1), *(InvertedResidual(*block) for block in blocks)]
    return nn.Sequential(*body, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Dropout(0.2), nn.Linear(12, 5))


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.top = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1, padding_mode="reflect"), nn.GroupNorm(2, 8), nn.GELU())
        self.middle = nn.Sequential(nn.MaxPool2d(2), nn.Conv2d(8, 8, 3, padding=1), nn.InstanceNorm2d(8), nn.PReLU(8))
        self.bottom = nn.Sequential(nn.AvgPool2d(2), nn.Conv2d(8, 8, 3, padding=1), nn.LeakyReLU())
        self.up = nn.ConvTranspose2d(8, 4, 3, 2, 1, output_padding=1)
        self.out = nn.Conv2d(24, 1, 1)

    def forward(self, x):
        top = self.top(x)
        middle = self.middle(top)
        bottom = self.bottom(middle)
        y = torch.cat([middle, self.up(bottom)], 1)
        y = functional.interpolate(y, size=top.shape[2:], mode="bilinear")
        return self.out(torch.cat([top, y, functional.interpolate(bottom[:, :4], scale_factor=4)], 1))


class Transformer(nn.Module):
    """Attention by PyTorch's function, and spelled out with a causal mask."""

    def __init__(self):
        super().__init__()
        self.positions = nn.Embedding(64, 16)
        self.norms = nn.ModuleList(nn.LayerNorm(16) for _ in range(2))
        self.packed = nn.ModuleList(nn.Linear(16, 48) for _ in range(2))
        self.mlp = nn.Sequential(nn.Linear(16, 32), nn.GELU("tanh"), nn.Linear(32, 16), nn.GELU())

    def heads(self, i, x):
        return [part.unflatten(2, (2, 8)).transpose(1, 2) for part in self.packed[i](self.norms[i](x)).split(16, 2)]

    def forward(self, x):
        times = torch.arange(x.shape[1])
        x = x + self.positions(times)
        x = x + functional.scaled_dot_product_attention(*self.heads(0, x)).transpose(1, 2).flatten(2)
        q, k, v = self.heads(1, x)
        scores = (q @ k.transpose(2, 3) / 3).masked_fill(times > times[:, None], -torch.inf).softmax(-1)
        return self.mlp(x + (scores @ v).transpose(1, 2).flatten(2))


def encoder():
    layer = nn.TransformerEncoderLayer(16, 4, 32, activation="gelu", batch_first=True)
    return nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        options = {"num_layers": 2, "bidirectional": True, "batch_first": True}
        self.lstm = nn.LSTM(16, 6, **options)
        self.gru = nn.GRU(12, 5, **options)

    def forward(self, x):
        return self.gru(self.lstm(x)[0])[0]


class StridedSame(nn.Conv2d):
    """TensorFlow's padding, from the input's shape."""

    def forward(self, x):
        widths = []
        for length, kernel, stride in zip(x.shape[2:], self.kernel_size, self.stride):
            total = ((length + stride - 1) // stride - 1) * stride + kernel - length
            widths = [total // 2, total - total // 2, *widths]
        return super().forward(functional.pad(x, widths))


def same():
    first = nn.Conv2d(3, 4, 4, padding="same", dilation=(1, 2))
    return nn.Sequential(first, StridedSame(4, 4, 3, 2), nn.Tanh(), StridedSame(4, 2, 5, 3))


IMAGES = [(2, 3, 24, 32), (3, 3, 36, 20)]
SEQUENCES = [(2, 7, 16), (3, 12, 16)]
# Each model, its inputs' shapes, and its dynamic axes.
MODELS: dict[str, tuple] = {
    "mobilenet": (mobilenet, IMAGES, [0, 2, 3]),
    "unet": (UNet, IMAGES, [0, 2, 3]),
    "transformer": (Transformer, SEQUENCES, [0, 1]),
    "encoder": (encoder, SEQUENCES, [0, 1]),
    "recurrent": (Recurrent, SEQUENCES, [0, 1]),
    "same": (same, [(2, 3, 24, 32), (3, 3, 17, 21)], [0, 2, 3]),
}
# Opset 14 spells out LayerNorm and GELU.
EXPORTERS = ["dynamo", "script-14", "script-20"]


def export(model, x, path, exporter, axes):
    if exporter == "dynamo":
        dynamic = ({axis: torch.export.Dim.AUTO for axis in axes},)
        torch.onnx.export(model, (x,), path, input_names=["x"], dynamic_shapes=dynamic, verbose=False)
    else:
        dynamic_axes = {"x": {axis: f"axis{axis}" for axis in axes}}
        opset = int(exporter.removeprefix("script-"))
        torch.onnx.export(
            model, x, path, input_names=["x"], dynamic_axes=dynamic_axes, opset_version=opset, dynamo=False
        )


def write_cases(name: str, exporter: str, folder: Path) -> list[tuple[Path, Path]]:
    """Returns each model's file with a file of what PyTorch computes."""
    make, shapes, axes = MODELS[name]
    torch.manual_seed(1)
    model = make().eval()
    for value in model.state_dict().values():
        if value.is_floating_point():
            value += 0.1 * torch.rand_like(value)
    # PyTorch's exporters fix the length of the sequence in these.
    one_length = (name, exporter.partition("-")[0]) in [("encoder", "script"), ("recurrent", "dynamo")]
    cases = []
    for i, shape in enumerate(shapes):
        x = torch.randn(shape, requires_grad=True)
        path = folder / f"{name}-{exporter}-{i if one_length else 0}.onnx"
        if i == 0 or one_length:
            export(model, x, path, exporter, [] if one_length else axes)
        y = model(x)
        dy = torch.randn_like(y)
        dx, *gradients = torch.autograd.grad(y, [x, *model.parameters()], dy)
        arrays = {"input/0": x, "output": y, "dy": dy, "dx": dx}
        for j, (weight, gradient) in enumerate(zip(model.parameters(), gradients)):
            arrays |= {f"weight/{j}": weight, f"gradient/{j}": gradient}
        cases.append((path, folder / f"{name}-{exporter}-{i}.npz"))
        np.savez(cases[-1][1], **{key: value.detach().numpy() for key, value in arrays.items()})
    return cases


class Fresh(nn.Module):
    """With buffers that look like weights, and norms whose weights are still equal."""

    def __init__(self):
        super().__init__()
        angles = torch.arange(7.0)[:, None] * 0.1 ** torch.arange(8.0)
        self.register_buffer("pe", torch.stack([angles.sin(), angles.cos()], 2).flatten(1))
        self.register_buffer("std", 1 + torch.rand(16))
        self.body = nn.Sequential(nn.LayerNorm(16), nn.Linear(16, 16), nn.Tanh(), nn.LayerNorm(16), nn.Linear(16, 3))

    def forward(self, x):
        return self.body(x / self.std + self.pe)
