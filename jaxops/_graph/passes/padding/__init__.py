"""Gives a graph fixed shapes where it can have them, and finds the nodes that keep it from being one program.

An NMS or a selection such as `masked_select` gives as many rows as it finds, and XLA needs their number beforehand. So,
in one walk:

1. Such an op becomes its padded form, which gives the most rows that there can be, and counts the real ones. A slice
   to a computed end keeps the whole axis, and counts in the same way.
2. The count follows the padded axis through the later nodes, by the rules in `rules.py`. A reduction, a gather or a
   scatter leaves the padding out. A size that is read from a padded value is the count, as `sizes.py` explains.
3. After each node the padding is set to 1 again. So no op meets a NaN there, and no gradient comes back from there.
4. Any other use would take padding for real rows, so it is an obstacle.
5. An output may have the rows of an NMS, which also gives their number. Its padding is -1. Any other padded output is
   an obstacle, since the caller could not tell where the real rows end.
"""

from dataclasses import replace

from jaxops._base.traits import SizedByValues
from jaxops._graph.facts import data_dependent_values, has_trait, static_reads
from jaxops._graph.graph import Graph, Loop, Node, Op, Origin, printable
from jaxops._graph.graph_pass import graph_pass
from jaxops._graph.passes.padding import rules
from jaxops._graph.passes.padding.rewriter import Obstacle, Rewriter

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
    rewriter, reasons = Rewriter(graph), dict[str, str]()

    def pad(node: Node) -> list[Node]:
        passed_on = (name for block in node.blocks for name in block.results)
        try:
            if isinstance(node, Op):
                return rewriter.rewritten(node, rules.rule_for(rewriter, node))
            if any(name in rewriter.padded for name in (*node.reads(), *passed_on)):
                raise Obstacle
        except Obstacle:
            reads_padding = any(name in rewriter.padded for name in node.reads())
            reasons[node.id] = "it needs to know how many rows an earlier node gave" if reads_padding else _FROM_VALUES
        return rewriter.rewritten(node, None)

    body = graph.body.rewritten(pad)
    marked, escaping = {}, []
    for name in dict.fromkeys(name for name in (*body.results, *graph.updates.values()) if name in rewriter.padded):
        padding = rewriter.padded[name]
        if padding.may_be_output:
            marked[name] = rewriter.names.like(name)
            inputs, attrs = {"X": [name], "Count": [padding.count]}, {"axis": 0, "value": -1.0}
            body.nodes.append(
                Op(Origin(f"output {printable(name)}"), "_fill_padding", inputs, {"Out": [marked[name]]}, attrs)
            )
        else:
            escaping.append((padding.source, f"{_FROM_VALUES}, and an output of the model has that size"))
    body = replace(body, results=[marked.get(name, name) for name in body.results])
    padded = replace(graph, body=body, types=rewriter.names.types)
    from_data = data_dependent_values(padded)
    found = ((node, reasons.get(node.id) or obstacle(padded, node, from_data)) for node in body.walk() if node.writes())
    return padded, [(node, reason) for node, reason in found if reason] + escaping
