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
from jaxops._formats.export import Export
from jaxops._graph import facts, pipelines
from jaxops._graph.graph import UNSET, Block, Branch, Graph, Loop, Op, Origin, Tensor, Type, unary
from jaxops._graph.passes import layout, padding, precision, scalars, stop_gradients, support, training
from jaxops._graph.passes.hoist import hoist_weight_computation
from jaxops._graph.passes.host_nodes import mark_host_nodes
from jaxops._graph.passes.prune import prune
from jaxops._graph.passes.segments import split_into_segments
from jaxops._graph.passes.simplify import simplify
from jaxops._graph.passes.single_assignment import to_single_assignment
from jaxops._model.program import Program
from jaxops._runtime.interpreter import interpret
from tests.helpers import MODELS, assert_close, assert_equal, grouped, numbered, recorded
from tests.programs import comparing

every_format = pytest.mark.parametrize("kind", ["legacy", "pir"])
FLOAT, HERE = np.dtype("float32"), Origin("here")


@functools.cache
def fixture(name):
    model, answers = jaxops.load(MODELS / name), grouped(MODELS / name / "answers.npz")["0"]
    return model._graph, model.params | model.state, numbered(answers, "x"), numbered(answers, "y")


def program(kind, name, folder):
    return comparing.loaded(recorded(f"programs_{kind}"), name, folder)._graph


def ops(graph):
    return Counter(node.op for node in graph.body.walk())


def outputs(graph, weights, inputs):
    return jax.jit(functools.partial(interpret, mark_host_nodes(graph)))(weights, inputs)[0]


def built(nodes, results, stage="checked", **shapes):
    """A graph of the float32 inputs in `shapes` whose names are one letter."""
    inputs = [Tensor(name, shape, FLOAT) for name, shape in shapes.items() if len(name) == 1]
    types = {name: Type(shape, FLOAT) for name, shape in shapes.items()}
    return Graph("test", inputs, inputs, [], set(), Block([x.name for x in inputs], nodes, results), types, stage)


@every_format
@pytest.mark.parametrize("name", ["write to an outer tensor", "write through detach", "break and continue"])
def test_every_value_is_assigned_once(kind, name, tmp_path):
    nodes = list(program(kind, name, tmp_path).body.walk())
    names = [name for node in nodes for name in (*node.writes(), *(a for b in node.blocks for a in b.arguments))]
    assert len(names) == len(set(names))
    assert not any(node.overwrites for node in nodes if isinstance(node, Op))


def test_a_write_in_a_branch_becomes_its_result():
    writing = Block([], [unary(HERE, "scale", "x", "x", scale=2.0)], [])
    branch = Branch(HERE, "c", [], writing, Block([], [], []))
    graph = to_single_assignment(built([branch], ["x"], "read", x=(2,), c=()))
    (node,) = graph.body.nodes
    assert [block.results for block in node.blocks] == [["x#2"], ["x"]]
    assert graph.body.results == node.outputs == ["x#3"]
    assert [outputs(graph, {}, [np.ones(2), np.array(c)])[0].tolist() for c in (True, False)] == [[2, 2], [1, 1]]


def test_pruning_drops_dead_nodes_and_dead_loop_state():
    body = [
        unary(HERE, "exp", "dead", "deader"),
        unary(HERE, "scale", "live", "next", scale=0.5),
        unary(HERE, "cast", "next", "more", out_dtype=0),
    ]
    loop = Loop(HERE, "c", ["lost", "kept"], ["x", "x"], Block(["dead", "live"], body, ["more", "deader", "next"]))
    whole = built([unary(HERE, "sin", "x", "unused"), loop], ["kept"], x=(), c=())
    graph = prune(whole)
    assert ops(graph) == {"while": 1, "scale": 1, "cast": 1}
    assert graph.body.nodes[0].blocks[0].arguments == ["live"]
    inputs = [np.float32(1), np.array(False)]
    assert_equal(outputs(graph, {}, inputs), outputs(whole, {}, inputs))


def test_simplifying_turns_constants_into_attributes():
    graph, weights, inputs, expected = fixture("convnet/pir")
    graph = training.to_inference_mode(graph)
    simple = prune(simplify(graph))
    assert all(node.attr_inputs for node in graph.body.walk() if node.op == "pool2d")
    assert not any(node.attr_inputs for node in simple.body.walk() if node.op == "pool2d")
    assert ops(simple).total() < ops(graph).total()
    assert_close([outputs(each, weights, inputs) for each in (graph, simple)], [expected] * 2)


@every_format
def test_images_stay_channels_last_between_convolutions(kind):
    graph, weights, inputs, expected = fixture(f"convnet/{kind}")
    plain = pipelines.prepare(graph)
    fast = prune(layout.to_channels_last(plain))
    formats = [
        n.attrs.get("data_format") or n.attrs["data_layout"] for n in fast.body.walk() if n.op.endswith(("2d", "_norm"))
    ]
    assert set(formats) == {"NHWC"}
    images = [n for n in fast.body.walk() if n.op == "_channels_last" and -1 in fast.type(n.inputs["X"][0]).shape]
    assert (len(images), ops(fast)["_channels_first"]) == (1, 1)
    assert_close([outputs(each, weights, inputs) for each in (plain, fast)], [expected] * 2)


def test_the_layout_pass_moves_axes_and_operands():
    nodes = [
        Op(HERE, "conv2d", {"Input": ["x"], "Filter": ["w"]}, {"Output": ["made"]}),
        Op(HERE, "elementwise_add", {"X": ["made"], "Y": ["b"]}, {"Out": ["biased"]}, {"axis": 1}),
        Op(HERE, "elementwise_mul", {"X": ["biased"], "Y": ["b"]}, {"Out": ["scaled"]}),
        Op(HERE, "concat", {"X": ["scaled", "x"]}, {"Out": ["joined"]}, {"axis": -2}),
        unary(HERE, "softmax", "joined", "shares", axis=1),
        unary(HERE, "reduce_max", "shares", "most", dim=(2,), keep_dim=True),
    ]
    images = dict.fromkeys(("x", "w", "made", "biased", "scaled", "joined", "shares", "most"), (-1,) * 4)
    graph, rng = built(nodes, ["most"], **images, b=(3,)), np.random.default_rng(0)
    fast = prune(layout.to_channels_last(graph))
    assert [node.op for node in fast.body.nodes if node.op == "_channels_first"] == [fast.body.nodes[-1].op]
    inputs = [rng.random(shape, np.float32) for shape in ((2, 3, 3, 3), (3, 3, 1, 1), (3,))]
    assert_close(outputs(fast, {}, inputs), outputs(graph, {}, inputs))


@every_format
def test_training_mode_is_a_rewrite(kind):
    graph = fixture(f"convnet/{kind}")[0]
    means = sorted(training.statistics(graph))
    assert len(means) == 4
    assert sorted(training.to_training_mode(graph).updates) == means
    assert sorted(training.to_training_mode(graph, means[:2]).updates) == means[2:]
    for rewritten, is_test in ((training.to_training_mode(graph), False), (training.to_inference_mode(graph), True)):
        assert {node.attrs["is_test"] for node in rewritten.body.walk() if node.op == "batch_norm"} == {is_test}
    random = pipelines.in_mode(fixture(f"assorted/{kind}")[0], ())
    keys = [node.inputs["Seed"][0] for node in random.body.walk() if facts.draws(node)]
    assert len(keys) == len(set(keys)) > 1


def test_dropout_in_a_loop_draws_anew_at_each_step():
    body = [
        Op(HERE, "dropout", {"X": ["x"]}, {"Out": ["kept"]}),
        Op(HERE, "elementwise_add", {"X": ["total"], "Y": ["kept"]}, {"Out": ["sum"]}),
        unary(HERE, "reduce_max", "sum", "most"),
        Op(HERE, "less_than", {"X": ["most"], "Y": ["n"]}, {"Out": ["more"]}),
    ]
    loop = Loop(HERE, "n", ["last"], ["x"], Block(["total"], body, ["more", "sum"]))
    graph = pipelines.in_mode(built([loop], ["last"], x=(64,), n=()), ())
    assert len(np.unique(outputs(graph, {}, [np.ones(64, np.float32), np.float32(6), jax.random.key(0)])[0])) > 2


def test_stops_are_where_the_code_stopped(tmp_path):
    assert ops(stop_gradients.insert_stop_gradients(program("pir", "stop_gradient", tmp_path)))["_stop_gradient"] == 1
    assert "_stop_gradient" not in ops(stop_gradients.insert_stop_gradients(fixture("transformer/pir")[0]))


@every_format
def test_products_follow_the_weights_into_bfloat16(kind):
    model, (_, _, inputs, expected) = jaxops.load(MODELS / "transformer" / kind), fixture(f"transformer/{kind}")
    halved = jax.tree.map(lambda value: value.astype(jnp.bfloat16), model.params)
    products = [
        line for line in jax.jit(model.apply).lower(halved, *inputs).as_text().splitlines() if "dot_general" in line
    ]
    assert products and not any("xf32" in line for line in products)
    assert_close(model.apply(halved, *inputs), expected, 0.1)
    assert ops(precision.cast_products(model._graph, "bfloat16"))["_recast"] == 2 * ops(model._graph)["matmul_v2"]


def detector(*after, **shapes):
    attrs = {"score_threshold": 0.5, "nms_top_k": 4, "keep_top_k": 3, "background_label": -1}
    nms = Op(Origin("the NMS"), "multiclass_nms3", {"BBoxes": ["b"], "Scores": ["s"]}, {"Out": ["rows"]}, attrs)
    results = list(after[-1].writes()) if after else ["rows"]
    return support.check_support(
        built([nms, *after], results, "assigned", b=(1, 2, 4), s=(1, 1, 2), rows=(-1, 6), **shapes)
    )[0]


def test_padded_rows_stay_marked_through_row_wise_ops():
    graph, obstacles = padding.pad_to_fixed_shapes(
        detector(unary(HERE, "scale", "rows", "moved", bias=2.0), moved=(-1, 6))
    )
    boxes, scores = np.float32([[[0, 0, 1, 1], [2, 2, 3, 3]]]), np.float32([[[0.25, 0.75]]])
    (rows,) = outputs(graph, {}, [boxes, scores])
    assert not obstacles
    assert rows.tolist() == [[2, 2.75, 4, 4, 5, 5]] + [[-1] * 6] * (len(rows) - 1) and len(rows) > 1


@pytest.mark.parametrize(
    "node",
    [
        unary(Origin("it"), "flip", "rows", "out", axis=(0,)),
        unary(Origin("it"), "cumprod", "rows", "out", dim=0),
        unary(Origin("it"), "tile", "rows", "out", repeat_times=(2, 1)),
        unary(Origin("it"), "squeeze2", "rows", "out"),
        Op(Origin("it"), "elementwise_add", {"X": ["rows"], "Y": ["b"]}, {"Out": ["out"]}),
        Op(Origin("it"), "matmul_v2", {"X": ["rows"], "Y": ["rows"]}, {"Out": ["out"]}, {"trans_y": True}),
    ],
    ids=lambda node: node.op,
)
def test_an_op_that_would_count_padded_rows_is_an_obstacle(node):
    assert [each.origin.label for each, _ in padding.pad_to_fixed_shapes(detector(node, out=(-1, 6)))[1]] == ["it"]


@every_format
def test_only_what_sizes_need_is_marked_for_the_host(kind, tmp_path):
    graph = mark_host_nodes(pipelines.prepare(program(kind, "a size counted in a loop", tmp_path)))
    marked = [node for node in graph.body.walk() if node.on_host]
    assert {"while", "less_than"} <= {node.op for node in marked}
    assert not any(graph.type(name).dtype == FLOAT and node.op == "scale" for node in marked for name in node.writes())


def test_hoisting_splits_off_what_follows_from_the_weights():
    graph, weights, inputs, expected = fixture("convnet/pir")
    preparing, rest = hoist_weight_computation(pipelines.prepare(graph))
    assert "reshape2" in ops(preparing) and "conv2d" not in ops(preparing)
    prepared = dict(zip(preparing.body.results, outputs(preparing, weights, [])))
    assert_close(outputs(rest, prepared, inputs), expected)


@every_format
def test_segments(kind, tmp_path):
    whole = split_into_segments(pipelines.prepare(fixture(f"convnet/{kind}")[0]))
    assert [node.op for node in whole.body.nodes] == ["segment"]
    nodes = split_into_segments(pipelines.prepare(program(kind, "a network on chosen rows", tmp_path))).body.nodes
    assert [node.op for node in nodes[:2]] == ["segment", "where_index"]
    (network,) = (node for node in nodes if any(inner.op == "matmul_v2" for inner in node.walk()))
    assert list(network.padded_axes.values()) == [(0,)]
    assert [node.op for node in network.body.nodes].count("matmul_v2") == 2


@pytest.mark.parametrize("is_read", [False, True])
def test_a_write_to_a_weight_is_skipped_if_only_it_is_unsupported(is_read):
    nodes = [
        Op(HERE, "elementwise_mul", {"X": ["x"], "Y": ["noise" if is_read else "count"]}, {"Out": ["y"]}),
        Op(HERE, "no_such_op", {}, {"Out": ["noise"]}),
        unary(HERE, "increment", "count", "count"),
    ]
    weights = [Tensor(name, (1,), FLOAT) for name in ("count", "noise")]
    graph, problems = pipelines.check(pipelines.assign(replace(built(nodes, ["y"], "read", x=(1,)), weights=weights)))
    assert not problems and list(graph.updates) == ["count"]
    state = {name: np.ones(1, np.float32) for name in graph.weight_names}
    model = jaxops.Model(Program(Export("test", b""), frozenset(state), graph), {}, state)
    with pytest.raises(ValueError, match=r"'noise'\] cannot be updated") if is_read else contextlib.nullcontext():
        assert model.apply_train({}, state, state["count"], key=jax.random.key(0))[1]["count"] == 2


def test_a_draw_that_only_updates_a_buffer_needs_no_key_in_inference():
    nodes = [
        Op(HERE, "elementwise_mul", {"X": ["x"], "Y": ["noise"]}, {"Out": ["y"]}),
        Op(HERE, "uniform_random", {}, {"Out": ["noise"]}, {"shape": [1], "min": 5.0, "max": 6.0}),
    ]
    read = replace(built(nodes, ["y"], "read", x=(1,)), weights=[Tensor("noise", (1,), FLOAT)])
    graph, state = pipelines.check(pipelines.assign(read))[0], {"noise": jnp.full(1, 3.0)}
    model, x = jaxops.Model(Program(Export("test", b""), frozenset(state), graph), {}, state), np.ones(1, np.float32)
    assert model(x) == model.predictor()(x) == 3
    assert 5 <= model.apply_train({}, state, x, key=jax.random.key(0))[1]["noise"] < 6


def test_a_scalar_that_an_old_file_declares_with_an_axis_gets_it():
    nodes = [
        unary(HERE, "reduce_sum", "x", "total", reduce_all=True),
        unary(HERE, "unsqueeze2", "total", "matrix", axes=(0,)),
    ]
    graph = scalars.restore_scalar_axes(built(nodes, ["total", "matrix"], x=(3,), total=(1,), matrix=(1, 1)))
    assert [y.tolist() for y in outputs(graph, {}, [np.ones(3, np.float32)])] == [[3], [[3]]]


@pytest.mark.parametrize("is_taken", [False, True])
def test_a_variable_that_one_branch_sets_is_zeros_on_the_other(is_taken):
    branch = Branch(HERE, "c", [], Block([], [unary(HERE, "exp", "x", "set")], []), Block([], [], []))
    graph = to_single_assignment(built([branch], ["set"], "read", x=(2,), c=()))
    assert graph.body.nodes[0].otherwise.results == [UNSET]
    assert outputs(graph, {}, [np.zeros(2, np.float32), np.array(is_taken)])[0].tolist() == [is_taken] * 2
