"""Indices that JAX rejects or reads differently: a list, a tensor for a number, and an integer apart from an array."""

from typing import Any

import libcst as cst

from jaxops._port import storing, syntax
from jaxops._port.analysis import kinds
from jaxops._port.analysis.kinds import Kind
from jaxops._port.context import Context
from jaxops._port.rules.host_values import as_number
from jaxops._port.rules.protocol import Replacement


def index(context: Context, original: cst.Subscript, updated: cst.Subscript) -> Replacement:
    outer = original
    while isinstance(parent := context.parents[outer], cst.Subscript) and parent.value is outer:
        outer = parent
    is_write = context.tree.is_target(outer) and context.may_be_tensor(original.value)
    return None if is_write else read(context, original, updated)


def read(context: Context, original: cst.Subscript, updated: cst.Subscript) -> Any:
    is_python = context.types[original.value].is_only(Kind.SEQUENCES | Kind.TEXT)
    parts = syntax.indices(original)
    new = [_with_numbers(context, old, now, is_python) for old, now in zip(parts, updated.slice)]
    result = updated if all(a is b for a, b in zip(new, updated.slice)) else updated.with_changes(slice=new)
    if not context.may_be_tensor(original.value):
        return result
    is_lone_list = len(parts) == 1 and isinstance(parts[0], cst.List)
    if is_lone_list and kinds.item_of(context.types[parts[0]]).is_only(Kind.NUMBER):
        array = context.call("numpy.array", syntax.indices(result)[0])
        return result.with_changes(slice=[cst.SubscriptElement(cst.Index(array))])
    lists = [x for x in parts if context.types[x].is_only(Kind.LIST)]
    needs_paddles = any(len(parts) == 1 or not isinstance(x, cst.List) for x in lists) or _moves_axes(context, parts)
    return storing.indexed(context, result, "get") if needs_paddles else result


def _with_numbers(context: Context, old: cst.BaseExpression | cst.Slice, now: Any, is_python: bool) -> Any:
    if isinstance(old, cst.Slice):
        bounds = {
            name: getattr(old, name) for name in ("lower", "upper", "step") if context.holds_values(getattr(old, name))
        }
        changes = {name: as_number(context, bound, getattr(now.slice, name)) for name, bound in bounds.items()}
    else:
        changes = {"value": as_number(context, old, now.slice.value)} if is_python and context.holds_values(old) else {}
    return now.with_changes(slice=now.slice.with_changes(**changes)) if changes else now


def _moves_axes(context: Context, parts: list[Any]) -> bool:
    """NumPy puts the array's axis of `x[0, :, array]` first, and Paddle leaves it in its place."""
    gaps = [n for n, x in enumerate(parts) if isinstance(x, cst.Slice | cst.Ellipsis) or syntax.literal(x) is None]
    others = {n: context.types[x].kinds for n, x in enumerate(parts) if n not in gaps}
    arrays = [n for n, possible in others.items() if possible & (Kind.ARRAYS | Kind.LIST) and gaps and gaps[0] < n]
    integers = [n for n, possible in others.items() if possible & Kind.NUMBER]
    return any(min(a, b) < gap < max(a, b) for a in arrays for b in integers for gap in gaps)
