"""Op descriptions for the registry. Paddle runs the very same description to record its answer."""

from tests.cases.table import B, exactly, f, i, op, refused

x = f(B, 3)
image = f(B, 4, 3, 3)
positive = f(B, 3, low=0.2)
truths = f(B, 3, dtype="bool")
ones = exactly([-1, -0.5, 0, 0.5, 1, 1.5, 2.5])
TIED = exactly([[1, 3, 3], [1, 1, 2]])
SMOOTH = "asinh atan cos cosh erf exp expm1 sin sinh square tanh celu elu selu logsigmoid mish sigmoid silu softsign"
SMOOTH += " stanh swish tanh_shrink softplus gelu softmax log_softmax mean assign share_data"
KINKED = "abs relu relu6 leaky_relu ceil floor round sign hard_shrink softshrink thresholded_relu brelu elu"
KINKED += " hard_sigmoid hard_swish trunc"

CASES = [
    *(op(name, x) for name in SMOOTH.split()),
    *(op(name, ones).at_kink() for name in KINKED.split()),
    *(op(name, positive) for name in ("log", "log10", "log1p", "log2", "reciprocal", "rsqrt", "sqrt")),
    *(op(name, f(B, 3, low=-0.9, high=0.9)) for name in ("acos", "asin", "atanh", "tan")),
    op("acosh", f(B, 3, low=1.2)),
    *(op(name, f(B, 3, dtype="complex64")) for name in ("real", "imag", "conj")),
    op("complex", {"X": x, "Y": f(3)}),
    *(
        op(f"{name}_v2", exactly([1, float("inf"), float("nan")], differentiate=False))
        for name in ("isfinite", "isinf", "isnan")
    ),
    op("pow", x, factor=3.0),
    op("pow", positive, factor=-0.5),
    op("increment", f(1, differentiate=False), step=2.0),
    op("clip", x, min=-1.0, max=0.5),
    op("clip", ones, min=-0.5, max=1.0).at_kink(),
    op("clip", {"X": i(B, 3), "Min": exactly([0], "int32")}, min=-1.0, max=4.0),
    op("scale", {"X": x, "ScaleTensor": f(1, differentiate=False)}, bias=1.0),
    op("sum", [x, x, x]),
    *(op(f"elementwise_{name}", {"X": image, "Y": f(4, low=1)}, axis=1) for name in ("add", "sub", "mul", "div")),
    *(op(f"elementwise_{name}", {"X": image, "Y": f(3)}) for name in ("max", "min")),
    op("elementwise_sub", {"X": f(4, 3), "Y": image}, axis=1),
    op("elementwise_pow", {"X": positive, "Y": x}),
    *(
        op(f"elementwise_{name}", {"X": i(B, 5), "Y": exactly([2, -2, 3, -3, 4], "int32")})
        for name in ("div", "floordiv", "mod")
    ),
    *(op(f"elementwise_{name}", {"X": TIED, "Y": exactly([1, 2, 3])}).at_kink() for name in ("max", "min")),
    *(
        op(name, {"X": i(B, 5, low=0, high=3), "Y": i(5, low=0, high=3)})
        for name in ("equal", "not_equal", "less_than", "less_equal", "greater_than", "greater_equal")
    ),
    *(op(f"logical_{name}", {"X": truths, "Y": truths}) for name in ("and", "or", "xor")),
    *(op(f"bitwise_{name}", {"X": i(B, 3), "Y": i(3)}) for name in ("and", "or", "xor")),
    op("logical_not", truths),
    op("bitwise_not", i(B, 3)),
    op("matmul_v2", {"X": x, "Y": f(4, 3)}, trans_y=True),
    op("matmul", {"X": x, "Y": f(4, 3)}, transpose_Y=True, alpha=0.5),
    op("mul", {"X": image, "Y": f(9, 2)}, x_num_col_dims=2),
    op("bmm", {"X": f(B, 2, 3), "Y": f(B, 3, 4)}),
    op("einsum", {"Operands": [f(B, 2, 3), f(4, 3)]}, equation="bij,kj->bki"),
    *(op(f"reduce_{name}", image, dim=[1, -1]) for name in ("sum", "mean", "prod")),
    *(op(f"reduce_{name}", TIED, dim=[1]).at_kink() for name in ("max", "min", "amax", "amin")),
    *(op(f"reduce_{name}", truths, dim=[1]) for name in ("all", "any")),
    op("reduce_sum", truths, dim=[]),
    op("reduce_sum", i(B, 3), dim=[1], out_dtype=5, in_dtype=2),
    op("logsumexp", image, axis=[1], keepdim=True),
    *(op("p_norm", x, porder=order, axis=1) for order in (2.0, 1.0, float("inf"))),
    op("frobenius_norm", image, dim=[1, -1], keep_dim=True),
    op("cumsum", x, axis=1, exclusive=True, reverse=True),
]


REFUSALS = [
    refused(op("elementwise_add", {"X": x, "Y": f(4)}), ValueError, "broadcast", "(4,)"),
    refused(op("elementwise_add", {"X": x, "Y": f(3)}, axis=2), ValueError, "`axis`", "got 2"),
    refused(op("reduce_sum", x, dim=[2]), ValueError, "`dim`", "got 2"),
    refused(op("clip", x, min=1.0, max=0.0), ValueError, "`max`"),
    refused(op("einsum", {"Operands": [x]}, equation="i->i"), ValueError, "`equation`"),
]
