"""`@graph_pass`, which logs what a pass gave as text, and has the tests verify it."""

import functools
import logging
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

from jaxops._graph.graph import Block, Graph, Op, printable
from jaxops._graph.verify import verify

_F = TypeVar("_F", bound=Callable[..., Any])
_LOGGER = logging.getLogger("jaxops")
VERIFY = False  # the tests turn it on


def graph_pass(function: _F) -> _F:
    """For a pure function from a graph to a graph, or to a tuple that has some."""

    @functools.wraps(function)
    def run(graph: Graph, *args: Any, **kwargs: Any) -> Any:
        result = function(graph, *args, **kwargs)
        for new in (part for part in (result if isinstance(result, tuple) else [result]) if isinstance(part, Graph)):
            if _LOGGER.isEnabledFor(logging.DEBUG):
                _LOGGER.debug("after %s:\n%s", function.__name__, "\n".join(_lines(new, new.body)))
            if VERIFY:
                verify(function.__name__, graph, new)
        return result

    return cast(_F, run)


def _lines(graph: Graph, block: Block) -> Iterator[str]:
    def listed(names: list[str], typed: bool = False) -> str:
        return ", ".join(f"{printable(name)}: {graph.type(name)}" if typed else printable(name) for name in names)

    yield f"block({listed(block.arguments, True)}):"
    for node in block.nodes:
        parts = [listed(node.reads())]
        if isinstance(node, Op):
            parts = [f"{printable(slot)}=[{listed(names)}]" for slot, names in (node.inputs | node.attr_inputs).items()]
            parts += [printable(f"{name}={value!r}") for name, value in node.attrs.items()]
        yield f"  {listed(node.writes(), True)} = {printable(node.op)}({', '.join(parts)})  # {node.origin.label}"
        yield from (f"    {line}" for inner in node.blocks for line in _lines(graph, inner))
    yield f"  return {listed(block.results)}"
