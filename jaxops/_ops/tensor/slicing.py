"""Reading and writing slices. Bounds count from either end and are clamped, as Python's are."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.core import Tracer, max_dim, min_dim
from jax.typing import ArrayLike

from jaxops._base import checks
from jaxops._base.checks import Ints, message
from jaxops._base.sizes import broadcast_shapes, is_less, is_static, require_equal, require_shape

_TO_THE_END = 2**31 - 1  # how Paddle writes an open bound


def slice(input: ArrayLike, axes: Ints, starts: Ints, ends: Ints) -> Array:
    """`input[start:end]` along each of `axes`.

    >>> slice(jnp.arange(10), [0], [-3], [100]).tolist()
    [7, 8, 9]
    """
    return read("slice", checks.array("slice", "input", input), axes, starts, ends)


def strided_slice(x: ArrayLike, axes: Ints, starts: Ints, ends: Ints, strides: Ints) -> Array:
    """`x[start:end:stride]` along each of `axes`.

    >>> strided_slice(jnp.arange(10), [0], [8], [1], [-3]).tolist()
    [8, 5, 2]
    """
    op = "strided_slice"
    return read(op, checks.array(op, "x", x), axes, starts, ends, checks.integers(op, "strides", strides))


def _spans(op: str, x: Array, axes: Any, starts: Any, ends: Any, strides: Any) -> dict[int, tuple[Any, Any, int]]:
    """For each axis, the lowest position taken, the count, and the stride."""
    axes = checks.axes(op, "axes", axes, x.ndim)
    bounds = {
        "starts": checks.integers(op, "starts", starts, symbolic=True),
        "ends": checks.integers(op, "ends", ends, symbolic=True),
        "strides": (1,) * len(axes) if strides is None else checks.integers(op, "strides", strides),
    }
    for name, values in bounds.items():
        if len(values) != len(axes):
            raise ValueError(message(op, name, f"hold one value for each of axes={axes}", values))
    if 0 in bounds["strides"]:
        raise ValueError(message(op, "strides", "not be 0", strides))
    return {a: _span(op, x.shape[a], *bound) for a, *bound in zip(axes, *bounds.values())}


def _span(op: str, size: Any, start: Any, end: Any, stride: int) -> tuple[Any, Any, int]:
    low, high = (0, size) if stride > 0 else (-1, size - 1)

    def clamped(name: str, bound: Any) -> Any:
        if is_static([bound]) and not is_static([size]) and abs(bound) >= _TO_THE_END:
            return high if bound > 0 else low
        return max_dim(bound + size, low) if is_less(op, name, bound, 0) else min_dim(bound, high)

    first, last = clamped("starts", start), clamped("ends", end)
    count = (max_dim(last - first if stride > 0 else first - last, 0) + abs(stride) - 1) // abs(stride)
    return 0 if count == 0 else first if stride > 0 else first + (count - 1) * stride, count, stride


def read(op: str, x: Array, axes: Any, starts: Any, ends: Any, strides: Any = None, drop: Sequence[int] = ()) -> Array:
    """A slice, less the axes in `drop`, each of which must be left with size 1."""
    dropped = checks.axes(op, "decrease_axis", drop, x.ndim)
    if strides is None and any(isinstance(v, Tracer) for v in jax.tree.leaves((starts, ends))):
        indexed = checks.axes(op, "axes", axes, x.ndim)
        if set(indexed) == set(dropped):  # x[i], whose shape does not depend on i
            for axis, index in sorted(zip(indexed, starts), key=lambda item: -item[0]):
                x = jnp.take(x, jnp.asarray(index), axis, mode="fill")
            return x
    for axis, (first, count, stride) in _spans(op, x, axes, starts, ends, strides).items():
        if is_static([first, count, x.shape[axis]]):
            x = lax.slice_in_dim(x, first, first + max((count - 1) * abs(stride) + 1, 0), abs(stride), axis)
        elif count != x.shape[axis]:  # unlike a slice, a gather needs no proof that its bounds are in order
            x = jnp.take(x, first + abs(stride) * jnp.arange(count), axis, mode="clip")
        x = jnp.flip(x, axis) if stride < 0 else x
    for axis in dropped:
        require_equal(op, "decrease_axis", "name axes that are left with size 1", x.shape, x.shape[axis], 1)
    return jnp.squeeze(x, dropped)


def write(
    x: Array,
    value: Array,
    axes: Any,
    starts: Any,
    ends: Any,
    steps: Any,
    drop: Sequence[int],
    add: Sequence[int],
) -> Array:
    """`x` with `value` broadcast into a slice. The index had integers on `drop`, and None at `add`."""
    op = "set_value"
    spans = _spans(op, x, axes, starts, ends, steps or None)
    shape = tuple(spans[a][1] if a in spans else size for a, size in enumerate(x.shape))
    dropped = checks.axes(op, "decrease_axes", drop, x.ndim)
    seen = [size for a, size in enumerate(shape) if a not in dropped]
    for count, position in enumerate(add):
        seen.insert(position - sum(a < position for a in dropped) + count, 1)
    while value.ndim > len(seen) and value.shape[0] == 1:
        value = value[0]
    wide = broadcast_shapes(op, "the value and the slice", value.shape, tuple(seen))
    require_shape(op, "ValueTensor", f"broadcast to the slice's shape {tuple(seen)}", wide, tuple(seen))
    if 0 in shape:
        return x
    value = jnp.broadcast_to(value.astype(x.dtype), seen).reshape(shape)
    value = jnp.flip(value, [a for a, span in spans.items() if span[2] < 0])
    firsts = [spans[a][0] if a in spans else 0 for a in range(x.ndim)]
    if all(abs(stride) == 1 for _, _, stride in spans.values()):
        return lax.dynamic_update_slice(x, value, firsts)
    steps = [abs(spans[a][2]) if a in spans else 1 for a in range(x.ndim)]
    positions = jnp.ix_(*(first + step * jnp.arange(n) for first, step, n in zip(firsts, steps, shape)))
    return x.at[positions].set(value, unique_indices=True)
