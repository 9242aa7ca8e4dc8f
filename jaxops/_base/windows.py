"""What the image ops share, for one to three spatial axes: data formats, and the sizes of padded, strided windows."""

from collections.abc import Sequence
from typing import Any

from jax import Array
from jax.core import max_dim

from jaxops._base import checks
from jaxops._base.checks import value_error
from jaxops._base.sizes import require_at_least, require_shape, surely_less

Pair = tuple[int, int]
Sizes = tuple[int, ...]  # one for each spatial axis
Padding = tuple[Pair, ...]  # (before, after) for each spatial axis

FORMATS = {1: ("NCL", "NLC"), 2: ("NCHW", "NHWC"), 3: ("NCDHW", "NDHWC")}
_ANY_FORMAT = ("NC", "NCL", "NCW", "NCHW", "NCDHW", "NLC", "NWC", "NHWC", "NDHWC")


def channel_axis(op: str, x: Array, data_format: str) -> int:
    """For an op that takes any rank, where the format says only which end the channels are at."""
    if x.ndim < 2:
        raise value_error(op, "x", "have a batch and a channel dimension", f"shape {x.shape}")
    return 1 if checks.choice(op, "data_format", data_format, _ANY_FORMAT)[1] == "C" else x.ndim - 1


def spatial_axes(rank: int, channels_last: bool) -> Sizes:
    return tuple(range(2 - channels_last, 2 - channels_last + rank))


def image_axes(op: str, data_format: str, rank: int = 2) -> Sizes:
    """Where the `rank` spatial axes are."""
    return spatial_axes(rank, checks.choice(op, "data_format", data_format, FORMATS[rank])[-1] == "C")


def format_of(described: str, rank: int) -> str:
    """An op's description may name the format of another rank, or "AnyLayout", which is channels first."""
    return FORMATS[rank][described[-1] == "C"]


def spread(values: Any, axes: Sequence[int], fill: Any, rank: int = 4) -> tuple[Any, ...]:
    """An entry for each axis: `values` on `axes`, and `fill` on the rest."""
    given = dict(zip(axes, values))
    return tuple(given.get(axis, fill) for axis in range(rank))


def per_channel(op: str, name: str, value: Any, x: Array, axis: int) -> Array:
    """A vector with an entry for each channel, shaped to broadcast against `x`."""
    vector, channels = checks.floating(op, name, value), x.shape[axis]
    require_shape(op, name, f"have one entry for each of {channels} channels", vector.shape, (channels,))
    return vector.reshape(spread([channels], (axis,), 1, x.ndim))


def per_axis(op: str, name: str, value: Any, rank: int, least: int = 1) -> Sizes:
    """An integer for each spatial axis, or one for all."""
    values = checks.integers(op, name, value)
    if len(values) not in (1, rank):
        raise value_error(op, name, f"be one integer, or one for each of {rank} axes", values)
    return tuple(checks.at_least(op, name, item, least) for item in values) * (rank // len(values))


def _overhangs(room: Any, extent: int, step: int) -> bool:
    """Paddle's count of windows rounds toward zero, so one that is too large by less than the stride still counts."""
    return surely_less(room, extent) and surely_less(extent - room, step)


def padding_of(op: str, padding: Any, x: Array, axes: Sizes, kernel: Sizes, stride: Sizes) -> Padding:
    """The stated padding, with more after the data where the only window overhangs it."""
    stated, pads = stated_padding(op, padding, x, axes, kernel, stride), []
    for axis, extent, step, (before, after) in zip(axes, kernel, stride, stated):
        room = before + x.shape[axis] + after
        pads.append((before, after + extent - room if _overhangs(room, extent, step) else after))
    return tuple(pads)


def stated_padding(op: str, padding: Any, x: Array, axes: Sizes, kernel: Sizes, stride: Sizes) -> Padding:
    """Any of Paddle's forms: "SAME", "VALID", p, one or two for each spatial axis, or a pair for every axis."""
    rank = len(axes)
    if isinstance(padding, str):
        if checks.choice(op, "padding", padding.upper(), ("SAME", "VALID")) == "VALID":
            return ((0, 0),) * rank
        totals = (max_dim((-(-x.shape[a] // s) - 1) * s + k - x.shape[a], 0) for a, k, s in zip(axes, kernel, stride))
        return tuple((total // 2, total - total // 2) for total in totals)
    if isinstance(padding, list | tuple) and len(padding) == rank + 2 and isinstance(padding[0], list | tuple):
        pairs = [checks.pair(op, "padding", pair, 0) for pair in padding]
        if any(any(pair) for axis, pair in enumerate(pairs) if axis not in axes):
            raise value_error(op, "padding", "be 0 on the batch and channel axes", padding)
        return tuple(pairs[axis] for axis in axes)
    values = checks.integers(op, "padding", padding)
    if len(values) not in (1, rank, 2 * rank):
        rule = f"hold one integer, one or two for each of {rank} axes, or {rank + 2} pairs"
        raise value_error(op, "padding", rule, values)
    sides = [checks.at_least(op, "padding", value, 0) for value in values for _ in range(2 * rank // len(values))]
    return tuple(zip(sides[::2], sides[1::2]))


def window_counts(
    op: str, x: Any, axes: Sizes, kernel: Sizes, stride: Sizes, pads: Padding, ceil_mode: bool = False
) -> Sizes:
    """How many windows there are along each of `axes`: at least 1, unless the axis is empty."""
    counts = []
    for axis, extent, step, padding in zip(axes, kernel, stride, pads):
        room = x.shape[axis] + sum(padding) + (step - 1) * ceil_mode
        if _overhangs(room, extent, step):
            counts.append(1)
        elif x.shape[axis] == 0 and surely_less(room, extent):
            counts.append(0)
        else:
            rule = f"be at least as large as the {'x'.join(map(str, kernel))} window"
            got = f"spatial size {'x'.join(str(x.shape[a]) for a in axes)} with padding {pads}"
            require_at_least(op, "x", rule, got, room, extent)
            counts.append((room - extent) // step + 1)
    return tuple(counts)


def extents(kernel: Any, dilation: Sizes) -> Sizes:
    return tuple((k - 1) * d + 1 for k, d in zip(kernel, dilation))


def layout_of(op: str, x: Array, data_format: str | None, ranks: Sequence[int] = (3, 4, 5)) -> str:
    """For an op whose format defaults to channels first, and may be in lower case or call a length W."""
    if x.ndim not in ranks:
        raise value_error(op, "x", f"have {' or '.join(map(str, ranks))} dimensions", f"shape {x.shape}")
    formats = FORMATS[x.ndim - 2]
    if data_format is None:
        return formats[0]
    given = data_format.upper() if isinstance(data_format, str) else data_format
    return format_of(checks.choice(op, "data_format", given, formats + ("NCW", "NWC") * (x.ndim == 3)), x.ndim - 2)
