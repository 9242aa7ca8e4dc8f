"""Random valid calls. The table keeps a few of each, and the sweep tries many."""

from tests.cases.dice import drawn
from tests.cases.table import B, call, f, i, op


def bounds(d):
    shape = d.several(d.between(1, 3), 3, 6)
    axes = [axis + 1 for axis in d.axes(len(shape))]
    starts = [d.pick(0, d.between(-8, 2), d.between(-8, 8)) for _ in axes]
    return f(B, *shape), axes, starts, [d.pick(-1, 2**31 - 1, d.between(-8, 8)) for _ in axes]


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
def topk(d):
    shape = d.shape()
    axis = d.axis(len(shape))
    return call("topk", f(*shape), d.between(1, shape[axis]), axis, d.flag())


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
