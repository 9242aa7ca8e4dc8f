"""`x.stop_gradient = True` becomes `x = jaxops.detach(x)`. Setting it to False goes, as `jax.grad` decides that."""

from typing import Any

import libcst as cst

from jaxops._port import storing, syntax
from jaxops._port.context import Context
from jaxops._port.rules.protocol import Replacement

_STOPS_IF = {"stop_gradient": True, "requires_grad": False}


def flag(context: Context, original: cst.Assign, updated: Any) -> Replacement:
    flags = [x.target for x in original.targets]
    if not all(
        isinstance(x, cst.Attribute) and x.attr.value in _STOPS_IF and context.may_be_tensor(x.value) for x in flags
    ):
        return None
    if isinstance(original.value, cst.Attribute) and original.value.attr.value in _STOPS_IF:
        context.note(
            original, "a line that copied `stop_gradient` is left out: call jaxops.detach if it stopped a gradient"
        )
        return []
    results = [_set(context, old, now.target.value, updated.value) for old, now in zip(flags, updated.targets)]
    return None if None in results else [x for result in results for x in result or ()]


def _set(context: Context, flag: Any, tensor: cst.CSTNode, value: Any) -> list[cst.Assign] | None:
    given, stops_if = syntax.literal(value), _STOPS_IF[flag.attr.value]
    name, stopped = syntax.code(flag.value), context.memo["stopped", context.scope(flag.value)]
    if given is (not stops_if):
        if name in stopped:
            context.note(flag, f"`{name}` got its gradient back here: keep the array from before jaxops.detach")
        return []
    if not context.types[flag.value].may_have_gradient:
        return []
    stopped[name] = True
    result: Any = context.call("jaxops.detach", tensor)
    if given is not stops_if:
        result = cst.IfExp(syntax.atom(value), *((result, tensor) if stops_if else (tensor, result)))
    assignment = storing.replacing(context, flag.value, tensor, result, context.identity)
    return [assignment] if assignment else None
