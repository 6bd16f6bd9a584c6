#!/usr/bin/env python3
"""Times one jit-compiled JAX training step on the models of newer.cpp, but for diffusion, whose convolutions PyTorch
does several times as fast. Prints one JSON object per workload.
"""
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array
from peer_everyday_jax import KEY, Workload, apply, dense, main

cross_entropy = optax.softmax_cross_entropy_with_integer_labels


def normal(*shape: int) -> Array:
    return jax.random.normal(KEY, shape)


def perceptron(layers: Any, activation: Callable[[Array], Array], x: Array) -> Array:
    for layer in layers[:-1]:
        x = activation(apply(layer, x))
    return apply(layers[-1], x)


def llama() -> Workload:
    def rms_norm(x: Array, gain: Array) -> Array:
        return x * jax.lax.rsqrt(jnp.square(x).mean(-1, keepdims=True) + 1e-6) * gain

    def rotated(x: Array) -> Array:
        angle = jnp.arange(48.0)[:, None, None] * jnp.exp(jnp.arange(12.0) * -0.77)
        a, b = jnp.split(x, 2, -1)
        return jnp.concatenate([a * jnp.cos(angle) - b * jnp.sin(angle), a * jnp.sin(angle) + b * jnp.cos(angle)], -1)

    def loss(p: Any, key: Array, x: Array, y: Array) -> Array:
        h = p[0][x]
        for first, second, qkv, out, gate, up, down in p[1]:
            q, k, v = (part.reshape(10, 48, 4, 24) for part in jnp.split(rms_norm(h, first) @ qkv, 3, -1))
            h += jax.nn.dot_product_attention(rotated(q), rotated(k), v, is_causal=True).reshape(h.shape) @ out
            n = rms_norm(h, second)
            h += (jax.nn.silu(n @ gate) * (n @ up)) @ down
        return cross_entropy(apply(p[2], h), y).mean()

    sizes = (96, 288), (96, 96), (96, 256), (96, 256), (256, 96)
    blocks = [[jnp.ones(96), jnp.ones(96), *(weight for weight, _ in dense(*sizes))] for _ in range(2)]
    tokens = jax.random.randint(KEY, (10, 48), 0, 200)
    return (normal(200, 96), blocks, dense((96, 200))[0]), loss, (tokens, tokens[::-1])


def graph() -> Workload:
    def loss(p: Any, key: Array, x: Array, senders: Array, receivers: Array, y: Array) -> Array:
        h = jax.nn.relu(apply(p[0], x))
        for layer in p[1:3]:
            messages = jax.nn.relu(apply(layer, jnp.concatenate([h[senders], h[receivers]], 1)))
            counts = jnp.maximum(jnp.bincount(receivers, length=1500), 1)
            h += jax.ops.segment_sum(messages, receivers, 1500) / counts[:, None]
        return cross_entropy(apply(p[3], h), y).mean()

    batch = normal(1500, 16), *jax.random.randint(KEY, (2, 6000), 0, 1500), jax.random.randint(KEY, (1500,), 0, 7)
    return dense((16, 48), (96, 48), (96, 48), (48, 7)), loss, batch


def actor() -> Workload:
    def loss(p: Any, key: Array, state: Array, action: Array, reward: Array) -> Array:
        logs = jax.nn.log_softmax(perceptron(p[0], jnp.tanh, state))
        ratio = jnp.exp(jnp.take_along_axis(logs, action, 1) + 1.8)
        gain = jnp.minimum(ratio * reward, jnp.clip(ratio, 0.8, 1.2) * reward)
        error = jnp.square(perceptron(p[1], jnp.tanh, state) - reward)
        return error.mean() - gain.mean() + 0.01 * (jnp.exp(logs) * logs).sum(1).mean()

    params = [dense((17, 64), (64, 64), (64, outputs)) for outputs in (6, 1)]
    return params, loss, (normal(512, 17), jax.random.randint(KEY, (512, 1), 0, 6), normal(512, 1))


def ode() -> Workload:
    def loss(p: Any, key: Array, y: Array, target: Array) -> Array:
        for _ in range(10):
            a = perceptron(p, jnp.tanh, y)
            b = perceptron(p, jnp.tanh, y + 0.05 * a)
            c = perceptron(p, jnp.tanh, y + 0.05 * b)
            y += (a + 2 * b + 2 * c + perceptron(p, jnp.tanh, y + 0.1 * c)) / 60
        return jnp.square(y - target).mean()

    return dense((4, 64), (64, 64), (64, 4)), loss, (normal(100, 4), normal(100, 4)[::-1])


def ssm() -> Workload:
    def loss(p: Any, key: Array, x: Array, y: Array) -> Array:
        (enter, pace, write, read, leave), rate = p[0], -jnp.exp(p[1])

        def advance(h: Array, given: tuple[Array, ...]) -> tuple[Array, Array]:
            now, dt, b, c = given
            h = jnp.exp(dt[..., None] * rate) * h + (dt * now)[..., None] * b[:, None]
            return h, (h * c[:, None]).sum(2)

        u = jax.nn.silu(apply(enter, x))
        given = u, jax.nn.softplus(apply(pace, u)), apply(write, u), apply(read, u)
        return jnp.square(apply(leave, jax.lax.scan(advance, jnp.zeros((8, 48, 8)), given)[1] + u) - y).mean()

    params = dense((8, 48), (48, 48), (48, 8), (48, 8), (48, 8)), jax.random.uniform(KEY, (48, 8))
    return params, loss, (normal(200, 8, 8), normal(200, 8, 8)[::-1])


def flow() -> Workload:
    def loss(p: Any, key: Array, x: Array) -> Array:
        log_density = jnp.zeros(())
        for layers in p:
            kept, moving = jnp.split(x, 2, 1)
            heights, place = jax.nn.softmax(perceptron(layers, jax.nn.relu, kept).reshape(-1, 3, 8)), moving[..., None] * 8
            piece = jnp.clip(jnp.floor(place).astype(int), 0, 7)
            height = jnp.take_along_axis(heights, piece, 2)
            moved = jnp.take_along_axis(heights.cumsum(2), piece, 2) + (place - piece - 1) * height
            log_density += jnp.log(8 * height).mean()
            x = jnp.concatenate([kept, moved[..., 0]], 1)[:, ::-1]
        return -log_density

    return [dense((3, 64), (64, 64), (64, 24)) for _ in range(4)], loss, (jax.random.uniform(KEY, (600, 6)),)


def speech() -> Workload:
    def loss(p: Any, key: Array, x: Array, y: Array) -> Array:
        conv, outer, inner, leave = p

        def advance(h: Array, given: Array) -> tuple[Array, Array]:
            a, b = jnp.split(given, 3, -1), jnp.split(apply(inner, h), 3, -1)
            candidate = jnp.tanh(a[2] + jax.nn.sigmoid(a[0] + b[0]) * b[2])
            h = candidate + jax.nn.sigmoid(a[1] + b[1]) * (h - candidate)
            return h, h

        padded = jnp.pad(x, ((2, 2), (0, 0), (0, 0)))
        windows = jnp.concatenate([padded[tap : tap + 200 : 2] for tap in range(5)], -1)
        states = jax.lax.scan(advance, jnp.zeros((16, 96)), apply(outer, jax.nn.relu(apply(conv, windows))))[1]
        return optax.ctc_loss(apply(leave, states).swapaxes(0, 1), jnp.zeros((16, 100)), y, jnp.zeros((16, 20))).mean()

    params = dense((200, 96), (96, 288), (96, 288), (96, 29))
    return params, loss, (normal(200, 16, 40), jax.random.randint(KEY, (16, 20), 1, 29))


def experts() -> Workload:
    def loss(p: Any, key: Array, x: Array, y: Array) -> Array:
        (router, leave), up, down = p
        scores, chosen = jax.lax.top_k(apply(router, x), 2)
        gates = jnp.zeros((300, 8)).at[jnp.arange(300)[:, None], chosen].add(jax.nn.softmax(scores))
        return cross_entropy(apply(leave, x + ((jax.nn.gelu(x @ up) @ down) * gates.T[..., None]).sum(0)), y).mean()

    params = dense((64, 8), (64, 10)), 0.1 * normal(8, 64, 96), 0.1 * normal(8, 96, 64)
    return params, loss, (normal(300, 64), jax.random.randint(KEY, (300,), 0, 10))


def hashgrid() -> Workload:
    level, corners = jnp.arange(8)[:, None], jnp.array([[0, 0], [0, 1], [1, 0], [1, 1]])

    def loss(p: Any, key: Array, points: Array, y: Array) -> Array:
        scaled = points.reshape(-1, 1, 1, 2) * (16 * jnp.exp(0.4 * level))[..., None]
        low = jnp.floor(scaled)
        cell = (low.astype(int) + corners).astype(jnp.uint32)
        row = ((cell[..., 0] + cell[..., 1] * jnp.uint32(2654435761)) % 4096).astype(int) + level * 4096
        near = jnp.where(corners == 1, scaled - low, 1 - (scaled - low))
        features = (p[0][row] * (near[..., :1] * near[..., 1:])).sum(2).reshape(-1, 16)
        return jnp.square(perceptron(p[1], jax.nn.relu, features) - y).mean()

    params = 0.01 * normal(8 * 4096, 2), dense((16, 64), (64, 3))
    return params, loss, (jax.random.uniform(KEY, (2000, 2)), jax.random.uniform(KEY, (2000, 3)))


if __name__ == "__main__":
    main({f.__name__: f for f in (llama, graph, actor, ode, ssm, flow, speech, experts, hashgrid)})
