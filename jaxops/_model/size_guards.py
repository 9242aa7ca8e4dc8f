"""Rejects inputs for which a layer's export does not hold. `_layers/size_watching.py` makes and explains the guards."""

import functools
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxops._base.sizes import Shape
from jaxops._base.traits import SizedByValues
from jaxops._formats import legacy, pir
from jaxops._graph import pipelines
from jaxops._graph.facts import downstream, has_trait
from jaxops._graph.graph import Block, Graph, Node, printable
from jaxops._graph.passes.host_nodes import mark_host_nodes
from jaxops._graph.passes.prune import prune
from jaxops._graph.passes.scalars import restore_scalar_axes
from jaxops._model import size_expressions
from jaxops._model.shape_inference import abstract, with_key
from jaxops._model.size_expressions import Expression
from jaxops._runtime.interpreter import Interpreter
from jaxops._runtime.values import Scope
from jaxops.errors import DynamicShapeError, NodeError

# An expression, its result in the export, and the line that asked. A leaf is ("size", source, axis, exported size),
# where the source is an input's name, or the position of a tensor among the measured ones.
Guard = tuple[Expression, Any, str]
Shapes = tuple[tuple[str, Shape], ...]

_ADVICE = (
    "Call `from_layer` with an example of these sizes, or with a paddle.static.InputSpec that has None for each size "
    "that varies"
)
ADVICE_IF_OPEN = "Read the size in a method, which Paddle converts, or give a paddle.static.InputSpec that fixes it"


class SizeGuardError(ValueError):
    """The export does not hold for these sizes."""


class Measured(NamedTuple):
    """A graph file whose last `length` outputs are the tensors that guards measure."""

    is_pir: bool
    graph: bytes
    length: int


@functools.lru_cache(maxsize=256)
def require(op: str, guards: tuple[Guard, ...], measured: Measured | None, inputs: Shapes, weights: Shapes) -> None:
    """`weights` has the shapes that `replace` changed. An input that is not given has its example's sizes."""
    given = dict(inputs)
    traced = functools.cache(lambda: _Measurement(measured, given, dict(weights)))

    def size(source: str | int, axis: int, exported: int) -> int | None:
        if isinstance(source, str):
            now = dict(enumerate(given[source])).get(axis) if source in given else exported
        elif exported >= 0 and not weights and _has_declared_sizes(measured, given):
            now = exported
        else:
            now = traced().size(source, axis, exported)
        return now if isinstance(now, int) and now >= 0 else None  # under `jax.export` it may be symbolic

    for expression, result, place in guards:
        sizes = {leaf: size(*leaf[1:]) for leaf in size_expressions.leaves(expression)}
        if None in sizes.values() or not _holds(expression, result, sizes):
            raise SizeGuardError(_explanation(op, sizes, place))


def for_part(guards: tuple[Guard, ...], measured: Measured | None, part: Graph) -> tuple[Guard, ...]:
    """Without those on tensors that the layer computed after all of `part`, which is a cut of its export."""
    if measured is None:
        return guards
    whole, kept = _read(measured), {node.id for node in part.body.nodes if node.writes()}
    if {tensor.name for tensor in whole.outputs}.intersection(tensor.name for tensor in part.outputs):
        return guards  # a size may have decided what `forward` returns
    nodes = whole.body.nodes
    last = max((position for position, node in enumerate(nodes) if kept.intersection(node.writes())), default=-1)
    later = {name for node in nodes[last + 1 :] for name in node.writes()}
    copied = {name: node.reads() for node in nodes for name in node.writes()}
    results = whole.body.results[-measured.length :]
    is_late = {position: later.issuperset(copied[name]) for position, name in enumerate(results)}
    return tuple(
        guard for guard in guards if not any(is_late.get(leaf[1]) for leaf in size_expressions.leaves(guard[0]))
    )


def _holds(expression: Expression, result: Any, sizes: Mapping[Expression, int | None]) -> bool:
    try:
        return size_expressions.evaluated(expression, lambda *leaf: sizes["size", *leaf]) == result
    except ArithmeticError:  # the layer itself would divide by zero
        return False


def _explanation(op: str, sizes: Mapping[Expression, int | None], place: str) -> str:
    changes = []
    for (_, source, axis, exported), size in sizes.items():
        tensor = f"`{printable(source)}`" if isinstance(source, str) else "a tensor"
        if size != exported:
            now = "is not known before the model runs" if size is None else f"is now {size}"
            changes.append(f"axis {axis} of {tensor} was {exported}, and {now}")
    advice = ADVICE_IF_OPEN if any(exported < 0 for *_, exported in sizes) else _ADVICE
    return (
        f"{op}: the layer used a size as a Python number at {printable(place)}, so its export would not compute what "
        f"the layer does here: {'; '.join(changes)}. {advice}"
    )


@functools.lru_cache(maxsize=8)
def _read(measured: Measured) -> Graph:
    return pipelines.assign((pir if measured.is_pir else legacy).read(measured.graph))


def _has_declared_sizes(measured: Any, given: Mapping[str, Shape]) -> bool:
    declared = {tensor.name: tensor.shape for tensor in _read(measured).inputs}
    return all(size in (-1, now) for name in declared for size, now in zip(declared[name], given.get(name, ())))


class _Measurement:
    """Traces the nodes that lead to the measured tensors."""

    def __init__(self, measured: Any, given: Mapping[str, Shape], weights: Mapping[str, Shape]) -> None:
        whole, count = _read(measured), measured.length
        body = replace(whole.body, results=whole.body.results[-count:])
        needed = prune(replace(whole, body=body, outputs=whole.outputs[-count:], updates={}))
        checked, problems = pipelines.check(needed)
        self.results, self.shapes = body.results, dict[str, Shape]()
        self.counted: list[str] = []  # tensors whose dynamic sizes depend on values, and are made up here
        self.failure: NodeError | None = None
        if problems:
            return
        self.graph = graph = mark_host_nodes(restore_scalar_axes(pipelines.in_mode(checked)))
        self.results = graph.body.results
        self.batch = next((shape[0] for shape in given.values() if shape), 1)
        inputs = [abstract(given.get(x.name) or self._filled(x.shape), x.dtype) for x in graph.inputs]
        scope = {w.name: abstract(weights.get(w.name, w.shape), w.dtype) for w in graph.weights}
        jax.eval_shape(self._trace, scope | dict(zip(graph.body.arguments, with_key(inputs))))

    def size(self, position: int, axis: int, exported: int) -> int | None:
        if (name := self.results[position]) not in self.shapes:
            if self.failure and not self.counted:
                raise self.failure
            return None
        is_made_up = exported < 0 and name in downstream(self.graph.body, self.counted)
        return None if is_made_up else self.shapes[name][axis]

    def _filled(self, shape: Shape) -> Shape:
        return tuple(self.batch if size < 0 else size for size in shape)

    def _trace(self, scope: Scope) -> None:
        for node in (node for node in self.graph.body.nodes if scope.keys() >= set(node.needs())):
            try:
                Interpreter(self.graph).block(Block([], [node], []), [], scope)
            except NodeError as error:
                if isinstance(error, DynamicShapeError) or any(has_trait(each, SizedByValues) for each in node.walk()):
                    self._make_up(node, scope)
                else:
                    self.failure = self.failure or error
        self.shapes = {name: value.shape for name, value in scope.items() if hasattr(value, "shape")}

    def _make_up(self, node: Node, scope: Scope) -> None:
        """Results such as NMS's keep their declared sizes, unless one may be an operand's size that has changed."""
        operands = [(self.graph.type(name).shape or (), getattr(scope[name], "shape", ())) for name in node.needs()]
        stale = {old for declared, shape in operands for old, new in zip(declared, shape) if old not in (-1, new)}
        for name in node.writes() if has_trait(node, SizedByValues) or not stale else ():
            shape, dtype, *_ = self.graph.type(name)
            if shape is not None and stale.isdisjoint(shape):
                scope[name] = jnp.zeros(self._filled(shape), jax.dtypes.canonicalize_dtype(dtype))
                self.counted.append(name)
