"""A call of each public function, at its edges where it has any, and their refusals."""

from tests.cases.table import B, call, exactly, f, i, program, refused

nan, inf = float("nan"), float("inf")
x, row = f(B, 3), f(3)
positive, fraction = f(2, 3, low=0.2), f(2, 3, low=0.1, high=0.9)
constant = f(2, 3, differentiate=False)
truths, integers = f(2, 3, dtype="bool"), i(2, 3)
complexes = f(2, 3, dtype="complex64")
halves = exactly([-1.5, -0.5, 0, 0.5, 1, 2.5])
special = exactly([nan, inf, -inf, -0.0, 1], differentiate=False)
poles = exactly([0, -0.0, -1, -2, 1, 2, inf, -inf, nan], differentiate=False)
tied = exactly([[1, 3, 3], [1, 1, 2]])
dividends, divisors = exactly([7, -7, 7, -7], "int32"), exactly([2, 2, -2, -2], "int32")


def each(names, *args, **kwargs):
    return [call(name, *args, **kwargs) for name in names.split()]


flags, pairs = f(2, 3, dtype="bool"), f(2, 3, dtype="complex64")

CASES = [
    *each("asinh atan cos cosh erf expm1 sin sinh square tanh neg sinc deg2rad rad2deg i0 i0e i1 i1e", f(2, 3)),
    *each("sigmoid stanh negative", f(2, 3)),
    *each("acos asin atanh tan erfinv", fraction),
    *each("log10 log1p log2 reciprocal rsqrt lgamma gammaln digamma", positive),
    *each("exp log sqrt", i(B, 3, low=1, dtype="int64")),
    call("acosh", f(B, 3, low=1.2)),
    *(case.at_kink() for case in each("abs ceil floor round sign trunc frac", halves)),
    call("round", exactly([0.125, 2.675, -0.375]), 2).at_kink(),
    call("round", exactly([25, 35, 151]), -1).at_kink(),
    *each("isfinite isinf isnan isposinf isneginf signbit nan_to_num", special),
    *each("real imag conj angle sgn isreal", complexes),
    call("angle", special),
    *each("complex polar", x, x),
    call("logit", exactly([0, 0.3, 0.5, 2]), 0.1).at_kink(),
    call("polygamma", positive, 1).within(1e-4),
    call("multigammaln", f(B, 3, low=1.2), 3),
    *each("gammainc gammaincc", f(2, 3, low=0.2, differentiate=False), positive),
    *each("add subtract", x, row, alpha=2),
    *each("multiply atan2 logaddexp hypot dist kron", x, x),
    call("add", integers, exactly(1.5)).full_width(),
    call("ldexp", x, i(3)).full_width(),
    *each("divide floor_divide remainder mod floor_mod", dividends, divisors),
    call("divide", dividends, divisors, rounding_mode="trunc"),
    call("floor_divide", exactly([7, -7, 1]), exactly([2, 2, 0])).at_kink(),
    call("remainder", exactly([7, -7]), exactly([2, 2])),
    *(case.at_kink() for case in each("maximum minimum fmax fmin", exactly([1, nan, 2]), exactly([1, 1, nan]))),
    call("heaviside", exactly([nan, 0, 1, -1]), exactly([2, 3, 4, 5])).at_kink(),
    call("copysign", x, -1.0),
    call("nextafter", constant, constant).within(0),
    call("pow", exactly([7, 9], "int32"), 1.5),
    call("pow", exactly([0, 0, 2]), exactly([0, 2, 0])).at_kink(),
    call("lerp", x, row, 0.7),
    *each("gcd lcm bitwise_and bitwise_or bitwise_xor", integers, integers),
    *each("bitwise_not bitwise_invert", integers),
    *each("bitwise_left_shift bitwise_right_shift", exactly([-8, 8, -8], "int32"), exactly([33, 2, -1], "int32")),
    call("bitwise_right_shift", exactly([-8], "int32"), exactly([2], "int32"), False),
    *each(
        "not_equal less less_than less_equal greater_than greater_equal", i(B, 9, low=0, high=2), i(9, low=0, high=2)
    ),
    call("equal", exactly([1, 2], "int32"), 1.5),
    *each("logical_and logical_or logical_xor", truths, truths),
    call("logical_not", halves),
    call("equal_all", i(2), i(3)),
    *each("isclose allclose", special, special, equal_nan=True),
    call("scale", f(B, 3), exactly([1.5], differentiate=False), 1.0),
    call("increment", f(1, differentiate=False), 2.0),
    call("clip", special, 0),
    call("clip", integers, 1.5, 3.5),
    call("add_n", [x, x]),
    call("sum", truths, 1),
    call("sum", exactly([200, 200], "uint8")),
    call("sum", exactly([1.5, 1.5], differentiate=False), dtype="int32"),
    *each("mean prod logsumexp", f(0)),
    call("mean", exactly([[1, 2], [-1, -2]], "int32"), 1),
    call("prod", integers, 1),
    *(case.at_kink() for case in each("max min amax amin", tied, 1)),
    call("max", special),
    *each("all any count_nonzero", i(B, 3, low=0, high=3), 1),
    *each("var std", x, 1),
    *each("nansum nanmean", exactly([[1, nan], [2, 3]]), 1),
    call("reduce_as", x, f(3, differentiate=False)),
    *each("cumsum logcumsumexp", x, 1),
    call("cumprod", exactly([2, 0, 3]), 0),
    *each("cummax cummin", exactly([2, 3, 3, 2, nan, 4, nan], differentiate=False)),
    call("diff", x, 2, prepend=f(B, 1)),
    *each("trapezoid cumulative_trapezoid", x, row),
    call("norm", exactly([[0, 0], [3, 4]]), axis=1).at_kink(),
    call("norm", exactly([[0, 0], [0, 0]]), "fro", [0, 1]).at_kink(),
    call("cdist", f(B, 2, 3), f(4, 3)),
    call("pdist", f(4, 2), 1.0).unexported(),  # its export selects by a mask
    *each("dot vecdot inner outer", x, x),
    call("cross", f(2, 3), f(2, 3)),
    call("mm", x, f(3, 2)),
    call("mv", x, row),
    call("bmm", f(B, 2, 3), f(B, 3, 1)),
    call("addmm", f(2), x, f(3, 2), 0.5, 2.0),
    call("baddbmm", f(B, 1, 2), f(B, 1, 3), f(B, 3, 2), 0.5, 2.0),
    call("einsum", "...i,ji->j...", x, f(4, 3)),
    call("tensordot", f(2, 3, 4), f(4, 1, 2), [[2, 1], [0]]),
    call("trace", f(3, 4), 1),
    # Gradients of what the rows above call with integers, empty arrays or NaN
    *each("exp log sum mean prod logsumexp nan_to_num frexp", f(3, low=0.2)),
    *each("divide mod floor_mod", f(3), f(3, low=0.5)),
    call("floor_divide", f(3), f(3, low=0.5)),
    call("clip", x, -1.0, 0.5),
    call("increment", f(1), 2.0),
    call("renorm", x, 2.0, 1, 1.5),
    *each("cummax cummin", f(2, 5), 1),
    # Poles, and the ends of domains
    *(case.at_kink() for case in each("lgamma gammaln digamma", exactly([0, 1, 2, -0.5]))),
    *each("digamma sinc frexp erfinv", poles),
    *(call("polygamma", poles, n).within(1e-4) for n in range(4)),
    *(call("polygamma", exactly([-9.4, -12.2, -20.3, -100.25]), n).within(1e-4) for n in (1, 2)),
    call("sinc", exactly([0, 0.02, 0.04, 0.5])).within(1e-4),
    call("logit", exactly([0, 0.5, 1], differentiate=False), 0.7),
    call("logit", exactly([0, 1, 2, 0.5])).at_kink(),
    *each("gammainc gammaincc", *(exactly(v, differentiate=False) for v in ([0, 0, 1], [0, 2, 0]))),
    call("sgn", exactly([0, inf, nan, 1j], "complex64", differentiate=False)),
    # What Paddle's Python functions do before their op
    call("remainder", dividends, 2.5),
    call("scale", x, 4.0, act="relu6").unexported(),
    call("var", f(2, 0), 1, correction=-1).unexported(),
    call("vecdot", x, row, [0, 1]),
    call("multigammaln", f(3, low=1.2), 2.0),
    call("diff", x, 1.0),
    call("cumsum", x, 1.0).unexported(),
    call("prod", x, i(0, dtype="int64")).eagerly().unexported(),
    call("einsum", "i->ii", row).unexported(),
    call("einsum", "...i,j->ij...ji", x, f(2)).unexported(),
    program("paddle._C_ops.var(x, [1], False, False, 0.0), paddle._C_ops.std(x, [], True, True, 1.0)", x),
    program("paddle._C_ops.nansum(x, [1], None, False)", exactly([[1, nan], [2, 3]])),
    program("paddle._C_ops.increment(x, 2.0)", f(1)),
    program("paddle._C_ops.stft(x, y, 4, 2, False, True)", f(2, 9), f(4)),
    program("paddle._C_ops.mean_all(x), paddle._C_ops.l1_norm(x), paddle._C_ops.squared_l2_norm(x)", x),
    program("paddle.nn.clip.clip_by_norm(x, 1.0), paddle._C_ops.norm(x, 1, 1e-10, False)[0]", x),
]


REFUSALS = [
    refused(call("scale", x, act="rleu"), ValueError, "`act`", "rleu"),
    refused(call("scale", x, act="matmul"), ValueError, "`act`", "matmul"),
    refused(call("einsum", "i->jj", row), ValueError, "`equation`", "i->jj"),
    refused(call("einsum", "i"), ValueError, "`operands`"),
    refused(call("diff", x, 1.5), TypeError, "`n`", "1.5"),
    refused(call("matmul", x, x), ValueError, "`y`", "(2, 3)"),
    refused(call("matmul", x, i(3, 2)), TypeError, "int32"),
    refused(call("matmul", f(2, 1, 1), f(3, 1, 1)), ValueError, "broadcast"),
    refused(call("add", x, f(4)), ValueError, "broadcast", "(4,)"),
    refused(call("add", x, "1"), TypeError, "`y`"),
    refused(call("add", i(3, dtype="int8"), 300), ValueError, "int8", "300"),
    refused(call("bitwise_and", x, x), TypeError, "float32"),
    refused(call("divide", x, x, rounding_mode="up"), ValueError, "`rounding_mode`"),
    refused(call("clip", x, row), TypeError, "`min`"),
    refused(call("add_n", [x, row]), ValueError, "(3,)"),
    refused(call("sum", x, 2), ValueError, "`axis`", "got 2"),
    refused(call("max", f(0, 3), 0), ValueError, "(0, 3)"),
    refused(call("var", x, unbiased=True, correction=2), ValueError, "`correction`"),
    refused(call("norm", x, 3, [0, 1]), ValueError, "`p`"),
    refused(call("cross", f(2, 2), f(2, 2)), ValueError, "3 elements"),
    *(refused(call(name, flags), TypeError, "numbers") for name in ("neg", "frac", "cummax", "cummin")),
    *(refused(call(name, flags, flags), TypeError, "numbers") for name in ("subtract", "dist", "kron", "cross")),
    *(refused(call(name, flags, 1), TypeError, "numbers") for name in ("cumprod", "signal.overlap_add")),
    *(refused(call(name, pairs), TypeError, "complex64") for name in ("ceil", "floor", "trunc")),
    *(refused(call(name, pairs, pairs), TypeError, "complex64") for name in ("floor_divide", "copysign")),
]
