"""The implementations that `by_platform` keeps for accelerators, run on whatever device there is."""

import jax
import numpy as np
import pytest
from jax import lax

import jaxops
from jaxops import vision
from jaxops._kernels.workarounds import rounded_quotient
from tests.cases import FAMILIES
from tests.helpers import answer, assert_close, assert_equal, function_of, numbered, thinned, weighted_sum
from tests.ops.test_vision import DETECTORS, assert_padded, scattered


@pytest.fixture(autouse=True, scope="module")
def as_on_an_accelerator():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lax, "platform_dependent", lambda *xs, default, cuda=None, **_: (cuda or default)(*xs))
        jax.clear_caches()
        yield
    jax.clear_caches()


def cases_of(*names):
    cases = [case for case in FAMILIES["vision"].values() if case.name.removeprefix("vision.") in names]
    return pytest.mark.parametrize("case", thinned(cases, 3), ids=lambda case: case.key)


def test_a_quotient_that_decides_something_is_numpys_to_the_last_digit():
    x, y = np.random.default_rng(0).lognormal(0, 5, (2, 100_000)).astype("float32")
    x[:4], y[:4] = [0, 1, np.inf, -1], [0, 0, np.inf, np.inf]
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(jax.jit(rounded_quotient)(x, y), x / y)


@cases_of("roi_align")
def test_roi_align_gives_paddles_values_and_gradients(case):
    assert_close(function_of(case)(*case.arrays()), numbered(answer(case), "y"), case.tolerance)
    if "g0" in answer(case):
        gradient = jax.grad(lambda *arrays: weighted_sum(function_of(case)(*arrays)))(*case.arrays())
        assert_close(gradient, answer(case)["g0"], 1e-4)


@pytest.mark.parametrize(("ratio", "has_loop"), [(2, False), (-1, True)])
def test_roi_align_at_a_fixed_ratio_is_one_pass_that_ignores_what_it_does_not_read(ratio, has_loop):
    x, rois = np.ones((2, 1, 4, 4), "float32"), np.array([[0, 0, 2, 2], [np.nan, 0, 1, 1], [0, 0, 2, 2]], "float32")
    x[..., 3, 3] = np.nan
    pool = jax.jit(lambda x: vision.roi_align(x, rois, np.array([1, 1]), 1, 1.0, ratio))
    assert ("while" in pool.lower(x).as_text()) == has_loop
    assert_equal(pool(x).ravel(), np.array([1, 0, 0], "float32"))


@cases_of("multiclass_nms", "matrix_nms", "generate_proposals")
def test_images_side_by_side_give_paddles_rows(case):
    assert_padded(jax.jit(function_of(case))(*case.arrays()), numbered(answer(case), "y"))


@pytest.mark.parametrize("detect", DETECTORS.values(), ids=DETECTORS)
def test_an_image_that_is_done_waits_for_the_others_in_one_loop(detect):
    rng = np.random.default_rng(0)
    boxes, scores = scattered(rng, 4, 400), rng.random((4, 3, 400), "float32")
    scores[1], scores[2, :, 5:] = 0, 0
    jitted = jax.jit(lambda *arrays: detect(*arrays))
    assert jitted.lower(boxes, scores).as_text().count("stablehlo.while") == 1
    assert_padded(jitted(boxes, scores), detect(boxes, scores))  # the eager call takes NumPy's way


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
@pytest.mark.parametrize("largest", [True, False])
def test_topk_by_blocks_orders_ties_zeros_and_nans_as_a_stable_sort_does(dtype, largest):
    rng = np.random.default_rng(0)
    specials = np.array([0.0, -0.0, np.nan, -np.nan, np.inf, -np.inf, 1, -1], np.float32)
    rows = [rng.standard_normal(1001), np.arange(1001), -np.arange(1001), np.full(1001, np.nan), np.full(1001, -np.inf)]
    rows += [rng.choice(specials[:count], 1001) for count in (2, 4, 8)]
    rows += [np.where(rng.random(1001) < 0.005, rng.choice(specials, 1001), value) for value in (-2, 2, np.nan)]
    x = np.array(rows, np.float32).astype(dtype)
    keys = np.where(np.isnan(x), np.inf, np.nan_to_num(x.astype(np.float64), posinf=1e9, neginf=-1e9))
    expected = np.argsort(-keys if largest else keys, kind="stable")[:, :7]
    top = jax.jit(lambda x: jaxops.topk(x, 7, 0, largest))
    assert "top_k" in str(jaxpr := top.trace(x.T).jaxpr) and "reduce_max" in str(jaxpr)
    assert_equal(top(x.T)[1].T, expected)
