"""Compares two graphs of one layer, such as those of its two modes. They share only the weights' names."""

from collections import defaultdict
from typing import Any

from jaxops._base.traits import Draws, Trains
from jaxops._graph.facts import attributes, dependencies, has_trait, reachable
from jaxops._graph.graph import Graph, Op


def are_alike(a: Graph, b: Graph) -> bool:
    """Whether they have the same nodes in the same order, whatever their values are called."""
    return _spelled(a) == _spelled(b)


def _spelled(graph: Graph) -> list[Any]:
    numbers: dict[str, Any] = {name: name for name in graph.weight_names}

    def numbered(names: Any) -> list[Any]:
        return [numbers.setdefault(name, len(numbers)) for name in names]

    lines: list[Any] = [numbered(graph.body.arguments)]
    for node in graph.body.walk():
        lines += [node.op, numbered(node.reads()), numbered(node.writes())]
        lines += [numbered([*block.arguments, *block.results]) for block in node.blocks]
        if isinstance(node, Op):
            lines += [[*node.inputs, *node.attr_inputs, *node.outputs], repr(attributes(node))]  # NaN equals NaN
    return [*lines, numbered(graph.body.results), sorted(zip(graph.updates, numbered(graph.updates.values())))]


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
