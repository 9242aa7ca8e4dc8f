"""Makes a write show in every variable that shares the written one's memory. It runs before single assignment.

In Paddle a detached view shares its source's memory, and so do a PIR branch's or loop's results and what was yielded.
Which of them share at a given write can depend on values, so the graph itself has to work that out:

1. Link the variables that may ever share memory.
2. Give each linked variable a second one, its tag, which numbers its tensor and its memory. A first write draws a new
   tag, a view keeps its source's memory number, and control flow passes tags along with their variables.
3. After any later write, add an `_after_write` for each linked variable, which takes the new value if the tags agree.

Pruning drops all of this where nothing reads it, which is nearly everywhere.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from jaxops._base.traits import Aliases
from jaxops._graph.facts import first_slot, has_trait, in_place_variables, reachable
from jaxops._graph.graph import UNSET, Block, Branch, Graph, Loop, Node, Op, Origin, unary
from jaxops._graph.graph_pass import graph_pass

_COUNT = "count of tags"


@graph_pass
def propagate_aliased_writes(graph: Graph) -> Graph:
    tagger = _Tagger(graph)
    if not tagger.links:
        return graph
    origin = Origin("the inputs")
    start = [Op(origin, "fill_constant", {}, {"Out": [_COUNT]}, {"dtype": 2})]
    start += [tagger.new_tag(origin, name) for name in tagger.links]
    body = tagger.block(graph.body, graph.weight_names)
    return replace(graph, body=replace(body, nodes=[*start, *body.nodes]))


def _shared_memory(node: Node) -> list[tuple[str, str]]:
    """The pairs of variables that the node may leave in one memory, the source first."""
    if isinstance(node, Op) and has_trait(node, Aliases):
        return list(zip(node.inputs.get(first_slot(node), ()), node.writes()))
    return node.flows() if isinstance(node, Branch | Loop) else []


class _Tagger:
    def __init__(self, graph: Graph) -> None:
        self.in_place, self.links = in_place_variables(graph), dict[str, list[str]]()
        for pair in (pair for node in graph.body.walk() for pair in _shared_memory(node)):
            source, target = map(self.variable, pair)
            if UNSET not in pair and not graph.type(source).is_array:
                self.links.setdefault(source, []).append(target)
                self.links.setdefault(target, []).append(source)

    def variable(self, name: str) -> str:
        return self.in_place.get(name, name)

    def tag(self, name: str) -> str:
        return f"tag of {self.variable(name)}"

    def new_tag(self, origin: Origin, name: str, view_of: str | None = None) -> Op:
        inputs = {"Count": [_COUNT]} | ({"Source": [self.tag(view_of)]} if view_of else {})
        return Op(origin, "_new_tag", inputs, {"Count": [_COUNT], "Out": [self.tag(name)]})

    def pass_tags(self, origin: Origin, pairs: Iterable[tuple[str, str]]) -> list[Node]:
        """Each source's tag goes to its target. All are read before any is written, as a step may swap variables."""
        tags = [[*map(self.tag, pair)] for pair in pairs if all(self.variable(name) in self.links for name in pair)]
        held = [unary(origin, "assign", source, f"next {target}") for source, target in tags]
        return [*held, *(unary(origin, "assign", f"next {target}", target) for _, target in tags)]

    def block(self, block: Block, outer: set[str]) -> Block:
        defined, nodes = outer | set(block.arguments), list[Node]()
        for node in block.nodes:
            nodes += self.control_flow(node, defined) if isinstance(node, Branch | Loop) else self.op(node, defined)
            # A legacy block sets outer variables.
            defined.update(self.variable(name) for each in node.walk() for name in each.writes())
        return replace(block, nodes=nodes)

    def op(self, node: Node, defined: set[str]) -> Iterator[Node]:
        yield node
        for name in (name for name in map(self.variable, node.writes()) if name in self.links):
            if name not in defined or has_trait(node, Aliases):
                yield self.new_tag(node.origin, name, next((source for source, _ in _shared_memory(node)), None))
                continue
            for other in sorted(reachable(self.links, [name]) & defined - {name}):
                inputs = {"X": [other], "Own": [self.tag(other)], "Written": [name], "Writer": [self.tag(name)]}
                yield Op(node.origin, "_after_write", inputs, {"Out": [other]})

    def control_flow(self, node: Branch | Loop, defined: set[str]) -> Iterator[Node]:
        state, is_loop = (node.state, True) if isinstance(node, Loop) else ([], False)

        def with_tags(block: Block) -> Block:
            # A step's results become the next one's arguments, and a branch's become the outputs.
            pairs = [(v.result, v.argument) for v in state] if is_loop else zip(block.results, node.outputs)
            return replace(block, nodes=self.block(block, defined).nodes + self.pass_tags(node.origin, pairs))

        names = [*node.outputs, *(v.argument for v in state)]
        yield from (self.new_tag(node.origin, name) for name in names if name in self.links)
        yield from self.pass_tags(node.origin, [(v.first, v.argument) for v in state])
        yield node.with_blocks(with_tags)
        yield from self.pass_tags(node.origin, [(v.argument, v.last) for v in state])
