"""From a path to a `Model`."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxops._base.checks import describe, type_error, value_error
from jaxops._base.warning import warn
from jaxops._formats import files, weights
from jaxops._formats.checkpoint import entries, matching
from jaxops._formats.export import Export
from jaxops._graph import cut, pipelines
from jaxops._graph.graph import Graph
from jaxops._graph.passes import support, training
from jaxops._model import arguments
from jaxops._model.model import Model, assembled
from jaxops._model.program import Program, state_names


class Opened(NamedTuple):
    """A graph that may be unsupported, before its weights are read."""

    source: files.File
    whole: Graph  # as the weights were written for it, before any cut
    program: Program
    problems: support.Problems


def load_model(path: Path, outputs: Any = None, checkpoint: Any = None, prefix: str | None = None) -> Model:
    if not isinstance(prefix, str | None):
        raise type_error("load", "prefix", "be a string", describe(prefix))
    if prefix is not None and checkpoint is None:
        raise value_error("load", "prefix", "come with a `checkpoint`", describe(prefix))
    return read_weights(read_graph(path, outputs), checkpoint, prefix)


def read_graph(path: Path, outputs: Any = None) -> Opened:
    source = files.find_graph(path.expanduser())
    settings, info = tuple(files.read_settings(source).items()), files.read_info(source)
    with files.reading(source) as file:
        if (size := files.size_of(file)) > files.MAX_GRAPH_BYTES:
            raise ValueError(f"it has {size} bytes, and a graph may have {files.MAX_GRAPH_BYTES}")
        export = Export(source.stem + files.suffix(source), file.read(), settings, info)
        read = export.read()
        graph = whole = pipelines.assign(read)
    values = None if outputs is None else arguments.outputs("load", outputs, whole)
    with files.blaming(source):
        if values is not None:
            export = export.cut(*cut.plan(read, values))
            graph = pipelines.assign(export.read())
        graph, problems = pipelines.check(graph)
    return Opened(source, whole, Program(export, frozenset(state_names(whole) & graph.weight_names), graph), problems)


def read_weights(found: Opened, checkpoint: Any = None, prefix: str | None = None) -> Model:
    source, whole, program, problems = found
    support.require_none(problems, source)
    loaded = weights.read(source, whole.weights, program.graph.weight_names)
    if checkpoint is not None:
        values, keys = _matched(found, checkpoint, prefix)
        for weight in (weight for weight in whole.weights if weight.name in values):
            # A copy, since JAX may keep the memory of an array that is the caller's.
            copied = np.array(values.pop(weight.name), None if weight.dtype.kind in "iu" else weight.dtype)
            loaded.add(weight.name, copied)
        program = replace(program, export=program.export.with_keys(keys))
    return assembled(replace(program, file_weights=loaded.file_weights), loaded.arrays)


def _matched(found: Opened, checkpoint: Any, prefix: str | None) -> matching.Matched:
    whole, program = found.whole, found.program
    names = whole.weight_names
    listed = entries.listed(checkpoint, names)
    keys, damage = program.export.structured_names
    if damage and not names.issuperset(entry.key for entry in listed):
        warn(f"load: {damage}; only automatic names can pair the checkpoint")
    kept, optional = program.graph.weight_names, program.state - training.statistics(whole)
    wanted = [weight for weight in whole.weights if weight.name in kept]
    return matching.Matcher(whole.weights, wanted, optional, keys).matched(listed, prefix)
