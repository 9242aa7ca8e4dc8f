"""Ops that give the same elements another shape."""

import math
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxops._base import checks
from jaxops._base.checks import Ints, message
from jaxops._base.sizes import (
    broadcast_shapes,
    divided,
    is_static,
    require_at_least,
    require_equal,
    require_shape,
    surely_less,
)
from jaxops._ops.core.stack import unstack as tuned_unstack


def reshape(x: ArrayLike, shape: Ints) -> Array:
    """Give `x` a new shape, in which 0 copies the size at that position and one -1 takes what is left.

    >>> reshape(jnp.zeros((2, 3, 4)), [0, -1]).shape
    (2, 12)
    """
    op = "reshape"
    x = checks.array(op, "x", x)
    shape = checks.integers(op, "shape", shape, symbolic=True)
    if shape.count(-1) > 1 or any(surely_less(size, -1) for size in shape):
        raise ValueError(message(op, "shape", "have at most one -1, and no size below that", shape))
    if 0 in x.shape:  # there, as in Paddle, a 0 is a size
        sizes = list(shape) if -1 not in shape else [n or m for n, m in zip(shape, x.shape + shape)]
    elif 0 in shape[x.ndim :]:
        raise ValueError(message(op, "shape", f"have a 0 only within the {x.ndim} dimensions of x", shape))
    else:
        sizes = [x.shape[axis] if size == 0 else size for axis, size in enumerate(shape)]
    rule = f"hold the {x.size} elements of x, of shape {x.shape}"
    if -1 in sizes:
        known = -math.prod(sizes)
        if known == 0:
            raise ValueError(message(op, "shape", "not leave a -1 beside an empty dimension", shape))
        sizes[sizes.index(-1)] = divided(op, "shape", rule, shape, x.size, known)
    require_equal(op, "shape", rule, shape, math.prod(sizes), x.size)
    return x.reshape(sizes)


def flatten(x: ArrayLike, start_axis: int = 0, stop_axis: int = -1) -> Array:
    """Merge the axes from `start_axis` to `stop_axis`, both included.

    >>> flatten(jnp.zeros((2, 3, 4)), 1).shape
    (2, 12)
    """
    op = "flatten"
    x = checks.array(op, "x", x)
    start = checks.axis(op, "start_axis", start_axis, max(x.ndim, 1))
    stop = checks.axis(op, "stop_axis", stop_axis, max(x.ndim, 1))
    if stop < start:
        raise ValueError(message(op, "stop_axis", f"not come before start_axis={start_axis}", stop_axis))
    return x.reshape(*x.shape[:start], math.prod(x.shape[start : stop + 1]), *x.shape[stop + 1 :])


def squeeze(x: ArrayLike, axis: Ints | None = None) -> Array:
    """Drop those of the given axes, or of all, that have size 1. Unlike `jnp.squeeze`, it keeps the others.

    >>> squeeze(jnp.zeros((1, 3, 1)), [0, 1]).shape
    (3, 1)
    """
    op = "squeeze"
    x = checks.array(op, "x", x)
    named = () if axis is None else checks.integers(op, "axis", axis)
    axes = {checks.axis(op, "axis", a, max(x.ndim, 1)) for a in named} or range(x.ndim)
    dropped = [a for a in range(x.ndim) if a in axes and x.shape[a] == 1]
    for a in axes if x.ndim else ():
        if not is_static([x.shape[a]]):  # the result's rank would depend on whether it is 1
            require_at_least(op, "axis", "name sizes that are known to be 1 or more", named, x.shape[a], 2)
    return jnp.squeeze(x, dropped)


def split(x: ArrayLike, num_or_sections: Ints, axis: int = 0) -> list[Array]:
    """Split into that many equal parts, or into parts of the given sizes, of which one may be -1.

    `jnp.split` takes positions where this takes sizes.

    >>> [part.shape for part in split(jnp.zeros((2, 6)), [1, -1, 2], axis=1)]
    [(2, 1), (2, 3), (2, 2)]
    """
    op, name = "split", "num_or_sections"
    x = checks.array(op, "x", x)
    axis = checks.axis(op, "axis", axis, x.ndim)
    size = x.shape[axis]
    if not isinstance(num_or_sections, list | tuple) and not getattr(num_or_sections, "ndim", 0):
        count = checks.at_least(op, name, num_or_sections, 1)
        part = divided(op, name, f"divide the size {size} of axis {axis}", count, size, count)
        return list(lax.split(x, [part] * count, axis))
    sections = checks.integers(op, name, num_or_sections, symbolic=True)
    if not sections or sections.count(-1) > 1 or any(surely_less(n, -1) for n in sections):
        raise ValueError(message(op, name, "hold sizes, of which at most one is -1", sections))
    rule, rest = f"add up to the size {size} of axis {axis}", size - sum(n for n in sections if n != -1)
    if -1 in sections:
        require_at_least(op, name, rule, sections, rest, 0)
    else:
        require_equal(op, name, rule, sections, size, sum(sections))
    return list(lax.split(x, [rest if n == -1 else n for n in sections], axis))


def unstack(x: ArrayLike, axis: int = 0, num: int | None = None) -> list[Array]:
    """The list of slices of `x` along `axis`. `num`, if given, must be their count.

    >>> [part.tolist() for part in unstack(jnp.array([[1, 2], [3, 4]]), axis=1)]
    [[1, 3], [2, 4]]
    """
    op = "unstack"
    x = checks.array(op, "x", x)
    axis = checks.axis(op, "axis", axis, x.ndim)
    size = x.shape[axis]
    if num is not None:
        require_equal(op, "num", f"be the size {size} of axis {axis}", num, size, checks.integer(op, "num", num))
    if not is_static([size]):
        got = f"the symbolic size {size}; cannot decide how many arrays to return"
        raise ValueError(message(op, "x", f"have a known size along axis {axis}", got))
    return tuned_unstack(x, axis) if size else []


def expand(x: ArrayLike, shape: Ints) -> Array:
    """Broadcast to `shape`, in which -1 keeps the size that `x` has there.

    >>> expand(jnp.zeros((3, 1)), [2, -1, 4]).shape
    (2, 3, 4)
    """
    op = "expand"
    x = checks.array(op, "x", x)
    shape = checks.integers(op, "shape", shape, symbolic=True)
    added = len(shape) - x.ndim
    if added < 0 or -1 in shape[:added] or any(surely_less(size, -1) for size in shape):
        rule = f"have at least the {x.ndim} dimensions of x, with -1 only for one of those"
        raise ValueError(message(op, "shape", rule, shape))
    sizes = [*shape[:added], *(old if new == -1 else new for old, new in zip(x.shape, shape[added:]))]
    for old, new in zip(x.shape, sizes[added:]):
        if old != 1:
            require_equal(op, "shape", f"keep each size of {x.shape} that is not 1", shape, old, new)
    return jnp.broadcast_to(x, sizes)


def transpose(x: Array, axis: Sequence[int]) -> Array:
    order = checks.axes("transpose", "axis", axis, x.ndim)
    if len(order) != x.ndim:
        raise ValueError(message("transpose", "axis", f"be a permutation of the axes of {x.shape}", axis))
    return jnp.transpose(x, order)


def concat(x: Sequence[Array], axis: Any) -> Array:
    op = "concat"
    arrays = of_one_kind(op, "x", [jnp.atleast_1d(item) if not item.ndim else item for item in x])
    first = arrays[0].shape
    axis = checks.axis(op, "axis", axis, len(first))
    for i, item in enumerate(arrays):
        expected = (*first[:axis], *item.shape[axis : axis + 1], *first[axis + 1 :])
        rule = f"have the shape of x[0], {first}, except along axis {axis}"
        require_shape(op, f"x[{i}]", rule, item.shape, expected if item.ndim > axis else first)
    return jnp.concatenate(arrays, axis)


def of_one_kind(op: str, name: str, arrays: Sequence[Array]) -> list[Array]:
    """Arrays in one dtype. Only widths are promoted, as when bfloat16 weights meet a float32 constant."""
    dtypes = {x.dtype for x in arrays}
    if len(dtypes) == 1:
        return list(arrays)
    if not any(all(jnp.issubdtype(d, kind) for d in dtypes) for kind in (jnp.inexact, jnp.integer)):
        got = " and ".join(sorted(map(str, dtypes)))
        raise TypeError(message(op, name, "be all floating or all integers", got))
    dtype = jnp.result_type(*arrays)
    return [x.astype(dtype) for x in arrays]


def tile(x: Array, repeat_times: Sequence[int]) -> Array:
    for count in repeat_times:
        require_at_least("tile", "repeat_times", "not be negative", repeat_times, count, 0)
    return jnp.tile(x, tuple(repeat_times))


def meshgrid(x: Sequence[Array]) -> list[Array]:
    vectors = [checks.of_rank("meshgrid", f"x[{i}]", jnp.atleast_1d(v), 1) for i, v in enumerate(x)]
    return list(jnp.meshgrid(*vectors, indexing="ij"))


def broadcast_together(x: Sequence[Array]) -> list[Array]:
    shape = broadcast_shapes("broadcast_tensors", "X", *(item.shape for item in x))
    return [jnp.broadcast_to(item, shape) for item in x]


def repeat_interleave(x: Array, count: int, axis: int, counts: Sequence[int] | None) -> Array:
    """Each entry along `axis`, `count` times over, or as often as its own entry of `counts` says."""
    op = "repeat_interleave"
    axis = checks.axis(op, "dim", axis, x.ndim)
    if counts is None:
        return jnp.repeat(x, checks.at_least(op, "Repeats", count, 1), axis)
    counts = [checks.at_least(op, "RepeatsTensor", item, 0) for item in counts]
    rule = f"have an entry for each along axis {axis} of {x.shape}"
    require_equal(op, "RepeatsTensor", rule, len(counts), x.shape[axis], len(counts))
    return jnp.take(x, np.repeat(np.arange(len(counts)), counts), axis)
