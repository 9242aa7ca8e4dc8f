"""Each op's rows of the case table, and more where a trait needs other calls. Those need no answer from Paddle."""

from collections import defaultdict

from jaxops._base.traits import SizedByValues
from jaxops._registry.records import RECORDS
from tests.cases import CASES
from tests.cases.table import array, exactly, int_array, op
from tests.cases.vision import paddle_2

IMAGE, CHANNELS, LIST = array(2, 4, 6, 5), array(4, low=0.5), [array(2, 3), array(2, 3), array(2, 3)]
CUT = {"axes": [3, 2], "starts": [0, 2], "ends": [4, 5]}
NORM = {"X": IMAGE} | dict.fromkeys(("Scale", "Bias", "Mean", "Variance"), CHANNELS)
CONVOLUTION = {"strides": [1, 1], "paddings": [1, 1], "padding_algorithm": "EXPLICIT", "dilations": [1, 1], "groups": 1}
FILTERED = {"Input": array(2, 6, 5, 4), "Filter": array(3, 4, 3, 3)}
PACKED = {"Filter": array(3, 3, 4, 3), "Rest": array(0)}
SEED, CHANCES = exactly([3], "int32"), array(6, 8, low=0.2, high=0.8)
TAG = exactly([1, 1], "int32")

_MORE = [
    op("expand_as_v2", {"X": array(3, 1), "Y": array(2, 3, 4)}),
    op("empty", {}, shape=[2, 3]),
    *(op("_capacity", IMAGE, axes=axes, is_scalar=len(axes) == 1) for axes in ([1], [2, 3])),
    *(op(name, NORM, use_global_stats=fixed) for name in ("batch_norm", "sync_batch_norm") for fixed in (True, False)),
    op("prelu", {"X": IMAGE, "Alpha": CHANNELS}, mode="channel"),
    op("prelu", {"X": IMAGE, "Alpha": array(1)}, mode="all"),
    op("slice", {"Input": IMAGE}, **CUT),
    op("strided_slice", {"Input": IMAGE}, **CUT, strides=[2, 1]),
    op("roll", IMAGE, shifts=[1, 2], axis=[3, 1]),
    op("reshape2", IMAGE, shape=[4, -1]),
    *(op("pad2d", x, paddings=[1, 0, 0, 2]) for x in (IMAGE, array(2, 3))),
    op("pad3d", array(2, 3, 4), paddings=[1, 0, 0, 2, 1, 1]),
    *(op("maxout", array(2, 4, 3, 6), groups=2, axis=axis) for axis in (1, 3)),
    op("squeeze2", array(1, 3), axes=[0]),
    op("mul", {"X": array(2, 3), "Y": array(6, 2)}, x_num_col_dims=-2),
    op("layer_norm", IMAGE, begin_norm_axis=0),
    op("trace", {"Input": array(2, 2)}),
    op("box_coder", {"PriorBox": array(2, 4), "TargetBox": array(2, 3, 4)}, code_type="decode_center_size", axis=1),
    op("linear_interp", array(2, 4, 6), out_w=9),
    op("trilinear_interp", array(2, 4, 3, 6, 5), out_d=2, out_h=4, out_w=7),
    *(op(name, IMAGE, out_h=4, out_w=3) for name in ("bicubic_interp", "interp_antialias")),
    op("linear_v2", {"input": array(2, 3), "weight": array(3, 4), "bias": array(4)}),
    op("linear_v2", {"input": array(3), "weight": array(3, 3), "bias": array(3)}),
    op("matmul", {"X": array(2, 3), "Y": array(3, 4)}),
    op("shape64", {"Input": IMAGE}),
    op("create_array", {}),
    op("write_to_array", {"X": array(2, 3), "Array": LIST, "I": exactly([1], "int64")}),
    op("read_from_array", {"X": LIST, "I": exactly([-1], "int64")}),
    op("slice_array", {"X": LIST}, starts=[1], ends=[3]),
    op("slice_array_dense", {"X": LIST}, starts=[1]),
    *(op(name, {"X": LIST}) for name in ("array_pop", "lod_array_length", "tensor_array_to_tensor")),
    *(op(name, {"Seed": SEED}, shape=[4, 9]) for name in ("uniform_random", "gaussian_random")),
    *(
        op(f"{name}_random_batch_size_like", {"Input": IMAGE, "Seed": SEED}, shape=[-1, 9])
        for name in ("uniform", "gaussian")
    ),
    op("randint", {"Seed": SEED}, shape=[20], high=9),
    op("randperm", {"Seed": SEED}, n=20),
    *(op(name, {"X": CHANCES, "Seed": SEED}) for name in ("bernoulli", "poisson", "exponential", "gumbel_softmax")),
    op("multinomial", {"X": CHANCES, "Seed": SEED}, num_samples=3),
    op("binomial", {"count": array(6, 8, low=5, high=9), "prob": CHANCES, "Seed": SEED}),
    op("standard_gamma", {"x": CHANCES, "Seed": SEED}),
    op("dirichlet", {"Alpha": CHANCES, "Seed": SEED}),
    op("top_p_sampling", {"x": array(20, 8, low=0.1, high=0.15), "ps": array(20, 1, low=0.8, high=0.9), "Seed": SEED}),
    op("flash_attn", dict.fromkeys("qkv", IMAGE) | {"Seed": SEED}, dropout=0.5),
    op("memory_efficient_attention", dict.fromkeys(("query", "key", "value"), IMAGE) | {"Seed": SEED}, dropout_p=0.5),
    op("_recast", IMAGE, was="float32", dtype="float16"),
    op("_stop_gradient", IMAGE),
    op("_new_tag", {"Count": int_array(), "Source": TAG}),
    op("_after_write", {"X": array(3), "Own": TAG, "Written": array(3), "Writer": exactly([2, 1], "int32")}),
    op("_overwritten", {"X": IMAGE, "New": IMAGE}),
    op("_constant", {}, shape=[2], dtype="int32", data="AQAAAAIAAAA="),
    *(op("_at_least_1d", x) for x in (array(), array(2, 3))),
    op("_model_conv2d", FILTERED, **CONVOLUTION),
    op("_packed_conv2d", FILTERED | PACKED, **CONVOLUTION, sizes=[6, 5], winograd=False, shape=[3, 4, 3, 3]),
    op("_stored", IMAGE),
]

ROWS = defaultdict(list)
for _case in (*_MORE, *CASES, *paddle_2.ONLY_HERE):
    if _case.description:
        ROWS[_case.description].append(_case.eagerly() if RECORDS[_case.description].trait(SizedByValues) else _case)
