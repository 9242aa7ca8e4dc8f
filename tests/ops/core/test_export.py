"""The core ops and their gradients under `jax.export`, with every size symbolic."""

import jax
import numpy as np
import pytest
from jax import export

import jaxops
from benchmarks import plain
from tests.helpers import assert_equal, counting, thinned

NHWC = (0, 2, 3, 1)
OPS = {
    "roll": lambda ops, x, shift: ops.roll(x, (3, -7, 1), (1, 2, 1)),
    "traced roll": lambda ops, x, shift: ops.roll(x, shift, 1),
    "flattened roll": lambda ops, x, shift: ops.roll(x, 5),
    "roll by a size": lambda ops, x, shift: ops.roll(x, x.shape[1] // 2, 1),
    "unsqueeze": lambda ops, x, shift: ops.unsqueeze(x, (0, 2)),
    "stack": lambda ops, x, shift: ops.stack([x, 2 * x], 1),
    "stack last": lambda ops, x, shift: ops.stack([x, 2 * x] * 4, -1),
    "complex views": lambda ops, x, shift: ops.as_real(ops.as_complex(x) * 1j),
    "fused": lambda ops, x, shift: ops.fusion_transpose_flatten_concat([x, x.swapaxes(1, 2)], NHWC, 1, 1),
}


def symbolic(*shapes, dtype=np.float32):
    scope = export.SymbolicScope()
    return [jax.ShapeDtypeStruct(export.symbolic_shape(shape, scope=scope), dtype) for shape in shapes]


@pytest.mark.parametrize("name", thinned(OPS, 2))
def test_op_and_gradient_survive_serialising(name):
    function = jax.jit(lambda x, shift: OPS[name](jaxops, x, shift))
    exported = export.export(function, platforms=("cpu", "cuda", "tpu"))(*symbolic("b, h, w, 2"), np.int32(0))
    restored = export.deserialize(exported.serialize(vjp_order=1))
    for shape in ((1, 1, 1, 2), (2, 5, 3, 2), (3, 4, 9, 2)):
        x = counting(*shape)
        out, pullback = jax.vjp(lambda x: restored.call(x, np.int32(-11)), x)
        expected, plain_pullback = jax.vjp(lambda x: OPS[name](plain, x, -11), x)
        assert_equal((out, pullback(out)), (expected, plain_pullback(expected)))


@pytest.mark.parametrize("shift", [2**32 + 1, -(2**63), 2**31])
def test_a_wide_shift_is_exact_along_a_symbolic_axis(shift):
    exported = export.export(jax.jit(lambda x: jaxops.roll(x, shift, 0)))(*symbolic("n"))
    for size in (1, 3, 7):
        assert_equal(exported.call(counting(size)), np.roll(counting(size), shift % size))


def test_grad_ops_take_symbolic_sizes():
    def function(g):
        return jaxops.stack_grad(jaxops.roll_grad(jaxops.unsqueeze_grad(g, g.shape[1:]), 1, 0), 1)

    x = counting(1, 5, 2)
    assert_equal(export.export(jax.jit(function))(*symbolic("1, n, 2")).call(x), list(np.roll(x[0], -1, 0).T))


@pytest.mark.parametrize(
    ("op", "shapes"),
    [
        (jaxops.as_complex, ["3, n"]),
        (lambda *xs: jaxops.stack(xs), ["a, 3", "b, 3"]),
        (lambda *xs: jaxops.stack(xs), ["a, 3", "5, 3"]),
        (jaxops.stack_grad, ["n, 3"]),
        (lambda g: jaxops.unsqueeze_grad(g, (3,)), ["n, 3"]),
        (lambda *xs: jaxops.fusion_transpose_flatten_concat(xs, (0, 1), 1, 1), ["a, 3", "b, 3"]),
    ],
)
def test_an_undecidable_check_says_so(op, shapes):
    with pytest.raises(ValueError, match="cannot decide"):
        jax.eval_shape(op, *symbolic(*shapes))


@pytest.mark.parametrize("shapes", [("a, 3", "b, 4"), ("a, 3", "a + 1, 3")])
def test_a_certain_mismatch_is_not_called_undecidable(shapes):
    with pytest.raises(ValueError, match="must have the shape") as raised:
        jax.eval_shape(lambda *xs: jaxops.stack(xs), *symbolic(*shapes))
    assert "cannot decide" not in str(raised.value)
