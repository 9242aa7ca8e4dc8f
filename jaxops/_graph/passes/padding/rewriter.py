"""What the padding pass knows of each value so far, and the steps from which its rules are built."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from jaxops._graph.facts import data_dependent_values, read_values
from jaxops._graph.graph import FreshNames, Graph, Node, Op, Origin

SAFE = 1.0  # the padding between nodes: it has a logarithm and a reciprocal


class Obstacle(Exception):
    """The node would take padding for real entries."""


@dataclass(frozen=True)
class Padding:
    """Values with the same `count` also have the same capacity, which is their size along `axis`."""

    axis: int
    count: str  # the value that holds the number of real entries
    source: Node  # whose output first had that size
    may_be_output: bool = False


class Size(NamedTuple):
    """The size of one axis of a padded value."""

    value: str
    axis: int


Rule = Callable[["Rewriter", Op], None]


class Rewriter:
    def __init__(self, graph: Graph) -> None:
        self.names, self.from_data = FreshNames(graph), data_dependent_values(graph)
        self.graph = replace(graph, types=self.names.types)  # it sees the types of new names too
        self.padded: dict[str, Padding] = {}
        self.sizes: dict[str, list[Size]] = {}  # what each element is, of a value that is part of a padded one's shape
        self.makers: dict[str, Node] = {}
        self._nodes: list[Node] = []
        self._origin = Origin("")

    def rewritten(self, node: Node, rule: Rule | None) -> list[Node]:
        self._nodes, self._origin = [], node.origin
        if rule and isinstance(node, Op):
            rule(self, node)
        else:
            self.emit(node)
        return self._nodes

    def emit(self, node: Node) -> None:
        self._nodes.append(node)
        self.makers.update(dict.fromkeys(node.writes(), node))
        if self.from_data.intersection(read_values(node)):
            self.from_data.update(node.writes())

    def insert(self, op: str, like: str, inputs: Mapping[str, str | Sequence[str]], **attrs: Any) -> str:
        """Adds a node, and gives its result, which has the type of `like`."""
        result = self.names.like(like)
        self.emit(self.node(op, inputs, {"Out": result}, **attrs))
        return result

    def node(self, op: str, inputs: Mapping[str, Any], outputs: Mapping[str, Any], **attrs: Any) -> Op:
        slots = (
            {slot: [v] if isinstance(v, str) else list(v) for slot, v in side.items()} for side in (inputs, outputs)
        )
        return Op(self._origin, op, next(slots), next(slots), attrs)

    def new_count(self) -> str:
        return self.names.like("count", shape=(), dtype=np.dtype(np.int32))

    def capacity(self, name: str, axis: int) -> str:
        return self.insert("_capacity", self.new_count(), {"X": name}, axes=(axis,))

    def count(self, name: str, axis: int) -> str:
        """Of any value's axis."""
        padding = self.padded.get(name)
        return padding.count if padding and padding.axis == axis else self.capacity(name, axis)

    def filled(self, name: str, value: float, *, widens: bool = False) -> str:
        padding = self.padded[name]
        inputs = {"X": name, "Count": padding.count}
        result = self.insert("_fill_padding", name, inputs, axis=padding.axis, value=value, widens=widens)
        self.padded[result] = padding
        return result

    def aligned(self, names: Sequence[str]) -> dict[str, str]:
        """For each of these padded values, one that shares its count with the others."""
        own = {name: self.padded[name] for name in names}
        if len({padding.count for padding in own.values()}) == 1:
            return {name: name for name in names}
        results, count = {name: self.names.like(name) for name in own}, self.new_count()
        inputs = {"X": own, "Count": [padding.count for padding in own.values()]}
        axes = tuple(padding.axis for padding in own.values())
        self.emit(self.node("_aligned", inputs, {"Out": results.values(), "Count": count}, axes=axes))
        self.padded |= {results[name]: Padding(padding.axis, count, padding.source) for name, padding in own.items()}
        return {name: self.filled(result, SAFE) for name, result in results.items()}

    def emit_padded(self, node: Op, paddings: Mapping[str, Padding]) -> None:
        """Adds a node whose results are padded like this, and makes their padding safe."""
        raw = {name: self.names.like(name) for name in paddings}
        self.emit(node.writing(lambda name: raw.get(name, name)))
        for name, padding in paddings.items():
            inputs = {"X": raw[name], "Count": padding.count}
            self.emit(self.node("_fill_padding", inputs, {"Out": name}, axis=padding.axis, value=SAFE))
        self.padded |= paddings

    def emit_counted(self, op: str, inputs: Mapping[str, Any], result: str, source: Node, **attrs: Any) -> None:
        """Adds a node that gives a padded value with a new count."""
        count = self.new_count()
        node = self.node(op, inputs, {"Out": result, "Count": count}, **attrs)
        self.emit_padded(node, {result: Padding(attrs["axis"], count, source)})
