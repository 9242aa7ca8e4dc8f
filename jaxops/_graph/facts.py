"""What passes ask of a graph: each node's traits, and which values depend on which."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeVar

from jaxops._base.traits import AlongAxis, Broadcasts, Condition, Elementwise, Image, ReadsShape, Rows
from jaxops._graph.graph import Block, Graph, Node
from jaxops._registry.records import RECORDS

_T = TypeVar("_T")
Edges = Mapping[str, list[str]]


class _Computed(Exception):
    """A condition read an attribute that is known only when the graph runs."""


class _FixedAttributes(dict[str, Any]):
    def __init__(self, node: Node) -> None:
        super().__init__({name: value for name, value in attributes(node).items() if value is not None})
        self.declared = RECORDS[node.op].schema.attrs

    def __missing__(self, name: str) -> Any:
        raise _Computed if name in self.declared else KeyError(name)


def attributes(node: Node) -> dict[str, Any]:
    """With the defaults, and None for those that the graph computes."""
    defaults = {name: attribute.default for name, attribute in RECORDS[node.op].schema.attrs.items()}
    return defaults | node.attrs | dict.fromkeys(node.attr_inputs)


def trait(node: Node, kind: type[_T]) -> _T | None:
    return RECORDS[node.op].trait(kind) if node.op in RECORDS else None


def has(node: Node, *kinds: type) -> bool:
    return any(trait(node, kind) is not None for kind in kinds)


def _holds(graph: Graph, node: Node, condition: Condition | None) -> bool:
    if condition is None:
        return True
    ranks = {slot: graph.type(names[0]).rank for slot, names in node.inputs.items()}
    try:
        return -1 not in ranks.values() and condition(_FixedAttributes(node), ranks)
    except _Computed:
        return False


def holding(graph: Graph, node: Node, kind: type[_T]) -> _T | None:
    """The trait, if the op has it and its condition holds for this node."""
    found = trait(node, kind)
    return found if _holds(graph, node, getattr(found, "when", None)) else None


def first_slot(node: Node) -> str:
    return next(iter(RECORDS[node.op].schema.inputs))


def worked_axes(graph: Graph, node: Node) -> tuple[int, ...] | None:
    """The axes of its first input that an `AlongAxis` op works along, if they are known."""
    along = holding(graph, node, AlongAxis)
    if along is None or len(node.inputs) > 1:
        return None
    rank, given = graph.type(node.inputs[first_slot(node)][0]).rank, attributes(node)[along.attribute]
    axes = (given,) if isinstance(given, int) else given
    return tuple(axis % rank for axis in axes) if axes and all(-rank <= axis < rank for axis in axes) else None


def row_inputs(graph: Graph, node: Node) -> list[str]:
    """The inputs whose rows are the outputs' rows, if the node treats each row alone."""
    if node.blocks or any(graph.type(name).is_array for name in node.reads()):
        return []
    if rows := holding(graph, node, Rows):
        return [name for slot in rows.slots for name in node.inputs.get(slot, ())]
    if trait(node, Broadcasts):
        shapes = {name: graph.type(name).shape for names in node.inputs.values() for name in names}
        rank = graph.type(next(node.writes())).rank
        if None in shapes.values() or (node.attrs.get("axis", -1) in (0, *range(-rank, -1)) and rank > 1):
            return []
        return [name for name, shape in shapes.items() if shape and len(shape) == rank and shape[0] != 1]
    image = holding(graph, node, Image)
    whole_images = image and set(node.outputs) <= set(list(RECORDS[node.op].schema.outputs)[: image.outputs])
    if image and not _holds(graph, node, image.apart):
        return []
    if trait(node, Elementwise) or whole_images or 0 not in (worked_axes(graph, node) or (0,)):
        return node.inputs[first_slot(node)]
    return []


def static_reads(node: Node) -> Iterator[tuple[str, str]]:
    """The values that must be known while tracing, each with the attribute or slot that it is for."""
    record = RECORDS.get(node.op)
    if node.blocks or record is None:
        return
    yield from ((slot, name) for slot in record.static & node.inputs.keys() for name in node.inputs[slot])
    for attribute, names in node.attr_inputs.items():
        traced = record.traced.get(attribute)
        if traced is None:
            yield from ((attribute, name) for name in names)
        elif traced.where:
            attrs = attributes(node)
            free, count = set(traced.where(attrs)), len(attrs.get("axes") or names)
            if len(names) == count or not free >= set(range(count)):
                yield from ((attribute, n) for i, n in enumerate(names) if len(names) != count or i not in free)


def variables(graph: Graph) -> dict[str, str]:
    """Before single assignment: the variable of each result that an op made in place."""
    found: dict[str, str] = {}
    for node in graph.body.walk():
        found |= {name: found.get(operand, operand) for name, operand in node.overwrites.items()}
    return found


def sources(block: Block, *, through_shapes: bool = True) -> dict[str, list[str]]:
    """For each value that a node makes, at any depth, the values that it follows from."""
    edges: dict[str, list[str]] = {}
    for node in block.walk():
        if node.op == "if":
            for name, *results in zip(node.outputs["Out"], *(branch.results for branch in node.blocks)):
                edges[name] = [*node.inputs["Condition"], *results]
        elif node.op == "while":
            (body,) = node.blocks
            go_on, *results = body.results
            for name, argument, first, result in zip(node.outputs["Out"], body.arguments, node.inputs["X"], results):
                edges[name], edges[argument] = [argument], [*node.inputs["Condition"], go_on, first, result]
        else:
            skipped = None if through_shapes else trait(node, ReadsShape)
            slots = [*node.inputs.items(), *node.attr_inputs.items()]
            read = [name for slot, names in slots if not (skipped and slot in skipped.slots) for name in names]
            edges.update(dict.fromkeys(node.writes(), read))
    return edges


def reached(edges: Edges, roots: Iterable[str]) -> set[str]:
    found, waiting = set(), list(roots)
    while waiting:
        if (name := waiting.pop()) not in found:
            found.add(name)
            waiting += edges.get(name, ())
    return found


def downstream(edges: Edges, roots: Iterable[str]) -> set[str]:
    """`roots`, and the values that follow from them."""
    readers = defaultdict(list)
    for name, read in edges.items():
        for source in read:
            readers[source].append(name)
    return reached(readers, roots)


def data(graph: Graph) -> set[str]:
    """The values that do not follow from shapes and constants alone."""
    given = [*graph.body.arguments, *(weight.name for weight in graph.weights)]
    return downstream(sources(graph.body, through_shapes=False), given)
