"""Runs some ops in half precision: as the weights were given, or as `auto_cast` asks."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from jaxops._base.auto_cast import Policy
from jaxops._base.traits import Product
from jaxops._graph.facts import data_dependent_values, has_trait
from jaxops._graph.graph import FreshNames, Graph, Op, Type, rename_slots, unary
from jaxops._graph.graph_pass import graph_pass
from jaxops._registry.records import RECORDS


@graph_pass
def cast_products(graph: Graph, dtype: str) -> Graph:
    """The file's float32 constants, such as masks and positions, would otherwise promote everything after them back."""
    return _in_half_precision(graph, dtype, lambda node: has_trait(node, Product), widens=False)


@graph_pass
def apply_policy(graph: Graph, policy: Policy) -> Graph:
    """Each result is widened again, so the other ops run in float32, and loops and outputs keep their dtypes."""

    def is_narrowed(node: Op) -> bool:
        declaration = RECORDS[node.op].declaration
        return policy.dtype_for(declaration.names, declaration.traits) == policy.dtype

    return _in_half_precision(graph, policy.dtype, is_narrowed, widens=True)


def _in_half_precision(graph: Graph, dtype: str, is_narrowed: Callable[[Op], bool], *, widens: bool) -> Graph:
    names, from_data = FreshNames(graph), data_dependent_values(graph)

    def renamed(values: list[str]) -> dict[str, str]:
        return {name: names.like(name) for name in values if _may_be_float32(graph.type(name))}

    def cast(node: Op) -> Iterator[Op]:
        if not (is_narrowed(node) and from_data.intersection(node.reads())):  # a table of positions keeps its digits
            yield node
            return
        operands = renamed([name for group in node.inputs.values() for name in group])
        results = renamed(node.writes() if widens else [])
        for name, narrow in operands.items():
            yield unary(node.origin, "_recast", name, narrow, was="float32", dtype=dtype)
        node = replace(node, inputs=rename_slots(node.inputs, lambda name: operands.get(name, name)))
        yield node.writing(lambda name: results.get(name, name))
        for name, narrow in results.items():
            yield unary(node.origin, "_recast", narrow, name, was=dtype, dtype="float32")

    return graph.with_ops(cast, names)


def _may_be_float32(declared: Type) -> bool:
    return not declared.is_array and (declared.dtype is None or declared.dtype in ("float32", "float64"))
