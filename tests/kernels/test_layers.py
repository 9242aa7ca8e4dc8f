"""Layers, gathers and distances at the sizes that choose a CPU's implementations, against NumPy or XLA's own."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from numpy.lib.stride_tricks import sliding_window_view
from scipy import spatial, special

import jaxops
from jaxops import nn
from tests.helpers import assert_close, assert_equal, thinned

pytestmark = pytest.mark.cpu

RNG = np.random.default_rng(0)


def normal(*shape):
    return RNG.standard_normal(shape, np.float32)


def with_gradients(function, *arrays):
    def both(*arrays):
        out, pullback = jax.vjp(function, *arrays)
        return out, pullback(jnp.cos(jnp.arange(out.size, dtype=out.dtype)).reshape(out.shape))

    return jax.jit(both)(*arrays)


def cotangent_of(out):
    return np.cos(np.arange(out.size)).reshape(out.shape)


CONVOLUTIONS = {  # the image, the filters, stride, the padding of each side, and dilation
    "long rows": ((2, 20, 25, 27), (18, 20, 3, 3), 1, [1, 1, 1, 1], 1),
    "unpadded": ((1, 20, 26, 27), (18, 20, 3, 2), 1, [0, 0, 0, 0], 1),
    "dilated": ((3, 17, 25, 24), (19, 17, 3, 3), 1, [2, 3, 4, 0], 2),
    "phases of two lengths": ((2, 17, 47, 48), (18, 17, 3, 3), 2, [1, 1, 1, 1], 1),
    "phases of one length": ((2, 17, 20, 31), (18, 17, 4, 6), (2, 3), [1, 2, 0, 5], 1),
    "phases along one axis": ((2, 17, 20, 21), (18, 17, 3, 5), (1, 3), [0, 0, 6, 6], 1),
    "pointwise": ((2, 20, 25, 27), (18, 20, 1, 1), 1, [0, 1, 0, 0], 1),
    "a strided line": ((2, 17, 1300), (18, 17, 5), 2, [2, 2], 1),
    "a volume": ((2, 17, 6, 10, 11), (18, 17, 3, 3, 3), 1, [1] * 6, 1),
    "a strided volume": ((1, 17, 7, 10, 11), (18, 17, 3, 2, 3), 2, [1, 0, 0, 1, 1, 1], 1),
}


@pytest.mark.parametrize(
    ("image", "filters", "stride", "sides", "dilation"), thinned(CONVOLUTIONS.values(), 3), ids=CONVOLUTIONS
)
def test_convolutions_and_their_gradients(image, filters, stride, sides, dilation):
    rank, arrays = len(image) - 2, (normal(*image), normal(*filters))

    def by_xla(x, weight):
        strides, dilations = (np.broadcast_to(n, rank).tolist() for n in (stride, dilation))
        return lax.conv_general_dilated(x, weight, strides, list(zip(sides[::2], sides[1::2])), None, dilations)

    ours = with_gradients(lambda *arrays: getattr(nn, f"conv{rank}d")(*arrays, None, stride, sides, dilation), *arrays)
    assert_close(ours, with_gradients(by_xla, *arrays))


def test_a_nan_in_one_image_reaches_no_other():
    x = normal(3, 20, 9, 9)
    x[1, 0, 4, (0, -1)] = np.nan
    assert np.isnan(nn.conv2d(x, normal(18, 20, 3, 3), padding=1)).any((1, 2, 3)).tolist() == [False, True, False]


@pytest.mark.parametrize(("stride", "dilation"), thinned([(1, 1), (2, 1), (3, 2)], 2))
def test_unfold_and_fold(stride, dilation):
    x, options = normal(2, 3, 13, 14), ([3, 2], stride, [1, 2], dilation)
    numbers = np.pad(np.arange(1, x.size + 1).reshape(x.shape), [(0, 0), (0, 0), (1, 1), (2, 2)])
    windows = sliding_window_view(numbers, (2 * dilation + 1, dilation + 1), (2, 3))
    sources = windows[:, :, ::stride, ::stride, ::dilation, ::dilation].transpose(0, 1, 4, 5, 2, 3).reshape(2, 18, -1)
    assert_equal(nn.unfold(x, *options), np.append(np.float32(0), x)[sources])
    columns = normal(*sources.shape)
    sums = np.bincount(sources.ravel(), columns.ravel(), x.size + 1)[1:]
    assert_close(nn.fold(columns, [13, 14], *options), sums.reshape(x.shape))


@pytest.mark.parametrize(("mode", "name"), [("reflect", "reflect"), ("replicate", "edge"), ("circular", "wrap")])
def test_the_gradient_of_padding_by_repeats(mode, name):
    x = normal(2, 3, 5, 6)
    sources = np.pad(np.arange(x.size).reshape(x.shape), [(0, 0), (0, 0), (4, 0), (3, 5)], name)
    expected = x.ravel()[sources], np.bincount(sources.ravel(), cotangent_of(sources).ravel()).reshape(x.shape)
    assert_close(with_gradients(lambda x: nn.pad(x, [3, 5, 4, 0], mode), x), expected)


@pytest.mark.parametrize("axis", thinned([1, 2], 2))
@pytest.mark.parametrize("name", ["index_select", "take_along_axis"])
def test_gathers_along_a_later_axis(name, axis):
    x = normal(20, 30, 40)
    shape = (50,) if name == "index_select" else (*x.shape[:axis], 50, *x.shape[axis + 1 :])
    index = RNG.integers(-30, 30, shape, np.int32)
    sources = (np.take if name == "index_select" else np.take_along_axis)(
        np.arange(x.size).reshape(x.shape), index, axis
    )
    expected = x.ravel()[sources], np.bincount(sources.ravel(), cotangent_of(sources).ravel(), x.size).reshape(x.shape)
    assert_close(with_gradients(lambda x: getattr(jaxops, name)(x, index, axis), x), expected)
    outside = jax.jit(getattr(jaxops, name), static_argnums=2)(x, index + 70, axis)
    assert np.isnan(outside).all()
    mapped = jax.vmap(lambda x, index: with_gradients(lambda x: getattr(jaxops, name)(x, index, axis), x))
    assert_close(jax.tree.map(lambda y: y[1], mapped(np.stack([-x, x]), np.stack([index // 2, index]))), expected)


def test_bilinear_resizing_and_its_gradient():
    x = normal(3, 8, 30, 40)

    def matrix(old, new):
        return np.stack([np.interp(np.linspace(0, old - 1, new), np.arange(old), row) for row in np.eye(old)])

    down, across = matrix(30, 47), matrix(40, 29)
    out = down.T @ x @ across
    found = with_gradients(lambda x: nn.interpolate(x, [47, 29], mode="bilinear", align_corners=True), x)
    assert_close(found, (out, down @ cotangent_of(out) @ across.T))


def test_a_call_of_its_own_may_hold_large_constants():
    x = normal(1, 1, 2, 448)
    places = np.linspace(0, 447, 896)
    expected = [np.interp(places, np.arange(448), row) for row in x[0, 0]]
    found = jax.jit(lambda x: nn.interpolate(x, [2, 896], mode="bilinear", align_corners=True))(
        np.tile(x, (8, 8, 1, 1))
    )
    assert_close(found[7, 7], np.array(expected), 1e-3)


@pytest.mark.parametrize(("size", "count"), thinned([(45, 7), (150, 4)], 2))
def test_adaptive_pools_with_ties(size, count):
    x = normal(2, 5, size, size).round()
    edges = [(n * size // count, -(-(n + 1) * size // count)) for n in range(count)]
    places, means = np.zeros((2, 2, 5, count, count))
    for (row, (top, bottom)), (column, (left, right)) in itertools.product(enumerate(edges), repeat=2):
        window = x[..., top:bottom, left:right].reshape(2, 5, -1)
        down, across = divmod(window.argmax(2), right - left)
        places[..., row, column], means[..., row, column] = (top + down) * size + left + across, window.mean(2)
    assert_equal(nn.adaptive_max_pool2d(x, count, True)[1], places.astype(int))
    assert_close(nn.adaptive_avg_pool2d(x, count), means)


def test_softmax_and_its_logarithm_with_a_nan_and_hidden_entries():
    x = 5 * normal(40, 1000)
    x[1, 3], x[2, :900], x[3] = np.nan, -np.inf, -np.inf
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(nn.softmax(x), special.softmax(np.float64(x), 1), 1e-5, 1e-30)
        np.testing.assert_allclose(nn.log_softmax(x), special.log_softmax(np.float64(x), 1), 1e-5, 1e-6)
    x = normal(40, 1000)
    shares, weights = special.softmax(np.float64(x), 1), cotangent_of(x)
    assert_close(with_gradients(nn.softmax, x)[1], shares * (weights - (weights * shares).sum(1, keepdims=True)))
    assert_close(with_gradients(nn.log_softmax, x)[1], weights - shares * weights.sum(1, keepdims=True))


@pytest.mark.parametrize("keys", thinned([515, 300, 700], 3))
def test_causal_attention_in_bands(keys):
    arrays = normal(1, 515, 2, 8), normal(1, keys, 2, 8), normal(1, keys, 2, 8)
    ours = with_gradients(lambda *arrays: nn.scaled_dot_product_attention(*arrays, is_causal=True), *arrays)
    assert_close(ours, with_gradients(lambda *arrays: jax.nn.dot_product_attention(*arrays, is_causal=True), *arrays))


def test_distances_by_a_product_do_not_cancel():
    x = normal(100, 16) + 1000
    y = np.concatenate([x[:30], x[:30] + np.float32(0.05), normal(10, 16)])
    out, (gradient, _) = with_gradients(jaxops.cdist, x, y)
    expected = spatial.distance.cdist(x, y)
    np.testing.assert_allclose(out, expected, 1e-5)
    weights = np.divide(cotangent_of(expected), expected, np.zeros_like(expected), where=expected > 0)
    assert_close(gradient, (weights[..., None] * (np.float64(x)[:, None] - y)).sum(1))
    np.testing.assert_allclose(jaxops.pdist(x), spatial.distance.pdist(x), 1e-5)
    x[0, 0] = np.inf
    assert np.isposinf(jaxops.cdist(x, y)[0]).all()


@pytest.mark.parametrize("size", thinned([3, 1, 2, 4], 4))
def test_many_small_inverses_need_pivots(size):
    x = np.stack([RNG.permutation(3 * np.eye(size) + np.triu(normal(size, size), 1)) for _ in range(300)])
    inverse = np.linalg.inv(x)
    expected = inverse, -inverse.mT @ cotangent_of(x) @ inverse.mT
    assert_close(with_gradients(jaxops.inverse, np.float32(x)), expected)


def test_one_row_times_a_large_matrix():
    x, weight = normal(1, 512), normal(512, 600)
    out = np.float64(x) @ weight
    assert_close(with_gradients(nn.linear, x, weight), (out, (cotangent_of(out) @ weight.T, x.T @ cotangent_of(out))))
    shared = jax.grad(lambda weight: jax.vmap(lambda row: nn.linear(row, weight))(np.concatenate([x, x])).sum())(weight)
    assert_close(shared, np.broadcast_to(2 * x.T, weight.shape))


@pytest.mark.parametrize(
    ("shape", "axes"), thinned([((70, 4000), (1,)), ((42, 7001), (0,)), ((8, 9, 60, 66), (0, 2, 3))], 3)
)
def test_large_reductions_start_with_a_fused_pass(shape, axes):
    x, y = normal(*shape), normal(*shape)
    x.flat[12345] = np.nan
    found = jax.jit(lambda x, y: (jaxops.sum(x * y, axes), jaxops.max(x * y, axes), jnp.min(x, axes)))(x, y)
    terms = np.float64(x) * y
    np.testing.assert_allclose(found, (terms.sum(axes), terms.max(axes), x.min(axes)), 1e-5, 1e-3)


def test_a_large_reduction_in_shard_map_and_in_a_scope_of_x64():
    x = normal(2, 600, 512)

    def in_float64(x):
        with jax.enable_x64(True):
            return x.astype(np.float64).sum(1).astype(np.float32)

    assert_close(jax.jit(in_float64)(x), x.sum(1, np.float64), 1e-7)
    with jax.set_mesh(jax.make_mesh((2,), ("x",), devices=jax.devices("cpu")[:2])):
        mapped = jax.shard_map(
            lambda x: jaxops.nn.softmax(jaxops.cumsum(jaxops.sin(x), 2)).max(1), out_specs=jax.P("x")
        )
        expected = special.softmax(np.sin(np.float64(x)).cumsum(2), 2).max(1)
        assert_close(jax.jit(mapped)(jax.device_put(x, jax.P("x"))), expected, 1e-4)
