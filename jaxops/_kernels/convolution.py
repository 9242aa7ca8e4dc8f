"""Convolution over any number of axes. Arguments are already checked."""

import functools
import operator

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.core import max_dim

from jaxops._base import sharding
from jaxops._base.compiled import compiled
from jaxops._base.dtypes import widened
from jaxops._base.plain import is_plain
from jaxops._base.precision import product_precision
from jaxops._base.sizes import is_static
from jaxops._base.windows import Padding, Sizes, extents, spatial_axes, spread
from jaxops._kernels.bilinear import Form, bilinear_form, bilinear_transposed
from jaxops._kernels.convolution_choice import VIEWS, Layer, forward, implementation_for
from jaxops._kernels.convolution_cpu import Geometry, output_sizes


def _layouts(rank: int, channels_last: bool) -> lax.ConvDimensionNumbers:
    image = (0, rank + 1 if channels_last else 1, *spatial_axes(rank, channels_last))
    return lax.ConvDimensionNumbers(image, tuple(range(rank + 2)), image)


def _has_cpu_kernel(x: Array, weight: Array, window: Geometry) -> bool:
    return not is_plain() and 0 not in x.shape and implementation_for(weight.shape, window) is not None


@compiled
def convolve(
    x: Array,
    weight: Array,
    *,
    stride: Sizes,
    pads: Padding,
    dilation: Sizes,
    groups: int,
    channels_last: bool,
    winograd: bool = False,
) -> Array:
    """`weight` has the shape (out, in / groups, *kernel). `winograd` allows that algorithm, which rounds more."""
    rank, window = len(stride), Geometry(weight.shape[2:], stride, dilation, groups)
    axes = spatial_axes(rank, channels_last)
    if not is_static(sum(pads, ())):  # a convolution's own padding cannot be symbolic
        x, pads = jnp.pad(x, spread(pads, axes, (0, 0), x.ndim)), ((0, 0),) * rank

    def general(x: Array, weight: Array) -> Array:
        layouts, precision = _layouts(rank, channels_last), product_precision(x)
        return lax.conv_general_dilated(x, weight, stride, pads, None, dilation, layouts, groups, precision=precision)

    sizes = output_sizes(tuple(x.shape[axis] for axis in axes), window, pads)
    shape = (x.shape[0], *spread(sizes, axes, weight.shape[0], x.ndim)[1:])
    if 0 in (*x.shape[1:], *weight.shape):  # XLA takes no empty window
        return jnp.zeros(tuple(max_dim(size, 0) for size in shape), x.dtype)
    layer = Layer(window, pads, channels_last, winograd)

    def on_cpu(x: Array, weight: Array) -> Array:
        if jax.sharding.get_abstract_mesh().manual_axes:  # JAX's own operations know how to vary over a mesh
            return forward(widened(x), widened(weight), shape, layer._replace(winograd=False)).astype(x.dtype)
        form = Form(VIEWS, (x.shape[1:], weight.shape, shape[1:]), layer)
        return bilinear_form(form, widened(x), widened(weight)).astype(x.dtype)

    if _has_cpu_kernel(x, weight, window):
        return lax.platform_dependent(x, weight, cpu=on_cpu, default=general)
    return general(x, weight)


@compiled
def convolve_transposed(
    x: Array, weight: Array, *, stride: Sizes, margins: Padding, dilation: Sizes, groups: int, channels_last: bool
) -> Array:
    """`weight` has the shape (in, out / groups, *kernel). `margins` pad `x` once the stride has spread it."""
    window, axes = Geometry(weight.shape[2:], stride, dilation, groups), spatial_axes(len(stride), channels_last)
    general = functools.partial(_transposed, window=window, margins=margins, channels_last=channels_last)
    spans = extents(window.kernel, dilation)
    pads = tuple((span - 1 - before, span - 1 - after) for span, (before, after) in zip(spans, margins))
    sizes = [(x.shape[axis] - 1) * s + span - sum(pad) for axis, s, span, pad in zip(axes, stride, spans, pads)]
    image = spread(sizes, axes, groups * weight.shape[1], x.ndim)[1:]
    if 0 in (*x.shape[1:], *weight.shape):
        return jnp.zeros((x.shape[0], *image), x.dtype)

    def on_cpu(x: Array, weight: Array) -> Array:
        """The gradient of the convolution that takes the result back to the size of `x`."""
        form = Form(VIEWS, (image, weight.shape, x.shape[1:]), Layer(window, pads, channels_last, winograd=False))
        return bilinear_transposed(form, widened(x), widened(weight)).astype(x.dtype)

    on_mesh = sharding.is_on_a_mesh([x, weight])
    if is_static((*x.shape[1:], *sum(margins, ()))) and not on_mesh and _has_cpu_kernel(x, weight, window):
        return lax.platform_dependent(x, weight, cpu=on_cpu, default=general)
    return general(x, weight)


def _transposed(x: Array, weight: Array, window: Geometry, margins: Padding, channels_last: bool) -> Array:
    _, stride, dilation, groups = window
    inputs, outputs, *kernel = weight.shape
    rank = len(stride)
    axes, ones = spatial_axes(rank, channels_last), (1,) * rank
    if (tuple(kernel), margins, dilation, groups) == (stride, tuple((k - 1, k - 1) for k in kernel), ones, 1):
        # The usual upsampling layer. No two pixels overlap, so it is one product, with no zeros multiplied.
        pixels, taps = "DHW"[:rank], "zyx"[:rank]
        image = f"N{pixels}C" if channels_last else f"NC{pixels}"
        equation = f"{image},CO{taps}->N{''.join(map(operator.add, pixels, taps))}O"
        blocks = jnp.einsum(equation, x, weight, precision=product_precision(x))
        out = blocks.reshape(x.shape[0], *(x.shape[axis] * k for axis, k in zip(axes, kernel)), outputs)
        return out if channels_last else jnp.moveaxis(out, -1, 1)
    grouped = weight.reshape(groups, inputs // groups, outputs, *kernel).swapaxes(1, 2)
    filters = jnp.flip(grouped.reshape(groups * outputs, inputs // groups, *kernel), range(2, rank + 2))
    if not is_static(sum(margins, ())):  # a convolution takes no symbolic padding
        sides = [(*margin, s - 1) for margin, s in zip(margins, stride)]
        x = lax.pad(x, x.dtype.type(0), spread(sides, axes, (0, 0, 0), x.ndim))
        margins, stride = ((0, 0),) * rank, ones
    layouts, precision = _layouts(rank, channels_last), product_precision(x)
    return lax.conv_general_dilated(x, filters, ones, margins, stride, dilation, layouts, groups, precision=precision)
