"""A model's int64 arithmetic has 64 bits with x64 off. The expected values are Paddle's."""

import jax
import numpy as np
import pytest

import jaxops
from tests.helpers import assert_close, numbered, recorded, thinned, weighted_sum
from tests.programs import comparing, written

FORMATS = ("pir", "legacy")
PROGRAMS = [(kind, name) for name in written.PAST_INT32 for kind in FORMATS]


@pytest.fixture
def load(tmp_path):
    def loaded(kind, name):
        groups = recorded(f"programs_{kind}")
        return comparing.loaded(groups, name, tmp_path / name), groups[f"{name}/0"], groups[f"{name}/1"]

    return loaded


def assert_paddles(outputs, sample):
    assert_close(outputs, numbered(sample, "y"))


@pytest.mark.parametrize(("kind", "name"), thinned(PROGRAMS, 3))
def test_eagerly_in_a_predictor_and_inside_a_callers_jit(load, kind, name):
    model, first, second = load(kind, name)
    for run, sample in ((model, first), (model.predictor(), second)):
        assert_paddles(outputs := run(sample["x"]), sample)
        assert all(y.itemsize <= 4 for y in jax.tree.leaves(outputs))
    mapped = jax.jit(jax.vmap(model.apply, (None, 0)))(model.params, np.stack([-first["x"], first["x"]]))
    assert_paddles(jax.tree.map(lambda y: y[1], mapped), first)


def test_gradients_pass_around_it(load):
    model, sample, _ = load("pir", "a hashed lookup")
    assert_close(jax.jit(jax.grad(lambda x: weighted_sum(model(x))))(sample["x"]), sample["gx"], 1e-4)
    model, sample, _ = load("pir", "a hash in a loop on values")  # each step scales x by a whole number
    assert_close(jax.jit(jax.grad(lambda x: model(x)[1].sum()))(sample["x"]), sample["y1"] / sample["x"])


def test_under_plain_on_a_mesh_and_in_a_symbolic_export(load):
    model, first, second = load("pir", "a hash bucket")
    with jaxops.plain():
        assert "jaxops_" not in str(jax.make_jaxpr(model)(first["x"]))
        assert_paddles(model(first["x"]), first)
    with jax.set_mesh(jax.make_mesh((2,), ("batch",), devices=jax.devices("cpu")[:2])):
        assert_paddles(jax.jit(model)(jax.device_put(first["x"], jax.P("batch"))), first)
    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape("batch, 3"), np.float32)
    assert_paddles(jax.export.export(jax.jit(model), platforms=("cpu", "cuda", "tpu"))(spec).call(second["x"]), second)


@pytest.mark.parametrize("kind", FORMATS)
def test_an_output_that_does_not_fit_is_int64(load, kind):
    model, sample, _ = load(kind, "a hash")
    for run in (model, model.predictor(), jax.jit(model)):
        assert np.asarray(run(sample["x"])).tolist() == sample["y0"].tolist()
    with jax.enable_x64():
        assert load(kind, "a hash")[0](sample["x"]).tolist() == sample["y0"].tolist()


def test_so_is_one_that_only_unusual_data_makes_large_unless_it_is_traced(load):
    model, sample, _ = load("pir", "a text model's positions")
    x = np.full_like(sample["x"], 2**30)
    for run in (model, model.predictor()):
        assert (np.asarray(run(x)[1]) == 2**32 + 2).all()
    assert (jax.jit(model)(x)[1] == 2**31 - 1).all() and jax.jit(model)(sample["x"])[1].dtype == np.int32
