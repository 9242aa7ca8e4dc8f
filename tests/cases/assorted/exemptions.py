"""What Paddle's recordings cannot check."""

from tests.cases.table import array, call, int_array

_RANDOM = "binomial standard_gamma log_normal linalg.svd_lowrank linalg.pca_lowrank nn.class_center_sample"
_PYTHON = "finfo iinfo get_default_dtype is_tensor is_floating_point is_complex is_integer tolist broadcast_shapes"
UNRECORDED = {
    **dict.fromkeys(_RANDOM.split(), "its numbers are not Paddle's; in test_assorted"),
    **dict.fromkeys(_PYTHON.split(), "it gives Python's values; in test_names"),
    "op.range_v2": "only PIR has it; in a program",
}
UNCOMPARED = {
    "warprnnt.warprnntgrad": "scratch space for the grad op",
    "hierarchical_sigmoid.PreOut": "scratch space for the grad op",
    "hierarchical_sigmoid.W_Out": "for a parameter server",
}

EDGE_CASES = [
    call("binomial", int_array(2, 3, low=0), array(2, 3, low=0, high=1)),
    call("standard_gamma", array(2, 3, low=0)),
    call("log_normal", array(2, 3), array(2, 3, low=0)),
    call("linalg.svd_lowrank", array(2, 4, 3)),
    call("linalg.pca_lowrank", array(2, 4, 3), 2),
    call("nn.class_center_sample", int_array(3, low=0), 9, 4),
    *(call(name, array(2, 3)) for name in ("is_tensor", "is_floating_point", "is_complex", "is_integer")),
    call("tolist", array(2, 3)).eagerly(),
    call("broadcast_shapes", [1, 3], [3]),
]
EDGE_REJECTIONS = {
    "hsigmoid_loss: `(input|weight)` must": "Paddle checks no shapes, and reads outside the weight",
    "with_loss: `.*` must give at least": "some class has no score",
    "(margin_cross_entropy|flashmask_attention|sparse_attention): `": "the recorder's stand-in checks no shapes",
}
EDGE_DIFFERENCES = {
    r"^isin\(.*for Paddle's \(\)": "`isin` with a 0-d `test_x`",
    r"^nn.flash_attn_qkvpacked\(.* has shape \(\d, \d, 0,": "`flash_attn_qkvpacked` with no heads",
}
DOCSTRING_DIFFERENCES = {
    r"^isin\(.*assume_unique=True.*has values": "`isin` with `assume_unique`, of values that repeat",
    "unexpected keyword argument 'out'": "`out=`",
    "hsigmoid_loss: `label` must lie in": "`hsigmoid_loss` with a label of `num_classes` or more",
}
