"""Exports that draw random numbers, in both formats."""

import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops
from jaxops._cli.main import main
from tests.helpers import assert_close, assert_equal, recorded, thinned
from tests.programs import comparing

KEY, OTHER = jax.random.key(0), jax.random.key(1)
X = np.float32([[0.1, 0.3, 0.6]] * 5)


@pytest.fixture(params=thinned(["pir", "legacy"], 2))
def kind(request):
    return request.param


@pytest.fixture
def load(kind, tmp_path):
    return lambda name: comparing.loaded(recorded("random"), f"{kind}/{name}", tmp_path / name)


def test_each_op_has_paddles_distribution(load, kind):
    """At each of Paddle's quantiles, the share of draws up to it. Its standard error is at most 0.004."""
    paddles = recorded("random")[f"{kind}/Drawing"]
    drawn = load("Drawing")(np.tile(paddles["weights"], (20_000, 1)), key=KEY)
    for n, (name, y) in enumerate(zip(paddles["names"], drawn, strict=True)):
        quantiles = paddles[f"quantiles{n}"]
        assert y.dtype == jax.dtypes.canonicalize_dtype(quantiles.dtype), name
        shares = (np.asarray(y) <= quantiles[:, None] + 1e-6).mean(1)
        np.testing.assert_allclose(shares, paddles[f"shares{n}"], 0, 0.016, err_msg=name)


def test_a_permutation_a_batch_like_shape_and_a_fixed_seed(load):
    (order, noise, seeded), (other_order, _, again) = (load("Shuffling")(X, key=key) for key in (KEY, OTHER))
    assert sorted(order.tolist()) == list(range(50)) and order.tolist() != other_order.tolist()
    assert noise.shape == (4, 5, 3) and 0 <= noise.min() < 0.3 and 1.7 < noise.max() < 2
    assert_equal(seeded, again)  # as Paddle repeats them


def test_each_node_and_each_step_draws_afresh(load):
    first, second, steps, count, squares, noisy = load("Walking")(X, key=KEY)
    assert len(np.unique(np.vstack([first, second, steps]))) == 8 * 40
    assert 80 < count.item() < 120 and 0.27 < squares.item() / count.item() < 0.4  # the mean of u * u is a third
    assert len(np.unique(noisy)) == X.size


@pytest.mark.parametrize("name", thinned(["Walking", "Variational"], 2))
def test_a_key_gives_the_same_numbers_however_the_model_runs(load, name):
    model = load(name)
    expected = model.apply(model.params, X, key=KEY)
    assert_close(model.predictor(shapes=[X.shape])(X, key=KEY), expected)
    assert_close(model.predictor()({"x": X}, key=jax.random.PRNGKey(0)), expected)
    mapped = jax.jit(jax.vmap(lambda key: model(X, key=key)))(jnp.stack([OTHER, KEY]))
    assert_close([y[1] for y in mapped], expected)
    assert not np.allclose(mapped[0][0], expected[0])


def test_a_draw_may_decide_a_shape_in_predictor(load):
    model = load("Speaking")
    run = model.predictor()
    assert len({run(X, key=jax.random.key(seed)).shape for seed in range(4)}) > 1
    assert_equal(run(X, key=KEY), run(X, key=KEY))
    with pytest.raises(ValueError, match=r"depends on values.*predictor"):
        model(X, key=KEY)


def test_gradients_pass_beside_the_noise(load):
    model = load("Variational")
    noise = model(X, key=KEY)[1]

    def by_hand(params):
        linear = [lambda x, n=n: x @ params[f"linear_{n}.w_0"] + params[f"linear_{n}.b_0"][None] for n in range(3)]
        return linear[2](linear[0](X) + jnp.exp(linear[1](X)) * noise).sum()

    assert_close(jax.grad(lambda p: model.apply(p, X, key=KEY)[0].sum())(model.params), jax.grad(by_hand)(model.params))
    (dropped, trained_noise), _ = model.apply_train(model.params, model.state, X, key=KEY)
    assert_equal(trained_noise, noise)
    assert not np.allclose(dropped, model(X, key=KEY)[0])


def test_a_random_model_can_be_edited_and_stored(load, tmp_path):
    model = load("Variational").replace({"linear_2.w_0": jnp.ones((4, 7)), "linear_2.b_0": jnp.zeros(7)})
    assert model.outputs[0].shape == (-1, 7)
    model.save(tmp_path / "saved")
    for again in (pickle.loads(pickle.dumps(model)), jaxops.load(tmp_path / "saved")):
        assert_equal(again(X, key=KEY), model(X, key=KEY))
    mean = model.cut(next(tensor.name for tensor in model.tensors if tensor.op == "matmul_v2"))
    assert_equal(mean(X), mean(X, key=KEY))  # what is left draws nothing, so it ignores a key


def test_without_a_key_the_error_names_the_node(load):
    model = load("Variational")
    for run in (model, model.predictor()):
        with pytest.raises(TypeError, match=r"node \d+ \(gaussian.*draws random numbers, so pass `key="):
            run(X)
        with pytest.raises(TypeError, match=r"`key` must be one jax.random key, got 0"):
            run(X, key=0)


def test_the_command_line_takes_a_seed(load, tmp_path, capsys):
    model, folder, out = load("Variational"), str(tmp_path / "Variational"), tmp_path / "out.npz"
    np.save(tmp_path / "x.npy", X)
    command = ["run", folder, str(tmp_path / "x.npy"), "-o", str(out)]
    assert (main(command), main([*command, "--seed", "-1"]), out.exists()) == (2, 2, False)
    assert "draws random numbers, so give a --seed" in capsys.readouterr().err
    assert main([*command, "--seed", "1"]) == 0
    with np.load(out) as arrays:
        assert_close([arrays["y0"], arrays["y1"]], model(X, key=OTHER))
    assert main(["inspect", folder]) == 0 and "it needs a `key`" in capsys.readouterr().out
