"""Branches and loops, while JAX traces.

A branch on a known condition is followed on the host. Any other traces both sides, and becomes a `cond`.

A loop is compiled in three steps, and is unrolled if its condition is known and one of them declines:

1. Trace one step, to find the types that the state keeps from step to step.
2. If the condition follows from shapes and constants, count the steps by running its nodes alone on the host.
3. With a count, make a `scan`, which JAX differentiates. Without one, make the loop of `loop_gradient.py`.
"""

import itertools
from collections import ChainMap
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.core import Tracer

from jaxops._base.precision import is_half, loop_invariant
from jaxops._base.sharding import varying_like
from jaxops._graph.facts import upstream
from jaxops._graph.graph import Branch, Loop
from jaxops._runtime.failures import dynamic_shape_error
from jaxops._runtime.integers import is_pair
from jaxops._runtime.loop_gradient import while_loop
from jaxops._runtime.values import (
    SKIPPED,
    Scope,
    cast_to_types,
    gives_way,
    have_one_type,
    on_device,
    or_zero,
    promoted_type,
    type_text,
)
from jaxops.errors import NodeError, NodeInputError

if TYPE_CHECKING:
    from jaxops._runtime.interpreter import Interpreter

MAX_UNROLLED = 4096
# The first steps often change a shape, as by broadcasting, where no later one does.
_COMPILE_AFTER = (0, 1, 16, 256)
MAX_COUNTED = 2**16  # a longer loop finds its count on the device


def _is_known(condition: Any) -> bool:
    return isinstance(condition, np.ndarray) and condition.dtype != object


def run_branch(runner: "Interpreter", node: Branch, scope: Scope) -> list[Any]:
    condition = or_zero(scope[node.condition])
    if _is_known(condition):
        return runner.block(node.then if condition.all() else node.otherwise, [], scope)
    # `jit` keeps each trace, so asking for the types first costs nothing more.
    sides = [jax.jit(lambda b=block: on_device(runner.block(b, [], ChainMap({}, scope)))) for block in node.blocks]
    try:
        then, otherwise = (side.eval_shape() for side in sides)
    except NodeInputError as error:
        raise dynamic_shape_error(node, f"both branches are compiled, and one of them fails ({error})") from error
    types = []
    for a, b, a_name, b_name in zip(then, otherwise, node.then.results, node.otherwise.results):
        if a is not None and gives_way(b, runner.graph.type(b_name)):
            types.append(a)
        elif gives_way(a, runner.graph.type(a_name)):
            types.append(b)
        elif have_one_type(a, b):
            types.append(promoted_type(a, b))
        else:
            raise dynamic_shape_error(node, f"its branches give {type_text(a)} and {type_text(b)}")
    branches = (lambda side=side: _varying(cast_to_types(side(), types), node, scope) for side in sides)
    return lax.cond(jnp.all(on_device(condition)), *branches)


def _varying(values: Any, node: Branch | Loop, scope: Scope) -> Any:
    """Inside `shard_map`, the results of both branches, or of every step, must vary over the same mesh axes."""
    if not jax.sharding.get_abstract_mesh().manual_axes:
        return values
    read = jax.tree.leaves([scope.get(name) for block in node.blocks for name in (*node.reads(), *block.needs())])
    return varying_like(values, [x for x in read if isinstance(x, Tracer)])


def run_loop(runner: "Interpreter", node: Loop, scope: Scope) -> list[Any]:
    condition, state = or_zero(scope[node.condition]), [scope[name] for name in node.first_state]
    for steps in range(MAX_UNROLLED + 1):
        if not _is_known(condition):
            return _LoopCompiler(runner, node, scope).run(condition, state)
        if not condition.all():
            return state
        if steps in _COMPILE_AFTER and not isinstance(scope, _CountingScope):
            try:
                return _LoopCompiler(runner, node, scope).run(condition, state)
            except NodeError:
                pass  # unrolling lets shapes change, and meets any real error again
        condition, *state = runner.block(node.body, state, scope)
    raise dynamic_shape_error(node, f"its shapes change from step to step, and it has more than {MAX_UNROLLED} steps")


class _LoopCompiler:
    def __init__(self, runner: "Interpreter", loop: Loop, scope: Scope) -> None:
        self.runner, self.loop, self.scope = runner, loop, scope
        self.read = set(replace(loop.body, arguments=[]).needs())
        self.invariants = {name: loop_invariant(scope[name]) for name in loop.body.needs() if is_half(scope[name])}
        self.shapes: dict[str, Any] = {}  # of what the body's own nodes make, which are the same at every step
        self.jitted_step = jax.jit(self.traced_step)  # `jit` keeps each trace, so one serves all three steps

    def run(self, condition: Any, state: list[Any]) -> list[Any]:
        first = on_device(state)
        first = cast_to_types(first, first)  # a weak type would change in the first step
        for rounds in itertools.count(1):  # a variable that one step sets may decide another's type in the next
            first, before = self.with_stable_types(first, state), first
            if rounds > len(first) or (rounds > 1 and len(jax.tree.leaves(first)) == len(jax.tree.leaves(before))):
                break

        def step(values: list[Any]) -> tuple[Array, list[Any]]:
            go_on, *new = self.jitted_step(self.as_read(values))
            return _varying((jnp.all(go_on), cast_to_types(new, first)), self.loop, self.scope)

        first = _varying(first, self.loop, self.scope)
        counted = self.count_steps(state, first) if _is_known(condition) and self.loop.on_host else None
        if counted is None:
            return while_loop(step, _varying(jnp.all(on_device(condition)), self.loop, self.scope), first)
        count, known = counted
        last = lax.scan(lambda values, _: (step(values)[1], None), first, length=count)[0]
        return [exact if isinstance(exact, np.ndarray) else value for exact, value in zip(known, last)]

    def traced_step(self, state: list[Any]) -> list[Any]:
        def shape_of(x: Any) -> jax.ShapeDtypeStruct:
            return jax.ShapeDtypeStruct(x.shape, np.float32 if x.dtype == object else x.dtype)

        made = ChainMap({name: read() for name, read in self.invariants.items()}, self.scope)
        results = self.runner.block(self.loop.body, state, made)
        self.shapes |= {n: jax.tree.map(shape_of, made[n]) for node in self.loop.body.nodes for n in node.writes()}
        return on_device(results)

    def as_read(self, state: list[Any]) -> list[Any]:
        """Without the variables that a step only writes, whose types then need no new trace."""
        return [value if name in self.read else None for name, value in zip(self.loop.body.arguments, state)]

    def with_stable_types(self, first: list[Any], given: list[Any]) -> list[Any]:
        """The first state, where each value that gives way has the type that a step gives it."""
        declared, (_, *stepped) = self.runner.graph.type, self.jitted_step.eval_shape(self.as_read(first))
        values, types = list(first), list(first)
        for n, (variable, value, after) in enumerate(zip(self.loop.state, first, stepped)):
            if have_one_type(value, after):
                types[n] = promoted_type(value, after) if any(map(is_pair, jax.tree.leaves(after, is_pair))) else value
                continue
            if value is not None and gives_way(after, declared(variable.result)):
                continue
            # PIR starts a variable that is not set with a scalar or with zeros, of any shape and dtype.
            is_filler = isinstance(given[n], np.ndarray) and (given[n].size <= 1 or not given[n].any())
            values[n], types[n] = None if is_filler and variable.argument not in self.read else value, after
            if not gives_way(values[n], declared(variable.argument)):
                change = f"{type_text(value)} to {type_text(after)}"
                raise dynamic_shape_error(self.loop, f"its state changes from {change}, and values decide how often")
        return cast_to_types(values, types)

    def count_steps(self, state: list[Any], types: list[Any]) -> tuple[int, list[Any]] | None:
        """The number of steps, and the last state as far as it is known, from the host's nodes alone."""
        body, scope = self.loop.body, ChainMap(self.shapes, self.scope)
        hosted = {name for node in body.walk() if node.on_host for name in node.writes()}
        needed = hosted & upstream(body, hosted.intersection(body.results), through_shapes=False)
        # Of the other values there is only the shape. A node that needs more fails, and the loop is unrolled.
        body = body.rewritten(lambda node: [node] if needed.intersection(node.writes()) else [])
        for count in range(1, MAX_COUNTED):
            state = [x if x is None or isinstance(x, np.ndarray) else like for x, like in zip(state, types)]
            condition, *state = self.runner.block(body, state, _CountingScope({}, scope))
            if not _is_known(condition):
                return None
            if not condition.all():
                return count, state
        return None


class _CountingScope(ChainMap[str, Any]):
    def __missing__(self, name: str) -> object:
        return SKIPPED
