"""Folds the batch norms, scales and biases that follow a convolution into its filters and one bias.

Parallel convolutions of one image, as in RepVGG's blocks, become one. New nodes compute the filters from the file's
own weights, and `predictor` runs those once.
"""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from jaxops._base.windows import spread
from jaxops._graph.facts import attributes, downstream
from jaxops._graph.graph import FreshNames, Graph, Op, Slots
from jaxops._graph.graph_pass import graph_pass

_OUTPUT_AXES = {"conv2d": 0, "depthwise_conv2d": 0, "conv2d_transpose": 1}  # of the filters


class _Layer(NamedTuple):
    conv: Op
    bias: Slots  # empty if it has none

    @property
    def channel(self) -> int:
        return 3 if attributes(self.conv)["data_format"] == "NHWC" else 1


@graph_pass
def fold_into_convolutions(graph: Graph) -> Graph:
    """The nodes that were folded stay behind, unread, for pruning."""
    folder = _Folder(graph)
    return graph.with_ops(folder.rewrite, folder.names)


class _Folder:
    def __init__(self, graph: Graph) -> None:
        self.graph, self.names = graph, FreshNames(graph)
        self.from_inputs = downstream(graph.body, graph.body.arguments)
        blocks = [graph.body, *(block for node in graph.body.walk() for block in node.blocks)]
        self.readers = Counter(name for node in graph.body.walk() for name in node.reads())
        self.readers.update([*graph.updates.values(), *(name for block in blocks for name in block.results)])
        self.layers: dict[str, _Layer] = {}  # by the value that each gives

    def is_fixed(self, name: str) -> bool:
        return name not in self.from_inputs and self.graph.type(name).dtype in (np.float32, np.float64)

    def rewrite(self, node: Op) -> list[Op]:
        foldable = node.op in _OUTPUT_AXES and (_OUTPUT_AXES[node.op] == 0 or attributes(node)["groups"] == 1)
        if foldable and not node.attr_inputs and self.is_fixed(node.inputs["Filter"][0]):
            self.layers[node.id] = _Layer(node, {})
        images = [name for name in node.reads() if name in self.layers and self.readers[name] == 1]
        if not images or node.attr_inputs or len(node.writes()) != 1:
            return [node]
        if all(self.is_fixed(name) for name in node.reads() if name != images[0]):
            return self.absorbed(node, images[0]) or [node]
        return (self.merged(node) if node.op == "elementwise_add" and len(images) == 2 else []) or [node]

    def absorbed(self, node: Op, image: str) -> list[Op]:
        """For a node that scales or shifts each channel of a layer's image, and else nothing."""
        layer = self.layers[image]
        if node.op in ("batch_norm", "sync_batch_norm"):
            attrs = attributes(node)
            frozen = attrs["use_global_stats"] or (attrs["is_test"] and not attrs["trainable_statistics"])
            same_axis = (attrs["data_layout"] == "NHWC") == (layer.channel == 3)
            if not (frozen and same_axis and "Y" in node.outputs and node.inputs["X"] == [image]):
                return []
            affine = {slot: [self.names.like(node.inputs["Mean"][0])] for slot in ("Factor", "Offset")}
            inputs = {slot: names for slot, names in node.inputs.items() if slot != "X"}
            norm = Op(node.origin, "_norm_as_affine", inputs, affine, {"epsilon": attrs["epsilon"]})
            return [norm, *self.extended(layer, node, affine)]
        if node.op in ("elementwise_add", "elementwise_mul"):
            (other,) = (name for name in node.reads() if name != image)
            if self.is_per_channel(other, image, attributes(node)["axis"]):
                return self.extended(layer, node, {"Offset" if node.op == "elementwise_add" else "Factor": [other]})
        return []

    def merged(self, node: Op) -> list[Op]:
        """For a sum of two layers of one image, if one's kernel fits in the centre of the other's, and else nothing."""
        small, large = sorted((self.layers[name] for name in node.reads()), key=self.filter_shape)
        inner, outer, shapes = attributes(small.conv), attributes(large.conv), [*map(self.filter_shape, (small, large))]
        is_transposed = "conv2d_transpose" in (small.conv.op, large.conv.op)
        if is_transposed or small.conv.inputs["Input"] != large.conv.inputs["Input"]:
            return []
        if len(inner["paddings"]) != 2 or len(outer["paddings"]) != 2 or outer["padding_algorithm"] != "EXPLICIT":
            return []
        margins = [wide - narrow for narrow, wide in zip(inner.pop("paddings"), outer.pop("paddings"))]
        grown = (*shapes[0][:2], *(size + 2 * margin for size, margin in zip(shapes[0][2:], margins)))
        is_nested = len(grown) == 4 and grown == shapes[1] and min(margins) >= 0
        if inner != outer or set(outer["dilations"]) != {1} or not is_nested:
            return []
        filters = self.names.like(large.conv.inputs["Filter"][0])
        inputs = {"X": large.conv.inputs["Filter"], "Y": small.conv.inputs["Filter"]}
        conv = replace(large.conv, inputs=large.conv.inputs | {"Filter": [filters]})
        offset = {"Offset": small.bias["X"]} if small.bias else {}
        summed = Op(node.origin, "_summed_filters", inputs, {"Out": [filters]})
        return [summed, *self.extended(_Layer(conv, large.bias), node, offset)]

    def filter_shape(self, layer: _Layer) -> tuple[int, ...]:
        return self.names.types[layer.conv.inputs["Filter"][0]].shape or ()

    def is_per_channel(self, name: str, image: str, start: int) -> bool:
        shape, of_image = self.graph.type(name).shape, self.graph.type(image).shape
        if shape is None or of_image is None or len(of_image) != 4 or not -1 <= start <= 4 - len(shape):
            return False
        channel, first = self.layers[image].channel, 4 - len(shape) if start == -1 else start
        wide_axes = [(axis, size) for axis, size in enumerate(shape, first) if size != 1]
        return first >= 0 and all(axis == channel and size == of_image[channel] > 0 for axis, size in wide_axes)

    def extended(self, layer: _Layer, node: Op, affine: Slots) -> list[Op]:
        """The nodes that give what `node` gave, by one convolution and at most one addition."""
        conv, result, nodes = layer.conv, node.id, []
        (filters,) = conv.inputs["Filter"]
        if "Factor" in affine:
            inputs, filters = {"X": [filters], "Factor": affine["Factor"]}, self.names.like(filters)
            nodes.append(Op(node.origin, "_scaled_filter", inputs, {"Out": [filters]}, {"axis": _OUTPUT_AXES[conv.op]}))
        biased = bool(layer.bias) or "Offset" in affine
        unbiased = self.names.like(result) if biased else result
        conv = replace(conv, inputs=conv.inputs | {"Filter": [filters]}, outputs={"Output": [unbiased]})
        self.layers[result] = _Layer(conv, {})
        if not biased:
            return [*nodes, conv]
        shapes = (self.names.types[name].shape for (name,) in (layer.bias | affine).values())
        is_scalar = all(shape is not None and set(shape) <= {1} for shape in shapes)
        channels = 1 if is_scalar else (self.graph.type(result).shape or (-1,) * 4)[layer.channel]
        bias = self.names.like(result, shape=spread([channels], [layer.channel], 1))
        self.layers[result] = _Layer(conv, {"X": [bias]})
        nodes.append(Op(node.origin, "_scaled_bias", layer.bias | affine, {"Out": [bias]}, {"axis": layer.channel}))
        return [*nodes, conv, Op(node.origin, "elementwise_add", {"X": [unbiased], "Y": [bias]}, {"Out": [result]})]
