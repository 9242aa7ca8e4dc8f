"""In `mask * loss`, Paddle 2 casts the right tensor to the left one's dtype. Paddle 3 refuses, and JAX promotes."""

from typing import Any

import libcst as cst

from jaxops._port import kinds
from jaxops._port.context import Context, rule


def _cast(context: Context, left: Any, right: Any, updated: Any) -> Any:
    if not (context.is_tensor(left) and context.is_tensor(right)):
        return None
    first, second = context.types[left].dtypes, context.types[right].dtypes
    if (first == kinds.BOOL and not second & kinds.BOOL) or (first, second) == (kinds.INT, kinds.FLOAT):
        context.note(
            right, "Paddle 2 casts the right side to the left side's dtype: if that is not meant, remove the cast"
        )
        return context.call("jaxops.cast", updated, cst.SimpleString('"bool"' if first == kinds.BOOL else '"int64"'))
    if first == kinds.BOOL and second != kinds.BOOL:
        context.note(right, "Paddle 2 casts the right side to bool here, and JAX promotes the left side")
    return None


@rule(cst.BinaryOperation)
def arithmetic(context: Context, original: Any, updated: Any) -> Any:
    is_logic = isinstance(original.operator, cst.BitAnd | cst.BitOr | cst.BitXor)
    right = None if is_logic else _cast(context, original.left, original.right, updated.right)
    return right and updated.with_changes(right=right)


@rule(cst.AugAssign)
def augmented(context: Context, original: Any, updated: Any) -> Any:
    is_logic = isinstance(original.operator, cst.BitAndAssign | cst.BitOrAssign | cst.BitXorAssign)
    value = None if is_logic else _cast(context, original.target, original.value, updated.value)
    return value and updated.with_changes(value=value)


@rule(cst.Comparison)
def compared(context: Context, original: Any, updated: Any) -> Any:
    (before, *rest), now = original.comparisons, updated.comparisons[0]
    if rest or isinstance(before.operator, cst.Is | cst.IsNot | cst.In | cst.NotIn):
        return None
    if context.types[original.left].dtypes == kinds.BOOL:  # against zeros and ones, the cast changes nothing
        return None
    right = _cast(context, original.left, before.comparator, now.comparator)
    return right and updated.with_changes(comparisons=[now.with_changes(comparator=right)])
