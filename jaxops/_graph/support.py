"""Checks a graph against the registry at load, and gathers everything that is not supported."""

from collections import Counter
from dataclasses import replace

from jaxops._graph.graph import Block, Graph, Node, printable
from jaxops._registry import attributes, call
from jaxops._registry.records import RECORDS, Record
from jaxops._runtime.host import SHAPE_OPS

Problems = Counter[tuple[str, str]]  # by op and reason

_REASONS = {
    **dict.fromkeys(
        ("while", "conditional_block", "select_input", "select_output"),
        "legacy control flow; export the model with Paddle 3",
    ),
    **dict.fromkeys(
        ("where_index", "nonzero", "masked_select", "unique", "nms", "multiclass_nms3", "matrix_nms"),
        "its output's shape depends on values",
    ),
}


def checked(graph: Graph) -> tuple[Graph, Problems]:
    """The graph without dead nodes and with current, typed attributes, and what stops it from running."""
    if not graph.outputs:
        raise ValueError("it has no outputs, so it is truncated or not an export for inference")
    problems: Problems = Counter()
    known = dict.fromkeys([*graph.body.arguments, *(weight.name for weight in graph.weights)], False)
    return replace(graph, body=_block(graph.body.pruned(set()), known, problems)), problems


def _block(block: Block, known: dict[str, bool], problems: Problems) -> Block:
    """`known` says of each value so far whether it follows from shapes and constants alone."""
    nodes = []
    for node in block.nodes:
        _require_defined(list(node.reads()), known, node.label)
        if node.blocks:
            nodes.append(_control_flow(node, known, problems))
            continue
        if node.op in RECORDS:
            node, reasons = _op(RECORDS[node.op], node, known)
        else:
            reasons = [_REASONS.get(node.op, "no such op in jaxops")]
        problems.update((printable(node.op), reason) for reason in reasons)
        # What follows an unsupported op is not blamed for it.
        constant = bool(reasons) or node.op in SHAPE_OPS or all(known[name] for name in node.reads())
        known.update(dict.fromkeys(node.writes(), constant))
        nodes.append(node)
    _require_defined(block.results, known, "an output")
    return replace(block, nodes=nodes)


def _require_defined(names: list[str], known: dict[str, bool], reader: str) -> None:
    for name in names:
        if name not in known:
            raise ValueError(f"it is damaged: {reader} reads {printable(name)}, which nothing writes")


def _control_flow(node: Node, known: dict[str, bool], problems: Problems) -> Node:
    (condition,), state, count = node.inputs["Condition"], node.inputs["X"], len(node.outputs["Out"])
    shapes = [(len(block.arguments), len(block.results)) for block in node.blocks]
    if shapes != ([(count, count + 1)] if node.op == "while" else [(0, count)] * 2) or len(state) != shapes[0][0]:
        raise ValueError(f"it is damaged: the blocks of {node.label} do not match its inputs and outputs")
    # A loop with a known condition is unrolled, so its counter stays known.
    known.update({name: known[condition] and known[x] for name, x in zip(node.blocks[0].arguments, state)})
    blocks = tuple(_block(block, known, problems) for block in node.blocks)
    for name, *results in zip(node.outputs["Out"], *(block.results[-count:] for block in blocks)):
        known[name] = known[condition] and all(known[result] for result in results)
    return replace(node, blocks=blocks)


def _op(record: Record, node: Node, known: dict[str, bool]) -> tuple[Node, list[str]]:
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
    reasons += [f"unknown attribute {printable(name)!r}" for name in node.attr_inputs if name not in schema.attrs]
    reasons += [f"its output {printable(slot)} is read" for slot in node.outputs if slot not in schema.outputs]
    for slots, given in ((schema.inputs, node.inputs), (schema.outputs, node.outputs)):
        several = (slot for slot, names in given.items() if len(names) > 1 and slot in slots)
        reasons += [f"several tensors in {slot}" for slot in several if not slots[slot].repeated]

    static = {record.overrides.get(slot, slot): names for slot, names in node.inputs.items() if slot in record.static}
    for name, values in (static | node.attr_inputs).items():
        if not all(known[value] for value in values) and not _may_be_traced(node.op, name, attrs):
            reasons.append(f"its output's shape depends on values, through `{printable(name)}`")
    return replace(node, attrs=attrs), reasons


def _may_be_traced(op: str, name: str, attrs: dict[str, tuple[int, ...]]) -> bool:
    if op == "slice":  # x[i]
        return set(attrs.get("axes", ())) == set(attrs.get("decrease_axis", ()))
    return name in ("value", "pad_value")


def listing(problems: Problems) -> str:
    return "\n".join(f"  {count} x {op}: {reason}" for (op, reason), count in sorted(problems.items()))
