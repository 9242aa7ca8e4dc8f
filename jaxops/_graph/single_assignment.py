"""Gives every write a name of its own.

A file's names are variables: a legacy op may write one again, a PIR op may work in place, and a block may write one
from outside. After this pass such a write is a new value, and a block's writes are among its results.
"""

from collections import ChainMap
from collections.abc import Iterator
from dataclasses import replace

from jaxops._base.traits import Aliases
from jaxops._graph.facts import first_slot, trait
from jaxops._graph.graph import UNDEFINED, Block, Graph, Names, Node, renamed, unary

_Values = ChainMap[str, str]  # each variable's current value


def single_assignment(graph: Graph) -> Graph:
    renamer, weights = _Renamer(graph), [weight.name for weight in graph.weights]
    values = ChainMap({name: name for name in weights})
    body = renamer.block(graph.body, values)
    written = {name: values[name] for name in weights if values[name] != name}
    return replace(graph, body=body, types=renamer.names.types, updates={**graph.updates, **written})


class _Renamer:
    def __init__(self, graph: Graph) -> None:
        self.names = Names(graph)
        self.taken = {weight.name for weight in graph.weights}
        self.variables: dict[str, str] = {}  # an in-place op's result is its operand's variable
        self.bases: dict[str, str] = {}  # of the variables that are views of another
        self.views: dict[str, list[str]] = {}
        for node in graph.body.walk():
            self.variables |= {name: self.variable(operand) for name, operand in node.overwrites.items()}
            if trait(node, Aliases) and node.outputs and first_slot(node) in node.inputs:
                view, source = next(node.writes()), self.variable(node.inputs[first_slot(node)][0])
                base = self.bases[view] = self.bases.get(source, source)
                self.views.setdefault(base, []).append(view)

    def variable(self, name: str) -> str:
        return self.variables.get(name, name)

    def sharing(self, variable: str) -> list[str]:
        """The other variables in the same memory."""
        base = self.bases.get(variable, variable)
        return [other for other in (base, *self.views.get(base, ())) if other != variable]

    def define(self, name: str, values: _Values) -> str:
        value = values[self.variable(name)] = self.names.like(name) if name in self.taken else name
        self.taken.add(value)
        return value

    def again(self, variable: str, values: _Values) -> str:
        """A value that the file does not name."""
        value = values[variable] = self.names.like(variable)
        return value

    def written(self, node: Node) -> list[str]:
        """The variables that its blocks write."""
        direct = (self.variable(name) for block in node.blocks for inner in block.walk() for name in inner.writes())
        return list(dict.fromkeys(name for variable in direct for name in (variable, *self.sharing(variable))))

    def block(self, block: Block, values: _Values) -> Block:
        arguments = [self.define(name, values) for name in block.arguments]
        nodes = [new for node in block.nodes for new in self.node(node, values)]
        return Block(arguments, nodes, [values.get(self.variable(name), name) for name in block.results])

    def node(self, node: Node, values: _Values) -> Iterator[Node]:
        read = node.reading(lambda name: values.get(self.variable(name), name))
        if node.blocks:
            yield self.control_flow(read, values)
            return
        yield replace(read, outputs=renamed(node.outputs, lambda name: self.define(name, values)), overwrites={})
        for variable in () if trait(node, Aliases) else map(self.variable, node.writes()):
            for other in filter(values.__contains__, self.sharing(variable)):
                if other in self.bases:
                    yield unary("_stop_gradient", node.label, values[variable], self.again(other, values))
                else:
                    inputs = {"X": [values[other]], "View": [values[variable]]}
                    yield Node("_written_through_view", node.label, inputs, {"Out": [self.again(other, values)]})

    def control_flow(self, node: Node, values: _Values) -> Node:
        carried, blocks = self.written(node), []
        for block in node.blocks:
            inner = values.new_child()
            arguments = [self.again(variable, inner) for variable in carried] if node.op == "while" else []
            new = self.block(block, inner)
            results = [inner.get(variable, UNDEFINED) for variable in carried]
            blocks.append(Block(new.arguments + arguments, new.nodes, new.results + results))
        first = [values.get(variable, UNDEFINED) for variable in carried] if node.op == "while" else []
        outputs = [self.again(variable, values) for variable in carried]
        return replace(
            node,
            inputs=node.inputs | {"X": node.inputs["X"] + first},
            outputs={"Out": [self.define(name, values) for name in node.outputs["Out"]] + outputs},
            blocks=tuple(blocks),
        )
