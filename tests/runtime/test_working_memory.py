"""A predictor keeps a large program's temporaries in buffers of its own."""

import concurrent.futures

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops
from jaxops._base.cores import CORES
from jaxops._runtime.predictor import temporaries, working_memory
from jaxops._runtime.predictor.working_memory import CpuProgram, WorkingMemory
from tests.helpers import MODELS, assert_close, grouped, numbered

pytestmark = pytest.mark.cpu


@jax.jit
def residual_layers(arguments):
    x, weight = arguments
    kept = [x @ weight]
    for _ in range(3):
        kept.append(jnp.tanh(kept[-1] @ weight))
    return [(sum(kept) @ weight)[:3]]


def test_spare_outputs_take_most_of_a_large_programs_temporaries():
    arguments = [jax.ShapeDtypeStruct(shape, np.float32) for shape in ((2**18, 16), (16, 16))]
    sizes = temporaries.spare_sizes(residual_layers.trace(arguments).jaxpr.jaxpr)
    spares = [jax.ShapeDtypeStruct((size,), np.uint8) for size in sizes]
    with_spares = CpuProgram(residual_layers, WorkingMemory())._jitted.lower(arguments, spares)
    before, after = (
        each.compile().memory_analysis().temp_size_in_bytes for each in (residual_layers.lower(arguments), with_spares)
    )
    assert after < 32 << 20 < before and sum(sizes) < 2 * before


def test_threads_that_share_a_predictor_get_their_own_results(monkeypatch):
    monkeypatch.setattr(working_memory, "spare_sizes", lambda jaxpr: (2**20, 2**16))
    folder = MODELS / "convnet" / "pir"
    answers = grouped(folder / "answers.npz")["0"]
    run, (x,) = jaxops.load(folder).predictor(), numbered(answers, "x")
    expected = [run(x * n) for n in range(4)]
    assert_close(expected[1], numbered(answers, "y"), 1e-4)
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert_close(list(pool.map(lambda n: run(x * (n % 4)), range(40))), expected * 10, 0)
    (engine,) = run._engines.values()
    (sets,) = engine._optimised._runner.memory._sets.values()
    assert 1 <= len(sets) <= CORES
    assert_close(jax.jit(run)(x), expected[1])


def test_the_buffers_of_other_shapes_are_bounded(monkeypatch):
    monkeypatch.setattr(working_memory, "MOST_IDLE_BYTES", 2500)
    memory = WorkingMemory()
    for size in range(1000, 1010):
        memory.give_back((size,), memory.take((size,)))
    assert list(memory._sets) == [(1007,), (1008,), (1009,)]
