"""Small programs with branches, loops, writes and stopped gradients give Paddle's numbers, in both formats."""

import functools
import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops
from jaxops._runtime import loop_gradient
from tests.helpers import assert_close, numbered, recorded, thinned, weighted_sum
from tests.programs import comparing, written

FORMATS = ("pir", "legacy")
PROGRAMS = [(kind, name) for kind in FORMATS for name in comparing.names(recorded(f"programs_{kind}"))]
APART = written.RAGGED | written.OVERFLOWING | written.PAST_INT32  # these have tests of their own
FIXED = [(kind, name) for kind, name in PROGRAMS if name not in APART]
every_format = pytest.mark.parametrize("kind", FORMATS)


@pytest.fixture
def load(tmp_path):
    return lambda kind, name: comparing.loaded(recorded(f"programs_{kind}"), name, tmp_path / kind)


def sample(kind, name, number=0):
    return recorded(f"programs_{kind}")[f"{name}/{number}"]


def jaxpr(model, rows=4):
    return str(jax.make_jaxpr(model.apply)(model.params, np.zeros((rows, 3), np.float32)))


@pytest.mark.parametrize(("kind", "name"), thinned(FIXED, 9))
def test_outputs_and_gradients_match_paddle(load, kind, name):
    model = load(kind, name)
    recorded_in_file = name in written.FIXED and (kind == "pir" or not name.startswith(("no_grad", "stop_gradient")))
    comparing.check(model, sample(kind, name), with_gradient=recorded_in_file)
    if name in written.FIXED:
        other = sample(kind, name, 1)
        assert_close(model.predictor()(other["x"]), numbered(other, "y"), comparing.TOLERANCE)


@every_format
@pytest.mark.parametrize("name", thinned(written.RAGGED, 3))
def test_predictor_runs_what_apply_rejects(load, kind, name):
    model = load(kind, name)
    run = model.predictor()
    for number in range(2):
        assert_close(run(sample(kind, name, number)["x"]), numbered(sample(kind, name, number), "y"))
    with pytest.raises(ValueError, match=r"cannot run node \d+.*predictor"):
        model.apply(model.params, sample(kind, name)["x"])


@every_format
def test_counted_loops_are_scans_and_have_forward_mode(load, kind):
    model, given = load(kind, "nested loops"), sample(kind, "nested loops")
    text = jax.jit(model.apply).lower(model.params, given["x"]).as_text()
    assert (text.count("stablehlo.while"), text.count("dot_general")) == (2, 1)
    tangent = jax.jvp(lambda x: weighted_sum(model.apply(model.params, x)), [given["x"]], [np.ones_like(given["x"])])[1]
    assert_close(tangent, given["gx"].sum(), 1e-3)


@every_format
def test_a_loop_whose_sizes_follow_the_counter_is_unrolled_at_any_length(load, kind):
    model, x = load(kind, "a size from the counter"), np.ones((300, 3), np.float32)
    assert jax.eval_shape(model.apply, model.params, x).shape == (3,)
    assert "scan[" not in jaxpr(model)


@every_format
def test_training_returns_a_buffer_that_the_model_writes(load, kind):
    model = load(kind, "a buffer that counts")
    state = model.state
    for _ in range(2):
        state = model.apply_train(model.params, state, np.ones((2, 3), np.float32), key=jax.random.key(0))[1]
    assert [value.tolist() for value in state.values()] == [[2.0]]


def test_an_export_that_stops_every_gradient_is_trainable(load, tmp_path):
    def stopped(item):
        if item.get("N") == "stop_gradient":
            item["AT"]["D"] = [{"#": "0.a_bool", "D": True}] * len(item["AT"]["D"])
        return item

    load("pir", "nested loops")
    path, given = tmp_path / "pir" / "inference.json", sample("pir", "nested loops")
    path.write_text(json.dumps(json.loads(path.read_text(encoding="utf-8"), object_hook=stopped)), encoding="utf-8")
    model = jaxops.load(path)
    assert_close(jax.grad(lambda x: weighted_sum(model.apply(model.params, x)))(given["x"]), given["gx"], 1e-4)


@pytest.mark.parametrize("shape", [[2**62], [2**40, 2**40], [10**6, 10**6]])
def test_a_huge_constant_is_rejected_at_load(load, tmp_path, shape):
    def enlarged(item):
        if item.get("N") == "shape" and item["AT"]["D"] == [3]:
            item["AT"]["D"] = shape
        return item

    load("pir", "a size from the counter")
    path = tmp_path / "pir" / "inference.json"
    path.write_text(json.dumps(json.loads(path.read_text(encoding="utf-8"), object_hook=enlarged)), encoding="utf-8")
    with pytest.raises(ValueError, match=r"node \d+ \(full.*at most 2\*\*32 elements"):
        jaxops.load(path)


@pytest.mark.parametrize("count", [0, 1, 2, 7, 256])
def test_the_backward_pass_of_a_loop_on_values_takes_n_log_n_steps(count):
    calls = []

    def step(factor, state):
        jax.debug.callback(lambda: calls.append(1))
        return state[0] + 1 < count, [state[0] + 1, state[1] * factor]

    def power(factor):
        first = [jnp.int32(0), jnp.float32(1)]
        return loop_gradient.while_loop(functools.partial(step, factor), jnp.array(count > 0), first)[1]

    assert_close(jax.jit(jax.grad(power))(1.01), np.float32(count * 1.01 ** (count - 1)), 1e-4)
    jax.effects_barrier()
    assert count <= len(calls) <= count * (3 + np.log2(count + 1))
