"""`x.flatten(1)` becomes `jaxops.flatten(x, 1)`. A call that means the same on a JAX array stays."""

from typing import Any

import libcst as cst

from jaxops._port import library, syntax, tensors
from jaxops._port.analysis import kinds
from jaxops._port.analysis.kinds import Dtype, Kind
from jaxops._port.calls import LibraryCall, with_receiver
from jaxops._port.context import Context
from jaxops._port.methods import for_tensors, for_tensors_by_name, tensor_method
from jaxops._port.rules import arguments
from jaxops._port.rules.protocol import Replacement

_CAST_ALIKE = ("float32", "float16", "bfloat16", "bool")
_CAST_ALIKE_BUT_FOR_NAN = ("int32", "int64", "int", "float")
_UNLIKE_FOR_NARROW_INTEGERS = ("sum", "cumsum", "astype")


def method(context: Context, original: cst.Call, updated: cst.Call) -> Replacement:
    name = tensor_method(context, original, updated)
    if name in tensors.AUTOGRAD:
        context.note(original, f"a tensor's `.{name}` is for Paddle's autograd: use jax.grad")
    elif function := library.function("jaxops.cast") if name == "astype" else name and tensors.function_of(name):
        if name == "tolist" or _is_same_on_jax(context, name, original):
            return None
        return _as_function(context, function, original, updated)
    elif _is_unknown(context, name := syntax.method_name(original), original):
        context.note(original, f"a tensor's `.{name}` has no counterpart: write it with jaxops' functions")
    return None


def _as_function(context: Context, function: library.Function, original: cst.Call, updated: cst.Call) -> Any:
    name = syntax.method_name(original)

    def converted(now: cst.Call) -> Any:
        return arguments.ported(LibraryCall(context, original, name, function, with_receiver(original, now)), now, None)

    if name in _UNLIKE_FOR_NARROW_INTEGERS:
        return for_tensors_by_name(context, original, updated, converted)
    return for_tensors(context, original, updated, lambda: converted(updated))


def _is_unknown(context: Context, name: str, call: Any) -> bool:
    return bool(name) and context.is_tensor(syntax.receiver(call)) and not tensors.owners(name, False) & Kind.TENSOR


def _is_same_on_jax(context: Context, name: str, call: cst.Call) -> bool:
    """If the receiver may be NumPy's, it is enough that they agree on all but NaN."""
    is_sure = context.inference.receivers(call) == Kind.TENSOR
    given, keywords = syntax.positional(call), syntax.keywords(call)
    only = given[0] if len(given) == len(call.args) == 1 else None
    axis = keywords.get("axis", only) if len(call.args) == 1 else None
    has_axis_alone = not call.args or (axis is not None and syntax.elements(axis) != [])
    match name:
        case "flatten" | "squeeze":
            return not call.args
        case "all" | "any" | "argmax" | "argmin" | "argsort":
            return has_axis_alone and not (axis and is_sure and not context.types[axis].is_only(Kind.NUMBER))
        case "sum" | "cumsum":  # Paddle widens narrow integers for the second, and JAX for the first
            return has_axis_alone and not is_sure and not context.types[syntax.receiver(call)].dtypes & Dtype.INT
        case "prod":
            return has_axis_alone and not is_sure
        case "transpose":
            is_swap = [syntax.literal(x) for x in given] == [1, 0]
            return (only is not None and not context.is_tensor(only)) or (is_swap and not is_sure)
        case "reshape" if given and len(given) == len(call.args):
            sizes = syntax.elements(only) or given
            if not is_sure:
                return 0 not in map(syntax.literal, sizes)
            return all(_is_size(context.types[x]) for x in sizes)
        case "astype" if only is not None:
            dtype = str(context.imported(only) or context.builtin(only) or syntax.literal(only)).rpartition(".")[2]
            return dtype in _CAST_ALIKE or (not is_sure and dtype in _CAST_ALIKE_BUT_FOR_NAN)
    return False


def _is_size(given: kinds.Type) -> bool:
    return given.is_size and given.is_only(Kind.NUMBER | Kind.SEQUENCES) and given.dtypes != Dtype.FLOAT
