"""What a decoder needs: nucleus sampling, and blocks at traced offsets."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops
from jaxops import nn
from tests.helpers import assert_close, assert_equal, counting, thinned

KEY, DRAWS = jax.random.key(0), 20_000
RNG = np.random.default_rng(0)


def shares_by_numpy(probabilities, p, threshold, mode):
    order = np.argsort(-probabilities, kind="stable")
    ranked = probabilities[order]
    before, is_allowed = np.cumsum(ranked) - ranked, (ranked >= threshold) | (order == order[0])
    if mode == "truncated":  # what would go to a token below the threshold goes to the last one above it
        shares = np.clip(p - before, 0, ranked)
        shares[is_allowed.sum() - 1] += shares[~is_allowed].sum()
    else:
        shares = np.where(before < p, ranked, 0)
    return (shares * is_allowed / (shares * is_allowed).sum())[np.argsort(order)]


@pytest.mark.parametrize("mode", ["truncated", "non-truncated"])
@pytest.mark.parametrize("seed", thinned(range(6), 3))
def test_tokens_are_drawn_in_proportion_within_the_nucleus(seed, mode):
    rng = np.random.default_rng(seed)
    weights = rng.integers(0, 5, 12) ** 2  # with ties and zeros
    probabilities, p, threshold = (weights / weights.sum()).astype(np.float32), rng.uniform(0.3, 1), 0.07 * (seed % 2)
    scores, ids = jaxops.top_p_sampling(np.tile(probabilities, (DRAWS, 1)), p, threshold, mode=mode, key=KEY)
    found, expected = np.bincount(ids[:, 0], minlength=12) / DRAWS, shares_by_numpy(probabilities, p, threshold, mode)
    assert found == pytest.approx(expected, abs=0.012) and not found[expected == 0].any()
    assert_equal(scores, probabilities[ids])


@pytest.mark.parametrize("dtype", [np.float32, jnp.bfloat16])
def test_a_mass_of_zero_is_greedy_and_one_never_draws_a_token_of_zero(dtype):
    x = jax.nn.softmax(RNG.standard_normal((64, 5000)) * 3, where=RNG.random((64, 5000)) < 0.5).astype(dtype)
    for mode in ("truncated", "non-truncated"):
        assert_equal(jaxops.top_p_sampling(x, 0.0, mode=mode, key=KEY)[1][:, 0], np.asarray(x, np.float32).argmax(1))
        assert (jaxops.top_p_sampling(x, jnp.full(64, 1.5), mode=mode, key=KEY)[0] > 0).all()


def test_seeds_decide_as_in_paddle():
    x, seeds = np.full((6, 1000), 1e-3, np.float32), np.array([3, 4, 3, 5, 4, 6])
    assert len(set(jaxops.top_p_sampling(x, 1.0, seed=7)[1].ravel().tolist())) == 1
    ids = jaxops.top_p_sampling(x, 1.0, topp_seed=seeds)[1]
    assert_equal(ids == ids.T, seeds[:, None] == seeds[None])


X = counting(2, 7, 3)


def test_a_block_at_a_traced_offset_is_numpys_or_nan():
    starts = np.arange(-9, 9)
    narrowed = jax.vmap(lambda start: jaxops.narrow(X, 1, start, 3))(starts)
    cropped = jax.vmap(lambda start: jaxops.crop(X, [-1, 3, 2], [1, start, 1]))(starts)
    strided = jax.vmap(lambda start: jaxops.as_strided(X[0, :, 0], [3], [1], 4 * start))(starts)
    for start, *found in zip(starts, narrowed, cropped, strided):
        first = start % 7 if -7 <= start < 0 else start
        block = X[:, first : first + 3] if 0 <= first <= 4 else np.full((2, 3, 3), np.nan, np.float32)
        from_the_front = np.where(start >= 0, block, np.nan)
        assert_equal(found, [block, from_the_front[1:, :, 1:], from_the_front[0, :, 0]])


@pytest.mark.parametrize(("count", "stride"), thinned(list(itertools.product((1, 2), (1, 2, -1, -3))), 2))
def test_a_write_between_traced_bounds_is_numpys_or_nothing(count, stride):
    value, bounds = -1 - counting(count, 3), list(itertools.product(range(-9, 10), repeat=2))

    def written(x, value, start, end):
        return jaxops.slice_scatter(x, value, [1], [start], [end], [stride])

    write, gradients = jax.jit(written), jax.jit(jax.grad(lambda *args: written(*args).sum(), (0, 1)))
    for start, end in bounds:
        expected, places = X.copy(), len(range(7)[start:end:stride])
        if count in (1, places):
            expected[:, start:end:stride] = value
        assert_equal(write(X, value, start, end), expected)
        assert_equal(
            gradients(X, value, start, end),
            (1.0 * (expected >= 0), np.full(value.shape, (expected < 0).sum() / value.size)),
        )


def test_diagonals_may_be_traced():
    offsets = np.arange(-8, 5)
    found = jax.vmap(lambda k: (jaxops.tril(X, k), jaxops.triu(X, k), jaxops.trace(X, k, 1, 2)))(offsets)
    expected = [(np.tril(X, k), np.triu(X, k), np.trace(X, k, 1, 2)) for k in offsets]
    assert_equal(found, [np.stack(parts) for parts in zip(*expected)])
    filled = jax.vmap(lambda k: jaxops.diagonal_scatter(X[0], -np.ones(3, np.float32), k))(offsets)
    assert_equal(filled, np.stack([np.where(np.eye(7, 3, k) * (-4 <= k <= 0), -1, X[0]) for k in offsets]))


@pytest.mark.parametrize(
    "call",
    [
        lambda x, n: jaxops.slice(x, [1], [n], [n + 2]),
        lambda x, n: jaxops.crop(x, [2, -1, 3], [0, n, 0]),
        lambda x, n: jaxops.narrow(x, 1, 0, n),
        lambda x, n: jaxops.diagonal(x, n),
        lambda x, n: nn.interpolate(x[None], scale_factor=n * 1.0),
    ],
)
def test_an_offset_that_decides_a_size_gets_our_error(call):
    with pytest.raises(TypeError, match=r"^\w+: `\w+` must be .*known while tracing"):
        jax.jit(call)(X, 1)


EAGER = {
    "narrow": lambda x, n: jaxops.narrow(x, 0, n, 4),
    "slice": lambda x, n: jaxops.slice(x, [0, 1], [n, 1], [n + 4, 3]),
    "strided_slice": lambda x, n: jaxops.strided_slice(x, [0], [n], [n + 4], [2]),
    "crop": lambda x, n: jaxops.crop(x, [4, 2], [n, n]),
    "slice_scatter": lambda x, n: jaxops.slice_scatter(x, jnp.ones((2, 1)), [0], [n], [n + 2], [1]),
    "select_scatter": lambda x, n: jaxops.select_scatter(x, jnp.ones(30), 0, n),
    "tril": jaxops.tril,
    "triu": jaxops.triu,
    "kthvalue": lambda x, n: jaxops.kthvalue(x, n),
    "as_strided": lambda x, n: jaxops.as_strided(x, [3], [2], 4 * n),
}


@pytest.mark.parametrize("name", EAGER)
def test_an_eager_loop_over_offsets_compiles_once(name, caplog):
    x = jnp.asarray(counting(30, 30))
    EAGER[name](x, 1)
    with jax.log_compiles():
        for offset in range(2, 6):
            EAGER[name](x, offset)
    assert "Compiling" not in caplog.text


def test_new_queries_see_a_cache_as_the_full_pass_does():
    q, k, v = (RNG.standard_normal((2, 6, heads, 8), np.float32) for heads in (4, 2, 2))
    full = nn.scaled_dot_product_attention(q, k, v, is_causal=True)
    assert_close(
        [nn.flash_attention(q[:, n:], k, v, causal=True)[0] for n in range(6)], [full[:, n:] for n in range(6)]
    )


def test_default_angles_follow_position_ids_in_either_style():
    q, positions = RNG.standard_normal((2, 3, 1, 8), np.float32), np.array([[5, 0, 9], [1, 1, 70]])
    turns = np.exp(1j * positions[..., None, None] * 1e4 ** (-np.arange(4) / 4))
    neighbours = nn.fused_rotary_position_embedding(q, position_ids=positions)[0]
    halves = nn.fused_rotary_position_embedding(q, position_ids=positions, use_neox_rotary_style=False)[0]
    assert_close(neighbours[..., ::2] + 1j * neighbours[..., 1::2], (q[..., ::2] + 1j * q[..., 1::2]) * turns)
    assert_close(halves[..., :4] + 1j * halves[..., 4:], (q[..., :4] + 1j * q[..., 4:]) * turns)
