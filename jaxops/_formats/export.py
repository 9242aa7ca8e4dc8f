"""A graph file in either format, and the changes that can be made to it."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from jaxops._base.sizes import Shape
from jaxops._formats import files, legacy, legacy_edits, pir, pir_edits
from jaxops._graph import cut
from jaxops._graph.graph import Graph
from jaxops._model import shape_inference
from jaxops.errors import UnreadableFileError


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
        except UnreadableFileError as error:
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
        for value, shape in shape_inference.changed_shapes(graph, weights).items():
            other = merged.get(variable := cut.variable_of(read, value), shape)  # a variable may hold several values
            merged[variable] = tuple(a if a == b else -1 for a, b in zip(shape, other))
        return replace(self, data=self.edits.reshaped(self.data, merged))

    def renamed(self, weights: Mapping[str, str]) -> "Export":
        return replace(self, data=self.edits.renamed(self.data, weights), info=None, keys={})
