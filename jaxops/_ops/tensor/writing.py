"""Combines values into an array at checked indices. Of several writes to one position the last wins."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._base.compiled import compiled
from jaxops._base.plain import is_plain
from jaxops._base.precision import in_float32
from jaxops._ops.shared.host import (
    namespace,
)

Key = tuple[Any, ...]


def put(x: Any, key: Key, values: Array, reduce: str, include_self: bool = True) -> Array:
    """`x` with `values`, of the shape of `x[key]`, combined into it. `key` has an array for each leading axis."""
    values = values.astype(x.dtype)
    if 0 in values.shape or 0 in x.shape:
        return x
    if namespace(x) is jnp:
        return _put_on_device(x, key, values, reduce=reduce, include_self=include_self)
    x = x.copy()
    if reduce == "assign" or not include_self:
        x[key] = values if reduce == "assign" else 0
    if reduce == "add":
        np.add.at(x, key, values)
    return x


@compiled
def _put_on_device(x: Array, key: Key, values: Array, *, reduce: str, include_self: bool) -> Array:
    if x.dtype == bool:  # XLA cannot add booleans
        return _put_on_device(x.astype(int), key, values.astype(int), reduce=reduce, include_self=include_self) != 0
    key = tuple(jnp.broadcast_arrays(*key))
    if reduce == "assign":
        return (_last_writes if is_plain() else _assigned)(x, key, values)
    return _combined(x, key, values, reduce, include_self)


@in_float32
def _combined(x: Array, key: Key, values: Array, reduce: str, include_self: bool) -> Array:
    x = x if include_self else _cleared(x, key, reduce)
    if reduce in ("amin", "amax"):
        return (x.at[key].min if reduce == "amin" else x.at[key].max)(values, mode="drop")
    if reduce in ("mul", "multiply"):
        return x * _products(jnp.ones_like(x), key, values)
    total = x.at[key].add(values, mode="drop")
    if reduce != "mean":
        return total
    counts = jnp.full(x.shape[: len(key)], int(include_self)).at[key].add(1, mode="drop")
    counts = _widened(jnp.maximum(counts, 1), x.ndim).astype(x.dtype)
    return total // counts if x.dtype.kind in "iu" else total / counts


def _widened(x: Array, rank: int) -> Array:
    return jnp.expand_dims(x, range(x.ndim, rank))


def _cleared(x: Array, key: Key, reduce: str) -> Array:
    """By a mask, which has a cheaper derivative than a write at indices that may repeat."""
    written = jnp.zeros(x.shape[: len(key)], np.int32).at[key].set(1, mode="drop") > 0
    return jnp.where(_widened(written, x.ndim), _neutral(reduce, x.dtype), x)


def _last_writes(x: Array, key: Key, values: Array) -> Array:
    """An assignment as a sum onto zeros, which does not depend on the order of the writes."""
    turn = jnp.arange(key[0].size).reshape(key[0].shape)
    last = jnp.zeros(x.shape[: len(key)], turn.dtype).at[key].max(turn, mode="drop")
    values = jnp.where(_widened(last[key] == turn, values.ndim), values, jnp.zeros((), x.dtype))
    return _cleared(x, key, "add").at[key].add(values, mode="drop")


@jax.custom_jvp
def _assigned(x: Array, key: Key, values: Array) -> Array:
    """XLA's CPU kernel writes in order by itself."""
    return lax.platform_dependent(
        x, key, values, cpu=lambda x, key, values: x.at[key].set(values, mode="drop"), default=_last_writes
    )


@_assigned.defjvp
def _assigned_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    if tangents[0].dtype == jax.dtypes.float0:
        return _assigned(*primals), tangents[0]
    return _assigned(*primals), _last_writes(tangents[0], primals[1], tangents[2])


def _neutral(reduce: str, dtype: np.dtype) -> np.ndarray:
    if reduce not in ("amin", "amax"):
        return np.array(reduce in ("mul", "multiply"), dtype)
    low, high = (np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype.kind in "iu" else (-np.inf, np.inf)
    return np.array(high if reduce == "amin" else low, dtype)


@jax.custom_jvp
def _products(ones: Array, key: Key, values: Array) -> Array:
    """JAX has no derivative for this where indices repeat."""
    return ones.at[key].multiply(values, mode="drop")


@_products.defjvp
def _products_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    ones, key, values = primals
    nonzero = jnp.where(values == 0, 1, values)
    zeros = (values == 0).astype(int)
    other_zeros = jnp.zeros(ones.shape, int).at[key].add(zeros, mode="drop")[key] - zeros
    others = jnp.where(other_zeros > 0, 0, _products(ones, key, nonzero)[key] / nonzero)
    return _products(*primals), jnp.zeros_like(ones).at[key].add(others * tangents[2], mode="drop")
