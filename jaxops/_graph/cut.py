"""Names a graph's tensors for users, and finds the ops of the file that some of them need."""

import difflib
import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from jaxops._graph.facts import in_place_variables
from jaxops._graph.graph import UNSET, Branch, Fetch, Graph, Node, Tensor, printable
from jaxops._graph.passes.aliases import propagate_aliased_writes
from jaxops._graph.passes.single_assignment import to_single_assignment
from jaxops.errors import ArgumentError


class TensorInfo(NamedTuple):
    """A tensor of a model. A dynamic size is -1, and `layer` is the layer's path, where the file records one."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype
    op: str
    layer: str = ""

    def __str__(self) -> str:
        return str(Tensor(self.name, self.shape, self.dtype))


def values_by_name(graph: Graph) -> dict[str, str]:
    """For each name that a user may give, the graph's value. An output goes by its name in the file."""
    found = {tensor.name: value for tensor, value in zip(graph.outputs, graph.body.results)}
    named = set(found.values())
    names = [name for node in graph.body.nodes for name in _tensors_of(graph, node)]
    # A legacy variable may be written several times. Its name stands for its last value, as in Paddle.
    last = {re.sub(r"#\d+$", "", name): name for name in graph.types if graph.format == "legacy"}
    titles = {variable: f"{variable}#1" for variable in last} | {name: variable for variable, name in last.items()}
    for name in (name for name in names if name not in named):
        title = titles.get(name, name)
        while title in found:
            title += "#1"
        found[title] = name
    return found


def _tensors_of(graph: Graph, node: Node) -> list[str]:
    """Not lists of tensors, nor what only one branch writes."""
    partial = {name for result, name in node.flows() if result == UNSET} if isinstance(node, Branch) else ()
    written = (name for name in node.writes() if name not in partial)
    return [name for name in written if graph.type(name).shape is not None and graph.type(name).dtype is not None]


def describe_tensors(graph: Graph) -> tuple[list[TensorInfo], list[TensorInfo], list[TensorInfo]]:
    """Its inputs, its outputs, and what its nodes compute outside branches and loops."""
    titles = {value: name for name, value in reversed(values_by_name(graph).items())}
    makers, tensors = {}, []
    for node in graph.body.nodes:
        maker = "assign" if node.op.startswith("_") else node.op, node.origin.scope  # those are writes through a view
        makers.update(dict.fromkeys(node.writes(), maker))
        tensors += [TensorInfo._make((titles[n], *graph.type(n)[:2], *maker)) for n in _tensors_of(graph, node)]
    ends = zip(graph.outputs, graph.body.results)
    outputs = [TensorInfo(*tensor[:3], *makers.get(value, ("fetch",))) for tensor, value in ends]
    return [TensorInfo(*tensor[:3], op="feed") for tensor in graph.inputs], outputs, tensors


def unknown_names(op: str, names: Iterable[str], known: Iterable[str], kind: str) -> ValueError:
    known = sorted(known)
    nearest = (f"{name!r} (nearest: {difflib.get_close_matches(name, known, 3, 0)})" for name in list(names)[:5])
    return ArgumentError(f"{op}: the model has no {kind} {', '.join(map(printable, nearest))}")


def variable_of(read: Graph, value: str) -> str:
    """The file's name for a value. `read` is the graph before single assignment."""
    return value if value in read.types else value.rpartition("#")[0]


def plan(read: Graph, values: dict[str, str]) -> tuple[set[int], list[Fetch]]:
    """The positions of the file's ops that compute these values, and how to fetch each under its name."""
    graph, storage = to_single_assignment(propagate_aliased_writes(read)), in_place_variables(read)
    nodes = [(node.origin.position, node) for node in graph.body.nodes if node.origin.position is not None]

    def needed(roots: Iterable[str]) -> tuple[set[int], set[str]]:
        """Positions and weights. An op stays whole, so it needs whatever its blocks read."""
        positions, wanted = set(), set(roots)
        for position, node in reversed(nodes):
            is_implied = node.op.startswith("_")  # by a write through a view
            if not wanted.isdisjoint(node.writes()) or (position in positions and not is_implied):
                positions.add(position)
                wanted.update(name for name in node.needs() if variable_of(read, name) in read.types)
        return positions, wanted & graph.weight_names

    def memory(value: str) -> str:
        variable = variable_of(read, value)
        return storage.get(variable, variable)

    used = needed(values.values())[1]
    # A buffer that stays is still updated, unless that takes a weight that is cut away.
    updates = [new for name, new in graph.updates.items() if name in used and needed([new])[1] <= used]
    kept = needed([*values.values(), *updates])[0]
    written = {name: position for position, node in nodes if position in kept for name in node.writes()}
    last = {memory(name): position for name, position in written.items()}
    fetches = []
    for name, value in values.items():
        position = written.get(value, -1)
        fetches.append(Fetch(name, variable_of(read, value), position, last.get(memory(value), -1) > position >= 0))
    return kept, fetches
