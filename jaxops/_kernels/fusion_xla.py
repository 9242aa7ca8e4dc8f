"""The ways to merge arrays as a `Fusion` says and to split them again, and the rules that choose one.

XLA's CPU loops write in order, so they transpose by reading with a stride. That is quick while the lines read
stay in cache. Where they would not, or the elements are narrow, two passes are quicker than one.
"""

import itertools
import math
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._base.sizes import Shape, is_static
from jaxops._kernels import workarounds
from jaxops._kernels.fusion import Fusion
from jaxops._kernels.target import Target
from jaxops._kernels.transposes import VECTOR, by_columns, by_rows, divisor
from jaxops._kernels.workarounds import as_bits, can_pin_layout, pin_layout

_SWAPS = ((1, 0), (0, 2, 1))  # the transposes of a matrix and of a batch of them, as between NCHW and NHWC
_NEAREST_LINES = 512  # that the first level of the cache holds
_CACHED_LINES = 2048
_CACHED_BYTES = 3 * 2**17  # of the lines that a strided read may keep in the second level
_LONGEST_RUN = 18  # loops up to this long are unrolled
_LINE = 16  # the float32 values in a cache line
_BAND = 640  # the most rows that a first pass transposes together
_SMALL = 2**16  # the elements of an array that is not worth two passes


def merge(target: Target, fusion: Fusion, arrays: list[Array]) -> list[Array]:
    move = _transposed
    if _tunable(target, fusion) and fusion.flatten_axis < len(fusion.trans_axis):
        inner, largest = fusion.trans_axis[-1], max(arrays, key=jnp.size)
        common = math.gcd(*(shape[inner] for shape in fusion.shapes))
        in_two_passes = can_pin_layout(target, largest.dtype) and _gains_from_two_passes(largest, fusion)
        is_cached = _strides_through_cache(largest.shape, inner, largest.itemsize, 4096)
        if in_two_passes and workarounds.TILES_TRANSPOSES:
            move = _tiled
        elif in_two_passes and len(arrays) <= VECTOR and common >= _LINE and _column_run(largest, fusion):
            return [_joined(target, fusion, arrays, _by_columns, common)]
        elif fusion.concat_axis == 1 and 1 < len(arrays) <= VECTOR and is_cached:  # XLA fuses no more than that
            return [_joined(target, fusion, arrays, _transposed, divisor(common, _LONGEST_RUN))]
    return [lax.concatenate([move(x, fusion).reshape(fusion.flattened(x.shape)) for x in arrays], fusion.concat_axis)]


def split(target: Target, fusion: Fusion, arrays: list[Array]) -> list[Array]:
    matrices = lax.split(arrays[0], fusion.lengths(), fusion.concat_axis)
    return [_restored(target, fusion, matrix, shape).reshape(shape) for matrix, shape in zip(matrices, fusion.shapes)]


def _tunable(target: Target, fusion: Fusion) -> bool:
    return target.is_single("cpu") and all(is_static(shape) and 0 not in shape for shape in fusion.shapes)


def _strides_through_cache(shape: Shape, axis: int, itemsize: int, conflict: int) -> bool:
    """Whether walking along `axis` stays cached. A stride that `conflict` divides reuses few cache sets."""
    stride = math.prod(shape[axis + 1 :]) * itemsize
    return shape[axis] <= 8 or (shape[axis] <= _CACHED_LINES and stride % conflict != 0)


def _joined(target: Target, fusion: Fusion, arrays: list[Array], move: Callable[..., Array], run: int) -> Array:
    """XLA fuses the last pass of each `move` into a concatenation, unless that is on the last axis."""

    def join(*arrays: Array) -> Array:
        runs = [move(x, fusion).reshape(fusion.flattened(x.shape)[0], -1, run) for x in arrays]
        return lax.concatenate(runs, fusion.concat_axis)

    return as_bits(target, join, *arrays).reshape(fusion.out_shape())


def _transposed(x: Array, fusion: Fusion) -> Array:
    return x.transpose(fusion.trans_axis)


def _as_matrices(x: Array, fusion: Fusion) -> Array:
    return x.reshape(-1, *_merge_neighbours(x.shape, fusion.trans_axis)[0][-2:])


def _gains_from_two_passes(x: Array, fusion: Fusion) -> bool:
    """Whether `x` is large maps whose channels do not all stay in the nearest cache."""
    sizes, order = _merge_neighbours(x.shape, fusion.trans_axis)
    if order not in _SWAPS or x.size <= _SMALL or sizes[-2] <= 2 * _LINE:
        return False
    return sizes[-2] > _NEAREST_LINES or sizes[-1] * x.itemsize % (4096 if x.itemsize > 2 else 512) == 0


def _tiled(x: Array, fusion: Fusion) -> Array:
    return pin_layout(_transposed(x, fusion)) if x.size > _SMALL else _transposed(x, fusion)


def _column_run(x: Array, fusion: Fusion) -> int | None:
    run = math.gcd(_as_matrices(x, fusion).shape[2], VECTOR if x.itemsize > 2 else 2 * VECTOR)
    return run if run >= VECTOR and x.size > _SMALL else None


def _by_columns(x: Array, fusion: Fusion) -> Array:
    run = _column_run(x, fusion)
    return by_columns(_as_matrices(x, fusion), run) if run else _transposed(x, fusion)


def _restored(target: Target, fusion: Fusion, matrix: Array, shape: Shape) -> Array:
    """One input's part of the merged array, with its elements in the input's order."""
    inverse = tuple(np.argsort(fusion.trans_axis).tolist())
    if _tunable(target, fusion) and inverse:
        sizes, order = _merge_neighbours(fusion.transposed(shape), inverse)
        is_wide = order in _SWAPS and sizes[-1] > 2 * _LINE and matrix.size > _SMALL
        if is_wide and can_pin_layout(target, matrix.dtype):
            matrices = matrix.reshape(-1, *sizes[-2:])
            if band := _band(matrices, shape):
                return as_bits(target, lambda x: by_rows(x, band), matrices)
            if workarounds.TILES_TRANSPOSES:
                return pin_layout(matrices).mT
        fits = order in _SWAPS and (sizes[-1] < _LINE or _footprint(sizes, matrix.itemsize) <= _CACHED_BYTES)
        if fits or _strides_through_cache(sizes, order[-1], matrix.itemsize, 1024):
            # With neighbouring axes merged, XLA fuses the slice into the transpose, saving a pass.
            return as_bits(target, lambda x: x.transpose(order), matrix.reshape(sizes))
    return matrix.reshape(fusion.transposed(shape)).transpose(inverse)


def _footprint(sizes: Shape, itemsize: int) -> int:
    """The bytes of cache that reading a matrix's column takes. A stride with a large power of two uses few sets."""
    return sizes[-2] * max(4 * _LINE, math.gcd(sizes[-1] * itemsize, 4096))


def _band(x: Array, shape: Shape) -> int | None:
    """How many rows of each matrix to transpose together. Whole rows of a map keep the second pass simple."""
    rows, footprint = x.shape[1], _footprint(x.shape, x.itemsize)
    if x.itemsize <= 2:
        return None if rows % VECTOR else VECTOR
    if workarounds.TILES_TRANSPOSES or footprint <= _CACHED_BYTES:
        return None
    width, most = shape[-1] if shape[-1] < rows else 1, min(_BAND, rows * _CACHED_BYTES // (3 * footprint))
    band = width * divisor(rows // width, most // width)
    return band if _LINE <= band <= _CACHED_LINES else None


def _merge_neighbours(shape: Shape, order: tuple[int, ...]) -> tuple[Shape, tuple[int, ...]]:
    """The same transpose, with axes that stay next to each other merged into one."""
    starts = [axis for i, axis in enumerate(order) if i == 0 or order[i - 1] != axis - 1]
    bounds = [*sorted(starts), len(shape)]
    sizes = tuple(math.prod(shape[start:stop]) for start, stop in itertools.pairwise(bounds))
    return sizes, tuple(bounds.index(start) for start in starts)
