"""Layers whose weights, heads or classes are sharded, and the shardings that results get."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import P
from jax.sharding import AxisType, NamedSharding

import jaxops
from jaxops import nn
from tests.helpers import (
    MODELS,
    assert_close,
    collectives,
    compiled_text,
    grouped,
    mesh_of,
    numbered,
    thinned,
    weighted_sum,
)

pytestmark = pytest.mark.cpu
RNG = np.random.default_rng(0)
BATCH, HEADS, BOTH = P("data"), P("data", None, "model"), P("data", "model")


def floats(*shape):
    return RNG.standard_normal(shape).astype(np.float32)


def windows(x):
    return jaxops.reshape(jaxops.transpose(jaxops.reshape(x, [4, 2, 2, 2, 2, 6]), [0, 1, 3, 2, 4, 5]), [-1, 4, 6])


X, IDS, Q = floats(4, 6, 8), RNG.integers(0, 8, (4, 6)).astype(np.int32), floats(4, 6, 4, 8)
KV, IMAGES = floats(4, 6, 2, 8), floats(4, 4, 6, 6)
REDUCES = {"all-reduce"}
# Each with its arguments and their specs, the result's spec, and the collectives of the forward pass.
LAYERS = {
    "linear by columns": (
        nn.linear,
        [(X, BATCH), (floats(8, 4), P(None, "model")), (floats(4), P("model"))],
        HEADS,
        set(),
    ),
    "linear by rows": (nn.linear, [(X, HEADS), (floats(8, 4), P("model")), (floats(4), P())], BATCH, REDUCES),
    "linear, weights over the batch's axis": (nn.linear, [(X, BATCH), (floats(8, 4), P(None, "data"))], BATCH, None),
    "matmul of heads": (jaxops.matmul, [(Q, BOTH), (floats(4, 6, 8, 2), BOTH)], BOTH, set()),
    "a tied head": (
        functools.partial(jaxops.matmul, transpose_y=True),
        [(X, BATCH), (floats(10, 8), P("model"))],
        HEADS,
        set(),
    ),
    "embedding by rows": (nn.embedding, [(IDS, BATCH), (floats(8, 4), P("model"))], BATCH, REDUCES),
    "embedding by columns": (nn.embedding, [(IDS, BATCH), (floats(8, 4), P(None, "model"))], HEADS, set()),
    "attention": (
        functools.partial(nn.scaled_dot_product_attention, is_causal=True),
        [(Q, HEADS), (KV, HEADS), (KV, HEADS)],
        HEADS,
        set(),
    ),
    "attention over sharded queries": (
        nn.scaled_dot_product_attention,
        [(Q, BOTH), (Q, BATCH), (Q, BATCH)],
        BOTH,
        set(),
    ),
    "flash attention": (lambda *x: nn.flash_attention(*x, causal=True)[0], [(Q, HEADS)] * 3, HEADS, set()),
    "cross_entropy": (
        functools.partial(nn.cross_entropy, reduction="none"),
        [(X, HEADS), (IDS, BATCH)],
        BATCH,
        REDUCES,
    ),
    "cross_entropy's mean": (nn.cross_entropy, [(X, HEADS), (IDS, BATCH)], P(), REDUCES),
    "conv2d by filters": (nn.conv2d, [(IMAGES, BATCH), (floats(6, 4, 3, 3), P("model"))], BOTH, None),
    "windows": (windows, [(floats(4, 4, 4, 6), BATCH)], BATCH, set()),
    "heads split off": (lambda x: jaxops.reshape(x, [0, 0, 2, 4]), [(X, HEADS)], HEADS, set()),
    "a batch over two axes": (lambda x: jaxops.reshape(x, [2, 2, 48]), [(X, P(("data", "model")))], BOTH, set()),
    "a batch that moves": (lambda x: jaxops.transpose(x, [1, 0, 2]), [(X, BATCH)], P(None, "data"), set()),
    "a row that no longer divides": (lambda x: jaxops.slice(x, [0], [0], [3]), [(X, BATCH)], P(), None),
    "a constant mask": (lambda x: jaxops.where(np.tri(6, 8, dtype=bool), x, 0.0), [(X, BATCH)], BATCH, set()),
    "zeros_like": (lambda x: x + jaxops.zeros_like(x), [(X, HEADS)], HEADS, set()),
    "a transform along a sharded axis": (lambda x: jaxops.fft.rfft(x).real, [(X, HEADS)], BATCH, None),
    "topk along a sharded axis": (lambda x: jaxops.topk(x, 2)[0], [(X, HEADS)], BATCH, None),
}


@pytest.mark.parametrize("name", thinned(LAYERS, 3))
def test_a_layer_gives_the_same_and_the_spec_that_one_expects(name):
    function, arguments, spec, moves = LAYERS[name]
    arrays, mesh = [x for x, _ in arguments], mesh_of(AxisType.Explicit, data=2, model=2)
    positions = tuple(n for n, x in enumerate(arrays) if x.dtype == np.float32)
    both = jax.jit(lambda *xs: (function(*xs), jax.grad(lambda *xs: weighted_sum(function(*xs)), positions)(*xs)))
    wanted, given = both(*arrays), [jax.device_put(x, NamedSharding(mesh, spec)) for x, spec in arguments]
    with jax.set_mesh(mesh):
        out, gradients = both(*given)
        assert moves is None or collectives(compiled_text(function, *given)) == moves
    assert_close((out, gradients), wanted)
    assert out.sharding.is_equivalent_to(NamedSharding(mesh, spec), out.ndim)
    assert [jax.typeof(g).sharding for g in gradients] == [jax.typeof(given[n]).sharding for n in positions]


@pytest.mark.parametrize("rows", [2, 6])
@pytest.mark.parametrize("mapping", ["shard_map", "vmap"])
def test_batch_norm_takes_the_statistics_of_a_mapped_batch(mapping, rows):
    x, weight, running = floats(rows, 3) + np.arange(rows, dtype=np.float32)[:, None], floats(3), np.ones(3, np.float32)

    def norm(x, weight, **options):
        return nn.batch_norm(x, running, running, weight, training=True, **options)

    def mapped(x, weight):
        named = functools.partial(norm, axis_name="data")
        if mapping == "vmap":
            out, *statistics = jax.vmap(named, (0, None), (0, None, None), axis_name="data")(
                x.reshape(2, -1, 3), weight
            )
            return out.reshape(x.shape), *statistics
        mesh = mesh_of(AxisType.Auto, data=2)
        return jax.shard_map(named, mesh=mesh, in_specs=(BATCH, P()), out_specs=(BATCH, P(), P()))(x, weight)

    out, mean, variance = jax.jit(mapped)(x, weight)
    assert_close(
        (out, mean, variance),
        ((x - x.mean(0)) / np.sqrt(x.var(0) + 1e-5) * weight, *(0.9 + 0.1 * s for s in (x.mean(0), x.var(0)))),
    )
    found, wanted = (
        jax.jit(jax.grad(lambda *xs, f=f: weighted_sum(f(*xs)[0]), (0, 1)))(x, weight) for f in (mapped, norm)
    )
    np.testing.assert_allclose(
        np.concatenate([g.ravel() for g in found]), np.concatenate([g.ravel() for g in wanted]), atol=1e-5
    )


def test_batch_norm_names_an_axis_that_is_not_mapped():
    with pytest.raises(ValueError, match=r"batch_norm: `axis_name` must name an axis.*'data'"):
        nn.batch_norm(floats(2, 3), jnp.zeros(3), jnp.ones(3), training=True, axis_name="data")


def test_a_known_array_stays_known_beside_a_sharded_one():
    mesh = mesh_of(AxisType.Explicit, data=2)
    with jax.set_mesh(mesh):
        shape, x = jnp.array([4, 48]), jax.device_put(X, BATCH)
        assert jax.jit(lambda x: jaxops.reshape(x, shape))(x).shape == (4, 48)
        with pytest.raises(ValueError, match="embedding: `x` must lie in"):
            nn.embedding(jax.device_put(IDS, BATCH), floats(3, 2))


def test_one_mesh_axis_may_be_manual_and_the_other_explicit():
    mesh, table = mesh_of(AxisType.Explicit, data=2, model=2), floats(8, 4)
    with jax.set_mesh(mesh):
        lookup = jax.shard_map(nn.embedding, in_specs=(BATCH, P()), out_specs=BATCH, axis_names={"data"})
        out = jax.jit(lookup)(jax.device_put(IDS, BATCH), jax.device_put(table, P("model")))
    assert_close(out, table[IDS])


@pytest.mark.parametrize("name", thinned(["convnet", "transformer", "warping", "assorted", "branching"], 5))
def test_a_loaded_model_runs_in_shard_map(name):
    model, mesh = jaxops.load(MODELS / name / "pir"), mesh_of(AxisType.Auto, data=2)
    x, *others = numbered(grouped(MODELS / name / "pir" / "answers.npz")["0"], "x")

    def total(params, x):
        return weighted_sum(model.apply(params, x, *others))

    mapped = jax.shard_map(
        lambda params, x: total(params, x[0])[None], mesh=mesh, in_specs=(P(), BATCH), out_specs=BATCH
    )
    found = jax.jit(jax.value_and_grad(lambda params: mapped(params, np.stack([x, x])).mean()))(model.params)
    value, gradients = jax.jit(jax.value_and_grad(total))(model.params, x)
    assert_close(found[0], value, 1e-4)
    assert_close(*(np.concatenate([[], *(g.ravel() for g in tree.values())]) for tree in (found[1], gradients)), 1e-4)
