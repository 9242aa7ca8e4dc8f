"""Losses and quantisation: what Paddle's recordings cannot show."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxops import nn, registry
from tests.helpers import assert_close, assert_equal


def test_ctc_loss_sums_over_every_alignment():
    logits = np.random.default_rng(0).normal(size=(5, 1, 3)).astype("float32")
    chances = np.exp(logits[:, 0]) / np.exp(logits[:, 0]).sum(1, keepdims=True)
    total = sum(
        chances[range(5), path].prod()
        for path in itertools.product(range(3), repeat=5)
        if [label for label, _ in itertools.groupby(path) if label != 1] == [2, 2, 0]
    )
    padded = np.concatenate([logits, np.full((2, 1, 3), np.nan, "float32")])
    loss, gradient = jax.jit(jax.value_and_grad(nn.ctc_loss), static_argnums=(4, 5))(
        padded, np.array([[2, 2, 0, -1]]), np.array([5]), np.array([3]), 1, "sum"
    )
    assert_close(loss, -np.log(total))
    assert np.isfinite(gradient).all() and not gradient[5:].any()


def test_a_traced_label_out_of_range_gives_nan():
    losses = jax.jit(lambda label: nn.cross_entropy(jnp.zeros((4, 2)), label, reduction="none"))
    assert_close(losses(np.array([1, 2, -1, -100])), np.array([np.log(2), np.nan, np.nan, 0]))


def test_gradients_that_paddle_gets_wrong():
    assert jax.grad(nn.binary_cross_entropy_with_logits)(0.0, 0.25) == 0.25
    slope = jax.grad(lambda x: nn.cross_entropy(x, jnp.array([[2.0, 0.0]]), soft_label=True))(jnp.zeros((1, 2)))
    assert_close(slope, np.array([[-1.0, 1.0]]))
    assert_close(jax.grad(nn.gaussian_nll_loss, 2)(jnp.ones(1), jnp.zeros(1), jnp.full(1, 2.0)), np.array([0.125]))


def test_losses_stay_finite_at_extremes():
    x, label = jnp.array([-200.0, 200.0, 200.0]), jnp.array([0.0, 1.0, 0.0])
    assert_close(jax.value_and_grad(nn.sigmoid_focal_loss)(x, label, gamma=0.5), (150.0, np.array([0, 0, 0.75])))
    assert_close(nn.cross_entropy(jnp.array([[-jnp.inf, 0, 100]]), jnp.array([1])), np.array(100.0))
    ignored = jax.value_and_grad(nn.sigmoid_focal_loss)(jnp.array([-3.0]), jnp.array([-100.0]), gamma=1.5)
    assert_equal(ignored, (np.zeros(()), np.zeros(1)))


def test_an_empty_batch_leaves_a_moving_scale_as_it_is():
    stored = {"InScale": np.float32([3]), "InAccum": np.float32([6]), "InState": np.float32([2])}
    out = registry.run("fake_quantize_dequantize_moving_average_abs_max", {"X": jnp.ones((0, 2))} | stored, {})
    assert_equal([out[slot.replace("In", "Out")] for slot in stored], list(stored.values()))


@pytest.mark.parametrize(("rounding", "levels"), [(0, [-8, -2, 0, 2, 7]), (1, [-7, -3, 1, 2, 7])])
def test_quantising_by_a_stored_scale_and_back_has_a_slope_of_one(rounding, levels):
    x, stored = jnp.array([-9, -1.25, 0.25, 0.75, 9]), {"Scale": np.float32([3.5]), "ZeroPoint": np.int32([0])}
    attrs = {"bit_length": 4, "round_type": rounding, "is_test": True}

    def round_trip(x):
        y = registry.run("quantize_linear", {"X": x} | stored, attrs | {"quant_axis": -1})["Y"]
        return registry.run("dequantize_linear", {"X": y} | stored, attrs | {"quant_axis": -1})["Y"]

    assert_close(jax.jvp(round_trip, (x,), (jnp.ones(5),)), (np.array(levels) / 2, np.ones(5)))
    for name in ("fake_quantize_range_abs_max", "fake_quantize_moving_average_abs_max"):
        results = registry.run(name, {"X": x, "InScale": stored["Scale"]}, attrs)
        assert_equal((results["Out"], results["OutScale"]), (np.array(levels), stored["Scale"]))
