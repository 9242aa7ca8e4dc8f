"""Splits off what follows from the weights alone, so that `predictor` computes it once."""

from dataclasses import replace

from jaxops._base.traits import SizedByValues
from jaxops._graph.facts import downstream, has_trait, static_reads
from jaxops._graph.graph import Block, Graph, Node, Tensor
from jaxops._graph.graph_pass import graph_pass


@graph_pass
def hoist_weight_computation(graph: Graph) -> tuple[Graph, Graph]:
    """A graph that prepares the weights, and the rest, whose weights are the first one's results."""
    from_weights = downstream(graph.body, graph.weight_names, through_shapes=False)
    roots = list(graph.body.arguments)
    for node in graph.body.walk():  # the first graph is compiled whole, so these cannot be in it
        if node.blocks or has_trait(node, SizedByValues) or any(name in from_weights for _, name in static_reads(node)):
            roots += [*node.writes(), *(name for block in node.blocks for name in block.arguments)]
    per_call = downstream(graph.body, roots)

    def kept(node: Node) -> list[Node]:
        """Constants stay in both graphs, as sizes need them while tracing."""
        return [node] if per_call.intersection(node.writes()) or from_weights.isdisjoint(node.writes()) else []

    rest = graph.body.rewritten(kept)
    once = Block([], [node for node in graph.body.walk() if per_call.isdisjoint(node.writes())], rest.needs())
    weights = [Tensor(name, graph.type(name).shape or (), graph.type(name).dtype) for name in once.results]  # type: ignore[arg-type]
    return replace(graph, inputs=[], body=once), replace(graph, weights=weights, body=rest)
