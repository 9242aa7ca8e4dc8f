"""Why a graph did not run. Only these let a caller try another way: any other error is a fault, and is raised."""

from jaxops._graph.graph import Node


class Declined(ValueError):
    """A node cannot run in this way, or on these inputs."""


class NeedsValues(Declined):
    """A node that cannot be part of one compiled program."""

    def __init__(self, node: Node, reason: str) -> None:
        self.node_id, self.explanation = node.id, f"{node.origin.label}: {reason}"
        super().__init__(f"`apply` cannot run {self.explanation}. Use `model.predictor()`, which runs any shapes")


class InputsRefused(Declined, TypeError):
    """A node's op refused its inputs, by a ValueError or a TypeError. The message opens with the node."""
