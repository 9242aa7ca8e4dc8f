"""Finds what runs, but not under `jit`: a size that depends on values, and a branch on a tensor."""

from typing import Any

import libcst as cst

from jaxops._port import syntax
from jaxops._port.analysis import kinds
from jaxops._port.context import Context, rule


@rule(cst.Subscript)
def boolean_mask(context: Context, original: Any, updated: Any) -> None:
    is_write = isinstance(context.parents[original], cst.AssignTarget)
    if (
        context.may_be_tensor(original.value)
        and not is_write
        and any(_is_mask(context, x) for x in syntax.indices(original))
    ):
        context.not_under_jit(
            original, "a boolean mask selects a varying number of elements: weigh by it, or use `where`"
        )


def _is_mask(context: Context, index: Any) -> bool:
    given = context.types[index]
    is_called_so = isinstance(index, cst.Name) and index.value.endswith("mask") and given.dtypes & kinds.BOOL
    return context.may_be_tensor(index) and (given.dtypes == kinds.BOOL or bool(is_called_so))


@rule(cst.If, cst.While, cst.IfExp, cst.Assert, cst.CompIf)
def branch(context: Context, original: Any, updated: Any) -> None:
    if _reads_tensor(context, original.test):
        context.not_under_jit(original.test, "branches on a tensor's value: use `where` or jax.lax.cond")


def _reads_tensor(context: Context, test: Any) -> bool:
    match test:
        case cst.BooleanOperation():
            return _reads_tensor(context, test.left) or _reads_tensor(context, test.right)
        case cst.UnaryOperation():
            return _reads_tensor(context, test.expression)
        case cst.Comparison(comparisons=[first, *_]):
            is_identity = isinstance(first.operator, cst.Is | cst.IsNot)
            return not is_identity and (_reads_tensor(context, test.left) or _reads_tensor(context, first.comparator))
    given = context.types[test]
    return given.is_only(kinds.ARRAYS) and context.may_be_tensor(test) and not given.is_size
