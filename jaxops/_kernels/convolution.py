"""The ways to convolve over any number of axes, and the rules that choose one. Arguments are already checked."""

import functools
import itertools
import math
import operator
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxops._base.compiled import compiled
from jaxops._base.sizes import is_static
from jaxops._base.windows import Padding, Sizes, spatial_axes, spread

_MOST_TAPS = 13 * 13  # the depthwise spelling compiles one term for each


def _layouts(rank: int, channels_last: bool) -> lax.ConvDimensionNumbers:
    image = (0, rank + 1 if channels_last else 1, *spatial_axes(rank, channels_last))
    return lax.ConvDimensionNumbers(image, tuple(range(rank + 2)), image)


@compiled
def convolve(
    x: Array, weight: Array, *, stride: Sizes, pads: Padding, dilation: Sizes, groups: int, channels_last: bool
) -> Array:
    """`weight` has the shape (out, in / groups, *kernel)."""
    rank = len(stride)
    axes, channel = spatial_axes(rank, channels_last), rank + 1 if channels_last else 1
    if not is_static(sum(pads, ())):  # a convolution's own padding cannot be symbolic
        x, pads = jnp.pad(x, spread(pads, axes, (0, 0), x.ndim)), ((0, 0),) * rank

    def general(x: Array, weight: Array) -> Array:
        return lax.conv_general_dilated(x, weight, stride, pads, None, dilation, _layouts(rank, channels_last), groups)

    def depthwise(x: Array, weight: Array) -> Array:
        """XLA's grouped convolution is very slow on CPU, and shifted multiply-adds fuse into one pass."""
        wide = jnp.promote_types(x.dtype, jnp.float32)
        if weight.shape[0] != groups:
            x = jnp.repeat(x, weight.shape[0] // groups, channel)
        taps = weight.astype(wide).reshape(weight.shape[0], -1).T
        views = _shifted(x.astype(wide), axes, weight.shape[2:], stride, pads, dilation)
        terms = (view * tap.reshape(spread([-1], (channel,), 1, x.ndim)) for view, tap in zip(views, taps))
        return functools.reduce(operator.add, terms).astype(x.dtype)

    if (
        groups > 1
        and is_static(weight.shape)
        and weight.shape[1] == 1
        and 0 < math.prod(weight.shape[2:]) <= _MOST_TAPS
    ):
        # Without the checkpoint, the backward pass would keep a shifted copy of `x` for every tap.
        return lax.platform_dependent(x, weight, cpu=jax.checkpoint(depthwise), default=general)
    return general(x, weight)


def _shifted(x: Array, axes: Sizes, kernel: Any, stride: Sizes, pads: Padding, dilation: Sizes) -> Iterator[Array]:
    """For each tap of a kernel, in row order, the pixels that it meets."""
    padded = jnp.pad(x, spread(pads, axes, (0, 0), x.ndim))
    for taps in itertools.product(*map(range, kernel)):
        starts = spread([tap * d for tap, d in zip(taps, dilation)], axes, 0, x.ndim)
        margins = spread([(k - 1 - tap) * d for k, tap, d in zip(kernel, taps, dilation)], axes, 0, x.ndim)
        limits = [size - margin for size, margin in zip(padded.shape, margins)]
        yield lax.slice(padded, starts, limits, spread(stride, axes, 1, x.ndim))


@compiled
def convolve_transposed(
    x: Array, weight: Array, *, stride: Sizes, margins: Padding, dilation: Sizes, groups: int, channels_last: bool
) -> Array:
    """`weight` has the shape (in, out / groups, *kernel). `margins` pad `x` once the stride has spread it."""
    inputs, outputs, *kernel = weight.shape
    rank = len(stride)
    axes, ones = spatial_axes(rank, channels_last), (1,) * rank
    if (tuple(kernel), margins, dilation, groups) == (stride, tuple((k - 1, k - 1) for k in kernel), ones, 1):
        # The usual upsampling layer. No two pixels overlap, so it is one product, with no zeros multiplied.
        pixels, taps = "DHW"[:rank], "zyx"[:rank]
        image = f"N{pixels}C" if channels_last else f"NC{pixels}"
        blocks = jnp.einsum(f"{image},CO{taps}->N{''.join(map(operator.add, pixels, taps))}O", x, weight)
        out = blocks.reshape(x.shape[0], *(x.shape[axis] * k for axis, k in zip(axes, kernel)), outputs)
        return out if channels_last else jnp.moveaxis(out, -1, 1)
    grouped = weight.reshape(groups, inputs // groups, outputs, *kernel).swapaxes(1, 2)
    filters = jnp.flip(grouped.reshape(groups * outputs, inputs // groups, *kernel), range(2, rank + 2))
    if not is_static(sum(margins, ())):  # a convolution takes no symbolic padding
        sides = [(*margin, s - 1) for margin, s in zip(margins, stride)]
        x = lax.pad(x, x.dtype.type(0), spread(sides, axes, (0, 0, 0), x.ndim))
        margins, stride = ((0, 0),) * rank, ones
    return lax.conv_general_dilated(x, filters, ones, margins, stride, dilation, _layouts(rank, channels_last), groups)
