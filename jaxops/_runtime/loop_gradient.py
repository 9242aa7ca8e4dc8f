"""A while loop that reverse mode can differentiate.

Going back through step t needs the state before it. The number of steps is unknown when the program is compiled, so
there is no room to store them all. The forward pass only counts them, and the backward pass computes each state again
from the nearest earlier checkpoint. On the way there it pushes a checkpoint at half the remaining distance, again and
again, so a stack of log n states is enough, and all n states cost n log n steps.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

_STACK_SIZE = 16
_State = list[Array]


class _Checkpoints(NamedTuple):
    top: Array  # the index of the newest
    steps: Array  # how many steps lie before each
    states: _State  # stacked along a first axis

    def newest(self) -> _State:
        return [x[self.top] for x in self.states]


def while_loop(step: Callable[[Any], tuple[Array, Any]], go_on: Array, state: Any) -> Any:
    """Repeat `go_on, state = step(state)` for as long as `go_on`."""
    leaves, tree = jax.tree.flatten(state)
    # Everything that `step` closes over becomes an argument. jax.closure_convert would leave out integers.
    traced = jax.make_jaxpr(step)(state)

    def closed_step(state: _State, captured: _State) -> tuple[Array, _State]:
        go_on, *state = jax.core.eval_jaxpr(traced.jaxpr, captured, *state)
        return go_on, state

    def forward(go_on: Array, first: _State, captured: _State) -> Any:
        start = jnp.int32(0), go_on, first
        count, _, last = lax.while_loop(lambda c: c[1], lambda c: (c[0] + 1, *closed_step(c[2], captured)), start)
        return last, (count, first, captured)

    def backward(saved: Any, cotangents: list[Any]) -> Any:
        count, first, captured = saved

        def undo_step(carry: Any) -> Any:
            number, checkpoints, to_state, to_captured = carry
            checkpoints = _advance_to(number, checkpoints, lambda state: closed_step(state, captured)[1])
            _, pullback = jax.vjp(lambda *x: _floats(closed_step(*x)[1], first), checkpoints.newest(), captured)
            to_state, more = pullback(to_state)
            to_captured = jax.tree.map(jnp.add, to_captured, _floats(more, captured))
            return number - 1, checkpoints, _floats(to_state, first), to_captured

        states = [jnp.broadcast_to(x, (_STACK_SIZE, *x.shape)) for x in first]
        checkpoints = _Checkpoints(jnp.int32(0), jnp.zeros(_STACK_SIZE, jnp.int32), states)
        zeros = jax.tree.map(jnp.zeros_like, _floats(captured, captured))
        start = count - 1, checkpoints, _floats(cotangents, first), zeros
        return None, *lax.while_loop(lambda carry: carry[0] >= 0, undo_step, start)[2:]

    loop = jax.custom_vjp(lambda go_on, first, captured: forward(go_on, first, captured)[0])
    loop.defvjp(forward, backward)
    return jax.tree.unflatten(tree, loop(go_on, leaves, [jnp.asarray(value) for value in traced.consts]))


def _advance_to(target: Array, checkpoints: _Checkpoints, step: Callable[[_State], _State]) -> _Checkpoints:
    """With the state before step `target` as the newest."""

    def push_halfway(old: _Checkpoints) -> _Checkpoints:
        start, top = old.steps[old.top], old.top + 1
        # The last slot takes the rest of the way, which is more than one step only past 2**15 of them.
        stop = jnp.where(top == _STACK_SIZE - 1, target, (start + target + 1) // 2)
        state = lax.fori_loop(start, stop, lambda _, state: step(state), old.newest())
        return _Checkpoints(top, old.steps.at[top].set(stop), [x.at[top].set(y) for x, y in zip(old.states, state)])

    popped = checkpoints._replace(top=checkpoints.top - jnp.int32(checkpoints.steps[checkpoints.top] > target))
    return lax.while_loop(lambda each: each.steps[each.top] < target, push_halfway, popped)


def _floats(values: list[Any], primals: _State) -> list[Any]:
    """With None for each value whose primal has no gradient."""
    return [value if jnp.issubdtype(x.dtype, jnp.inexact) else None for value, x in zip(values, primals)]
