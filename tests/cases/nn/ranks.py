"""Convolution, pooling and resizing over one and three axes, and the modes beyond nearest and bilinear."""

from tests.cases.dice import drawn
from tests.cases.table import BATCH, Input, array, call, exactly, int_array, invalid, op, program

FORMATS = {1: ("NCL", "NLC"), 2: ("NCHW", "NHWC"), 3: ("NCDHW", "NDHWC")}
line, image, volume = array(BATCH, 2, 7), array(BATCH, 2, 6, 7), array(BATCH, 2, 3, 4, 5)
positive = array(BATCH, 2, 4, 5, low=0.5)
TIED = exactly([[[[[1, 2], [2, 0]], [[2, 2], [0, 2]]]]])

CASES = [
    call("nn.conv1d", line, array(4, 1, 3), array(4), 2, [1, 2], 1, 2),
    call("nn.conv3d", volume, array(3, 2, 2, 2, 3), array(3), [1, 2, 1], 1),
    call("nn.conv1d_transpose", line, array(2, 3, 2), stride=2),
    call("nn.conv3d_transpose", volume, array(2, 1, 2, 2, 2), stride=2, output_size=[7, 8, 11]),
    op("conv3d", {"Input": volume, "Filter": array(2, 1, 2, 2, 2)}, groups=2, padding_algorithm="SAME"),
    op("conv3d_transpose", {"Input": volume, "Filter": array(2, 1, 2, 1, 2)}, strides=[2, 1, 2]),
    call("nn.max_pool1d", line, 3, 2, 1, True, True),
    call("nn.max_pool3d", TIED, 2).at_kink(),
    call("nn.max_pool3d", volume, 2, 1, 1, True),
    call("nn.max_pool2d", array(BATCH, 1, 2, 40), [2, 35], [1, 3], [0, 2]),
    call("nn.avg_pool1d", array(BATCH, 1, 40), 34, 2, 1),
    call("nn.avg_pool3d", volume, 2, 2, 1, True, False),
    call("nn.lp_pool1d", array(BATCH, 7, 2, low=0.5), 3, 3, 2, 1, data_format="NLC"),
    call("nn.lp_pool2d", positive, 2, 2, ceil_mode=True),
    call("nn.adaptive_avg_pool1d", line, 3),
    call("nn.adaptive_avg_pool3d", volume, [2, None, 1]),
    call("nn.adaptive_max_pool1d", line, 3, True),
    call("nn.adaptive_max_pool3d", volume, [1, 2, 5]),
    call("nn.fractional_max_pool2d", image, [4, 3], random_u=0.3, return_mask=True).unexported(),
    call("nn.fractional_max_pool3d", volume, 2, 2, 0.7).unexported(),
    call("nn.max_unpool1d", array(BATCH, 1, 2), Input((BATCH, 1, 2), "int32", values=(1, 2)), 2, output_size=[2, 1, 5]),
    call("nn.max_unpool3d", array(BATCH, 1, 1, 1, 2), Input((BATCH, 1, 1, 1, 2), "int32", values=(5, 10)), 2),
    op("pool3d", volume, pooling_type="avg", ksize=[2, 2, 2], paddings=[0, 1, 1, 0, 0, 1]),
    op("pool2d", image, pooling_type="avg", ksize=[2, 2], global_pooling=True, adaptive=True),
    op("lp_pool2d", {"x": positive}, kernel_size=[2, 2], pooling_type="lp", norm_type=3.0),
    op("max_pool3d_with_index", volume, ksize=[2, 2, 2], adaptive=True),
    op(
        "unpool3d",
        {"X": array(BATCH, 1, 1, 1, 2), "Indices": Input((BATCH, 1, 1, 1, 2), "int32", values=(5, 10))},
        ksize=[2, 2, 2],
        strides=[2, 2, 2],
        output_size=[2, 2, 4],
    ),
    # Only an image takes its first pixel for a size of 1.
    call(
        "nn.interpolate", array(BATCH, 2, 7, differentiate=False), [1], mode="linear"
    ),  # Paddle's gradient goes to the first
    call("nn.interpolate", image, [1, 1], mode="bilinear"),
    call("nn.interpolate", image, [1, 9], mode="bicubic"),
    call("nn.interpolate", volume, [1, 6, 1], mode="trilinear"),
    call("nn.interpolate", image, [4, 3], mode="area"),
    call("nn.interpolate", image, [3, 9], mode="bicubic", antialias=True),
    call("nn.interpolate", image, [1, 2], mode="bilinear", align_corners=True, antialias=True),
    call("nn.upsample", image, scale_factor=[2, 3]),
    call("nn.upsample", image, scale_factor=[2, 4], mode="bicubic"),
    op("linear_interp_v2", line, out_w=9, interp_method="linear", align_corners=False, align_mode=0),
    op("trilinear_interp_v2", volume, scale=[2.0, 1.0, 1.5], interp_method="trilinear", align_corners=False),
    op("bilinear_interp_v2", {"X": image, "OutSize": exactly([4, 9], "int32")}, scale=[0.75, 1.5]).eagerly(),
    program("F.interpolate(x, paddle.shape(y)[2:], mode='bilinear')", image, array(1, 1, 4, 9)),
    program("F.interpolate(x, [paddle.shape(y)[2], 5])", image, array(1, 1, 4, 9)),
    program("F.interpolate(x, scale_factor=paddle.full([2], 1.5), mode='bilinear')", image),
    program("F.conv2d(x, y, groups=2), F.conv2d_transpose(x, y, groups=2)", image, array(2, 1, 3, 3)),
]

INVALID_CALLS = [
    invalid(call("nn.conv1d", image, array(2, 2, 3)), ValueError, "`x`", "3 dimensions"),
    invalid(call("nn.conv3d", volume, array(2, 2, 1, 1, 1), stride=[1, 1]), ValueError, "`stride`", "3 axes"),
    invalid(call("nn.avg_pool3d", volume, 2, data_format="NCHW"), ValueError, "`data_format`", "NCDHW"),
    invalid(call("nn.lp_pool2d", image, 0, 2), ValueError, "`norm_type`"),
    invalid(call("nn.fractional_max_pool2d", image, 3), TypeError, "`key`"),
    invalid(call("nn.fractional_max_pool2d", image, 6, 2, 0.5), ValueError, "`output_size`"),
    invalid(call("nn.interpolate", image, [2, 2], mode="linear"), ValueError, "`x`", "3 dimensions"),
    invalid(call("nn.interpolate", image, [2, 2], mode="area", data_format="NHWC"), ValueError, "`data_format`"),
    invalid(call("nn.interpolate", int_array(1, 1, 2, 2), [3, 3], mode="bilinear"), TypeError, "`x`", "int32"),
]


def batch(dice, channels, layout, low=4, high=6):
    sizes = dice.several(len(layout) - 2, low, high)
    return array(BATCH, channels, *sizes) if layout[1] == "C" else array(BATCH, *sizes, channels)


def each(dice, rank, low, high):
    return dice.pick(dice.between(low, high), dice.several(rank, low, high))


def padding(dice, rank, most):
    return dice.pick(each(dice, rank, 0, most), dice.several(2 * rank, 0, most), "SAME", "VALID")


@drawn
def convolution_of_any_rank(dice):
    rank, transposed, (groups, inputs, outputs) = dice.pick(1, 3), dice.flag(), dice.several(3, 1, 2)
    layout, shape = dice.pick(*FORMATS[rank]), (groups * inputs, outputs) if transposed else (groups * outputs, inputs)
    return call(
        f"nn.conv{rank}d{'_transpose' * transposed}",
        batch(dice, groups * inputs, layout, 5),
        array(*shape, *dice.several(rank, 1, 3)),
        dice.pick(None, array(groups * outputs)),
        each(dice, rank, 1, 2),
        padding(dice, rank, 1),
        dilation=each(dice, rank, 1, 2),
        groups=groups,
        data_format=layout,
    )


@drawn
def pooling_of_any_rank(dice):
    rank, kind = dice.pick(1, 3, 3), dice.pick("max", "avg", "avg")
    layout, sides = dice.pick(*FORMATS[rank][:rank]), padding(dice, rank, 1)
    options = {"ceil_mode": sides != "VALID" and dice.flag()} | ({"data_format": layout} if rank == 3 else {})
    if kind == "avg":
        options |= {"exclusive": dice.flag()} | ({"divisor_override": dice.pick(None, 3)} if rank == 3 else {})
    windows = each(dice, rank, 2, 4), dice.pick(None, each(dice, rank, 1, 3)), sides
    return call(f"nn.{kind}_pool{rank}d", batch(dice, 2, layout), *windows, **options)


@drawn
def fractional_pooling(dice):
    x, kernel = batch(dice, 2, "NCHW", 7, 16), dice.pick(None, each(dice, 2, 2, 3))
    return call("nn.fractional_max_pool2d", x, each(dice, 2, 2, 5), kernel, dice.between(1, 19) / 20, True).unexported()


@drawn
def every_interpolation(dice):
    mode, rank = dice.pick(("linear", 1), ("bilinear", 2), ("bicubic", 2), ("trilinear", 3), ("nearest", 3))
    layout = dice.pick(*(("NCW", "NWC") if rank == 1 else FORMATS[rank]))
    factors = [dice.pick(0.5, 0.7, 1.0, 1.5, 2.0, 2.0, 3.0, 4.0) for _ in range(rank)]
    options = dice.pick({"size": dice.several(rank, 1, 9)}, {"scale_factor": factors})
    if mode != "nearest":
        options |= {"align_corners": dice.flag(), "align_mode": dice.between(0, 1)}
    name = "interpolate" if rank == 2 else "upsample"
    if rank == 2:
        options["antialias"] = dice.flag()
    return call(f"nn.{name}", batch(dice, 2, layout, 2, 6), mode=mode, data_format=layout, **options)
