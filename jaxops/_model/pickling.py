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

Version 2 lacks the size guards, and version 1 also lacks its number, `info`, `keys` and all of `from_layer`.
"""

from typing import Any

import jax
import numpy as np
from jax import Array

from jaxops._base import checks
from jaxops._formats.export import Export
from jaxops._model import state_dicts
from jaxops._model.program import LayerNotes, Program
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
        "layer": _layer_state(program.notes),
        "training": training and {"graph": training.export.data, "layer": _layer_state(training.notes)},
    }


def from_state(stored: dict[str, Any]) -> tuple[Program, Any, Any]:
    """The program, `params` and `state`."""
    version = stored.get("version", 1)
    if version > VERSION:
        known = f"this jaxops reads up to {VERSION}; upgrade jaxops"
        raise ValueError(f"the pickled Model has format version {version}, and {known}")
    if version < 3:
        stored = _upgraded_to_3(stored)

    def program_of(export: Export, notes: LayerNotes) -> Program:
        return Program.of(export, stored["state_names"], stored["file_weights"], notes)

    export = Export(stored["name"], stored["graph"], tuple(stored["settings"].items()), stored["info"])
    program = program_of(export, _layer_notes(stored["layer"]))
    if stored["training"]:
        notes = _layer_notes(stored["training"]["layer"])._replace(as_traced=True)
        program = program.trained_as(program_of(Export(export.name, stored["training"]["graph"]), notes))
    program = state_dicts.with_stored_keys(program, stored["keys"])
    return program, jax.tree.map(_to_device, stored["params"]), jax.tree.map(_to_device, stored["state"])


def _layer_state(notes: LayerNotes) -> dict[str, Any]:
    return {
        "inputs": notes.inputs,
        "constants": notes.constants,
        "outputs": notes.outputs,
        "frozen": sorted(notes.frozen),
        "trains_alike": notes.trains_alike,
        "size_guards": notes.guards,
        "measured_tensors": notes.measured and tuple(notes.measured),
        "changed_shapes": notes.reshaped,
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
        }

    training = old.get("training")
    return {
        "info": None,
        "keys": {},
        **old,
        "settings": dict(old["settings"]),
        "file_weights": old["unnarrowed"],
        "layer": layer_of(old),
        "training": training and {"graph": training["graph"], "layer": layer_of(training)},
    }


def _to_host(leaf: Any) -> Any:
    return np.asarray(leaf) if isinstance(leaf, Array) else leaf


def _to_device(leaf: Any) -> Any:
    return checks.array("load", "a weight", leaf) if isinstance(leaf, np.ndarray) else leaf
