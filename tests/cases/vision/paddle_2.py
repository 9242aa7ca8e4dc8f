"""Descriptions that Paddle 3 has dropped, or that take or give a LoD. `test_vision.py` compares them with Paddle 2.

Record them with Paddle 2.6.2: `python -m tests.cases.vision.paddle_2`.
"""

from pathlib import Path

import numpy as np

from tests.cases.table import exactly, op
from tests.cases.vision import detection
from tests.cases.vision.detection import DETECTIONS, LIMITS, MAPS, VARIANCES, boxes, counts, scores

NOTHING = LIMITS | {"score_threshold": 1.0}
INFO = exactly([[30, 40, 2], [25, 12, 0.5]])
DENSE = {"fixed_sizes": [4.0, 9.0], "fixed_ratios": [1.0, 2.0], "densities": [2, 1], "variances": VARIANCES}
LEVELS = {"min_level": 2, "max_level": 5, "refer_level": 4, "refer_scale": 16}
COLLECTED = {"MultiLevelRois": [boxes(5), boxes(4)], "MultiLevelScores": [scores(n, 1, tied=True) for n in (5, 4)]}
PROPOSED = detection.RPN | {"ImInfo": INFO} | detection.RPN_ANCHORS

ONLY_HERE = [
    *(op(name, DETECTIONS, **limits) for name in ("multiclass_nms", "multiclass_nms2") for limits in (LIMITS, NOTHING)),
    op("generate_proposals", PROPOSED, **detection.RPN_LIMITS, nms_thresh=0.5),
    op("distribute_fpn_proposals", {"FpnRois": boxes(12, high=40), "RoisNum": counts(5, 7)}, **LEVELS).giving(4),
    op("collect_fpn_proposals", COLLECTED | {"MultiLevelRoIsNum": [counts(2, 3), counts(3, 1)]}, post_nms_topN=7),
    op("density_prior_box", MAPS, **DENSE, clip=False),
    op("density_prior_box", MAPS, **DENSE, step_w=8.0, step_h=5.0, offset=0.1, flatten_to_2d=True),
    op("box_clip", {"Input": boxes(2, 5, low=-9, high=40), "ImInfo": INFO}),
    *(op("iou_similarity", {"X": boxes(4), "Y": boxes(5)}, box_normalized=flag) for flag in (False, True)),
]
DESCRIPTIONS = ONLY_HERE + [case for case in detection.CASES if case.description and not case.traceable]
UNRECORDED = {case.name: "recorded from Paddle 2: test_vision.py" for case in ONLY_HERE}


def _answer(case):
    import paddle

    from tests.tools.oracle import programs

    feed = {f"x{n}": x for n, x in enumerate(case.arrays())}
    if case.description == "box_clip":
        feed["x0"] = paddle.base.create_lod_tensor(feed["x0"], [[1, 1]], paddle.CPUPlace())
    with programs.static(legacy=True) as program:
        outputs = programs.append(program, case, programs.placeholders(case))
        values = paddle.static.Executor().run(program, feed, outputs, return_numpy=False)
    return {f"{case.key}/y{n}": np.array(y) for n, y in enumerate(values)}


if __name__ == "__main__":
    answers = {name: value for case in DESCRIPTIONS for name, value in _answer(case).items()}
    np.savez_compressed(Path(__file__).parents[2] / "recorded" / "vision_paddle_2.npz", **answers)
