"""Runs products in the half precision that the weights were given in.

The file's float32 constants, such as masks and positions, would otherwise promote everything after them back.
"""

from collections.abc import Iterator
from dataclasses import replace

from jaxops._base.traits import Product
from jaxops._graph.facts import data, trait
from jaxops._graph.graph import Graph, Names, Node, renamed


def narrowed(graph: Graph, dtype: str) -> Graph:
    names, varying = Names(graph), data(graph)

    def narrow(node: Node) -> Iterator[Node]:
        if trait(node, Product) and not varying.isdisjoint(node.reads()):  # a table of positions keeps its digits
            new = {name: names.like(name) for group in node.inputs.values() for name in group}
            yield Node("_narrowed", node.label, {"X": list(new)}, {"Out": list(new.values())}, {"dtype": dtype})
            node = replace(node, inputs=renamed(node.inputs, new.__getitem__))
        yield node

    return replace(graph, body=graph.body.rewritten(narrow), types=names.types)
