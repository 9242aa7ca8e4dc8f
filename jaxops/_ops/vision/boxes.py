"""Decoding, encoding, clipping and comparing boxes. As in Paddle, none of these passes a gradient."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxops._base import checks, numbers
from jaxops._base.checks import Ints, type_error, value_error
from jaxops._base.compiled import compiled, compiled_if_known
from jaxops._base.declare import Added, Integers, op
from jaxops._base.dtypes import widened
from jaxops._base.numbers import Real
from jaxops._base.sizes import require_equal, require_shape
from jaxops._base.traits import Rows
from jaxops._ops.vision.arguments import real_numbers, require_boxes, without_gradient
from jaxops._ops.vision.overlap import common_sides


def yolo_box(
    x: ArrayLike,
    img_size: ArrayLike,
    anchors: Ints,
    class_num: int,
    conf_thresh: Real,
    downsample_ratio: int,
    clip_bbox: bool = True,
    scale_x_y: Real = 1.0,
    iou_aware: bool = False,
    iou_aware_factor: Real = 0.5,
) -> tuple[Array, Array]:
    """Decode a YOLO head into boxes `(N, M, 4)`, in the pixels of `img_size` (height, width), and scores `(N, M, C)`.

    `anchors` lists widths and heights in turn. Boxes less confident than `conf_thresh` are zeros, as are their scores.
    `x` has `5 + class_num` channels for each anchor, and `downsample_ratio` is the head's stride in pixels. `scale_x_y`
    stretches the centres' range. With `iou_aware`, a first channel for each anchor predicts its overlap, which makes up
    the share `iou_aware_factor` of the confidence, as a geometric mean.

    >>> boxes, scores = jaxops.vision.yolo_box(jnp.zeros((1, 6, 1, 1)), jnp.array([[32, 32]]), [8, 16], 1, 0.1, 32)
    >>> boxes.tolist(), scores.tolist()
    ([[[12.0, 8.0, 20.0, 24.0]]], [[[0.25]]])
    """
    op = "yolo_box"
    x, img_size = without_gradient(op, "x", x, 4), checks.array(op, "img_size", img_size)
    require_shape(op, "img_size", "hold each image's height and width", img_size.shape, (x.shape[0], 2))
    if not jnp.issubdtype(img_size.dtype, jnp.integer):
        raise type_error(op, "img_size", "hold integers", img_size.dtype)
    sizes, classes = checks.integers(op, "anchors", anchors), checks.at_least(op, "class_num", class_num, 1)
    if not sizes or len(sizes) % 2:
        raise value_error(op, "anchors", "hold pairs of a width and a height", sizes)
    channels = len(sizes) // 2 * (5 + classes + checks.flag(op, "iou_aware", iou_aware))
    require_equal(op, "x", f"have {channels} channels", f"shape {x.shape}", x.shape[1], channels)
    return _yolo_box(
        x,
        img_size,
        anchors=sizes,
        least=numbers.real(op, "conf_thresh", conf_thresh),
        stride=checks.at_least(op, "downsample_ratio", downsample_ratio, 1),
        clip=checks.flag(op, "clip_bbox", clip_bbox),
        scale=numbers.real(op, "scale_x_y", scale_x_y),
        share=numbers.real(op, "iou_aware_factor", iou_aware_factor) if iou_aware else None,
    )


@compiled_if_known
def _yolo_box(
    x: Array, img_size: Array, *, anchors: Any, least: float, stride: int, clip: bool, scale: float, share: Any
) -> tuple[Array, Array]:
    (n, channels, height, width), count, values = x.shape, len(anchors) // 2, widened(x)
    first = 0 if share is None else count
    head = values[:, first:].reshape(n, count, (channels - first) // count, height, width)
    confidence = jax.nn.sigmoid(head[:, :, 4])
    if share is not None:
        confidence = confidence ** (1 - share) * jax.nn.sigmoid(values[:, :count]) ** share
    low, high = [], []
    for axis, cells in enumerate((width, height)):
        pixels = img_size[:, 1 - axis].astype(head.dtype).reshape(n, 1, 1, 1)
        cell = lax.broadcasted_iota(head.dtype, confidence.shape, 3 - axis)
        centre = (cell + jax.nn.sigmoid(head[:, :, axis]) * scale - (scale - 1) / 2) * pixels / cells
        anchor = jnp.array(anchors[axis::2], head.dtype).reshape(1, count, 1, 1)
        half = jnp.exp(head[:, :, 2 + axis]) * anchor * pixels / (2 * stride * cells)
        low.append(jnp.fmax(centre - half, 0) if clip else centre - half)
        high.append(jnp.fmin(centre + half, pixels - 1) if clip else centre + half)
    scores = jnp.moveaxis(confidence[:, :, None] * jax.nn.sigmoid(head[:, :, 5:]), 2, -1)
    boxes, scores = (
        jnp.where(confidence[..., None] < least, 0, y).reshape(n, count * height * width, y.shape[-1]).astype(x.dtype)
        for y in (jnp.stack(low + high, -1), scores)
    )
    return boxes, scores


@op(
    "yolo_box",
    outputs="Boxes Scores",
    history=[Added("iou_aware", "iou_aware_factor")],
    traits=[Rows(("X", "ImgSize"))],
)
def _yolo_box_op(
    x: Array,
    img_size: Integers,
    anchors: Sequence[int] = (),
    class_num: int = 1,
    conf_thresh: float = 0.01,
    downsample_ratio: int = 32,
    clip_bbox: bool = True,
    scale_x_y: float = 1.0,
    iou_aware: bool = False,
    iou_aware_factor: float = 0.5,
) -> tuple[Array, Array]:
    return yolo_box(**locals())


def box_coder(
    prior_box: ArrayLike,
    prior_box_var: ArrayLike | Sequence[float] | None,
    target_box: ArrayLike,
    code_type: str = "encode_center_size",
    box_normalized: bool = True,
    axis: int = 0,
) -> Array:
    """Boxes as moves and logarithmic growths of priors `(M, 4)`, or with "decode_center_size" the other way round.

    Encoding pairs each of `(N, 4)` targets with each prior. Decoding takes `(N, M, 4)`, or with `axis=1` `(M, N, 4)`.
    `prior_box_var` is the unit of the codes: four numbers, or four for each prior. Without `box_normalized`,
    coordinates are whole pixels, and a box includes its last one.

    >>> prior, target = jnp.array([[0.0, 0.0, 2.0, 2.0]]), jnp.array([[1.0, 0.0, 3.0, 2.0]])
    >>> jaxops.vision.box_coder(prior, None, target).tolist()  # half a width to the right, and no growth
    [[[0.5, 0.0, 0.0, 0.0]]]
    """
    op = "box_coder"
    encodes = checks.choice(op, "code_type", code_type, ("encode_center_size", "decode_center_size"))[0] == "e"
    priors, targets = (
        without_gradient(op, "prior_box", prior_box, 2),
        without_gradient(op, "target_box", target_box, 3 - encodes),
    )
    require_boxes(op, "prior_box", priors)
    require_boxes(op, "target_box", targets)
    axis = 0 if encodes else checks.choice(op, "axis", axis, (0, 1))
    if not encodes:
        rule, got = f"have a code for each prior along dimension {1 - axis}", f"shape {targets.shape}"
        require_equal(op, "target_box", rule, got, targets.shape[1 - axis], priors.shape[0])
    if prior_box_var is None or isinstance(prior_box_var, list | tuple):
        units = jnp.array([real_numbers(op, "prior_box_var", prior_box_var or [1] * 4, 4)], widened(targets).dtype)
    else:
        units = without_gradient(op, "prior_box_var", prior_box_var)
        require_shape(op, "prior_box_var", f"have the priors' shape, {priors.shape}", units.shape, priors.shape)
    return _box_coder(
        priors, units, targets, axis=axis, pixel=int(not checks.flag(op, "box_normalized", box_normalized))
    )


@compiled
def _box_coder(priors: Array, units: Array, targets: Array, *, axis: int, pixel: int) -> Array:
    priors, units, given = (
        jnp.expand_dims(widened(priors), axis),
        jnp.expand_dims(widened(units), axis),
        widened(targets),
    )
    sides = priors[..., 2:] - priors[..., :2] + pixel
    centres = priors[..., :2] + sides / 2
    if targets.ndim == 2:
        low, high = given[:, None, :2], given[:, None, 2:]
        codes = ((low + high) / 2 - centres) / sides, jnp.log(jnp.abs((high - low + pixel) / sides))
        return (jnp.concatenate(codes, -1) / units).astype(targets.dtype)
    moves = units * given
    centres, halves = moves[..., :2] * sides + centres, jnp.exp(moves[..., 2:]) * sides / 2
    return jnp.concatenate([centres - halves, centres + halves - pixel], -1).astype(targets.dtype)


def _priors_are_shared(attrs: Any, _: Any) -> bool:
    return attrs["axis"] == 0 or attrs["code_type"] == "encode_center_size"


@op("box_coder", outputs="OutputBox", traits=[Rows(("TargetBox",), _priors_are_shared)])
def _box_coder_op(
    prior_box: Array,
    prior_box_var: Array | None,
    target_box: Array,
    code_type: Literal["encode_center_size", "decode_center_size"] = "encode_center_size",
    box_normalized: bool = True,
    axis: int = 0,
    variance: Sequence[float] = (),
) -> Array:
    if prior_box_var is not None and variance:
        raise value_error("box_coder", "variance", "be empty where there is a PriorBoxVar", variance)
    units = variance if prior_box_var is None else prior_box_var
    return box_coder(prior_box, units, target_box, code_type, box_normalized, axis)


@op("box_clip", outputs="Output", pir=None)
def _box_clip_op(input: Array, im_info: Array) -> Array:
    """Without a LoD, the boxes are one image's, or `(images, boxes, 4)`. `im_info` holds height, width and scale."""
    op = "box_clip"
    boxes, info = without_gradient(op, "Input", input), widened(without_gradient(op, "ImInfo", im_info, 2))
    require_boxes(op, "Input", boxes)
    images = boxes.shape[0] if boxes.ndim == 3 and info.shape[0] != 1 else 1
    require_shape(op, "ImInfo", f"have 3 numbers for each of {images} images", info.shape, (images, 3))
    bounds = jnp.tile(lax.round(info[:, 1::-1] / info[:, 2:]) - 1, (1, 2))
    return jnp.maximum(jnp.minimum(boxes, bounds.reshape(-1, *[1] * (boxes.ndim - 2), 4)), 0).astype(boxes.dtype)


@op("iou_similarity", pir=None, traits=[Rows()])
def _iou_similarity_op(x: Array, y: Array, box_normalized: bool = True) -> Array:
    op, pixel = "iou_similarity", int(not box_normalized)
    require_boxes(op, "X", without_gradient(op, "X", x, 2))
    require_boxes(op, "Y", without_gradient(op, "Y", y, 2))
    a, b = widened(x).T[:, :, None], widened(y).T[:, None]
    width, height = (jnp.maximum(side + pixel, 0) for side in common_sides(jnp, a, b))
    areas = sum((box[2] - box[0] + pixel) * (box[3] - box[1] + pixel) for box in (a, b))
    return lax.stop_gradient(width * height / (areas - width * height + 1e-10)).astype(x.dtype)
