"""Finds int64 arithmetic on data that is likely to overflow in 32 bits.

Each integer value gets a magnitude. Data is taken to be as large as a token id, and a size as large as a long
sequence, so masks, positions and lengths pass, and hashes and products of data do not.
"""

import math
from collections import defaultdict
from typing import Any

import numpy as np

from jaxops._base.traits import Grows, ReadsShape
from jaxops._graph.facts import data, has, trait
from jaxops._graph.graph import Block, Graph, Node
from jaxops._registry import call, host
from jaxops._registry.records import RECORDS

_DATA, _SIZE, _LIMIT = 2.0**20, 2.0**10, 2.0**31


def first_overflow(graph: Graph) -> Node | None:
    """Of a simplified graph."""
    varying, found = data(graph), []
    if not any(trait(node, Grows) and _is_wide(graph, node) for node in graph.body.walk()):
        return None
    given = [*graph.body.arguments, *(weight.name for weight in graph.weights)]
    magnitudes = defaultdict(lambda: 1.0, {name: 1.0 if graph.type(name).dtype == bool else _DATA for name in given})

    def visit(block: Block, in_loop: bool) -> None:
        for node in block.nodes:
            if not node.blocks:
                magnitude = _magnitude(graph, node, magnitudes)
                magnitudes.update(dict.fromkeys(node.writes(), magnitude))
                # A compiled loop does its counter's arithmetic on the device too.
                on_device = in_loop or not varying.isdisjoint(node.reads())
                if magnitude >= _LIMIT and on_device and has(node, Grows) and _is_wide(graph, node):
                    found.append(node)
                continue
            for name, first in zip(node.blocks[0].arguments, node.inputs["X"]):
                magnitudes[name] = max(magnitudes[first], _SIZE)
            for inner in node.blocks:
                visit(inner, in_loop or node.op == "while")
            count = len(node.outputs["Out"])
            for name, *results in zip(node.outputs["Out"], *(inner.results[-count:] for inner in node.blocks)):
                magnitudes[name] = max(magnitudes[result] for result in results)

    visit(graph.body, False)
    return found[0] if found else None


def _is_wide(graph: Graph, node: Node) -> bool:
    return any(graph.type(name).dtype == np.int64 for name in node.writes())


def _magnitude(graph: Graph, node: Node, magnitudes: dict[str, float]) -> float:
    record, read = RECORDS[node.op], [name for names in node.inputs.values() for name in names]
    if graph.type(next(node.writes())).dtype == bool:
        return 1.0
    if not any(node.reads()):
        arguments = call.gathered(record, {}, node.attrs, {})
        small = math.prod(host.made_shape(record, *arguments) or ()) <= host.SMALL
        value = next(iter((host.by_twin(record, *arguments) or {}).values()), None) if small else None
        return float(np.abs(value.astype(complex)).max(initial=0)) if isinstance(value, np.ndarray) else _SIZE
    if grows := trait(node, Grows):
        operands, options = call.gathered(record, node.inputs, node.attrs, magnitudes)
        computed: dict[str, Any] = {
            key: magnitudes[names[0]] for key, names in node.attr_inputs.items() if key in record.traced
        }
        try:
            return float(grows.bound(**call.bound(record, operands, options | computed)))
        except OverflowError:
            return math.inf
    integers = [magnitudes[name] for name in read if getattr(graph.type(name).dtype, "kind", "") in "iub"]
    if trait(node, ReadsShape) or not read:
        return _SIZE
    return max(integers, default=_DATA)
