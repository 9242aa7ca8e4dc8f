"""Turns a write into an assignment, as JAX's arrays never change."""

from typing import Any

import libcst as cst

from jaxops._port import syntax
from jaxops._port.analysis.kinds import Kind
from jaxops._port.analysis.sharing import Sharing
from jaxops._port.context import Context

_STORABLE = Kind.ARRAYS | Kind.NUMBER | Kind.SEQUENCES


def indexed(context: Context, node: cst.Subscript, method: str, *arguments: Any) -> cst.Call:
    """`jaxops.at(x)[i].method(...)`, for `x[i]`."""
    place = syntax.bare(node).with_changes(value=context.call("jaxops.at", node.value))
    return syntax.call(syntax.attribute(place, method), *arguments)


def writes_tensor(context: Context, target: cst.CSTNode, value: Any = None) -> bool:
    """Whether `target = value` may write into a tensor."""
    if not isinstance(target, cst.Subscript) or not context.may_be_tensor(target.value):
        return False
    is_key = any(context.types[index].is_only(Kind.TEXT) for index in syntax.indices(target))
    is_storable = context.types[value].kinds & _STORABLE
    return context.types[target.value].is_only(Kind.ARRAYS) or bool(is_storable and not is_key)


def replacing(
    context: Context, original: Any, target: Any, value: cst.BaseExpression, sharing: Sharing
) -> cst.Assign | None:
    """The assignment by which the tensor `target` becomes `value`. None, with a note, if there is none."""
    tensor, is_array = original, context.types[original].is_only(Kind.ARRAYS)
    while isinstance(target, cst.Subscript) and _is_immutable(context, original):
        if any(context.types[x].is_only(Kind.ARRAYS | Kind.LIST) for x in syntax.indices(original)):
            context.note(original, "Paddle writes to a copy if this index is an array, and then the write is lost")
        original, target, value = original.value, target.value, indexed(context, target, "set", value)
    subject = "" if is_array else f"if `{syntax.code(tensor)}` is a tensor, "
    is_doubtful_attribute = isinstance(target, cst.Attribute) and (not is_array or context.is_tensor(original.value))
    if is_doubtful_attribute or not isinstance(syntax.root(target), cst.Name):
        context.note(original, f"{subject}this changes it in place: assign the new array instead, as from jaxops.at")
        return None
    if isinstance(original, cst.Name) and original is syntax.root(tensor):
        declare(context, original)
    is_item = isinstance(tensor, cst.Subscript) and not context.types[tensor.value].is_only(Kind.ARRAYS)
    witness = sharing.witness(original) if isinstance(original, cst.Name) else ""
    if witness or is_item or not isinstance(original, cst.Name):
        context.note(original, subject + unseen_by(witness or "another name for it"))
    return syntax.assignment(syntax.bare(target), value)


def unseen_by(witness: str) -> str:
    return f"{witness} no longer sees this change: if it should, hand it the new array"


def declare(context: Context, name: cst.Name) -> None:
    """A name from outside the function needs `global` or `nonlocal`, now that it is assigned."""
    binding, scope = context.bindings.of.get(name), context.scope(name)
    if binding and binding.scope is not scope and name.value not in scope.declared:
        statement = cst.Nonlocal if binding.scope.parent else cst.Global
        context.declarations.setdefault(scope.node, {})[name.value] = statement


def _is_immutable(context: Context, item: cst.CSTNode) -> bool:
    return isinstance(item, cst.Subscript) and (
        writes_tensor(context, item) or context.types[item.value].kinds == Kind.TUPLE
    )
