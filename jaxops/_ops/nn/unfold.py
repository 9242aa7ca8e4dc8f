"""The sliding blocks of images, cut out and put back."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxops._base import checks
from jaxops._base.checks import Ints, value_error
from jaxops._base.compiled import compiled
from jaxops._base.declare import op
from jaxops._base.dtypes import wide_dtype, widened
from jaxops._base.precision import gradient_in_float32
from jaxops._base.sharding import varying_like
from jaxops._base.sizes import divided, require_at_least, require_equal
from jaxops._base.traits import OutputShape, Rows
from jaxops._base.windows import Padding, Pair, extents, padding_of, spread, window_counts
from jaxops._kernels import taps
from jaxops._kernels.convolution_cpu import Geometry, output_sizes
from jaxops._kernels.own_call import in_own_call
from jaxops._kernels.tuned import tuned_linear


def _blocks(name: str, image: Any, kernel_sizes: Any, strides: Any, paddings: Any, dilations: Any) -> tuple[Any, int]:
    """The arguments of `_unfold`, and the number of blocks."""
    kernel, stride = checks.pair(name, "kernel_sizes", kernel_sizes), checks.pair(name, "strides", strides)
    dilation, sides = checks.pair(name, "dilations", dilations), checks.integers(name, "paddings", paddings)
    pads = padding_of(name, sides[::2] + sides[1::2], image, (2, 3), extents(kernel, dilation), stride)
    counts = window_counts(name, image, (2, 3), extents(kernel, dilation), stride, pads)
    return {"kernel": kernel, "stride": stride, "pads": pads, "dilation": dilation}, math.prod(counts)


def unfold(x: ArrayLike, kernel_sizes: Ints, strides: Ints = 1, paddings: Ints = 0, dilations: Ints = 1) -> Array:
    """The sliding blocks of NCHW images, as columns: `(N, C * kernel height * kernel width, blocks)`.

    Four `paddings` are `[top, left, bottom, right]`, which is not `conv2d`'s order.

    Args:
        x: Images of shape `(N, C, H, W)`.
        kernel_sizes: The block: one integer, or its height and width.
        strides: The step between blocks: one integer, or two.
        paddings: The zeros around each image: one integer, two or four.
        dilations: The spacing of a block's pixels: one integer, or two.

    Returns:
        An array of shape `(N, C * kernel height * kernel width, blocks)`.

    >>> jaxops.nn.unfold(jnp.ones((1, 3, 4, 4)), 2, strides=2).shape
    (1, 12, 4)
    """
    x = checks.of_rank("unfold", "x", x, 4)
    options, count = _blocks("unfold", x, kernel_sizes, strides, paddings, dilations)
    if count == 0:
        return x.reshape(x.shape[0], x.shape[1] * math.prod(options["kernel"]), 0)
    return _unfold(x, **options)


@compiled
@gradient_in_float32
def _unfold(x: Array, *, kernel: Pair, stride: Pair, pads: Padding, dilation: Pair) -> Array:
    channels, *sizes = x.shape[1:]

    def by_gathers(x: Array) -> Array:
        blocks = jnp.pad(x, spread(pads, (2, 3), (0, 0)))
        for axis, k, s, d in zip((2, 4), kernel, stride, dilation):
            count = (blocks.shape[axis] - (k - 1) * d - 1) // s + 1
            blocks = jnp.take(blocks, d * jnp.arange(k)[:, None] + s * jnp.arange(count)[None], axis, mode="clip")
        n, c, kernel_height, rows, kernel_width, columns = blocks.shape
        return blocks.swapaxes(3, 4).reshape(n, c * kernel_height * kernel_width, rows * columns)

    def by_slices(x: Array) -> Array | None:
        if max(kernel) > taps.MOST_TAPS:
            return None
        blocks = jnp.pad(x.reshape(-1, *sizes), ((0, 0), *pads))
        for axis in (-1, -2):
            blocks = in_own_call(lambda x, n=axis: taps.unfolded(x, n, kernel[n], stride[n], dilation[n], 1), blocks)
        return blocks.reshape(*x.shape[:-3], channels * math.prod(kernel), -1)

    def by_padding(y: Array) -> Array | None:
        if max(kernel) > taps.MOST_TAPS:
            return None
        counts = output_sizes(tuple(sizes), Geometry(kernel, stride, dilation, 1), pads)
        image = y.reshape(-1, *kernel, *counts)
        for axis in (-2, -1):
            image = taps.folded(
                jnp.unstack(image, axis=1), axis, sizes[axis], stride[axis], dilation[axis], pads[axis][0]
            )
        return image.reshape(*y.shape[:-2], channels, *sizes)

    return tuned_linear(by_gathers, by_slices, by_padding, x)


@op("unfold", outputs="Y", traits=[Rows()])
def _unfold_op(
    x: Array, kernel_sizes: Sequence[int], strides: Sequence[int], paddings: Sequence[int], dilations: Sequence[int]
) -> Array:
    return unfold(x, kernel_sizes, strides, paddings, dilations)


def fold(
    x: ArrayLike, output_sizes: Ints, kernel_sizes: Ints, strides: Ints = 1, paddings: Ints = 0, dilations: Ints = 1
) -> Array:
    """The transpose of `unfold`: add its columns back into images of `output_sizes`.

    >>> jaxops.nn.fold(jnp.ones((1, 2, 2)), (1, 3), (1, 2)).tolist()
    [[[[1.0, 2.0, 1.0]]]]
    """
    name = "fold"
    x = checks.of_rank(name, "x", x, 3)
    x = x if jnp.iscomplexobj(x) else checks.floating(name, "x", x)
    size = checks.integers(name, "output_sizes", output_sizes, symbolic=True)
    if len(size) not in (1, 2):
        raise value_error(name, "output_sizes", "be one integer or two", size)
    for length in size:
        require_at_least(name, "output_sizes", "be at least 1", size, length, 1)
    taps, got = math.prod(checks.pair(name, "kernel_sizes", kernel_sizes)), f"shape {x.shape}"
    channels = divided(name, "x", f"have a multiple of the kernel's {taps} rows", got, x.shape[1], taps)
    image = jax.ShapeDtypeStruct((x.shape[0], channels, size[0], size[-1]), wide_dtype(x.dtype))
    options, count = _blocks(name, image, kernel_sizes, strides, paddings, dilations)
    require_equal(name, "x", f"have a column for each of {count} blocks", got, x.shape[2], count)
    like = varying_like(jnp.zeros(image.shape, image.dtype), x)
    return jax.linear_transpose(lambda image: _unfold(image, **options), like)(widened(x))[0].astype(x.dtype)


def _folded_shape(x: Any, output_sizes: Sequence[int], kernel_sizes: Sequence[int], **_: Any) -> tuple[int, ...]:
    return x.shape[0], x.shape[1] // max(math.prod(kernel_sizes), 1), *output_sizes


@op("fold", outputs="Y", traits=[Rows(), OutputShape(_folded_shape)])
def _fold_op(
    x: Array,
    output_sizes: Sequence[int],
    kernel_sizes: Sequence[int],
    strides: Sequence[int],
    paddings: Sequence[int],
    dilations: Sequence[int],
) -> Array:
    return fold(x, output_sizes, kernel_sizes, strides, paddings, dilations)
