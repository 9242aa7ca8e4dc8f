"""Checks that a pass kept the invariants which `graph.py` states.

A file may itself be damaged or declare a wrong type, so a pass is blamed only for what was right before it.
"""

from collections import ChainMap, Counter
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp

from jaxops._base.dtypes import dtype_kind
from jaxops._base.traits import SizedByValues
from jaxops._graph.facts import has_trait, static_reads
from jaxops._graph.graph import UNSET, Block, Branch, Graph, Loop, Op, Segment, Type
from jaxops._registry import call
from jaxops._registry.records import RECORDS
from jaxops.errors import InputError

_TRIAL_SIZE = 32  # stands for each dynamic size


class InvalidGraph(AssertionError):
    """A fault in a pass."""


def verify(name: str, before: Graph, after: Graph) -> None:
    faults = [*_malformed(after), *([] if after.stage == "read" else _second_writes(after))]
    excused = {} if before.stage == "checked" else dangling_reads(before)
    dangling = {value: reader for value, reader in dangling_reads(after).items() if value not in excused}
    faults += [f"{reader} reads {value!r}, which nothing writes" for value, reader in dangling.items()]
    if before.stage == "checked" and not faults:
        faults += _wrong_types(before, after)
    if faults:
        raise InvalidGraph("\n  ".join([f"the pass {name} left an invalid graph:", *faults]))


def dangling_reads(graph: Graph) -> dict[str, str]:
    """The names that are read where they are not defined, each with a reader's label."""

    def visit(block: Block, defined: ChainMap[str, None]) -> Iterator[tuple[str, str]]:
        defined.update(dict.fromkeys(block.arguments))
        for node in block.nodes:
            yield from ((name, node.origin.label) for name in node.reads() if name not in defined)
            for inner in node.blocks:  # before single assignment, a block writes the variables around it
                yield from visit(inner, defined if graph.stage == "read" else defined.new_child())
            defined.update(dict.fromkeys(node.writes()))
        yield from ((name, "an output") for name in block.results if name not in defined)

    defined = ChainMap(dict.fromkeys([UNSET, *graph.weight_names]))
    found = dict(reversed(list(visit(graph.body, defined))))  # the first reader stays
    return found | {name: "an update" for name in graph.updates.values() if name not in defined}


def _second_writes(graph: Graph) -> list[str]:
    writes = Counter([*graph.weight_names, *graph.body.arguments])
    for node in graph.body.walk():
        writes.update(name for block in node.blocks for name in block.arguments)
        writes.update([] if isinstance(node, Segment) else node.writes())
    return [f"{name!r} is written {count} times" for name, count in writes.items() if count > 1]


def _malformed(graph: Graph) -> Iterator[str]:
    for node in graph.body.walk():
        match node:
            case Branch():
                counts = {len(node.then.results), len(node.otherwise.results), len(node.outputs)}
            case Loop():
                next_state = node.body.results[1:]
                counts = set(map(len, (node.first_state, node.body.arguments, next_state, node.outputs)))
            case _:
                continue
        if len(counts) > 1:
            yield f"the blocks of {node.origin.label} do not match its inputs and outputs"


def _wrong_types(before: Graph, after: Graph) -> Iterator[str]:
    """Each op that the pass made, changed or retyped is traced on its inputs' declared types."""
    old = {node.id: node for node in before.body.ops() if node.writes()}
    for node in after.body.ops():
        names = (*node.reads(), *node.writes())
        if not node.writes() or (old.get(node.id) == node and all(before.type(n) == after.type(n) for n in names)):
            continue
        if faults := _contradictions(after, node):
            ancestors = [other for other in old.values() if other.origin == node.origin]
            if all(_contradictions(before, other) == [] for other in ancestors):
                yield from faults


def _contradictions(graph: Graph, node: Op) -> list[str] | None:
    """Of a rank, a fixed size or the kind of dtype. None if the declared types are not enough to trace the op."""
    types = {name: graph.type(name) for name in node.reads()}
    if has_trait(node, SizedByValues) or any(static_reads(node)):
        return None
    if any(declared.shape is None or declared.dtype is None for declared in types.values()):
        return None
    record = RECORDS[node.op]

    def run(values: dict[str, Any]) -> dict[str, Any]:
        arguments = call.node_arguments(record, node.inputs, node.attrs, node.attr_inputs, values)
        results = call.run_function(record, *arguments)
        return {slot: results[slot] for slot in node.outputs}

    try:
        results = jax.eval_shape(run, {name: _trial(declared) for name, declared in types.items()})
    except InputError:
        return None  # the trial sizes do not suit it
    pairs = (pair for slot, names in node.outputs.items() for pair in zip(names, jax.tree.leaves(results[slot])))
    return [
        f"{node.op} gives {Type(value.shape, value.dtype)} for {name!r}, which is declared {graph.type(name)}"
        for name, value in pairs
        if not _describes(graph.type(name), value)
    ]


def _trial(declared: Type) -> jax.ShapeDtypeStruct:
    shape = [_TRIAL_SIZE if size < 0 else size for size in declared.shape or ()]
    return jax.ShapeDtypeStruct(shape, jax.dtypes.canonicalize_dtype(jnp.dtype(declared.dtype)))


def _describes(declared: Type, value: Any) -> bool:
    """Only the kind of dtype counts, as x64 and the weights decide the width. `scalars.py` gives () its axis."""
    has_shape = declared.admits(value.shape) or (value.shape, declared.shape) == ((), (1,))
    return has_shape and (declared.dtype is None or dtype_kind(declared.dtype) == dtype_kind(value.dtype))
