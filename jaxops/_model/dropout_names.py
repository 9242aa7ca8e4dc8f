"""Finds the dropout nodes that two graphs have in common. They share only the names of their weights."""

from collections import defaultdict
from typing import Any

from jaxops._base.traits import Draws, Trains
from jaxops._graph.facts import dependencies, has_trait, reachable
from jaxops._graph.graph import Graph, Op


def same_dropouts(a: Graph, b: Graph) -> dict[str, str]:
    """For each result of a dropout node in `a`, a result of that node in `b`, where there is no doubt which it is.

    Two nodes are the same if the same weights lead to them, and both graphs have as many such nodes.
    """
    ours, theirs = _dropouts(a), _dropouts(b)
    pairs = (pair for key in ours if len(ours[key]) == len(theirs[key]) for pair in zip(ours[key], theirs[key]))
    return {name: other.id for node, other in pairs for name in node.writes()}


def _dropouts(graph: Graph) -> dict[Any, list[Op]]:
    edges, weights, found = dependencies(graph.body), graph.weight_names, defaultdict(list)
    for node in graph.body.ops():
        if has_trait(node, Trains) and has_trait(node, Draws):
            found[node.op, frozenset(weights & reachable(edges, [node.id]))].append(node)
    return found
