"""Puts a model's weights under their keys in Paddle's `state_dict`."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from jaxops._base.checks import describe
from jaxops._formats import weights
from jaxops._formats.checkpoint import names
from jaxops._graph.graph import Tensor, printable
from jaxops._graph.passes import training
from jaxops._model.program import Program

_HOW_TO_GET_KEYS = (
    "Give the keys with jaxops.load(export, checkpoint=layer.state_dict()), or with a .pdparams of that layer, and "
    "pass the trained params and state to that model's state_dict. `model.params | model.state` has the export's names"
)


def state_dict(program: Program, arrays: Mapping[str, Any]) -> dict[str, Any]:
    tensors = _tensors(program)
    items: dict[str, Any] = {}
    table: dict[str, str] = {}
    for name, keys in _keys(program).items():
        values = weights.as_declared("state_dict", tensors[name], arrays[name], program.file_weights.get(name)).copy()
        for key in keys:
            if key in items:
                raise ValueError(f"state_dict: two weights have the key {printable(key)}. {_HOW_TO_GET_KEYS}")
            items[key], table[key] = values, name
    knows_variables = not items.keys() >= set(table.values())  # a model from `from_layer` goes by its keys
    return names.for_paddle(items, table if knows_variables else {})


def _keys(program: Program) -> dict[str, tuple[str, ...]]:
    """Each weight's keys, of which a tied weight has several. As in Paddle, a buffer that has none is left out."""
    export, declared = program.export, _tensors(program)
    in_info, damage = export.structured_names
    known = {name: (key,) for name, key in in_info.items()} | dict(export.keys)
    buffers = program.state - training.statistics(program.graph) if known else set()
    unknown = [name for name in declared if name not in known and name not in buffers]
    if unknown and not in_info:
        cause = damage or "the export has no .pdiparams.info"
        raise ValueError(f"state_dict: no key is known for {describe(unknown)}, as {cause}. {_HOW_TO_GET_KEYS}")
    # The info lists all the layer's keys. A trainable tensor that it lacks keeps its own name, and so is not lost.
    return {name: known.get(name, (name,)) for name in declared if name in known or name not in buffers}


def with_layers_keys(program: Program, layer: Any) -> Program:
    """For a program whose weights go by their first keys in `layer`."""
    held, keys = layer.to_static_state_dict(), defaultdict(list)
    for key, tensor in layer.state_dict().items():
        keys[tensor.name].append(key)
    found = {name: tuple(keys[held[name].name]) if name in held else (name,) for name in _tensors(program)}
    return replace(program, export=replace(program.export, keys=found))


def with_stored_keys(program: Program, keys: Mapping[str, tuple[str, ...]]) -> Program:
    """From a pickle. That of a model from `from_layer` may list none, since its weights' names are keys."""
    if not program.notes.inputs:
        return replace(program, export=program.export.with_keys(keys))
    return replace(program, export=replace(program.export, keys=keys or {name: (name,) for name in _tensors(program)}))


def _tensors(program: Program) -> dict[str, Tensor]:
    return program.declared["params"] | program.declared["state"]
