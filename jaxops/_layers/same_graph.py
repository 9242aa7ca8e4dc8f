"""Whether two exports of one layer compute the same."""

from typing import Any

from jaxops._graph.facts import attributes
from jaxops._graph.graph import Graph, Op


def are_alike(a: Graph, b: Graph) -> bool:
    """Whether they have the same nodes in the same order, whatever their values are called."""
    return _canonical(a) == _canonical(b)


def _canonical(graph: Graph) -> list[Any]:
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
