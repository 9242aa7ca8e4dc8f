"""Random valid calls. The table keeps a few of each, and the sweep tries many."""

from tests.cases.dice import drawn
from tests.cases.table import B, call, exactly, f, i, op


def both(value):
    return value if isinstance(value, list) else [value, value]


def pooling(d, layout):
    padding = d.padding(layout, 1)
    options = {"stride": d.pick(None, d.pair(1, 3)), "padding": padding, "data_format": layout}
    return (d.image(2, layout), d.pair(2, 4)), options | {"ceil_mode": padding != "VALID" and d.flag()}


def channels(d, count):
    layout = d.pick("NCL", "NCHW", "NCDHW", "NLC", "NHWC", "NDHWC")
    sizes = d.several(len(layout) - 2, 2, 3)
    return f(B, count, *sizes) if layout[1] == "C" else f(B, *sizes, count), layout


@drawn
def conv2d(d):
    layout, groups, inputs, outputs = d.layout(), *d.several(3, 1, 3)
    weight = f(groups * outputs, inputs, *d.several(2, 1, 3))
    options = (d.pair(1, 3), d.padding(layout, 2), d.pair(1, 2), groups, layout)
    return call("nn.conv2d", d.image(groups * inputs, layout), weight, d.pick(None, f(groups * outputs)), *options)


@drawn
def conv2d_transpose(d):
    layout, groups, inputs, outputs = d.layout(), *d.several(3, 1, 2)
    x, kernel, stride = d.image(groups * inputs, layout, 4, 6), d.several(2, 1, 3), d.pair(1, 3)
    options = {"stride": stride, "groups": groups, "data_format": layout}
    extra = [d.between(0, s - 1) for s in both(stride)]
    if d.flag():
        options |= {
            "padding": d.padding(layout, 1),
            "dilation": d.pair(1, 2),
            "output_padding": d.pick(0, extra),
        }
    elif d.flag():
        sizes = x.shape[2:] if layout == "NCHW" else x.shape[1:3]
        options["output_size"] = [(n - 1) * s + k + e for n, s, k, e in zip(sizes, both(stride), kernel, extra)]
    else:
        kernel = both(stride)
    return call(
        "nn.conv2d_transpose",
        x,
        f(groups * inputs, outputs, *kernel),
        d.pick(None, f(groups * outputs)),
        **options,
    )


@drawn
def max_pool2d(d):
    args, options = pooling(d, d.layout())
    return call("nn.max_pool2d", *args, **options)


@drawn
def max_pool2d_with_mask(d):
    args, options = pooling(d, "NCHW")
    return call("nn.max_pool2d", *args, **options | {"padding": d.pair(0, 1), "return_mask": True})


@drawn
def avg_pool2d(d):
    args, options = pooling(d, d.layout())
    return call("nn.avg_pool2d", *args, exclusive=d.flag(), divisor_override=d.pick(None, None, 3), **options)


@drawn
def adaptive_avg_pool2d(d):
    layout = d.layout()
    return call("nn.adaptive_avg_pool2d", d.image(2, layout, 2), d.pick(d.pair(1, 7), [None, 2]), layout)


@drawn
def adaptive_max_pool2d(d):
    return call("nn.adaptive_max_pool2d", d.image(2, low=2), d.pick(d.pair(1, 7), [3, None]), d.flag())


@drawn
def max_unpool2d(d):
    x, kernel, stride, padding = d.image(2, low=2, high=3), d.between(3, 4), d.between(2, 3), d.between(0, 1)
    size = [(n - 1) * stride + kernel - 2 * padding + d.between(0, 1) for n in x.shape[2:]]
    mask = i(*x.shape, low=0, high=(size[0] - 1) * (size[1] - 1))
    return call("nn.max_unpool2d", x, mask, kernel, stride, padding, output_size=d.pick(None, size)).at_kink()


@drawn
def batch_norm(d):
    x, layout = channels(d, 3)
    statistics = f(3, differentiate=False), f(3, low=0.5, differentiate=False)
    options = (d.flag(), d.pick(0.9, 0.5), d.pick(1e-5, 1e-3), layout, d.pick(None, None, True, False))
    if options[0::4] == (False, False):  # Paddle differentiates this as if the statistics were frozen
        return call("nn.batch_norm", f(*x.shape, differentiate=False), *statistics, None, None, *options).unexported()
    case = call("nn.batch_norm", x, *statistics, *d.pick((f(3), f(3)), (None, None)), *options)
    return case.at_kink().unexported() if options[0] else case


@drawn
def layer_norm(d):
    shape = d.pick([5], [2, 3], [3, 1, 2])
    affine = f(5 if shape == [5] else 6)
    return call(
        "nn.layer_norm",
        f(B, *d.shape(0, 1), *shape),
        shape,
        d.pick(affine, None),
        d.pick(affine, None),
        d.pick(1e-5, 1e-3),
    )


@drawn
def group_norm(d):
    x, layout = channels(d, 6)
    # Without a weight, Paddle's gradient is wrong.
    x, weight, bias = d.pick((x, f(6), f(6)), (x, f(6), None), (f(*x.shape, differentiate=False), None, None))
    return call("nn.group_norm", x, d.pick(1, 2, 3), d.pick(1e-5, 1e-3), weight, bias, layout)


@drawn
def instance_norm(d):
    weight, bias = d.pick((f(3), f(3)), (None, None))
    return call(
        "nn.instance_norm",
        f(B, 3, *d.several(d.between(1, 3), 3, 4)),
        weight=weight,
        bias=bias,
        eps=d.pick(1e-5, 1e-3),
    )


@drawn
def interpolate(d):
    layout, mode = d.layout(), d.pick("nearest", "bilinear")
    factors = [d.pick(0.5, 0.7, 1.0, 1.1, 1.5, 2.0, 2.3, 3.0) for _ in range(2)]
    scaled = {"scale_factor": d.pick(factors[0], factors)}
    if layout == "NCHW" and d.flag():  # Paddle recomputes from the NCHW axes in any format
        scaled["recompute_scale_factor"] = True
    aligned = {"align_corners": d.flag(), "align_mode": d.between(0, 1)} if mode == "bilinear" else {}
    amount = d.pick({"size": d.several(2, 1, 14)}, scaled)
    return call("nn.interpolate", d.image(2, layout, 2, 10), mode=mode, data_format=layout, **amount, **aligned)


@drawn
def pad(d):
    x, layout = channels(d, 2)
    if d.flag():
        mode = d.pick("constant", "reflect", "replicate", "circular")
        return call("nn.pad", x, d.several(2 * len(layout) - 4, 0, 1 if mode == "reflect" else 4), mode, 1.5, layout)
    amounts = d.several(2 * d.between(1, len(layout)), 0, 2)
    return call("nn.pad", x, amounts, value=-1.0, data_format=layout, pad_from_left_axis=d.flag())


@drawn
def unfold(d):
    return call(
        "nn.unfold",
        d.image(2),
        d.pair(1, 3),
        d.pair(1, 3),
        d.pick(d.pair(0, 2), d.several(4, 0, 2)),
        d.pair(1, 2),
    )


@drawn
def pixel_shuffle(d):
    side, layout = d.between(1, 3), d.layout()
    return call("nn.pixel_shuffle", d.image(2 * side * side, layout, 1, 3), side, layout)


@drawn
def embedding(d):
    return call("nn.embedding", i(B, *d.shape(0, 2), low=0, high=4, dtype="int64"), f(4, 3), d.pick(None, d.axis(4)))


@drawn
def prelu(d):
    x, layout = channels(d, 3)
    return call("nn.prelu", x, f(*d.pick([3], [3], [1], [])), layout)


@drawn
def described_interpolation(d):
    name, layout = d.pick("nearest_interp", "bilinear_interp", "nearest_interp_v2", "bicubic_interp_v2"), d.layout()
    scale = d.pick(0.6, 1.5, 2.0)
    amount = d.pick(
        {"out_h": d.between(1, 9), "out_w": d.between(1, 9)},
        {"scale": [scale] * 2 if "v2" in name else scale},
    )
    options = {"align_corners": d.flag(), "align_mode": d.between(0, 1), "data_layout": layout}
    return op(name, d.image(2, layout), interp_method=name.partition("_")[0], **amount, **options)


@drawn
def rnn(d):
    mode, layers, directions = (
        d.pick("LSTM", "GRU", "LSTM", "GRU", "RNN_TANH", "RNN_RELU"),
        *d.several(2, 1, 2),
    )
    gates, cells, lengths = 3 * {"LSTM": 4, "GRU": 3}.get(mode, 1), layers * directions, d.flag()
    # With lengths, Paddle's gradient of the reverse direction disagrees with finite differences.
    small = {"low": -0.6, "high": 0.6, "differentiate": not (lengths and directions == 2)}
    widths = [width for cell in range(cells) for width in (2 if cell < directions else 3 * directions, 3)]
    inputs = {
        "Input": f(4, 2, 2, **small),
        "PreState": [f(cells, 2, 3, **small)] * (1 + (mode == "LSTM")),
        "WeightList": [f(gates, width, **small) for width in widths] + [f(gates, **small)] * 2 * cells,
    }
    if lengths:
        inputs["SequenceLength"] = exactly([4, d.between(1, 3)], "int32")
    return op("rnn", inputs, mode=mode, num_layers=layers, is_bidirec=directions == 2, input_size=2, hidden_size=3)
