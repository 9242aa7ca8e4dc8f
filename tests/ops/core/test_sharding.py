"""The core ops on four virtual devices: results, shardings, and the collectives in the compiled program."""

import contextlib
import socket
import subprocess
import sys

import jax
import numpy as np
import pytest
from jax import NamedSharding, P, lax
from jax.sharding import AxisType

import jaxops
from benchmarks import plain
from tests.helpers import ROOT, assert_equal, collectives, compiled_text, counting, fused_by_numpy, thinned

X = counting(8, 12, 4, 2)
NHWC = (0, 2, 3, 1)
fused = jaxops.fusion_transpose_flatten_concat
every_kind = pytest.mark.parametrize("kind", [AxisType.Explicit, AxisType.Auto], ids=lambda kind: kind.name)


def mesh_of(kind, *sizes):
    return jax.make_mesh(sizes, ("x", "y")[: len(sizes)], (kind,) * len(sizes), devices=jax.devices("cpu"))


def with_gradient(op):
    """The op's result, and that result pulled back."""

    def both(x, *shifts):
        out, pullback = jax.vjp(lambda x: op(x, *shifts), x)
        return out, pullback(out)[0]

    return both


def check(op, reference, mesh, spec, out_spec, allowed, *shifts):
    """In every way of calling. `allowed` is the set of collectives, or None where any may appear."""
    sharding = NamedSharding(mesh, spec)
    x, both = jax.device_put(X, sharding), with_gradient(op)
    expected = jax.jit(with_gradient(reference))(X, *shifts)
    placed = {"in_shardings": (sharding, *[NamedSharding(mesh, P())] * len(shifts))}
    for context, options, argument in (
        (contextlib.nullcontext, None, x),
        (lambda: jax.set_mesh(mesh), {}, x),
        (contextlib.nullcontext, placed, x),
        (contextlib.nullcontext, placed, X),
    ):
        with context():
            if options is None:
                out, gradient = both(argument, *shifts)
            else:
                program = jax.jit(both, **options).lower(argument, *shifts).compile()
                out, gradient = program(argument, *shifts)
                # Host inputs hide the mesh from tracing, so a traced shift then costs what it does on Auto.
                if allowed is not None and not (shifts and argument is X):
                    assert collectives(program.as_text()) <= allowed
        assert_equal((out, gradient), expected)
        if out_spec is not None:
            assert out.sharding.is_equivalent_to(NamedSharding(mesh, out_spec), out.ndim)
            assert gradient.sharding.is_equivalent_to(sharding, X.ndim)


BATCHWISE = {
    "roll": (lambda ops, x: ops.roll(x, (5, -1), (1, 2)), 0),
    "traced roll": (lambda ops, x: ops.roll(x, jax.jit(lambda: 5)(), 1), 0),
    "vmapped roll": (lambda ops, x: jax.vmap(lambda x: ops.roll(x, x[0, 0, 0].astype(int) // 7, 0))(x), 0),
    "unsqueeze": (lambda ops, x: ops.unsqueeze(x, (0, 3)), 1),
    "stack": (lambda ops, x: ops.stack([x, 2 * x], 0), 1),
    "stack last": (lambda ops, x: ops.stack([x, 2 * x] * 4, -1), 0),
    "vmapped stack": (lambda ops, x: jax.vmap(lambda x: ops.stack([x, 2 * x], -1))(x), 0),
    "as_complex": (lambda ops, x: ops.as_complex(x), 0),
    "as_real": (lambda ops, x: ops.as_real(x * (1 + 2j)), 0),
    "fused": (lambda ops, x: ops.fusion_transpose_flatten_concat([x, 2 * x], NHWC, 1, 1), 0),
}


@every_kind
@pytest.mark.parametrize("name", thinned(BATCHWISE, 3))
@pytest.mark.parametrize(("sizes", "names"), [((4,), "x"), ((2, 2), ("x", "y"))])
def test_a_sharded_batch_needs_no_communication(kind, name, sizes, names):
    op, batch_axis = BATCHWISE[name]
    ours, theirs = (lambda x, ops=ops: op(ops, x) for ops in (jaxops, plain))
    check(ours, theirs, mesh_of(kind, *sizes), P(names), P(*[None] * batch_axis, names), set())


@every_kind
@pytest.mark.parametrize("shift", thinned([0, 1, 2, 3, 5, 6, 7, 9, 11, -40], 3))
def test_static_roll_along_a_sharded_axis_only_permutes(kind, shift):
    ours, theirs = (lambda x, ops=ops: ops.roll(x, shift, 1) for ops in (jaxops, plain))
    check(ours, theirs, mesh_of(kind, 4), P(None, "x"), P(None, "x"), {"collective-permute"})


@every_kind
@pytest.mark.parametrize("spec", thinned([P("x", "y"), P(None, ("y", "x")), P("y")], 3), ids=str)
@pytest.mark.parametrize("traced", [False, True])
def test_roll_on_a_two_dimensional_mesh(kind, spec, traced):
    ours, theirs = (lambda x, s=(3, -5, 1), ops=ops: ops.roll(x, s, (0, 1, 2)) for ops in (jaxops, plain))
    promised = not traced or kind == AxisType.Explicit
    shifts = [np.array([3, -5, 1])] * traced
    allowed = {"collective-permute"} if promised else None
    check(ours, theirs, mesh_of(kind, 2, 2), spec, spec, allowed, *shifts)


@pytest.mark.parametrize("devices", thinned([3, 4], 2))
def test_traced_roll_on_an_explicit_mesh_is_right_for_every_shift(devices):
    mesh = jax.make_mesh((devices,), ("x",), devices=jax.devices("cpu")[:devices])
    x = jax.device_put(X, NamedSharding(mesh, P(None, "x")))
    both = jax.jit(with_gradient(lambda x, shift: jaxops.roll(x, shift, 1)))
    for shift in range(-1, 13):
        assert_equal(both(x, shift), (np.roll(X, shift, 1), X))
    text = compiled_text(both, x, 1)
    assert collectives(text) == {"collective-permute"}
    assert "f32[8,12,4,2]" not in text.partition("\n")[2]
    rolls = jax.vmap(both, (None, 0))(x, np.arange(3))[0]
    assert_equal(rolls, np.stack([np.roll(X, shift, 1) for shift in range(3)]))


@every_kind
@pytest.mark.parametrize("dtype", [np.float32, np.complex64])
def test_traced_roll_keeps_the_sign_of_zero(kind, dtype):
    x = -np.zeros(8, dtype)
    rolled = jax.jit(jaxops.roll)(jax.device_put(x, NamedSharding(mesh_of(kind, 4), P("x"))), 3)
    assert np.asarray(rolled).tobytes() == x.tobytes()


MOVING = {
    "flattened roll": (lambda x: jaxops.roll(x, 101), lambda x: plain.roll(x, 101)),
    "flatten across": (
        lambda x: fused([x, x], NHWC, 1, 1),
        lambda x: fused_by_numpy([x, x], NHWC, 1, 1, jax.numpy),
    ),
    "concat along": (
        lambda x: fused([x, x], NHWC, 2, 0),
        lambda x: fused_by_numpy([x, x], NHWC, 2, 0, jax.numpy),
    ),
    "unstack": (lambda x: jaxops.stack_grad(x, 1)[7], lambda x: x[:, 7]),
    "as_complex": (jaxops.as_complex, plain.as_complex),
}


@every_kind
@pytest.mark.parametrize("name", thinned(MOVING, 3))
@pytest.mark.parametrize("spec", [P("x"), P(None, "x", None, "y")], ids=str)
def test_ops_work_where_data_has_to_move(kind, name, spec):
    check(*MOVING[name], mesh_of(kind, 2, 2), spec, None, None)


@every_kind
def test_differently_sharded_inputs_stack(kind):
    mesh = mesh_of(kind, 2, 2)
    specs = (P(), P("x"), P(None, "y"))
    arrays = [jax.device_put(X * n, NamedSharding(mesh, spec)) for n, spec in enumerate(specs)]
    both = with_gradient(lambda xs: jaxops.stack([*xs, X], 1))
    for function in (both, jax.jit(both)):
        assert_equal(function(arrays), (np.stack([*arrays, X], 1), arrays))


@every_kind
@pytest.mark.parametrize("name", thinned(BATCHWISE, 3))
def test_ops_act_on_the_block_inside_shard_map(kind, name):
    mesh, (op, batch_axis) = mesh_of(kind, 4), BATCHWISE[name]
    mapped = jax.shard_map(lambda x: op(jaxops, x), mesh=mesh, in_specs=P("x"), out_specs=P(*[None] * batch_axis, "x"))
    with jax.set_mesh(mesh):
        results = jax.jit(with_gradient(mapped))(jax.device_put(X, P("x")))
    assert_equal(results, with_gradient(lambda x: op(plain, x))(X))


def test_replicated_and_varying_operands_mix_inside_shard_map():
    def gradient(ops):
        def block(shared):
            rolled = ops.roll(shared, lax.axis_index("x"), 0)
            return ops.stack([rolled, shared], -1)

        mapped = jax.shard_map(block, mesh=mesh_of(AxisType.Auto, 4), in_specs=P(), out_specs=P("x"))
        return jax.jit(with_gradient(mapped))(X)

    assert_equal(gradient(jaxops), gradient(plain))


def test_two_processes_roll_one_array():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    command = [sys.executable, "-m", "tests.ops.core.distributed_worker", address]
    workers = [subprocess.Popen([*command, rank], cwd=ROOT) for rank in "01"]
    try:
        assert [worker.wait(timeout=180) for worker in workers] == [0, 0]
    finally:
        for worker in workers:
            worker.kill()
