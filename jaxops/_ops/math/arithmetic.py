"""Elementwise arithmetic and matrix products."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.core import max_dim, min_dim
from jax.typing import ArrayLike

from jaxops._base import checks
from jaxops._base.checks import message
from jaxops._base.sizes import broadcast_shapes, require_equal
from jaxops._ops.tensor.shapes import of_one_kind

_ACTIVATIONS: dict[str | None, Callable[[Array], Array]] = {
    None: lambda x: x,
    "relu": jax.nn.relu,
    "sigmoid": jax.nn.sigmoid,
    "softmax": jax.nn.softmax,
    "tanh": jnp.tanh,
}


def scale(
    x: ArrayLike,
    scale: ArrayLike = 1.0,
    bias: ArrayLike = 0.0,
    bias_after_scale: bool = True,
    act: str | None = None,
) -> Array:
    """`x * scale + bias`, or `(x + bias) * scale`, then the activation `act`.

    The result has the dtype of `x`. For integers, `scale` and `bias` are truncated first.

    >>> scale(jnp.array([1, 2]), 2.5, 1).tolist()
    [3, 5]
    """
    op = "scale"
    x = checks.array(op, "x", x)
    factor, offset = checks.scalar(op, "scale", scale, x.dtype), checks.scalar(op, "bias", bias, x.dtype)
    activation = _ACTIVATIONS[checks.choice(op, "act", act, tuple(_ACTIVATIONS))]
    after = checks.flag(op, "bias_after_scale", bias_after_scale)
    return activation(x * factor + offset if after else (x + offset) * factor)


def matmul(x: ArrayLike, y: ArrayLike, transpose_x: bool = False, transpose_y: bool = False) -> Array:
    """`x @ y`, after swapping the last two axes of either. The flag of a 1-D operand has no effect.

    >>> matmul(jnp.ones((4, 2, 3)), jnp.ones((5, 3)), transpose_y=True).shape
    (4, 2, 5)
    """
    op = "matmul"
    operands = []
    for name, value, swap in (("x", x, transpose_x), ("y", y, transpose_y)):
        operand = checks.array(op, name, value)
        if operand.ndim == 0:
            raise ValueError(message(op, name, "have at least 1 dimension", "shape ()"))
        operands.append(operand.mT if checks.flag(op, f"transpose_{name}", swap) and operand.ndim > 1 else operand)
    x, y = of_one_kind(op, "x and y", operands)
    got = f"shapes {x.shape} and {y.shape}, after any transposes"
    require_equal(op, "y", "have as many rows as x has columns", got, x.shape[-1], y.shape[-min(y.ndim, 2)])
    broadcast_shapes(op, "the batch axes of x and y", x.shape[:-2], y.shape[:-2])
    return jnp.matmul(x, y)


def bmm(x: Array, y: Array) -> Array:
    x, y = checks.of_rank("bmm", "X", x, 3), checks.of_rank("bmm", "Y", y, 3)
    require_equal("bmm", "Y", f"have the batch size of X, {x.shape}", y.shape, x.shape[0], y.shape[0])
    return matmul(x, y)


def flattened_matmul(x: Array, y: Array, x_num_col_dims: int, y_num_col_dims: int) -> Array:
    """The old fully connected op, which first makes a matrix of each operand."""
    rows, columns = x.shape[:x_num_col_dims], y.shape[y_num_col_dims:]
    left = x.reshape(math.prod(rows), math.prod(x.shape[x_num_col_dims:]))
    right = y.reshape(math.prod(y.shape[:y_num_col_dims]), math.prod(columns))
    return matmul(left, right).reshape(rows + columns)


def einsum(operands: Sequence[Array], equation: str) -> Array:
    terms = equation.replace(" ", "").partition("->")[0].split(",")
    sizes: dict[str, Any] = {}
    for term, x in zip(terms, operands):
        before, _, after = term.partition("...")
        for label, size in (*zip(before, x.shape), *zip(after[::-1], x.shape[::-1])):
            (sizes[label],) = broadcast_shapes("einsum", f"the axes {label}", (sizes.get(label, 1),), (size,))
    try:
        return jnp.einsum(equation, *of_one_kind("einsum", "Operands", operands))
    except ValueError as error:
        shapes = [x.shape for x in operands]
        raise ValueError(message("einsum", "equation", f"suit the shapes {shapes}", repr(equation))) from error


def aligned(op: str, x: Any, y: Any, axis: int) -> tuple[Any, Any]:
    """The operands, ready to broadcast: the one of lower rank starts at `axis`, or with -1 ends at the end."""
    rank, spare = max(x.ndim, y.ndim), abs(x.ndim - y.ndim)
    if axis != -1 and spare:
        start, short = axis + spare + 1 if axis < 0 else axis, min(x, y, key=lambda item: item.ndim)
        sizes = short.shape
        while start + len(sizes) > rank and sizes[-1:] == (1,):
            sizes = sizes[:-1]
        if start < 0 or start + len(sizes) > rank:
            raise ValueError(message(op, "axis", f"place {short.shape} within {rank} dimensions", axis))
        placed = short.reshape(sizes + (1,) * (rank - start - len(sizes)))
        x, y = (placed, y) if short is x else (x, placed)
    broadcast_shapes(op, "X and Y", x.shape, y.shape)
    return x, y


def divide(x: Array, y: Array) -> Array:
    """Integers stay integers, and round toward zero."""
    if jnp.issubdtype(jnp.result_type(x, y), jnp.integer):
        return lax.div(*jnp.broadcast_arrays(*of_one_kind("elementwise_div", "X and Y", (x, y))))
    return x / y


def power(x: Array, exponent: Any) -> Array:
    if isinstance(exponent, int | float) and float(exponent).is_integer() and 0 <= exponent <= 64:
        return x ** int(exponent)
    if jnp.issubdtype(x.dtype, jnp.inexact):
        return x ** checks.scalar("pow", "factor", exponent, x.dtype)
    return (x.astype(float) ** exponent).astype(x.dtype)


def clip(x: Array, min: Any, max: Any) -> Array:
    if isinstance(min, int | float) and isinstance(max, int | float) and max < min:
        raise ValueError(message("clip", "max", f"not be below min={min}", max))
    low, high = (_bound(name, value, x.dtype) for name, value in (("min", min), ("max", max)))
    # At a bound Paddle's gradient is 1, where jnp.clip gives 0.5.
    return jnp.where(x < low, low, jnp.where(x > high, high, x))


def _bound(name: str, value: Any, dtype: np.dtype) -> Array:
    """An open bound is written as the largest float, which an integer type cannot hold."""
    if isinstance(value, int | float) and jnp.issubdtype(dtype, jnp.integer):
        value = min(max(value, jnp.iinfo(dtype).min), jnp.iinfo(dtype).max)
    return lax.stop_gradient(checks.scalar("clip", name, value, dtype))


def absolute(x: Array) -> Array:
    """At 0 Paddle's gradient is 0, where JAX's is 1."""
    return jnp.where(x == 0, 0, jnp.abs(x))


def triangle(x: Array, diagonal: int, lower: bool) -> Array:
    if x.ndim < 2:
        raise ValueError(message("tril_triu", "X", "have at least 2 dimensions", f"shape {x.shape}"))
    return (jnp.tril if lower else jnp.triu)(x, diagonal)


def diag(x: Array, offset: int, padding_value: float) -> Array:
    """A matrix's diagonal, or the matrix that has a vector on that diagonal."""
    if x.ndim > 2:
        raise ValueError(message("diag_v2", "X", "have at most 2 dimensions", f"shape {x.shape}"))
    if x.ndim == 2:
        row, column = max(-offset, 0), max(offset, 0)
        steps = jnp.arange(max_dim(min_dim(x.shape[0] - row, x.shape[1] - column), 0))
        return x[steps + row, steps + column]
    line = jnp.pad(jnp.atleast_1d(x), (max(offset, 0), max(-offset, 0)))
    padding = checks.scalar("diag_v2", "padding_value", padding_value, x.dtype)
    return jnp.where(jnp.eye(line.size, k=offset, dtype=bool), line, padding)


def complex_of(real: Array, imaginary: Array) -> Array:
    shape = broadcast_shapes("complex", "X and Y", real.shape, imaginary.shape)
    parts = of_one_kind("complex", "X and Y", (checks.floating("complex", "X", real), imaginary))
    return lax.complex(*(jnp.broadcast_to(x, shape).astype(jnp.promote_types(x.dtype, np.float32)) for x in parts))
