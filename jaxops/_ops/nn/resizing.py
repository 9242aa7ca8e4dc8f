"""Ops that change an image's size: interpolation, padding and shuffles."""

import math
from collections.abc import Sequence
from typing import Annotated, Any, Literal

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxops._base import checks
from jaxops._base.checks import Ints, message
from jaxops._base.compiled import compiled
from jaxops._base.declare import Added, Before, Pir, Static, Traced, op
from jaxops._base.sizes import divided, is_static, require_at_least
from jaxops._base.traits import Image, Rows
from jaxops._base.windows import format_of, image_axes, spread

_FORMATS = {3: ("NCL", "NLC"), 4: ("NCHW", "NHWC"), 5: ("NCDHW", "NDHWC")}
_PAD_MODES = ("constant", "reflect", "replicate", "circular")


def _spatial_axes(name: str, x: Array, data_format: str | None, ranks: Sequence[int]) -> tuple[int, ...]:
    if x.ndim not in ranks:
        raise ValueError(message(name, "x", f"have {' or '.join(map(str, ranks))} dimensions", f"shape {x.shape}"))
    formats = _FORMATS[x.ndim]
    given = data_format.upper() if isinstance(data_format, str) else data_format
    last = given is not None and checks.choice(name, "data_format", given, formats) == formats[1]
    return tuple(range(1, x.ndim - 1) if last else range(2, x.ndim))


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
    """Resize images to `size` or by `scale_factor`, by the "nearest" or "bilinear" mode.

    Bilinear samples are at pixel centres; with `align_mode=1` at top left corners; and with `align_corners`
    the corner pixels coincide. Unlike `jax.image.resize`, shrinking does not smooth.

    >>> interpolate(jnp.array([[[[0.0, 4.0]]]]), (1, 4), mode="bilinear").tolist()
    [[[[0.0, 1.0, 3.0, 4.0]]]]
    """
    name = "interpolate"
    mode = checks.choice(name, "mode", mode.lower() if isinstance(mode, str) else mode, ("nearest", "bilinear"))
    checks.choice(name, "antialias", antialias, (False,))
    if checks.flag(name, "align_corners", align_corners) and mode == "nearest":
        raise ValueError(message(name, "align_corners", "be False in mode 'nearest'", align_corners))
    if (size is None) == (scale_factor is None):
        raise ValueError(message(name, "size", "be given, or else scale_factor", f"{size} and {scale_factor}"))
    recompute = recompute_scale_factor is not None and checks.flag(
        name, "recompute_scale_factor", recompute_scale_factor
    )
    if recompute and size is not None:
        raise ValueError(message(name, "recompute_scale_factor", "not be set beside size", recompute))
    return resize(x, size, scale_factor, mode, align_corners, align_mode, data_format, recompute)


def resize(
    x: Any,
    size: Any,
    scale: Any,
    mode: str,
    align_corners: bool,
    align_mode: int,
    data_format: Any,
    recompute: bool,
    lone_first: bool = False,
) -> Array:
    """`size` wins over `scale`. With `recompute`, the scale decides only the size, and not the samples.

    With `lone_first`, an output size of 1 samples the first pixel, as Paddle 2 does, and not the middle.
    """
    name = "interpolate"
    x = checks.array(name, "x", x) if mode == "nearest" else checks.floating(name, "x", x)
    axes = _spatial_axes(name, x, data_format, (4, 5) if mode == "nearest" else (4,))
    factors: list[Any] = [None] * len(axes)
    if size is None:
        given = scale if isinstance(scale, list | tuple) or np.ndim(scale) else [scale] * len(axes)
        factors = [checks.number(name, "scale_factor", factor) for factor in given]
        if len(factors) != len(axes) or not all(0 < factor < math.inf for factor in factors):
            raise ValueError(message(name, "scale_factor", f"be one positive number or {len(axes)}", scale))
        size = [_scaled(x.shape[axis], factor) for axis, factor in zip(axes, factors)]
    sizes = checks.integers(name, "size", size, symbolic=True)
    sizes = sizes * len(axes) if isinstance(size, int) else sizes
    if len(sizes) != len(axes):
        raise ValueError(message(name, "size", f"hold {len(axes)} sizes", sizes))
    for length in (*sizes, *(x.shape[axis] for axis in axes)):
        require_at_least(name, "size", f"be positive, as must the image {x.shape}", sizes, length, 1)
    centred = (checks.choice(name, "align_mode", align_mode, (0, 1)) == 0 or mode == "bicubic") and not align_corners
    if sizes == tuple(x.shape[axis] for axis in axes):
        return x
    moves = tuple(zip(axes, sizes, [None] * len(axes) if recompute else factors))
    return _interpolate(x, moves=moves, mode=mode, corners=align_corners, centred=centred, lone_first=lone_first)


def _scaled(size: Any, factor: float) -> Any:
    if is_static([size]):
        # A factor that a file stored as float32 is multiplied as one: 10 times 2.3 is then 23, not 22.
        return int(np.float32(size * factor) if float(np.float32(factor)) == factor else size * factor)
    numerator, denominator = float(factor).as_integer_ratio()
    if denominator > 1024:
        got = f"{factor}; cannot decide how it rounds"
        raise ValueError(message("interpolate", "scale_factor", "be a multiple of 1/1024 for a symbolic size", got))
    return size * numerator // denominator


@compiled
def _interpolate(x: Array, *, moves: Any, mode: str, corners: bool, centred: bool, lone_first: bool) -> Array:
    blends = mode != "nearest"
    out: Any = x.astype(jnp.promote_types(x.dtype, jnp.float32)) if blends else x
    real = out.dtype if blends else np.dtype(np.float32)  # Paddle's rounding decides which pixel is nearest
    for axis, count, factor in moves:
        size = x.shape[axis]
        xp: Any = np if is_static([size, count]) else jnp
        old, new = xp.asarray(size, real), xp.asarray(count, real)
        step = xp.asarray(1 / factor, real) if factor else old / new
        if corners:
            step = (old - 1) / xp.maximum(new - 1, 1)
        if corners or lone_first:
            step = step * (new > 1)
        places = xp.arange(count, dtype=real)
        if not blends:
            out = jnp.take(out, (step * places + 0.5 * corners).astype(np.int32), axis, mode="clip")
            continue
        source = step * (places + 0.5) - 0.5 if centred else step * places
        below = xp.floor(source)
        share = (source - below).reshape(spread([count], (axis,), 1))
        taps = {0: 1 - share, 1: share} if mode == "bilinear" else _cubic_taps(share)
        pixels = {tap: jnp.take(out, xp.maximum(below.astype(np.int32) + tap, 0), axis, mode="clip") for tap in taps}
        out = sum(pixels[tap] * weight for tap, weight in taps.items())
    return out.astype(x.dtype)


def _cubic_taps(share: Any) -> dict[int, Any]:
    """Keys's kernel with a = -0.75, for the four pixels around a sample."""
    near = {tap: (1.25 * d - 2.25) * d * d + 1 for tap, d in ((0, share), (1, 1 - share))}
    return near | {tap: -0.75 * (((d - 5) * d + 8) * d - 4) for tap, d in ((-1, 1 + share), (2, 2 - share))}


def pad(
    x: ArrayLike,
    pad: Ints,
    mode: str = "constant",
    value: ArrayLike = 0.0,
    data_format: str | None = None,
    pad_from_left_axis: bool = True,
) -> Array:
    """Pad by "constant", "reflect", "replicate" or "circular". `pad` holds (before, after) amounts, flat.

    Two for each spatial axis apply from the last of them: `[left, right, top, bottom]`. In mode "constant",
    two for every axis apply from the first (from the last with `pad_from_left_axis=False`), and any other
    even count applies from the last axis. Negative amounts crop.

    >>> pad(jnp.array([[[1, 2, 3]]]), [2, 1], mode="reflect").tolist()
    [[[3, 2, 1, 2, 3, 2]]]
    """
    name = "pad"
    x = checks.array(name, "x", x)
    amounts = checks.integers(name, "pad", pad, symbolic=True)
    checks.choice(name, "mode", mode, _PAD_MODES)
    axes: Sequence[int]
    if mode != "constant" or (x.ndim > 2 and len(amounts) == 2 * (x.ndim - 2)):
        axes = _spatial_axes(name, x, data_format, (3, 4, 5))[::-1]
    elif len(amounts) == 2 * x.ndim and checks.flag(name, "pad_from_left_axis", pad_from_left_axis):
        axes = range(x.ndim)
    else:
        axes = range(x.ndim)[::-1][: len(amounts) // 2]
    if len(amounts) != 2 * len(axes):
        raise ValueError(message(name, "pad", f"hold two amounts for each padded axis of {x.shape}", amounts))
    pairs = spread(zip(amounts[::2], amounts[1::2]), tuple(axes), (0, 0), x.ndim)
    for size, pair in zip(x.shape, pairs):
        require_at_least(name, "pad", f"not crop more than there is of {x.shape}", amounts, size + sum(pair), 0)
    if mode == "constant":
        return lax.pad(x, checks.scalar(name, "value", value, x.dtype), [(before, after, 0) for before, after in pairs])
    for axis, (size, (before, after)) in enumerate(zip(x.shape, pairs)):
        if (before, after) != (0, 0):
            for amount in (before, after, 0) if mode == "reflect" else (0,):
                require_at_least(name, "pad", f"be less than the sizes of {x.shape}", amounts, size, amount + 1)
            source = jnp.arange(size + before + after) - before
            if mode == "reflect":
                source = size - 1 - abs(size - 1 - abs(source))
            x = jnp.take(x, source % size if mode == "circular" else source, axis, mode="clip")
    return x


@op("pad", pir=Pir(operands="x pad_value"))
def pad_every_axis(x: Array, paddings: Sequence[int], pad_value: Annotated[float, Traced()] = 0.0) -> Array:
    if len(paddings) != 2 * x.ndim:
        raise ValueError(message("pad", "paddings", f"hold two amounts for each axis of {x.shape}", paddings))
    return pad(x, paddings, value=pad_value)


def _as_nchw(name: str, x: Any, data_format: str) -> Array:
    image_axes(name, data_format)
    return jnp.moveaxis(checks.of_rank(name, "x", x, 4), data_format.index("C"), 1)


def pixel_shuffle(x: ArrayLike, upscale_factor: int, data_format: str = "NCHW") -> Array:
    """Spread each run of `upscale_factor ** 2` channels over a square of pixels.

    >>> pixel_shuffle(jnp.arange(4).reshape(1, 4, 1, 1), 2).tolist()
    [[[[0, 1], [2, 3]]]]
    """
    name = "pixel_shuffle"
    x, side = _as_nchw(name, x, data_format), checks.at_least(name, "upscale_factor", upscale_factor, 1)
    n, c, h, w = x.shape
    c = divided(name, "upscale_factor", f"have a square that divides the {c} channels", side, c, side * side)
    out = x.reshape(n, c, side, side, h, w).transpose(0, 1, 4, 2, 5, 3).reshape(n, c, h * side, w * side)
    return jnp.moveaxis(out, 1, data_format.index("C"))


def pixel_unshuffle(x: Array, downscale_factor: int, data_format: str) -> Array:
    name = "pixel_unshuffle"
    x, side = _as_nchw(name, x, data_format), checks.at_least(name, "downscale_factor", downscale_factor, 1)
    n, c = x.shape[:2]
    h, w = (divided(name, "downscale_factor", f"divide the sides {x.shape[2:]}", side, s, side) for s in x.shape[2:])
    out = x.reshape(n, c, h, side, w, side).transpose(0, 1, 3, 5, 2, 4).reshape(n, c * side * side, h, w)
    return jnp.moveaxis(out, 1, data_format.index("C"))


def channel_shuffle(x: Array, groups: int, data_format: str = "NCHW") -> Array:
    name = "channel_shuffle"
    x, groups = _as_nchw(name, x, data_format), checks.at_least(name, "groups", groups, 1)
    n, c, h, w = x.shape
    size = divided(name, "groups", f"divide the {c} channels", groups, c, groups)
    return jnp.moveaxis(x.reshape(n, groups, size, h, w).swapaxes(1, 2).reshape(x.shape), 1, data_format.index("C"))


@op("pad2d", pir=None, traits=[Image()])
def _pad2d_op(
    x: Array,
    paddings: Annotated[Sequence[int], Static("Paddings")],
    pad_value: float = 0.0,
    mode: Literal["constant", "reflect", "edge"] = "constant",
    data_format: Literal["NCHW", "NHWC"] = "NCHW",
) -> Array:
    return pad(x, [*paddings[2:], *paddings[:2]], "replicate" if mode == "edge" else mode, pad_value, data_format)


@op("pad3d", pir=Pir(operands="x paddings", renamed={"pad_value": "value"}), traits=[Rows()])
def _pad3d_op(
    x: Array,
    paddings: Annotated[Sequence[int], Static("Paddings")],
    mode: Literal["constant", "reflect", "replicate", "circular"] = "constant",
    value: float = 0.0,
    data_format: Literal["NCDHW", "NDHWC"] = "NCDHW",
) -> Array:
    return pad(x, paddings, mode, value, data_format)


@op("pixel_shuffle", history=[Added("data_format")], traits=[Image()])
def _pixel_shuffle_op(x: Array, upscale_factor: int = 1, data_format: Literal["NCHW", "NHWC"] = "NCHW") -> Array:
    return pixel_shuffle(x, upscale_factor, data_format)


@op("pixel_unshuffle", traits=[Image()])
def _pixel_unshuffle_op(x: Array, downscale_factor: int = 1, data_format: Literal["NCHW", "NHWC"] = "NCHW") -> Array:
    return pixel_unshuffle(x, downscale_factor, data_format)


@op("channel_shuffle", traits=[Image()])
def _channel_shuffle_op(x: Array, groups: int, data_format: Literal["NCHW", "NHWC"] = "NCHW") -> Array:
    return channel_shuffle(x, groups, data_format)


@op("shuffle_channel", traits=[Rows()])
def _shuffle_channel_op(x: Array, group: int = 1) -> Array:
    return channel_shuffle(x, group)


def _declare(method: str, first_version: bool) -> None:
    """The ops differ only in their method, and in the first version's scale, one number that decides only the size."""
    name = f"{method}_interp" if first_version else f"{method}_interp_v2"
    factors: Any = float if first_version else Sequence[float]
    meanings = [] if first_version or method == "nearest" else [Before((3, 0), {"size_one_takes_first": True})]

    @op(
        name,
        pir=None
        if first_version
        else Pir(f"{method}_interp", "x size size scale", renamed={"data_format": "data_layout"}),
        meanings=meanings,
        traits=[Image("data_layout")],
    )
    def interpolation(
        x: Array,
        size: Annotated[Sequence[int] | None, Static("SizeTensor*", "OutSize", attribute=False)] = None,
        data_layout: Literal["NCHW", "NHWC", "AnyLayout"] = "NCHW",
        out_d: int = 0,
        out_h: int = 0,
        out_w: int = 0,
        scale: Annotated[factors, Static("Scale")] = 0.0 if first_version else (),
        interp_method: Literal[method] = method,  # type: ignore[valid-type]
        align_corners: bool = True,
        align_mode: Literal[1, 0] = 1,
        size_one_takes_first: bool = first_version,
    ) -> Array:
        given = (scale,) if first_version else scale
        given = given * (x.ndim - 2) if len(given) == 1 else given
        if size is None and not (given and all(checks.number(name, "scale", factor) > 0 for factor in given)):
            size = (out_d, out_h, out_w)[5 - x.ndim :]
        layout = format_of(data_layout, 2 if x.ndim == 4 else 3)
        return resize(x, size, given, method, align_corners, align_mode, layout, first_version, size_one_takes_first)


for _method in ("nearest", "bilinear", "bicubic"):
    _declare(_method, first_version=False)
for _method in ("nearest", "bilinear"):
    _declare(_method, first_version=True)
