"""The random functions, by their distributions."""

import jax
import numpy as np
import pytest

import jaxops as ops
from jaxops import registry

KEY, COUNT = jax.random.key(0), 20_000
LIKE = np.zeros(COUNT, np.float32)

# Each with its dtype, mean and variance.
SAMPLES = {
    "rand": (lambda key: ops.rand([COUNT], key=key), "float32", 1 / 2, 1 / 12),
    "rand_like": (lambda key: ops.rand_like(LIKE, key=key), "float32", 1 / 2, 1 / 12),
    "uniform": (lambda key: ops.uniform([COUNT], "float16", -1, 3, key=key), "float16", 1, 16 / 12),
    "standard_normal": (lambda key: ops.standard_normal([COUNT], key=key), "float32", 0, 1),
    "randn_like": (lambda key: ops.randn_like(LIKE, key=key), "float32", 0, 1),
    "normal": (lambda key: ops.normal(2, 3, [COUNT], key=key), "float32", 2, 9),
    "normal of arrays": (lambda key: ops.normal(LIKE - 1, LIKE.reshape(2, -1) + 2, key=key), "float32", -1, 4),
    "randint": (lambda key: ops.randint(3, shape=[COUNT], key=key), "int32", 1, 2 / 3),
    "randint_like": (lambda key: ops.randint_like(LIKE, -2, 2, key=key), "float32", -1 / 2, 5 / 4),
    "bernoulli": (lambda key: ops.bernoulli(LIKE + 0.2, key=key), "float32", 0.2, 0.16),
    "poisson": (lambda key: ops.poisson(LIKE + 3, key=key), "float32", 3, 3),
    "multinomial": (lambda key: ops.multinomial(np.array([1.0, 0, 3]), COUNT, True, key=key), "int32", 1.5, 0.75),
}


@pytest.mark.parametrize("name", SAMPLES)
def test_moments(name):
    draw, dtype, mean, variance = SAMPLES[name]
    sample = jax.jit(draw)(KEY)
    assert (sample.shape, sample.dtype) == ((COUNT,), dtype)
    values = np.asarray(sample, float)
    assert abs(values.mean() - mean) < 4 * np.sqrt(variance / COUNT)
    assert values.var() == pytest.approx(variance, rel=0.05)


# Each with the mean and the variance of either part, as Paddle draws them.
COMPLEX_SAMPLES = {
    "rand": (lambda key: ops.rand([COUNT], "complex64", key=key), 1 / 2, 1 / 12),
    "uniform": (lambda key: ops.uniform([COUNT], "complex64", 1, 3, key=key), 2, 1 / 3),
    "randn_like": (lambda key: ops.randn_like(LIKE + 0j, key=key), 0, 1 / 2),
    "normal": (lambda key: ops.normal(1 + 1j, 2.0, [COUNT], key=key), 1, 2),
    "normal of a deviation": (lambda key: ops.normal(1 + 1j, LIKE + 2, key=key), 1, 2),
    "normal of a mean": (lambda key: ops.normal(LIKE - 1 - 1j, 4.0, key=key), -1, 8),
}


@pytest.mark.parametrize("name", COMPLEX_SAMPLES)
def test_both_parts_of_a_complex_number_are_drawn(name):
    draw, mean, variance = COMPLEX_SAMPLES[name]
    sample = np.asarray(jax.jit(draw)(KEY))
    assert (sample.shape, sample.dtype) == ((COUNT,), "complex64")
    parts = np.array([sample.real, sample.imag], float)
    assert abs(parts.mean(1) - mean).max() < 4 * np.sqrt(variance / COUNT)
    assert np.cov(parts) == pytest.approx(variance * np.eye(2), abs=0.05 * variance)


def test_a_rate_below_zero_or_nan_draws_zero():
    assert ops.poisson(np.array([0, -1, np.nan]), key=KEY).tolist() == [0, 0, 0]


def test_draws_without_replacement_do_not_repeat():
    order = ops.randperm(50, key=KEY).tolist()
    assert sorted(order) == list(range(50)) != order
    drawn = np.asarray(jax.jit(lambda x: ops.multinomial(x, 2, key=KEY))(np.tile([1.0, 0, 3], (2000, 1))))
    assert (np.sort(drawn) == [0, 2]).all()
    assert (drawn[:, 0] == 2).mean() == pytest.approx(0.75, abs=0.04)
    with pytest.raises(ValueError, match=r"multinomial: `x`.*3 above zero"):
        ops.multinomial(np.array([1.0, 0, 3]), 3, key=KEY)


def test_sizes_may_be_symbolic():
    def draw(x):
        n = ops.shape(x)[0]
        return ops.randn(ops.shape(x), key=KEY), ops.randperm(n, key=KEY), ops.randint(0, n, [n], key=KEY)

    shapes = jax.eval_shape(draw, spec := jax.ShapeDtypeStruct(jax.export.symbolic_shape("n"), np.float32))
    assert [y.shape for y in shapes] == [spec.shape] * 3


def test_the_ops_forms_that_no_export_here_has():
    def run(name, inputs=None, **attrs):
        return np.asarray(registry.run(name, {"Seed": np.array(3)} | (inputs or {}), attrs)["Out"])

    # As Paddle's own test of the op has it, the diagonal of a square.
    square = run("uniform_random", shape=[4, 4], min=-5.0, max=-1.0, diag_num=4, diag_step=4, diag_val=2.0)
    assert np.array_equal(square == 2, np.eye(4)) and square[square != 2].max() < -1
    with pytest.raises(ValueError, match="uniform_random: `diag_num` must fit in the shape"):
        run("uniform_random", shape=[4, 4], diag_num=5, diag_step=4)
    rows = run("gaussian_random_batch_size_like", {"Input": LIKE}, shape=[2, -1], output_dim_idx=1, mean=1.0, std=2.0)
    assert rows.shape == (2, COUNT) and (rows.mean(), rows.std()) == pytest.approx((1, 2), abs=0.04)
    parts = run("gaussian_random", shape=[COUNT], mean=1.0, std=2.0, dtype=23).view("float32").reshape(-1, 2)
    assert (*parts.mean(0), *parts.var(0)) == pytest.approx((1, 1, 2, 2), abs=0.08)
    with pytest.raises(ValueError, match="randperm: missing input 'Seed'"):
        registry.run("randperm", {}, {"n": 3})
