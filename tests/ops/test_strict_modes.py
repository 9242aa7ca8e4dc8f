"""Every public function works under JAX's strict dtype promotion, and makes no NaN on the way from good input."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops
from tests.cases import CASES
from tests.helpers import MODELS, assert_close, function_of, grouped, numbered, thinned
from tests.ops import jittable_calls
from tests.ops.jittable_calls import ROWS, assert_agree, each, expected, values_and_gradients


@each([*(case for rows in ROWS.values() for case in rows), *(c for c in CASES if c.description and c.traceable)], 50)
def test_every_row_traces_under_strict_promotion(case):
    """The gradient is taken of a jitted call, so that custom rules run in the user's mode."""
    for dtype in (np.float32, jnp.bfloat16)[: 1 + case.half]:
        arrays = [x.astype(dtype) if x.dtype == np.float32 else x for x in case.arrays()]
        function = jax.jit(function_of(case))
        with jax.numpy_dtype_promotion("strict"):
            strict = jax.eval_shape(lambda xs, function=function: values_and_gradients(case, xs, function)[0], arrays)
        assert strict == jax.eval_shape(function, *arrays)


def at_edges(rows):
    """A row with chosen values, such as a kink or a padded label, if they are finite."""
    chosen = (case for case in rows if any(spec.values for spec in case.specs))
    return next((case for case in chosen if all(np.isfinite(x).all() for x in case.arrays())), rows[0])


@each(jittable_calls.one_of_each(at_edges), 40)
def test_an_eager_call_passes_strict_promotion_and_debug_nans(case):
    """Eagerly, `debug_nans` sees each step."""
    wanted = expected(case, jitted=False)
    has_nan = any(not np.isfinite(x).all() for x in jax.tree.leaves((case.arrays(), wanted)))
    with jax.numpy_dtype_promotion("strict"), jax.debug_nans(not has_nan):
        found = values_and_gradients(case, case.arrays())
    assert_agree(case, found, wanted)


_IGNORING = np.array([0, 2, -100, 1])


@pytest.mark.parametrize(
    "loss",
    [
        lambda x: jaxops.nn.cross_entropy(x, _IGNORING),
        lambda x: jaxops.nn.cross_entropy(x, _IGNORING, np.ones(3, "float32"), use_softmax=False),
        lambda x: jaxops.nn.nll_loss(x, _IGNORING),
        lambda x: jaxops.nn.softmax_with_cross_entropy(x, _IGNORING[:, None]).sum(),
    ],
)
def test_an_ignored_label_makes_no_nan(loss):
    with jax.debug_nans():
        gradient = np.asarray(jax.grad(loss)(jnp.full((4, 3), 0.25)))
    assert gradient.any(1).tolist() == [True, True, False, True]


@pytest.mark.parametrize("name", thinned(["convnet", "transformer", "warping", "assorted", "branching"], 5))
def test_a_model_passes_both(name):
    model, recorded = jaxops.load(MODELS / name / "pir"), grouped(MODELS / name / "pir" / "answers.npz")["0"]
    inputs = numbered(recorded, "x")
    with jax.numpy_dtype_promotion("strict"), jax.debug_nans():
        assert_close(jax.tree.leaves(model(*inputs)), numbered(recorded, "y"), 1e-4)
        assert_close(jax.tree.leaves(model.predictor()(*inputs)), numbered(recorded, "y"), 1e-4)
        outputs, pull_back = jax.vjp(lambda params: jax.tree.leaves(model.apply(params, *inputs))[0], model.params)
        assert pull_back(outputs)[0].keys() == model.params.keys()
