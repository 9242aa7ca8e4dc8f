"""Exports of the ops that only Paddle's GPU build has. The expected values are NumPy's."""

import jax
import numpy as np
import pytest

import jaxops
from tests.helpers import assert_close, recorded

RNG, KEY = np.random.default_rng(0), jax.random.key(0)
Q, K, V, MASK = (RNG.standard_normal(shape, np.float32) for shape in [(2, 3, 4, 8), *[(2, 5, 4, 8)] * 2, (2, 1, 3, 5)])
FLASH, EFFICIENT = {"q": Q, "k": K, "v": V}, {"query": Q, "key": K, "value": V}


@pytest.fixture
def load(tmp_path):
    def loaded(name):
        (tmp_path / "inference.json").write_bytes(bytes(recorded("gpu_ops")[name]["inference.json"]))
        return jaxops.load(tmp_path)

    return loaded


def attention(bias, scale=8**-0.5):
    weights = np.exp(np.einsum("bqhd,bkhd->bhqk", Q, K) * scale + bias)
    return np.einsum("bhqk,bkhd->bqhd", weights / weights.sum(-1, keepdims=True), V)


@pytest.mark.parametrize(("name", "lead"), [("flash causal", 2), ("efficient causal", 0)])
def test_each_kernel_aligns_its_causal_mask_as_in_paddle_and_drops_only_in_training(load, name, lead):
    model, expected = load(name), attention(np.where(np.tri(3, 5, lead), 0, -np.inf))
    inputs = FLASH if lead else EFFICIENT
    assert_close([model(inputs), model.predictor()(inputs)], [expected] * 2)
    dropped = jax.vmap(lambda key: model.apply_train({}, {}, inputs, key=key)[0])(jax.random.split(KEY, 4000))
    assert np.abs(dropped[0] - expected).max() > 0.5
    assert_close(dropped.mean(0), expected, 0.06)


def test_a_mask_is_added_to_the_scores(load):
    assert_close(load("flash masked")(FLASH | {"attn_mask": MASK}), attention(MASK))
    assert_close(load("efficient masked")(EFFICIENT | {"bias": MASK}), attention(MASK, 0.2))


def test_packed_sequences_are_rejected_at_load(load):
    with pytest.raises(ValueError, match="memory_efficient_attention"):
        load("efficient packed")


def test_top_p_sampling_draws_from_the_key(load):
    x, column = np.tile(np.float32([0.1, 0.5, 0.15, 0.25]), (20_000, 1)), np.ones((20_000, 1), np.float32)
    scores, ids = load("top_p")({"x": x, "ps": 0.6 * column}, key=KEY)
    assert np.bincount(ids[:, 0], minlength=4) / len(x) == pytest.approx([0, 5 / 6, 0, 1 / 6], abs=0.01)
    assert np.array_equal(scores, x[0][ids])
    inputs = {"x": x, "ps": 0.95 * column, "threshold": 0.2 * column}
    _, ids, top_scores, top_ids = load("top_p with top").predictor()(inputs, key=KEY)
    assert np.bincount(ids[:, 0], minlength=4) / len(x) == pytest.approx([0, 2 / 3, 0, 1 / 3], abs=0.01)
    assert (top_scores[0].tolist(), top_ids[0].tolist()) == ([0.5, 0.25], [1, 3])
    with pytest.raises(TypeError, match="key"):
        load("top_p")({"x": x, "ps": column})
