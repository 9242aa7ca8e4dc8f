"""Groups a graph's nodes into the stretches that `predictor` compiles.

The first stretch is all that does not follow from a node whose shapes depend on values. Of the rest, ops with a
NumPy twin run on the host at their exact sizes. The others form stretches that run on inputs padded to a few sizes,
so that a new count of boxes needs no new program.
"""

from collections.abc import Collection
from dataclasses import replace

from jaxops._base.traits import Broadcasts, Elementwise, OnHost, Product, SizedByValues
from jaxops._graph.facts import data, first_slot, has, reached, row_inputs, sources, static_reads, trait, worked_axes
from jaxops._graph.graph import Block, Graph, Node
from jaxops._graph.padding import obstacle


def in_stretches(graph: Graph, refused: Collection[str] = ()) -> Graph:
    """`refused` has the labels of nodes that turned out, while tracing, to need values."""
    varying, head, tail, late = data(graph), [], [], set[str]()

    def needs_values(node: Node) -> bool:
        inside = (inner for block in node.blocks for inner in block.walk())
        return any(each.label in refused or obstacle(graph, each, varying) for each in (node, *inside))

    for node in graph.body.nodes:
        if needs_values(node) or not late.isdisjoint(node.needs()):
            late.update(node.writes())
            tail.append(node)
        else:
            head.append(node)
    rest = _grouped(graph, replace(graph.body, nodes=tail))
    first = [_stretch(graph, head, set(rest.needs()), {})] if head else []
    return replace(graph, body=replace(rest, nodes=first + rest.nodes))


def _is_heavy(node: Node) -> bool:
    return not (node.blocks or has(node, SizedByValues)) and bool(trait(node, Product) or not trait(node, OnHost))


def _is_fixed(graph: Graph, name: str) -> bool:
    return -1 not in (graph.type(name).shape or ()) and graph.type(name).shape is not None


def _grouped(graph: Graph, block: Block) -> Block:
    groups: list[tuple[list[Node], dict[str, tuple[int, ...]] | None]] = []  # with the padded axes, if it is compiled
    rows: set[str] | None = None  # in a group that is still open, the values whose rows are padded
    made: set[str] = set()
    for node in block.nodes:
        if rows is not None and (more := _joining(graph, node, rows, made)) is not None:
            nodes, axes = groups[-1]
            groups[-1] = [*nodes, node], (axes or {}) | dict.fromkeys(more, (0,))
            rows.update([*more, *node.writes()] if more or not rows.isdisjoint(node.reads()) else ())
            made.update(node.writes())
        elif _is_heavy(node):
            axes = _padded_axes(graph, node)
            groups.append(([node], axes))
            by_rows = all(own == (0,) for own in axes.values()) and (
                axes or all(_is_fixed(graph, n) for n in node.reads())
            )
            rows, made = ({*axes, *node.writes()} if axes else set()) if by_rows else None, set(node.writes())
        else:
            groups.append(([replace(node, blocks=tuple(_grouped(graph, inner) for inner in node.blocks))], None))
            rows = None
    result, needed = [], set(block.results)
    for nodes, axes in reversed(groups):
        result.append(nodes[0] if axes is None else _stretch(graph, nodes, needed, axes))
        needed.update(result[-1].needs())
    return replace(block, nodes=result[::-1])


def _joining(graph: Graph, node: Node, rows: set[str], made: set[str]) -> list[str] | None:
    """The further inputs to pad if the node can join an open stretch, and None if it cannot."""
    if node.blocks or has(node, SizedByValues) or any(static_reads(node)) or made.isdisjoint(node.reads()):
        return None
    own = row_inputs(graph, node) if rows else []
    if not all(name in own or (_is_fixed(graph, name) and name not in rows) for name in node.reads()):
        return None
    if any(graph.type(name).is_array for name in node.writes()) or any(n in made and n not in rows for n in own):
        return None
    return [name for name in own if name not in rows] if bool(own) == bool(rows) else None


def _padded_axes(graph: Graph, node: Node) -> dict[str, tuple[int, ...]]:
    """For each input, the axes that may be padded. The outputs then have the same ones."""
    output = graph.type(next(node.writes()))
    opened = tuple(axis for axis, size in enumerate(output.shape or ()) if size == -1)
    worked = worked_axes(graph, node)
    if trait(node, Elementwise) or worked or trait(node, Broadcasts):
        names = list(node.reads()) if trait(node, Broadcasts) else node.inputs[first_slot(node)]
        whole = [name for name in names if graph.type(name).rank == output.rank]
        axes = tuple(axis for axis in opened if axis not in (worked or ()))
        if axes and whole and all(name in whole or set(graph.type(name).shape or ()) <= {1} for name in names):
            return dict.fromkeys(whole, axes)
    return dict.fromkeys(row_inputs(graph, node), (0,)) if 0 in opened else {}


def _stretch(graph: Graph, nodes: list[Node], needed: set[str], axes: dict[str, tuple[int, ...]]) -> Node:
    results = [name for node in nodes for name in node.writes() if name in needed]
    block = Block([], nodes, results)
    arguments = block.needs()
    wanted = [name for node in block.walk() for _, name in static_reads(node)]
    static = reached(sources(block, through_shapes=False), wanted)
    attrs = {"static": [name for name in arguments if name in static], "padded": axes}
    return Node("stretch", nodes[0].label, {"X": arguments}, {"Out": results}, attrs, blocks=(block,))
