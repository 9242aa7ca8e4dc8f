"""Follows one axis of an operand through a node, by the traits of its op."""

from jaxops._base.traits import Broadcasts, CarriesAxis, Elementwise, Indexes
from jaxops._graph import facts
from jaxops._graph.graph import Graph, Op

INDEXED = -1  # stands for an axis that the indices pick from


def output_axis(graph: Graph, node: Op, slot: str, name: str, axis: int, output: str) -> int | None:
    """Where the axis is in `output`, if the node treats each position along it alone."""
    shape, output_rank = graph.type(name).shape, graph.type(output).rank
    if any(graph.type(value).is_array for value in (*node.reads(), output)):
        return None
    if facts.trait(node, Broadcasts):
        start = node.attrs.get("axis", -1)
        if shape is None or output_rank < 0 or (start < -1 and len(shape) != output_rank):
            return None
        return axis + (output_rank - len(shape) if start < 0 or len(shape) == output_rank else start)
    carries = facts.applicable_trait(graph, node, CarriesAxis)
    if carries and shape is not None and slot in carries.slots:
        position = facts.of_fixed_attributes(node, lambda attrs: carries.position(attrs, shape, axis))
        if position is not None and output_rank >= 0:
            return position % output_rank
    if slot == facts.first_slot(node):
        if facts.trait(node, Elementwise):
            return axis
        worked = facts.operating_axes(graph, node)
        if worked and axis not in worked and shape is not None:
            if output_rank == len(shape):
                return axis
            if output_rank == len(shape) - len(worked):
                return axis - sum(other < axis for other in worked)
    rows = facts.row_inputs(graph, node)
    is_only_rows = rows.count(name) == node.reads().count(name)  # as it is not in `x @ x.T`
    return 0 if axis == 0 and is_only_rows else None


def picked_axis(graph: Graph, node: Op, slot: str, name: str, axis: int) -> int | None:
    """Where the axis is in what the indices of an `Indexes` op pick. That is a gather's output, or a scatter's updates.

    It is `INDEXED` for an axis of the first input that they pick from.
    """
    indexes, source = facts.trait(node, Indexes), graph.type(node.inputs[facts.first_slot(node)][0])
    assert indexes
    shapes = [graph.type(index).shape or () for index in node.inputs[indexes.slot]]
    first = facts.attributes(node)[indexes.attribute] if indexes.attribute else 0
    if first is None or any(graph.type(value).shape is None for value in node.reads()):
        return None
    first %= max(source.rank, 1)
    rank = graph.type(name).rank
    if indexes.form == "elements":
        return INDEXED if slot == facts.first_slot(node) and axis == first else axis + source.rank - rank
    # The indices replace `width` axes of the source, from `first` on, by `depth` axes of their own.
    if indexes.form == "entries":
        width, depth = 1, min(len(shapes[0]), 1)
    elif indexes.form == "coordinates":
        width, depth = shapes[0][-1], len(shapes[0]) - 1
    else:
        width, depth = len(shapes), max(map(len, shapes))
    if width < 0:
        return None
    if slot == indexes.updates:
        return axis + source.rank - width + depth - rank
    if slot == indexes.slot:
        return first + axis + max(depth - rank, 0) if axis < depth else None
    return axis if axis < first else INDEXED if axis < first + width else axis - width + depth
