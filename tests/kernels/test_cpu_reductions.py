"""Reductions of the sizes that jaxlib 0.10 and 0.11 get wrong on CPU, against NumPy."""

import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jaxops
from tests.helpers import ROOT, assert_close, collectives, compiled_text, thinned

RNG = np.random.default_rng(0)
POINTS = RNG.standard_normal((40000, 3), np.float32)


@pytest.mark.parametrize("rows", [3, 40])  # a short reduction, and a long one
@pytest.mark.parametrize("name", ["max", "min", "sum"])
@pytest.mark.parametrize("library", [jaxops, jnp], ids=["ours", "the user's"])
def test_a_reduction_of_a_product(library, name, rows):
    matrix = RNG.standard_normal((rows, 3), np.float32)
    found = jax.jit(lambda m, p: getattr(library, name)(jaxops.matmul(m, p, transpose_y=True), 0))(matrix, POINTS)
    assert_close(found, getattr(np, name)(matrix @ POINTS.T, 0))


def test_the_sum_that_jax_derives_for_a_gradient():
    matrix, cotangent = RNG.standard_normal((3, 3), np.float32), POINTS.T.copy()

    def gradient(matrix, cotangent):
        return jax.vjp(lambda bias: jaxops.matmul(matrix, jaxops.add(cotangent, bias)), cotangent[0])[1](cotangent)[0]

    assert_close(jax.jit(gradient)(matrix, cotangent), (matrix.T @ cotangent).sum(0))


@pytest.mark.parametrize("dtype", thinned([np.float32, jnp.bfloat16, np.float16, np.float64], 2))
@pytest.mark.parametrize("shape", thinned([[1, 4096], [512, 8], [64, 64]], 3))
def test_an_extreme_keeps_a_nan_and_opposite_infinities_make_none(dtype, shape):
    x = RNG.standard_normal((4, *shape)).astype(dtype)
    x[0, 0, 0] = x[1, -1, -1] = x[2, 0, 5] = np.nan
    x[3, 0, :2] = np.inf, -np.inf

    @jax.jit
    def extremes(x):
        pooled = jaxops.nn.adaptive_max_pool2d(x[None], (shape[0], 1))[0, ..., 0]
        windows = lax.reduce_window(x, np.array(-np.inf, dtype), lax.max, (1, 1, shape[1]), (1, 1, shape[1]), "VALID")
        return jaxops.max(x, 2), -jaxops.min(-x, 2), pooled, windows[..., 0], jaxops.norm(x, np.inf, 2)

    with jax.enable_x64(dtype is np.float64):
        found = [np.asarray(y, np.float64) for y in extremes(x)]
    wide = x.astype(np.float64)
    np.testing.assert_array_equal(found, [wide.max(2)] * 4 + [abs(wide).max(2)])


@pytest.mark.parametrize("seed", thinned(range(60), 15))
def test_random_reductions_of_broadcast_products(seed):
    rng = np.random.default_rng(seed)
    shape = rng.choice([1, 2, 3, 5], rng.integers(2, 9))
    shape[rng.integers(len(shape))] = rng.choice([8, 40, 40000 // shape.prod() + 1, 400000 // shape.prod() + 1])
    x, y = (rng.standard_normal(np.where(rng.random(len(shape)) < 0.3, 1, shape), np.float32) for _ in range(2))
    axes = tuple(sorted(rng.permutation(len(shape))[: rng.integers(1, len(shape) + 1)].tolist()))
    found = jax.jit(lambda x, y: [jaxops.sum(x * y, axes), jaxops.max(x * y + 1, axes)])(x, y)
    terms = x.astype(np.float64) * y
    np.testing.assert_allclose(found[0], terms.sum(axes), rtol=0, atol=1e-6 * abs(terms).sum(axes).max())
    assert_close(found[1], (terms + 1).max(axes))


@pytest.mark.parametrize("rows", [4, 40])
@pytest.mark.parametrize("axis_type", [jax.sharding.AxisType.Auto, jax.sharding.AxisType.Explicit])
@pytest.mark.parametrize("name", ["sum", "max"])
def test_on_a_mesh(name, axis_type, rows):
    def reduced(m, p):
        return getattr(jaxops, name)(jaxops.matmul(m, p, transpose_y=True), 0)

    mesh = jax.make_mesh((2,), ("x",), (axis_type,), devices=jax.devices("cpu")[:2])
    matrix, points = RNG.standard_normal((rows, 3), np.float32), np.concatenate([POINTS, -POINTS])
    expected = getattr(np, name)(matrix @ points.T, 0)
    with jax.set_mesh(mesh):
        split = jax.device_put(points, jax.P("x"))
        assert not collectives(compiled_text(reduced, matrix, split))
        assert_close(jax.jit(reduced)(matrix, split), expected)
        assert_close(jax.jit(reduced)(jax.device_put(matrix, jax.P("x")), points), expected)
        mapped = jax.shard_map(reduced, in_specs=(jax.P(), jax.P("x")), out_specs=jax.P("x"))
        assert_close(jax.jit(mapped)(matrix, split), expected)


@pytest.mark.parametrize("symbols", ["3, 3", "rows, 3"])
def test_in_a_symbolic_export(symbols):
    matrix = RNG.standard_normal((3, 3), np.float32)
    scope = jax.export.SymbolicScope()
    specs = [jax.ShapeDtypeStruct(jax.export.symbolic_shape(s, scope=scope), np.float32) for s in (symbols, "n, 3")]
    function = jax.jit(lambda m, p: jaxops.max(jaxops.matmul(m, p, transpose_y=True), 0))
    exported = jax.export.export(function, platforms=("cpu", "cuda"))(*specs)
    assert_close(jax.export.deserialize(exported.serialize()).call(matrix, POINTS), (matrix @ POINTS.T).max(0))


def test_a_short_sum_stores_no_product():
    x = jax.ShapeDtypeStruct((2048, 3), np.float32)
    distances = jax.jit(lambda x, y: jnp.square(x[:, None] - y[None]).sum(-1))
    assert distances.lower(x, x).compile().memory_analysis().temp_size_in_bytes < 2**20


AFTER_JAX_HAS_RUN = """
import jax, jax.numpy as jnp, numpy as np
x = jnp.ones(4096).at[0].set(jnp.nan)
jnp.max(x)  # compiled wrongly, and cached
import jaxops
assert np.isnan(jaxops.max(x)) and np.isnan(jnp.max(x))
shape = (3, 1, 2, 2, 8, 8, 8)
a, b = jnp.full(shape, 2.0), jnp.ones((3, 1, 2, 1, 8, 8, 8))
gradient = jax.jit(lambda a, b, c: jax.vjp(lambda b: jaxops.multiply(a, b), b)[1](c)[0])(a, b, a)
assert (np.asarray(gradient) == 8).all()
"""


def test_after_jax_has_run_and_at_a_rank_that_kills_the_process():
    subprocess.run([sys.executable, "-c", AFTER_JAX_HAS_RUN], check=True, cwd=ROOT)


@pytest.mark.parametrize("name", ["max", "min", "sum"])
@pytest.mark.parametrize("axes", [(0,), (2,), (0, 2), (0, 1, 2)], ids=str)
def test_a_large_reduction_of_odd_sizes_reads_the_last_elements(name, axes):
    x = RNG.standard_normal((67, 29, 197), np.float32)
    x[-1, 0, -1], x[-1, 1, -1] = 50, -50
    assert_close(jax.jit(lambda x: getattr(jaxops, name)(2 * x, axes))(x), getattr(np, name)(2.0 * x, axes), 1e-4)
    x[-1, 2, -1] = np.nan
    assert (np.isnan(getattr(jaxops, name)(x, axes)) == np.isnan(x).any(axes)).all()
