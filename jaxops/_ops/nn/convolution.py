"""Convolutions, and unfold."""

from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxops._base import checks
from jaxops._base.checks import Ints, message
from jaxops._base.compiled import compiled
from jaxops._base.sizes import divided, require_at_least, require_equal
from jaxops._base.windows import (
    Padding,
    Pair,
    extents,
    image_axes,
    padding_of,
    per_channel,
    spread,
    window_counts,
)
from jaxops._kernels.convolution import convolve, convolve_transposed
from jaxops._ops.tensor.shapes import of_one_kind


def _operands(op: str, x: Any, weight: Any) -> list[Array]:
    return of_one_kind(op, "x and weight", [checks.floating(op, "x", x, 4), checks.floating(op, "weight", weight, 4)])


def _dilation(op: str, dilation: Any, padding: Any) -> Pair:
    """Paddle drops the dilation under SAME padding."""
    checked = checks.pair(op, "dilation", dilation)
    return (1, 1) if isinstance(padding, str) and padding.upper() == "SAME" else checked


def _biased(op: str, out: Array, bias: Any, data_format: str) -> Array:
    return out if bias is None else out + per_channel(op, "bias", bias, out, data_format.index("C"))


def conv2d(
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: Ints = 1,
    padding: Ints | str = 0,
    dilation: Ints = 1,
    groups: int = 1,
    data_format: str = "NCHW",
) -> Array:
    """Correlate images with filters of shape `(out, in / groups, height, width)`, in either data format.

    `padding` is "SAME", "VALID", one integer, `[h, w]`, `[top, bottom, left, right]`, or a pair for each of
    the four axes. As in Paddle, "SAME" ignores `dilation`.

    >>> conv2d(jnp.ones((1, 3, 8, 8)), jnp.ones((4, 3, 3, 3)), stride=2, padding=1).shape
    (1, 4, 4, 4)
    """
    op = "conv2d"
    x, weight = _operands(op, x, weight)
    axes, groups = image_axes(op, data_format), checks.at_least(op, "groups", groups, 1)
    stride, dilation = checks.pair(op, "stride", stride), _dilation(op, dilation, padding)
    channels, got = x.shape[data_format.index("C")], f"shape {weight.shape} with groups={groups}"
    require_equal(op, "weight", f"take the {channels} channels of x", got, channels, weight.shape[1] * groups)
    divided(op, "weight", "have a multiple of groups filters", got, weight.shape[0], groups)
    kernel = extents(weight.shape[2:], dilation)
    pads = padding_of(op, padding, x, axes, kernel, stride)
    window_counts(op, x, axes, kernel, stride, pads)
    out = convolve(x, weight, stride=stride, pads=pads, dilation=dilation, groups=groups, data_format=data_format)
    return _biased(op, out, bias, data_format)


def conv2d_transpose(
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: Ints = 1,
    padding: Ints | str = 0,
    output_padding: Ints = 0,
    dilation: Ints = 1,
    groups: int = 1,
    output_size: Ints | None = None,
    data_format: str = "NCHW",
) -> Array:
    """The transpose of `conv2d`, with filters of shape `(in, out / groups, height, width)`.

    A stride leaves several output sizes possible. Choose with `output_padding` or with `output_size`.

    >>> conv2d_transpose(jnp.ones((1, 3, 4, 4)), jnp.ones((3, 5, 2, 2)), stride=2).shape
    (1, 5, 8, 8)
    """
    op = "conv2d_transpose"
    x, weight = _operands(op, x, weight)
    axes, groups = image_axes(op, data_format), checks.at_least(op, "groups", groups, 1)
    stride, dilation = checks.pair(op, "stride", stride), _dilation(op, dilation, padding)
    channels = x.shape[data_format.index("C")]
    require_equal(op, "weight", f"take the {channels} channels of x", weight.shape, channels, weight.shape[0])
    divided(op, "groups", f"divide the {channels} channels of x", groups, channels, groups)
    kernel = extents(weight.shape[2:], dilation)
    pads = padding_of(op, padding, x, axes, kernel, stride)
    least = [(x.shape[a] - 1) * s + k - sum(p) for a, s, k, p in zip(axes, stride, kernel, pads)]
    extra = checks.pair(op, "output_padding", output_padding, 0)
    if any(e >= max(s, d) for e, s, d in zip(extra, stride, dilation)):
        raise ValueError(message(op, "output_padding", "be below the stride or the dilation", output_padding))
    if output_size is not None:
        if any(extra):
            raise ValueError(message(op, "output_padding", "be 0 when output_size is given", output_padding))
        wanted = checks.integers(op, "output_size", output_size, symbolic=True)
        rule = f"be one size or two, from {least} up to less than a stride more"
        if len(wanted) not in (1, 2):
            raise ValueError(message(op, "output_size", rule, wanted))
        extra = (wanted[0] - least[0], wanted[-1] - least[1])
        for larger, smaller in (*zip(extra, (0, 0)), *zip(stride, (extra[0] + 1, extra[1] + 1))):
            require_at_least(op, "output_size", rule, wanted, larger, smaller)
    for size, more in zip(least, extra):
        require_at_least(op, "padding", "leave an output", pads, size + more, 1)
    margins = tuple((k - 1 - p[0], k - 1 - p[1] + e) for k, p, e in zip(kernel, pads, extra))
    out = convolve_transposed(
        x, weight, stride=stride, margins=margins, dilation=dilation, groups=groups, data_format=data_format
    )
    return _biased(op, out, bias, data_format)


def unfold(x: ArrayLike, kernel_sizes: Ints, strides: Ints = 1, paddings: Ints = 0, dilations: Ints = 1) -> Array:
    """The sliding blocks of NCHW images, as columns: `(N, C * kernel height * kernel width, blocks)`.

    Four `paddings` are `[top, left, bottom, right]`, which is not `conv2d`'s order.

    >>> unfold(jnp.ones((1, 3, 4, 4)), 2, strides=2).shape
    (1, 12, 4)
    """
    op = "unfold"
    x = checks.of_rank(op, "x", x, 4)
    kernel, stride = checks.pair(op, "kernel_sizes", kernel_sizes), checks.pair(op, "strides", strides)
    dilation, sides = checks.pair(op, "dilations", dilations), checks.integers(op, "paddings", paddings)
    pads = padding_of(op, sides[::2] + sides[1::2], x, (2, 3), kernel, stride)
    window_counts(op, x, (2, 3), extents(kernel, dilation), stride, pads)
    return _unfold(x, kernel=kernel, stride=stride, pads=pads, dilation=dilation)


@compiled
def _unfold(x: Array, *, kernel: Pair, stride: Pair, pads: Padding, dilation: Pair) -> Array:
    blocks = jnp.pad(x, spread(pads, (2, 3), (0, 0)))
    for axis, k, s, d in zip((2, 4), kernel, stride, dilation):
        count = (blocks.shape[axis] - (k - 1) * d - 1) // s + 1
        blocks = jnp.take(blocks, d * jnp.arange(k)[:, None] + s * jnp.arange(count), axis, mode="clip")
    n, c, kernel_height, rows, kernel_width, columns = blocks.shape
    return blocks.swapaxes(3, 4).reshape(n, c * kernel_height * kernel_width, rows * columns)
