"""Rewrites a method call as far as it is known that the receiver is a tensor."""

import itertools
from collections.abc import Callable
from typing import Any

import libcst as cst

from jaxops._port import syntax
from jaxops._port.analysis.kinds import Kind
from jaxops._port.context import Context


def tensor_method(context: Context, original: cst.Call, updated: cst.Call) -> str:
    """The name of the method, if a tensor may be the receiver and no rule has replaced the call."""
    name = syntax.method_name(original)
    is_intact = name and syntax.method_name(updated) == name and original not in context.written
    return name if is_intact and context.includes_tensor(context.inference.receivers(original)) else ""


def for_tensors(context: Context, original: cst.Call, updated: cst.Call, converted: Callable[[], Any]) -> Any:
    """What `converted` gives, or a choice between that and the call as it is."""
    possible, receiver = context.inference.receivers(original), syntax.receiver(updated)
    if possible == Kind.TENSOR:
        return converted()
    if context.tree.is_statement(original):  # a tensor's method would have no effect
        return None
    if syntax.is_path(receiver) and not _has_choice(updated):
        return cst.IfExp(context.call("jaxops.is_tensor", receiver), converted(), syntax.bare(updated))
    method = syntax.method_name(original)
    if possible & ~Kind.ARRAYS:
        context.note(original, f"if `.{method}` is a tensor's here, call jaxops' function instead")
        return None
    context.note(original, f"`.{method}` is taken for a tensor's; if it is NumPy's, put the method back")
    return converted()


def for_tensors_by_name(
    context: Context, original: cst.Call, updated: cst.Call, converted: Callable[[Any], Any]
) -> Any:
    """As `for_tensors`, but a receiver that is computed gets a name, so that the choice is made with no note."""
    receiver = syntax.receiver(updated)
    is_undecided = context.inference.receivers(original) != Kind.TENSOR and not context.tree.is_statement(original)
    is_computed = not syntax.is_path(receiver) or _has_choice(receiver)
    if not (is_undecided and is_computed and _allows_walrus(context, original)) or any(map(_has_choice, updated.args)):
        return for_tensors(context, original, updated, lambda: converted(updated))
    name = context.unused_name("value")
    named = syntax.bare(updated).with_changes(func=updated.func.with_changes(value=cst.Name(name)))
    test = context.call("jaxops.is_tensor", cst.Arg(cst.NamedExpr(cst.Name(name), syntax.bare(receiver))))
    return cst.IfExp(test, converted(named), named)


def _has_choice(node: cst.CSTNode) -> bool:
    """If so it is not written twice, as nested choices would double at each level."""
    return any(isinstance(part, cst.IfExp) for part in syntax.walk(node))


def _allows_walrus(context: Context, node: cst.CSTNode) -> bool:
    outward = [node, *context.tree.ancestors(node)]
    is_iterated = any(isinstance(outer, cst.CompFor) and outer.iter is x for x, outer in itertools.pairwise(outward))
    return not (is_iterated or context.scope(node).is_class)


def detached(context: Context, original: cst.CSTNode, updated: cst.CSTNode) -> Any:
    """The value without a gradient. Only then does it have numbers under `jax.grad`."""
    is_done = isinstance(updated, cst.Call) and syntax.method_name(updated) in ("detach", "detach_all")
    if is_done or not context.types[original].may_have_gradient:
        return updated
    return context.call("jaxops.detach" if context.is_tensor(original) else "jaxops.detach_all", updated)
