"""Puts a graph in inference mode or in training mode."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from jaxops._base.declare import Attrs
from jaxops._base.traits import Trains
from jaxops._graph.facts import trait
from jaxops._graph.graph import Block, Carried, FreshNames, Graph, Loop, Node, Op, unary
from jaxops._graph.passes import graph_pass
from jaxops._graph.single_assignment import to_single_assignment
from jaxops._registry.records import RECORDS


def statistics(graph: Graph) -> set[str]:
    """The weights that training updates by itself, such as a batch norm's running mean."""
    return {name for node in graph.body.ops() for name in _statistics(node).values()}


def freezable(graph: Graph) -> set[str]:
    """The names by which a node can be kept in inference mode."""
    return {name for node in graph.body.ops() if trait(node, Trains) for name in _freezing_names(node)}


def _statistics(node: Op) -> dict[str, str]:
    """By the output slot that gives each its new value."""
    trains = trait(node, Trains)
    return {new: node.inputs[old][0] for old, new in trains.updates.items() if old in node.inputs} if trains else {}


def _freezing_names(node: Op) -> list[str]:
    return list(_statistics(node).values()) or node.writes()


def _in_mode(node: Op, attrs: Attrs) -> Op:
    known = RECORDS[node.op].schema.attrs
    return replace(node, attrs=node.attrs | {name: value for name, value in attrs.items() if name in known})


@graph_pass
def to_inference_mode(graph: Graph) -> Graph:
    """Nothing is random, and no weight is written."""
    graph = graph.with_ops(lambda op: [_in_mode(op, trains.inference) if (trains := trait(op, Trains)) else op])
    return replace(graph, updates={})


@graph_pass
def to_training_mode(graph: Graph, frozen: Collection[str] = ()) -> Graph:
    """The body takes a random key as its last argument, and `updates` has the new statistics.

    A node's own key is its block's, folded with the node's index. So an earlier pass that added a node would change
    the masks that a user's key gives.
    """
    names, weights = FreshNames(graph), graph.weight_names

    def train(block: Block, key: str) -> Block:
        groups = (train_node(node, key, index) for index, node in enumerate(block.nodes))
        return replace(block, nodes=[node for group in groups for node in group])

    def train_node(node: Node, block_key: str, index: int) -> Iterator[Node]:
        trains = trait(node, Trains)
        if node.blocks or (trains and trains.key):
            yield unary(node.origin, "_fold_in", block_key, key := names.like("key"), number=index)
        if isinstance(node, Loop):
            yield from train_loop(node, key)
        elif trains is None or not isinstance(node, Op):
            yield node.with_blocks(lambda branch: train(branch, key))
        elif any(name in frozen for name in _freezing_names(node)):
            yield _in_mode(node, trains.inference)
        else:  # it writes its statistics in place, until single assignment
            inputs = node.inputs | ({trains.key: [key]} if trains.key else {})
            outputs = node.outputs | {slot: [name] for slot, name in _statistics(node).items() if name in weights}
            yield replace(_in_mode(node, trains.training), inputs=inputs, outputs=outputs)

    def train_loop(loop: Loop, key: str) -> Iterator[Node]:
        """With a counter in its state, so that each step draws anew."""
        step, step_key = Carried(*(names.like("step") for _ in range(4))), names.like("key")
        draw = Op(loop.origin, "_fold_in", {"X": [key], "Step": [step.argument]}, {"Out": [step_key]})
        count = unary(loop.origin, "increment", step.argument, step.result)
        body = replace(loop.body, nodes=[draw, count, *train(loop.body, step_key).nodes])
        yield Op(loop.origin, "fill_constant", {}, {"Out": [step.first]}, {"dtype": 2})
        yield replace(loop, body=body).with_state([*loop.state, step])

    key = names.like("key")
    body = replace(train(graph.body, key), arguments=[*graph.body.arguments, key])
    return to_single_assignment(replace(graph, body=body, types=names.types))
