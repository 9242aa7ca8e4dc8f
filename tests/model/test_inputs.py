"""Inputs and files that are unusual, and that Paddle runs."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops
from tests.helpers import MODELS, assert_close, assert_equal, grouped, numbered, recorded, thinned
from tests.programs import comparing


def unusual(name, folder):
    return comparing.loaded(recorded("unusual"), name, folder), recorded("unusual")[name]


@pytest.mark.parametrize("kind", ["legacy", "pir"])
def test_an_input_may_have_other_sizes_than_the_export_declares(kind, tmp_path):
    model, io = unusual(f"{kind}/other sizes", tmp_path)
    assert model.inputs[0].shape == (1, 3, 4, 4) != io["x"].shape
    assert_close(model.predictor()(io["x"]), numbered(io, "y"))
    assert_close(model.cut(model.outputs[0].name)(io["x"]), io["y0"])


def test_an_rnns_dropout_state_may_be_among_the_weights(tmp_path):
    model, io = unusual("legacy/stored dropout state", tmp_path / "read")
    assert list(model.params) == ["gru_cell_0.b_0", "gru_cell_0.b_1", "gru_cell_0.w_0", "gru_cell_0.w_1"]
    assert list(model.state) == ["gru_0.dropout_state__non_persistable"]
    trained, state = model.apply_train(model.params, model.state, io["x"], key=jax.random.key(0))
    assert_equal(state, model.state)
    model.save(tmp_path / "saved")
    others = model, model.predictor(), model.cut(model.outputs[0].name), jaxops.load(tmp_path / "saved")
    assert_close([trained, *(run(io["x"]) for run in others)], [io["y0"]] * 5)


def shareable(values):
    """A copy at an address where JAX's CPU backend uses NumPy's memory as it is."""
    room = np.empty(values.nbytes + 64, np.uint8)
    copy = room[-room.ctypes.data % 64 :][: values.nbytes].view(values.dtype).reshape(values.shape)
    copy[...] = values
    return copy


def keep_jax_busy():
    jax.jit(lambda x: x @ x @ x)(jnp.ones((500, 500)))


@pytest.mark.parametrize(
    "function", [jaxops.to_tensor, jaxops.assign, lambda x: jaxops.cast(x, "float32"), lambda x: jaxops.roll(x, 3)]
)
def test_a_function_does_not_read_a_numpy_array_after_it_returns(function):
    for _ in range(4):
        buffer = shareable(np.float32([1, 2, 3]))
        keep_jax_busy()
        result = function(buffer)
        buffer[...] = 0
        assert result.tolist() == [1, 2, 3]


@pytest.mark.parametrize("name", thinned(["convnet/pir", "transformer/pir"], 2))
def test_a_model_does_not_read_a_numpy_array_after_it_returns(name):
    model, io = jaxops.load(MODELS / name), grouped(MODELS / name / "answers.npz")["0"]
    run = model.predictor()
    ways = [
        lambda params, x: run(x),
        model.apply,
        lambda params, x: model.replace(params=params)(x),
        lambda params, x: model.predictor(params)(x),
    ]
    for way in ways * 2:
        buffers = jax.tree.map(lambda x: shareable(np.asarray(x)), (model.params, io["x0"]))
        keep_jax_busy()
        outputs = way(*buffers)
        for buffer in jax.tree.leaves(buffers):
            buffer[...] = 0
        assert_close(outputs, numbered(io, "y"))


@pytest.mark.parametrize("kind", thinned(["legacy", "pir"], 2))
def test_inputs_may_come_in_one_dict_by_name(kind):
    model, io = jaxops.load(MODELS / "assorted" / kind), grouped(MODELS / f"assorted/{kind}/answers.npz")["0"]
    names = [tensor.name for tensor in model.inputs]
    feeds = dict(reversed(list(zip(names, numbered(io, "x"), strict=True))))
    assert len(feeds) > 1
    for run in (model, jax.jit(model), model.predictor()):
        assert_close(run(feeds), numbered(io, "y"))
    train = functools.partial(model.apply_train, model.params, model.state, key=jax.random.key(0))
    assert_equal(train(feeds), train(*numbered(io, "x")))
    listed = ", ".join(map(repr, names))
    for run in (model, model.predictor(), train):
        with pytest.raises(ValueError, match=f"`inputs` must be {listed}, got '{names[0]}' missing and 'y' unknown"):
            run({"y" if name == names[0] else name: x for name, x in feeds.items()})
        with pytest.raises(ValueError, match="got 'more' unknown"):
            run(feeds | {"more": 1})
