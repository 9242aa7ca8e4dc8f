"""Boxes, regions and suppression."""

import dataclasses

import numpy as np

from tests.cases.dice import drawn
from tests.cases.table import BATCH, Input, array, call, exactly, int_array, invalid, op, program


def fixed(*shape, **options):
    """An input through which Paddle passes no gradient."""
    return array(*shape, differentiate=False, **options)


@dataclasses.dataclass(frozen=True, repr=False)
class Boxes(Input):
    """Boxes that start in [low, high) and are up to half that large. Whole ones may be empty, equal or just touch."""

    whole: bool = False

    def __repr__(self):
        return f"{'whole_' * self.whole}boxes{list(self.shape)}in[{self.low},{self.high})"

    def draw(self, rng, batch=None):
        boxes = super().draw(rng, batch)
        if self.shape[-1:] == (4,):  # the sweep over empty and 0-d inputs has other shapes
            boxes[..., 2:] = boxes[..., :2] + (boxes[..., 2:] - self.low) / 2 + 0.01
        return np.floor(boxes) if self.whole else boxes


@dataclasses.dataclass(frozen=True, repr=False)
class Tied(Input):
    def __repr__(self):
        return f"tied{list(self.shape)}"

    def draw(self, rng, batch=None):
        return np.round(super().draw(rng, batch) * 8) / 8


def boxes(*shape, low=0, high=12, whole=False):
    return Boxes((*shape, 4), low=low, high=high, differentiate=False, whole=whole)


def scores(*shape, tied=False):
    return (Tied if tied else Input)(shape, low=0, high=1, differentiate=False)


def counts(*values):
    return exactly(values, "int32")


def _multiclass_nms(bboxes, scores, threshold, top_k, keep, nms_threshold, normalized, eta, background, **options):
    import paddle

    attrs = threshold, top_k, keep, nms_threshold, normalized, eta, background
    rows, index, numbers = paddle._C_ops.multiclass_nms3(bboxes, scores, options["rois_num"], *attrs)
    return rows, numbers, index


SUBSTITUTES = {"vision.multiclass_nms": _multiclass_nms}


def _limits(dice):
    limits = {"score_threshold": dice.pick(0.0, 0.25, 0.7, 0.97), "nms_top_k": dice.pick(-1, 3, 20, 150)}
    return limits | {"keep_top_k": dice.pick(-1, 4, 30, 300)}


@drawn
def multiclass_nms3(dice):
    count, classes, whole = dice.pick(5, 40, 400), dice.between(1, 4), dice.flag()
    if dice.flag():
        inputs = {"BBoxes": boxes(2, count, whole=whole), "Scores": scores(2, classes, count, tied=dice.flag())}
    else:
        inputs = {"BBoxes": boxes(count, classes, whole=whole), "Scores": scores(count, classes, tied=dice.flag())}
        inputs["RoisNum"] = counts(first := dice.between(0, count), 0, count - first)
    options = {
        "nms_threshold": dice.pick(0.0, 0.25, 0.5, 0.9),
        "normalized": dice.flag(),
        "nms_eta": dice.pick(1.0, 0.9),
    }
    return op(
        "multiclass_nms3", inputs, **_limits(dice), **options, background_label=dice.between(-1, classes)
    ).eagerly()


@drawn
def multiclass_nms(dice):
    inputs, attrs = multiclass_nms3(dice).args
    arguments = inputs["BBoxes"], inputs["Scores"], *attrs.values()
    return call("vision.multiclass_nms", *arguments, return_index=True, rois_num=inputs.get("RoisNum")).eagerly()


@drawn
def matrix_nms_op(dice):
    count, classes = dice.pick(5, 40, 400), dice.between(1, 4)
    inputs = {"BBoxes": boxes(2, count, whole=dice.flag()), "Scores": scores(2, classes, count)}
    options = {
        "post_threshold": dice.pick(0.0, 0.3, 0.6),
        "use_gaussian": dice.flag(),
        "gaussian_sigma": dice.pick(2.0, 0.5),
    }
    options |= {"background_label": dice.between(-1, classes), "normalized": dice.flag()}
    return op("matrix_nms", inputs, **_limits(dice), **options).eagerly()


@drawn
def matrix_nms(dice):
    inputs, attrs = matrix_nms_op(dice).args
    return call("vision.matrix_nms", *inputs.values(), **attrs, return_index=True).eagerly()


@drawn
def nms(dice):
    count = dice.pick(6, 40, 300)
    by_class = {"category_idxs": int_array(count, low=0, high=4, dtype="int64"), "categories": [3, 0, 1]}
    options = dice.pick(
        {}, {"scores": scores(count)}, {"scores": scores(count), "top_k": dice.pick(None, 5)} | by_class
    )
    return (
        call("vision.nms", boxes(count, whole=dice.flag()), dice.pick(0.0, 0.25, 0.5), **options).eagerly().unexported()
    )


@drawn
def generate_proposals_v2(dice):
    count, grid, sizes = dice.between(1, 3), dice.several(2, 1, 9), exactly([[30, 40], [25, 12]], differentiate=False)
    inputs = {"Scores": fixed(2, count, *grid), "BboxDeltas": fixed(2, 4 * count, *grid), "ImShape": sizes}
    inputs |= {"Anchors": boxes(*grid, count, high=30), "Variances": fixed(*grid, count, 4, low=0.1, high=0.6)}
    attrs = {
        "pre_nms_topN": dice.pick(-1, 10, 200),
        "post_nms_topN": dice.pick(-1, 5, 50),
        "nms_thresh": dice.pick(0.3, 0.7),
    }
    attrs |= {"min_size": dice.pick(0.1, 4.0, 14.0), "eta": dice.pick(1.0, 0.9), "pixel_offset": dice.flag()}
    return op("generate_proposals_v2", inputs, **attrs).eagerly()


@drawn
def generate_proposals(dice):
    arguments = (value for group in generate_proposals_v2(dice).args for value in group.values())
    return call("vision.generate_proposals", *arguments, return_rois_num=True).eagerly()


@drawn
def distribute_fpn_proposals(dice):
    numbers = dice.several(dice.between(1, 3), 1, 9)
    rois, levels = (
        boxes(sum(numbers), high=dice.pick(40, 400), whole=dice.flag()),
        (2, dice.between(3, 5), 4, dice.pick(16, 64)),
    )
    return call("vision.distribute_fpn_proposals", rois, *levels, dice.flag(), counts(*numbers)).eagerly()


@drawn
def yolo_box(dice):
    count, classes, aware = dice.between(1, 3), dice.between(1, 3), dice.flag()
    x, options = fixed(BATCH, count * (5 + classes + aware), *dice.several(2, 1, 4)), (dice.flag(),)
    arguments = (
        x,
        int_array(BATCH, 2, low=20, high=90),
        dice.several(2 * count, 4, 30),
        classes,
        dice.pick(0.01, 0.5),
        dice.pick(8, 32),
    )
    return call("vision.yolo_box", *arguments, *options, scale_x_y=dice.pick(1.0, 1.2), iou_aware=aware)


@drawn
def prior_box(dice):
    least = dice.pick([4.0], [3.0, 7.0])
    arguments = least, dice.pick(None, [2 * size for size in least]), dice.pick([1.0], [2.0, 0.5, 3.0], [2.0, 1.0])
    options = {
        "flip": dice.flag(),
        "clip": dice.flag(),
        "steps": dice.pick([0.0, 0.0], [5.0, 6.0]),
        "offset": dice.pick(0.5, 0.2),
    }
    maps = fixed(BATCH, 1, *dice.several(2, 1, 4)), fixed(BATCH, 1, 17, 20)
    return call("vision.prior_box", *maps, *arguments, **options, min_max_aspect_ratios_order=dice.flag())


@drawn
def box_coder(dice):
    axis, units = dice.pick(0, 1), dice.pick([0.1, 0.1, 0.2, 0.3], fixed(3, 4, low=0.1, high=0.5))
    targets = fixed(3, BATCH, 4) if axis else fixed(BATCH, 3, 4)
    arguments = dice.pick((boxes(BATCH), "encode_center_size"), (targets, "decode_center_size"))
    return call("vision.box_coder", boxes(3), units, *arguments, dice.flag(), axis)


@drawn
def yolo_loss(dice):
    side, classes, mask = dice.between(1, 4), dice.between(1, 3), dice.pick([0, 2], [1])
    # Where boxes share a prediction, Paddle's gradient keeps only the last.
    truth = fixed(BATCH, 1, 4, low=0.05, high=0.95), int_array(BATCH, 1, low=0, high=classes)
    arguments = (
        [5, 9, 12, 8, 20, 25],
        mask,
        classes,
        dice.pick(0.1, 0.7),
        8,
        dice.pick(None, scores(BATCH, 1)),
        dice.flag(),
    )
    return call(
        "vision.yolo_loss",
        array(BATCH, len(mask) * (5 + classes), side, side),
        *truth,
        *arguments,
        scale_x_y=dice.pick(1.0, 1.2),
    )


def _regions(dice, channels=2):
    numbers = dice.several(2, 0, 3)
    numbers[dice.pick(0, 1)] += 1
    x, rois = array(2, channels, *dice.several(2, 1, 9)), boxes(sum(numbers), low=-4, high=dice.pick(8, 20))
    return x, rois, counts(*numbers)


@drawn
def roi_align(dice):
    return call(
        "vision.roi_align", *_regions(dice), dice.pair(1, 3), dice.pick(1.0, 0.5, 0.3), dice.between(-1, 3), dice.flag()
    )


@drawn
def roi_pool(dice):
    return call("vision.roi_pool", *_regions(dice), dice.pair(1, 7), dice.pick(1.0, 0.5, 0.3))


@drawn
def psroi_pool(dice):
    size = dice.several(2, 1, 3)
    return call("vision.psroi_pool", *_regions(dice, 2 * size[0] * size[1]), tuple(size), dice.pick(1.0, 0.5, 0.3))


MAPS = {"Input": fixed(BATCH, 1, 2, 3), "Image": fixed(BATCH, 1, 17, 20)}
VARIANCES = [0.1, 0.1, 0.2, 0.2]
ROIS = {
    "X": array(BATCH, 4, 5, 6),
    "ROIs": boxes(BATCH, low=-2, high=8),
    "RoisNum": Input((BATCH,), "int32", values=(1,)),
}
DETECTIONS = {"BBoxes": boxes(2, 30), "Scores": scores(2, 3, 30)}
TIES = {"BBoxes": boxes(2, 200, whole=True), "Scores": scores(2, 3, 200, tied=True)}
BY_ROI = {"BBoxes": boxes(40, 3), "Scores": scores(40, 3, tied=True), "RoisNum": counts(25, 0, 15)}
LIMITS = {"score_threshold": 0.3, "nms_top_k": 12, "keep_top_k": 15}
RPN = {"Scores": scores(2, 3, 2, 2, tied=True), "BboxDeltas": fixed(2, 12, 2, 2)}
RPN_ANCHORS = {"Anchors": boxes(2, 2, 3, high=30), "Variances": fixed(2, 2, 3, 4, low=0.1, high=0.4)}
RPN_SIZES = exactly([[30, 40], [2, 2]], differentiate=False)
RPN_LIMITS = {"pre_nms_topN": 20, "post_nms_topN": 6, "min_size": 3.0, "eta": 1.0}

TRUTH = {"GTBox": exactly([[[0.3, 0.6, 0.4, 0.5], [0, 0, 0, 0], [0.4, 0.7, 0.3, 0.5]]], differentiate=False)}
TRUTH |= {"GTLabel": exactly([[1, 0, 0]], "int32"), "GTScore": scores(1, 3)}

CASES = [
    op("yolov3_loss", {"X": fixed(1, 7, 2, 2, low=-3)} | TRUTH, anchors=[9, 9, 25, 30], anchor_mask=[1], class_num=2),
    op(
        "yolo_box",
        {"X": fixed(BATCH, 14, 2, 3), "ImgSize": int_array(BATCH, 2, low=20, high=90)},
        anchors=[5, 9, 20, 8],
        class_num=2,
    ),
    op("prior_box", MAPS, min_sizes=[4.0], max_sizes=[9.0], aspect_ratios=[2.0], variances=VARIANCES),
    op(
        "anchor_generator",
        {"Input": MAPS["Input"]},
        anchor_sizes=[32.0, 50.0],
        aspect_ratios=[0.5, 1.0, 2.0],
        variances=VARIANCES,
        stride=[16.0, 12.0],
    ),
    op("box_coder", {"PriorBox": boxes(3), "TargetBox": fixed(BATCH, 3, 4)}, code_type="decode_center_size"),
    op("roi_align", ROIS, pooled_height=2, pooled_width=3),
    op("roi_pool", ROIS, pooled_height=2, pooled_width=3),
    op("psroi_pool", ROIS, pooled_height=2, pooled_width=1, output_channels=2),
    # A whole number of pixels in each bin, and a box far larger than the image.
    call("vision.roi_align", array(1, 1, 6, 6), exactly([[0, 0, 21, 42]], differentiate=False), counts(1), 7),
    call("vision.roi_align", array(1, 1, 3, 4), exactly([[-90, -40, 70, 33]], differentiate=False), counts(1), 2),
    op("nms", {"Boxes": boxes(300, whole=True)}, iou_threshold=0.25).eagerly(),
    program("paddle.vision.ops.box_coder(x, [0.1, 0.1, 0.2, 0.3], y, box_normalized=False)", boxes(3), boxes(2)),
    program("paddle.vision.ops.yolo_box(x, y, [5, 9], 2, 0.4, 8)", fixed(2, 7, 2, 3), int_array(2, 2, low=20, high=90)),
    program("paddle.vision.ops.prior_box(x, y, [4.0], [9.0], [2.0], steps=[5.0, 6.0])", *MAPS.values()),
    program("paddle.vision.ops.roi_pool(x, y, z, (2, 3), 0.5)", *ROIS.values()),
    program("paddle.vision.ops.psroi_pool(x, y, z, (2, 1), 0.5)", *ROIS.values()),
    # These fill every row that their attributes allow, so padding adds none.
    program("paddle._C_ops.multiclass_nms3(x, y, None, 0.2, 9, 5, 0.3, False, 1.0, 1)", *DETECTIONS.values()),
    program("paddle.vision.ops.matrix_nms(x, y, 0.2, 0.3, 9, 5, return_index=True)", *DETECTIONS.values()),
    program(
        "paddle.vision.ops.generate_proposals(x, y, paddle.full([2, 2], 40.0), z, w, 9, 3, return_rois_num=True)",
        *(scores(2, 3, 2, 2), RPN["BboxDeltas"], *RPN_ANCHORS.values()),
    ),
    program("paddle.vision.ops.nms(x, 0.2)", boxes(9)).eagerly(),
    op("multiclass_nms3", DETECTIONS, **LIMITS | {"score_threshold": 1.0}).eagerly(),
    op("multiclass_nms3", TIES, **LIMITS | {"nms_top_k": 150, "keep_top_k": 90}, nms_threshold=0.5).eagerly(),
    op("multiclass_nms3", TIES, **LIMITS | {"keep_top_k": -1}, nms_threshold=0.9, nms_eta=0.9).eagerly(),
    op("multiclass_nms3", BY_ROI, **LIMITS, background_label=2, normalized=False).eagerly(),
    op("matrix_nms", DETECTIONS, **LIMITS | {"score_threshold": 1.0}).eagerly(),
    op("matrix_nms", DETECTIONS, **LIMITS, post_threshold=0.4, normalized=False).eagerly(),
    op("generate_proposals_v2", RPN | {"ImShape": RPN_SIZES} | RPN_ANCHORS, **RPN_LIMITS, nms_thresh=0.3).eagerly(),
    op("generate_proposals_v2", RPN | {"ImShape": RPN_SIZES} | RPN_ANCHORS, **RPN_LIMITS, nms_thresh=0.0).eagerly(),
    # Paddle cannot fetch what has a LoD, which a product drops.
    program(
        "[paddle.ones([1], t.dtype) * t for t in paddle._C_ops.collect_fpn_proposals([x, x], [y, y * y], [z, z], 7)]",
        *(boxes(5), scores(5, 1), counts(2, 3)),
    ).eagerly(),
    program(
        "[paddle.ones([1], t.dtype) * t for t in paddle.utils.flatten("
        "paddle.vision.ops.distribute_fpn_proposals(x, 3, 4, 4, 9, True, y))]",
        *(boxes(12, high=40), counts(5, 7)),
    ).eagerly(),
]

INVALID_CALLS = [
    invalid(call("vision.roi_align", array(2, 1, 3, 3), boxes(2), counts(2), 2), ValueError, "`boxes_num`", "2 images"),
    invalid(call("vision.roi_pool", array(1, 1, 3, 3), boxes(2), counts(3), 2).eagerly(), ValueError, "the 2 boxes"),
    invalid(call("vision.psroi_pool", array(1, 5, 3, 3), boxes(2), counts(2), 2), ValueError, "multiple of 4"),
    invalid(op("roi_align", {"X": array(2, 1, 3, 3), "ROIs": boxes(2)}), ValueError, "one image"),
    invalid(call("vision.yolo_box", array(1, 5, 2, 2), int_array(1, 2), [3, 3], 1, 0.1, 8), ValueError, "6 channels"),
    invalid(call("vision.box_coder", boxes(3), None, array(2, 2, 4), "decode_center_size"), ValueError, "each prior"),
    invalid(call("vision.prior_box", *MAPS.values(), [2.0, 3.0], [4.0]), ValueError, "`max_sizes`", "2 numbers"),
    invalid(call("vision.multiclass_nms", array(1, 5, 8), array(1, 2, 5), 0.1, 5, 5), ValueError, "polygons"),
    invalid(
        call("vision.multiclass_nms", array(5, 2, 4), array(5, 2), 0.1, 5, 5), ValueError, "a count for each image"
    ),
    invalid(call("vision.nms", boxes(3), 0.3, array(3), int_array(3)), TypeError, "`categories`"),
]

UNCOMPARED = dict.fromkeys(("yolov3_loss.ObjectnessMask", "yolov3_loss.GTMatchMask"), "only Paddle's grad op reads it")
