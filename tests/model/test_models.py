"""Loaded models give Paddle's numbers, at any size and under every transformation."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import P
from jax.sharding import AxisType

import jaxops
from tests.helpers import (
    MODELS,
    assert_close,
    assert_equal,
    collectives,
    compiled_text,
    grouped,
    numbered,
    thinned,
    weighted_sum,
)

FORMATS = ("legacy", "pir")
TRAINED = [f"{name}/{kind}" for name in ("convnet", "transformer") for kind in FORMATS]
RUNNABLE = [*TRAINED, *(f"{name}/{kind}" for name in ("assorted", "warping") for kind in FORMATS), "branching/pir"]
KEY = jax.random.key(0)
every_kind = pytest.mark.parametrize("kind", [AxisType.Explicit, AxisType.Auto], ids=lambda kind: kind.name)


@functools.cache
def fixture(name):
    return jaxops.load(MODELS / name), grouped(MODELS / name / "answers.npz")


def samples(answers):
    return [(numbered(answers[key], "x"), numbered(answers[key], "y")) for key in "01"]


@pytest.mark.parametrize("name", thinned(RUNNABLE, 2))
def test_outputs_match_paddle_at_two_sizes(name):
    model, answers = fixture(name)
    for (inputs, expected), apply in zip(samples(answers), (model.apply, jax.jit(model.apply))):
        outputs = apply(model.params, *inputs)
        assert isinstance(outputs, tuple if len(expected) > 1 else jax.Array)
        assert_close(outputs, expected)


@pytest.mark.parametrize("name", ["convnet/legacy", "convnet/pir", "branching/pir"])
def test_input_gradients_match_paddle(name):
    model, answers = fixture(name)
    gradient = jax.jit(jax.grad(lambda x: weighted_sum(model.apply(model.params, x))))
    for key in "01":
        assert_close(gradient(answers[key]["x0"]), answers[key]["gx"], 1e-4)


@pytest.mark.parametrize("name", ["convnet/pir", "transformer/legacy", "branching/pir"])
def test_vmap(name):
    model, answers = fixture(name)
    x = answers["0"]["x0"]
    outputs = jax.vmap(model.apply, (None, 0))(model.params, np.stack([x // 2 - 1 * (x.dtype.kind == "f"), x]))
    assert_close(outputs[1], answers["0"]["y0"])


@pytest.mark.parametrize("name", thinned(RUNNABLE, 3))
def test_export_with_a_symbolic_batch(name):
    model, answers = fixture(name)
    inputs, expected = samples(answers)[0]
    (batch,) = jax.export.symbolic_shape("batch")
    specs = [jax.ShapeDtypeStruct((batch, *x.shape[1:]), jnp.asarray(x).dtype) for x in inputs]
    exported = jax.export.export(jax.jit(model.apply), platforms=("cpu", "cuda", "tpu"))(model.params, *specs)
    assert_close(exported.call(model.params, *inputs), expected)
    if name in TRAINED:
        assert_close(exported.call(model.params, inputs[0][:1]), expected[0][:1])


@pytest.mark.parametrize("name", thinned(TRAINED, 3))
def test_export_with_every_open_size_symbolic(name):
    model, answers = fixture(name)
    shape, limits = ("b, 3, h, w", ["h >= 8", "w >= 8"]) if "conv" in name else ("b, t", [])
    spec = jax.ShapeDtypeStruct(
        jax.export.symbolic_shape(shape, constraints=limits), jnp.asarray(answers["0"]["x0"]).dtype
    )
    exported = jax.export.export(jax.jit(model.apply))(model.params, spec)
    for inputs, expected in samples(answers):
        assert_close(exported.call(model.params, *inputs), expected)


@every_kind
@pytest.mark.parametrize("name", ["convnet/legacy", "transformer/pir"])
def test_a_sharded_batch_stays_sharded(name, kind):
    model, answers = fixture(name)
    rows = jax.NamedSharding(jax.make_mesh((4,), ("x",), (kind,), devices=jax.devices("cpu")), P("x"))
    x = jax.device_put(answers["0"]["x0"], rows)
    out = model.apply(model.params, x)
    assert_close(out, answers["0"]["y0"])
    assert out.sharding.is_equivalent_to(rows, out.ndim)
    assert not collectives(compiled_text(model.apply, model.params, x))


def test_other_precisions():
    model, answers = fixture("convnet/pir")
    x, expected = answers["0"]["x0"], answers["0"]["y0"]
    halved = jax.tree.map(lambda value: value.astype(jnp.bfloat16), (model.params, x))
    assert model.apply(*halved).dtype == jnp.bfloat16
    assert_close(model.apply(*halved), expected, 0.05)
    assert model.apply(model.params, x.astype(np.float16)).dtype == jnp.float32
    inputs, expected = samples(fixture("assorted/pir")[1])[0]  # outside: the cached model must stay narrow
    with jax.enable_x64():
        wide = jaxops.load(MODELS / "assorted/pir")
        outputs = wide.apply(wide.params, *inputs)
        assert [y.dtype for y in outputs] == [y.dtype for y in expected]
        assert_close(outputs, expected)


@pytest.mark.parametrize("first", [False, True])
def test_reused_numpy_state_follows_the_current_x64_setting(first):
    model, answers = fixture("warping/pir")
    inputs, _ = samples(answers)[0]
    state, alive = {name: np.asarray(value, np.float64) for name, value in model.state.items()}, []
    for x64 in (first, not first):
        with jax.enable_x64(x64):
            step = jax.jit(lambda: model.apply_train(model.params, state, *inputs, key=KEY)[1])
            alive.append(step)  # JAX remembers the dtype for as long as a trace holds the array
            new_state = step()
            assert {value.dtype.name for value in new_state.values()} == {"float64" if x64 else "float32"}
            for name, value in state.items():
                np.testing.assert_array_equal(new_state[name], value)


@pytest.mark.parametrize("kind", FORMATS)
def test_weights_are_split_into_params_and_state(kind):
    model = fixture(f"convnet/{kind}")[0]
    assert sorted(model.state) == [f"batch_norm2d_{n}.w_{k}" for n in (0, 1) for k in (1, 2)]
    assert "image: float32[?, 3, ?, ?]" in str(model)
    assert "576 values" in str(model)  # 216 + 72 + 2 * 16 + 72 + 132 + 52
    assert sorted(value.shape for value in fixture(f"assorted/{kind}")[0].state.values()) == [(2,), (3,)]


@pytest.mark.parametrize(
    ("inputs", "error", "pattern"),
    [
        ((), TypeError, r"the model takes 1 input \(ids: int64\[\?, \?\]\), but got 0"),
        ((np.zeros(3, int),), ValueError, r"`ids` must match .* got shape \(3,\)"),
        ((np.zeros((1, 3)),), TypeError, "`ids` must be integer"),
        (([[1, 2]],), TypeError, "`ids` must be a JAX or NumPy array"),
        ((np.array([[2**32 + 1]]),), ValueError, "`ids` must fit in int32.*jax_enable_x64"),
    ],
)
def test_bad_inputs_are_rejected_by_name(inputs, error, pattern):
    model = fixture("transformer/pir")[0]
    with pytest.raises(error, match=pattern):
        model.apply(model.params, *inputs)


@pytest.mark.parametrize("kind", FORMATS)
def test_errors_name_the_input_or_the_node(kind):
    model = fixture(f"convnet/{kind}")[0]
    declared = r"`image` must match the export's image: float32\[\?, 3, \?, \?\], got shape \(1, 4, 8, 8\)"
    for run in (model, model.predictor()):
        with pytest.raises(ValueError, match=rf"^node \d+ \(conv2d.*Input=\[\(1, 4, 8, 8\)\].*{declared}"):
            run(np.zeros((1, 4, 8, 8)))
    with pytest.raises(ValueError, match=r"`params` must have the names.*'conv2d_0.w_0'"):
        model.apply({k: v for k, v in model.params.items() if k != "conv2d_0.w_0"}, np.zeros((1, 3, 8, 8)))


def sgd_step(model):
    def loss(params, state, x):
        outputs, state = model.apply_train(params, state, x, key=KEY)
        return weighted_sum(outputs), state

    @jax.jit
    def step(params, state, x):
        gradients, state = jax.grad(loss, has_aux=True)(params, state, x)
        return jax.tree.map(lambda p, g: p - 0.05 * g, params, gradients), state, gradients

    return step


def assert_weights_close(actual, expected):
    """On one scale, as some gradients are zero but for rounding."""
    assert actual.keys() == expected.keys()
    assert_close(*(np.concatenate([np.ravel(w[name]) for name in expected]) for w in (actual, expected)), 1e-4)


@pytest.mark.parametrize("name", thinned([*TRAINED, "branching/pir"], 3))
def test_five_steps_of_training_match_paddle(name):
    model, answers = fixture(name)
    params, state, step = model.params, model.state, sgd_step(model)
    for count in range(5):
        params, state, gradients = step(params, state, answers["0"]["x0"])
        if count == 0:
            assert_weights_close(gradients, answers["gradients"])
    assert_weights_close(params | state, answers["trained"])


@every_kind
@pytest.mark.parametrize("name", thinned(["convnet/pir", "transformer/legacy"], 2))
def test_a_data_parallel_step_equals_the_single_device_step(name, kind):
    model, answers = fixture(name)
    step, x = sgd_step(model), answers["0"]["x0"]
    expected = step(model.params, model.state, x)
    with jax.set_mesh(jax.make_mesh((4,), ("x",), (kind,), devices=jax.devices("cpu"))):
        results = step(*jax.device_put((model.params, model.state), P()), jax.device_put(x, P("x")))
    for result, single in zip(results, expected):
        if single:
            assert_weights_close(result, single)


@pytest.mark.parametrize("kind", FORMATS)
def test_dropout_is_active_in_training(kind):
    model, answers = fixture(f"assorted/{kind}")
    inputs, inferred = samples(answers)[0]
    train = jax.jit(lambda key: model.apply_train(model.params, model.state, *inputs, key=key))
    (dropped, recurrent, *rest), state = train(KEY)
    assert_close(np.unique(dropped), np.array([0, 4 / 3]))
    assert not np.allclose(recurrent, inferred[1])
    assert_close(rest, inferred[2:])
    assert_equal(state, model.state)
    assert_equal(train(KEY)[0][0], dropped)
    assert (train(jax.random.key(1))[0][0] != dropped).any()
    with pytest.raises(TypeError, match="`key`"):
        model.apply_train(model.params, model.state, *inputs, key=0)
