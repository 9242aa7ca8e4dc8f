"""Maxima and sums over the windows of any number of axes, one axis after another. Arguments are already checked."""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._base.precision import gradient_in_float32
from jaxops._base.sizes import is_static
from jaxops._base.windows import spread
from jaxops._kernels import gathers
from jaxops._kernels.tuned import isolated
from jaxops._ops.shared.tangents import with_tangent_of

_MOST_TAPS = 32  # each compiles a term of its own
_FEW_TAPS = 5  # from here, a tile is reduced as an axis, and beyond, a maximum is taken in rounds


class Window(NamedTuple):
    """`length` windows along `axis`, the first of which starts `before` the data."""

    axis: int
    kernel: int
    stride: int
    before: int
    length: int


class Span(NamedTuple):
    """Windows of any lengths along `axis`, which may reach past the data."""

    axis: int
    starts: Array
    ends: Array
    longest: int


def span_of(window: Window) -> Span:
    starts = jnp.arange(window.length) * window.stride - window.before
    return Span(window.axis, starts, starts + window.kernel, window.kernel)


def along(values: Array, axis: int, rank: int) -> Array:
    """A vector, shaped to broadcast along `axis`."""
    return values.reshape(spread(values.shape, (axis,), 1, rank))


def _padded_to(x: Array, window: Window, length: Any, fill: float) -> Array:
    sides = (window.before, length - window.before - x.shape[window.axis], 0)
    return lax.pad(x, np.array(fill, x.dtype), spread([sides], (window.axis,), (0, 0, 0), x.ndim))


def _is_tile(window: Window) -> bool:
    return window.kernel >= _FEW_TAPS and (window.kernel == window.stride or window.length == 1)


def _tiles(x: Array, window: Window, fill: float) -> Array:
    """Windows that do not overlap, along a new axis after the window's."""
    axis, kernel, _, _, count = window
    return _padded_to(x, window, count * kernel, fill).reshape(*x.shape[:axis], count, kernel, *x.shape[axis + 1 :])


def _is_long(window: Window) -> bool:
    return max(window.kernel, window.stride) > _MOST_TAPS


def _reduce_window(x: Array, window: Window, fill: float, reducer: Any) -> Array:
    axis, kernel, stride, _, count = window
    x = _padded_to(x, window, (count - 1) * stride + kernel, fill)
    sizes, steps = (spread([n], (axis,), 1, x.ndim) for n in (kernel, stride))
    return lax.reduce_window(x, np.array(fill, x.dtype), reducer, sizes, steps, "VALID")


def _taps(x: Array, window: Window, fill: float) -> list[Array]:
    """For each place in the window, the values that it meets.

    On CPU, combining these costs a fifth to a twentieth of `reduce_window` with its gradient. The values are dealt
    into a pile for each phase of the stride, since the transpose of a strided slice is slow too.
    """
    axis, kernel, stride, _, count = window
    rounds = count + (kernel - 1) // stride
    x = _padded_to(x, window, rounds * stride, fill)
    phases = jnp.unstack(x.reshape(*x.shape[:axis], rounds, stride, *x.shape[axis + 1 :]), axis=axis + 1)
    return [lax.slice_in_dim(phases[t % stride], t // stride, t // stride + count, 1, axis) for t in range(kernel)]


@jax.custom_jvp
def _largest_of(taps: list[Array]) -> Array:
    return functools.reduce(lax.max, taps)


@_largest_of.defjvp
def _largest_of_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    out = _largest_of(*primals)
    first = jnp.zeros_like(out)
    for place, tap in reversed(list(enumerate(primals[0]))):
        first = jnp.where(tap == out, place, first)
    return out, functools.reduce(lax.add, (jnp.where(first == n, dot, 0) for n, dot in enumerate(tangents[0])))


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _largest_along(axis: int, x: Array) -> Array:
    return x.max(axis)


@_largest_along.defjvp
def _largest_along_jvp(axis: int, primals: Any, tangents: Any) -> tuple[Array, Array]:
    (x,), (dot,) = primals, tangents
    out, places = _largest_along(axis, x), lax.broadcasted_iota(np.int32, x.shape, axis)
    first = jnp.where(x == jnp.expand_dims(out, axis), places, x.shape[axis]).min(axis, keepdims=True)
    return out, jnp.where(places == first, dot, 0).sum(axis)


def _maxima(x: Array, window: Window) -> Array:
    axis, kernel, stride, before, count = window
    if _is_tile(window):
        return _largest_along(axis + 1, _tiles(x, window, -np.inf))
    if _is_long(window):
        return _reduce_window(x, window, -np.inf, lax.max)
    if kernel > _FEW_TAPS:  # the maximum of short maxima, whose gradient has far fewer terms
        rest = kernel - _FEW_TAPS + 1
        x = _maxima(x, Window(axis, _FEW_TAPS, 1, before, (count - 1) * stride + rest))
        return _maxima(x, Window(axis, rest, stride, 0, count))
    return _largest_of(_taps(x, window, -np.inf))


def maxima(x: Array, windows: Sequence[Window]) -> Array:
    """Of equal values, the first in row order has the gradient."""
    x = gradient_in_float32(functools.reduce)(_maxima, windows[::-1], x)
    return jnp.where(x == -np.inf, jnp.finfo(x.dtype).min, x)  # Paddle starts from the lowest finite value


def _sums(x: Array, window: Window) -> Array:
    if _is_tile(window):
        return _tiles(x, window, 0).sum(window.axis + 1)
    return _reduce_window(x, window, 0, lax.add) if _is_long(window) else functools.reduce(lax.add, _taps(x, window, 0))


def sums(x: Array, windows: Sequence[Window]) -> Array:
    return functools.reduce(_sums, windows[::-1], x)


def window_values(x: Array, span: Span, fill: Any) -> Array:
    """`x` with the span's axis replaced by (window, place in the window)."""
    axis, size = span.axis, x.shape[span.axis]
    positions = span.starts[:, None] + jnp.arange(span.longest)[None]
    inside = (positions >= 0) & (positions < jnp.minimum(span.ends, size)[:, None])
    values = gradient_in_float32(gathers.taken)(x, positions, axis)
    return jnp.where(inside.reshape(spread(positions.shape, (axis, axis + 1), 1, x.ndim + 1)), values, fill)


def located_maxima(x: Array, windows: Sequence[Span | Window]) -> tuple[Array, Array]:
    """Each window's maximum and its flat position. Of equal values the first wins, and has the gradient."""
    first, end = windows[0].axis, windows[-1].axis + 1
    mask = jnp.arange(math.prod(x.shape[first:end]), dtype=np.int32).reshape(x.shape[first:end])
    out, mask = lax.stop_gradient(x), jnp.expand_dims(mask, (*range(first), *range(end, x.ndim)))
    for window in windows:  # the last axis, along which a CPU gathers slowly, is reached with the fewest values
        if isinstance(window, Window) and not _is_long(window):
            out, mask = isolated(functools.partial(_best_tap, window), out, mask)
        else:
            axis, *edges, longest = span_of(window) if isinstance(window, Window) else window
            out, mask = isolated(functools.partial(_best_in_span, axis, longest), out, mask, *edges)
    flat_x, flat_mask = (lax.collapse(part, first, end) for part in (x, mask))
    chosen = gradient_in_float32(gathers.taken_along)(flat_x, flat_mask, first)
    return with_tangent_of(chosen.reshape(out.shape), out, mask >= 0), mask


def _best_tap(window: Window, x: Array, mask: Array) -> tuple[Array, Array]:
    return _best(_taps(x, window, float(jnp.finfo(x.dtype).min)), _taps(mask, window, -1))


def _best_in_span(axis: int, longest: int, x: Array, mask: Array, starts: Array, ends: Array) -> tuple[Array, Array]:
    span = Span(axis, starts, ends, longest)
    values, places = window_values(x, span, jnp.finfo(x.dtype).min), window_values(mask, span, -1)
    if is_static([longest]) and longest <= _MOST_TAPS:
        return _best(jnp.unstack(values, axis=axis + 1), jnp.unstack(places, axis=axis + 1))
    top = values.max(axis + 1, keepdims=True)
    return top.squeeze(axis + 1), _places_of(top, values, places).min(axis + 1)


def _best(values: Sequence[Array], places: Sequence[Array]) -> tuple[Array, Array]:
    top = functools.reduce(lax.max, values)
    return top, functools.reduce(lax.min, map(functools.partial(_places_of, top), values, places))


def _places_of(top: Array, values: Array, places: Array) -> Array:
    return jnp.where((values == top) | jnp.isnan(values), places, np.iinfo(np.int32).max)
