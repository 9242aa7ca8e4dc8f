"""Runs a graph's nodes through the registry, while JAX traces."""

from collections.abc import Mapping, MutableMapping
from dataclasses import dataclass
from typing import Any

from jax import Array
from jax.core import Tracer
from jax.errors import InconclusiveDimensionOperation

from jaxops._base.checks import Refusal, is_refusal
from jaxops._base.dtypes import UNSET
from jaxops._graph.facts import static_reads
from jaxops._graph.graph import UNDEFINED, Block, Graph, Node
from jaxops._registry import call, host
from jaxops._registry.records import RECORDS
from jaxops._runtime import control
from jaxops._runtime.control import Scope
from jaxops._runtime.errors import InputsRefused, NeedsValues

_FAILURES = (ValueError, TypeError, IndexError, ArithmeticError, InconclusiveDimensionOperation)


def run(graph: Graph, weights: Mapping[str, Any], arguments: list[Any]) -> tuple[list[Any], dict[str, Array]]:
    """The outputs, and the new values of the weights that the graph writes."""
    scope: MutableMapping[str, Any] = dict(weights)
    outputs = Interpreter(graph).block(graph.body, arguments, scope)
    return control.on_device((outputs, {name: scope[value] for name, value in graph.updates.items()}))


@dataclass(frozen=True)
class Interpreter:
    """A value is a JAX array, a NumPy array if it is known, a list of them, or None if nothing has written it."""

    graph: Graph

    def block(self, block: Block, arguments: list[Any], scope: Scope) -> list[Any]:
        scope.update(zip(block.arguments, arguments))
        scope[UNDEFINED] = None
        for node in block.nodes:
            try:
                self.store(node, self.structure(node, scope) if node.blocks else self.op(node, scope), scope)
            except _FAILURES as error:
                if is_refusal(error) or isinstance(error, InconclusiveDimensionOperation):
                    raise InputsRefused(f"{_described(node, scope)}: {error}") from error
                if isinstance(error, InputsRefused) and node.op in ("if", "while"):
                    error.args = (f"{error}; inside {node.label}",)
                if node.blocks or isinstance(error, NeedsValues):  # it opens with the node that failed already
                    raise
                kind = TypeError if isinstance(error, TypeError) else ValueError
                raise kind(f"{_described(node, scope)}: {error}") from error
        return [scope[name] for name in block.results]

    def structure(self, node: Node, scope: Scope) -> dict[str, Any]:
        return {"Out": (control.branch if node.op == "if" else control.loop)(self, node, scope)}

    def op(self, node: Node, scope: Scope) -> dict[str, Any]:
        for attribute, name in static_reads(node):
            if isinstance(scope[name], Tracer):
                raise NeedsValues(node.label, f"the shape of its output depends on values, through `{attribute}`")
        record, arguments = RECORDS[node.op], self.arguments(node, scope)
        return host.while_tracing(record, *arguments, node.on_host) or call.apply(record, *arguments)

    def arguments(self, node: Node, values: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        record = RECORDS[node.op]
        if any(values[name] is None for name in node.reads()):
            raise ValueError(Refusal("it reads a variable that no branch or step has written"))
        computed = {
            key: call.computed(record, key, [values[n] for n in names]) for key, names in node.attr_inputs.items()
        }
        return call.gathered(record, node.inputs, node.attrs | computed, values)

    def store(self, node: Node, results: dict[str, Any], scope: Scope) -> None:
        for slot, names in node.outputs.items():
            is_one = not node.blocks and (self.graph.type(names[0]).is_array or not isinstance(results[slot], list))
            values = [results[slot]] if is_one else results[slot]
            if len(values) != len(names):
                raise ValueError(Refusal(f"it gives {len(values)} outputs, and the graph expects {len(names)}"))
            for name, value in zip(names, values):
                # Before 2.5 Paddle had no 0-d tensors, and such a file's next op counts on the axis.
                lacks_axis = (
                    getattr(value, "ndim", None) == 0 and value is not UNSET and self.graph.type(name).shape == (1,)
                )
                scope[name] = value.reshape(1) if lacks_axis else value


def _described(node: Node, scope: Scope) -> str:
    shapes = (
        f"{slot}={[getattr(scope[name], 'shape', None) for name in names]}" for slot, names in node.inputs.items()
    )
    return node.label if node.blocks else f"{node.label}, with input shapes {', '.join(shapes)}"
