"""The ways to convolve, and the rules that choose one. Arguments are already checked."""

import functools
import itertools
import operator
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxops._base.compiled import compiled
from jaxops._base.sizes import is_static
from jaxops._base.windows import Padding, Pair, image_axes, spread

_MOST_TAPS = 13 * 13  # the depthwise spelling compiles one term for each


@compiled
def convolve(
    x: Array, weight: Array, *, stride: Pair, pads: Padding, dilation: Pair, groups: int, data_format: str
) -> Array:
    if not is_static(pads[0] + pads[1]):  # a convolution's own padding cannot be symbolic
        x, pads = jnp.pad(x, spread(pads, image_axes("conv2d", data_format), (0, 0))), ((0, 0), (0, 0))

    def general(x: Array, weight: Array) -> Array:
        layouts = (data_format, "OIHW", data_format)
        return lax.conv_general_dilated(x, weight, stride, pads, None, dilation, layouts, groups)

    def depthwise(x: Array, weight: Array) -> Array:
        """XLA's grouped convolution is very slow on CPU, and shifted multiply-adds fuse into one pass."""
        channel, wide = data_format.index("C"), jnp.promote_types(x.dtype, jnp.float32)
        if weight.shape[0] != groups:
            x = jnp.repeat(x, weight.shape[0] // groups, channel)
        taps = weight.astype(wide).reshape(weight.shape[0], -1).T
        views = _shifted(x.astype(wide), image_axes("conv2d", data_format), weight.shape[2:], stride, pads, dilation)
        terms = (view * tap.reshape(spread([-1], (channel,), 1)) for view, tap in zip(views, taps))
        return functools.reduce(operator.add, terms).astype(x.dtype)

    if groups > 1 and is_static(weight.shape) and weight.shape[1] == 1 and 0 < weight[0].size <= _MOST_TAPS:
        # Without the checkpoint, the backward pass would keep a shifted copy of `x` for every tap.
        return lax.platform_dependent(x, weight, cpu=jax.checkpoint(depthwise), default=general)
    return general(x, weight)


def _shifted(x: Array, axes: Pair, kernel: Any, stride: Pair, pads: Padding, dilation: Pair) -> Iterator[Array]:
    """For each tap of a kernel, in row order, the pixels that it meets."""
    padded = jnp.pad(x, spread(pads, axes, (0, 0)))
    for taps in itertools.product(*map(range, kernel)):
        starts = spread([tap * d for tap, d in zip(taps, dilation)], axes, 0)
        margins = spread([(k - 1 - tap) * d for k, tap, d in zip(kernel, taps, dilation)], axes, 0)
        limits = [size - margin for size, margin in zip(padded.shape, margins)]
        yield lax.slice(padded, starts, limits, spread(stride, axes, 1))


@compiled
def convolve_transposed(
    x: Array, weight: Array, *, stride: Pair, margins: Padding, dilation: Pair, groups: int, data_format: str
) -> Array:
    inputs, outputs, *kernel = weight.shape
    if (tuple(kernel), margins, dilation, groups) == (
        stride,
        tuple((k - 1, k - 1) for k in kernel),
        (1, 1),
        1,
    ):
        # The usual upsampling layer. No two pixels overlap, so it is one product, with no zeros multiplied.
        blocks = jnp.einsum(f"{data_format},COyx->NHyWxO", x, weight)
        out = blocks.reshape(x.shape[0], blocks.shape[1] * kernel[0], blocks.shape[3] * kernel[1], outputs)
        return jnp.moveaxis(out, 3, data_format.index("C"))
    grouped = weight.reshape(groups, inputs // groups, outputs, *kernel).swapaxes(1, 2)
    filters = jnp.flip(grouped.reshape(groups * outputs, inputs // groups, *kernel), (2, 3))
    layouts = (data_format, "OIHW", data_format)
    if not is_static(kernel):  # a convolution takes no symbolic padding
        sides = dict(zip("HW", ((*margin, s - 1) for margin, s in zip(margins, stride))))
        x = lax.pad(x, x.dtype.type(0), [sides.get(name, (0, 0, 0)) for name in data_format])
        margins, stride = ((0, 0), (0, 0)), (1, 1)
    return lax.conv_general_dilated(x, filters, (1, 1), margins, stride, dilation, layouts, groups)
