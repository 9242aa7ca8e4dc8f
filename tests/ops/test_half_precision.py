"""Sums that half precision would stall or overflow, with their values worked by hand."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops
from jaxops import nn, registry
from tests.helpers import MODELS, assert_close, thinned

N = 4096
FIRST = np.zeros(N, int)


def ones(*shape):
    return jnp.ones(shape, jnp.bfloat16)


READ_N_TIMES = {  # functions of one element
    "conv2d's bias": lambda x: nn.conv2d(ones(4, 1, 32, 32), ones(1, 1, 1, 1), x),
    "linear's bias": lambda x: nn.linear(ones(N, 1), ones(1, 1), x),
    "a bias under vmap": lambda x: jax.vmap(lambda row: nn.linear(row, ones(1, 1), x))(ones(N, 1)),
    "add": lambda x: jaxops.add(ones(N), x),
    "multiply under vmap": lambda x: jax.vmap(lambda row: jaxops.multiply(row, x))(ones(N, 1)),
    "expand": lambda x: jaxops.expand(x, [N]),
    "prelu": lambda x: -nn.prelu(-ones(N, 1), x),
    "embedding": lambda x: nn.embedding(FIRST, x[None]),
    "gather": lambda x: jaxops.gather(x, FIRST),
    "a scale": lambda x: jaxops.scale(ones(N), x),
    "a value to pad with": lambda x: nn.pad(ones(1), [N, 0], value=x),
    "a value to fill with": lambda x: jaxops.full([N], x, "bfloat16"),
    "a value to fill alike": lambda x: jaxops.full_like(ones(N), x),
    "masked_fill": lambda x: jaxops.masked_fill(ones(N), FIRST == 0, x),
    "index_fill": lambda x: jaxops.index_fill(ones(1, N), FIRST[:1], 0, x),
    "addmm's beta": lambda x: jaxops.addmm(ones(N, 1), ones(N, 1), ones(1, 1), beta=x),
    "attention's mask": lambda x: (
        4
        * nn.scaled_dot_product_attention(
            0 * ones(1, N, 1, 1),
            ones(1, 2, 1, 1),
            jnp.arange(2, dtype=x.dtype).reshape(1, 2, 1, 1),
            jnp.append(ones(1), x),
        )
    ),
}


@pytest.mark.parametrize("name", READ_N_TIMES)
@pytest.mark.parametrize("transform", thinned([jax.jit, lambda function: function], 2), ids=["jit", "eager"])
def test_an_element_that_is_read_many_times_gets_the_whole_gradient(transform, name):
    gradient = transform(jax.grad(lambda x: READ_N_TIMES[name](x).sum()))(ones(1))
    assert gradient.dtype == jnp.bfloat16 and gradient.item() == N


ADDED_UP = {
    "index_add": lambda: jaxops.index_add(0 * ones(1), FIRST, 0, ones(N)),
    "scatter": lambda: jaxops.scatter(ones(1), FIRST, ones(N), overwrite=False),
    "scatter_nd": lambda: jaxops.scatter_nd(FIRST[:, None], ones(N), [1]),
    "put_along_axis": lambda: jaxops.put_along_axis(0 * ones(1), FIRST, ones(N), 0, "add"),
    "index_put": lambda: jaxops.index_put(0 * ones(1), [FIRST], ones(N), accumulate=True),
    "add_n": lambda: jaxops.add_n([8 * ones(1)] * (N // 8)),
    "cumsum": lambda: jaxops.cumsum(ones(N))[-1],
    "overlap_add": lambda: 8 * jaxops.signal.overlap_add(ones(N // 8, N // 8), 1).max(),
}


@pytest.mark.parametrize("name", ADDED_UP)
def test_many_terms_add_up(name):
    total = ADDED_UP[name]()
    assert total.dtype == jnp.bfloat16 and total.item() == N


def test_a_running_product_rounds_once():
    factor = 1 + 2**-7
    assert_close(jaxops.cumprod(factor * ones(512), 0) / factor ** np.arange(1, 513), np.ones(512), 2**-7)


def test_running_statistics_reach_the_batchs():
    x, mean, variance = jnp.array([[2], [4]], jnp.bfloat16), 0 * ones(1), 2 * ones(1)
    step = jax.jit(lambda *running: nn.batch_norm(x, *running, training=True, momentum=0.99)[1:])
    for _ in range(1000):
        mean, variance = step(mean, variance)
    assert_close([mean, variance], [np.array([3.0]), np.array([1.0])], 1e-3)


def test_a_moving_average_of_scales_keeps_counting():
    given = {"X": ones(2), "InAccum": 500 * ones(1), "InState": 500 * ones(1)}
    results = registry.run("moving_average_abs_max_scale", given, {"moving_rate": 0.999})
    assert_close(results["OutState"], np.array([500.5]))


def test_float16_holds_a_result_whose_terms_it_could_not_add():
    zeros = jnp.zeros(2**17, np.float16)
    assert_close([jaxops.logsumexp(zeros), -nn.log_softmax(zeros)[0]], [np.log(2.0**17)] * 2, 1e-3)
    assert jaxops.nanmean(zeros + 1) == 1 and jaxops.std(jnp.array([-300, 0, 300], np.float16)) == 300
    assert jaxops.dist(zeros + 1, zeros, 2) == np.float16(2**8.5)
    assert not jax.grad(lambda x: nn.softmax(x).sum())(zeros[:512]).any()


@pytest.mark.parametrize("kind", ["pir", "legacy"])
def test_a_model_in_bfloat16_has_the_gradients_of_float32(kind):
    model = jaxops.load(MODELS / "convnet" / kind)
    x = np.random.default_rng(0).random((64, 3, 32, 32), np.float32)
    params, x = jax.tree.map(lambda value: value.astype(jnp.bfloat16), (model.params, x))
    gradient = jax.jit(jax.grad(lambda params, x: model.apply(params, x)[:, 0].astype(np.float32).sum()))
    expected = gradient(*jax.tree.map(lambda value: value.astype(np.float32), (params, x)))
    for name, found in gradient(params, x).items():
        assert np.linalg.norm(found.astype(np.float32) - expected[name]) <= 0.05 * np.linalg.norm(expected[name]), name
