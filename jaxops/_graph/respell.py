"""Gives the convolutions of channels-last images the spellings that only a whole model gets."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from jaxops._base.traits import Quantises
from jaxops._graph.facts import attributes, downstream, has, sources
from jaxops._graph.graph import Graph, Names, Node, unary


def respelled(graph: Graph, *, pack: bool = False, winograd: bool = True) -> Graph:
    """With `pack`, filters that follow from the weights alone are laid out for the CPU by nodes of their own."""
    names, varying = Names(graph), downstream(sources(graph.body), graph.body.arguments)
    winograd = winograd and not _rounds_every_pixel(graph)

    def respell(node: Node) -> Iterator[Node]:
        if node.op not in ("conv2d", "depthwise_conv2d") or not _is_usual(graph, node):
            yield node
            return
        attrs, (filters,) = attributes(node), node.inputs["Filter"]
        del attrs["data_format"]
        declared = graph.type(filters)
        if not pack or filters in varying or declared.dtype != np.float32:
            yield replace(node, op="_model_conv2d", attrs=attrs) if winograd else node
            return
        sizes = (graph.type(next(node.writes())).shape or (-1,) * 4)[1:3] if winograd else ()
        rule = {name: attrs[name] for name in ("strides", "dilations", "groups")} | {"sizes": sizes}
        yield unary("_packed", node.label, filters, packed := names.like(filters), **rule)
        inputs = node.inputs | {"Filter": [packed]}
        yield replace(node, op="_packed_conv2d", inputs=inputs, attrs=attrs | rule | {"shape": declared.shape})

    return replace(graph, body=graph.body.rewritten(respell), types=names.types)


def _rounds_every_pixel(graph: Graph) -> bool:
    """In a mask, a map of labels or a quantised model, a little more rounding flips whole values."""
    has_mask = any(len(output.shape) > 2 and output.dtype.kind in "biu" for output in graph.outputs)
    return has_mask or any(has(node, Quantises) for node in graph.body.walk())


def _is_usual(graph: Graph, node: Node) -> bool:
    """Any other keeps the file's op, which checks its attributes."""
    attrs, shape = attributes(node), graph.type(node.inputs["Filter"][0]).shape or ()
    if node.attr_inputs or attrs["data_format"] != "NHWC" or len(shape) != 4:
        return False
    steps = (attrs["strides"], attrs["dilations"])
    if any(len(pair) != 2 or min(pair) < 1 for pair in steps) or min(*shape, attrs["groups"]) < 1:
        return False
    return shape[0] % attrs["groups"] == 0 and (attrs["padding_algorithm"] != "SAME" or max(steps[1]) == 1)
