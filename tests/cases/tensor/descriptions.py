"""Op descriptions for the registry. Paddle runs the very same description to record its answer."""

from tests.cases.table import B, exactly, f, i, op, refused

x = f(B, 3)
image = f(B, 4, 3, 3)
wide = f(B, 5, low=-8, high=8)
ids = exactly([2, 0, 2], "int32")
distinct = exactly([2, 0], "int32")
repeats = exactly([[3, 1, 1], [3, 1, 1], [0, 2, 2]], "int64")
fixed = f(B, 3, differentiate=False)
truths = f(B, 3, dtype="bool")

CASES = [
    op("assign", x),
    op("share_data", fixed),
    op("empty", {}, shape=[2, 0]),
    op("fill_any", i(B, 3), value=2.0),
    op("fill_diagonal", f(5, 2), value=1.5, offset=1, wrap=True),
    op("fill_diagonal_tensor", {"X": f(3, 4), "Y": f(3, differentiate=False)}, offset=1),
    op("is_empty", i(B, 3)),
    op("cast", exactly([-3, 260, 1e10], differentiate=False), in_dtype=5, out_dtype=20),
    op(
        "range", {name: exactly([v], differentiate=False) for name, v in (("Start", 0), ("End", 1), ("Step", 0.04))}
    ).eagerly(),
    op(
        "linspace",
        {"Start": exactly([0], "int32"), "Stop": exactly([7], "int32"), "Num": exactly([50], "int32")},
        dtype=2,
    ).eagerly(),
    op(
        "logspace",
        {name: exactly([v], "int32") for name, v in (("Start", 0), ("Stop", 3), ("Num", 5), ("Base", 2))},
        dtype=5,
    ).eagerly(),
    op("tril_indices", {}, rows=3, cols=4, offset=1),
    op("triu_indices", {}, row=3, col=2),
    op("reshape", fixed, shape=[0, 1, 3]),
    op("transpose", x, axis=[1, 0]),
    op("expand", x, expand_times=[1, 2]),
    op("reverse", x, axis=[1]),
    op("meshgrid", [f(B), f(3)]),
    op("crop_tensor", image, shape=[-1, 2, 1, 3], offsets=[0, 1, 2, 0]),
    op("diag_embed", {"Input": fixed}, offset=1),
    op("diagonal", {"Input": image}, offset=-1, axis1=1, axis2=3),
    op("multiplex", {"X": [f(2, 3), f(2, 3)], "Ids": exactly([[1], [0]], "int32")}),
    op("lookup_table_v2", {"Ids": i(B, 3, low=0, high=4, dtype="int64"), "W": f(4, 2)}, padding_idx=1),
    op("scatter", {"X": f(3, 2), "Ids": ids, "Updates": f(3, 2)}, overwrite=False),
    op("scatter", {"X": i(3, 2), "Ids": ids, "Updates": i(3, 2)}),
    op("scatter_nd_add", {"X": f(2, 3), "Index": i(B, 2, 1, low=0, high=2), "Updates": f(B, 2, 3)}),
    op("put_along_axis", {"Input": x, "Index": i(B, 2, low=0, high=3), "Value": f(B, 2)}, Axis=1, Reduce="add"),
    op("index_add", {"X": x, "Index": ids, "AddValue": x}, axis=1),
    op("index_put", {"x": f(3, 2), "indices": [distinct], "value": f(2)}),
    op("masked_select", {"X": x, "Mask": truths}).eagerly(),
    op("where_index", {"Condition": truths}).eagerly(),
    op(
        "unique", repeats, return_index=True, return_inverse=True, return_counts=True, axis=[0], is_sorted=True
    ).eagerly(),
    op("unique_consecutive", repeats, return_inverse=True, return_counts=True, dtype=2).eagerly(),
    op("bincount", ids, minlength=5).eagerly(),
    op("histogram", i(B, 3), bins=4, min=-5.0, max=5.0),
    op("searchsorted", {"SortedSequence": exactly([-3, 0, 4], "int32"), "Values": i(B, 3)}, out_int32=True),
    op("kthvalue", x, k=2, keepdim=True),
    op("mode", repeats, axis=0),
    op("median", {"x": fixed}, axis=[1], mode="min"),
    op("top_k", x, k=2),
    op("gather_tree", {"Ids": i(3, B, 2), "Parents": i(3, B, 2, low=0, high=2)}),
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
    op("cast", wide, in_dtype=5, out_dtype=2),
    op("cast", i(B, 3), in_dtype=2, out_dtype=0),
    op("roll", {"X": x, "ShiftsTensor": exactly([2], "int64")}, shifts=[1], axis=[1]),
    op("unsqueeze2", x, axes=[1, 0]),
    op("stack", [x, x], axis=1),
    op("as_complex", f(B, 2)).full_width(),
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
    op(
        "set_value", {"Input": image, "ValueTensor": f(3)}, axes=[1], starts=[1], ends=[2], steps=[1], decrease_axes=[1]
    ),
]


REFUSALS = [
    refused(op("concat", [x, f(3, 1)], axis=1), ValueError, "`x[1]`", "(3, 1)"),
    refused(op("concat", [x, i(2, 3)]), TypeError, "int32"),
    refused(op("cast", x, out_dtype=99), ValueError, "`dtype`", "99"),
    refused(op("fill_constant", {}, dtype=3, str_value=str(2**40)), ValueError, "jax_enable_x64"),
]
