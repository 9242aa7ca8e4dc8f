"""From a path to a `Model`."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxops._formats import checkpoints, files, weights
from jaxops._graph import support, training
from jaxops._graph.graph import Graph
from jaxops._model import arguments, matching, pipelines
from jaxops._model.model import Model, assembled
from jaxops._model.program import Export, Program, state_names


class Opened(NamedTuple):
    """A graph that may be unsupported, before its weights are read."""

    source: files.Entry
    whole: Graph  # as the weights were written for it, before any cut
    program: Program
    problems: support.Problems


def load(path: str | os.PathLike[str], outputs: str | Iterable[str] | None = None, checkpoint: Any = None) -> Model:
    return finished(opened(Path(path), outputs), checkpoint)


def opened(path: Path, outputs: str | Iterable[str] | None = None) -> Opened:
    source = files.find_graph(path.expanduser())
    settings = tuple(files.read_settings(source).items())
    with files.reading(source) as file:
        if (size := files.size_of(file)) > files.MAX_GRAPH_BYTES:
            raise ValueError(f"it has {size} bytes, and a graph may have {files.MAX_GRAPH_BYTES}")
        folder = os.path.realpath(source.parent) if isinstance(source, Path) else None
        export = Export(source.name, file.read(), settings, folder)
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


def finished(found: Opened, checkpoint: Any = None) -> Model:
    source, whole, program, problems = found
    if problems:
        raise ValueError(f"{source} uses what jaxops does not support:\n{support.listing(problems)}")
    wanted = {weight.name for weight in program.graph.weights}
    loaded = weights.read(source, whole.weights, wanted)
    if checkpoint is not None:
        optional = program.state - training.statistics(whole)
        for name, values in matching.matched(_entries(checkpoint), whole.weights, wanted, optional).items():
            loaded.add(name, values)
    pipelines.warn_of_overflow(Path(str(source)), program.graph)
    return assembled(replace(program, unnarrowed=loaded.unnarrowed), loaded.arrays)


def _entries(checkpoint: Any) -> list[checkpoints.Entry]:
    if isinstance(checkpoint, Mapping):
        return [checkpoints.Entry(name, None, np.asarray(values)) for name, values in checkpoint.items()]
    return checkpoints.read(Path(checkpoint).expanduser()).entries
