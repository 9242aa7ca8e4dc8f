"""Marks the nodes whose results must be worked out while tracing, however large they are."""

from collections.abc import Iterator
from dataclasses import replace

from jaxops._graph.facts import data, reached, sources, static_reads
from jaxops._graph.graph import Graph, Node


def with_host_marks(graph: Graph) -> Graph:
    roots = [name for node in graph.body.walk() for _, name in static_reads(node)]
    for node in graph.body.walk():
        if node.op == "while":  # its counters are wanted too, since the host keeps them exact
            (body,) = node.blocks
            counters = (name for name in body.arguments if getattr(graph.type(name).dtype, "kind", "") == "i")
            roots += [body.results[0], *counters]
        roots += node.inputs["Condition"] if node.blocks else ()
    varying = data(graph)
    wanted = reached(sources(graph.body, through_shapes=False), (name for name in roots if name not in varying))

    def mark(node: Node) -> Iterator[Node]:
        arguments = (name for block in node.blocks for name in block.arguments)
        yield node if wanted.isdisjoint((*node.writes(), *arguments)) else replace(node, on_host=True)

    return replace(graph, body=graph.body.rewritten(mark))
