"""Rewrites a method call as far as it is known that the receiver is a tensor."""

from collections.abc import Callable
from typing import Any

import libcst as cst

from jaxops._port import kinds, syntax
from jaxops._port.context import Context


def tensor_method(context: Context, original: cst.Call, updated: cst.Call) -> str:
    """The name of the method, if a tensor may be the receiver and no rule has replaced the call."""
    name = syntax.method_name(original)
    is_intact = name and syntax.method_name(updated) == name and original not in context.written
    return name if is_intact and context.includes_tensor(context.inference.receivers(original)) else ""


def for_tensors(context: Context, original: Any, updated: Any, converted: Callable[[], Any]) -> Any:
    """What `converted` gives, or a choice between that and the call as it is."""
    possible, receiver = context.inference.receivers(original), updated.func.value
    if possible == kinds.TENSOR:
        return converted()
    if context.tree.is_statement(original):  # a tensor's method would have no effect
        return None
    if syntax.is_path(receiver) and not any(isinstance(node, cst.IfExp) for node in syntax.walk(updated)):
        return cst.IfExp(context.call("jaxops.is_tensor", receiver), converted(), syntax.bare(updated))
    method = syntax.method_name(original)
    if possible & ~kinds.ARRAYS:
        context.note(original, f"if `.{method}` is a tensor's here, call jaxops' function instead")
        return None
    context.note(original, f"`.{method}` is taken for a tensor's; if it is NumPy's, put the method back")
    return converted()


def detached(context: Context, original: Any, updated: Any) -> Any:
    """The value without a gradient. Only then does it have numbers under `jax.grad`."""
    is_done = isinstance(updated, cst.Call) and syntax.method_name(updated) in ("detach", "detach_all")
    if is_done or not context.types[original].may_have_gradient:
        return updated
    return context.call("jaxops.detach" if context.is_tensor(original) else "jaxops.detach_all", updated)
