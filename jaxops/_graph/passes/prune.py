"""Drops the nodes, outputs and loop state that no result depends on."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import compress

from jaxops._graph.facts import upstream
from jaxops._graph.graph import Branch, Graph, Loop, Node, Op
from jaxops._graph.graph_pass import graph_pass


@graph_pass
def drop_unread_sources(graph: Graph) -> Graph:
    """Without the inputs and the weights that nothing reads or updates."""
    used = {*replace(graph.body, arguments=[]).needs(), *graph.updates, *graph.updates.values()}
    stays, weights = [name in used for name in graph.body.arguments], [w for w in graph.weights if w.name in used]
    body = replace(graph.body, arguments=list(compress(graph.body.arguments, stays)))
    inputs = list(compress(graph.inputs, stays))
    return replace(graph, inputs=inputs, weights=weights, buffers=graph.buffers & used, body=body)


@graph_pass
def prune(graph: Graph, kept: Collection[str] = ()) -> Graph:
    needed = upstream(graph.body, [*graph.body.results, *graph.updates.values(), *kept])

    def needed_part(node: Node) -> Iterator[Node]:
        if needed.isdisjoint(node.writes()):
            return
        match node:
            case Op():
                outputs = {slot: names for slot, names in node.outputs.items() if needed.intersection(names)}
                yield replace(node, outputs=outputs)
            case Loop():
                yield node.with_state([variable for variable in node.state if variable.argument in needed])
            case Branch():
                stays = [name in needed for name in node.outputs]
                node = node.with_blocks(lambda block: replace(block, results=list(compress(block.results, stays))))
                yield replace(node, outputs=list(compress(node.outputs, stays)))

    return replace(graph, body=graph.body.rewritten(needed_part))
