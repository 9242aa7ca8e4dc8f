"""Random valid calls. The table keeps a few of each, and the sweep tries many."""

from tests.cases.dice import drawn
from tests.cases.table import B, Input, call, f, i, op

inf = float("inf")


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


def _numbers(d, shape, low=-9, high=9):
    return Input(tuple(shape), d.pick("float32", "float32", "int32", "int64"), low, high)


def _some_axes(d, rank):
    return d.pick(None, [], d.axis(rank), d.axes(rank)) if rank else None


@drawn
def function_of_one(d):
    names = "abs acos asin atan ceil cos erf exp floor log log2 round rsqrt sign sin sqrt square tanh"
    name, shape = d.pick(*names.split()), d.shape(0, 3)
    if name in ("acos", "asin"):
        return call(name, f(*shape, low=-0.9, high=0.9))
    case = call(name, _numbers(d, shape, 1 if name in ("log", "log2", "rsqrt", "sqrt") else -3, 3))
    return call(name, f(*shape, low=-99, high=99), d.between(-1, 2)) if name == "round" else case


@drawn
def function_of_two(d):
    name = d.pick("add", "subtract", "multiply", "divide", "floor_divide", "remainder", "maximum", "minimum", "pow")
    shape = d.shape(0, 3)
    other = [d.pick(n, n, 1) for n in shape[d.between(0, len(shape)) :]]
    first, second = (shape, other) if d.flag() else (other, shape)
    x = _numbers(d, first, 1 if name == "pow" else -9)
    y = Input(tuple(second), x.dtype, *d.pick((1, 4), (-4, -1)))
    return call(name, x, d.pick(y, 2, 0.5, 3.0) if name == "pow" else y)


@drawn
def comparison(d):
    name = d.pick("equal", "greater_than", "equal_all", "logical_and", "logical_or", "logical_not", "bitwise_not")
    x = Input(tuple(d.shape(0, 3)), d.pick("bool", "int32", "int64"), -1, 2)
    return call(name, x) if name.endswith("not") else call(name, x, Input(x.shape[d.between(0, 1) :], x.dtype, -1, 2))


@drawn
def clip(d):
    return call("clip", _numbers(d, d.shape(0, 3)), d.pick(None, -2, -1.5), d.pick(None, 3, 2.5))


@drawn
def add_n(d):
    return call("add_n", [_numbers(d, d.shape(0, 3))] * d.between(1, 4))


@drawn
def public_reduction(d):
    name, shape = d.pick("sum", "mean", "max", "min", "prod", "logsumexp", "cumsum"), d.shape(0, 3)
    x = _numbers(d, shape, *((1, 2) if name == "prod" else (-9, 9)))
    if name == "cumsum":
        return call(name, x, d.pick(None, d.axis(max(len(shape), 1))))
    return call(name, x, axis=_some_axes(d, len(shape)), keepdim=d.flag())


@drawn
def variance(d):
    shape = d.several(d.between(1, 3), 2, 5)
    return call(d.pick("var", "std"), f(*shape), _some_axes(d, len(shape)), d.flag(), d.flag())


@drawn
def norm(d):
    shape = d.several(d.between(2, 4), 2, 4)
    if d.flag():
        axes = sorted(range(len(shape)), key=lambda _: d.random())[:2]
        p = d.pick(None, "fro", "nuc", 1, -1, 2, -2, inf, -inf)
        return call("norm", f(*shape), p, axes, d.flag()).within(1e-4)
    p = d.pick(None, "fro", 0, 1, 2, 3, 0.5, -1, inf, -inf)
    return call("norm", f(*shape, differentiate=p != 0), p, d.pick(None, d.axis(len(shape))), d.flag())


@drawn
def product(d):
    b, m, k, n = d.several(4, 1, 4)
    x, y = f(b, m, k), f(b, k, n)
    equation = d.pick("bij,bjk->bik", "bij,bjk", "...ij,...jk->...ki", "bij,ajk->ab", "bij,bjk->")
    return d.pick(call("bmm", x, y), call("mm", x, d.pick(y, f(k, n), f(k))), call("einsum", equation, x, y))


@drawn
def factorisation(d):
    n, batch = d.between(1, 4), d.shape(0, 2)
    mixed = [d.random() for _ in range(n)]
    values = tuple(mixed[r] * mixed[c] + (r == c) * (1 + r) for r in range(n) for c in range(n))
    x = Input((*batch, n, n), values=values)
    return d.pick(call("inverse", x), call("cholesky", x, d.flag())).full_width().within(1e-4)


@drawn
def fourier(d):
    name, shape = d.pick("fft", "ifft", "rfft", "irfft", "hfft", "ihfft"), d.several(d.between(1, 4), 2, 5)
    x, axes = f(*shape, dtype="float32" if name in ("rfft", "ihfft") else "complex64"), d.axes(len(shape))
    sizes = d.pick(None, d.several(len(axes), 2, 6))
    return call(f"fft.{name}n", x, sizes, axes, d.pick("backward", "forward", "ortho")).full_width()


@drawn
def stft(d):
    n_fft = d.between(4, 9)
    length = d.between(2, n_fft)
    options = d.pick(None, f(length)), d.flag(), d.pick("reflect", "constant"), d.flag(), d.pick(None, False)
    return call("signal.stft", f(*d.shape(0, 1), 20), n_fft, d.pick(None, 3), length, *options).full_width()
