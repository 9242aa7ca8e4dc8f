"""The core ops on shapes from real models, 20 to 60 MB each at scale 1."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.timing import random

NHWC = (0, 2, 3, 1)


class Case(NamedTuple):
    name: str
    op: Callable[..., Any]  # op(jaxops or plain, x, *shifts)
    inputs: Callable[[], tuple[Any, ...]]
    mode: str = "forward"  # or "grad" or "jvp"
    eager: Callable[[Any, Any], Any] | None = None  # eager(torch or paddle, x, or the cotangent for "grad")


def _permute(peer: Any, x: Any, order: tuple[int, ...]) -> Any:
    return x.permute(order) if peer.__name__ == "torch" else x.transpose(order)


def _roll(name: str, shape: tuple[int, ...], shifts: Any, axes: Any, dtype: str) -> Iterator[Case]:
    back = tuple(-shift for shift in shifts)
    for mode, suffix, moves in (("forward", "", shifts), ("grad", " grad", back), ("jvp", " jvp", shifts)):
        if mode == "jvp" and name != "swin":
            continue
        eager = None if mode == "jvp" else lambda peer, x, moves=moves: peer.roll(x, moves, axes)
        static = lambda ops, x: ops.roll(x, shifts, axes)  # noqa: E731
        yield Case(f"roll {name} static{suffix}", static, lambda: (random(shape, dtype),), mode, eager)
        yield Case(
            f"roll {name} traced{suffix}",
            lambda ops, x, shifts: ops.roll(x, shifts, axes),
            lambda: (random(shape, dtype), jnp.array(shifts)),
            mode,
            eager,
        )


def _with_grad(name: str, op: Any, inputs: Any, eager: Any = None, eager_grad: Any = None) -> list[Case]:
    return [Case(name, op, inputs, "forward", eager), Case(f"{name} grad", op, inputs, "grad", eager_grad)]


def _stack(count: int, axis: int, scale: int, dtype: str) -> list[Case]:
    return _with_grad(
        f"stack {count} ax{axis}",
        lambda ops, xs: ops.stack(xs, axis),
        lambda: ([random((scale * 8192 // count, 1024), dtype) for _ in range(count)],),
        lambda peer, xs: peer.stack(xs, axis),
        lambda peer, g: [part.contiguous() if axis else part.clone() for part in peer.unbind(g, axis)],
    )


def _fused(name: str, shapes: list[tuple[int, ...]], dtype: str) -> list[Case]:
    def eager_grad(peer: Any, g: Any) -> Any:
        parts = peer.split(g, [math.prod(shape[1:]) for shape in shapes], 1)
        images = (part.reshape([shape[a] for a in NHWC]) for part, shape in zip(parts, shapes))
        return [_permute(peer, image, (0, 3, 1, 2)).contiguous() for image in images]

    return _with_grad(
        f"fused {name}",
        lambda ops, xs: ops.fusion_transpose_flatten_concat(xs, NHWC, 1, 1),
        lambda: ([random(shape, dtype) for shape in shapes],),
        lambda peer, xs: peer.concat([_permute(peer, x, NHWC).reshape([len(x), -1]) for x in xs], 1),
        eager_grad,
    )


def cases(scale: int, dtype: str) -> Iterator[Case]:
    yield from _roll("swin", (32 * scale, 56, 56, 96), (-3, -3), (1, 2), dtype)
    yield from _roll("last", (2048 * scale, 4096), (1001,), (1,), dtype)
    yield from _roll("3ax", (256 * scale, 192, 192), (5, 7, 9), (0, 1, 2), dtype)
    yield from _roll("pow2", (16 * scale, 64, 64, 128), (-4, -4), (1, 2), dtype)
    shifts = np.random.default_rng(0).integers(-224, 224, (64 * scale, 2))
    yield from _with_grad(
        "roll per-example",
        lambda ops, x, shifts: jax.vmap(lambda x, s: ops.roll(x, s, (0, 1)))(x, shifts),
        lambda: (random((64 * scale, 224, 224, 3), dtype), jnp.asarray(shifts)),
    )
    if dtype == "float32":  # in PyTorch and Paddle these two are views, which move nothing
        yield Case("as_complex", lambda ops, x: ops.as_complex(x), lambda: (random((scale << 22, 2)),))
        yield Case("as_real", lambda ops, x: ops.as_real(x), lambda: (random((scale << 22,)) * (1 + 2j),))
    for count, axis in ((8, 0), (2, -1), (3, -1), (8, -1), (64, -1), (64, 1)):
        yield from _stack(count, axis, scale, dtype)
    ssd = list(zip((4, 6, 6, 6, 4, 4), (38, 19, 10, 5, 3, 1)))
    yield from _fused("ssd", [(8 * scale, 81 * a, s, s) for a, s in ssd], dtype)
    yield from _fused("ssd-box", [(128 * scale, 4 * a, s, s) for a, s in ssd], dtype)
    yield from _fused("yolo", [(4 * scale, 255, s, s) for s in (80, 40, 20)], dtype)
    yield from _fused("retina", [(scale, 720, -(-100 >> i), -(-152 >> i)) for i in range(5)], dtype)
    yield from _fused("pow2", [(8 * scale, 144, s, s) for s in (64, 32, 16)], dtype)
    yield from _fused("pow2 yolo", [(4 * scale, 255, s, s) for s in (64, 32, 16)], dtype)


def is_tuned(name: str) -> bool:
    """Whether a case has an implementation of its own on CPU: the rolls, the interleaved stacks and the fused op."""
    return name.startswith(("roll", "fused")) or "ax-1" in name


def compiled(case: Case, ops: Any, operand: Any, x: Any, *shifts: Any) -> Any:
    """The case as a function of `(operand, *shifts)`. The operand is the input, tangent or cotangent."""

    def run(operand: Any, *shifts: Any) -> Any:
        op = lambda x: case.op(ops, x, *shifts)  # noqa: E731
        point = jax.tree.map(jnp.zeros_like, x)  # the ops are linear, so their derivatives never read it
        if case.mode == "grad":
            return jax.vjp(op, point)[1](operand)[0]
        return jax.jvp(op, (point,), (operand,))[1] if case.mode == "jvp" else op(operand)

    return jax.jit(run).lower(operand, *shifts).compile()


def operands(case: Case, ops: Any) -> tuple[Any, ...]:
    """The arguments of `compiled`, after `ops`."""
    x, *shifts = case.inputs()
    return (case.op(ops, x, *shifts) if case.mode == "grad" else x), x, *shifts
