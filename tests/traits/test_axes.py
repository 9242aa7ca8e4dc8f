"""`Elementwise`, `Broadcasts`, `Image`, `AlongAxis` and `Rows`: each op where a pass acts on it, with it on and off."""

import functools

import jax
import numpy as np
import pytest

from jaxops._base.traits import AlongAxis, Broadcasts, Elementwise, Image, Rows
from jaxops._graph import facts
from jaxops._graph.passes import segments
from jaxops._graph.passes.layout import to_channels_last
from jaxops._graph.passes.padding import pad_to_fixed_shapes
from jaxops._graph.passes.prune import prune
from jaxops._runtime.integers import as_output
from jaxops._runtime.predictor import segment_runner
from tests.helpers import thinned
from tests.traits.calls import assert_same, calls_of, declaring, results_of
from tests.traits.graphs import Builder, by_node, uses

SPARE = 3  # rows of padding


@functools.cache
def unoptimised(op):
    """For each call and output slot, what the op gives with no pass on."""
    calls = calls_of(op)
    return {
        (call, slot): jax.tree.leaves(y) for call, given in zip(calls, results_of(calls)) for slot, y in given.items()
    }


def alone(call, slot):
    builder = Builder()
    node = builder.call(call, slot)
    return builder, builder.graph([node]), node


def after_a_convolution(op):
    """The layout pass. The convolution copies its image, so the op gets its row's values."""
    builder, convolved = Builder(), {}

    def copied(image):
        if (key := (image.shape, image.tobytes())) not in convolved:
            filters = np.eye(image.shape[1], dtype=np.float32)[..., None, None]
            inputs = {"Input": builder.given(image), "Filter": builder.given(filters)}
            convolved[key] = builder.node("conv2d", inputs, image.shape, np.float32, "Output")
        return convolved[key]

    def feed(_, values):
        is_copied = values.ndim == 4 and values.size and np.isfinite(values).all()
        return builder.through(copied, values) if is_copied else None

    nodes = {use: builder.call(*use, feed) for use in uses(calls_of(op))}
    kept = {
        name
        for node in to_channels_last(builder.graph([])).body.nodes
        if node.op != "_channels_first"
        for name in node.writes()
    }
    moved = {use: node for use, node in nodes.items() if not kept.issuperset(node.writes())}
    (results,) = builder.run(prune(to_channels_last(builder.graph(moved.values()))))
    results = [as_output(value, may_be_large=False) for value in results]
    for (use, node), outputs in zip(moved.items(), by_node(moved.values(), results)):
        assert_same(outputs, unoptimised(op)[use], node.origin.label)
    return len(moved)


def after_an_nms(op):
    """The padding pass. An NMS keeps its first boxes, and their numbers look up the rows that the op gets."""
    builder, nodes = Builder(), {}

    @functools.cache
    def kept(count):
        corners = np.float32([*range(count), *[0] * SPARE])[:, None] * 9 + np.float32([0, 0, 5, 5])
        return builder.node(
            "nms", {"Boxes": builder.given(corners)}, (-1,), np.int64, "KeepBoxesIdxs", iou_threshold=0.5
        )

    def looked_up(rows):
        table = builder.given(rows.reshape(len(rows), rows[0].size))
        flat = builder.node("lookup_table_v2", {"Ids": kept(len(rows)), "W": table}, (-1, rows[0].size), np.float32)
        return builder.node("reshape2", {"X": flat}, (-1, *rows.shape[1:]), np.float32, shape=(0, *rows.shape[1:]))

    for call, slot in uses(calls_of(op)):
        given, graph, node = alone(call, slot)
        rows = [given.inputs[name] for name in facts.row_inputs(graph, node)]
        if rows and all(x.size and x.ndim for x in rows):
            nodes[call, slot] = builder.call(
                call, slot, lambda _, x, rows=rows: builder.through(looked_up, x) if any(x is y for y in rows) else None
            )
    graph, obstacles = pad_to_fixed_shapes(prune(builder.graph(nodes.values())))
    assert obstacles == []
    for (use, node), outputs in zip(nodes.items(), by_node(nodes.values(), builder.run(graph)[0])):
        for actual, expected in zip(map(np.asarray, outputs), unoptimised(op)[use], strict=True):
            assert_same(actual[:-SPARE], expected, node.origin.label)
            assert (actual[-SPARE:] == np.array(-1 if actual.dtype != bool else 0).astype(actual.dtype)).all()
    return len(nodes)


def in_a_padded_segment(op):
    """`predictor` pads each size that the file leaves open and that the op does not work along."""
    builder, nodes, cuts = Builder(), {}, []
    for call, slot in uses(calls_of(op)):
        given, graph, node = alone(call, slot)
        for name in (*node.reads(), *node.writes()):
            given.types[name] = (kind := graph.type(name))._replace(shape=tuple(-1 if n > 1 else n for n in kind.shape))
        axes = segments.padded_axes(graph, node)
        sizes = segment_runner.true_sizes(given.inputs, axes)
        if any(len(own) > 1 for own in axes.values()) and sizes:
            grown = {id(given.inputs[name]): segment_runner.padded_up(given.inputs[name], sizes) for name in axes}
            nodes[call, slot] = builder.call(call, slot, lambda _, x, grown=grown: builder.given(grown.get(id(x), x)))
            cuts.append(sizes)
    (results,) = builder.run(builder.graph(nodes.values()))
    for (use, node), outputs, sizes in zip(nodes.items(), by_node(nodes.values(), results), cuts):
        actual = [np.asarray(y)[tuple(slice(sizes.get(axis)) for axis in range(y.ndim))] for y in outputs]
        assert_same(actual, unoptimised(op)[use], node.origin.label)
    return len(nodes)


@pytest.mark.parametrize("op", thinned(declaring(Elementwise, Broadcasts), 16))
def test_an_elementwise_op_keeps_the_shape(op):
    for call, slot in uses(calls_of(op)):
        shapes = [x.shape for x in jax.tree.leaves([call.operands.get(name) for name in call.record.schema.inputs])]
        if call.record.trait(Elementwise):
            assert call.shapes[slot].shape == shapes[0], call.label
        elif call.attrs.get("axis", -1) == -1:
            assert call.shapes[slot].shape == np.broadcast_shapes(*shapes), call.label


@pytest.mark.parametrize("op", thinned(declaring(Elementwise, Broadcasts, Image, AlongAxis, Rows), 61))
def test_an_op_gives_the_same_with_each_pass_on(op):
    assert after_a_convolution(op) + after_an_nms(op) + in_a_padded_segment(op), "no pass acts on any call"
    for kind in (Image, AlongAxis, Rows):
        if getattr(calls_of(op)[0].record.trait(kind), "when", None):
            holds = {bool(facts.applicable_trait(*alone(*use)[1:], kind)) for use in uses(calls_of(op))}
            assert holds == {False, True}, f"the calls must meet and fail the condition of {kind.__name__}"
    if getattr(calls_of(op)[0].record.trait(Image), "apart", None):
        assert any(facts.row_inputs(*alone(*use)[1:]) for use in uses(calls_of(op)))
