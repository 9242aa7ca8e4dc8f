"""`x.dim()` and `x.size(1)` become `x.ndim` and `x.shape[1]`."""

import libcst as cst

from jaxops._port import syntax
from jaxops._port.context import Context
from jaxops._port.methods import for_tensors, tensor_method
from jaxops._port.rules.protocol import Replacement

_ATTRIBUTES = {"dim": "ndim", "ndimension": "ndim", "element_size": "itemsize", "size": "shape"}


def size(context: Context, original: cst.Call, updated: cst.Call) -> Replacement:
    name = tensor_method(context, original, updated)
    if name not in _ATTRIBUTES or len(original.args) > (name == "size"):
        return None
    found = updated.func.with_changes(attr=cst.Name(_ATTRIBUTES[name]))
    return for_tensors(
        context, original, updated, lambda: syntax.subscript(found, updated.args[0].value) if updated.args else found
    )
