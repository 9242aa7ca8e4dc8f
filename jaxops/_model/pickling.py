"""The state of a pickled `Model`. It holds Paddle's own file, NumPy arrays and plain Python values.

Version 3 is a dict with these keys:

    version        3
    name, graph    the graph file's name, and its bytes
    settings       the bytes of each file such as `inference.yml`, by name
    info           the bytes of the `.pdiparams.info`, or None
    params, state  the weights, by name
    state_names    the names that belong in `state`
    keys           by weight, its keys in Paddle's `state_dict`, where `info` does not give them
    file_weights   by weight, the file's own values, where JAX holds them in another dtype or shape
    layer          what `from_layer` knows beyond the file; see `_layer_state`
    training       None, or the `graph` and the `layer` of the layer's training graph

A graph that was recorded from a layer is in the format of `_formats/recorded.py`. Each `layer` has the graphs that were
recorded for other inputs under `recordings`, or None there; see `_recordings_state`.

Version 2 lacks the size guards, and version 1 also lacks its number, `info`, `keys` and all of `from_layer`.
"""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxops._base import checks
from jaxops._formats import recorded
from jaxops._formats.export import Export
from jaxops._graph.graph import Tensor
from jaxops._model import state_dicts
from jaxops._model.program import LayerNotes, Program
from jaxops._model.recordings import Recordings, Request, signature, with_signature
from jaxops._model.size_guards import Measured

VERSION = 3


def to_state(program: Program, params: Any, state: Any) -> dict[str, Any]:
    export, training = program.export, program.training
    return {
        "version": VERSION,
        "name": export.name,
        "graph": export.data,
        "settings": dict(export.settings),
        "info": export.info,
        "params": jax.tree.map(_to_host, params),
        "state": jax.tree.map(_to_host, state),
        "state_names": sorted(program.state),
        "keys": dict(export.keys),
        "file_weights": dict(program.file_weights),
        "layer": _layer_state(program),
        "training": training
        and {"name": training.export.name, "graph": training.export.data, "layer": _layer_state(training)},
    }


def from_state(stored: dict[str, Any]) -> tuple[Program, Any, Any]:
    """The program, `params` and `state`."""
    version = stored.get("version", 1)
    if version > VERSION:
        known = f"this jaxops reads up to {VERSION}; upgrade jaxops"
        raise ValueError(f"the pickled Model has format version {version}, and {known}")
    if version < 3:
        stored = _upgraded_to_3(stored)

    def program_of(export: Export, layer: dict[str, Any], *, as_traced: bool) -> Program:
        notes, state = _layer_notes(layer)._replace(as_traced=as_traced), frozenset(stored["state_names"])
        program = Program.of(export, state, stored["file_weights"], notes)
        if export.is_recorded:
            program = replace(program, state=state, file_weights=stored["file_weights"])
        if not (known := layer["recordings"]):
            return program
        weights = [Tensor(name, shape, jnp.dtype(dtype)) for name, shape, dtype in known["weights"]]
        first = Request(with_signature(known["examples"]), weights, state, notes)
        found = {
            key: each
            if isinstance(each, str)
            else program_of(Export(recorded.NAME, each[0]), each[1], as_traced=as_traced)
            for key, each in known["graphs"].items()
        }
        return replace(program, recordings=Recordings(first, None, known["token"], found))

    export = Export(stored["name"], stored["graph"], tuple(stored["settings"].items()), stored["info"])
    program = program_of(export, stored["layer"], as_traced=False)
    if training := stored["training"]:
        own = Export(training["name"], training["graph"])
        program = program.trained_as(program_of(own, training["layer"], as_traced=True))
    program = state_dicts.with_stored_keys(program, stored["keys"])
    return program, jax.tree.map(_to_device, stored["params"]), jax.tree.map(_to_device, stored["state"])


def _layer_state(program: Program) -> dict[str, Any]:
    notes = program.notes
    return {
        "inputs": notes.inputs,
        "constants": notes.constants,
        "outputs": notes.outputs,
        "frozen": sorted(notes.frozen),
        "trains_alike": notes.trains_alike,
        "size_guards": notes.guards,
        "measured_tensors": notes.measured and tuple(notes.measured),
        "changed_shapes": notes.reshaped,
        "parameters": notes.parameters,
        "failures": notes.failures,
        "recordings": program.recordings and _recordings_state(program.recordings),
    }


def _recordings_state(recordings: Recordings) -> dict[str, Any]:
    """`graphs` has, by signature, a graph and its `layer`, or the reason why the layer needs values."""
    found = recordings.found.items()
    return {
        "token": recordings.token,
        "examples": signature(recordings.first.arguments),
        "weights": [(weight.name, weight.shape, weight.dtype.name) for weight in recordings.first.weights],
        "graphs": {
            key: each if isinstance(each, str) else (each.export.data, _layer_state(each)) for key, each in found
        },
    }


def _layer_notes(layer: dict[str, Any]) -> LayerNotes:
    return LayerNotes(
        inputs=layer["inputs"],
        constants=layer["constants"],
        outputs=layer["outputs"],
        frozen=frozenset(layer["frozen"]),
        trains_alike=layer["trains_alike"],
        guards=layer["size_guards"],
        measured=layer["measured_tensors"] and Measured(*layer["measured_tensors"]),
        reshaped=layer["changed_shapes"],
        parameters=layer["parameters"],
        failures=layer["failures"],
    )


def _upgraded_to_3(old: dict[str, Any]) -> dict[str, Any]:
    def layer_of(part: dict[str, Any]) -> dict[str, Any]:
        notes = part.get("notes", {})
        warning = notes.get("warning", "")  # version 2 stored the text
        return {
            **{key: notes.get(key, ()) for key in ("inputs", "constants", "outputs", "frozen")},
            "trains_alike": None if "could not be exported" in warning else not warning,
            "size_guards": notes.get("guards", ()),
            "measured_tensors": notes.get("measured"),
            "changed_shapes": notes.get("reshaped", ()),
            "parameters": None,
            "failures": (),
            "recordings": None,
        }

    training = old.get("training")
    return {
        "info": None,
        "keys": {},
        **old,
        "settings": dict(old["settings"]),
        "file_weights": old["unnarrowed"],
        "layer": layer_of(old),
        "training": training and {"name": old["name"], "graph": training["graph"], "layer": layer_of(training)},
    }


def _to_host(leaf: Any) -> Any:
    return np.asarray(leaf) if isinstance(leaf, Array) else leaf


def _to_device(leaf: Any) -> Any:
    return checks.array("load", "a weight", leaf) if isinstance(leaf, np.ndarray) else leaf
