"""What Paddle's recordings cannot check."""

from tests.cases.table import call, f, i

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
    call("binomial", i(2, 3, low=0), f(2, 3, low=0, high=1)),
    call("standard_gamma", f(2, 3, low=0)),
    call("log_normal", f(2, 3), f(2, 3, low=0)),
    call("linalg.svd_lowrank", f(2, 4, 3)),
    call("linalg.pca_lowrank", f(2, 4, 3), 2),
    call("nn.class_center_sample", i(3, low=0), 9, 4),
    *(call(name, f(2, 3)) for name in ("is_tensor", "is_floating_point", "is_complex", "is_integer", "tolist")),
    call("broadcast_shapes", [1, 3], [3]),
]
