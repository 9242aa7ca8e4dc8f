"""Says why a graph did not run. Only a `NodeError` lets a caller try another way; any other error is our fault."""

from collections.abc import Callable
from typing import TypeVar

from jaxops._graph.graph import Node
from jaxops.errors import DynamicShapeError, NodeInputError

_T = TypeVar("_T")


def dynamic_shape_error(node: Node, reason: str) -> DynamicShapeError:
    explanation = f"{node.origin.label}: {reason}"
    text = f"`apply` cannot run {explanation}. Use `model.predictor()`, which runs any shapes"
    return DynamicShapeError(text, node.id, explanation)


def in_the_files_terms(optimised: Callable[[], _T], plain: Callable[[], _T]) -> _T:
    """What `optimised` gives. An error comes from `plain`, which has the nodes and the shapes of the user's file."""
    try:
        return optimised()
    except NodeInputError as error:
        first = error
    plain()
    raise RuntimeError(f"a fault in jaxops: the file's graph runs, and the optimised one fails at {first}") from first
