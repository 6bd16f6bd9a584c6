#!/usr/bin/env python3
"""Times one PyTorch training step on each model of newer.cpp. Prints one JSON object per workload."""

import torch
from peer_everyday import Workload, classify, main, regress
from peer_further import Apply
from torch import Tensor, nn
from torch.nn import functional as F


def own_loss(model: nn.Module, x: Tensor) -> Tensor:
    return model(x)


def perceptron(activation: type[nn.Module], *widths: int) -> nn.Module:
    layers = [layer for pair in zip(widths, widths[1:]) for layer in (nn.Linear(*pair), activation())]
    return nn.Sequential(*layers[:-1])


def llama() -> Workload:
    def rotated(x: Tensor) -> Tensor:
        angle = torch.arange(48.0)[:, None] * torch.exp(torch.arange(12.0) * -0.77)
        a, b = x.chunk(2, -1)
        return torch.cat([a * angle.cos() - b * angle.sin(), a * angle.sin() + b * angle.cos()], -1)

    def block(x: Tensor, *parts: nn.Module) -> Tensor:
        first, second, qkv, out, gate, up, down = parts
        q, k, v = qkv(first(x)).unflatten(2, (3, 4, 24)).permute(2, 0, 3, 1, 4)
        x = x + out(F.scaled_dot_product_attention(rotated(q), rotated(k), v, is_causal=True).transpose(1, 2).flatten(2))
        n = second(x)
        return x + down(F.silu(gate(n)) * up(n))

    sizes = [(96, 288), (96, 96), (96, 256), (96, 256), (256, 96)]
    blocks = [Apply(block, nn.RMSNorm(96), nn.RMSNorm(96), *(nn.Linear(*s, bias=False) for s in sizes)) for _ in range(2)]
    model = nn.Sequential(nn.Embedding(200, 96), *blocks, nn.Linear(96, 200))
    return model, classify, (torch.randint(200, (10, 48)), torch.randint(200, (10, 48)))


def diffusion() -> Workload:
    def loss(clean: Tensor, time: nn.Module, enter: nn.Module, body: nn.Module, leave: nn.Module) -> Tensor:
        t, noise = torch.rand(len(clean), 1), torch.randn_like(clean)
        level, phase = t[..., None, None], t * torch.exp(torch.arange(16.0) * 0.3)
        scale, shift = F.silu(time(torch.cat([phase.sin(), phase.cos()], 1)))[..., None, None].chunk(2, 1)
        h = enter(level.cos() * clean + level.sin() * noise) * (1 + scale) + shift
        return F.mse_loss(leave(h + body(h)), noise)

    body = [layer for _ in range(2) for layer in (nn.GroupNorm(4, 24), nn.SiLU(), nn.Conv2d(24, 24, 3, padding=1))]
    parts = nn.Linear(32, 48), nn.Conv2d(1, 24, 3, padding=1), nn.Sequential(*body), nn.Conv2d(24, 1, 3, padding=1)
    return Apply(loss, *parts), own_loss, (torch.randn(24, 1, 24, 24),)


def graph() -> Workload:
    senders, receivers = torch.randint(1500, (2, 6000))

    def network(x: Tensor, enter: nn.Module, first: nn.Module, second: nn.Module, leave: nn.Module) -> Tensor:
        h = enter(x).relu()
        for layer in (first, second):
            messages = layer(torch.cat([h.index_select(0, senders), h.index_select(0, receivers)], 1)).relu()
            counts = torch.bincount(receivers, minlength=1500).clamp(min=1)
            h = h + torch.zeros_like(h).index_add(0, receivers, messages) / counts[:, None]
        return leave(h)

    model = Apply(network, nn.Linear(16, 48), nn.Linear(96, 48), nn.Linear(96, 48), nn.Linear(48, 7))
    return model, classify, (torch.randn(1500, 16), torch.randint(7, (1500,)))


def actor() -> Workload:
    action, reward = torch.randint(6, (512, 1)), torch.randn(512, 1)

    def loss(state: Tensor, policy: nn.Module, critic: nn.Module) -> Tensor:
        logs = policy(state).log_softmax(1)
        ratio = torch.exp(logs.gather(1, action) + 1.8)
        gain = torch.minimum(ratio * reward, ratio.clamp(0.8, 1.2) * reward)
        return F.mse_loss(critic(state), reward) - gain.mean() + 0.01 * (logs.exp() * logs).sum(1).mean()

    model = Apply(loss, perceptron(nn.Tanh, 17, 64, 64, 6), perceptron(nn.Tanh, 17, 64, 64, 1))
    return model, own_loss, (torch.randn(512, 17),)


def ode() -> Workload:
    def solve(y: Tensor, field: nn.Module) -> Tensor:
        for _ in range(10):
            a = field(y)
            b = field(y + 0.05 * a)
            c = field(y + 0.05 * b)
            y = y + (a + 2 * b + 2 * c + field(y + 0.1 * c)) / 60
        return y

    return Apply(solve, perceptron(nn.Tanh, 4, 64, 64, 4)), regress, (torch.randn(100, 4), torch.randn(100, 4))


def ssm() -> Workload:
    def network(x: Tensor, decay: nn.Embedding, *parts: nn.Module) -> Tensor:
        enter, pace, write, read, leave = parts
        u, rate, h, outputs = F.silu(enter(x)), -decay.weight.exp(), torch.zeros(8, 48, 8), []
        for now, dt, b, c in zip(*(part.unbind(1) for part in (u, F.softplus(pace(u)), write(u), read(u)))):
            h = torch.exp(dt[..., None] * rate) * h + (dt * now)[..., None] * b[:, None]
            outputs.append((h * c[:, None]).sum(2))
        return leave(torch.stack(outputs, 1) + u)

    parts = [nn.Linear(*size) for size in [(8, 48), (48, 48), (48, 8), (48, 8), (48, 8)]]
    return Apply(network, nn.Embedding(48, 8), *parts), regress, (torch.randn(8, 200, 8), torch.randn(8, 200, 8))


def flow() -> Workload:
    def loss(x: Tensor, *layers: nn.Module) -> Tensor:
        log_density = torch.zeros(())
        for layer in layers:
            kept, moving = x.chunk(2, 1)
            heights, place = layer(kept).view(-1, 3, 8).softmax(2), moving[..., None] * 8
            piece = place.floor().long().clamp(0, 7)
            height = heights.gather(2, piece)
            moved = heights.cumsum(2).gather(2, piece) + (place - piece - 1) * height
            log_density = log_density + torch.log(8 * height).mean()
            x = torch.cat([kept, moved[..., 0]], 1).flip(1)
        return -log_density

    return Apply(loss, *(perceptron(nn.ReLU, 3, 64, 64, 24) for _ in range(4))), own_loss, (torch.rand(600, 6),)


def speech() -> Workload:
    def network(x: Tensor, conv: nn.Module, gru: nn.Module, leave: nn.Module) -> Tensor:
        return leave(gru(conv(x).relu().permute(2, 0, 1))[0])

    def loss(model: nn.Module, x: Tensor, y: Tensor) -> Tensor:
        return F.ctc_loss(model(x).log_softmax(2), y, (100,) * 16, (20,) * 16)

    model = Apply(network, nn.Conv1d(40, 96, 5, 2, 2), nn.GRU(96, 96), nn.Linear(96, 29))
    return model, loss, (torch.randn(16, 40, 200), torch.randint(1, 29, (16, 20)))


def experts() -> Workload:
    def network(x: Tensor, router: nn.Module, leave: nn.Module, up: nn.Linear, down: nn.Linear) -> Tensor:
        scores, chosen = router(x).topk(2)
        gates = torch.zeros(len(x), 8).scatter_add(1, chosen, scores.softmax(1))
        each = F.gelu(x @ up.weight.view(8, 64, 96), approximate="tanh") @ down.weight.view(8, 96, 64)
        return leave(x + (each * gates.T[..., None]).sum(0))

    model = Apply(network, nn.Linear(64, 8), nn.Linear(64, 10), nn.Linear(96, 512, False), nn.Linear(64, 768, False))
    return model, classify, (torch.randn(300, 64), torch.randint(10, (300,)))


def hashgrid() -> Workload:
    level, corners = torch.arange(8)[:, None], torch.tensor([[0, 0], [0, 1], [1, 0], [1, 1]])

    def network(points: Tensor, table: nn.Embedding, head: nn.Module) -> Tensor:
        scaled = points.view(-1, 1, 1, 2) * (16 * torch.exp(0.4 * level))[..., None]
        low = scaled.floor()
        cell = low.long() + corners
        row = (cell[..., 0] + cell[..., 1] * 2654435761) % 4096 + level * 4096
        near = torch.where(corners == 1, scaled - low, 1 - (scaled - low))
        features = table.weight.index_select(0, row.view(-1)).view(-1, 8, 4, 2)
        return head((features * (near[..., :1] * near[..., 1:])).sum(2).flatten(1))

    model = Apply(network, nn.Embedding(8 * 4096, 2), perceptron(nn.ReLU, 16, 64, 3))
    return model, regress, (torch.rand(2000, 2), torch.rand(2000, 3))


if __name__ == "__main__":
    main({f.__name__: f for f in (llama, diffusion, graph, actor, ode, ssm, flow, speech, experts, hashgrid)})
