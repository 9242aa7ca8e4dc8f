"""Decides which files of a folder a model's `save` writes and removes."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jaxops._formats import files, writing
from jaxops._model.program import Export


def save(export: Export, weights: Sequence[Any], folder: Path, overwrite: bool) -> None:
    has_old_names = export.name in files.OLD_GRAPHS
    graph = folder / ("inference.pdmodel" if has_old_names else export.name)
    paths = [graph.with_suffix(suffix) for suffix in (files.WEIGHTS_SUFFIX, *files.GRAPH_SUFFIXES)]
    paths += [folder / name for name in (*files.OLD_GRAPHS, *files.OLD_WEIGHTS) if has_old_names]
    existing = [path for path in paths if os.path.lexists(path) and not (path.is_dir() and not path.suffix)]
    if existing and not overwrite:
        raise FileExistsError(f"save: {existing[0]} exists; pass overwrite=True to replace that model")
    contents: dict[str, Any] = {}
    is_other = not graph.is_file() or graph.read_bytes() != export.data
    if is_other:
        # Another model's graph, left in the other format, would be paired with these weights.
        contents = dict.fromkeys(path.name for path in existing) | {graph.name: [export.data]}
    if weights:
        contents[paths[0].name] = weights
    # Settings that are there already may have been edited for this model, so only another model's are replaced.
    replaces = is_other and bool(existing) and os.path.realpath(folder) != export.folder
    for name, text in export.settings:
        if name not in contents and (replaces or not os.path.lexists(folder / name)):
            contents[name] = [text]
    writing.replace(folder, contents)
