"""The ways to merge arrays as a `Fusion` says and to split them again, and the rules that choose one.

XLA's CPU loops write in order, so they transpose by reading with a stride. That is quick while the lines read
stay in cache. Where they would not, two passes that each stay in cache are quicker than one.
"""

import itertools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._base.sizes import Shape, is_static
from jaxops._kernels.fusion import Fusion
from jaxops._kernels.rearrange import Target
from jaxops._kernels.workarounds import can_pin_layout, pin_layout

_SWAPS = ((1, 0), (0, 2, 1))  # the transposes of a matrix and of a batch of them, as between NCHW and NHWC
_CACHED_LINES = 2048
_CACHED_BYTES = 2**22
_LONGEST_RUN = 18  # loops up to this long are unrolled
_LINE = 16  # the float32 values in a cache line
_BAND = 640  # the most rows that a first pass transposes together
_TILES_WELL = jax.__version_info__ >= (0, 12)  # there a slice and then XLA's own transpose are as quick as bands


def merge(target: Target, fusion: Fusion, arrays: list[Array]) -> list[Array]:
    moved = [x.transpose(fusion.trans_axis) for x in arrays]
    if _tunable(target, fusion) and fusion.flatten_axis < len(fusion.trans_axis):
        inner, largest = fusion.trans_axis[-1], max(arrays, key=jnp.size)
        common = math.gcd(*(shape[inner] for shape in fusion.shapes))
        if _strides_through_cache(largest.shape, inner, largest.itemsize, 4096):
            if fusion.concat_axis == 1:
                return [_joined_by_runs(fusion, moved, _divisor(common, _LONGEST_RUN))]
        elif can_pin_layout(target, largest.dtype) and _gains_from_groups(
            largest, fusion, run := _divisor(common, _LINE)
        ):
            moved = [
                _by_groups(x, inner, run) if _gains_from_groups(x, fusion, run) else y for x, y in zip(arrays, moved)
            ]
            return [_joined_by_runs(fusion, moved, run)]
    matrices = [x.reshape(fusion.flattened(shape)) for x, shape in zip(moved, fusion.shapes)]
    return [lax.concatenate(matrices, fusion.concat_axis)]


def split(target: Target, fusion: Fusion, arrays: list[Array]) -> list[Array]:
    matrices = lax.split(arrays[0], fusion.lengths(), fusion.concat_axis)
    return [_restored(target, fusion, matrix, shape) for matrix, shape in zip(matrices, fusion.shapes)]


def _tunable(target: Target, fusion: Fusion) -> bool:
    return target.is_single("cpu") and all(is_static(shape) and 0 not in shape for shape in fusion.shapes)


def _strides_through_cache(shape: Shape, axis: int, itemsize: int, conflict: int) -> bool:
    """Whether walking along `axis` stays cached. A stride that `conflict` divides reuses few cache sets."""
    stride = math.prod(shape[axis + 1 :]) * itemsize
    return shape[axis] <= 8 or (shape[axis] <= _CACHED_LINES and stride % conflict != 0)


def _divisor(size: int, most: int) -> int:
    return max(n for n in range(1, max(most, 1) + 1) if size % n == 0)


def _joined_by_runs(fusion: Fusion, moved: list[Array], run: int) -> Array:
    """XLA fuses the transposes into a concatenation, saving a pass, unless it is on the last axis."""
    runs = [x.reshape(fusion.flattened(shape)[0], -1, run) for x, shape in zip(moved, fusion.shapes)]
    return lax.concatenate(runs, fusion.concat_axis).reshape(fusion.out_shape())


def _gains_from_groups(x: Array, fusion: Fusion, run: int) -> bool:
    """Whether `x` is maps whose channels, being a power of two apart, all fall in one cache set."""
    inner = fusion.trans_axis[-1]
    others = tuple(axis for axis in range(x.ndim) if axis != inner)
    many = 2 * _LINE < x.shape[inner] <= _CACHED_LINES and 2 * run >= _LINE
    return many and fusion.trans_axis[:-1] == others and not _strides_through_cache(x.shape, inner, x.itemsize, 4096)


def _by_groups(x: Array, axis: int, run: int) -> Array:
    """Move `axis` last: interleave groups of `run` channels, then move whole runs."""
    groups = x.reshape(math.prod(x.shape[:axis]), x.shape[axis] // run, run, -1)
    return pin_layout(groups.transpose(0, 1, 3, 2)).transpose(0, 2, 1, 3)


def _restored(target: Target, fusion: Fusion, matrix: Array, shape: Shape) -> Array:
    """One input's part of the merged array, in the input's `shape`."""
    inverse = tuple(np.argsort(fusion.trans_axis).tolist())
    if _tunable(target, fusion) and inverse:
        sizes, order = _merge_neighbours(fusion.transposed(shape), inverse)
        row = sizes[-1] * matrix.itemsize
        spread = order in _SWAPS and row % 1024 != 0
        narrow, untiled = spread and sizes[-1] < _LINE, spread and not _TILES_WELL
        small = untiled and sizes[-2] * row <= _CACHED_BYTES
        if narrow or small or _strides_through_cache(sizes, order[-1], matrix.itemsize, 1024):
            # With neighbouring axes merged, XLA fuses the slice into the transpose, saving a pass.
            return matrix.reshape(sizes).transpose(order).reshape(shape)
        if untiled and can_pin_layout(target, matrix.dtype) and (band := _band(sizes[-2], shape)):
            return _by_bands(matrix.reshape(-1, *sizes[-2:]), band).reshape(shape)
    return matrix.reshape(fusion.transposed(shape)).transpose(inverse)


def _band(rows: int, shape: Shape) -> int | None:
    """How many rows of a large matrix to transpose together. Whole rows of a map keep the second pass simple."""
    width = shape[-1] if shape[-1] < rows else 1
    band = width * _divisor(rows // width, _BAND // width)
    return band if _BAND // 8 <= band <= _CACHED_LINES else None


def _by_bands(x: Array, band: int) -> Array:
    """Transpose a batch of matrices: each band of rows on its own, then move the bands' long rows into place."""
    count, rows, columns = x.shape
    return pin_layout(x.reshape(count, rows // band, band, columns).transpose(0, 1, 3, 2)).transpose(0, 2, 1, 3)


def _merge_neighbours(shape: Shape, order: tuple[int, ...]) -> tuple[Shape, tuple[int, ...]]:
    """The same transpose, with axes that stay next to each other merged into one."""
    starts = [axis for i, axis in enumerate(order) if i == 0 or order[i - 1] != axis - 1]
    bounds = [*sorted(starts), len(shape)]
    sizes = tuple(math.prod(shape[start:stop]) for start, stop in itertools.pairwise(bounds))
    return sizes, tuple(bounds.index(start) for start in starts)
