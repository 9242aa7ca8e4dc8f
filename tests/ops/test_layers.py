"""What the case table cannot show of the ops beyond the core."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops
from jaxops import nn, registry
from tests.helpers import assert_close, assert_equal, counting


@pytest.mark.parametrize(("mode", "kept_value"), [("upscale_in_train", 4 / 3), ("downscale_in_infer", 1)])
def test_dropout_in_training(mode, kept_value):
    def drop(x, seed):
        return nn.dropout(x, 0.25, mode=mode, key=jax.random.key(seed))

    x = jnp.ones((100, 100))
    out = drop(x, 0)
    assert_close(np.unique(out), np.array([0, kept_value]))
    assert abs((out == 0).mean() - 0.25) < 0.02
    assert_equal(jax.grad(lambda x: drop(x, 0).sum())(x), out)
    assert (out != drop(x, 1)).any()


def test_dropout_shares_draws_off_its_axes():
    out = nn.dropout(jnp.ones((6, 7, 8)), 0.5, axis=[0, 1], key=jax.random.PRNGKey(0))
    assert (out == out[..., :1]).all()
    assert 0 < (out == 0).mean() < 1
    assert not nn.dropout(jnp.ones(5), 1.0, key=jax.random.key(0)).any()


def test_a_traced_index_out_of_range_gives_nan():
    x = counting(3, 2)
    for op in (jaxops.gather, jaxops.index_select, lambda x, ids: nn.embedding(ids, x)):
        assert_equal(np.isnan(jax.jit(op)(x, np.array([2, 3, -4]))[:, 0]), np.array([False, True, True]))


@pytest.mark.parametrize(
    "op",
    [
        lambda x: jaxops.matmul(x, x),
        lambda x: nn.conv2d(x, x),
        lambda x: nn.conv2d_transpose(x, x),
        lambda x: nn.conv2d_transpose(x, x, stride=2),
    ],
)
def test_products_follow_the_default_precision(op):
    for precision in ("default", "highest"):
        with jax.default_matmul_precision(precision):
            assert ("HIGHEST" in jax.jit(op).lower(counting(2, 2, 2, 2)).as_text()) == (precision == "highest")


@pytest.mark.parametrize("platform", ["cpu", "cuda", "tpu"])
def test_depthwise_convolution_is_respelled_on_cpu_only(platform):
    traced = jax.jit(lambda x, w: nn.conv2d(x, w, groups=4)).trace(counting(1, 4, 5, 5), counting(4, 1, 3, 3))
    assert ("stablehlo.convolution" in traced.lower(lowering_platforms=(platform,)).as_text()) == (platform != "cpu")


def test_numpy_scalars_do_not_promote_bfloat16():
    x, half = jnp.ones((2, 2), jnp.bfloat16), np.float32(0.5)
    results = [jaxops.scale(x, half, half), nn.hardsigmoid(x, half), nn.layer_norm(x, 2, epsilon=half)]
    results.append(registry.run("leaky_relu", {"X": x}, {"alpha": half})["Out"])
    assert {y.dtype for y in results} == {x.dtype}


def test_a_sum_of_broadcast_products_is_right():
    """jaxlib 0.10.2 miscompiles the plain implementation of this, which RedNet's involution is."""
    rng = np.random.default_rng(0)
    weights, patches = (
        rng.random((2, 4, 1, 49, 56, 56), np.float32),
        rng.random((2, 4, 16, 49, 56, 56), np.float32),
    )
    total = jax.jit(lambda w, p: registry.run("reduce_sum", {"X": w * p}, {"dim": [3]})["Out"])
    assert_close(total(weights, patches), (weights * patches).sum(3))


def test_topk_orders_nan_and_zeros():
    x = np.array([0.0, -np.nan, -0.0, 1.0])
    assert jaxops.topk(x, 4)[1].tolist() == [1, 3, 0, 2]
    assert jaxops.topk(x, 4, largest=False)[1].tolist() == [0, 2, 3, 1]


def test_image_ops_export_with_symbolic_height_and_width():
    def network(x):
        x = nn.conv2d(nn.pad(x, [1, 1, 1, 1], "replicate"), np.ones((2, 1, 3, 3), np.float32), stride=2, groups=2)
        x = nn.interpolate(nn.max_pool2d(x, 3, 1, 1), scale_factor=1.5, mode="bilinear")
        return nn.adaptive_avg_pool2d(nn.avg_pool2d(x, 3, 2, "SAME"), 2)

    shape = jax.export.symbolic_shape("b, 2, h, w", constraints=["h >= 8", "w >= 8"])
    exported = jax.export.export(jax.jit(network))(jax.ShapeDtypeStruct(shape, np.float32))
    for x in (counting(1, 2, 9, 12), counting(2, 2, 16, 11)):
        assert_close(exported.call(x), jax.jit(network)(x))
