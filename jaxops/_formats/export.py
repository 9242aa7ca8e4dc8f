"""A graph file in either format, and the changes that can be made to it."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from jaxops._base.sizes import Shape
from jaxops._formats import files, legacy, legacy_edits, pir, pir_edits, recorded
from jaxops._graph.graph import Fetch, Graph
from jaxops.errors import UnreadableFileError


@dataclass(frozen=True)
class Export:
    """A graph file and the settings beside it. A change edits the file, so that `save` writes just what runs."""

    name: str
    data: bytes = field(repr=False)
    settings: tuple[tuple[str, bytes], ...] = field(default=(), repr=False)
    # The last two do not change what runs, but they count in `==`, or `jit` could return a model with another's names.
    info: bytes | None = field(default=None, repr=False)  # its `.pdiparams.info`
    keys: Mapping[str, tuple[str, ...]] = field(default_factory=dict, hash=False, repr=False)  # in a `state_dict`

    @property
    def is_pir(self) -> bool:
        return Path(self.name).suffix == ".json"

    @property
    def is_recorded(self) -> bool:
        """Then it is no file of Paddle's, and cannot be edited."""
        return self.name == recorded.NAME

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
        return (recorded if self.is_recorded else pir if self.is_pir else legacy).read(self.data)

    def cut(self, positions: set[int], fetches: Sequence[Fetch]) -> "Export":
        """With only the ops at these positions, and new outputs."""
        return self._edited(self._edits.cut, positions, fetches)

    def reshaped(self, shapes: Mapping[str, Shape]) -> "Export":
        return self._edited(self._edits.reshape, shapes)

    def renamed(self, weights: Mapping[str, str]) -> "Export":
        return replace(self._edited(self._edits.rename, weights), info=None, keys={})

    def without_unread_inputs(self) -> "Export":
        """Paddle has already dropped those of a `.pdmodel`."""
        return self._edited(pir_edits.drop_unread_inputs) if self.is_pir else self

    @property
    def _edits(self) -> Any:
        return pir_edits if self.is_pir else legacy_edits

    def _edited(self, edit: Callable[..., None], *arguments: Any) -> "Export":
        program = self._edits.parse(self.data)
        edit(program, *arguments)
        return replace(self, data=self._edits.encode(program))
