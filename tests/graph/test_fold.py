"""Folding, reimplementation and hoisting: by the nodes that they leave, and by equal outputs with them off."""

import functools
from collections import Counter
from dataclasses import replace

import jax
import numpy as np
import pytest

from jaxops._graph import pipelines
from jaxops._graph.graph import Block, Branch, Graph, Op, Origin, Tensor, Type
from jaxops._graph.passes.fold import fold_into_convolutions
from jaxops._graph.passes.hoist import hoist_weight_computation
from jaxops._graph.passes.prune import prune
from jaxops._graph.passes.shared_images import store_shared_images
from jaxops._kernels import workarounds
from jaxops._runtime.interpreter import interpret
from jaxops._runtime.predictor.engine import Engine
from tests.helpers import thinned

FLOAT = np.dtype("float32")
pytestmark = pytest.mark.cpu


@pytest.fixture(autouse=True)
def default_precision():
    with jax.default_matmul_precision("default"):
        yield


class Net:
    """Builds a graph of one image, with random positive weights. Every layer keeps the image's shape."""

    def __init__(self, shape=(2, 4, 4, 4), layout="NCHW"):
        self.shape, self.layout, self.nodes, self.weights = shape, layout, [], {}
        self.types, self.rng = {"x": Type(shape, FLOAT)}, np.random.default_rng(0)
        self.x = self.rng.standard_normal(shape, np.float32)

    def weight(self, *shape):
        name = f"w{len(self.weights)}"
        self.weights[name] = jax.device_put(np.asarray(self.rng.uniform(0.5, 1.5, shape), np.float32))
        self.types[name] = Type(shape, FLOAT)
        return name

    def node(self, op, inputs, slot="Out", **attrs):
        name = f"v{len(self.types)}"
        self.types[name] = Type(self.shape, FLOAT)
        self.nodes.append(Op(Origin(name), op, {key: [value] for key, value in inputs.items()}, {slot: [name]}, attrs))
        return name

    def conv(self, x, op="conv2d", groups=1, kernel=(3, 3), **attrs):
        channels = self.shape[self.layout.index("C")]
        inputs = {"Input": x, "Filter": self.weight(channels, channels // groups, *kernel)}
        return self.node(
            op,
            inputs,
            "Output",
            **{"paddings": [k // 2 for k in kernel]} | attrs,
            groups=groups,
            data_format=self.layout,
        )

    def norm(self, x, **attrs):
        channels = self.shape[self.layout.index("C")]
        inputs = {slot: self.weight(channels) for slot in ("Scale", "Bias", "Mean", "Variance")}
        return self.node("batch_norm", {"X": x} | inputs, "Y", **{"is_test": True, "data_layout": self.layout} | attrs)

    def by(self, op, x, *shape, axis=-1):
        return self.node(f"elementwise_{op}", {"X": x, "Y": self.weight(*shape)}, axis=axis)

    def add(self, x, y):
        return self.node("elementwise_add", {"X": x, "Y": y})

    def graph(self, *results):
        weights = [Tensor(name, value.shape, FLOAT) for name, value in self.weights.items()]
        image = [Tensor("x", self.shape, FLOAT)]
        return Graph(
            "test", image, image, weights, set(), Block(["x"], self.nodes, list(results)), self.types, "checked"
        )

    def outputs(self, graph):
        return jax.jit(functools.partial(interpret, graph))(self.weights, [self.x])[0]


def assert_near(actual, expected):
    for ours, theirs in zip(actual, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-5 * np.abs(theirs).max())


def per_call(graph):
    return Counter(node.op for node in prune(hoist_weight_computation(prune(graph))[1]).body.walk())


def left_by_folding(net, *results):
    graph = net.graph(*results)
    assert_near(net.outputs(prune(fold_into_convolutions(graph))), net.outputs(graph))
    return per_call(fold_into_convolutions(graph))


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
@pytest.mark.parametrize(("op", "groups"), [("conv2d", 2), ("depthwise_conv2d", 4), ("conv2d_transpose", 1)])
def test_a_chain_of_norms_scales_and_biases_becomes_one_bias(op, groups, layout):
    net = Net(layout=layout)
    y = net.norm(net.by("add", net.conv("x", op, groups), 4, axis=layout.index("C")))
    y = net.node("elementwise_mul", {"X": net.weight(1), "Y": y})
    y = net.by("mul", net.by("add", y), *((4, 1, 1) if layout == "NCHW" else (4,)))
    assert left_by_folding(net, y) == {op: 1, "elementwise_add": 1}


@pytest.mark.parametrize("attrs", [{}, {"epsilon": 1e-3}, {"epsilon": 0.5}])
def test_a_folded_norm_keeps_its_epsilon(attrs):
    """It shows only where the variance is as small."""
    net = Net()
    y = net.norm(net.conv("x"), **attrs)
    net.weights[net.nodes[-1].inputs["Variance"][0]] *= 1e-5
    assert left_by_folding(net, y) == {"conv2d": 1, "elementwise_add": 1}


def test_a_scale_alone_leaves_no_bias():
    net = Net()
    assert left_by_folding(net, net.by("mul", net.conv("x"), 1, 4, 1, 1)) == {"conv2d": 1}


def test_parallel_convolutions_of_one_image_become_one():
    net = Net()
    y = net.add(net.norm(net.conv("x", kernel=(1, 3))), net.conv("x", kernel=(5, 3)))
    y = net.add(y, net.norm(net.conv("x", kernel=(1, 1))))
    assert left_by_folding(net, net.norm(y)) == {"conv2d": 1, "elementwise_add": 1}


UNFOLDABLE = {
    "kernels that cross": lambda net: [net.add(net.conv("x", kernel=(1, 3)), net.conv("x", kernel=(3, 1)))],
    "other groups": lambda net: [net.add(net.conv("x"), net.conv("x", groups=2))],
    "another image": lambda net: [net.add(net.conv("x"), net.conv(net.conv("x")))],
    "dilated": lambda net: [net.add(net.conv("x"), net.conv("x", dilations=[2, 2], paddings=[2, 2]))],
    "along the width": lambda net: [net.by("mul", net.conv("x"), 4)],
    "along the height": lambda net: [net.by("mul", net.conv("x"), 4, axis=2)],
    "by the input": lambda net: [net.node("elementwise_mul", {"X": net.conv("x"), "Y": "x"})],
    "by itself": lambda net: [net.node("elementwise_mul", dict.fromkeys("XY", net.conv("x")))],
    "of an output": lambda net: [y := net.conv("x"), net.norm(y)],
    "of a value read twice": lambda net: [net.norm(y := net.conv("x")), net.norm(y)],
    "by the batch's statistics": lambda net: [net.norm(net.conv("x"), is_test=False)],
    "in another layout": lambda net: [net.norm(net.conv("x"), data_layout="NHWC")],
    "of transposed groups": lambda net: [net.norm(net.conv("x", "conv2d_transpose", 2))],
}


@pytest.mark.parametrize("name", UNFOLDABLE)
def test_what_is_not_a_fixed_function_of_each_channel_stays(name):
    net = Net()
    graph = net.graph(*UNFOLDABLE[name](net))
    assert fold_into_convolutions(graph).body == graph.body


@pytest.mark.parametrize("halves", thinned([False, True], 3))
@pytest.mark.parametrize(
    ("shape", "groups", "kernel"),
    [
        *(((1, 32, 15, 17), groups, 3) for groups in (1, 2, 8, 32)),
        ((2, 35, 5, 4), 7, 3),  # halves of different sizes
        *(((batch, 16, 3, 4), 1, kernel) for batch, kernel in ((1, 1), (1, 3), (200, 3), (1, 5))),  # few pixels
    ],
)
def test_a_predictor_packs_its_filters_once(monkeypatch, shape, groups, kernel, halves):
    monkeypatch.setattr(workarounds, "_BATCHED_PRODUCTS_TAKE_ONE_THREAD", halves)
    net = Net(shape)
    graph = net.graph(net.norm(net.conv("x", groups=groups, kernel=(kernel, kernel))))
    left = per_call(pipelines.optimise(graph, None, "cpu"))
    assert left == dict.fromkeys(
        ("_channels_last", "_packed_conv2d", "elementwise_add", "_stored", "_channels_first"), 1
    )
    assert_near(Engine(graph, net.weights, None, 0)([net.x]), net.outputs(graph))


def test_an_image_is_stored_where_several_loops_would_compute_it():
    net = Net()
    shared = net.node("relu", {"X": net.conv("x")})
    gated = net.add(net.conv(shared), shared)
    once = net.node("elementwise_mul", {"X": gated, "Y": net.node("sigmoid", {"X": gated})})
    pooled = net.node("relu", {"X": net.conv(once)})
    graph = net.graph(net.node("pool2d", {"X": pooled}, pooling_type="max", ksize=[3, 3], paddings=[1, 1]))
    stored = store_shared_images(graph)
    assert [node.id for node in stored.body.nodes if node.op == "_stored"] == [shared, pooled]
    assert_near(net.outputs(stored), net.outputs(graph))


def test_only_a_cpu_gets_packed_filters_and_only_a_predictor_folds():
    net = Net()
    graph = net.graph(net.norm(net.conv("x")))
    assert {"_model_conv2d", "elementwise_add"} <= per_call(pipelines.optimise(graph, None, "gpu")).keys()
    assert {"_model_conv2d", "batch_norm"} <= per_call(pipelines.optimise(graph, None)).keys()


@pytest.mark.parametrize("once_on", [None, "cpu"])
def test_the_highest_precision_rules_out_winograd(once_on):
    net = Net((2, 32, 16, 16))
    graph, net.x[0, 0, 5, 5] = net.graph(net.conv("x")), np.inf
    with jax.default_matmul_precision("highest"):
        (exact,) = net.outputs(pipelines.optimise(graph, None, once_on))
    (fast,) = net.outputs(pipelines.optimise(graph, None, once_on))
    assert (np.isinf(exact).sum(), np.isnan(exact).sum()) == (32 * 3 * 3, 0)
    assert (np.isnan(fast) == np.isinf(exact)).all()  # at the same pixels, and not over whole tiles


def test_filters_inside_a_branch_are_prepared_once_too():
    net = Net()
    y = net.norm(net.conv("x"))
    branches = Block([], net.nodes, [y]), Block([], [], ["x"])
    net.weights["taken"], net.types["taken"] = jax.device_put(np.bool(True)), Type((), np.dtype(bool))
    net.nodes, net.types["y"] = [Branch(Origin("if"), "taken", ["y"], *branches)], Type()
    assert left_by_folding(net, "y") == {"if": 1, "conv2d": 1, "elementwise_add": 1}


def test_a_model_that_gives_masks_gets_no_winograd():
    net = Net((1, 32, 16, 16))
    graph = net.graph(net.conv("x"))
    masks = replace(graph, outputs=[Tensor("mask", (-1, 16, 16), np.dtype("int32"))])
    nodes = [pipelines.optimise(each, None, "cpu").body.walk() for each in (graph, masks)]
    assert [node.attrs["winograd"] for walk in nodes for node in walk if node.op == "_packed"] == [True, False]
