"""With x64 off no array is int64. Unlike Paddle's, a JAX dtype equals its name, and that name is NumPy's."""

from typing import Any

import libcst as cst

from jaxops._port import syntax
from jaxops._port.context import Context
from jaxops._port.rules.protocol import Replacement


def compared(context: Context, original: cst.Comparison, updated: Any) -> Replacement:
    if len(original.comparisons) > 1 or not _is_dtype(context, original.left):
        return None
    before, now = original.comparisons[0], updated.comparisons[0]
    if isinstance(before.operator, cst.Is | cst.IsNot):
        return None
    named = syntax.elements(before.comparator) or [before.comparator]
    if any(isinstance(syntax.literal(x), str) for x in named):
        context.note(original, "a tensor's dtype equals its name in JAX, and never in Paddle")
    wide = [context.imported(x) in ("paddle.int64", "paddle.long") for x in named]
    if not any(wide) or "paddle.int32" in map(context.imported, named):
        return None
    context.note(original, "with JAX's x64 mode off, int32 counts as int64 here")

    def narrowed(node: cst.CSTNode) -> Any:
        return context.call("jax.dtypes.canonicalize_dtype", node)

    if named == [before.comparator]:
        return updated.with_changes(comparisons=[now.with_changes(comparator=narrowed(now.comparator))])
    parts = [
        x.with_changes(value=narrowed(x.value)) if is_wide else x for x, is_wide in zip(now.comparator.elements, wide)
    ]
    return updated.with_changes(comparisons=[now.with_changes(comparator=now.comparator.with_changes(elements=parts))])


def as_text(context: Context, original: cst.Attribute, updated: cst.Attribute) -> None:
    if not _is_dtype(context, original):
        return
    parent, call = context.parents[original], context.tree.call_taking(original)
    is_name = isinstance(parent, cst.Attribute) and parent.attr.value == "name"
    if is_name or (call and context.builtin(call.func) in ("str", "repr")):
        context.note(original, "as text, a tensor's dtype is now NumPy's name, such as `float32`")


def _is_dtype(context: Context, node: cst.CSTNode) -> bool:
    return isinstance(node, cst.Attribute) and node.attr.value == "dtype" and context.may_be_tensor(node.value)
