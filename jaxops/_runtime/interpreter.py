"""Runs a graph's nodes through the registry, while JAX traces."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import jax
from jax import Array
from jax.core import Tracer
from jax.extend.core import InconclusiveDimensionOperation

from jaxops._base.traits import Copies
from jaxops._graph.facts import has_trait, static_reads
from jaxops._graph.graph import UNSET, Block, Branch, Graph, Loop, Node, Op
from jaxops._registry import call, host
from jaxops._registry.records import RECORDS
from jaxops._runtime import control, integers
from jaxops._runtime.failures import dynamic_shape_error
from jaxops._runtime.values import SKIPPED, Scope, on_device, or_zero
from jaxops.errors import ArgumentError, InputError, NodeError, NodeInputError


def interpret(graph: Graph, weights: Mapping[str, Any], arguments: list[Any]) -> tuple[list[Any], dict[str, Array]]:
    """The outputs, and the new values of the weights that the graph writes."""
    scope = dict(weights)
    outputs = Interpreter(graph).block(graph.body, arguments, scope)
    return on_device((list(map(or_zero, outputs)), {name: scope[value] for name, value in graph.updates.items()}))


@dataclass(frozen=True)
class Interpreter:
    graph: Graph

    def block(self, block: Block, arguments: list[Any], scope: Scope) -> list[Any]:
        scope.update([(UNSET, None), *zip(block.arguments, arguments)])
        for node in block.nodes:
            try:
                scope.update(zip(node.writes(), self.node(node, scope)))
            except (InputError, InconclusiveDimensionOperation) as error:
                raise NodeInputError(f"{_with_shapes(node, scope)}: {error}") from error
            except NodeError as error:  # it opens with the node that failed already
                if isinstance(error, NodeInputError) and isinstance(node, Branch | Loop):
                    error.args = (f"{error}; inside {node.origin.label}",)
                raise
            except (ValueError, TypeError, IndexError, ArithmeticError) as error:
                if node.blocks:
                    raise
                kind = TypeError if isinstance(error, TypeError) else ValueError
                raise kind(f"{_with_shapes(node, scope)}: {error}") from error
        return [scope[name] for name in block.results]

    def node(self, node: Node, scope: Scope) -> list[Any]:
        """A value for each name that it writes."""
        if isinstance(node, Branch):
            return control.run_branch(self, node, scope)
        if isinstance(node, Loop):
            return control.run_loop(self, node, scope)
        assert isinstance(node, Op)
        operands = {name: scope[name] for name in node.reads()}
        for name, value in operands.items():
            if value is SKIPPED:
                raise ArgumentError("it reads a value that was not computed")
            if value is None and has_trait(node, Copies):
                return [None]
            operands[name] = or_zero(value)
        results = integers.run_op(self.graph, node, operands, self.op)
        values: list[Any] = []
        for slot, names in node.outputs.items():
            is_one = self.graph.type(names[0]).is_array or not isinstance(results[slot], list)
            given = [results[slot]] if is_one else results[slot]
            if len(given) != len(names):
                raise ArgumentError(f"it gives {len(given)} outputs, and the graph expects {len(names)}")
            values += given
        return values

    def op(self, node: Op, values: dict[str, Any]) -> dict[str, Any]:
        for attribute, name in static_reads(node):
            if isinstance(values[name], Tracer):
                raise dynamic_shape_error(node, f"the shape of its output depends on values, through `{attribute}`")
        record = RECORDS[node.op]
        arguments = call.node_arguments(record, node.inputs, node.attrs, node.attr_inputs, values)
        with jax.numpy_dtype_promotion("standard"):  # the ops have Paddle's rules for dtypes
            return host.while_tracing(record, *arguments, node.on_host) or call.run_function(record, *arguments)


def _with_shapes(node: Node, scope: Scope) -> str:
    if not isinstance(node, Op):
        return node.origin.label
    shapes = (f"{slot}={[getattr(scope[n], 'shape', None) for n in names]}" for slot, names in node.inputs.items())
    return f"{node.origin.label}, with input shapes {', '.join(shapes)}"
