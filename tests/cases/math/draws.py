"""Random valid calls. The table keeps a few of each, and the sweep tries many."""

from tests.cases.dice import drawn
from tests.cases.table import BATCH, Input, array, call, int_array, op

inf = float("inf")


@drawn
def scale(dice):
    return call(
        "scale",
        dice.pick(array(BATCH, 3), int_array(BATCH, 3)),
        dice.pick(2, -1.5, 0.25),
        dice.pick(0, 1.5, -3),
        dice.flag(),
    )


@drawn
def matmul(dice):
    (m, k, n), flags = dice.several(3, 1, 4), (dice.flag(), dice.flag())
    x = dice.pick([], [BATCH], [BATCH, 1], [BATCH, 3]) + [m, k][:: -1 if flags[0] else 1]
    y = dice.pick([], [1], [1, 1]) + [k, n][:: -1 if flags[1] else 1]
    return call("matmul", array(*dice.pick(x, x, [k])), array(*dice.pick(y, y, [k])), *flags)


@drawn
def elementwise(dice):
    name = dice.pick("add", "sub", "mul", "div", "max", "min", "mod", "floordiv", "pow")
    shape, dtype = (
        [BATCH, *dice.shape(1, 3)],
        "int32" if name == "floordiv" else dice.pick("float32", "float32", "int32"),
    )
    start = dice.between(1, len(shape) - 1)
    axis, stop = dice.pick((-1, None), (start, dice.between(start + 1, len(shape))))
    short = [dice.pick(n, n, 1) for n in shape[start:stop]]
    # Paddle has no gradient for these.
    differentiate = name != "mod" and (axis == -1 or name not in ("max", "min", "pow"))
    x = Input(tuple(shape), dtype, 1 if name == "pow" else -9, 9, None, differentiate)
    y = Input(tuple(short), dtype, *dice.pick((1, 4), (1, 4) if name == "pow" else (-4, -1)), None, differentiate)
    return op(f"elementwise_{name}", {"X": x, "Y": y}, axis=axis)


@drawn
def reduction(dice):
    shape = dice.shape()
    dim = [axis - dice.flag() * len(shape) for axis in dice.axes(len(shape))]
    name = dice.pick("sum", "mean", "max", "min", "prod", "amax", "all", "any")
    x = (
        array(*shape, dtype="bool")
        if name in ("all", "any")
        else array(*shape, low=0.5)
        if name == "prod"
        else array(*shape)
    )
    return op(f"reduce_{name}", x, dim=dim, keep_dim=dice.flag(), reduce_all=dice.pick(False, False, True))


@drawn
def cumsum(dice):
    shape, flatten = [BATCH, *dice.shape(0, 3)], dice.flag()  # Paddle returns a lone element even if exclusive
    axis = -1 if flatten else dice.axis(len(shape))
    return op("cumsum", array(*shape), axis=axis, flatten=flatten, exclusive=dice.flag(), reverse=dice.flag())


def _numbers(dice, shape, low=-9, high=9):
    return Input(tuple(shape), dice.pick("float32", "float32", "int32", "int64"), low, high)


def _some_axes(dice, rank):
    return dice.pick(None, [], dice.axis(rank), dice.axes(rank)) if rank else None


@drawn
def function_of_one(dice):
    names = "abs acos asin atan ceil cos erf exp floor log log2 round rsqrt sign sin sqrt square tanh"
    name, shape = dice.pick(*names.split()), dice.shape(0, 3)
    if name in ("acos", "asin"):
        return call(name, array(*shape, low=-0.9, high=0.9))
    case = call(name, _numbers(dice, shape, 1 if name in ("log", "log2", "rsqrt", "sqrt") else -3, 3))
    return call(name, array(*shape, low=-99, high=99), dice.between(-1, 2)) if name == "round" else case


@drawn
def function_of_two(dice):
    name = dice.pick("add", "subtract", "multiply", "divide", "floor_divide", "remainder", "maximum", "minimum", "pow")
    shape = dice.shape(0, 3)
    other = [dice.pick(n, n, 1) for n in shape[dice.between(0, len(shape)) :]]
    first, second = (shape, other) if dice.flag() else (other, shape)
    x = _numbers(dice, first, 1 if name == "pow" else -9)
    y = Input(tuple(second), x.dtype, *dice.pick((1, 4), (-4, -1)))
    return call(name, x, dice.pick(y, 2, 0.5, 3.0) if name == "pow" else y)


@drawn
def comparison(dice):
    name = dice.pick("equal", "greater_than", "equal_all", "logical_and", "logical_or", "logical_not", "bitwise_not")
    x = Input(tuple(dice.shape(0, 3)), dice.pick("bool", "int32", "int64"), -1, 2)
    return (
        call(name, x) if name.endswith("not") else call(name, x, Input(x.shape[dice.between(0, 1) :], x.dtype, -1, 2))
    )


@drawn
def clip(dice):
    return call("clip", _numbers(dice, dice.shape(0, 3)), dice.pick(None, -2, -1.5), dice.pick(None, 3, 2.5))


@drawn
def add_n(dice):
    return call("add_n", [_numbers(dice, dice.shape(0, 3))] * dice.between(1, 4))


@drawn
def public_reduction(dice):
    name, shape = dice.pick("sum", "mean", "max", "min", "prod", "logsumexp", "cumsum"), dice.shape(0, 3)
    x = _numbers(dice, shape, *((1, 2) if name == "prod" else (-9, 9)))
    if name == "cumsum":
        return call(name, x, dice.pick(None, dice.axis(max(len(shape), 1))))
    return call(name, x, axis=_some_axes(dice, len(shape)), keepdim=dice.flag())


@drawn
def variance(dice):
    shape = dice.several(dice.between(1, 3), 2, 5)
    return call(dice.pick("var", "std"), array(*shape), _some_axes(dice, len(shape)), dice.flag(), dice.flag())


@drawn
def norm(dice):
    shape = dice.several(dice.between(2, 4), 2, 4)
    if dice.flag():
        axes = sorted(range(len(shape)), key=lambda _: dice.random())[:2]
        p = dice.pick(None, "fro", "nuc", 1, -1, 2, -2, inf, -inf)
        return call("norm", array(*shape), p, axes, dice.flag()).within(1e-4)
    p = dice.pick(None, "fro", 0, 1, 2, 3, 0.5, -1, inf, -inf)
    return call("norm", array(*shape, differentiate=p != 0), p, dice.pick(None, dice.axis(len(shape))), dice.flag())


@drawn
def product(dice):
    b, m, k, n = dice.several(4, 1, 4)
    x, y = array(b, m, k), array(b, k, n)
    equation = dice.pick("bij,bjk->bik", "bij,bjk", "...ij,...jk->...ki", "bij,ajk->ab", "bij,bjk->")
    return dice.pick(
        call("bmm", x, y), call("mm", x, dice.pick(y, array(k, n), array(k))), call("einsum", equation, x, y)
    )


@drawn
def factorisation(dice):
    n, batch = dice.between(1, 4), dice.shape(0, 2)
    mixed = [dice.random() for _ in range(n)]
    values = tuple(mixed[r] * mixed[c] + (r == c) * (1 + r) for r in range(n) for c in range(n))
    x = Input((*batch, n, n), values=values)
    return dice.pick(call("inverse", x), call("cholesky", x, dice.flag())).full_width().within(1e-4)


@drawn
def fourier(dice):
    name, shape = dice.pick("fft", "ifft", "rfft", "irfft", "hfft", "ihfft"), dice.several(dice.between(1, 4), 2, 5)
    x, axes = array(*shape, dtype="float32" if name in ("rfft", "ihfft") else "complex64"), dice.axes(len(shape))
    sizes = dice.pick(None, dice.several(len(axes), 2, 6))
    return call(f"fft.{name}n", x, sizes, axes, dice.pick("backward", "forward", "ortho")).full_width()


@drawn
def stft(dice):
    n_fft = dice.between(4, 9)
    length = dice.between(2, n_fft)
    options = (
        dice.pick(None, array(length)),
        dice.flag(),
        dice.pick("reflect", "constant"),
        dice.flag(),
        dice.pick(None, False),
    )
    return call("signal.stft", array(*dice.shape(0, 1), 20), n_fft, dice.pick(None, 3), length, *options).full_width()
