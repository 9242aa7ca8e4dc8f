"""A call of each public function, at its edges where it has any, and their errors."""

from tests.cases.table import BATCH, array, call, exactly, int_array, invalid, program

nan, inf = float("nan"), float("inf")
x, row = array(BATCH, 3), array(3)
positive, fraction = array(2, 3, low=0.2), array(2, 3, low=0.1, high=0.9)
constant = array(2, 3, differentiate=False)
truths, integers = array(2, 3, dtype="bool"), int_array(2, 3)
complexes = array(2, 3, dtype="complex64")
halves = exactly([-1.5, -0.5, 0, 0.5, 1, 2.5])
special = exactly([nan, inf, -inf, -0.0, 1], differentiate=False)
poles = exactly([0, -0.0, -1, -2, 1, 2, inf, -inf, nan], differentiate=False)
tied = exactly([[1, 3, 3], [1, 1, 2]])
dividends, divisors = exactly([7, -7, 7, -7], "int32"), exactly([2, 2, -2, -2], "int32")


def each(names, *args, **kwargs):
    return [call(name, *args, **kwargs) for name in names.split()]


flags, pairs = array(2, 3, dtype="bool"), array(2, 3, dtype="complex64")

CASES = [
    *each("asinh atan cos cosh erf expm1 sin sinh square tanh neg sinc deg2rad rad2deg i0 i0e i1 i1e", array(2, 3)),
    *each("sigmoid stanh negative", array(2, 3)),
    *each("acos asin atanh tan erfinv", fraction),
    *each("log10 log1p log2 reciprocal rsqrt lgamma gammaln digamma", positive),
    *each("exp log sqrt", int_array(BATCH, 3, low=1, dtype="int64")),
    call("acosh", array(BATCH, 3, low=1.2)),
    *(case.at_kink() for case in each("abs ceil floor round sign trunc frac", halves)),
    call("round", exactly([0.125, 2.675, -0.375]), 2).at_kink(),
    call("round", exactly([25, 35, 151]), -1).at_kink(),
    *each("isfinite isinf isnan isposinf isneginf signbit nan_to_num", special),
    *each("real imag conj angle sgn isreal", complexes),
    call("angle", special),
    *each("complex polar", x, x),
    call("logit", exactly([0, 0.3, 0.5, 2]), 0.1).at_kink(),
    call("polygamma", positive, 1).within(1e-4),
    call("multigammaln", array(BATCH, 3, low=1.2), 3),
    *each("gammainc gammaincc", array(2, 3, low=0.2, differentiate=False), positive),
    *each("add subtract", x, row, alpha=2),
    *each("multiply atan2 logaddexp hypot dist kron", x, x),
    call("add", integers, exactly(1.5)).full_width(),
    call("ldexp", x, int_array(3)).full_width(),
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
        "not_equal less less_than less_equal greater_than greater_equal",
        int_array(BATCH, 9, low=0, high=2),
        int_array(9, low=0, high=2),
    ),
    call("equal", exactly([1, 2], "int32"), 1.5),
    *each("logical_and logical_or logical_xor", truths, truths),
    call("logical_not", halves),
    call("equal_all", int_array(2), int_array(3)),
    *each("isclose allclose", special, special, equal_nan=True),
    call("scale", array(BATCH, 3), exactly([1.5], differentiate=False), 1.0),
    call("increment", array(1, differentiate=False), 2.0),
    call("clip", special, 0),
    call("clip", integers, 1.5, 3.5),
    call("add_n", [x, x]),
    call("add_n", [array(1), array(differentiate=False), array(1)]),  # Paddle gives it a gradient of shape [1]
    call("sum", truths, 1),
    call("sum", exactly([200, 200], "uint8")),
    call("sum", exactly([1.5, 1.5], differentiate=False), dtype="int32"),
    *each("mean prod logsumexp", array(0)),
    call("mean", exactly([[1, 2], [-1, -2]], "int32"), 1),
    call("prod", integers, 1),
    *(case.at_kink() for case in each("max min amax amin", tied, 1)),
    call("max", special),
    *each("all any count_nonzero", int_array(BATCH, 3, low=0, high=3), 1),
    *each("var std", x, 1),
    *each("nansum nanmean", exactly([[1, nan], [2, 3]]), 1),
    call("reduce_as", x, array(3, differentiate=False)),
    *each("cumsum logcumsumexp", x, 1),
    call("cumprod", exactly([2, 0, 3]), 0),
    *each("cummax cummin", exactly([2, 3, 3, 2, nan, 4, nan], differentiate=False)),
    call("diff", x, 2, prepend=array(BATCH, 1)),
    *each("trapezoid cumulative_trapezoid", x, row),
    call("norm", exactly([[0, 0], [3, 4]]), axis=1).at_kink(),
    call("norm", exactly([[0, 0], [0, 0]]), "fro", [0, 1]).at_kink(),
    call("cdist", array(BATCH, 2, 3), array(4, 3)),
    call("pdist", array(4, 2), 1.0).unexported(),  # its export selects by a mask
    *each("dot vecdot inner outer", x, x),
    call("cross", array(2, 3), array(2, 3)),
    call("mm", x, array(3, 2)),
    call("mv", x, row),
    call("bmm", array(BATCH, 2, 3), array(BATCH, 3, 1)),
    call("addmm", array(2), x, array(3, 2), 0.5, 2.0),
    call("baddbmm", array(BATCH, 1, 2), array(BATCH, 1, 3), array(BATCH, 3, 2), 0.5, 2.0),
    call("einsum", "...i,ji->j...", x, array(4, 3)),
    call("tensordot", array(2, 3, 4), array(4, 1, 2), [[2, 1], [0]]),
    call("trace", array(3, 4), 1),
    # Gradients of what the rows above call with integers, empty arrays or NaN
    *each("exp log sum mean prod logsumexp nan_to_num frexp", array(3, low=0.2)),
    *each("divide mod floor_mod", array(3), array(3, low=0.5)),
    call("floor_divide", array(3), array(3, low=0.5)),
    call("clip", x, -1.0, 0.5),
    call("increment", array(1), 2.0),
    call("renorm", x, 2.0, 1, 1.5),
    *each("cummax cummin", array(2, 5), 1),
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
    call("var", array(2, 0), 1, correction=-1).unexported(),
    call("vecdot", x, row, [0, 1]),
    call("multigammaln", array(3, low=1.2), 2.0),
    call("diff", x, 1.0),
    call("cumsum", x, 1.0).unexported(),
    call("prod", x, int_array(0, dtype="int64")).eagerly().unexported(),
    call("einsum", "i->ii", row).unexported(),
    call("einsum", "...i,j->ij...ji", x, array(2)).unexported(),
    program("paddle._C_ops.var(x, [1], False, False, 0.0), paddle._C_ops.std(x, [], True, True, 1.0)", x),
    program("paddle._C_ops.nansum(x, [1], None, False)", exactly([[1, nan], [2, 3]])),
    program("paddle._C_ops.increment(x, 2.0)", array(1)),
    program("paddle._C_ops.stft(x, y, 4, 2, False, True)", array(2, 9), array(4)),
    program("paddle._C_ops.mean_all(x), paddle._C_ops.l1_norm(x), paddle._C_ops.squared_l2_norm(x)", x),
    program("paddle.nn.clip.clip_by_norm(x, 1.0), paddle._C_ops.norm(x, 1, 1e-10, False)[0]", x),
]


INVALID_CALLS = [
    invalid(call("scale", x, act="rleu"), ValueError, "`act`", "rleu"),
    invalid(call("scale", x, act="matmul"), ValueError, "`act`", "matmul"),
    invalid(call("einsum", "i->jj", row), ValueError, "`equation`", "i->jj"),
    invalid(call("einsum", "i"), ValueError, "`operands`"),
    invalid(call("diff", x, 1.5), TypeError, "`n`", "1.5"),
    invalid(call("matmul", x, x), ValueError, "`y`", "(2, 3)"),
    invalid(call("matmul", x, int_array(3, 2)), TypeError, "int32"),
    invalid(call("matmul", array(2, 1, 1), array(3, 1, 1)), ValueError, "broadcast"),
    invalid(call("add", x, array(4)), ValueError, "broadcast", "(4,)"),
    invalid(call("add", x, "1"), TypeError, "`y`"),
    invalid(call("add", int_array(3, dtype="int8"), 300), ValueError, "int8", "300"),
    invalid(call("bitwise_and", x, x), TypeError, "float32"),
    invalid(call("divide", x, x, rounding_mode="up"), ValueError, "`rounding_mode`"),
    invalid(call("clip", x, row), TypeError, "`min`"),
    invalid(call("add_n", [x, row]), ValueError, "(3,)"),
    invalid(call("add_n", [array(), row]), ValueError, "(3,)"),
    invalid(call("sum", x, 2), ValueError, "`axis`", "got 2"),
    invalid(call("max", array(0, 3), 0), ValueError, "(0, 3)"),
    invalid(call("var", x, unbiased=True, correction=2), ValueError, "`correction`"),
    invalid(call("norm", x, 3, [0, 1]), ValueError, "`p`"),
    invalid(call("cross", array(2, 2), array(2, 2)), ValueError, "3 elements"),
    *(invalid(call(name, flags), TypeError, "numbers") for name in ("neg", "frac", "cummax", "cummin")),
    *(invalid(call(name, flags, flags), TypeError, "numbers") for name in ("subtract", "dist", "kron", "cross")),
    *(invalid(call(name, flags, 1), TypeError, "numbers") for name in ("cumprod", "signal.overlap_add")),
    *(invalid(call(name, pairs), TypeError, "complex64") for name in ("ceil", "floor", "trunc")),
    *(invalid(call(name, pairs, pairs), TypeError, "complex64") for name in ("floor_divide", "copysign")),
]
