"""What passes ask of a graph: each node's traits, and which values depend on which."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar

from jaxops._base.declare import Attrs
from jaxops._base.traits import AlongAxis, Broadcasts, Condition, Draws, Elementwise, Image, ReadsShape, Rows
from jaxops._graph.graph import Block, Graph, Loop, Node, Op, Segment
from jaxops._registry.records import RECORDS

_T = TypeVar("_T")


class _NotFixed(Exception):
    """A condition read an attribute that is known only when the graph runs."""


class _FixedAttributes(dict[str, Any]):
    def __init__(self, node: Op) -> None:
        super().__init__({name: value for name, value in attributes(node).items() if value is not None})
        self.declared = RECORDS[node.op].schema.attrs

    def __missing__(self, name: str) -> Any:
        raise _NotFixed if name in self.declared else KeyError(name)


def attributes(node: Op) -> dict[str, Any]:
    """With the defaults, and None for those that the graph computes."""
    defaults = {name: attribute.default for name, attribute in RECORDS[node.op].schema.attrs.items()}
    return defaults | node.attrs | dict.fromkeys(node.attr_inputs)


def trait(node: Node, kind: type[_T]) -> _T | None:
    return RECORDS[node.op].trait(kind) if node.op in RECORDS else None


def has_trait(node: Node, *kinds: type) -> bool:
    return any(trait(node, kind) is not None for kind in kinds)


def of_fixed_attributes(node: Op, function: Callable[[Attrs], _T]) -> _T | None:
    """None if the function reads an attribute that the graph computes."""
    try:
        return function(_FixedAttributes(node))
    except _NotFixed:
        return None


def _holds(graph: Graph, node: Op, condition: Condition | None) -> bool:
    if condition is None:
        return True
    ranks = {slot: graph.type(names[0]).rank for slot, names in node.inputs.items()}
    return -1 not in ranks.values() and bool(of_fixed_attributes(node, lambda attrs: condition(attrs, ranks)))


def applicable_trait(graph: Graph, node: Op, kind: type[_T]) -> _T | None:
    """The trait, if the op has it and its condition holds for this node."""
    found = trait(node, kind)
    return found if _holds(graph, node, getattr(found, "when", None)) else None


def draws(node: Node) -> bool:
    """Whether the node's results may depend on a random key."""
    if not isinstance(node, Op) or (found := trait(node, Draws)) is None:
        return False
    return not (found.unless and of_fixed_attributes(node, found.unless))


def first_slot(node: Op) -> str:
    return next(iter(RECORDS[node.op].schema.inputs))


def image_slots(node: Op, image: Image) -> list[str]:
    return list(RECORDS[node.op].schema.outputs)[: image.outputs]


def operating_axes(graph: Graph, node: Op) -> tuple[int, ...] | None:
    """The axes of its first input that an `AlongAxis` op works along, if they are known."""
    along = applicable_trait(graph, node, AlongAxis)
    if along is None or len(node.inputs) > 1:
        return None
    rank, given = graph.type(node.inputs[first_slot(node)][0]).rank, attributes(node)[along.attribute]
    axes = (given,) if isinstance(given, int) else given
    return tuple(axis % rank for axis in axes) if axes and all(-rank <= axis < rank for axis in axes) else None


def row_inputs(graph: Graph, node: Node) -> list[str]:
    """The inputs whose rows are the outputs' rows, if the node treats each row alone."""
    if not isinstance(node, Op) or any(graph.type(name).is_array for name in node.reads()):
        return []
    if rows := applicable_trait(graph, node, Rows):
        return [name for slot in rows.slots for name in node.inputs.get(slot, ())]
    if trait(node, Broadcasts):
        shapes = {name: graph.type(name).shape for names in node.inputs.values() for name in names}
        rank = graph.type(node.id).rank
        if None in shapes.values() or (node.attrs.get("axis", -1) in (0, *range(-rank, -1)) and rank > 1):
            return []  # an operand of lower rank may lie along the rows
        return [name for name, shape in shapes.items() if shape and len(shape) == rank and shape[0] != 1]
    image = applicable_trait(graph, node, Image)
    if image and not _holds(graph, node, image.apart):
        return []
    gives_images = image and set(node.outputs) <= set(image_slots(node, image))
    if trait(node, Elementwise) or gives_images or 0 not in (operating_axes(graph, node) or (0,)):
        return node.inputs[first_slot(node)]
    return []


def static_reads(node: Node) -> Iterator[tuple[str, str]]:
    """The values that must be known while tracing, each after the attribute or slot that it is for."""
    if not isinstance(node, Op):
        return
    record = RECORDS[node.op]
    yield from ((slot, name) for slot in record.static & node.inputs.keys() for name in node.inputs[slot])
    for attribute, names in node.attr_inputs.items():
        traced = record.traced.get(attribute)
        if traced is None:
            yield from ((attribute, name) for name in names)
        elif traced.where:
            attrs = attributes(node)
            may_be_traced, length = set(traced.where(attrs)), len(attrs.get("axes") or names)
            for position, name in enumerate(names):
                # The list has a value for each position, or one tensor that holds them all.
                if not may_be_traced.issuperset([position] if len(names) == length else range(length)):
                    yield attribute, name


def in_place_variables(graph: Graph) -> dict[str, str]:
    """Before single assignment: the variable of each result that an op made in place."""
    found: dict[str, str] = {}
    for node in graph.body.ops():
        found |= {name: found.get(operand, operand) for name, operand in node.overwrites.items()}
    return found


def read_values(node: Node) -> list[str]:
    """What it needs more of than the shape."""
    if not isinstance(node, Op):
        return node.needs()
    skipped = trait(node, ReadsShape)
    slots = [*node.inputs.items(), *node.attr_inputs.items()]
    return [name for slot, names in slots if not (skipped and slot in skipped.slots) for name in names]


def dependencies(block: Block, *, through_shapes: bool = True) -> dict[str, list[str]]:
    """For each value that a node makes, at any depth, the values that it follows from.

    Without `through_shapes`, a value does not follow from one of which only the shape was read.
    """
    edges: dict[str, list[str]] = {}
    for node in block.walk():
        if isinstance(node, Op):
            edges.update(dict.fromkeys(node.writes(), node.reads() if through_shapes else read_values(node)))
        elif not isinstance(node, Segment):
            conditions = [node.condition, node.next_condition] if isinstance(node, Loop) else [node.condition]
            for source, target in node.flows():
                edges[target] = [*edges.get(target, conditions), source]
    return edges


def reachable(edges: Mapping[str, list[str]], roots: Iterable[str]) -> set[str]:
    found, waiting = set(), list(roots)
    while waiting:
        if (name := waiting.pop()) not in found:
            found.add(name)
            waiting += edges.get(name, ())
    return found


def upstream(block: Block, roots: Iterable[str], *, through_shapes: bool = True) -> set[str]:
    """`roots`, and the values that they follow from."""
    return reachable(dependencies(block, through_shapes=through_shapes), roots)


def downstream(block: Block, roots: Iterable[str], *, through_shapes: bool = True) -> set[str]:
    """`roots`, and the values that follow from them."""
    readers = defaultdict(list)
    for name, read in dependencies(block, through_shapes=through_shapes).items():
        for source in read:
            readers[source].append(name)
    return reachable(readers, roots)


def data_dependent_values(graph: Graph) -> set[str]:
    """The values that do not follow from shapes and constants alone."""
    return downstream(graph.body, [*graph.body.arguments, *graph.weight_names], through_shapes=False)
