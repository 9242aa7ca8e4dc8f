"""Marks the images that XLA's CPU compiler should compute once, into memory.

It copies a cheap producer into each loop that reads it. So each block of a residual network adds up all the earlier
ones again, and an image that is enlarged is computed again for each new pixel.
"""

from collections import defaultdict
from collections.abc import Iterator

from jaxops._base.traits import Broadcasts, Elementwise, Product
from jaxops._graph.facts import downstream, has_trait
from jaxops._graph.graph import FreshNames, Graph, Node, Op, unary
from jaxops._graph.graph_pass import graph_pass


@graph_pass
def store_shared_images(graph: Graph) -> Graph:
    names, readers = FreshNames(graph), defaultdict[str, list[Node]](list)
    from_inputs = downstream(graph.body, graph.body.arguments, through_shapes=False)
    for node in graph.body.walk():
        for name in node.reads():
            readers[name].append(node)

    def is_shared(name: str) -> bool:
        declared, moving = graph.type(name), [n for n in readers[name] if not has_trait(n, Elementwise, Broadcasts)]
        if name not in from_inputs or declared.rank != 4 or declared.dtype != "float32" or not moving:
            return False
        return len(readers[name]) > 1 or not has_trait(moving[0], Product)

    def store(node: Op) -> Iterator[Op]:
        is_cheap = has_trait(node, Elementwise, Broadcasts)
        shared = {name: names.like(name) for name in node.writes() if is_cheap and is_shared(name)}
        yield node.writing(lambda name: shared.get(name, name))
        yield from (unary(node.origin, "_stored", new, name) for name, new in shared.items())

    return graph.with_ops(store, names)
