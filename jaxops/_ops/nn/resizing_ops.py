"""Paddle's interpolation ops: two versions of one for each method."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

import numpy as np
from jax import Array

from jaxops._base import checks
from jaxops._base.declare import Before, Pir, Static, op
from jaxops._base.traits import FullPrecision, Image, OutputShape
from jaxops._base.windows import Sizes, format_of, layout_of
from jaxops._ops.nn.resampling import Move
from jaxops._ops.nn.resizing import MODES, planned_moves, resized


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
    Scale: Any = float if first_version else Sequence[float]

    @op(
        name,
        pir=None if first_version else pir,
        meanings=[Before((3, 3), earlier)],
        traits=[Image("data_layout"), OutputShape(_described_shape), FullPrecision()],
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
        layout_of(name, x, None, MODES[interp_method][1])
        moves = _described_moves(x, size_tensor, out_size, data_layout, (out_d, out_h, out_w), scale, scale_precision)
        return resized(x, moves, interp_method, align_corners, align_mode, size_one_takes_first, antialias)


for _method in ("nearest", "linear", "bilinear", "trilinear", "bicubic"):
    _declare(f"{_method}_interp", None, _method)
    _declare(f"{_method}_interp_v2", f"{_method}_interp", _method)
_declare("interp_antialias", "interp_antialias", "bilinear", "bicubic", antialias=True)
