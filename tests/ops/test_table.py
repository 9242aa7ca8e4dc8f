"""Every row of the case table, through every transformation. Select a family with `-k "family:math"`."""

from collections import defaultdict

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads

from jaxops._registry import call, host
from jaxops._registry.records import RECORDS
from jaxops.errors import InputError
from tests.cases import CASES, FAMILIES, INVALID_CALLS
from tests.cases.table import Batch
from tests.helpers import (
    answer,
    assert_close,
    compared_outputs,
    function_of,
    gradients_of,
    numbered,
    of_floats,
    quick_jit,
    thinned,
    weighted_sum,
)

CALLS = [case for case in CASES if case.name != "program"]
TRACEABLE = [case for case in CALLS if case.traceable]
CASES_OF = defaultdict(list)
for _case in TRACEABLE:
    CASES_OF[_case.name].append(_case)
FAMILY_OF = {key: family for family, cases in FAMILIES.items() for key in cases}


def every(cases, step=1, whole_core=False):
    """The quick suite runs one in `step`, and one case of each op of the core, or all of them."""
    core = {case.key if whole_core else case.name: case for case in cases if is_core(case)}.values()
    rows = thinned(cases, step, lambda case: case in core or not case.traceable)
    # The sign of a singular vector or an eigenvector is the library's choice, and the answers have LAPACK's.
    rows = [pytest.param(case, marks=[*marks, *[pytest.mark.cpu] * has_vectors(case)]) for (case,), marks, _ in rows]
    return pytest.mark.parametrize("case", rows, ids=lambda case: f"family:{FAMILY_OF[case.key]}-{case!r}"[:130])


def has_vectors(case):
    return case.name.endswith((".svd", ".eig", ".eigh", ".eigvalsh"))


def is_core(case):
    return FAMILY_OF[case.key] == "core"


def sampled(cases):
    """Every case of the core, and one of each other op: compiling is what the suite spends its time on."""
    return list({case.key if is_core(case) else case.name: case for case in cases}.values())


def paddle_outputs(case):
    return numbered(answer(case), "y")


def tolerance(case):
    return 0 if is_core(case) else case.tolerance


def assert_paddles(case, outputs):
    expected = paddle_outputs(case)
    assert all(isinstance(y, jax.Array) for y in outputs)
    assert [y.dtype for y in outputs] == [jax.dtypes.canonicalize_dtype(y.dtype) for y in expected]
    assert_close(outputs, expected, tolerance(case))


def assert_paddles_gradients(case, gradients):
    for name, expected in answer(case).items():
        if name[0] == "g":
            assert_close(gradients[name], expected, 5 * tolerance(case))


def is_differentiable(case):
    return any(name[0] == "g" for name in answer(case))


def with_gradients(case, arrays):
    """The outputs, and the gradients by the recorder's names."""
    gradients = {}
    if is_differentiable(case):
        partial, positions = of_floats(case, arrays)
        found = jax.grad(lambda xs: weighted_sum(partial(*xs)))([arrays[n] for n in positions])
        gradients = {f"g{n}": gradient.conj() for n, gradient in zip(positions, found)}
    return function_of(case)(*arrays), gradients


@pytest.mark.quick
@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.cpu] * has_vectors(CASES_OF[name][0])) for name in CASES_OF]
)
def test_every_name_gives_paddles_values_and_gradients(name):
    """One program holds all the cases of a name, as compiling is the cost."""
    cases = CASES_OF[name]
    together = quick_jit(lambda inputs: [with_gradients(case, arrays) for case, arrays in zip(cases, inputs)])
    for case, (outputs, gradients) in zip(cases, together([case.arrays() for case in cases])):
        assert_paddles(case, outputs)
        assert_paddles_gradients(case, gradients)


@every(TRACEABLE, 60, whole_core=True)
def test_values_gradients_and_vmap_match_paddle_under_jit(case):
    function, axes = function_of(case), [-1 if spec.has_gradient else None for spec in case.specs]

    @jax.jit
    def together(*arrays):
        mapped = None
        if any(axes):
            mapped = jax.vmap(function, axes)(*(jnp.stack([x / 2, x], a) if a else x for x, a in zip(arrays, axes)))
        return *with_gradients(case, arrays), mapped

    outputs, gradients, mapped = together(*case.arrays())
    assert_paddles(case, outputs)
    assert_paddles_gradients(case, gradients)
    if mapped:
        assert_close([np.asarray(y)[1] for y in mapped], paddle_outputs(case), tolerance(case))


@every([case for case in CALLS if not case.traceable or (is_core(case) and not case.description)], 24)
def test_values_match_paddle_eagerly(case):
    """`test_strict_modes.py` does so for each other function."""
    assert_paddles(case, function_of(case)(*case.arrays()))
    if not case.traceable and is_differentiable(case):
        assert_paddles_gradients(case, gradients_of(case))


@pytest.mark.parametrize("family", FAMILIES, ids="family:{}".format)
def test_the_numpy_impls_match_paddle(family):
    """Where they answer. `tests/traits` checks that each does somewhere."""
    for case in (case for case in FAMILIES[family].values() if case.description):
        record, ((inputs, attrs), _) = RECORDS[case.description], case.filled(case.arrays())
        results = host.run_numpy_impl(record, *call.arguments(record, *call.validated(record, inputs, attrs, None)))
        if results is not None:
            outputs = jax.tree.leaves([results[slot] for slot in compared_outputs(case.description)])
            assert [y.dtype for y in outputs] == [y.dtype for y in paddle_outputs(case)], case
            assert_close(outputs, paddle_outputs(case), case.tolerance)


@every(sampled(case for case in TRACEABLE if case.smooth and any(spec.has_gradient for spec in case.specs)), 12)
def test_forward_mode_works_and_custom_rules_match_finite_differences(case):
    """JAX's own rules need no such check, and every gradient is compared with Paddle's above."""
    with jax.enable_x64():
        arrays = [x.astype(np.result_type(x, np.float64)) if x.dtype.kind in "fc" else x for x in case.arrays()]
        function, positions = of_floats(case, arrays)
        floats = [arrays[n] for n in positions]
        traced = jax.jit(function).trace(*floats)
        if is_differentiable(case) and "custom_" in str(traced.jaxpr):
            depth = {"order": 2} if is_core(case) else {"order": 1, "modes": ["fwd"]}
            check_grads(jax.jit(function), floats, eps=1e-6, atol=1e-5, rtol=1e-5, **depth)
        else:
            outputs, tangents = jax.eval_shape(lambda *xs: jax.jvp(function, xs, xs), *floats)
            assert [t.shape for t in tangents] == [y.shape for y in outputs]


@every(sampled(case for case in TRACEABLE if any(isinstance(n, Batch) for spec in case.specs for n in spec.shape)), 12)
def test_exports_with_a_symbolic_batch_and_runs_at_another(case):
    (batch,) = jax.export.symbolic_shape("batch")
    specs = [
        jax.ShapeDtypeStruct([batch if isinstance(n, Batch) else n for n in spec.shape], jnp.asarray(x).dtype)
        for spec, x in zip(case.specs, case.arrays())
    ]
    function = jax.jit(function_of(case))
    exported = jax.export.export(function, platforms=("cpu", "cuda", "tpu"))(*specs)
    other = case.arrays(batch=3)
    outputs, at_other, expected = jax.jit(lambda x, y: (exported.call(*x), exported.call(*y), function(*y)))(
        case.arrays(), other
    )
    assert_close(outputs, paddle_outputs(case), tolerance(case))
    assert_close(at_other, expected, tolerance(case))


@every(sampled(case for case in TRACEABLE if case.half), 2)
def test_bfloat16_stays_bfloat16(case):
    arrays = [x.astype(jnp.bfloat16) if x.dtype == np.float32 else x for x in case.arrays()]
    outputs = jax.eval_shape(function_of(case), *arrays)
    assert [y.shape for y in outputs] == [y.shape for y in paddle_outputs(case)]
    if any(x.dtype == jnp.bfloat16 for x in arrays) and paddle_outputs(case)[0].dtype == np.float32:
        assert outputs[0].dtype == jnp.bfloat16


@pytest.mark.parametrize(("case", "error", "words"), INVALID_CALLS, ids=[repr(row[0])[:120] for row in INVALID_CALLS])
def test_bad_input_is_rejected_eagerly_and_under_jit(case, error, words):
    for function in (function_of(case), jax.jit(function_of(case)))[: 1 + case.traceable]:
        with pytest.raises(error) as raised:
            function(*case.arrays())
        assert isinstance(raised.value, InputError)
        for word in (case.name.rpartition(".")[2], *words):
            assert word in str(raised.value)
