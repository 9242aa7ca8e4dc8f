"""Results that fit in 32 bits though a step on the way does not, and those that do not fit. x64 is off."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads

import jaxops
from jaxops import linalg, nn, registry, vision
from tests.helpers import assert_close, assert_equal

LARGE = np.full(3, 2**30, np.int32)


@pytest.mark.parametrize("transform", [jax.jit, lambda function: function], ids=["jit", "eager"])
def test_means_of_integers(transform):
    assert transform(jaxops.mean)(np.full(9_000_000, 255, np.uint8)) == 255
    assert_equal(transform(lambda x: jaxops.mean(x, 1))(np.stack([LARGE, -LARGE])), np.array([2**30, -(2**30)]))
    assert transform(jaxops.nanmedian)(np.array([2**30, 2**30 + 2])) == 2**30 + 1


TOO_LARGE = {
    "cast of a float": lambda: jaxops.cast(jnp.array([1, -3e9]), "int64"),
    "cast of a NumPy scalar": lambda: jaxops.cast(np.float64(3e9), "int64"),
    "cast of uint32": lambda: jaxops.cast(np.array([2**31], np.uint32), np.int64),
    "cast under grad": lambda: jax.grad(lambda x: x * jaxops.cast(x, "int64"))(3e9),
    "to_tensor": lambda: jaxops.to_tensor(jnp.array(3e9), "int64"),
    "sum": lambda: jaxops.sum(LARGE),
    "sum of uint8": lambda: jaxops.sum(np.full(9_000_000, 255, np.uint8), dtype="int64"),
    "sum of floats": lambda: jaxops.sum(jnp.full(3, 1e9), dtype="int64"),
    "nansum": lambda: jaxops.nansum(LARGE),
    "prod": lambda: jaxops.prod(LARGE[:2], dtype="int64"),
    "cumsum": lambda: jaxops.cumsum(LARGE),
    "cumprod": lambda: jaxops.cumprod(LARGE[:2], 0, dtype="int64"),
    "reduce_as": lambda: jaxops.reduce_as(LARGE, LARGE[:1]),
    "the op reduce_sum": lambda: registry.run("reduce_sum", {"X": LARGE}, {}),
    "the op cumsum": lambda: registry.run("cumsum", {"X": LARGE}, {"dtype": 3}),
    "the op cast": lambda: registry.run("cast", {"X": jnp.array([3e9])}, {"out_dtype": 3}),
}


@pytest.mark.parametrize("name", TOO_LARGE)
def test_an_eager_int64_that_does_not_fit_is_rejected(name):
    with pytest.raises(ValueError, match=r"must fit in int32.*jax_enable_x64"):
        TOO_LARGE[name]()
    with jax.enable_x64():
        TOO_LARGE[name]()


def test_one_that_fits_is_int32():
    results = jaxops.sum(np.r_[LARGE, -LARGE]), jaxops.cast(jnp.array([-(2.0**31), 5.5, np.nan]), "int64")
    assert_equal(results, (0, np.array([-(2**31), 5, -(2**31)])))
    assert {y.dtype for y in results} == {np.dtype(np.int32)}
    assert jaxops.sum(LARGE, dtype="int32") == -(2**30)  # it wraps in Paddle too


@pytest.mark.parametrize("symbolic", [False, True])
def test_adaptive_pooling_of_ten_seconds_of_audio(symbolic):
    size, count = 160_000, 22_050
    ramp, at = np.arange(size, dtype=np.float32)[None, None], np.arange(count, dtype=np.int64)
    starts, ends = at * size // count, -(-(at + 1) * size // count)

    def pooled(x):
        return nn.adaptive_avg_pool1d(x, count), nn.adaptive_max_pool1d(x, count, True)

    if symbolic:
        shape = jax.export.symbolic_shape(f"1, 1, {count} * n + {size % count}")
        pooled = jax.export.export(jax.jit(pooled))(jax.ShapeDtypeStruct(shape, np.float32)).call
    means, maxima, places = (y.ravel() for y in jax.tree.leaves(pooled(ramp)))
    assert_close([means, maxima, places], [(starts + ends - 1) / 2, ends - 1.0, ends - 1], 1e-6)


def test_a_histogram_of_large_integers():
    x = np.array([-2 * 10**9, 0, 10**9, 2 * 10**9], np.int32)
    assert_equal(jaxops.histogram(x, 100).nonzero()[0], np.array([0, 50, 75, 99]))


def test_linspace_to_traced_integers():
    found = jax.jit(lambda stop: jaxops.linspace(1, stop, 4, "int32"))(3 * 2**25 + 4)
    assert_equal(found, 1 + np.arange(4) * (2**25 + 1))


@pytest.mark.parametrize("transform", [jax.jit, lambda function: function], ids=["jit", "eager"])
def test_pinv_does_not_invert_rounding_and_keeps_a_badly_scaled_matrix(transform):
    rng = np.random.default_rng(0)
    x = np.stack([rng.standard_normal((5, 2)) @ rng.standard_normal((2, 4)) for _ in range(8)])
    x[0, 1] = 0
    assert_close(transform(linalg.pinv)(x), np.linalg.pinv(x, 1e-10), 1e-4)
    solution = transform(lambda x: linalg.lstsq(x, x[..., :1], 1e-15)[0])(x)
    assert_close(solution, np.linalg.pinv(x, 1e-10) @ x[..., :1], 1e-4)
    np.testing.assert_allclose(transform(linalg.pinv)(np.diag([1, 1e-9])), np.diag([1, 1e9]), 1e-6)


@pytest.mark.parametrize("batch", [2, 3])
def test_cross_takes_a_symbolic_size_that_is_3(batch):
    x, y = np.random.default_rng(0).standard_normal((2, batch, 3), np.float32)
    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape("batch, 3"), np.float32)
    found = jax.export.export(jax.jit(jaxops.cross))(spec, spec).call(x, y)
    assert_close(found, np.cross(x, y, axis=int(batch != 3)))


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_value_that_is_not_finite_reaches_only_the_bins_over_it(value):
    x, count = np.ones((1, 1, 8, 8), np.float32), np.array([2])
    x[0, 0, 1, 1], boxes = value, np.array([[0, 0, 3, 3], [4, 4, 7, 7]], np.float32)
    np.testing.assert_allclose(vision.psroi_pool(x, boxes, count, 1).ravel(), [value, 1])
    with jaxops.plain():
        np.testing.assert_allclose(vision.roi_align(x, boxes, count, 1).ravel(), [value, 1], 1e-6)


@pytest.mark.parametrize("shape", [(2, 5, 3), (3, 5)])
def test_a_jitted_pinv_has_two_derivatives(shape):
    x = np.random.default_rng(0).normal(size=shape).astype("float32")
    check_grads(jax.jit(jaxops.linalg.pinv), [x], 2, atol=3e-2, rtol=3e-2, eps=3e-3)
