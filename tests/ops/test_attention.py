"""Attention in blocks, and through the primitive that can lower to cuDNN, against NumPy and a plain formula."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops
from jaxops import nn
from jaxops._kernels import attention_blocks, attention_cudnn
from tests.helpers import assert_close, thinned, weighted_sum

RNG = np.random.default_rng(0)
LENGTH = 23  # five blocks of four, and three queries more
Q, K, V = (RNG.standard_normal((2, LENGTH, heads, 8), np.float32) for heads in (4, 2, 2))
ROW, COLUMN = np.ogrid[:LENGTH, :LENGTH]
BIAS = RNG.standard_normal((1, 4, LENGTH, LENGTH), np.float32)
SEEN = (RNG.random((2, 1, LENGTH, LENGTH)) < 0.6) | (ROW == COLUMN)
KEYS = (RNG.random((2, 1, 1, LENGTH)) < 0.6) | (COLUMN == 0)
ENDS = np.maximum(RNG.integers(LENGTH, size=(2, 2, LENGTH, 1)), ROW + 1)
KEY = jax.random.key(0)


@pytest.fixture
def in_blocks(monkeypatch):
    for name, value in (("MOST_SCORES", 1), ("FEW_SCORES", 1), ("SHORT", 1), ("LEAST_ROWS", 4)):
        monkeypatch.setattr(attention_blocks, name, value)


def formula(q, k, v, seen=True, bias=0.0, xp=jnp):
    k, v = (xp.repeat(part, q.shape[2] // k.shape[2], 2) for part in (k, v))
    shares = xp.exp(xp.einsum("bqhd,bkhd->bhqk", q, k) / 8**0.5 + bias) * xp.broadcast_to(
        seen, (1, 1, 1, 1)[: 4 - np.ndim(seen)] + np.shape(seen)
    )
    return xp.einsum("bhqk,bkhd->bqhd", shares / shares.sum(-1, keepdims=True), v)


def packed(q, k, v):
    return jnp.concatenate([q.reshape(2, LENGTH, 2, 2, 8), k[:, :, None], v[:, :, None]], 2)


CAUSAL = ROW >= COLUMN
CALLS = {  # each with the scores that it sees
    "plain": (nn.scaled_dot_product_attention, True),
    "causal": (functools.partial(nn.scaled_dot_product_attention, is_causal=True), CAUSAL),
    "a mask of pairs": (lambda *xs: nn.scaled_dot_product_attention(*xs, SEEN), SEEN),
    "a mask of keys": (lambda *xs: nn.scaled_dot_product_attention(*xs, KEYS), KEYS),
    "causal, with a mask": (lambda *xs: nn.scaled_dot_product_attention(*xs, KEYS, is_causal=True), CAUSAL & KEYS),
    "packed": (lambda *xs: nn.flash_attn_qkvpacked(packed(*xs), causal=True)[0], CAUSAL),
    "flashmask": (functools.partial(nn.flashmask_attention, causal=True), CAUSAL),
    "a window": (
        functools.partial(nn.flashmask_attention, window_size=(5, 2)),
        (ROW - COLUMN <= 5) & (COLUMN - ROW <= 2),
    ),
    "spans": (
        lambda *xs: nn.flashmask_attention(*xs, ENDS, causal=True, block_mask=np.ones((2, 2, 1, 1), int)),
        CAUSAL & (np.repeat(ENDS, 2, 1).swapaxes(2, 3) > ROW),
    ),
}


def derivatives(function, *arrays):
    gradient = jax.grad(lambda xs: weighted_sum(function(*xs)))
    tangents = tuple(x[::-1] for x in arrays)
    return jax.jvp(function, arrays, tangents), jax.jvp(gradient, (arrays,), (tangents,))


@pytest.mark.parametrize("name", thinned(list(CALLS), 6, lambda name: name == "causal"))
def test_blocks_give_the_values_and_derivatives_of_the_formula(in_blocks, name):
    function, seen = CALLS[name]
    assert "scan" in str(jax.make_jaxpr(lambda *xs: function(*xs))(Q, K, V))
    assert_close(function(Q, K, V), formula(Q, K, V, seen, xp=np).astype(np.float32))
    found, expected = (
        jax.jit(functools.partial(derivatives, f))(Q, K, V) for f in (function, lambda *xs: formula(*xs, seen))
    )
    assert_close(found, expected, 1e-4)


def test_a_bias_has_its_gradient_under_vmap(in_blocks):
    def gradients(function):
        each = jax.grad(lambda q, bias: weighted_sum(function(q, bias)), (0, 1))
        return jax.jit(jax.vmap(each, (0, None)))(np.stack([Q, -Q]), BIAS)

    found = gradients(lambda q, bias: nn.scaled_dot_product_attention(q, K, V, bias))
    assert_close(found, gradients(lambda q, bias: formula(q, K, V, bias=bias)), 1e-4)


def test_each_block_drops_weights_of_its_own_and_the_gradient_drops_the_same(in_blocks):
    q, v = np.zeros((1, 50, 1, 50), np.float32), np.eye(50, dtype=np.float32)[None, :, None]
    out, pullback = jax.vjp(lambda v: nn.scaled_dot_product_attention(q, q, v, None, 0.2, dropout_key=KEY), v)
    weights = np.asarray(out[0, :, 0])
    assert_close(np.unique(weights), np.array([0, 1 / 50 / 0.8]))
    assert abs((weights == 0).mean() - 0.2) < 0.03 and len(np.unique(weights, axis=0)) == 50
    assert_close(pullback(v)[0][0, :, 0], weights.T)


def test_the_gradients_of_many_blocks_add_up_in_full_precision(in_blocks):
    q, v = jnp.zeros((1, 4096, 1, 1), jnp.bfloat16), jnp.ones((1, 1, 1, 1), jnp.bfloat16)
    assert (
        jax.grad(lambda v: nn.scaled_dot_product_attention(q, v, v).sum())(v).item() == 4096
    )  # bfloat16 sticks at 1024


def test_blocks_give_the_weights_and_the_divisors_too(in_blocks):
    scores = np.where(CAUSAL, np.einsum("bqhd,bkhd->bhqk", Q, np.repeat(K, 2, 2)) / 8**0.5, -np.inf).astype(np.float32)
    totals = np.exp(scores).sum(-1)
    assert_close(nn.flash_attn_qkvpacked(packed(Q, K, V), 0.0, True, True)[1], np.exp(scores) / totals[..., None])
    assert_close(nn.flashmask_attention(Q, K, V, causal=True, return_softmax_lse=True)[1], np.log(totals))


@pytest.mark.parametrize("spec", [jax.P("x"), jax.P(None, None, "x"), jax.P(None, "x")])
def test_blocks_take_sharded_arrays(in_blocks, spec):
    q, k = Q[:, :20], np.repeat(K, 2, 2)[:, :20]
    mesh = jax.make_mesh((2,), ("x",), (jax.sharding.AxisType.Explicit,), devices=jax.devices("cpu")[:2])
    with jax.set_mesh(mesh):
        shared = jax.device_put(k, jax.P() if spec == jax.P(None, "x") else spec)
        out = jax.jit(CALLS["causal"][0])(jax.device_put(q, spec), shared, shared)
    assert_close(out, formula(q, k, k, CAUSAL[:20, :20], xp=np).astype(np.float32))


@pytest.mark.parametrize("name", ["causal", "flashmask"])
def test_a_long_sequence_needs_memory_in_proportion(name):
    gradient = jax.jit(jax.grad(lambda xs: CALLS[name][0](*xs).sum()))
    program = gradient.lower([jax.ShapeDtypeStruct((1, 16384, 16, 64), np.float32)] * 3).compile()
    assert program.memory_analysis().temp_size_in_bytes < 2**30 + 2**29


@pytest.mark.parametrize("name", thinned(["causal", "plain", "packed", "flashmask"], 4))
def test_half_precision_has_every_derivative_under_vmap(name):
    def transformed(function, *arrays):
        pullback = jax.vjp(function, *arrays)[1]
        pushed = jax.linear_transpose(pullback, arrays[0])(arrays)
        batched = jax.vmap(functools.partial(derivatives, function), (1, None, None))
        return pushed, batched(jnp.stack([arrays[0], -arrays[0]], 1), *arrays[1:])

    (function, seen), halves = CALLS[name], [x.astype(np.float16) for x in (Q, K, V)]
    assert "jaxops_attention" in str(jax.make_jaxpr(function)(*halves))
    expected = jax.jit(functools.partial(transformed, lambda *xs: formula(*xs, seen)))(Q, K, V)
    assert_close(jax.jit(functools.partial(transformed, function))(*halves), expected, 2e-2)
    with jaxops.plain():
        assert "jaxops_" not in str(jax.make_jaxpr(function)(*halves))


@pytest.mark.parametrize("dtype", [np.float32, jnp.bfloat16, np.float16])
@pytest.mark.parametrize("additive", [False, True])
def test_left_padding_gives_zeros_and_leaves_the_real_tokens_alone(additive, dtype):
    real = np.arange(LENGTH) >= 5
    mask = np.where(real, 0, -np.inf).astype(dtype) if additive else real

    def two_layers(x, mask):
        for _ in range(2):
            x = nn.scaled_dot_product_attention(x, x, x, mask, is_causal=True)
        return x

    x = Q.astype(dtype)
    out, gradient = jax.jit(lambda x: (two_layers(x, mask), jax.grad(lambda x: two_layers(x, mask).sum())(x)))(x)
    expected = x[:, 5:].astype(np.float32)
    for _ in range(2):
        expected = formula(expected, expected, expected, CAUSAL[5:, 5:], xp=np).astype(np.float32)
    assert_close(out[:, 5:], expected, 1e-5 if dtype is np.float32 else 3e-2)
    assert not np.any(out[:, :5]) and not np.any(gradient[:, :5]) and np.isfinite(gradient).all()


@pytest.mark.parametrize("lead", [2e4, 1e30, np.inf])
def test_a_later_key_is_hidden_whatever_its_score(lead):
    q, k, v = (np.array(values, np.float32).reshape(1, 2, 1, 1) for values in ([1, 0], [0, lead], [3, 5]))
    assert nn.scaled_dot_product_attention(q, k, v, is_causal=True)[0, 0].item() == 3


def test_float16_scores_do_not_overflow_and_equal_values_give_the_query_no_gradient():
    large, ones = np.full((1, 4, 1, 4), 300, np.float16), np.ones((1, 512, 1, 4), np.float16)
    assert (nn.scaled_dot_product_attention(large, large, large) == 300).all()
    assert not jax.grad(lambda q: nn.scaled_dot_product_attention(q, ones, ones).sum())(0 * ones).any()


@pytest.mark.parametrize(
    ("queries", "keys", "causal"), [(77, 77, True), (197, 197, False), (64, 77, False), (77, 64, False)]
)
def test_half_precision_at_odd_lengths(queries, keys, causal):
    """On a GPU this is cuDNN's kernel. Elsewhere JAX's own attention stands in for it, to check the padding."""
    q, k, v = (RNG.standard_normal((2, n, 2, 8)).astype(jnp.bfloat16) for n in (queries, keys, keys))

    def gradients(function, *arrays):
        return jax.jit(jax.grad(lambda xs: weighted_sum(function(*xs))))(arrays)

    seen = np.tri(queries, keys, dtype=bool) | (not causal)
    expected = gradients(lambda *xs: formula(*xs, seen), *(x.astype(np.float32) for x in (q, k, v)))
    assert_close(gradients(lambda *xs: nn.scaled_dot_product_attention(*xs, is_causal=causal), q, k, v), expected, 3e-2)
    padded = functools.partial(attention_cudnn.at_even_lengths, causal=causal, scale=None, implementation="xla")
    assert_close(gradients(padded, q, k, v), expected, 3e-2)


@pytest.mark.parametrize("length", [64, 77])
@pytest.mark.parametrize("name", ["plain", "causal"])
@pytest.mark.parametrize(("generation", "uses_cudnn"), [(9, True), (7, False)])
def test_a_recent_gpu_gets_cudnn_but_not_in_an_export(monkeypatch, generation, uses_cudnn, name, length):
    """Only the hardware is pretended, so JAX's own checks of the call run."""
    from jax._src.cudnn import fused_attention_stablehlo as cudnn

    monkeypatch.setattr(attention_cudnn, "cuda_generation", lambda context: generation)
    monkeypatch.setattr(cudnn, "check_cudnn_version", lambda: 91000)
    monkeypatch.setattr(cudnn, "check_compute_capability", lambda capability: True)
    monkeypatch.setattr(cudnn, "is_cuda_compute_capability_equal", lambda capability: capability == "9.0")
    jax.clear_caches()
    halves = [jax.ShapeDtypeStruct((2, length, 4, 64), jnp.bfloat16)] * 3
    both = jax.jit(jax.value_and_grad(lambda xs: CALLS[name][0](*xs).sum()))
    text = both.trace(halves).lower(lowering_platforms=("cuda",)).as_text()
    exported = jax.export.export(both, platforms=("cuda",))(halves).mlir_module()
    jax.clear_caches()
    assert ("__cudnn$fmhaSoftmaxBackward" in text) == uses_cudnn and "custom_call" not in exported
