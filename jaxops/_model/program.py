"""A model without its weights' values: the graph file, what is read from it, and the changes that can be made to it."""

import functools
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxops._base import checks
from jaxops._base.any_mesh import on_any_mesh
from jaxops._base.auto_cast import current_policy
from jaxops._base.sizes import Shape
from jaxops._formats.export import Export
from jaxops._graph import cut, overflow, pipelines
from jaxops._graph.cut import TensorInfo
from jaxops._graph.graph import Graph, Op, Tensor, printable
from jaxops._graph.passes import randomness, support, training
from jaxops._model import custom_gradient, dropout_names, nesting, shape_inference, size_guards  # noqa: F401
from jaxops._runtime import one_program

Weights = dict[str, Array]


def state_names(graph: Graph) -> set[str]:
    fixed = {weight.name for weight in graph.weights if not jnp.issubdtype(weight.dtype, jnp.inexact)}
    return fixed | graph.buffers | training.statistics(graph)


class LayerNotes(NamedTuple):
    """What `from_layer` knows beyond the file. `pickling.py` says how it is stored."""

    inputs: tuple[tuple[nesting.Path, str], ...] = ()  # each array among the layer's arguments, with the input's name
    constants: tuple[tuple[nesting.Path, str], ...] = ()  # each other argument, with its `repr`
    outputs: nesting.Outline = ()  # empty where they come as a tuple
    as_traced: bool = False  # it is the layer's training graph, in which each node states its own mode
    frozen: frozenset[str] = frozenset()  # statistics that the layer keeps fixed in training
    trains_alike: bool | None = True  # whether this graph trains as the layer does; None if that is not known
    guards: tuple[size_guards.Guard, ...] = ()  # what must be true of sizes, for the export to hold
    measured: size_guards.Measured | None = None  # the tensors, other than inputs, whose sizes the guards read
    reshaped: size_guards.Shapes = ()  # the weights whose shapes have changed since those were exported
    parameters: tuple[str, ...] | None = None  # those of `forward` that have a position, if they are known
    failures: tuple[str, ...] = ()  # what a recorded layer may raise. Its graph's last result numbers that, from 1.


_NO_NOTES = LayerNotes()


@dataclass(frozen=True)
class Program:
    """The static part of a `Model`. Two loads of one file give equal programs, so they share compiled code."""

    export: Export
    state: frozenset[str]
    graph: Graph = field(compare=False, repr=False)
    file_weights: Mapping[str, np.ndarray] = field(default_factory=dict, compare=False, repr=False)
    notes: LayerNotes = field(default=_NO_NOTES, repr=False)
    training: "Program | None" = field(default=None, repr=False)  # what `apply_train` runs, if not this
    recordings: Any = field(
        default=None, repr=False
    )  # the layer's `Recordings`, for inputs that this does not hold for

    @classmethod
    def with_problems(cls, export: Export, notes: LayerNotes) -> tuple["Program", support.Problems]:
        read = export.read()
        if export.is_recorded and not read.outputs:  # each call records the layer
            return cls(export, frozenset(), read, notes=notes), Counter()
        graph, problems = pipelines.check(pipelines.assign(read, as_traced=notes.as_traced or export.is_recorded))
        return cls(export, frozenset(state_names(graph)), graph, notes=notes), problems

    @classmethod
    def of(
        cls, export: Export, state: Collection[str], file_weights: Mapping[str, np.ndarray], notes: LayerNotes
    ) -> "Program":
        """The weights in `state` stay there, whatever the graph now does with them."""
        program, problems = cls.with_problems(export, notes)
        support.require_none(problems, export.name)
        if notes.guards:
            notes = notes._replace(guards=size_guards.for_part(notes.guards, notes.measured, program.graph))
        names = program.graph.weight_names
        kept = {name: values for name, values in file_weights.items() if name in names}
        return replace(program, state=program.state | names.intersection(state), file_weights=kept, notes=notes)

    def trained_as(self, training: "Program | None") -> "Program":
        return replace(self, state=self.state | training.state, training=training) if training else self

    def cut(self, values: dict[str, str]) -> "Program":
        export = self.export.cut(*cut.plan(self.export.read(), values))
        return Program.of(export, self.state, self.file_weights, self.notes)

    def reshaped(self, weights: Mapping[str, Shape]) -> "Program":
        recordings, training = self.recordings and self.recordings.reshaped(weights), self.training
        if self.export.is_recorded:
            program = recordings.for_examples("replace")
            program = replace(program, export=replace(program.export, keys=self.export.keys), state=self.state)
            return program.trained_as(training and training.reshaped(weights))
        own = {name: shape for name, shape in weights.items() if name in self.graph.weight_names}
        export = self._reshaped_export(own) if own else self.export
        reshaped = tuple(sorted((dict(self.notes.reshaped) | dict(weights)).items())) if self.notes.measured else ()
        program = Program.of(export, self.state, self.file_weights, self.notes._replace(reshaped=reshaped))
        return replace(program, recordings=recordings).trained_as(training and training.reshaped(weights))

    def _reshaped_export(self, weights: Mapping[str, Shape]) -> Export:
        read, shapes = self.export.read(), dict[str, Shape]()
        for value, shape in shape_inference.changed_shapes(self.graph, weights).items():
            variable = cut.variable_of(read, value)  # it may hold several values
            shapes[variable] = tuple(a if a == b else -1 for a, b in zip(shape, shapes.get(variable, shape)))
        return self.export.reshaped(shapes)

    @functools.cached_property
    def always_frozen(self) -> frozenset[str]:
        """What the layer itself keeps in inference mode."""
        return self.notes.frozen | (training.not_training(self.graph) if self.notes.as_traced else set())

    @functools.cached_property
    def declared(self) -> dict[str, dict[str, Tensor]]:
        parts = (self, self.training or self)  # a layer may use any of its weights on a path that is yet to be recorded
        weights = [w for p in parts for w in (p.recordings.first if p.export.is_recorded else p.graph).weights]
        return {
            title: {w.name: w for w in weights if (w.name in self.state) == wanted}
            for title, wanted in (("params", False), ("state", True))
        }

    @functools.cached_property
    def described(self) -> tuple[list[TensorInfo], ...]:
        return cut.describe_tensors(self.graph)

    @functools.cached_property
    def freezable(self) -> dict[str, str]:
        """What a user may name in `frozen`, each with the graph's name for it."""
        if self.training:  # users know only the other graph's names
            handles, inner = dropout_names.same_dropouts(self.graph, self.training.graph), set[str]()
        else:
            inner = training.freezable(self.graph)
            handles = {name: name for name in inner}
        public = {name: handles[value] for name, value in cut.values_by_name(self.graph).items() if value in handles}
        return {name: name for name in (*self.state, *inner)} | public

    @functools.cached_property
    def first_draw(self) -> Op | None:
        """A node that is random in inference too."""
        return randomness.first_draw(training.to_inference_mode(self.graph))

    @functools.cached_property
    def large_outputs(self) -> list[bool]:
        return overflow.large_outputs(pipelines.normalise(self.graph))

    @functools.cached_property
    def run(self) -> Any:
        return jax.jit(functools.partial(_run, self.graph), static_argnames="frozen")


def _run(graph: Graph, values: Weights, inputs: list[Array], key: Array | None, frozen: frozenset[str] | None) -> Any:
    policy = current_policy()
    if policy is not None:  # it alone decides what runs in half precision
        values = {weight.name: as_wide_as_declared(values[weight.name], weight, None) for weight in graph.weights}
    half = half_dtype(graph, values)
    arguments = [as_wide_as_declared(x, tensor, half) for x, tensor in zip(inputs, graph.inputs)]
    run = one_program.as_function(graph, frozen, half, policy)
    return on_any_mesh(run, (values, arguments if key is None else [*arguments, key]))


def weights_for(op: str, graph: Graph, weights: Mapping[str, Any]) -> Weights:
    """Those that the graph has."""
    names = graph.weight_names
    if lacking := sorted(names - weights.keys()):
        rule = "which the examples did not need. Convert it with examples of these sizes"
        raise ValueError(f"{op}: at these sizes the layer uses {printable(lacking)}, {rule}")
    return {name: checks.array(op, name, value) for name, value in weights.items() if name in names}


def half_dtype(graph: Graph, values: Weights) -> str | None:
    """The half-precision dtype that the caller gave most of the float32 weights, if any."""
    sizes: Counter[str] = Counter()
    for weight in graph.weights:
        sizes[values[weight.name].dtype.name] += values[weight.name].size * (weight.dtype == np.float32)
    return next((name for name, size in sizes.most_common(1) if size and name in ("bfloat16", "float16")), None)


def as_wide_as_declared(x: Array, tensor: Tensor, half: str | None) -> Array:
    """An input at least as wide as declared, unless the caller has narrowed the weights too."""
    dtype = jax.dtypes.canonicalize_dtype(tensor.dtype)
    return x.astype(dtype) if x.itemsize < dtype.itemsize and x.dtype.name != half else x
