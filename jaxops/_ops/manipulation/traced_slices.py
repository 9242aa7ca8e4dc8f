"""Blocks of a known size at traced offsets, as a cache reads and writes them.

JAX would move a block that is out of range until it fits. Here it reads as NaN, or as an integer type's extreme, and
nothing is written.
"""

import functools
import operator
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._base.checks import value_error
from jaxops._base.precision import gradient_in_float32
from jaxops._base.sizes import require_at_least
from jaxops._ops.shared.broadcasting import broadcast_to

_Spans = dict[int, tuple[Array, Array]]


def _missing(dtype: np.dtype) -> Any:
    """What JAX's own gather fills in."""
    if jnp.issubdtype(dtype, jnp.inexact):
        return np.nan
    return dtype.kind == "b" or dtype.type(np.iinfo(dtype).min or np.iinfo(dtype).max)


def read_window(x: Array, axis: int, first: Array, count: Any) -> Array:
    exists = (first >= 0) & (first <= jnp.asarray(x.shape[axis] - count))
    return jnp.where(exists, lax.dynamic_slice_in_dim(x, first, count, axis), _missing(x.dtype))


def _span(size: Any, start: Any, end: Any, stride: int) -> tuple[Array, Array]:
    """The lowest position of `slice(start, end, stride)`, and its count."""
    low, high = (0, size) if stride > 0 else (-1, size - 1)
    bounds = (min(max(n, -(2**30)), 2**30) if type(n) is int else n for n in (start, end))
    first, last = (jnp.clip(jnp.where(n < 0, n + size, n), low, high) for n in map(jnp.asarray, bounds))
    count = (jnp.maximum(last - first if stride > 0 else first - last, 0) + abs(stride) - 1) // abs(stride)
    return first if stride > 0 else first + (count - 1) * stride, count


def write_window(
    op: str, x: Array, value: Array, axes: Sequence[int], starts: Sequence[Any], ends: Sequence[Any], strides: Any
) -> Array:
    """`x[starts:ends:strides] = value`, along `axes`. A size of 1 in `value` broadcasts over any count."""
    if not len(axes) == len(starts) == len(ends) == len(strides) or 0 in strides:
        rule = f"hold one value for each of axes={axes}, and no stride of 0"
        raise value_error(op, "starts, ends and strides", rule, f"{len(starts)}, {len(ends)} and {strides}")
    while value.ndim > x.ndim and value.shape[0] == 1:
        value = value.reshape(value.shape[1:])
    rule, got = f"broadcast to a slice of {x.shape}", f"shape {value.shape}"
    require_at_least(op, "value", rule, got, x.ndim, value.ndim)
    value = lax.broadcast_to_rank(value.astype(x.dtype), x.ndim)
    for axis, (size, most) in enumerate(zip(value.shape, x.shape)):
        require_at_least(op, "value", rule, got, max(most, 1), size)
        require_at_least(op, "value", rule, got, size, 0 if axis in axes or size == 1 else most)
    if 0 in (*x.shape, *value.shape):
        return x
    value = broadcast_to(value, tuple(value.shape[a] if a in axes else size for a, size in enumerate(x.shape)))
    value = jnp.flip(value, [axis for axis, stride in zip(axes, strides) if stride < 0])
    spans = {axis: _span(x.shape[axis], *bounds) for axis, *bounds in zip(axes, starts, ends, strides)}
    steps = {axis: abs(stride) for axis, stride in zip(axes, strides)}
    if set(steps.values()) != {1}:
        return _written_by_mask(spans, steps, x, value)
    firsts = [spans[axis][0].astype(int) if axis in spans else 0 for axis in range(x.ndim)]
    fits = _all(count == value.shape[axis] for axis, (_, count) in spans.items())
    x = lax.dynamic_update_slice(x, jnp.where(fits, value, lax.dynamic_slice(x, firsts, value.shape)), firsts)
    if all(value.shape[axis] != 1 for axis in axes):
        return x
    return _broadcast_unless(fits, spans, x, value)


@jax.custom_jvp
def _broadcast_unless(done: Array, spans: _Spans, x: Array, value: Array) -> Array:
    """A loop of no turn or one. XLA runs that in place, but it would copy a whole cache for a `cond`."""

    def turn(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        return ~carry[0], _written_by_mask(spans, dict.fromkeys(spans, 1), carry[1], value)

    return lax.while_loop(lambda carry: ~carry[0], turn, (done, x))[1]


@_broadcast_unless.defjvp
def _broadcast_unless_jvp(primals: Any, tangents: Any) -> Any:
    done, spans, *arrays = primals
    write = functools.partial(_written_by_mask, spans, dict.fromkeys(spans, 1))
    return jax.jvp(functools.partial(lax.cond, done, lambda x, _: x, write), tuple(arrays), tuple(tangents[2:]))


def _all(conditions: Any) -> Any:
    return functools.reduce(operator.and_, conditions)


@gradient_in_float32
def _written_by_mask(spans: _Spans, steps: dict[int, int], x: Array, value: Array) -> Array:
    """It passes over all of `x`, but takes any stride and any broadcast."""
    inside = []
    for axis, (first, count) in spans.items():
        turn, rest = jnp.divmod(jnp.arange(x.shape[axis]) - first, steps[axis])
        taken = (rest == 0) & (turn >= 0) & (turn < count)
        if value.shape[axis] != 1:
            taken &= count == value.shape[axis]
            value = jnp.take(value, turn, axis, mode="clip")
        inside.append(lax.broadcast_in_dim(taken, x.shape, (axis,)))
    return jnp.where(_all(inside), value, x)
