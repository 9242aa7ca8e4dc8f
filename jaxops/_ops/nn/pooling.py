"""Pooling over windows of an image."""

from collections.abc import Sequence
from typing import Any, Literal

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.core import max_dim
from jax.typing import ArrayLike

from jaxops._base import checks
from jaxops._base.checks import Ints, message
from jaxops._base.compiled import compiled
from jaxops._base.declare import Added, Integers, Pir, op
from jaxops._base.sizes import require_at_least, require_shape
from jaxops._base.traits import Image, Rows
from jaxops._base.windows import Padding, Pair, format_of, image_axes, padding_of, spread, window_counts
from jaxops._ops.math.reductions import unfused
from jaxops._ops.nn.convolution import Algorithm, Layout, described_padding
from jaxops._ops.tensor.indexing import indices as checked_indices
from jaxops._ops.tensor.indexing import with_tangent_of

_Spans = list[tuple[Array, Array, Any]]  # for height and width: each window's start, its end, and the longest


def _windows(
    name: str, x: Array, kernel_size: Any, stride: Any, padding: Any, ceil_mode: Any, data_format: str
) -> dict[str, Any]:
    axes, kernel = image_axes(name, data_format), checks.pair(name, "kernel_size", kernel_size)
    stride = kernel if stride is None else checks.pair(name, "stride", stride)
    ceil_mode = checks.flag(name, "ceil_mode", ceil_mode)
    if ceil_mode and isinstance(padding, str) and padding.upper() == "VALID":
        raise ValueError(message(name, "ceil_mode", "be False with VALID padding", ceil_mode))
    pads = padding_of(name, padding, x, axes, kernel, stride)
    counts = window_counts(name, x, axes, kernel, stride, pads, ceil_mode)
    return {"axes": axes, "kernel": kernel, "stride": stride, "pads": pads, "counts": counts}


def _reduce(
    x: Array, start: float, reducer: Any, axes: Pair, kernel: Pair, stride: Pair, pads: Padding, counts: Pair
) -> Array:
    covered = [
        (p[0], max_dim((n - 1) * s + k - p[0] - x.shape[a], 0))
        for a, k, s, p, n in zip(axes, kernel, stride, pads, counts)
    ]
    window, steps, padding = spread(kernel, axes, 1), spread(stride, axes, 1), spread(covered, axes, (0, 0))
    out = lax.reduce_window(x, np.array(start, x.dtype), reducer, window, steps, padding)
    for axis, count in zip(axes, counts):
        out = out if out.shape[axis] == count else jnp.take(out, jnp.arange(count), axis, mode="clip")
    return out


def max_pool2d(
    x: ArrayLike,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints | str = 0,
    return_mask: bool = False,
    ceil_mode: bool = False,
    data_format: str = "NCHW",
) -> Any:
    """The maximum of each window. With `return_mask`, also its flat position within the image.

    `stride` defaults to `kernel_size`, and `padding` takes the forms of `conv2d`.

    >>> max_pool2d(jnp.arange(9.0).reshape(1, 1, 3, 3), 2, ceil_mode=True).tolist()
    [[[[4.0, 5.0], [7.0, 8.0]]]]
    """
    name = "max_pool2d"
    x = checks.floating(name, "x", x, 4)
    windows = _windows(name, x, kernel_size, stride, padding, ceil_mode, data_format)
    return _max_pool2d(x, with_mask=checks.flag(name, "return_mask", return_mask), **windows)


@compiled
def _max_pool2d(
    x: Array, *, with_mask: bool, axes: Pair, kernel: Pair, stride: Pair, pads: Padding, counts: Pair
) -> Any:
    if with_mask:
        starts = [jnp.arange(n) * s - p[0] for n, s, p in zip(counts, stride, pads)]
        return _first_maxima(x, axes, [(start, start + k, k) for start, k in zip(starts, kernel)])
    out = _reduce(x, -np.inf, lax.max, axes, kernel, stride, pads, counts)
    return jnp.where(out == -np.inf, jnp.finfo(x.dtype).min, out)  # Paddle starts from the lowest finite value


def _gathered(x: Array, axis: int, span: tuple[Array, Array, Any], fill: Any) -> Array:
    """`x` with `axis` replaced by (window, place in the window)."""
    starts, ends, longest = span
    positions = starts[:, None] + jnp.arange(longest)[None]
    inside = (positions >= 0) & (positions < jnp.minimum(ends, x.shape[axis])[:, None])
    shape = spread(positions.shape, (axis, axis + 1), 1, x.ndim + 1)
    return jnp.where(inside.reshape(shape), jnp.take(x, positions, axis, mode="clip"), fill)


def _first_maxima(x: Array, axes: Pair, spans: _Spans) -> tuple[Array, Array]:
    """Each window's maximum and its flat position. Of equal values the first wins, and has the gradient."""
    mask = lax.broadcasted_iota(np.int32, x.shape, axes[0]) * x.shape[axes[1]]
    mask = (mask + lax.broadcasted_iota(np.int32, x.shape, axes[1])).astype(np.int32)
    for axis, span in zip(axes[::-1], spans[::-1]):
        values, places = _gathered(x, axis, span, jnp.finfo(x.dtype).min), _gathered(mask, axis, span, -1)
        best = jnp.argmax(values, axis + 1, keepdims=True)
        x, mask = (jnp.take_along_axis(part, best, axis + 1).squeeze(axis + 1) for part in (values, places))
    return x, mask


def avg_pool2d(
    x: ArrayLike,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints | str = 0,
    ceil_mode: bool = False,
    exclusive: bool = True,
    divisor_override: float | None = None,
    data_format: str = "NCHW",
) -> Array:
    """The mean of each window. With `exclusive`, padding does not count toward it.

    As in Paddle, `divisor_override` multiplies that mean by the kernel's area and divides it by this.

    >>> avg_pool2d(jnp.ones((1, 1, 2, 2)), 2, padding=1, exclusive=False).tolist()
    [[[[0.25, 0.25], [0.25, 0.25]]]]
    """
    name = "avg_pool2d"
    x = checks.floating(name, "x", x, 4)
    windows = _windows(name, x, kernel_size, stride, padding, ceil_mode, data_format)
    out = _avg_pool2d(x, exclusive=checks.flag(name, "exclusive", exclusive), **windows)
    if divisor_override is None:
        return out
    divisor = checks.number(name, "divisor_override", divisor_override)
    if divisor <= 0:
        raise ValueError(message(name, "divisor_override", "be positive", divisor))
    return out * (windows["kernel"][0] * windows["kernel"][1] / divisor)


@compiled
def _avg_pool2d(
    x: Array, *, exclusive: bool, axes: Pair, kernel: Pair, stride: Pair, pads: Padding, counts: Pair
) -> Array:
    wide = jnp.promote_types(x.dtype, jnp.float32)
    area = jnp.ones((), wide)
    for axis, k, s, (before, _), count in zip(axes, kernel, stride, pads, counts):
        starts = jnp.arange(count) * s - before
        margin = 0 if exclusive else before  # Paddle takes the leading padding for both sides
        lengths = jnp.minimum(starts + k, x.shape[axis] + margin) - jnp.maximum(starts, -margin)
        area = area * jnp.maximum(lengths, 0).astype(wide).reshape(spread([count], (axis,), 1))
    return (_reduce(x.astype(wide), 0, lax.add, axes, kernel, stride, pads, counts) / area).astype(x.dtype)


def _output_size(name: str, x: Array, axes: Pair, output_size: Any) -> Pair:
    wanted = output_size if isinstance(output_size, list | tuple) else checks.pair(name, "output_size", output_size)
    if len(wanted) != 2:
        raise ValueError(message(name, "output_size", "be one integer or two", output_size))
    height, width = (
        x.shape[axis] if n is None else checks.integer(name, "output_size", n, symbolic=True)
        for axis, n in zip(axes, wanted)
    )
    for axis, n in zip(axes, (height, width)):
        require_at_least(name, "output_size", "be at least 1", output_size, n, 1)
        require_at_least(name, "x", "not be an empty image", f"shape {x.shape}", x.shape[axis], 1)
    return height, width


def _adaptive_span(size: Any, count: Any) -> tuple[Array, Array, Any]:
    index = jnp.arange(count)
    return index * size // count, -(-(index + 1) * size // count), size // count + 2


def adaptive_avg_pool2d(x: ArrayLike, output_size: Any, data_format: str = "NCHW") -> Array:
    """The means of windows that tile the image into `output_size`, overlapping where it does not divide.

    A size of `None` keeps the input's.

    >>> adaptive_avg_pool2d(jnp.arange(3.0).reshape(1, 1, 1, 3), (1, 2)).tolist()
    [[[[0.5, 1.5]]]]
    """
    name = "adaptive_avg_pool2d"
    x, axes = checks.floating(name, "x", x, 4), image_axes(name, data_format)
    return _adaptive_avg_pool2d(x, axes=axes, counts=_output_size(name, x, axes, output_size))


@compiled
def _adaptive_avg_pool2d(x: Array, *, axes: Pair, counts: Pair) -> Array:
    out = unfused(x.astype(jnp.promote_types(x.dtype, jnp.float32)))
    for axis, count in zip(axes, counts):
        size = x.shape[axis]
        if size % count == 0:
            out = out.reshape(*out.shape[:axis], count, size // count, *out.shape[axis + 1 :]).mean(axis + 1)
        else:
            span = _adaptive_span(size, count)
            lengths = (span[1] - span[0]).astype(out.dtype).reshape(spread([count], (axis,), 1))
            out = _gathered(out, axis, span, 0).sum(axis + 1) / lengths
    return out.astype(x.dtype)


def adaptive_max_pool2d(x: ArrayLike, output_size: Any, return_mask: bool = False) -> Any:
    """The maxima of the windows of `adaptive_avg_pool2d`, on NCHW images, and optionally their positions.

    >>> adaptive_max_pool2d(jnp.arange(3.0).reshape(1, 1, 1, 3), (1, 2)).tolist()
    [[[[1.0, 2.0]]]]
    """
    name = "adaptive_max_pool2d"
    out, mask = adaptive_maxima(checks.floating(name, "x", x, 4), output_size, "NCHW")
    return (out, mask) if checks.flag(name, "return_mask", return_mask) else out


def adaptive_maxima(x: Array, output_size: Any, data_format: str) -> tuple[Array, Array]:
    name = "adaptive_max_pool2d"
    x, axes = checks.floating(name, "x", x, 4), image_axes(name, data_format)
    return _adaptive_max_pool2d(x, axes=axes, counts=_output_size(name, x, axes, output_size))


@compiled
def _adaptive_max_pool2d(x: Array, *, axes: Pair, counts: Pair) -> tuple[Array, Array]:
    return _first_maxima(x, axes, [_adaptive_span(x.shape[axis], n) for axis, n in zip(axes, counts)])


def max_unpool2d(
    x: ArrayLike,
    indices: ArrayLike,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    data_format: str = "NCHW",
    output_size: Ints | None = None,
) -> Array:
    """Put each value of `x` at its position from `max_pool2d`'s mask, in an image of zeros.

    >>> max_unpool2d(jnp.full((1, 1, 1, 1), 7.0), jnp.full((1, 1, 1, 1), 2), 2).tolist()
    [[[[0.0, 0.0], [7.0, 0.0]]]]
    """
    name = "max_unpool2d"
    x = checks.floating(name, "x", x, 4)
    checks.choice(name, "data_format", data_format, ("NCHW",))
    kernel, pads = checks.pair(name, "kernel_size", kernel_size), checks.pair(name, "padding", padding, 0)
    stride = kernel if stride is None else checks.pair(name, "stride", stride)
    size = natural = tuple((n - 1) * s + k - 2 * p for n, s, k, p in zip(x.shape[2:], stride, kernel, pads))
    if output_size is not None:
        size = checks.integers(name, "output_size", output_size, symbolic=True)
        rule = f"be 2 or 4 sizes that end within a stride of {natural}"
        if len(size) not in (2, 4):
            raise ValueError(message(name, "output_size", rule, size))
        size = size[-2:]
        for wanted, usual, s in zip(size, natural, stride):
            require_at_least(name, "output_size", rule, size, wanted, usual - s + 1)
            require_at_least(name, "output_size", rule, size, usual + s - 1, wanted)
    for length in size:
        require_at_least(name, "padding", "leave an output", padding, length, 1)
    positions = checked_indices(name, "indices", indices, size[0] * size[1], negative=False)
    require_shape(name, "indices", f"have the shape of x, {x.shape}", positions.shape, x.shape)
    return _max_unpool2d(x, positions, size=size)


@compiled
def _max_unpool2d(x: Array, positions: Array, *, size: Pair) -> Array:
    n, c, height, width = x.shape
    values, positions = (part.reshape(n * c, height * width) for part in (x, positions))
    image, shape = jnp.arange(n * c)[:, None], (n * c, size[0] * size[1])
    # Overlapping windows can repeat a position. In Paddle the last value stays, and every one has a gradient.
    last = jnp.full(shape, -1).at[image, positions].max(jnp.arange(height * width))
    kept = jnp.where(last < 0, 0, jnp.take_along_axis(lax.stop_gradient(values), last, 1))
    summed = jnp.zeros(shape, x.dtype).at[image, positions].add(values)
    return with_tangent_of(summed, kept, 1).reshape(n, c, *size)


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
    layout, padding = format_of(data_format, 2), described_padding(paddings, padding_algorithm)
    if global_pooling or adaptive:
        size = (1, 1) if global_pooling else ksize
        return adaptive_avg_pool2d(x, size, layout) if pooling_type == "avg" else adaptive_maxima(x, size, layout)[0]
    sides = 0 if padding == "VALID" else padding  # the op, unlike the Python function, takes it with ceil_mode
    if pooling_type == "avg":
        return avg_pool2d(x, ksize, strides, sides, ceil_mode, exclusive, None, layout)
    return max_pool2d(x, ksize, strides, sides, False, ceil_mode, layout)


@op(
    "max_pool2d_with_index",
    outputs="Out Mask",
    pir=Pir(renamed={"kernel_size": "ksize"}),
    history=[Added("ceil_mode")],
    traits=[Rows()],
)
def _max_pool2d_with_index_op(
    x: Array,
    ksize: Sequence[int],
    strides: Sequence[int] = (1, 1),
    paddings: Sequence[int] = (0, 0),
    global_pooling: bool = False,
    adaptive: bool = False,
    ceil_mode: bool = False,
) -> tuple[Array, Array]:
    if global_pooling or adaptive:
        return adaptive_maxima(x, (1, 1) if global_pooling else ksize, "NCHW")
    return max_pool2d(x, ksize, strides, paddings, True, ceil_mode)


@op("unpool", pir=Pir(operands="x indices output_size", renamed={"padding": "paddings"}))
def _unpool_op(
    x: Array,
    indices: Integers,
    *,
    unpooling_type: Literal["max"] = "max",
    ksize: Sequence[int],
    strides: Sequence[int] = (1, 1),
    paddings: Sequence[int] = (0, 0),
    data_format: Literal["NCHW"] = "NCHW",
    output_size: Sequence[int] = (0, 0),
) -> Array:
    return max_unpool2d(x, indices, ksize, strides, paddings, data_format, output_size if any(output_size) else None)
