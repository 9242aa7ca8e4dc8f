"""Random valid calls. The table keeps a few of each, and the sweep tries many."""

from tests.cases.dice import drawn
from tests.cases.table import BATCH, array, call, exactly, int_array, op


def bounds(dice):
    shape = dice.several(dice.between(1, 3), 3, 6)
    axes = [axis + 1 for axis in dice.axes(len(shape))]
    starts = [dice.pick(0, dice.between(-8, 2), dice.between(-8, 8)) for _ in axes]
    return array(BATCH, *shape), axes, starts, [dice.pick(-1, 2**31 - 1, dice.between(-8, 8)) for _ in axes]


@drawn
def reshape(dice):
    shape = dice.shape(2)
    cut = dice.between(1, len(shape) - 1)
    target = [dice.pick(0, n) for n in shape[:cut]] + shape[cut:][::-1] + [1] * dice.flag()
    if dice.flag():
        target[dice.axis(len(target))] = -1
    return call("reshape", array(BATCH, *shape), [0, *target])


@drawn
def flatten(dice):
    shape = [BATCH, *dice.shape(0)]
    start, stop = sorted(dice.several(2, 0, len(shape) - 1))
    return call("flatten", array(*shape), start - dice.flag() * len(shape), stop - dice.flag() * len(shape))


@drawn
def squeeze(dice):
    shape = dice.several(dice.between(1, 4), 1, 2)
    return call("squeeze", array(*shape), dice.pick(None, dice.axis(len(shape)), dice.axes(len(shape))))


@drawn
def split(dice):
    sections = dice.several(dice.between(1, 3), 1, 3)
    x = array(BATCH, sum(sections) * 2, 3)
    return call("split", x, dice.pick(2, [*sections, -1], [-1, *sections], sections * 2), dice.pick(1, -2))


@drawn
def unstack(dice):
    shape = dice.shape()
    return call("unstack", array(*shape), dice.axis(len(shape)))


@drawn
def expand(dice):
    shape = dice.several(dice.between(0, 3), 1, 2)
    return call("expand", array(*shape), dice.shape(1, 2) + [dice.pick(-1, 3 if n == 1 else n) for n in shape])


@drawn
def slice(dice):
    return call("slice", *bounds(dice))


@drawn
def strided_slice(dice):
    x, axes, starts, ends = bounds(dice)
    strides = [dice.pick(1, 2, 3, -1, -2) for _ in axes]
    ordered = [pair if stride > 0 else pair[::-1] for *pair, stride in zip(starts, ends, strides)]
    return call("strided_slice", x, axes, *map(list, zip(*ordered)), strides)


@drawn
def gather(dice):
    shape = dice.shape()
    axis = dice.axis(len(shape))
    index = int_array(
        *dice.pick((), (3,), (6,)), low=-shape[axis] * dice.flag(), high=shape[axis], dtype=dice.pick("int32", "int64")
    )
    x = array(*shape, differentiate=not index.low)  # Paddle's gradient mishandles a negative index
    return call("index_select" if index.shape and not index.low and dice.flag() else "gather", x, index, axis)


@drawn
def gather_nd(dice):
    shape = dice.several(dice.between(1, 3), 3, 4)
    return call(
        "gather_nd",
        array(*shape),
        int_array(BATCH, *dice.shape(0, 1), dice.between(1, len(shape)), low=-3 * dice.flag(), high=3),
    )


@drawn
def topk(dice):
    shape = dice.shape()
    axis = dice.axis(len(shape))
    return call("topk", array(*shape), dice.between(1, shape[axis]), axis, dice.flag())


@drawn
def position(dice):
    shape = dice.shape()
    options = {"axis": dice.axis(len(shape)), "keepdims": dice.flag(), "flatten": dice.pick(False, False, True)}
    return op(
        dice.pick("arg_max", "arg_min"),
        dice.pick(array(*shape), int_array(*shape, low=0, high=3)),
        **options,
        dtype=dice.pick(2, 3),
    )


@drawn
def set_value(dice):
    axes = sorted(axis + 1 for axis in dice.axes(2))
    spans = [dice.pick((1, 2, 1), (-3, 9, 1), (0, -1, 2), (4, 0, -2)) for _ in axes]
    index = dict(zip(("starts", "ends", "steps"), map(list, zip(*spans))), axes=axes)
    index["decrease_axes"] = [axis for axis, span in zip(axes, spans) if span == (1, 2, 1) and dice.flag()]
    if dice.flag():
        return op("set_value", {"Input": array(BATCH, 5, 5, 3)}, values=[1.5], shape=[1], **index)
    return op(
        "set_value", {"Input": array(BATCH, 5, 5, 3), "ValueTensor": array(*dice.pick([3], [1], [1, 3]))}, **index
    )


def any_dtype(dice, *shape):
    return dice.pick(array(*shape), array(*shape), int_array(*shape), int_array(*shape, dtype="int64"))


def with_some_ones(dice, shape):
    """A shape that broadcasts to `shape`."""
    return [dice.pick(n, n, 1) for n in shape[dice.between(0, len(shape)) :]]


def distinct(dice, size):
    return exactly(dice.axes(size), dice.pick("int32", "int64"))


@drawn
def concat(dice):
    shape = dice.shape()
    axis = dice.axis(len(shape))
    parts = [
        [dice.between(0, 3) if a == axis % len(shape) else n for a, n in enumerate(shape)]
        for _ in range(dice.between(0, 2))
    ]
    return call("concat", [array(*part) for part in (*parts, shape)], axis)


@drawn
def to_tensor(dice):
    data = dice.pick(2, -1.5, True, [1, 2], [[0.5], [-2.5]], [True, False], [])
    return call("to_tensor", data, dice.pick(None, "float32", "int32", "int64", "bool"))


@drawn
def filled(dice):
    name, dtype = dice.pick("zeros", "ones", "full"), dice.pick(None, "int32", "int64", "bool", "float16")
    value = [dice.pick(3, -2.5, True)] * (name == "full")
    if dice.flag():
        return call(name, dice.several(dice.between(0, 3), 0, 3), *value, dtype)
    return call(f"{name}_like", any_dtype(dice, BATCH, *dice.shape(0, 2)), *value, dtype).full_width()


@drawn
def full(dice):
    return call("full", dice.shape(0), dice.pick(3, -2.5, False), dice.pick(None, "int64", "float32"))


@drawn
def cast(dice):
    x = dice.pick(
        array(BATCH, 3, low=-300, high=300, differentiate=False),
        int_array(BATCH, 3, low=-300, high=300),
        array(BATCH, 3, dtype="bool"),
    )
    return call("cast", x, dice.pick("bool", "uint8", "int8", "int16", "int32", "int64", "float32")).full_width()


@drawn
def arange(dice):
    step = dice.pick(1, 3, -2, 1 / dice.between(2, 40), -0.1)
    return call(
        "arange",
        dice.between(-3, 3),
        dice.pick(dice.between(-9, 9), 2.5),
        step,
        dice.pick(None, "float32", "int32" if abs(step) >= 1 else None),
    )


@drawn
def linspace(dice):
    return call(
        "linspace", dice.pick(0, -7, 0.3), dice.between(-30, 99), dice.between(1, 60), dice.pick(None, "int32", "int64")
    )


@drawn
def eye(dice):
    return call("eye", dice.between(0, 4), dice.pick(None, dice.between(1, 4)), dice.pick(None, "int64"))


@drawn
def transpose(dice):
    shape = dice.shape()
    return call("transpose", array(*shape), sorted(range(len(shape)), key=lambda _: dice.random()))


@drawn
def flip(dice):
    shape = [BATCH, *dice.shape(0)]
    return call("flip", array(*shape), dice.pick(dice.axis(len(shape)), dice.axes(len(shape))))


@drawn
def unbind(dice):
    shape = dice.shape()
    return call("unbind", array(*shape), dice.axis(len(shape)))


@drawn
def tile(dice):
    return call("tile", array(BATCH, *dice.shape(0, 2)), dice.several(dice.between(1, 4), 1, 3))


@drawn
def expand_as(dice):
    shape = dice.shape()
    return call("expand_as", array(*with_some_ones(dice, shape)), array(*shape, differentiate=False))


@drawn
def meshgrid(dice):
    vectors = [array(*dice.pick([BATCH], [3], [1], [])) for _ in range(dice.between(2, 3))]
    return dice.pick(call("meshgrid", vectors), call("meshgrid", *vectors))


@drawn
def repeat_interleave(dice):
    shape = dice.shape()
    return call("repeat_interleave", array(*shape), dice.between(1, 3), dice.pick(None, dice.axis(len(shape))))


@drawn
def diag(dice):
    return call("diag", array(*dice.several(dice.between(1, 2), 3, 5)), dice.between(-2, 2), dice.pick(0, 1.5))


@drawn
def diagonal(dice):
    shape = dice.several(dice.between(2, 4), 3, 4)
    first = dice.between(0, len(shape) - 1)
    return call("diagonal", array(*shape), dice.between(-2, 2), first, first - dice.between(1, len(shape) - 1))


@drawn
def triu(dice):
    return call("triu", array(BATCH, *dice.shape(1, 3)), dice.between(-3, 3))


@drawn
def where(dice):
    shape = [BATCH, *dice.shape(0, 2)]
    return call(
        "where",
        array(*with_some_ones(dice, shape), dtype="bool"),
        array(*shape),
        dice.pick(array(*with_some_ones(dice, shape)), 0.5),
    )


@drawn
def nonzero(dice):
    return call("nonzero", int_array(*dice.shape(), low=-1, high=2), dice.flag()).eagerly()


@drawn
def masked_select(dice):
    shape = dice.shape()
    return call("masked_select", array(*shape), array(*dice.pick(shape, shape[-1:]), dtype="bool")).eagerly()


@drawn
def unique(dice):
    shape = dice.shape(1, 3)
    options = dice.flag(), dice.flag(), dice.flag(), dice.pick(None, dice.axis(len(shape))), dice.pick("int64", "int32")
    return call("unique", int_array(*shape, low=-1, high=2), *options).eagerly()


@drawn
def histogram(dice):
    x, bounds = (
        dice.pick(array(BATCH, 9, differentiate=False), int_array(BATCH, 9)),
        dice.pick((0, 0), (-1, 1), (-3, 7)),
    )
    weight = dice.pick(None, array(BATCH, 9, low=0.1, differentiate=False)) if x.dtype == "float32" else None
    return call("histogram", x, dice.between(1, 9), *bounds, weight, dice.flag()).full_width()


@drawn
def index_sample(dice):
    return call(
        "index_sample",
        array(BATCH, 4),
        int_array(BATCH, dice.between(1, 6), low=0, high=4, dtype=dice.pick("int32", "int64")),
    )


@drawn
def take_along_axis(dice):
    shape, broadcast = dice.several(dice.between(1, 3), 2, 4), dice.flag()
    axis = dice.axis(len(shape))
    sizes = [
        dice.between(1, 5) if a == axis % len(shape) else dice.pick(n, 1 if broadcast else n - 1)
        for a, n in enumerate(shape)
    ]
    return call("take_along_axis", array(*shape), int_array(*sizes, low=0, high=shape[axis]), axis, broadcast)


@drawn
def scatter(dice):
    rest, overwrite = dice.shape(0, 2), dice.flag()
    index = distinct(dice, 5) if overwrite else int_array(dice.between(1, 6), low=0, high=5)
    return call("scatter", array(5, *rest), index, array(*index.shape, *rest), overwrite)


@drawn
def scatter_nd_add(dice):
    shape = dice.several(dice.between(1, 3), 3, 4)
    depth, outer = dice.between(1, len(shape)), [BATCH, *dice.shape(0, 1)]
    return call("scatter_nd_add", array(*shape), int_array(*outer, depth, low=0, high=3), array(*outer, *shape[depth:]))


@drawn
def put_along_axis(dice):
    reduce, broadcast, rows = dice.pick("assign", "add", "mul", "mean", "amin", "amax"), dice.flag(), dice.pick(1, 3)
    index = int_array(rows, 1 if reduce == "assign" else 3, low=0, high=4, dtype="int64")
    return call("put_along_axis", array(3, 4), index, array(*index.shape), -1, reduce, dice.flag(), broadcast)


@drawn
def index_put(dice):
    first = distinct(dice, 4)
    index = dice.pick((first,), (first, int_array(*first.shape, low=-3, high=3, dtype=first.dtype)))
    rest = [3, 2][len(index) - 1 :]
    return call("index_put", array(4, 3, 2), index, array(*dice.pick([1], rest, [*first.shape, *rest])), dice.flag())


@drawn
def argmax(dice):
    shape = dice.shape()
    return call(
        "argmax",
        any_dtype(dice, *shape),
        dice.pick(None, dice.axis(len(shape))),
        dice.flag(),
        dice.pick("int64", "int32"),
    )


@drawn
def sort(dice):
    shape = [BATCH, *dice.shape(0)]
    return call("sort", any_dtype(dice, *shape), dice.axis(len(shape)), dice.flag())


@drawn
def argsort(dice):
    shape = [BATCH, *dice.shape(0)]
    return call(
        "argsort",
        dice.pick(array(*shape, differentiate=False), int_array(*shape)),
        dice.axis(len(shape)),
        dice.flag(),
        True,
    )


@drawn
def order_statistic(dice):
    shape = dice.shape(1, 3)
    x, axis = array(*shape), dice.axis(len(shape))
    interpolation = dice.pick("linear", "lower", "higher", "nearest", "midpoint")
    return dice.pick(
        call("kthvalue", x, dice.between(1, shape[axis]), axis, dice.flag()),
        call("mode", int_array(*shape, low=0, high=3), axis, dice.flag()),
        call(dice.pick("median", "nanmedian"), x, dice.pick(None, axis), dice.flag(), dice.pick("avg", "min")),
        call(
            "quantile",
            x,
            dice.pick(0.3, [0.1, 0.9]),
            dice.pick(None, axis, sorted(dice.axes(len(shape)))),
            dice.flag(),
            interpolation,
        ),
    )
