"""Which assignment each use of a name reads.

It is static single assignment: where branches or a loop's turns meet, a new binding merges theirs. A branch writes to a
layer of its own, so the work grows with the number of assignments, and not with the number of names.
"""

from __future__ import annotations

import contextlib
from collections import ChainMap, defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import libcst as cst
from libcst.helpers import get_full_name_for_node

from jaxops._port import syntax

EACH = -1  # in a path: any item, as a loop takes them


@dataclass(eq=False)
class Scope:
    """The module, a class, a function or a lambda."""

    node: Any
    parent: Scope | None
    bindings: dict[str, list[Binding]] = field(default_factory=lambda: defaultdict(list))
    parameters: dict[str, Binding] = field(default_factory=dict)
    returns: list[Any] = field(default_factory=list)
    declared: set[str] = field(default_factory=set)  # `global` or `nonlocal`
    steps: list[Any] = field(default_factory=list)  # its expressions and bindings, in the order in which they run
    at_end: dict[str, Binding] = field(default_factory=dict)  # what each name stands for once it has run
    has_loop: bool = False

    @property
    def is_class(self) -> bool:
        return isinstance(self.node, cst.ClassDef)


@dataclass(eq=False)
class Loop:
    start: int
    heads: dict[str, Binding]
    end: int = 0

    def contains(self, time: float) -> bool:
        return self.start < time <= self.end


@dataclass(eq=False)
class Binding:
    name: str
    scope: Scope
    time: int
    node: Any = None  # the name that is assigned, the parameter, the import or the definition
    value: Any = None  # an expression, or an augmented assignment
    path: tuple[int, ...] = ()  # the item of `value` that it is
    merged: list[Binding] = field(default_factory=list)
    test: tuple[cst.Call, bool] | None = None  # an `isinstance` of the one merged binding, and its outcome
    imported: str = ""
    is_outer: bool = False  # all of a name's bindings, as an inner function sees them
    reads: list[cst.Name] = field(default_factory=list)
    feeds: list[Binding] = field(default_factory=list)  # those that merge it

    def merge(self, other: Binding) -> None:
        self.merged.append(other)
        other.feeds.append(self)
        self.imported = self.imported or other.imported


class Bindings:
    def __init__(self, module: cst.Module) -> None:
        self.of: dict[Any, Binding] = {}  # for each name that is read or assigned
        self.imported: dict[Any, str] = {}  # the dotted name that an expression such as `F.relu` stands for
        self.scope_of: dict[Any, Scope] = {}  # for each expression
        self.time: dict[Any, int] = {}
        self.loops: dict[Any, tuple[Loop, ...]] = {}  # around each name that is read
        self.loop_of: dict[Any, Loop] = {}  # for each `for` and `while`, and for the bindings that head it
        self.scopes: dict[Any, Scope] = {module: Scope(module, None)}
        self._outer: dict[tuple[Scope, str], Binding] = {}
        self._pending, self._clock = deque(self.scopes.values()), 0
        while self._pending:  # inner scopes come later, when all that they can see is known
            self._scope, self._names = self._pending.popleft(), ChainMap[str, Binding]()
            self._loops: tuple[Loop, ...] = ()
            self._has_left = False
            self._enter(self._scope.node)
            self._scope.at_end = dict(self._names)

    def time_of(self, step: Any) -> int:
        return step.time if isinstance(step, Binding) else self.time[step]

    def builtin(self, node: cst.CSTNode) -> str:
        return node.value if isinstance(node, cst.Name) and node not in self.of else ""

    def _enter(self, node: cst.Module | cst.Lambda | cst.FunctionDef | cst.ClassDef) -> None:
        for parameter in _parameters(node):
            self._scope.parameters[parameter.name.value] = self._bind(parameter.name.value, parameter)
        self._visit_all(node.body if isinstance(node, cst.Module) else [node.body])
        if isinstance(node, cst.Lambda):
            self._scope.returns.append(node.body)

    def _new(self, name: str, node: Any = None, **facts: Any) -> Binding:
        self._clock += 1
        binding = Binding(name, self._scope, self._clock, node, **facts)
        self._scope.steps.append(binding)
        return binding

    def _bind(self, name: str, node: cst.CSTNode, **facts: Any) -> Binding:
        self._names[name] = self.of[node] = binding = self._new(name, node, **facts)
        self._scope.bindings[name].append(binding)
        return binding

    def _merged(self, name: str, sources: list[Binding], **facts: Any) -> Binding:
        binding = self._new(name, **facts)
        for source in sources:
            binding.merge(source)
        return binding

    def _lookup(self, name: str) -> Binding | None:
        if name in self._names:
            return self._names[name]
        scope = self._scope.parent
        while scope and (scope.is_class or name not in scope.bindings or name in scope.declared):
            scope = scope.parent
        if scope and (scope, name) not in self._outer:
            self._outer[scope, name] = self._merged(name, scope.bindings[name], is_outer=True)
            self._outer[scope, name].scope = scope
        return self._outer[scope, name] if scope else None

    def _visit_all(self, nodes: Any) -> None:
        for node in nodes:
            if node is not None:
                self._visit(node)

    def _visit(self, node: cst.CSTNode) -> None:
        if handler := getattr(self, f"_on_{type(node).__name__}", None):
            handler(node)
        else:
            self._visit_all(syntax.children(node))
        if isinstance(node, cst.BaseExpression):
            self._clock += 1
            self.scope_of[node], self.time[node] = self._scope, self._clock
            self._scope.steps.append(node)

    def _on_Name(self, node: cst.Name) -> None:
        if binding := self._lookup(node.value):
            self.of[node], self.loops[node] = binding, self._loops
            binding.reads.append(node)
            if binding.imported:
                self.imported[node] = binding.imported

    def _on_Attribute(self, node: cst.Attribute) -> None:
        self._visit(node.value)
        if owner := self.imported.get(node.value):
            self.imported[node] = owner if owner == node.attr.value == "paddle" else f"{owner}.{node.attr.value}"

    def _on_Arg(self, node: cst.Arg) -> None:
        self._visit(node.value)

    def _assign(self, target: cst.CSTNode, value: Any, path: tuple[int, ...] = ()) -> None:
        if isinstance(target, cst.Name):
            self._bind(target.value, target, value=value, path=path)
        elif isinstance(target, cst.Tuple | cst.List):
            targets, values = syntax.elements(target), None if path else syntax.elements(value)
            for n, element in enumerate(target.elements):
                if targets and values and len(values) == len(targets):
                    self._assign(element.value, values[n])
                elif isinstance(element, cst.StarredElement):
                    self._assign(element.value, None)
                else:
                    self._assign(element.value, value, (*path, n if targets else EACH))
        else:
            self._visit(target)

    def _on_Assign(self, node: cst.Assign) -> None:
        self._visit(node.value)
        for target in node.targets:
            self._assign(target.target, node.value)

    def _on_AnnAssign(self, node: cst.AnnAssign) -> None:
        self._visit_all([node.annotation, node.value])
        if node.value:
            self._assign(node.target, node.value)

    def _on_NamedExpr(self, node: cst.NamedExpr) -> None:
        self._visit(node.value)
        self._assign(node.target, node.value)

    def _on_AugAssign(self, node: cst.AugAssign) -> None:
        self._visit_all([node.value, node.target])
        if isinstance(node.target, cst.Name):
            self._bind(node.target.value, node, value=node)

    def _on_AsName(self, node: cst.AsName) -> None:
        self._assign(node.name, None)

    def _on_MatchAs(self, node: cst.MatchAs) -> None:
        self._visit_all([node.pattern])
        if node.name:
            self._assign(node.name, None)

    def _on_Import(self, node: cst.Import | cst.ImportFrom) -> None:
        for alias in () if isinstance(node.names, cst.ImportStar) else node.names:
            name, imported = imported_by(node, alias)
            self._bind(name, alias, imported=imported)

    _on_ImportFrom = _on_Import

    def _on_Global(self, node: cst.Global | cst.Nonlocal) -> None:
        self._scope.declared |= {item.name.value for item in node.names}

    _on_Nonlocal = _on_Global

    def _on_FunctionDef(self, node: cst.Lambda | cst.FunctionDef | cst.ClassDef) -> None:
        self._visit_all(part for p in _parameters(node) for part in (p.annotation, p.default))
        for name in ("decorators", "bases", "keywords"):
            self._visit_all(getattr(node, name, ()))
        self._visit_all([getattr(node, "returns", None)])
        self.scopes[node] = Scope(node, self._scope)
        self._pending.append(self.scopes[node])
        if not isinstance(node, cst.Lambda):
            self._bind(node.name.value, node)

    _on_ClassDef = _on_Lambda = _on_FunctionDef

    def _on_Return(self, node: cst.Return) -> None:
        if node.value:
            self._visit(node.value)
            self._scope.returns.append(node.value)
        self._has_left = True

    def _on_Yield(self, node: cst.Yield) -> None:
        self._visit_all([node.value])
        self._scope.returns.append(node)

    def _on_Raise(self, node: cst.Raise) -> None:
        self._visit_all(syntax.children(node))
        self._has_left = True

    def _on_Break(self, _: Any = None) -> None:
        for name, head in self._loops[-1].heads.items() if self._loops else ():
            if self._names[name] is not head:
                head.merge(self._names[name])
            elif head not in head.feeds:
                head.feeds.append(head)
        self._has_left = True

    _on_Continue = _on_Break

    @contextlib.contextmanager
    def _branch(self, arrived: list[Any]) -> Iterator[None]:
        """If the code inside runs to its end, what it bound is added to `arrived`."""
        self._names, had_left, self._has_left = self._names.new_child(), self._has_left, False
        yield
        if not self._has_left:
            arrived.append(self._names.maps[0])
        self._names, self._has_left = self._names.parents, had_left

    def _join(self, arrived: list[Any]) -> None:
        self._has_left |= not arrived
        for name in dict.fromkeys(name for layer in arrived for name in layer):
            found = [binding for layer in arrived if (binding := layer.get(name) or self._names.get(name))]
            self._names[name] = found[0] if len(found) == 1 else self._merged(name, found)

    def _assume(self, test: cst.CSTNode, holds: bool) -> None:
        match test:
            case cst.UnaryOperation(operator=cst.Not()):
                self._assume(test.expression, not holds)
            case cst.BooleanOperation() if isinstance(test.operator, cst.And) == holds:
                self._assume(test.left, holds)
                self._assume(test.right, holds)
            case cst.Call(args=[cst.Arg(value=cst.Name() as name), *_]) if name in self.of:
                if self.builtin(test.func) == "isinstance" or self.imported.get(test.func, "").endswith(".is_tensor"):
                    self._names[name.value] = self._merged(name.value, [self.of[name]], test=(test, holds))

    def _on_If(self, node: cst.If | cst.IfExp) -> None:
        self._visit(node.test)
        arrived: list[Any] = []
        for holds, body in ((True, node.body), (False, node.orelse)):
            with self._branch(arrived):
                self._assume(node.test, holds)
                self._visit_all([body])
        self._join(arrived)

    _on_IfExp = _on_If

    def _on_Assert(self, node: cst.Assert) -> None:
        self._visit_all([node.test, node.msg])
        self._assume(node.test, True)

    def _on_Try(self, node: cst.Try | cst.TryStar) -> None:
        arrived: list[Any] = []
        start = len(self._scope.steps)
        with self._branch(arrived):
            self._visit_all([node.body, node.orelse])
        interrupted = self._scope.steps[start:]
        for handler in node.handlers:
            with self._branch(arrived):
                self._admit(interrupted)
                self._visit(handler)
        self._join(arrived)
        if node.finalbody:
            self._admit(self._scope.steps[start:])
            self._visit(node.finalbody)

    _on_TryStar = _on_Try

    def _admit(self, steps: list[Any]) -> None:
        """From here on, a name may also stand for what any of these steps assigned to it."""
        assigned = defaultdict(list)
        for step in steps:
            if isinstance(step, Binding) and step.node is not None:
                assigned[step.name].append(step)
        for name, found in assigned.items():
            self._names[name] = self._merged(name, [self._names[name], *found] if name in self._names else found)

    def _on_Match(self, node: cst.Match) -> None:
        self._visit(node.subject)
        arrived: list[Any] = [{}]
        for case in node.cases:
            with self._branch(arrived):
                self._visit_all([case.pattern, case.guard, case.body])
        self._join(arrived)

    def _on_For(self, node: cst.For | cst.While) -> None:
        if isinstance(node, cst.For):
            self._visit(node.iter)
        heads = {
            name: self._merged(name, [self._names[name]] if name in self._names else [])
            for name in dict.fromkeys(_assigned_names(node))
        }
        self._names.update(heads)
        self._loops, self._scope.has_loop = (*self._loops, loop := Loop(self._clock, heads)), True
        self.loop_of |= dict.fromkeys([node, *heads.values()], loop)
        with self._branch([]):
            if isinstance(node, cst.For):
                self._assign(node.target, node.iter, (EACH,))
            else:
                self._visit(node.test)
            self._visit(node.body)
            self._on_Break()
        self._loops, loop.end = self._loops[:-1], self._clock
        self._scope.steps += heads.values()  # again, now that the body has given them more
        self._visit_all([node.orelse])

    _on_While = _on_For

    def _on_ListComp(self, node: cst.BaseSimpleComp | cst.DictComp) -> None:
        with self._branch([]):
            self._visit(node.for_in)
            self._visit_all([node.key, node.value] if isinstance(node, cst.DictComp) else [node.elt])
        self._admit([self.of.get(x.target) for x in syntax.walk(node) if isinstance(x, cst.NamedExpr)])

    _on_SetComp = _on_DictComp = _on_GeneratorExp = _on_ListComp

    def _on_CompFor(self, node: cst.CompFor) -> None:
        self._visit(node.iter)
        self._assign(node.target, node.iter, (EACH,))
        for condition in node.ifs:
            self._visit(condition.test)
            self._assume(condition.test, True)
        self._visit_all([node.inner_for_in])


def imported_by(statement: cst.Import | cst.ImportFrom, alias: cst.ImportAlias) -> tuple[str, str]:
    """The name that it binds, and the dotted name of what that is."""
    name, path = alias.evaluated_alias, alias.evaluated_name
    if isinstance(statement, cst.Import):
        return (name, path) if name else (path.partition(".")[0],) * 2
    return name or path, f"{source_of(statement)}.{path}"


def source_of(statement: cst.ImportFrom) -> str:
    return "." * len(statement.relative) + ((statement.module and get_full_name_for_node(statement.module)) or "")


def _parameters(node: cst.CSTNode) -> list[cst.Param]:
    if not isinstance(node, cst.FunctionDef | cst.Lambda):
        return []
    given = node.params
    every = [*given.posonly_params, *given.params, given.star_arg, *given.kwonly_params, given.star_kwarg]
    return [parameter for parameter in every if isinstance(parameter, cst.Param)]


def _assigned_names(loop: cst.CSTNode) -> Iterator[str]:
    for node in syntax.walk(loop):
        if isinstance(node, cst.AssignTarget | cst.AugAssign | cst.AnnAssign | cst.NamedExpr | cst.For):
            yield from (target.value for target in syntax.targets(node.target) if isinstance(target, cst.Name))
