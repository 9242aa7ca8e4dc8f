"""The ops that the padding pass inserts. A padded array has `count` real entries along `axis`, and then padding."""

import functools
import math
from collections.abc import Sequence
from typing import Any, Literal

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.core import max_dim

from jaxops._base import checks
from jaxops._base.declare import op
from jaxops._base.precision import gradient_in_float32, is_half
from jaxops._base.traits import OnHost, ReadsShape
from jaxops._ops.shared.host import as_host_array


def _nearest(value: float, dtype: np.dtype) -> np.ndarray:
    """For integers, NaN and the infinities are the extremes."""
    if dtype.kind == "b":
        return np.array(value > 0)
    if dtype.kind in "iu" and not math.isfinite(value):
        return np.array(np.iinfo(dtype).min if value < 0 else np.iinfo(dtype).max, dtype)
    return np.array(value).astype(dtype)


@op("_fill_padding", pir=None)
def _fill_padding(x: Array, count: Array, axis: int, value: float, widens: bool = False) -> Array:
    """`x` with `value` as its padding, which then has no gradient. If it `widens`, half precision becomes float32."""
    x = x.astype(np.float32) if widens and is_half(x) else x
    is_real = lax.broadcasted_iota(np.int32, x.shape, checks.axis("padding", "axis", axis, x.ndim)) < count.reshape(())
    return jnp.where(is_real, x, _nearest(value, x.dtype))


@op("_unless_empty", pir=None)
def _unless_empty(x: Array, count: Array) -> Array:
    """An operand beside a padded one. With no real entry it gets no gradient, even where it is a divisor of 0."""
    return jnp.where(count.reshape(()) > 0, x, _nearest(1, x.dtype))


@op("_mean_of_real", pir=None)
def _mean_of_real(mean: Array, x: Array, count: Array, axis: int) -> Array:
    """From the `mean` that counted the padding of `x` as zeros."""
    share = jnp.asarray(x.shape[axis], mean.dtype) / count.reshape(()).astype(mean.dtype)
    return (mean * share).astype(x.dtype)


@op("_aligned", outputs="Out* Count", pir=None)
def _aligned(x: Sequence[Array], count: Sequence[Array], axes: Sequence[int]) -> tuple[list[Array], Array]:
    """With one capacity and one count. A count of 1 broadcasts. Where others differ, Paddle raises: they give NaN."""
    capacity = functools.reduce(max_dim, (part.shape[axis] for part, axis in zip(x, axes)))
    counts = jnp.stack([own.reshape(()).astype(np.int32) for own in count])
    common = jnp.where(counts.min() == 0, 0, counts.max())
    aligned = []
    for part, own, axis in zip(x, counts, axes):
        part = jnp.pad(part, [(0, capacity - size if a == axis else 0) for a, size in enumerate(part.shape)])
        if capacity != 0:
            part = gradient_in_float32(jnp.where)(own == 1, lax.slice_in_dim(part, 0, 1, axis=axis), part)
        aligned.append(jnp.where((own == 1) | (own == common), part, _nearest(math.nan, part.dtype)))
    return aligned, common


@op("_joined", outputs="Out Count", pir=None)
def _joined(joined: Array, x: Sequence[Array], count: Sequence[Array], axis: int) -> tuple[Array, Array]:
    """The concatenation `joined` of `x`, with each part moved up over the padding before it."""
    total = jnp.zeros((), np.int32)
    for part, own in zip(x, count):
        joined = lax.dynamic_update_slice_in_dim(joined, jnp.atleast_1d(part).astype(joined.dtype), total, axis)
        total += own.reshape(()).astype(np.int32)
    return joined, total


@op("_reshaped_rows", outputs="Out Count", pir=None)
def _reshaped_rows(reshaped: Array, x: Array, count: Array, old_axis: int, axis: int) -> tuple[Array, Array]:
    """`x` in the shape of `reshaped`, with its real elements in order, and its padding at the end of `axis`."""
    count = count.reshape(()).astype(np.int32)
    if 0 in x.shape:
        return reshaped, count * 0
    old_outer, old_inner = math.prod(x.shape[:old_axis]), math.prod(x.shape[old_axis + 1 :])
    outer, inner = math.prod(reshaped.shape[:axis]), math.prod(reshaped.shape[axis + 1 :])
    new_count = count * (old_outer * old_inner) // (outer * inner)
    if outer == old_outer:  # each run of real elements already starts where it should
        return reshaped, new_count
    position = jnp.arange(outer)[:, None] * (new_count * inner) + jnp.arange(reshaped.shape[axis] * inner)[None]
    run, within = jnp.divmod(position, jnp.maximum(count * old_inner, 1))
    return x.reshape(old_outer, -1).at[run, within].get(mode="clip").reshape(reshaped.shape), new_count


def _from_start(index: Array, count: Array) -> Array:
    return jnp.where(index < 0, index + count.reshape(()).astype(index.dtype), index)


@op("_window", outputs="Out Count", pir=None)
def _window(x: Array, count: Array, start: Array | None, end: Array, axis: int) -> tuple[Array, Array]:
    """The real entries from `start` to `end`, which count from either end and are clamped, as a slice's bounds are."""
    count = count.reshape(()).astype(np.int32)

    def clamped(bound: Array) -> Array:
        return jnp.clip(_from_start(bound.reshape(()).astype(int), count), 0, count).astype(np.int32)

    if start is None:
        return x, clamped(end)
    first = clamped(start)
    moved = lax.dynamic_slice_in_dim(jnp.concatenate([x, jnp.zeros_like(x)], axis), first, x.shape[axis], axis)
    return moved, jnp.maximum(clamped(end) - first, 0)


@op("_index_from_start", pir=None)
def _index_from_start(x: Array, count: Array, column: int = -1) -> Array:
    """Indices into a padded axis, of which none is negative. Of coordinates, it changes only that `column`."""
    return _from_start(x, count) if column < 0 else x.at[..., column].set(_from_start(x[..., column], count))


def _capacity_on_host(x: Any, axes: Sequence[int], is_scalar: bool) -> np.ndarray:
    return as_host_array(x.shape[axes[0]] if is_scalar else [x.shape[axis] for axis in axes])


@op("_capacity", pir=None, traits=[ReadsShape(("X",)), OnHost(_capacity_on_host)])
def _capacity(x: Array, axes: Sequence[int], is_scalar: bool = True) -> Array:
    """The sizes of these axes, padding included."""
    return jnp.array(x.shape[axes[0]] if is_scalar else [x.shape[axis] for axis in axes], int)


@op("_measured", pir=None)
def _measured(x: Array, count: Array, axis: int, quantity: Literal["shape", "size", "is_empty"]) -> Array:
    sizes = jnp.array(x.shape, np.int32).at[axis].set(count.reshape(()).astype(np.int32))
    return sizes if quantity == "shape" else sizes.prod() if quantity == "size" else sizes.min() == 0
