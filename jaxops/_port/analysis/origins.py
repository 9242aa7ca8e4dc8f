"""Where the tensor of each expression may have been made, and where a tensor is handed to what may keep it.

Only what is known to copy gives a new tensor, or lets go of its operands. Anything else may return a tensor that others
have, and may keep all that it is given.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import libcst as cst

from jaxops._port import library, syntax, tensors
from jaxops._port.analysis.bindings import Binding, Loop, Scope
from jaxops._port.analysis.inference import Inference
from jaxops._port.analysis.kinds import Dtype, Kind

CONTAINER, UNKNOWN = "what holds it", "whatever else has it"
_MOST_ORIGINS = 32  # a name with more counts as shared, which keeps the time linear
_FACTS = ("shape", "ndim", "size", "dtype", "place", "device", "strides", "stop_gradient", "requires_grad", "name")
_READING_BUILTINS = {
    "abs", "all", "any", "bool", "divmod", "float", "format", "hasattr", "id", "int", "isinstance", "len", "pow",
    "print", "range", "repr", "round", "str", "type",
}  # fmt: skip
_COLLECTING_BUILTINS = {"dict", "enumerate", "iter", "list", "reversed", "set", "sorted", "tuple", "zip"}


class Origin(NamedTuple):
    """The expression or the binding where a tensor is made, or where it comes into view."""

    site: Any
    outsider: str = ""  # who may have had it before
    is_old: bool = False  # it is from an earlier turn of a loop


class Value(NamedTuple):
    own: frozenset[Origin] = frozenset()  # of the value itself, and of the tensor that it is a view of
    held: frozenset[Origin] = frozenset()  # of its items, at any depth

    @property
    def reach(self) -> frozenset[Origin]:
        return self.own | self.held


class Summary(NamedTuple):
    """What is shown of one of the file's functions."""

    returns_new: bool = False
    returns_new_parts: bool = False  # in a tuple that is written out
    lets_go: frozenset[Binding] = frozenset()  # the parameters that it neither keeps nor returns


class Origins:
    """With `views`, a view has the origin of its base. Without, it is a tensor of its own."""

    def __init__(self, inference: Inference, views: bool, summaries: dict[Scope, Summary]) -> None:
        self.inference, self.bindings, self.types = inference, inference.bindings, inference.types
        self.views, self.summaries = views, summaries
        self.values: dict[Any, Value] = {}  # by expression and by binding
        self.kept: dict[Any, tuple[Value, str]] = {}  # by step, what is kept of it and by whom
        self._new_parts: set[cst.Call] = set()  # calls whose results are several tensors, each of them new
        scopes = self.bindings.scopes.values()
        self._rebound = {name for scope in scopes for name in scope.declared if name in scope.bindings}
        for scope in scopes:
            while self._sweep(scope) and scope.has_loop:
                pass
            self._find_stores(scope)

    def of(self, node: cst.CSTNode | Binding | None) -> Value:
        return self.values.get(node, Value())

    def _sweep(self, scope: Scope) -> bool:
        has_changed = False
        for step in scope.steps:
            value = self._bounded(step) if isinstance(step, Binding) else self._expression(step)
            before = self.of(step)
            self.values[step] = Value(before.own | value.own, before.held | value.held)
            has_changed |= self.values[step] != before
        return has_changed

    def _bounded(self, binding: Binding) -> Value:
        value = self._binding(binding)
        if len(value.reach) <= _MOST_ORIGINS:
            return value
        self.kept[binding] = value, UNKNOWN
        return _made(binding, UNKNOWN)

    def _either(self, nodes: Iterable[Any]) -> Value:
        values = [self.of(node) for node in nodes]
        return Value(frozenset().union(*(x.own for x in values)), frozenset().union(*(x.held for x in values)))

    def _holding(self, site: Any, items: Iterable[Any]) -> Value:
        return _made(site)._replace(held=self._either(items).reach)

    def _computed(self, site: Any, operands: Iterable[Any]) -> Value:
        """Arithmetic gives a new tensor, or a new list with the same items."""
        return _made(site)._replace(held=self._either(operands).held)

    def _unknown(self, site: Any, operands: Iterable[Any], who: str) -> Value:
        for operand in operands:
            self.kept[operand] = self.of(operand), who
        return _made(site, who)

    def _view(self, site: Any, base: cst.CSTNode) -> Value:
        return self.of(base) if self.views else _made(site)

    def _item(self, site: Any, whole: cst.CSTNode) -> Value:
        if self.types[whole].is_only(Kind.ARRAYS):
            return self._view(site, whole)
        value = self.of(whole)
        return Value(value.reach | _made(site, CONTAINER).own, value.held)

    def _binding(self, binding: Binding) -> Value:
        if binding.node is None:
            value, loop = self._either(binding.merged), self.bindings.loop_of.get(binding)
            return Value(self._aged(value.own, loop), self._aged(value.held, loop)) if loop else value
        value = self._assigned(binding)
        if binding.name in self._rebound:
            return value._replace(own=value.own | _made(binding, UNKNOWN).own)
        return value

    def _aged(self, origins: frozenset[Origin], loop: Loop) -> frozenset[Origin]:
        time_of = self.bindings.time_of
        return frozenset(x._replace(is_old=True) if loop.contains(time_of(x.site)) else x for x in origins)

    def _assigned(self, binding: Binding) -> Value:
        value = binding.value
        if value is None:
            return _made(binding, "the caller" if isinstance(binding.node, cst.Param) else UNKNOWN)
        if isinstance(value, cst.AugAssign):  # a tensor has no `__iadd__`, so `x += y` is `x = x + y`
            return self._computed(binding, [value.target, value.value])
        if not binding.path:
            return self.of(value)
        is_chained = len(getattr(self.inference.tree.parents[value], "targets", ())) > 1
        is_new = value in self._new_parts and len(binding.path) == 1 and not is_chained
        return _made(binding) if is_new else self._item(binding, value)

    def _expression(self, node: cst.CSTNode) -> Value:
        match node:
            case cst.Name() if node in self.bindings.of:
                return self.of(self.bindings.of[node])
            case cst.Name() if syntax.literal(node) is ...:
                return _made(node, UNKNOWN)
            case cst.Name() | cst.BaseNumber() | cst.BaseString() | cst.Ellipsis() | cst.Lambda():
                return Value()
            case cst.UnaryOperation(operator=cst.Plus()):
                return self.of(node.expression)
            case cst.UnaryOperation() | cst.Comparison():
                return _made(node)
            case cst.BinaryOperation():
                return self._computed(node, [node.left, node.right])
            case cst.BooleanOperation():
                return self._either([node.left, node.right])
            case cst.IfExp():
                return self._either([node.body, node.orelse])
            case cst.NamedExpr() | cst.StarredElement():
                return self.of(node.value)
            case cst.List() | cst.Tuple() | cst.Set() | cst.Dict():
                return self._holding(node, (x for element in node.elements for x in syntax.children(element)))
            case cst.ListComp() | cst.SetComp():
                return self._holding(node, [node.elt])
            case cst.DictComp():
                return self._holding(node, [node.key, node.value])
            case cst.GeneratorExp():  # it reads its names later
                return self._holding(node, syntax.walk(node))
            case cst.Subscript():
                return self._subscript(node)
            case cst.Attribute():
                return self._attribute(node)
            case cst.Call():
                return self._call(node)
            case cst.Yield(value=cst.BaseExpression()):
                return self._unknown(node, [node.value], "the caller")
        return self._unknown(node, syntax.walk(node), UNKNOWN)

    def _subscript(self, node: cst.Subscript) -> Value:
        copies = any(self.types[x].is_only(Kind.LIST) or self._is_mask(x, node.value) for x in syntax.indices(node))
        if node.value in self._new_parts or (copies and self.types[node.value].kinds & Kind.TENSOR):
            return _made(node)
        return self._item(node, node.value)

    def _is_mask(self, index: cst.CSTNode, whole: cst.CSTNode) -> bool:
        """And not a boolean that picks an item of a list."""
        is_of_itself = isinstance(index, cst.Comparison) and index.left.deep_equals(whole)
        is_array = any(self.types[x].is_only(Kind.ARRAYS) for x in (index, whole))
        return self.types[index].dtypes == Dtype.BOOL and (is_array or is_of_itself)

    def _attribute(self, node: cst.Attribute) -> Value:
        name, is_array = node.attr.value, self.types[node.value].is_only(Kind.ARRAYS)
        if self.inference.tree.call_of(node):
            return self.of(node.value)
        if name in _FACTS and (is_array or name == "shape"):
            return Value()
        if name in tensors.VIEW_ATTRIBUTES and is_array:
            return self.of(node.value) if name == "data" else self._view(node, node.value)
        self.kept[node.value] = self.of(node.value), UNKNOWN
        return _made(node, f"`{syntax.code(node)}`" if syntax.is_path(node) else CONTAINER)

    def _call(self, call: Any) -> Value:
        given = [argument.value for argument in call.args]
        imported, builtin = self.bindings.imported.get(call.func, ""), self.bindings.builtin(call.func)
        if builtin in _READING_BUILTINS or (builtin == "sum" and len(given) == 1):
            return _made(call)
        if builtin in _COLLECTING_BUILTINS:
            return self._holding(call, given)
        if imported.startswith(("numpy.", "math.")) or imported == "copy.deepcopy":
            return _made(call)
        if library.is_paddle(imported) and library.function_for(imported.removesuffix("_")):
            return self._library_call(call, imported.rpartition(".")[2], given)
        if callee := self.inference.callees.get(call):
            return self._own_call(call, callee)
        if self.types[call.func].copies:
            return _made(call)
        if self.types[call.func].result:  # another of Paddle's layers or functions, which may return its input
            return Value(_made(call).own | self._either(given).reach)
        if name := "" if imported else syntax.method_name(call):
            receivers = self.inference.receivers(call)
            if name in ("clone", "copy"):
                return self._computed(call, [call.func])
            if not receivers & (Kind.OTHER | Kind.CONTAINERS):
                return self._library_call(call, name, [call.func, *given])
            if name in ("append", "insert", "extend", "update", "setdefault", "get", "pop"):
                return self._unknown(call, [call.func, *given], CONTAINER)
        return self._unknown(call, [call.func, *given], _sharers(call))

    def _library_call(self, call: cst.Call, name: str, operands: list[Any]) -> Value:
        keywords = syntax.keywords(call)
        outputs = [keywords[word] for word in ("out", "output") if word in keywords]
        if outputs := outputs or (operands[1:2] if name == "assign" else []):
            return Value(_made(call).own | self._either(outputs).reach)
        is_same = name in tensors.MAY_RETURN_INPUT or name.endswith("_") or "inplace" in keywords
        if is_same or (self.views and name in tensors.VIEWS):
            has_one_input = name not in tensors.VIEWS_OF_EACH and not (call.args and call.args[0].keyword)
            return Value(self._either(operands[:1] if has_one_input else operands).reach or _made(call).own)
        if self.types[call].is_only(Kind.SEQUENCES):
            self._new_parts.add(call)
        return _made(call)

    def _own_call(self, call: cst.Call, callee: Scope) -> Value:
        summary, who = self.summaries.get(callee, Summary()), _sharers(call)
        called = self.types[call.func].scope
        if called and called.is_class:  # the result is not `__init__`'s
            summary = Summary(lets_go=summary.lets_go)
        for argument in call.args:
            value = self.of(argument.value)
            is_let_go = self.inference.parameter_of.get(argument) in summary.lets_go
            self.kept[argument.value] = Value(held=value.held) if is_let_go else value, who
        if summary.returns_new_parts:
            self._new_parts.add(call)
        return _made(call, "" if summary.returns_new else who)

    def _find_stores(self, scope: Scope) -> None:
        """Of what statements do with an expression, only a test and an assignment to names are followed."""
        parents = self.inference.tree.parents
        for node in (step for step in scope.steps if not isinstance(step, Binding)):
            match parent := parents[node]:
                case cst.AugAssign() if node is parent.value:
                    is_list = self.types[parent.target].is_only(Kind.LIST)  # which takes a tensor's rows too
                    self.kept[node] = self.of(node) if is_list else Value(held=self.of(node).held), CONTAINER
                case cst.Assign() | cst.AnnAssign() if parent.value is node:
                    self._store(node, syntax.statement_targets(parent))
                case cst.For() | cst.CompFor() if node is parent.iter:
                    self._store(node, syntax.statement_targets(parent))
                case cst.Param() | cst.WithItem() | cst.Match() | cst.Decorator():
                    self.kept[node] = self.of(node), UNKNOWN

    def _store(self, node: cst.CSTNode | None, targets: list[Any]) -> None:
        for target in targets:
            is_followed = isinstance(target, cst.Name) and self.bindings.of[target].value is not None
            is_copied = isinstance(target, cst.Subscript) and self.types[target.value].is_only(Kind.ARRAYS)
            if not (is_followed or is_copied):
                self.kept[node] = self.of(node), CONTAINER


def _sharers(call: cst.Call) -> str:
    return f"whatever `{syntax.code(call.func)}` shares it with" if syntax.is_path(call.func) else UNKNOWN


def _made(site: Any, outsider: str = "") -> Value:
    return Value(frozenset([Origin(site, outsider)]))
