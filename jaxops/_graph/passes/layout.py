"""Keeps images channels-last between the ops that can take them so.

XLA convolves in NHWC. Left alone, it transposes before and after each convolution of an NCHW model. Each rewritten
node is followed by a transpose back to the value that the graph had, which pruning drops where nothing reads it.
"""

from collections import ChainMap
from dataclasses import replace
from typing import Any

from jaxops._base.traits import AlongAxis, Broadcasts, Elementwise, Image
from jaxops._graph.facts import applicable_trait, attributes, first_slot, image_slots, operating_axes, trait
from jaxops._graph.graph import Block, FreshNames, Graph, Node, Op, unary
from jaxops._graph.graph_pass import graph_pass

_POSITIONS = (0, 3, 1, 2)  # where each NCHW axis is in NHWC
_Plan = tuple[list[str], list[str], dict[str, Any]]  # the input slots and output slots that move, and new attributes


@graph_pass
def to_channels_last(graph: Graph) -> Graph:
    names = FreshNames(graph)

    def moved_name(name: str) -> str:
        shape = graph.type(name).shape
        return names.like(name, shape=(shape[0], *shape[2:], shape[1]) if shape and len(shape) == 4 else None)

    def rewrite(block: Block, moved: ChainMap[str, str]) -> Block:
        """`moved` has the channels-last form of each value that was computed so."""
        nodes: list[Node] = []

        def operand(name: str, node: Op) -> str:
            if name in moved:
                return moved[name]
            start = node.attrs.get("axis", -1) if trait(node, Broadcasts) else -1
            new = moved_name(name)
            nodes.append(unary(node.origin, "_channels_last", name, new, start=start))
            return new

        for node in block.nodes:
            if not isinstance(node, Op) or not (plan := _plan(graph, node, any(n in moved for n in node.reads()))):
                nodes.append(node.with_blocks(lambda inner: rewrite(inner, moved.new_child())))
                continue
            input_slots, output_slots, attrs = plan
            inputs = {slot: [operand(name, node) for name in node.inputs[slot]] for slot in input_slots}
            results = {name: moved_name(name) for slot in output_slots for name in node.outputs[slot]}
            moved.update(results)
            node = replace(node, inputs=node.inputs | inputs, attrs=node.attrs | attrs)
            nodes.append(node.writing(lambda name: moved.get(name, name)))
            nodes += (unary(node.origin, "_channels_first", new, name) for name, new in results.items())
        return replace(block, nodes=nodes)

    return replace(graph, body=rewrite(graph.body, ChainMap()), types=names.types)


def _plan(graph: Graph, node: Op, reads_channels_last: bool) -> _Plan | None:
    """The same node on channels-last images, if it has that form and would gain from it."""
    image = applicable_trait(graph, node, Image)
    if not (reads_channels_last or (image and image.gains)):
        return None
    attrs, outputs, changes = attributes(node), list(node.outputs), dict[str, Any]()
    if image and attrs[image.attribute] in ("NCHW", "AnyLayout"):
        outputs, changes = [slot for slot in outputs if slot in image_slots(node, image)], {image.attribute: "NHWC"}
    elif trait(node, Broadcasts) and attrs.get("axis", -1) >= -1:
        gives_images = all(graph.type(name).rank == 4 for name in node.writes())
        return (list(node.inputs), outputs, {"axis": -1} if "axis" in attrs else {}) if gives_images else None
    elif (along := trait(node, AlongAxis)) and (axes := operating_axes(graph, node)) and max(axes) < 4:
        positions = tuple(_POSITIONS[axis] for axis in axes)  # in their order, which other attributes follow
        changes = {along.attribute: positions[0] if isinstance(attrs[along.attribute], int) else positions}
    elif not trait(node, Elementwise):
        return None
    images = [*node.inputs[first_slot(node)], *(name for slot in outputs for name in node.outputs[slot])]
    return ([first_slot(node)], outputs, changes) if all(graph.type(name).rank == 4 for name in images) else None
