"""`Product`, `Quantises`, `IntegerBound`, `SizedByValues`, `Trains`, `Draws`, `Aliases` and `Copies`, op by op."""

import dataclasses
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxops._base.traits import Aliases, Copies, Draws, IntegerBound, Product, Quantises, SizedByValues, Trains
from jaxops._graph import facts, pipelines
from jaxops._graph.graph import UNSET, Tensor
from jaxops._graph.passes import training
from jaxops._graph.passes.padding import pad_to_fixed_shapes
from jaxops._graph.passes.precision import cast_products
from jaxops._graph.passes.randomness import thread_key
from jaxops._registry import call
from jaxops._registry.records import RECORDS
from jaxops._runtime.interpreter import Interpreter, interpret
from tests.cases import CASES
from tests.cases.vision import paddle_2
from tests.helpers import numbered, recorded, thinned
from tests.programs import comparing
from tests.traits.calls import accepted, assert_same, calls_of, declaring, of_integers, results_of
from tests.traits.graphs import Builder, by_node, uses
from tests.traits.rows import ROWS


@pytest.mark.parametrize("op", thinned(declaring(Product), 16))
def test_a_product_follows_the_weights_into_half_precision(op):
    builder, each = Builder(), calls_of(op)[0]
    graph = builder.graph([builder.call(*uses([each])[0])])
    assert re.search("dot_general|conv_general", str(jax.make_jaxpr(each.run)())), "it has no product"
    (half,), (full,) = builder.run(cast_products(graph, "bfloat16"), graph)
    assert half.dtype == jnp.bfloat16
    assert_same(half, full, each.label, 0.05)


def test_the_ops_that_quantise_are_those_with_levels():
    levelled = {"bit_length", "quant_bits", "max_range"}
    assert [op for op, record in RECORDS.items() if levelled & record.schema.attrs.keys()] == declaring(Quantises)


@pytest.mark.parametrize("op", ["relu", *declaring(Quantises)])
@pytest.mark.cpu
def test_a_model_that_quantises_gets_no_winograd(op):
    """Winograd's sums turn one infinite pixel into NaNs, which shows whether it ran."""
    builder, image = Builder(), np.ones((2, 32, 16, 16), np.float32)
    image[0, 0, 5, 5] = np.inf
    inputs = {"Input": builder.given(image), "Filter": builder.given(np.ones((32, 32, 3, 3), np.float32))}
    builder.node("conv2d", inputs, image.shape, np.float32, "Output", paddings=(1, 1))
    builder.call(*uses([accepted(ROWS[op][0])])[0])
    with jax.default_matmul_precision("default"):
        (results,) = builder.run(pipelines.optimise(builder.graph(builder.nodes), None, "cpu"))
    assert np.isnan(results[0]).any() == (op == "relu")


@pytest.mark.parametrize("op", thinned(declaring(IntegerBound), 8))
def test_integers_stay_within_the_bound_and_run_in_64_bits(op):
    """On small integers, of one sign and of both, so that nothing overflows here."""
    calls = [each for each in calls_of(op) + of_integers(op) if jax.tree.leaves(each.shapes)[0].dtype.kind == "i"]
    # A bound guesses how many terms a sum or a product has.
    largest_size = lambda arrays: max(x.size for x in jax.tree.leaves(arrays))  # noqa: E731
    calls = [each for each in calls if largest_size(each.operands) <= 8 * largest_size(each.shapes)]
    filled = [
        dataclasses.replace(each, operands=jax.tree.map(lambda x, n=n: np.full_like(x, n), each.operands))
        for each in calls[:4]
        for n in (2, 3)
    ]
    for each, results in zip(calls + filled, results_of(calls + filled)):
        magnitudes = jax.tree.map(lambda x: float(np.abs(x).max(initial=1)), each.operands)
        bound = each.record.trait(IntegerBound).bound(**call.by_parameter(each.record, *each.arguments(magnitudes)))
        largest = np.abs(jax.tree.leaves(results)[0]).max(initial=0)
        assert largest <= round(bound), each.label

    each = calls[0]  # with a large first operand, as a model runs it without x64, and with it
    builder, large = Builder(), [2**30]

    def scaled(_, x):
        return builder.node("scale", {"X": builder.given(x)}, x.shape, np.int64, scale=large.pop()) if large else None

    node = builder.call(*uses([each])[0], scaled)
    integers = [name for name, declared in builder.types.items() if declared.dtype.kind == "i"]
    builder.types |= {name: builder.types[name]._replace(dtype=np.dtype("int64")) for name in integers}
    graph = builder.graph([node])
    ((found, *_),) = builder.run(graph)
    builder.inputs = {name: x.astype(builder.types[name].dtype) for name, x in builder.inputs.items()}
    with jax.enable_x64():
        ((expected, *_),) = builder.run(graph)
    np.testing.assert_array_equal(found, expected, each.label)


@pytest.mark.parametrize(
    "op", thinned([op for op in declaring(SizedByValues) if not RECORDS[op].trait(SizedByValues).mask], 6)
)
def test_padded_outputs_have_the_real_rows_first(op):
    """A selection is never an output. `tests/paddle/test_selections.py` follows its rows."""
    sized, calls = RECORDS[op].trait(SizedByValues), calls_of(op)[: len(ROWS[op]) + 2]
    builder = Builder()
    nodes = {use: builder.call(*use) for use in uses(calls)}
    graph = builder.graph([])
    nodes = {
        use: node for use, node in nodes.items() if sized.padded and facts.applicable_trait(graph, node, SizedByValues)
    }
    obstacles = pad_to_fixed_shapes(graph)[1]
    assert len(obstacles) == len(builder.nodes) - len(nodes) and bool(nodes) == bool(sized.padded)
    builder.nodes = list(nodes.values())
    (results,) = builder.run(pad_to_fixed_shapes(builder.graph(nodes.values()))[0])
    for ((each, slot), node), (actual,) in zip(nodes.items(), by_node(nodes.values(), results)):
        actual, exact = np.asarray(actual), np.asarray(each.run()[slot])
        if slot in sized.slots:
            exact = actual[:0] if exact.tolist() == [[-1]] else exact  # the first NMS op's way to say "none"
            assert (actual[len(exact) :] == -1).all(), node.origin.label
            actual = actual[: len(exact)]
        elif actual.ndim == 2:  # Viterbi's path is as wide as its input
            assert not actual[:, exact.shape[1] :].any(), node.origin.label
            actual = actual[:, : exact.shape[1]]
        assert_same(actual, exact, node.origin.label)


def test_the_ops_sized_by_values_are_those_that_cannot_be_traced():
    """The table runs its rows under `jit`, but for those that it marks."""
    untraceable = {case.description for case in CASES if case.description and not case.traceable}
    recorded_apart = {case.description for case in paddle_2.ONLY_HERE}
    assert all(RECORDS[op].static for op in untraceable - set(declaring(SizedByValues)))
    assert set(declaring(SizedByValues)) <= untraceable | recorded_apart


def test_the_ops_that_train_are_those_with_a_mode():
    moded = [op for op, record in RECORDS.items() if "is_test" in record.schema.attrs]
    assert moded == declaring(Trains)


@pytest.mark.parametrize("op", thinned(declaring(Trains), 6))
def test_an_op_trains_as_it_declares(op):
    record, trains = RECORDS[op], RECORDS[op].trait(Trains)
    each = next(each for each in calls_of(op) if each.attrs.get("num_layers", 2) > 1)
    each = dataclasses.replace(
        each, attrs=each.attrs | {"dropout_prob": 0.5} if "dropout_prob" in each.attrs else each.attrs
    )
    builder = Builder()
    node = builder.call(*uses([each])[0])
    graph = builder.graph([node])
    weights = [Tensor(name, *builder.types[name][:2]) for name in builder.inputs]
    graph = dataclasses.replace(graph, weights=weights, body=dataclasses.replace(graph.body, arguments=[]))

    def direct(is_test):
        modes = {"is_test": is_test} | ({"use_global_stats": False} if "use_global_stats" in each.attrs else {})
        return dataclasses.replace(each, attrs=each.attrs | modes).run()

    (inferred,), unchanged = interpret(training.to_inference_mode(graph), builder.inputs, [])
    assert_same(inferred, direct(True)[next(iter(node.outputs))], each.label)
    assert unchanged == {}
    trained = jax.jit(lambda key: interpret(pipelines.in_mode(graph, ()), builder.inputs, [key]))
    ((first,), updated), ((second,), _) = (trained(jax.random.key(seed)) for seed in range(2))
    assert np.array_equal(first, second) == ("Seed" not in record.schema.inputs)
    if not trains.updates:
        assert record.trait(Draws) or np.array_equal(first, inferred)
        return
    # Paddle names a running value's two slots alike: Mean and MeanOut, or InState and OutState.
    expected = direct(False)
    running = {
        slot: new
        for slot in node.inputs
        for new in expected
        if new != "Out" and new.replace("Out", "") == slot.removeprefix("In")
    }
    assert_same(first, expected[next(iter(node.outputs))], each.label)
    assert_same(updated, {node.inputs[slot][0]: expected[new] for slot, new in running.items()}, each.label)


def test_the_ops_that_draw_are_those_with_a_seed():
    assert [op for op, record in RECORDS.items() if "Seed" in record.schema.inputs] == declaring(Draws)


@pytest.mark.parametrize("op", thinned(declaring(Draws), 8))
def test_an_op_draws_where_it_declares(op):
    """Where its node is said not to, it must run without a key."""
    seen, attrs = set(), RECORDS[op].schema.attrs
    changes = [{}, {"is_test": False}, {"is_test": True}, {"is_test": False, "dropout_prob": 0.0}]
    rows = {row.attrs.get("num_layers", 0) > 1: row for row in map(accepted, ROWS[op][::-1])}.values()
    for each, change in ((each, change) for each in rows for change in changes if change.keys() <= attrs.keys()):
        operands = {slot: x for slot, x in each.operands.items() if slot != "Seed"}
        odds = {"dropout_prob": 0.5} if "dropout_prob" in attrs else {}
        each, builder = dataclasses.replace(each, operands=operands, attrs=each.attrs | odds | change), Builder()
        graph = thread_key(builder.graph([node := builder.call(*uses([each])[0])]))
        run = jax.jit(lambda key, graph=graph, given=builder.inputs: interpret(graph, {}, [*given.values(), key])[0])
        first, again, second = (run(jax.random.key(seed))[0] for seed in (0, 0, 1))
        assert np.array_equal(first, again) and np.array_equal(first, second) != facts.draws(node), each.attrs
        seen.add(facts.draws(node))
    assert seen == {True, RECORDS[op].trait(Draws).unless is None}


@pytest.mark.parametrize("op", declaring(Aliases))
def test_an_op_that_aliases_shares_a_write_in_paddle(op, tmp_path, monkeypatch):
    """A recorded program must need the trait to give Paddle's outputs."""
    programs, declaration = recorded("programs_pir"), RECORDS[op].declaration
    sample = programs["write through detach/0"]

    def agrees():
        model = comparing.loaded(programs, "write through detach", tmp_path)
        return comparing.is_close(model.predictor()(sample["x"]), numbered(sample, "y"))

    assert agrees()
    others = tuple(trait for trait in declaration.traits if not isinstance(trait, Aliases))
    monkeypatch.setitem(RECORDS, op, RECORDS[op]._replace(declaration=declaration._replace(traits=others)))
    assert not agrees()


@pytest.mark.parametrize("op", declaring(Copies))
def test_a_copy_holds_its_inputs_elements_and_is_unset_with_it(op):
    calls = calls_of(op)
    for each, results in zip(calls, results_of(calls)):
        (x,), (y,) = each.operands.values(), results.values()
        assert_same(np.ravel(y), np.ravel(x), each.label)
    builder = Builder()
    graph = builder.graph([builder.call(*uses(calls)[0], lambda *_: UNSET)])
    assert Interpreter(graph).block(graph.body, [], {}) == [None]
