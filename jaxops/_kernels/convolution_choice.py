"""The rules that choose a convolution's implementation on CPU, and its two gradients.

XLA's own gradients of grouped and strided layers are convolutions for which it has no fast code.
"""

import itertools
import math
import operator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._base.sharding import varying_like
from jaxops._base.sizes import Shape, is_static
from jaxops._base.windows import Padding, Sizes, extents, spatial_axes, spread
from jaxops._kernels import convolution_cpu
from jaxops._kernels.convolution_cpu import CpuConvolution, Geometry, by_group, zero_padded
from jaxops._kernels.convolution_winograd import TILE, WINOGRAD, winograd_weight_gradient
from jaxops._kernels.taps import unfolded
from jaxops._kernels.workarounds import materialize

_MOST_TAPS = 13 * 13  # the depthwise and grouped implementations compile one term for each
_MOST_THIN_TERMS = 4 * 3 * 3
_FEW_CHANNELS = 16  # up to here, XLA's convolution takes a slower library
_MOST_SELECTED_TAPS = 16
_LEAST_PIXELS = 512
_MOST_PATCHES = 2**27  # elements of the patches that a gradient makes at once


class Layer(NamedTuple):
    window: Geometry
    pads: Padding
    channels_last: bool
    winograd: bool


def implementation_for(shape: Shape, window: Geometry, tiles: int = 0) -> CpuConvolution | None:
    """The fastest for filters of `shape`, or None for XLA's own.

    `tiles` is how many of Winograd's tiles share the cost of its larger filters, and 0 where it may not run.
    """
    if not is_static(shape) or 0 in shape:
        return None
    if math.prod(window.kernel) > _MOST_TAPS and window.kernel != window.stride:
        return None
    if window.groups > 1:
        if shape[1] == 1:
            return convolution_cpu.DEPTHWISE
        is_narrow = shape[1] <= 4 <= shape[0] // window.groups and math.prod(shape[1:]) <= _MOST_THIN_TERMS
        return convolution_cpu.NARROW_GROUPS if is_narrow else convolution_cpu.GROUPED
    if window == Geometry((3, 3), (1, 1), (1, 1), 1) and min(shape[:2]) >= 24 and tiles >= 16:
        return WINOGRAD
    if shape[1] <= 4 and shape[0] >= 8 and math.prod(shape[1:]) <= _MOST_THIN_TERMS:
        return convolution_cpu.THIN
    is_narrow = shape[0] >= 8 and max(shape[:2]) <= _FEW_CHANNELS and math.prod(shape[1:]) <= 4 * _FEW_CHANNELS
    return convolution_cpu.NARROW_GROUPS if is_narrow and max(window.kernel) > 1 else convolution_cpu.DENSE


def tile_count(batch: int, sizes: Sizes) -> int:
    return batch * math.prod(-(-size // TILE) for size in sizes) if is_static((batch, *sizes)) else 0


def _last(x: Array, layer: Layer) -> Array:
    return x if layer.channels_last else jnp.moveaxis(x, 1, -1)


def _restored(x: Array, layer: Layer) -> Array:
    return x if layer.channels_last else jnp.moveaxis(x, -1, 1)


def _shape_last(shape: Shape, layer: Layer) -> Shape:
    return shape if layer.channels_last else (shape[0], *shape[2:], shape[1])


def _implementation(filters: Shape, out: Shape, layer: Layer) -> CpuConvolution | None:
    """Winograd's filters are transformed in each call here, which takes twice the tiles to repay."""
    return implementation_for(filters, layer.window, tile_count(out[0], out[1:-1]) // 2 if layer.winograd else 0)


def _keeps_filters(out: Shape, window: Geometry) -> bool:
    """Whether the patches take the filters' order: they have it anyway, or are the smaller of the two."""
    return max(window.kernel) == 1 or (is_static(out) and math.prod(out[:-1]) <= out[-1])


def _has_large_images(out: Shape, filters: Shape) -> bool:
    """Whether each image alone repays a product with the filters."""
    return is_static(out) and math.prod(out[1:-1]) >= max(_LEAST_PIXELS, min(filters[:2]))


def _is_product_of_planes(filters: Shape, out: Shape, layer: Layer) -> bool:
    """A 1x1 layer on channels-first images needs no transpose."""
    is_pointwise = max(*layer.window.kernel, *layer.window.stride, layer.window.groups) == 1
    return is_pointwise and not layer.channels_last and _has_large_images(out, filters)


def forward(x: Array, weight: Array, shape: Shape, layer: Layer) -> Array:
    window, out = layer.window, _shape_last(shape, layer)
    implementation = _implementation(weight.shape, out, layer)
    assert implementation is not None
    if _is_product_of_planes(weight.shape, out, layer):
        matrices = lax.broadcast(weight.reshape(weight.shape[:2]), x.shape[:1])
        return (matrices @ lax.collapse(zero_padded(x, spatial_axes(x.ndim - 2, False), layer.pads), 2)).reshape(shape)
    if implementation is convolution_cpu.DENSE and _keeps_filters(out, window):
        implementation = convolution_cpu.UNPACKED
    filters = implementation.pack(weight, window)
    if implementation in (convolution_cpu.DEPTHWISE, convolution_cpu.THIN, convolution_cpu.NARROW_GROUPS):
        filters = materialize(filters)  # or the inner loop would gather them
    if implementation is convolution_cpu.DEPTHWISE:
        return convolution_cpu.depthwise(x, window, layer.pads, filters, layer.channels_last)
    return _restored(implementation.run(_last(x, layer), window, layer.pads, filters), layer)


def _input_gradient(weight: Array, cotangent: Array, shape: Shape, layer: Layer) -> Array:
    window, pads, rank = layer.window, layer.pads, len(layer.pads)
    cotangent = materialize(cotangent)  # once, for both gradients
    out, image = _last(cotangent, layer), _shape_last(shape, layer)
    filters = weight.reshape(window.groups, -1, *weight.shape[1:])
    is_depthwise = window.groups > 1 and weight.shape[1] == 1
    by_channel = _keeps_filters(out.shape, window)
    if _has_phases(weight.shape, out.shape, window):
        return _restored(_by_phases(out, weight, image, layer), layer)
    is_pointwise = _is_product_of_planes(weight.shape, out.shape, layer)
    if not is_depthwise and not is_pointwise and (max(window.stride) > 1 or by_channel):
        # Each output pixel's share of its patch is added back to where the patch came from.
        patches = convolution_cpu.patches_by_channel if by_channel else convolution_cpu.patches
        filters = lax.collapse(filters if by_channel else jnp.moveaxis(filters, 2, -1), 2)
        shares = jnp.einsum("g...o,goi->g...i", by_group(out, window.groups), filters)
        like = jax.ShapeDtypeStruct(image, out.dtype)
        gathered = jax.linear_transpose(lambda x: patches(by_group(x, window.groups), window, pads), like)
        return _restored(gathered(shares)[0], layer)
    axes, spans = spatial_axes(rank, layer.channels_last), extents(window.kernel, window.dilation)
    sides = [
        (span - 1 - before, size + before - 1 - (count - 1) * stride, stride - 1)
        for span, (before, _), size, count, stride in zip(spans, pads, image[1:], out.shape[1:], window.stride)
    ]
    margins = tuple((before, after) for before, after, _ in sides)
    if max(window.stride) > 1 or not is_static(sum(margins, ())) or min(sum(margins, ())) < 0:
        cotangent = lax.pad(cotangent, out.dtype.type(0), spread(sides, axes, (0, 0, 0), rank + 2))
        margins = ((0, 0),) * rank
    flipped = jnp.flip(lax.collapse(filters.swapaxes(1, 2), 0, 2), range(2, rank + 2))
    return forward(cotangent, flipped, shape, layer._replace(window=window._replace(stride=(1,) * rank), pads=margins))


def _has_phases(filters: Shape, out: Shape, window: Geometry) -> bool:
    overlaps = all(map(operator.ge, window.kernel, window.stride)) and window.kernel != window.stride
    is_dense = max(*window.dilation, window.groups) == 1 and min(filters[:2]) > _FEW_CHANNELS
    return max(window.stride) > 1 and overlaps and is_dense and not _keeps_filters(out, window) and is_static(out)


def _by_phases(out: Array, weight: Array, image: Shape, layer: Layer) -> Array:
    """The input gradient of a strided layer, channels last, as convolutions that multiply no zeros.

    The pixels at one phase of the stride meet only every so many taps. Phases with as many taps share a convolution.
    """
    rank, (kernel, stride, ones, _) = len(layer.pads), layer.window
    most = [-(-size // step) for size, step in zip(kernel, stride)]
    sides = [(0, taps * step - size) for taps, step, size in zip(most, stride, kernel)]
    # The axes are each spatial one's taps and phases, and then the channels of `out` and of the image.
    split = zero_padded(weight.transpose(*range(2, rank + 2), 0, 1), tuple(range(rank)), tuple(sides))
    split = split.reshape(*itertools.chain(*zip(most, stride)), *weight.shape[:2])

    def convolved(filters: Array, axis: int) -> Array:
        """With an axis for the phases after each spatial one."""
        if axis < rank:
            longer = kernel[axis] % stride[axis]
            if not longer:
                return convolved(filters, axis + 1)
            first, second = jnp.split(filters, [longer], 2 * axis + 1)
            second = lax.slice_in_dim(second, 0, most[axis] - 1, axis=2 * axis)
            return jnp.concatenate([convolved(first, axis + 1), convolved(second, axis + 1)], 2 * axis + 2)
        taps, phases = filters.shape[: 2 * rank : 2], filters.shape[1 : 2 * rank : 2]
        filters = filters.transpose(*range(0, 2 * rank + 1, 2), *range(1, 2 * rank + 2, 2))
        filters = jnp.flip(lax.collapse(filters, rank + 1), range(rank))
        pads = tuple((own - 1, taps - 1) for own, taps in zip(taps, most))
        result = convolution_cpu.DENSE.run(out, Geometry(taps, ones, ones, 1), pads, filters)
        result = result.reshape(*result.shape[:-1], *phases, image[-1])
        return result.transpose(0, *(1 + n + rank * later for n in range(rank) for later in (0, 1)), -1)

    whole = convolved(split, 0)
    whole = whole.reshape(len(out), *map(math.prod, zip(whole.shape[1:-1:2], whole.shape[2:-1:2])), image[-1])
    crops = [(-before, size + before - full) for (before, _), size, full in zip(layer.pads, image[1:], whole.shape[1:])]
    return zero_padded(whole, spatial_axes(rank, True), tuple(crops))


def _by_images(x: Array, out: Array, shape: Shape, layer: Layer) -> Array:
    """A dense layer's weight gradient, from channels-first images one at a time, which stay in the cache.

    The taps along the first axis shift `out`, where the stride allows, and the others shift `x`. For 3x3 that copies
    each three times, where patches would copy `x` nine times.
    """
    (kernel, stride, dilation, _), rank = layer.window, len(layer.pads)
    is_wide = shape[0] > shape[1] * math.prod(kernel[1:])
    late = 1 if is_wide else convolution_cpu.late_taps(layer.window)

    def add_image(sums: Array, pair: tuple[Array, Array]) -> tuple[Array, None]:
        x, out = zero_padded(pair[0], tuple(range(1, rank + 1)), layer.pads), pair[1]
        for axis in range(rank - 1, -1 + (late > 1), -1):
            x = unfolded(materialize(x), axis - rank, kernel[axis], stride[axis], dilation[axis], 0)
        margins = ((late - 1) * dilation[0],) * 2
        out = unfolded(materialize(zero_padded(out, (1,), (margins,))), 1, late, 1, dilation[0], 0)
        return sums + out.reshape(len(sums), -1) @ x.reshape(sums.shape[1], -1).T, None

    first = jnp.zeros((late * shape[0], math.prod(shape[1:]) // late), x.dtype)
    sums = lax.scan(add_image, varying_like(first, x, out), (x, out))[0].reshape(late, shape[0], -1, shape[1])
    return jnp.flip(sums, 0).transpose(1, 3, 0, 2).reshape(shape)


def _weight_gradient(x: Array, cotangent: Array, shape: Shape, layer: Layer) -> Array:
    window, x, out = layer.window, _last(x, layer), _last(materialize(cotangent), layer)
    implementation = _implementation(shape, out.shape, layer)
    if implementation is convolution_cpu.DEPTHWISE:
        return _depthwise_weight_gradient(x, out, layer).T.reshape(shape)
    if implementation is WINOGRAD:
        return winograd_weight_gradient(x, out, layer.pads)
    is_dense = window.groups == 1 and min(shape[:2]) > _FEW_CHANNELS and max(window.kernel) <= _MOST_SELECTED_TAPS
    if is_dense and not layer.channels_last and _has_large_images(out.shape, shape):
        return _by_images(jnp.moveaxis(x, -1, 1), jnp.moveaxis(out, -1, 1), shape, layer)
    by_channel = _keeps_filters(out.shape, window)
    patches = convolution_cpu.patches_by_channel if by_channel else convolution_cpu.patches

    # As in the grouped implementation, the taps along the first axis shift the other side, unless that is far the
    # wider.
    is_wide = shape[0] // window.groups > shape[1] * math.prod(window.kernel[1:])
    late = 1 if by_channel or is_wide else convolution_cpu.late_taps(window)
    early = window._replace(kernel=(window.kernel[0] // late, *window.kernel[1:]))
    shifts = Geometry((late,) + (1,) * (x.ndim - 3), (1,) * (x.ndim - 2), window.dilation, 1)
    margins = tuple((span - 1, span - 1) for span in extents(shifts.kernel, window.dilation))

    def product(x: Array, out: Array) -> Array:
        rows = convolution_cpu.patches(by_group(out, window.groups), shifts, margins)
        return convolution_cpu.outer_sums(rows, patches(by_group(x, window.groups), early, layer.pads), 1)

    size = math.prod((*out.shape[:-1], x.shape[-1], *early.kernel))
    if is_static([size]) and size > _MOST_PATCHES:
        first = jnp.zeros_like(jax.eval_shape(product, x, out))
        sums, _ = lax.scan(lambda sums, pair: (sums + product(*pair), None), first, (x[:, None], out[:, None]))
    else:
        sums = product(x, out)
    if by_channel:
        return sums.reshape(shape)
    sums = sums.reshape(window.groups, late, shape[0] // window.groups, -1, shape[1])
    return jnp.flip(sums, 1).transpose(0, 2, 4, 1, 3).reshape(shape)


def _depthwise_weight_gradient(x: Array, cotangent: Array, layer: Layer) -> Array:
    """A loop over the taps compiles one sum, where unrolling would compile one for each."""
    window, axes = layer.window, spatial_axes(x.ndim - 2, True)
    x = zero_padded(jnp.repeat(x, cotangent.shape[-1] // window.groups, -1), axes, layer.pads)
    spans = extents(cotangent.shape[1:-1], window.stride)

    def tap(starts: Array) -> Array:
        zero = starts.dtype.type(0)
        view = lax.dynamic_slice(
            x, (zero, *starts, zero), (x.shape[0], *spans, x.shape[-1]), allow_negative_indices=False
        )
        view = lax.slice(view, (0,) * x.ndim, view.shape, (1, *window.stride, 1))
        return (view * cotangent).sum((0, *axes))

    return lax.map(tap, np.array(list(np.ndindex(window.kernel)), np.int32) * np.array([window.dilation], np.int32))


VIEWS = (_input_gradient, _weight_gradient, forward)
