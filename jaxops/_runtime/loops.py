"""A while loop that reverse mode can differentiate."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

Step = Callable[[Array, list[Array]], tuple[Array, list[Array]]]


def while_loop(step: Step, go_on: Array, state: list[Array]) -> list[Array]:
    """Repeat `go_on, state = step(index, state)` for as long as `go_on`.

    The number of steps is unknown, so there is no room to store them. The backward pass recomputes each
    state from the first: its time is quadratic in the steps, and its memory constant.
    """
    # Everything that `step` closes over becomes an argument. jax.closure_convert would leave out integers.
    traced = jax.make_jaxpr(step)(jnp.int32(0), state)
    captured = [jnp.asarray(value) for value in traced.consts]

    def closed(index: Array, state: list[Array], *captured: Array) -> tuple[Array, list[Array]]:
        go_on, *state = jax.core.eval_jaxpr(traced.jaxpr, captured, index, *state)
        return go_on, state

    floats = [n for n, x in enumerate(state) if jnp.issubdtype(x.dtype, jnp.inexact)]

    def forward(go_on: Array, state: list[Array], captured: Any) -> Any:
        steps, _, last = lax.while_loop(
            lambda carry: carry[1],
            lambda carry: (carry[0] + 1, *closed(carry[0], carry[2], *captured)),
            (jnp.int32(0), go_on, state),
        )
        return last, (steps, state, captured)

    def backward(saved: Any, cotangents: list[Any]) -> Any:
        steps, first, captured = saved
        sources = [n for n, x in enumerate(captured) if jnp.issubdtype(x.dtype, jnp.inexact)]

        def undo(done: Array, carry: Any) -> Any:
            index = steps - 1 - done
            before = lax.fori_loop(jnp.int32(0), index, lambda i, state: closed(i, state, *captured)[1], first)
            _, pullback = jax.vjp(
                lambda *inputs: _at(closed(index, inputs[0], *inputs[1])[1], floats), before, captured
            )
            to_state, to_captured = pullback(carry[0])
            return _at(to_state, floats), [total + part for total, part in zip(carry[1], _at(to_captured, sources))]

        zeros = [jnp.zeros_like(x) for x in _at(captured, sources)]
        to_state, to_captured = lax.fori_loop(jnp.int32(0), steps, undo, (_at(cotangents, floats), zeros))
        return None, _placed(to_state, floats, len(first)), _placed(to_captured, sources, len(captured))

    loop = jax.custom_vjp(lambda go_on, state, captured: forward(go_on, state, captured)[0])
    loop.defvjp(forward, backward)
    return loop(go_on, state, list(captured))


def _at(values: Any, positions: list[int]) -> list[Any]:
    return [values[n] for n in positions]


def _placed(values: list[Any], positions: list[int], count: int) -> list[Any]:
    given = dict(zip(positions, values))
    return [given.get(n) for n in range(count)]
