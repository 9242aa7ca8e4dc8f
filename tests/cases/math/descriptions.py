"""Op descriptions for the registry. Paddle runs the very same description to record its answer."""

from tests.cases.table import BATCH, array, exactly, int_array, invalid, op

x = array(2, 3)
image = array(BATCH, 4, 3, 3)
positive = array(2, 3, low=0.2)
truths = array(2, 3, dtype="bool")
ones = exactly([-1, -0.5, 0, 0.5, 1, 1.5, 2.5])
TIED = exactly([[1, 3, 3], [1, 1, 2]])
SMOOTH = "asinh atan cos cosh erf exp expm1 sin sinh square tanh mean squared_l2_norm l1_norm"
KINKED = "abs ceil floor round sign trunc"
constant = array(2, 3, differentiate=False)
near_one = array(2, 3, low=0.1, high=0.9)

CASES = [
    *(op(name, x) for name in SMOOTH.split()),
    *(op(name, ones).at_kink() for name in KINKED.split()),
    *(op(name, positive) for name in ("log", "log10", "log1p", "log2", "reciprocal", "rsqrt", "sqrt")),
    *(op(name, array(2, 3, low=-0.9, high=0.9)) for name in ("acos", "asin", "atanh", "tan")),
    op("acosh", array(2, 3, low=1.2)),
    *(op(name, array(2, 3, dtype="complex64")) for name in ("real", "imag", "conj")),
    op("complex", {"X": x, "Y": array(3)}),
    *(
        op(f"{name}_v2", exactly([1, float("inf"), float("nan")], differentiate=False))
        for name in ("isfinite", "isinf", "isnan")
    ),
    op("pow", x, factor=3.0),
    op("pow", positive, factor=-0.5),
    op("increment", array(1, differentiate=False), step=2.0),
    op("clip", x, min=-1.0, max=0.5),
    op("clip", ones, min=-0.5, max=1.0).at_kink(),
    op("clip", {"X": int_array(BATCH, 3), "Min": exactly([0], "int32")}, min=-1.0, max=4.0),
    op("scale", {"X": x, "ScaleTensor": array(1, differentiate=False)}, bias=1.0),
    op("sum", [x, x, x]),
    *(op(f"elementwise_{name}", {"X": image, "Y": array(4, low=1)}, axis=1) for name in ("add", "sub", "mul", "div")),
    *(op(f"elementwise_{name}", {"X": image, "Y": array(3)}) for name in ("max", "min")),
    op("elementwise_sub", {"X": array(4, 3), "Y": image}, axis=1),
    op("elementwise_pow", {"X": positive, "Y": x}),
    *(
        op(f"elementwise_{name}", {"X": int_array(BATCH, 5), "Y": exactly([2, -2, 3, -3, 4], "int32")})
        for name in ("div", "floordiv", "mod")
    ),
    *(op(f"elementwise_{name}", {"X": TIED, "Y": exactly([1, 2, 3])}).at_kink() for name in ("max", "min")),
    *(
        op(name, {"X": int_array(BATCH, 5, low=0, high=3), "Y": int_array(5, low=0, high=3)})
        for name in ("equal", "not_equal", "less_than", "less_equal", "greater_than", "greater_equal")
    ),
    *(op(f"logical_{name}", {"X": truths, "Y": truths}) for name in ("and", "or", "xor")),
    *(op(f"bitwise_{name}", {"X": int_array(BATCH, 3), "Y": int_array(3)}) for name in ("and", "or", "xor")),
    op("logical_not", truths),
    op("bitwise_not", int_array(BATCH, 3)),
    op("matmul_v2", {"X": x, "Y": array(4, 3)}, trans_y=True),
    op("matmul", {"X": x, "Y": array(4, 3)}, transpose_Y=True, alpha=0.5),
    op("mul", {"X": image, "Y": array(9, 2)}, x_num_col_dims=2),
    op("bmm", {"X": array(BATCH, 2, 3), "Y": array(BATCH, 3, 4)}),
    op("einsum", {"Operands": [array(BATCH, 2, 3), array(4, 3)]}, equation="bij,kj->bki"),
    *(op(f"reduce_{name}", image, dim=[1, -1]) for name in ("sum", "mean", "prod")),
    *(op(f"reduce_{name}", TIED, dim=[1]).at_kink() for name in ("max", "min", "amax", "amin")),
    *(op(f"reduce_{name}", truths, dim=[1]) for name in ("all", "any")),
    op("reduce_sum", truths, dim=[]),
    op("reduce_sum", int_array(BATCH, 3), dim=[1], out_dtype=5, in_dtype=2),
    op("logsumexp", image, axis=[1], keepdim=True),
    *(op("p_norm", x, porder=order, axis=1) for order in (2.0, 1.0, float("inf"))),
    op("frobenius_norm", image, dim=[1, -1], keep_dim=True),
    op("cumsum", x, axis=1, exclusive=True, reverse=True),
    *(op(name, near_one) for name in ("erfinv", "lgamma", "digamma", "logit")),
    *(op(name, {"x": positive}) for name in ("gammaln", "i0", "i0e", "i1", "i1e")),
    op("polygamma", {"x": positive}, n=2).within(1e-4),
    op("gammaincc", {"x": array(2, 3, low=0.2, differentiate=False), "y": positive}),
    op("copysign", {"x": x, "y": array(3, differentiate=False)}),
    op("nextafter", {"x": constant, "y": constant}).within(0),
    *(op(f"bitwise_{name}_shift", {"x": int_array(BATCH, 3), "y": int_array(3, low=0)}) for name in ("left", "right")),
    *(op(f"elementwise_{name}", {"X": x, "Y": array(3)}) for name in ("fmax", "fmin", "heaviside")),
    op("atan2", {"X1": x, "X2": x}),
    op("angle", array(2, 3, dtype="complex64")),
    op("lerp", {"X": x, "Y": array(3), "Weight": array(1, differentiate=False)}),
    op("equal_all", {"X": int_array(BATCH, 3), "Y": int_array(BATCH, 3)}),
    op("isclose", {"Input": constant, "Other": constant}, rtol="0.5", atol="0.5"),
    op("allclose", {"Input": constant, "Other": constant, "Atol": exactly([4], "float64", differentiate=False)}),
    op("pow", exactly([7, 9, -2], "int32"), factor=1.5),
    op("pow", int_array(BATCH, 3), factor=3.0),
    op(
        "elementwise_pow",
        {"X": exactly([7, -2, 1, -1, -1, 3], "int32"), "Y": exactly([-1, 3, -3, -3, -2, 19], "int32")},
    ),
    op("scale", int_array(BATCH, 3, dtype="int64"), scale=2.5, bias=-1.5, bias_after_scale=False),
    op("reduce_mean", exactly([[1, 2], [-1, -2]], "int32"), dim=[1]),
    op("reduce_sum", int_array(BATCH, 3), dim=[1]),
    op("reduce_prod", int_array(3, dtype="int64"), dim=[0], keep_dim=True),
    op("reduce_as", {"x": image, "target": array(4, 1, 3, differentiate=False)}),
    op("cumsum", int_array(BATCH, 3), axis=1),
    op("cumprod", x, dim=1, exclusive=True, reverse=True),
    op("logcumsumexp", x, axis=1, reverse=True),
    *(
        op(name, {"x": exactly([[1, 3, 3, 1, 0]], differentiate=False)}, axis=1, dtype=2)
        for name in ("cummax", "cummin")
    ),
    op("dist", {"X": x, "Y": array(3)}, p=3.0),
    op("renorm", constant, p=2.0, axis=1, max_norm=1.5),
    op("clip_by_norm", constant, max_norm=1.0),
    *(op(name, {"x": constant}, axis=[1], unbiased=False, correction=0.5) for name in ("var", "std")),
    op("nansum", {"x": exactly([[1, float("nan")], [2, 3]], differentiate=False)}, axis=[1]),
    op("norm", x, axis=1),
    op("mv", {"X": x, "Vec": array(3)}),
    *(op(name, {"X": x, "Y": x}) for name in ("dot", "cross")),
    op("kron", {"X": x, "Y": array(2)}),
    op("addmm", {"Input": array(1, 2), "X": x, "Y": array(3, 2)}, Beta=0.5, Alpha=2.0),
    op("baddbmm", {"Input": array(BATCH, 1, 2), "X": array(BATCH, 1, 3), "Y": array(BATCH, 3, 2)}, Beta=0.5, Alpha=2.0),
    op("multi_dot", [array(2, 3), array(3, 4), array(4)]),
    op("trace", {"Input": image}, offset=1, axis1=-1, axis2=1),
]


INVALID_CALLS = [
    invalid(op("elementwise_add", {"X": x, "Y": array(4)}), ValueError, "broadcast", "(4,)"),
    invalid(op("elementwise_add", {"X": x, "Y": array(3)}, axis=2), ValueError, "`axis`", "got 2"),
    invalid(op("reduce_sum", x, dim=[2]), ValueError, "`dim`", "got 2"),
    invalid(op("clip", x, min=1.0, max=0.0), ValueError, "`max`"),
    invalid(op("einsum", {"Operands": [x]}, equation="i->i"), ValueError, "`equation`"),
]

ADDITIONS = {"elementwise_floordiv.toward_zero"}
