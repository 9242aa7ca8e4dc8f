"""Random valid calls. The table keeps a few of each, and the sweep tries many."""

from tests.cases.dice import drawn
from tests.cases.table import BATCH, array, call, exactly, int_array, op


def both(value):
    return value if isinstance(value, list) else [value, value]


def pooling(dice, layout):
    padding = dice.padding(layout, 1)
    options = {"stride": dice.pick(None, dice.pair(1, 3)), "padding": padding, "data_format": layout}
    return (dice.image(2, layout), dice.pair(2, 4)), options | {"ceil_mode": padding != "VALID" and dice.flag()}


def channels(dice, count):
    layout = dice.pick("NCL", "NCHW", "NCDHW", "NLC", "NHWC", "NDHWC")
    sizes = dice.several(len(layout) - 2, 2, 3)
    return array(BATCH, count, *sizes) if layout[1] == "C" else array(BATCH, *sizes, count), layout


@drawn
def conv2d(dice):
    layout, groups, inputs, outputs = dice.layout(), *dice.several(3, 1, 3)
    weight = array(groups * outputs, inputs, *dice.several(2, 1, 3))
    options = (dice.pair(1, 3), dice.padding(layout, 2), dice.pair(1, 2), groups, layout)
    return call(
        "nn.conv2d", dice.image(groups * inputs, layout), weight, dice.pick(None, array(groups * outputs)), *options
    )


@drawn
def conv2d_transpose(dice):
    layout, groups, inputs, outputs = dice.layout(), *dice.several(3, 1, 2)
    x, kernel, stride = dice.image(groups * inputs, layout, 4, 6), dice.several(2, 1, 3), dice.pair(1, 3)
    options = {"stride": stride, "groups": groups, "data_format": layout}
    extra = [dice.between(0, s - 1) for s in both(stride)]
    if dice.flag():
        options |= {
            "padding": dice.padding(layout, 1),
            "dilation": dice.pair(1, 2),
            "output_padding": dice.pick(0, extra),
        }
    elif dice.flag():
        sizes = x.shape[2:] if layout == "NCHW" else x.shape[1:3]
        options["output_size"] = [(n - 1) * s + k + e for n, s, k, e in zip(sizes, both(stride), kernel, extra)]
    else:
        kernel = both(stride)
    return call(
        "nn.conv2d_transpose",
        x,
        array(groups * inputs, outputs, *kernel),
        dice.pick(None, array(groups * outputs)),
        **options,
    )


@drawn
def max_pool2d(dice):
    args, options = pooling(dice, dice.layout())
    return call("nn.max_pool2d", *args, **options)


@drawn
def max_pool2d_with_mask(dice):
    args, options = pooling(dice, "NCHW")
    return call("nn.max_pool2d", *args, **options | {"padding": dice.pair(0, 1), "return_mask": True})


@drawn
def avg_pool2d(dice):
    args, options = pooling(dice, dice.layout())
    return call("nn.avg_pool2d", *args, exclusive=dice.flag(), divisor_override=dice.pick(None, None, 3), **options)


@drawn
def adaptive_avg_pool2d(dice):
    layout = dice.layout()
    return call("nn.adaptive_avg_pool2d", dice.image(2, layout, 2), dice.pick(dice.pair(1, 7), [None, 2]), layout)


@drawn
def adaptive_max_pool2d(dice):
    return call("nn.adaptive_max_pool2d", dice.image(2, low=2), dice.pick(dice.pair(1, 7), [3, None]), dice.flag())


@drawn
def max_unpool2d(dice):
    x, kernel, stride, padding = (
        dice.image(2, low=2, high=3),
        dice.between(3, 4),
        dice.between(2, 3),
        dice.between(0, 1),
    )
    size = [(n - 1) * stride + kernel - 2 * padding + dice.between(0, 1) for n in x.shape[2:]]
    mask = int_array(*x.shape, low=0, high=(size[0] - 1) * (size[1] - 1))
    return call("nn.max_unpool2d", x, mask, kernel, stride, padding, output_size=dice.pick(None, size)).at_kink()


@drawn
def batch_norm(dice):
    x, layout = channels(dice, 3)
    statistics = array(3, differentiate=False), array(3, low=0.5, differentiate=False)
    options = (dice.flag(), dice.pick(0.9, 0.5), dice.pick(1e-5, 1e-3), layout, dice.pick(None, None, True, False))
    if options[0::4] == (False, False):  # Paddle differentiates this as if the statistics were frozen
        return call(
            "nn.batch_norm", array(*x.shape, differentiate=False), *statistics, None, None, *options
        ).unexported()
    case = call("nn.batch_norm", x, *statistics, *dice.pick((array(3), array(3)), (None, None)), *options)
    return case.at_kink().unexported() if options[0] else case


@drawn
def layer_norm(dice):
    shape = dice.pick([5], [2, 3], [3, 1, 2])
    affine = array(5 if shape == [5] else 6)
    return call(
        "nn.layer_norm",
        array(BATCH, *dice.shape(0, 1), *shape),
        shape,
        dice.pick(affine, None),
        dice.pick(affine, None),
        dice.pick(1e-5, 1e-3),
    )


@drawn
def group_norm(dice):
    x, layout = channels(dice, 6)
    # Without a weight, Paddle's gradient is wrong.
    x, weight, bias = dice.pick(
        (x, array(6), array(6)), (x, array(6), None), (array(*x.shape, differentiate=False), None, None)
    )
    return call("nn.group_norm", x, dice.pick(1, 2, 3), dice.pick(1e-5, 1e-3), weight, bias, layout)


@drawn
def instance_norm(dice):
    weight, bias = dice.pick((array(3), array(3)), (None, None))
    return call(
        "nn.instance_norm",
        array(BATCH, 3, *dice.several(dice.between(1, 3), 3, 4)),
        weight=weight,
        bias=bias,
        eps=dice.pick(1e-5, 1e-3),
    )


@drawn
def interpolate(dice):
    layout, mode = dice.layout(), dice.pick("nearest", "bilinear")
    factors = [dice.pick(0.5, 0.7, 1.0, 1.1, 1.5, 2.0, 2.3, 3.0) for _ in range(2)]
    scaled = {"scale_factor": dice.pick(factors[0], factors)}
    if layout == "NCHW" and dice.flag():  # Paddle recomputes from the NCHW axes in any format
        scaled["recompute_scale_factor"] = True
    aligned = {"align_corners": dice.flag(), "align_mode": dice.between(0, 1)} if mode == "bilinear" else {}
    amount = dice.pick({"size": dice.several(2, 1, 14)}, scaled)
    return call("nn.interpolate", dice.image(2, layout, 2, 10), mode=mode, data_format=layout, **amount, **aligned)


@drawn
def pad(dice):
    x, layout = channels(dice, 2)
    if dice.flag():
        mode = dice.pick("constant", "reflect", "replicate", "circular")
        return call("nn.pad", x, dice.several(2 * len(layout) - 4, 0, 1 if mode == "reflect" else 4), mode, 1.5, layout)
    amounts = dice.several(2 * dice.between(1, len(layout)), 0, 2)
    return call("nn.pad", x, amounts, value=-1.0, data_format=layout, pad_from_left_axis=dice.flag())


@drawn
def unfold(dice):
    return call(
        "nn.unfold",
        dice.image(2),
        dice.pair(1, 3),
        dice.pair(1, 3),
        dice.pick(dice.pair(0, 2), dice.several(4, 0, 2)),
        dice.pair(1, 2),
    )


@drawn
def pixel_shuffle(dice):
    side, layout = dice.between(1, 3), dice.layout()
    return call("nn.pixel_shuffle", dice.image(2 * side * side, layout, 1, 3), side, layout)


@drawn
def embedding(dice):
    return call(
        "nn.embedding",
        int_array(BATCH, *dice.shape(0, 2), low=0, high=4, dtype="int64"),
        array(4, 3),
        dice.pick(None, dice.axis(4)),
    )


@drawn
def prelu(dice):
    x, layout = channels(dice, 3)
    return call("nn.prelu", x, array(*dice.pick([3], [3], [1], [])), layout)


@drawn
def described_interpolation(dice):
    name, layout = (
        dice.pick("nearest_interp", "bilinear_interp", "nearest_interp_v2", "bicubic_interp_v2"),
        dice.layout(),
    )
    scale = dice.pick(0.6, 1.5, 2.0)
    amount = dice.pick(
        {"out_h": dice.between(1, 9), "out_w": dice.between(1, 9)},
        {"scale": [scale] * 2 if "v2" in name else scale},
    )
    options = {"align_corners": dice.flag(), "align_mode": dice.between(0, 1), "data_layout": layout}
    return op(name, dice.image(2, layout), interp_method=name.partition("_")[0], **amount, **options)


@drawn
def rnn(dice):
    mode, layers, directions = (
        dice.pick("LSTM", "GRU", "LSTM", "GRU", "RNN_TANH", "RNN_RELU"),
        *dice.several(2, 1, 2),
    )
    gates, cells, lengths = 3 * {"LSTM": 4, "GRU": 3}.get(mode, 1), layers * directions, dice.flag()
    # With lengths, Paddle's gradient of the reverse direction disagrees with finite differences.
    small = {"low": -0.6, "high": 0.6, "differentiate": not (lengths and directions == 2)}
    widths = [width for cell in range(cells) for width in (2 if cell < directions else 3 * directions, 3)]
    inputs = {
        "Input": array(4, 2, 2, **small),
        "PreState": [array(cells, 2, 3, **small)] * (1 + (mode == "LSTM")),
        "WeightList": [array(gates, width, **small) for width in widths] + [array(gates, **small)] * 2 * cells,
    }
    if lengths:
        inputs["SequenceLength"] = exactly([4, dice.between(1, 3)], "int32")
    return op("rnn", inputs, mode=mode, num_layers=layers, is_bidirec=directions == 2, input_size=2, hidden_size=3)
