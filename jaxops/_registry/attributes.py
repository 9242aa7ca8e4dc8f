"""Checks an op description's attributes, and upgrades old ones."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from jax import Array
from jax.core import Tracer
from jax.export import is_symbolic_dim

from jaxops._base.checks import choice, describe, type_error, value_error
from jaxops._base.schema import Attribute, Schema
from jaxops._registry.records import Record, suggestion
from jaxops.errors import ArgumentError

# Attributes that cannot change a result. Those of one op alone are in its declaration.
IGNORED = frozenset(
    """
    op_callstack op_device op_namescope op_role op_role_var with_quant_attr out_threshold name
    use_mkldnn use_onednn use_cudnn use_quantizer use_addto mkldnn_data_type onednn_data_type
    exhaustive_search workspace_size_MB force_cpu place_type is_test seed fix_seed infer_flags in_dtype
    is_sparse is_distributed remote_prefetch trainer_id slot epmap height_sections table_names
    x_data_format y_data_format fuse_alpha fuse_beta fuse_brelu_threshold force_fp32_output
    im2col_step quantization_type skip_quant bit_length activation_bits weight_bits
    """.split()  # noqa: SIM905
)
# Quantisation notes on every op the range that it saw in each output.
_CALIBRATION = re.compile(r"[A-Za-z]+\d+_(threshold|min|max)|out_(min|max)")

# Attributes of fused and quantised kernels. They change results, so only these idle values are accepted.
IDLE: dict[str, Any] = {"fuse_activation": "", "head_number": 1, "Scale_weights": (1.0,), "scale_y": (1.0,)}
IDLE |= dict.fromkeys(("Scale_in", "Scale_in_eltwise", "Scale_out", "Scale_x", "Scale_y", "scale_x", "scale_out"), 1.0)
IDLE |= dict.fromkeys(("fuse_relu", "fuse_brelu", "fuse_with_relu", "fuse_residual_connection"), False)
IDLE |= {"fuse_relu_before_depthwise_conv": False}
IDLE |= {f"fused_{kind}_{slot}": () for kind in ("reshape", "transpose") for slot in ("X", "Y", "Out")}


def upgraded(schema: Schema, attrs: Mapping[str, Any], version: int) -> dict[str, Any]:
    if not 0 <= version <= schema.version:
        rule = f"lie in [0, {schema.version}], the versions that this release of jaxops knows"
        raise value_error(schema.name, "version", rule, version)
    result = dict(attrs)
    for checkpoint in schema.checkpoints[version:]:
        for old, new in checkpoint.renamed:
            # Where several became one, a description holds them all, and the unused ones are empty.
            if old in result and (np.size(value := result.pop(old)) or new not in result):
                result[new] = value
    return result


def reject_anachronisms(schema: Schema, names: Iterable[str], version: int) -> None:
    for number, checkpoint in enumerate(schema.checkpoints[version:], version + 1):
        for name in set(names) & {*checkpoint.added, *(new for _, new in checkpoint.renamed)}:
            raise ArgumentError(f"{schema.name}: `{name}` came with version {number}, got version={version}")


def typed_value(record: Record, name: str, value: Any) -> Any:
    """The value in its declared type, or None for an attribute that has no effect."""
    schema, op = record.schema, record.schema.name
    if name in schema.attrs:
        return _typed(op, schema.attrs[name], value)
    if name in IGNORED or name in record.declaration.ignored or _CALIBRATION.fullmatch(str(name)):
        return None
    if name in IDLE:
        if not np.array_equal(np.ravel(value), np.ravel(IDLE[name])):
            rule = f"be {IDLE[name]!r}, as fused and quantised kernels are not supported"
            raise value_error(op, name, rule, describe(value))
        return None
    for number, checkpoint in enumerate(schema.checkpoints, 1):
        if new := dict(checkpoint.renamed).get(name):
            advice = f"rename it, or pass version={number - 1} to have the description upgraded"
            raise ArgumentError(f"{op}: attribute `{name}` became `{new}` in version {number}; {advice}")
    raise ArgumentError(f"{op}: unknown attribute {describe(name)}{suggestion(name, schema.attrs)}")


def _typed(op: str, attribute: Attribute, given: Any) -> Any:
    on_host = isinstance(given, np.ndarray | np.generic | Array) and not isinstance(given, Tracer)
    value = given.tolist() if on_host else given
    kind = attribute.type.removeprefix("list[").removesuffix("]")
    is_list = kind != attribute.type
    items = value if is_list and isinstance(value, list | tuple) else [value]
    items = [item.item() if isinstance(item, np.generic) else item for item in items]
    # Paddle's scalars may be any number, and the values of a constant booleans too.
    accepted = {"bool": (bool,), "int": (int,), "float": (float, int, complex, *[bool] * is_list), "str": (str,)}[kind]
    are_accepted = all(type(item) in accepted or (kind == "int" and is_symbolic_dim(item)) for item in items)
    if is_list != isinstance(value, list | tuple) or not are_accepted:
        raise type_error(op, attribute.name, f"be of type {attribute.type}", describe(given))
    if attribute.choices:
        choice(op, attribute.name, value, attribute.choices)
    return tuple(items) if is_list else items[0]
