"""Builds a graph around an op's calls."""

import jax
import numpy as np

from jaxops._base.dtypes import CODES
from jaxops._graph.graph import Block, Graph, Op, Origin, Tensor, Type
from jaxops._graph.passes.host_nodes import mark_host_nodes
from jaxops._runtime.interpreter import interpret
from tests.helpers import quick_jit


class Builder:
    def __init__(self):
        self.nodes, self.types, self.inputs, self.known = [], {}, {}, {}

    def name(self, shape, dtype):
        self.types[name := f"v{len(self.types)}"] = Type(tuple(shape), np.dtype(dtype))
        return name

    def given(self, values):
        self.inputs[name := self.name(values.shape, values.dtype)] = values
        return name

    def node(self, op, inputs, shape, dtype, slot="Out", /, **attrs):
        name = self.name(shape, dtype)
        self.nodes.append(Op(Origin(op), op, {key: [value] for key, value in inputs.items()}, {slot: [name]}, attrs))
        return name

    def through(self, floats, values):
        """`values` of any dtype, from a function that takes a float32 array through some nodes."""
        shape = self.types[name := floats(np.real(values).astype(np.float32))].shape
        if values.dtype.kind == "c":
            return self.node("complex", {"X": name, "Y": floats(values.imag.astype(np.float32))}, shape, values.dtype)
        if values.dtype == np.float32:
            return name
        return self.node("cast", {"X": name}, shape, values.dtype, out_dtype=CODES[values.dtype.name])

    def call(self, call, slot, feed=lambda slot, values: None):
        """A node that gives one output slot, as pruning can leave any. `feed` may name an operand's source."""

        def operand(own, values):
            if own in call.record.static:
                self.known[name := self.name(values.shape, values.dtype)] = values
                return name
            return feed(own, values) or self.given(values)

        inputs = {own: [operand(own, x) for x in jax.tree.leaves(values)] for own, values in call.operands.items()}
        outputs = [self.name(y.shape, y.dtype) for y in jax.tree.leaves(call.shapes[slot])]
        self.nodes.append(Op(Origin(f"{slot} of {call.label}"), call.op, inputs, {slot: outputs}, call.attrs))
        return self.nodes[-1]

    def graph(self, nodes):
        results = [name for node in nodes for name in node.writes()]
        inputs, outputs = ([Tensor(name, *self.types[name][:2]) for name in side] for side in (self.inputs, results))
        return Graph(
            "test",
            inputs,
            outputs,
            [],
            set(),
            Block(list(self.inputs), list(self.nodes), results),
            self.types,
            "checked",
        )

    def run(self, *graphs):
        """The results of each graph, from one compilation."""
        marked = list(map(mark_host_nodes, graphs))
        both = quick_jit(lambda inputs: [interpret(graph, self.known, inputs)[0] for graph in marked])
        return both(list(self.inputs.values()))


def uses(calls):
    """Each call with each of its outputs. `XShape` is for grad ops alone."""
    pairs = ((call, slot) for call in calls for slot in call.record.schema.outputs if slot != "XShape")
    return [(call, slot) for call, slot in pairs if jax.tree.leaves(call.shapes[slot])]


def by_node(nodes, results):
    remaining = iter(results)
    return [[next(remaining) for _ in node.writes()] for node in nodes]
