"""Runs a whole graph as one function that JAX can trace, as `apply` does."""

from collections.abc import Callable, Collection
from typing import Any

from jaxops._base.auto_cast import Policy
from jaxops._graph.graph import Graph
from jaxops._graph.passes.host_nodes import mark_host_nodes
from jaxops._graph.passes.padding import pad_to_fixed_shapes
from jaxops._graph.passes.precision import apply_policy
from jaxops._graph.pipelines import optimise, prepare
from jaxops._runtime.failures import dynamic_shape_error, in_the_files_terms
from jaxops._runtime.interpreter import interpret
from jaxops.errors import DynamicShapeError


def obstacles(checked: Graph) -> list[DynamicShapeError]:
    """Why `apply` cannot run the graph, as far as that shows without tracing."""
    return [dynamic_shape_error(*obstacle) for obstacle in pad_to_fixed_shapes(prepare(checked))[1]]


def as_function(
    checked: Graph, frozen: Collection[str] | None, half: str | None, policy: Policy | None = None
) -> Callable[..., Any]:
    """`run(weights, arguments)`, for JAX to trace."""
    plain, found = pad_to_fixed_shapes(prepare(checked, frozen))
    if found:
        raise dynamic_shape_error(*found[0])
    fast = mark_host_nodes(optimise(apply_policy(plain, policy) if policy else plain, half))
    return lambda *inputs: in_the_files_terms(
        lambda: interpret(fast, *inputs), lambda: interpret(mark_host_nodes(plain), *inputs)
    )
