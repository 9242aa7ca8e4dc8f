"""Sharing proposals out among the levels of a feature pyramid, and collecting them from those."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxops._base import checks
from jaxops._base.checks import traced_error, value_error
from jaxops._base.declare import Added, In, Integers, Pir, op
from jaxops._base.dtypes import widened
from jaxops._base.sizes import require_shape
from jaxops._base.traits import OnHost, SizedByValues
from jaxops._ops.shared.arguments import counts_of
from jaxops._ops.vision.arguments import eagerly, is_traced, require_counted, without_gradient
from jaxops._ops.vision.overlap import area

_MOST_LEVELS = 99


def _require_concrete(op: str, name: str, *arrays: Any) -> None:
    if is_traced(arrays):
        rule = "be known, as the sizes of the results depend on its values (call it outside jit and vmap)"
        raise traced_error(op, name, rule, "a traced array")


def _image_of_each(op: str, name: str, rois: np.ndarray, counts: Any) -> np.ndarray:
    """Without counts, the boxes are those of one image."""
    require_shape(op, name, "hold 4 coordinates for each box", rois.shape, (len(rois), 4))
    if counts is None:
        return np.zeros(len(rois), np.intp)
    require_counted(op, "rois_num", counts, len(rois))
    return np.repeat(np.arange(len(counts)), counts)


@np.errstate(all="ignore")
def _distribute(
    fpn_rois: Any, rois_num: Any, min_level: int, max_level: int, refer_level: int, refer_scale: int, pixel_offset: bool
) -> tuple[Any, ...]:
    op, levels = "distribute_fpn_proposals", max_level - min_level + 1
    if not 1 <= levels <= _MOST_LEVELS:
        raise value_error(op, "max_level", f"give 1 to {_MOST_LEVELS} levels from {min_level}", max_level)
    image, images = _image_of_each(op, "fpn_rois", fpn_rois, rois_num), 1 if rois_num is None else len(rois_num)
    rois = fpn_rois[: len(image)]
    scale = np.sqrt(area(np, widened(rois).T, int(pixel_offset))) / checks.at_least(op, "refer_scale", refer_scale, 1)
    level = np.floor(np.log2(scale + 1e-6) + refer_level)
    level = np.fmin(np.fmax(level, min_level), max_level).astype(np.intp) - min_level
    order = np.argsort(level, kind="stable")
    counts = np.bincount(level * images + image, minlength=levels * images).astype(np.int32).reshape(levels, images)
    return np.split(rois[order], counts.sum(1).cumsum()[:-1]), np.argsort(order).astype(np.int32)[:, None], list(counts)


def distribute_fpn_proposals(
    fpn_rois: ArrayLike,
    min_level: int,
    max_level: int,
    refer_level: int,
    refer_scale: int,
    pixel_offset: bool = False,
    rois_num: ArrayLike | None = None,
) -> tuple[list[Array], Array, list[Array] | None]:
    """Give each box to a level by its size: `refer_level` from `refer_scale` pixels, and one more for each doubling.

    The sizes of the results depend on the boxes, so it does not run under `jit`.

    Returns:
        Each level's boxes; where each box is once those are concatenated; and each level's count for each image.

    >>> rois = jnp.array([[0.0, 0.0, 64.0, 64.0], [0.0, 0.0, 32.0, 32.0]])
    >>> levels, places, _ = jaxops.vision.distribute_fpn_proposals(rois, 2, 3, refer_level=2, refer_scale=32)
    >>> [level[:, 2].tolist() for level in levels], places.ravel().tolist()
    ([[32.0], [64.0]], [1, 0])
    """
    op = "distribute_fpn_proposals"
    arrays = (
        without_gradient(op, "fpn_rois", fpn_rois, 2),
        None if rois_num is None else counts_of(op, "rois_num", rois_num),
    )
    _require_concrete(op, "fpn_rois", arrays)
    given = {"min_level": min_level, "max_level": max_level, "refer_level": refer_level, "refer_scale": refer_scale}
    attrs = {name: checks.integer(op, name, value) for name, value in given.items()}
    rois, places, counts = eagerly(
        _distribute, *arrays, **attrs, pixel_offset=checks.flag(op, "pixel_offset", pixel_offset)
    )
    return rois, places, None if rois_num is None else counts


@op(
    "distribute_fpn_proposals",
    outputs="MultiFpnRois* RestoreIndex MultiLevelRoIsNum*",
    pir=Pir(results="MultiFpnRois MultiLevelRoIsNum RestoreIndex"),
    history=[Added("RoisNum"), Added("pixel_offset")],
    traits=[SizedByValues(), OnHost(_distribute)],
)
def _distribute_fpn_proposals_op(
    fpn_rois: Array,
    rois_num: Integers | None = None,
    *,
    min_level: int,
    max_level: int,
    refer_level: int,
    refer_scale: int,
    pixel_offset: bool = True,
) -> tuple[Any, ...]:
    counts = np.array(fpn_rois.shape[:1]) if rois_num is None and not is_traced(fpn_rois) else rois_num
    return distribute_fpn_proposals(fpn_rois, min_level, max_level, refer_level, refer_scale, pixel_offset, counts)


def _collect(multi_level_rois: Any, multi_level_scores: Any, counts: Any, post_nms_topN: int) -> tuple[Any, Any]:
    op, counts = "collect_fpn_proposals", counts or [None] * len(multi_level_rois)
    shapes = [(len(rois), scores.size) for rois, scores in zip(multi_level_rois, multi_level_scores)]
    if not len(multi_level_rois) == len(multi_level_scores) == len(counts) > 0 or any(a != b for a, b in shapes):
        raise value_error(op, "MultiLevelScores", "hold a score for each box of each level", shapes)
    images = [_image_of_each(op, "MultiLevelRois", rois, own) for rois, own in zip(multi_level_rois, counts)]
    rois = np.concatenate([rois[: len(own)] for rois, own in zip(multi_level_rois, images)])
    scores = np.concatenate([widened(scores).ravel()[: len(own)] for scores, own in zip(multi_level_scores, images)])
    # Of equal scores, Paddle takes the later first.
    best = np.argsort(scores, kind="stable")[::-1][: checks.at_least(op, "post_nms_topN", post_nms_topN, 0)]
    image = np.concatenate(images)[best]
    found = np.bincount(image, minlength=1 if counts[0] is None else len(counts[0]))
    return rois[best[np.argsort(image, kind="stable")]], found.astype(np.int32)


@op(
    "collect_fpn_proposals",
    outputs="FpnRois RoisNum",
    pir=Pir(renamed={"post_nms_topn": "post_nms_topN"}),
    history=[Added("MultiLevelRoIsNum")],
    traits=[SizedByValues(), OnHost(_collect)],
)
def _collect_fpn_proposals_op(
    multi_level_rois: Sequence[Array],
    multi_level_scores: Sequence[Array],
    counts: Annotated[Sequence[Array] | None, In("MultiLevelRoIsNum", "int32")] = None,
    *,
    post_nms_topN: int,
) -> tuple[Array, Array]:
    arrays = multi_level_rois, multi_level_scores, counts
    _require_concrete("collect_fpn_proposals", "MultiLevelScores", arrays)
    return eagerly(_collect, *arrays, post_nms_topN=post_nms_topN)
