"""`no_grad` goes, and what leaves its block or function is detached. A tensor that only passes through is not."""

import re
from collections.abc import Iterator
from typing import Any

import libcst as cst

from jaxops._port import blocks, syntax
from jaxops._port.analysis.bindings import Binding
from jaxops._port.analysis.kinds import Kind
from jaxops._port.analysis.reaching import reached
from jaxops._port.context import Context
from jaxops._port.methods import detached
from jaxops._port.rules.protocol import Replacement

_INSIDE, _OUTSIDE = 1, 2
_CONSTANT = re.compile(r"paddle\.((zeros|ones|full|empty)(_like)?|to_tensor|eye|arange)")
_KEEP_NOTHING = re.compile(r"(paddle|numpy|collections)\.")  # or only where `detach_all` looks


def _stops_gradients(context: Context, node: cst.CSTNode) -> bool:
    name = blocks.switch_name(context, node)
    if name == "paddle.set_grad_enabled" and isinstance(node, cst.Call):
        return [syntax.literal(x.value) for x in node.args] == [False]
    return bool(re.fullmatch(r"paddle\.(\w+\.)*no_grad_?", name))


def _region(context: Context, node: cst.CSTNode) -> Any:
    """The outermost block or function around the node, in its own function, that stops gradients."""
    found = None
    for outer in context.tree.ancestors(node):
        if isinstance(outer, cst.With) and any(_stops_gradients(context, x.item) for x in outer.items):
            found = outer
        elif isinstance(outer, cst.FunctionDef):
            return outer if any(_stops_gradients(context, x.decorator) for x in outer.decorators) else found
    return found


def _origins(context: Context, name: cst.Name, region: cst.CSTNode) -> int:
    """Whether the name's tensor is computed inside the region, outside it, or either."""

    def step(binding: Binding) -> tuple[int, list[Binding]]:
        if binding.node is None and not binding.is_outer:
            return 0, binding.merged
        if binding.is_outer or isinstance(binding.node, cst.Param) or _region(context, binding.node) is not region:
            return _OUTSIDE, []
        is_alias = isinstance(binding.value, cst.Name) and binding.value in context.bindings.of and not binding.path
        return (0, [context.bindings.of[binding.value]]) if is_alias else (_INSIDE, [])

    binding = context.bindings.of.get(name)
    return reached(binding, step, context.memo["origins", region]) if binding else _OUTSIDE


def _leaves(context: Context, binding: Binding, region: cst.CSTNode) -> bool:
    def step(found: Binding) -> tuple[int, list[Binding]]:
        is_read_outside = found.is_outer or any(_region(context, x) is not region for x in found.reads)
        return (1, []) if is_read_outside else (0, found.feeds)

    if isinstance(region, cst.FunctionDef):
        return binding.name in binding.scope.declared
    is_shared = binding.name in binding.scope.declared or not binding.scope.parent
    return is_shared or bool(reached(binding, step, context.memo["leaves", region]))


def _stopped(context: Context, region: cst.CSTNode, original: cst.CSTNode, updated: cst.CSTNode) -> Any:
    if not context.types[original].may_have_gradient:
        return updated
    if isinstance(original, cst.Tuple | cst.List | cst.Dict) and type(updated) is type(original):
        pairs = zip(original.elements, updated.elements)
        parts = [now.with_changes(value=_stopped(context, region, old.value, now.value)) for old, now in pairs]
        return updated.with_changes(elements=parts)
    if isinstance(root := _container_of(context, original), cst.Name):
        if (origins := _origins(context, root, region)) == _OUTSIDE:
            return updated
        if origins & _OUTSIDE:
            context.note(
                original, f"`{root.value}` is detached, though Paddle keeps its gradient where it is unchanged"
            )
    return detached(context, original, updated)


def _container_of(context: Context, node: cst.CSTNode) -> Any:
    """The name from which the value is only fetched, as in `self.weight` or `batch["label"]`."""
    while isinstance(node, cst.Attribute | cst.Subscript):
        is_key = isinstance(node, cst.Attribute) or context.types[syntax.indices(node)[0]].is_only(Kind.TEXT)
        if context.is_tensor(node.value) or not (is_key or context.types[node.value].is_only(Kind.CONTAINERS)):
            break
        node = node.value
    return node


def _is_detached_later(context: Context, region: cst.CSTNode, target: cst.CSTNode) -> bool:
    """What a function made itself is detached when it is returned."""
    root = syntax.root(target)
    is_function = isinstance(region, cst.FunctionDef)
    return is_function and isinstance(root, cst.Name) and _origins(context, root, region) == _INSIDE


def _escapes(
    context: Context, region: cst.CSTNode, statement: cst.Assign | cst.AnnAssign | cst.AugAssign
) -> Iterator[bool]:
    for target in syntax.statement_targets(statement):
        if isinstance(target, cst.Name):
            binding = context.bindings.of[statement if isinstance(statement, cst.AugAssign) else target]
            yield _leaves(context, binding, region)
        else:
            if isinstance(target, cst.Subscript):
                _note_unrecorded(context, region, target.value)
            yield not _is_detached_later(context, region, target)


def _note_unrecorded(context: Context, region: cst.CSTNode, tensor: cst.CSTNode) -> None:
    if not (isinstance(tensor, cst.Name) and context.may_be_tensor(tensor) and context.types[tensor].may_have_gradient):
        return
    binding = context.bindings.of.get(tensor)
    is_constant = binding and _CONSTANT.fullmatch(blocks.switch_name(context, binding.value))
    if _origins(context, tensor, region) & _OUTSIDE and not is_constant:
        context.note(tensor, f"under no_grad, Paddle gives `{tensor.value}` the gradient that it had before this write")


def assigned(context: Context, original: cst.Assign | cst.AnnAssign | cst.AugAssign, updated: Any) -> Replacement:
    if not (original.value and (region := _region(context, original)) and any([*_escapes(context, region, original)])):
        return None
    if isinstance(original, cst.AugAssign) and isinstance(original.target, cst.Name):
        result = context.types[context.bindings.of[original]]
        if result.may_have_gradient and not result.is_only(Kind.LIST):
            function = "jaxops.detach" if result.kinds == Kind.TENSOR else "jaxops.detach_all"
            return syntax.assignment(updated.target, context.call(function, syntax.operation(updated)))
    if isinstance(original, cst.AugAssign):
        return updated.with_changes(value=detached(context, original.value, updated.value))
    return updated.with_changes(value=_stopped(context, region, original.value, updated.value))


def named(context: Context, original: cst.NamedExpr, updated: cst.NamedExpr) -> Replacement:
    if (region := _region(context, original)) and _leaves(context, context.bindings.of[original.target], region):
        return updated.with_changes(value=_stopped(context, region, original.value, updated.value))
    return None


def loop(context: Context, original: cst.For, updated: cst.For) -> None:
    if not (region := _region(context, original)):
        return
    for name in (target for target in syntax.targets(original.target) if isinstance(target, cst.Name)):
        binding = context.bindings.of[name]
        if context.types[binding].may_have_gradient and _leaves(context, binding, region):
            context.note(name, f"`{name.value}` is used after no_grad: detach it there, if it is computed here")


def returned(context: Context, original: cst.Return | cst.Yield, updated: Any) -> Replacement:
    if isinstance(original.value, cst.BaseExpression) and (region := _region(context, original)):
        return updated.with_changes(value=_stopped(context, region, original.value, updated.value))
    return None


def passed_on(context: Context, original: cst.Call, updated: cst.Call) -> Replacement:
    """A call whose result is dropped keeps its arguments somewhere, as `append` does."""
    if not context.tree.is_statement(original) or context.builtin(original.func):
        return None
    if not (region := _region(context, original)) or _is_detached_later(context, region, original.func):
        return None
    is_in_place = syntax.method_name(original).endswith("_")
    if is_in_place:
        _note_unrecorded(context, region, syntax.receiver(original))
    pairs = zip(original.args, updated.args)
    values = (
        detached(context, a.value, b.value) if is_in_place else _stopped(context, region, a.value, b.value)
        for a, b in pairs
    )
    return updated.with_changes(args=[arg.with_changes(value=value) for arg, value in zip(updated.args, values)])


def kept_by_callee(context: Context, original: cst.Call, updated: cst.Call) -> None:
    """Detaching a call's result does not reach the attributes of an object."""
    if context.tree.is_statement(original) or not _region(context, original):
        return
    if not any(context.types[x.value].may_have_gradient for x in original.args):
        return
    name = syntax.method_name(original) or (original.func.value if isinstance(original.func, cst.Name) else "")
    may_keep = not (context.builtin(original.func) or _KEEP_NOTHING.match(context.imported(original.func)))
    is_object = context.types[original].instance_of or syntax.is_class_name(name.removeprefix("_"))
    if may_keep and (is_object or name in _storing_functions(context)):
        context.note(original, f"what `{name}` keeps in attributes is not detached: detach it, or the arguments")


def _storing_functions(context: Context) -> dict[str, int]:
    """The names of the file's functions that may put a tensor with a gradient into an attribute."""
    found = context.memo["storing functions"]
    if not found:
        found["__init__"] = True  # which also marks the search as done
        for node in context.parents:
            if isinstance(node, cst.Assign | cst.AugAssign) and _stores_gradient(context, node):
                function = context.scope(node.value).node
                found |= {function.name.value: True} if isinstance(function, cst.FunctionDef) else {}
    return found


def _stores_gradient(context: Context, statement: cst.Assign | cst.AugAssign) -> bool:
    is_stored = any(isinstance(target, cst.Attribute) for target in syntax.statement_targets(statement))
    return is_stored and context.types[statement.value].may_have_gradient and not _region(context, statement)


def block(context: Context, original: cst.With, updated: cst.With) -> Replacement:
    return blocks.without_items(original, updated, lambda node: _stops_gradients(context, node))


def decorator(context: Context, original: cst.FunctionDef, updated: cst.FunctionDef) -> Replacement:
    return blocks.without_decorators(original, updated, lambda node: _stops_gradients(context, node))
