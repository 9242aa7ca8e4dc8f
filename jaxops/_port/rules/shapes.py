"""`x.shape` is a list in Paddle and a tuple in JAX, so it becomes `list(x.shape)` where that matters."""

from typing import Any

import libcst as cst

from jaxops._port import syntax, tensors
from jaxops._port.analysis import kinds
from jaxops._port.analysis.bindings import Binding
from jaxops._port.analysis.kinds import Kind
from jaxops._port.analysis.reaching import reached
from jaxops._port.context import Context
from jaxops._port.rules.protocol import Replacement

_EITHER, _UNKNOWN, _LIST = 0b00, 0b01, 0b11  # what a use needs
_TAKE_EITHER = (cst.For, cst.CompFor, cst.StarredElement, cst.FormattedStringExpression, cst.Assert, cst.Expr, cst.If)


def _owners(context: Context, node: cst.CSTNode) -> list[Any]:
    """The tensors, if the node is a shape, a slice of one, or several of those joined."""
    match node:
        case cst.Attribute(attr=cst.Name("shape")) if context.may_be_tensor(node.value):
            return [node.value]
        case cst.Subscript(slice=[cst.SubscriptElement(slice=cst.Slice())]):
            return _owners(context, node.value)
        case cst.BinaryOperation(operator=cst.Add()) if right := _owners(context, node.right):
            return [*left, *right] if (left := _owners(context, node.left)) else []
    return []


def as_list(
    context: Context, original: cst.Attribute | cst.Subscript | cst.BinaryOperation, updated: cst.CSTNode
) -> Replacement:
    owners = _owners(context, original)
    if not owners or _owners(context, context.parents[original]) or context.tree.is_target(original):
        return None
    need = _need(context, original)
    is_needed = need == _LIST or (need == _UNKNOWN and any(map(context.is_tensor, owners)))
    return context.python("list", updated) if is_needed else None


def _need(context: Context, node: cst.CSTNode) -> int:
    match parent := context.parents[node]:
        case cst.Subscript():
            is_slice = isinstance(syntax.indices(parent)[0], cst.Slice)
            return _LIST if context.tree.is_target(parent) else _need(context, parent) if is_slice else _EITHER
        case cst.Attribute():
            return _EITHER if hasattr(tuple, parent.attr.value) else _LIST
        case cst.BinaryOperation(operator=cst.Add()) | cst.AugAssign(operator=cst.AddAssign()):
            first, second = syntax.children(parent)
            other = context.types[second if node is first else first].kinds
            return {Kind.LIST: _LIST, Kind.TUPLE: _EITHER}.get(other, _UNKNOWN)
        case cst.Comparison(comparisons=[cst.ComparisonTarget(operator=cst.In() | cst.NotIn()) as among]):
            return _LIST if (context.types[among.comparator].item or kinds.ANYTHING).kinds == Kind.LIST else _UNKNOWN
        case cst.Comparison() | cst.ComparisonTarget():
            return _EITHER  # the next rule sees to both sides
        case cst.IfExp():
            return _need(context, parent)
        case cst.Assign():
            return max(_need_of_target(context, x.target) for x in parent.targets)
        case cst.Arg() if call := context.tree.call_taking(node):
            name = context.imported(call.func) or context.builtin(call.func)
            is_method = syntax.method_name(call) in ("format", "extend") or tensors.function_of(
                syntax.method_name(call)
            )
            is_known = name.startswith(("paddle.", "numpy.")) or (context.builtin(call.func) and name != "isinstance")
            return _EITHER if parent.star or is_known or is_method else _UNKNOWN
    return _EITHER if isinstance(parent, _TAKE_EITHER) else _UNKNOWN


def _need_of_target(context: Context, target: cst.CSTNode) -> int:
    def step(binding: Binding) -> tuple[int, list[Binding]]:
        return max((_need(context, read) for read in binding.reads), default=_EITHER), binding.feeds

    if isinstance(target, cst.Name):
        return reached(context.bindings.of[target], step, context.memo["shapes"])
    return _EITHER if isinstance(target, cst.Tuple | cst.List) else _UNKNOWN


def compared(context: Context, original: cst.Comparison, updated: cst.Comparison) -> Replacement:
    if not all(isinstance(x.operator, cst.Equal | cst.NotEqual) for x in original.comparisons):
        return None
    sides = [original.left, *(x.comparator for x in original.comparisons)]
    is_shape = [bool(_owners(context, x)) or _is_named_shape(context, x) for x in sides]
    is_tuple = [isinstance(x, cst.Tuple) or bool(_owners(context, x)) for x in sides]
    if not any(is_shape) or all(is_tuple) or any(syntax.literal(x) is not ... for x in sides):
        return None
    now = [updated.left, *(x.comparator for x in updated.comparisons)]
    left, *rest = (
        x if context.types[old].kinds == Kind.LIST else context.python("list", x) for old, x in zip(sides, now)
    )
    return updated.with_changes(
        left=left, comparisons=[x.with_changes(comparator=y) for x, y in zip(updated.comparisons, rest)]
    )


def _is_named_shape(context: Context, node: cst.CSTNode) -> bool:
    """A shape that was stored. The `.shape` of what is no tensor was a tuple before, too."""
    given = context.types[node]
    is_direct = isinstance(node, cst.Attribute) and node.attr.value == "shape"
    return given.kinds == Kind.SEQUENCES and given.is_size and context.has_paddle and not is_direct
