"""A subclass of a layer without parameters, such as `nn.L1Loss`, holds that layer's function and settings instead."""

import inspect
from typing import Any

import libcst as cst

from jaxops._port import syntax
from jaxops._port.analysis.bindings import Scope
from jaxops._port.calls import LibraryCall
from jaxops._port.context import Context
from jaxops._port.rules import layer_objects
from jaxops._port.rules.protocol import Replacement


def _subclass_using(context: Context, member: Any, name: str) -> Scope | None:
    """The class, if `member` is `super().name` in one that is built on such a layer."""
    match member:
        case cst.Attribute(value=cst.Call(func=func)) if member.attr.value == name and context.builtin(func) == "super":
            owner = context.classes.owner_of(context.scope(member))
            return owner if owner and context.classes.inherited_layer(owner) else None
    return None


def _function(context: Context, node: cst.CSTNode, owner: Scope) -> Any:
    """Where the class keeps it."""
    instance = cst.Name(next(iter(context.scope(node).parameters)))
    return syntax.attribute(instance, "base_forward" if "forward" in owner.bindings else "forward")


def set_up(context: Context, original: cst.Expr, updated: Any) -> Replacement:
    node: Any = original.value
    owner = isinstance(node, cst.Call) and _subclass_using(context, node.func, "__init__")
    if not owner or not (layer := context.classes.inherited_layer(owner)):
        return None
    if not (call := layer_objects.settings(context, "", layer, node, updated.value)) or call.is_open:
        context.note(node, f"there is no base class now: give these settings to {layer.function.path}")
        return None
    members = {x.attr.value for x in syntax.walk(owner.node) if _is_on_self(context, x, owner)}
    function = _function(context, node, owner)
    stored = [
        syntax.assignment(syntax.attribute(function.value, name), value)
        for name in (*layer.order, "name")
        if name in members and (value := _setting(call, name))
    ]
    is_used = "forward" not in owner.bindings or any(
        _subclass_using(context, x, "forward") for x in syntax.walk(owner.node)
    )
    return stored + ([syntax.assignment(function, layer_objects.bound(call, layer, updated.value))] if is_used else [])


def _is_on_self(context: Context, node: cst.CSTNode, owner: Scope) -> bool:
    return isinstance(node, cst.Attribute) and context.types[node.value].instance_of is owner


def _setting(call: LibraryCall, name: str) -> Any:
    if given := call.given(name):
        return syntax.on_one_line(given.arg.value)
    default = call.literal(name)
    return None if default is inspect.Parameter.empty else cst.parse_expression(repr(default))


def inherited_forward(context: Context, original: cst.Attribute, updated: cst.Attribute) -> Replacement:
    owner = _subclass_using(context, original, "forward")
    return _function(context, original, owner) if owner else None
