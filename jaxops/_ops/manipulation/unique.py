"""Ops that find distinct values."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Literal, overload

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike, DTypeLike

from jaxops._base import checks, dtypes
from jaxops._base.checks import describe, value_error
from jaxops._base.declare import Added, op
from jaxops._base.dtypes import host_dtype_of
from jaxops._base.traits import OnHost, SizedByValues
from jaxops._kernels import ordering, scans
from jaxops._ops.search.selecting import known_values, padded_size
from jaxops._ops.shared.host import namespace


def _entries(op: str, x: Any, axis: Sequence[int]) -> tuple[Any, int]:
    """What is compared: the entries along the one axis in `axis`, or with none the elements."""
    return (x, checks.axis(op, "axis", axis, x.ndim)) if len(axis) else (x.ravel(), 0)


def _index_dtype(op: str, dtype: Any) -> np.dtype:
    if dtypes.from_argument(op, dtype).name not in ("int32", "int64"):
        raise value_error(op, "dtype", "be int32 or int64", describe(dtype))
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
