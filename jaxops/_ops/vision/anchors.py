"""The fixed boxes that a detector lays over each pixel of a feature map. They follow from shapes alone."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxops._base import checks, numbers
from jaxops._base.checks import value_error
from jaxops._base.declare import op
from jaxops._base.dtypes import wide_dtype
from jaxops._base.numbers import Real
from jaxops._base.sizes import is_static
from jaxops._base.traits import OnHost, OutputShape, ReadsShape
from jaxops._ops.vision.arguments import real_numbers


def _positive(op: str, name: str, value: Any, count: int | None = None, least: int = 1) -> tuple[float, ...]:
    values = real_numbers(op, name, value, count)
    if len(values) < least:
        raise value_error(op, name, "hold positive numbers", values)
    return tuple(numbers.real(op, name, n, "hold positive numbers", lambda n: (n > 0) & (n < math.inf)) for n in values)


def _sizes(op: str, name: str, x: Any) -> tuple[Any, Any]:
    """The width and the height."""
    if len(x.shape) != 4:
        raise value_error(op, name, "have 4 dimensions", f"shape {x.shape}")
    return x.shape[3], x.shape[2]


def _tiled(xp: Any, op: str, like: Any, steps: Any, offset: float, corners: Any, unit: Any = (1, 1)) -> Any:
    """`corners`, a list of boxes around the origin, moved to each pixel of `like`, and divided by `unit`."""
    dtype, (width, height) = wide_dtype(like.dtype), _sizes(op, "input", like)
    cells = xp.stack(xp.meshgrid(xp.arange(width, dtype=dtype), xp.arange(height, dtype=dtype)) * 2, -1)[:, :, None]
    steps, unit = (xp.array([[[[*pair, *pair]]]], dtype) for pair in (steps, unit))
    return ((cells + offset) * steps + xp.array(corners, dtype).reshape(1, 1, -1, 4)) / unit


def _with_variances(xp: Any, op: str, boxes: Any, variances: Any, dtype: Any) -> tuple[Any, Any]:
    each = xp.array(real_numbers(op, "variances", variances, 4), boxes.dtype)
    return boxes.astype(dtype), xp.broadcast_to(each, boxes.shape).astype(dtype)


def _steps(xp: Any, op: str, input: Any, image: Any, step_w: float, step_h: float) -> Any:
    if numbers.is_surely(are_given := (step_w != 0) & (step_h != 0), True):
        return step_w, step_h
    pairs = zip(_sizes(op, "image", image), _sizes(op, "input", input))
    ratios = [a / max(b, 1) if is_static((a, b)) else xp.asarray(a, float) / xp.asarray(b, float) for a, b in pairs]
    return [numbers.choose(are_given, *pair) for pair in zip((step_w, step_h), ratios)]


def _prior_sides(min_sizes: Any, max_sizes: Any, aspect_ratios: Any, flip: bool, max_second: bool) -> list[Any]:
    op, ratios, sides = "prior_box", [1.0], []
    for ratio in _positive(op, "aspect_ratios", aspect_ratios, least=0):
        checks.number(op, "aspect_ratios", ratio)  # those that repeat are dropped, which decides a size
        if all(abs(ratio - other) >= 1e-6 for other in ratios):
            ratios += [ratio, 1 / ratio][: 1 + flip]
    least = _positive(op, "min_sizes", min_sizes)
    most = _positive(op, "max_sizes", max_sizes, len(least)) if len(max_sizes) else ()
    for n, size in enumerate(least):
        own = [(size * math.sqrt(ratio), size / math.sqrt(ratio)) for ratio in ratios]
        if most:
            own.insert(1 if max_second else len(own), ((size * most[n]) ** 0.5,) * 2)
        sides += own
    return sides


def _priors(xp: Any, input: Any, image: Any, variances: Any, clip: bool, offset: float, **attrs: Any) -> Any:
    op, names = "prior_box", ("min_sizes", "max_sizes", "aspect_ratios", "flip", "min_max_aspect_ratios_order")
    corners = [(-w / 2, -h / 2, w / 2, h / 2) for w, h in _prior_sides(*(attrs[name] for name in names))]
    steps = _steps(xp, op, input, image, attrs["step_w"], attrs["step_h"])
    boxes = _tiled(xp, op, input, steps, offset, corners, _sizes(op, "image", image))
    return _with_variances(xp, op, xp.clip(boxes, 0, 1) if clip else boxes, variances, input.dtype)


def _traits(numpy_impl: Callable[..., Any], each: Callable[..., int], *slots: str) -> list[Any]:
    made = OutputShape(lambda input, **attrs: (*input.shape[2:], each(**attrs), 4))

    def on_host(**given: Any) -> Any:
        is_known = all(is_static(given[name].shape[2:]) for name in ("input", "image") if name in given)
        return numpy_impl(np, **given) if is_known else None

    return [ReadsShape(("Input", *slots)), OnHost(on_host), made]


def prior_box(
    input: ArrayLike,
    image: ArrayLike,
    min_sizes: Real | Sequence[Real],
    max_sizes: Real | Sequence[Real] | None = None,
    aspect_ratios: float | Sequence[float] = (1.0,),
    variance: Sequence[Real] = (0.1, 0.1, 0.2, 0.2),
    flip: bool = False,
    clip: bool = False,
    steps: Sequence[Real] = (0.0, 0.0),
    offset: Real = 0.5,
    min_max_aspect_ratios_order: bool = False,
) -> tuple[Array, Array]:
    """SSD's boxes for each pixel of the feature map `input`, as fractions of `image`, and `variance` for each of them.

    Both are `(H, W, boxes, 4)`. Each of `min_sizes` gives a box for each aspect ratio, and with `max_sizes` a square
    between the two. `steps` is the pixels' width and height, which zeros take from the shapes. `offset` is where in its
    pixel a box is centred. `flip` adds each ratio's inverse, and `clip` holds boxes in [0, 1].
    `min_max_aspect_ratios_order` puts both squares before the other ratios.

    >>> boxes, _ = jaxops.vision.prior_box(jnp.zeros((1, 8, 1, 1)), jnp.zeros((1, 3, 16, 16)), min_sizes=[8.0])
    >>> boxes.tolist()
    [[[[0.25, 0.25, 0.75, 0.75]]]]
    """
    op = "prior_box"
    flags = {"flip": flip, "clip": clip, "min_max_aspect_ratios_order": min_max_aspect_ratios_order}
    attrs: dict[str, Any] = {name: checks.flag(op, name, value) for name, value in flags.items()}
    attrs |= dict(zip(("step_w", "step_h"), real_numbers(op, "steps", steps, 2)))
    attrs |= {
        "min_sizes": min_sizes,
        "max_sizes": () if max_sizes is None else real_numbers(op, "max_sizes", max_sizes),
    }
    attrs |= {"aspect_ratios": aspect_ratios, "offset": numbers.real(op, "offset", offset), "variances": variance}
    return _priors(jnp, checks.floating(op, "input", input), checks.array(op, "image", image), **attrs)


@op(
    "prior_box",
    outputs="Boxes Variances",
    traits=_traits(_priors, lambda **a: len(a["min_sizes"]) * (2 + 2 * len(a["aspect_ratios"])), "Image"),
)
def _prior_box_op(
    input: Array,
    image: Array,
    min_sizes: Sequence[float],
    max_sizes: Sequence[float] = (),
    aspect_ratios: Sequence[float] = (),
    variances: Sequence[float] = (),
    flip: bool = True,
    clip: bool = True,
    step_w: float = 0.0,
    step_h: float = 0.0,
    offset: float = 0.5,
    min_max_aspect_ratios_order: bool = False,
) -> tuple[Array, Array]:
    return _priors(jnp, **locals())


def _dense_priors(xp: Any, input: Any, image: Any, variances: Any, clip: bool, offset: float, **attrs: Any) -> Any:
    op, corners = "density_prior_box", []
    sizes, ratios = (_positive(op, name, attrs[name]) for name in ("fixed_sizes", "fixed_ratios"))
    steps = _steps(xp, op, input, image, attrs["step_w"], attrs["step_h"])
    step = (steps[0] + steps[1]) // 2
    for size, density in zip(sizes, map(int, _positive(op, "densities", attrs["densities"], len(sizes)))):
        shifts = [(n + 0.5) * (step // density) - step / 2 for n in range(density)]
        for ratio, y, x in itertools.product(ratios, shifts, shifts):
            w, h = size * math.sqrt(ratio) / 2, size / math.sqrt(ratio) / 2
            corners.append((x - w, y - h, x + w, y + h))
    boxes = _tiled(xp, op, input, steps, offset, corners, _sizes(op, "image", image))
    boxes = xp.concatenate([xp.maximum(boxes[..., :2], 0), xp.minimum(boxes[..., 2:], 1)], -1)
    boxes = xp.clip(boxes, 0, 1) if clip else boxes
    return _with_variances(xp, op, boxes.reshape(-1, 4) if attrs["flatten_to_2d"] else boxes, variances, input.dtype)


@op(
    "density_prior_box",
    outputs="Boxes Variances",
    pir=None,
    traits=_traits(_dense_priors, lambda **a: len(a["fixed_ratios"]) * sum(n * n for n in a["densities"]), "Image"),
)
def _density_prior_box_op(
    input: Array,
    image: Array,
    variances: Sequence[float],
    clip: bool = True,
    flatten_to_2d: bool = False,
    step_w: float = 0.0,
    step_h: float = 0.0,
    offset: float = 0.5,
    fixed_sizes: Sequence[float] = (),
    fixed_ratios: Sequence[float] = (),
    densities: Sequence[int] = (),
) -> tuple[Array, Array]:
    return _dense_priors(jnp, **locals())


def _anchors(xp: Any, input: Any, variances: Any, stride: Any, offset: float, **attrs: Any) -> Any:
    op, corners = "anchor_generator", []
    across, down = _positive(op, "stride", stride, 2)
    for ratio, size in itertools.product(*(_positive(op, n, attrs[n]) for n in ("aspect_ratios", "anchor_sizes"))):
        width = math.floor(math.sqrt(across * down / ratio) + 0.5)
        height = math.floor(np.float32(width) * np.float32(ratio) + 0.5)
        w, h = (size / across * width - 1) / 2, (size / down * height - 1) / 2
        corners.append((-w - offset, -h - offset, w - offset, h - offset))
    return _with_variances(xp, op, _tiled(xp, op, input, (across, down), offset, corners), variances, input.dtype)


@op(
    "anchor_generator",
    outputs="Anchors Variances",
    pir=None,
    traits=_traits(_anchors, lambda **a: len(a["anchor_sizes"]) * len(a["aspect_ratios"])),
)
def _anchor_generator_op(
    input: Array,
    anchor_sizes: Sequence[float],
    aspect_ratios: Sequence[float],
    variances: Sequence[float],
    stride: Sequence[float] = (16.0, 16.0),
    offset: float = 0.5,
) -> tuple[Array, Array]:
    return _anchors(jnp, **locals())
