"""Convolutions and their transposes, over one to three axes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

from jax import Array
from jax.typing import ArrayLike

from jaxops._base import checks
from jaxops._base.checks import Ints, value_error
from jaxops._base.declare import NO_EFFECT, Added, Pir, has_traits, op
from jaxops._base.sizes import divided, require_at_least, require_equal
from jaxops._base.traits import Image, Product, RunsOps
from jaxops._base.windows import (
    Sizes,
    extents,
    format_of,
    image_axes,
    padding_of,
    per_axis,
    per_channel,
    stated_padding,
    window_counts,
)
from jaxops._kernels.convolution import convolve, convolve_transposed
from jaxops._ops.shared.broadcasting import with_bias
from jaxops._ops.shared.promotion import of_one_kind

Algorithm = Literal["EXPLICIT", "SAME", "VALID"]
Layout = Literal["NCHW", "NHWC", "AnyLayout"]
VolumeLayout = Literal["NCDHW", "NDHWC", "NCHW", "NHWC", "AnyLayout"]

_TRAITS = [Image(gains=True), Product()]
_TRANSPOSED = Pir(operands="input filter output_size")


def described_padding(paddings: Sequence[int], algorithm: str) -> Sequence[int] | str:
    return paddings if algorithm == "EXPLICIT" else algorithm


def _operands(name: str, x: Any, weight: Any, rank: int) -> list[Array]:
    pair = [checks.floating(name, "x", x, rank + 2), checks.floating(name, "weight", weight, rank + 2)]
    return of_one_kind(name, "x and weight", pair)


def _dilation(name: str, dilation: Any, padding: Any, rank: int) -> Sizes:
    """Paddle drops the dilation under SAME padding."""
    checked = per_axis(name, "dilation", dilation, rank)
    return (1,) * rank if isinstance(padding, str) and padding.upper() == "SAME" else checked


def _biased(name: str, out: Array, bias: Any, data_format: str) -> Array:
    if bias is None:
        return out
    bias, axis = checks.floating(name, "bias", bias), data_format.index("C")
    if bias.size == 1 and bias.ndim <= out.ndim:  # Paddle broadcasts it
        return with_bias(out, bias.reshape(()))
    is_shaped = bias.ndim == out.ndim and bias.size == bias.shape[axis]
    return with_bias(out, per_channel(name, "bias", bias.ravel() if is_shaped else bias, out, axis))


def _conv(
    rank: int, x: Any, weight: Any, bias: Any, stride: Any, padding: Any, dilation: Any, groups: int, data_format: str
) -> Array:
    name = f"conv{rank}d"
    x, weight = _operands(name, x, weight, rank)
    axes, groups = image_axes(name, data_format, rank), checks.at_least(name, "groups", groups, 1)
    stride, dilation = per_axis(name, "stride", stride, rank), _dilation(name, dilation, padding, rank)
    channels, got = x.shape[data_format.index("C")], f"shape {weight.shape} with groups={groups}"
    require_equal(name, "weight", f"take the {channels} channels of x", got, channels, weight.shape[1] * groups)
    divided(name, "weight", "have a multiple of groups filters", got, weight.shape[0], groups)
    kernel = extents(weight.shape[2:], dilation)
    pads = padding_of(name, padding, x, axes, kernel, stride)
    window_counts(name, x, axes, kernel, stride, pads)
    out = convolve(x, weight, stride=stride, pads=pads, dilation=dilation, groups=groups, channels_last=axes[0] == 1)
    return _biased(name, out, bias, data_format)


@has_traits(RunsOps("conv2d"))
def conv1d(
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: Ints = 1,
    padding: Ints | str = 0,
    dilation: Ints = 1,
    groups: int = 1,
    data_format: str = "NCL",
) -> Array:
    """`conv2d` along one axis, with filters of shape `(out, in / groups, length)`."""
    return _conv(1, x, weight, bias, stride, padding, dilation, groups, data_format)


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

    `padding` is "SAME", "VALID", one integer, `[h, w]`, `[top, bottom, left, right]`, or a pair for each of the four
    axes. As in Paddle, "SAME" ignores `dilation`. `dilation` spaces the taps, and `groups` splits the channels into
    that many separate convolutions.

    Args:
        x: Images of shape `(N, C, H, W)`, or `(N, H, W, C)` in the format "NHWC".
        weight: Filters of shape `(C_out, C / groups, kernel height, kernel width)`, in either format.
        bias: A vector of shape `(C_out,)`.
        stride: The step between windows: one integer, or two.
        padding: The zeros around each image.
        dilation: The spacing of the taps: one integer, or two.
        groups: The number of separate convolutions. It must divide `C` and `C_out`.
        data_format: "NCHW" or "NHWC".

    Returns:
        Images of shape `(N, C_out, H_out, W_out)` in the format of `x`, where `H_out = (H + top + bottom - dilation *
        (kernel height - 1) - 1) // stride + 1`, and `W_out` likewise.

    >>> jaxops.nn.conv2d(jnp.ones((1, 3, 8, 8)), jnp.ones((4, 3, 3, 3)), stride=2, padding=1).shape
    (1, 4, 4, 4)
    """
    return _conv(2, x, weight, bias, stride, padding, dilation, groups, data_format)


@op("conv2d", outputs="Output", history=[NO_EFFECT], traits=_TRAITS)
@op("depthwise_conv2d", outputs="Output", history=[NO_EFFECT], traits=_TRAITS)
def _conv2d_op(
    input: Array,
    filter: Array,
    strides: Sequence[int] = (1, 1),
    paddings: Sequence[int] = (0, 0),
    padding_algorithm: Algorithm = "EXPLICIT",
    dilations: Sequence[int] = (1, 1),
    groups: int = 1,
    data_format: Layout = "NCHW",
) -> Array:
    padding = described_padding(paddings, padding_algorithm)
    return conv2d(input, filter, None, strides, padding, dilations, groups, format_of(data_format, 2))


def conv3d(
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: Ints = 1,
    padding: Ints | str = 0,
    dilation: Ints = 1,
    groups: int = 1,
    data_format: str = "NCDHW",
) -> Array:
    """`conv2d` over volumes, with filters of shape `(out, in / groups, depth, height, width)`."""
    return _conv(3, x, weight, bias, stride, padding, dilation, groups, data_format)


@op("conv3d", outputs="Output", history=[NO_EFFECT], traits=_TRAITS)
def _conv3d_op(
    input: Array,
    filter: Array,
    strides: Sequence[int] = (1, 1, 1),
    paddings: Sequence[int] = (0, 0, 0),
    padding_algorithm: Algorithm = "EXPLICIT",
    groups: int = 1,
    dilations: Sequence[int] = (1, 1, 1),
    data_format: VolumeLayout = "NCDHW",
) -> Array:
    padding = described_padding(paddings, padding_algorithm)
    return conv3d(input, filter, None, strides, padding, dilations, groups, format_of(data_format, 3))


def _transposed(
    rank: int,
    x: Any,
    weight: Any,
    bias: Any,
    stride: Any,
    padding: Any,
    output_padding: Any,
    dilation: Any,
    groups: int,
    output_size: Any,
    data_format: str,
) -> Array:
    name = f"conv{rank}d_transpose"
    x, weight = _operands(name, x, weight, rank)
    axes, groups = image_axes(name, data_format, rank), checks.at_least(name, "groups", groups, 1)
    stride, dilation = per_axis(name, "stride", stride, rank), _dilation(name, dilation, padding, rank)
    channels = x.shape[data_format.index("C")]
    require_equal(name, "weight", f"take the {channels} channels of x", weight.shape, channels, weight.shape[0])
    divided(name, "groups", f"divide the {channels} channels of x", groups, channels, groups)
    kernel = extents(weight.shape[2:], dilation)
    pads = stated_padding(name, padding, x, axes, kernel, stride)
    least = [(x.shape[a] - 1) * s + k - sum(p) for a, s, k, p in zip(axes, stride, kernel, pads)]
    extra = per_axis(name, "output_padding", output_padding, rank, 0)
    if any(e >= max(s, d) for e, s, d in zip(extra, stride, dilation)):
        raise value_error(name, "output_padding", "be below the stride or the dilation", output_padding)
    if output_size is not None:
        if any(extra):
            raise value_error(name, "output_padding", "be 0 when output_size is given", output_padding)
        extra = _beyond(name, output_size, least, stride)
    for axis, size, more in zip(axes, least, extra):
        require_at_least(name, "padding", "leave an output", pads, size + more, int(x.shape[axis] != 0))
    margins = tuple((k - 1 - p[0], k - 1 - p[1] + e) for k, p, e in zip(kernel, pads, extra))
    out = convolve_transposed(
        x, weight, stride=stride, margins=margins, dilation=dilation, groups=groups, channels_last=axes[0] == 1
    )
    return _biased(name, out, bias, data_format)


def _beyond(name: str, output_size: Any, least: list[int], stride: Sizes) -> Sizes:
    """By how much `output_size` exceeds the smallest possible."""
    wanted = checks.integers(name, "output_size", output_size, symbolic=True)
    rule = f"be one size or one for each axis, from {least} up to less than a stride more"
    if len(wanted) not in (1, len(least)):
        raise value_error(name, "output_size", rule, wanted)
    extra = tuple(size - smallest for size, smallest in zip(wanted * len(least), least))
    for more, step in zip(extra, stride):
        require_at_least(name, "output_size", rule, wanted, more, 0)
        require_at_least(name, "output_size", rule, wanted, step, more + 1)
    return extra


@has_traits(RunsOps("conv2d_transpose"))
def conv1d_transpose(
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: Ints = 1,
    padding: Ints | str = 0,
    output_padding: Ints = 0,
    groups: int = 1,
    dilation: Ints = 1,
    output_size: Ints | None = None,
    data_format: str = "NCL",
) -> Array:
    """`conv2d_transpose` along one axis. As in Paddle, `groups` comes before `dilation` here."""
    return _transposed(1, x, weight, bias, stride, padding, output_padding, dilation, groups, output_size, data_format)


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

    >>> jaxops.nn.conv2d_transpose(jnp.ones((1, 3, 4, 4)), jnp.ones((3, 5, 2, 2)), stride=2).shape
    (1, 5, 8, 8)
    """
    return _transposed(2, x, weight, bias, stride, padding, output_padding, dilation, groups, output_size, data_format)


@op("conv2d_transpose", outputs="Output", pir=_TRANSPOSED, history=[Added("output_padding"), NO_EFFECT], traits=_TRAITS)
@op("depthwise_conv2d_transpose", outputs="Output", pir=_TRANSPOSED, history=[Added("output_padding")], traits=_TRAITS)
def _conv2d_transpose_op(
    input: Array,
    filter: Array,
    strides: Sequence[int] = (1, 1),
    paddings: Sequence[int] = (0, 0),
    padding_algorithm: Algorithm = "EXPLICIT",
    dilations: Sequence[int] = (1, 1),
    groups: int = 1,
    data_format: Layout = "NCHW",
    output_padding: Sequence[int] = (),
    output_size: Sequence[int] = (),
) -> Array:
    padding, extra = described_padding(paddings, padding_algorithm), 0 if output_size else output_padding or 0
    size, layout = output_size or None, format_of(data_format, 2)
    return conv2d_transpose(input, filter, None, strides, padding, extra, dilations, groups, size, layout)


def conv3d_transpose(
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: Ints = 1,
    padding: Ints | str = 0,
    output_padding: Ints = 0,
    groups: int = 1,
    dilation: Ints = 1,
    output_size: Ints | None = None,
    data_format: str = "NCDHW",
) -> Array:
    """`conv2d_transpose` over volumes. As in Paddle, `groups` comes before `dilation` here."""
    return _transposed(3, x, weight, bias, stride, padding, output_padding, dilation, groups, output_size, data_format)


@op("conv3d_transpose", outputs="Output", history=[Added("output_padding")], traits=_TRAITS)
def _conv3d_transpose_op(
    input: Array,
    filter: Array,
    strides: Sequence[int] = (1, 1, 1),
    paddings: Sequence[int] = (0, 0, 0),
    output_padding: Sequence[int] = (),
    output_size: Sequence[int] = (),
    padding_algorithm: Algorithm = "EXPLICIT",
    groups: int = 1,
    dilations: Sequence[int] = (1, 1, 1),
    data_format: VolumeLayout = "NCHW",
) -> Array:
    padding, extra = described_padding(paddings, padding_algorithm), 0 if output_size else output_padding or 0
    size, layout = output_size or None, format_of(data_format, 3)
    return conv3d_transpose(input, filter, None, strides, padding, extra, groups, dilations, size, layout)
