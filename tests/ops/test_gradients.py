"""Every public function of floats has its gradient checked: by Paddle's in `test_table`, or else here."""

import collections
import dataclasses
import inspect
import operator

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads

import jaxops
from tests.cases import CASES, EDGE_CASES
from tests.cases.table import array, call, exactly, int_array
from tests.helpers import answer, thinned
from tests.tools import replaying

# Their floating results are cut off from their inputs on purpose, as in Paddle.
STOPPED = {"detach", "to_tensor", "nextafter", "unique", "unique_consecutive", "histogram", "histogramdd"}
STOPPED |= {"standard_gamma", "top_p_sampling", "viterbi_decode"}
STOPPED |= {f"vision.{name}" for name in ("multiclass_nms", "matrix_nms", "generate_proposals")}
STOPPED |= {f"vision.{name}" for name in ("box_coder", "yolo_box", "distribute_fpn_proposals")}
FIRST_RESULT_ONLY = {"nn.rms_norm"}

_pivots, _positive = exactly([2, 3, 3], "int32"), array(3, low=0.5)
# Inputs and arguments for which Paddle has no gradient or a wrong one, and functions whose rows have no floats.
MORE = [
    call("to_tensor", array(2)),
    call("unique", array(4)).eagerly(),
    call("unique_consecutive", array(4)).eagerly(),
    call("nn.gather_tree", array(2, 1, 2), int_array(2, 1, 2, low=0, high=2)),
    call("nn.sequence_mask", array(2, low=0), 3, "float32"),
    call("linalg.eigvals", exactly([[0.3, -2, 0.5], [1.5, 0.2, 1], [0.1, 0.7, 3]])),
    call("histogram", array(4), 2, weight=array(4)),
    call("logspace", array(1), array(1), 3, array(1, low=0.5)),
    call("full_like", array(2), array(1)),
    call("gammainc", _positive, _positive),
    call("gammaincc", _positive, _positive),
    call("digamma", exactly([-20.3, -9.4])),
    call("lerp", array(3), array(3), array(3)),
    call("scale", array(3), array(1)),
    call("masked_fill", array(3), exactly([1, 0, 1], "bool"), array()),
    call("diagonal_scatter", array(2, 2), array(2)),
    call("linalg.det", exactly([[1, 2], [2, 4]])),
    call("linalg.slogdet", array(3, 3, dtype="complex64")),
    call("linalg.householder_product", array(2, 4, 3, dtype="complex64"), array(2, 2, dtype="complex64")),
    call("linalg.cholesky_solve", array(3, 2), array(3, 3, low=0.5), True),
    call("linalg.lu_solve", array(3, 2), array(3, 3, low=0.5), _pivots, "T"),
    call("linalg.qr", array(4, 3), "r"),
]

ROWS = collections.defaultdict(list)
for _row in (*CASES, *(row for rows in EDGE_CASES.values() for row in rows), *MORE):
    ROWS[_row.name].append(_row)


def floats_of(case, arrays):
    """The call as a function from floating inputs to floating outputs, and those inputs. Constants count if all are."""
    floating = [n for n, x in enumerate(arrays) if x.dtype.kind in "fc" and x.size]
    positions = [n for n in floating if case.specs[n].differentiate] or floating

    def function(*floats):
        given = dict(zip(positions, floats))
        outputs = replaying.replayed(case.name, *case.filled(given.get(n, x) for n, x in enumerate(arrays)))
        outputs = outputs[:1] if case.name in FIRST_RESULT_ONLY else outputs
        return [y for y in outputs if isinstance(y, jax.Array) and jnp.issubdtype(y.dtype, jnp.inexact)]

    return function, [arrays[n] for n in positions]


def is_of_floats(case):
    function, floats = floats_of(case, case.arrays())
    if not floats or case.name == "tolist":  # it gives Python's floats
        return False
    return bool(jax.eval_shape(function, *floats) if case.traceable else function(*floats))


def is_smooth(case):
    return case.smooth and all(x.size and np.isfinite(x).all() for x in case.arrays())


def takes_floats(case):
    """Whether a row of integers gives floats when its first input holds floats instead."""
    if not case.specs or np.dtype(case.specs[0].dtype).kind not in "iu":
        return False
    args, kwargs = case.filled([dataclasses.replace(case.specs[0], dtype="float32"), *case.specs[1:]])
    try:
        return is_of_floats(dataclasses.replace(case, args=args, kwargs=kwargs))
    except TypeError:  # it takes only integers
        return False


def without_paddles_gradient():
    """A function that has two names needs a gradient under one."""
    names = {case.name for case in CASES if not case.description and any(key[0] == "g" for key in answer(case))}
    recorded = {operator.attrgetter(name)(jaxops) for name in names}
    return [name for name in replaying.public_functions() if operator.attrgetter(name)(jaxops) not in recorded]


def check(case):
    with jax.enable_x64():
        arrays = [x.astype(np.result_type(x, np.float64)) if x.dtype.kind in "fc" else x for x in case.arrays()]
        function, floats = floats_of(case, arrays)
        function = jax.jit(function) if case.traceable else function
        if case.name in STOPPED:
            assert not any(np.any(tangent) for tangent in jax.jvp(function, floats, floats)[1])
        else:
            is_narrow = any(jnp.finfo(y.dtype).bits < 64 for y in function(*floats))
            step, tolerance = (1e-3, 1e-2) if is_narrow else (1e-6, 1e-5)
            check_grads(function, floats, 1, ["rev"], tolerance, tolerance, step)


@pytest.mark.parametrize("name", thinned(without_paddles_gradient(), 8))
def test_without_paddles_gradient_a_function_of_floats_meets_finite_differences(name):
    signature = inspect.signature(operator.attrgetter(name)(jaxops))
    assert ROWS[name] or "Array" not in str(signature), "it needs a row"
    if rows := [case for case in ROWS[name] if is_of_floats(case)]:
        smooth = [case for case in rows if is_smooth(case) or name in STOPPED]
        assert smooth, "it needs a row of finite floats, away from any kink"
        check(smooth[-1])
    else:
        assert not any(map(takes_floats, ROWS[name])), "it needs a row of floats"


@pytest.mark.parametrize(
    "case", thinned([row for row in MORE if row.name not in without_paddles_gradient()], 3), ids=repr
)
def test_gradients_that_paddle_lacks_meet_finite_differences(case):
    check(case)


@pytest.mark.parametrize("dtype", thinned(["float64", "complex128"], 2))
def test_complex_vectors_have_a_gradient_that_no_phase_changes(dtype):
    def invariants(x):
        u, _, vh = jaxops.linalg.svd(x[:, :2], full_matrices=True)
        return abs(jaxops.linalg.eig(x)[1]) ** 2, u[:, :2] @ vh

    with jax.enable_x64():
        x = np.array([[0.3, -2, 0.5], [1.5, 0.2, 1], [0.1, 0.7, 3]], dtype)
        x += 0 if dtype == "float64" else 0.4j * np.cos(np.arange(9)).reshape(3, 3)
        assert np.iscomplex(np.linalg.eigvals(x)).any()
        check_grads(jax.jit(invariants), [x], 1, ["rev"], 1e-5, 1e-5, 1e-6)
