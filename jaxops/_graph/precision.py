"""Runs products in the half precision that the weights were given in.

The file's float32 constants, such as masks and positions, would otherwise promote everything after them back.
"""

from collections.abc import Iterator
from dataclasses import replace

from jaxops._base.traits import Product
from jaxops._graph.facts import data_dependent_values, has_trait
from jaxops._graph.graph import FreshNames, Graph, Op, rename_slots
from jaxops._graph.passes import graph_pass


@graph_pass
def cast_products(graph: Graph, dtype: str) -> Graph:
    names, from_data = FreshNames(graph), data_dependent_values(graph)

    def cast(node: Op) -> Iterator[Op]:
        if has_trait(node, Product) and from_data.intersection(node.reads()):  # a table of positions keeps its digits
            new = {name: names.like(name) for group in node.inputs.values() for name in group}
            yield Op(node.origin, "_to_half", {"X": list(new)}, {"Out": list(new.values())}, {"dtype": dtype})
            node = replace(node, inputs=rename_slots(node.inputs, new.__getitem__))
        yield node

    return graph.with_ops(cast, names)
