"""Why a graph did not run. Only these let a caller try another way: any other error is a fault, and is raised."""

from collections.abc import Callable
from typing import TypeVar

from jaxops._graph.graph import Node

_T = TypeVar("_T")


class Declined(ValueError):
    """A node cannot run in this way, or on these inputs."""


class NeedsValues(Declined):
    """A node that cannot be part of one compiled program."""

    def __init__(self, node: Node, reason: str) -> None:
        self.node_id, self.explanation = node.id, f"{node.origin.label}: {reason}"
        super().__init__(f"`apply` cannot run {self.explanation}. Use `model.predictor()`, which runs any shapes")


class InputsRefused(Declined, TypeError):
    """A node's op refused its inputs, by a ValueError or a TypeError. The message opens with the node."""


def in_the_files_terms(optimised: Callable[[], _T], plain: Callable[[], _T]) -> _T:
    """What `optimised` gives. A refusal is `plain`'s, since that names the nodes and shapes that the file has."""
    try:
        return optimised()
    except InputsRefused as refusal:
        first = refusal
    plain()
    raise RuntimeError(f"a fault in jaxops: the file's graph runs, and the optimised one fails at {first}") from first
