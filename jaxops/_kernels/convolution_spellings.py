"""Convolutions that are fast on CPU. Each takes channels-last images, and filters that its `pack` has laid out."""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxops._base.sizes import is_static
from jaxops._base.windows import Padding, Sizes, extents, spatial_axes, spread
from jaxops._kernels.workarounds import materialize

_FEW_PIXELS = 128  # up to here, a dense convolution is bound by reading its filters


class Geometry(NamedTuple):
    kernel: Sizes
    stride: Sizes
    dilation: Sizes
    groups: int


class ConvolutionSpelling(NamedTuple):
    pack: Callable[[Array, Geometry], Array]  # of filters of shape (out, in / groups, *kernel)
    run: Callable[[Array, Array, Geometry, Padding], Array]


def total(terms: Iterable[Array]) -> Array:
    return functools.reduce(lax.add, terms)


def zero_padded(x: Array, axes: Sizes, pads: Padding) -> Array:
    return lax.pad(x, x.dtype.type(0), spread([(*pad, 0) for pad in pads], axes, (0, 0, 0), x.ndim))


def shifted(x: Array, axes: Sizes, kernel: Sizes, stride: Sizes, dilation: Sizes) -> Iterator[Array]:
    """For each tap of a kernel, in row order, the pixels that it meets."""
    for taps in itertools.product(*map(range, kernel)):
        starts = spread([tap * d for tap, d in zip(taps, dilation)], axes, 0, x.ndim)
        margins = spread([(k - 1 - tap) * d for k, tap, d in zip(kernel, taps, dilation)], axes, 0, x.ndim)
        limits = [size - margin for size, margin in zip(x.shape, margins)]
        yield lax.slice(x, starts, limits, spread(stride, axes, 1, x.ndim))


def output_sizes(sizes: Sizes, window: Geometry, pads: Padding) -> Sizes:
    spans = extents(window.kernel, window.dilation)
    return tuple((n + sum(pad) - span) // s + 1 for n, pad, span, s in zip(sizes, pads, spans, window.stride))


def patches(x: Array, window: Geometry, pads: Padding) -> Array:
    """Each output pixel's inputs along the last axis, tap after tap. The spatial axes come just before that."""
    axes = tuple(range(x.ndim - 1 - len(pads), x.ndim - 1))
    x = zero_padded(x, axes, pads)
    for axis, size, stride, dilation in reversed(list(zip(axes, *window[:3]))):
        if size == stride and dilation == 1:  # the windows tile the axis
            count = x.shape[axis] // size
            x = lax.slice_in_dim(x, 0, count * size, axis=axis)
            x = jnp.moveaxis(x.reshape(*x.shape[:axis], count, size, *x.shape[axis + 1 :]), axis + 1, -2)
            x = lax.collapse(x, x.ndim - 2)
        else:
            views = shifted(materialize(x) if size > 1 else x, (axis,), (size,), (stride,), (dilation,))
            x = jnp.concatenate(list(views), -1)
    return x


def patches_by_channel(x: Array, window: Geometry, pads: Padding) -> Array:
    """In the order that filters have before any packing: channel after channel."""
    taps = patches(x, window, pads)
    return taps.reshape(*taps.shape[:-1], math.prod(window.kernel), x.shape[-1]).swapaxes(-1, -2).reshape(taps.shape)


def by_group(x: Array, groups: int) -> Array:
    """With a new first axis for the groups, and each one's channels last."""
    return jnp.moveaxis(x.reshape(*x.shape[:-1], groups, x.shape[-1] // groups), -2, 0)


def outer_sums(left: Array, right: Array, leading: int) -> Array:
    """For each position on the `leading` axes, the sum over pixels of the outer products of the last axes."""
    pixels, batch = tuple(range(leading, left.ndim - 1)), tuple(range(leading))
    if is_static(left.shape):  # a product of symbolic sizes may not be provably positive
        left, right, pixels = lax.collapse(left, leading, -1), lax.collapse(right, leading, -1), (leading,)
    return lax.dot_general(left, right, ((pixels, pixels), (batch, batch)))


def _taps_first(weight: Array, window: Geometry) -> Array:
    return weight.transpose(*range(2, weight.ndim), 1, 0)


def _dense(x: Array, filters: Array, window: Geometry, pads: Padding) -> Array:
    """One product with the patches where they are few or do not overlap. Otherwise XLA's convolution."""
    pixels = x.shape[0] * math.prod(output_sizes(x.shape[1:-1], window, pads))
    few = is_static([pixels]) and pixels <= _FEW_PIXELS and max(window.kernel) <= 3
    if few or max(window.kernel) == 1 or window.kernel == window.stride:
        return jnp.tensordot(patches(x, window, pads), filters.reshape(-1, filters.shape[-1]), 1)
    image = (0, x.ndim - 1, *spatial_axes(x.ndim - 2, True))
    layouts = lax.ConvDimensionNumbers(image, (x.ndim - 1, x.ndim - 2, *range(x.ndim - 2)), image)
    return lax.conv_general_dilated(x, filters, window.stride, pads, None, window.dilation, layouts)


def _unpacked(x: Array, filters: Array, window: Geometry, pads: Padding) -> Array:
    """Reorders the patches instead of the filters, for layers where those are the smaller."""
    return jnp.tensordot(patches_by_channel(x, window, pads), filters, (-1, 1))


def _thin(x: Array, filters: Array, window: Geometry, pads: Padding) -> Array:
    """For the few channels of a picture: each input value, times its row of the filters, in one pass."""
    axes = spatial_axes(x.ndim - 2, False)
    planes = materialize(zero_padded(jnp.moveaxis(x, -1, 1), axes, pads))[..., None]
    rows = jnp.moveaxis(filters, -2, 0).reshape(-1, *[1] * len(axes), 1, filters.shape[-1])
    taps = iter(lax.split(rows, [1] * len(rows)))
    return total(
        total(lax.mul(view, next(taps)) for view in shifted(plane, axes, *window[:3]))
        for plane in lax.split(planes, [1] * x.shape[-1], 1)
    ).squeeze(1)


def depthwise(x: Array, filters: Array, window: Geometry, pads: Padding, channels_last: bool = True) -> Array:
    """Shifted multiply-adds, which fuse into one pass."""
    axes, channel = spatial_axes(x.ndim - 2, channels_last), x.ndim - 1 if channels_last else 1
    if filters.shape[-1] != window.groups:
        x = jnp.repeat(x, filters.shape[-1] // window.groups, channel)
    rows = filters.reshape(-1, *spread(filters.shape[-1:], (channel,), 1, x.ndim)[1:])
    taps = lax.split(rows, [1] * len(rows))
    views = shifted(materialize(zero_padded(x, axes, pads)), axes, *window[:3])
    terms = [lax.mul(view, tap) for view, tap in zip(views, taps)]
    width = window.kernel[-1]  # a sum for each row keeps several additions in flight
    return total(total(terms[start : start + width]) for start in range(0, len(terms), width))


def late_taps(window: Geometry) -> int:
    return window.kernel[0] if window.stride[0] == 1 else 1


def _pack_groups(weight: Array, window: Geometry) -> Array:
    groups, late = window.groups, late_taps(window)
    blocks = weight.reshape(groups, weight.shape[0] // groups, weight.shape[1], late, -1)
    return blocks.transpose(0, 4, 2, 3, 1).reshape(groups, -1, late * blocks.shape[1])


def _grouped(x: Array, filters: Array, window: Geometry, pads: Padding) -> Array:
    """One product for each group, so that no value meets another group's.

    The taps along the first axis are added up after the product, where the stride allows. For 3x3 that moves three
    copies of the input and three of the output instead of nine of the input, and the product is three times as wide.
    """
    late = late_taps(window)
    early = window._replace(kernel=(window.kernel[0] // late, *window.kernel[1:]))
    products = jnp.einsum("g...i,gio->g...o", patches(by_group(x, window.groups), early, pads), filters)
    views = shifted(products, (2,), (late,), (1,), window.dilation[:1])
    size = filters.shape[-1] // late
    out = total(lax.slice_in_dim(view, n * size, (n + 1) * size, axis=-1) for n, view in enumerate(views))
    return jnp.moveaxis(out, 0, -2).reshape(*out.shape[1:-1], window.groups * size)


DENSE = ConvolutionSpelling(_taps_first, _dense)
UNPACKED = ConvolutionSpelling(lambda weight, _: lax.collapse(weight, 1), _unpacked)
THIN = ConvolutionSpelling(_taps_first, _thin)
DEPTHWISE = ConvolutionSpelling(_taps_first, depthwise)
GROUPED = ConvolutionSpelling(_pack_groups, _grouped)
