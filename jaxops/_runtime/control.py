"""Branches and loops, while JAX traces.

A known condition is followed on the host. A loop becomes a `scan` where its count is known, its state keeps its shape
and no size in it depends on the counter; a `while_loop` where values decide the count; and otherwise it is unrolled.
"""

from collections import ChainMap
from collections.abc import MutableMapping
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._base.dtypes import UNSET
from jaxops._graph.facts import reached, sources
from jaxops._graph.graph import Block, Graph, Node
from jaxops._registry import call
from jaxops._runtime import loops
from jaxops._runtime.errors import Declined, InputsRefused, NeedsValues

Scope = MutableMapping[str, Any]
MAX_UNROLLED = 4096
# The first steps often change a shape, as by broadcasting, where no later one does.
_COMPILE_AFTER = (0, 1, 16, 256)
MAX_COUNTED = 2**16  # a longer loop finds its count on the device


class Runner(Protocol):
    @property
    def graph(self) -> Graph: ...

    def block(self, block: Block, arguments: list[Any], scope: Scope) -> list[Any]: ...


def on_device(values: Any) -> Any:
    return jax.tree.map(lambda value: call.on_device("apply", "a result", value), values)


def _is_known(condition: Any) -> bool:
    return isinstance(condition, np.ndarray) and condition.dtype != object


def _is_placeholder(value: Any) -> bool:
    """PIR gives a loop's variable that is not set yet a constant, of any shape and dtype."""
    return isinstance(value, np.ndarray) and (value.size <= 1 or not value.any())


def _entering(values: list[Any]) -> list[Any]:
    """For a function that JAX traces apart, where None stands for a value that is not set."""
    return on_device([None if value is UNSET else value for value in values])


def _leaving(values: list[Any]) -> list[Any]:
    return [UNSET if value is None else value for value in values]


def _fits(value: Any, like: Any) -> bool:
    """Paddle lets a value pass between the shapes () and (1,)."""
    if isinstance(value, list) or isinstance(like, list):
        return type(value) is type(like) and len(value) == len(like) and all(map(_fits, value, like))
    if value is None or like is None:
        return value is like
    same_kind = jnp.issubdtype(value.dtype, jnp.inexact) == jnp.issubdtype(like.dtype, jnp.inexact)
    return same_kind and (value.shape == like.shape or {value.shape, like.shape} == {(), (1,)})


def _is_lost(graph: Graph, name: str, value: Any) -> bool:
    """A scalar that the file declares with axes follows from a variable that is not set, so any shape may take it."""
    return getattr(value, "ndim", None) == 0 and graph.type(name).rank > 0


def _conformed(values: list[Any], likes: list[Any]) -> list[Any]:
    def conform(value: Array, like: Any) -> Array:
        return lax.convert_element_type(
            value.reshape(like.shape) if value.ndim else jnp.full(like.shape, value), like.dtype
        )

    def zeros(like: Any) -> Array:
        return jnp.zeros(like.shape, like.dtype)

    return [jax.tree.map(zeros, b) if a is None else jax.tree.map(conform, a, b) for a, b in zip(values, likes)]


def branch(runner: Runner, node: Node, scope: Scope) -> list[Any]:
    condition = scope[node.inputs["Condition"][0]]
    if _is_known(condition):
        return runner.block(node.blocks[0 if condition.all() else 1], [], scope)
    # `jit` keeps each trace, so asking for the shapes first costs nothing more.
    branches = [jax.jit(lambda b=block: _entering(runner.block(b, [], ChainMap({}, scope)))) for block in node.blocks]
    try:
        first, second = (traced.eval_shape() for traced in branches)
    except InputsRefused as error:
        raise NeedsValues(node.label, f"both branches are compiled, and one of them fails ({error})") from error
    likes = []
    for a, b, a_name, b_name in zip(first, second, *(block.results for block in node.blocks)):
        if b is None or (a is not None and _is_lost(runner.graph, b_name, b)):
            likes.append(a)
        elif a is None or _is_lost(runner.graph, a_name, a):
            likes.append(b)
        elif _fits(a, b):
            likes.append(jax.tree.map(lambda x, y: x.update(dtype=jnp.promote_types(x.dtype, y.dtype)), a, b))
        else:
            raise NeedsValues(node.label, f"its branches give {_shown(a)} and {_shown(b)}")
    chosen = jnp.all(on_device(condition))
    return _leaving(lax.cond(chosen, *(lambda traced=traced: _conformed(traced(), likes) for traced in branches)))


def _shown(value: Any) -> str:
    return f"a list of {len(value)}" if isinstance(value, list) else f"{value.dtype}{list(value.shape)}"


def loop(runner: Runner, node: Node, scope: Scope) -> list[Any]:
    condition, state = scope[node.inputs["Condition"][0]], [scope[name] for name in node.inputs["X"]]
    for steps in range(MAX_UNROLLED + 1):
        if not _is_known(condition):
            return _compiled(runner, node, scope, condition, state)
        if not condition.all():
            return state
        if steps in _COMPILE_AFTER and not isinstance(scope, _Rehearsal):
            try:
                return _compiled(runner, node, scope, condition, state)
            except Declined:
                pass  # unrolling lets shapes change, and meets any real refusal again
        condition, *state = runner.block(node.blocks[0], state, scope)
    raise NeedsValues(node.label, f"its shapes change from step to step, and it has more than {MAX_UNROLLED} steps")


def _compiled(runner: Runner, node: Node, scope: Scope, condition: Any, state: list[Any]) -> list[Any]:
    (body,) = node.blocks
    read = set(Block([], body.nodes, body.results).needs())
    unread = [name not in read for name in body.arguments]

    shapes: dict[str, Any] = {}  # of what the body's own nodes make, which are the same at every step

    @jax.jit
    def traced(given: list[Any]) -> list[Any]:
        made = ChainMap({}, scope)
        results = runner.block(body, _leaving(given), made)
        for name in (name for inner in body.nodes for name in inner.writes()):
            shapes[name] = jax.tree.map(
                lambda x: jax.ShapeDtypeStruct(x.shape, np.float32 if x.dtype == object else x.dtype), made[name]
            )
        return _entering(results)

    def as_read(values: list[Any]) -> list[Any]:
        return [None if skipped else value for skipped, value in zip(unread, values)]

    def settled(first: list[Any]) -> list[Any]:
        """The state, with zeros for each variable that only a step sets."""
        likes = traced.eval_shape(as_read(first))[1:]
        for n, (value, like) in enumerate(zip(first, likes)):
            if (
                _fits(value, like)
                or like is None
                or (value is not None and _is_lost(runner.graph, body.results[n + 1], like))
            ):
                likes[n] = value
            elif value is None or (unread[n] and _is_placeholder(state[n])):
                first[n] = None
            elif not _is_lost(runner.graph, body.arguments[n], value):
                change = f"{_shown(value)} to {_shown(like)}"
                raise NeedsValues(node.label, f"its state changes from {change}, and values decide how often")
        return _conformed(first, likes)

    first = settled(settled(_conformed(*[_entering(state)] * 2)))

    def step(values: list[Any]) -> tuple[Array, list[Any]]:
        go_on, *new = traced(as_read(values))
        return jnp.all(go_on), _conformed(new, first)

    counted = (
        _rehearsed(runner, node, ChainMap(shapes, scope), state, first)
        if _is_known(condition) and node.on_host
        else None
    )
    if counted is None:
        return _leaving(loops.while_loop(step, jnp.all(on_device(condition)), first))
    count, known = counted
    last = _leaving(lax.scan(lambda values, _: (step(values)[1], None), first, length=count)[0])
    return [
        exact if isinstance(exact, np.ndarray) and exact is not UNSET else value for exact, value in zip(known, last)
    ]


def _rehearsed(runner: Runner, node: Node, scope: Scope, state: list[Any], likes: list[Any]) -> Any:
    """The number of steps, and the last state as far as it is known, from the host's nodes alone."""
    (body,) = node.blocks
    hosted = {name for inner in body.walk() if inner.on_host for name in inner.writes()}
    needed = hosted & reached(sources(body, through_shapes=False), hosted.intersection(body.results))
    # Of the other values there is only the shape. A node that needs more fails, and the loop is unrolled.
    body = body.rewritten(lambda inner: [] if needed.isdisjoint(inner.writes()) else [inner])
    for count in range(1, MAX_COUNTED):
        state = [value if isinstance(value, np.ndarray) else like for value, like in zip(state, likes)]
        condition, *state = runner.block(body, state, _Rehearsal({}, scope))
        if not _is_known(condition):
            return None
        if not condition.all():
            return count, state
    return None


class _Rehearsal(ChainMap[str, Any]):
    def __missing__(self, name: str) -> None:
        return None
