"""A CPU's polynomials against NumPy and SciPy in float64, and its random bits against JAX's."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special

import jaxops
from jaxops import nn
from tests.helpers import assert_close, assert_equal, thinned

pytestmark = [pytest.mark.cpu, pytest.mark.filterwarnings("ignore::RuntimeWarning")]

RNG = np.random.default_rng(0)
SPECIALS = [0.0, -0.0, 1, -1, 2, -2, 3, -3, 0.5, -0.5, 1e30, -1e30, np.inf, -np.inf, np.nan]
FIRSTS, SECONDS = np.transpose(list(itertools.product(SPECIALS, SPECIALS)))


def spread(low, high, signs=(-1, 1)):
    """Evenly over the powers of ten."""
    return 10 ** RNG.uniform(low, high, 20000) * RNG.choice(signs, 20000)


def softplus(x):
    return np.logaddexp(x, 0)


FUNCTIONS = {
    "sin": (jaxops.sin, np.sin, [np.r_[spread(-5, 7.5), np.arange(9000) * np.pi / 2, -0.0]]),
    "cos": (jaxops.cos, np.cos, [np.r_[spread(-5, 7.5), np.arange(9000) * np.pi / 2]]),
    "tan": (jaxops.tan, np.tan, [spread(-5, 7.5)]),
    "sin of huge angles": (jaxops.sin, np.sin, [np.r_[spread(-5, 30), SPECIALS]]),
    "atan": (jaxops.atan, np.arctan, [np.r_[spread(-4, 4), SPECIALS]]),
    "asin": (jaxops.asin, np.arcsin, [np.r_[spread(-4, 0.1), SPECIALS]]),
    "acos": (jaxops.acos, np.arccos, [np.r_[spread(-4, 0.1), SPECIALS]]),
    "atan2": (jaxops.atan2, np.arctan2, [np.r_[spread(-2, 2), FIRSTS], np.r_[spread(-2, 2), SECONDS]]),
    "pow": (jaxops.pow, np.power, [np.r_[spread(-9, 9, [1]), FIRSTS], np.r_[spread(-2, 2), SECONDS]]),
    "pow 1.5": (lambda x: jaxops.pow(x, 1.5), lambda x: np.power(x, 1.5), [np.r_[spread(-9, 9), SPECIALS]]),
    "pow -1": (lambda x: jaxops.pow(x, -1), lambda x: 1 / x, [np.r_[spread(-9, 9), SPECIALS]]),
    "pow 0.3": (lambda x: jaxops.pow(x, 0.3), lambda x: x ** np.float32(0.3), [spread(-9, 9)]),
    "rsqrt": (jaxops.rsqrt, lambda x: 1 / np.sqrt(x), [np.r_[spread(-9, 9), SPECIALS]]),
    "softplus": (lambda x: nn.softplus(x, 1, 99), softplus, [np.r_[spread(-3, 1.9), SPECIALS]]),
    "mish": (nn.mish, lambda x: x * np.tanh(softplus(x)), [np.r_[spread(-3, 1.9), 1e30]]),
    "logaddexp": (
        jaxops.logaddexp,
        np.logaddexp,
        [np.r_[spread(0, 2, [1]), 4 * FIRSTS], np.r_[spread(-2, 2), 4 * SECONDS]],
    ),
    "lgamma": (jaxops.lgamma, special.gammaln, [np.r_[spread(-9, 9, [1]), 1, 2]]),
    "digamma": (jaxops.digamma, special.digamma, [spread(-9, 9, [1])]),
    "polygamma": (lambda x: jaxops.polygamma(x, 2), lambda x: special.polygamma(2, x), [spread(-4, 4, [1])]),
    "remainder": (jaxops.remainder, np.remainder, [spread(-2, 4).round(1), spread(-1, 2).round(1)]),
    "remainder of huge quotients": (jaxops.remainder, np.remainder, [spread(0, 20), spread(-1, 2)]),
    "floor_divide": (jaxops.floor_divide, np.floor_divide, [spread(-2, 4).round(1), spread(-1, 2).round(1)]),
}


@pytest.mark.parametrize(("ours", "exact", "arrays"), thinned(FUNCTIONS.values(), 2), ids=FUNCTIONS)
def test_within_a_few_units_in_the_last_place(ours, exact, arrays):
    arrays = [np.float32(x) for x in arrays]
    found, expected = np.asarray(ours(*arrays)), exact(*map(np.float64, arrays)).astype(np.float32)
    np.testing.assert_allclose(found, expected, 8e-7, 1e-37)
    if ours not in (jaxops.remainder, jaxops.floor_divide):
        assert_equal(np.signbit(found[expected == 0]), np.signbit(expected[expected == 0]))


@pytest.mark.parametrize("name", thinned([name for name in FUNCTIONS if "huge" not in name and "floor" not in name], 5))
def test_gradients_against_finite_differences(name):
    ours, exact, given = FUNCTIONS[name]
    arrays = [RNG.uniform(low, low + 0.3, 3000).astype(np.float32) for low in (0.6, 1.1)[: len(given)]]
    gradients = jax.grad(lambda arrays: ours(*arrays).sum())(arrays)
    for place, gradient in enumerate(gradients):
        ahead, behind = ([np.float64(x) + step * (n == place) for n, x in enumerate(arrays)] for step in (1e-6, -1e-6))
        np.testing.assert_allclose(gradient, (exact(*ahead) - exact(*behind)) / 2e-6, 1e-4, 1e-6)


def test_a_power_of_a_negative_number_in_forward_mode():
    x = -RNG.uniform(1, 2, 3000).astype(np.float32)
    for exponent in (-5.0, jnp.full(3000, -5.0)):
        assert_close(jax.jvp(lambda x: jaxops.pow(x, exponent), [x], [np.ones_like(x)])[1], -5 * np.float64(x) ** -6)  # noqa: B023


def test_half_precision_rounds_once():
    x = spread(-2, 3).astype(jnp.bfloat16)
    assert_close(jaxops.sin(x).astype(np.float32), np.sin(np.float64(x)), 2**-8)


def test_lgamma_of_an_array_with_a_negative_number():
    x = np.float32([-2.5, *RNG.uniform(3, 9, 3000)])
    assert_close(jaxops.lgamma(x), special.gammaln(np.float64(x)))


@pytest.mark.parametrize("partitionable", [True, False])
@pytest.mark.parametrize("key", thinned([jax.random.key(5), jax.random.PRNGKey(6), jax.random.key(7, impl="rbg")], 3))
def test_draws_are_those_of_jax_random(key, partitionable):
    shape, keys = (7, 9, 50), jax.random.split(key, 3)
    with jax.threefry_partitionable(partitionable):
        assert_equal(nn.dropout(jnp.ones(shape), 0.25, key=key) > 0, jax.random.bernoulli(key, 0.75, shape))
        assert_equal(jaxops.rand(shape, "bfloat16", key=key), jax.random.uniform(key, shape, jnp.bfloat16))
        ours, theirs = (lambda key: jaxops.rand(shape, key=key)), (lambda key: jax.random.uniform(key, shape))
        assert_equal(jax.vmap(ours)(keys), jax.vmap(theirs)(keys))
