"""Finds int64 arithmetic on data that is likely to overflow in 32 bits.

Each integer value gets a magnitude. Data is taken to be as large as a token id, and a size as large as a long
sequence, so masks, positions and lengths pass, and hashes and products of data do not.
"""

import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from jaxops._base.traits import IntegerBound, ReadsShape
from jaxops._graph.facts import data_dependent_values, trait
from jaxops._graph.graph import Block, Graph, Loop, Op
from jaxops._registry import call, host
from jaxops._registry.records import RECORDS

_DATA, _SIZE, _LIMIT = 2.0**20, 2.0**10, 2.0**31


def first_overflow(graph: Graph) -> Op | None:
    """Of a simplified graph."""
    if not any(_may_overflow(graph, node) for node in graph.body.ops()):
        return None
    from_data, given = data_dependent_values(graph), [*graph.body.arguments, *graph.weight_names]
    magnitudes = defaultdict(lambda: 1.0, {name: 1.0 if graph.type(name).dtype == bool else _DATA for name in given})

    def overflows(block: Block, in_loop: bool) -> Iterator[Op]:
        for node in block.nodes:
            if isinstance(node, Op):
                magnitudes.update(dict.fromkeys(node.writes(), _magnitude(graph, node, magnitudes)))
                on_device = in_loop or from_data.intersection(node.reads())  # as a compiled loop's counter is
                if magnitudes[node.id] >= _LIMIT and on_device and _may_overflow(graph, node):
                    yield node
            elif isinstance(node, Loop):
                magnitudes.update({v.argument: max(magnitudes[v.first], _SIZE) for v in node.state})
                yield from overflows(node.body, True)
                magnitudes.update({v.last: magnitudes[v.result] for v in node.state})
            else:
                yield from (found for inner in node.blocks for found in overflows(inner, in_loop))
                for name, *results in zip(node.writes(), *(inner.results for inner in node.blocks)):
                    magnitudes[name] = max(magnitudes[result] for result in results)

    return next(overflows(graph.body, False), None)


def _may_overflow(graph: Graph, node: Op) -> bool:
    return bool(trait(node, IntegerBound)) and any(graph.type(name).dtype == np.int64 for name in node.writes())


def _magnitude(graph: Graph, node: Op, magnitudes: dict[str, float]) -> float:
    record, read = RECORDS[node.op], [name for names in node.inputs.values() for name in names]
    if graph.type(node.id).dtype == bool:
        return 1.0
    operands, options = call.node_arguments(record, node.inputs, node.attrs, {}, magnitudes)
    if not node.reads():
        value = next(iter((host.run_numpy_impl(record, operands, options, only_small=True) or {}).values()), None)
        return float(np.abs(value.astype(complex)).max(initial=0)) if isinstance(value, np.ndarray) else _SIZE
    if growth := trait(node, IntegerBound):
        options |= {name: magnitudes[values[0]] for name, values in node.attr_inputs.items() if name in record.traced}
        try:
            return float(growth.bound(**call.by_parameter(record, operands, options)))
        except OverflowError:
            return math.inf
    if trait(node, ReadsShape) or not read:
        return _SIZE
    return max((magnitudes[n] for n in read if getattr(graph.type(n).dtype, "kind", "i") in "iub"), default=_DATA)
