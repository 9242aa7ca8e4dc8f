"""Maxima and sums over the windows of any number of axes, one axis after another. Arguments are already checked."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._base.windows import spread

_MOST_TAPS = 32  # each compiles a term of its own


class Window(NamedTuple):
    """`count` windows along `axis`, the first of which starts `before` the data."""

    axis: int
    kernel: int
    stride: int
    before: int
    count: int


class Span(NamedTuple):
    """Windows of any lengths along `axis`, which may reach past the data."""

    axis: int
    starts: Array
    ends: Array
    longest: int


def span_of(window: Window) -> Span:
    starts = jnp.arange(window.count) * window.stride - window.before
    return Span(window.axis, starts, starts + window.kernel, window.kernel)


def along(values: Array, axis: int, rank: int) -> Array:
    """A vector, shaped to broadcast along `axis`."""
    return values.reshape(spread(values.shape, (axis,), 1, rank))


def _padded_to(x: Array, window: Window, length: Any, fill: float) -> Array:
    sides = (window.before, length - window.before - x.shape[window.axis], 0)
    return lax.pad(x, np.array(fill, x.dtype), spread([sides], (window.axis,), (0, 0, 0), x.ndim))


def _reduced(x: Array, window: Window, fill: float, combine: Any, reducer: Any) -> Array:
    axis, kernel, stride, _, count = window
    if kernel > _MOST_TAPS or stride > _MOST_TAPS:
        x = _padded_to(x, window, (count - 1) * stride + kernel, fill)
        sizes, steps = (spread([n], (axis,), 1, x.ndim) for n in (kernel, stride))
        return lax.reduce_window(x, np.array(fill, x.dtype), reducer, sizes, steps, "VALID")
    # On CPU this has a fifth to a twentieth of reduce_window's cost with its gradient. The pixels are dealt into
    # one pile for each phase of the stride, since the transpose of a strided slice is slow too.
    rounds = count + (kernel - 1) // stride
    x = _padded_to(x, window, rounds * stride, fill)
    phases = jnp.unstack(x.reshape(*x.shape[:axis], rounds, stride, *x.shape[axis + 1 :]), axis=axis + 1)
    taps = (lax.slice_in_dim(phases[t % stride], t // stride, t // stride + count, 1, axis) for t in range(kernel))
    return functools.reduce(combine, taps)


def _first_larger(first: Array, second: Array) -> Array:
    return jnp.where((second > first) | jnp.isnan(second), second, first)


def maxima(x: Array, windows: Sequence[Window]) -> Array:
    """Of equal values, the first in row order has the gradient."""
    for window in windows[::-1]:
        x = _reduced(x, window, -np.inf, _first_larger, lax.max)
    return jnp.where(x == -np.inf, jnp.finfo(x.dtype).min, x)  # Paddle starts from the lowest finite value


def sums(x: Array, windows: Sequence[Window]) -> Array:
    for window in windows[::-1]:
        x = _reduced(x, window, 0, lax.add, lax.add)
    return x


def gathered(x: Array, span: Span, fill: Any) -> Array:
    """`x` with the span's axis replaced by (window, place in the window)."""
    axis, size = span.axis, x.shape[span.axis]
    positions = span.starts[:, None] + jnp.arange(span.longest)[None]
    inside = (positions >= 0) & (positions < jnp.minimum(span.ends, size)[:, None])
    values = jnp.take(x, jnp.where(inside, positions, 0), axis, mode="clip")
    return jnp.where(inside.reshape(spread(positions.shape, (axis, axis + 1), 1, x.ndim + 1)), values, fill)


def located_maxima(x: Array, spans: Sequence[Span]) -> tuple[Array, Array]:
    """Each window's maximum and its flat position. Of equal values the first wins, and has the gradient."""
    mask = jnp.zeros(x.shape, np.int32)
    for span in spans:
        mask = (mask * x.shape[span.axis] + lax.broadcasted_iota(np.int32, x.shape, span.axis)).astype(np.int32)
    for span in spans[::-1]:
        values, places, axis = gathered(x, span, jnp.finfo(x.dtype).min), gathered(mask, span, -1), span.axis + 1
        best = jnp.argmax(values, axis, keepdims=True)
        x, mask = (jnp.take_along_axis(part, best, axis).squeeze(axis) for part in (values, places))
    return x, mask
