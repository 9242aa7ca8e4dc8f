"""Checks a graph against the registry at load, and gathers everything that is not supported."""

from collections import Counter
from dataclasses import replace

from jaxops._graph.facts import downstream
from jaxops._graph.graph import Graph, Op, printable
from jaxops._graph.graph_pass import graph_pass
from jaxops._graph.verify import dangling_reads
from jaxops._registry import attributes, call
from jaxops._registry.records import RECORDS
from jaxops.errors import InputError, UnsupportedModelError

Problems = Counter[tuple[str, str]]  # by op and reason


@graph_pass
def check_support(graph: Graph) -> tuple[Graph, Problems]:
    """The graph with current, typed attributes, and what stops it from running.

    An input that stands for an attribute is then among the node's `attr_inputs`, whatever the format.
    """
    if not graph.outputs:
        raise ValueError("it has no outputs, so it is truncated or not an export for inference")
    for name, reader in dangling_reads(graph).items():
        raise ValueError(f"it is damaged: {reader} reads {printable(name)}, which nothing writes")
    problems: Problems = Counter()

    def check(node: Op) -> list[Op]:
        node, reasons = upgraded(node)
        problems.update((printable(node.op), reason) for reason in reasons)
        return [node]

    graph = graph.with_ops(check)
    return graph if problems else replace(graph, stage="checked"), problems


@graph_pass
def drop_unsupported_updates(graph: Graph) -> Graph:
    """A write to a weight that cannot be computed, such as an RNN's `DropoutState`, is no reason to reject a model."""

    def unsupported_results(node: Op) -> list[str]:
        declared = RECORDS[node.op].schema.outputs if node.op in RECORDS else {}
        known = replace(node, outputs={slot: names for slot, names in node.outputs.items() if slot in declared})
        return node.writes() if upgraded(known)[1] else [name for name in node.writes() if name not in known.writes()]

    if not graph.updates:
        return graph
    lost = downstream(graph.body, (name for node in graph.body.ops() for name in unsupported_results(node)))
    kept = {name: value for name, value in graph.updates.items() if value not in lost}
    return replace(graph, updates=kept, skipped_updates=frozenset(graph.updates.keys() - kept))


def upgraded(node: Op) -> tuple[Op, list[str]]:
    """The node as a checked graph has it, and the reasons why it cannot run."""
    if node.op not in RECORDS:
        is_lod = node.op.startswith(("sequence_", "lod_"))
        return node, ["it works on LoD sequences, which jaxops lacks" if is_lod else "no such op in jaxops"]
    record, reasons, attrs = RECORDS[node.op], [], {}
    schema = record.schema

    def reason(error: Exception) -> str:
        return printable(str(error).removeprefix(f"{node.op}: "))

    try:
        written = node.attrs if node.version is None else attributes.upgraded(schema, node.attrs, node.version)
        call.check_names(record, node.inputs, [*written, *node.attr_inputs])
    except InputError as error:
        return node, [reason(error)]
    for name, value in written.items():
        try:
            if (value := attributes.typed_value(record, name, value)) is not None:
                attrs[name] = value
        except InputError as error:
            reasons.append(reason(error))
    reasons += [f"unknown attribute {printable(name)!r}" for name in node.attr_inputs if name not in record.parameters]
    reasons += [f"its output {printable(slot)} is read" for slot in node.outputs if slot not in schema.outputs]
    for slots, given in ((schema.inputs, node.inputs), (schema.outputs, node.outputs)):
        several = (slot for slot, names in given.items() if len(names) > 1 and slot in slots)
        reasons += [f"several tensors in {slot}" for slot in several if not slots[slot].repeated]

    inputs = {slot: names for slot, names in node.inputs.items() if slot not in record.overrides}
    replacing = {name: node.inputs[slot] for slot, name in reversed(record.overrides.items()) if slot in node.inputs}
    return replace(node, inputs=inputs, attrs=attrs, attr_inputs=node.attr_inputs | replacing, version=None), reasons


def listing(problems: Problems) -> str:
    return "\n".join(f"  {count} x {op}: {reason}" for (op, reason), count in sorted(problems.items()))


def require_none(problems: Problems, source: object) -> None:
    if problems:
        raise UnsupportedModelError(f"{source} uses what jaxops does not support:\n{listing(problems)}")
