"""The ways to resample one axis of an image. Arguments are already checked."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxops._base.compiled import compiled
from jaxops._base.dtypes import widened
from jaxops._base.precision import gradient_in_float32
from jaxops._base.sizes import is_static
from jaxops._kernels import gathers
from jaxops._kernels.tuned import OnCpu, tuned_linear
from jaxops._ops.nn.sliding import along

_MOST_READERS = 40  # each compiles a term of its own


class Move(NamedTuple):
    """`axis` gets `length` samples, at steps of `1 / factor` if that is given."""

    axis: int
    length: int
    factor: float | None


class Rule(NamedTuple):
    kernel: str  # "nearest", "linear" or "cubic"
    corners: bool  # the first and last samples fall on the first and last pixels
    centred: bool  # samples are at pixel centres
    lone_first: bool  # a lone sample is placed as if the step were 0
    antialias: bool = False


@compiled
@gradient_in_float32
def resample(x: Array, *, moves: tuple[Move, ...], rule: Rule) -> Array:
    blends = rule.kernel != "nearest"
    out = widened(x) if blends else x
    real = out.dtype if blends else np.dtype(np.float32)  # Paddle's rounding decides which pixel is nearest
    for axis, count, factor in moves[::-1]:
        size = x.shape[axis]
        xp: Any = np if is_static([size, count]) else jnp
        old, new = xp.asarray(size, real), xp.asarray(count, real)
        step = xp.asarray(1 / factor, real) if factor else old / new
        if rule.corners:
            step = (old - 1) / xp.maximum(new - 1, 1)
        if rule.corners or rule.lone_first:
            step = step * (new > 1)
        places = xp.arange(count, dtype=real)
        if not blends:
            out = _picked(out, axis, xp.minimum((step * places + 0.5 * rule.corners).astype(np.int32), size - 1))
        elif rule.antialias:
            out = _smoothed(out, axis, step * (places + 0.5), step, rule.kernel)
        else:
            source = step * (places + 0.5) - 0.5 if rule.centred else step * places
            out = _blended(out, axis, source, rule.kernel)
    return out.astype(x.dtype)


def _picked(x: Array, axis: int, pixels: Any) -> Array:
    size, count = x.shape[axis], pixels.shape[0]
    if isinstance(pixels, np.ndarray) and count % size == 0 and (pixels == np.arange(count) * size // count).all():
        return jnp.repeat(x, count // size, axis)  # a broadcast, whose gradient needs no scatter
    return gathers.taken(x, jnp.asarray(pixels), axis)


def _taps(share: Any, kernel: str) -> dict[int, Any]:
    """The weights of the pixels around a sample, by their offset from the one below it."""
    if kernel == "linear":
        return {0: 1 - share, 1: share}
    return {
        tap: _near(abs(tap - share), -0.75) if tap in (0, 1) else _far(abs(tap - share), -0.75) for tap in (-1, 0, 1, 2)
    }


def _near(distance: Any, a: float) -> Any:
    """Keys's cubic kernel, up to a distance of 1."""
    return ((a + 2) * distance - (a + 3)) * distance * distance + 1


def _far(distance: Any, a: float) -> Any:
    return a * (((distance - 5) * distance + 8) * distance - 4)


def _blended(x: Array, axis: int, source: Any, kernel: str) -> Array:
    below = source // 1
    taps = _taps(source - below, kernel)
    pixels = [(below.astype(np.int32) + tap).clip(0, x.shape[axis] - 1) for tap in taps]
    return _mixed(x, axis, pixels, list(taps.values()))


def _weighted(x: Array, axis: int, pixels: Any, weights: Any) -> Array:
    terms = (jnp.take(x, some, axis, mode="clip") * along(w, axis, x.ndim) for some, w in zip(pixels, weights))
    return functools.reduce(jnp.add, terms)


def _mixed(x: Array, axis: int, pixels: list[Any], weights: list[Any]) -> Array:
    """`_weighted`, with a gradient that gathers too, since XLA's scatter is several times slower on CPU."""
    if not isinstance(pixels[0], np.ndarray):
        return _weighted(x, axis, pixels, weights)
    readers, shares = _inverted(np.stack(pixels), np.stack(weights), x.shape[axis])
    if len(readers) > _MOST_READERS:
        return _weighted(x, axis, pixels, weights)

    def tangent(change: Array, out: Array, _: Array) -> Array:
        return jax.linear_transpose(lambda y: _weighted(y, axis, readers, shares), out)(change)[0]

    mix = jax.custom_jvp(lambda x: _weighted(x, axis, pixels, weights))
    mix.defjvps(tangent)

    def on_cpu(pixels: Any, weights: Any) -> OnCpu:
        return functools.partial(gathers.weighted_sum, axis=axis - x.ndim, pixels=pixels, weights=weights)

    return tuned_linear(mix, on_cpu(pixels, weights), on_cpu(readers, shares), x)


def _inverted(pixels: np.ndarray, weights: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """From the pixels and weights of each sample, the samples that read each pixel and their weights."""
    # Samples are in order, so those that read a pixel are a run. A short run repeats its last, with weight 0.
    targets = np.arange(size)
    first, end = np.searchsorted(pixels[-1], targets), np.searchsorted(pixels[0], targets, "right")
    run = first + np.arange(min((end - first).max(), _MOST_READERS + 1))[:, None]
    readers = np.minimum(run, end - 1).clip(0)
    return readers.astype(np.int32), (weights[:, readers] * (pixels[:, readers] == targets)).sum(0) * (run < end)


def _smoothed(x: Array, axis: int, centres: Any, step: Any, kernel: str) -> Array:
    """The kernel widens by the factor of shrinking, and is normalised over the pixels that there are."""
    pixels = jnp.arange(x.shape[axis], dtype=x.dtype) + 0.5
    distance = abs(pixels[:, None] - centres[None]) / jnp.maximum(step, 1)
    if kernel == "linear":
        weights = jnp.maximum(1 - distance, 0)
    else:
        weights = jnp.where(distance < 1, _near(distance, -0.5), jnp.where(distance < 2, _far(distance, -0.5), 0))
    totals = weights.sum(0, keepdims=True)
    weights = weights / jnp.where(totals == 0, 1, totals)
    return jnp.moveaxis(jnp.tensordot(x, weights, (axis, 0), precision="highest"), -1, axis)
