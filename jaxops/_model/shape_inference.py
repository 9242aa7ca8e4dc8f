"""Infers a graph's declared shapes again when weights change theirs.

A file declares dynamic sizes, and ops are traced on numbers. So:

1. Find trial inputs on which the graph runs, or on which the fewest nodes fail.
2. Trace it on those with the old weights and with the new, and note the shape of each value.
3. Where a size differs, the declared one becomes the new size if it was the old size, and else open.
4. Reject a node that ran before and fails now. Past one that could not be traced before, nothing is rejected, and each
   declared size that equals a changed one becomes open.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._base.sizes import Shape
from jaxops._base.traits import SizedByValues
from jaxops._graph import pipelines
from jaxops._graph.facts import downstream, has_trait
from jaxops._graph.graph import Block, Graph, Tensor
from jaxops._graph.passes.host_nodes import mark_host_nodes
from jaxops._graph.passes.scalars import OLD_SCALAR, restore_scalar_axes
from jaxops._runtime.interpreter import Interpreter
from jaxops._runtime.values import SKIPPED, Scope
from jaxops.errors import DynamicShapeError, NodeError

_TRIALS = ((2, 64), (1, 224), (1, 32), (1, 48), (1, 640), (2, 2))  # a dynamic batch size, and any other dynamic size


def abstract(shape: Shape, dtype: Any) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(shape, jax.dtypes.canonicalize_dtype(dtype))


def trial_inputs(tensors: list[Tensor]) -> Iterator[list[jax.ShapeDtypeStruct]]:
    """Sizes at which a model is likely to run."""
    for shapes in dict.fromkeys(tuple(_filled(tensor.shape, *trial) for tensor in tensors) for trial in _TRIALS):
        yield [abstract(shape, tensor.dtype) for shape, tensor in zip(shapes, tensors)]


def with_key(inputs: list[jax.ShapeDtypeStruct]) -> list[jax.ShapeDtypeStruct]:
    """A graph that draws nothing ignores it."""
    return [*inputs, jax.eval_shape(jax.random.key, 0)]


def _filled(shape: Shape, batch: int, other: int) -> Shape:
    return tuple(size if size >= 0 else other if axis else batch for axis, size in enumerate(shape))


def changed_shapes(checked: Graph, weights: Mapping[str, Shape]) -> dict[str, Shape]:
    """The declared shapes that change with these weights. A node that no longer fits raises a ValueError."""
    graph = mark_host_nodes(restore_scalar_axes(pipelines.in_mode(checked)))
    old, inputs = _best_trial(graph)
    new = _ShapeTracer(graph).traced(weights, inputs)
    changed = {name for name, shape in new.shapes.items() if old.shapes.get(name, shape) != shape}
    shapes = {name: _redeclared(graph.type(name).shape, old.shapes[name], new.shapes[name]) for name in changed}

    untraced = (node for node in graph.body.nodes if node.id in old.failures and not has_trait(node, SizedByValues))
    affected = (inner for node in untraced if changed.intersection(node.needs()) for inner in node.walk())
    doubtful = downstream(graph.body, (name for node in affected for name in node.writes()))
    stale_sizes = {a for name in changed for a, b in zip(old.shapes[name], new.shapes[name]) if a != b}
    for name in doubtful:
        if (shape := graph.type(name).shape) and shape != OLD_SCALAR:
            shapes[name] = tuple(-1 if size in stale_sizes else size for size in shape)
    for node in graph.body.nodes:
        if (error := new.failures.get(node.id)) and node.id not in old.failures and doubtful.isdisjoint(node.needs()):
            reason = error.explanation if isinstance(error, DynamicShapeError) else error
            raise ValueError(f"replace: the new shapes do not fit {reason}") from error
    return {name: shape for name, shape in shapes.items() if checked.type(name).shape is not None} | dict(weights)


def _best_trial(graph: Graph) -> tuple["_ShapeTracer", list[jax.ShapeDtypeStruct]]:
    trials = []
    for inputs in trial_inputs(graph.inputs):
        trials.append((_ShapeTracer(graph).traced({}, inputs), inputs))
        if not trials[-1][0].curable_failures():
            break
    return min(trials, key=lambda trial: trial[0].curable_failures())


def _redeclared(declared: Shape | None, old: Shape, new: Shape) -> Shape:
    if declared is None or not len(declared) == len(old) == len(new):
        return (-1,) * len(new)
    return tuple(size if a == b else b if size == a else -1 for size, a, b in zip(declared, old, new))


@dataclass(frozen=True)
class _ShapeTracer(Interpreter):
    """Notes each value's shape. Where a node fails, it goes on with the shapes that the file declares."""

    shapes: dict[str, Shape] = field(default_factory=dict)
    failures: dict[str, NodeError] = field(default_factory=dict)  # by a node's id

    def curable_failures(self) -> int:
        """How many there are that other sizes might cure."""
        nodes = (node for node in self.graph.body.nodes if not has_trait(node, SizedByValues))
        return sum(
            not isinstance(self.failures[node.id], DynamicShapeError) for node in nodes if node.id in self.failures
        )

    def block(self, block: Block, arguments: list[Any], scope: Scope) -> list[Any]:
        results = super().block(block, arguments, scope)
        names = (*block.arguments, *(name for node in block.nodes for name in node.writes()))
        self.shapes.update((name, scope[name].shape) for name in names if hasattr(scope[name], "shape"))
        return results

    def traced(self, shapes: Mapping[str, Shape], inputs: list[jax.ShapeDtypeStruct]) -> "_ShapeTracer":
        weights = {w.name: abstract(shapes.get(w.name, w.shape), w.dtype) for w in self.graph.weights}
        self.shapes.update((name, weight.shape) for name, weight in weights.items())
        batch = next((x.shape[0] for x in inputs if x.ndim), 1)
        scope = weights | dict(zip(self.graph.body.arguments, with_key(inputs)))
        jax.eval_shape(lambda scope: self.each_node(scope, batch), scope)
        return self

    def each_node(self, scope: Scope, batch: int) -> None:
        for node in self.graph.body.nodes:
            try:
                self.block(Block([], [node], []), [], scope)
            except NodeError as error:
                self.failures[node.id] = error
                for name in node.writes():
                    shape, dtype, *_ = self.graph.type(name)
                    like = abstract(_filled(shape or (), batch, batch), dtype or np.float32)
                    scope[name] = SKIPPED if shape is None else jnp.zeros(like.shape, like.dtype)
