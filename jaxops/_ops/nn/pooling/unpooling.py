"""The partial inverse of max pooling."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Literal

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxops._base import checks
from jaxops._base.checks import Ints, value_error
from jaxops._base.compiled import compiled
from jaxops._base.declare import Integers, Pir, op
from jaxops._base.sharding import scattered_by_rows
from jaxops._base.sizes import require_at_least, require_shape
from jaxops._base.traits import OutputShape, Rows
from jaxops._base.windows import FORMATS, Sizes, per_axis
from jaxops._ops.manipulation.gathering import indices as checked_indices
from jaxops._ops.shared.tangents import with_tangent_of


def _unpooled(
    rank: int, x: Any, indices: Any, kernel_size: Any, stride: Any, padding: Any, data_format: str, output_size: Any
) -> Array:
    name = f"max_unpool{rank}d"
    x = checks.floating(name, "x", x, rank + 2)
    checks.choice(name, "data_format", data_format, FORMATS[rank][:1])
    kernel, pads = per_axis(name, "kernel_size", kernel_size, rank), per_axis(name, "padding", padding, rank, 0)
    stride = kernel if stride is None else per_axis(name, "stride", stride, rank)
    size = natural = _natural_size(x, kernel, stride, pads)
    if output_size is not None:
        size = checks.integers(name, "output_size", output_size, symbolic=True)
        rule = f"be {rank} or {rank + 2} sizes that end within a stride of {natural}"
        if len(size) not in (rank, rank + 2):
            raise value_error(name, "output_size", rule, size)
        size = size[-rank:]
        for wanted, usual, s in zip(size, natural, stride):
            require_at_least(name, "output_size", rule, size, wanted, usual - s + 1)
            require_at_least(name, "output_size", rule, size, usual + s - 1, wanted)
    for length in size:
        require_at_least(name, "padding", "leave an output", padding, length, int(0 not in x.shape))
    positions = checked_indices(name, "indices", indices, math.prod(size), negative=False)
    require_shape(name, "indices", f"have the shape of x, {x.shape}", positions.shape, x.shape)
    return _max_unpool(x, positions, size=size)


def _natural_size(x: Any, kernel: Sequence[int], stride: Sequence[int], pads: Sequence[int]) -> Sizes:
    return tuple((n - 1) * s + k - 2 * p for n, s, k, p in zip(x.shape[2:], stride, kernel, pads))


@compiled
def _max_unpool(x: Array, positions: Array, *, size: Sizes) -> Array:
    if 0 in x.shape:
        return jnp.zeros((*x.shape[:2], *size), x.dtype)
    images, pixels = math.prod(x.shape[:2]), math.prod(x.shape[2:])
    values, positions = (part.reshape(images, pixels) for part in (x, positions))
    key, shape = (jnp.arange(images)[:, None], positions), (images, math.prod(size))
    # Overlapping windows can repeat a position. In Paddle the last value stays, and every one has a gradient.
    turns = lax.broadcasted_iota(int, values.shape, 1)
    last = scattered_by_rows(lambda out, at, new: out.at[at].max(new), jnp.full(shape, -1), key, turns)
    kept = jnp.where(last < 0, 0, jnp.take_along_axis(lax.stop_gradient(values), last, 1))
    summed = scattered_by_rows(lambda out, at, new: out.at[at].add(new), jnp.zeros(shape, x.dtype), key, values)
    return with_tangent_of(summed, kept, 1).reshape(*x.shape[:2], *size)


def max_unpool1d(
    x: ArrayLike,
    indices: ArrayLike,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    data_format: str = "NCL",
    output_size: Ints | None = None,
) -> Array:
    """`max_unpool2d` for the mask of `max_pool1d`."""
    return _unpooled(1, x, indices, kernel_size, stride, padding, data_format, output_size)


def max_unpool2d(
    x: ArrayLike,
    indices: ArrayLike,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    data_format: str = "NCHW",
    output_size: Ints | None = None,
) -> Array:
    """Put each value of `x` at its position from `max_pool2d`'s mask, in an image of zeros.

    Args:
        x: Pooled images of shape `(N, C, H, W)`.
        indices: The positions that `max_pool2d` gave, in the same shape.
        kernel_size: The pooling's window.
        stride: The pooling's stride. It defaults to `kernel_size`.
        padding: The pooling's padding.
        data_format: "NCHW".
        output_size: The height and width of the result, where the pooling dropped some pixels.

    Returns:
        Images of shape `(N, C, H_out, W_out)`, where by default `H_out = (H - 1) * stride - 2 * padding + kernel
        height`, and `W_out` likewise.

    >>> jaxops.nn.max_unpool2d(jnp.full((1, 1, 1, 1), 7.0), jnp.full((1, 1, 1, 1), 2), 2).tolist()
    [[[[0.0, 0.0], [7.0, 0.0]]]]
    """
    return _unpooled(2, x, indices, kernel_size, stride, padding, data_format, output_size)


def max_unpool3d(
    x: ArrayLike,
    indices: ArrayLike,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    data_format: str = "NCDHW",
    output_size: Ints | None = None,
) -> Array:
    """`max_unpool2d` for the mask of `max_pool3d`."""
    return _unpooled(3, x, indices, kernel_size, stride, padding, data_format, output_size)


_TRAITS = [
    Rows(("X", "Indices")),
    OutputShape(lambda x, ksize, strides, paddings, **_: (*x.shape[:2], *_natural_size(x, ksize, strides, paddings))),
]


@op("unpool", pir=Pir(operands="x indices output_size", renamed={"padding": "paddings"}), traits=_TRAITS)
def _unpool_op(
    x: Array,
    indices: Integers,
    *,
    unpooling_type: Literal["max"] = "max",
    ksize: Sequence[int],
    strides: Sequence[int] = (1, 1),
    paddings: Sequence[int] = (0, 0),
    data_format: Literal["NCHW"] = "NCHW",
    output_size: Sequence[int] = (0, 0),
) -> Array:
    return max_unpool2d(x, indices, ksize, strides, paddings, data_format, _given(output_size))


@op("unpool3d", ignored=["unpooling_type"], traits=_TRAITS)
def _unpool3d_op(
    x: Array,
    indices: Integers,
    ksize: Sequence[int],
    strides: Sequence[int] = (1, 1, 1),
    paddings: Sequence[int] = (0, 0, 0),
    output_size: Sequence[int] = (0, 0, 0),
    data_format: Literal["NCDHW"] = "NCDHW",
) -> Array:
    return max_unpool3d(x, indices, ksize, strides, paddings, data_format, _given(output_size))


def _given(output_size: Sequence[int]) -> Sequence[int] | None:
    return output_size if any(size != 0 for size in output_size) else None
