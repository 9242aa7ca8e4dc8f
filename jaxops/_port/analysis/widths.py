"""Which tensors the file shows to hold integers of 8 or 16 bits. Their types say only that they are integers."""

import libcst as cst

from jaxops._port import syntax, tensors
from jaxops._port.analysis import kinds
from jaxops._port.analysis.bindings import Binding
from jaxops._port.analysis.kinds import Dtype
from jaxops._port.analysis.reaching import reached
from jaxops._port.context import Context

UINT8, INT8, INT16 = 1, 2, 4
_NAMED = {"uint8": UINT8, "int8": INT8, "int16": INT16}


def narrow_dtypes(context: Context, node: cst.CSTNode) -> int:
    """Those that the expression may have, as bits."""

    def step(binding: Binding) -> tuple[int, list[Binding]]:
        return _source(context, binding.value) if binding.value else (0, binding.merged)

    if not context.types[node].dtypes & Dtype.INT:
        return 0
    found, bindings = _source(context, node)
    return reached(bindings[0], step, context.memo["narrow dtypes"]) if bindings else found


def _source(context: Context, node: cst.CSTNode) -> tuple[int, list[Binding]]:
    """Follows first operands back, to a call that names a dtype or to a name."""
    while context.types[node].dtypes & Dtype.INT:
        match node:
            case cst.Name() if node in context.bindings.of:
                return 0, [context.bindings.of[node]]
            case cst.Call() if dtype := _named_dtype(context, node):
                return _NAMED.get(dtype, 0), []
            case cst.Call(args=[first, *_]) if context.imported(node.func):
                node = first.value
            case cst.Call(func=cst.Attribute(value=operand)) | cst.Subscript(value=operand):
                node = operand
            case cst.BinaryOperation(left=operand) | cst.AugAssign(target=operand):
                node = operand
            case _:
                break
    return 0, []


def _named_dtype(context: Context, call: cst.Call) -> str:
    given = (context.imported(x) or syntax.literal(x) for x in (call.func, *(argument.value for argument in call.args)))
    names = [tensors.CASTS.get(syntax.method_name(call), ""), *(str(x).rpartition(".")[2] for x in given)]
    return next((name for name in names if kinds.dtypes_named(name) != Dtype.ANY), "")
