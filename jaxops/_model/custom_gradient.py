"""The op that a recorded `PyLayer` becomes. It is declared here, since its gradient runs a graph."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
from jax import Array, lax

from jaxops._base.declare import op
from jaxops._formats import recorded
from jaxops._graph import pipelines
from jaxops._registry import records
from jaxops._runtime import one_program

NAME = "_custom_gradient"


@op(NAME, outputs="Out*", pir=None)
def _custom_gradient(
    x: Sequence[Array], value: Sequence[Array], saved: Sequence[Array] | None = None, backward: str = ""
) -> list[Array]:
    """`value`. The graph `backward` takes the gradients of that, and then `saved`, and gives the gradients of `x`."""
    types = tuple((each.shape, each.dtype) for each in x)
    return _with_backward(backward, types, list(x), *lax.stop_gradient((list(value), list(saved or ()))))


records.register(NAME)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def _with_backward(backward: str, types: Any, x: list[Array], value: list[Array], saved: list[Array]) -> list[Array]:
    return value


def _forward(backward: str, types: Any, x: list[Array], value: list[Array], saved: list[Array]) -> Any:
    return value, saved


def _backward(backward: str, types: Any, saved: list[Array], gradients: list[Array]) -> Any:
    graph, _ = pipelines.check(pipelines.assign(recorded.read(backward.encode())))
    results, _ = one_program.as_function(graph, None, None)({}, [*gradients, *saved])
    return [y.reshape(shape).astype(dtype) for y, (shape, dtype) in zip(results, types)], None, None


_with_backward.defvjp(_forward, _backward)
