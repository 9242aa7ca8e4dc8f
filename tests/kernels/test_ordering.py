"""Sorting and selecting at the sizes that choose each of a CPU's algorithms, against NumPy."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops
from tests.helpers import assert_close, assert_equal, compiled_text, thinned

pytestmark = pytest.mark.cpu

SHAPES = {"a radix sort": (3, 1001), "a network": (70, 37), "a network in blocks": (1100, 129), "one row": (5000,)}
DTYPES = [np.float32, jnp.bfloat16, np.float16, np.int32, np.uint8, np.int16, np.bool_, np.float64, np.int64]


def tied(shape, dtype=np.float32, seed=0):
    """With many ties, both zeros, both infinities and NaN of either sign."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal(shape) * 10.0 ** rng.integers(-1, 3, shape)
    x = np.where(rng.random(shape) < 0.5, x.round(), x)
    if not jnp.issubdtype(dtype, jnp.floating):
        return (x * 2.0 ** (4 * np.dtype(dtype).itemsize - 4)).astype(np.int64).astype(dtype)
    specials = rng.choice([np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0], shape)
    return np.where(rng.random(shape) < 0.02, specials, x).astype(dtype)


def order_of(x, descending=False, axis=-1):
    x = x.astype(np.float32) if x.dtype == jnp.bfloat16 else x
    if not descending:
        return np.argsort(x, axis, kind="stable")
    return x.shape[axis] - 1 - np.flip(np.argsort(np.flip(x, axis), axis, kind="stable"), axis)


@pytest.mark.parametrize("dtype", thinned(DTYPES, 9))
@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_argsort_is_stable_with_nan_last(shape, dtype):
    x, descending = tied(shape, dtype), DTYPES.index(dtype) % 2 == len(shape) % 2
    with jax.enable_x64(np.dtype(dtype).itemsize == 8):
        assert_equal(jaxops.argsort(x, descending=descending), order_of(x, descending))


def test_sort_along_a_first_axis_and_its_gradient():
    x, weights = tied((300, 40)), np.random.default_rng(1).standard_normal((300, 40), np.float32)
    out, pullback = jax.vjp(lambda x: jaxops.sort(x, 0), x)
    np.testing.assert_array_equal(out, np.sort(x, 0))
    assert_equal(np.take_along_axis(np.asarray(pullback(weights)[0]), order_of(x, axis=0), 0), weights)


ROWS = {
    "tied": tied((5, 4099)),
    "constant": np.zeros((2, 4099), np.float32),
    "rising": np.arange(2 * 4099, dtype=np.float32).reshape(2, -1),
    "half": tied((5, 4099), jnp.bfloat16),
    "bytes": tied((5, 4099), np.uint8),
    "short": tied((700, 8)),
}


@pytest.mark.parametrize(("k", "largest"), thinned([(7, True), (1, False), (2, False), (64, True), (900, True)], 5))
@pytest.mark.parametrize("x", ROWS.values(), ids=ROWS)
def test_topk_takes_the_earlier_of_equal_values(x, k, largest):
    k = min(k, x.shape[1])
    assert_equal(jaxops.topk(x, k, largest=largest)[1], order_of(x, largest)[:, :k])


@pytest.mark.parametrize("shape", thinned([[9, 6145], [300, 80], [900, 5], [2, 70001], [40, 33, 3]], 2))
@pytest.mark.parametrize("dtype", thinned([np.float32, jnp.bfloat16, np.int32, np.uint8], 4))
def test_argmax_and_argmin_find_the_first_and_a_nan_wins(shape, dtype):
    x = tied(shape, dtype)
    if jnp.issubdtype(dtype, jnp.floating):
        x[::2] = np.nan_to_num(x[::2].astype(np.float32), posinf=np.inf, neginf=-np.inf)
    wide = x.astype(np.float64)
    assert_equal([jaxops.argmax(x, 1), jaxops.argmin(x, 1)], [wide.argmax(1), wide.argmin(1)])


@pytest.mark.parametrize("shape", thinned([[9, 700], [9, 701], [80, 40]], 2))
def test_values_by_rank(shape):
    x = tied(shape)
    x[2:] = np.nan_to_num(x[2:], posinf=9, neginf=-9)
    for k in (1, 30, shape[1]):
        assert_equal(jaxops.kthvalue(x, k)[1], order_of(x)[:, k - 1])
    assert_equal(jax.jit(jaxops.kthvalue)(x, 17)[1], order_of(x)[:, 16])
    np.testing.assert_allclose(jaxops.median(x, 1), np.median(x, 1), 1e-6)
    np.testing.assert_allclose(jaxops.nanmedian(x, 1), np.nanmedian(x, 1), 1e-6)
    for q in (0.3, [0.1, 0.5, 0.9]):
        np.testing.assert_allclose(jaxops.nanquantile(x, q, 1), np.nanquantile(x, q, 1), 1e-4, 1e-5)


@pytest.mark.parametrize("size", [10, 5000])
def test_nonzero_and_unique_with_too_little_and_too_much_room(size):
    x = np.random.default_rng(0).integers(-300, 300, 4001, np.int32)

    def padded(values):
        return np.pad(values[:size], (0, max(size - len(values), 0)))

    assert_equal(jaxops.nonzero(x > 100, size=size)[:, 0], padded(np.flatnonzero(x > 100)))
    values, inverse, counts = np.unique(x, False, True, True)
    assert_equal(
        jaxops.unique(x, False, True, True, size=size, fill_value=0), (padded(values), inverse, padded(counts))
    )


def test_under_vmap_with_either_operand_shared():
    x, ks = tied((3, 8, 400)), np.int32([1, 7, 400])
    assert_equal(jax.vmap(lambda x: jaxops.argsort(x, 0), 2)(x), order_of(x.transpose(2, 0, 1), axis=1))
    assert_equal(jax.vmap(lambda k: jaxops.kthvalue(x[0], k)[1])(ks), order_of(x[0])[:, ks - 1].T)
    assert_equal(jax.vmap(lambda x: jaxops.kthvalue(x, 7)[1])(x), order_of(x)[..., 6])
    found = jax.vmap(lambda x: jaxops.nonzero(x.ravel() > 0, size=5)[:, 0])(x)
    assert_equal(found, np.stack([np.flatnonzero(part > 0)[:5] for part in x]))


def test_on_a_mesh_and_in_an_export():
    x = tied((4, 3000))
    mesh = jax.make_mesh((2,), ("x",), devices=jax.devices("cpu")[:2])
    with jax.set_mesh(mesh):
        split = jax.device_put(x, jax.P("x"))
        assert_equal(jax.jit(jaxops.argsort)(split), order_of(x))
        assert_equal(jax.jit(jax.shard_map(jaxops.argsort, out_specs=jax.P("x")))(split), order_of(x))
    other = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n"), np.float32)
    function = jax.jit(lambda x, y: (jaxops.argsort(x), jaxops.argsort(x.reshape(-1, 30)), 2 * y))
    exported = jax.export.export(function, platforms=("cpu", "cuda"))(x, other)
    found = jax.export.deserialize(exported.serialize()).call(x, x[0])
    assert_equal(found[:2], [order_of(x), order_of(x.reshape(-1, 30))])


def test_randperm_is_jaxs_permutation():
    key = jax.random.key(3)
    for size in (1, 9, 5000):
        assert_equal(jaxops.randperm(size, key=key), jax.random.permutation(key, size))


@pytest.mark.parametrize(
    "call",
    thinned([jaxops.argsort, lambda x: jaxops.topk(x, 9), jaxops.median, lambda x: jaxops.nonzero(x, size=9000)], 4),
)
def test_no_step_of_a_native_loop_copies_an_array(call):
    """That would still be right, and take time in the square of the size."""
    text = compiled_text(call, jax.ShapeDtypeStruct((3, 20000), np.float32))
    computations = dict(re.findall(r"^(%\S+) \((.*?)^}", text, re.S | re.M))
    bodies = [computations[name] for name in set(re.findall(r"body=(%[\w.\-]+)", text))]
    innermost = [body for body in bodies if not re.search(r" while\(|to_apply=%while", body)]
    assert innermost and not any(re.search(r"\[[\d,]*\d\d+[\d,]*\]\S* copy\(", body) for body in innermost)


def test_the_gradient_of_a_median_goes_to_the_middle():
    x = np.random.default_rng(0).permutation(4000).astype(np.float32)
    assert_close(jax.grad(jaxops.median)(x), 0.5 * np.isin(x, (1999, 2000)))
