"""Gives every write a name of its own: static single assignment, for structured control flow.

A file's names are variables. A legacy op may write one again, a PIR op may work in place, and a block may write one
from outside. The pass walks the nodes in order, and keeps each variable's current value. A read is renamed to that
value, and a write makes a new one. Each variable that is written inside a branch or a loop becomes a further result of
its blocks and a further output of the node, and a loop also carries it in its state. Pruning drops the unread ones.
"""

from collections import ChainMap
from dataclasses import replace

from jaxops._graph.facts import in_place_variables
from jaxops._graph.graph import UNSET, Block, Branch, FreshNames, Graph, Loop, Node, Op, Segment
from jaxops._graph.graph_pass import graph_pass

_Current = ChainMap[str, str]  # each variable's current value


@graph_pass
def to_single_assignment(graph: Graph) -> Graph:
    renamer, current = _Renamer(graph), ChainMap({weight.name: weight.name for weight in graph.weights})
    body = renamer.block(graph.body, current)
    updates = {**graph.updates, **{w.name: current[w.name] for w in graph.weights if current[w.name] != w.name}}
    stage = "assigned" if graph.stage == "read" else graph.stage
    return replace(graph, body=body, types=renamer.names.types, updates=updates, stage=stage)


class _Renamer:
    def __init__(self, graph: Graph) -> None:
        self.names, self.in_place, self.taken = FreshNames(graph), in_place_variables(graph), graph.weight_names

    def variable(self, name: str) -> str:
        return self.in_place.get(name, name)

    def write(self, name: str, current: _Current, *, may_keep_name: bool = True) -> str:
        """The variable's new value. An op's first write keeps the file's name."""
        value = name if may_keep_name and name not in self.taken else self.names.like(name)
        current[self.variable(name)] = value
        self.taken.add(value)
        return value

    def block(self, block: Block, current: _Current) -> Block:
        arguments = [self.write(name, current) for name in block.arguments]
        nodes = [self.node(node, current) for node in block.nodes]
        return Block(arguments, nodes, [current.get(self.variable(name), name) for name in block.results])

    def node(self, node: Node, current: _Current) -> Node:
        assert not isinstance(node, Segment)
        node = node.reading(lambda name: current.get(self.variable(name), name))
        if isinstance(node, Op):
            return replace(node.writing(lambda name: self.write(name, current)), overwrites={})
        return self.control_flow(node, current)

    def control_flow(self, node: Branch | Loop, current: _Current) -> Node:
        inside = (inner for block in node.blocks for inner in block.walk())
        written = list(dict.fromkeys(self.variable(name) for inner in inside for name in inner.writes()))

        def new_values(scope: _Current) -> list[str]:
            return [self.write(variable, scope, may_keep_name=False) for variable in written]

        def returning_its_writes(block: Block) -> Block:
            scope = current.new_child()
            carried = new_values(scope) if isinstance(node, Loop) else []
            new = self.block(block, scope)
            return Block(new.arguments + carried, new.nodes, new.results + [scope.get(v, UNSET) for v in written])

        new = node.with_blocks(returning_its_writes)
        if isinstance(new, Loop):
            new = replace(new, first_state=new.first_state + [current.get(variable, UNSET) for variable in written])
        further = new_values(current)
        return replace(new, outputs=[self.write(name, current) for name in node.outputs] + further)
