"""Euclidean distances between all pairs of rows. On CPU they come from a matrix product.

`|x|² + |y|² - 2 x·y` cancels for rows that are close. In float64 it still leaves float32's digits.
"""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._base.x64 import in_float64
from jaxops._kernels.partials import with_partials
from jaxops._kernels.tuned import OnCpu, tuned, tuned_linear

_LEAST_TERMS = 2**16
_LEAST_FEATURES = 8
_NOISE = 2.0**-48  # of the squared lengths, below which a squared distance is rounding


def _distances(x: Array, y: Array) -> Array:
    """Of arrays of one rank, with the same leading axes. The gradient at a distance of 0 is 0."""

    def plain(x: Array, y: Array) -> Array:
        return jnp.sqrt(jnp.square(_differences(x, y)).sum(-1))

    def by_product(x: Array, y: Array) -> Array:
        lengths = jnp.square(x).sum(-1)[..., None] + jnp.square(y).sum(-1)[..., None, :]
        squares = lengths - 2 * (x @ y.mT)
        return jnp.sqrt(jnp.where(squares > _NOISE * lengths, squares, 0).astype(np.float32))

    return tuned(plain, _if_finite(plain, by_product), x, y)


def _inverse(distances: Array) -> Array:
    return jnp.where(distances == 0, 0, 1 / jnp.where(distances == 0, 1, distances))


pairwise_distances = with_partials(
    _distances,
    lambda change, out, x, y: _along_differences(change, x, y) * _inverse(out),
    lambda change, out, x, y: _along_differences(change, y, x).mT * _inverse(out),
)


def _differences(x: Array, y: Array) -> Array:
    return x[..., None, :] - y[..., None, :, :]


def _along_differences(change: Array, x: Array, y: Array) -> Array:
    """For each pair of rows, the product of their difference with the change of the first."""

    def plain(change: Array, x: Array, y: Array) -> Array:
        return (change[..., None, :] * _differences(x, y)).sum(-1)

    def by_product(change: Array, x: Array, y: Array) -> Array:
        return (change * x).sum(-1, keepdims=True) - change @ y.mT

    def transposed(weights: Array, x: Array, y: Array) -> Array:
        return (weights[..., None] * _differences(x, y)).sum(-2)

    def transposed_by_product(weights: Array, x: Array, y: Array) -> Array:
        return x * weights.sum(-1, keepdims=True) - weights @ y

    return tuned_linear(
        plain, _if_finite(plain, by_product), _if_finite(transposed, transposed_by_product), change, x, y
    )


def _if_finite(plain: Callable[..., Array], by_product: Callable[..., Array]) -> OnCpu:
    """The last two operands are the rows. A product would turn an infinite distance into NaN."""

    def on_cpu(*arrays: Array) -> Array | None:
        x, y = arrays[-2:]
        if x.dtype != np.float32 or x.shape[-1] < _LEAST_FEATURES or x.size * y.shape[-2] < _LEAST_TERMS:
            return None
        is_finite = jnp.maximum(abs(x).max(), abs(y).max()) < np.inf
        return lax.cond(is_finite, lambda *arrays: in_float64(by_product, *arrays), plain, *arrays)

    return on_cpu
