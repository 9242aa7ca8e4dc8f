"""Gives a graph fixed shapes where it can have them, and finds the nodes that keep it from being one program.

An op such as NMS then gives its rows padded. They may go on through ops that treat each row alone, and the padding
is marked again in each output. Any other use of them would take padding for real rows, so it is an obstacle.
"""

from collections.abc import Iterator
from dataclasses import replace

from jaxops._base.traits import Broadcasts, SizedByValues
from jaxops._graph.facts import data, has, holding, row_inputs, static_reads, trait
from jaxops._graph.graph import Graph, Names, Node, printable
from jaxops._registry.records import ROW_COUNT, padded_name


def obstacle(graph: Graph, node: Node, varying: set[str]) -> str | None:
    """Why the node's output shapes do not follow from its input shapes. `varying` is the graph's `data`."""
    if trait(node, SizedByValues) and not varying.isdisjoint(node.reads()):
        return "the shape of its output depends on values"
    if node.op == "while" and not varying.isdisjoint((*node.inputs["Condition"], node.blocks[0].results[0])):
        lists = any(graph.type(name).is_array for name in node.outputs["Out"])
        return "it fills a list, and values decide how often" if lists else None
    needed = (attribute for attribute, name in static_reads(node) if name in varying)
    return next((f"the shape of its output depends on values, through `{printable(a)}`" for a in needed), None)


def padded(graph: Graph) -> tuple[Graph, list[tuple[str, str]]]:
    """The graph with fixed shapes, which runs only if there is no obstacle: a node's label, with the reason."""
    names, varying, obstacles = Names(graph), data(graph), []
    counts: dict[str, str] = {}  # for each padded value, the value that holds its number of real rows

    def pad(node: Node) -> Iterator[Node]:
        read = [name for name in node.needs() if name in counts]
        sized = holding(graph, node, SizedByValues)
        if read:
            rows = row_inputs(graph, node)
            if set(rows) == set(read) and len({counts[name] for name in read}) == 1 and _keeps(node, rows):
                counts.update(dict.fromkeys(node.writes(), counts[read[0]]))
            else:
                obstacles.append((node.label, "it needs to know how many rows an earlier node gave"))
        elif sized and sized.padded and varying.isdisjoint(name for _, name in static_reads(node)):
            count = names.like(ROW_COUNT)
            counts.update({name: count for slot in sized.slots for name in node.outputs.get(slot, ())})
            node = replace(node, op=padded_name(node.op), outputs=node.outputs | {ROW_COUNT: [count]})
        elif reason := obstacle(graph, node, varying):
            obstacles.append((node.label, reason))
        if any(name in counts for block in node.blocks for name in block.results):
            obstacles.append((node.label, "the shape of its output depends on values"))
        yield node

    body = graph.body.rewritten(pad)
    marked = {name: names.like(name) for name in body.results if name in counts}
    marking = [
        Node("_mark_padding", f"output {printable(name)}", {"X": [name], "Rows": [counts[name]]}, {"Out": [new]})
        for name, new in marked.items()
    ]
    body = replace(body, nodes=body.nodes + marking, results=[marked.get(name, name) for name in body.results])
    return replace(graph, body=body, types=names.types), obstacles


def _keeps(node: Node, rows: list[str]) -> bool:
    """Whether the padded values are read only as rows, and by an op whose own rows are fixed."""
    as_attribute = any(name in rows for names in node.attr_inputs.values() for name in names)
    slots = sum(name in rows for names in node.inputs.values() for name in names)
    return not (as_attribute or has(node, SizedByValues)) and slots <= max(len(rows), 2 * has(node, Broadcasts))
