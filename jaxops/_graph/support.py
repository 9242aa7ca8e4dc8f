"""Checks a graph against the registry at load, and gathers everything that is not supported."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from jaxops._graph.facts import downstream, sources
from jaxops._graph.graph import UNDEFINED, Block, Graph, Node, printable
from jaxops._registry import attributes, call
from jaxops._registry.records import RECORDS, Record

Problems = Counter[tuple[str, str]]  # by op and reason


def checked(graph: Graph) -> tuple[Graph, Problems]:
    """The graph with current, typed attributes, and what stops it from running.

    An input that stands for an attribute is then among the node's `attr_inputs`, whatever the format.
    """
    if not graph.outputs:
        raise ValueError("it has no outputs, so it is truncated or not an export for inference")
    _require_defined(graph.body, {weight.name for weight in graph.weights})
    problems: Problems = Counter()

    def check(node: Node) -> Iterator[Node]:
        reasons = [] if node.blocks else [_absence(node.op)]
        if node.op in RECORDS:
            node, reasons = _op(RECORDS[node.op], node)
        problems.update((printable(node.op), reason) for reason in reasons)
        yield node

    return replace(graph, body=graph.body.rewritten(check)), problems


def without_unsupported_updates(graph: Graph) -> Graph:
    """A write to a weight that cannot be computed, such as an RNN's `DropoutState`, is no reason to refuse a model."""

    def unsupported(node: Node) -> Iterator[str]:
        if node.op not in RECORDS:
            return node.writes()
        known = {slot: names for slot, names in node.outputs.items() if slot in RECORDS[node.op].schema.outputs}
        if _op(RECORDS[node.op], replace(node, outputs=known))[1]:
            return node.writes()
        return (name for slot, names in node.outputs.items() if slot not in known for name in names)

    if not graph.updates:
        return graph
    roots = (name for node in graph.body.walk() if not node.blocks for name in unsupported(node))
    lost = downstream(sources(graph.body), roots)
    kept = {name: value for name, value in graph.updates.items() if value not in lost}
    return replace(graph, updates=kept, skipped_updates=frozenset(graph.updates.keys() - kept))


def _absence(op: str) -> str:
    return (
        "it works on LoD sequences, which jaxops lacks"
        if op.startswith(("sequence_", "lod_"))
        else "no such op in jaxops"
    )


def _require_defined(block: Block, defined: set[str]) -> None:
    def require(names: Iterator[str] | list[str], reader: str, may_be_undefined: bool) -> None:
        for name in names:
            if name not in defined and not (may_be_undefined and name == UNDEFINED):
                raise ValueError(f"it is damaged: {reader} reads {printable(name)}, which nothing writes")

    def visit(block: Block, nested: bool) -> None:
        defined.update(block.arguments)
        for node in block.nodes:
            require(node.reads(), node.label, bool(node.blocks))
            for inner in node.blocks:
                visit(inner, True)
            defined.update(node.writes())
        require(block.results, "an output", nested)

    visit(block, False)


def _op(record: Record, node: Node) -> tuple[Node, list[str]]:
    schema, reasons, attrs = record.schema, [], {}

    def note(error: Exception) -> None:
        reasons.append(printable(str(error).removeprefix(f"{node.op}: ")))

    try:
        written = node.attrs if node.version is None else attributes.upgraded(schema, node.attrs, node.version)
        call.check_names(record, node.inputs, [*written, *node.attr_inputs])
    except ValueError as error:
        note(error)
        return node, reasons
    for name, value in written.items():
        try:
            if (value := attributes.checked(record, name, value)) is not None:
                attrs[name] = value
        except (TypeError, ValueError) as error:
            note(error)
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
