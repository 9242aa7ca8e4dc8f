"""Ops that move values between channels and pixels, or frames."""

from __future__ import annotations

from typing import Any, Literal

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxops._base import checks, numbers
from jaxops._base.declare import Added, op
from jaxops._base.numbers import Real
from jaxops._base.sizes import divided
from jaxops._base.traits import Image, Rows
from jaxops._base.windows import image_axes, spread

_Format = Literal["NCHW", "NHWC"]


def _images(name: str, x: Any, data_format: str) -> tuple[Array, int]:
    """The images, and their channel axis."""
    image_axes(name, data_format)
    return checks.of_rank(name, "x", x, 4), data_format.index("C")


def pixel_shuffle(x: ArrayLike, upscale_factor: int, data_format: str = "NCHW") -> Array:
    """Spread each run of `upscale_factor ** 2` channels over a square of pixels.

    >>> jaxops.nn.pixel_shuffle(jnp.arange(4).reshape(1, 4, 1, 1), 2).tolist()
    [[[[0, 1], [2, 3]]]]
    """
    name = "pixel_shuffle"
    (x, axis), side = _images(name, x, data_format), checks.at_least(name, "upscale_factor", upscale_factor, 1)
    x = jnp.moveaxis(x, axis, 1)
    n, c, h, w = x.shape
    c = divided(name, "upscale_factor", f"have a square that divides the {c} channels", side, c, side * side)
    out = x.reshape(n, c, side, side, h, w).transpose(0, 1, 4, 2, 5, 3).reshape(n, c, h * side, w * side)
    return jnp.moveaxis(out, 1, axis)


@op("pixel_shuffle", history=[Added("data_format")], traits=[Image()])
def _pixel_shuffle_op(x: Array, upscale_factor: int = 1, data_format: _Format = "NCHW") -> Array:
    return pixel_shuffle(x, upscale_factor, data_format)


def pixel_unshuffle(x: ArrayLike, downscale_factor: int, data_format: str = "NCHW") -> Array:
    """The inverse of `pixel_shuffle`: each square of pixels becomes a run of channels."""
    name = "pixel_unshuffle"
    (x, axis), side = _images(name, x, data_format), checks.at_least(name, "downscale_factor", downscale_factor, 1)
    x = jnp.moveaxis(x, axis, 1)
    n, c = x.shape[:2]
    h, w = (divided(name, "downscale_factor", f"divide the sides {x.shape[2:]}", side, s, side) for s in x.shape[2:])
    out = x.reshape(n, c, h, side, w, side).transpose(0, 1, 3, 5, 2, 4).reshape(n, c * side * side, h, w)
    return jnp.moveaxis(out, 1, axis)


@op("pixel_unshuffle", traits=[Image()])
def _pixel_unshuffle_op(x: Array, downscale_factor: int = 1, data_format: _Format = "NCHW") -> Array:
    return pixel_unshuffle(x, downscale_factor, data_format)


def channel_shuffle(x: ArrayLike, groups: int, data_format: str = "NCHW") -> Array:
    """Interleave the channels of `groups` equal runs.

    >>> jaxops.nn.channel_shuffle(jnp.arange(6).reshape(1, 6, 1, 1), 2).ravel().tolist()
    [0, 3, 1, 4, 2, 5]
    """
    name = "channel_shuffle"
    (x, axis), groups = _images(name, x, data_format), checks.at_least(name, "groups", groups, 1)
    size = divided(name, "groups", f"divide the {x.shape[axis]} channels", groups, x.shape[axis], groups)
    return x.reshape(*x.shape[:axis], groups, size, *x.shape[axis + 1 :]).swapaxes(axis, axis + 1).reshape(x.shape)


@op("channel_shuffle", traits=[Image()])
def _channel_shuffle_op(x: Array, groups: int, data_format: _Format = "NCHW") -> Array:
    return channel_shuffle(x, groups, data_format)


@op("shuffle_channel", traits=[Rows()])
def _shuffle_channel_op(x: Array, group: int = 1) -> Array:
    return channel_shuffle(x, group)


@op("temporal_shift")
def temporal_shift(x: ArrayLike, seg_num: int, shift_ratio: Real = 0.25, data_format: str = "NCHW") -> Array:
    """Shift channels in time, within clips of `seg_num` consecutive images.

    The first `shift_ratio` of the channels come from the frame before, the next as many from the frame after, and
    zeros from beyond the clip.
    """
    name = "temporal_shift"
    (x, axis), frames = _images(name, x, data_format), checks.at_least(name, "seg_num", seg_num, 1)
    ratio = numbers.real(name, "shift_ratio", shift_ratio, "lie in (0, 0.5)", lambda r: (r > 0) & (r < 0.5))
    count = divided(name, "seg_num", f"divide the {x.shape[0]} images", frames, x.shape[0], frames)
    channels = checks.integer(name, "x", x.shape[axis])
    videos = x.reshape(count, frames, *x.shape[1:])

    def shifted(part: Array, shift: int) -> Array:
        return lax.pad(part, x.dtype.type(0), spread([(shift, -shift, 0)], (1,), (0, 0, 0), 5))

    if numbers.is_traced(ratio):
        channel = lax.broadcasted_iota(np.float32, videos.shape, axis + 1)
        first, second = (jnp.floor(np.float32(n * channels) * ratio) for n in (1, 2))
        cases = [jnp.broadcast_to(jnp.isnan(ratio), videos.shape), channel < first, channel < second]
        return jnp.select(cases, [jnp.nan, shifted(videos, 1), shifted(videos, -1)], videos).reshape(x.shape)
    ends = [int(np.float32(n * channels) * np.float32(ratio)) for n in (1, 2)]
    return jnp.concatenate(list(map(shifted, jnp.split(videos, ends, axis + 1), (1, -1, 0))), axis + 1).reshape(x.shape)
