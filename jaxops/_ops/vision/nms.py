"""The NMS ops that turn boxes and class scores into rows of (class, score, x0, y0, x1, y1)."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple, get_type_hints

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.core import min_dim
from jax.typing import ArrayLike

from jaxops._base import checks, numbers
from jaxops._base.checks import value_error
from jaxops._base.compiled import compiled_if_known
from jaxops._base.declare import In, Integers, op
from jaxops._base.dtypes import widened
from jaxops._base.numbers import Real
from jaxops._base.schema import Checkpoint
from jaxops._base.sizes import require_shape
from jaxops._base.traits import OnHost, SizedByValues
from jaxops._ops.shared.arguments import counts_of
from jaxops._ops.vision import nms_on_device, nms_on_host
from jaxops._ops.vision.arguments import eagerly, is_traced, packed, require_counted, setting, without_gradient
from jaxops._ops.vision.overlap import jaccard

_Boxes = Annotated[Array, In("BBoxes")]


class _Rules(NamedTuple):
    """The attributes of both kinds of op. Matrix NMS is the kind with a `post_threshold`."""

    score_threshold: float
    nms_top_k: int
    keep_top_k: int
    background_label: int
    normalized: bool
    nms_threshold: float = 0.0
    nms_eta: float = 1.0
    post_threshold: float | None = None
    use_gaussian: bool = False
    gaussian_sigma: float = 0.0

    @property
    def decay(self) -> tuple[Any, float | None, int]:
        return self.post_threshold, self.gaussian_sigma if self.use_gaussian else None, int(not self.normalized)

    @property
    def suppression(self) -> tuple[float, float, int, Callable[..., Any]]:
        return self.nms_threshold, self.nms_eta, int(not self.normalized), jaccard

    @property
    def floor(self) -> float:
        """A score that ends below `post_threshold` only lowers those that are lower still."""
        if (post := self.post_threshold) is None:
            return self.score_threshold
        return numbers.choose((post >= 0) & (post > self.score_threshold), post, self.score_threshold)


_TYPES = get_type_hints(_Rules)


def _rules(op: str, bboxes: Any, scores: Any, rois_num: Any, attrs: dict[str, Any]) -> _Rules:
    """Checks what both paths need, without moving an array."""
    check: dict[Any, Any] = {int: checks.integer, bool: checks.flag}
    rules = _Rules(**{name: check.get(_TYPES[name], setting)(op, name, value) for name, value in attrs.items()})
    if rules.use_gaussian and numbers.is_surely(rules.gaussian_sigma < 0, True):
        raise value_error(op, "gaussian_sigma", "be at least 0", rules.gaussian_sigma)
    if scores.ndim == 2 and rois_num is not None:
        require_counted(op, "rois_num", rois_num, scores.shape[0])
        expected = (*scores.shape, 4)
    elif scores.ndim == 3:
        expected = (scores.shape[0], scores.shape[2], 4)
    else:
        rule = "have the shape (images, classes, boxes), or (boxes, classes) where there is a count for each image"
        raise value_error(op, "scores", rule, f"shape {scores.shape}")
    require_shape(op, "bboxes", f"have shape {expected}, as polygons are not supported", bboxes.shape, expected)
    return rules


def _on_host(op: str, bboxes: Any, scores: Any, rois_num: Any = None, **attrs: Any) -> tuple[np.ndarray, ...]:
    rules, scores = _rules(op, bboxes, scores, rois_num, attrs), widened(scores)
    bboxes, by_roi = bboxes.astype(scores.dtype, copy=False), scores.ndim == 2
    if by_roi:
        spans = nms_on_host.images_of(rois_num)
        images = [(bboxes[a:b].swapaxes(0, 1), np.ascontiguousarray(scores[a:b].T), a) for a, b in spans]
    else:
        images = [(bboxes[n, None], scores[n], n * scores.shape[2]) for n in range(len(scores))]
    rows, indices = [np.empty((0, 6), scores.dtype)], [np.empty(0, np.intp)]
    for boxes, values, start in images:
        found, final = _image_on_host(boxes, values, rules, by_roi)
        labels, places = np.divmod(found, max(values.shape[1], 1))
        rows.append(np.column_stack([labels.astype(final.dtype), final, boxes[labels % len(boxes), places]]))
        indices.append((start + places) * len(values) + labels if by_roi else start + places)
    counts = np.array([len(x) for x in rows[1:]], np.int32)
    return np.concatenate(rows), np.concatenate(indices).astype(np.int32)[:, None], counts


def _image_on_host(boxes: np.ndarray, scores: np.ndarray, rules: _Rules, by_roi: bool) -> tuple[np.ndarray, ...]:
    (classes, count), flat = scores.shape, scores.ravel()
    passed, most = scores > rules.floor, scores.size if rules.keep_top_k < 0 else rules.keep_top_k
    if 0 <= rules.background_label < classes:
        passed[rules.background_label] = False
    # Where the search cannot end early, boxes need not be compared with those of other classes.
    together = most < 2000 and (most < np.count_nonzero(passed) or most < 200)
    found, values = [np.empty(0, np.intp)], [flat[:0]]
    for a, b in [(0, classes)] if together else ((c, c + 1) for c in np.flatnonzero(passed.any(1))):
        theirs = boxes if len(boxes) == 1 else boxes[a:b]
        blocks = nms_on_host.candidates(theirs, scores[a:b], passed[a:b], rules.nms_top_k)
        if rules.post_threshold is None:
            found.append(a * count + nms_on_host.greedy(blocks, most, *rules.suppression))
            values.append(flat[found[-1]])
        else:
            places, final = nms_on_host.decayed(blocks, flat[a * count :], most, *rules.decay)
            found.append(a * count + places)
            values.append(final)
    places, final = np.concatenate(found), np.concatenate(values)
    order = nms_on_host.best_first(final, most)
    if rules.post_threshold is None:
        order = order[np.argsort(places[order] if by_roi else places[order] // max(count, 1), kind="stable")]
    return places[order], final[order]


def _nms_operands(op: str, bboxes: Any, scores: Any, rois_num: Any) -> tuple[Array, Array, Array | None]:
    counts = None if rois_num is None else counts_of(op, "rois_num", rois_num)
    return without_gradient(op, "bboxes", bboxes), without_gradient(op, "scores", scores), counts


def _padded_nms(op: str, bboxes: Any, scores: Any, rois_num: Any = None, **attrs: Any) -> tuple[Array, ...]:
    arrays = _nms_operands(op, bboxes, scores, rois_num)
    return _suppress(*arrays, rules=_rules(op, *arrays, attrs))


@compiled_if_known
def _suppress(bboxes: Array, scores: Array, rois_num: Any, *, rules: _Rules) -> tuple[Array, ...]:
    scores, by_roi = widened(scores), scores.ndim == 2
    bboxes, classes, count = bboxes.astype(scores.dtype), scores.shape[1], scores.shape[0 if by_roi else 2]
    each = count if rules.nms_top_k < 0 else min_dim(count, rules.nms_top_k)
    most = each * (classes - (isinstance(classes, int) and 0 <= rules.background_label < classes))
    most = most if rules.keep_top_k < 0 else min_dim(most, rules.keep_top_k)
    images = (rois_num if by_roi else scores).shape[0]
    if most == 0 or images == 0:
        return jnp.zeros((0, 6), scores.dtype), jnp.zeros((0, 1), jnp.int32), jnp.zeros(images, jnp.int32), jnp.int32(0)
    top_k = -1 if each == count else rules.nms_top_k

    def image(given: Any, together: bool) -> Any:
        if by_roi:
            row, (boxes, values), start = jnp.arange(count)[None], shared, 0
            own = (row >= given[0]) & (row < given[1])
        else:
            boxes, values, own, start = given[0].T[None], given[1], True, given[2]
        passed = own & (values > rules.floor) & (jnp.arange(classes)[:, None] != rules.background_label)
        arguments = boxes, jnp.where(passed, values, -jnp.inf), top_k, most
        if rules.post_threshold is None:
            found, number = nms_on_device.greedy(*arguments, *rules.suppression, together=together)
            key = jnp.where(jnp.arange(most) < number, found if by_roi else found // count, classes * count)
            found = lax.sort_key_val(key, found)[1]
            final = values.ravel()[found]
        else:
            found, final = nms_on_device.decayed(*arguments, *rules.decay, together)
            number = (final > -jnp.inf).sum(dtype=jnp.int32)
        labels, places = found // count, found % count
        rows = jnp.column_stack([labels.astype(final.dtype), final, boxes[labels % boxes.shape[0], :, places]])
        return (rows, (places * classes + labels if by_roi else start + places).astype(jnp.int32)[:, None]), number

    per_image: tuple[Array, ...]
    if by_roi:
        shared, ends = (bboxes.transpose(1, 2, 0), scores.T), jnp.cumsum(rois_num)
        per_image = ends - rois_num, ends
    else:
        per_image = bboxes, scores, jnp.arange(images) * count
    columns, counts = nms_on_device.over_images(image, per_image)
    return *packed(columns, counts), counts, counts.sum(dtype=jnp.int32)


def _detect(op: str, bboxes: Any, scores: Any, rois_num: Any = None, **attrs: Any) -> tuple[Array, ...]:
    arrays = _nms_operands(op, bboxes, scores, rois_num)
    if is_traced(arrays, attrs):
        return _padded_nms(op, *arrays, **attrs)[:3]
    return eagerly(functools.partial(_on_host, op), *arrays, **attrs)


def _traits(op: str, outputs: int = 3) -> list[Any]:
    def padded(**arguments: Any) -> tuple[Array, ...]:
        results = _padded_nms(op, **arguments)
        return *results[:outputs], results[-1]

    def numpy_impl(**arguments: Any) -> Any:
        results = _on_host(op, **arguments)
        return _or_minus_one(np, results[0]) if outputs == 1 else results[:outputs]

    return [SizedByValues(padded, ("Out", "Index")[:outputs]), OnHost(numpy_impl)]


def _or_minus_one(xp: Any, rows: Any) -> Any:
    """The first version of the op says that it found nothing by a lone -1."""
    return xp.full((1, 1), -1, rows.dtype) if rows.shape[0] == 0 else rows


def multiclass_nms(
    bboxes: ArrayLike,
    scores: ArrayLike,
    score_threshold: Real,
    nms_top_k: int,
    keep_top_k: int,
    nms_threshold: Real = 0.3,
    normalized: bool = True,
    nms_eta: Real = 1.0,
    background_label: int = -1,
    return_index: bool = False,
    return_rois_num: bool = True,
    rois_num: ArrayLike | None = None,
) -> tuple[Array, Array | None, Array | None]:
    """Suppress overlapping boxes in each class, and keep each image's `keep_top_k` best, as PaddleDetection does.

    It takes boxes `(N, M, 4)` with scores `(N, C, M)`, or an R-CNN's `(M, C, 4)` and `(M, C)` with `rois_num`, each
    image's share of M. Only a class's `nms_top_k` best scores above `score_threshold` count. -1 means no limit. Boxes
    that overlap by more than `nms_threshold` suppress one another, and an `nms_eta` below 1 lowers it as they are kept.
    The class `background_label` is skipped. Without `normalized`, a box includes its last pixel.

    Returns:
        Rows of (class, score, x0, y0, x1, y1), by image and then by class; each image's count of rows; and each row's
        box as an index. Under `jit`, rows of -1 follow, up to the most that there can be.

    >>> boxes = jnp.array([[[0.0, 0, 4, 4], [0, 0, 4, 5], [6, 6, 8, 8]]])
    >>> jaxops.vision.multiclass_nms(boxes, jnp.array([[[0.5, 0.75, 0.25]]]), 0.1, -1, 10)[0].tolist()
    [[0.0, 0.75, 0.0, 0.0, 4.0, 5.0], [0.0, 0.25, 6.0, 6.0, 8.0, 8.0]]
    """
    limits = {"score_threshold": score_threshold, "nms_top_k": nms_top_k, "keep_top_k": keep_top_k}
    more = {"nms_threshold": nms_threshold, "nms_eta": nms_eta, "background_label": background_label}
    out, index, counts = _detect("multiclass_nms", bboxes, scores, rois_num, normalized=normalized, **limits, **more)
    return out, counts if return_rois_num else None, index if return_index else None


@op("multiclass_nms3", outputs="Out Index NmsRoisNum", traits=_traits("multiclass_nms3"))
def _multiclass_nms3_op(
    bboxes: _Boxes,
    scores: Array,
    rois_num: Integers | None = None,
    *,
    score_threshold: float,
    nms_top_k: int,
    keep_top_k: int,
    nms_threshold: float = 0.3,
    normalized: bool = True,
    nms_eta: float = 1.0,
    background_label: int = 0,
) -> tuple[Array, ...]:
    return _detect("multiclass_nms3", **locals())


@op("multiclass_nms2", outputs="Out Index", pir=None, traits=_traits("multiclass_nms2", 2))
def _multiclass_nms2_op(
    bboxes: _Boxes,
    scores: Array,
    *,
    score_threshold: float,
    nms_top_k: int,
    keep_top_k: int,
    nms_threshold: float = 0.3,
    normalized: bool = True,
    nms_eta: float = 1.0,
    background_label: int = 0,
) -> tuple[Array, ...]:
    return _detect("multiclass_nms2", **locals())[:2]


@op("multiclass_nms", pir=None, traits=_traits("multiclass_nms", 1))
def _multiclass_nms_op(
    bboxes: _Boxes,
    scores: Array,
    *,
    score_threshold: float,
    nms_top_k: int,
    keep_top_k: int,
    nms_threshold: float = 0.3,
    normalized: bool = True,
    nms_eta: float = 1.0,
    background_label: int = 0,
) -> Array:
    return _or_minus_one(jnp, _detect("multiclass_nms", **locals())[0])


def matrix_nms(
    bboxes: ArrayLike,
    scores: ArrayLike,
    score_threshold: Real,
    post_threshold: Real,
    nms_top_k: int,
    keep_top_k: int,
    use_gaussian: bool = False,
    gaussian_sigma: Real = 2.0,
    background_label: int = 0,
    normalized: bool = True,
    return_index: bool = False,
    return_rois_num: bool = True,
) -> tuple[Array, Array | None, Array | None]:
    """As `multiclass_nms`, but an overlap lowers a score, which must then exceed `post_threshold`.

    Each image's rows go from the best down. A score falls in line with its overlap with a better box, or with
    `use_gaussian` along a bell curve, which is steeper for a larger `gaussian_sigma`.

    >>> boxes, scores = jnp.array([[[0.0, 0.0, 2.0, 2.0], [0.0, 0.0, 2.0, 1.0]]]), jnp.array([[[1.0, 0.5]]])
    >>> rows, _, _ = jaxops.vision.matrix_nms(boxes, scores, 0.1, 0.1, -1, -1, background_label=-1)
    >>> rows[:, 1].tolist()  # the boxes overlap by half
    [1.0, 0.25]
    """
    limits = {"score_threshold": score_threshold, "nms_top_k": nms_top_k, "keep_top_k": keep_top_k}
    decay = {"post_threshold": post_threshold, "use_gaussian": use_gaussian, "gaussian_sigma": gaussian_sigma}
    more = {"background_label": background_label, "normalized": normalized}
    out, index, counts = _detect("matrix_nms", bboxes, scores, None, **limits, **decay, **more)
    return out, counts if return_rois_num else None, index if return_index else None


@op("matrix_nms", outputs="Out Index RoisNum", history=[Checkpoint("added RoisNum")], traits=_traits("matrix_nms"))
def _matrix_nms_op(
    bboxes: _Boxes,
    scores: Array,
    *,
    score_threshold: float,
    nms_top_k: int,
    keep_top_k: int,
    post_threshold: float = 0.0,
    use_gaussian: bool = False,
    gaussian_sigma: float = 2.0,
    background_label: int = 0,
    normalized: bool = True,
) -> tuple[Array, ...]:
    return _detect("matrix_nms", **locals())
