"""`x.add_(y)` becomes `x = jaxops.add(x, y)`."""

from typing import Any

import libcst as cst

from jaxops._port import library, storing, syntax, tensors
from jaxops._port.analysis.kinds import Dtype, Kind
from jaxops._port.calls import Argument, LibraryCall, arguments_of, with_receiver
from jaxops._port.context import Context
from jaxops._port.methods import tensor_method
from jaxops._port.rules import arguments
from jaxops._port.rules.protocol import Replacement

_NO_WALRUS = (cst.Lambda, cst.CompFor, cst.BaseComp)


def method(context: Context, original: cst.Call, updated: cst.Call) -> Replacement:
    name = tensor_method(context, original, updated)
    if tensors.DRAWS_IN_PLACE.fullmatch(name):
        context.note(
            original, f"`.{name}` draws in place: assign what jaxops' or jax.random's function gives for a `key`"
        )
        return None
    if function := tensors.in_place_function(name):
        call = LibraryCall(context, original, name[:-1], function, with_receiver(original, updated))
        target = _changed_argument(call)
        value = _in_own_dtype(call, target, arguments.ported(call, updated, context.name(function.path)))
        return _written(context, original, target.original, target.arg.value, value)
    if name not in tensors.OVERWRITES:
        return None
    if context.inference.receivers(original) != Kind.TENSOR or not (value := _overwritten(context, name, updated)):
        context.note(original, f"a tensor's `.{name}` changes it in place: assign the new array instead")
        return None
    return _written(context, original, syntax.receiver(original), syntax.receiver(updated), value)


def _changed_argument(call: LibraryCall) -> Argument:
    """That of the first parameter, but `where_` writes to its second."""
    parameter = "x" if call.function.name == "where" else next(iter(call.function.parameters))
    return call.bound.get(parameter, call.arguments[0])


def _in_own_dtype(call: LibraryCall, target: Argument, value: Any) -> Any:
    """In place, integers keep their dtype where the function would give a wider one."""
    bounds = [call.literal(name) for name in ("min", "max")]
    is_clipped_by_floats = call.function.name == "clip" and not all(isinstance(x, int | None) for x in bounds)
    may_widen = is_clipped_by_floats or (call.function.name == "cumsum" and call.literal("dtype") is None)
    if not may_widen or call.type(target).dtypes == Dtype.FLOAT:
        return value
    if syntax.is_path(target.arg.value):
        return call.context.call("jaxops.cast", value, syntax.attribute(target.arg.value, "dtype"))
    call.note(f"in place, `{call.function.name}` kept the dtype of integers: if these are integers, cast them back")
    return value


def _overwritten(context: Context, name: str, call: Any) -> Any:
    x, given = call.func.value, [arg.value for arg in call.args if not arg.star]
    if name == "zero_":
        return context.call("jaxops.zeros_like", x)
    if name == "fill_" and given:
        return context.call("jaxops.full_like", x, given[0])
    if not (given and syntax.is_path(x)):
        return None
    if name != "fill_diagonal_":
        return context.call("jaxops.to_tensor", given[0], syntax.attribute(x, "dtype"))
    sizes = context.python("min", syntax.attribute(x, "shape")), syntax.attribute(x, "ndim")
    diagonal = syntax.subscript(x, context.call("numpy.diag_indices", *sizes))
    is_plain = all(syntax.literal(setting) == 0 for setting in given[1:])  # no offset, and no wrapping
    return storing.indexed(context, diagonal, "set", given[0]) if is_plain else None


def function(context: Context, original: cst.Call, updated: cst.Call) -> Replacement:
    name, given = context.imported(original.func), arguments_of(original, updated)
    if not library.is_paddle(name) or not given or any(x.arg.star for x in given):
        return None
    found = library.function_for(name) or library.function_for(name.removesuffix("_"))
    if not found or (name.endswith("_") and found.has_keyword("key")):
        return None
    call = LibraryCall(context, original, name.rpartition(".")[2].removesuffix("_"), found, given)
    target = call.given("out") or call.given("output") or (given[1] if found.name == "assign" and given[1:] else None)
    if target and syntax.literal(target.original) is not None:
        call.arguments = [x for x in given if x is not target]
    elif name.endswith("_") or found.name == "increment":
        target = _changed_argument(call)
    else:
        return None
    value = arguments.ported(call, updated, context.name(found.path) if name.endswith("_") else updated.func)
    if name.endswith("_"):
        value = _in_own_dtype(call, target, value)
    return _written(context, original, target.original, target.arg.value, value)


def _written(context: Context, call: cst.Call, tensor: cst.CSTNode, now: cst.CSTNode, value: Any) -> Any:
    tensor, now = context.written[call] = context.written.get(tensor, (tensor, now))
    parent = context.parents[call]
    is_chained = isinstance(parent, cst.Attribute) and parent.attr.value.endswith("_") and context.tree.call_of(parent)
    if is_chained or context.tree.is_statement(call):
        return value
    if witness := context.memory.witness(tensor):
        context.note(call, storing.unseen_by(witness))
    if not isinstance(tensor, cst.Name):
        return value
    is_own = getattr(context.bindings.of.get(tensor), "scope", None) is context.scope(tensor)
    is_rebound = isinstance(parent, cst.Assign) and any(x.target.deep_equals(tensor) for x in parent.targets)
    if is_own and (is_rebound or isinstance(parent, cst.Return)):
        return value
    if any(isinstance(outer, _NO_WALRUS) for outer in context.tree.ancestors(call)):
        context.note(call, storing.unseen_by(f"`{tensor.value}`"))
        return value
    storing.declare(context, tensor)
    return cst.NamedExpr(cst.Name(tensor.value), value)


def statement(context: Context, original: cst.Expr, updated: cst.Expr) -> Replacement:
    if original.value not in context.written:
        return None
    return storing.replacing(context, *context.written[original.value], updated.value, context.memory)
