"""Sizes that are read from padded values.

As a number, the size of the padded axis is the count. The other sizes stay known while tracing. In the shape of a new
tensor, the count stands for the capacity, and that tensor is padded too.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from jaxops._base.traits import Copies, Measures, Reshapes, ShapedBy
from jaxops._graph import facts
from jaxops._graph.graph import Op
from jaxops._graph.passes.padding.rewriter import Obstacle, Rewriter, Size
from jaxops._registry import call, host
from jaxops._registry.records import RECORDS


def measure(rewriter: Rewriter, node: Op) -> None:
    (name,), measures = node.reads(), facts.trait(node, Measures)
    padding = rewriter.padded[name]
    assert measures
    inputs = {"X": name, "Count": padding.count}
    rewriter.emit(rewriter.node("_measured", inputs, {"Out": node.id}, axis=padding.axis, quantity=measures.quantity))
    if measures.quantity == "shape":
        rewriter.sizes[node.id] = [Size(name, axis) for axis in range(rewriter.graph.type(name).rank)]


def passes_sizes_on(rewriter: Rewriter, node: Op) -> bool:
    reads = node.reads()
    if len(reads) != 1 or reads[0] not in rewriter.sizes or rewriter.graph.type(node.id).rank not in (0, 1):
        return False
    stays_whole = getattr(rewriter.graph.type(node.id).dtype, "kind", "") == "i"
    return stays_whole and (node.op in ("slice", "cast") or facts.has_trait(node, Copies, Reshapes))


def pass_sizes_on(rewriter: Rewriter, node: Op) -> None:
    sizes = rewriter.sizes[node.reads()[0]]
    if node.op == "slice":
        positions = _on_host(node, {node.reads()[0]: np.arange(len(sizes))})
        sizes = [sizes[position] for position in np.ravel(positions)]
    if not sizes or any(_is_count(rewriter, size) for size in sizes):
        rewriter.emit(node)
        rewriter.sizes[node.id] = sizes
        return
    attrs = {"axes": tuple(size.axis for size in sizes), "is_scalar": rewriter.graph.type(node.id).rank == 0}
    rewriter.emit(rewriter.node("_capacity", {"X": sizes[0].value}, {"Out": node.id}, **attrs))


def _is_count(rewriter: Rewriter, size: Size) -> bool:
    return rewriter.padded[size.value].axis == size.axis


def _on_host(node: Op, values: dict[str, Any]) -> Any:
    record = RECORDS[node.op]
    results = host.run_numpy_impl(
        record, *call.node_arguments(record, node.inputs, node.attrs, {}, values), only_small=True
    )
    return results and results[next(iter(node.outputs))]


def constant(rewriter: Rewriter, name: str) -> Any:
    """The number that a value of one element always is, or None."""
    node = rewriter.makers.get(name)
    if not isinstance(node, Op):
        return None
    if len(node.reads()) == 1 and facts.has_trait(node, Copies, Reshapes):
        return constant(rewriter, node.reads()[0])
    value = None if node.reads() else _on_host(node, {})
    return value.item() if isinstance(value, np.ndarray) and value.size == 1 else None


def shape_attribute(node: Op) -> str:
    shaped = facts.trait(node, ShapedBy)
    return shaped.attribute if shaped else ""


def shape_entries(rewriter: Rewriter, node: Op) -> list[Size | str]:
    """The entries of a shape that the graph computes: each a size of a padded value, or another scalar."""
    entries: list[Size | str] = []
    for name in node.attr_inputs.get(shape_attribute(node), ()):
        if name not in rewriter.sizes and rewriter.graph.type(name).shape not in ((), (1,)):
            raise Obstacle
        entries += rewriter.sizes.get(name, [name])
    return entries


def has_count_in_shape(rewriter: Rewriter, node: Op) -> bool:
    return any(name in rewriter.sizes for name in node.attr_inputs.get(shape_attribute(node), ()))


def counted_entry(rewriter: Rewriter, node: Op) -> tuple[int, str]:
    """The position of the count in the node's shape, and the padded value that it was read from."""
    entries = enumerate(shape_entries(rewriter, node))
    found = [(n, size.value) for n, size in entries if isinstance(size, Size) and _is_count(rewriter, size)]
    if len(found) != 1:
        raise Obstacle
    return found[0]


def with_capacities(rewriter: Rewriter, node: Op, entries: list[Size | str]) -> Op:
    """The node with these entries as its shape, where each size includes the padding."""
    names = [rewriter.capacity(*entry) if isinstance(entry, Size) else entry for entry in entries]
    return replace(node, attr_inputs=node.attr_inputs | {shape_attribute(node): names})
