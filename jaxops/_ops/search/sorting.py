"""Ops that order elements. NaN counts as the largest value, and the earlier of equal values comes first."""

from __future__ import annotations

from typing import Annotated, Any, Literal

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike, DTypeLike

from jaxops._base import checks, dtypes
from jaxops._base.checks import describe, value_error
from jaxops._base.declare import Added, Pir, Static, has_traits, op
from jaxops._base.dtypes import host_dtype_of
from jaxops._base.sizes import require_at_least
from jaxops._base.traits import AlongAxis, Ignores, ReadsNoFloats, Rows, RunsPerShard
from jaxops._kernels import ordering
from jaxops._ops.creation.conversion import converted
from jaxops._ops.creation.filling import new_shape
from jaxops._ops.shared.host import as_count, index_dtype, namespace, takes_numpy


def _as_vector(op: str, x: Array, axis: Any) -> tuple[Array, int]:
    """A 0-d array counts as one element along axis 0."""
    return x if x.ndim else x.reshape(1), checks.axis(op, "axis", axis, max(x.ndim, 1))


def _order(x: Array, axis: int, descending: bool) -> Any:
    if namespace(x) is jnp:
        return ordering.order(x, axis=axis, descending=descending)
    x = x.astype(np.float32) if x.dtype == jnp.bfloat16 else x
    if not descending:
        return np.argsort(x, axis, kind="stable")
    return x.shape[axis] - 1 - np.flip(np.argsort(np.flip(x, axis), axis, kind="stable"), axis)


@op(
    "argsort",
    outputs="Out Indices",
    history=[Added("stable")],
    ignored=["stable"],
    traits=[
        takes_numpy(),
        AlongAxis(),
        Ignores(lambda attrs: -np.inf if attrs["descending"] else np.nan, keeps_axis=True, is_ordered=True),
    ],
)
def _argsort(x: Array, axis: int = -1, descending: bool = False) -> tuple[Array, Array]:
    values, axis = _as_vector("argsort", x, axis)
    order = _order(values, axis, descending)
    return namespace(x).take_along_axis(values, order, axis).reshape(x.shape), order.reshape(x.shape)


def _sorted(op: str, x: Any, axis: Any, descending: Any, stable: Any) -> tuple[Array, Array]:
    x = checks.array(op, "x", x)
    checks.flag(op, "stable", stable)
    return _argsort(x, _as_vector(op, x, axis)[1], checks.flag(op, "descending", descending))


@has_traits(ReadsNoFloats())
def sort(x: ArrayLike, axis: int = -1, descending: bool = False, stable: bool = False) -> Array:
    """The values in order along `axis`.

    >>> jaxops.sort(jnp.array([2, 3, 1]), descending=True).tolist()
    [3, 2, 1]
    """
    return _sorted("sort", x, axis, descending, stable)[0]


def argsort(x: ArrayLike, axis: int = -1, descending: bool = False, stable: bool = False) -> Array:
    """The indices that put the values in order along `axis`. The order is always stable.

    >>> jaxops.argsort(jnp.array([1, 3, 1]), descending=True).tolist()
    [1, 0, 2]
    """
    return _sorted("argsort", x, axis, descending, stable)[1]


def _position(op: str, find: str, x: Array, axis: Any, keepdim: bool, dtype: Any) -> Array:
    """Along `axis`, or with None in the flattened `x`."""
    values, along = (x.ravel(), 0) if axis is None else _as_vector(op, x, axis)
    require_at_least(op, "x", "have an element to pick", f"shape {x.shape}", values.shape[along], 1)
    if namespace(x) is np:
        found = getattr(values, find)(along, keepdims=True).astype(index_dtype(x, dtype))
    else:
        found = ordering.extreme_place(values, axis=along, largest=find == "argmax").astype(index_dtype(x, dtype))
    if axis is None or not x.ndim:
        return found.reshape([1] * x.ndim * keepdim)
    return found if keepdim else found.squeeze(along)


def _public_position(op: str, x: Any, axis: Any, keepdim: Any, dtype: Any) -> Array:
    if dtypes.from_argument(op, dtype).name not in ("int32", "int64"):
        raise value_error(op, "dtype", "be int32 or int64", describe(dtype))
    return _position(op, op, checks.array(op, "x", x), as_count(axis), checks.flag(op, "keepdim", keepdim), dtype)


def argmax(x: ArrayLike, axis: int | None = None, keepdim: bool = False, dtype: DTypeLike = "int64") -> Array:
    """The index of the first largest value along `axis`, or in the flattened `x`. NaN wins.

    Args:
        x: An array of any shape.
        axis: The axis to search along. None flattens `x`.
        keepdim: Keep the axis, with size 1.
        dtype: "int32" or "int64".

    Returns:
        Indices, in the shape of `x` without `axis`.

    >>> jaxops.argmax(jnp.array([[1, 5, 5], [4, 2, 0]]), axis=1).tolist()
    [1, 0]
    """
    return _public_position("argmax", x, axis, keepdim, dtype)


def argmin(x: ArrayLike, axis: int | None = None, keepdim: bool = False, dtype: DTypeLike = "int64") -> Array:
    """The index of the first smallest value along `axis`, or in the flattened `x`. NaN wins."""
    return _public_position("argmin", x, axis, keepdim, dtype)


_REDUCES = AlongAxis(when=lambda attrs, ranks: not attrs["flatten"])


@op(
    "arg_max",
    pir=Pir("argmax", "x axis"),
    history=[Added("flatten")],
    traits=[takes_numpy(), _REDUCES, Ignores(-np.inf, is_ordered=True)],
)
def _arg_max(x: Array, axis: int, keepdims: bool = False, flatten: bool = False, dtype: Literal[3, 2, -1] = 3) -> Array:
    return _position("arg_max", "argmax", x, None if flatten else axis, keepdims, host_dtype_of("", dtype, np.int64))


@op(
    "arg_min",
    pir=Pir("argmin", "x axis"),
    history=[Added("flatten")],
    traits=[takes_numpy(), _REDUCES, Ignores(np.inf, is_ordered=True)],
)
def _arg_min(x: Array, axis: int, keepdims: bool = False, flatten: bool = False, dtype: Literal[3, 2, -1] = 3) -> Array:
    return _position("arg_min", "argmin", x, None if flatten else axis, keepdims, host_dtype_of("", dtype, np.int64))


@has_traits(RunsPerShard())
def topk(
    x: ArrayLike, k: int, axis: int | None = None, largest: bool = True, sorted: bool = True
) -> tuple[Array, Array]:
    """The `k` largest or smallest values along `axis` (the last by default), and their indices.

    The result is always sorted, with the earlier of equal values first. NaN counts as the largest.

    Args:
        x: An array of any shape.
        k: How many values to keep.
        axis: The axis to search along.
        largest: False keeps the smallest values.
        sorted: Has no effect.

    Returns:
        The pair `(values, indices)`. Each has the shape of `x`, with size `k` along `axis`.

    >>> [part.tolist() for part in jaxops.topk(jnp.array([3, 1, 4, 1]), 2, largest=False)]
    [[1, 1], [1, 3]]
    """
    op = "topk"
    k, largest = checks.integer(op, "k", as_count(k, truncate=True), symbolic=True), checks.flag(op, "largest", largest)
    return _top_k_v2(
        checks.array(op, "x", x), k, -1 if axis is None else axis, largest, checks.flag(op, "sorted", sorted)
    )


@op(
    "top_k_v2",
    outputs="Out Indices",
    pir=Pir("topk", "x k"),
    traits=[
        takes_numpy(),
        AlongAxis(),
        Ignores(lambda attrs: -np.inf if attrs["largest"] else np.nan, is_ordered=True),
    ],
)
def _top_k_v2(
    x: Array, k: Annotated[int, Static("K")] = 1, axis: int = -1, largest: bool = True, sorted: bool = True
) -> tuple[Array, Array]:
    op, xp = "topk", namespace(x)
    values, axis = _as_vector(op, x, axis)
    size = values.shape[axis]
    for larger, smaller in ((k, 0), (size, k)) if 0 not in x.shape else ((k, 0),):
        require_at_least(op, "k", f"lie in [0, {size}]", k, larger, smaller)
    if 0 in x.shape:  # as in Paddle, there are still k, each NaN or what that is cast to
        shape = new_shape(op, (*x.shape[:axis], k, *x.shape[axis + 1 :]), "k")
        return converted(xp.full(shape, np.nan), x.dtype), xp.zeros(shape, index_dtype(x))
    if xp is np:
        chosen = _order(values, axis, largest)[(*[slice(None)] * axis, slice(k))]
    else:
        rows = jnp.moveaxis(checks.not_complex(op, "x", values), axis, -1)
        chosen = jnp.moveaxis(ordering.top_places(rows, k=k, largest=largest), -1, axis)
    return (xp.take_along_axis(x, chosen, axis), chosen) if x.ndim else (x, chosen.reshape(()))


@op("top_k", outputs="Out Indices", pir=None, traits=[takes_numpy(), Rows(when=lambda attrs, ranks: ranks["X"] > 1)])
def _top_k(x: Array, k: Annotated[int, Static("K")] = 1) -> tuple[Array, Array]:
    return _top_k_v2(x, k)


@has_traits(ReadsNoFloats())
def msort(input: ArrayLike) -> Array:
    """`sort` along axis 0.

    >>> jaxops.msort(jnp.array([[3, 1], [2, 4]])).tolist()
    [[2, 1], [3, 4]]
    """
    return sort(checks.array("msort", "input", input), 0)
