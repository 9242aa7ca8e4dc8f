"""Under `jaxops.plain()` everything traces to JAX's own primitives, so tools that interpret a jaxpr accept it."""

import contextlib
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import jet, pallas as pl

import jaxops
from benchmarks import plain as by_jnp
from tests.cases import FAMILIES
from tests.helpers import (
    MODELS,
    assert_close,
    assert_equal,
    counting,
    function_of,
    grouped,
    numbered,
    thinned,
    weighted_sum,
)
from tests.ops.core.test_derivatives import OPS, X

MOVES = {
    "roll": lambda ops, x: ops.roll(x, (1, -3), (0, 1)),
    "flattened roll": lambda ops, x: ops.roll(x, 5),
    "stack": lambda ops, x: ops.stack([x, 2 * x], 0),
    "stack last": lambda ops, x: ops.stack([x, 2 * x], -1),
}


def foreign(function, *args):
    """Our primitives and the custom rules in a function's jaxpr, at any depth."""
    return set(re.findall(r"\b(jaxops_\w+|custom_jvp|custom_vjp|custom_lin)", str(jax.make_jaxpr(function)(*args))))


def ours(names):
    return {name for name in names if name.startswith("jaxops")}


def test_the_core_ops_keep_values_and_gradients_without_custom_rules():
    def everything(ops):
        def all_ops(x, shift):
            return [op(ops, x, shift) for op in OPS.values()]

        return lambda x, shift: (all_ops(x, shift), jax.grad(lambda x: weighted_sum(all_ops(x, shift)))(x))

    with jaxops.plain():
        assert foreign(everything(jaxops), X, 3) == set()
        assert_close(jax.jit(everything(jaxops))(X, 3), jax.jit(everything(by_jnp))(X, 3))


@pytest.mark.parametrize("family", thinned(FAMILIES, 7))
def test_no_row_of_the_table_traces_to_a_primitive_of_ours(family):
    rows = [case for case in FAMILIES[family].values() if case.traceable and case.name != "program"]
    with jaxops.plain():
        found = {repr(case): foreign(function_of(case), *case.arrays()) for case in rows}
    assert [row for row, names in found.items() if (names if family == "core" else ours(names))] == []


@pytest.mark.parametrize(
    "path", sorted(p.parent for p in MODELS.glob("*/*/answers.npz")), ids=lambda p: "/".join(p.parts[-2:])
)
def test_no_model_traces_to_a_primitive_of_ours(path):
    model, inputs = jaxops.load(path), numbered(grouped(path / "answers.npz")["0"], "x")
    with jaxops.plain():
        assert ours(foreign(model.apply, model.params, *inputs)) == set()


@pytest.mark.parametrize("first", [False, True])
def test_a_trace_is_never_reused_in_the_other_mode(first):
    function = jax.jit(lambda x: jaxops.stack([jaxops.roll(x, 1), x]))
    for mode in (first, not first, first):
        with jaxops.plain() if mode else contextlib.nullcontext():
            assert bool(foreign(function, X)) != mode
            assert ("gather" in function.lower(X).as_text()) != mode


@pytest.mark.parametrize("name", MOVES)
def test_jet(name):
    def series(ops):
        return jet.jet(lambda x: jnp.sin(MOVES[name](ops, x)), (jnp.asarray(X),), ((X, 2 * X),))

    with jaxops.plain():
        assert_close(series(jaxops), series(by_jnp))


@pytest.mark.parametrize("name", MOVES)
def test_sparsify(name):
    sparse = pytest.importorskip("jax.experimental.sparse", reason="it needs SciPy")
    x = np.where(X > 0, X, 0)
    with jaxops.plain():
        result = sparse.sparsify(lambda x: MOVES[name](jaxops, x))(sparse.BCOO.fromdense(x))
    assert_equal(result.todense(), MOVES[name](np, x))


@pytest.mark.parametrize("name", ["roll", "stack"])
def test_a_pallas_kernel_runs_and_lowers_for_tpu(name):
    def kernel(source, destination):
        destination[...] = MOVES[name](jaxops, source[...])

    x = counting(8, 128)
    expected = MOVES[name](np, x)
    result = jax.ShapeDtypeStruct(expected.shape, x.dtype)
    with jaxops.plain():
        assert_equal(pl.pallas_call(kernel, result, interpret=True)(x), expected)
        lowered = jax.jit(pl.pallas_call(kernel, result)).trace(x).lower(lowering_platforms=("tpu",))
    assert "tpu_custom_call" in lowered.as_text()
