"""Gathers along one axis, with their gradients.

XLA's CPU compiler moves the gathered axis to the front of memory, which costs two transposes. So there the axes up to
that one are merged, and the gather takes whole rows of what is left.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._base.sizes import Shape
from jaxops._kernels.own_call import in_own_call
from jaxops._kernels.tuned import tuned_linear

_LEAST_ELEMENTS = 2**14


def taken(x: Array, index: Array, axis: int) -> Array:
    """`jnp.take`. The indices are clipped to the axis."""
    plain = functools.partial(jnp.take, axis=axis, mode="clip")
    if axis == 0:
        return plain(x, index)
    shape, lengths = x.shape, index.shape

    def places(batch: Shape, index: Array) -> Array:
        index = index.reshape(*index.shape[: len(batch)], *[1] * axis, *lengths)
        return _flat_places((*batch, *shape[:axis]), shape[axis], index)

    return _by_rows(plain, places, shape, axis, x, index)


def taken_along(x: Array, index: Array, axis: int) -> Array:
    """`jnp.take_along_axis` of arrays whose other sizes agree. The indices are clipped to the axis."""
    plain = functools.partial(jnp.take_along_axis, axis=axis, mode="clip")
    shape = x.shape

    def places(batch: Shape, index: Array) -> Array:
        inner = math.prod(shape[axis + 1 :])
        rows = _flat_places((*batch, *shape[:axis]), shape[axis], index)
        return rows * inner + lax.iota(np.int32, inner).reshape(shape[axis + 1 :])

    return _by_rows(plain, places, shape, x.ndim - 1, x, index)


def weighted_sum(x: Array, axis: int, pixels: Sequence[np.ndarray], weights: Sequence[np.ndarray]) -> Array | None:
    """For an `OnCpu`: the sum of `x` at each of `pixels` times its `weights`. `axis` counts from the end."""
    if not _suits(x.size * len(pixels[0]) // x.shape[axis]) or not _suits(x.size):
        return None
    leading, inner = x.shape[:axis], x.shape[axis:][1:]

    def mix(x: Array) -> Array:
        rows = x.reshape(-1, *inner)
        places = (_flat_places(leading, x.shape[axis], some.reshape(*[1] * len(leading), -1)) for some in pixels)
        return sum(_rows(rows, at) * w.reshape(-1, *[1] * len(inner)) for at, w in zip(places, weights))  # type: ignore

    return in_own_call(mix, x)


def _suits(size: int) -> bool:
    return _LEAST_ELEMENTS <= size < 2**31


def _flat_places(leading: Shape, size: int, index: Any) -> Array:
    """`index` starts with an axis for each of `leading`."""
    starts = size * lax.iota(np.int32, math.prod(leading)).reshape(*leading, *[1] * (index.ndim - len(leading)))
    return starts + jnp.clip(index, 0, size - 1).astype(np.int32)


def _rows(x: Array, places: Array) -> Array:
    return x.at[places].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _by_rows(plain: Any, places: Callable[..., Array], shape: Shape, last: int, x: Array, index: Array) -> Array:
    """`places(batch, index)` gives rows of `x`, once its axes up to `last` are merged."""
    rank = index.ndim

    def forward(x: Array, index: Array) -> Array | None:
        if not _suits(x.size):
            return None
        return _rows(x.reshape(-1, *shape[last + 1 :]), places(x.shape[: index.ndim - rank], index))

    def backward(y: Array, index: Array) -> Array | None:
        like = jax.ShapeDtypeStruct((*y.shape[: index.ndim - rank], *shape), y.dtype)
        return jax.linear_transpose(lambda x: forward(x, index), like)(y)[0] if _suits(like.size) else None

    return tuned_linear(plain, forward, backward, x, index)


def or_filled(values: Array, is_inside: Array) -> Array:
    """As JAX's gathers fill the values of an index that is out of bounds."""
    kind = values.dtype.kind
    fill = True if kind == "b" else jnp.iinfo(values.dtype).min if kind == "i" else np.nan
    return jnp.where(is_inside, values, np.array(jnp.iinfo(values.dtype).max if kind == "u" else fill, values.dtype))
