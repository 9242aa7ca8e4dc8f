"""Each pass, by the nodes that it leaves and by equal outputs with it off."""

import contextlib
import functools
from collections import Counter
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops
from jaxops._graph import layout, padding, precision, stops, support, training
from jaxops._graph.graph import Block, Graph, Node, Tensor, Type, unary
from jaxops._graph.hoist import hoisted
from jaxops._graph.hosting import with_host_marks
from jaxops._graph.prune import pruned
from jaxops._graph.simplify import simplified
from jaxops._graph.single_assignment import single_assignment
from jaxops._graph.stretches import in_stretches
from jaxops._model import pipelines
from jaxops._runtime import interpreter
from tests.helpers import MODELS, assert_close, assert_equal, grouped, numbered, recorded
from tests.programs import comparing

every_format = pytest.mark.parametrize("kind", ["legacy", "pir"])
FLOAT = np.dtype("float32")


@functools.cache
def fixture(name):
    model, answers = jaxops.load(MODELS / name), grouped(MODELS / name / "answers.npz")["0"]
    return model._graph, model.params | model.state, numbered(answers, "x"), numbered(answers, "y")


def program(kind, name, folder):
    return comparing.loaded(recorded(f"programs_{kind}"), name, folder)._graph


def ops(graph):
    return Counter(node.op for node in graph.body.walk())


def outputs(graph, weights, inputs):
    return jax.jit(functools.partial(interpreter.run, with_host_marks(graph)))(weights, inputs)[0]


def built(nodes, results, **shapes):
    """A graph of the float32 inputs in `shapes` whose names are one letter."""
    inputs = [Tensor(name, shape, FLOAT) for name, shape in shapes.items() if len(name) == 1]
    types = {name: Type(shape, FLOAT) for name, shape in shapes.items()}
    return Graph("test", inputs, inputs, [], set(), Block([x.name for x in inputs], nodes, results), types)


@every_format
@pytest.mark.parametrize("name", ["write to an outer tensor", "write through detach", "break and continue"])
def test_every_value_is_assigned_once(kind, name, tmp_path):
    nodes = list(program(kind, name, tmp_path).body.walk())
    names = [name for node in nodes for name in (*node.writes(), *(a for b in node.blocks for a in b.arguments))]
    assert len(names) == len(set(names))
    assert not any(node.overwrites for node in nodes)


def test_a_write_in_a_branch_becomes_its_result():
    writing = Block([], [unary("scale", "", "x", "x", scale=2.0)], [])
    branch = Node("if", "", {"Condition": ["c"], "X": []}, {"Out": []}, blocks=(writing, Block([], [], [])))
    graph = single_assignment(built([branch], ["x"], x=(2,), c=()))
    (node,) = graph.body.nodes
    assert [block.results for block in node.blocks] == [["x#2"], ["x"]]
    assert graph.body.results == node.outputs["Out"] == ["x#3"]
    assert [outputs(graph, {}, [np.ones(2), np.array(c)])[0].tolist() for c in (True, False)] == [[2, 2], [1, 1]]


def test_pruning_drops_dead_nodes_and_dead_loop_state():
    body = [
        unary("exp", "", "dead", "deader"),
        unary("scale", "", "live", "next", scale=0.5),
        unary("cast", "", "next", "more", out_dtype=0),
    ]
    loop = Node(
        "while",
        "",
        {"Condition": ["c"], "X": ["x", "x"]},
        {"Out": ["lost", "kept"]},
        blocks=(Block(["dead", "live"], body, ["more", "deader", "next"]),),
    )
    whole = built([unary("sin", "", "x", "unused"), loop], ["kept"], x=(), c=())
    graph = pruned(whole)
    assert ops(graph) == {"while": 1, "scale": 1, "cast": 1}
    assert graph.body.nodes[0].blocks[0].arguments == ["live"]
    inputs = [np.float32(1), np.array(False)]
    assert_equal(outputs(graph, {}, inputs), outputs(whole, {}, inputs))


def test_simplifying_turns_constants_into_attributes():
    graph, weights, inputs, expected = fixture("convnet/pir")
    graph = training.for_inference(graph)
    simple = pruned(simplified(graph))
    assert all(node.attr_inputs for node in graph.body.walk() if node.op == "pool2d")
    assert not any(node.attr_inputs for node in simple.body.walk() if node.op == "pool2d")
    assert ops(simple).total() < ops(graph).total()
    assert_close([outputs(each, weights, inputs) for each in (graph, simple)], [expected] * 2)


@every_format
def test_images_stay_channels_last_between_convolutions(kind):
    graph, weights, inputs, expected = fixture(f"convnet/{kind}")
    plain = pipelines.prepared(graph)
    fast = pruned(layout.channels_last(plain))
    formats = [
        n.attrs.get("data_format") or n.attrs["data_layout"] for n in fast.body.walk() if n.op.endswith(("2d", "_norm"))
    ]
    assert set(formats) == {"NHWC"}
    images = [n for n in fast.body.walk() if n.op == "_channels_last" and -1 in fast.type(n.inputs["X"][0]).shape]
    assert (len(images), ops(fast)["_channels_first"]) == (1, 1)
    assert_close([outputs(each, weights, inputs) for each in (plain, fast)], [expected] * 2)


def test_the_layout_pass_moves_axes_and_operands():
    nodes = [
        Node("conv2d", "", {"Input": ["x"], "Filter": ["w"]}, {"Output": ["made"]}),
        Node("elementwise_add", "", {"X": ["made"], "Y": ["b"]}, {"Out": ["biased"]}, {"axis": 1}),
        Node("elementwise_mul", "", {"X": ["biased"], "Y": ["b"]}, {"Out": ["scaled"]}),
        Node("concat", "", {"X": ["scaled", "x"]}, {"Out": ["joined"]}, {"axis": -2}),
        unary("softmax", "", "joined", "shares", axis=1),
        unary("reduce_max", "", "shares", "most", dim=(2,), keep_dim=True),
    ]
    images = dict.fromkeys(("x", "w", "made", "biased", "scaled", "joined", "shares", "most"), (-1,) * 4)
    graph, rng = built(nodes, ["most"], **images, b=(3,)), np.random.default_rng(0)
    fast = pruned(layout.channels_last(graph))
    assert [node.op for node in fast.body.nodes if node.op == "_channels_first"] == [fast.body.nodes[-1].op]
    inputs = [rng.random(shape, np.float32) for shape in ((2, 3, 3, 3), (3, 3, 1, 1), (3,))]
    assert_close(outputs(fast, {}, inputs), outputs(graph, {}, inputs))


@every_format
def test_training_mode_is_a_rewrite(kind):
    graph = fixture(f"convnet/{kind}")[0]
    means = sorted(training.statistics(graph))
    assert len(means) == 4
    assert sorted(training.for_training(graph).updates) == means
    assert sorted(training.for_training(graph, means[:2]).updates) == means[2:]
    for rewritten, is_test in ((training.for_training(graph), False), (training.for_inference(graph), True)):
        assert {node.attrs["is_test"] for node in rewritten.body.walk() if node.op == "batch_norm"} == {is_test}
    random = training.for_training(fixture(f"assorted/{kind}")[0])
    keys = [node.inputs["Seed"][0] for node in random.body.walk() if node.op in ("dropout", "rnn")]
    assert len(keys) == len(set(keys)) > 1


def test_dropout_in_a_loop_draws_anew_at_each_step():
    body = [
        Node("dropout", "", {"X": ["x"]}, {"Out": ["kept"]}),
        Node("elementwise_add", "", {"X": ["total"], "Y": ["kept"]}, {"Out": ["sum"]}),
        unary("reduce_max", "", "sum", "most"),
        Node("less_than", "", {"X": ["most"], "Y": ["n"]}, {"Out": ["more"]}),
    ]
    loop = Node(
        "while",
        "",
        {"Condition": ["n"], "X": ["x"]},
        {"Out": ["last"]},
        blocks=(Block(["total"], body, ["more", "sum"]),),
    )
    graph = training.for_training(built([loop], ["last"], x=(64,), n=()))
    assert len(np.unique(outputs(graph, {}, [np.ones(64, np.float32), np.float32(6), jax.random.key(0)])[0])) > 2


def test_stops_are_where_the_code_stopped(tmp_path):
    assert ops(stops.with_stops(program("pir", "stop_gradient", tmp_path)))["_stop_gradient"] == 1
    assert "_stop_gradient" not in ops(stops.with_stops(fixture("transformer/pir")[0]))


@every_format
def test_products_follow_the_weights_into_bfloat16(kind):
    model, (_, _, inputs, expected) = jaxops.load(MODELS / "transformer" / kind), fixture(f"transformer/{kind}")
    halved = jax.tree.map(lambda value: value.astype(jnp.bfloat16), model.params)
    products = [
        line for line in jax.jit(model.apply).lower(halved, *inputs).as_text().splitlines() if "dot_general" in line
    ]
    assert products and not any("xf32" in line for line in products)
    assert_close(model.apply(halved, *inputs), expected, 0.1)
    assert ops(precision.narrowed(model._graph, "bfloat16"))["_narrowed"] == ops(model._graph)["matmul_v2"]


def detector(*after, **shapes):
    attrs = {"score_threshold": 0.5, "nms_top_k": 4, "keep_top_k": 3, "background_label": -1}
    nms = Node("multiclass_nms3", "the NMS", {"BBoxes": ["b"], "Scores": ["s"]}, {"Out": ["rows"]}, attrs)
    results = list(after[-1].writes()) if after else ["rows"]
    return support.checked(built([nms, *after], results, b=(1, 2, 4), s=(1, 1, 2), rows=(-1, 6), **shapes))[0]


def test_padded_rows_stay_marked_through_row_wise_ops():
    graph, obstacles = padding.padded(detector(unary("scale", "", "rows", "moved", bias=2.0), moved=(-1, 6)))
    boxes, scores = np.float32([[[0, 0, 1, 1], [2, 2, 3, 3]]]), np.float32([[[0.25, 0.75]]])
    (rows,) = outputs(graph, {}, [boxes, scores])
    assert not obstacles
    assert rows.tolist() == [[2, 2.75, 4, 4, 5, 5]] + [[-1] * 6] * (len(rows) - 1) and len(rows) > 1


@pytest.mark.parametrize(
    "node",
    [
        unary("reduce_mean", "it", "rows", "out", dim=(0,)),
        unary("softmax", "it", "rows", "out", axis=0),
        Node("shape", "it", {"Input": ["rows"]}, {"Out": ["out"]}),
        Node("slice", "it", {"Input": ["rows"]}, {"Out": ["out"]}, {"axes": (0,), "starts": (-1,), "ends": (9,)}),
        Node("concat", "it", {"X": ["rows", "rows"]}, {"Out": ["out"]}),
        Node("matmul_v2", "it", {"X": ["rows"], "Y": ["rows"]}, {"Out": ["out"]}, {"trans_y": True}),
    ],
    ids=lambda node: node.op,
)
def test_an_op_that_would_count_padded_rows_is_an_obstacle(node):
    assert [label for label, _ in padding.padded(detector(node, out=(-1, 6)))[1]] == ["it"]


@every_format
def test_only_what_sizes_need_is_marked_for_the_host(kind, tmp_path):
    graph = with_host_marks(pipelines.prepared(program(kind, "a size counted in a loop", tmp_path)))
    marked = [node for node in graph.body.walk() if node.on_host]
    assert {"while", "less_than"} <= {node.op for node in marked}
    assert not any(graph.type(name).dtype == FLOAT and node.op == "scale" for node in marked for name in node.writes())


def test_hoisting_splits_off_what_follows_from_the_weights():
    graph, weights, inputs, expected = fixture("convnet/pir")
    preparing, rest = hoisted(pipelines.prepared(graph))
    assert "reshape2" in ops(preparing) and "conv2d" not in ops(preparing)
    prepared = dict(zip(preparing.body.results, outputs(preparing, weights, [])))
    assert_close(outputs(rest, prepared, inputs), expected)


@every_format
def test_stretches(kind, tmp_path):
    assert [node.op for node in in_stretches(pipelines.prepared(fixture(f"convnet/{kind}")[0])).body.nodes] == [
        "stretch"
    ]
    nodes = in_stretches(pipelines.prepared(program(kind, "a network on chosen rows", tmp_path))).body.nodes
    assert [node.op for node in nodes[:2]] == ["stretch", "where_index"]
    (network,) = (
        node
        for node in nodes
        if node.blocks and "matmul_v2" in ops(replace(fixture("convnet/pir")[0], body=node.blocks[0]))
    )
    assert list(network.attrs["padded"].values()) == [(0,)]
    assert [node.op for node in network.blocks[0].nodes].count("matmul_v2") == 2


@pytest.mark.parametrize("is_read", [False, True])
def test_a_write_to_a_weight_is_skipped_if_only_it_is_unsupported(is_read):
    nodes = [
        Node("elementwise_mul", "", {"X": ["x"], "Y": ["noise" if is_read else "count"]}, {"Out": ["y"]}),
        Node("no_such_op", "", {}, {"Out": ["noise"]}),
        unary("increment", "", "count", "count"),
    ]
    weights = [Tensor(name, (1,), FLOAT) for name in ("count", "noise")]
    graph, problems = pipelines.checked(pipelines.assigned(replace(built(nodes, ["y"], x=(1,)), weights=weights)))
    assert not problems and list(graph.updates) == ["count"]
    with pytest.warns(match=r"'noise'\] will not be updated") if is_read else contextlib.nullcontext():
        pipelines.warn_of_skipped_updates(graph)
