"""Random valid calls. The table keeps a few of each, and the sweep tries many."""

from tests.cases.dice import drawn
from tests.cases.table import B, Input, call, f, i, op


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
