"""Splits off what follows from the weights alone, so that `predictor` computes it once."""

from dataclasses import replace

from jaxops._base.traits import SizedByValues
from jaxops._graph.facts import downstream, sources, static_reads, trait
from jaxops._graph.graph import Block, Graph, Tensor


def hoisted(graph: Graph) -> tuple[Graph, Graph]:
    """A graph that prepares the weights, and the rest, whose weights are the first one's results."""
    edges = sources(graph.body)
    weighted = downstream(sources(graph.body, through_shapes=False), (weight.name for weight in graph.weights))
    awkward = (
        node
        for node in graph.body.walk()
        if any((node.blocks, trait(node, SizedByValues))) or any(name in weighted for _, name in static_reads(node))
    )
    states = [name for node in graph.body.walk() for block in node.blocks for name in block.arguments]
    late = downstream(edges, [*graph.body.arguments, *states, *(name for node in awkward for name in node.writes())])
    early = [node for node in graph.body.walk() if late.isdisjoint(node.writes())]
    rest = graph.body.rewritten(lambda n: [n] * (not late.isdisjoint(n.writes()) or weighted.isdisjoint(n.writes())))
    prepared = rest.needs()
    weights = [Tensor(name, graph.type(name).shape or (), graph.type(name).dtype) for name in prepared]  # type: ignore[arg-type]
    return replace(graph, inputs=[], body=Block([], early, prepared)), replace(graph, weights=weights, body=rest)
