"""Models from `from_layer`, as `tests/tools/oracle/layers.py` has them, against eager Paddle's recorded answers."""

import functools
import pickle

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import orbax.checkpoint as ocp
import pytest

import jaxops
from jaxops._graph.graph import Tensor
from jaxops._model import arguments
from jaxops._model.program import LayerNotes
from tests.helpers import assert_close, assert_equal, numbered, recorded, thinned, weighted_sum

KEY, RATE, STEPS = jax.random.key(0), 0.02, 20
TRAINED = ["auxiliary", "merging", "low rank", "with loss", "normed", "plain"]


@functools.cache
def stored(name):
    return pickle.loads(recorded("layers")[name]["pickle"].tobytes())


def answers(name, word):
    group = recorded("layers")[name]
    return {key.partition(" ")[2]: value for key, value in group.items() if key.startswith(f"{word} ")}


def arrays(outputs):
    return [y for y in jax.tree.leaves(outputs) if isinstance(y, jax.Array)]


def assert_weights(ours, theirs, tolerance):
    """On the scale of them all, as the gradient of a bias before a norm is only rounding."""
    scale = max(abs(x).max() for x in theirs.values())
    for name, x in ours.items():
        np.testing.assert_allclose(x, theirs.get(name, 0), 0, tolerance * scale, err_msg=name)


@pytest.mark.parametrize("name", thinned(TRAINED, 2))
def test_a_training_call_gives_paddles_outputs_statistics_and_gradients(name):
    model, examples = stored(name)

    def total(params):
        outputs, state = model.apply_train(params, model.state, *examples, key=KEY)
        return weighted_sum(arrays(outputs)), (arrays(outputs), state)

    gradients, (outputs, state) = jax.jit(jax.grad(total, has_aux=True))(model.params)
    assert_close(outputs, numbered(recorded("layers")[name], "y"))
    assert_close(state, {key: answers(name, "new")[key] for key in state})
    assert answers(name, "gradient").keys() <= gradients.keys()
    assert_weights(gradients, answers(name, "gradient"), 1e-5)


@pytest.mark.parametrize("name", thinned(TRAINED, 3))
def test_twenty_steps_reach_paddles_weights_and_inference_follows(name):
    (model, examples), optimizer = stored(name), optax.sgd(RATE, 0.9)

    def loss(params, state):
        outputs, state = model.apply_train(params, state, *examples, key=KEY)
        return sum(((y - 1) ** 2).mean() for y in arrays(outputs)), state

    def step(carried, _):
        params, state, moments = carried
        gradients, state = jax.grad(loss, has_aux=True)(params, state)
        updates, moments = optimizer.update(gradients, moments)
        return (optax.apply_updates(params, updates), state, moments), None

    params, state, _ = jax.lax.scan(step, (model.params, model.state, optimizer.init(model.params)), length=STEPS)[0]
    assert_weights(params | state, answers(name, "tuned"), 1e-4)
    assert_close(arrays(model.predictor(params, state)(*examples)), numbered(recorded("layers")[name], "last"), 1e-4)


@pytest.mark.parametrize("name", thinned([*TRAINED, "normed by default"], 2))
def test_inference_runs_the_eval_graph_and_save_writes_it(name, tmp_path):
    (model, examples), expected = stored(name), numbered(recorded("layers")[name], "inferred")
    assert_close(arrays(model(*examples)), expected)
    model.save(tmp_path)
    saved = jaxops.load(tmp_path)
    assert [tensor.name for tensor in saved.inputs] == [tensor.name for tensor in model.inputs]
    assert_equal(saved.params, {key: model.params[key] for key in saved.params})
    if not isinstance(examples[0], dict):
        assert_close(saved(*examples), expected)


def test_the_weights_have_the_state_dicts_names():
    model, _ = stored("auxiliary")
    assert {"aux.0.weight", "head.bias"} <= model.params.keys()
    assert {"aux.1._mean", "idle._variance", "stem.0.weight"} <= model.state.keys()  # the last is not trainable
    assert (model.params | model.state).keys() == answers("auxiliary", "new").keys()
    assert not any(name.startswith("merged") for name in stored("merging")[0].params)
    assert {"first.weight_g", "first.weight_v", "second.weight_orig"} <= stored("normed by default")[0].params.keys()


def test_outputs_come_in_the_layers_structure():
    model, (batch,) = stored("with loss")
    outputs, _ = model.apply_train(model.params, model.state, batch, key=KEY)
    assert list(outputs) == ["loss", "logits", "more"] and list(model(batch)) == ["logits"]
    logits, nothing, text, pair = outputs["more"]
    assert (nothing, text, pair._fields) == (None, "text", ("mean", "spread"))
    assert_equal(logits, outputs["logits"])
    model, examples = stored("auxiliary")
    assert type(model(*examples)) is list and len(model(*examples)) == 1


def test_inputs_are_taken_as_given_without_what_the_graph_does_not_read():
    model, (batch,) = stored("with loss")
    needed = {"image": batch["image"], "extra": batch["extra"]}
    by_name = dict(zip((tensor.name for tensor in model.inputs), (batch["extra"][1], batch["image"])))
    for given in ([needed], [batch, 2.0], [by_name], by_name.values()):
        assert_equal(model(*given), model(batch))
    assert_close(jax.jit(model)(needed), model(batch))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda batch: [{"image": batch["image"]}], r"inputs\[0\]\['extra'\]\[1\], inputs\[0\]\['label'\] missing"),
        (lambda batch: [batch | {"lable": 1}], r"inputs\[0\]\['lable'\] unknown"),
        (lambda batch: [batch | {"id": 8}], r"`inputs\[0\]\['id'\]` must be left out or be 7.*got 8"),
        (lambda batch: [batch, 3.0], r"`inputs\[1\]` must be left out or be 2.0"),
        (lambda batch: [batch["image"]], r"missing and inputs\[0\] unknown"),
    ],
)
def test_inputs_that_differ_from_the_examples_are_rejected(change, words):
    model, (batch,) = stored("with loss")
    with pytest.raises(ValueError, match=f"apply_train: .*{words}"):
        model.apply_train(model.params, model.state, *change(batch), key=KEY)


@pytest.mark.parametrize("paths", [[(0,), (1,), (2,)], [(0,), (1,), (2, "mask")]])
def test_a_layers_first_arguments_are_not_taken_for_the_later_ones_that_the_graph_reads(paths):
    notes = LayerNotes(tuple(zip(paths, "abc")), outputs=stored("auxiliary")[0]._program.notes.outputs)
    read, x = [Tensor(name, (1,), np.dtype("float32")) for name in "bc"], np.ones(1, "float32")
    with pytest.raises(ValueError, match=r"inputs\[2\].* missing"):
        arguments.in_order("apply", [x, x], read, notes)


def test_by_default_a_dict_still_goes_in_and_comes_out_in_alphabetical_order():
    model, (pair,) = stored("plain")
    total, maps = model(pair["left"], pair["right"])
    assert_equal((total, maps), model(pair))
    assert (total.shape, maps.ndim) == ((), 4)


@pytest.mark.parametrize("name", ["auxiliary by default", "normed by default"])
def test_by_default_training_another_network_than_paddle_warns(name):
    model, examples = stored(name)
    for variant in (model, model.cut(model.outputs[0].name)):
        with pytest.warns(UserWarning, match=r"apply_train: .*training=True"):
            _, state = variant.apply_train(variant.params, variant.state, *examples, key=KEY)
        assert_equal(state.get("stem.1._mean"), model.state.get("stem.1._mean"))


def test_each_kind_of_dropout_follows_the_key():
    model, x = stored("dropping")[0], np.ones((500, 8, 2, 2), "float32")
    first, again, other = (model.apply_train(model.params, {}, x, key=jax.random.key(n))[0] for n in (0, 0, 1))
    assert_equal(first, again)
    for name, kept, shared in (("plain", 0.5, ()), ("channels", 0.75, (2, 3)), ("depth", 0.8, (1, 2, 3))):
        y = np.asarray(first[name])
        assert np.unique(y) == pytest.approx([0, 1 / kept]) and (y > 0).mean() == pytest.approx(kept, abs=0.06)
        assert not np.ptp(y, shared).any() and not np.array_equal(y, other[name])
    assert_equal([first["off"], *model(x).values()], [x] * 5)


def test_frozen_names_statistics_and_the_dropouts_that_tensors_lists():
    model, examples = stored("auxiliary")
    (logits, _), state = model.apply_train(model.params, model.state, *examples, key=KEY, frozen=model.state)
    assert_close([logits], numbered(recorded("layers")["auxiliary"], "inferred"))
    assert_equal(state, model.state)
    model, (x,) = stored("dropping")
    dropouts = [tensor.name for tensor in model.tensors if tensor.op == "dropout"]
    outputs, _ = model.apply_train(model.params, {}, x, key=KEY, frozen=dropouts)
    assert np.array_equal(outputs["plain"], x) and not np.array_equal(outputs["channels"], x)


def test_a_new_head_goes_into_both_graphs():
    model, (x,) = stored("auxiliary")
    aux = {name: jnp.ones((3, *w.shape[1:])) for name, w in (model.params | model.state).items() if "aux" in name}
    params = {"head.weight": jnp.ones((7, 4, 1, 1)), "head.bias": jnp.zeros(7)}
    parts = ({name: w for name, w in aux.items() if name in side} for side in (model.params, model.state))
    model = pickle.loads(pickle.dumps(model.replace(params).replace(*parts)))
    outputs, _ = model.apply_train(model.params, model.state, x, key=KEY)
    assert [y.shape[1] for y in (*outputs, *model(x))] == [7, 3, 7] and model.outputs[0].shape[1] == 7
    with pytest.raises(ValueError, match="replace: the new shapes do not fit"):
        model.replace({"aux.0.weight": jnp.ones((3, 5, 1, 1))})
    with pytest.raises(ValueError, match="cut: the model has a second graph for training"):
        model.cut(model.tensors[0].name)


def test_a_model_rejects_the_sizes_at_which_the_layer_would_compute_something_else():
    model, (x,) = stored("sized")
    longer = np.concatenate([x, x], 1)
    assert_close(model(x), recorded("layers")["sized"]["inferred0"])
    for run in (model, model.predictor(), jax.jit(model), model.cut(model.outputs[0].name)):
        with pytest.raises(ValueError, match=r"at layers\.py:\d+, .*axis 1 of a tensor was 3, and is now 8.*InputSpec"):
            run(longer)
    with pytest.raises(ValueError, match="axis 2 of a tensor was 2, and is now 3"):
        model.replace({"head.weight": jnp.ones((4, 3)), "head.bias": jnp.ones(3)})(x)
    body = model.cut(next(tensor.name for tensor in model.tensors if tensor.op == "tanh"))
    assert_close(body(longer), np.tanh(longer @ model.params["body.weight"] + model.params["body.bias"][None, None]))


def test_equinox_and_orbax_carry_both_graphs(tmp_path):
    model, examples = stored("auxiliary")
    with ocp.StandardCheckpointer() as checkpointer:
        checkpointer.save(tmp_path / "step", model)
        checkpointer.wait_until_finished()
        restored = checkpointer.restore(tmp_path / "step", jax.tree.map(jnp.zeros_like, model))
    gradient = eqx.filter_grad(lambda m: weighted_sum(m.apply_train(m.params, m.state, *examples, key=KEY)[0]))
    assert_weights(eqx.filter_jit(gradient)(restored).params, answers("auxiliary", "gradient"), 1e-5)
