"""The version history of the ops that have one."""

from jaxops._base.schema import Checkpoint


def _added(*names: str) -> Checkpoint:
    return Checkpoint(f"added {', '.join(names)}", added=names)


def _renamed(new: str, *old: str) -> Checkpoint:
    return Checkpoint(f"{new} replaced {', '.join(old)}", renamed=tuple((name, new) for name in old))


_TYPED_VALUES = _renamed("values", "bool_values", "fp32_values", "fp64_values", "int32_values", "int64_values")
_NO_EFFECT = Checkpoint("changed an option that has no effect on results")

_HISTORIES = {
    "roll roll_grad": (_renamed("axis", "dims"), _added("ShiftsTensor")),
    "affine_grid": (_added("align_corners"),),
    "arg_max arg_min": (_added("flatten"),),
    "argsort": (_added("stable"),),
    "assign_value": (_TYPED_VALUES,),
    "clip": (_added("Min", "Max"),),
    "conv2d depthwise_conv2d matmul": (_NO_EFFECT,),
    "conv2d_transpose": (_added("output_padding"), _NO_EFFECT),
    "cumsum": (_added("flatten"),),
    "depthwise_conv2d_transpose": (_added("output_padding"),),
    "elementwise_add elementwise_sub elementwise_mul elementwise_div elementwise_pow": (_NO_EFFECT,),
    "elementwise_max elementwise_min elementwise_mod elementwise_floordiv": (_NO_EFFECT,),
    "equal not_equal less_than less_equal greater_than greater_equal": (_NO_EFFECT,),
    "expand_as_v2": (_added("Y"),),
    "fill_constant": (_added("ValueTensor"), _NO_EFFECT),
    "flip": (_renamed("axis", "dims"),),
    "gather": (_added("Axis"),),
    "grid_sampler": (_added("mode"),),
    "hard_shrink": (Checkpoint("corrected the result for a negative threshold"),),
    "instance_norm": (Checkpoint("made Scale and Bias optional"),),
    "leaky_relu": (Checkpoint("corrected the result for an alpha above 1"),),
    "linspace": (_added("dtype"),),
    "lookup_table_v2": (Checkpoint("accepted int32 ids"),),
    "max_pool2d_with_index": (_added("ceil_mode"),),
    "mish": (_NO_EFFECT,),
    "p_norm": (_added("asvector"),),
    "pixel_shuffle": (_added("data_format"),),
    "round": (_added("decimals"),),
    "set_value": (
        _added("StartsTensorList", "EndsTensorList", "StepsTensorList", "steps"),
        _added("decrease_axes"),
        _added("none_axes"),
        _TYPED_VALUES,
    ),
    "softplus": (_added("beta", "threshold"),),
    "thresholded_relu": (_added("value"),),
}

CHECKPOINTS = {name: history for names, history in _HISTORIES.items() for name in names.split()}
