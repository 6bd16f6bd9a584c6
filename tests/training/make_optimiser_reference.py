"""Writes tests/data/optimisers.json: where each rule and schedule should lead, by PyTorch or by its paper.

Run it with a Python that has PyTorch. The tests only read its output.
"""

import json
import math
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, Literal

import torch
from torch import Tensor, optim
from torch.optim import lr_scheduler

STEPS = 12
SIZES = (3, 5)
GENERATOR = torch.Generator().manual_seed(0)
START = [torch.randint(-16, 17, (n,), generator=GENERATOR).double() / 8 for n in SIZES]
# The gradient at step t is x + NOISE[t].
NOISE = [[torch.randint(-16, 17, (n,), generator=GENERATOR).double() / 8 for n in SIZES] for _ in range(STEPS)]
SCORES = [5, 4, 3.9, 3.8, 6, 3, 3, 3, 6.1, 2, 2, 2, 7, 2, 2, 2, 2, 2, 2, 2, 2, 2]

Arrays = list[Tensor]
Formula = Callable[[Tensor, Tensor, dict[str, Any], int], Tensor]


def by_pytorch(
    make: Callable[[Arrays], optim.Optimizer], prepare: Callable[[Arrays], object] | None = None, every: int = 1
) -> Arrays:
    xs = [x.clone() for x in START]
    optimiser = make(xs)
    for t, noises in enumerate(NOISE, 1):
        for x, noise in zip(xs, noises, strict=True):
            x.grad = (x + noise) / every + (0 if x.grad is None else x.grad)
        if t % every == 0:
            if prepare is not None:
                prepare(xs)
            optimiser.step()
            optimiser.zero_grad()
    return xs


def by_formula(change: Formula) -> Arrays:
    xs = [x.clone() for x in START]
    for i, x in enumerate(xs):
        state: dict[str, Any] = {"m": torch.zeros_like(x), "v": torch.zeros_like(x)}
        for t, noises in enumerate(NOISE, 1):
            x.sub_(change(x, x + noises[i], state, t))
    return xs


def radam(_: Tensor, g: Tensor, s: dict[str, Any], t: int) -> Tensor:
    """Liu et al. (2019), algorithm 2. PyTorch rectifies from 5, and not from 4."""
    s["m"] = 0.8 * s["m"] + 0.2 * g
    s["v"] = 0.95 * s["v"] + 0.05 * g * g
    mean: Tensor = s["m"] / (1 - 0.8**t)
    limit = 2 / 0.05 - 1
    rho = limit - 2 * t * 0.95**t / (1 - 0.95**t)
    if rho <= 4:
        return 0.1 * mean
    r = math.sqrt((rho - 4) * (rho - 2) * limit / ((limit - 4) * (limit - 2) * rho))
    return 0.1 * r * mean / (torch.sqrt(s["v"] / (1 - 0.95**t)) + 1e-3)


def lion(_: Tensor, g: Tensor, s: dict[str, Any], _t: int) -> Tensor:
    """Chen et al. (2023), algorithm 2."""
    direction = torch.sign(0.6 * s["m"] + 0.4 * g)
    s["m"] = 0.9 * s["m"] + 0.1 * g
    return 0.1 * direction


def means(g: Tensor, s: dict[str, Any]) -> tuple[Tensor, Tensor]:
    s["m"] = 0.8 * s["m"] + 0.2 * g
    s["v"] = 0.95 * s["v"] + 0.05 * g * g
    return s["m"], s["v"]


def nadam(_: Tensor, g: Tensor, s: dict[str, Any], t: int) -> Tensor:
    """Dozat (2016), algorithm 2, with a constant momentum. PyTorch warms it up, and has no beta2 under the root."""
    m, v = means(g, s)
    ahead: Tensor = 0.8 * m / (1 - 0.8 ** (t + 1)) + 0.2 * g / (1 - 0.8**t)
    return 0.1 * ahead / (torch.sqrt(0.95 * v / (1 - 0.95**t)) + 1e-3)


def amsgrad(_: Tensor, g: Tensor, s: dict[str, Any], t: int) -> Tensor:
    """Reddi et al. (2018), algorithm 2, from Flux's start at eps. PyTorch corrects the bias."""
    if t == 1:
        s["m"] = s["v"] = s["top"] = torch.full_like(g, 1e-3)
    m, v = means(g, s)
    s["top"] = torch.maximum(s["top"], v)
    return 0.1 * m / (torch.sqrt(s["top"]) + 1e-3)


def oadam(_: Tensor, g: Tensor, s: dict[str, Any], t: int) -> Tensor:
    """Daskalakis et al. (2018), algorithm 1."""
    m, v = means(g, s)
    before: Tensor = s.get("ratio", torch.zeros_like(g))
    now: Tensor = m / (1 - 0.8**t) / (torch.sqrt(v / (1 - 0.95**t)) + 1e-3)
    s["ratio"] = now
    return 2 * 0.1 * now - 0.1 * before


def adabelief(_: Tensor, g: Tensor, s: dict[str, Any], t: int) -> Tensor:
    """Zhuang et al. (2020), algorithm 2."""
    s["m"] = 0.8 * s["m"] + 0.2 * g
    s["v"] = 0.95 * s["v"] + 0.05 * (g - s["m"]) ** 2 + 1e-3
    mean: Tensor = s["m"] / (1 - 0.8**t)
    return 0.1 * mean / (torch.sqrt(s["v"] / (1 - 0.95**t)) + 1e-3)


def every_third(change: Formula) -> Formula:
    def accumulated(x: Tensor, g: Tensor, s: dict[str, Any], t: int) -> Tensor:
        s["sum"] = s.get("sum", 0) + g
        return change(x, s.pop("sum") / 3, s, t // 3) if t % 3 == 0 else torch.zeros_like(x)

    return accumulated


def add_l1_penalty(xs: Arrays) -> None:
    for x in xs:
        assert x.grad is not None
        x.grad += torch.func.grad(lambda w: 0.3 * w.abs().sum())(x)


def clipped(p: float) -> Formula:
    """Pascanu et al. (2013), on one array. PyTorch adds 1e-6 to the norm."""
    return lambda _x, g, _s, _t: 0.1 * g * min(1, 2 / float(torch.linalg.vector_norm(g, p)))


def clip_together(xs: Arrays, p: float = 2) -> None:
    gradients = [x.grad for x in xs if x.grad is not None]
    scale = min(1, 2 / float(torch.linalg.vector_norm(torch.cat(gradients), p)))
    for g in gradients:
        g.mul_(scale)


def rules() -> Iterator[tuple[str, Arrays]]:
    sgd = partial(optim.SGD, lr=0.1)
    adam = partial(optim.Adam, lr=0.1)
    adamw = partial(optim.AdamW, lr=0.1)
    rmsprop = partial(optim.RMSprop, lr=0.1, alpha=0.8, eps=1e-3)
    betas = "{.beta = {0.8, 0.95}, .eps = 0.001}"
    yield "Descent(0.1)", by_pytorch(sgd)
    yield "Momentum(0.01)", by_pytorch(partial(sgd, lr=0.01, momentum=0.9))
    yield "Nesterov(0.1, {.rho = 0.8})", by_pytorch(partial(sgd, momentum=0.8, nesterov=True))
    yield "RMSProp(0.001)", by_pytorch(partial(optim.RMSprop, lr=0.001, alpha=0.9))
    yield "RMSProp(0.1, {.rho = 0.8, .eps = 0.001})", by_pytorch(rmsprop)
    yield "RMSProp(0.1, {.rho = 0.8, .eps = 0.001, .centred = true})", by_pytorch(partial(rmsprop, centered=True))
    yield "Adam(0.001)", by_pytorch(optim.Adam)
    yield f"Adam(0.1, {betas})", by_pytorch(partial(adam, betas=(0.8, 0.95), eps=1e-3))
    yield "AdamW(0.001)", by_pytorch(partial(optim.AdamW, weight_decay=0))
    yield "AdamW(0.1, {.lambda = 0.2})", by_pytorch(partial(adamw, weight_decay=0.2))
    yield "AdamW(0.1, {.lambda = 0.03, .couple = false})", by_pytorch(partial(adamw, weight_decay=0.3))
    yield f"RAdam(0.1, {betas})", by_formula(radam)
    # PyTorch has eps inside the maximum, so the two agree only without it.
    yield (
        "AdaMax(0.1, {.beta = {0.8, 0.95}, .eps = 0})",
        by_pytorch(partial(optim.Adamax, lr=0.1, betas=(0.8, 0.95), eps=0)),
    )
    yield (
        "AdaGrad(0.1, {.eps = 0.001})",
        by_pytorch(partial(optim.Adagrad, lr=0.1, eps=1e-3, initial_accumulator_value=1e-3)),
    )
    yield "AdaDelta()", by_pytorch(partial(optim.Adadelta, eps=1e-8))
    yield "AdaDelta({.rho = 0.8, .eps = 0.001})", by_pytorch(partial(optim.Adadelta, rho=0.8, eps=1e-3))
    yield "Lion(0.1, {.beta = {0.6, 0.9}})", by_formula(lion)
    for name, formula in (("NAdam", nadam), ("AMSGrad", amsgrad), ("OAdam", oadam), ("AdaBelief", adabelief)):
        yield f"{name}(0.1, {betas})", by_formula(formula)
    yield "Rprop(0.001)", by_pytorch(partial(optim.Rprop, lr=0.001))
    yield (  # steps that add up to eighths would meet a gradient of 0, whose sign rounding decides
        "Rprop(0.113, {.ell = {0.3, 1.5}, .gamma = {0.02, 0.2}})",
        by_pytorch(partial(optim.Rprop, lr=0.113, etas=(0.3, 1.5), step_sizes=(0.02, 0.2))),
    )

    def chain(*links: str) -> str:
        return "OptimiserChain{" + ", ".join(links) + "}"

    yield chain("WeightDecay(0.3)", "Adam(0.1)"), by_pytorch(partial(adam, weight_decay=0.3))
    yield chain("Adam(0.1)", "WeightDecay(0.02)"), by_pytorch(partial(adamw, weight_decay=0.2))
    yield (
        chain("ClipGrad(0.5)", "Descent(0.1)"),
        by_pytorch(sgd, partial(torch.nn.utils.clip_grad_value_, clip_value=0.5)),
    )
    yield chain("ClipNorm(2)", "Descent(0.1)"), by_formula(clipped(2))
    for p in (1, 3, math.inf):
        yield chain(f"ClipNorm(2, {{.p = {p}}})", "Descent(0.1)"), by_formula(clipped(p))
    together = "ClipNorm(2, {.global = true})"
    yield chain(together, "Adam(0.1)"), by_pytorch(adam, clip_together)
    yield (
        chain("ClipNorm(2, {.p = inf, .global = true})", "Descent(0.1)"),
        by_pytorch(sgd, partial(clip_together, p=math.inf)),
    )
    yield chain("AccumGrad(3)", together, "Adam(0.1)"), by_pytorch(adam, clip_together, every=3)
    yield chain("AccumGrad(2)", "AccumGrad(3)", "Adam(0.1)"), by_pytorch(adam, every=6)
    yield chain("Descent(0.1)", "AccumGrad(5)"), by_pytorch(sgd, every=5)
    yield chain("SignDecay(0.3)", "Adam(0.1)"), by_pytorch(adam, add_l1_penalty)
    yield chain("AccumGrad(2)", "Rprop(0.1)"), by_pytorch(partial(optim.Rprop, lr=0.1), every=2)
    yield chain("AccumGrad(3)", f"NAdam(0.1, {betas})", "Descent(1)"), by_formula(every_third(nadam))
    yield "HeavyBall()", by_pytorch(partial(sgd, momentum=0.5))
    yield chain("AccumGrad(2)", "HeavyBall()", "Descent(0.5)"), by_pytorch(partial(sgd, lr=0.05, momentum=0.5), every=2)


def rates(make: Callable[[optim.Optimizer], lr_scheduler.LRScheduler], steps: int) -> list[float]:
    optimiser = optim.SGD([torch.zeros(1)], lr=0.1)
    schedule = make(optimiser)
    values = []
    for _ in range(steps):
        values.append(float(schedule.get_last_lr()[0]))
        optimiser.step()
        schedule.step()
    return values


def schedules() -> Iterator[tuple[str, list[float]]]:
    def warm(o: optim.Optimizer) -> lr_scheduler.LRScheduler:
        parts = [lr_scheduler.LinearLR(o, 1 / 4, total_iters=3), lr_scheduler.CosineAnnealingLR(o, 8)]
        return lr_scheduler.SequentialLR(o, parts, [4])

    cycle = partial(lr_scheduler.OneCycleLR, max_lr=0.1, cycle_momentum=False)
    yield "StepDecay(0.1, 3)", rates(partial(lr_scheduler.StepLR, step_size=3), 10)
    yield "StepDecay(0.1, 4, {.factor = 0.5})", rates(partial(lr_scheduler.StepLR, step_size=4, gamma=0.5), 10)
    yield "ExponentialDecay(0.1, 0.9)", rates(partial(lr_scheduler.ExponentialLR, gamma=0.9), 10)
    yield (
        "CosineDecay(0.1, 9, {.minimum = 0.01})",
        rates(partial(lr_scheduler.CosineAnnealingLR, T_max=9, eta_min=0.01), 10),
    )
    yield "Warmup(4, CosineDecay(0.1, 8))", rates(warm, 13)
    yield "OneCycle(0.1, 20)", rates(partial(cycle, total_steps=20), 20)
    yield (
        "OneCycle(0.1, 11, {.rise = 0.45, .start_divisor = 10, .end_divisor = 100})",
        rates(partial(cycle, total_steps=11, pct_start=0.45, div_factor=10, final_div_factor=100), 11),
    )


def plateau(mode: Literal["min", "max"]) -> list[float]:
    optimiser = optim.SGD([torch.zeros(1)], lr=0.1)
    schedule = lr_scheduler.ReduceLROnPlateau(optimiser, mode, 0.5, 1, threshold=0.1, cooldown=2, min_lr=0.01)
    values = []
    for score in SCORES:
        schedule.step(score)
        values.append(optimiser.param_groups[0]["lr"])
    return values


def lbfgs(iterations: int) -> list[float]:
    """On a bowl where every step that PyTorch tries first is good enough, so that line searches cannot differ."""
    x = torch.cat(START).requires_grad_()
    optimiser = optim.LBFGS([x], max_iter=iterations, max_eval=100, history_size=3, line_search_fn="strong_wolfe")

    def closure() -> float:
        optimiser.zero_grad()
        loss = ((torch.arange(8) + 1) * x * x).sum() / 2 + x.sum().cosh()
        torch.autograd.backward(loss)
        return loss.item()

    optimiser.step(closure)  # type: ignore[no-untyped-call]
    return x.tolist()


def main() -> None:
    def table(rows: dict[str, list[float]]) -> str:
        return "{\n" + ",\n".join(f"{json.dumps(name)}: {json.dumps(row)}" for name, row in rows.items()) + "}"

    fields = {
        "start": json.dumps([x.tolist() for x in START]),
        "noise": json.dumps([[noise.tolist() for noise in step] for step in NOISE]),
        "rules": table({name: torch.cat(xs).tolist() for name, xs in rules()}),
        "schedules": table(dict(schedules())),
        "plateau": table({"scores": SCORES, "min": plateau("min"), "max": plateau("max")}),
        "lbfgs": table({str(n): lbfgs(n) for n in (1, 2, 8)}),
    }
    path = Path(__file__).parents[1] / "data" / "optimisers.json"
    path.write_text("{" + ",\n".join(f'"{name}": {value}' for name, value in fields.items()) + "}\n")


if __name__ == "__main__":
    main()
