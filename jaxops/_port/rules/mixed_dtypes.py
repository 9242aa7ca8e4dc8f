"""In `mask * loss`, Paddle 2 casts the right tensor to the left one's dtype. Paddle 3 rejects, and JAX promotes."""

from typing import Any

import libcst as cst

from jaxops._port import syntax
from jaxops._port.analysis import widths
from jaxops._port.analysis.kinds import Dtype, Kind
from jaxops._port.context import Context
from jaxops._port.rules.protocol import Replacement


def _cast(context: Context, left: cst.CSTNode, right: cst.CSTNode, updated: cst.CSTNode) -> Any:
    if not (context.is_tensor(left) and context.may_be_tensor(right)):
        return None
    first, second, is_sure = context.types[left].dtypes, context.types[right].dtypes, context.is_tensor(right)
    if is_sure and ((first == Dtype.BOOL and not second & Dtype.BOOL) or (first, second) == (Dtype.INT, Dtype.FLOAT)):
        context.note(
            right, "Paddle 2 casts the right side to the left side's dtype: if that is not meant, remove the cast"
        )
        return context.call("jaxops.cast", updated, cst.SimpleString('"bool"' if first == Dtype.BOOL else '"int64"'))
    if first == Dtype.BOOL and second != Dtype.BOOL:
        context.note(right, "Paddle 2 casts a tensor on the right to bool here, and JAX promotes the left side")
    elif first == Dtype.INT and second & Dtype.FLOAT and is_sure and context.holds_values(left):
        context.note(right, "if the right side holds floats, Paddle 2 truncates them here, and JAX does not")
    elif (narrow := widths.narrow_dtypes(context, left)) and narrow != widths.narrow_dtypes(context, right):
        context.note(right, "Paddle 2 casts a wider tensor on the right to 8 or 16 bits here, and JAX does not")
    return None


def _is_mask_with_integer(context: Context, mask: cst.CSTNode, number: cst.CSTNode) -> bool:
    is_integer = context.types[number].kinds == Kind.NUMBER and context.types[number].dtypes == Dtype.INT
    return context.is_tensor(mask) and context.types[mask].dtypes == Dtype.BOOL and is_integer


def _note_mask_with_integer(context: Context, node: cst.CSTNode, left: cst.CSTNode, right: cst.CSTNode) -> None:
    if _is_mask_with_integer(context, left, right) or _is_mask_with_integer(context, right, left):
        context.note(node, "beside an integer, a mask stays bool in Paddle 2, and becomes integers in JAX")


def arithmetic(context: Context, original: cst.BinaryOperation, updated: cst.BinaryOperation) -> Replacement:
    is_logic = isinstance(original.operator, cst.BitAnd | cst.BitOr | cst.BitXor)
    _note_mask_with_integer(context, original, original.left, original.right)
    right = None if is_logic else _cast(context, original.left, original.right, updated.right)
    return right and updated.with_changes(right=right)


def augmented(context: Context, original: cst.AugAssign, updated: cst.AugAssign) -> Replacement:
    is_logic = isinstance(original.operator, cst.BitAndAssign | cst.BitOrAssign | cst.BitXorAssign)
    _note_mask_with_integer(context, original.value, original.target, original.value)
    value = None if is_logic else _cast(context, original.target, original.value, updated.value)
    return value and updated.with_changes(value=value)


def compared(context: Context, original: cst.Comparison, updated: cst.Comparison) -> Replacement:
    (before, *rest), now = original.comparisons, updated.comparisons[0]
    if rest or isinstance(before.operator, cst.Is | cst.IsNot | cst.In | cst.NotIn):
        return None
    if not {syntax.literal(original.left), syntax.literal(before.comparator)} & {0, 1}:
        _note_mask_with_integer(context, original, original.left, before.comparator)
    if context.types[original.left].dtypes == Dtype.BOOL:  # against zeros and ones, the cast changes nothing
        return None
    right = _cast(context, original.left, before.comparator, now.comparator)
    return right and updated.with_changes(comparisons=[now.with_changes(comparator=right)])
