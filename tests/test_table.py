"""Every row of the case table, through every transformation."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads

from tests.cases import CASES, REFUSALS, core
from tests.cases.table import Batch
from tests.helpers import assert_close, function_of, gradients_of, numbered, of_floats, recorded


def every(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: repr(case)[:120])


def paddle_outputs(case):
    return numbered(recorded("cases")[case.key], "y")


def tolerance(case):
    return 0 if case in core.CASES else 1e-5


DIFFERENTIABLE = [case for case in CASES if any(name[0] == "g" for name in recorded("cases")[case.key])]


@every(CASES)
def test_values_match_paddle_eagerly_and_under_jit(case):
    expected = paddle_outputs(case)
    for function in (function_of(case), jax.jit(function_of(case))):
        outputs = function(*case.arrays())
        assert all(isinstance(y, jax.Array) for y in outputs)
        assert [y.dtype for y in outputs] == [jax.dtypes.canonicalize_dtype(y.dtype) for y in expected]
        assert_close(outputs, expected, tolerance(case))


@every(DIFFERENTIABLE)
def test_gradients_match_paddle(case):
    gradients = gradients_of(case)
    for name, expected in recorded("cases")[case.key].items():
        if name[0] == "g":
            assert_close(gradients[name], expected, 5 * tolerance(case))


@every([case for case in DIFFERENTIABLE if case.smooth])
def test_derivatives_match_finite_differences(case):
    with jax.enable_x64():
        arrays = [x.astype(np.result_type(x, np.float64)) if x.dtype.kind in "fc" else x for x in case.arrays()]
        function, positions = of_floats(case, arrays)
        depth = {"order": 2} if case in core.CASES else {"order": 1, "modes": ["fwd"]}
        check_grads(jax.jit(function), [arrays[n] for n in positions], eps=1e-6, atol=1e-5, rtol=1e-5, **depth)


@every([case for case in CASES if any(spec.has_gradient for spec in case.specs)])
def test_vmap_maps_each_example(case):
    arrays, function = case.arrays(), function_of(case)
    axes = [-1 if spec.has_gradient else None for spec in case.specs]
    batched = [x if axis is None else np.stack([x / 2, x], -1) for x, axis in zip(arrays, axes)]
    outputs = jax.jit(jax.vmap(function, axes))(*batched)
    assert_close([y[1] for y in outputs], paddle_outputs(case), tolerance(case))


@every([case for case in CASES if any(isinstance(n, Batch) for spec in case.specs for n in spec.shape)])
def test_exports_with_a_symbolic_batch(case):
    (batch,) = jax.export.symbolic_shape("batch")
    specs = [
        jax.ShapeDtypeStruct([batch if isinstance(n, Batch) else n for n in spec.shape], jnp.asarray(x).dtype)
        for spec, x in zip(case.specs, case.arrays())
    ]
    function = jax.jit(function_of(case))
    exported = jax.export.export(function, platforms=("cpu", "cuda", "tpu"))(*specs)
    assert_close(exported.call(*case.arrays()), paddle_outputs(case), tolerance(case))


@every([case for case in CASES if {y.dtype.name for y in paddle_outputs(case)} == {"float32"}])
def test_bfloat16_stays_bfloat16(case):
    arrays = [x.astype(jnp.bfloat16) if x.dtype == np.float32 else x for x in case.arrays()]
    wanted = jnp.bfloat16 if any(x.dtype == jnp.bfloat16 for x in arrays) else jnp.float32
    assert {y.dtype for y in jax.eval_shape(function_of(case), *arrays)} == {np.dtype(wanted)}


@pytest.mark.parametrize(("case", "error", "words"), REFUSALS, ids=[repr(row[0])[:120] for row in REFUSALS])
def test_bad_input_is_refused_eagerly_and_under_jit(case, error, words):
    for function in (function_of(case), jax.jit(function_of(case))):
        with pytest.raises(error) as raised:
            function(*case.arrays())
        for word in (case.name.rpartition(".")[2], *words):
            assert word in str(raised.value)
