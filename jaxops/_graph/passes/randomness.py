"""Gives each node that draws random numbers a key of its own."""

from collections.abc import Iterator
from dataclasses import replace

from jaxops._graph.facts import draws, upstream
from jaxops._graph.graph import Block, Carried, FreshNames, Graph, Loop, Node, Op, unary
from jaxops._graph.graph_pass import graph_pass


def first_draw(graph: Graph) -> Op | None:
    """Of the nodes that a result depends on."""
    drawing = list(filter(draws, graph.body.ops()))
    needed = upstream(graph.body, graph.body.results) if drawing else ()
    return next((node for node in drawing if any(name in needed for name in node.writes())), None)


@graph_pass
def thread_key(graph: Graph) -> Graph:
    """The body takes a random key as its last argument.

    A node's own key is its block's, folded with the node's index. So an earlier pass that added a node would change
    the numbers that a user's key gives.
    """
    names = FreshNames(graph)

    def keyed(block: Block, key: str) -> Block:
        groups = (keyed_node(node, key, index) for index, node in enumerate(block.nodes))
        return replace(block, nodes=[node for group in groups for node in group])

    def keyed_node(node: Node, block_key: str, index: int) -> Iterator[Node]:
        if not any(map(draws, node.walk())):
            yield node
            return
        key = names.like("key")
        yield unary(node.origin, "_fold_in", block_key, key, number=index)
        if isinstance(node, Op):
            yield replace(node, inputs=node.inputs | {"Seed": [key]})
        elif isinstance(node, Loop):
            yield from keyed_loop(node, key)
        else:
            yield node.with_blocks(lambda branch: keyed(branch, key))

    def keyed_loop(loop: Loop, key: str) -> Iterator[Node]:
        """With a counter in its state, so that each step draws anew."""
        step, step_key = Carried(*(names.like("step") for _ in range(4))), names.like("key")
        draw = Op(loop.origin, "_fold_in", {"X": [key], "Step": [step.argument]}, {"Out": [step_key]})
        count = unary(loop.origin, "increment", step.argument, step.result)
        body = replace(loop.body, nodes=[draw, count, *keyed(loop.body, step_key).nodes])
        yield Op(loop.origin, "fill_constant", {}, {"Out": [step.first]}, {"dtype": 2})
        yield replace(loop, body=body).with_state([*loop.state, step])

    key = names.like("key")
    body = replace(keyed(graph.body, key), arguments=[*graph.body.arguments, key])
    return replace(graph, body=body, types=names.types)
