"""Gives a graph fixed shapes where it can have them, and finds the nodes that keep it from being one program.

An op such as NMS gives as many rows as it finds, and XLA needs their number beforehand. So, in one walk:

1. Such an op becomes its padded form, which gives the most rows that there can be, and counts the real ones.
2. The count follows the padded values through each op that treats rows alone, and whose padded inputs share a count.
3. Any other use of them would take padding for real rows, so it is an obstacle.
4. The ops between may have changed the padding, so each padded output has it set to -1 again.
"""

from collections.abc import Iterator
from dataclasses import replace

from jaxops._base.traits import Broadcasts, SizedByValues
from jaxops._graph.facts import applicable_trait, data_dependent_values, has_trait, row_inputs, static_reads
from jaxops._graph.graph import FreshNames, Graph, Loop, Node, Op, Origin, printable
from jaxops._graph.graph_pass import graph_pass
from jaxops._registry.records import ROW_COUNT, padded_name

_FROM_VALUES = "the shape of its output depends on values"


def obstacle(graph: Graph, node: Node, from_data: set[str]) -> str | None:
    """Why the node's output shapes do not follow from its input shapes. `from_data` is `data_dependent_values`."""
    if has_trait(node, SizedByValues) and from_data.intersection(node.reads()):
        return _FROM_VALUES
    if isinstance(node, Loop) and from_data & {node.condition, node.next_condition}:
        fills_a_list = any(graph.type(name).is_array for name in node.outputs)
        return "it fills a list, and values decide how often" if fills_a_list else None
    attribute = next((attribute for attribute, name in static_reads(node) if name in from_data), None)
    return attribute and f"{_FROM_VALUES}, through `{printable(attribute)}`"


@graph_pass
def pad_to_fixed_shapes(graph: Graph) -> tuple[Graph, list[tuple[Node, str]]]:
    """The graph with fixed shapes, which runs only if there is no obstacle: a node, with the reason."""
    names, from_data, obstacles = FreshNames(graph), data_dependent_values(graph), []
    counts: dict[str, str] = {}  # for each padded value, the value that holds its number of real rows

    def pad(node: Node) -> Iterator[Node]:
        padded = {name for name in node.needs() if name in counts}
        sized = applicable_trait(graph, node, SizedByValues) if isinstance(node, Op) else None
        if padded and len({counts[name] for name in padded}) == 1 and _reads_as_rows(graph, node, padded):
            counts.update(dict.fromkeys(node.writes(), counts[padded.pop()]))
        elif padded:
            obstacles.append((node, "it needs to know how many rows an earlier node gave"))
        elif isinstance(node, Op) and sized and sized.padded and from_data.isdisjoint(n for _, n in static_reads(node)):
            count = names.like(ROW_COUNT)
            counts.update({name: count for slot in sized.slots for name in node.outputs.get(slot, ())})
            node = replace(node, op=padded_name(node.op), outputs=node.outputs | {ROW_COUNT: [count]})
        elif reason := obstacle(graph, node, from_data):
            obstacles.append((node, reason))
        if any(name in counts for block in node.blocks for name in block.results):
            obstacles.append((node, _FROM_VALUES))
        yield node

    body = graph.body.rewritten(pad)
    marked = {name: names.like(name) for name in body.results if name in counts}
    marking = [
        Op(Origin(f"output {printable(name)}"), "_mark_padding", {"X": [name], "Rows": [counts[name]]}, {"Out": [new]})
        for name, new in marked.items()
    ]
    body = replace(body, nodes=[*body.nodes, *marking], results=[marked.get(name, name) for name in body.results])
    return replace(graph, body=body, types=names.types), obstacles


def _reads_as_rows(graph: Graph, node: Node, padded: set[str]) -> bool:
    """Whether the padded values are the node's rows and nothing else, as they are not in `x @ x.T`."""
    rows = row_inputs(graph, node)
    if not isinstance(node, Op) or set(rows) != padded or has_trait(node, SizedByValues):
        return False
    as_attribute = any(name in padded for names in node.attr_inputs.values() for name in names)
    uses = sum(name in padded for name in node.reads())
    return not as_attribute and uses <= max(len(rows), 2 if has_trait(node, Broadcasts) else 0)  # x * x
