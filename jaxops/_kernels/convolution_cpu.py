"""Convolutions that are fast on CPU. Each takes channels-last images, and filters that its `pack` has laid out."""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._base.sizes import is_static
from jaxops._base.windows import Padding, Sizes, extents, spatial_axes, spread
from jaxops._kernels.workarounds import CONVOLVES_BY_ROWS, materialize, side_by_side

FEW_PIXELS = 128  # up to here, a dense convolution is bound by reading its filters
_MOST_PATCHES = 2048  # beyond, XLA's convolution repays laying the filters out for it
_TILE_FILTERS = 64  # that one thread of XLA's convolution takes
_LONG_ROW = 8192  # pixels times those filters, which two threads share


class Geometry(NamedTuple):
    kernel: Sizes
    stride: Sizes
    dilation: Sizes
    groups: int


class CpuConvolution(NamedTuple):
    pack: Callable[[Array, Geometry], Array]  # of filters of shape (out, in / groups, *kernel)
    run: Callable[..., Array]  # `run(x, window, pads, *filters)`
    is_batched: bool = False  # the filters are a batch of matrices, which `run` takes in any number of parts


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


def batched_product(x: Array, matrices: Array, leading: int, flat: bool) -> tuple[Array, list[Array]]:
    """The last axis of `x` times the matrix for its place on the `leading` axes, and the arrays that this stores.

    With `flat` they have the shapes in which XLA stores them, so that `side_by_side` computes nothing twice.
    """
    batch, rows = tuple(range(leading)), materialize(lax.collapse(x, leading, -1)) if flat else x
    products = lax.dot_general(rows, matrices, (((rows.ndim - 1,), (leading,)), (batch, batch)))
    return products.reshape(*x.shape[:-1], matrices.shape[-1]), [rows, products]


def _taps_first(weight: Array, window: Geometry) -> Array:
    return weight.transpose(*range(2, weight.ndim), 1, 0)


def _takes_patches(x: Array, window: Geometry, pads: Padding, most: int) -> bool:
    """Whether they are few, or do not overlap."""
    pixels = x.shape[0] * math.prod(output_sizes(x.shape[1:-1], window, pads))
    few = is_static([pixels]) and pixels <= most and max(window.kernel) <= 3
    return few or max(window.kernel) == 1 or window.kernel == window.stride


def _dense(x: Array, window: Geometry, pads: Padding, filters: Array) -> Array:
    """One product with the patches, or XLA's convolution."""
    if _takes_patches(x, window, pads, FEW_PIXELS):
        return jnp.tensordot(patches(x, window, pads), filters.reshape(-1, filters.shape[-1]), 1)
    if x.ndim == 5 and is_static(x.shape):
        return _by_planes(x, window, pads, filters)
    if x.ndim == 4 and CONVOLVES_BY_ROWS and is_static((*x.shape, *sum(pads, ()))):
        return _in_long_rows(x, window, pads, filters)
    return _by_xla(x, window, pads, filters)


def _by_xla(x: Array, window: Geometry, pads: Padding, filters: Array) -> Array:
    image = (0, x.ndim - 1, *spatial_axes(x.ndim - 2, True))
    layouts = lax.ConvDimensionNumbers(image, (x.ndim - 1, x.ndim - 2, *range(x.ndim - 2)), image)
    return lax.conv_general_dilated(x, filters, window.stride, pads, None, window.dilation, layouts)


def _by_planes(x: Array, window: Geometry, pads: Padding, filters: Array) -> Array:
    """XLA has no fast code for volumes. So the taps along the depth become channels of a batch of images."""
    depth, plane = (Geometry(window.kernel[at], window.stride[at], window.dilation[at], 1) for at in np.s_[:1, 1:])
    stacked = jnp.concatenate(list(shifted(zero_padded(x, (1,), pads[:1]), (1,), *depth[:3])), -1)
    out = _dense(lax.collapse(stacked, 0, 2), plane, pads[1:], lax.collapse(jnp.moveaxis(filters, 0, 2), 2, 4))
    return out.reshape(*stacked.shape[:2], *out.shape[1:])


def _in_long_rows(x: Array, window: Geometry, pads: Padding, filters: Array) -> Array:
    """With the images side by side, where one alone is too narrow for several threads.

    It always pads, since XLA would otherwise take a way that is half as fast.
    """
    (batch, height, width, channels), (rows, columns) = x.shape, output_sizes(x.shape[1:3], window, pads)
    has_threads = filters.shape[-1] % (2 * _TILE_FILTERS) == 0 and max(window.stride) == 1
    if batch == 1 or has_threads or columns * min(filters.shape[-1], _TILE_FILTERS) >= _LONG_ROW:
        return _by_xla(x, window, pads if any(map(any, pads)) else (pads[0], (0, 1)), filters)[:, :, :columns]
    pitch = -(-(width + sum(pads[1])) // window.stride[1])
    margins = pads[1][0], pitch * window.stride[1] - width - pads[1][0]
    joined = zero_padded(x.swapaxes(0, 1), (2,), (margins,)).reshape(1, height, -1, channels)
    out = _by_xla(joined, window, (pads[0], (0, extents(window.kernel, window.dilation)[1] - 1)), filters)
    return out.reshape(rows, batch, pitch, -1)[:, :, :columns].swapaxes(0, 1)


def _outputs_first(weight: Array, window: Geometry) -> Array:
    return lax.collapse(jnp.moveaxis(weight, 1, -1), 1)


def _wide(x: Array, window: Geometry, pads: Padding, filters: Array) -> Array:
    """For many filters on few pixels. XLA reads those in order if each is a row, and with a long stride otherwise."""
    if _takes_patches(x, window, pads, _MOST_PATCHES):
        return jnp.tensordot(patches(x, window, pads), filters, (-1, 1))
    return _dense(x, window, pads, filters.T.reshape(*window.kernel, x.shape[-1], -1))


def _unpacked(x: Array, window: Geometry, pads: Padding, filters: Array) -> Array:
    """Reorders the patches instead of the filters, for layers where those are the smaller."""
    return jnp.tensordot(patches_by_channel(x, window, pads), filters, (-1, 1))


def _thin(x: Array, window: Geometry, pads: Padding, filters: Array) -> Array:
    """For the few channels of a picture: each input value, times its row of the filters, in one pass."""
    axes = spatial_axes(x.ndim - 2, False)
    planes = materialize(zero_padded(jnp.moveaxis(x, -1, 1), axes, pads))[..., None]
    rows = jnp.moveaxis(filters, -2, 0).reshape(-1, *[1] * len(axes), 1, filters.shape[-1])
    taps = iter(lax.split(rows, [1] * len(rows)))
    return total(
        total(lax.mul(view, next(taps)) for view in shifted(plane, axes, *window[:3]))
        for plane in lax.split(planes, [1] * x.shape[-1], 1)
    ).squeeze(1)


def depthwise(x: Array, window: Geometry, pads: Padding, filters: Array, channels_last: bool = True) -> Array:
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


def _narrow_groups(x: Array, window: Geometry, pads: Padding, filters: Array) -> Array:
    """For channels too few to repay a product: each input value, times its row of its group's filters, in one pass."""
    axes, size = spatial_axes(x.ndim - 2, True), filters.shape[-2]
    groups = materialize(zero_padded(x.reshape(*x.shape[:-1], window.groups, size), axes, pads))
    rows = filters.reshape(-1, *[1] * len(axes), window.groups, filters.shape[-1] // window.groups)
    taps = iter(lax.split(rows, [1] * len(rows)))
    out = total(
        total(lax.mul(channel, next(taps)) for channel in lax.split(view, [1] * size, view.ndim - 1))
        for view in shifted(groups, axes, *window[:3])
    )
    return lax.collapse(materialize(out), out.ndim - 2)


def late_taps(window: Geometry) -> int:
    return window.kernel[0] if window.stride[0] == 1 else 1


def _pack_groups(weight: Array, window: Geometry) -> Array:
    groups, late = window.groups, late_taps(window)
    blocks = weight.reshape(groups, weight.shape[0] // groups, weight.shape[1], late, -1)
    return blocks.transpose(0, 4, 2, 3, 1).reshape(groups, -1, late * blocks.shape[1])


def _grouped(x: Array, window: Geometry, pads: Padding, *parts: Array) -> Array:
    """One product for each group, so that no value meets another group's.

    The taps along the first axis are added up after the product, where the stride allows. For 3x3 that moves three
    copies of the input and three of the output instead of nine of the input, and the product is three times as wide.
    """
    late = late_taps(window)
    early = window._replace(kernel=(window.kernel[0] // late, *window.kernel[1:]))
    size, results, temporaries = parts[0].shape[-1] // late, [], []
    for groups, filters in zip(lax.split(by_group(x, window.groups), list(map(len, parts))), parts):
        products, kept = batched_product(patches(groups, early, pads), filters, 1, len(parts) > 1)
        views = shifted(products, (2,), (late,), (1,), window.dilation[:1])
        out = total(lax.slice_in_dim(view, n * size, (n + 1) * size, axis=-1) for n, view in enumerate(views))
        results.append(jnp.moveaxis(out, 0, -2))
        temporaries.append(kept)
    out = side_by_side(jnp.concatenate(results, -2), temporaries)
    return out.reshape(*out.shape[:-2], window.groups * size)


DENSE = CpuConvolution(_taps_first, _dense)
WIDE = CpuConvolution(_outputs_first, _wide)
UNPACKED = CpuConvolution(lambda weight, _: lax.collapse(weight, 1), _unpacked)
THIN = CpuConvolution(_taps_first, _thin)
DEPTHWISE = CpuConvolution(_taps_first, depthwise)
NARROW_GROUPS = CpuConvolution(_taps_first, _narrow_groups)
GROUPED = CpuConvolution(_pack_groups, _grouped, is_batched=True)
