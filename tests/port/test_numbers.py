"""Ported code gives the outputs and the gradient that the original gave in Paddle 2.6.2 and 3.3.1."""

import functools

import jax
import jax.numpy as jnp
import pytest

from jaxops._port.source import port
from tests.helpers import ROOT, assert_close, numbered, recorded, thinned, weighted_sum
from tests.port.inputs import INPUTS, examples, names_for
from tests.tools.check_port import faults

SOURCE = (ROOT / "tests/tools/oracle/paddle_code.py").read_bytes()
RECORDINGS = recorded("ported_paddle2"), recorded("ported_paddle3")
NAMES = sorted({name for recording in RECORDINGS for name in recording})


@functools.cache
def ported():
    data, names = port(SOURCE, "paddle_code.py").data, {}
    exec(compile(data, "ported.py", "exec"), names)
    return data, examples(names)


def test_no_paddle_is_left_and_each_example_is_recorded():
    data, functions = ported()
    assert b"import paddle" not in data and b"from paddle" not in data
    assert list(faults(SOURCE, data, "paddle_code.py")) == []
    assert sorted(functions) == NAMES


@pytest.mark.parametrize("name", thinned(NAMES, 6))
def test_a_ported_function_gives_paddles_numbers(name):
    function = ported()[1][name]
    inputs = [jnp.asarray(INPUTS[parameter]) for parameter in names_for(function)]
    with jax.numpy_rank_promotion("allow"):
        outputs = jax.tree.leaves(function(*inputs))
        gradient = jax.grad(lambda *given: weighted_sum(jax.tree.map(jnp.asarray, function(*given))))(*inputs)
    for answer in (recording[name] for recording in RECORDINGS if name in recording):
        assert [jnp.asarray(y).dtype.kind for y in outputs] == [y.dtype.kind for y in numbered(answer, "y")]
        assert_close(outputs, numbered(answer, "y"))
        assert_close(gradient, answer["g"], 1e-4)
