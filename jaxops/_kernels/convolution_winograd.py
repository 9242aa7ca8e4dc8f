"""Winograd's F(4x4, 3x3): a 3x3 convolution of stride 1 in a quarter of the multiplications.

It rounds about five times as much as a plain sum. A NaN or an infinity makes its whole 4x4 tile NaN.
"""

import functools

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._base.sizes import is_static
from jaxops._base.windows import Padding, Sizes, spread
from jaxops._kernels.convolution_spellings import (
    ConvolutionSpelling,
    Geometry,
    outer_sums,
    output_sizes,
    shifted,
    total,
    zero_padded,
)
from jaxops._kernels.workarounds import materialize

TILE = 4
_SPAN = TILE + 2
_BAND = 2**18  # elements of the input
_POINTS = (0, 0.625, -0.625, 1.5, -1.5)  # and infinity; these round less than 0, ±1 and ±2


@functools.cache
def _evaluation(terms: int) -> np.ndarray:
    """The matrix that evaluates a polynomial of so many terms at the points."""
    return np.vstack([np.vander(_POINTS, terms, increasing=True), np.eye(terms)[-1:]])


def _mixed(matrix: np.ndarray, parts: list[Array], axis: int) -> Array:
    """Along a new `axis`, a sum of the `parts` for each row of `matrix`. It is one loop, where a stack is several."""
    columns = matrix.T.astype(parts[0].dtype).reshape(-1, *spread([len(matrix)], (axis,), 1, parts[0].ndim + 1))
    return total(lax.expand_dims(part, (axis,)) * column for part, column in zip(parts, columns))


def _pack(weight: Array, window: Geometry) -> Array:
    filters = weight.transpose(2, 3, 1, 0)
    rows = _mixed(_evaluation(3), list(materialize(filters)), 1)
    return _mixed(_evaluation(3), list(materialize(rows)), 0)


def _tiles(x: Array, matrix: np.ndarray, pads: Padding, sizes: Sizes) -> Array:
    """`matrix` applied to both axes of each tile, for an output of `sizes`. Its two axes come first: width, height."""
    x = zero_padded(x, (1, 2), tuple((before, after + -size % TILE) for (before, after), size in zip(pads, sizes)))
    for axis in (1, 3):
        x = _mixed(matrix, list(shifted(materialize(x), (axis,), matrix.shape[1:], (TILE,), (1,))), 0)
    return x


def _inputs(x: Array, pads: Padding, sizes: Sizes) -> Array:
    return _tiles(x, np.linalg.inv(_evaluation(_SPAN)).T, pads, sizes)


def _at_once(x: Array, filters: Array, window: Geometry, pads: Padding) -> Array:
    sizes = output_sizes(x.shape[1:3], window, pads)
    products = jnp.einsum("banhwi,baio->banhwo", _inputs(x, pads, sizes), filters)
    rows = materialize(_mixed(_evaluation(TILE).T, list(products), 4))
    out = _mixed(_evaluation(TILE).T, list(rows), 2)
    out = out.reshape(out.shape[0], out.shape[1] * TILE, out.shape[3] * TILE, out.shape[5])
    return out[:, : sizes[0], : sizes[1]]


def _run(x: Array, filters: Array, window: Geometry, pads: Padding) -> Array:
    """A large image goes band by band, so that the tiles stay in the cache."""
    height, _ = output_sizes(x.shape[1:3], window, pads)
    count = min(x.size // _BAND, -(-height // TILE)) if is_static(x.shape) else 0
    if count < 4:
        return _at_once(x, filters, window, pads)
    rows = -(-height // (TILE * count)) * TILE
    count = -(-height // rows)
    x = zero_padded(x, (1, 2), ((pads[0][0], pads[0][1] + count * rows - height), pads[1]))

    def band(start: Array) -> Array:
        return _at_once(lax.dynamic_slice_in_dim(x, start, rows + 2, 1), filters, window, ((0, 0), (0, 0)))

    return lax.collapse(lax.map(band, rows * np.arange(count, dtype=np.int32)).swapaxes(0, 1), 1, 3)[:, :height]


def winograd_weight_gradient(x: Array, cotangent: Array, pads: Padding) -> Array:
    sizes = cotangent.shape[1:3]
    sums = outer_sums(_tiles(cotangent, _evaluation(TILE), ((0, 0), (0, 0)), sizes), _inputs(x, pads, sizes), 2)
    columns = materialize(_mixed(_evaluation(3).T, list(sums), 1))
    return materialize(_mixed(_evaluation(3).T, list(columns), 0)).transpose(2, 3, 0, 1)


WINOGRAD = ConvolutionSpelling(_pack, _run)
