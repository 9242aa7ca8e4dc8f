"""Drops the nodes, outputs and loop state that no result depends on."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import compress

from jaxops._graph.facts import reached, sources
from jaxops._graph.graph import Block, Graph, Node


def pruned(graph: Graph) -> Graph:
    needed = reached(sources(graph.body), [*graph.body.results, *graph.updates.values()])

    def prune(node: Node) -> Iterator[Node]:
        if needed.isdisjoint(node.writes()):
            return
        if not node.blocks:
            outputs = {slot: names for slot, names in node.outputs.items() if not needed.isdisjoint(names)}
            yield replace(node, outputs=outputs)
            return
        is_loop = node.op == "while"
        kept = [name in needed for name in (node.blocks[0].arguments if is_loop else node.outputs["Out"])]
        blocks = tuple(
            Block(list(compress(b.arguments, kept)), b.nodes, list(compress(b.results, [True] * is_loop + kept)))
            for b in node.blocks
        )
        inputs = node.inputs | {"X": list(compress(node.inputs["X"], kept))}
        yield replace(node, inputs=inputs, outputs={"Out": list(compress(node.outputs["Out"], kept))}, blocks=blocks)

    return replace(graph, body=graph.body.rewritten(prune))
