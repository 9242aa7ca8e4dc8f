"""Functions that are another one with some of its arguments fixed."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxops._base import checks, sizes
from jaxops._base.checks import Ints, describe, message
from jaxops._base.declare import has_traits
from jaxops._base.traits import ReadsNoFloats
from jaxops._ops.shared.host import is_known, operand
from jaxops._ops.tensor.creation import new_shape
from jaxops._ops.tensor.pieces import tensor_split
from jaxops._ops.tensor.scattering import put_along_axis
from jaxops._ops.tensor.sorting import sort


def _of_rank_at_least(op: str, x: Any, least: int) -> Array:
    array = checks.array(op, "x", x)
    if array.ndim < least:
        raise ValueError(message(op, "x", f"have a rank of at least {least}", f"shape {array.shape}"))
    return array


def hsplit(x: ArrayLike, num_or_indices: Ints) -> list[Array]:
    """`tensor_split` along axis 1, or along a vector.

    >>> [part.tolist() for part in jaxops.hsplit(jnp.arange(3), 2)]
    [[0, 1], [2]]
    """
    x = _of_rank_at_least("hsplit", x, 1)
    return tensor_split(x, num_or_indices, int(x.ndim > 1))


def vsplit(x: ArrayLike, num_or_indices: Ints) -> list[Array]:
    """`tensor_split` along axis 0, of an array that has at least two.

    >>> [part.shape for part in jaxops.vsplit(jnp.ones((5, 2)), [1])]
    [(1, 2), (4, 2)]
    """
    return tensor_split(_of_rank_at_least("vsplit", x, 2), num_or_indices, 0)


def dsplit(x: ArrayLike, num_or_indices: Ints) -> list[Array]:
    """`tensor_split` along axis 2.

    >>> [part.shape for part in jaxops.dsplit(jnp.ones((1, 1, 4)), 2)]
    [(1, 1, 2), (1, 1, 2)]
    """
    return tensor_split(_of_rank_at_least("dsplit", x, 3), num_or_indices, 2)


def matrix_transpose(x: ArrayLike) -> Array:
    """`x` with its last two axes swapped.

    >>> jaxops.matrix_transpose(jnp.ones((4, 2, 3))).shape
    (4, 3, 2)
    """
    return _of_rank_at_least("matrix_transpose", x, 2).mT


def ravel(input: ArrayLike) -> Array:
    """All the elements as a vector.

    >>> jaxops.ravel(jnp.array([[1, 2], [3, 4]])).tolist()
    [1, 2, 3, 4]
    """
    return checks.array("ravel", "input", input).ravel()


@has_traits(ReadsNoFloats())
def msort(input: ArrayLike) -> Array:
    """`sort` along axis 0.

    >>> jaxops.msort(jnp.array([[3, 1], [2, 4]])).tolist()
    [[2, 1], [3, 4]]
    """
    return sort(checks.array("msort", "input", input), 0)


def positive(x: ArrayLike) -> Array:
    """`+x`, which booleans do not have.

    >>> jaxops.positive(jnp.array([-1, 2])).tolist()
    [-1, 2]
    """
    array = operand("positive", "x", x)
    if array.dtype == bool:
        raise TypeError(message("positive", "x", "hold numbers", array.dtype))
    return array


def tolist(x: ArrayLike) -> list[Any] | complex:
    """The values as nested lists of Python's numbers, or as one number for a 0-d array.

    >>> jaxops.tolist(jnp.array([[1.5], [2.0]], "bfloat16"))
    [[1.5], [2.0]]
    """
    array = x if isinstance(x, np.ndarray) else operand("tolist", "x", x)
    if not is_known(array):
        raise checks.NotKnown(message("tolist", "x", "be known while tracing", describe(array)))
    return array.tolist()


def broadcast_shapes(*shapes: Ints) -> list[int]:
    """The shape that arrays of all these shapes broadcast to.

    >>> jaxops.broadcast_shapes([2, 1], [3], [])
    [2, 3]
    """
    op = "broadcast_shapes"
    return list(sizes.broadcast_shapes(op, "shapes", *(new_shape(op, shape, "shapes") for shape in shapes)))


_REDUCTIONS = {"sum": "add", "prod": "mul", "mean": "mean", "amin": "amin", "amax": "amax"}


def _scattered(op: str, input: Any, dim: Any, index: Any, src: Any, reduce: Any, include_self: bool) -> Array:
    input = checks.array(op, "input", input)
    axis, index = checks.axis(op, "dim", dim, input.ndim), checks.of_rank(op, "index", index, input.ndim)
    return put_along_axis(input, index, src, axis, reduce, checks.flag(op, "include_self", include_self), False)


def scatter_add(input: ArrayLike, dim: int, index: ArrayLike, src: ArrayLike) -> Array:
    """`input` with each element of `src` added at the position along `dim` that `index` gives it.

    >>> jaxops.scatter_add(jnp.zeros(3, int), 0, jnp.array([2, 0, 2]), jnp.array([1, 2, 3])).tolist()
    [2, 0, 4]
    """
    return _scattered("scatter_add", input, dim, index, src, "add", True)


def scatter_reduce(
    input: ArrayLike,
    dim: int,
    index: ArrayLike,
    src: ArrayLike,
    reduce: Literal["sum", "prod", "mean", "amin", "amax"],
    *,
    include_self: bool = True,
) -> Array:
    """As `scatter_add`, by "sum", "prod", "mean", "amin" or "amax". Without `include_self`, old values take no part.

    >>> jaxops.scatter_reduce(jnp.ones(3, int), 0, jnp.array([2, 0, 2]), jnp.array([5, 2, 3]), "amax").tolist()
    [2, 1, 5]
    """
    op = "scatter_reduce"
    known = (*_REDUCTIONS, "add", "mul", "multiply", "assign")  # Paddle passes on those of `put_along_axis`
    how = checks.choice(op, "reduce", reduce, known)
    return _scattered(op, input, dim, index, src, _REDUCTIONS.get(how, how), include_self)
