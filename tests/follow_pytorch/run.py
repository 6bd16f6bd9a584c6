"""Checks that ten float64 training steps follow PyTorch's, from the same weights and batches.

    cmake --build build/release --target follow_pytorch
    python tests/follow_pytorch/run.py build/release/tests/follow_pytorch/follow_pytorch [cuda]

This half trains three models in PyTorch and writes down what happened. main.cpp repeats it and compares.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

STEPS = 10


class Residual(nn.Module):
    """At stride 2 the padding is uneven, as TensorFlow's is."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.stride = outputs // inputs
        self.body = nn.Sequential(
            nn.Conv2d(inputs, outputs, 3, self.stride, bias=False),
            nn.BatchNorm2d(outputs),
            nn.ReLU(),
            nn.Conv2d(outputs, outputs, 3, padding=1, bias=False),
            nn.BatchNorm2d(outputs),
        )
        self.skip = nn.Sequential()
        if self.stride > 1:
            self.skip.extend([nn.Conv2d(inputs, outputs, 1, self.stride, bias=False), nn.BatchNorm2d(outputs)])

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.body(F.pad(x, (2 - self.stride, 1) * 2)) + self.skip(x))


def resnet20() -> nn.Module:
    widths = [16, 16, 16, 32, 32, 32, 64, 64, 64]
    blocks = [Residual(inputs, outputs) for inputs, outputs in zip([16, *widths[:-1]], widths, strict=True)]
    stem = [nn.Conv2d(3, 16, 3, padding=1, bias=False), nn.BatchNorm2d(16), nn.ReLU()]
    return nn.Sequential(*stem, *blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 10))


class Recurrent(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Embedding(20, 16)
        self.lstm = nn.LSTM(16, 32, batch_first=True)
        self.head = nn.Linear(32, 20)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.head(self.lstm(self.embed(tokens))[0])


class Transformer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Embedding(20, 32)
        self.positions = nn.Parameter(torch.randn(12, 32))
        self.block = nn.TransformerEncoderLayer(32, 4, 64, dropout=0, activation="gelu", batch_first=True)
        self.head = nn.Linear(32, 20)

    def forward(self, tokens: Tensor) -> Tensor:
        future = nn.Transformer.generate_square_subsequent_mask(12)
        return self.head(self.block(self.embed(tokens) + self.positions, src_mask=future))


def record(path: Path, model: nn.Module, inputs: Tensor, targets: Tensor) -> None:
    arrays = {f"before.{name}": value.clone() for name, value in model.state_dict().items()}
    optimiser = torch.optim.Adam(model.parameters())
    losses = []
    for x, y in zip(inputs, targets, strict=True):
        optimiser.zero_grad()
        loss = F.cross_entropy(model(x).movedim(-1, 1), y)
        loss.backward()
        optimiser.step()
        losses.append(loss.detach())
    arrays |= {f"after.{name}": value for name, value in model.state_dict().items()}
    arrays |= {"inputs": inputs, "targets": targets, "losses": torch.stack(losses)}
    np.savez(path, **{name: value.numpy() for name, value in arrays.items() if "num_batches_tracked" not in name})


def main() -> int:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    torch.set_default_dtype(torch.float64)
    torch.manual_seed(0)
    tokens = torch.randint(20, (STEPS, 8, 13))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        record(folder / "resnet20.npz", resnet20(), torch.randn(STEPS, 4, 3, 32, 32), torch.randint(10, (STEPS, 4)))
        record(folder / "lstm.npz", Recurrent(), tokens[..., :-1], tokens[..., 1:])
        record(folder / "transformer.npz", Transformer(), tokens[..., :-1], tokens[..., 1:])
        return subprocess.run([sys.argv[1], name, *sys.argv[2:]], check=False).returncode


if __name__ == "__main__":
    sys.exit(main())
