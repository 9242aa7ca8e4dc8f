"""Ops that find a value by its place in sorted order, and the commonest value."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Annotated, Any, Literal, get_args, overload

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxops._base import checks, numbers
from jaxops._base.checks import Ints, describe, value_error
from jaxops._base.declare import In, Pir, Static, has_traits, op
from jaxops._base.dtypes import widened
from jaxops._base.numbers import Integer
from jaxops._base.sizes import Shape, require_at_least
from jaxops._base.traits import AlongAxis, ReadsNoFloats
from jaxops._kernels import ordering, scans
from jaxops._ops.creation.conversion import converted
from jaxops._ops.shared.host import is_known

_Mode = Literal["avg", "min"]


def _lined_up(op: str, x: Any, axis: Any, keepdim: Any, least: int = 1) -> tuple[Array, Shape]:
    """`x` with the axes in `axis`, or with None all, merged into the last; and the shape of their reduction."""
    x = checks.array(op, "x", x)
    axes = range(x.ndim) if axis is None else sorted(checks.axes(op, "axis", axis, max(x.ndim, 1)))[: x.ndim]
    kept = [size for a, size in enumerate(x.shape) if a not in axes]
    rows = jnp.moveaxis(x, tuple(axes), range(len(kept), x.ndim)).reshape(*kept, math.prod(x.shape[a] for a in axes))
    require_at_least(op, "x", "have an element to pick", f"shape {x.shape}", rows.shape[-1], least)
    return rows, tuple(
        [1 if a in axes else size for a, size in enumerate(x.shape)] if checks.flag(op, "keepdim", keepdim) else kept
    )


def values_at(rows: Array, positions: Array) -> Array:
    return jnp.take_along_axis(rows, positions, -1)


def kthvalue(x: ArrayLike, k: Integer, axis: int | None = None, keepdim: bool = False) -> tuple[Array, Array]:
    """The `k`-th smallest value along `axis` (the last by default), counted from 1, and its index."""
    op = "kthvalue"
    rows, shape = _lined_up(op, x, -1 if axis is None else checks.integer(op, "axis", axis), keepdim)
    if numbers.is_traced(k):
        k = numbers.integer(op, "k", k)
        exists = (k >= 1) & (k <= rows.shape[-1])
        chosen = jnp.where(exists, ordering.places_at_ranks(rows, (k - 1)[None]), jnp.iinfo(jnp.result_type(int)).min)
        return jnp.take_along_axis(rows, chosen, -1, mode="fill").reshape(shape), chosen.reshape(shape)
    k = checks.at_least(op, "k", k, 1)
    require_at_least(op, "k", f"lie in [1, {rows.shape[-1]}]", k, rows.shape[-1], k)
    chosen = ordering.places_at_ranks(rows, np.array([k - 1]))
    return values_at(rows, chosen).reshape(shape), chosen.reshape(shape)


@op("kthvalue", outputs="Out Indices", traits=[AlongAxis()])
def _kthvalue(x: Array, k: int = 1, axis: int = -1, keepdim: bool = False) -> tuple[Array, Array]:
    return kthvalue(x, k, axis, keepdim)


@op("mode", outputs="Out Indices", traits=[AlongAxis()])
def mode(x: ArrayLike, axis: int = -1, keepdim: bool = False) -> tuple[Array, Array]:
    """The most frequent value along `axis`, or the smallest of several, and the last index that holds it.

    >>> [part.tolist() for part in jaxops.mode(jnp.array([2, 1, 2, 3]))]
    [2, 2]
    """
    rows, shape = _lined_up("mode", x, checks.integer("mode", "axis", axis), keepdim)
    order, steps = ordering.order(rows), lax.broadcasted_iota(int, rows.shape, rows.ndim - 1)
    ordered = values_at(rows, order)
    run_starts = scans.cummax(jnp.where(ordered != jnp.roll(ordered, 1, -1), steps, 0), rows.ndim - 1)
    chosen = values_at(order, ordering.extreme_place(steps - run_starts, axis=-1, largest=True))
    return values_at(rows, chosen).reshape(shape), chosen.reshape(shape)


def _middle(op: str, x: Any, axis: Any, keepdim: bool, mode: str, skips_nan: bool) -> tuple[Array, Array]:
    """The median, and the index of the lower middle element, or to average them a last axis of both."""
    rows, shape = _lined_up(op, x, axis, keepdim, 0)
    averages = checks.choice(op, "mode", mode, ("avg", "min")) == "avg"
    if rows.shape[-1] == 0:
        return converted(jnp.full(shape, np.nan), rows.dtype), jnp.zeros((*shape, 2) if averages else shape, int)
    count = (~jnp.isnan(rows)).sum(-1, keepdims=True) if skips_nan else jnp.array([rows.shape[-1]])
    has_two = averages and (skips_nan or rows.shape[-1] % 2 != 1)
    chosen = ordering.places_at_ranks(rows, jnp.concatenate([(count - 1) // 2, count // 2][: 1 + has_two], -1))
    if not skips_nan and jnp.issubdtype(rows.dtype, jnp.floating):
        top = ordering.extreme_place(rows, axis=-1, largest=True)  # the first NaN, if there is one
        chosen = jnp.where(jnp.isnan(values_at(rows, top)), top, chosen)
    chosen = jnp.broadcast_to(chosen, (*rows.shape[:-1], 1 + averages))
    values = values_at(rows, chosen)
    chosen = jnp.where(count == 0, -1, chosen) if skips_nan else chosen
    if not averages:
        return values.reshape(shape), chosen.reshape(shape)
    low, high = values[..., 0], values[..., 1]
    if low.dtype.kind in "iu":
        with jax.enable_x64(True):  # the sum may pass 2**31
            half = lax.div(low.astype(np.int64) + high.astype(np.int64), np.int64(2)).astype(low.dtype)
    else:
        half = low / 2 + high / 2
    return half.reshape(shape), chosen.reshape(*shape, 2)


@overload
def median(x: ArrayLike, axis: int | None = ..., keepdim: bool = ..., mode: Literal["avg"] = ...) -> Array: ...
@overload
def median(x: ArrayLike, axis: None = ..., keepdim: bool = ..., mode: Literal["avg", "min"] = ...) -> Array: ...
@overload
def median(
    x: ArrayLike, axis: int | None = ..., keepdim: bool = ..., mode: Literal["avg", "min"] = ...,
) -> Array | tuple[Array, Array]: ...  # fmt: skip
@has_traits(ReadsNoFloats())
def median(
    x: ArrayLike, axis: int | None = None, keepdim: bool = False, mode: Literal["avg", "min"] = "avg"
) -> Array | tuple[Array, Array]:
    """The middle value along `axis`, or of all. Of two, `mode` takes their mean or the lower.

    With `mode="min"` and an axis, it returns the index too. A NaN makes the median NaN.

    >>> jaxops.median(jnp.array([1, 2, 3, 4])).item()
    2.5
    """
    op = "median"
    x, axis = checks.array(op, "x", x), None if axis is None else checks.integer(op, "axis", axis)
    x = x.astype(np.float32) if mode == "avg" and x.dtype != np.float64 else x
    values, index = _middle(op, x, axis, keepdim, mode, False)
    return (values, index) if mode == "min" and axis is not None else values


@overload
def nanmedian(x: ArrayLike, axis: Ints | None = ..., keepdim: bool = ..., mode: Literal["avg"] = ...) -> Array: ...
@overload
def nanmedian(x: ArrayLike, axis: None = ..., keepdim: bool = ..., mode: Literal["avg", "min"] = ...) -> Array: ...
@overload
def nanmedian(
    x: ArrayLike, axis: Ints | None = ..., keepdim: bool = ..., mode: Literal["avg", "min"] = ...,
) -> Array | tuple[Array, Array]: ...  # fmt: skip
@has_traits(ReadsNoFloats())
def nanmedian(
    x: ArrayLike, axis: Ints | None = None, keepdim: bool = False, mode: Literal["avg", "min"] = "avg"
) -> Array | tuple[Array, Array]:
    """As `median`, but it skips NaN, keeps the dtype and takes a list of axes, with which it returns no index."""
    values, index = _middle("nanmedian", x, axis, keepdim, mode, True)
    return (values, index) if mode == "min" and axis is not None and not isinstance(axis, list | tuple) else values


@op("median", outputs="out medians", pir=Pir(operands="x"))
def _median(
    x: Annotated[Array, In("x")],
    axis: Annotated[Sequence[int], Static("AxisTensor", "AxisTensorList*")] = (),
    keepdim: bool = True,
    mode: _Mode = "avg",
) -> tuple[Array, Array]:
    return _middle("median", x, axis or None, keepdim, mode, False)


@op("nanmedian", outputs="Out MedianIndex")
def _nanmedian(x: Array, *, axis: Sequence[int] = (), keepdim: bool, mode: _Mode = "avg") -> tuple[Array, Array]:
    """`keepdim` has no default: Paddle's op takes True, and its tests of the same description expect False."""
    return _middle("nanmedian", x, axis or None, keepdim, mode, True)


_Interpolation = Literal["linear", "lower", "higher", "nearest", "midpoint"]


def _quantile(op: str, x: Any, q: Any, axis: Any, keepdim: bool, interpolation: str) -> Array:
    x = checks.floating(op, "x", x)
    rows, shape = _lined_up(op, widened(x), axis, keepdim)
    checks.choice(op, "interpolation", interpolation, get_args(_Interpolation))
    if is_known(q) and not (np.size(q) and np.all((np.asarray(q) >= 0) & (np.asarray(q) <= 1))):
        raise value_error(op, "q", "hold numbers in [0, 1]", describe(q))
    fractions = jnp.asarray(checks.unwrapped(q), rows.dtype).reshape(*[1] * (rows.ndim - 1), -1)
    count = (~jnp.isnan(rows)).sum(-1, keepdims=True)
    place = fractions * jnp.maximum(count - 1, 0).astype(fractions.dtype)
    if op == "quantile":  # NaN sorts last
        place = jnp.where(count < rows.shape[-1], rows.shape[-1] - 1, place)
    ranks = jnp.concatenate([jnp.floor(place), jnp.ceil(place)], -1).astype(int)
    is_inside = jnp.tile((fractions >= 0) & (fractions <= 1), 2)  # a traced one may not be
    low, high = jnp.split(jnp.where(is_inside, values_at(rows, ordering.places_at_ranks(rows, ranks)), np.nan), 2, -1)
    nearest = jnp.where(jnp.round(place) > place, high, low)
    linear = low + (place - jnp.floor(place)) * (high - low)
    found = {"linear": linear, "lower": low, "higher": high, "nearest": nearest, "midpoint": (low + high) / 2}[
        interpolation
    ]
    shape = shape if fractions.size == 1 else (fractions.size, *shape)
    return jnp.moveaxis(found, -1, 0).reshape(shape).astype(x.dtype)


def quantile(
    x: ArrayLike,
    q: ArrayLike | Sequence[float],
    axis: Ints | None = None,
    keepdim: bool = False,
    interpolation: Literal["linear", "lower", "higher", "nearest", "midpoint"] = "linear",
) -> Array:
    """The value below which the fraction `q` lies, along `axis` or of all. Several fractions add a first axis."""
    return _quantile("quantile", x, q, axis, keepdim, interpolation)


def nanquantile(
    x: ArrayLike,
    q: ArrayLike | Sequence[float],
    axis: Ints | None = None,
    keepdim: bool = False,
    interpolation: Literal["linear", "lower", "higher", "nearest", "midpoint"] = "linear",
) -> Array:
    """As `quantile`, but it skips NaN."""
    return _quantile("nanquantile", x, q, axis, keepdim, interpolation)
