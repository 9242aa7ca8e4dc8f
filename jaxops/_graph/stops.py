"""Stops gradients where the exported code did, by `no_grad` or by `stop_gradient`.

PIR marks each value as stopped or not. Most marks only repeat those of the op's inputs, and Paddle does not carry
them through loops and tensor arrays. So a stop is an op with an input that has a gradient, and a result that has none.
"""

from collections.abc import Iterator
from dataclasses import replace

import jax.numpy as jnp

from jaxops._graph.graph import Graph, Names, Node, renamed, unary


def with_stops(graph: Graph) -> Graph:
    def marked(name: str, stopped: bool) -> bool:
        kind = graph.type(name)
        return kind.stop_gradient is stopped and kind.dtype is not None and jnp.issubdtype(kind.dtype, jnp.inexact)

    def is_reached(node: Node) -> bool:
        return not node.blocks and any(marked(name, False) for name in node.reads())

    # An export made under `no_grad` stops everything, and says nothing of the model.
    if not any(is_reached(node) and any(marked(name, False) for name in node.writes()) for node in graph.body.walk()):
        return graph
    names = Names(graph)

    def stop(node: Node) -> Iterator[Node]:
        inner = {name: names.like(name) for name in node.writes() if marked(name, True) and is_reached(node)}
        yield replace(node, outputs=renamed(node.outputs, lambda name: inner.get(name, name))) if inner else node
        yield from (unary("_stop_gradient", node.label, source, name) for name, source in inner.items())

    return replace(graph, body=graph.body.rewritten(stop), types=names.types)
