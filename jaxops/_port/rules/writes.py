"""`x[i] = v` becomes `x = jaxops.at(x)[i].set(v)`, which is right for a list or a NumPy array too."""

from typing import Any

import libcst as cst

from jaxops._port import storing, syntax
from jaxops._port.context import Context
from jaxops._port.rules import indexing
from jaxops._port.rules.protocol import Replacement


def _write(context: Context, original: cst.Subscript, target: cst.Subscript, value: Any) -> cst.Assign | None:
    return storing.replacing(
        context, original.value, target.value, storing.indexed(context, target, "set", value), context.memory
    )


def assigned(context: Context, original: cst.Assign, updated: cst.Assign) -> Replacement:
    before, now = syntax.statement_targets(original), syntax.statement_targets(updated)
    if before == [original.targets[0].target]:
        is_write = storing.writes_tensor(context, before[0], original.value)
        return _write(context, before[0], now[0], updated.value) if is_write else None
    first = next((n for n, x in enumerate(before) if storing.writes_tensor(context, x)), None)
    return None if first is None else _one_by_one(context, original, updated, list(zip(before, now))[first:])


def _one_by_one(context: Context, original: cst.Assign, updated: cst.Assign, pairs: list[tuple[Any, Any]]) -> list[Any]:
    """Several targets take their values from new names, in their order."""
    statements = []
    for n, (old, target) in enumerate(pairs):
        name = context.unused_name(f"value{n}")
        is_write = storing.writes_tensor(context, old)
        statements.append(
            (is_write and _write(context, old, target, cst.Name(name))) or syntax.assignment(target, cst.Name(name))
        )
    names = {target: cst.Name(context.unused_name(f"value{n}")) for n, (_, target) in enumerate(pairs)}
    return [
        updated.with_changes(targets=[x.with_changes(target=_renamed(x.target, names)) for x in updated.targets]),
        *statements,
    ]


def _renamed(target: cst.CSTNode, names: dict[Any, cst.Name]) -> Any:
    if isinstance(target, cst.Tuple | cst.List):
        return target.with_changes(elements=[x.with_changes(value=_renamed(x.value, names)) for x in target.elements])
    return names.get(target, target)


def _has_effect(context: Context, call: cst.Call) -> bool:
    takes_an_item = syntax.method_name(call) == "pop" or context.builtin(call.func) == "next"
    return takes_an_item or "random" in context.imported(call.func)


def augmented(context: Context, original: cst.AugAssign, updated: Any) -> Replacement:
    if not (
        isinstance(original.target, cst.Subscript) and storing.writes_tensor(context, original.target, original.value)
    ):
        return None
    calls = (x for index in original.target.slice for x in syntax.walk(index) if isinstance(x, cst.Call))
    if any(_has_effect(context, call) for call in calls):
        context.note(original.target, "the index is now computed twice: give it a name first")
    old = indexing.read(context, original.target, updated.target)
    return _write(context, original.target, updated.target, syntax.operation(updated.with_changes(target=old)))
