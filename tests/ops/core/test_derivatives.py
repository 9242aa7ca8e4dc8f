"""The grad ops are what JAX differentiates with, and no transformation is lost to them."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jaxops
from benchmarks import plain
from jaxops._ops.core import complex_views, roll, stack, unsqueeze
from tests.helpers import assert_close, assert_equal, counting, thinned

X = np.cos(counting(3, 4))

# Each keeps the shape (3, 4), so that it can be iterated.
OPS = {
    "roll": lambda ops, x, shift: ops.roll(x, (1, 2), (0, 1)),
    "traced roll": lambda ops, x, shift: ops.roll(x, shift, 1),
    "unsqueeze": lambda ops, x, shift: ops.unsqueeze(x, (0, 2))[0, :, 0],
    "stack": lambda ops, x, shift: ops.stack([x[:, 0], x[:, 3] * 2, jnp.ones(3), x[:, 1]], -1),
    "complex": lambda ops, x, shift: ops.as_real(ops.as_complex(x.reshape(3, 2, 2)) * (1 + 2j)).reshape(3, 4),
    "fused": lambda ops, x, shift: ops.fusion_transpose_flatten_concat(
        [x.reshape(3, 2, 2), x.reshape(3, 1, 4)], (0, 2, 1), 1, 1
    )[:, 1:5],
}


def loss(op):
    return lambda x, shift: (jnp.sin(op(x, shift)) * x).sum()


def looped(op, x, shift):
    return lax.while_loop(lambda s: s[0] < 3, lambda s: (s[0] + 1, jnp.sin(op(s[1], s[0]))), (0, x))[1]


def scanned(op):
    return lambda x, shift: lax.scan(lambda x, s: (jnp.sin(op(x, s)), None), x, shift + jnp.arange(3))[0]


def transposed(op, x, shift):
    _, linear = jax.linearize(lambda x: op(x, shift), x)
    return linear(x), jax.linear_transpose(linear, x)(x)


TRANSFORMATIONS = {
    "jacfwd": lambda op, x, s: jax.jacfwd(op)(x, s),
    "jacrev": lambda op, x, s: jax.jacrev(op)(x, s),
    "hessian": lambda op, x, s: jax.hessian(loss(op))(x, s),
    "reverse over forward": lambda op, x, s: jax.jacrev(jax.jacfwd(loss(op)))(x, s),
    "linearize and transpose": transposed,
    "grad over shifts": lambda op, x, s: jax.vmap(jax.grad(loss(op)), (None, 0))(x, s + jnp.arange(3)),
    "grad of vmaps": lambda op, x, s: jax.grad(
        lambda xs: jax.vmap(jax.vmap(loss(op), (None, 0)), (1, None))(xs, s + jnp.arange(3)).sum()
    )(jnp.stack([x, 2 * x], 1)),
    "checkpointed scan": lambda op, x, s: jax.grad(loss(scanned(jax.checkpoint(op))))(x, s),
    "hessian of scan": lambda op, x, s: jax.hessian(loss(scanned(op)))(x, s),
    "jvp of while": lambda op, x, s: jax.jvp(lambda x: looped(op, x, s), (x,), (x,)),
}


@pytest.mark.parametrize(("transformation", "op"), thinned(itertools.product(TRANSFORMATIONS, OPS), 5))
def test_transformations_agree_with_plain_jax(op, transformation):
    def run(ops):
        return jax.jit(lambda x, s: TRANSFORMATIONS[transformation](lambda *a: OPS[op](ops, *a), x, s))(X, 3)

    assert_close(run(jaxops), run(plain))


@pytest.mark.parametrize("op", sorted(set(OPS) - {"stack"}))
def test_ops_transpose_directly(op):
    ours, theirs = (jax.linear_transpose(lambda x, ops=ops: OPS[op](ops, x, 3), X)(X) for ops in (jaxops, plain))
    assert_close(ours, theirs)


@pytest.mark.parametrize(
    ("module", "grad_op", "op", "x"),
    [
        (roll, "_backward", lambda x: jaxops.roll(x, 1), counting(7, 5)),
        (unsqueeze, "_backward", lambda x: jaxops.unsqueeze(x, 1), counting(7, 5)),
        (stack, "_backward", lambda x: jaxops.stack([x]), counting(7, 5)),
        (complex_views, "_to_real", lambda x: jaxops.as_complex(x).real, counting(7, 5, 2)),
        (complex_views, "_to_complex", lambda x: jaxops.as_real(x + 0j), counting(7, 5)),
    ],
)
def test_grad_runs_the_grad_op(monkeypatch, module, grad_op, op, x):
    gradient = jax.grad(lambda x: (op(x) ** 2).sum())
    right, original = gradient(x), getattr(module, grad_op)
    monkeypatch.setattr(module, grad_op, lambda *args: jax.tree.map(lambda g: 3 * g, original(*args)))
    jax.clear_caches()
    try:
        assert_equal(gradient(x), 3 * right)
    finally:
        jax.clear_caches()


@pytest.mark.parametrize("op", OPS)
def test_no_input_is_kept_for_the_backward_pass(op):
    _, pullback = jax.vjp(lambda x: OPS[op](jaxops, x, jnp.int32(3)), jnp.asarray(X))
    # Shifts are kept, and JAX keeps zeros in place of a constant operand's tangent.
    assert not any(np.size(kept) > 1 and np.any(kept) for kept in jax.tree.leaves(pullback))


def test_complex_gradients_follow_jax_convention():
    assert_close(jax.grad(lambda p: abs(jaxops.as_complex(p)) ** 2)(jnp.array([3.0, 4.0])), np.array([6.0, 8.0]))
    assert jax.grad(lambda z: (jaxops.as_real(z) ** 2).sum())(3 + 4j) == 6 - 8j


def test_no_mode_of_roll_scatters():
    def op(x):
        return jaxops.roll(x, jnp.int32(1) + x.size, 1)

    for derivative in (jax.jacfwd, jax.jacrev):
        assert "scatter" not in jax.jit(derivative(op)).lower(X).as_text()


def test_integer_data_passes_through_a_derivative():
    gradient = jax.grad(lambda x: (x * jaxops.roll(jnp.arange(3), 1)).sum())(jnp.ones(3))
    assert gradient.tolist() == [2, 0, 1]
