"""The core ops beside what a JAX program brings: wrapped arrays, sizes, guards and checkify."""

import contextlib

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import checkify

import jaxops
from benchmarks import plain
from tests.helpers import assert_close, assert_equal, counting, weighted_sum
from tests.ops.core.test_derivatives import OPS, X


class Wrapped:
    """As Flax's `Param` is."""

    def __init__(self, value):
        self.value = value

    def __jax_array__(self):
        return self.value


def test_every_array_argument_may_be_wrapped():
    def calls(wrap, x, shifts):
        return [
            jaxops.roll(wrap(x), wrap(shifts), (0, 1)),
            jaxops.roll(x, [wrap(shifts[0]), 1], (0, 1)),
            jaxops.roll_grad(wrap(x), wrap(shifts[1])),
            jaxops.unsqueeze(wrap(x), 0),
            jaxops.unsqueeze_grad(wrap(x[None]), x.shape),
            jaxops.stack([wrap(x), x]),
            jaxops.stack_grad(wrap(x), 1),
            jaxops.as_complex(wrap(x)),
            jaxops.as_real(wrap(x * 1j)),
            jaxops.fusion_transpose_flatten_concat([x, wrap(x)], (1, 0), 1, 1),
        ]

    arguments = jnp.asarray(counting(3, 2)), jnp.array([2, -1])
    expected = calls(lambda x: x, *arguments)
    assert_equal(calls(Wrapped, *arguments), expected)
    assert_equal(jax.jit(lambda *a: calls(Wrapped, *a))(*arguments), expected)


def test_sizes_serve_as_shifts_and_stay_a_shape_through_stack_and_unsqueeze():
    def function(x):
        shape = jaxops.shape(x)
        return (
            jaxops.roll(x, -shape[1] // 2, 1),
            jaxops.roll(x, shape[:2] - 1, (0, 1)),
            jaxops.roll(x, [shape[0], 1], (1, 2)),
            jaxops.reshape(x, jaxops.stack([shape[1], shape[0] * 2])),
            jaxops.reshape(x, jaxops.stack([shape[1], -1])),
            jaxops.reshape(x, jaxops.concat([jaxops.unsqueeze(shape[0] * 2, 0), shape[1:2]])),
            jaxops.stack([shape[:2], shape[1:]], 1) + jnp.zeros((2, 2), int),
            jaxops.stack([shape[0], x.argmin()]),
        )

    def by_numpy(x):
        b, n, _ = x.shape
        rolls = np.roll(x, -n // 2, 1), np.roll(x, (b - 1, n - 1), (0, 1)), np.roll(x, (b, 1), (1, 2))
        return (
            *rolls,
            x.reshape(n, -1),
            x.reshape(n, -1),
            x.reshape(-1, n),
            np.array([[b, n], [n, 2]]),
            np.array([b, 0]),
        )

    x = counting(3, 5, 2)
    exported = jax.export.export(jax.jit(function))(jax.ShapeDtypeStruct(jax.export.symbolic_shape("b, n, 2"), x.dtype))
    for call, argument in ((function, x), (jax.jit(function), x), (exported.call, counting(4, 7, 2))):
        assert_equal(call(jnp.asarray(argument)), by_numpy(argument))


@pytest.mark.parametrize("axis", [0, -1, [0, 3], (1, 2), np.array([1])], ids=str)
def test_unsqueeze_takes_paddles_keyword_where_the_readings_agree(axis):
    x = counting(2, 3)
    assert_equal(jaxops.unsqueeze(x, axis=axis), np.expand_dims(x, tuple(np.ravel(axis))))


def test_unsqueeze_takes_paddles_keyword_with_paddles_reading():
    shapes = [jaxops.unsqueeze(counting(2, 3), axis=a, sequential=True).shape for a in ([1, 0], [-2, -1], [0, 0])]
    assert shapes == [(1, 2, 1, 3), (2, 1, 3, 1), (1, 1, 2, 3)]


def test_eager_calls_pass_a_transfer_guard():
    host = counting(3, 2)
    x, shifts, shift = jax.device_put((host, np.array([[1, 1], [2, 0]], np.int32), np.int32(2)))
    with jax.transfer_guard("disallow"):
        rolls = jaxops.roll(x, 2, 0), jaxops.roll(x, shift, 0), jaxops.roll_grad(x, 1, 0), jaxops.roll(x, 4)
        rolls += jax.vjp(lambda x: jaxops.roll(x, 1, 0), x)[1](x)
        each = jax.vmap(lambda s: jaxops.roll(x, s, (0, -2)))(shifts)
        moved = jaxops.as_real(jaxops.as_complex(jaxops.unsqueeze(jaxops.stack([x]), 0)))
        merged = jaxops.fusion_transpose_flatten_concat([x], (0, 1), 1, 1)
    assert_equal([*rolls, *each], [np.roll(host, 2, 0)] * 7)
    assert_equal([moved[0, 0], merged], [host, host])


@pytest.mark.parametrize("mode", [contextlib.nullcontext, jaxops.plain])
def test_checkify_finds_no_false_error(mode):
    def gradient(ops):
        return jax.value_and_grad(lambda x, shift: weighted_sum([op(ops, x, shift) for op in OPS.values()]))

    with mode():
        checked = jax.jit(checkify.checkify(gradient(jaxops), checkify.index_checks | checkify.div_checks))
        expected = jax.jit(gradient(plain))
        for shift in (0, 3, -9):
            error, result = checked(X, shift)
            assert error.get() is None
            assert_close(result, expected(X, shift))
