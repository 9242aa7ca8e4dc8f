"""What it costs to compile and to call, where moving the data costs nothing."""

import argparse
import itertools
from typing import Any

import jax

import jaxops
from benchmarks import plain, timing

CALLS = 200


def _first_call(ops: Any, count: int, backward: bool) -> tuple[float, Any]:
    vectors = [timing.random((16,)) for _ in range(count)]
    function = jax.grad(lambda xs: (ops.stack(xs, 1) ** 2).sum()) if backward else lambda xs: ops.stack(xs, 1)
    run = timing.call(jax.jit(function), vectors)
    return timing.seconds(run), run


def main(options: argparse.Namespace) -> None:
    timing.header("First jitted call of a stack of vectors on axis 1", "Case", "jaxops, s", "jnp, s", "ratio")
    for backward, count in itertools.product((False, True), (500, 1000, 2000)):
        ours, theirs = (_first_call(ops, count, backward)[0] for ops in (jaxops, plain))
        timing.row(f"{count} vectors" + " grad" * backward, ours, theirs, ours / theirs)

    x, pairs = timing.random((2, 4, 3, 3)), timing.random((8, 2))
    points = plain.as_complex(pairs)
    calls = {
        "roll": lambda ops: ops.roll(x, 1, 1),
        "unsqueeze": lambda ops: ops.unsqueeze(x, 1),
        "stack": lambda ops: ops.stack([x, x, x], 1),
        "as_complex": lambda ops: ops.as_complex(pairs),
        "as_real": lambda ops: ops.as_real(points),
        "fused": lambda ops: ops.fusion_transpose_flatten_concat([x, x], (0, 2, 3, 1), 1, 1),
    }
    timing.header("Repeated eager call on a small array", "Op", "jaxops, µs", "jnp, µs", "ratio")
    for name, op in calls.items():
        timing.check(name, op(jaxops), op(plain))
        repeat = lambda ops, op=op: [op(ops) for _ in range(CALLS)][-1]  # noqa: E731
        ours, theirs = timing.race({"jaxops": timing.call(repeat, jaxops), "jnp": timing.call(repeat, plain)}).values()
        timing.row(name, ours / CALLS * 1e6, theirs / CALLS * 1e6, ours / theirs)
