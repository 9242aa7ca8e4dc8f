"""Interpolation of sequences, images and volumes."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Annotated, Any, Literal, TypeVar, cast

import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxops._base import checks
from jaxops._base.checks import Ints, message
from jaxops._base.declare import Before, Pir, Static, op
from jaxops._base.sizes import is_static, require_at_least
from jaxops._base.traits import Image, OutputShape
from jaxops._base.windows import FORMATS, Sizes, format_of, image_axes, layout_of
from jaxops._ops.nn import adaptive
from jaxops._ops.nn.resampling import Move, Rule, resample
from jaxops._ops.tensor.hosted import is_known, whole

_F = TypeVar("_F", bound=Callable[..., Any])

# Each mode's kernel, and the ranks that it takes.
_MODES = {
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

    Samples are at pixel centres; in the linear modes with `align_mode=1` at top left corners; and with
    `align_corners` the corner pixels coincide. Unlike `jax.image.resize`, shrinking smooths only with `antialias`.
    As in Paddle, an image's side that shrinks to 1 is sampled at its first pixel, and sizes are rounded down: 10 by a
    Python 0.7 is 7, but by a float32 0.7, which is a little less, it is 6.

    >>> interpolate(jnp.array([[[[0.0, 4.0]]]]), (1, 4), mode="bilinear").tolist()
    [[[[0.0, 1.0, 3.0, 4.0]]]]
    """
    name = "interpolate"
    mode = checks.choice(name, "mode", mode.lower() if isinstance(mode, str) else mode, tuple(_MODES))
    x = checks.array(name, "x", x)
    layout = layout_of(name, x, data_format, _MODES[mode][1])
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
    moves = _moves(x, layout, _truncated(size), scale_factor, recompute)
    if mode == "area":
        # Paddle pools the last axes whatever the format says.
        checks.choice(name, "data_format", layout, FORMATS[x.ndim - 2][:1])
        return adaptive.means(x.ndim - 2, x, [move.length for move in moves], layout)
    return _resized(x, moves, mode, align_corners, align_mode, False, antialias)


def upsample(
    x: ArrayLike,
    size: Ints | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool = False,
    align_mode: int = 0,
    data_format: str | None = None,
) -> Array:
    """Another name for `interpolate`."""
    return interpolate(x, size, scale_factor, mode, align_corners, align_mode=align_mode, data_format=data_format)


def _truncated(size: Any) -> Any:
    """Paddle takes floats for the sizes, as in `[height / 2, width / 2]`."""
    is_vector = isinstance(size, np.ndarray | Array) and size.ndim == 1 and is_known(size)
    if is_vector or isinstance(size, list | tuple):
        return [whole(length, truncate=True) for length in (size.tolist() if is_vector else size)]
    return whole(size, truncate=True)


def _moves(x: Any, layout: str, size: Any, scale: Any, recompute: bool, in_float32: bool = False) -> tuple[Move, ...]:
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


def _resized(
    x: Array, moves: tuple[Move, ...], mode: str, corners: bool, align_mode: int, lone_first: bool, antialias: bool
) -> Array:
    name, kernel = "interpolate", _MODES[mode][0]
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
    return _moves(x, format_of(data_layout, rank), size, factors, first_version and is_earlier, is_earlier)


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
    Scale: Any = float if first_version else Sequence[float]

    @op(
        name,
        pir=None if first_version else pir,
        meanings=[Before((3, 3), earlier)],
        traits=[Image("data_layout"), OutputShape(_described_shape)],
    )
    def interpolation(
        x: Array,
        size_tensor: Annotated[Sequence[int] | None, Static("SizeTensor*", attribute=False)] = None,
        out_size: Annotated[Sequence[int] | None, Static("OutSize", attribute=False)] = None,
        data_layout: Literal["NCHW", "NHWC", "AnyLayout", "NCDHW", "NDHWC"] = "NCHW",
        out_d: int = 0,
        out_h: int = 0,
        out_w: int = 0,
        scale: Annotated[Scale, Static("Scale")] = 0.0 if first_version else (),
        interp_method: Literal[methods] = methods[0],  # type: ignore[valid-type]
        align_corners: bool = True,
        align_mode: Literal[1, 0] = 1,
        size_one_takes_first: bool = first_version,
        scale_precision: Literal["mixed", "float32", "float64"] = "float32" if dropped else "mixed",
    ) -> Array:
        layout_of(name, x, None, _MODES[interp_method][1])
        moves = _described_moves(x, size_tensor, out_size, data_layout, (out_d, out_h, out_w), scale, scale_precision)
        return _resized(x, moves, interp_method, align_corners, align_mode, size_one_takes_first, antialias)


for _method in ("nearest", "linear", "bilinear", "trilinear", "bicubic"):
    _declare(f"{_method}_interp", None, _method)
    _declare(f"{_method}_interp_v2", f"{_method}_interp", _method)
_declare("interp_antialias", "interp_antialias", "bilinear", "bicubic", antialias=True)
