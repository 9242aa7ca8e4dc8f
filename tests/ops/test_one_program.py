"""A call that runs as one cached program gives what the function's own steps give, and compiles once."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops
from jaxops._base import one_program
from tests.helpers import function_of
from tests.ops.jittable_calls import ROWS, assert_agree, each, expected


@each([rows[-1] for rows in ROWS.values()], 20)
def test_a_function_with_one_of_the_traits_reads_no_value(case):
    """Only JAX's arrays take the cached program. `test_strict_modes.py` gives NumPy's, for the function's own steps."""
    found, (wanted, _) = function_of(case)(*map(jnp.asarray, case.arrays())), expected(case, jitted=False)
    assert_agree(case, (found, {}), (wanted, {}))


@pytest.mark.parametrize(
    "call",
    [
        jaxops.multiply,
        jaxops.maximum,
        jaxops.clip,
        jaxops.scale,
        jaxops.nn.leaky_relu,
        lambda x, n: jaxops.add(x, int(n)),
    ],
)
def test_a_loop_over_numbers_compiles_once(call, caplog):
    x = jnp.ones((3, 11))
    call(x, 1.5)
    with jax.log_compiles():
        results = [call(x, n + 2.5) for n in range(3)]
    assert not caplog.records and all(y.shape == x.shape for y in results)


def test_settings_that_python_calls_equal_stay_apart():
    x = jnp.ones((2, 3))
    assert jaxops.sum(x, 1, None, True).shape == (2, 1)
    with pytest.raises(TypeError, match="keepdim"):
        jaxops.sum(x, 1, None, 1)


def test_integers_are_still_checked():
    with pytest.raises(ValueError, match="x64"):
        jaxops.sum(jnp.full(3, 2**30))
    with pytest.raises(ValueError, match="x64"):
        jaxops.sum(jnp.full(3, 2.0**30), dtype="int64")


def test_a_second_call_does_not_run_the_function_and_adds_no_call_to_a_program():
    calls = []

    def general(x):
        calls.append(x)
        return jax.lax.exp(x)

    exp = one_program.as_one_program(jaxops.exp.__wrapped__, general)
    program = jax.jit(lambda x: exp(exp(x))).lower(np.ones(3, np.float32)).as_text()
    assert len(calls) == 1 and program.count("stablehlo.exponential") == 2 and "call" not in program
