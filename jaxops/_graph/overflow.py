"""Estimates which outputs hold integers too large for int32, so that a caller's `jit` gets them as int64.

Each integer value gets a magnitude. Data is taken to be as large as a token id, and a size as large as a long
sequence, so masks, positions, lengths and remainders stay small, and hashes and products of data do not.
"""

import math
from collections import defaultdict

import numpy as np

from jaxops._base.traits import IntegerBound, ReadsShape
from jaxops._graph.facts import trait
from jaxops._graph.graph import Block, Graph, Loop, Op
from jaxops._registry import call, host
from jaxops._registry.records import RECORDS

_DATA, _SIZE, _LIMIT = 2.0**20, 2.0**10, 2.0**31


def large_outputs(graph: Graph) -> list[bool]:
    """Of a simplified graph, for each output."""
    are_int64 = [graph.type(name).dtype == np.int64 for name in graph.body.results]
    if not any(are_int64):
        return are_int64
    given = [*graph.body.arguments, *graph.weight_names]
    magnitudes = defaultdict(lambda: 1.0, {name: 1.0 if graph.type(name).dtype == bool else _DATA for name in given})

    def estimate(block: Block) -> None:
        for node in block.nodes:
            if isinstance(node, Op):
                magnitudes.update(dict.fromkeys(node.writes(), _magnitude(graph, node, magnitudes)))
            elif isinstance(node, Loop):
                magnitudes.update({v.argument: max(magnitudes[v.first], _SIZE) for v in node.state})
                estimate(node.body)
                magnitudes.update({v.last: max(magnitudes[v.first], magnitudes[v.result]) for v in node.state})
            else:
                for inner in node.blocks:
                    estimate(inner)
                for name, *results in zip(node.writes(), *(inner.results for inner in node.blocks)):
                    magnitudes[name] = max(magnitudes[result] for result in results)

    estimate(graph.body)
    return [is_int64 and magnitudes[name] >= _LIMIT for name, is_int64 in zip(graph.body.results, are_int64)]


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
