"""Runs a graph through the registry, while JAX traces."""

from collections import ChainMap
from collections.abc import MutableMapping
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._graph.graph import Block, Graph, Node
from jaxops._registry import call
from jaxops._registry.records import RECORDS
from jaxops._runtime import host, layout, loops

Scope = MutableMapping[str, Any]

_NORMS = ("batch_norm", "sync_batch_norm")
_RANDOM = ("dropout", "rnn")
MAX_UNROLLED = 256


def statistics(block: Block) -> list[str]:
    """The names of the running means and variances."""
    norms = (node for node in block.walk() if node.op in _NORMS)
    return sorted({name for node in norms for slot in ("Mean", "Variance") for name in node.inputs[slot]})


def run(graph: Graph, weights: dict[str, Array], inputs: list[Array], key: Array | None) -> tuple[list[Array], Scope]:
    """The outputs, and the weights with their statistics updated. With a `key`, it runs in training mode."""
    scope = dict(weights)
    outputs = _Interpreter(graph.unit_vectors, key).block(graph.body, inputs, scope)
    return [_array(value) for value in outputs], {
        name: scope[name] for name in statistics(graph.body) if name in weights
    }


def _array(value: Any) -> Array:
    return call.on_device("apply", "a result", layout.plain(value))


@dataclass(frozen=True)
class _Interpreter:
    unit_vectors: set[str]
    key: Array | None

    def block(self, block: Block, arguments: list[Any], scope: Scope) -> list[Any]:
        scope.update(zip(block.arguments, arguments))
        for index, node in enumerate(block.nodes):
            try:
                inner = self._folded(index) if node.blocks or node.op in _RANDOM else self
                results = {"if": inner._branch, "while": inner._loop}.get(node.op, inner._op)(node, scope)
                for slot, names in node.outputs.items():
                    values = results[slot] if isinstance(results[slot], list) else [results[slot]]
                    if len(values) != len(names):
                        raise ValueError(f"it gives {len(values)} outputs, and the graph expects {len(names)}")
                    for name, value in zip(names, values):
                        scope[name] = value.reshape(1) if name in self.unit_vectors and not value.ndim else value
            except (
                ValueError,
                TypeError,
                IndexError,
                ArithmeticError,
                jax.errors.InconclusiveDimensionOperation,
            ) as error:
                shapes = (f"{slot}={[scope[name].shape for name in names]}" for slot, names in node.inputs.items())
                kind = TypeError if isinstance(error, TypeError) else ValueError
                raise kind(f"{node.label}, with input shapes {', '.join(shapes)}: {error}") from error
        return [scope[name] for name in block.results]

    def _folded(self, number: Any) -> "_Interpreter":
        return self if self.key is None else replace(self, key=jax.random.fold_in(self.key, number))

    def _op(self, node: Node, scope: Scope) -> dict[str, Any]:
        record, training = RECORDS[node.op], self.key is not None
        inputs: dict[str, Any] = {slot: [scope[name] for name in names] for slot, names in node.inputs.items()}
        inputs = {slot: group if record.schema.inputs[slot].repeated else group[0] for slot, group in inputs.items()}
        attrs = node.attrs | {"is_test": not training}
        for name, names in node.attr_inputs.items():
            values = [layout.plain(scope[source]) for source in names]
            if "int" in record.schema.attrs[name].type:  # PIR writes some integers as float constants
                values = [v.astype(int) if isinstance(v, np.ndarray) and v.dtype.kind == "f" else v for v in values]
            attrs[name] = call.as_attribute(record, name, values, name)
        if training and node.op in _RANDOM:
            inputs["Seed"] = self.key
        if training and node.op in _NORMS:
            attrs["use_global_stats"] = False  # an export sets it on every layer
        inputs |= {slot: layout.plain(inputs[slot]) for slot in record.overrides if slot in inputs}

        operands, options = call.arguments(record, inputs, attrs)
        results = host.evaluate(record, operands, options) or layout.apply(record, operands, options)
        if training and node.op in _NORMS:
            scope.update({node.inputs[slot][0]: results[f"{slot}Out"] for slot in ("Mean", "Variance")})
        return results

    def _carried(self, node: Node) -> list[str]:
        """The statistics that a branch or a loop's body may update."""
        return [] if self.key is None else sorted({name for block in node.blocks for name in statistics(block)})

    def _apart(self, block: Block, arguments: list[Any], scope: Scope, carried: dict[str, Any]) -> list[Array]:
        """Run a block that JAX traces separately. The carried statistics follow its results."""
        inner = ChainMap(dict(carried), scope)
        results = self.block(block, arguments, inner)
        return [_array(value) for value in (*results, *(inner[name] for name in carried))]

    def _branch(self, node: Node, scope: Scope) -> dict[str, Any]:
        condition = layout.plain(scope[node.inputs["Condition"][0]]).reshape(())
        if isinstance(condition, np.ndarray):
            return {"Out": self.block(node.blocks[0 if condition else 1], [], scope)}
        carried, count = {name: scope[name] for name in self._carried(node)}, len(node.outputs["Out"])
        branches = (lambda block=block: self._apart(block, [], scope, carried) for block in node.blocks)
        results = lax.cond(condition, *branches)
        scope.update(zip(carried, results[count:]))
        return {"Out": results[:count]}

    def _loop(self, node: Node, scope: Scope) -> dict[str, Any]:
        condition, (body,) = scope[node.inputs["Condition"][0]], node.blocks
        state, steps = [scope[name] for name in node.inputs["X"]], 0
        # While the count is known, unrolling lets shapes change and the counter index.
        while isinstance(condition, np.ndarray) and steps < MAX_UNROLLED:
            if not condition.item():
                return {"Out": state}
            condition, *state = self._folded(steps).block(body, state, scope)
            steps += 1
        carried, count = self._carried(node), len(state)

        def step(index: Array, state: list[Array]) -> tuple[Array, list[Array]]:
            go_on, *new = self._folded(steps + index)._apart(
                body, state[:count], scope, dict(zip(carried, state[count:]))
            )
            return go_on.reshape(()), [_like(value, old) for value, old in zip(new, state)]

        first = [_array(value) for value in (*state, *(scope[name] for name in carried))]
        results = loops.while_loop(step, _array(condition).reshape(()), [x.astype(x.dtype) for x in first])
        scope.update(zip(carried, results[count:]))
        return {"Out": results[:count]}


def _like(value: Array, old: Array) -> Array:
    """Paddle lets a loop's counter pass between shapes () and (1,)."""
    return jnp.asarray(value.reshape(old.shape) if value.size == old.size == 1 else value, old.dtype)
