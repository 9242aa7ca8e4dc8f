"""Ops that choose elements by their values, or by a mask.

Where values decide a size, the result has Paddle's shape if they are known, and needs `size` if they are traced.
"""

from __future__ import annotations

from typing import Annotated, Any, Literal, overload

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.core import Tracer
from jax.typing import ArrayLike

from jaxops._base import checks, numbers
from jaxops._base.checks import describe, traced_error, type_error
from jaxops._base.declare import (
    Booleans,
    In,
    Pir,
    op,
)
from jaxops._base.numbers import Integer
from jaxops._base.precision import gradient_in_float32
from jaxops._base.sizes import (
    Shape,
    broadcast_shapes,
    is_static,
    require_at_least,
)
from jaxops._base.traits import (
    Broadcasts,
    OnHost,
    SizedByValues,
)
from jaxops._kernels import scans
from jaxops._kernels.ordering import first_true
from jaxops._ops.creation.filling import new_shape
from jaxops._ops.manipulation.gathering import at_indices
from jaxops._ops.shared.broadcasting import broadcast_to
from jaxops._ops.shared.host import (
    is_known,
    namespace,
    takes_numpy,
)
from jaxops._ops.shared.promotion import of_one_kind


def known_values(op: str, name: str, x: Any) -> np.ndarray:
    """The values that decide a size. Under `grad` alone, they are still known."""
    x = checks.unwrapped(x)
    x = lax.stop_gradient(x) if isinstance(x, Tracer) else x
    if isinstance(x, Tracer):
        rule = "be known while tracing, as its values decide the result's shape; under jit, pass `size=`"
        raise traced_error(op, name, rule, describe(x))
    if not isinstance(x, np.ndarray):
        checks.array(op, name, x)
    return np.asarray(x)


def padded_size(op: str, size: Any) -> int:
    return new_shape(op, checks.integer(op, "size", size, symbolic=True), "size")[0]


def _mask(op: str, name: str, value: Any) -> Array:
    mask = checks.array(op, name, value)
    if mask.dtype != bool:
        raise type_error(op, name, "hold booleans", mask.dtype)
    return mask


def _together(op: str, name: str, *arrays: Array) -> Shape:
    return new_shape(op, broadcast_shapes(op, name, *(x.shape for x in arrays)), name)


@gradient_in_float32
def _chosen(op: str, name: str, mask: Array, x: Array, y: Array) -> Array:
    xp, shape = namespace(mask), _together(op, name, mask, x, y)
    return xp.where(*(xp.broadcast_to(item, shape) for item in (mask, x, y)))


@overload
def where(condition: ArrayLike, x: ArrayLike, y: ArrayLike) -> Array: ...
@overload
def where(condition: ArrayLike, *, size: int | None = None) -> tuple[Array, ...]: ...
def where(
    condition: ArrayLike, x: ArrayLike | None = None, y: ArrayLike | None = None, *, size: int | None = None
) -> Array | tuple[Array, ...]:
    """`x` where `condition` holds, and `y` elsewhere. With neither, it is `nonzero(condition, as_tuple=True)`.

    Args:
        condition: A boolean array.
        x: The values where it is true.
        y: The values where it is false.
        size: Without `x` and `y`, the number of positions to give, which `jit` needs.

    Returns:
        An array of the shape that all three broadcast to. Without `x` and `y`, a tuple with a vector of positions for
        each axis.

    >>> jaxops.where(jnp.array([True, False]), 1.0, jnp.array([5.0, 6.0])).tolist()
    [1.0, 6.0]
    """
    op = "where"
    if x is None and y is None:
        return nonzero(condition, as_tuple=True, size=size)
    first, second = checks.array(op, "x", x), checks.array(op, "y", y)
    with jax.numpy_dtype_promotion("standard"):
        dtype = jnp.result_type(first, second)
    if dtype == np.float64 and not any(
        item.dtype == dtype and not jax.typeof(item).weak_type for item in (first, second)
    ):
        dtype = np.dtype(np.float32)  # Python's floats are float32 to Paddle
    return _chosen(
        op, "condition, x and y", _mask(op, "condition", condition), first.astype(dtype), second.astype(dtype)
    )


@op("where", traits=[takes_numpy(), Broadcasts()])
def _where(condition: Booleans, x: Array, y: Array) -> Array:
    if {x.dtype.kind, y.dtype.kind} != {"i", "O"}:
        x, y = of_one_kind("where", "X and Y", (x, y))
    return _chosen("where", "Condition, X and Y", condition, x, y)


def masked_fill(x: ArrayLike, mask: ArrayLike, value: ArrayLike) -> Array:
    """`x` with `value` wherever `mask` is true or not zero."""
    op = "masked_fill"
    x = checks.array(op, "x", x)
    value = (
        checks.scalar(op, "value", value, x.dtype)
        if isinstance(value, int | float | complex)
        else checks.array(op, "value", value)
    )
    return _masked_fill(x, checks.array(op, "mask", mask).astype(bool), value)


@op("masked_fill", outputs="out", traits=[takes_numpy(), Broadcasts()])
def _masked_fill(
    x: Annotated[Array, In("x")], mask: Annotated[Array, In("mask", "bool")], value: Annotated[Array, In("value")]
) -> Array:
    return _chosen("masked_fill", "x, mask and value", mask, value.astype(x.dtype), x)


def masked_scatter(x: ArrayLike, mask: ArrayLike, value: ArrayLike) -> Array:
    """`x` with the elements of `value`, in order, wherever `mask` is true."""
    op = "masked_scatter"
    x, value, given = checks.array(op, "x", x), checks.array(op, "value", value).ravel(), mask
    mask = _mask(op, "mask", mask)
    shape = _together(op, "x and mask", x, mask)
    if is_known(given) and is_static(shape):
        count = int(np.broadcast_to(np.asarray(checks.unwrapped(given)), shape).sum())
        require_at_least(op, "value", f"hold the {count} elements that the mask takes", value.size, value.size, count)
    if value.size == 0:
        return broadcast_to(x, shape)
    turns = jnp.maximum(scans.cumsum(jnp.broadcast_to(mask, shape).ravel().astype(int), 0) - 1, 0).reshape(shape)
    return _chosen(op, "x and mask", mask, at_indices(value, (turns,)).astype(x.dtype), x)


@overload
def nonzero(
    x: ArrayLike, as_tuple: Literal[False] = False, *, size: int | None = None, fill_value: Integer = 0
) -> Array: ...
@overload
def nonzero(
    x: ArrayLike, as_tuple: Literal[True], *, size: int | None = None, fill_value: Integer = 0
) -> tuple[Array, ...]: ...
@overload
def nonzero(
    x: ArrayLike, as_tuple: bool, *, size: int | None = None, fill_value: Integer = 0
) -> Array | tuple[Array, ...]: ...
def nonzero(
    x: ArrayLike, as_tuple: bool = False, *, size: int | None = None, fill_value: Integer = 0
) -> Array | tuple[Array, ...]:
    """A row of coordinates for each element that is not zero, or with `as_tuple` a vector for each axis.

    With `size`, which `jit` needs, there are that many: cut short, or padded with `fill_value`.

    Args:
        x: An array of any shape.
        as_tuple: Give a vector for each axis.
        size: The number of results to give, which `jit` needs.
        fill_value: The coordinate that pads the result up to `size`.

    Returns:
        An integer array of shape `(count, x.ndim)`, or a tuple of `x.ndim` vectors of length `count`.

    >>> jaxops.nonzero(jnp.array([[0, 3], [4, 0]])).tolist()
    [[0, 1], [1, 0]]
    """
    op = "nonzero"
    if size is None:
        rows = jnp.asarray(_nonzero_on_host(known_values(op, "x", x)))
    else:
        x, fill = checks.array(op, "x", x), numbers.integer(op, "fill_value", fill_value)
        mask = jnp.atleast_1d(x != 0)
        flat, count = first_true(mask.ravel(), size=padded_size(op, size))
        rows = jnp.stack(jnp.unravel_index(flat, mask.shape) if mask.size != 0 else [flat] * mask.ndim, 1)
        rows = jnp.where(jnp.arange(flat.size)[:, None] < count, rows, fill)
    return tuple(jnp.unstack(rows, axis=1)) if checks.flag(op, "as_tuple", as_tuple) else rows


def argwhere(input: ArrayLike, *, size: int | None = None, fill_value: Integer = 0) -> Array:
    """Another name for `nonzero`."""
    return nonzero(input, size=size, fill_value=fill_value)


def _nonzero_on_host(condition: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(np.argwhere(condition.astype(bool)), np.int64)


def _nonzero_padded(condition: Array) -> tuple[Array, Array]:
    return nonzero(condition, size=condition.size)[:, : condition.ndim], jnp.count_nonzero(condition)


@op(
    "where_index",
    pir=Pir("nonzero"),
    traits=[SizedByValues(_nonzero_padded, ("Out",), mask="Condition"), OnHost(_nonzero_on_host)],
)
def _where_index(condition: Booleans) -> Array:
    return jnp.asarray(_nonzero_on_host(known_values("where_index", "Condition", condition)))


def masked_select(x: ArrayLike, mask: ArrayLike, *, size: int | None = None, fill_value: ArrayLike = 0) -> Array:
    """The elements where `mask` is true, as a vector. The two are broadcast together.

    With `size`, which `jit` needs, there are that many: cut short, or padded with `fill_value`.

    Args:
        x: The array to select from.
        mask: A boolean array that broadcasts with `x`.
        size: The number of results to give, which `jit` needs.
        fill_value: The value that pads the result up to `size`.

    Returns:
        A vector of the selected elements, in row-major order.

    >>> jaxops.masked_select(jnp.array([1, 2, 3]), jnp.array([True, False, True]), size=3).tolist()
    [1, 3, 0]
    """
    op = "masked_select"
    x, given, mask = checks.array(op, "x", x), mask, _mask(op, "mask", mask)
    shape = _together(op, "x and mask", x, mask)
    x = broadcast_to(x, shape).ravel()
    if size is None:
        return x[np.flatnonzero(np.broadcast_to(known_values(op, "mask", given), shape))]
    size, fill, mask = (
        padded_size(op, size),
        checks.scalar(op, "fill_value", fill_value, x.dtype),
        jnp.broadcast_to(mask, shape),
    )
    if x.size == 0:
        return broadcast_to(fill, (size,))
    places, count = first_true(mask.ravel(), size=size)
    return jnp.where(jnp.arange(size) < count, x[places], broadcast_to(fill, (size,)))


def _masked_select_on_host(x: np.ndarray, mask: np.ndarray) -> np.ndarray | None:
    x, mask = np.broadcast_arrays(x, mask)
    return x[mask] if mask.dtype == bool else None


def _masked_select_padded(x: Array, mask: Array) -> tuple[Array, Array]:
    everywhere = jnp.broadcast_to(mask, _together("masked_select", "x and mask", x, mask))
    return masked_select(x, everywhere, size=everywhere.size), jnp.count_nonzero(everywhere)


@op(
    "masked_select",
    outputs="Y",
    traits=[SizedByValues(_masked_select_padded, ("Y",), mask="Mask"), OnHost(_masked_select_on_host)],
)
def _masked_select(x: Array, mask: Booleans) -> Array:
    return masked_select(x, mask)
