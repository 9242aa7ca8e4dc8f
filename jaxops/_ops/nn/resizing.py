"""Interpolation of sequences, images and volumes."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxops._base import checks
from jaxops._base.checks import Ints, message
from jaxops._base.declare import has_traits
from jaxops._base.sizes import is_static, require_at_least
from jaxops._base.traits import RunsOps
from jaxops._base.windows import FORMATS, image_axes, layout_of
from jaxops._ops.nn import adaptive
from jaxops._ops.nn.resampling import Move, Rule, resample
from jaxops._ops.shared.host import as_count, is_known

_F = TypeVar("_F", bound=Callable[..., Any])

# Each mode's kernel, and the ranks that it takes.
MODES = {
    "nearest": ("nearest", (3, 4, 5)),
    "linear": ("linear", (3,)),
    "bilinear": ("linear", (4,)),
    "trilinear": ("linear", (5,)),
    "bicubic": ("cubic", (4,)),
    "area": ("", (3, 4, 5)),
}


def _or_in_pytorchs_order(function: _F) -> _F:
    """To Paddle, a flag or None in the sixth place is `recompute_scale_factor`, and `antialias` follows it."""

    @functools.wraps(function)
    def reordered(*args: Any, **kwargs: Any) -> Any:
        if len(args) > 5 and isinstance(args[5], bool | None):
            return function(*args[:5], **dict(zip(("recompute_scale_factor", "antialias"), args[5:])), **kwargs)
        return function(*args, **kwargs)

    return cast(_F, reordered)


@has_traits(
    RunsOps("bilinear_interp_v2", "nearest_interp_v2", "bicubic_interp_v2", "linear_interp_v2", "trilinear_interp_v2")
)
@_or_in_pytorchs_order
def interpolate(
    x: ArrayLike,
    size: Ints | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool = False,
    align_mode: int = 0,
    data_format: str | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Array:
    """Resize to `size` or by `scale_factor`: "nearest", "linear", "bilinear", "trilinear", "bicubic" or by "area".

    Samples are at pixel centres; in the linear modes with `align_mode=1` at top left corners; and with `align_corners`
    the corner pixels coincide. Unlike `jax.image.resize`, shrinking smooths only with `antialias`. As in Paddle, an
    image's side that shrinks to 1 is sampled at its first pixel, and sizes are rounded down: 10 by a Python 0.7 is 7,
    but by a float32 0.7, which is a little less, it is 6. `recompute_scale_factor` places the samples by the ratio of
    the rounded sizes, and not by `scale_factor` itself.

    >>> jaxops.nn.interpolate(jnp.array([[[[0.0, 4.0]]]]), (1, 4), mode="bilinear").tolist()
    [[[[0.0, 1.0, 3.0, 4.0]]]]
    """
    name = "interpolate"
    mode = checks.choice(name, "mode", mode.lower() if isinstance(mode, str) else mode, tuple(MODES))
    x = checks.array(name, "x", x)
    layout = layout_of(name, x, data_format, MODES[mode][1])
    if checks.flag(name, "antialias", antialias) and mode not in ("bilinear", "bicubic"):
        raise ValueError(message(name, "antialias", f"be False in mode {mode!r}", antialias))
    if checks.flag(name, "align_corners", align_corners) and mode == "nearest":
        raise ValueError(message(name, "align_corners", "be False in mode 'nearest'", align_corners))
    if (size is None) == (scale_factor is None):
        raise ValueError(message(name, "size", "be given, or else scale_factor", f"{size} and {scale_factor}"))
    recompute = recompute_scale_factor is not None
    recompute = recompute and checks.flag(name, "recompute_scale_factor", recompute_scale_factor)
    if recompute and size is not None:
        raise ValueError(message(name, "recompute_scale_factor", "not be set beside size", recompute))
    moves = planned_moves(x, layout, _truncated(size), scale_factor, recompute)
    if mode == "area":
        # Paddle pools the last axes whatever the format says.
        checks.choice(name, "data_format", layout, FORMATS[x.ndim - 2][:1])
        return adaptive.adaptive_means(x.ndim - 2, x, [move.length for move in moves], layout)
    return resized(x, moves, mode, align_corners, align_mode, False, antialias)


@has_traits(
    RunsOps("bilinear_interp_v2", "nearest_interp_v2", "bicubic_interp_v2", "linear_interp_v2", "trilinear_interp_v2")
)
def upsample(
    x: ArrayLike,
    size: Ints | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool = False,
    align_mode: int = 0,
    data_format: str | None = None,
) -> Array:
    """Another name for `interpolate`.

    >>> jaxops.nn.upsample(jnp.array([[[[1.0, 2.0]]]]), scale_factor=2).tolist()
    [[[[1.0, 1.0, 2.0, 2.0], [1.0, 1.0, 2.0, 2.0]]]]
    """
    return interpolate(x, size, scale_factor, mode, align_corners, align_mode=align_mode, data_format=data_format)


def _truncated(size: Any) -> Any:
    """Paddle takes floats for the sizes, as in `[height / 2, width / 2]`."""
    is_vector = isinstance(size, np.ndarray | Array) and size.ndim == 1 and is_known(size)
    if is_vector or isinstance(size, list | tuple):
        return [as_count(length, truncate=True) for length in (size.tolist() if is_vector else size)]
    return as_count(size, truncate=True)


def planned_moves(
    x: Any, layout: str, size: Any, scale: Any, recompute: bool, in_float32: bool = False
) -> tuple[Move, ...]:
    """`size` wins over `scale` for the sizes. With `recompute`, the scale does not place the samples."""
    name = "interpolate"
    axes = image_axes(name, layout, len(x.shape) - 2)
    factors: list[Any] = [None] * len(axes)
    if scale is not None:
        given = scale if isinstance(scale, list | tuple) or np.ndim(scale) else [scale] * len(axes)
        factors = [checks.number(name, "scale_factor", factor) for factor in given]
        if len(factors) != len(axes) or not all(0 < factor < math.inf for factor in factors):
            raise ValueError(message(name, "scale_factor", f"be one positive number or {len(axes)}", scale))
    if size is None:
        size = [_scaled(x.shape[axis], factor, in_float32) for axis, factor in zip(axes, factors)]
    sizes = checks.integers(name, "size", size, symbolic=True)
    sizes = sizes * len(axes) if isinstance(size, int) else sizes
    if len(sizes) != len(axes):
        raise ValueError(message(name, "size", f"hold {len(axes)} sizes", sizes))
    for length in (*sizes, *(x.shape[axis] for axis in axes)):
        require_at_least(name, "size", f"be positive, as must the image {x.shape}", sizes, length, 1)
    return tuple(map(Move, axes, sizes, [None] * len(axes) if recompute else factors))


def _scaled(size: Any, factor: float, in_float32: bool) -> Any:
    if is_static([size]):
        return int(np.float32(size) * np.float32(factor) if in_float32 else size * factor)
    numerator, denominator = float(factor).as_integer_ratio()
    if denominator > 1024:
        got = f"{factor}; cannot decide how it rounds"
        raise ValueError(message("interpolate", "scale_factor", "be a multiple of 1/1024 for a symbolic size", got))
    return size * numerator // denominator


def resized(
    x: Array, moves: tuple[Move, ...], mode: str, corners: bool, align_mode: int, lone_first: bool, antialias: bool
) -> Array:
    name, kernel = "interpolate", MODES[mode][0]
    if kernel != "nearest":
        checks.floating(name, "x", x)
    centred = (checks.choice(name, "align_mode", align_mode, (0, 1)) == 0 or kernel == "cubic") and not corners
    if all(x.shape[move.axis] == move.length for move in moves):
        return x
    lone_first = lone_first or (x.ndim == 4 and not antialias)
    return resample(x, moves=moves, rule=Rule(kernel, corners, centred, lone_first, antialias))
