"""Infers a graph's shapes again when weights change theirs, by tracing it before and after on trial inputs."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._base.traits import SizedByValues
from jaxops._graph.facts import downstream, sources, trait
from jaxops._graph.graph import Block, Graph, Node, Tensor
from jaxops._graph.hosting import with_host_marks
from jaxops._graph.training import for_inference
from jaxops._runtime.control import Scope
from jaxops._runtime.errors import Declined, NeedsValues
from jaxops._runtime.interpreter import Interpreter

Shape = tuple[int, ...]
_TRIALS = ((2, 64), (1, 224), (1, 32), (1, 48), (1, 640), (2, 2))  # an open batch size, and any other open size


def abstract(shape: Shape, dtype: Any) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(shape, jax.dtypes.canonicalize_dtype(dtype))


def trial_inputs(tensors: list[Tensor]) -> Iterator[list[jax.ShapeDtypeStruct]]:
    """Sizes at which a model is likely to run."""
    for shapes in dict.fromkeys(tuple(_filled(tensor.shape, *trial) for tensor in tensors) for trial in _TRIALS):
        yield [abstract(shape, tensor.dtype) for shape, tensor in zip(shapes, tensors)]


def _filled(shape: Shape, batch: int, other: int) -> Shape:
    return tuple(size if size >= 0 else other if axis else batch for axis, size in enumerate(shape))


def inferred(graph: Graph, weights: Mapping[str, Shape]) -> dict[str, Shape]:
    """The declared shapes that change with these weights. A node that no longer fits raises a ValueError."""
    graph = with_host_marks(for_inference(graph))
    attempts = []
    for inputs in trial_inputs(graph.inputs):
        attempts.append((_traced(graph, {}, inputs), inputs))
        if not attempts[-1][0].misfits():
            break
    old, inputs = min(attempts, key=lambda attempt: attempt[0].misfits())
    new = _traced(graph, weights, inputs)
    changed = {name for name, shape in new.shapes.items() if old.shapes.get(name, shape) != shape}
    shapes = {name: _declared(graph.type(name).shape, old.shapes[name], new.shapes[name]) for name in changed}

    # Past a node that cannot be traced, a size that may have changed becomes open, and nothing is refused.
    blind = [node for node in graph.body.nodes if node.label in old.failures and not trait(node, SizedByValues)]
    blind = [node for node in blind if not changed.isdisjoint(node.needs())]
    doubtful = downstream(sources(graph.body), (n for node in Block([], blind, []).walk() for n in node.writes()))
    stale = {a for name in changed for a, b in zip(old.shapes[name], new.shapes[name]) if a != b}
    for name in doubtful:
        if (shape := graph.type(name).shape) and shape != (1,):
            shapes[name] = tuple(-1 if size in stale else size for size in shape)
    for node in graph.body.nodes:
        if node.label in new.failures and node.label not in old.failures and doubtful.isdisjoint(node.needs()):
            error = new.failures[node.label]
            reason = f"{error.label}: {error.reason}" if isinstance(error, NeedsValues) else error
            raise ValueError(f"replace: the new shapes do not fit {reason}") from error
    return {name: shape for name, shape in shapes.items() if graph.type(name).shape is not None} | dict(weights)


def _declared(declared: Shape | None, old: Shape, new: Shape) -> Shape:
    if declared is None or not len(declared) == len(old) == len(new):
        return (-1,) * len(new)
    return tuple(size if a == b else b if size == a else -1 for size, a, b in zip(declared, old, new))


@dataclass(frozen=True)
class _Trace(Interpreter):
    """Notes each value's shape. Where a node fails, it goes on with the shapes that the file declares."""

    shapes: dict[str, Shape] = field(default_factory=dict)
    failures: dict[str, Exception] = field(default_factory=dict)

    def misfits(self) -> int:
        """How many failures other sizes might cure."""
        nodes = (node for node in self.graph.body.nodes if not trait(node, SizedByValues))
        return sum(not isinstance(self.failures[n.label], NeedsValues) for n in nodes if n.label in self.failures)

    def note(self, names: Any, values: Any) -> None:
        self.shapes.update((name, value.shape) for name, value in zip(names, values) if hasattr(value, "shape"))

    def block(self, block: Block, arguments: list[Any], scope: Scope) -> list[Any]:
        self.note(block.arguments, arguments)
        return super().block(block, arguments, scope)

    def store(self, node: Node, results: dict[str, Any], scope: Scope) -> None:
        super().store(node, results, scope)
        self.note(node.writes(), map(scope.get, node.writes()))

    def body(self, weights: dict[str, Any], inputs: list[Any]) -> None:
        self.note(weights, weights.values())
        scope = weights | dict(zip(self.graph.body.arguments, inputs))
        batch = next((x.shape[0] for x in inputs if x.ndim), 1)
        for node in self.graph.body.nodes:
            try:
                self.block(Block([], [node], []), [], scope)
            except Declined as error:
                self.failures[node.label] = error
                for name in node.writes():
                    shape, dtype, *_ = self.graph.type(name)
                    like = abstract(_filled(shape or (), batch, batch), dtype or np.float32)
                    scope[name] = None if shape is None else jnp.zeros(like.shape, like.dtype)


def _traced(graph: Graph, shapes: Mapping[str, Shape], inputs: list[jax.ShapeDtypeStruct]) -> _Trace:
    trace = _Trace(graph)
    weights = {w.name: abstract(shapes.get(w.name, w.shape), w.dtype) for w in graph.weights}
    jax.eval_shape(lambda *arguments: trace.body(*arguments), weights, inputs)
    return trace
