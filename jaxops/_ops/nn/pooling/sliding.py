"""Pooling over the sliding windows of one to three axes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Annotated, Any, Literal, overload

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxops._base import checks, numbers
from jaxops._base.checks import Ints, value_error
from jaxops._base.compiled import compiled, compiled_if_known
from jaxops._base.declare import Added, In, Pir, Static, op
from jaxops._base.dtypes import wide_dtype, widened
from jaxops._base.numbers import Real
from jaxops._base.precision import gradient_in_float32
from jaxops._base.traits import Image, Rows
from jaxops._base.windows import format_of, image_axes, padding_of, per_axis, window_counts
from jaxops._ops.nn.conv import Algorithm, Layout, VolumeLayout, described_padding
from jaxops._ops.nn.pooling import window_reductions
from jaxops._ops.nn.pooling.adaptive import adaptive_maxima, adaptive_means
from jaxops._ops.nn.pooling.window_reductions import Window

Windows = tuple[Window, ...]


def _windows(
    kind: str, rank: int, x: Any, kernel_size: Any, stride: Any, padding: Any, ceil_mode: Any, data_format: str
) -> tuple[str, Array, Windows]:
    """The function's name, its image and the windows."""
    name = f"{kind}_pool{rank}d"
    x, axes = checks.floating(name, "x", x, rank + 2), image_axes(name, data_format, rank)
    kernel = per_axis(name, "kernel_size", kernel_size, rank)
    stride = kernel if stride is None else per_axis(name, "stride", stride, rank)
    ceil_mode = checks.flag(name, "ceil_mode", ceil_mode)
    if ceil_mode and isinstance(padding, str) and padding.upper() == "VALID":
        raise value_error(name, "ceil_mode", "be False with VALID padding", ceil_mode)
    pads = padding_of(name, padding, x, axes, kernel, stride)
    counts = window_counts(name, x, axes, kernel, stride, pads, ceil_mode)
    return name, x, tuple(map(Window, axes, kernel, stride, (before for before, _ in pads), counts))


def _of_no_pixels(x: Array, windows: Windows, fill: float) -> Array | None:
    """What Paddle gives if the image is empty, and else None."""
    lengths = {window.axis: window.length for window in windows}
    if all(x.shape[axis] != 0 for axis in lengths):
        return None
    return jnp.full([lengths.get(axis, size) for axis, size in enumerate(x.shape)], fill, x.dtype)


def _maxima(name: str, x: Array, windows: Windows, return_mask: bool = False) -> Any:
    with_mask = checks.flag(name, "return_mask", return_mask)
    if (out := _of_no_pixels(x, windows, math.nan if with_mask else 0)) is not None:
        return (out, jnp.zeros(out.shape, jnp.int32)) if with_mask else out
    return _max_pool(x, windows=windows, with_mask=with_mask)


@compiled
def _max_pool(x: Array, *, windows: Windows, with_mask: bool) -> Any:
    return window_reductions.located_maxima(x, windows) if with_mask else window_reductions.maxima(x, windows)


@overload
def max_pool1d(
    x: ArrayLike, kernel_size: Ints, stride: Ints | None = ..., padding: Ints | str = ...,
    return_mask: Literal[False] = ..., ceil_mode: bool = ...,
) -> Array: ...  # fmt: skip
@overload
def max_pool1d(
    x: ArrayLike, kernel_size: Ints, stride: Ints | None = ..., padding: Ints | str = ..., *,
    return_mask: Literal[True], ceil_mode: bool = ...,
) -> tuple[Array, Array]: ...  # fmt: skip
@overload
def max_pool1d(
    x: ArrayLike, kernel_size: Ints, stride: Ints | None = ..., padding: Ints | str = ..., return_mask: bool = ...,
    ceil_mode: bool = ...,
) -> Array | tuple[Array, Array]: ...  # fmt: skip
def max_pool1d(
    x: ArrayLike,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints | str = 0,
    return_mask: bool = False,
    ceil_mode: bool = False,
) -> Array | tuple[Array, Array]:
    """`max_pool2d` along the last axis of NCL sequences."""
    return _maxima(*_windows("max", 1, x, kernel_size, stride, padding, ceil_mode, "NCL"), return_mask)


@overload
def max_pool2d(
    x: ArrayLike, kernel_size: Ints, stride: Ints | None = ..., padding: Ints | str = ...,
    return_mask: Literal[False] = ..., ceil_mode: bool = ..., data_format: str = ...,
) -> Array: ...  # fmt: skip
@overload
def max_pool2d(
    x: ArrayLike, kernel_size: Ints, stride: Ints | None = ..., padding: Ints | str = ..., *,
    return_mask: Literal[True], ceil_mode: bool = ..., data_format: str = ...,
) -> tuple[Array, Array]: ...  # fmt: skip
@overload
def max_pool2d(
    x: ArrayLike, kernel_size: Ints, stride: Ints | None = ..., padding: Ints | str = ..., return_mask: bool = ...,
    ceil_mode: bool = ..., data_format: str = ...,
) -> Array | tuple[Array, Array]: ...  # fmt: skip
def max_pool2d(
    x: ArrayLike,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints | str = 0,
    return_mask: bool = False,
    ceil_mode: bool = False,
    data_format: str = "NCHW",
) -> Array | tuple[Array, Array]:
    """The maximum of each window. With `return_mask`, also its flat position within the image.

    `stride` defaults to `kernel_size`, and `padding` takes the forms of `conv2d`. `ceil_mode` keeps a last window that
    sticks out of the image.

    Args:
        x: Images of shape `(N, C, H, W)`, or `(N, H, W, C)` in the format "NHWC".
        kernel_size: The window: one integer, or its height and width.
        stride: The step between windows. It defaults to `kernel_size`.
        padding: In any of the forms that `conv2d` takes.
        return_mask: Also give the position of each maximum.
        ceil_mode: Keep a last window that sticks out of the image.
        data_format: "NCHW" or "NHWC".

    Returns:
        Images of shape `(N, C, H_out, W_out)` in the format of `x`, where `H_out = (H + top + bottom - kernel height)
        // stride + 1`, and `W_out` likewise. With `return_mask`, the pair `(maxima, positions)`, both of that shape.

    >>> jaxops.nn.max_pool2d(jnp.arange(9.0).reshape(1, 1, 3, 3), 2, ceil_mode=True).tolist()
    [[[[4.0, 5.0], [7.0, 8.0]]]]
    """
    return _maxima(*_windows("max", 2, x, kernel_size, stride, padding, ceil_mode, data_format), return_mask)


@overload
def max_pool3d(
    x: ArrayLike, kernel_size: Ints, stride: Ints | None = ..., padding: Ints | str = ...,
    return_mask: Literal[False] = ..., ceil_mode: bool = ..., data_format: str = ...,
) -> Array: ...  # fmt: skip
@overload
def max_pool3d(
    x: ArrayLike, kernel_size: Ints, stride: Ints | None = ..., padding: Ints | str = ..., *,
    return_mask: Literal[True], ceil_mode: bool = ..., data_format: str = ...,
) -> tuple[Array, Array]: ...  # fmt: skip
@overload
def max_pool3d(
    x: ArrayLike, kernel_size: Ints, stride: Ints | None = ..., padding: Ints | str = ..., return_mask: bool = ...,
    ceil_mode: bool = ..., data_format: str = ...,
) -> Array | tuple[Array, Array]: ...  # fmt: skip
def max_pool3d(
    x: ArrayLike,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints | str = 0,
    return_mask: bool = False,
    ceil_mode: bool = False,
    data_format: str = "NCDHW",
) -> Array | tuple[Array, Array]:
    """`max_pool2d` over volumes."""
    return _maxima(*_windows("max", 3, x, kernel_size, stride, padding, ceil_mode, data_format), return_mask)


def _means(name: str, x: Array, windows: Windows, exclusive: bool, divisor_override: Any = None) -> Array:
    exclusive = checks.flag(name, "exclusive", exclusive)
    if (out := _of_no_pixels(x, windows, math.nan if len(windows) < 3 else 0)) is None:
        out = _avg_pool(x, windows=windows, exclusive=exclusive)
    if divisor_override is None:
        return out
    divisor = numbers.positive(name, "divisor_override", divisor_override)
    factor = math.prod(window.kernel for window in windows) / divisor
    return gradient_in_float32(jnp.multiply)(out, factor)


@compiled
def _avg_pool(x: Array, *, windows: Windows, exclusive: bool) -> Array:
    wide = wide_dtype(x.dtype)
    area = jnp.ones((), wide)
    for window in windows:
        axis, starts, ends, _ = window_reductions.span_of(window)
        margin = 0 if exclusive else window.before  # Paddle takes the leading padding for both sides
        lengths = jnp.minimum(ends, x.shape[axis] + margin) - jnp.maximum(starts, -margin)
        area = area * window_reductions.along(
            lengths.astype(wide), axis, x.ndim
        )  # negative past the end, so the mean is 0
    return (window_reductions.sums(x.astype(wide), windows) / area).astype(x.dtype)


def avg_pool1d(
    x: ArrayLike,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints | str = 0,
    exclusive: bool = True,
    ceil_mode: bool = False,
) -> Array:
    """`avg_pool2d` along the last axis of NCL sequences. As in Paddle, `exclusive` comes before `ceil_mode` here."""
    return _means(*_windows("avg", 1, x, kernel_size, stride, padding, ceil_mode, "NCL"), exclusive)


def avg_pool2d(
    x: ArrayLike,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints | str = 0,
    ceil_mode: bool = False,
    exclusive: bool = True,
    divisor_override: Real | None = None,
    data_format: str = "NCHW",
) -> Array:
    """The mean of each window. With `exclusive`, padding does not count toward it.

    As in Paddle, `divisor_override` multiplies that mean by the kernel's area and divides it by this.

    Args:
        x: Images of shape `(N, C, H, W)`, or `(N, H, W, C)` in the format "NHWC".
        kernel_size: The window: one integer, or its height and width.
        stride: The step between windows. It defaults to `kernel_size`.
        padding: In any of the forms that `conv2d` takes.
        ceil_mode: Keep a last window that sticks out of the image.
        exclusive: Leave the padding out of the count.
        divisor_override: A divisor in place of the kernel's area.
        data_format: "NCHW" or "NHWC".

    Returns:
        Images of shape `(N, C, H_out, W_out)` in the format of `x`, where `H_out = (H + top + bottom - kernel height)
        // stride + 1`, and `W_out` likewise.

    >>> jaxops.nn.avg_pool2d(jnp.ones((1, 1, 2, 2)), 2, padding=1, exclusive=False).tolist()
    [[[[0.25, 0.25], [0.25, 0.25]]]]
    """
    windowed = _windows("avg", 2, x, kernel_size, stride, padding, ceil_mode, data_format)
    return _means(*windowed, exclusive, divisor_override)


def avg_pool3d(
    x: ArrayLike,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints | str = 0,
    ceil_mode: bool = False,
    exclusive: bool = True,
    divisor_override: Real | None = None,
    data_format: str = "NCDHW",
) -> Array:
    """`avg_pool2d` over volumes.

    >>> jaxops.nn.avg_pool3d(jnp.arange(8.0).reshape(1, 1, 2, 2, 2), 2).item()
    3.5
    """
    windowed = _windows("avg", 3, x, kernel_size, stride, padding, ceil_mode, data_format)
    return _means(*windowed, exclusive, divisor_override)


def _norms(name: str, x: Array, windows: Windows, norm_type: Real) -> Array:
    order = numbers.not_zero(name, "norm_type", norm_type)
    if numbers.is_surely(order, math.inf):
        return _maxima(name, x, windows)
    if (out := _of_no_pixels(x, windows, 0)) is not None:
        return out
    if not numbers.is_traced(order):
        return _lp_pool(x, windows=windows, order=float(order))
    finite = _lp_pool(x, windows=windows, order=jnp.where(order == math.inf, 2, order))
    return jnp.where(order == math.inf, _maxima(name, x, windows), finite)


@compiled_if_known
def _lp_pool(x: Array, *, windows: Windows, order: Real) -> Array:
    wide = widened(x)
    powers = wide ** (lax.stop_gradient(order) if numbers.is_traced(order) else order)
    if numbers.is_traced(order):  # JAX's gradient for the order is NaN at a negative value, even where it is whole
        sizes = lax.stop_gradient(jnp.where(wide == 0, 1, abs(wide)))
        powers *= sizes ** (order - lax.stop_gradient(order))
    return (window_reductions.sums(powers, windows) ** (1 / order)).astype(x.dtype)


def lp_pool1d(
    x: ArrayLike,
    norm_type: Real,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints | str = 0,
    ceil_mode: bool = False,
    data_format: str = "NCL",
) -> Array:
    """`lp_pool2d` along one axis."""
    return _norms(*_windows("lp", 1, x, kernel_size, stride, padding, ceil_mode, data_format), norm_type)


def lp_pool2d(
    x: ArrayLike,
    norm_type: Real,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints | str = 0,
    ceil_mode: bool = False,
    data_format: str = "NCHW",
) -> Array:
    """`sum(x ** norm_type) ** (1 / norm_type)` of each window, or at infinity its maximum. No magnitude is taken."""
    return _norms(*_windows("lp", 2, x, kernel_size, stride, padding, ceil_mode, data_format), norm_type)


def _described(
    kind: str,
    rank: int,
    x: Array,
    ksize: Sequence[int],
    strides: Sequence[int],
    padding: Sequence[int] | str,
    ceil_mode: bool,
    whole: bool,
    adaptive: bool,
    data_format: str,
    option: Any,
) -> Any:
    """What the ops share. `option` is `exclusive` for means, `return_mask` for maxima, and the order for norms."""
    x, layout = checks.of_rank(f"{kind}_pool{rank}d", "x", x, rank + 2), format_of(data_format, rank)
    if whole:  # Paddle replaces `ksize`, even where that is an adaptive output's size
        ksize, strides, padding = [x.shape[axis] for axis in image_axes(kind, layout, rank)], [1], "VALID"
    if (whole or adaptive) and kind != "lp":
        size = ksize if adaptive else 1
        return (
            adaptive_means(rank, x, size, layout) if kind == "avg" else adaptive_maxima(rank, x, size, option, layout)
        )
    sides = 0 if padding == "VALID" else padding  # the op, unlike the Python function, takes it with ceil_mode
    finish: Any = {"max": _maxima, "avg": _means, "lp": _norms}[kind]
    return finish(*_windows(kind, rank, x, ksize, strides, sides, ceil_mode, layout), option)


@op("pool2d", pir=Pir(operands="x ksize"), traits=[Image()])
def _pool2d_op(
    x: Array,
    *,
    pooling_type: Literal["max", "avg"] = "max",
    ksize: Sequence[int],
    strides: Sequence[int] = (1, 1),
    paddings: Sequence[int] = (0, 0),
    padding_algorithm: Algorithm = "EXPLICIT",
    ceil_mode: bool = False,
    exclusive: bool = True,
    global_pooling: bool = False,
    adaptive: bool = False,
    data_format: Layout = "NCHW",
) -> Array:
    windows = (ksize, strides, described_padding(paddings, padding_algorithm), ceil_mode, global_pooling, adaptive)
    return _described(pooling_type, 2, x, *windows, data_format, exclusive and pooling_type == "avg")


@op("pool3d", pir=Pir(renamed={"kernel_size": "ksize"}), traits=[Image()])
def _pool3d_op(
    x: Array,
    ksize: Sequence[int],
    strides: Sequence[int] = (1, 1, 1),
    paddings: Sequence[int] = (0, 0, 0),
    ceil_mode: bool = False,
    exclusive: bool = True,
    data_format: VolumeLayout = "NCDHW",
    pooling_type: Literal["max", "avg"] = "max",
    global_pooling: bool = False,
    adaptive: bool = False,
    padding_algorithm: Algorithm = "EXPLICIT",
) -> Array:
    windows = (ksize, strides, described_padding(paddings, padding_algorithm), ceil_mode, global_pooling, adaptive)
    return _described(pooling_type, 3, x, *windows, data_format, exclusive and pooling_type == "avg")


@op("lp_pool2d", outputs="out", pir=Pir(operands="x kernel_size"), ignored=["exclusive"], traits=[Image()])
def _lp_pool2d_op(
    x: Annotated[Array, In("x")],
    kernel_size: Annotated[Sequence[int], Static("KernelSizeTensor", "KernelSizeTensorList*")],
    strides: Sequence[int] = (1, 1),
    paddings: Sequence[int] = (0, 0),
    ceil_mode: bool = False,
    data_format: Layout = "NCHW",
    pooling_type: Literal["lp"] = "lp",
    global_pooling: bool = False,
    adaptive: Literal[False] = False,
    padding_algorithm: Algorithm = "EXPLICIT",
    norm_type: float = 0.0,
) -> Array:
    padding = described_padding(paddings, padding_algorithm)
    return _described(
        "lp", 2, x, kernel_size, strides, padding, ceil_mode, global_pooling, False, data_format, norm_type
    )


_WITH_INDEX: dict[str, Any] = {
    "outputs": "Out Mask",
    "pir": Pir(renamed={"kernel_size": "ksize"}),
    "history": [Added("ceil_mode")],
    "traits": [Rows()],
}


@op("max_pool2d_with_index", **_WITH_INDEX)
def _max_pool2d_with_index_op(
    x: Array,
    ksize: Sequence[int],
    strides: Sequence[int] = (1, 1),
    paddings: Sequence[int] = (0, 0),
    global_pooling: bool = False,
    adaptive: bool = False,
    ceil_mode: bool = False,
) -> tuple[Array, Array]:
    return _described("max", 2, x, ksize, strides, paddings, ceil_mode, global_pooling, adaptive, "NCHW", True)


@op("max_pool3d_with_index", **_WITH_INDEX)
def _max_pool3d_with_index_op(
    x: Array,
    ksize: Sequence[int],
    strides: Sequence[int] = (1, 1, 1),
    paddings: Sequence[int] = (0, 0, 0),
    global_pooling: bool = False,
    adaptive: bool = False,
    ceil_mode: bool = False,
) -> tuple[Array, Array]:
    return _described("max", 3, x, ksize, strides, paddings, ceil_mode, global_pooling, adaptive, "NCDHW", True)
