"""A model without its weights' values: the graph file, what is read from it, and the changes that can be made to it."""

import functools
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxops._base.any_mesh import on_any_mesh
from jaxops._base.auto_cast import current_policy
from jaxops._base.sizes import Shape
from jaxops._formats import damage, files, legacy, legacy_edits, pir, pir_edits
from jaxops._graph import cut, likeness, overflow, randomness, support, training
from jaxops._graph.graph import Graph, Op, Tensor
from jaxops._model import layer_guards, nesting, pipelines, shapes

Weights = dict[str, Array]


@dataclass(frozen=True)
class Export:
    """A graph file and the settings beside it. A change edits the file, so that `save` writes just what runs."""

    name: str
    data: bytes = field(repr=False)
    settings: tuple[tuple[str, bytes], ...] = field(default=(), repr=False)
    folder: str | None = field(default=None, compare=False)  # where it was found, unless in an archive
    # These two do not change what runs, but they count in `==`, or `jit` could return a model with another's names.
    info: bytes | None = field(default=None, repr=False)  # its `.pdiparams.info`
    keys: Mapping[str, tuple[str, ...]] = field(default_factory=dict, hash=False, repr=False)  # in a `state_dict`
    # By folder, the time of the weights file that `save` last wrote there. Cuts and replacements share this dict.
    saves: dict[str, int] = field(default_factory=dict, compare=False, repr=False)

    @property
    def is_pir(self) -> bool:
        return Path(self.name).suffix == ".json"

    @property
    def edits(self) -> Any:
        return pir_edits if self.is_pir else legacy_edits

    @functools.cached_property
    def structured_names(self) -> tuple[dict[str, str], str]:
        """Each weight's key by the `.pdiparams.info`, and what is wrong with that file, which no model needs to run."""
        try:
            title = Path(self.name).stem + files.INFO_SUFFIX
            return {} if self.info is None else files.structured_names(self.info, title), ""
        except damage.Unreadable as error:
            return {}, str(error)

    def with_keys(self, keys: Mapping[str, tuple[str, ...]]) -> "Export":
        """Keeps only those that add to the `.pdiparams.info`, so that exports with the same names are equal."""
        added = {name: own for name, own in keys.items() if own and own != (self.structured_names[0].get(name),)}
        return replace(self, keys=added)

    def read(self) -> Graph:
        return (pir if self.is_pir else legacy).read(self.data)

    def cut(self, read: Graph, values: dict[str, str]) -> "Export":
        return replace(self, data=self.edits.cut(self.data, *cut.plan(read, values)))

    def reshaped(self, graph: Graph, weights: Mapping[str, Shape]) -> "Export":
        read, merged = self.read(), dict[str, Shape]()
        for value, shape in shapes.changed_shapes(graph, weights).items():
            other = merged.get(variable := cut.variable_of(read, value), shape)  # a variable may hold several values
            merged[variable] = tuple(a if a == b else -1 for a, b in zip(shape, other))
        return replace(self, data=self.edits.reshaped(self.data, merged))

    def renamed(self, weights: Mapping[str, str]) -> "Export":
        return replace(self, data=self.edits.renamed(self.data, weights), info=None, keys={})


def state_names(graph: Graph) -> set[str]:
    fixed = {weight.name for weight in graph.weights if not jnp.issubdtype(weight.dtype, jnp.inexact)}
    return fixed | graph.buffers | training.statistics(graph)


class LayerNotes(NamedTuple):
    """What `from_layer` knows beyond the file. It is all plain values, as a pickle stores it by these names."""

    inputs: tuple[tuple[nesting.Path, str], ...] = ()  # each array among the layer's arguments, with the input's name
    constants: tuple[tuple[nesting.Path, str], ...] = ()  # each other argument, with its `repr`
    outputs: nesting.Outline = ()  # empty where they come as a tuple
    states_modes: bool = False  # see `Graph`
    frozen: frozenset[str] = frozenset()  # statistics that the layer keeps fixed in training
    warning: str = ""  # why `apply_train` may not train what Paddle does
    guards: tuple[layer_guards.Guard, ...] = ()  # what must be true of sizes, for the export to hold
    measured: layer_guards.Measured | None = None  # the tensors, other than inputs, whose sizes the guards read
    reshaped: layer_guards.Shapes = ()  # the weights whose shapes have changed since those were exported


_NO_NOTES = LayerNotes()


@dataclass(frozen=True)
class Program:
    """The static part of a `Model`. Two loads of one file give equal programs, so they share compiled code."""

    export: Export
    state: frozenset[str]
    graph: Graph = field(compare=False, repr=False)
    unnarrowed: Mapping[str, np.ndarray] = field(default_factory=dict, compare=False, repr=False)
    notes: LayerNotes = field(default=_NO_NOTES, repr=False)
    training: "Program | None" = field(default=None, repr=False)  # what `apply_train` runs, if not this

    @classmethod
    def with_problems(cls, export: Export, notes: LayerNotes) -> tuple["Program", support.Problems]:
        graph, problems = pipelines.check(pipelines.assign(replace(export.read(), states_modes=notes.states_modes)))
        return cls(export, frozenset(state_names(graph)), graph, notes=notes), problems

    @classmethod
    def of(
        cls, export: Export, state: Collection[str], unnarrowed: Mapping[str, np.ndarray], notes: LayerNotes
    ) -> "Program":
        """The weights in `state` stay there, whatever the graph now does with them."""
        program, problems = cls.with_problems(export, notes)
        support.require_none(problems, export.name)
        if guards := notes.guards:
            notes = notes._replace(guards=layer_guards.for_part(guards, notes.measured, program.graph))
        names = program.graph.weight_names
        kept = {name: values for name, values in unnarrowed.items() if name in names}
        return replace(program, state=program.state | names.intersection(state), unnarrowed=kept, notes=notes)

    def trained_as(self, training: "Program | None") -> "Program":
        return replace(self, state=self.state | training.state, training=training) if training else self

    def reshaped(self, weights: Mapping[str, Shape]) -> "Program":
        own = {name: shape for name, shape in weights.items() if name in self.graph.weight_names}
        export = self.export.reshaped(self.graph, own) if own else self.export
        reshaped = tuple(sorted((dict(self.notes.reshaped) | dict(weights)).items())) if self.notes.measured else ()
        program = Program.of(export, self.state, self.unnarrowed, self.notes._replace(reshaped=reshaped))
        return program.trained_as(self.training and self.training.reshaped(weights))

    @functools.cached_property
    def declared(self) -> dict[str, dict[str, Tensor]]:
        weights = [*self.graph.weights, *(self.training or self).graph.weights]
        return {
            title: {w.name: w for w in weights if (w.name in self.state) == wanted}
            for title, wanted in (("params", False), ("state", True))
        }

    @functools.cached_property
    def described(self) -> tuple[list[cut.TensorInfo], ...]:
        return cut.describe_tensors(self.graph)

    @functools.cached_property
    def freezable(self) -> dict[str, str]:
        """What a user may name in `frozen`, each with the graph's name for it."""
        if self.training:  # users know only the other graph's names
            handles, inner = likeness.same_dropouts(self.graph, self.training.graph), set[str]()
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
    run = pipelines.as_function(graph, frozen, half, policy)
    return on_any_mesh(run, (values, arguments if key is None else [*arguments, key]))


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
