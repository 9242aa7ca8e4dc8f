"""Removes what hides a graph's meaning from the other passes.

Copies go, and so does state that a loop never changes. An attribute that constants give becomes a plain attribute,
and one that is stacked from scalars reads those, so that the known ones stay known beside a traced one.
"""

import math
from dataclasses import replace
from itertools import compress
from typing import Any

from jaxops._base.sizes import require_within_limit
from jaxops._base.traits import Makes
from jaxops._graph.facts import trait
from jaxops._graph.graph import Block, Graph, Node
from jaxops._registry import call, host
from jaxops._registry.records import RECORDS


def simplified(graph: Graph) -> Graph:
    """Raises a ValueError for a constant that is too large to make."""
    simplifier = _Simplifier(graph)
    body = simplifier.block(graph.body)
    return replace(graph, body=body, updates={name: simplifier.value(v) for name, v in graph.updates.items()})


class _Simplifier:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.same: dict[str, str] = {}
        self.constants: dict[str, Any] = {}
        self.elements: dict[str, list[str]] = {}
        self.makers: dict[str, Node] = {}
        self.copies = {next(n.writes()): n.inputs["X"][0] for n in graph.body.walk() if self.is_copy(n)}

    def is_copy(self, node: Node) -> bool:
        if node.op != "assign":
            return False
        # Old files declare a 0-d value as (1,), and the runtime reshapes it where it is written.
        return self.graph.type(next(node.writes())).shape != (1,) or self.graph.type(node.inputs["X"][0]).shape == (1,)

    def value(self, name: str) -> str:
        return self.same.get(name, name)

    def block(self, block: Block) -> Block:
        nodes = []
        for node in block.nodes:
            node = node.reading(self.value)
            if node.blocks:
                node = self.without_invariants(node) if node.op == "while" else node
                nodes.append(replace(node, blocks=tuple(map(self.block, node.blocks))))
            elif (name := next(node.writes())) in self.copies:
                self.same[name] = node.inputs["X"][0]
            else:
                nodes.append(self.as_index(self.op(node)))
                self.makers[name] = nodes[-1]
        return Block(block.arguments, nodes, [self.value(name) for name in block.results])

    def without_invariants(self, node: Node) -> Node:
        (body,), changes = node.blocks, []
        for name, argument, first, result in zip(
            node.outputs["Out"], body.arguments, node.inputs["X"], body.results[1:]
        ):
            while result in self.copies:
                result = self.copies[result]
            changes.append(result != argument)
            if result == argument:
                self.same |= {name: first, argument: first}
        arguments, results = list(compress(body.arguments, changes)), list(compress(body.results, [True, *changes]))
        return replace(
            node,
            inputs=node.inputs | {"X": list(compress(node.inputs["X"], changes))},
            outputs={"Out": list(compress(node.outputs["Out"], changes))},
            blocks=(Block(arguments, body.nodes, results),),
        )

    def op(self, node: Node) -> Node:
        record, attrs, computed = RECORDS[node.op], dict(node.attrs), {}
        try:
            for attribute, names in node.attr_inputs.items():
                if all(name in self.constants for name in names):
                    attrs[attribute] = call.computed(record, attribute, [self.constants[name] for name in names])
                else:
                    computed[attribute] = [item for name in names for item in self.elements.get(name, [name])]
            node = replace(node, attrs=attrs, attr_inputs=computed)
            if all(name in self.constants for name in node.reads()):
                self.evaluate(node)
        except (ValueError, TypeError) as error:
            raise ValueError(f"{node.label}: {error}") from error
        if node.op in ("stack", "concat"):
            shapes = [self.graph.type(name).shape for name in node.inputs["X"]]
            if all(shape is not None and set(shape) <= {1} for shape in shapes):
                self.elements[next(node.writes())] = node.inputs["X"]
        return node

    def as_index(self, node: Node) -> Node:
        """PIR writes `x[t, ::2]` as a slice from t to t + 1 and a squeeze, which hides that its shape is fixed."""
        sliced = self.makers.get(node.inputs["X"][0]) if node.op == "squeeze2" else None
        if sliced is None or sliced.op != "strided_slice" or sliced.attrs.get("decrease_axis"):
            return node
        bounds = (sliced.attr_inputs.get(name, ()) for name in ("starts", "ends"))
        single = {axis for axis, start, end in zip(sliced.attrs["axes"], *bounds) if self.follows(end, start)}
        if not set() < set(axes := node.attrs.get("axes", ())) <= single:
            return node
        return replace(sliced, outputs={"Out": node.outputs["Out"]}, attrs=sliced.attrs | {"decrease_axis": axes})

    def follows(self, name: str, before: str) -> bool:
        node = self.makers.get(name)
        if node is None or node.op != "scale" or list(node.reads()) != [before]:
            return False
        return node.attrs.get("scale", 1) == node.attrs.get("bias") == 1

    def evaluate(self, node: Node) -> None:
        record = RECORDS[node.op]
        arguments = call.gathered(record, node.inputs, node.attrs, self.constants)
        if trait(node, Makes) and (shape := host.made_shape(record, *arguments)):
            require_within_limit(node.op, "shape", shape)
            if math.prod(shape) > host.SMALL:
                return
        for slot, value in (host.by_twin(record, *arguments) or {}).items():
            if len(names := node.outputs.get(slot, [])) == 1 and host.is_small(value):
                self.constants[names[0]] = (
                    value.reshape(1) if self.graph.type(names[0]).shape == (1,) and not value.ndim else value
                )
