"""The ways to roll an array by offsets in [0, size), and the rules that choose one."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._base.plain import is_plain
from jaxops._base.sizes import is_static
from jaxops._kernels.rearrange import rearrange
from jaxops._kernels.target import Target
from jaxops._kernels.workarounds import as_bits, in_row_order

Offset = Any  # an int, or a traced integer scalar
_Attrs = tuple[tuple[int, ...], tuple[int, ...] | None]  # the axes, and the offsets unless they are traced

_VECTOR = 8  # a gather copies runs of this many elements at full speed
# Below these, patching the first and last row costs more than `_by_windows` saves.
_WINDOW_MIN_SIDE = 128
_WINDOW_MIN_SIZE = 2**20


def roll_by(x: Array, axes: tuple[int, ...], offsets: Sequence[Offset]) -> Array:
    """Roll distinct, increasing `axes`. The offsets are all ints or all traced."""
    if type(offsets[0]) is int:
        if is_plain():  # not every interpreter of jaxprs knows `lax.split`
            return jnp.roll(x, offsets, axes)
        return rearrange(_roll, _unroll, (axes, tuple(offsets)), [x])[0]
    return rearrange(_roll, _unroll, (axes, None), [x], *offsets)[0]


def undo(offset: Offset, size: int) -> Offset:
    if type(offset) is int:
        return -offset % size
    return jnp.where(offset == 0, 0, size - offset)


def _unroll(target: Target, attrs: _Attrs, arrays: list[Array], *traced: Array) -> list[Array]:
    axes, static = attrs
    offsets = [undo(offset, arrays[0].shape[a]) for a, offset in zip(axes, static or traced)]
    return _roll(target, (axes, None), arrays, *offsets)


def _roll(target: Target, attrs: _Attrs, arrays: list[Array], *traced: Offset) -> list[Array]:
    (x,) = arrays
    axes, static = attrs
    moves = [(a, offset) for a, offset in zip(axes, static or traced) if type(offset) is not int or offset]
    indexable = not is_static(x.shape) or x.size <= np.iinfo(np.int32).max
    if not indexable or target.platform not in ("cpu", "gpu"):  # gathers are unmeasured on TPU
        for axis, offset in moves:
            x = _by_slices(x, axis, offset)
    elif target.partitioned:
        for axis, offset in moves:
            x = _partitionable(x, axis, offset)
    elif target.platform == "gpu" and target.batched_indices:
        x = _by_one_gather(x, moves)
    elif target.platform == "cpu" and moves and is_static(x.shape):
        later = [(axis + 1, offset) for axis, offset in moves]
        roll = functools.partial(as_bits, target, lambda x: _on_cpu(x, later, target.batched_indices))
        x = in_row_order(roll, x).reshape(x.shape)
    else:
        x = _by_gathers(x, moves)
    return [x]


def _partitionable(x: Array, axis: int, offset: Offset) -> Array:
    """For an axis that XLA may have sharded. It turns slices into a neighbour exchange, and nothing else."""
    if type(offset) is int:
        return _by_slices(x, axis, offset)
    if jnp.issubdtype(x.dtype, jnp.floating) and x.itemsize > 1:
        # A sharded gather sums its pieces, which would turn -0.0 into 0.0.
        return _partitionable(x.view(f"uint{8 * x.itemsize}"), axis, offset).view(x.dtype)
    if jnp.iscomplexobj(x):
        return lax.complex(_partitionable(x.real, axis, offset), _partitionable(x.imag, axis, offset))
    # The selection changes no value. It gives the result the sharding of `x`, which the gather would lose.
    return jnp.where(offset == 0, x, _by_gathers(x, [(axis, offset)]))


def _on_cpu(x: Array, moves: list[tuple[int, Offset]], batched: bool) -> Array:
    """Gathers, except on an axis so late that they would copy only a few elements at a time."""
    *earlier, (axis, offset) = moves
    rows, run = math.prod(x.shape[:axis]), math.prod(x.shape[axis + 1 :])
    if 1 < run < _VECTOR and type(offset) is int:
        return _by_slices(_by_gathers(x, earlier), axis, offset)
    # The size of a batch is not visible here, so batched offsets are taken to mean a large array.
    late_and_large = run < _VECTOR if batched else run == 1 and x.size >= _WINDOW_MIN_SIZE
    if late_and_large and min(rows, x.size // rows) >= _WINDOW_MIN_SIDE:
        rolled = _by_windows(x.reshape(*x.shape[:axis], -1), offset * run)
        return _by_gathers(rolled, earlier)
    return _by_gathers(x, moves)


def _by_slices(x: Array, axis: int, offset: Offset) -> Array:
    size = x.shape[axis]
    if type(offset) is int:
        head, tail = lax.split(x, (size - offset, offset), axis)
        return lax.concatenate([tail, head], axis)
    return lax.dynamic_slice_in_dim(lax.concatenate([x, x], axis), size - offset, size, axis)


def _sources(size: int, offset: Offset) -> Array:
    """For each position along an axis, the position that it is read from."""
    source = lax.iota(np.int32, size) - jnp.asarray(offset, np.int32)
    return jnp.where(source < 0, source + jnp.asarray(size, np.int32), source)


def _take(x: Array, indices: Array, axis: int) -> Array:
    return x.at[(slice(None),) * axis + (indices,)].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _by_gathers(x: Array, moves: list[tuple[int, Offset]]) -> Array:
    """XLA fuses a gather for each axis into one pass, as it does not for concatenations."""
    for axis, offset in reversed(moves):
        x = _take(x, _sources(x.shape[axis], offset), axis)
    return x


def _by_one_gather(x: Array, moves: list[tuple[int, Offset]]) -> Array:
    offsets = dict(moves)
    first, last = min(offsets), max(offsets)
    sources = jnp.ix_(*(_sources(x.shape[a], offsets.get(a, 0)) for a in range(first, last + 1)))
    return x.at[(slice(None),) * first + sources].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _by_windows(x: Array, offset: Offset) -> Array:
    """Roll the last axis with vector loads, where a gather would load one element at a time.

    Cut the flat array into row-sized windows, each starting `offset` before the end of a row. A rolled row
    takes its head from one window and its tail from the window before. The first and last rows lack one.
    """
    width = x.shape[-1]
    rows = x.reshape(-1, width)
    count = len(rows)
    windows = lax.dynamic_slice(x.ravel(), (width - offset,), ((count - 1) * width,)).reshape(-1, width)
    row = lax.iota(np.int32, count)
    in_head = lax.broadcasted_iota(np.int32, (1, width), 1) < jnp.asarray(offset, np.int32)
    heads, tails = _take(windows, jnp.minimum(row, count - 2), 0), _take(windows, jnp.maximum(row - 1, 0), 0)
    rolled = jnp.where(in_head, heads, tails)
    for edge in (count - 1, 0):
        rolled = jnp.where(row[:, None] == edge, _by_gathers(rows[edge : edge + 1], [(1, offset)]), rolled)
    return rolled.reshape(x.shape)
