"""Selecting boxes without classes: plain NMS, and the proposals of a two-stage detector."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.core import min_dim
from jax.typing import ArrayLike

from jaxops._base import checks, numbers
from jaxops._base.checks import value_error
from jaxops._base.compiled import compiled_if_known
from jaxops._base.declare import Added, Pir, op
from jaxops._base.dtypes import widened
from jaxops._base.numbers import Real
from jaxops._base.schema import Checkpoint
from jaxops._base.sizes import require_equal, require_shape
from jaxops._base.traits import OnHost, SizedByValues
from jaxops._kernels import ordering
from jaxops._ops.vision import nms_on_device, nms_on_host
from jaxops._ops.vision.arguments import eagerly, is_traced, packed, require_boxes, setting, without_gradient
from jaxops._ops.vision.overlap import jaccard, within_class

_LARGEST_GROWTH = math.log(1000 / 16)


def nms(
    boxes: ArrayLike,
    iou_threshold: Real = 0.3,
    scores: ArrayLike | None = None,
    category_idxs: ArrayLike | None = None,
    categories: Sequence[int] | None = None,
    top_k: int | None = None,
) -> Array:
    """The indices of the boxes `(M, 4)` that overlap no better survivor by more than `iou_threshold`, the best first.

    Without `scores`, the earlier box is the better. With them, `category_idxs` confines suppression to each of
    `categories` and drops the other boxes, and only then does `top_k` limit the count, as in Paddle.
    Under `jit`, -1 follows the indices, up to the most that there can be.

    >>> jaxops.vision.nms(jnp.array([[0.0, 0, 4, 4], [0, 0, 4, 5], [6, 6, 8, 8]])).tolist()
    [0, 2]
    """
    op = "nms"
    boxes, classes, most = without_gradient(op, "boxes", boxes, 2), None, None
    require_boxes(op, "boxes", boxes)
    if scores is not None:
        scores = without_gradient(op, "scores", scores)
        require_shape(op, "scores", "have one entry for each box", scores.shape, boxes.shape[:1])
    if scores is not None and category_idxs is not None:
        classes = checks.array(op, "category_idxs", category_idxs)
        require_shape(op, "category_idxs", "have one entry for each box", classes.shape, boxes.shape[:1])
        most = None if top_k is None else checks.at_least(op, "top_k", top_k, 0)
    options: dict[str, Any] = {"threshold": setting(op, "iou_threshold", iou_threshold), "most": most}
    options["listed"] = () if classes is None else checks.integers(op, "categories", categories)
    arrays = boxes, scores, classes
    return _nms(*arrays, **options)[0] if is_traced(arrays, options) else eagerly(_nms_on_host, *arrays, **options)


def _labels(xp: Any, boxes: Any, classes: Any, listed: tuple[int, ...]) -> Any:
    """Each box's place in the list of categories, from 1, or 0 if it is in none."""
    if classes is None:
        return xp.ones(boxes.shape[:1], int)
    return ((classes[:, None] == xp.array([listed], int)) * xp.arange(1, len(listed) + 1)[None]).max(1, initial=0)


def _nms_on_host(
    boxes: Any, scores: Any = None, classes: Any = None, *, threshold: float, most: Any = None, listed: Any = ()
) -> np.ndarray:
    require_shape("nms", "boxes", "hold 4 coordinates for each box", boxes.shape, (len(boxes), 4))
    labels = _labels(np, boxes, classes, listed)
    order = np.arange(len(boxes)) if scores is None else nms_on_host.best_first(widened(scores), len(boxes))
    order = order[labels[order] > 0]
    blocks = nms_on_host.in_order(widened(boxes)[order], labels[order])
    return order[nms_on_host.greedy(blocks, len(boxes) if most is None else most, threshold, 1, 0, within_class)]


@compiled_if_known
def _nms(boxes: Array, scores: Any, classes: Any, *, threshold: float, most: Any, listed: Any) -> tuple[Array, Array]:
    boxes, count, labels = widened(boxes), boxes.shape[0], _labels(jnp, boxes, classes, listed)
    most = count if most is None else min_dim(most, count)
    if most == 0:
        return jnp.zeros(0, int), jnp.int32(0)
    # Any score takes part, even -inf.
    values = jnp.zeros_like(boxes[:, 0]) if scores is None else jnp.nan_to_num(widened(scores), nan=-jnp.inf)
    columns = jnp.vstack([boxes.T, labels[None].astype(boxes.dtype)])[None]
    live = jnp.where(labels > 0, values, -jnp.inf)[None]
    found, number = nms_on_device.greedy(columns, live, -1, most, threshold, 1, 0, within_class)
    return jnp.where(jnp.arange(most) < number, found, -1).astype(int), number


def _nms_padded(boxes: Array, iou_threshold: float) -> tuple[Array, Array]:
    found = nms(lax.stop_gradient(boxes), iou_threshold)
    found = jnp.pad(found, (0, boxes.shape[0] - found.shape[0]), constant_values=-1)
    return found, (found >= 0).sum(dtype=jnp.int32)


@op(
    "nms",
    outputs="KeepBoxesIdxs",
    pir=Pir(renamed={"threshold": "iou_threshold"}),
    traits=[
        SizedByValues(_nms_padded, ("KeepBoxesIdxs",)),
        OnHost(lambda boxes, iou_threshold: _nms_on_host(boxes, threshold=iou_threshold)),
    ],
)
def _nms_op(boxes: Array, iou_threshold: float = 1.0) -> Array:
    return nms(boxes, iou_threshold)


class _Rules(NamedTuple):
    before: int
    after: int
    threshold: float
    min_size: float
    eta: float
    pixel: int


def _rules(op: str, scores: Any, deltas: Any, sizes: Any, anchors: Any, variances: Any, attrs: Any) -> _Rules:
    if scores.ndim != 4:
        raise value_error(op, "scores", "have 4 dimensions", f"shape {scores.shape}")
    n, count, *grid = scores.shape
    require_shape(op, "bbox_deltas", "have 4 channels for each of scores'", deltas.shape, (n, 4 * count, *grid))
    columns = 2 if "pixel_offset" in attrs and sizes.shape[-1:] != (3,) else 3
    require_shape(op, "img_size", "hold each image's height and width", sizes.shape, (n, columns))
    for name, value in (("anchors", anchors), ("variances", variances)):
        rule, got = "hold 4 numbers for each of an image's scores", f"shape {value.shape}"
        require_equal(op, name, rule, got, math.prod(value.shape), 4 * count * math.prod(grid))
    limits = (checks.integer(op, name, attrs[name]) for name in ("pre_nms_topN", "post_nms_topN"))
    settings = (setting(op, name, attrs[name]) for name in ("nms_thresh", "min_size", "eta"))
    return _Rules._make((*limits, *settings, int(checks.flag(op, "pixel_offset", attrs.get("pixel_offset", True)))))


def _decoded(xp: Any, deltas: Any, anchors: Any, variances: Any, image: Any, rules: _Rules) -> tuple[Any, Any]:
    """Boxes `(n, 4)` inside an image, and which are large enough. `image` is its height, width and perhaps scale."""
    sides, moves, bounds = anchors[:, 2:] - anchors[:, :2] + rules.pixel, variances * deltas, image[None, 1::-1]
    centres = moves[:, :2] * sides + (anchors[:, :2] + sides / 2)
    halves = xp.exp(xp.minimum(moves[:, 2:], _LARGEST_GROWTH)) * sides / 2
    corners = centres - halves, centres + halves - rules.pixel
    low, high = (xp.maximum(xp.minimum(corner, bounds - rules.pixel), 0) for corner in corners)
    least = numbers.choose(rules.min_size < 1, 1, rules.min_size)
    large = ((high - low) / image[2] if len(image) == 3 else high - low) + rules.pixel >= least
    if rules.pixel:
        large &= low + (high - low + 1) / 2 <= bounds
    return xp.concatenate([low, high], 1), large[:, 0] & large[:, 1]


def _by_anchor(scores: Any, deltas: Any, anchors: Any, variances: Any, chosen: Any) -> tuple[Any, Any, Any]:
    """One image's deltas, anchors and variances at the `chosen` places, which count the anchors of a pixel together."""
    count, height, width = scores.shape
    moves = deltas.reshape(count, 4, height * width)[chosen % count, :, chosen // count]
    return widened(moves), widened(anchors.reshape(-1, 4)[chosen]), widened(variances.reshape(-1, 4)[chosen])


@np.errstate(all="ignore")
def _propose_on_host(
    op: str, scores: Any, bbox_deltas: Any, image: Any, anchors: Any, variances: Any, **attrs: Any
) -> tuple[np.ndarray, ...]:
    rules, scores = _rules(op, scores, bbox_deltas, image, anchors, variances, attrs), widened(scores)
    rows = [np.empty((0, 5), scores.dtype)]
    for own, deltas, size in zip(scores, bbox_deltas, image[:, : 3 - ("pixel_offset" in attrs)].astype(scores.dtype)):
        values = own.transpose(1, 2, 0).ravel()
        chosen = nms_on_host.best_first(values, rules.before if rules.before > 0 else len(values))
        if rules.threshold > 0:  # of equal scores, Paddle's suppression takes the later first
            chosen = chosen[np.lexsort((-chosen, -values[chosen]))]
        boxes, large = _decoded(np, *_by_anchor(own, deltas, anchors, variances, chosen), size, rules)
        found = np.column_stack([boxes, values[chosen]])[large].astype(scores.dtype)
        if rules.threshold > 0:
            blocks, most = nms_on_host.in_order(found[:, :4]), rules.after if rules.after > 0 else len(found)
            found = found[nms_on_host.greedy(blocks, most, rules.threshold, rules.eta, rules.pixel, jaccard)]
        rows.append(found if len(found) else np.zeros((1, 5), scores.dtype))
    found = np.concatenate(rows)
    return found[:, :4].copy(), found[:, 4:].copy(), np.array([len(x) for x in rows[1:]], np.int32)


@compiled_if_known
def _propose(scores: Array, deltas: Array, sizes: Array, anchors: Array, variances: Array, *, rules: _Rules) -> Any:
    scores, count = widened(scores), math.prod(scores.shape[1:])
    count = min_dim(count, rules.before) if rules.before > 0 else count
    # With a threshold of 0 or less Paddle skips NMS, and gives more rows. A traced one cannot, so it gives NaN.
    suppresses = not numbers.is_surely(rules.threshold > 0, False)
    most = min_dim(count, rules.after) if rules.after > 0 and suppresses else count

    def image(arrays: Any, together: bool) -> Any:
        own, moves, size = arrays
        flat = own.transpose(1, 2, 0).ravel()
        chosen = ordering.top_places(flat, k=count).astype(jnp.int32)
        values = flat[chosen]
        if suppresses:  # of equal scores, Paddle's suppression takes the later first
            values, chosen = values[::-1], chosen[::-1]
        boxes, large = _decoded(jnp, *_by_anchor(own, moves, anchors, variances, chosen), size, rules)
        if suppresses:
            live = jnp.where(large, jnp.nan_to_num(values), -jnp.inf)[None]
            limits = rules.threshold, rules.eta, rules.pixel
            found, number = nms_on_device.greedy(boxes.T[None], live, -1, most, *limits, jaccard, together)
        else:
            found, number = jnp.argsort(~large), large.sum(dtype=jnp.int32)
        rows = jnp.where(number > 0, jnp.column_stack([boxes, values])[found], 0).astype(scores.dtype)
        rows = numbers.choose(suppresses and rules.threshold <= 0, jnp.nan, rows)
        return (rows[:, :4], rows[:, 4:]), jnp.maximum(number, 1)

    columns, counts = nms_on_device.over_images(image, (scores, deltas, sizes.astype(scores.dtype)))
    return *packed(columns, counts), counts, counts.sum(dtype=jnp.int32)


def _proposals(op: str, *given: Any, pad: bool = False, **attrs: Any) -> tuple[Array, ...]:
    names = "scores", "bbox_deltas", "img_size", "anchors", "variances"
    scores, deltas, sizes, *rest = arrays = [without_gradient(op, name, x) for name, x in zip(names, given)]
    if not (pad or is_traced(arrays, attrs)):
        return eagerly(functools.partial(_propose_on_host, op), *arrays, **attrs)
    rules = _rules(op, scores, deltas, sizes, rest[0], rest[1], attrs)
    return _propose(scores, deltas, sizes[:, : 3 - ("pixel_offset" in attrs)], *rest, rules=rules)[: 3 + pad]


def _traits(op: str, image: str) -> list[Any]:
    def positional(function: Any, **arguments: Any) -> Any:
        return function(op, *map(arguments.pop, ("scores", "bbox_deltas", image, "anchors", "variances")), **arguments)

    padded = functools.partial(positional, _proposals, pad=True)
    return [SizedByValues(padded, ("RpnRois", "RpnRoiProbs")), OnHost(functools.partial(positional, _propose_on_host))]


def generate_proposals(
    scores: ArrayLike,
    bbox_deltas: ArrayLike,
    img_size: ArrayLike,
    anchors: ArrayLike,
    variances: ArrayLike,
    pre_nms_top_n: int = 6000,
    post_nms_top_n: int = 1000,
    nms_thresh: Real = 0.5,
    min_size: Real = 0.1,
    eta: Real = 1.0,
    pixel_offset: bool = False,
    return_rois_num: bool = False,
) -> tuple[Array, Array, Array | None]:
    """Move each image's best anchors by their deltas, clip them to the image, and drop the small and the suppressed.

    Scores are `(N, A, H, W)`, deltas `(N, 4A, H, W)`, and anchors and variances `(H, W, A, 4)`. The `pre_nms_top_n`
    best anchors enter the suppression, and `post_nms_top_n` leave it. An `eta` below 1 lowers `nms_thresh` as boxes are
    kept. With `pixel_offset`, a box includes its last pixel.

    Returns:
        The boxes, their scores, and each image's count. An image without any gets one box of zeros. Under `jit`, rows
        of -1 follow, up to the most that there can be.

    >>> scores, deltas = jnp.ones((1, 1, 1, 1)), jnp.zeros((1, 4, 1, 1))
    >>> anchors, variances = jnp.array([[[[2.0, 2.0, 20.0, 6.0]]]]), jnp.ones((1, 1, 1, 4))
    >>> jaxops.vision.generate_proposals(scores, deltas, jnp.array([[16.0, 16.0]]), anchors, variances)[0].tolist()
    [[2.0, 2.0, 16.0, 6.0]]
    """
    attrs: dict[str, Any] = {"pre_nms_topN": pre_nms_top_n, "post_nms_topN": post_nms_top_n, "nms_thresh": nms_thresh}
    attrs |= {"min_size": min_size, "eta": eta, "pixel_offset": pixel_offset}
    boxes, values, counts = _proposals("generate_proposals", scores, bbox_deltas, img_size, anchors, variances, **attrs)
    return boxes, values, counts if return_rois_num else None


@op(
    "generate_proposals_v2",
    outputs="RpnRois RpnRoiProbs RpnRoisNum",
    pir=Pir("generate_proposals", renamed={"pre_nms_top_n": "pre_nms_topN", "post_nms_top_n": "post_nms_topN"}),
    history=[Added("pixel_offset")],
    traits=_traits("generate_proposals_v2", "im_shape"),
)
def _generate_proposals_v2_op(
    scores: Array,
    bbox_deltas: Array,
    im_shape: Array,
    anchors: Array,
    variances: Array,
    pre_nms_topN: int,
    post_nms_topN: int,
    nms_thresh: float,
    min_size: float,
    eta: float,
    pixel_offset: bool = True,
) -> tuple[Array, ...]:
    attrs: dict[str, Any] = {"pre_nms_topN": pre_nms_topN, "post_nms_topN": post_nms_topN, "nms_thresh": nms_thresh}
    attrs |= {"min_size": min_size, "eta": eta, "pixel_offset": pixel_offset}
    return _proposals("generate_proposals_v2", scores, bbox_deltas, im_shape, anchors, variances, **attrs)


@op(
    "generate_proposals",
    outputs="RpnRois RpnRoiProbs RpnRoisNum",
    pir=None,
    history=[Checkpoint("removed RpnRoisLod"), Checkpoint("added RpnRoisNum")],
    traits=_traits("generate_proposals", "im_info"),
)
def _generate_proposals_op(
    scores: Array,
    bbox_deltas: Array,
    im_info: Array,
    anchors: Array,
    variances: Array,
    pre_nms_topN: int,
    post_nms_topN: int,
    nms_thresh: float,
    min_size: float,
    eta: float,
) -> tuple[Array, ...]:
    """This version has no `pixel_offset`, and measures `min_size` before the image was scaled by `im_info[:, 2]`."""
    attrs: dict[str, Any] = {"pre_nms_topN": pre_nms_topN, "post_nms_topN": post_nms_topN, "nms_thresh": nms_thresh}
    attrs |= {"min_size": min_size, "eta": eta}
    return _proposals("generate_proposals", scores, bbox_deltas, im_info, anchors, variances, **attrs)
