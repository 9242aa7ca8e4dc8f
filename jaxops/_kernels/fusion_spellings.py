"""The ways to merge arrays as a `Fusion` says and to split them again, and the rules that choose one."""

import itertools
import math

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._base.sizes import Shape, is_static
from jaxops._kernels.fusion import Fusion
from jaxops._kernels.rearrange import Target

# The CPU spellings transpose by reading with a stride, which pays while the lines read stay in cache.
_CACHED_LINES = 2048
_LONGEST_RUN = 18  # loops up to this long are unrolled


def _tunable(target: Target, fusion: Fusion) -> bool:
    return target.is_single("cpu") and all(is_static(shape) and 0 not in shape for shape in fusion.shapes)


def _strides_through_cache(shape: Shape, axis: int, itemsize: int, conflict: int) -> bool:
    """Whether walking along `axis` stays cached. A stride that `conflict` divides reuses few cache sets."""
    stride = math.prod(shape[axis + 1 :]) * itemsize
    return shape[axis] <= 8 or (shape[axis] <= _CACHED_LINES and stride % conflict != 0)


def merge(target: Target, fusion: Fusion, arrays: list[Array]) -> list[Array]:
    matrices = [x.transpose(fusion.trans_axis).reshape(fusion.flattened(x.shape)) for x in arrays]
    if _tunable(target, fusion) and fusion.concat_axis == 1 and fusion.flatten_axis < len(fusion.trans_axis):
        inner = fusion.trans_axis[-1]
        if _strides_through_cache(max(fusion.shapes, key=math.prod), inner, arrays[0].itemsize, 4096):
            # XLA fuses the transposes into a concatenation, saving a pass, unless it is on the last axis.
            common = math.gcd(*(shape[inner] for shape in fusion.shapes))
            run = max(n for n in range(1, _LONGEST_RUN + 1) if common % n == 0)
            runs = [matrix.reshape(len(matrix), -1, run) for matrix in matrices]
            return [lax.concatenate(runs, 1).reshape(fusion.out_shape())]
    return [lax.concatenate(matrices, fusion.concat_axis)]


def split(target: Target, fusion: Fusion, arrays: list[Array]) -> list[Array]:
    matrices = lax.split(arrays[0], fusion.lengths(), fusion.concat_axis)
    inverse = tuple(np.argsort(fusion.trans_axis).tolist())
    moves = [(fusion.transposed(shape), inverse) for shape in fusion.shapes]
    if _tunable(target, fusion) and inverse:
        # With neighbouring axes merged, XLA fuses each slice into its transpose, saving a pass.
        merged = [_merge_neighbours(*move) for move in moves]
        sizes, order = max(merged, key=lambda move: math.prod(move[0]))
        if _strides_through_cache(sizes, order[-1], arrays[0].itemsize, 1024):
            moves = merged
    return [
        jnp.transpose(matrix.reshape(sizes), order).reshape(shape)
        for matrix, (sizes, order), shape in zip(matrices, moves, fusion.shapes)
    ]


def _merge_neighbours(shape: Shape, order: tuple[int, ...]) -> tuple[Shape, tuple[int, ...]]:
    """The same transpose, with axes that stay next to each other merged into one."""
    starts = [axis for i, axis in enumerate(order) if i == 0 or order[i - 1] != axis - 1]
    bounds = [*sorted(starts), len(shape)]
    sizes = tuple(math.prod(shape[start:stop]) for start, stop in itertools.pairwise(bounds))
    return sizes, tuple(bounds.index(start) for start in starts)
