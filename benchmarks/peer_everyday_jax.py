#!/usr/bin/env python3
"""Times one jit-compiled JAX training step on the everyday workloads that have no convolution.

everyday.cpp has the same models. Prints one JSON object per workload.
"""
import json
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array

KEY = jax.random.key(0)
Workload = tuple[Any, Callable[..., Array], tuple[Array, ...]]  # parameters, loss(parameters, key, *batch), batch


def dense(*sizes: tuple[int, int]) -> list[tuple[Array, Array]]:
    return [(jax.random.normal(KEY, size) / size[0] ** 0.5, jnp.zeros(size[1])) for size in sizes]


def apply(layer: tuple[Array, Array], x: Array) -> Array:
    return x @ layer[0] + layer[1]


def norms(count: int, width: int) -> list[tuple[Array, Array]]:
    return [(jnp.ones(width), jnp.zeros(width)) for _ in range(count)]


def normalise(norm: tuple[Array, Array], x: Array) -> Array:
    return jax.nn.standardize(x) * norm[0] + norm[1]


def gpt() -> Workload:
    def loss(p: Any, key: Array, x: Array, y: Array) -> Array:
        h = p["tokens"][x] + p["positions"]
        for (qkv, out, widen, narrow), (first, second) in p["blocks"]:
            q, k, v = (part.reshape(12, 64, 4, 32) for part in jnp.split(apply(qkv, normalise(first, h)), 3, -1))
            h += apply(out, jax.nn.dot_product_attention(q, k, v, is_causal=True).reshape(h.shape))
            h += apply(narrow, jax.nn.gelu(apply(widen, normalise(second, h))))
        return optax.softmax_cross_entropy_with_integer_labels(apply(p["head"], normalise(p["last"], h)), y).mean()

    blocks = [(dense((128, 384), (128, 128), (128, 512), (512, 128)), norms(2, 128)) for _ in range(4)]
    params = {"tokens": jax.random.normal(KEY, (65, 128)), "positions": jax.random.normal(KEY, (64, 128)),
              "blocks": blocks, "last": norms(1, 128)[0], "head": dense((128, 65))[0]}
    tokens = jax.random.randint(KEY, (12, 64), 0, 65)
    return params, loss, (tokens, tokens[::-1])


def lstm() -> Workload:
    def level(outer: Any, inner: Any, x: Array) -> Array:
        def advance(state: tuple[Array, Array], given: Array) -> tuple[tuple[Array, Array], Array]:
            i, f, g, o = jnp.split(given + apply(inner, state[0]), 4, -1)
            c = jax.nn.sigmoid(f) * state[1] + jax.nn.sigmoid(i) * jnp.tanh(g)
            h = jax.nn.sigmoid(o) * jnp.tanh(c)
            return (h, c), h

        return jax.lax.scan(advance, (jnp.zeros((50, 128)),) * 2, apply(outer, x))[1]

    def loss(p: Any, key: Array, x: Array, y: Array) -> Array:
        table, layers = p
        h = level(layers[2], layers[3], level(layers[0], layers[1], table[x]))
        return optax.softmax_cross_entropy_with_integer_labels(apply(layers[4], h), y).mean()

    layers = dense((64, 512), (128, 512), (128, 512), (128, 512), (128, 65))
    tokens = jax.random.randint(KEY, (50, 50), 0, 65)
    return (jax.random.normal(KEY, (65, 64)), layers), loss, (tokens, tokens[::-1])


def amp() -> Workload:
    def loss(p: Any, key: Array, x: Array, y: Array) -> Array:
        def advance(h: Array, given: Array) -> tuple[Array, Array]:
            a, b = jnp.split(given, 3, -1), jnp.split(apply(p[1], h), 3, -1)
            candidate = jnp.tanh(a[2] + jax.nn.sigmoid(a[0] + b[0]) * b[2])
            h = candidate + jax.nn.sigmoid(a[1] + b[1]) * (h - candidate)
            return h, h

        return jnp.square(apply(p[2], jax.lax.scan(advance, jnp.zeros((16, 32)), apply(p[0], x))[1]) - y).mean()

    signal = jax.random.normal(KEY, (512, 16, 1))
    return dense((1, 96), (32, 96), (32, 1)), loss, (signal, signal[::-1])


def vae() -> Workload:
    def loss(p: Any, key: Array, x: Array) -> Array:
        h = jax.nn.relu(apply(p[0], x))
        mu, log_var = apply(p[1], h), apply(p[2], h)
        z = mu + jnp.exp(0.5 * log_var) * jax.random.normal(key, mu.shape)
        logits = apply(p[4], jax.nn.relu(apply(p[3], z)))
        return optax.sigmoid_binary_cross_entropy(logits, x).sum() - 0.5 * jnp.sum(1 + log_var - mu**2 - jnp.exp(log_var))

    return dense((784, 400), (400, 20), (400, 20), (20, 400), (400, 784)), loss, (jax.random.uniform(KEY, (128, 784)),)


def tabular() -> Workload:
    def loss(p: Any, key: Array, x: Array, y: Array) -> Array:
        for layer, norm, part in zip(p[0], p[1], jax.random.split(key)):
            x = jax.nn.gelu(normalise(norm, apply(layer, x)))
            x = jnp.where(jax.random.bernoulli(part, 0.9, x.shape), x / 0.9, 0)
        return optax.huber_loss(apply(p[0][2], x), y).mean()

    params = dense((64, 256), (256, 256), (256, 1)), norms(2, 256)
    return params, loss, (jax.random.normal(KEY, (256, 64)), jax.random.normal(KEY, (256, 1)))


def pinn() -> Workload:
    def loss(p: Any, key: Array, x: Array) -> Array:
        def total(h: Array) -> Array:
            for layer in p[:3]:
                h = jnp.tanh(apply(layer, h))
            return apply(p[3], h).sum()

        return jnp.square(jax.grad(lambda v: jax.grad(total)(v).sum())(x) + jnp.sin(3 * x)).mean()

    return dense((1, 64), (64, 64), (64, 64), (64, 1)), loss, (jax.random.uniform(KEY, (512, 1)),)


def recommender() -> Workload:
    def loss(p: Any, key: Array, user: Array, item: Array, y: Array) -> Array:
        return jnp.square((p[0][user] * p[1][item]).sum(1) - y).mean()

    lengths = 100000, 20000
    rows = (jax.random.randint(KEY, (1024,), 0, length) for length in lengths)
    return [jax.random.normal(KEY, (length, 32)) for length in lengths], loss, (*rows, jax.random.normal(KEY, (1024,)))


def median_ms(build: Callable[[], Workload]) -> float:
    params, loss, batch = build()
    adam = optax.adam(1e-3)

    def update(state: Any, *batch: Array) -> Any:
        params, moments, key = state
        key, draw = jax.random.split(key)
        change, moments = adam.update(jax.grad(loss)(params, draw, *batch), moments)
        return optax.apply_updates(params, change), moments, key

    step, state = jax.jit(update, donate_argnums=0), (params, adam.init(params), jax.random.key(1))

    def timed(count: int) -> float:
        nonlocal state
        start = time.perf_counter()
        for _ in range(count):
            state = step(state, *batch)
        jax.block_until_ready(state)
        return (time.perf_counter() - start) / count

    timed(3)
    count = max(1, int(0.14 / timed(3)))
    return 1e3 * statistics.median(timed(count) for _ in range(7))


def main(workloads: dict[str, Callable[[], Workload]]) -> None:
    for name in sys.argv[1:] or workloads:
        ms = round(median_ms(workloads[name]), 4)
        print(json.dumps({"workload": name, "jax": jax.__version__, "best_ms": ms}), flush=True)


if __name__ == "__main__":
    main({f.__name__: f for f in (gpt, lstm, amp, vae, tabular, pinn, recommender)})
