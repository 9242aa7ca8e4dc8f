"""Gives every write a name of its own.

A file's names are variables: a legacy op may write one again, a PIR op may work in place, and a block may write one
from outside. After this pass such a write is a new value, and a block's writes are among its results.
"""

from collections import ChainMap
from dataclasses import replace

from jaxops._graph.facts import variables
from jaxops._graph.graph import UNDEFINED, Block, Graph, Names, Node, renamed

_Values = ChainMap[str, str]  # each variable's current value


def single_assignment(graph: Graph) -> Graph:
    renamer, weights = _Renamer(graph), [weight.name for weight in graph.weights]
    values = ChainMap({name: name for name in weights})
    body = renamer.block(graph.body, values)
    written = {name: values[name] for name in weights if values[name] != name}
    return replace(graph, body=body, types=renamer.names.types, updates={**graph.updates, **written})


class _Renamer:
    def __init__(self, graph: Graph) -> None:
        self.names, self.variables = Names(graph), variables(graph)
        self.taken = {weight.name for weight in graph.weights}

    def variable(self, name: str) -> str:
        return self.variables.get(name, name)

    def define(self, name: str, values: _Values) -> str:
        """The first write keeps the file's name."""
        value = values[self.variable(name)] = self.names.like(name) if name in self.taken else name
        self.taken.add(value)
        return value

    def again(self, variable: str, values: _Values) -> str:
        value = values[variable] = self.names.like(variable)
        return value

    def block(self, block: Block, values: _Values) -> Block:
        arguments = [self.define(name, values) for name in block.arguments]
        nodes = [self.node(node, values) for node in block.nodes]
        return Block(arguments, nodes, [values.get(self.variable(name), name) for name in block.results])

    def node(self, node: Node, values: _Values) -> Node:
        node = node.reading(lambda name: values.get(self.variable(name), name))
        if not node.blocks:
            return replace(node, outputs=renamed(node.outputs, lambda name: self.define(name, values)), overwrites={})
        written = (self.variable(name) for block in node.blocks for inner in block.walk() for name in inner.writes())
        carried, blocks = list(dict.fromkeys(written)), []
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
