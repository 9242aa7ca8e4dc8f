"""`x.long()`, `x.type_as(y)` and `x.to(...)` become `jaxops.cast`. A move to a device goes."""

from typing import Any

import libcst as cst

from jaxops._port import syntax, tensors
from jaxops._port.analysis.kinds import Dtype
from jaxops._port.context import Context
from jaxops._port.methods import for_tensors, tensor_method
from jaxops._port.rules.arguments import differences
from jaxops._port.rules.protocol import Replacement


def cast(context: Context, original: cst.Call, updated: cst.Call) -> Replacement:
    name = tensor_method(context, original, updated)
    if name in tensors.MOVES:
        dtypes = []
    elif name in tensors.CASTS and not original.args:
        dtypes = [cst.SimpleString(f'"{tensors.CASTS[name]}"')]
    elif name == "type_as" and len(original.args) == 1:
        dtypes = [syntax.attribute(updated.args[0].value, "dtype")]
    elif name == "to":
        found = [_dtype(context, old, now.value) for old, now in zip(original.args, updated.args)]
        if ... in found:
            context.note(original, "a tensor's `.to` is jaxops.cast for a dtype, and is left out for a device")
            return None
        dtypes = list(filter(None, found))
    else:
        return None

    def converted() -> Any:
        if any(differences.is_wide(x) for x in dtypes):
            context.note(original, differences.FLOAT64_NOTE)
        return context.call("jaxops.cast", syntax.receiver(updated), dtypes[0]) if dtypes else syntax.receiver(updated)

    return for_tensors(context, original, updated, converted)


def _dtype(context: Context, argument: cst.Arg, now: cst.BaseExpression) -> Any:
    """What an argument of `to` names: a dtype, None for a device, or `...` if that cannot be told."""
    value = argument.value
    word = argument.keyword.value if argument.keyword else syntax.code(value).rpartition(".")[2].lower()
    if argument.star:
        return ...
    if word.endswith("dtype") or context.inference.dtypes_named_by(value) != Dtype.ANY:
        return now
    if context.is_tensor(value):
        return syntax.attribute(now, "dtype")
    is_device = any(part in word for part in ("device", "place", "blocking", "cpu", "gpu", "cuda"))
    return None if is_device else ...
