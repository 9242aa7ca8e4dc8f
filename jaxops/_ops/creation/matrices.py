"""Matrices with a structure: diagonals, triangles, blocks, powers and combinations."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.core import max_dim, min_dim
from jax.typing import ArrayLike, DTypeLike

from jaxops._base import checks, dtypes, numbers
from jaxops._base.checks import type_error, value_error
from jaxops._base.compiled import compiled
from jaxops._base.declare import Pir, op
from jaxops._base.dtypes import dtype_of, host_dtype_of
from jaxops._base.numbers import Integer, Real
from jaxops._base.precision import gradient_in_float32, in_float32
from jaxops._base.sizes import Shape, is_static, require_shape, require_within_limit
from jaxops._base.traits import OnHost, OutputShape, Rows, Views
from jaxops._ops.creation.conversion import array_or_data
from jaxops._ops.creation.filling import new_shape
from jaxops._ops.manipulation.gathering import at_indices
from jaxops._ops.shared.host import as_count, namespace, takes_numpy


def eye(num_rows: int, num_columns: int | None = None, dtype: DTypeLike | None = None) -> Array:
    """A matrix with ones on its diagonal: square and float32 by default.

    >>> jaxops.eye(2, 3).tolist()
    [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0]]
    """
    sizes = [as_count(num_rows), as_count(num_rows if num_columns is None else num_columns)]
    shape = new_shape("eye", sizes, "num_rows and num_columns")
    return jnp.eye(shape[0], shape[1], dtype=dtypes.from_argument("eye", dtype, "float32"))


def _eye_shape(num_rows: int, num_columns: int, dtype: int) -> Shape:
    return new_shape("eye", [num_rows, num_rows if num_columns == -1 else num_columns], "num_rows and num_columns")


def _eye_on_host(**given: Any) -> np.ndarray | None:
    rows, columns = _eye_shape(**given)
    return np.eye(rows, columns, dtype=host_dtype_of("eye", given["dtype"])) if is_static([rows, columns]) else None


@op(
    "eye",
    pir=Pir(operands="num_rows num_columns"),
    traits=[OutputShape(_eye_shape), OnHost(_eye_on_host)],
)
def _eye(num_rows: int, num_columns: int = -1, dtype: int = 5) -> Array:
    return eye(num_rows, None if num_columns == -1 else num_columns, dtype_of("eye", dtype))


def _matrices(op: str, x: Array) -> Array:
    if x.ndim < 2:
        raise value_error(op, "x", "have at least 2 dimensions", f"shape {x.shape}")
    return x


def tril(x: ArrayLike, diagonal: Integer = 0) -> Array:
    """Each matrix in the last two axes, with zeros above the given diagonal."""
    return _triangle(
        _matrices("tril", checks.array("tril", "x", x)),
        numbers.integer("tril", "diagonal", diagonal, symbolic=True),
        True,
    )


def triu(x: ArrayLike, diagonal: Integer = 0) -> Array:
    """Each matrix in the last two axes, with zeros below the given diagonal.

    `diagonal` counts upward from the main one.

    >>> jaxops.triu(jnp.ones((2, 3), int), 1).tolist()
    [[0, 1, 1], [0, 0, 1]]
    """
    return _triangle(
        _matrices("triu", checks.array("triu", "x", x)),
        numbers.integer("triu", "diagonal", diagonal, symbolic=True),
        False,
    )


@op(
    "tril_triu",
    pir=[Pir("tril", implied={"lower": True}), Pir("triu")],
    traits=[takes_numpy(), Rows(when=lambda attrs, ranks: ranks["X"] > 2)],
)
def _triangle(x: Array, diagonal: int = 0, lower: bool = False) -> Array:
    xp = namespace(_matrices("tril_triu", x))
    diagonal = max(min(diagonal, 2**30), -(2**30)) if type(diagonal) is int else diagonal
    if xp is np or (numbers.is_traced(x) and not numbers.is_traced(diagonal)):
        return (xp.tril if lower else xp.triu)(x, diagonal)
    return _triangle_at(x, diagonal, lower=lower)


@compiled
def _triangle_at(x: Array, diagonal: Integer, *, lower: bool) -> Array:
    """The diagonal is an operand, so eager calls compile once for all of them."""
    above = lax.broadcasted_iota(int, x.shape, x.ndim - 1) - lax.broadcasted_iota(int, x.shape, x.ndim - 2)
    return lax.select(above <= diagonal if lower else above >= diagonal, x, jnp.zeros_like(x))


def diag(x: ArrayLike, offset: int = 0, padding_value: Real = 0) -> Array:
    """A matrix's diagonal, or the matrix that has a vector on that diagonal and `padding_value` elsewhere.

    >>> jaxops.diag(jnp.array([1, 2]), padding_value=9).tolist()
    [[1, 9], [9, 2]]
    """
    return _diag(checks.array("diag", "x", x), checks.integer("diag", "offset", offset), padding_value)


def diagflat(x: ArrayLike, offset: int = 0) -> Array:
    """The matrix that has the flattened `x` on a diagonal."""
    return _diag(checks.array("diagflat", "x", x).ravel(), checks.integer("diagflat", "offset", offset))


def _diag_shape(x: Array, offset: int, padding_value: float) -> Shape:
    return (_length(x.shape, offset),) if x.ndim == 2 else (x.size + abs(offset),) * 2


@op("diag_v2", pir=Pir("diag"), traits=[OutputShape(_diag_shape)])
def _diag(x: Array, offset: int = 0, padding_value: Real = 0.0) -> Array:
    if x.ndim > 2:
        raise value_error("diag_v2", "X", "have at most 2 dimensions", f"shape {x.shape}")
    if x.ndim == 2:
        return x[_along(x.shape, offset)]
    return _embedded(
        "diag_v2", jnp.atleast_1d(x), offset, checks.scalar("diag_v2", "padding_value", padding_value, x.dtype)
    )


def _length(shape: Shape, offset: int) -> int:
    return max_dim(min_dim(shape[-2] - max(-offset, 0), shape[-1] - max(offset, 0)), 0)


def _along(shape: Shape, offset: int, xp: Any = jnp) -> tuple[Any, ...]:
    """The key to a diagonal of the last two axes."""
    steps = xp.arange(_length(shape, offset))
    return ..., steps + max(-offset, 0), steps + max(offset, 0)


def _along_traced(shape: Shape, offset: Array, length: int) -> tuple[Any, ...]:
    """Out of range, unless the diagonal has this length."""
    row, column, steps = jnp.maximum(-offset, 0), jnp.maximum(offset, 0), jnp.arange(length)
    fits = jnp.minimum(shape[-2] - row, shape[-1] - column) == length
    return ..., steps + jnp.where(fits, row, shape[-2]), steps + column


def _embedded(op: str, x: Array, offset: int, padding: Any) -> Array:
    shape = new_shape(op, (*x.shape[:-1], *[x.shape[-1] + abs(offset)] * 2), "offset")
    line = jnp.pad(x, [*[(0, 0)] * (x.ndim - 1), (max(offset, 0), max(-offset, 0))])
    is_diagonal = jnp.broadcast_to(jnp.eye(shape[-1], k=offset, dtype=bool), shape)
    return gradient_in_float32(jnp.where)(is_diagonal, line[..., None, :], padding)


@op(
    "diag_embed",
    traits=[OutputShape(lambda input, offset, **_: (*input.shape[:-1], *[input.shape[-1] + abs(offset)] * 2))],
)
def diag_embed(input: ArrayLike, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Array:
    """Matrices, in the axes `dim1` and `dim2`, that have the last axis of `input` on a diagonal."""
    op = "diag_embed"
    input = array_or_data(op, "input", input)
    plane = checks.axes(op, "dim1 and dim2", (dim1, dim2), input.ndim + 1)
    return jnp.moveaxis(
        _embedded(op, input, checks.integer(op, "offset", offset), jnp.zeros((), input.dtype)), (-2, -1), plane
    )


def diagonal(x: ArrayLike, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    """A diagonal of the matrices in the axes `axis1` and `axis2`, as the last axis.

    `offset` counts upward from the main one.

    >>> jaxops.diagonal(jnp.array([[1, 2, 3], [4, 5, 6]]), offset=1).tolist()
    [2, 6]
    """
    return _diagonal(checks.array("diagonal", "x", x), checks.integer("diagonal", "offset", offset), axis1, axis2)


@op("diagonal", traits=[Views(), takes_numpy()])
def _diagonal(input: Array, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    xp = namespace(input)
    moved = xp.moveaxis(input, checks.axes("diagonal", "axis1 and axis2", (axis1, axis2), input.ndim), (-2, -1))
    return moved[_along(moved.shape, offset, xp)]


def diagonal_scatter(x: ArrayLike, y: ArrayLike, offset: Integer = 0, axis1: int = 0, axis2: int = 1) -> Array:
    """`x` with `y` in place of `diagonal(x, offset, axis1, axis2)`."""
    return _with_diagonal("diagonal_scatter", x, y, offset, (axis1, axis2))


@op("fill_diagonal_tensor")
def fill_diagonal_tensor(x: ArrayLike, y: ArrayLike, offset: Integer = 0, dim1: int = 0, dim2: int = 1) -> Array:
    """As `diagonal_scatter`. It stands for the Tensor method."""
    return _with_diagonal("fill_diagonal_tensor", x, y, offset, (dim1, dim2))


def _with_diagonal(op: str, x: Any, y: Any, offset: Any, axes: Any) -> Array:
    x, y = checks.array(op, "x", x), checks.array(op, "y", y)
    plane = checks.axes(op, "the two axes", axes, x.ndim)
    moved = jnp.moveaxis(x, plane, (-2, -1))
    if numbers.is_traced(offset := numbers.integer(op, "offset", offset)):
        key = _along_traced(moved.shape, offset, y.shape[-1] if y.ndim else 1)
    else:
        key = _along(moved.shape, offset)
    shape = (*moved.shape[:-2], key[1].size)
    y = y[0] if len(shape) == 1 and y.shape[:-1] == (1,) else y  # as Paddle passes a vector
    require_shape(op, "y", f"have the diagonal's shape {shape}", y.shape, shape)
    return jnp.moveaxis(moved.at[key].set(y.astype(x.dtype), unique_indices=True, mode="drop"), (-2, -1), plane)


@op("fill_diagonal")
def _fill_diagonal(x: Array, value: float = 0.0, offset: int = 0, wrap: bool = False) -> Array:
    """Without `wrap`, only the top square of a tall matrix is written."""
    width = _matrices("fill_diagonal", x).shape[1]
    at = jnp.arange(x.size).reshape(x.shape) - offset
    step = sum(math.prod(x.shape[axis + 1 :]) for axis in range(x.ndim))
    same_row = (at % width + offset >= 0) & (at % width + offset < width)
    hit = (at >= 0) & (at % step == 0) & same_row & (at < (x.size if wrap or x.ndim > 2 else min_dim(x.size, width**2)))
    return gradient_in_float32(jnp.where)(hit, checks.scalar("fill_diagonal", "value", value, x.dtype), x)


def _triangle_indices(op: str, rows: Any, columns: Any, offset: Any, dtype: np.dtype) -> np.ndarray:
    shape = [checks.at_least(op, name, size, 0) for name, size in (("row", rows), ("col", columns))]
    require_within_limit(op, "row and col", shape)
    return np.array(getattr(np, op)(shape[0], checks.integer(op, "offset", offset), shape[1]), dtype)


def tril_indices(row: int, col: int | None, offset: int = 0, dtype: DTypeLike = "int64") -> Array:
    """The rows and the columns, as two rows, of the elements that `tril` keeps."""
    op = "tril_indices"
    return jnp.asarray(_triangle_indices(op, row, row if col is None else col, offset, dtypes.from_argument(op, dtype)))


def triu_indices(row: int, col: int | None = None, offset: int = 0, dtype: DTypeLike = "int64") -> Array:
    """The rows and the columns, as two rows, of the elements that `triu` keeps."""
    op = "triu_indices"
    return jnp.asarray(_triangle_indices(op, row, row if col is None else col, offset, dtypes.from_argument(op, dtype)))


@op("tril_indices", outputs="out", traits=[OutputShape(lambda rows, cols, **_: (rows, cols))])
def _tril_indices(rows: int = 0, cols: int = 0, offset: int = 0, dtype: int = 3) -> Array:
    return tril_indices(rows, cols, offset, dtype_of("tril_indices", dtype))


@op("triu_indices", outputs="out", traits=[OutputShape(lambda row, col, **_: (row, col))])
def _triu_indices(row: int = 0, col: int = 0, offset: int = 0, dtype: int = 3) -> Array:
    return triu_indices(row, col, offset, dtype_of("triu_indices", dtype))


def block_diag(inputs: Sequence[ArrayLike]) -> Array:
    """The matrices along a diagonal, with zeros elsewhere. A vector or a 0-d array is one row.

    >>> jaxops.block_diag([jnp.array([1, 2]), jnp.array(3)]).tolist()
    [[1, 2, 0], [0, 0, 3]]
    """
    op = "block_diag"
    blocks = [jnp.atleast_2d(item) for item in checks.arrays(op, "inputs", inputs)]
    for n, block in enumerate(blocks):
        if block.ndim > 2:
            raise value_error(op, f"inputs[{n}]", "have at most 2 dimensions", f"shape {block.shape}")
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
        raise type_error(op, "x", "hold numbers", x.dtype)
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
        raise value_error(op, "x", "have a length that is not symbolic", f"shape {x.shape}")
    if r == 0:
        return x[:0]
    count, r = new_shape(op, (math.comb(x.size + (r - 1) * repeats, r), r), "r")
    if count == 0:
        return x[:0].reshape(0, r)
    choices = (itertools.combinations_with_replacement if repeats else itertools.combinations)(range(x.size), r)
    return at_indices(x, (np.fromiter(choices, (np.int32, r), count),))
