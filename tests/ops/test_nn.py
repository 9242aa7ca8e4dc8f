"""What Paddle's recordings cannot show of the layers: random draws, other releases, and each implementation's cases."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import checkify
from numpy.lib.stride_tricks import sliding_window_view

import jaxops
from jaxops import nn, registry
from jaxops._base.traits import OnHost
from jaxops._registry.records import RECORDS
from tests.cases import CASES
from tests.cases.nn import sizes
from tests.helpers import MODELS, answer, assert_close, assert_equal, counting, grouped, numbered, run_export, thinned

KEY = jax.random.key(0)


@pytest.mark.parametrize(
    ("drop", "shape", "shared"),
    [
        (nn.dropout1d, (3, 40, 2), (0, 2)),
        (nn.dropout2d, (3, 40, 2, 2), (2, 3)),
        (lambda x, key: nn.dropout3d(x, data_format="NDHWC", key=key), (3, 2, 2, 2, 40), (1, 2, 3)),
        (nn.feature_alpha_dropout, (3, 40, 2), (2,)),
    ],
)
def test_whole_channels_are_dropped(drop, shape, shared):
    out = np.asarray(jax.jit(drop)(np.ones(shape, np.float32), key=KEY))
    assert [np.ptp(out, axis).any() for axis in range(out.ndim)] == [axis not in shared for axis in range(out.ndim)]


def test_alpha_dropout_keeps_the_mean_and_the_variance():
    out = np.asarray(nn.alpha_dropout(np.random.default_rng(0).standard_normal(40_000, np.float32), 0.3, key=KEY))
    assert (
        np.abs([out.mean(), out.var() - 1, np.unique(out, return_counts=True)[1].max() / out.size - 0.3]).max() < 0.03
    )


def test_rrelu_draws_a_slope_for_each_negative_element():
    x = np.float32([-1] * 2000 + [2])
    out = np.asarray(registry.run("rrelu", {"X": x, "Seed": KEY}, {"lower": 0.1, "upper": 0.3})["Out"])
    assert out[-1] == 2
    assert_close(np.quantile(-out[:-1], [0, 0.5, 1]), np.array([0.1, 0.2, 0.3]), 0.03)


def test_gumbel_softmax_samples_by_the_softmax_and_passes_its_gradient():
    chances = np.float32([0.1, 0.2, 0.7])

    @jax.jit
    def both(x):
        return [jax.jvp(lambda x: nn.gumbel_softmax(x, 0.5, hard, key=KEY), [x], [x]) for hard in (True, False)]  # noqa: B023

    (hard, hard_tangent), (soft, soft_tangent) = jax.device_get(both(np.tile(np.log(chances), (5000, 1))))
    assert_equal(hard, np.eye(3)[soft.argmax(1)])
    assert_close(hard.mean(0), chances, 0.03)
    assert_close(hard_tangent, soft_tangent)


def test_attention_drops_weights_from_its_key():
    q, v = np.zeros((1, 50, 1, 50), np.float32), np.eye(50, dtype=np.float32)[None, :, None]
    weights = np.asarray(jax.jit(lambda: nn.scaled_dot_product_attention(q, q, v, None, 0.2, dropout_key=KEY))())
    assert_close(np.unique(weights), np.array([0, 1 / 50 / 0.8]))
    assert abs((weights == 0).mean() - 0.2) < 0.03


def test_fractional_pooling_draws_its_shift_from_the_key():
    x, pool = counting(1, 1, 9, 9), jax.jit(nn.fractional_max_pool2d, static_argnums=(1, 2, 3))
    assert_equal(pool(x, 4, key=KEY), pool(x, 4, None, float(jax.random.uniform(KEY, dtype=np.float32))))


def test_rms_norm():
    x, weight = counting(2, 2, 3), counting(2, 3)
    inverse = 1 / np.sqrt((x**2).mean((1, 2)) + 0.5)
    results = jax.jit(lambda x, weight: nn.rms_norm(x, [2, 3], weight, 0.5))(x, weight)
    assert_close(results, (x * inverse[:, None, None] * weight, inverse))


@pytest.mark.parametrize(("kernel", "stride", "padding"), [(7, 2, 3), (13, 1, 6), (6, 6, 1), (34, 3, 0)])
def test_the_first_of_equal_maxima_has_the_gradient_in_long_windows(kernel, stride, padding):
    x = np.random.default_rng(kernel).integers(0, 9, 41).astype(np.float32)
    windows = sliding_window_view(np.pad(x, padding, constant_values=-1), kernel)[::stride]
    first = windows.argmax(1) + stride * np.arange(len(windows)) - padding

    def total(x):
        out = nn.max_pool1d(x[None, None], kernel, stride, padding)[0, 0]
        return out.sum(), out

    gradient, out = jax.jit(jax.grad(total, has_aux=True))(x)
    assert_equal((out, gradient), (windows.max(1), np.bincount(first, minlength=41)))


def test_nan_wins_a_pooling_window():
    x = np.float32([[[1, np.nan, 2, 3]]])
    assert np.isnan(nn.max_pool1d(x, 2, 1)).tolist() == [[[True, True, False]]]


@pytest.mark.parametrize(
    ("name", "shape", "lone"), [("linear", (7,), 0), ("bicubic", (6, 7), -0.75), ("trilinear", (2, 3, 4), 0)]
)
def test_a_size_of_one_was_sampled_at_the_start_before_paddle_3_3(name, shape, lone):
    """As Paddle 2.6.2, 3.0.0, 3.1.1 and 3.2.2 give. The first versions of the ops are only in those."""
    attrs = {"out_d": 1, "out_h": 1, "out_w": 1, "align_corners": False, "align_mode": 0}
    meanings = RECORDS[f"{name}_interp_v2"].declaration.meanings
    earlier = {
        key: value for meaning in meanings if meaning.release > (3, 2, 2) for key, value in meaning.attrs.items()
    }
    for op, given in ((f"{name}_interp", attrs), (f"{name}_interp_v2", attrs | earlier)):
        assert registry.run(op, {"X": counting(1, 1, *shape)}, given)["Out"].item() == pytest.approx(lone)


@pytest.mark.parametrize("name", ["nearest_interp", "bilinear_interp", "nearest_interp_v2", "bicubic_interp_v2"])
@pytest.mark.parametrize(("release", "expected"), [((2, 6), 7), ((3, 2), 7), ((3, 3), 6)])
def test_a_size_was_scaled_in_float32_before_paddle_3_3(name, release, expected):
    """As Paddle 2.6.2, 3.2.2 and 3.3.1 give."""
    (meaning,) = RECORDS[name].declaration.meanings
    attrs = {"scale": [0.7] * 2 if "v2" in name else 0.7} | (meaning.attrs if release < meaning.release else {})
    out = jax.eval_shape(lambda x: registry.run(name, {"X": x}, attrs)["Out"], counting(1, 1, 10, 10))
    assert out.shape[2:] == (expected, expected)


@pytest.mark.parametrize(("release", "expected"), [((2, 6), [0, 1, 3]), ((3, 3), [0, 1, 2])])
def test_the_first_version_placed_samples_by_the_sizes_in_paddle_2(release, expected):
    (meaning,) = RECORDS["nearest_interp"].declaration.meanings
    attrs = {"scale": 0.7, "align_corners": False} | (meaning.attrs if release < meaning.release else {})
    assert registry.run("nearest_interp", {"X": counting(1, 1, 2, 5)}, attrs)["Out"].ravel().tolist() == expected


@pytest.mark.parametrize("scale", [np.float32(0.7), [np.float32(0.7)] * 2, np.array(0.7, "float32"), "arrays"])
def test_a_float32_scale_is_taken_at_its_own_value(scale):
    scale = [jnp.float32(0.7)] * 2 if isinstance(scale, str) else scale
    assert jax.eval_shape(lambda x: nn.interpolate(x, None, scale), counting(1, 1, 10, 10)).shape == (1, 1, 6, 6)


def test_a_predictor_runs_windows_that_overhang(tmp_path):
    recorded = answer(sizes.OVERHANGING)
    (tmp_path / "model.json").write_bytes(bytes(recorded["program"]))
    assert_close(jaxops.load(tmp_path).predictor()(*sizes.OVERHANGING.arrays()), numbered(recorded, "p"))


@pytest.mark.parametrize("kind", thinned(["pir", "legacy"], 2))
def test_training_on_an_empty_batch_changes_nothing(kind):
    model, x = jaxops.load(MODELS / "convnet" / kind), grouped(MODELS / "convnet" / kind / "answers.npz")["0"]["x0"]

    def total(params):
        outputs, state = model.apply_train(params, model.state, x[:0], key=KEY)
        return sum(y.sum() for y in jax.tree.leaves(outputs)), state

    gradients, state = jax.jit(jax.grad(total, has_aux=True))(model.params)
    assert model.state
    assert_equal(state, model.state)
    assert not any(np.any(gradient) for gradient in gradients.values())


@pytest.mark.parametrize(
    "norm", [lambda x, w: nn.group_norm(x, 1, 1e-5, w), lambda x, w: nn.instance_norm(x, weight=w)]
)
def test_a_norm_over_nothing_gives_its_weight_no_gradient(norm):
    assert_equal(jax.grad(lambda w: norm(jnp.ones((2, 3, 0)), w).sum())(jnp.ones(3)), np.zeros(3))


@pytest.mark.parametrize(("release", "expected"), [((2, 6, 2), 0), ((3, 0, 0), 0), ((3, 1, 1), 0.5)])
def test_hardshrink_at_its_threshold_by_release(release, expected):
    (meaning,) = RECORDS["hard_shrink"].declaration.meanings
    attrs = meaning.attrs if release < meaning.release else {}
    assert registry.run("hard_shrink", {"X": np.float32([-0.5, 0.5])}, attrs)["Out"].tolist() == [-expected, expected]


def test_numpy_impls_leave_crops_and_symbolic_sizes_to_their_ops():
    (size,), x = jax.export.symbolic_shape("size"), np.int64([1, 2])
    pad, mask = (RECORDS[name].trait(OnHost).numpy_impl for name in ("pad", "sequence_mask"))
    assert [pad(x, [-1, 0], 0.0), pad(x, [size, 0], 0.0), pad(np.array(1), [], 0.0), mask(x, size, 3)] == [None] * 4
    assert list(map(str, pad(np.array([size], object), [1, 0], 2.0))) == ["2", "size"]


def test_checkify_finds_no_index_out_of_range():
    def layers(x):
        resized = [nn.interpolate(x, [7, 3], mode=mode) for mode in ("nearest", "bilinear", "bicubic")]
        values, mask = nn.max_pool2d(x, 3, 2, 1, True)
        pooled = [nn.adaptive_avg_pool2d(x, 3), nn.adaptive_max_pool2d(x, 3), nn.max_unpool2d(values, mask, 3, 2, 1)]
        return [*resized, *pooled, nn.pad(x, [2, 2, 1, 1], "replicate"), nn.fold(nn.unfold(x, 2), 5, 2)]

    error, _ = jax.jit(checkify.checkify(layers, checkify.index_checks))(counting(1, 1, 5, 5))
    assert error.get() is None


def test_traced_lengths_give_paths_as_long_as_the_input():
    inputs = {"Input": jnp.sin(counting(2, 4, 3)), "Transition": jnp.cos(counting(3, 3)), "Length": np.int32([3, 1])}
    exact, padded = (
        run(lambda given: registry.run("viterbi_decode", given, {}))(inputs) for run in (lambda f: f, jax.jit)
    )
    assert_close(padded, exact | {"Path": np.pad(exact["Path"], [(0, 0), (0, 1)])})


def test_sync_batch_norm_is_read_from_pir(tmp_path):
    """Only a GPU build of Paddle can export it. Its operands and attributes are those of batch_norm."""
    case = next(case for case in CASES if case.name == "nn.batch_norm" and "program" in answer(case))
    program = bytes(answer(case)["program"])
    (tmp_path / "model.json").write_bytes(renamed := re.sub(rb'"1\.batch_norm_?"', b'"1.sync_batch_norm_"', program))
    assert renamed != program
    assert_close(run_export(case, tmp_path), numbered(answer(case), "p"))
