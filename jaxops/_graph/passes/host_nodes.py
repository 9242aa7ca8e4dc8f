"""Marks the nodes whose results must be worked out while tracing, however large they are."""

from dataclasses import replace

from jaxops._graph.facts import data_dependent_values, static_reads, upstream
from jaxops._graph.graph import Branch, Graph, Loop, Node
from jaxops._graph.graph_pass import graph_pass


@graph_pass
def mark_host_nodes(graph: Graph) -> Graph:
    def deciding_values(node: Node) -> list[str]:
        if isinstance(node, Loop):  # its counters too, since the host keeps them exact
            counters = (name for name in node.body.arguments if getattr(graph.type(name).dtype, "kind", "") == "i")
            return [node.condition, node.next_condition, *counters]
        return [node.condition] if isinstance(node, Branch) else [name for _, name in static_reads(node)]

    roots = {name for node in graph.body.walk() for name in deciding_values(node)} - data_dependent_values(graph)
    wanted = upstream(graph.body, roots, through_shapes=False)

    def mark(node: Node) -> list[Node]:
        made = [*node.writes(), *(name for block in node.blocks for name in block.arguments)]
        return [node if wanted.isdisjoint(made) else replace(node, on_host=True)]

    return replace(graph, body=graph.body.rewritten(mark))
