"""Who else would see a write to a tensor: another name, a container, or the caller."""

import math
from collections.abc import Iterator
from typing import Any

import libcst as cst

from jaxops._port import kinds, syntax, tensors
from jaxops._port.bindings import Binding
from jaxops._port.inference import Inference

_CALLER, _CONTAINER = "the caller", "what holds it"


class Sharing:
    """Bindings that may have one tensor form a group. With `views`, one memory is enough."""

    def __init__(self, inference: Inference, views: bool) -> None:
        self.inference, self.bindings, self.views = inference, inference.bindings, views
        self._leaders: dict[Binding, Binding] = {}
        self._outsiders: dict[Binding, str] = {}  # who had the tensor before it came into this function
        every = [step for scope in self.bindings.scopes.values() for step in scope.steps if isinstance(step, Binding)]
        for binding in every * 2:  # loops and calls reach forward
            self._connect(binding)
        self._holders: dict[Binding, dict[str, tuple[float, float]]] = {}  # by name, from when and until when
        for binding in (binding for binding in every if binding.reads):
            last = math.inf if binding.is_outer else max(self.bindings.time[name] for name in binding.reads)
            self._hold(binding, f"`{binding.name}`", 0 if binding.is_outer else binding.time, last)
        for value in self._stored():
            for source in self._sources(value):
                if isinstance(source, Binding):
                    self._hold(source, _CONTAINER, self.bindings.time[value], math.inf)

    def witness(self, name: cst.Name) -> str:
        """Who sees a change that is made through this name, or ""."""
        if (binding := self.bindings.of.get(name)) is None:
            return ""
        if outsider := self._outsiders.get(binding):
            return outsider
        now, loops = self.bindings.time[name], self.bindings.loops[name]
        for holder, (first, last) in self._holders.get(self._leader(binding), {}).items():
            in_a_later_turn = any(
                (first <= loop.start < last) or (binding.time <= loop.start < first < loop.end < last) for loop in loops
            )
            if holder != f"`{name.value}`" and (first < now < last or in_a_later_turn):
                return holder
        return ""

    def is_shared(self, node: Any) -> bool:
        """Whether the expression's tensor may be one that exists already."""
        return any(self._sources(node))

    def _leader(self, binding: Binding) -> Binding:
        while (leader := self._leaders.get(binding, binding)) is not binding:
            self._leaders[binding] = binding = self._leaders.get(leader, leader)
        return binding

    def _connect(self, binding: Binding) -> None:
        sources: list[Any] = [*binding.merged]
        if isinstance(binding.node, cst.Param):
            sources.append(_CALLER)
        elif binding.path:
            sources += self._items(binding.value)
        elif binding.value:
            sources += self._sources(binding.value)
        for source in sources:
            if outsider := source if isinstance(source, str) else self._outsiders.get(source):
                self._outsiders[binding] = outsider
            if isinstance(source, Binding):
                self._leaders[self._leader(binding)] = self._leader(source)

    def _hold(self, binding: Binding, holder: str, first: float, last: float) -> None:
        holders = self._holders.setdefault(self._leader(binding), {})
        before = holders.get(holder, (first, last))
        holders[holder] = min(first, before[0]), max(last, before[1])

    def _stored(self) -> Iterator[Any]:
        """What is put into a container or an attribute."""
        for node in self.inference.tree.parents:
            if isinstance(node, cst.Assign):
                if isinstance(node.targets[0].target, cst.Name):
                    yield from _displayed(node.value)
                elif isinstance(node.targets[0].target, cst.Attribute) or self._is_container(node.targets[0].target):
                    yield from (node.value, *_displayed(node.value))
            elif syntax.method_name(node) in ("append", "insert") and node.args:
                yield from (node.args[-1].value, *_displayed(node.args[-1].value))

    def _is_container(self, target: Any) -> bool:
        return isinstance(target, cst.Subscript) and not self.inference.types[target.value].is_only(kinds.ARRAYS)

    def _items(self, node: Any) -> Iterator[Binding | str]:
        """As `_sources`, for an item of `node`."""
        if isinstance(node, cst.Call) and self.bindings.builtin(node.func):
            for argument in node.args:
                yield from self._items(argument.value)
        elif isinstance(node, cst.Call) and syntax.method_name(node) not in ("items", "values"):
            yield from self._sources(node)
        elif not self.inference.types[node].is_only(kinds.ARRAYS):
            yield _CONTAINER
        elif self.views:
            yield from self._sources(node)

    def _sources(self, node: Any) -> Iterator[Binding | str]:
        """The bindings whose tensor the expression may be, and those outside who may have it."""
        match node:
            case cst.Name() if node in self.bindings.of:
                yield self.bindings.of[node]
            case cst.Subscript():
                types = self.inference.types
                if not any(types[x].is_only(kinds.LIST) or types[x].dtypes == kinds.BOOL for x in syntax.indices(node)):
                    yield from self._items(node.value)
            case cst.Attribute(attr=cst.Name("T" | "mT" | "data")):
                yield from self._sources(node.value) if self.views else ()
            case cst.Attribute() if node.attr.value != "shape":
                yield f"`{syntax.code(node)}`" if syntax.is_path(node) else _CONTAINER
            case cst.IfExp():
                yield from (*self._sources(node.body), *self._sources(node.orelse))
            case cst.Call():
                yield from self._returned(node)

    def _returned(self, call: Any) -> Iterator[Binding | str]:
        imported = self.bindings.imported.get(call.func, "")
        name = imported.rpartition(".")[2] if imported.startswith("paddle.") else syntax.method_name(call)
        if callee := self.inference.callees.get(call):
            results = [part for value in callee.returns for part in syntax.elements(value) or [value]]
            if any(self.bindings.of.get(syntax.root(value)) in self._outsiders for value in results):
                yield from (source for argument in call.args for source in self._sources(argument.value))
        elif name in tensors.SAME_TENSOR or name.endswith("_") or (self.views and name in tensors.VIEWS):
            yield from self._sources(
                call.args[0].value if imported and call.args else getattr(call.func, "value", None)
            )
        elif name == "get":
            yield _CONTAINER


def _displayed(node: Any) -> Iterator[Any]:
    for element in node.elements if isinstance(node, cst.List | cst.Tuple | cst.Dict) else ():
        yield from (element.value, *_displayed(element.value))
