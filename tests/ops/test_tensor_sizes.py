"""Sizes from `shape`, as ported code uses them: under jit, and in a symbolic export that runs at another size."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops as ops
from jaxops import shape
from tests.helpers import assert_close, counting


def unpacked(x):
    n, c, h, w = shape(x)
    return ops.reshape(x, [n * c, h, w])


def scaled(x):
    return ops.zeros([ops.cast(ops.cast(shape(x)[1], "float32") * 1.5, "int32")])


USES = {
    "unpacked": (unpacked, lambda x: x.reshape(-1, *x.shape[2:])),
    "scaled and cast back": (scaled, lambda x: np.zeros(4)),
    "slice as a shape": (lambda x: ops.ones(shape(x)[2:] * 2), lambda x: np.ones(np.array(x.shape[2:]) * 2)),
    "pieces in a list": (lambda x: ops.reshape(x, [shape(x)[0:1], -1]), lambda x: x.reshape(len(x), -1)),
    "concat": (
        lambda x: ops.expand(
            x[:, :1], ops.concat([shape(x)[:1], ops.to_tensor([2]), ops.full([1], -1, "int64"), shape(x)[3:]])
        ),
        lambda x: x[:, [0, 0]],
    ),
    "to_tensor": (lambda x: ops.zeros(ops.to_tensor([shape(x)[0], 2], "int32")), lambda x: np.zeros((len(x), 2))),
    "full": (lambda x: ops.zeros(ops.full([1], shape(x)[2], "int32")), lambda x: np.zeros(x.shape[2])),
    "moved": (
        lambda x: ops.zeros(ops.flip(ops.gather(ops.slice(shape(x), [0], [0], [3]), np.array([0, 2])), 0)),
        lambda x: np.zeros((x.shape[2], len(x))),
    ),
    "split": (lambda x: ops.zeros(ops.split(shape(x), 2)[1]), lambda x: np.zeros(x.shape[2:])),
    "unbind": (lambda x: ops.zeros(ops.unbind(shape(x))[::2]), lambda x: np.zeros(x.shape[::2])),
    "arange": (lambda x: ops.arange(shape(x)[2], dtype="float32") + 0.5, lambda x: np.arange(x.shape[2]) + 0.5),
    "arange of a piece": (lambda x: ops.arange(end=shape(x)[2:3] - 1), lambda x: np.arange(x.shape[2] - 1)),
    "linspace": (lambda x: ops.linspace(0, shape(x)[2] - 1, shape(x)[2]), lambda x: np.arange(1.0 * x.shape[2])),
    "factor": (lambda x: x * shape(x)[2] / ops.numel(x), lambda x: x * x.shape[2] / x.size),
    "cast": (lambda x: x / ops.cast(shape(x)[2], "float32"), lambda x: x / x.shape[2]),
    "astype": (lambda x: x[0, 0, 0, :2] / shape(x)[2:].astype("float32"), lambda x: x[0, 0, 0, :2] / x.shape[2:]),
    "operand": (lambda x: x[0, 0, 0, :2] * shape(x)[2:], lambda x: x[0, 0, 0, :2] * x.shape[2:]),
    "left operand": (lambda x: shape(x)[2:] * x[0, 0, 0, :2], lambda x: x[0, 0, 0, :2] * x.shape[2:]),
    "with an array": (
        lambda x: ops.concat([shape(x)[2:], ops.cast(x[0, 0, 0, :1], "int64")]),
        lambda x: np.array([*x.shape[2:], 0]),
    ),
    "array argument": (lambda x: ops.tile(shape(x)[2:], [2]), lambda x: np.array(x.shape[2:] * 2)),
    "value": (lambda x: ops.full_like(x, shape(x)[0]), lambda x: np.full_like(x, len(x))),
    "bounds": (lambda x: ops.slice(x, [2], [1], [shape(x)[2] - 1]), lambda x: x[:, :, 1:-1]),
    "index": (lambda x: ops.gather(x, shape(x)[2] - 1, 2), lambda x: x[:, :, -1]),
    "result": (lambda x: shape(x)[1:] * 2, lambda x: np.array(x.shape[1:]) * 2),
    "assign": (lambda x: ops.assign(shape(x)) + ops.rank(x), lambda x: np.array(x.shape) + 4),
    "broadcast_shape": (lambda x: ops.zeros(ops.broadcast_shape(shape(x)[2:], [1])), lambda x: np.zeros(x.shape[2:])),
}


@pytest.mark.parametrize("use", USES)
def test_sizes_serve_as_shapes_and_as_values(use):
    ported, expected = USES[use]
    x, other = counting(2, 3, 4, 5), counting(3, 3, 6, 5)
    assert_close(jax.jit(ported)(x), expected(x))
    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n, 3, h, 5", constraints=["h >= 2"]), np.float32)
    assert_close(jax.export.export(jax.jit(ported))(spec).call(other), expected(other))


def test_sizes_do_not_widen_half_precision():
    x = jnp.ones((2, 3), jnp.bfloat16)
    assert jax.eval_shape(lambda x: x * shape(x)[0], x).dtype == jnp.bfloat16
