"""A model without its weights' values: the graph file, what is read from it, and the changes that can be made to it."""

import functools
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxops._base.sizes import Shape
from jaxops._formats import damage, files, legacy, legacy_edits, pir, pir_edits
from jaxops._formats.names import key_with
from jaxops._graph import cut, support, training
from jaxops._graph.graph import Graph, Tensor
from jaxops._model import pipelines, shapes
from jaxops._runtime.sharded import on_any_mesh

Weights = dict[str, Array]


@dataclass(frozen=True)
class Export:
    """A graph file and the settings beside it. A change edits the file, so that `save` writes just what runs."""

    name: str
    data: bytes = field(repr=False)
    settings: tuple[tuple[str, bytes], ...] = field(default=(), repr=False)
    folder: str | None = field(default=None, compare=False)  # where it was found, unless in an archive
    # Neither changes what runs, so models that differ in these are one pytree structure.
    info: bytes | None = field(default=None, compare=False, repr=False)  # its `.pdiparams.info`
    keys: Mapping[str, tuple[str, ...]] = field(default_factory=dict, compare=False, repr=False)  # in its checkpoint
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

    def named(self, weight: str) -> str:
        """The name, carrying the weight's keys in a `state_dict` to `save_checkpoint` if any is known."""
        structured = self.structured_names[0]
        keys = (*self.keys.get(weight, ()), *([structured[weight]] if weight in structured else ()))
        return key_with(weight, weight, keys) if keys else weight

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


@dataclass(frozen=True)
class Program:
    """The static part of a `Model`. Two loads of one file give equal programs, so they share compiled code."""

    export: Export
    state: frozenset[str]
    graph: Graph = field(compare=False, repr=False)
    unnarrowed: Mapping[str, np.ndarray] = field(default_factory=dict, compare=False, repr=False)

    @classmethod
    def of(cls, export: Export, state: Collection[str] = (), unnarrowed: Mapping[str, np.ndarray] = {}) -> "Program":
        """The weights in `state` stay there, whatever the graph now does with them."""
        graph, problems = pipelines.check(pipelines.assign(export.read()))
        support.require_none(problems, export.name)
        names = graph.weight_names
        kept = {name: values for name, values in unnarrowed.items() if name in names}
        return cls(export, frozenset(state_names(graph) | names.intersection(state)), graph, kept)

    @functools.cached_property
    def declared(self) -> dict[str, dict[str, Tensor]]:
        named = self.export.named
        return {
            title: {named(w.name): w for w in self.graph.weights if (w.name in self.state) == wanted}
            for title, wanted in (("params", False), ("state", True))
        }

    @functools.cached_property
    def described(self) -> tuple[list[cut.TensorInfo], ...]:
        return cut.describe_tensors(self.graph)

    @functools.cached_property
    def freezable(self) -> dict[str, str]:
        """What a user may name in `frozen`, each with the graph's name for it."""
        handles = training.freezable(self.graph)
        public = {name: value for name, value in cut.values_by_name(self.graph).items() if value in handles}
        return {name: name for name in (*self.state, *handles)} | public

    @functools.cached_property
    def run(self) -> Any:
        return jax.jit(functools.partial(_run, self.graph), static_argnames="frozen")


def _run(graph: Graph, values: Weights, inputs: list[Array], key: Array | None, frozen: frozenset[str] | None) -> Any:
    half = half_dtype(graph, values)
    arguments = [as_wide_as_declared(x, tensor, half) for x, tensor in zip(inputs, graph.inputs)]
    run = pipelines.as_function(graph, frozen, half)
    return on_any_mesh(run, values, arguments if key is None else [*arguments, key])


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
