"""The functions that work on model files. Each imports the model code when it is first called."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jaxops._model.model import Model

__all__ = ["load", "load_checkpoint", "save_checkpoint", "from_layer"]


def load(
    path: str | os.PathLike[str],
    *,
    outputs: Iterable[str] | None = None,
    checkpoint: str | os.PathLike[str] | Mapping[str, Any] | None = None,
    prefix: str | None = None,
) -> Model:
    """Read a model that Paddle exported for inference.

    `path` is its folder, a `.tar` or `.tar.gz` of that, its graph or weights file, or the prefix that it was saved
    under. A file that is damaged, or uses what jaxops lacks, raises a `ValueError` that says so.

    `outputs` cuts the model at the named tensors, before it is checked for support.

    `checkpoint` replaces the export's weights. It is a `.pdparams`, a `.safetensors`, or a dict: what
    `load_checkpoint` returns, a Paddle `state_dict`, or arrays under the export's names. If more than one part of it
    fits, a `ValueError` names them, and `prefix`, such as "Student.", chooses.
    """
    from jaxops._model import loading

    return loading.load_model(Path(path), outputs, checkpoint, prefix)


def load_checkpoint(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The NumPy arrays of a `.pdparams`, `.pdopt` or `.safetensors`, under the names and in the nesting saved.

    No code from the file runs. Anything but arrays of numbers in plain containers raises a `ValueError`.
    """
    from jaxops._formats.checkpoint import pdparams

    return pdparams.read(Path(path).expanduser())


def save_checkpoint(arrays: Mapping[Any, Any], path: str | os.PathLike[str]) -> None:
    """Write a dict of arrays, or whatever `load_checkpoint` returns, for `paddle.load`. A file there is replaced.

    For a layer's `set_state_dict`, write `model.state_dict()`. A path that ends in `.safetensors` gets that format,
    which holds only a flat dict of arrays. What `load_checkpoint` could not read raises, and leaves the file as it was.
    """
    from jaxops._formats.checkpoint import pdparams

    pdparams.write(arrays, Path(path).expanduser())


def from_layer(layer: Any, *example_inputs: Any, training: bool = False, check: bool = True, **named: Any) -> Model:
    """Convert a `paddle.nn.Layer`, which stays as it is. This needs Paddle.

    The examples are the arguments of `forward`, with its dicts, lists and keywords. Paddle exports the layer if it can.
    Otherwise jaxops records what `forward` does, and records it again for each new size of input. `params` and `state`
    have the layer's `state_dict` names.

    With `training`, `apply_train` runs what the layer computes in training mode, and outputs have the layer's own
    structure. Without it, the model has only the `eval()` graph, and several outputs come as a tuple.

    Unless `check` is off, a model that differs from the live layer on the examples raises a `ValueError`.
    """
    from jaxops._layers import conversion

    return conversion.from_layer(layer, example_inputs, named, training, check)
