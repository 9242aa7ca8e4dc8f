"""Finds what runs, but not under `jit`: a size that depends on values, and a branch on a tensor."""

import libcst as cst

from jaxops._port import syntax
from jaxops._port.analysis.kinds import Dtype, Kind
from jaxops._port.context import Context


def boolean_mask(context: Context, original: cst.Subscript, updated: cst.Subscript) -> None:
    is_write = isinstance(context.parents[original], cst.AssignTarget)
    has_mask = any(_is_mask(context, x) for x in syntax.indices(original))
    if has_mask and context.may_be_tensor(original.value) and not is_write:
        advice = "weigh by it, or use `where`"
        context.not_under_jit(original, f"a boolean mask selects a varying number of elements: {advice}")


def _is_mask(context: Context, index: cst.CSTNode) -> bool:
    given = context.types[index]
    is_called_so = isinstance(index, cst.Name) and index.value.endswith("mask") and given.dtypes & Dtype.BOOL
    return context.may_be_tensor(index) and (given.dtypes == Dtype.BOOL or bool(is_called_so))


def branch(
    context: Context, original: cst.If | cst.While | cst.IfExp | cst.Assert | cst.CompIf, updated: cst.CSTNode
) -> None:
    if _reads_tensor(context, original.test):
        context.not_under_jit(original.test, "branches on a tensor's value: use `where` or jax.lax.cond")


def _reads_tensor(context: Context, test: cst.CSTNode) -> bool:
    match test:
        case cst.BooleanOperation():
            return _reads_tensor(context, test.left) or _reads_tensor(context, test.right)
        case cst.UnaryOperation():
            return _reads_tensor(context, test.expression)
        case cst.Comparison(comparisons=[first, *_]):
            is_identity = isinstance(first.operator, cst.Is | cst.IsNot)
            return not is_identity and (_reads_tensor(context, test.left) or _reads_tensor(context, first.comparator))
    given = context.types[test]
    return given.is_only(Kind.ARRAYS) and context.may_be_tensor(test) and not given.is_size
