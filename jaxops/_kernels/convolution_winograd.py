"""Winograd's F(4x4, 3x3): a 3x3 convolution of stride 1 in a quarter of the multiplications.

It rounds about five times as much as a plain sum. Where a plain sum would be infinite, it gives NaN.
"""

import functools
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._base.sizes import is_static
from jaxops._base.windows import Padding, Sizes, spread
from jaxops._kernels.convolution_cpu import (
    CpuConvolution,
    Geometry,
    batched_product,
    outer_sums,
    output_sizes,
    shifted,
    total,
    zero_padded,
)
from jaxops._kernels.workarounds import materialize, side_by_side

TILE = 4
_SPAN = TILE + 2
_BAND = 2**20  # elements of the input
_POINTS = (0, 0.625, -0.625, 1.5, -1.5)  # and infinity; these round less than 0, ±1 and ±2


@functools.cache
def _evaluation(terms: int) -> np.ndarray:
    """The matrix that evaluates a polynomial of so many terms at the points."""
    return np.vstack([np.vander(_POINTS, terms, increasing=True), np.eye(terms)[-1:]])


def _interpolation() -> np.ndarray:
    return np.linalg.inv(_evaluation(_SPAN)).T


def _mixed(matrix: np.ndarray, parts: list[Array], axis: int) -> Array:
    """Along a new `axis`, a sum of the `parts` for each row of `matrix`. It is one loop, where a stack is several."""
    columns = matrix.T.astype(parts[0].dtype).reshape(-1, *spread([len(matrix)], (axis,), 1, parts[0].ndim + 1))
    return total(lax.expand_dims(part, (axis,)) * column for part, column in zip(parts, columns))


def _pack(weight: Array, window: Geometry) -> Array:
    columns = _mixed(_evaluation(3), list(materialize(weight.transpose(3, 2, 1, 0))), 1)
    return _mixed(_evaluation(3), list(materialize(columns)), 0)


def _whole_tiles(x: Array, pads: Padding, sizes: Sizes) -> Array:
    """Padded, for an output of `sizes`."""
    margins = tuple((before, after + -size % TILE) for (before, after), size in zip(pads, sizes))
    return materialize(zero_padded(x, (1, 2), margins))


def _down(x: Array, matrix: np.ndarray) -> Array:
    """`matrix` applied to each tile's columns. Its axis comes after that of the tiles, so they stay in the cache."""
    return materialize(_mixed(matrix, list(shifted(x, (1,), matrix.shape[1:], (TILE,), (1,))), 2))


def _across(rows: Array, matrix: np.ndarray) -> Array:
    """`matrix` applied to the rows of each tile. The tile's two axes come first."""
    return _mixed(matrix, list(shifted(jnp.moveaxis(rows, 2, 0), (3,), matrix.shape[1:], (TILE,), (1,))), 1)


def _at_once(x: Array, sizes: Sizes, parts: Sequence[Array]) -> Array:
    """Of an image of whole tiles. Each part of the filters has some of a tile's rows."""
    rows: list[Array] = []
    temporaries, matrix = [], _interpolation()
    for filters in parts:
        columns = _down(x, matrix[len(rows) : len(rows) + len(filters)])
        products, kept = batched_product(_across(columns, matrix), filters, 2, len(parts) > 1)
        rows += list(materialize(_mixed(_evaluation(TILE).T, list(jnp.unstack(products, axis=1)), 4)))
        temporaries.append([columns, *kept])
    out = side_by_side(_mixed(_evaluation(TILE).T, rows, 2), temporaries)
    out = out.reshape(out.shape[0], out.shape[1] * TILE, out.shape[3] * TILE, out.shape[5])
    return out[:, : sizes[0], : sizes[1]]


def _run(x: Array, window: Geometry, pads: Padding, *parts: Array) -> Array:
    """A NaN or an infinity would spoil its whole tile. So it counts as 0, and then spoils only the pixels around it."""
    spoilt = zero_padded(0 * x.sum(-1, keepdims=True), (1, 2), pads)
    spoilt = materialize(total(shifted(spoilt, (1, 2), *window[:3])))
    return _in_bands(jnp.where(jnp.isfinite(x), x, 0), window, pads, parts) + spoilt


def _in_bands(x: Array, window: Geometry, pads: Padding, parts: Sequence[Array]) -> Array:
    """A large image goes band by band, as its tiles would take eight times its memory."""
    height, width = output_sizes(x.shape[1:3], window, pads)
    count = min(x.size // _BAND, -(-height // TILE)) if is_static(x.shape) else 0
    if count < 4:
        return _at_once(_whole_tiles(x, pads, (height, width)), (height, width), parts)
    rows = -(-height // (TILE * count)) * TILE
    count = -(-height // rows)
    x = _whole_tiles(x, ((pads[0][0], pads[0][1] + count * rows - height), pads[1]), (rows, width))

    def band(start: Array) -> Array:
        return _at_once(lax.dynamic_slice_in_dim(x, start, rows + 2, 1), (rows, width), parts)

    return lax.collapse(lax.map(band, rows * np.arange(count, dtype=np.int32)).swapaxes(0, 1), 1, 3)[:, :height]


def winograd_weight_gradient(x: Array, cotangent: Array, pads: Padding) -> Array:
    def tiles(x: Array, pads: Padding, matrix: np.ndarray) -> Array:
        return _across(_down(_whole_tiles(x, pads, cotangent.shape[1:3]), matrix), matrix)

    sums = outer_sums(tiles(cotangent, ((0, 0), (0, 0)), _evaluation(TILE)), tiles(x, pads, _interpolation()), 2)
    rows = materialize(_mixed(_evaluation(3).T, list(sums), 1))
    return materialize(_mixed(_evaluation(3).T, list(rows), 1)).transpose(2, 3, 0, 1)


WINOGRAD = CpuConvolution(_pack, _run, is_batched=True)
