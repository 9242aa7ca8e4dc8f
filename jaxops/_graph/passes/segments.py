"""Groups a graph's nodes into the segments that `predictor` compiles.

The first segment is all that does not follow from a node whose shapes depend on values. Of the rest, ops with a NumPy
implementation run on the host at their exact sizes. Each other op starts a segment whose inputs are padded to a few
sizes, so that a new count of boxes needs no new program. The ops after it join while they treat each row alone.
"""

from collections.abc import Collection
from dataclasses import replace

from jaxops._base.traits import Broadcasts, Elementwise, OnHost, Product, SizedByValues
from jaxops._graph import facts
from jaxops._graph.facts import has_trait, row_inputs, static_reads
from jaxops._graph.graph import Block, Graph, Node, Op, Segment
from jaxops._graph.graph_pass import graph_pass
from jaxops._graph.passes.padding import obstacle

_Axes = dict[str, tuple[int, ...]]


@graph_pass
def split_into_segments(graph: Graph, needing_values: Collection[str] = ()) -> Graph:
    """`needing_values` has the ids of nodes that turned out, while tracing, not to compile."""
    from_data, head, tail, late = facts.data_dependent_values(graph), [], [], set[str]()
    for node in graph.body.nodes:
        is_dynamic = any(each.id in needing_values or obstacle(graph, each, from_data) for each in node.walk())
        if is_dynamic or late.intersection(node.needs()):
            late.update(node.writes())
            tail.append(node)
        else:
            head.append(node)
    rest = _with_padded_segments(graph, replace(graph.body, nodes=tail))
    first = [_segment(head, set(rest.needs()), {})] if head else []
    return replace(graph, body=replace(rest, nodes=[*first, *rest.nodes]))


def _with_padded_segments(graph: Graph, block: Block) -> Block:
    parts: list[Node | _Group] = []
    for node in block.nodes:
        if parts and isinstance(parts[-1], _Group) and parts[-1].takes(node):
            continue
        if isinstance(node, Op) and _is_compiled(node):
            parts.append(_Group(graph, node))
        else:
            parts.append(node.with_blocks(lambda inner: _with_padded_segments(graph, inner)))
    nodes, needed = [], set(block.results)
    for part in reversed(parts):
        nodes.append(_segment(part.nodes, needed, part.axes) if isinstance(part, _Group) else part)
        needed.update(nodes[-1].needs())
    return replace(block, nodes=nodes[::-1])


def _is_compiled(node: Op) -> bool:
    return not has_trait(node, SizedByValues) and (has_trait(node, Product) or not has_trait(node, OnHost))


class _Group:
    """The nodes of a segment so far. More may join if it pads only rows, or has no dynamic size at all."""

    def __init__(self, graph: Graph, first: Op) -> None:
        self.graph, self.nodes, self.axes = graph, list[Node]([first]), padded_axes(graph, first)
        self.made, self.weights = set(first.writes()), graph.weight_names
        self.rows = {*self.axes, *self.made} if self.axes else set()  # the values whose rows are padded
        self.is_open = set(self.axes.values()) == {(0,)} if self.axes else all(map(self.is_fixed, first.reads()))

    def is_fixed(self, name: str) -> bool:
        shape = self.graph.type(name).shape
        return name in self.weights or (shape is not None and -1 not in shape)

    def takes(self, node: Node) -> bool:
        """Adds the node if it goes on from the segment's values, and padding cannot reach its real rows."""
        if not self.is_open or node.blocks or self.made.isdisjoint(node.reads()) or has_trait(node, SizedByValues):
            return False
        if any(static_reads(node)) or any(self.graph.type(name).is_array for name in node.writes()):
            return False
        own = set(row_inputs(self.graph, node) if self.rows else ())
        others_are_fixed = all(self.is_fixed(name) and name not in self.rows for name in set(node.reads()) - own)
        if not others_are_fixed or (self.rows and not own) or (own & self.made) - self.rows:
            return False
        self.nodes.append(node)
        self.axes |= dict.fromkeys(sorted(own - self.rows), (0,))
        self.rows.update([*own, *node.writes()] if own else ())
        self.made.update(node.writes())
        return True


def padded_axes(graph: Graph, node: Op) -> _Axes:
    """For each input, the dynamic axes that the op does not work along. The outputs then have the same ones."""
    output, worked = graph.type(node.id), facts.operating_axes(graph, node) or ()
    opened = [axis for axis, size in enumerate(output.shape or ()) if size == -1]
    if worked or has_trait(node, Elementwise, Broadcasts):
        names = node.reads() if has_trait(node, Broadcasts) else node.inputs[facts.first_slot(node)]
        full_rank = [name for name in names if graph.type(name).rank == output.rank]
        axes = tuple(axis for axis in opened if axis not in worked)
        if axes and full_rank and all(name in full_rank or set(graph.type(name).shape or ()) <= {1} for name in names):
            return dict.fromkeys(full_rank, axes)
    return dict.fromkeys(row_inputs(graph, node), (0,)) if 0 in opened else {}


def _segment(nodes: list[Node], needed: set[str], axes: _Axes) -> Segment:
    body = Block([], nodes, [name for node in nodes for name in node.writes() if name in needed])
    sizes = facts.upstream(body, (name for node in body.ops() for _, name in static_reads(node)), through_shapes=False)
    inputs = body.needs()
    return Segment(nodes[0].origin, inputs, body, [name for name in inputs if name in sizes], axes)
