"""Decides which files of a folder a model's `save` writes and removes."""

import itertools
import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jaxops._base.warning import warn
from jaxops._formats import files, writing
from jaxops._formats.export import Export
from jaxops._graph.graph import Graph
from jaxops.errors import UnreadableFileError


def save(export: Export, weights: Sequence[Any], folder: Path, overwrite: bool) -> None:
    has_old_names = export.name in files.OLD_GRAPHS
    name = Path("inference.pdmodel" if has_old_names else export.name)
    suffixes = (files.WEIGHTS_SUFFIX, *files.GRAPH_SUFFIXES, files.INFO_SUFFIX)
    found = {suffix: _in_any_case(folder, name.stem, suffix) for suffix in suffixes}
    graph, stored, infos = found[name.suffix][0], found[files.WEIGHTS_SUFFIX][0], found.pop(files.INFO_SUFFIX)
    paths = [path for paths in found.values() for path in paths]
    paths += [folder / old for old in (*files.OLD_GRAPHS, *files.OLD_WEIGHTS) if has_old_names]
    existing = [path for path in paths if os.path.lexists(path) and not (path.is_dir() and not path.suffix)]
    if existing and not overwrite:
        raise FileExistsError(f"save: {existing[0]} exists; pass overwrite=True to replace that model")
    contents: dict[str, Any] = {}
    is_same = _holds(graph, export.data)
    if not is_same:
        # Another model's graph, left in the other format, would be paired with these weights, and so would its names.
        stale = [*existing, *(path for path in infos if path.is_file() and not _holds(path, export.info))]
        contents = dict.fromkeys(path.name for path in stale) | {graph.name: [export.data]}
    if weights:
        contents[stored.name] = weights
    if export.info is not None and not _holds(infos[0], export.info):
        contents[infos[0].name] = [export.info]
    graphs = [path for path in existing if files.suffix(path) in files.GRAPH_SUFFIXES or path.name in files.OLD_GRAPHS]
    is_foreign = bool(graphs) and not (is_same or any(_has_same_architecture(export, path) for path in graphs))
    settings, notes = _settings(export, graph, is_foreign)
    writing.replace(folder, settings | contents)
    if notes:
        warn("\n  ".join([f"save: check the settings in {folder}:", *notes]))


def _in_any_case(folder: Path, stem: str, suffix: str) -> list[Path]:
    """A file that is there keeps the case of its suffix."""
    usual = folder / (stem + suffix)
    return [folder / path.name for path in files.siblings(usual, stem, suffix)] or [usual]


def _holds(path: Path, data: bytes | None) -> bool:
    return data is not None and path.is_file() and path.stat().st_size == len(data) and path.read_bytes() == data


def _settings(export: Export, graph: Path, is_foreign: bool) -> tuple[dict[str, Any], list[str]]:
    """The settings files to write, and what to warn of.

    A file that differs from the model's may hold the user's edits, so it stays. Only if the folder `is_foreign`, and
    holds a model of another architecture, is that file set aside under a new name.
    """
    folder, ours = graph.parent, dict(export.settings)
    contents: dict[str, Any] = {}
    notes = []
    for name, text in ours.items():
        path = folder / name
        if not os.path.lexists(path):
            contents[name] = [text]
        elif _holds(path, text):
            continue
        elif is_foreign and path.is_file():
            backups = (f"{name}.old{number or ''}" for number in itertools.count())
            backup = next(backup for backup in backups if not os.path.lexists(folder / backup))
            contents |= {backup: [path.read_bytes()], name: [text]}
            notes.append(f"{name} was another model's, and is now {backup}")
        else:
            notes.append(f"{name} is left as it is, though it differs from this model's; delete it to get the model's")
    if is_foreign:
        others = (path.name for path in files.find_settings(graph) if path.name not in ours)
        notes += [f"{name} is left as it is, though it did not come with this model" for name in others]
    return contents, notes


def _has_same_architecture(export: Export, path: Path) -> bool:
    """Whether `cut` and `replace` could have made both graphs from one: they agree on each tensor that they share."""
    if not path.is_file():
        return False
    try:
        with files.reading(path) as file:
            other = Export(path.stem + files.suffix(path), file.read()).read()
    except UnreadableFileError:
        return False
    ours, theirs = _makers(export.read()), _makers(other)
    shared = ours.keys() & theirs.keys()
    return bool(shared) and all(ours[name] & theirs[name] for name in shared)


def _makers(graph: Graph) -> dict[str, set[Any]]:
    makers = defaultdict(set)
    for node in (node for node in graph.body.nodes if node.op != "assign"):  # a cut adds copies
        for name in node.writes():
            makers[name].add((node.op, *node.reads()))
    return makers
