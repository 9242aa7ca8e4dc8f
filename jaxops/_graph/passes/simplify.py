"""Removes what hides a graph's meaning from the other passes.

Copies go, and so does state that a loop never changes. An attribute that constants give becomes a plain attribute,
and one that is stacked from scalars reads those, so that the known ones stay known beside a traced one.
"""

from dataclasses import replace
from typing import Any

from jaxops._graph.graph import Block, Branch, Graph, Loop, Node, Op, Segment
from jaxops._graph.graph_pass import graph_pass
from jaxops._registry import call, host
from jaxops._registry.records import RECORDS


@graph_pass
def simplify(graph: Graph) -> Graph:
    """Raises a ValueError for a constant that is too large to make."""
    simplifier = _Simplifier(graph)
    body = simplifier.block(graph.body)
    return replace(graph, body=body, updates={name: simplifier.value(new) for name, new in graph.updates.items()})


class _Simplifier:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.same_as = {node.id: node.inputs["X"][0] for node in graph.body.ops() if node.op == "assign"}
        self.constants: dict[str, Any] = {}
        self.scalars_of: dict[str, list[str]] = {}  # of each vector that is stacked from them
        self.makers: dict[str, Op] = {}

    def value(self, name: str) -> str:
        while name in self.same_as:
            name = self.same_as[name]
        return name

    def block(self, block: Block) -> Block:
        nodes: list[Node] = []
        for node in (node.reading(self.value) for node in block.nodes if not isinstance(node, Segment)):
            if isinstance(node, Branch | Loop):
                node = self.without_invariants(node) if isinstance(node, Loop) else node
                nodes.append(node.with_blocks(self.block))
            elif node.id not in self.same_as:
                self.makers[node.id] = self.as_index(self.with_constants(node))
                nodes.append(self.makers[node.id])
        return Block(block.arguments, nodes, [self.value(name) for name in block.results])

    def without_invariants(self, loop: Loop) -> Loop:
        invariants = [variable for variable in loop.state if self.value(variable.result) == variable.argument]
        self.same_as |= {name: variable.first for variable in invariants for name in (variable.argument, variable.last)}
        return loop.with_state([variable for variable in loop.state if variable.last not in self.same_as])

    def with_constants(self, node: Op) -> Op:
        record, attrs, attr_inputs = RECORDS[node.op], dict(node.attrs), {}
        try:
            for attribute, names in node.attr_inputs.items():
                if all(name in self.constants for name in names):
                    attrs[attribute] = call.computed_attribute(record, attribute, [self.constants[n] for n in names])
                else:
                    attr_inputs[attribute] = [item for name in names for item in self.scalars_of.get(name, [name])]
            node = replace(node, attrs=attrs, attr_inputs=attr_inputs)
            if all(name in self.constants for name in node.reads()):
                self.evaluate(node)
        except (ValueError, TypeError) as error:
            raise ValueError(f"{node.origin.label}: {error}") from error
        if node.op in ("stack", "concat"):
            shapes = [self.graph.type(name).shape for name in node.inputs["X"]]
            if all(shape is not None and set(shape) <= {1} for shape in shapes):
                self.scalars_of[node.id] = node.inputs["X"]
        return node

    def evaluate(self, node: Op) -> None:
        record = RECORDS[node.op]
        arguments = call.node_arguments(record, node.inputs, node.attrs, {}, self.constants)
        for slot, value in (host.run_numpy_impl(record, *arguments, only_small=True) or {}).items():
            names = node.outputs.get(slot, [])
            if len(names) == 1 and host.is_small(value):
                self.constants[names[0]] = value

    def as_index(self, node: Op) -> Op:
        """PIR writes `x[t, ::2]` as a slice from t to t + 1 and a squeeze, which hides that its shape is fixed."""
        sliced = self.makers.get(node.inputs["X"][0]) if node.op == "squeeze2" else None
        if sliced is None or sliced.op != "strided_slice" or sliced.attrs.get("decrease_axis"):
            return node
        bounds = (sliced.attr_inputs.get(name, ()) for name in ("starts", "ends"))
        indexed = {axis for axis, start, end in zip(sliced.attrs["axes"], *bounds) if self.is_one_more(end, start)}
        if not (axes := node.attrs.get("axes", ())) or not indexed.issuperset(axes):
            return node
        return replace(sliced, outputs={"Out": node.outputs["Out"]}, attrs=sliced.attrs | {"decrease_axis": axes})

    def is_one_more(self, name: str, than: str) -> bool:
        node = self.makers.get(name)
        if node is None or node.op != "scale" or node.reads() != [than]:
            return False
        return node.attrs.get("scale", 1) == node.attrs.get("bias") == 1
