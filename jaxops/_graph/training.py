"""Puts a graph in inference mode or in training mode."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from jaxops._base.declare import Attrs
from jaxops._base.traits import Trains
from jaxops._graph.facts import trait
from jaxops._graph.graph import Block, Graph, Names, Node, unary
from jaxops._graph.single_assignment import single_assignment
from jaxops._registry.records import RECORDS


def statistics(graph: Graph) -> set[str]:
    """The weights that training updates by itself, such as a batch norm's running mean."""
    return {name for node in graph.body.walk() for name in _updated(node).values()}


def freezable(graph: Graph) -> set[str]:
    """The names by which a node can be kept in inference mode."""
    return {name for node in graph.body.walk() if trait(node, Trains) for name in _handles(node)}


def _updated(node: Node) -> dict[str, str]:
    """By the output slot that gives each its new value."""
    trains = trait(node, Trains)
    return {new: node.inputs[old][0] for old, new in trains.updates.items() if old in node.inputs} if trains else {}


def _handles(node: Node) -> list[str]:
    return list(_updated(node).values()) or list(node.writes())


def _with(node: Node, attrs: Attrs) -> Node:
    known = RECORDS[node.op].schema.attrs
    return replace(node, attrs=node.attrs | {name: value for name, value in attrs.items() if name in known})


def for_inference(graph: Graph) -> Graph:
    """Nothing is random, and no weight is written."""

    def infer(node: Node) -> Iterator[Node]:
        trains = trait(node, Trains)
        yield _with(node, trains.inference) if trains else node

    return replace(graph, body=graph.body.rewritten(infer), updates={})


def for_training(graph: Graph, frozen: Collection[str] = ()) -> Graph:
    """The body takes a random key as its last argument, and `updates` has the new statistics."""
    names, weights = Names(graph), {weight.name for weight in graph.weights}

    def train(block: Block, key: str) -> Block:
        nodes = []
        for index, node in enumerate(block.nodes):
            trains = trait(node, Trains)
            if node.blocks or (trains and trains.key):
                own = names.like("key")
                nodes.append(unary("_fold_in", node.label, key, own, number=index))
            if node.op == "while":
                nodes += train_loop(node, own)
            elif trains is None:
                nodes.append(replace(node, blocks=tuple(train(branch, own) for branch in node.blocks)))
            elif any(name in frozen for name in _handles(node)):
                nodes.append(_with(node, trains.inference))
            else:
                inputs = node.inputs | ({trains.key: [own]} if trains.key else {})
                outputs = node.outputs | {slot: [name] for slot, name in _updated(node).items() if name in weights}
                nodes.append(replace(_with(node, trains.training), inputs=inputs, outputs=outputs))
        return replace(block, nodes=nodes)

    def train_loop(node: Node, key: str) -> list[Node]:
        """With a counter in its state, so that each step draws anew."""
        zero, step, following, last, own = (names.like("step") for _ in range(5))
        body = train(node.blocks[0], own)
        counting = [
            Node("_fold_in", node.label, {"X": [key], "Step": [step]}, {"Out": [own]}),
            unary("increment", node.label, step, following),
        ]
        return [
            Node("fill_constant", node.label, {}, {"Out": [zero]}, {"dtype": 2}),
            replace(
                node,
                inputs=node.inputs | {"X": [*node.inputs["X"], zero]},
                outputs={"Out": [*node.outputs["Out"], last]},
                blocks=(Block([*body.arguments, step], counting + body.nodes, [*body.results, following]),),
            ),
        ]

    key = names.like("key")
    body = replace(train(graph.body, key), arguments=[*graph.body.arguments, key])
    return single_assignment(replace(graph, body=body, types=names.types))
