"""Random valid calls of each op. The table keeps a few of each, and the sweep tries many."""

import random

from tests.cases.table import B, Input, call, exactly, f, i, op

DRAWS = {}


class Dice(random.Random):
    """Built on `random()` alone, whose stream Python keeps stable."""

    def between(self, low, high):
        return low + int(self.random() * (high - low + 1))

    def pick(self, *options):
        return options[self.between(0, len(options) - 1)]

    def flag(self):
        return self.pick(False, True)

    def several(self, count, low, high):
        return [self.between(low, high) for _ in range(count)]

    def pair(self, low, high):
        return self.pick(self.between(low, high), self.several(2, low, high))

    def shape(self, least=1, most=4):
        return self.several(self.between(least, most), 1, 5)

    def axis(self, rank):
        return self.between(-rank, rank - 1)

    def axes(self, rank):
        return sorted(range(rank), key=lambda _: self.random())[: self.between(1, rank)]

    def image(self, channels, layout="NCHW", low=5, high=9):
        sizes = self.several(2, low, high)
        return f(B, channels, *sizes) if layout == "NCHW" else f(B, *sizes, channels)

    def layout(self):
        return self.pick("NCHW", "NHWC")

    def padding(self, layout, most):
        rows, columns, none = self.several(2, 0, most), self.several(2, 0, most), [0, 0]
        nested = [none, none, rows, columns] if layout == "NCHW" else [none, rows, columns, none]
        return self.pick(rows[0], rows, rows + columns, nested, "SAME", "VALID")


def draw(name, seed):
    return DRAWS[name](Dice(f"{name} {seed}"))


def drawn(function):
    DRAWS[function.__name__] = function
    return function


def both(value):
    return value if isinstance(value, list) else [value, value]


@drawn
def reshape(d):
    shape = d.shape(2)
    cut = d.between(1, len(shape) - 1)
    target = [d.pick(0, n) for n in shape[:cut]] + shape[cut:][::-1] + [1] * d.flag()
    if d.flag():
        target[d.axis(len(target))] = -1
    return call("reshape", f(B, *shape), [0, *target])


@drawn
def flatten(d):
    shape = [B, *d.shape(0)]
    start, stop = sorted(d.several(2, 0, len(shape) - 1))
    return call("flatten", f(*shape), start - d.flag() * len(shape), stop - d.flag() * len(shape))


@drawn
def squeeze(d):
    shape = d.several(d.between(1, 4), 1, 2)
    return call("squeeze", f(*shape), d.pick(None, d.axis(len(shape)), d.axes(len(shape))))


@drawn
def split(d):
    sections = d.several(d.between(1, 3), 1, 3)
    x = f(B, sum(sections) * 2, 3)
    return call("split", x, d.pick(2, [*sections, -1], [-1, *sections], sections * 2), d.pick(1, -2))


@drawn
def unstack(d):
    shape = d.shape()
    return call("unstack", f(*shape), d.axis(len(shape)))


@drawn
def expand(d):
    shape = d.several(d.between(0, 3), 1, 2)
    return call("expand", f(*shape), d.shape(1, 2) + [d.pick(-1, 3 if n == 1 else n) for n in shape])


def bounds(d):
    shape = d.several(d.between(1, 3), 3, 6)
    axes = [axis + 1 for axis in d.axes(len(shape))]
    starts = [d.pick(0, d.between(-8, 2), d.between(-8, 8)) for _ in axes]
    return f(B, *shape), axes, starts, [d.pick(-1, 2**31 - 1, d.between(-8, 8)) for _ in axes]


@drawn
def slice(d):
    return call("slice", *bounds(d))


@drawn
def strided_slice(d):
    x, axes, starts, ends = bounds(d)
    strides = [d.pick(1, 2, 3, -1, -2) for _ in axes]
    ordered = [pair if stride > 0 else pair[::-1] for *pair, stride in zip(starts, ends, strides)]
    return call("strided_slice", x, axes, *map(list, zip(*ordered)), strides)


@drawn
def gather(d):
    shape = d.shape()
    axis = d.axis(len(shape))
    index = i(*d.pick((), (3,), (6,)), low=-shape[axis] * d.flag(), high=shape[axis], dtype=d.pick("int32", "int64"))
    x = f(*shape, differentiate=not index.low)  # Paddle's gradient mishandles a negative index
    return call("index_select" if index.shape and not index.low and d.flag() else "gather", x, index, axis)


@drawn
def gather_nd(d):
    shape = d.several(d.between(1, 3), 3, 4)
    return call("gather_nd", f(*shape), i(B, *d.shape(0, 1), d.between(1, len(shape)), low=-3 * d.flag(), high=3))


@drawn
def scale(d):
    return call("scale", d.pick(f(B, 3), i(B, 3)), d.pick(2, -1.5, 0.25), d.pick(0, 1.5, -3), d.flag())


@drawn
def matmul(d):
    (m, k, n), flags = d.several(3, 1, 4), (d.flag(), d.flag())
    x = d.pick([], [B], [B, 1], [B, 3]) + [m, k][:: -1 if flags[0] else 1]
    y = d.pick([], [1], [1, 1]) + [k, n][:: -1 if flags[1] else 1]
    return call("matmul", f(*d.pick(x, x, [k])), f(*d.pick(y, y, [k])), *flags)


@drawn
def topk(d):
    shape = d.shape()
    axis = d.axis(len(shape))
    return call("topk", f(*shape), d.between(1, shape[axis]), axis, d.flag())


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


def pooling(d, layout):
    padding = d.padding(layout, 1)
    options = {"stride": d.pick(None, d.pair(1, 3)), "padding": padding, "data_format": layout}
    return (d.image(2, layout), d.pair(2, 4)), options | {"ceil_mode": padding != "VALID" and d.flag()}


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


def channels(d, count):
    layout = d.pick("NCL", "NCHW", "NCDHW", "NLC", "NHWC", "NDHWC")
    sizes = d.several(len(layout) - 2, 2, 3)
    return f(B, count, *sizes) if layout[1] == "C" else f(B, *sizes, count), layout


@drawn
def batch_norm(d):
    x, layout = channels(d, 3)
    statistics = f(3, differentiate=False), f(3, low=0.5, differentiate=False)
    options = (d.flag(), d.pick(0.9, 0.5), d.pick(1e-5, 1e-3), layout, d.pick(None, None, True, False))
    if options[0::4] == (False, False):  # Paddle differentiates this as if the statistics were frozen
        return call("nn.batch_norm", f(*x.shape, differentiate=False), *statistics, None, None, *options)
    case = call("nn.batch_norm", x, *statistics, *d.pick((f(3), f(3)), (None, None)), *options)
    return case.at_kink() if options[0] else case  # the new statistics have no gradient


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
def elementwise(d):
    name = d.pick("add", "sub", "mul", "div", "max", "min", "mod", "floordiv", "pow")
    shape, dtype = (
        [B, *d.shape(1, 3)],
        "int32" if name == "floordiv" else d.pick("float32", "float32", "int32"),
    )
    start = d.between(1, len(shape) - 1)
    axis, stop = d.pick((-1, None), (start, d.between(start + 1, len(shape))))
    short = [d.pick(n, n, 1) for n in shape[start:stop]]
    # Paddle has no gradient for these.
    differentiate = name != "mod" and (axis == -1 or name not in ("max", "min", "pow"))
    x = Input(tuple(shape), dtype, 1 if name == "pow" else -9, 9, None, differentiate)
    y = Input(tuple(short), dtype, *d.pick((1, 4), (1, 4) if name == "pow" else (-4, -1)), None, differentiate)
    return op(f"elementwise_{name}", {"X": x, "Y": y}, axis=axis)


@drawn
def reduction(d):
    shape = d.shape()
    dim = [axis - d.flag() * len(shape) for axis in d.axes(len(shape))]
    name = d.pick("sum", "mean", "max", "min", "prod", "amax", "all", "any")
    x = f(*shape, dtype="bool") if name in ("all", "any") else f(*shape, low=0.5) if name == "prod" else f(*shape)
    return op(f"reduce_{name}", x, dim=dim, keep_dim=d.flag(), reduce_all=d.pick(False, False, True))


@drawn
def cumsum(d):
    shape, flatten = [B, *d.shape(0, 3)], d.flag()  # Paddle returns a lone element even if exclusive
    axis = -1 if flatten else d.axis(len(shape))
    return op("cumsum", f(*shape), axis=axis, flatten=flatten, exclusive=d.flag(), reverse=d.flag())


@drawn
def position(d):
    shape = d.shape()
    options = {"axis": d.axis(len(shape)), "keepdims": d.flag(), "flatten": d.pick(False, False, True)}
    return op(
        d.pick("arg_max", "arg_min"),
        d.pick(f(*shape), i(*shape, low=0, high=3)),
        **options,
        dtype=d.pick(2, 3),
    )


@drawn
def set_value(d):
    axes = sorted(axis + 1 for axis in d.axes(2))
    spans = [d.pick((1, 2, 1), (-3, 9, 1), (0, -1, 2), (4, 0, -2)) for _ in axes]
    index = dict(zip(("starts", "ends", "steps"), map(list, zip(*spans))), axes=axes)
    index["decrease_axes"] = [axis for axis, span in zip(axes, spans) if span == (1, 2, 1) and d.flag()]
    if d.flag():
        return op("set_value", {"Input": f(B, 5, 5, 3)}, values=[1.5], shape=[1], **index)
    return op("set_value", {"Input": f(B, 5, 5, 3), "ValueTensor": f(*d.pick([3], [1], [1, 3]))}, **index)


@drawn
def described_interpolation(d):
    name, layout = d.pick("nearest_interp", "bilinear_interp", "nearest_interp_v2", "bicubic_interp_v2"), d.layout()
    scale = d.pick(0.6, 1.5, 2.0) if "v2" in name else 2.0  # Paddle 2 and 3 differ on the old ops
    amount = d.pick(
        {"out_h": d.between(1, 9), "out_w": d.between(1, 9)},
        {"scale": [scale] * 2 if "v2" in name else scale},
    )
    options = {"align_corners": d.flag(), "align_mode": d.between(0, 1), "data_layout": layout}
    return op(name, d.image(2, layout), interp_method=name.partition("_")[0], **amount, **options)


@drawn
def grid_sampler(d):
    rank = d.pick(2, 2, 3)
    inputs = {"X": f(B, 2, *d.several(rank, 1, 5)), "Grid": f(B, *d.several(rank, 1, 4), rank, low=-3.5, high=3.5)}
    options = {"padding_mode": d.pick("zeros", "border", "reflection"), "align_corners": d.flag()}
    return op("grid_sampler", inputs, mode=d.pick("bilinear", "bilinear", "nearest"), **options)


@drawn
def affine_grid(d):
    rank, corners = d.pick(2, 3), d.flag()
    shape = [2, 1, *d.several(rank, 1 + corners, 5)]
    return op("affine_grid", {"Theta": f(B, rank, rank + 1)}, output_shape=shape, align_corners=corners)


@drawn
def deformable_conv(d):
    x, kernel, groups, fields = d.image(4), d.several(2, 1, 3), d.pick(1, 2), d.pick(1, 2, 4)
    window = {"strides": d.several(2, 1, 2), "paddings": d.several(2, 0, 2), "dilations": d.several(2, 1, 2)}
    size = [(n + 2 * p - (k - 1) * gap - 1) // s + 1 for n, k, s, p, gap in zip(x.shape[2:], kernel, *window.values())]
    taps = fields * kernel[0] * kernel[1]
    inputs = {"Input": x, "Offset": f(B, 2 * taps, *size), "Filter": f(4, 4 // groups, *kernel)}
    name, mask = d.pick(("deformable_conv", {"Mask": f(B, taps, *size)}), ("deformable_conv_v1", {}))
    return op(name, inputs | mask, groups=groups, deformable_groups=fields, im2col_step=1, **window)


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
