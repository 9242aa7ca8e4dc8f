"""The one place that tells the shapes () and (1,) apart.

Before 2.5 Paddle had no 0-d tensors. Such a file declares a sum or one element as (1,), and its next op counts on the
axis. Later files still let a variable pass between the two shapes.
"""

from collections.abc import Iterator
from dataclasses import replace

from jaxops._graph.graph import FreshNames, Graph, Node, Op, Segment, unary
from jaxops._graph.graph_pass import graph_pass

OLD_SCALAR = (1,)


def is_same_shape(a: tuple[int, ...], b: tuple[int, ...]) -> bool:
    return a == b or {a, b} == {(), OLD_SCALAR}


@graph_pass
def restore_scalar_axes(graph: Graph) -> Graph:
    """A node that may give () for a value that is declared (1,) is followed by one that adds the axis."""
    names = FreshNames(graph)

    def keeps_the_axis(node: Op) -> bool:
        """The simplifier looks through these, so they are best left bare."""
        is_copy = node.op == "assign" and graph.type(node.inputs["X"][0]).shape == OLD_SCALAR
        return is_copy or node.op in ("stack", "concat")

    def restore(node: Node) -> Iterator[Node]:
        bare = {name: names.like(name) for name in node.writes() if graph.type(name).shape == OLD_SCALAR}
        if not bare or isinstance(node, Segment) or (isinstance(node, Op) and keeps_the_axis(node)):
            yield node
            return
        yield node.writing(lambda name: bare.get(name, name))
        yield from (unary(node.origin, "_at_least_1d", source, name) for name, source in bare.items())

    return replace(graph, body=graph.body.rewritten(restore), types=names.types)
