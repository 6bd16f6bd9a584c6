#!/usr/bin/env python3
"""Times one PyTorch training step on each everyday workload of everyday.cpp.

Prints one JSON object per workload.
"""
import argparse
import contextlib
import json
from collections.abc import Callable

import torch
from peer_torch import keep_freed_memory, median_ms
from torch import Tensor, nn
from torch.nn import functional as F

Loss = Callable[..., Tensor]
Workload = tuple[nn.Module, Loss, tuple[Tensor, ...]]  # the model, loss(model, *batch), the batch


def classify(model: nn.Module, x: Tensor, y: Tensor) -> Tensor:
    return F.cross_entropy(model(x).flatten(0, -2), y.flatten())


def regress(model: nn.Module, x: Tensor, y: Tensor) -> Tensor:
    return F.mse_loss(model(x), y)


class Block(nn.Module):
    """A pre-norm transformer block on PyTorch's fused attention."""

    def __init__(self, width: int, heads: int, causal: bool, mlp: nn.Module) -> None:
        super().__init__()
        self.heads, self.causal, self.mlp = heads, causal, mlp
        self.before_attention, self.before_mlp = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)

    def forward(self, x: Tensor) -> Tensor:
        qkv = self.qkv(self.before_attention(x)).unflatten(2, (3, self.heads, -1))
        q, k, v = qkv.permute(2, 0, 3, 1, 4)
        heads = F.scaled_dot_product_attention(q, k, v, is_causal=self.causal)
        x = x + self.out(heads.transpose(1, 2).flatten(2))
        return x + self.mlp(self.before_mlp(x))


class Positions(nn.Module):
    def __init__(self, length: int, width: int) -> None:
        super().__init__()
        self.table = nn.Parameter(torch.randn(length, width))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.table


class Outputs(nn.Module):
    """A recurrent layer without its last state."""

    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, x: Tensor) -> Tensor:
        return self.layer(x)[0]


class Skip(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([super().forward(x), x], 1)


def gpt() -> Workload:
    blocks = [Block(128, 4, True, nn.Sequential(nn.Linear(128, 512), nn.GELU("tanh"), nn.Linear(512, 128)))
              for _ in range(4)]
    model = nn.Sequential(nn.Embedding(65, 128), Positions(64, 128), *blocks, nn.LayerNorm(128), nn.Linear(128, 65))
    return model, classify, (torch.randint(65, (12, 64)), torch.randint(65, (12, 64)))


def lstm() -> Workload:
    model = nn.Sequential(nn.Embedding(65, 64), Outputs(nn.LSTM(64, 128, 2, batch_first=True)), nn.Linear(128, 65))
    return model, classify, (torch.randint(65, (50, 50)), torch.randint(65, (50, 50)))


def amp() -> Workload:
    model = nn.Sequential(Outputs(nn.GRU(1, 32, batch_first=True)), nn.Linear(32, 1))
    return model, regress, (torch.randn(16, 512, 1), torch.randn(16, 512, 1))


def unet() -> Workload:
    def stage(cin: int, cout: int, stride: int = 1) -> nn.Module:
        return nn.Sequential(nn.Conv2d(cin, cout, 3, stride, 1), nn.GroupNorm(4, cout), nn.SiLU())

    inner = Skip(stage(32, 64, 2), stage(64, 64), nn.ConvTranspose2d(64, 32, 4, 2, 1))
    outer = Skip(stage(16, 32, 2), inner, stage(64, 16), nn.Upsample(scale_factor=2))
    model = nn.Sequential(stage(1, 16), outer, stage(32, 16), nn.Conv2d(16, 1, 1))
    return model, regress, (torch.randn(32, 1, 28, 28), torch.randn(32, 1, 28, 28))


def vae() -> Workload:
    def loss(m: nn.ModuleList, x: Tensor) -> Tensor:
        h = F.relu(m[0](x))
        mu, log_var = m[1](h), m[2](h)
        logits = m[4](F.relu(m[3](mu + torch.exp(0.5 * log_var) * torch.randn_like(mu))))
        divergence = -0.5 * torch.sum(1 + log_var - mu.square() - log_var.exp())
        return F.binary_cross_entropy_with_logits(logits, x, reduction="sum") + divergence

    sizes = [(784, 400), (400, 20), (400, 20), (20, 400), (400, 784)]
    return nn.ModuleList(nn.Linear(*size) for size in sizes), loss, (torch.rand(128, 784),)


def tabular() -> Workload:
    layers = [part for cin in (64, 256)
              for part in (nn.Linear(cin, 256), nn.LayerNorm(256), nn.GELU("tanh"), nn.Dropout(0.1))]
    model = nn.Sequential(*layers, nn.Linear(256, 1))
    return model, lambda m, x, y: F.huber_loss(m(x), y), (torch.randn(256, 64), torch.randn(256, 1))


def pinn() -> Workload:
    def loss(m: nn.Module, x: Tensor) -> Tensor:
        x = x.detach().requires_grad_()
        (slope,) = torch.autograd.grad(m(x).sum(), x, create_graph=True)
        (curvature,) = torch.autograd.grad(slope.sum(), x, create_graph=True)
        return (curvature + torch.sin(3 * x)).square().mean()

    layers = [part for cin in (1, 64, 64) for part in (nn.Linear(cin, 64), nn.Tanh())]
    return nn.Sequential(*layers, nn.Linear(64, 1)), loss, (torch.rand(512, 1),)


def recommender() -> Workload:
    def loss(m: nn.ModuleList, user: Tensor, item: Tensor, y: Tensor) -> Tensor:
        return F.mse_loss((m[0](user) * m[1](item)).sum(1), y)

    model = nn.ModuleList([nn.Embedding(100000, 32), nn.Embedding(20000, 32)])
    return model, loss, (torch.randint(100000, (1024,)), torch.randint(20000, (1024,)), torch.randn(1024))


WORKLOADS = {f.__name__: f for f in (gpt, lstm, amp, unet, vae, tabular, pinn, recommender)}
NOT_COMPILED = {"lstm", "amp", "pinn"}  # torch.compile takes neither recurrent layers nor nested gradients


def make_step(build: Callable[[], Workload], variant: str) -> Callable[[], None]:
    torch.manual_seed(0)
    model, loss, batch = build()
    if "nhwc" in variant:
        model = model.to(memory_format=torch.channels_last)
        batch = tuple(x.contiguous(memory_format=torch.channels_last) if x.dim() == 4 else x for x in batch)
    optimiser = torch.optim.Adam(model.parameters(), fused=True)
    forward = torch.compile(loss, dynamic=False) if "compile" in variant else loss

    def step() -> None:
        optimiser.zero_grad(set_to_none=True)
        with torch.autocast("cpu") if "autocast" in variant else contextlib.nullcontext():
            value = forward(model, *batch)
        value.backward()
        optimiser.step()

    return step


def main(workloads: dict[str, Callable[[], Workload]]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(workloads))
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=1.0, help="timing budget per variant")
    parser.add_argument("--compile", action="store_true", help="also time torch.compile (slow start)")
    parser.add_argument("--bf16", action="store_true", help="also time autocast")
    args = parser.parse_args()
    keep_freed_memory()
    torch.set_num_threads(args.threads)
    for name in args.workloads:
        build = workloads[name]
        variants = ["eager", "eager+nhwc"] if build()[2][0].dim() == 4 else ["eager"]
        if args.bf16:
            variants.append(variants[-1] + "+autocast")
        if args.compile and name not in NOT_COMPILED:
            variants.append(variants[-1].replace("eager", "compile"))
            torch.compiler.reset()
        ms = {v: round(median_ms(make_step(build, v), "cpu", args.seconds), 4) for v in variants}
        print(json.dumps({"workload": name, "torch": torch.__version__, "best_ms": min(ms.values()), "ms": ms}), flush=True)


if __name__ == "__main__":
    main(WORKLOADS)
