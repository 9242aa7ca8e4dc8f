"""What a call costs where the data costs nothing, for the functions that Paddle's model libraries call most."""

import argparse
import functools
import statistics
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

import jaxops
from benchmarks import timing
from jaxops import nn

_CALLS = 100
_Call = Callable[[Any], Any]  # of one small array


def _pairs() -> dict[str, tuple[_Call, _Call]]:
    """Ours, and the `jax.numpy` line for it. The commonest come first."""
    mask, index, points = timing.random((2, 4, 6, 6)) > 0, jnp.array([1, 0, 1]), jnp.array([[0, 1], [1, 3]])
    row, batch, weight = timing.random((6,)), timing.random((3, 6, 6)), timing.random((4, 4, 3, 3))
    sides = [(0, 0), (0, 0), (1, 1), (1, 1)]
    return {
        "concat": (lambda x: jaxops.concat([x, x], 1), lambda x: jnp.concatenate([x, x], 1)),
        "shape": (jaxops.shape, lambda x: jnp.array(x.shape)),
        "to_tensor": (lambda _: jaxops.to_tensor([1.0, 2.0]), lambda _: jnp.array([1.0, 2.0])),
        "interpolate": (
            lambda x: nn.interpolate(x, [12, 12], mode="bilinear"),
            lambda x: jax.image.resize(x, (2, 4, 12, 12), "linear"),
        ),
        "reshape": (lambda x: jaxops.reshape(x, [2, -1]), lambda x: jnp.reshape(x, (2, -1))),
        "gather": (lambda x: jaxops.gather(x, index), lambda x: jnp.take(x, index, 0)),
        "zeros": (lambda _: jaxops.zeros([2, 3]), lambda _: jnp.zeros((2, 3))),
        "transpose": (lambda x: jaxops.transpose(x, [0, 2, 3, 1]), lambda x: jnp.transpose(x, (0, 2, 3, 1))),
        "sigmoid": (nn.sigmoid, jax.nn.sigmoid),
        "sum": (lambda x: jaxops.sum(x, 1), lambda x: jnp.sum(x, 1)),
        "stack": (lambda x: jaxops.stack([x, x], 1), lambda x: jnp.stack([x, x], 1)),
        "relu": (nn.relu, jax.nn.relu),
        "cast": (lambda x: jaxops.cast(x, "int32"), lambda x: x.astype("int32")),
        "arange": (lambda _: jaxops.arange(8), lambda _: jnp.arange(8)),
        "softmax": (nn.softmax, jax.nn.softmax),
        "split": (lambda x: jaxops.split(x, 2, 1), lambda x: jnp.split(x, 2, 1)),
        "add": (lambda x: jaxops.add(x, x), lambda x: jnp.add(x, x)),
        "mean": (lambda x: jaxops.mean(x, 1), lambda x: jnp.mean(x, 1)),
        "unsqueeze": (lambda x: jaxops.unsqueeze(x, 1), lambda x: jnp.expand_dims(x, 1)),
        "matmul": (lambda x: jaxops.matmul(x, x), lambda x: jnp.matmul(x, x)),
        "clip": (lambda x: jaxops.clip(x, -0.1, 0.1), lambda x: jnp.clip(x, -0.1, 0.1)),
        "maximum": (lambda x: jaxops.maximum(x, x), lambda x: jnp.maximum(x, x)),
        "squeeze": (lambda x: jaxops.squeeze(x[:1], 0), lambda x: jnp.squeeze(x[:1], 0)),
        "where": (lambda x: jaxops.where(mask, x, x), lambda x: jnp.where(mask, x, x)),
        "full": (lambda _: jaxops.full([2, 3], 0.5), lambda _: jnp.full((2, 3), 0.5)),
        "multiply": (lambda x: jaxops.multiply(x, row), lambda x: jnp.multiply(x, row)),
        "multiply by a number": (lambda x: jaxops.multiply(x, 0.5), lambda x: jnp.multiply(x, 0.5)),
        "flatten": (lambda x: jaxops.flatten(x, 1), lambda x: jnp.reshape(x, (2, -1))),
        "minimum": (lambda x: jaxops.minimum(x, x), lambda x: jnp.minimum(x, x)),
        "nonzero": (lambda _: jaxops.nonzero(mask), lambda _: jnp.argwhere(mask)),
        "one_hot": (lambda _: nn.one_hot(index, 5), lambda _: jax.nn.one_hot(index, 5)),
        "meshgrid": (lambda _: jaxops.meshgrid(row, row), lambda _: jnp.meshgrid(row, row, indexing="ij")),
        "ones": (lambda _: jaxops.ones([2, 3]), lambda _: jnp.ones((2, 3))),
        "bmm": (lambda _: jaxops.bmm(batch, batch), lambda _: jnp.matmul(batch, batch)),
        "add_n": (lambda x: jaxops.add_n([x, x, x]), lambda x: x + x + x),
        "gather_nd": (lambda x: jaxops.gather_nd(x, points), lambda x: x[points[:, 0], points[:, 1]]),
        "linspace": (lambda _: jaxops.linspace(0, 1, 5), lambda _: jnp.linspace(0, 1, 5)),
        "exp": (jaxops.exp, jnp.exp),
        "zeros_like": (jaxops.zeros_like, jnp.zeros_like),
        "sqrt": (lambda _: jaxops.sqrt(index), lambda _: jnp.sqrt(index)),
        "pad": (lambda x: nn.pad(x, [1, 1, 1, 1]), lambda x: jnp.pad(x, sides)),
        "masked_select": (lambda x: jaxops.masked_select(x, mask), lambda x: x[mask]),
        "ones_like": (jaxops.ones_like, jnp.ones_like),
        "max": (lambda x: jaxops.max(x, 1), lambda x: jnp.max(x, 1)),
        "abs": (jaxops.abs, jnp.abs),
        "conv2d": (lambda x: nn.conv2d(x, weight), lambda x: jax.lax.conv(x, weight, (1, 1), "VALID")),
        "adaptive_avg_pool2d": (lambda x: nn.adaptive_avg_pool2d(x, 1), lambda x: x.mean((2, 3), keepdims=True)),
        "topk": (lambda x: jaxops.topk(x, 2), lambda x: jax.lax.top_k(x, 2)),
        "expand": (lambda _: jaxops.expand(row, [3, 6]), lambda _: jnp.broadcast_to(row, (3, 6))),
        "add of integers": (lambda _: jaxops.add(index, index), lambda _: jnp.add(index, index)),
        "sum of booleans": (lambda _: jaxops.sum(mask), lambda _: jnp.sum(mask)),
    }


def _repeated(call: _Call, x: jax.Array) -> Any:
    return [call(x) for _ in range(_CALLS)][-1]


def _tracing(call: _Call, x: jax.Array) -> Any:
    return jax.make_jaxpr(lambda x: [call(x) for _ in range(_CALLS // 10)])(x)


def main(options: argparse.Namespace) -> None:
    columns = "jaxops, µs", "jnp, µs", "ratio"
    timing.header("Small calls", "Function", *(f"{way}: {name}" for way in ("eager", "tracing") for name in columns))
    x, ratios = timing.random((2, 4, 6, 6)), {}
    for name, calls in (pair for pair in _pairs().items() if options.only in pair[0]):
        timing.check(name, calls[0](x), calls[1](x), 1e-5)
        ways = [(_repeated, _CALLS)] + [(_tracing, _CALLS // 10)] * (name not in ("nonzero", "masked_select"))
        cells: list[Any] = []
        for way, count in ways:
            runs = {str(n): timing.call(functools.partial(way, call), x) for n, call in enumerate(calls)}
            ours, theirs = timing.race(runs, 3, 2, pause=lambda: None).values()
            cells += [ours / count * 1e6, theirs / count * 1e6, ours / theirs]
        timing.row(name, *cells, *[None] * (6 - len(cells)))
        ratios[name] = cells[2]
    if ratios:
        slow = ", ".join(name for name, ratio in ratios.items() if ratio > 2) or "none"
        print(f"\nEagerly, {statistics.geometric_mean(ratios.values()):.2f} of jnp's time. Over twice it: {slow}.")
