"""Op descriptions for the registry. Paddle runs the very same description to record its answer."""

from tests.cases.table import B, Input, exactly, f, i, op, refused

x, image, wide, positive = f(B, 3), f(B, 4, 3, 3), f(B, 5, low=-8, high=8), f(B, 3, low=0.2)
truths, ones = f(B, 3, dtype="bool"), exactly([-1, -0.5, 0, 0.5, 1, 1.5, 2.5])
fixed = f(4, low=0.5, differentiate=False)
TIED = exactly([[1, 3, 3], [1, 1, 2]])
ON_EDGES = exactly([[[[-1, 1], [0, 0.5], [-0.75, 0.25], [-0.25, 0.75], [-1.25, 1.5], [3, -1.5]]]])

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
    op("leaky_relu", x, alpha=1.5),
    op("softplus", wide, beta=2.0, threshold=3.0),
    op("softmax", image, axis=1),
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
    op("argsort", x, axis=1, descending=True),
    *(op(name, x, axis=1) for name in ("arg_max", "arg_min")),
    op("fill_constant", {}, shape=[2, 3], value=1.5),
    op("fill_constant", {}, shape=[1], value=16777216.0, str_value="16777217", dtype=2),
    op("fill_constant", {}, shape=[], value=0.0, str_value="-inf"),
    op("fill_any_like", i(B, 3), value=2.0, dtype=2),
    op(
        "fill_constant_batch_size_like",
        {"Input": i(B, 3)},
        shape=[4, -1],
        output_dim_idx=1,
        value=1.0,
        dtype=2,
    ),
    op("assign_value", {}, shape=[2, 1], dtype=5, values=[1.5, -2.0]),
    op("eye", {}, num_rows=2, num_columns=3),
    op("one_hot_v2", i(B, 3, low=0, high=4), depth=4),
    op("shape", {"Input": i(B, 3)}),
    op("size", {"Input": i(B, 3)}),
    op("meshgrid", [f(B), f(3)]),
    op("cast", wide, in_dtype=5, out_dtype=2),
    op("cast", i(B, 3), in_dtype=2, out_dtype=0),
    op("roll", {"X": x, "ShiftsTensor": exactly([2], "int64")}, shifts=[1], axis=[1]),
    op("unsqueeze2", x, axes=[1, 0]),
    op("stack", [x, x], axis=1),
    op("as_complex", f(B, 2)),
    op("as_real", f(B, dtype="complex64")),
    op("reshape2", image, shape=[0, -1, 3]),
    op("flatten_contiguous_range", image, start_axis=1, stop_axis=2),
    op("flatten2", image, axis=2),
    op("squeeze2", f(B, 1, 3), axes=[1]),
    op("transpose2", image, axis=[0, 3, 1, 2]),
    op("concat", [x, f(B, 1)], axis=-1),
    op("split", image, sections=[1, -1], axis=1),
    op("unstack", x, axis=1, num=3),
    op("unbind", x, axis=1),
    op("expand_v2", f(B, 1), shape=[2, -1, 3]),
    op("expand_as_v2", f(1, 3), target_shape=[2, 3]),
    op("tile", x, repeat_times=[2, 1, 2]),
    op("broadcast_tensors", [f(B, 1), f(3)]),
    op("repeat_interleave", image, Repeats=2, dim=2),
    op("diag_v2", f(B), offset=1, padding_value=0.5),
    op("diag_v2", f(3), offset=-2),
    op("diag_v2", f(3, 4), offset=-1),
    op("flip", image, axis=[1, -1]),
    *(op("tril_triu", image, diagonal=d, lower=lower) for d, lower in ((-1, True), (1, False))),
    op(
        "slice",
        {"Input": image},
        axes=[1, 2],
        starts=[-1, 1],
        ends=[9, 3],
        decrease_axis=[1],
        infer_flags=[1, 1],
    ),
    op("strided_slice", {"Input": image}, axes=[1], starts=[3], ends=[0], strides=[-2], infer_flags=[1]),
    op("gather", {"X": x, "Index": exactly([2, 0], "int32")}, axis=1),
    op("gather_nd", {"X": f(3, 3), "Index": i(B, 2, low=0, high=3)}),
    op("index_select", {"X": x, "Index": exactly([2, 0], "int32")}, dim=1),
    op("take_along_axis", {"Input": x, "Index": i(B, 4, low=-3, high=3, dtype="int64")}, Axis=1),
    op("index_sample", {"X": x, "Index": i(B, 4, low=0, high=3)}),
    op("masked_fill", {"x": x, "mask": f(3, dtype="bool"), "value": f(1, differentiate=False)}),
    op("where", {"Condition": truths, "X": x, "Y": x}),
    op("top_k_v2", x, k=2, largest=False),
    op("conv2d", {"Input": image, "Filter": f(2, 4, 2, 2)}, padding_algorithm="SAME", strides=[2, 1]),
    op("depthwise_conv2d", {"Input": image, "Filter": f(4, 1, 3, 3)}, groups=4, paddings=[1, 1]),
    op("conv2d_transpose", {"Input": image, "Filter": f(4, 2, 3, 3)}, strides=[2, 2], output_padding=[1, 0]),
    op("unfold", image, kernel_sizes=[2, 2], strides=[1, 1], paddings=[1, 0, 0, 1], dilations=[1, 1]),
    *(op("pool2d", image, pooling_type=kind, ksize=[9, 9], global_pooling=True) for kind in ("max", "avg")),
    op("pool2d", image, pooling_type="max", ksize=[2, 2], adaptive=True),
    op("pool2d", image, pooling_type="avg", ksize=[2, 2], strides=[2, 2], ceil_mode=True),
    op("max_pool2d_with_index", image, ksize=[2, 2]),
    op(
        "unpool",
        {"X": f(B, 1, 1, 2), "Indices": Input((B, 1, 1, 2), "int32", values=(5, 2))},
        ksize=[2, 2],
        strides=[2, 2],
        unpooling_type="max",
        output_size=[2, 4],
    ),
    op("depthwise_conv2d_transpose", {"Input": image, "Filter": f(4, 1, 2, 2)}, strides=[2, 1], groups=4),
    op(
        "batch_norm",
        {"X": f(B, 4, 2, differentiate=False), "Scale": fixed, "Bias": fixed, "Mean": fixed, "Variance": fixed},
        is_test=True,
    ),
    op("cumsum", x, axis=1, exclusive=True, reverse=True),
    op(
        "set_value", {"Input": image, "ValueTensor": f(3)}, axes=[1], starts=[1], ends=[2], steps=[1], decrease_axes=[1]
    ),
    *(
        op(name, image, out_h=5, out_w=2, interp_method=name.partition("_")[0])
        for name in ("nearest_interp", "nearest_interp_v2", "bilinear_interp")
    ),
    op("layer_norm", {"X": image, "Scale": f(9), "Bias": f(9)}, begin_norm_axis=2),
    op("group_norm", {"X": image, "Scale": f(4), "Bias": f(4)}, groups=2),
    op("instance_norm", {"X": image, "Scale": f(4), "Bias": f(4)}),
    op("bilinear_interp_v2", image, scale=[2.0, 1.5], align_corners=False),
    op("bicubic_interp_v2", image, out_h=5, out_w=2, interp_method="bicubic", align_corners=False),
    op("pad", x, paddings=[0, 0, 2, 1], pad_value=1.0),
    op("pad3d", f(B, 1, 2, 3, 3), paddings=[1, 2, 0, 1, 1, 0], mode="reflect"),
    op("pixel_shuffle", image, upscale_factor=2),
    op("pixel_unshuffle", f(B, 2, 4, 6), downscale_factor=2),
    op("pixel_unshuffle", f(B, 3, 6, 2), downscale_factor=3, data_format="NHWC"),
    *(
        op("grid_sampler", {"X": f(1, 1, 5, 5), "Grid": ON_EDGES}, mode=mode, padding_mode=padding).at_kink()
        for mode in ("bilinear", "nearest")
        for padding in ("zeros", "border", "reflection")
    ),
    # Training starts from offsets of zero.
    op(
        "deformable_conv_v1",
        {"Input": image, "Offset": Input((B, 18, 3, 3), values=(0,)), "Filter": f(2, 4, 3, 3)},
        paddings=[1, 1],
        im2col_step=1,
    ).at_kink(),
    op("channel_shuffle", f(B, 6, 1, 2), groups=2),
    op("shuffle_channel", f(B, 6, 1, 2, differentiate=False), group=3),
    op("lookup_table_v2", {"Ids": i(B, 3, low=0, high=3, dtype="int64"), "W": f(3, 2)}, padding_idx=1),
    op("dropout", f(B, 3, differentiate=False), dropout_prob=0.25, is_test=True),
    op("prelu", {"X": image, "Alpha": f(1, 4, 3, 3)}, mode="element"),
]

REFUSALS = [
    refused(op("elementwise_add", {"X": x, "Y": f(4)}), ValueError, "broadcast", "(4,)"),
    refused(op("elementwise_add", {"X": x, "Y": f(3)}, axis=2), ValueError, "`axis`", "got 2"),
    refused(op("concat", [x, f(3, 1)], axis=1), ValueError, "`x[1]`", "(3, 1)"),
    refused(op("concat", [x, i(2, 3)]), TypeError, "int32"),
    refused(op("reduce_sum", x, dim=[2]), ValueError, "`dim`", "got 2"),
    refused(op("clip", x, min=1.0, max=0.0), ValueError, "`max`"),
    refused(op("einsum", {"Operands": [x]}, equation="i->i"), ValueError, "`equation`"),
    refused(op("cast", x, out_dtype=99), ValueError, "`dtype`", "99"),
    refused(op("fill_constant", {}, dtype=3, str_value=str(2**40)), ValueError, "jax_enable_x64"),
    refused(op("pool2d", image, ksize=[1, 1], pooling_type="lp"), ValueError, "`pooling_type`", "lp"),
    refused(op("conv2d", {"Input": image, "Filter": image}, fuse_relu=True), ValueError, "`fuse_relu`"),
    refused(op("grid_sampler", {"X": image, "Grid": f(B, 2, 2, 3)}), ValueError, "`Grid`", "(2, 2, 2, 3)"),
    refused(op("affine_grid", {"Theta": f(B, 3, 3)}, output_shape=[2, 1, 4, 4]), ValueError, "`Theta`", "2x3"),
    refused(op("affine_grid", {"Theta": f(B, 2, 3)}, output_shape=[2, 1, 4, 1]), ValueError, "at least 2"),
    refused(
        op("deformable_conv", {"Input": image, "Offset": image, "Filter": f(1, 4, 1, 1)}),
        ValueError,
        "`Offset`",
        "(2, 2, 3, 3)",
    ),
    refused(op("pixel_unshuffle", image, downscale_factor=2), ValueError, "`downscale_factor`", "(3, 3)"),
    refused(op("dropout", x), ValueError, "Seed"),
]
