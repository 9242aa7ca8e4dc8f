"""Detection: what the case table cannot hold, and the padded forms."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import checkify

import jaxops
from jaxops import registry, vision
from jaxops._base.plain import plain
from jaxops._base.traits import SizedByValues
from jaxops._kernels.workarounds import exact_quotient
from jaxops._registry import call
from jaxops._registry.records import RECORDS
from tests.cases import FAMILIES, dice
from tests.cases.vision import paddle_2
from tests.helpers import answer, assert_close, assert_equal, function_of, gradients_of, numbered, recorded, thinned


def every(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: case.key)


def pads(case):
    sized = case.description and RECORDS[case.description].trait(SizedByValues)
    return bool(sized and sized.padded)


def paddles(case):
    return numbered(recorded("vision_paddle_2")[case.key] if case in paddle_2.ONLY_HERE else answer(case), "y")


def assert_padded(outputs, expected):
    for ours, theirs in zip(outputs, expected, strict=True):
        assert ours.dtype == jax.dtypes.canonicalize_dtype(theirs.dtype)
        assert_close(ours[: len(theirs)], theirs)
        assert (np.asarray(ours[len(theirs) :]) == -1).all()


@every(paddle_2.DESCRIPTIONS)
def test_descriptions_match_paddle_2(case):
    outputs, expected = function_of(case)(*case.arrays()), numbered(recorded("vision_paddle_2")[case.key], "y")
    assert [y.dtype for y in outputs] == [jax.dtypes.canonicalize_dtype(y.dtype) for y in expected]
    assert_close(outputs, expected)


@every(thinned([case for case in (*FAMILIES["vision"].values(), *paddle_2.ONLY_HERE[2:]) if pads(case)], 2))
def test_the_padded_form_starts_with_paddles_rows(case):
    record, expected = RECORDS[case.description], paddles(case)

    def padded(*arrays):
        (inputs, attrs), _ = case.filled(arrays)
        arguments = call.arguments(record, *call.validated(record, inputs, attrs, None))
        return record.trait(SizedByValues).padded(**call.by_parameter(record, *arguments))

    *outputs, count = jax.jit(padded)(*case.arrays())
    assert count == len(expected[0])
    assert_padded(outputs, expected)


@every(
    [dice.draw(name, 0) for name in ("multiclass_nms", "matrix_nms", "generate_proposals")]
    + [dice.draw("nms", n) for n in (0, 1)]
)
def test_functions_pad_under_jit_and_vmap(case):
    arrays = [np.stack([x[::-1], x]) for x in case.arrays()]
    assert_padded([y[1] for y in jax.jit(jax.vmap(function_of(case)))(*arrays)], paddles(case))


def scattered(rng, *shape):
    corners = rng.uniform(0, 60, (*shape, 2))
    return np.concatenate([corners, corners + rng.uniform(0, 30, (*shape, 2))], -1).round().astype("float32")


DETECTORS = {
    "greedy": lambda *xs: vision.multiclass_nms(*xs, 0.2, 300, 150, 0.8, False, 0.95, 1, return_index=True),
    "unlimited": lambda *xs: vision.multiclass_nms(*xs, 0.2, -1, -1, 0.1, return_index=True),
    "matrix": lambda *xs: vision.matrix_nms(*xs, 0.1, 0.3, 300, 150, True, return_index=True),
}


@pytest.mark.parametrize("detect", DETECTORS.values(), ids=DETECTORS)
def test_an_export_with_open_sizes_agrees_with_the_exact_form(detect):
    batch, count = jax.export.symbolic_shape("batch, count")
    specs = (jax.ShapeDtypeStruct(shape, "float32") for shape in ((batch, count, 4), (batch, 3, count)))
    exported = jax.export.export(jax.jit(detect), platforms=("cpu", "cuda", "tpu"))(*specs)
    rng = np.random.default_rng(0)
    boxes, scores = scattered(rng, 3, 1500), rng.random((3, 3, 1500), "float32")
    scores[1] = 0
    exact = detect(boxes, scores)
    assert exact[1][1] == 0 < exact[1][2]
    assert_padded(exported.call(boxes, scores), exact)


def test_padding_reaches_the_most_that_the_attributes_allow():
    shapes = jax.ShapeDtypeStruct((2, 50, 4), "float32"), jax.ShapeDtypeStruct((2, 3, 50), "float32")
    for top_k, keep, background, most in [(10, 7, -1, 7), (10, -1, 0, 20), (-1, -1, 3, 150), (0, 7, -1, 0)]:
        options = {"nms_top_k": top_k, "keep_top_k": keep, "background_label": background}
        out = jax.eval_shape(lambda *xs, options=options: vision.multiclass_nms(*xs, 0.1, **options)[0], *shapes)
        assert out.shape == (2 * most, 6)


def test_no_boxes_at_all():
    for detect in (*DETECTORS.values(), jax.jit(DETECTORS["greedy"])):
        rows, counts, _ = detect(np.zeros((2, 0, 4), "float32"), np.zeros((2, 3, 0), "float32"))
        assert rows.shape == (0, 6) and counts.tolist() == [0, 0]
    none = np.zeros((0, 4), "float32")
    assert vision.nms(none).shape == (0,)
    levels, places, counts = vision.distribute_fpn_proposals(none, 2, 3, 2, 8, rois_num=np.array([0]))
    assert [x.shape for x in (*levels, places)] == [(0, 4), (0, 4), (0, 1)] and np.ravel(counts).tolist() == [0, 0]


def test_what_has_no_padded_form_says_so_under_jit():
    with pytest.raises(TypeError, match="distribute_fpn_proposals: `fpn_rois` must be known"):
        jax.jit(lambda rois: vision.distribute_fpn_proposals(rois, 2, 5, 4, 224))(jnp.ones((3, 4)))


@pytest.mark.parametrize("name", ["roi_align", "roi_pool", "psroi_pool"])
def test_rows_beyond_the_counts_give_zeros_and_no_index_strays(name):
    rng = np.random.default_rng(0)
    x, rois = rng.random((2, 4, 50, 70), "float32"), scattered(rng, 5)
    pool = jax.jit(checkify.checkify(lambda *xs: getattr(vision, name)(*xs, 2), checkify.index_checks))
    for counts in ([2, 1], [0, 0]):
        error, out = pool(x, rois, np.array(counts))
        error.throw()
        assert_close(out[: sum(counts)], getattr(vision, name)(x, rois[: sum(counts)], np.array(counts), 2))
        assert not out[sum(counts) :].any()


def test_roi_align_is_the_same_in_plain_primitives():
    rng = np.random.default_rng(0)
    x, rois = rng.random((2, 3, 20, 30), "float32"), scattered(rng, 9) - 9

    def loss(x):
        return jnp.sin(3 * vision.roi_align(x, rois, np.array([3, 5]), (2, 3), 0.5)).sum()

    expected = jax.jit(jax.value_and_grad(loss))(x)
    with plain():
        traced = jax.jit(jax.value_and_grad(loss)).trace(x)
        assert "custom_" not in str(traced.jaxpr)
        assert_close(traced.lower().compile()(x), expected)


@every(thinned([case for case in FAMILIES["vision"].values() if "roi_" in case.name and not case.description], 4))
def test_constant_boxes_are_pooled_as_paddle_does(case):
    x, *boxes = case.arrays()
    assert_close(jax.jit(lambda x: function_of(case)(x, *boxes))(x), numbered(answer(case), "y"), case.tolerance)


def test_a_constant_box_keeps_its_sample_on_the_images_edge():
    case = FAMILIES["vision"]["vision.roi_align-fc9560eb"]
    assert_close(gradients_of(case)["g0"], answer(case)["g0"], 1e-4)


@pytest.mark.parametrize("divisor", [7, 41])
def test_a_quotient_of_constants_is_exact(divisor):
    whole = np.arange(300, dtype="float32")
    assert_equal(jax.jit(lambda: exact_quotient(jnp.asarray(whole * divisor) * 2, divisor))(), whole * 2)


def test_a_truncated_quotient_is_exact():
    whole = np.arange(300, dtype="float32")
    assert_equal(jax.jit(lambda x: jaxops.divide(x, 41.0, rounding_mode="trunc"))(whole * 41), whole)


def test_a_remainders_gradient_counts_whole_multiples():
    whole, y = np.arange(-300, 300, dtype="float32"), np.full(600, 41, "float32")
    gradient = jax.jit(jax.grad(lambda x, y: jaxops.remainder(x, y).sum(), (0, 1)))
    assert_equal(gradient(whole * y, y), (np.ones_like(y), 0 - whole))
    assert gradient(whole[300:] * 41, y[0])[1] == -whole[300:].sum()


def test_roi_align_of_empty_huge_and_undefined_boxes():
    x = np.ones((1, 1, 4, 4), "float32")
    x[..., 3, 3] = np.nan
    rois = np.array(
        [[0, 0, 2, 2], [1, 1, 1, 3], [np.nan, 0, 1, 1], [0, 0, np.inf, 1], [-1e30, -1e30, -9, -9]], "float32"
    )
    assert_equal(registry.run("roi_align", {"X": x, "ROIs": rois}, {"aligned": True})["Out"].ravel(), np.eye(5)[0])
