"""What the image ops share: data formats, and the sizes of padded, strided windows."""

from typing import Any

from jax import Array
from jax.core import max_dim

from jaxops._base import checks
from jaxops._base.checks import message
from jaxops._base.sizes import require_at_least, require_shape

Pair = tuple[int, int]
Padding = tuple[Pair, Pair]  # (top, bottom), (left, right)

_FORMATS = ("NC", "NCL", "NCW", "NCHW", "NCDHW", "NLC", "NWC", "NHWC", "NDHWC")


def channel_axis(op: str, x: Array, data_format: str) -> int:
    """For an op that takes any rank, where the format says only which end the channels are at."""
    if x.ndim < 2:
        raise ValueError(message(op, "x", "have a batch and a channel dimension", f"shape {x.shape}"))
    return 1 if checks.choice(op, "data_format", data_format, _FORMATS)[1] == "C" else x.ndim - 1


def image_axes(op: str, data_format: str) -> Pair:
    """Where the height and the width are."""
    return (2, 3) if checks.choice(op, "data_format", data_format, ("NCHW", "NHWC")) == "NCHW" else (1, 2)


def spread(values: Any, axes: tuple[int, ...], fill: Any, rank: int = 4) -> tuple[Any, ...]:
    """An entry for each axis: `values` on `axes`, and `fill` on the rest."""
    given = dict(zip(axes, values))
    return tuple(given.get(axis, fill) for axis in range(rank))


def per_channel(op: str, name: str, value: Any, x: Array, axis: int) -> Array:
    """A vector with an entry for each channel, shaped to broadcast against `x`."""
    vector, channels = checks.floating(op, name, value), x.shape[axis]
    require_shape(op, name, f"have one entry for each of {channels} channels", vector.shape, (channels,))
    return vector.reshape(spread([channels], (axis,), 1, x.ndim))


def padding_of(op: str, padding: Any, x: Array, axes: Pair, kernel: Pair, stride: Pair) -> Padding:
    """Any of Paddle's forms: "SAME", "VALID", p, [h, w], [top, bottom, left, right], or a pair per axis."""
    if isinstance(padding, str):
        if checks.choice(op, "padding", padding.upper(), ("SAME", "VALID")) == "VALID":
            return (0, 0), (0, 0)
        sizes = (x.shape[axis] for axis in axes)
        height, width = (max_dim((-(-n // s) - 1) * s + k - n, 0) for n, k, s in zip(sizes, kernel, stride))
        return (height // 2, height - height // 2), (width // 2, width - width // 2)
    if isinstance(padding, list | tuple) and len(padding) == 4 and isinstance(padding[0], list | tuple):
        pairs = [checks.pair(op, "padding", pair, 0) for pair in padding]
        if any(any(pair) for axis, pair in enumerate(pairs) if axis not in axes):
            raise ValueError(message(op, "padding", "be 0 on the batch and channel axes", padding))
        return pairs[axes[0]], pairs[axes[1]]
    values = checks.integers(op, "padding", padding)
    if len(values) not in (1, 2, 4):
        raise ValueError(message(op, "padding", "hold 1, 2 or 4 integers, or 4 pairs", values))
    rows, columns = (values[:2], values[2:]) if len(values) == 4 else (values[0], values[-1])
    return checks.pair(op, "padding", rows, 0), checks.pair(op, "padding", columns, 0)


def window_counts(
    op: str, x: Array, axes: Pair, kernel: Pair, stride: Pair, pads: Padding, ceil_mode: bool = False
) -> tuple[int, ...]:
    """How many windows fit along the height and the width, each at least 1."""
    counts = []
    for axis, extent, step, padding in zip(axes, kernel, stride, pads):
        room = x.shape[axis] + sum(padding) + (step - 1) * ceil_mode
        got = f"size {x.shape[axis]} with padding {padding}"
        require_at_least(op, "x", f"be at least as large as the window of {extent}", got, room, extent)
        counts.append((room - extent) // step + 1)
    return tuple(counts)


def extents(kernel: Any, dilation: Pair) -> Pair:
    return (kernel[0] - 1) * dilation[0] + 1, (kernel[1] - 1) * dilation[1] + 1
