"""Products of vectors, matrices and tensors."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxops._base import checks, numbers
from jaxops._base.checks import Ints, type_error, value_error
from jaxops._base.declare import NO_EFFECT, In, Pir, has_traits, op
from jaxops._base.numbers import Integer, Real
from jaxops._base.precision import gradient_in_float32, in_float32, product_precision
from jaxops._base.sharding import varying_like
from jaxops._base.sizes import broadcast_shapes, is_static, require_equal, require_shape
from jaxops._base.traits import CarriesAxis, IntegerBound, Product, ReadsNoFloats, Rows, RunsOps, before_the_last
from jaxops._kernels.partials import with_partials
from jaxops._kernels.tuned import never, tuned_linear
from jaxops._ops.creation.filling import new_shape
from jaxops._ops.math.reductions import chosen_axes
from jaxops._ops.shared.broadcasting import broadcast_to, of_one_rank
from jaxops._ops.shared.declaring import TERMS
from jaxops._ops.shared.promotion import is_inexact, of_one_kind, promoted

_SUMS_PRODUCTS = IntegerBound(lambda x, y, **_: x * y * TERMS)


def _pair(op: str, x: Any, y: Any, names: Sequence[str] = "xy") -> list[Array]:
    return of_one_kind(op, " and ".join(names), [checks.array(op, name, v) for name, v in zip(names, (x, y))])


def _matmul(op: str, x: Array, y: Array) -> Array:
    got = f"shapes {x.shape} and {y.shape}, after any transposes"
    if not (x.ndim and y.ndim):
        raise value_error(op, "y" if x.ndim else "x", "have at least 1 dimension", "shape ()")
    require_equal(op, "y", "have as many rows as x has columns", got, x.shape[-1], y.shape[-min(y.ndim, 2)])
    broadcast_shapes(op, "the batch axes of x and y", x.shape[:-2], y.shape[:-2])
    if y.ndim == 2 and x.size == x.shape[-1] and is_static(y.shape) and y.size >= 2**18 and is_inexact(y):
        return _row_times(*varying_like((x, y), x, y))
    return _product(x, y)


def _product(x: Array, y: Array) -> Array:
    return jnp.matmul(x, y, precision=product_precision(x, y))


def _changed_by_matrix(change: Array, _: Array, row: Array, y: Array) -> Array:
    """XLA would write the gradient of the matrix transposed, and then copy it."""

    def outer_product(out: Array, row: Array) -> Array:
        batch = out.shape[: out.ndim - rank]
        return row.reshape(*row.shape[: len(batch)], -1, 1) * out.reshape(*batch, 1, -1)

    rank = row.ndim
    return tuned_linear(lambda y, row: _product(row, y), never, outer_product, change, row)


_row_times = with_partials(_product, lambda change, _, x, y: _product(change, y), _changed_by_matrix)


def matmul(x: ArrayLike, y: ArrayLike, transpose_x: bool = False, transpose_y: bool = False) -> Array:
    """`x @ y`, after swapping the last two axes of either. The flag of a 1-D operand has no effect.

    Args:
        x: Matrices of shape `(..., M, K)`, or a vector `(K,)`.
        y: Matrices of shape `(..., K, N)`, or a vector `(K,)`.
        transpose_x: `x` has the shape `(..., K, M)` instead.
        transpose_y: `y` has the shape `(..., N, K)` instead.

    Returns:
        An array of shape `(..., M, N)`, with the leading axes broadcast. A vector drops its own axis.

    >>> jaxops.matmul(jnp.ones((4, 2, 3)), jnp.ones((5, 3)), transpose_y=True).shape
    (4, 2, 5)
    """
    op = "matmul"
    swaps = checks.flag(op, "transpose_x", transpose_x), checks.flag(op, "transpose_y", transpose_y)
    return _matmul(op, *(v.mT if swap and v.ndim > 1 else v for v, swap in zip(_pair(op, x, y), swaps)))


def _rows_of_x(flag: str) -> Rows:
    return Rows(when=lambda attrs, ranks: ranks["Y"] <= 2 and ranks["X"] >= 2 + bool(attrs[flag]))


@op(
    "matmul_v2",
    pir=Pir("matmul", renamed={"transpose_x": "trans_x", "transpose_y": "trans_y"}),
    traits=[
        Product(),
        _rows_of_x("trans_x"),
        _SUMS_PRODUCTS,
        CarriesAxis(position=before_the_last, when=lambda attrs, ranks: ranks["Y"] == 2 and not attrs["trans_x"]),
    ],
)
def _matmul_op(x: Array, y: Array, trans_x: bool = False, trans_y: bool = False) -> Array:
    return matmul(x, y, trans_x, trans_y)


@op("matmul", pir=None, history=[NO_EFFECT], traits=[Product(), _rows_of_x("transpose_X"), _SUMS_PRODUCTS])
def _scaled_matmul_op(
    x: Array, y: Array, transpose_X: bool = False, transpose_Y: bool = False, alpha: float = 1.0
) -> Array:
    out = matmul(x, y, transpose_X, transpose_Y)
    return out if alpha == 1 else out * checks.scalar("matmul", "alpha", alpha, out.dtype)


@op("mul", pir=None, traits=[Product(), Rows(when=lambda attrs, _: attrs["x_num_col_dims"] > 0), _SUMS_PRODUCTS])
def _flattened_matmul_op(x: Array, y: Array, x_num_col_dims: int = 1, y_num_col_dims: int = 1) -> Array:
    """The old fully connected op, which first makes a matrix of each operand."""
    rows, columns = x.shape[:x_num_col_dims], y.shape[y_num_col_dims:]
    left = x.reshape(math.prod(rows), math.prod(x.shape[x_num_col_dims:]))
    right = y.reshape(math.prod(y.shape[:y_num_col_dims]), math.prod(columns))
    return matmul(left, right).reshape(rows + columns)


@has_traits(RunsOps("matmul_v2"))
def mm(input: ArrayLike, mat2: ArrayLike) -> Array:
    """`input @ mat2`.

    >>> jaxops.mm(jnp.array([[1.0, 2.0]]), jnp.array([[3.0], [4.0]])).tolist()
    [[11.0]]
    """
    return _matmul("mm", *_pair("mm", input, mat2, ("input", "mat2")))


def _batched(op: str, x: Any, y: Any) -> Array:
    x, y = _pair(op, checks.of_rank(op, "x", x, 3), checks.of_rank(op, "y", y, 3))
    require_equal(op, "y", f"have the batch size of x, {x.shape}", y.shape, x.shape[0], y.shape[0])
    return _matmul(op, x, y)


@op("bmm", traits=[Product(), Rows(("X", "Y")), _SUMS_PRODUCTS])
def bmm(x: ArrayLike, y: ArrayLike) -> Array:
    """The products of two batches of matrices, of equal length.

    >>> jaxops.bmm(jnp.ones((5, 2, 3)), jnp.ones((5, 3, 4))).shape
    (5, 2, 4)
    """
    return _batched("bmm", x, y)


@op("mv", traits=[Product(), Rows()])
def mv(x: ArrayLike, vec: ArrayLike) -> Array:
    """A matrix times a vector."""
    op = "mv"
    return _matmul(op, *_pair(op, checks.of_rank(op, "x", x, 2), checks.of_rank(op, "vec", vec, 1), ("x", "vec")))


@has_traits(ReadsNoFloats())
@op("dot", traits=[_SUMS_PRODUCTS])
def dot(x: ArrayLike, y: ArrayLike) -> Array:
    """The inner product of two vectors, or of each pair of rows of two matrices."""
    op = "dot"
    x, y = _pair(op, x, y)
    if x.ndim not in (1, 2):
        raise value_error(op, "x", "have 1 or 2 dimensions", f"shape {x.shape}")
    require_shape(op, "y", f"have the shape of x, {x.shape}", y.shape, x.shape)
    return _sum_of_products(x, y, -1).astype(x.dtype)


@in_float32
def _sum_of_products(x: Array, y: Array, axes: Any) -> Array:
    return (x * y).sum(axes)


@has_traits(ReadsNoFloats())
def vecdot(x: ArrayLike, y: ArrayLike, axis: Ints | None = -1) -> Array:
    """The sum of `conj(x) * y` along `axis`."""
    x, y = promoted("vecdot", x, y)
    return _sum_of_products(x.conj(), y, chosen_axes("vecdot", "axis", axis, max(x.ndim, y.ndim)))


def _added(op: str, input: Any, product: Array, beta: Any, alpha: Any) -> Array:
    input, product = _pair(op, input, product, ("input", "x"))
    return _scaled_sum(op, input, product, beta=beta, alpha=alpha)


@in_float32
def _scaled_sum(op: str, input: Array, product: Array, *, beta: Any, alpha: Any) -> Array:
    shape = broadcast_shapes(op, "input and the product", input.shape, product.shape)
    require_shape(op, "input", f"broadcast to the product's shape {product.shape}", shape, product.shape)
    out = checks.scalar(op, "alpha", alpha, product.dtype) * product
    if isinstance(beta, int | float) and beta == 0:  # as in BLAS, a NaN in `input` is then not read
        return out
    factor = checks.scalar(op, "beta", beta, product.dtype)
    if numbers.is_traced(beta):
        input = jnp.where((factor == 0) & ~jnp.isfinite(input), jnp.zeros_like(input), input)
    return out + factor * jnp.broadcast_to(input, shape)


def addmm(input: ArrayLike, x: ArrayLike, y: ArrayLike, beta: Real = 1.0, alpha: Real = 1.0) -> Array:
    """`beta * input + alpha * (x @ y)`, for matrices `x` and `y`."""
    op = "addmm"
    product = _matmul(op, *_pair(op, checks.of_rank(op, "x", x, 2), checks.of_rank(op, "y", y, 2)))
    return _added(op, input, product, beta, alpha)


def baddbmm(input: ArrayLike, x: ArrayLike, y: ArrayLike, beta: Real = 1.0, alpha: Real = 1.0) -> Array:
    """`beta * input + alpha * bmm(x, y)`."""
    return _added("baddbmm", input, _batched("baddbmm", x, y), beta, alpha)


_CAPITALS = Pir(renamed={"beta": "Beta", "alpha": "Alpha"})


@op("addmm", pir=_CAPITALS, traits=[Product()])
def _addmm_op(input: Array, x: Array, y: Array, Beta: float = 1.0, Alpha: float = 1.0) -> Array:
    return addmm(input, x, y, Beta, Alpha)


@op("baddbmm", pir=_CAPITALS, traits=[Product()])
def _baddbmm_op(input: Array, x: Array, y: Array, Beta: float = 1.0, Alpha: float = 1.0) -> Array:
    return baddbmm(input, x, y, Beta, Alpha)


@op("multi_dot", traits=[Product()])
def multi_dot(x: Sequence[ArrayLike]) -> Array:
    """The product of a chain of matrices, in the cheapest order. The first and the last may be vectors."""
    op = "multi_dot"
    arrays = checks.arrays(op, "x", x)
    shapes = [item.shape for item in arrays]
    if len(arrays) < 2 or any(len(s) != 2 for s in shapes[1:-1]) or any(len(s) not in (1, 2) for s in shapes):
        raise value_error(op, "x", "hold two or more matrices, with vectors only at the ends", shapes)
    for left, right in itertools.pairwise(shapes):
        require_equal(op, "x", "have as many columns in each matrix as rows in the next", shapes, left[-1], right[0])
    return jnp.linalg.multi_dot(arrays, precision=product_precision(*arrays))


def einsum(equation: str, *operands: ArrayLike) -> Array:
    """Sums of products, in Einstein's notation. An axis of size 1 broadcasts.

    A label that the result repeats is put on a diagonal.

    >>> jaxops.einsum("i->ii", jnp.array([1, 2])).tolist()
    [[1, 0], [0, 2]]
    """
    op = "einsum"
    if not isinstance(equation, str):
        raise type_error(op, "equation", "be a string", checks.describe(equation))
    arrays = [checks.array(op, "operands", x) for x in operands]
    if not arrays:
        raise value_error(op, "operands", "hold at least one array", operands)
    terms, arrow, result = equation.replace(" ", "").partition("->")
    labels = re.findall(r"\.\.\.|.", result)
    sizes: dict[str, Any] = {}
    for term, x in zip(terms.split(","), arrays):
        before, _, after = term.partition("...")
        for label, size in (*zip(before, x.shape), *zip(after[::-1], x.shape[::-1])):
            (sizes[label],) = broadcast_shapes(op, f"the axes {label}", (sizes.get(label, 1),), (size,))
    arrays = of_one_kind(op, "operands", arrays)
    try:
        distinct = [label for n, label in enumerate(labels) if not (label.isalpha() and label in labels[:n])]
        out = jnp.einsum(terms + arrow + "".join(distinct), *arrays, precision=product_precision(*arrays))
    except (ValueError, TypeError, IndexError) as error:
        shapes = [x.shape for x in arrays]
        raise value_error(op, "equation", f"suit the shapes {shapes}", repr(equation)) from error
    return out if distinct == labels else _on_diagonals(out, labels, out.ndim - len(distinct) + 1)


def _on_diagonals(x: Array, labels: Sequence[str], elided: int) -> Array:
    """`x` has an axis for each distinct label and `elided` for the dots. Each repeat of a label adds one."""
    names = [name for label in labels for name in (range(elided) if label == "..." else [label])]
    for axis, name in enumerate(names):
        if (first := names.index(name)) < axis:
            shape = new_shape("einsum", (*x.shape[:axis], x.shape[first], *x.shape[axis:]), "equation")
            diagonal = lax.broadcasted_iota(int, shape, first) == lax.broadcasted_iota(int, shape, axis)
            x = jnp.where(diagonal, jnp.expand_dims(x, axis), jnp.zeros((), x.dtype))
    return x


@op(
    "einsum",
    pir=Pir(results="Out _ _"),
    traits=[Product(), IntegerBound(lambda operands, **_: math.prod(operands) * TERMS)],
)
def _einsum_op(operands: Sequence[Array], equation: str) -> Array:
    return einsum(equation, *operands)


@has_traits(ReadsNoFloats())
@op("kron", traits=[IntegerBound(lambda x, y: x * y)])
def kron(x: ArrayLike, y: ArrayLike) -> Array:
    """The Kronecker product."""
    x, y = _pair("kron", x, y)
    return gradient_in_float32(jnp.kron)(checks.numeric("kron", "x", x), y)


@has_traits(ReadsNoFloats())
def cross(x: ArrayLike, y: ArrayLike, axis: int | None = 9) -> Array:
    """The cross product along `axis`. The default, 9, stands for the first axis of size 3."""
    op = "cross"
    x, y = _pair(op, x, y)
    require_shape(op, "y", f"have the shape of x, {x.shape}", y.shape, x.shape)
    is_default = axis is None or checks.integer(op, "axis", axis) == 9
    if is_default:
        axis = next((n for n, size in enumerate(x.shape) if size == 3), 0)
    axis = checks.axis(op, "axis", axis, x.ndim)
    require_equal(op, "x", "have 3 elements along the axis", f"shape {x.shape}", x.shape[axis], 3)
    out = in_float32(jnp.cross)(checks.numeric(op, "x", x), y, axis=axis)
    for earlier in reversed(range(axis if is_default else 0)):
        if not is_static([x.shape[earlier]]):  # a symbolic size may turn out to be 3
            (x1, x2), (y1, y2) = ([jnp.roll(v, -step, earlier) for step in (1, 2)] for v in (x, y))
            out = jnp.where(jnp.asarray(x.shape[earlier]) == 3, x1 * y2 - x2 * y1, out)
    return out


@op("cross", pir=Pir(renamed={"axis": "dim"}), traits=[IntegerBound(lambda x, y, dim: 2 * x * y)])
def _cross_op(x: Array, y: Array, dim: int = 9) -> Array:
    return cross(x, y, dim)


@has_traits(RunsOps("matmul_v2"))
def outer(x: ArrayLike, y: ArrayLike) -> Array:
    """The matrix of each element of `x` times each element of `y`."""
    x, y = _pair("outer", x, y)
    return gradient_in_float32(jnp.outer)(x, y)


@has_traits(RunsOps("matmul_v2"))
def inner(x: ArrayLike, y: ArrayLike) -> Array:
    """Sums of products over the last axis of each. If either has one element, `x * y`."""
    op = "inner"
    x, y = _pair(op, x, y)
    if x.size == 1 or y.size == 1:
        return gradient_in_float32(jnp.multiply)(*of_one_rank(op, "x and y", x, y))
    require_equal(op, "x and y", "agree in the last axis", f"shapes {x.shape} and {y.shape}", x.shape[-1], y.shape[-1])
    return jnp.inner(x, y, precision=product_precision(x, y))


@has_traits(RunsOps("matmul_v2"))
def tensordot(x: ArrayLike, y: ArrayLike, axes: Any = 2) -> Array:
    """Sums of products over the last `axes` axes of `x` and the first of `y`, or over those listed.

    One list serves both operands. Of two lists, the shorter is completed from the longer. A size of 1 broadcasts.
    """
    op = "tensordot"
    x, y = _pair(op, x, y)
    axes = axes.tolist() if hasattr(axes, "tolist") else axes
    if not isinstance(axes, list | tuple):
        count = checks.at_least(op, "axes", axes, 0)
        axes = [range(-count, 0), range(count)]
    lists = [list(item) for item in axes] if axes and not isinstance(axes[0], int) else [list(axes)]
    left, right = lists[0], lists[min(1, len(lists) - 1)]
    first = checks.axes(op, "axes", left + right[len(left) :], x.ndim)
    second = checks.axes(op, "axes", right + left[len(right) :], y.ndim)
    for m, n in zip(first, second):
        (size,) = broadcast_shapes(op, "the paired axes", (x.shape[m],), (y.shape[n],))
        x, y = (broadcast_to(v, (*v.shape[:a], size, *v.shape[a + 1 :])) for v, a in ((x, m), (y, n)))
    return jnp.tensordot(x, y, (first, second), precision=product_precision(x, y))


@has_traits(ReadsNoFloats())
@op("trace", history=[NO_EFFECT], slots={"x": In("Input")}, traits=[IntegerBound(lambda x, **_: x * TERMS)])
def trace(x: ArrayLike, offset: Integer = 0, axis1: int = 0, axis2: int = 1) -> Array:
    """The sum of a diagonal of the matrices along two axes."""
    op = "trace"
    x = checks.array(op, "x", x)
    rows, columns = checks.axes(op, "axis1 and axis2", (axis1, axis2), x.ndim)
    if numbers.is_traced(offset := numbers.integer(op, "offset", offset)):
        row, column = (lax.broadcasted_iota(int, x.shape, axis) for axis in (rows, columns))
        return jnp.where(column - row == offset, x, jnp.zeros((), x.dtype)).sum((rows, columns)).astype(x.dtype)
    return jnp.diagonal(x, offset, rows, columns).sum(-1).astype(x.dtype)
