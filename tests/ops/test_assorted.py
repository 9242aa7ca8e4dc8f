"""What the assorted family's rows cannot check: random draws, traced bad values, and gradients that Paddle lacks."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads
from scipy import stats

import jaxops
from jaxops import linalg, nn
from tests.helpers import assert_close, assert_equal

KEY = jax.random.key(0)


def normal(*shape, seed=0):
    return np.random.RandomState(seed).randn(*shape).astype(np.float32)


def test_binomial_has_its_distribution():
    draw = jax.jit(lambda count, prob: jaxops.binomial(count, prob, key=KEY))
    draws = np.asarray(draw(np.array([8, 900, 10.7, -1, 5, 5]), np.tile([0.3, 0.6, 1, 0.5, 1.5, -1], (4000, 1))))
    assert draws.dtype == np.int32
    assert np.abs(np.bincount(draws[:, 0], minlength=9) / 4000 - stats.binom.pmf(range(9), 8, 0.3)).max() < 0.025
    assert (draws[:, 1].mean(), draws[:, 1].std()) == pytest.approx((540, 216**0.5), abs=0.8)
    assert (draws[:, 2:] == [10, 0, 5, 0]).all()  # as in Paddle


def test_gamma_and_log_normal_have_their_distributions():
    draws = np.asarray(jax.jit(lambda x: jaxops.standard_gamma(x, key=KEY))(np.tile([0.4, 3, 0, -1], (3000, 1))))
    assert all(stats.kstest(draws[:, n], stats.gamma(a).cdf).pvalue > 0.001 for n, a in enumerate((0.4, 3)))
    assert (draws[:, 2:] == np.finfo(np.float32).tiny).all()  # as in Paddle
    draws = jaxops.log_normal(shape=[3000], key=KEY)
    assert stats.kstest(np.asarray(draws), stats.lognorm(2, scale=np.e).cdf).pvalue > 0.001


@pytest.mark.parametrize(
    "function",
    [
        lambda x, key: jaxops.binomial(x, x, key=key).astype(x.dtype),
        lambda x, key: jaxops.standard_gamma(x, key=key),
        lambda x, key: jaxops.log_normal(x, key=key),
        lambda x, key: linalg.pca_lowrank(x, key=key)[0].astype(x.dtype),
    ],
)
def test_random_functions_take_bfloat16_a_symbolic_batch_and_many_keys(function):
    x = jax.ShapeDtypeStruct(jax.export.symbolic_shape("batch, 4, 3"), jnp.bfloat16)
    assert jax.export.export(jax.jit(function))(x, KEY).out_avals[0].shape == x.shape
    mapped = jax.eval_shape(jax.vmap(function), jnp.ones((2, 4, 3), jnp.bfloat16), jax.random.split(KEY))
    assert (mapped.shape, mapped.dtype) == ((2, 4, 3), jnp.bfloat16)
    with pytest.raises(TypeError, match="`key` must"):
        function(jnp.ones((4, 3)), 0)


@pytest.mark.parametrize("shape", [(2, 20, 9), (7, 12)])
def test_low_rank_factors_are_the_leading_ones(shape):
    x = normal(*shape[:-1], 3) @ normal(3, shape[-1], seed=1) + 0.01 * normal(*shape, seed=2)
    x = x if len(shape) == 3 else (x * np.exp(1j * np.arange(shape[-1]))).astype(np.complex64)
    mean = x.mean(-2, keepdims=True)
    both = jax.jit(lambda x: (linalg.svd_lowrank(x, 3, M=mean, key=KEY), linalg.pca_lowrank(x, 3, key=KEY)))
    u, s, vh = np.linalg.svd(x - mean)
    for left, values, right in jax.tree.map(np.asarray, both(x)):
        assert_close(values, s[..., :3], 1e-4)
        rebuilt = left * values[..., None, :] @ right.conj().swapaxes(-1, -2)
        assert_close(rebuilt, u[..., :3] * s[..., None, :3] @ vh[..., :3, :], 1e-4)
    assert jax.eval_shape(lambda: linalg.svd_lowrank(x, key=KEY))[1].shape[-1] == 6
    with pytest.raises(ValueError, match="svd_lowrank: `q` must not exceed a side"):
        linalg.svd_lowrank(x, 10, key=KEY)


def test_gradients_that_paddle_does_not_give_match_finite_differences():
    def function(x, tau, y):
        return linalg.ormqr(x, tau, y), linalg.svd_lowrank(x, 2, 1, key=KEY)[1], jaxops.vander(tau * np.arange(3), 4)

    with jax.enable_x64():
        arrays = [normal(*shape, seed=n).astype(np.float64) for n, shape in enumerate([(4, 3), (3,), (3, 2)])]
        check_grads(jax.jit(function), arrays, 1, ["rev"], eps=1e-6, atol=1e-5, rtol=1e-5)


def test_class_center_sample_keeps_the_labels_classes_and_draws_the_rest_evenly():
    label = np.array([11, 5, 1, 3, 12, 2, 15, 19, 18, 19])
    paddles = [np.array([4, 3, 0, 2, 5, 1, 6, 8, 7, 8]), np.array([1, 2, 3, 5, 11, 12, 15, 18, 19])]
    assert_equal(jax.jit(lambda: nn.class_center_sample(label, 20, 6, key=KEY))(), paddles)

    draw = jax.jit(jax.vmap(lambda label, key: nn.class_center_sample(label, 8, 4, key=key), (None, 0)))
    positions, samples = map(np.asarray, draw(np.array([6, 2, 6]), jax.random.split(KEY, 900)))
    assert (positions == [1, 0, 1]).all() and (samples[:, :2] == [2, 6]).all()
    assert (samples[:, 2] != samples[:, 3]).all()
    assert np.bincount(samples[:, 2:].ravel()) == pytest.approx([300, 300, 0, 300, 300, 300, 0, 300], rel=0.15)
    with pytest.raises(ValueError, match="`num_samples` must be at least the 5 labels, if they are traced"):
        draw(np.arange(5), jax.random.split(KEY))


def test_gpu_kernels_give_the_values_that_paddles_manual_prints():
    logits = np.array(
        [[-0.5956185, 0.32797505, 0.80279214, 0.00144975], [-0.16265212, 0.84155098, 0.62008629, 0.7912607]]
    )
    loss = jax.jit(lambda x: nn.margin_cross_entropy(x, np.array([1, 0]), reduction=None))(logits)
    assert_close(loss, np.array([[61.943919], [93.308538]]))

    x = np.float32([[[[0, 1], [2, 3], [0, 1], [2, 3]]]])
    csr, pairs = (np.array([[[0, 2, 4, 6, 8]]]), np.array([[[0, 1, 0, 1, 2, 3, 2, 3]]])), np.ones((4, 4))
    pairs[0, 1] = 0
    out = jax.jit(nn.sparse_attention)(x, x, x, *csr, np.array([[1, 1, 1, 0]]), pairs)
    assert_close(out[0, 0], np.array([[0, 1], [1.9983027, 2.9983027], [0, 1], [0, 1]]))


def test_flashmask_hides_blocks_and_gives_the_log_sum_exp():
    q, k, v = (normal(1, 130, 1, 2, seed=n) for n in range(3))
    blocks, scores = np.array([[[[1, 0], [1, 1]]]]), 0.3 * q[0, :, 0] @ k[0, :, 0].T
    options = {"block_mask": blocks, "softmax_scale": 0.3, "return_softmax_lse": True}
    out, log_total = jax.jit(lambda: nn.flashmask_attention(q, k, v, **options))()
    scores[:128, 128:] = -np.inf
    total = np.exp(scores).sum(1)
    assert_close((out[0, :, 0], log_total[0, 0]), (np.exp(scores) / total[:, None] @ v[0, :, 0], np.log(total)))


def test_packed_attention_shares_each_key_among_a_run_of_heads_and_drops_weights():
    packed = normal(1, 30, 4, 2, 3)
    attend = jax.jit(lambda p: nn.flash_attn_qkvpacked(packed, p, False, True, dropout_key=KEY), static_argnums=0)
    (_, weights), (_, kept) = map(lambda pair: map(np.asarray, pair), (attend(0.0), attend(0.25)))
    scores = np.einsum("qhd,khd->hqk", packed[0, :, :2].reshape(30, 4, 3), packed[0, :, 2][:, [0, 0, 1, 1]]) / 3**0.5
    assert_close(weights[0], np.exp(scores) / np.exp(scores).sum(2, keepdims=True))
    assert (kept == 0).mean() == pytest.approx(0.25, abs=0.03)
    assert_close(kept, np.where(kept == 0, 0, weights / 0.75))


def test_a_traced_label_out_of_range_gives_nan_in_its_row_alone():
    x, ones = normal(3, 4) / 9, np.ones(3, int)

    @jax.jit
    def losses(label):
        tails = [[normal(4, 2), normal(2, 3)]]
        return [
            nn.hsigmoid_loss(x, label, 4, normal(3, 4)),
            nn.margin_cross_entropy(x, label, reduction="none"),
            nn.adaptive_log_softmax_with_loss(x, label, normal(4, 2), tails, [1, 4])[0],
            nn.rnnt_loss(normal(3, 1, 2, 4), label[:, None], ones, ones, reduction="none"),
        ]

    for loss in losses(np.array([-9, 3, 4])):
        assert np.isnan(np.ravel(loss)).tolist() == [True, False, True]


def test_rnnt_loss_ignores_its_padding_and_costs_infinity_where_no_path_leads():
    x = np.full((2, 3, 3, 2), np.nan, np.float32)
    x[:, :2, :2] = np.log(0.5)
    x[1, :, :, 1] = -np.inf

    def losses(x):
        return nn.rnnt_loss(x, np.array([[1, 77]] * 2), np.array([2, 2]), np.array([1, 1]), reduction="none")

    loss, gradient = jax.jit(lambda x: (losses(x), jax.grad(lambda x: losses(x)[0])(x)))(x)
    assert_close(loss, np.array([np.log(4), np.inf]))  # two paths, of three halves each
    assert np.isfinite(gradient).all()


def test_range_takes_a_symbolic_end_and_combinations_rejects_one():
    x = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n"), np.float32)
    exported = jax.export.export(jax.jit(lambda x: jaxops.range(1, x.shape[0], 2)))(x)
    assert exported.call(np.zeros(5, np.float32)).tolist() == [1, 3, 5]
    with pytest.raises(ValueError, match="combinations: `x` must have a length that is not symbolic"):
        jax.eval_shape(jaxops.combinations, x)
