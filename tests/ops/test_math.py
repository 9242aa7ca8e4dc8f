"""What one recorded call cannot show: older releases' meanings, promotion, sizes and identities."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops
from jaxops._base.declare import DECLARED
from jaxops.registry import run
from tests.helpers import assert_close, assert_equal


@pytest.mark.parametrize(
    ("name", "inputs", "last_release", "before", "after"),
    [
        ("round", {"X": [-0.5, 0.5, 2.5]}, (3, 0), [-1, 1, 3], [0, 0, 2]),
        ("elementwise_floordiv", {"X": [7, -7, 7], "Y": [2, 2, -2]}, (2, 4), [3, -3, -3], [3, -4, -4]),
    ],
)
def test_older_releases_meant_something_else(name, inputs, last_release, before, after):
    (meaning,), arrays = DECLARED[name].meanings, {slot: np.array(values) for slot, values in inputs.items()}
    assert meaning.release == (last_release[0], last_release[1] + 1)
    assert run(name, arrays, meaning.attrs)["Out"].tolist() == before
    assert run(name, arrays, {})["Out"].tolist() == after


def test_scalars_do_not_widen_arrays_and_integers_become_float32():
    with jax.enable_x64():
        half, integers = jnp.ones(2, jnp.bfloat16), jnp.ones(2, np.int64)
        assert jaxops.add(half, np.float32(1)).dtype == jaxops.multiply(2.5, half).dtype == jnp.bfloat16
        assert jaxops.add(half, np.ones(2, np.float16)).dtype == np.float32
        for out in (jaxops.multiply(integers, 0.5), jaxops.divide(integers, integers), jaxops.exp(integers)):
            assert out.dtype == np.float32


def test_arithmetic_on_sizes_gives_a_shape_in_a_symbolic_export():
    def flattened(x):
        sizes = jaxops.shape(x)
        rows = jaxops.maximum(jaxops.multiply(sizes[0], 2), 1)
        return jaxops.reshape(x, [rows, jaxops.floor_divide(jaxops.prod(sizes[1:]), 2)])

    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n, 3, 4"), np.float32)
    assert jax.export.export(jax.jit(flattened))(spec).call(np.ones((5, 3, 4), np.float32)).shape == (10, 6)


def test_a_negative_power_of_integers_is_truncated():
    """Paddle never returns from this call."""
    assert_equal(jaxops.pow(np.array([2, 1, -1], np.int32), -3), np.array([0, 1, -1]))


def test_istft_undoes_stft():
    signal, window = np.random.default_rng(0).normal(size=(2, 40)).astype("f"), np.hanning(10).astype("f")
    both = jax.jit(lambda x: jaxops.signal.istft(jaxops.signal.stft(x, 12, 4, 10, window), 12, 4, 10, window))
    assert_close(both(signal), signal)


@pytest.mark.parametrize(("name", "pick"), [("max", np.argmax), ("amin", np.argmin), ("norm", np.argmax)])
def test_an_extremes_gradient_survives_an_operand_that_is_computed_twice(name, pick):
    """XLA may round the two copies of these products differently, and `jnp.max` then has NaN for a gradient."""
    x, w = (np.random.default_rng(0).uniform(0.5, 2, shape).astype(np.float32) for shape in ((256, 2), (2, 12)))
    options = {"p": np.inf} if name == "norm" else {}

    def total(x):
        return jnp.square(getattr(jaxops, name)(x[:, :1] * w[:1] + x[:, 1:] * w[1:] + 1, axis=1, **options)).sum()

    chosen = w.T[pick(x @ w, 1)]
    assert_close(jax.jit(jax.grad(total))(x), 2 * ((x * chosen).sum(1, keepdims=True) + 1) * chosen)
