"""Ops that find distinct values, and count them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Literal, overload

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike, DTypeLike

from jaxops._base import checks, dtypes, numbers
from jaxops._base.checks import describe, message
from jaxops._base.declare import (
    Added,
    Integers,
    Pir,
    op,
)
from jaxops._base.dtypes import host_dtype_of
from jaxops._base.numbers import Real
from jaxops._base.sizes import (
    require_shape,
)
from jaxops._base.traits import (
    OnHost,
    SizedByValues,
)
from jaxops._kernels import ordering, scans
from jaxops._kernels.workarounds import exact_quotient
from jaxops._ops.shared.host import as_count, index_dtype, namespace
from jaxops._ops.tensor.creation import new_shape
from jaxops._ops.tensor.selecting import known_values, padded_size


def _entries(op: str, x: Any, axis: Sequence[int]) -> tuple[Any, int]:
    """What is compared: the entries along the one axis in `axis`, or with none the elements."""
    return (x, checks.axis(op, "axis", axis, x.ndim)) if len(axis) else (x.ravel(), 0)


def _index_dtype(op: str, dtype: Any) -> np.dtype:
    if dtypes.from_argument(op, dtype).name not in ("int32", "int64"):
        raise ValueError(message(op, "dtype", "be int32 or int64", describe(dtype)))
    return dtypes.from_argument(op, dtype)


def _asked(op: str, results: Sequence[Any], dtype: Any, **flags: Any) -> Any:
    out, *others = results
    chosen = [
        jnp.asarray(y, _index_dtype(op, dtype)) for y, flag in zip(others, flags.items()) if checks.flag(op, *flag)
    ]
    return (out, *chosen) if chosen else out


def _unique_on_host(
    x: np.ndarray, axis: Sequence[int], dtype: int, is_sorted: bool, **_: Any
) -> tuple[np.ndarray, ...]:
    x, along = _entries("unique", x, axis)
    keys = x.astype(np.float32) if x.dtype == jnp.bfloat16 else x
    first, inverse, counts = np.unique(keys, True, True, True, along if axis else None, equal_nan=False)[1:]
    if not is_sorted:  # the op of Paddle 1, which keeps the order of appearance
        order = np.argsort(first)
        first, inverse, counts = first[order], np.argsort(order)[inverse], counts[order]
    return x.take(first, along), *(y.ravel().astype(host_dtype_of("unique", dtype)) for y in (first, inverse, counts))


def _unique_padded(x: Array, axis: int, size: int, fill_value: Any) -> list[Array]:
    rows = jnp.moveaxis(x, axis, 0)
    keys = rows.reshape(rows.shape[0], math.prod(rows.shape[1:])).T
    order = ordering.order(keys[0]) if rows.ndim == 1 else jnp.lexsort(keys[::-1])
    starts, run, counts = _runs(rows[order], size)
    out = x.take(order[starts], axis)
    if fill_value is not None:
        real = jnp.expand_dims(counts > 0, [a for a in range(x.ndim) if a != axis])
        out = jnp.where(real, out, checks.scalar("unique", "fill_value", fill_value, x.dtype))
    return [out, order[starts], jnp.zeros_like(run).at[order].set(run), counts]


@overload
def unique(
    x: ArrayLike, return_index: Literal[False] = ..., return_inverse: Literal[False] = ...,
    return_counts: Literal[False] = ..., axis: int | None = ..., dtype: DTypeLike = ..., sorted: bool = ..., *,
    size: int | None = ..., fill_value: ArrayLike | None = ...,
) -> Array: ...  # fmt: skip
@overload
def unique(
    x: ArrayLike, return_index: Literal[True], return_inverse: bool = ..., return_counts: bool = ...,
    axis: int | None = ..., dtype: DTypeLike = ..., sorted: bool = ..., *, size: int | None = ...,
    fill_value: ArrayLike | None = ...,
) -> tuple[Array, ...]: ...  # fmt: skip
@overload
def unique(
    x: ArrayLike, return_index: bool = ..., *, return_inverse: Literal[True], return_counts: bool = ...,
    axis: int | None = ..., dtype: DTypeLike = ..., sorted: bool = ..., size: int | None = ...,
    fill_value: ArrayLike | None = ...,
) -> tuple[Array, ...]: ...  # fmt: skip
@overload
def unique(
    x: ArrayLike, return_index: bool = ..., return_inverse: bool = ..., *, return_counts: Literal[True],
    axis: int | None = ..., dtype: DTypeLike = ..., sorted: bool = ..., size: int | None = ...,
    fill_value: ArrayLike | None = ...,
) -> tuple[Array, ...]: ...  # fmt: skip
@overload
def unique(
    x: ArrayLike, return_index: bool = ..., return_inverse: bool = ..., return_counts: bool = ...,
    axis: int | None = ..., dtype: DTypeLike = ..., sorted: bool = ..., *, size: int | None = ...,
    fill_value: ArrayLike | None = ...,
) -> Array | tuple[Array, ...]: ...  # fmt: skip
def unique(
    x: ArrayLike,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    dtype: DTypeLike = "int64",
    sorted: bool = True,
    *,
    size: int | None = None,
    fill_value: ArrayLike | None = None,
) -> Array | tuple[Array, ...]:
    """The distinct elements, or entries along `axis`, in increasing order.

    On request, a tuple that adds where each first occurs, which of them each input is, and how often each occurs.
    With `size`, which `jit` needs, there are that many, padded with `fill_value` or the smallest, and a count of 0.

    >>> [part.tolist() for part in jaxops.unique(jnp.array([3, 1, 3]), return_counts=True)]
    [[1, 3], [1, 2]]
    """
    op, axes = "unique", () if axis is None else (axis,)
    checks.flag(op, "sorted", sorted)
    array = checks.array(op, "x", x)
    if size is None and array.size == 0:
        _entries(op, array, axes)
        results: list[Any] = [array, (), (), ()]
    elif size is None:
        out, *others = _unique_on_host(known_values(op, "x", x), axes, 3, True)
        results = [jnp.asarray(out), *others]
    else:
        results = _unique_padded(*_entries(op, lax.stop_gradient(array), axes), padded_size(op, size), fill_value)
    return _asked(
        op, results, dtype, return_index=return_index, return_inverse=return_inverse, return_counts=return_counts
    )


@op("unique", outputs="Out Indices Index Counts", traits=[SizedByValues(), OnHost(_unique_on_host)])
def _unique(
    x: Array,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: Sequence[int] = (),
    dtype: Literal[3, 2] = 3,
    is_sorted: bool = False,
) -> tuple[Array, ...]:
    return tuple(map(jnp.asarray, _unique_on_host(known_values("unique", "X", x), axis, dtype, is_sorted)))


def _runs(rows: Array, size: int | None) -> tuple[Any, Any, Any]:
    """Where each run of equal rows starts, the run that each row is in, and the runs' lengths."""
    xp = namespace(rows)
    starts = (xp.arange(rows.shape[0]) == 0) | (rows != xp.roll(rows, 1, 0)).any(tuple(range(1, rows.ndim)))
    if size is None:
        run = np.cumsum(starts) - 1
        return np.flatnonzero(starts), run, np.bincount(run)
    places, count = ordering.first_true(starts, size=size + 1)
    edges = jnp.where(jnp.arange(size + 1) < count, places, rows.shape[0])
    return places[:size], scans.cumsum(starts.astype(int), 0) - 1, jnp.diff(edges)


def _first_of_runs(x: Any, axis: Sequence[int], size: int | None = None) -> tuple[Any, Any, Any]:
    x, along = _entries("unique_consecutive", x, axis)
    starts, run, counts = _runs(namespace(x).moveaxis(x, along, 0), size)
    return x.take(starts, along), run, counts


@overload
def unique_consecutive(
    x: ArrayLike, return_inverse: Literal[False] = ..., return_counts: Literal[False] = ..., axis: int | None = ...,
    dtype: DTypeLike = ..., *, size: int | None = ...,
) -> Array: ...  # fmt: skip
@overload
def unique_consecutive(
    x: ArrayLike, return_inverse: Literal[True], return_counts: bool = ..., axis: int | None = ...,
    dtype: DTypeLike = ..., *, size: int | None = ...,
) -> tuple[Array, ...]: ...  # fmt: skip
@overload
def unique_consecutive(
    x: ArrayLike, return_inverse: bool = ..., *, return_counts: Literal[True], axis: int | None = ...,
    dtype: DTypeLike = ..., size: int | None = ...,
) -> tuple[Array, ...]: ...  # fmt: skip
@overload
def unique_consecutive(
    x: ArrayLike, return_inverse: bool = ..., return_counts: bool = ..., axis: int | None = ..., dtype: DTypeLike = ...,
    *, size: int | None = ...,
) -> Array | tuple[Array, ...]: ...  # fmt: skip
def unique_consecutive(
    x: ArrayLike,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    dtype: DTypeLike = "int64",
    *,
    size: int | None = None,
) -> Array | tuple[Array, ...]:
    """One of each run of equal elements, or entries along `axis`. On request, each input's run and the runs' lengths.

    With `size`, which `jit` needs, there are that many, padded with the first and a length of 0.
    """
    op, axes = "unique_consecutive", () if axis is None else (axis,)
    values = known_values(op, "x", x) if size is None else lax.stop_gradient(checks.array(op, "x", x))
    out, *others = _first_of_runs(values, axes, None if size is None else padded_size(op, size))
    if size is None and values.size == 0 and axes:
        out, others = values, [(), ()]
    return _asked(op, [jnp.asarray(out), *others], dtype, return_inverse=return_inverse, return_counts=return_counts)


def _runs_on_host(x: np.ndarray, axis: Sequence[int], dtype: int, **_: Any) -> tuple[np.ndarray, ...]:
    out, *others = _first_of_runs(x, axis)
    return out, *(y.astype(np.int32 if dtype == 2 else np.int64) for y in others)


@op(
    "unique_consecutive",
    outputs="Out Index Counts",
    history=[Added("axis", "return_inverse", "return_counts")],
    traits=[SizedByValues(), OnHost(_runs_on_host)],
)
def _unique_consecutive(
    x: Array, return_inverse: bool = False, return_counts: bool = False, axis: Sequence[int] = (), dtype: int = 5
) -> tuple[Array, ...]:
    return tuple(map(jnp.asarray, _runs_on_host(known_values("unique_consecutive", "X", x), axis, dtype)))


def _bins(x: np.ndarray, minlength: int) -> int:
    op = "bincount"
    if x.min(initial=0) < 0:
        raise ValueError(message(op, "x", "not be negative", x.min()))
    return new_shape(
        op,
        max(int(x.max(initial=-1)) + 1, checks.at_least(op, "minlength", as_count(minlength, truncate=True), 0)),
        "x and minlength",
    )[0]


def _sum_dtype(weights: Any) -> Any:
    return np.int64 if weights is None else np.float32 if weights.dtype == np.float32 else np.float64


def bincount(x: ArrayLike, weights: ArrayLike | None = None, minlength: int = 0, *, size: int | None = None) -> Array:
    """How often each integer from 0 on occurs in the vector `x`, or the sum of its `weights`.

    With `size`, which `jit` needs, there are that many counts, and other values are left out.

    >>> jaxops.bincount(jnp.array([2, 0, 2])).tolist()
    [1, 0, 2]
    """
    op = "bincount"
    values = checks.integer_array(op, "x", checks.of_rank(op, "x", x, 1))
    size = _bins(known_values(op, "x", x), minlength) if size is None else padded_size(op, size)
    if weights is not None:
        weights = checks.array(op, "weights", weights)
        require_shape(op, "weights", f"have the shape of x, {values.shape}", weights.shape, values.shape)
    return _tallied(values, (values >= 0) & (values < size), weights, size, index_dtype(values, _sum_dtype(weights)))


def _tallied(bins: Array, counted: Array, weights: Array | None, size: int, dtype: Any) -> Array:
    amounts = jnp.ones((), dtype) if weights is None else weights.astype(dtype)
    return jnp.zeros(size + 1, dtype).at[jnp.where(counted, bins.astype(int), size)].add(amounts)[:size]


def _bincount_on_host(x: np.ndarray, weights: np.ndarray | None, minlength: int) -> np.ndarray:
    return np.bincount(x, weights, _bins(x, minlength)).astype(_sum_dtype(weights))


@op("bincount", pir=Pir(operands="x weights minlength"), traits=[SizedByValues(), OnHost(_bincount_on_host)])
def _bincount(x: Integers, weights: Array | None = None, minlength: int = 0) -> Array:
    return bincount(x, weights, minlength)


def histogram(
    input: ArrayLike,
    bins: int = 100,
    min: Real = 0.0,
    max: Real = 0.0,
    weight: ArrayLike | None = None,
    density: bool = False,
) -> Array:
    """How many elements, or how much `weight`, fall in each of `bins` equal bins from `min` to `max`.

    Equal bounds stand for the smallest and largest element. With `density` the result integrates to one.

    >>> jaxops.histogram(jnp.array([1, 2, 1]), bins=4, min=0, max=3).tolist()
    [0, 2, 1, 0]
    """
    op = "histogram"
    x, bins = (
        lax.stop_gradient(checks.array(op, "input", input)),
        new_shape(op, checks.at_least(op, "bins", bins, 1), "bins")[0],
    )
    min, max = numbers.real(op, "min", min), numbers.real(op, "max", max)
    if not numbers.is_traced(min, max) and not -np.inf < min <= max < np.inf:
        raise ValueError(message(op, "min and max", "be finite and in order", (min, max)))
    if weight is not None:
        weight = lax.stop_gradient(checks.array(op, "weight", weight))
        require_shape(op, "weight", f"have the shape of input, {x.shape}", weight.shape, x.shape)
    x = x if x.itemsize >= 4 else x.astype(np.int32 if x.dtype.kind in "iub" else np.float32)
    low, high = (
        checks.scalar(op, "min and max", bound if numbers.is_traced(bound) else np.float32(bound), x.dtype)
        for bound in (min, max)
    )
    if x.size != 0:
        low, high = jnp.where(low == high, jnp.nanmin(x), low), jnp.where(low == high, jnp.nanmax(x), high)
    margin = (low == high).astype(x.dtype)
    low, high = low - margin, high + margin
    with jax.enable_x64(True):  # for integers, the product may pass 2**31
        wide = np.int64 if x.dtype.kind in "iu" else x.dtype
        offsets, span = (v.astype(wide) - low.astype(wide) for v in (x, high))
        divide = lax.div if x.dtype.kind in "iu" else exact_quotient  # a last digit decides a value on a bin's edge
        found = divide(offsets * bins, span).astype(x.dtype)
        width = span.astype(np.float32) / bins
    density = checks.flag(op, "density", density)
    dtype = int if weight is None and not density else np.float32
    counts = _tallied(jnp.minimum(found, bins - 1), (x >= low) & (x <= high), weight, bins, dtype)
    return counts / (counts.sum() * width) if density and x.size != 0 else counts


@op("histogram", history=[Added("Weight", "density")])
def _histogram(
    x: Array, weight: Array | None = None, bins: int = 100, min: float = 0.0, max: float = 0.0, density: bool = False
) -> Array:
    return histogram(x, bins, min, max, weight, density)
