"""The ops of detectors. PyTorch has none of them."""

from collections.abc import Iterator

import numpy as np

from benchmarks.calls.call import Call, Input, below, fixed, mapped, normal, uniform

_ANCHORS = [10, 13, 16, 30, 33, 23]


def _boxes(extent: float, *shape: int) -> Input:
    def corners(x: np.ndarray) -> np.ndarray:
        return extent * np.concatenate([0.7 * x[..., :2], 0.7 * x[..., :2] + 0.3 * x[..., 2:]], -1)

    return mapped(corners, uniform(*shape, 4))


def calls(n: int, c: int, s: int, t: int, d: int) -> Iterator[Call]:
    regions = [_boxes(8 * s, t // 2), fixed([t // 4] * 2)]
    for name in ("roi_align", "roi_pool"):
        yield Call(f"vision.{name}", [normal(2, 4 * c, 2 * s, 2 * s), *regions], 7, 0.25, takes_int32=True)
    yield Call("vision.psroi_pool", [normal(2, 49 * 8, 2 * s, 2 * s), *regions], 7, 0.25, takes_int32=True)
    yield Call("vision.deform_conv2d", [normal(2, c, s, s), normal(2, 18, s, s), normal(c, c, 3, 3)], padding=1)
    priors = _boxes(1, 16 * t)
    yield Call("vision.box_coder", [priors, uniform(16 * t, 4), normal(n, 16 * t, 4)], "decode_center_size")
    head = normal(n, 3 * 85, s, s)
    yield Call("vision.yolo_box", [head, fixed([[8 * s] * 2] * n)], _ANCHORS, 80, 0.01, 8, takes_int32=True)
    truths = [uniform(n, 20, 4, high=0.5), below(80, n, 20)]
    yield Call("vision.yolo_loss", [head, *truths], _ANCHORS, [0, 1, 2], 80, 0.7, 8, takes_int32=True)
    yield Call("vision.nms", [_boxes(8 * s, 4 * t)], 0.5)
    candidates = [_boxes(8 * s, 2, 16 * t), mapped(lambda x: x**8, uniform(2, 80, 16 * t))]
    yield Call("vision.multiclass_nms", candidates, 0.3, 1000, 100)
    yield Call("vision.matrix_nms", candidates, 0.3, 0.1, 400, 100)
