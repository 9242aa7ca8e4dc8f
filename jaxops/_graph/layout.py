"""Keeps images channels-last between the ops that can take them so.

XLA convolves in NHWC. Left alone, it transposes before and after each convolution of an NCHW model. Each rewritten
node is followed by a transpose back to the value that the graph had, which pruning drops where nothing reads it.
"""

from collections import ChainMap
from dataclasses import replace
from typing import Any

from jaxops._base.traits import AlongAxis, Broadcasts, Elementwise, Image
from jaxops._graph.facts import attributes, first_slot, holding, trait, worked_axes
from jaxops._graph.graph import Block, Graph, Names, Node, unary
from jaxops._registry.records import RECORDS

_POSITIONS = (0, 3, 1, 2)  # where each NCHW axis is in NHWC
_Plan = tuple[list[str], list[str], dict[str, Any]]  # the input slots and output slots that move, and new attributes


def channels_last(graph: Graph) -> Graph:
    names = Names(graph)

    def moved(name: str) -> str:
        shape = graph.type(name).shape
        return names.like(name, shape=(shape[0], *shape[2:], shape[1]) if shape and len(shape) == 4 else None)

    def rewrite(block: Block, last: ChainMap[str, str]) -> Block:
        """`last` has the channels-last twin of each value that was computed so."""
        nodes: list[Node] = []

        def operand(name: str, node: Node) -> str:
            if name in last:
                return last[name]
            start = node.attrs.get("axis", -1) if trait(node, Broadcasts) else -1
            nodes.append(unary("_channels_last", node.label, name, twin := moved(name), start=start))
            return twin

        for node in block.nodes:
            plan = None if node.blocks else _plan(graph, node, any(name in last for name in node.reads()))
            if plan is None:
                nodes.append(replace(node, blocks=tuple(rewrite(inner, last.new_child()) for inner in node.blocks)))
                continue
            inputs = {slot: [operand(name, node) for name in node.inputs[slot]] for slot in plan[0]}
            twins = {name: moved(name) for slot in plan[1] for name in node.outputs[slot]}
            outputs = {slot: [twins.get(name, name) for name in group] for slot, group in node.outputs.items()}
            nodes.append(replace(node, inputs=node.inputs | inputs, outputs=outputs, attrs=node.attrs | plan[2]))
            nodes += (unary("_channels_first", node.label, twin, name) for name, twin in twins.items())
            last.update(twins)
        return replace(block, nodes=nodes)

    return replace(graph, body=rewrite(graph.body, ChainMap()), types=names.types)


def _plan(graph: Graph, node: Node, reads_channels_last: bool) -> _Plan | None:
    """The same node on channels-last images, if it has that form and would gain from it."""
    image = holding(graph, node, Image)
    if not (reads_channels_last or (image and image.gains)):
        return None
    attrs, first, outputs = attributes(node), first_slot(node), list(node.outputs)
    plan: _Plan | None = None
    if image and attrs[image.attribute] in ("NCHW", "AnyLayout"):
        images = list(RECORDS[node.op].schema.outputs)[: image.outputs]
        plan = [first], [slot for slot in outputs if slot in images], {image.attribute: "NHWC"}
    elif trait(node, Elementwise):
        plan = [first], outputs, {}
    elif trait(node, Broadcasts) and attrs.get("axis", -1) >= -1:
        every_rank_fits = all(graph.type(name).rank == 4 for name in node.writes())
        return (list(node.inputs), outputs, {"axis": -1} if "axis" in attrs else {}) if every_rank_fits else None
    elif (along := trait(node, AlongAxis)) and (axes := worked_axes(graph, node)) and max(axes) < 4:
        positions = tuple(_POSITIONS[axis] for axis in axes)  # in their order, which other attributes follow
        plan = (
            [first],
            outputs,
            {along.attribute: positions[0] if isinstance(attrs[along.attribute], int) else positions},
        )
    if plan is None:
        return None
    values = [*node.inputs[first], *(name for slot in plan[1] for name in node.outputs[slot])]
    return plan if all(graph.type(name).rank == 4 for name in values) else None
