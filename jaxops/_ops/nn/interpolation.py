"""Interpolation of sequences, images and volumes, one axis after another."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Annotated, Any, Literal, NamedTuple, TypeVar, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxops._base import checks
from jaxops._base.checks import Ints, value_error
from jaxops._base.compiled import compiled
from jaxops._base.declare import Before, Pir, Static, has_traits, op
from jaxops._base.dtypes import widened
from jaxops._base.precision import gradient_in_float32
from jaxops._base.sizes import is_static, require_at_least
from jaxops._base.traits import FullPrecision, Image, OutputShape, RunsOps
from jaxops._base.windows import FORMATS, Sizes, format_of, image_axes, layout_of
from jaxops._kernels import gathers
from jaxops._kernels.tuned import OnCpu, tuned_linear
from jaxops._ops.nn.pooling import adaptive
from jaxops._ops.nn.pooling.window_reductions import along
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


class Move(NamedTuple):
    """`axis` gets `length` samples, at steps of `1 / factor` if that is given."""

    axis: int
    length: int
    factor: float | None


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
# Aliases are quoted so that `help` shows them. The ops below need annotations that are evaluated.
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

    Args:
        x: Sequences `(N, C, L)`, images `(N, C, H, W)` or volumes `(N, C, D, H, W)`.
        size: The new size of each spatial axis. Give this or `scale_factor`.
        scale_factor: One factor, or one for each spatial axis.
        mode: "nearest", "linear", "bilinear", "trilinear", "bicubic" or "area".
        align_corners: Make the corner pixels of the input and of the result coincide.
        align_mode: In the linear modes, 0 samples at the centres of pixels, and 1 at their top left corners.
        data_format: Channels first by default. "NLC", "NHWC" and "NDHWC" put them last.
        recompute_scale_factor: Place the samples by the ratio of the rounded sizes.
        antialias: Smooth when shrinking, in the modes "bilinear" and "bicubic".

    Returns:
        An array like `x`, with the spatial axes resized.

    >>> jaxops.nn.interpolate(jnp.array([[[[0.0, 4.0]]]]), (1, 4), mode="bilinear").tolist()
    [[[[0.0, 1.0, 3.0, 4.0]]]]
    """
    name = "interpolate"
    mode = checks.choice(name, "mode", mode.lower() if isinstance(mode, str) else mode, tuple(MODES))
    x = checks.array(name, "x", x)
    layout = layout_of(name, x, data_format, MODES[mode][1])
    if checks.flag(name, "antialias", antialias) and mode not in ("bilinear", "bicubic"):
        raise value_error(name, "antialias", f"be False in mode {mode!r}", antialias)
    if checks.flag(name, "align_corners", align_corners) and mode == "nearest":
        raise value_error(name, "align_corners", "be False in mode 'nearest'", align_corners)
    if (size is None) == (scale_factor is None):
        raise value_error(name, "size", "be given, or else scale_factor", f"{size} and {scale_factor}")
    recompute = recompute_scale_factor is not None
    recompute = recompute and checks.flag(name, "recompute_scale_factor", recompute_scale_factor)
    if recompute and size is not None:
        raise value_error(name, "recompute_scale_factor", "not be set beside size", recompute)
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

    Args:
        x: Sequences `(N, C, L)`, images `(N, C, H, W)` or volumes `(N, C, D, H, W)`.
        size: The new size of each spatial axis. Give this or `scale_factor`.
        scale_factor: One factor, or one for each spatial axis.
        mode: "nearest", "linear", "bilinear", "trilinear", "bicubic" or "area".
        align_corners: Make the corner pixels of the input and of the result coincide.
        align_mode: In the linear modes, 0 samples at the centres of pixels, and 1 at their top left corners.
        data_format: Channels first by default. "NLC", "NHWC" and "NDHWC" put them last.

    Returns:
        An array like `x`, with the spatial axes resized.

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
            raise value_error(name, "scale_factor", f"be one positive number or {len(axes)}", scale)
    if size is None:
        size = [_scaled(x.shape[axis], factor, in_float32) for axis, factor in zip(axes, factors)]
    sizes = checks.integers(name, "size", size, symbolic=True)
    sizes = sizes * len(axes) if isinstance(size, int) else sizes
    if len(sizes) != len(axes):
        raise value_error(name, "size", f"hold {len(axes)} sizes", sizes)
    for length in (*sizes, *(x.shape[axis] for axis in axes)):
        require_at_least(name, "size", f"be positive, as must the image {x.shape}", sizes, length, 1)
    return tuple(map(Move, axes, sizes, [None] * len(axes) if recompute else factors))


def _scaled(size: Any, factor: float, in_float32: bool) -> Any:
    if is_static([size]):
        return int(np.float32(size) * np.float32(factor) if in_float32 else size * factor)
    numerator, denominator = float(factor).as_integer_ratio()
    if denominator > 1024:
        got = f"{factor}; cannot decide how it rounds"
        raise value_error("interpolate", "scale_factor", "be a multiple of 1/1024 for a symbolic size", got)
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


def _described_moves(
    x: Any, size_tensor: Any, out_size: Any, data_layout: str, out: Sizes, scale: Any, scale_precision: str
) -> tuple[Move, ...]:
    """A list of sizes wins over the scale. A tensor of sizes wins too, but the scale still places the samples."""
    rank, first_version = len(x.shape) - 2, not isinstance(scale, list | tuple)
    factors = (scale,) if first_version else scale
    factors = (factors * rank)[:rank] if rank == 1 or len(factors) == 1 else factors
    if size_tensor or not (factors and all(checks.number("interpolate", "scale", n) > 0 for n in factors)):
        factors = None
    elif scale_precision != "float64":
        factors = np.array(factors, np.float32).tolist()
    size = size_tensor or out_size or (None if factors else out[-rank:])
    is_earlier = scale_precision == "float32"  # Paddle 3 runs a first version as the second
    return planned_moves(x, format_of(data_layout, rank), size, factors, first_version and is_earlier, is_earlier)


def _described_shape(x: Any, size_tensor: Any, out_size: Any, data_layout: str, scale: Any, **attrs: Any) -> Sizes:
    out = attrs["out_d"], attrs["out_h"], attrs["out_w"]
    moves = _described_moves(x, size_tensor, out_size, data_layout, out, scale, attrs["scale_precision"])
    counts = {move.axis: move.length for move in moves}
    return tuple(counts.get(axis, size) for axis, size in enumerate(x.shape))


def _declare(name: str, pir_name: str | None, *methods: str, antialias: bool = False) -> None:
    """Paddle has an op for each method. Those without a PIR form are its first versions, with one number as scale.

    `scale_precision` decides a size at a rounding edge. A description's scale is float32, and from Paddle 3.3 its
    product with the size is float64: "mixed". PIR then keeps the scale in float64 too.
    """
    first_version = pir_name is None
    dropped = first_version and methods[0] not in ("nearest", "bilinear")  # only Paddle 2 has it
    implied = {"scale_precision": "float64"}
    pir = Pir(pir_name or "", "x out_size size_tensor scale", renamed={"data_format": "data_layout"}, implied=implied)
    earlier: dict[str, Any] = {"scale_precision": "float32"}
    earlier |= {"size_one_takes_first": True} if methods[0] in ("linear", "trilinear") else {}

    def interpolation(
        x: Array,
        size_tensor: Annotated[Sequence[int] | None, Static("SizeTensor*", attribute=False)] = None,
        out_size: Annotated[Sequence[int] | None, Static("OutSize", attribute=False)] = None,
        data_layout: Literal["NCHW", "NHWC", "AnyLayout", "NCDHW", "NDHWC"] = "NCHW",
        out_d: int = 0,
        out_h: int = 0,
        out_w: int = 0,
        scale: Any = 0.0 if first_version else (),
        interp_method: str = methods[0],
        align_corners: bool = True,
        align_mode: Literal[1, 0] = 1,
        size_one_takes_first: bool = first_version,
        scale_precision: Literal["mixed", "float32", "float64"] = "float32" if dropped else "mixed",
    ) -> Array:
        layout_of(name, x, None, MODES[interp_method][1])
        moves = _described_moves(x, size_tensor, out_size, data_layout, (out_d, out_h, out_w), scale, scale_precision)
        return resized(x, moves, interp_method, align_corners, align_mode, size_one_takes_first, antialias)

    # These two types depend on the op, and an annotation that is text cannot read this function's arguments.
    scale_type = float if first_version else Sequence[float]
    interpolation.__annotations__["scale"] = Annotated[scale_type, Static("Scale")]
    interpolation.__annotations__["interp_method"] = Literal[methods]
    traits = [Image("data_layout"), OutputShape(_described_shape), FullPrecision()]
    op(name, pir=None if first_version else pir, meanings=[Before((3, 3), earlier)], traits=traits)(interpolation)


for _method in ("nearest", "linear", "bilinear", "trilinear", "bicubic"):
    _declare(f"{_method}_interp", None, _method)
    _declare(f"{_method}_interp_v2", f"{_method}_interp", _method)
_declare("interp_antialias", "interp_antialias", "bilinear", "bicubic", antialias=True)


_MOST_READERS = 40  # each compiles a term of its own


class Rule(NamedTuple):
    kernel: str  # "nearest", "linear" or "cubic"
    corners: bool  # the first and last samples fall on the first and last pixels
    centred: bool  # samples are at pixel centres
    lone_first: bool  # a lone sample is placed as if the step were 0
    antialias: bool = False


@compiled
@gradient_in_float32
def resample(x: Array, *, moves: tuple[Move, ...], rule: Rule) -> Array:
    blends = rule.kernel != "nearest"
    out = widened(x) if blends else x
    real = out.dtype if blends else np.dtype(np.float32)  # Paddle's rounding decides which pixel is nearest
    for axis, count, factor in moves[::-1]:
        size = x.shape[axis]
        xp: Any = np if is_static([size, count]) else jnp
        old, new = xp.asarray(size, real), xp.asarray(count, real)
        step = xp.asarray(1 / factor, real) if factor else old / new
        if rule.corners:
            step = (old - 1) / xp.maximum(new - 1, 1)
        if rule.corners or rule.lone_first:
            step = step * (new > 1)
        places = xp.arange(count, dtype=real)
        if not blends:
            out = _picked(out, axis, xp.minimum((step * places + 0.5 * rule.corners).astype(np.int32), size - 1))
        elif rule.antialias:
            out = _smoothed(out, axis, step * (places + 0.5), step, rule.kernel)
        else:
            source = step * (places + 0.5) - 0.5 if rule.centred else step * places
            out = _blended(out, axis, source, rule.kernel)
    return out.astype(x.dtype)


def _picked(x: Array, axis: int, pixels: Any) -> Array:
    size, count = x.shape[axis], pixels.shape[0]
    if isinstance(pixels, np.ndarray) and count % size == 0 and (pixels == np.arange(count) * size // count).all():
        return jnp.repeat(x, count // size, axis)  # a broadcast, whose gradient needs no scatter
    return gathers.taken(x, jnp.asarray(pixels), axis)


def _taps(share: Any, kernel: str) -> dict[int, Any]:
    """The weights of the pixels around a sample, by their offset from the one below it."""
    if kernel == "linear":
        return {0: 1 - share, 1: share}
    return {
        tap: _near(abs(tap - share), -0.75) if tap in (0, 1) else _far(abs(tap - share), -0.75) for tap in (-1, 0, 1, 2)
    }


def _near(distance: Any, a: float) -> Any:
    """Keys's cubic kernel, up to a distance of 1."""
    return ((a + 2) * distance - (a + 3)) * distance * distance + 1


def _far(distance: Any, a: float) -> Any:
    return a * (((distance - 5) * distance + 8) * distance - 4)


def _blended(x: Array, axis: int, source: Any, kernel: str) -> Array:
    below = source // 1
    taps = _taps(source - below, kernel)
    pixels = [(below.astype(np.int32) + tap).clip(0, x.shape[axis] - 1) for tap in taps]
    return _mixed(x, axis, pixels, list(taps.values()))


def _weighted(x: Array, axis: int, pixels: Any, weights: Any) -> Array:
    terms = (jnp.take(x, some, axis, mode="clip") * along(w, axis, x.ndim) for some, w in zip(pixels, weights))
    return functools.reduce(jnp.add, terms)


def _mixed(x: Array, axis: int, pixels: list[Any], weights: list[Any]) -> Array:
    """`_weighted`, with a gradient that gathers too, since XLA's scatter is several times slower on CPU."""
    if not isinstance(pixels[0], np.ndarray):
        return _weighted(x, axis, pixels, weights)
    readers, shares = _inverted(np.stack(pixels), np.stack(weights), x.shape[axis])
    if len(readers) > _MOST_READERS:
        return _weighted(x, axis, pixels, weights)

    def tangent(change: Array, out: Array, _: Array) -> Array:
        return jax.linear_transpose(lambda y: _weighted(y, axis, readers, shares), out)(change)[0]

    mix = jax.custom_jvp(lambda x: _weighted(x, axis, pixels, weights))
    mix.defjvps(tangent)

    def on_cpu(pixels: Any, weights: Any) -> OnCpu:
        return functools.partial(gathers.weighted_sum, axis=axis - x.ndim, pixels=pixels, weights=weights)

    return tuned_linear(mix, on_cpu(pixels, weights), on_cpu(readers, shares), x)


def _inverted(pixels: np.ndarray, weights: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """From the pixels and weights of each sample, the samples that read each pixel and their weights."""
    # Samples are in order, so those that read a pixel are a run. A short run repeats its last, with weight 0.
    targets = np.arange(size)
    first, end = np.searchsorted(pixels[-1], targets), np.searchsorted(pixels[0], targets, "right")
    run = first + np.arange(min((end - first).max(), _MOST_READERS + 1))[:, None]
    readers = np.minimum(run, end - 1).clip(0)
    return readers.astype(np.int32), (weights[:, readers] * (pixels[:, readers] == targets)).sum(0) * (run < end)


def _smoothed(x: Array, axis: int, centres: Any, step: Any, kernel: str) -> Array:
    """The kernel widens by the factor of shrinking, and is normalised over the pixels that there are."""
    pixels = jnp.arange(x.shape[axis], dtype=x.dtype) + 0.5
    distance = abs(pixels[:, None] - centres[None]) / jnp.maximum(step, 1)
    if kernel == "linear":
        weights = jnp.maximum(1 - distance, 0)
    else:
        weights = jnp.where(distance < 1, _near(distance, -0.5), jnp.where(distance < 2, _far(distance, -0.5), 0))
    totals = weights.sum(0, keepdims=True)
    weights = weights / jnp.where(totals == 0, 1, totals)
    return jnp.moveaxis(jnp.tensordot(x, weights, (axis, 0), precision="highest"), -1, axis)
