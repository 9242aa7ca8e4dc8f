"""Puts a graph in inference mode or in training mode."""

from collections.abc import Collection
from dataclasses import replace

from jaxops._base.declare import Attrs
from jaxops._base.traits import Trains
from jaxops._graph.facts import attributes, trait
from jaxops._graph.graph import Graph, Op
from jaxops._graph.graph_pass import graph_pass
from jaxops._graph.passes.single_assignment import to_single_assignment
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


def _trains(node: Op) -> bool:
    trains = trait(node, Trains)
    return trains is not None and attributes(_in_mode(node, trains.training)) == attributes(node)


def not_training(graph: Graph) -> set[str]:
    """A result of each node that has a training mode, and is not in it."""
    return {node.id for node in graph.body.ops() if trait(node, Trains) and not _trains(node)}


def updating_values(graph: Graph) -> list[str]:
    """A result of each node that will update statistics, which it must do even if nothing reads that result."""
    return [node.id for node in graph.body.ops() if node.writes() and _statistics(node) and _trains(node)]


@graph_pass
def to_inference_mode(graph: Graph) -> Graph:
    """Dropout is off, and no weight is written."""
    graph = graph.with_ops(lambda op: [_in_mode(op, trains.inference) if (trains := trait(op, Trains)) else op])
    return replace(graph, updates={})


@graph_pass
def to_training_mode(graph: Graph, frozen: Collection[str] = ()) -> Graph:
    """`updates` has the new statistics. A node stays in inference mode if a statistic or a result is `frozen`."""
    weights = graph.weight_names
    return to_single_assignment(graph.with_ops(lambda node: [_in_training(node, weights, frozen)]))


def _in_training(node: Op, weights: Collection[str], frozen: Collection[str]) -> Op:
    if (trains := trait(node, Trains)) is None:
        return node
    if any(name in frozen for name in (*_statistics(node).values(), *node.writes())):
        return _in_mode(node, trains.inference)
    # It writes its statistics in place, until single assignment.
    outputs = node.outputs | {slot: [name] for slot, name in _statistics(node).items() if name in weights}
    return replace(_in_mode(node, trains.training), outputs=outputs)


def node_in_mode(node: Op, weights: Collection[str], frozen: Collection[str] | None, *, as_traced: bool) -> Op:
    """One node, as the two passes above leave it. `frozen` is None for inference."""
    trains = trait(node, Trains)
    if trains and (frozen is None or (as_traced and not _trains(node))):
        return _in_mode(node, trains.inference)
    return _in_training(node, weights, frozen or ())
