"""Gives the convolutions of channels-last images the implementations that only a whole model gets."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from jaxops._base.traits import Quantises
from jaxops._graph.facts import attributes, downstream, has_trait
from jaxops._graph.graph import FreshNames, Graph, Op
from jaxops._graph.graph_pass import graph_pass


@graph_pass
def tune_convolutions(graph: Graph, *, pack: bool, winograd: bool) -> Graph:
    """With `pack`, filters that follow from the weights alone are laid out for the CPU by nodes of their own."""
    names, from_inputs = FreshNames(graph), downstream(graph.body, graph.body.arguments)
    winograd = winograd and not _rounds_every_pixel(graph)

    def tune(node: Op) -> Iterator[Op]:
        if not _is_usual_convolution(graph, node):
            yield node
            return
        attrs, (filters,) = attributes(node), node.inputs["Filter"]
        del attrs["data_format"]
        declared = graph.type(filters)
        if not pack or filters in from_inputs or declared.dtype != np.float32:
            yield replace(node, op="_model_conv2d", attrs=attrs) if winograd else node
            return
        sizes = (graph.type(node.id).shape or (-1,) * 4)[1:3]
        rule = {name: attrs[name] for name in ("strides", "dilations", "groups")}
        rule |= {"sizes": sizes, "winograd": winograd}
        first, rest = ([names.like(filters, shape=None)] for _ in range(2))
        yield Op(node.origin, "_packed", {"X": [filters]}, {"Out": first, "Rest": rest}, rule)
        inputs = node.inputs | {"Filter": first, "Rest": rest}
        yield replace(node, op="_packed_conv2d", inputs=inputs, attrs=attrs | rule | {"shape": declared.shape})

    return graph.with_ops(tune, names)


def _rounds_every_pixel(graph: Graph) -> bool:
    """In a mask, a map of labels or a quantised model, a little more rounding flips whole values."""
    has_mask = any(len(output.shape) > 2 and output.dtype.kind in "biu" for output in graph.outputs)
    return has_mask or any(has_trait(node, Quantises) for node in graph.body.ops())


def _is_usual_convolution(graph: Graph, node: Op) -> bool:
    """Any other keeps the file's op, which checks its attributes."""
    if node.op not in ("conv2d", "depthwise_conv2d") or node.attr_inputs:
        return False
    attrs, shape = attributes(node), graph.type(node.inputs["Filter"][0]).shape or ()
    if attrs["data_format"] != "NHWC" or len(shape) != 4 or min(*shape, attrs["groups"]) < 1:
        return False
    if any(len(attrs[name]) != 2 or min(attrs[name]) < 1 for name in ("strides", "dilations")):
        return False
    return shape[0] % attrs["groups"] == 0 and (attrs["padding_algorithm"] != "SAME" or max(attrs["dilations"]) == 1)
