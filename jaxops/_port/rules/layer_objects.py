"""`nn.MaxPool2D(2)` becomes its function, with the settings bound. Containers of such layers become Python's."""

from typing import Any

import libcst as cst

from jaxops._port import layers, syntax
from jaxops._port.analysis import kinds
from jaxops._port.analysis.kinds import Kind
from jaxops._port.calls import Argument, LibraryCall, arguments_of
from jaxops._port.context import Context
from jaxops._port.rules import arguments
from jaxops._port.rules.protocol import Replacement


def made(context: Context, original: cst.Call, updated: cst.Call) -> Replacement:
    name = layers.class_name(context.imported(original.func))
    if not name or context.scope(original) in context.classes.with_parameters:
        return None
    if name in layers.CONTAINERS:
        if updated.args and isinstance(given := updated.args[0].value, cst.List | cst.ListComp) and "List" in name:
            return given
        return context.python(layers.CONTAINERS[name], *(x.value for x in updated.args))
    if name == "Identity":
        return cst.parse_expression("lambda x: x")
    if name == "Sequential":
        return _chain(context, original, updated)
    layer = layers.layer(name)
    call = layer and settings(context, name, layer, original, updated)
    return bound(call, layer, updated) if layer and call else None


def settings(
    context: Context, name: str, layer: layers.Layer, original: cst.Call, updated: cst.Call
) -> LibraryCall | None:
    """The constructor's arguments, each by its keyword."""
    if any(x.star == "*" for x in original.args):
        return None
    given = arguments_of(original, updated)
    extra = syntax.positional(original)[len(layer.order) :]
    if extra and not (len(extra) == 1 and isinstance(syntax.literal(extra[0]), str | None)):  # which is its name
        return None
    keywords = iter([*layer.order, "name"])
    named = [x if x.keyword or x.arg.star else x.named(next(keywords)) for x in given]
    return LibraryCall(context, original, name, layer.function, named, is_partial=True)


def bound(call: LibraryCall, layer: layers.Layer, updated: cst.Call) -> Any:
    for keyword, code in layer.defaults.items():
        if keyword not in call.bound:
            call.add(keyword, code)
    if layer.padded_axes and (pad := call.bound.get("pad")) and call.type(pad).kinds & Kind.NUMBER:
        count = cst.Integer(str(2 * layer.padded_axes))
        sides: Any = cst.BinaryOperation(syntax.listed([pad.arg.value]), cst.Multiply(), count)
        if call.type(pad).kinds & Kind.SEQUENCES:  # one number for all sides, or one for each
            sides = call.context.call("numpy.broadcast_to", pad.arg.value, count)
        call.replace(pad, Argument(pad.arg.with_changes(value=sides), None))
    result = arguments.ported(call, updated, call.context.name(layer.function.path))
    if not result.args or call.context.tree.call_of(call.node):
        return result if result.args else result.func
    return syntax.with_first_argument(result, result.func).with_changes(func=call.context.name("functools.partial"))


def _chain(context: Context, original: cst.Call, updated: cst.Call) -> Any:
    """Not if it is filled later, or by name."""
    is_named = any(context.types[x].is_only(Kind.SEQUENCES) for x in syntax.positional(original))
    if not original.args or is_named or syntax.keywords(original):
        return None
    step = cst.parse_expression("lambda x, layer: layer(x)")
    return context.call("functools.partial", context.name("functools.reduce"), step, syntax.listed(updated.args))


def called_at_once(context: Context, original: cst.Call, updated: cst.Call) -> Replacement:
    """`nn.L1Loss("sum")(a, b)` is one call."""
    if not isinstance(original.func, cst.Call):
        return None
    name = layers.class_name(context.imported(original.func.func))
    if (
        name
        and layers.layer(name)
        and isinstance(updated.func, cst.Call)
        and updated.func.func is not original.func.func
    ):
        given = [syntax.keyword(x.keyword.value, x.value) if x.keyword else x for x in updated.func.args]
        return syntax.with_arguments(updated, [*updated.args, *given]).with_changes(func=updated.func.func)
    return None


def member(context: Context, original: cst.Attribute, updated: cst.Attribute) -> Replacement:
    if context.types[original.value] != kinds.LAYER or context.scope(original) in context.classes.with_parameters:
        return None
    if original.attr.value == "forward":
        return updated.value
    context.note_if_kept(
        original, f"a layer without parameters is now a function, which has no `.{original.attr.value}`"
    )
    return None
