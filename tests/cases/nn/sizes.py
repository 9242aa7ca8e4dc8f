"""Sizes where Paddle's rounding decides: windows that overhang their input, scales, and floats."""

import numpy as np

from tests.cases.dice import drawn
from tests.cases.table import BATCH, array, call, exactly, op, program

tiny, ten = array(BATCH, 2, 2, 2), array(BATCH, 1, 10, 10)
point_seven = exactly([0.7, 2.3], differentiate=False)
NEAREST = {"interp_method": "nearest", "align_corners": False}
OVERHANGING = program(
    "F.conv2d(x, y, stride=2), F.max_pool2d(x, 3, 2), F.conv2d(x, paddle.ones([16, 2, 3, 3]), stride=3)",
    *(tiny, array(3, 2, 3, 3)),
)

CASES = [
    call("nn.max_pool2d", tiny, 3, 2, return_mask=True),
    call("nn.max_pool2d", tiny, 6, 3, ceil_mode=True),
    call("nn.avg_pool2d", tiny, 5, 2, 1, exclusive=False),
    call("nn.avg_pool2d", tiny, 1, 3, ceil_mode=True),
    call("nn.conv2d", tiny, array(3, 2, 3, 2), array(1), 2, 0, [1, 2]),
    call("nn.unfold", tiny, 2, 2, 0, [1, 2]),
    call("nn.fold", array(BATCH, 9, 1), 2, 3, 2),
    OVERHANGING,
    call("nn.lp_pool2d", array(BATCH, 1, 3, 4), float("inf"), 2),
    call("nn.conv2d", tiny, array(3, 2, 1, 1), array(1, 3, 1, 1)),
    call("nn.interpolate", ten, scale_factor=[0.7, 2.3]),
    call("nn.interpolate", ten, scale_factor=np.float32([0.7, 2.3]).tolist()),
    call("nn.interpolate", ten, scale_factor=point_seven, mode="bilinear").eagerly().unexported(),
    program("F.interpolate(x, scale_factor=0.7), F.interpolate(x, scale_factor=paddle.full([2], 0.7))", ten),
    op("nearest_interp_v2", ten, scale=[0.7, 2.3], **NEAREST),
    op("nearest_interp", ten, scale=0.7, **NEAREST),
    op("nearest_interp_v2", {"X": ten, "Scale": point_seven}, **NEAREST).eagerly(),
    call("nn.interpolate", array(BATCH, 1, 4, 5), None, 0.7, "bilinear", False, True),
    call("nn.interpolate", array(BATCH, 1, 4, 5), [4 / 2, 5 / 2]),
    call("nn.interpolate", array(BATCH, 1, 4, 5), exactly([3.0, 2.9], differentiate=False)).eagerly().unexported(),
    call("nn.layer_norm", array(BATCH, 3), [3.0]),
    call("nn.sequence_mask", exactly([1, 2], "int64"), 3.0).unexported(),
    call("nn.group_norm", array(BATCH, 4, 3), 2, 1e-5, array(4), array(4), "NCL"),
]


@drawn
def overhanging_window(dice):
    kind, rank, padding = (
        dice.pick("conv", "conv", "max_pool", "avg_pool", "unfold"),
        dice.pick(1, 2, 2, 3),
        dice.between(0, 1),
    )
    rank = 2 if kind == "unfold" else rank
    sizes, stride = dice.several(rank, 1, 4), dice.several(rank, 2, 4)
    kernel = [max(n + 2 * padding + dice.pick(-1, 1, s - 1), 2) for n, s in zip(sizes, stride)]
    if kind == "conv":
        groups = dice.pick(1, 2)
        return call(
            f"nn.conv{rank}d", array(BATCH, 2, *sizes), array(2, 2 // groups, *kernel), None, stride, padding, 1, groups
        )
    if kind == "unfold":
        return call("nn.unfold", array(BATCH, 2, *sizes), kernel, stride, padding)
    option = {"exclusive" if kind == "avg_pool" else "return_mask": dice.flag()}
    return call(f"nn.{kind}{rank}d", array(BATCH, 2, *sizes), kernel, stride, padding, ceil_mode=dice.flag(), **option)


@drawn
def window_past_the_end(dice):
    rank = dice.pick(1, 2, 3)
    kernel = dice.several(rank, 1, 2)
    stride = [k + dice.between(1, 3) for k in kernel]
    x = array(BATCH, 1, *dice.several(rank, 2, 6), differentiate=False)
    return call(f"nn.avg_pool{rank}d", x, kernel, stride, ceil_mode=True, exclusive=dice.flag())


@drawn
def scale_at_a_rounding_edge(dice):
    mode, rank = dice.pick(
        ("nearest", 2), ("nearest", 3), ("linear", 1), ("bilinear", 2), ("bicubic", 2), ("trilinear", 3)
    )
    sizes = [*dice.several(rank - 1, 2, 3), dice.pick(3, 5, 6, 7, 10, 10, 20, 25, 50)]
    scale = [dice.between(2, 2 * size + 1) / size for size in sizes]
    x, layout = array(BATCH, 1, *sizes), ("NCW", "NCHW", "NCDHW")[rank - 1]
    if dice.flag():
        inputs, attrs = dice.pick(({}, {"scale": scale}), ({"Scale": exactly(scale, differentiate=False)}, {}))
        attrs |= {"interp_method": mode, "align_corners": False, "align_mode": dice.between(0, 1)}
        case = op(f"{mode}_interp_v2", {"X": array(*x.shape, differentiate=False)} | inputs, **attrs)
        return case.eagerly().unexported() if inputs else case
    scale = dice.pick(scale, np.float32(scale).tolist())
    options = {"recompute_scale_factor": True} if dice.pick(False, False, True) else {}
    return call(
        "nn.interpolate", array(*x.shape, differentiate=False), None, scale, mode, data_format=layout, **options
    )
