"""Stops gradients where the exported code did, by `no_grad` or by `stop_gradient`.

PIR marks each value as stopped or not. Most marks only repeat those of the op's inputs, and Paddle does not carry
them through loops and tensor arrays. So a stop is an op with an input that has a gradient, and a result that has none.
"""

from collections.abc import Iterator

import jax.numpy as jnp

from jaxops._graph.graph import FreshNames, Graph, Op, unary
from jaxops._graph.graph_pass import graph_pass


@graph_pass
def insert_stop_gradients(graph: Graph) -> Graph:
    def marked(values: list[str], *, stopped: bool) -> list[str]:
        dtypes = {name: graph.type(name).dtype for name in values if graph.type(name).stop_gradient is stopped}
        return [name for name, dtype in dtypes.items() if dtype is not None and jnp.issubdtype(dtype, jnp.inexact)]

    # An export made under `no_grad` stops everything, and says nothing of the model.
    if not any(marked(op.reads(), stopped=False) and marked(op.writes(), stopped=False) for op in graph.body.ops()):
        return graph
    names = FreshNames(graph)

    def stop(node: Op) -> Iterator[Op]:
        stops = marked(node.writes(), stopped=True) if marked(node.reads(), stopped=False) else []
        unstopped = {name: names.like(name) for name in stops}
        yield node.writing(lambda name: unstopped.get(name, name))
        yield from (unary(node.origin, "_stop_gradient", source, name) for name, source in unstopped.items())

    return graph.with_ops(stop, names)
