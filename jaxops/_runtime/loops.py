"""A while loop that reverse mode can differentiate."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

_CHECKPOINTS = 16


def while_loop(step: Callable[[Any], tuple[Array, Any]], go_on: Array, state: Any) -> Any:
    """Repeat `go_on, state = step(state)` for as long as `go_on`.

    The number of steps is unknown, so there is no room to store them all. The backward pass keeps a stack of states,
    each halfway from the one before to the step that it needs next, and so takes n log n steps.
    """
    leaves, tree = jax.tree.flatten(state)
    # Everything that `step` closes over becomes an argument. jax.closure_convert would leave out integers.
    traced = jax.make_jaxpr(step)(state)

    def closed(state: list[Array], captured: list[Array]) -> tuple[Array, list[Array]]:
        go_on, *state = jax.core.eval_jaxpr(traced.jaxpr, captured, *state)
        return go_on, state

    def forward(go_on: Array, state: list[Array], captured: list[Array]) -> Any:
        steps, _, last = lax.while_loop(
            lambda carry: carry[1],
            lambda carry: (carry[0] + 1, *closed(carry[2], captured)),
            (jnp.int32(0), go_on, state),
        )
        return last, (steps, state, captured)

    def backward(saved: Any, cotangents: list[Any]) -> Any:
        steps, first, captured = saved
        floats, sources = _inexact(first), _inexact(captured)

        def undo(carry: Any) -> Any:
            target, checkpoints, to_state, to_captured = carry
            checkpoints, before = _reached(lambda state: closed(state, captured)[1], checkpoints, target)
            _, pullback = jax.vjp(lambda *inputs: _at(closed(*inputs)[1], floats), before, captured)
            to_state, more = pullback(to_state)
            totals = [total + part for total, part in zip(to_captured, _at(more, sources))]
            return target - 1, checkpoints, _at(to_state, floats), totals

        stack = [jnp.broadcast_to(x, (_CHECKPOINTS, *x.shape)) for x in first]
        checkpoints = jnp.int32(0), jnp.zeros(_CHECKPOINTS, jnp.int32), stack
        start = steps - 1, checkpoints, _at(cotangents, floats), [jnp.zeros_like(x) for x in _at(captured, sources)]
        _, _, to_state, to_captured = lax.while_loop(lambda carry: carry[0] >= 0, undo, start)
        return None, _placed(to_state, floats, len(first)), _placed(to_captured, sources, len(captured))

    loop = jax.custom_vjp(lambda go_on, state, captured: forward(go_on, state, captured)[0])
    loop.defvjp(forward, backward)
    return jax.tree.unflatten(tree, loop(go_on, leaves, [jnp.asarray(value) for value in traced.consts]))


def _reached(advance: Callable[[list[Array]], list[Array]], checkpoints: Any, target: Array) -> Any:
    """The state before step `target`, and the checkpoints: the top's index, each one's step, and their states."""
    top, positions, stack = checkpoints
    top = top - (positions[top] > target)

    def halve(carry: Any) -> Any:
        top, positions, stack = carry
        # The last slot takes the rest of the way, which is more than one step only past 2**15 of them.
        stop = jnp.where(top == _CHECKPOINTS - 2, target, (positions[top] + target + 1) // 2)
        state = lax.fori_loop(positions[top], stop, lambda _, state: advance(state), [x[top] for x in stack])
        return top + 1, positions.at[top + 1].set(stop), [x.at[top + 1].set(new) for x, new in zip(stack, state)]

    top, positions, stack = lax.while_loop(lambda carry: carry[1][carry[0]] < target, halve, (top, positions, stack))
    return (top, positions, stack), [x[top] for x in stack]


def _inexact(values: list[Array]) -> list[int]:
    return [n for n, x in enumerate(values) if jnp.issubdtype(x.dtype, jnp.inexact)]


def _at(values: Any, positions: list[int]) -> list[Any]:
    return [values[n] for n in positions]


def _placed(values: list[Any], positions: list[int], count: int) -> list[Any]:
    given = dict(zip(positions, values))
    return [given.get(n) for n in range(count)]
