"""Running sums, products and extremes at the sizes that take a CPU's blocks, against NumPy."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops
from jaxops import registry
from tests.helpers import assert_close, assert_equal, thinned

pytestmark = pytest.mark.cpu

RNG = np.random.default_rng(0)
each_layout = pytest.mark.parametrize(
    ("shape", "axis"), thinned([((5, 1003), 1), ((70, 3, 11), 0), ((4, 130, 5), 1), ((900, 3), 1), ((4096,), 0)], 5)
)


def reversed_sums(x, axis):
    return np.flip(np.flip(x, axis).cumsum(axis), axis)


@each_layout
def test_cumsum_and_its_gradient(shape, axis):
    x, weights = RNG.standard_normal((2, *shape), np.float32)
    out, pullback = jax.vjp(lambda x: jaxops.cumsum(x, axis), x)
    assert_close([out, *pullback(weights)], [x.cumsum(axis, np.float64), reversed_sums(np.float64(weights), axis)])
    counts = RNG.integers(-1000, 1000, shape, np.int32)
    assert_equal(jaxops.cumsum(counts, axis), counts.cumsum(axis))


def test_a_sum_that_is_exclusive_and_reversed():
    x = RNG.integers(0, 9, (3, 1001)).astype(np.float32)
    found = registry.run("cumsum", {"X": x}, {"exclusive": True, "reverse": True})["Out"]
    assert_equal(found, reversed_sums(x, 1) - x)


@pytest.mark.parametrize("name", ["cumsum", "cumprod", "logcumsumexp"])
def test_an_infinity_or_a_nan_spoils_only_what_follows_it(name):
    x = RNG.uniform(0.99, 1.01, (4, 700)).astype(np.float32)
    x[0, 13], x[1, 300], x[2, :70], x[3, 5], x[3, 600] = np.inf, np.nan, -np.inf, np.inf, -np.inf
    with np.errstate(invalid="ignore"):
        expected = {"cumsum": np.add, "cumprod": np.multiply, "logcumsumexp": np.logaddexp}[name].accumulate(x, 1, "f8")
    np.testing.assert_allclose(getattr(jaxops, name)(x, 1), expected, 1e-5)


@each_layout
def test_cumprod_and_its_gradient_at_zeros(shape, axis):
    x, weights = RNG.uniform(0.99, 1.01, (2, *shape)).astype(np.float32)
    place = (*[slice(None)] * axis, shape[axis] // 2)
    whole = np.cumprod(x, axis, np.float64)
    gradient = reversed_sums(whole * weights, axis) / x
    assert_close(jax.vjp(lambda x: jaxops.cumprod(x, axis), x)[1](weights)[0], gradient, 1e-4)
    x[place] = 0
    out, pullback = jax.vjp(lambda x: jaxops.cumprod(x, axis), x)
    assert_close(out, np.cumprod(x, axis, np.float64))
    assert_close(pullback(weights)[0][place], gradient[place], 1e-4)  # a factor's gradient does not depend on it


def test_the_gradient_of_prod_with_no_zero_one_and_two():
    x = RNG.uniform(0.99, 1.01, (3, 40, 30)).astype(np.float32)
    expected = x.prod((1, 2), np.float64, keepdims=True) / x
    x[1:, 3, 4] = x[2, 9, 9] = 0
    expected[1:] *= (x[1:] == 0) * np.reshape([1, 0], (2, 1, 1))
    assert_close(jax.grad(lambda x: jaxops.prod(x, [1, 2]).sum())(x), expected, 1e-4)


@each_layout
@pytest.mark.parametrize("dtype", thinned([np.float32, np.int32, jnp.bfloat16], 3))
def test_cummax_gives_the_last_place_of_each_record(shape, axis, dtype):
    x = RNG.integers(-50, 50, shape).astype(dtype)
    records = np.maximum.accumulate(x.astype(np.float32), axis)
    places = np.maximum.accumulate(np.where(x == records, np.indices(shape)[axis], 0), axis)
    values, found = jaxops.cummax(x, axis)
    assert_equal([values.astype(np.float32), found], [records, places])
    assert_equal(jaxops.cummin(-x, axis)[1], places)


def test_logcumsumexp_keeps_small_terms_and_large_ones():
    x = RNG.standard_normal((3, 900)).astype(np.float32) * np.float32([[1], [300], [1]])
    x[2] = [0, *[-30] * 899]
    np.testing.assert_allclose(jaxops.logcumsumexp(x, 1), np.logaddexp.accumulate(np.float64(x), 1), 1e-5, 1e-20)
