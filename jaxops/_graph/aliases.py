"""Makes a write show in every variable that shares the written one's memory. It runs before single assignment.

In Paddle a detached view shares its source's memory, and so do a PIR branch's or loop's results and what was yielded.
Which of them share at a given write can depend on values. So each variable that might gets an identity, which travels
with it, and a write is followed by a node for each of the others. Pruning drops all of this where nothing reads them.
"""

from collections.abc import Iterator
from dataclasses import replace

from jaxops._base.traits import Aliases
from jaxops._graph.facts import first_slot, has, reached, trait, variables
from jaxops._graph.graph import UNDEFINED, Block, Graph, Node, unary

_COUNT = "count of identities"


def with_shared_writes(graph: Graph) -> Graph:
    storage, links = variables(graph), dict[str, list[str]]()

    def variable(name: str) -> str:
        return storage.get(name, name)

    for node in graph.body.walk():
        for pair in _shared(node):
            first, second = map(variable, pair)
            if UNDEFINED not in pair and not graph.type(first).is_array:
                links.setdefault(first, []).append(second)
                links.setdefault(second, []).append(first)

    def identity(name: str) -> str:
        return f"identity of {variable(name)}"

    def identify(name: str, label: str, source: str | None = None) -> Node:
        inputs = {"Count": [_COUNT]} | ({"Source": [identity(source)]} if source else {})
        return Node("_identity", label, inputs, {"Count": [_COUNT], "Out": [identity(name)]})

    def passed(pairs: list[tuple[str, str]], label: str) -> list[Node]:
        """Each source's identity goes to its target, all at once."""
        pairs = [
            (source, target) for source, target in pairs if variable(source) in links and variable(target) in links
        ]
        held = [unary("assign", label, identity(source), f"next {identity(target)}") for source, target in pairs]
        return held + [unary("assign", label, f"next {identity(target)}", identity(target)) for _, target in pairs]

    def rewrite(block: Block, outer: set[str]) -> Block:
        defined, nodes = outer | set(block.arguments), list[Node]()
        for node in block.nodes:
            nodes += control_flow(node, defined) if node.blocks else op(node, defined)
            inside = (inner for block in node.blocks for inner in block.walk())  # a legacy block sets outer variables
            defined.update(variable(name) for each in (node, *inside) for name in each.writes())
        return replace(block, nodes=nodes)

    def op(node: Node, defined: set[str]) -> Iterator[Node]:
        yield node
        for name in filter(links.__contains__, map(variable, node.writes())):
            if name not in defined or has(node, Aliases):
                yield identify(name, node.label, next((source for source, _ in _shared(node)), None))
                continue
            for other in sorted(reached(links, [name]) & defined - {name}):
                inputs = {"X": [other], "Own": [identity(other)], "Written": [name], "Writer": [identity(name)]}
                yield Node("_after_write", node.label, inputs, {"Out": [other]})

    def control_flow(node: Node, defined: set[str]) -> Iterator[Node]:
        outputs, arguments = node.outputs["Out"], node.blocks[0].arguments
        yield from (identify(name, node.label) for name in (*outputs, *arguments) if name in links)
        yield from passed(list(zip(node.inputs["X"], arguments)), node.label)
        blocks = []
        for block in (rewrite(block, defined) for block in node.blocks):
            pairs = zip(block.results[1:], arguments) if node.op == "while" else zip(block.results, outputs)
            blocks.append(replace(block, nodes=block.nodes + passed(list(pairs), node.label)))
        yield replace(node, blocks=tuple(blocks))
        yield from passed(list(zip(arguments, outputs)), node.label)

    if not links:
        return graph
    given = [*graph.body.arguments, *(weight.name for weight in graph.weights)]
    start = [Node("fill_constant", "the inputs", {}, {"Out": [_COUNT]}, {"dtype": 2})]
    start += [identify(name, "the inputs") for name in links]
    body = rewrite(graph.body, set(given))
    return replace(graph, body=replace(body, nodes=start + body.nodes))


def _shared(node: Node) -> Iterator[tuple[str, str]]:
    """The pairs of variables that the node may leave in one memory, the source first."""
    if node.op == "while" and node.blocks:
        (body,) = node.blocks
        yield from zip(node.inputs["X"], body.arguments)
        yield from zip(body.results[1:], body.arguments)
        yield from zip(body.arguments, node.outputs["Out"])
    elif node.blocks:
        for block in node.blocks:
            yield from zip(block.results, node.outputs["Out"])
    elif trait(node, Aliases):
        yield from zip(node.inputs.get(first_slot(node), ()), node.writes())
