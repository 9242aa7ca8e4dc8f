"""The loss that trains one head of YOLOv3."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, Any

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxops._base import checks, numbers
from jaxops._base.checks import Ints, value_error
from jaxops._base.compiled import compiled_if_known
from jaxops._base.declare import In, Pir, op
from jaxops._base.dtypes import widened
from jaxops._base.numbers import Real
from jaxops._base.sizes import require_shape
from jaxops._base.traits import FullPrecision
from jaxops._ops.nn.loss.elementwise import magnitude, softplus_pair
from jaxops._ops.vision.arguments import without_gradient


def yolo_loss(
    x: ArrayLike,
    gt_box: ArrayLike,
    gt_label: ArrayLike,
    anchors: Ints,
    anchor_mask: Ints,
    class_num: int,
    ignore_thresh: Real,
    downsample_ratio: int,
    gt_score: ArrayLike | None = None,
    use_label_smooth: bool = True,
    scale_x_y: Real = 1.0,
) -> Array:
    """Each image's loss for a square head `x`, whose anchors are those of `anchors` that `anchor_mask` names.

    `gt_box` `(N, B, 4)` holds centres and sides as fractions of the image, with sides of 0 as padding. A box trains the
    anchor most like it. Other predictions learn to be background, unless they overlap one by over `ignore_thresh`.
    `gt_score` weighs each box, as mixup needs. The other arguments are those of `yolo_box`.

    >>> x, no_box = jnp.zeros((1, 6, 1, 1)), jnp.zeros((1, 1, 4))
    >>> loss = jaxops.vision.yolo_loss(x, no_box, jnp.array([[0]]), [8, 16], [0], 1, 0.7, 32)
    >>> round(loss.item(), 4)  # one prediction of 0.5, for background
    0.6931
    """
    op = "yolo_loss"
    x, truth = checks.floating(op, "x", x, 4), without_gradient(op, "gt_box", gt_box, 3)
    sizes, classes = checks.integers(op, "anchors", anchors), checks.at_least(op, "class_num", class_num, 1)
    if not sizes or len(sizes) % 2:
        raise value_error(op, "anchors", "hold pairs of a width and a height", sizes)
    own = checks.axes(op, "anchor_mask", anchor_mask, len(sizes) // 2)
    expected = (x.shape[0], len(own) * (5 + classes), x.shape[2], x.shape[2])
    require_shape(op, "x", f"have shape {expected}", x.shape, expected)
    require_shape(op, "gt_box", "hold boxes for each image", truth.shape, (x.shape[0], truth.shape[1], 4))
    labels = checks.array(op, "gt_label", gt_label)
    scores = jnp.ones(labels.shape) if gt_score is None else without_gradient(op, "gt_score", gt_score)
    for name, value in (("gt_label", labels), ("gt_score", scores)):
        require_shape(op, name, "have one entry for each box", value.shape, truth.shape[:2])
    options = {
        "stride": checks.at_least(op, "downsample_ratio", downsample_ratio, 1),
        "ignored": numbers.real(op, "ignore_thresh", ignore_thresh),
        "doubt": min(1 / classes, 1 / 40) * checks.flag(op, "use_label_smooth", use_label_smooth),
        "scale": numbers.real(op, "scale_x_y", scale_x_y),
    }
    return _yolo_loss(x, truth, labels, scores, anchors=sizes, own=own, **options)


def _entropy(logit: Array, target: Any) -> Array:
    if_false, if_true = softplus_pair(logit)
    return (1 - target) * if_false + target * if_true


def _overlap(centres: Any, sides: Array, other_centres: Any, other_sides: Array) -> Array:
    high = jnp.minimum(centres + sides / 2, other_centres + other_sides / 2)
    common = jnp.maximum(high - jnp.maximum(centres - sides / 2, other_centres - other_sides / 2), 0).prod(-1)
    return common / (sides.prod(-1) + other_sides.prod(-1) - common)


@compiled_if_known
def _yolo_loss(
    x: Array,
    truth: Array,
    labels: Array,
    scores: Array,
    *,
    anchors: Any,
    own: Any,
    stride: int,
    ignored: float,
    doubt: float,
    scale: float,
) -> Array:
    (n, channels, side, _), count = x.shape, len(own) * x.shape[2] ** 2
    head = jnp.moveaxis(widened(x).reshape(n, len(own), channels // len(own), side, side), 2, -1)
    head = head.reshape(n, count, channels // len(own))
    truth, scores, place = truth.astype(head.dtype), scores.astype(head.dtype), jnp.arange(count)
    centres, sides, is_real = truth[..., :2], truth[..., 2:], (truth[..., 2:] >= 1e-6).all(-1)
    shapes = jnp.array(anchors, head.dtype).reshape(-1, 2) / (stride * side)

    cells = jnp.stack([place % side, place // side % side], -1)[None]
    guesses = (cells + lax.logistic(head[..., :2]) * scale - (scale - 1) / 2) / side
    extents = jnp.exp(head[..., 2:4]) * shapes[jnp.array(own)[place // side**2]][None]
    overlaps = _overlap(guesses[:, :, None], extents[:, :, None], centres[:, None], sides[:, None])
    presence = -(is_real[:, None] & (overlaps > ignored)).any(-1).astype(head.dtype)

    best = _overlap(0, sides[:, :, None], 0, shapes[None, None]).argmax(-1)
    is_own = best[..., None] == jnp.array([[own]])
    trains, cell = is_real & is_own.any(-1), jnp.clip((centres * side).astype(jnp.int32), 0, side - 1)
    at = (is_own.argmax(-1) * side + cell[..., 1]) * side + cell[..., 0]
    matched = jnp.take_along_axis(head, at[..., None], 1)
    growth = jnp.log(jnp.where(trains[..., None], sides / shapes[best], 1))
    position = (_entropy(matched[..., :2], centres * side - cell) + magnitude(matched[..., 2:4] - growth)).sum(-1)
    targets = jnp.where(jnp.arange(head.shape[2] - 5)[None, None] == labels[..., None], 1 - doubt, doubt)
    each = (position * (2 - sides.prod(-1)) + _entropy(matched[..., 5:], targets).sum(-1)) * scores

    # Of the boxes that share a prediction, the last gives its score.
    claims = trains[:, None] & (at[:, None] == place[None, :, None])
    last = claims & (lax.cumsum(claims.astype(jnp.int32), 2, reverse=True) == 1)
    presence = jnp.where(claims.any(-1), jnp.where(last, scores[:, None], 0).sum(-1), presence)
    if_absent, if_present = softplus_pair(head[..., 4])
    objects = jnp.where(presence > 1e-5, if_present * presence, jnp.where(presence > -0.5, if_absent, 0))
    return (jnp.where(trains, each, 0).sum(1) + objects.sum(1)).astype(x.dtype)


@op("yolov3_loss", outputs="Loss", pir=Pir("yolo_loss", results="Loss _ _"), traits=[FullPrecision()])
def _yolov3_loss_op(
    x: Array,
    gt_box: Annotated[Array, In("GTBox")],
    gt_label: Annotated[Array, In("GTLabel", "int32")],
    gt_score: Annotated[Array | None, In("GTScore")] = None,
    anchors: Sequence[int] = (),
    anchor_mask: Sequence[int] = (),
    class_num: int = 1,
    ignore_thresh: float = 0.7,
    downsample_ratio: int = 32,
    use_label_smooth: bool = True,
    scale_x_y: float = 1.0,
) -> Array:
    return yolo_loss(**locals())
