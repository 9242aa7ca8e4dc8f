"""Each call of the benchmark that has an implementation for CPUs gives what its plain one does, wherever it is put."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops
from benchmarks.calls import calls
from benchmarks.calls.call import Sizes
from tests.helpers import assert_close, thinned

pytestmark = pytest.mark.cpu

CALLS = list(calls(Sizes(2, 16, 24, 64, 96)))
KEY = jax.random.key(0)


def arrays_of(call):
    rng = np.random.default_rng(0)
    return [make(rng) for make in call.inputs]


def everywhere(function, arrays):
    """Its value and gradients, under `vmap` too, and in forward mode."""
    floats = {n: x for n, x in enumerate(arrays) if x.dtype == np.float32}

    def of_floats(given):
        return jax.tree.leaves(function(*(given.get(n, x) for n, x in enumerate(arrays))))[0]

    def with_gradients(given):
        out, pullback = jax.vjp(of_floats, given)
        return (
            (out, pullback(jnp.cos(jnp.arange(out.size, dtype=out.dtype)).reshape(out.shape)))
            if out.dtype == np.float32
            else out
        )

    if not floats:
        return of_floats(floats)
    mapped = jax.vmap(with_gradients)({n: jnp.stack([x, x]) for n, x in floats.items()})
    out, change = jax.jvp(of_floats, [floats], [floats])
    return mapped, change if out.dtype == np.float32 else out


@pytest.mark.parametrize("call", thinned(CALLS, 25), ids=[call.name for call in CALLS])
def test_as_under_plain(call):
    arrays, function = arrays_of(call), call.ours(KEY)
    has_own = "jaxops_tuned" in str(jax.make_jaxpr(function)(*arrays))
    if has_own:
        found = jax.jit(functools.partial(everywhere, function))(arrays)
        with jaxops.plain():
            assert_close(found, jax.jit(functools.partial(everywhere, function))(arrays), 2e-4)
    with jaxops.plain():
        assert "jaxops_" not in str(jax.make_jaxpr(function)(*arrays))
