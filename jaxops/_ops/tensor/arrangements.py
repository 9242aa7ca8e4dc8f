"""Matrices laid out from smaller arrays: blocks, powers, and rows of every choice of elements."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxops._base import checks
from jaxops._base.checks import message
from jaxops._base.precision import gradient_in_float32, in_float32
from jaxops._base.sizes import Shape, is_static, require_within_limit
from jaxops._ops.tensor.creation import new_shape
from jaxops._ops.tensor.indexing import at_indices


def block_diag(inputs: Sequence[ArrayLike]) -> Array:
    """The matrices along a diagonal, with zeros elsewhere. A vector or a 0-d array is one row.

    >>> jaxops.block_diag([jnp.array([1, 2]), jnp.array(3)]).tolist()
    [[1, 2, 0], [0, 0, 3]]
    """
    op = "block_diag"
    blocks = [jnp.atleast_2d(item) for item in checks.arrays(op, "inputs", inputs)]
    for n, block in enumerate(blocks):
        if block.ndim > 2:
            raise ValueError(message(op, f"inputs[{n}]", "have at most 2 dimensions", f"shape {block.shape}"))
    *starts, width = itertools.accumulate((block.shape[1] for block in blocks), initial=0)
    require_within_limit(op, "inputs", (sum(block.shape[0] for block in blocks), width))
    return jnp.concatenate([jnp.pad(x, ((0, 0), (at, width - at - x.shape[1]))) for x, at in zip(blocks, starts)])


def vander(x: ArrayLike, n: int | None = None, increasing: bool = False) -> Array:
    """The powers of a vector as columns, from `n - 1` down to 0, or `increasing`. `n` is by default its length.

    >>> jaxops.vander(jnp.array([2, 3]), 3).tolist()
    [[4, 2, 1], [9, 3, 1]]
    """
    op = "vander"
    x = checks.of_rank(op, "x", x, 1)
    if x.dtype == bool:
        raise TypeError(message(op, "x", "hold numbers", x.dtype))
    shape = new_shape(op, (x.size, x.size if n is None else checks.integer(op, "n", n, symbolic=True)), "n")
    powers = _powers(x, shape)
    return powers if checks.flag(op, "increasing", increasing) else jnp.flip(powers, 1)


@in_float32
def _powers(x: Array, shape: Shape) -> Array:
    factors = jnp.where(lax.broadcasted_iota(int, shape, 1) > 0, x[:, None], jnp.ones((), x.dtype))
    return lax.cumprod(factors, 1) if factors.size != 0 else factors


def cartesian_prod(x: Sequence[ArrayLike]) -> Array:
    """A row for each choice of one element from every vector. A lone vector stays a vector.

    >>> jaxops.cartesian_prod([jnp.array([1, 2]), jnp.array([3, 4])]).tolist()
    [[1, 3], [1, 4], [2, 3], [2, 4]]
    """
    op = "cartesian_prod"
    vectors = [checks.of_rank(op, f"x[{n}]", item, 1) for n, item in enumerate(checks.arrays(op, "x", x))]
    if len(vectors) == 1:
        return vectors[0]
    shape = new_shape(op, (math.prod(vector.size for vector in vectors), len(vectors)), "x")
    return jnp.stack(gradient_in_float32(jnp.meshgrid)(*vectors, indexing="ij"), -1).reshape(shape)


def combinations(x: ArrayLike, r: int = 2, with_replacement: bool = False) -> Array:
    """A row for each choice of `r` elements of a vector, in the order of `itertools`. For `r=0`, an empty vector.

    >>> jaxops.combinations(jnp.array([1, 2, 3])).tolist()
    [[1, 2], [1, 3], [2, 3]]
    """
    op = "combinations"
    x, r = checks.of_rank(op, "x", x, 1), checks.at_least(op, "r", r, 0)
    repeats = checks.flag(op, "with_replacement", with_replacement)
    if not is_static(x.shape):
        raise ValueError(message(op, "x", "have a length that is not symbolic", f"shape {x.shape}"))
    if r == 0:
        return x[:0]
    count, r = new_shape(op, (math.comb(x.size + (r - 1) * repeats, r), r), "r")
    if count == 0:
        return x[:0].reshape(0, r)
    choices = (itertools.combinations_with_replacement if repeats else itertools.combinations)(range(x.size), r)
    return at_indices(x, (np.fromiter(choices, (np.int32, r), count),))
