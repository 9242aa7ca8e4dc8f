"""From a path to a `Model`."""

import os
import warnings
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxops._base.checks import describe, message
from jaxops._formats import files, weights
from jaxops._graph import support, training
from jaxops._graph.graph import Graph
from jaxops._model import arguments, entries, matching, pipelines
from jaxops._model.model import Model, assembled
from jaxops._model.program import Export, Program, state_names


class Opened(NamedTuple):
    """A graph that may be unsupported, before its weights are read."""

    source: files.Entry
    whole: Graph  # as the weights were written for it, before any cut
    program: Program
    problems: support.Problems


def load(
    path: str | os.PathLike[str],
    outputs: str | Iterable[str] | None = None,
    checkpoint: Any = None,
    prefix: str | None = None,
) -> Model:
    if not isinstance(prefix, str | None):
        raise TypeError(message("load", "prefix", "be a string", describe(prefix)))
    if prefix is not None and checkpoint is None:
        raise ValueError(message("load", "prefix", "come with a `checkpoint`", describe(prefix)))
    return finished(opened(Path(path), outputs), checkpoint, prefix)


def opened(path: Path, outputs: str | Iterable[str] | None = None) -> Opened:
    source = files.find_graph(path.expanduser())
    settings, info = tuple(files.read_settings(source).items()), files.read_info(source)
    with files.reading(source) as file:
        if (size := files.size_of(file)) > files.MAX_GRAPH_BYTES:
            raise ValueError(f"it has {size} bytes, and a graph may have {files.MAX_GRAPH_BYTES}")
        folder = os.path.realpath(source.parent) if isinstance(source, Path) else None
        export = Export(source.stem + files.suffix(source), file.read(), settings, folder, info)
        read = export.read()
        graph = whole = pipelines.assigned(read)
    values = None if outputs is None else arguments.outputs("load", outputs, whole)
    with files.blaming(source):
        if values is not None:
            export = export.cut(read, values)
            graph = pipelines.assigned(export.read())
        graph, problems = pipelines.checked(graph)
        state = state_names(whole) & {weight.name for weight in graph.weights}
    return Opened(source, whole, Program(export, frozenset(state), graph), problems)


def finished(found: Opened, checkpoint: Any = None, prefix: str | None = None) -> Model:
    source, whole, program, problems = found
    if problems:
        raise ValueError(f"{source} uses what jaxops does not support:\n{support.listing(problems)}")
    wanted = {weight.name for weight in program.graph.weights}
    loaded = weights.read(source, whole.weights, wanted)
    if checkpoint is not None:
        values, keys = _matched(found, checkpoint, prefix)
        for weight in (weight for weight in whole.weights if weight.name in values):
            # A copy, since JAX may keep the memory of an array that is the caller's.
            loaded.add(
                weight.name, np.array(values.pop(weight.name), None if weight.dtype.kind in "iu" else weight.dtype)
            )
        program = replace(program, export=replace(program.export, keys=keys))
    pipelines.warn_of_overflow(Path(str(source)), program.graph)
    return assembled(replace(program, unnarrowed=loaded.unnarrowed), loaded.arrays)


def _matched(found: Opened, checkpoint: Any, prefix: str | None) -> matching.Matched:
    whole, program = found.whole, found.program
    names = {weight.name for weight in whole.weights}
    listed = entries.listed(checkpoint, names)
    keys, damage = program.export.structured_names
    if damage and not names.issuperset(entry.key for entry in listed):
        warnings.warn(f"load: {damage}; only automatic names can pair the checkpoint", stacklevel=5)
    wanted = {weight.name for weight in program.graph.weights}
    return matching.Matcher(whole.weights, wanted, program.state - training.statistics(whole), keys).matched(
        listed, prefix
    )
