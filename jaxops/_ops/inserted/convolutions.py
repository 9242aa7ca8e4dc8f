"""The ops that passes insert to fold and tune a model's convolutions."""

import math
from collections.abc import Sequence

import jax.numpy as jnp
from jax import Array, lax

from jaxops._base import checks
from jaxops._base.compiled import compiled
from jaxops._base.declare import op
from jaxops._base.dtypes import widened
from jaxops._base.sizes import require_equal
from jaxops._base.traits import Elementwise, OnHost, Product, Rows
from jaxops._base.windows import Padding, Sizes, extents, padding_of, spread, window_counts
from jaxops._kernels.convolution import convolve
from jaxops._kernels.convolution_choice import implementation_for, tile_count
from jaxops._kernels.convolution_cpu import DENSE, FEW_PIXELS, WIDE, CpuConvolution, Geometry
from jaxops._kernels.workarounds import materialize, split_for_threads

_CONVOLVES = [Rows(("Input",)), Product()]


def _window(shape: Sequence[int], strides: Sequence[int], dilations: Sequence[int], groups: int) -> Geometry:
    return Geometry(tuple(shape[2:]), tuple(strides), tuple(dilations), groups)


def _pads(x: Array, shape: Sequence[int], window: Geometry, paddings: Sequence[int], algorithm: str) -> Padding:
    """With the checks of `x` that the file's own op makes."""
    name, kernel = "conv2d", extents(window.kernel, window.dilation)
    channels, got = checks.floating(name, "x", x, 4).shape[3], f"shape {tuple(shape)} with groups={window.groups}"
    require_equal(name, "weight", f"take the {channels} channels of x", got, channels, shape[1] * window.groups)
    pads = padding_of(name, paddings if algorithm == "EXPLICIT" else algorithm, x, (1, 2), kernel, window.stride)
    window_counts(name, x, (1, 2), kernel, window.stride, pads)
    return pads


@op("_model_conv2d", outputs="Output", pir=None, traits=_CONVOLVES)
def _model_conv2d(
    input: Array,
    filter: Array,
    strides: Sequence[int],
    paddings: Sequence[int],
    padding_algorithm: str,
    dilations: Sequence[int],
    groups: int,
) -> Array:
    """A convolution of channels-last images that may use Winograd's algorithm."""
    window, dtype = _window(filter.shape, strides, dilations, groups), jnp.result_type(input, filter)
    return convolve(
        input.astype(dtype),
        filter.astype(dtype),
        stride=window.stride,
        pads=_pads(input, filter.shape, window, paddings, padding_algorithm),
        dilation=window.dilation,
        groups=groups,
        channels_last=True,
        winograd=True,
    )


def _implementation(shape: Sequence[int], window: Geometry, sizes: Sizes, winograd: bool) -> CpuConvolution | None:
    """Where the file leaves the size of the output open, wide layers are taken to have small images."""
    if min(sizes, default=-1) >= 0:
        tiles, pixels = tile_count(1, sizes), math.prod(sizes)
    else:
        tiles = 2**20 // max(shape[0] * shape[1], 1)
        pixels = 16 * tiles
    implementation = implementation_for(tuple(shape), window, tiles if winograd else 0)
    return WIDE if implementation is DENSE and pixels <= min(FEW_PIXELS, shape[0]) else implementation


@op("_packed", outputs="Out Rest", pir=None)
def _packed(
    x: Array, strides: Sequence[int], dilations: Sequence[int], groups: int, sizes: Sequence[int], winograd: bool
) -> tuple[Array, Array]:
    """Filters laid out for `_packed_conv2d`, for an output of `sizes`. The second part may be empty."""
    window = _window(x.shape, strides, dilations, groups)
    implementation = _implementation(x.shape, window, tuple(sizes), winograd)
    packed = implementation.pack(widened(x), window) if implementation else x
    first, *rest = split_for_threads(packed) if implementation and implementation.is_batched else [packed]
    return first, rest[0] if rest else packed[:0]


@op("_packed_conv2d", outputs="Output", pir=None, traits=_CONVOLVES)
def _packed_conv2d(
    input: Array,
    filter: Array,
    rest: Array,
    strides: Sequence[int],
    paddings: Sequence[int],
    padding_algorithm: str,
    dilations: Sequence[int],
    groups: int,
    sizes: Sequence[int],
    winograd: bool,
    shape: Sequence[int],
) -> Array:
    """A convolution of channels-last images on CPU. The filters had `shape` before they were packed."""
    window, dtype = _window(shape, strides, dilations, groups), jnp.result_type(input, filter)
    implementation = _implementation(shape, window, tuple(sizes), winograd)
    if implementation is None:
        return _model_conv2d(input, filter, strides, paddings, padding_algorithm, dilations, groups)
    pads = _pads(input, shape, window, paddings, padding_algorithm)
    parts = [part.astype(dtype) for part in (filter, rest) if part.size]
    return _conv2d(input.astype(dtype), parts, implementation=implementation, window=window, pads=pads)


@compiled
def _conv2d(x: Array, parts: list[Array], *, implementation: CpuConvolution, window: Geometry, pads: Padding) -> Array:
    return implementation.run(x, window, pads, *parts)


@op("_stored", pir=None, traits=[Elementwise(), OnHost(lambda x: x)])
def _stored(x: Array) -> Array:
    """`x`, computed once however many loops read it."""
    return materialize(x) if jnp.issubdtype(x.dtype, jnp.floating) else x


@op("_scaled_filter", pir=None)
def _scaled_filter(x: Array, factor: Array, axis: int) -> Array:
    """Filters with their output channels along `axis`, times one factor or one for each channel."""
    return x * factor.reshape(spread([-1], (axis,), 1))


@op("_summed_filters", pir=None)
def _summed_filters(x: Array, y: Array) -> Array:
    """With the smaller kernel `y` at the centre of `x`."""
    return x + jnp.pad(y, [((large - small) // 2,) * 2 for large, small in zip(x.shape, y.shape)])


@op("_scaled_bias", pir=None)
def _scaled_bias(
    *, x: Array | None = None, factor: Array | None = None, offset: Array | None = None, axis: int
) -> Array:
    """`x * factor + offset`, along `axis` of an image."""
    scaled = 0 if x is None else x.ravel() * (1 if factor is None else factor.ravel())
    return jnp.reshape(scaled + (0 if offset is None else offset.ravel()), spread([-1], (axis,), 1))


@op("_norm_as_affine", outputs="Factor Offset", pir=None)
def _norm_as_affine(
    mean: Array, variance: Array, scale: Array | None = None, bias: Array | None = None, epsilon: float = 1e-5
) -> tuple[Array, Array]:
    factor = lax.rsqrt(widened(variance) + epsilon) * (1 if scale is None else scale)
    return factor, (0 if bias is None else bias) - mean * factor
