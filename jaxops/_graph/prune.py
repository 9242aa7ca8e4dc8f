"""Drops the nodes, outputs and loop state that no result depends on."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import compress

from jaxops._graph.facts import upstream
from jaxops._graph.graph import Branch, Graph, Loop, Node, Op
from jaxops._graph.passes import graph_pass


@graph_pass
def prune(graph: Graph) -> Graph:
    needed = upstream(graph.body, [*graph.body.results, *graph.updates.values()])

    def needed_part(node: Node) -> Iterator[Node]:
        if needed.isdisjoint(node.writes()):
            return
        match node:
            case Op():
                outputs = {slot: names for slot, names in node.outputs.items() if needed.intersection(names)}
                yield replace(node, outputs=outputs)
            case Loop():
                yield node.with_state([variable for variable in node.state if variable.argument in needed])
            case Branch():
                kept = [name in needed for name in node.outputs]
                node = node.with_blocks(lambda block: replace(block, results=list(compress(block.results, kept))))
                yield replace(node, outputs=list(compress(node.outputs, kept)))

    return replace(graph, body=graph.body.rewritten(needed_part))
