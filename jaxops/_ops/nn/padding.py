"""Padding, by a constant or from the data."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, Any, Literal

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxops._base import checks
from jaxops._base.checks import Ints, value_error
from jaxops._base.compiled import compiled
from jaxops._base.declare import Pir, Static, Traced, has_traits, op
from jaxops._base.precision import gradient_in_float32
from jaxops._base.sizes import is_static, require_at_least
from jaxops._base.traits import Image, OnHost, OutputShape, ReadsNoFloats, Rows
from jaxops._base.windows import Padding, Sizes, image_axes, layout_of, spread
from jaxops._kernels.tuned import tuned_linear
from jaxops._kernels.workarounds import in_row_order, materialize
from jaxops._ops.shared.host import is_known

_MODES = ("constant", "reflect", "replicate", "circular")


@has_traits(ReadsNoFloats())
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

    Args:
        x: The array to pad. Any mode but "constant" needs sequences, images or volumes.
        pad: The amounts before and after each padded axis, in one flat list.
        mode: "constant", "reflect", "replicate" or "circular".
        value: The constant.
        data_format: Channels first by default. "NLC", "NHWC" and "NDHWC" put them last.
        pad_from_left_axis: Where `pad` covers every axis, whether it starts at the first.

    Returns:
        An array in which each padded axis has grown by its two amounts.

    >>> jaxops.nn.pad(jnp.array([[[1, 2, 3]]]), [2, 1], mode="reflect").tolist()
    [[[3, 2, 1, 2, 3, 2]]]
    """
    name = "pad"
    x = checks.array(name, "x", x)
    amounts = checks.integers(name, "pad", pad, symbolic=True)
    pairs = _pairs(x, amounts, checks.choice(name, "mode", mode, _MODES), data_format, pad_from_left_axis)
    if mode == "constant":
        fill, sides = checks.scalar(name, "value", value, x.dtype), [(*pair, 0) for pair in pairs]
        if is_known(value):
            return lax.pad(x, fill, sides)
        # JAX's gradient for the value is a difference of two large sums, and fails unless `x` has one too.
        inside = lax.pad(jnp.ones_like(x, bool), False, sides)
        return gradient_in_float32(jnp.where)(inside, lax.pad(x, np.zeros((), x.dtype), sides), fill)
    for size, pair in zip(x.shape, pairs):
        for amount in () if pair == (0, 0) else (*pair, 0) if mode == "reflect" else (0,):
            require_at_least(name, "pad", f"be less than the sizes of {x.shape}", amounts, size, amount + 1)
    return _extended(x, pairs=tuple(pairs), mode=mode)


@compiled
@gradient_in_float32
def _extended(x: Array, *, pairs: Padding, mode: str) -> Array:
    """With margins that repeat some of its elements."""
    sides = {axis - x.ndim: (size, *pair) for axis, (size, pair) in enumerate(zip(x.shape, pairs)) if pair != (0, 0)}

    def extend(x: Array) -> Array:
        for axis, (size, before, after) in sides.items():
            x = jnp.take(x, _sources(jnp, size, before, after, mode), axis, mode="clip")
        return x

    def add_margins(y: Array) -> Array | None:
        if not all(0 <= min(pair) <= max(pair) <= size for size, *pair in sides.values()):
            return None
        for axis, (size, before, after) in sides.items():
            y = _with_margins_added(y, axis % y.ndim, size, before, _sources(np, size, before, after, mode), mode)
        return y

    if not is_static(sum(pairs, ())):
        return extend(x)
    return tuned_linear(extend, lambda x: in_row_order(extend, x), add_margins, x)


def _with_margins_added(y: Array, axis: int, size: int, before: int, sources: np.ndarray, mode: str) -> Array:
    """The gradient of `_extended` along one axis. Each margin is added to the run that it came from."""
    head, body, tail = jnp.split(y, [before, before + size], axis)
    for margin, places in ((head, sources[:before]), (tail, sources[before + size :])):
        if places.size:
            if mode != "circular":
                margin = jnp.flip(margin, axis) if mode == "reflect" else margin.sum(axis, keepdims=True)
            sides = (int(places.min()), size - 1 - int(places.max()))
            body = body + jnp.pad(margin, spread([sides], (axis,), (0, 0), y.ndim))
    return materialize(body)


def _sources(xp: Any, size: int, before: int, after: int, mode: str) -> Any:
    source = xp.arange(size + before + after) - before
    if mode == "reflect":
        source = size - 1 - abs(size - 1 - abs(source))
    return source % size if mode == "circular" else source.clip(0, size - 1)


def _pairs(x: Any, amounts: Sequence[int], mode: str, data_format: str | None, from_left: bool = True) -> Padding:
    """The amounts before and after every axis."""
    name = "pad"
    axes: Sequence[int]
    if mode != "constant" or (x.ndim > 2 and len(amounts) == 2 * (x.ndim - 2)):
        axes = image_axes(name, layout_of(name, x, data_format), x.ndim - 2)[::-1]
    elif len(amounts) == 2 * x.ndim and checks.flag(name, "pad_from_left_axis", from_left):
        axes = range(x.ndim)
    else:
        axes = range(x.ndim)[::-1][: len(amounts) // 2]
    if len(amounts) != 2 * len(axes):
        raise value_error(name, "pad", f"hold two amounts for each padded axis of {x.shape}", amounts)
    pairs = spread(zip(amounts[::2], amounts[1::2]), axes, (0, 0), x.ndim)
    for size, pair in zip(x.shape, pairs):
        require_at_least(name, "pad", f"not crop more than there is of {x.shape}", amounts, size + sum(pair), 0)
    return pairs


def zeropad2d(x: ArrayLike, padding: Ints, data_format: str = "NCHW") -> Array:
    """Pad images with zeros, by `[left, right, top, bottom]`."""
    return pad(x, padding, data_format=data_format)


def _shape(x: Any, paddings: Sequence[int], data_format: str | None = None, **_: Any) -> Sizes:
    return tuple(size + sum(pair) for size, pair in zip(x.shape, _pairs(x, paddings, "constant", data_format)))


def _filled_on_host(x: np.ndarray, pairs: Padding, value: float) -> np.ndarray | None:
    amounts = sum(pairs, ())
    if not amounts or not is_static(amounts) or min(amounts) < 0 or isinstance(value, complex):
        return None
    return np.pad(x, pairs, constant_values=int(value) if x.dtype == object else value)


def _pad_on_host(x: np.ndarray, paddings: Sequence[int], pad_value: float) -> np.ndarray | None:
    return _filled_on_host(x, _pairs(x, paddings, "constant", None), pad_value) if len(paddings) == 2 * x.ndim else None


@op("pad", pir=Pir(operands="x pad_value"), traits=[OnHost(_pad_on_host), OutputShape(_shape)])
def _pad_op(x: Array, paddings: Sequence[int], pad_value: Annotated[float, Traced()] = 0.0) -> Array:
    if len(paddings) != 2 * x.ndim:
        raise value_error("pad", "paddings", f"hold two amounts for each axis of {x.shape}", paddings)
    return pad(x, paddings, value=pad_value)


def _width_first(paddings: Sequence[int]) -> list[int]:
    return [*paddings[2:], *paddings[:2]]


@op(
    "pad2d",
    pir=None,
    traits=[
        Image(when=lambda _, ranks: ranks["X"] == 4),
        OutputShape(lambda x, paddings, data_format, **_: _shape(x, _width_first(paddings), data_format)),
    ],
)
def _pad2d_op(
    x: Array,
    paddings: Annotated[Sequence[int], Static("Paddings")],
    pad_value: float = 0.0,
    mode: Literal["constant", "reflect", "edge"] = "constant",
    data_format: Literal["NCHW", "NHWC"] = "NCHW",
) -> Array:
    return pad(x, _width_first(paddings), "replicate" if mode == "edge" else mode, pad_value, data_format)


def _pad3d_on_host(x: np.ndarray, paddings: Sequence[int], mode: str, value: float, data_format: str) -> Any:
    return _filled_on_host(x, _pairs(x, paddings, mode, data_format), value) if mode == "constant" else None


@op(
    "pad3d",
    pir=Pir(operands="x paddings", renamed={"pad_value": "value"}),
    traits=[Rows(when=lambda _, ranks: ranks["X"] == 5), OnHost(_pad3d_on_host), OutputShape(_shape)],
)
def _pad3d_op(
    x: Array,
    paddings: Annotated[Sequence[int], Static("Paddings")],
    mode: Literal["constant", "reflect", "replicate", "circular"] = "constant",
    value: float = 0.0,
    data_format: Literal["NCDHW", "NDHWC"] = "NCDHW",
) -> Array:
    return pad(x, paddings, mode, value, data_format)
