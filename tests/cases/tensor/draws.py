"""Random valid calls. The table keeps a few of each, and the sweep tries many."""

from tests.cases.dice import drawn
from tests.cases.table import B, call, exactly, f, i, op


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


def any_dtype(d, *shape):
    return d.pick(f(*shape), f(*shape), i(*shape), i(*shape, dtype="int64"))


def thinned(d, shape):
    """A shape that broadcasts to `shape`."""
    return [d.pick(n, n, 1) for n in shape[d.between(0, len(shape)) :]]


def distinct(d, size):
    return exactly(d.axes(size), d.pick("int32", "int64"))


@drawn
def concat(d):
    shape = d.shape()
    axis = d.axis(len(shape))
    parts = [
        [d.between(0, 3) if a == axis % len(shape) else n for a, n in enumerate(shape)] for _ in range(d.between(0, 2))
    ]
    return call("concat", [f(*part) for part in (*parts, shape)], axis)


@drawn
def to_tensor(d):
    data = d.pick(2, -1.5, True, [1, 2], [[0.5], [-2.5]], [True, False], [])
    return call("to_tensor", data, d.pick(None, "float32", "int32", "int64", "bool"))


@drawn
def filled(d):
    name, dtype = d.pick("zeros", "ones", "full"), d.pick(None, "int32", "int64", "bool", "float16")
    value = [d.pick(3, -2.5, True)] * (name == "full")
    if d.flag():
        return call(name, d.several(d.between(0, 3), 0, 3), *value, dtype)
    return call(f"{name}_like", any_dtype(d, B, *d.shape(0, 2)), *value, dtype).full_width()


@drawn
def full(d):
    return call("full", d.shape(0), d.pick(3, -2.5, False), d.pick(None, "int64", "float32"))


@drawn
def cast(d):
    x = d.pick(f(B, 3, low=-300, high=300, differentiate=False), i(B, 3, low=-300, high=300), f(B, 3, dtype="bool"))
    return call("cast", x, d.pick("bool", "uint8", "int8", "int16", "int32", "int64", "float32")).full_width()


@drawn
def arange(d):
    step = d.pick(1, 3, -2, 1 / d.between(2, 40), -0.1)
    return call(
        "arange",
        d.between(-3, 3),
        d.pick(d.between(-9, 9), 2.5),
        step,
        d.pick(None, "float32", "int32" if abs(step) >= 1 else None),
    )


@drawn
def linspace(d):
    return call("linspace", d.pick(0, -7, 0.3), d.between(-30, 99), d.between(1, 60), d.pick(None, "int32", "int64"))


@drawn
def eye(d):
    return call("eye", d.between(0, 4), d.pick(None, d.between(1, 4)), d.pick(None, "int64"))


@drawn
def transpose(d):
    shape = d.shape()
    return call("transpose", f(*shape), sorted(range(len(shape)), key=lambda _: d.random()))


@drawn
def flip(d):
    shape = [B, *d.shape(0)]
    return call("flip", f(*shape), d.pick(d.axis(len(shape)), d.axes(len(shape))))


@drawn
def unbind(d):
    shape = d.shape()
    return call("unbind", f(*shape), d.axis(len(shape)))


@drawn
def tile(d):
    return call("tile", f(B, *d.shape(0, 2)), d.several(d.between(1, 4), 1, 3))


@drawn
def expand_as(d):
    shape = d.shape()
    return call("expand_as", f(*thinned(d, shape)), f(*shape, differentiate=False))


@drawn
def meshgrid(d):
    vectors = [f(*d.pick([B], [3], [1], [])) for _ in range(d.between(2, 3))]
    return d.pick(call("meshgrid", vectors), call("meshgrid", *vectors))


@drawn
def repeat_interleave(d):
    shape = d.shape()
    return call("repeat_interleave", f(*shape), d.between(1, 3), d.pick(None, d.axis(len(shape))))


@drawn
def diag(d):
    return call("diag", f(*d.several(d.between(1, 2), 3, 5)), d.between(-2, 2), d.pick(0, 1.5))


@drawn
def diagonal(d):
    shape = d.several(d.between(2, 4), 3, 4)
    first = d.between(0, len(shape) - 1)
    return call("diagonal", f(*shape), d.between(-2, 2), first, first - d.between(1, len(shape) - 1))


@drawn
def triu(d):
    return call("triu", f(B, *d.shape(1, 3)), d.between(-3, 3))


@drawn
def where(d):
    shape = [B, *d.shape(0, 2)]
    return call("where", f(*thinned(d, shape), dtype="bool"), f(*shape), d.pick(f(*thinned(d, shape)), 0.5))


@drawn
def nonzero(d):
    return call("nonzero", i(*d.shape(), low=-1, high=2), d.flag()).eagerly()


@drawn
def masked_select(d):
    shape = d.shape()
    return call("masked_select", f(*shape), f(*d.pick(shape, shape[-1:]), dtype="bool")).eagerly()


@drawn
def unique(d):
    shape = d.shape(1, 3)
    options = d.flag(), d.flag(), d.flag(), d.pick(None, d.axis(len(shape))), d.pick("int64", "int32")
    return call("unique", i(*shape, low=-1, high=2), *options).eagerly()


@drawn
def histogram(d):
    x, bounds = d.pick(f(B, 9, differentiate=False), i(B, 9)), d.pick((0, 0), (-1, 1), (-3, 7))
    weight = d.pick(None, f(B, 9, low=0.1, differentiate=False)) if x.dtype == "float32" else None
    return call("histogram", x, d.between(1, 9), *bounds, weight, d.flag()).full_width()


@drawn
def index_sample(d):
    return call("index_sample", f(B, 4), i(B, d.between(1, 6), low=0, high=4, dtype=d.pick("int32", "int64")))


@drawn
def take_along_axis(d):
    shape, broadcast = d.several(d.between(1, 3), 2, 4), d.flag()
    axis = d.axis(len(shape))
    sizes = [
        d.between(1, 5) if a == axis % len(shape) else d.pick(n, 1 if broadcast else n - 1) for a, n in enumerate(shape)
    ]
    return call("take_along_axis", f(*shape), i(*sizes, low=0, high=shape[axis]), axis, broadcast)


@drawn
def scatter(d):
    rest, overwrite = d.shape(0, 2), d.flag()
    index = distinct(d, 5) if overwrite else i(d.between(1, 6), low=0, high=5)
    return call("scatter", f(5, *rest), index, f(*index.shape, *rest), overwrite)


@drawn
def scatter_nd_add(d):
    shape = d.several(d.between(1, 3), 3, 4)
    depth, outer = d.between(1, len(shape)), [B, *d.shape(0, 1)]
    return call("scatter_nd_add", f(*shape), i(*outer, depth, low=0, high=3), f(*outer, *shape[depth:]))


@drawn
def put_along_axis(d):
    reduce, broadcast, rows = d.pick("assign", "add", "mul", "mean", "amin", "amax"), d.flag(), d.pick(1, 3)
    index = i(rows, 1 if reduce == "assign" else 3, low=0, high=4, dtype="int64")
    return call("put_along_axis", f(3, 4), index, f(*index.shape), -1, reduce, d.flag(), broadcast)


@drawn
def index_put(d):
    first = distinct(d, 4)
    index = d.pick((first,), (first, i(*first.shape, low=-3, high=3, dtype=first.dtype)))
    rest = [3, 2][len(index) - 1 :]
    return call("index_put", f(4, 3, 2), index, f(*d.pick([1], rest, [*first.shape, *rest])), d.flag())


@drawn
def argmax(d):
    shape = d.shape()
    return call("argmax", any_dtype(d, *shape), d.pick(None, d.axis(len(shape))), d.flag(), d.pick("int64", "int32"))


@drawn
def sort(d):
    shape = [B, *d.shape(0)]
    return call("sort", any_dtype(d, *shape), d.axis(len(shape)), d.flag())


@drawn
def argsort(d):
    shape = [B, *d.shape(0)]
    return call("argsort", d.pick(f(*shape, differentiate=False), i(*shape)), d.axis(len(shape)), d.flag(), True)


@drawn
def order_statistic(d):
    shape = d.shape(1, 3)
    x, axis = f(*shape), d.axis(len(shape))
    interpolation = d.pick("linear", "lower", "higher", "nearest", "midpoint")
    return d.pick(
        call("kthvalue", x, d.between(1, shape[axis]), axis, d.flag()),
        call("mode", i(*shape, low=0, high=3), axis, d.flag()),
        call(d.pick("median", "nanmedian"), x, d.pick(None, axis), d.flag(), d.pick("avg", "min")),
        call(
            "quantile",
            x,
            d.pick(0.3, [0.1, 0.9]),
            d.pick(None, axis, sorted(d.axes(len(shape)))),
            d.flag(),
            interpolation,
        ),
    )
