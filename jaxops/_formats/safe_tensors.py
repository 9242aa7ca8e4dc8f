"""Reads and writes `.safetensors`, through that library."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaxops._base.checks import describe, message
from jaxops._formats.names import Name
from jaxops._graph.graph import printable

SUFFIX = ".safetensors"
DTYPES = {"bool", "bfloat16", "float16", "float32", "float64", "complex64"}
DTYPES |= {f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)}

_NAMES = "jaxops.names"  # in the metadata: for a tensor, the key that it was given under, and its variable


def _library() -> Any:
    try:
        import safetensors.numpy
    except ImportError as error:
        hint = "which the extra `models` brings: pip install 'safetensors>=0.8'"
        raise ImportError(f"a {SUFFIX} file needs safetensors, {hint}") from error
    return safetensors


def recognised(path: Path, start: bytes) -> bool:
    """It starts with the length of its JSON header, in eight bytes. A pickle may have any name."""
    return start[4:9] == b"\0\0\0\0{" or (path.suffix.lower() == SUFFIX and not start.startswith(b"\x80"))


def read(path: Path) -> dict[Any, Any]:
    library = _library()
    try:
        with library.safe_open(path, "np", backend="pread") as file:  # a mapped file that shrinks kills the process
            stored = file.offset_keys()
            if odd := [key for key in stored if file.get_slice(key).get_dtype().startswith(("F8", "F6_", "F4"))]:
                raise ValueError(f"its tensor {printable(odd[0])} is a float of fewer than 16 bits, which is not read")
            names = json.loads((file.metadata() or {}).get(_NAMES, "{}"))
            groups: dict[tuple[str, str | None], list[str]] = {}
            for key in stored:
                given, variable = names.get(key, (key, None))
                groups.setdefault((given, variable), []).append(key)
            return {
                given if variable is None else Name(given, variable, keys): file.get_tensor(keys[0])
                for (given, variable), keys in groups.items()
            }
    except (library.SafetensorError, json.JSONDecodeError, AttributeError, TypeError, RecursionError) as error:
        raise ValueError(f"it is truncated or damaged ({printable(error)})") from error


def encoded(arrays: Mapping[Any, Any], aliases: Mapping[Any, Sequence[str]]) -> bytes:
    """Two names cannot share their data here, so a weight goes by its `state_dict` keys where it has any."""
    tensors, names = {}, {}
    for key, value in arrays.items():
        if not isinstance(key, str) or key == "__metadata__" or not isinstance(value, np.ndarray | np.generic):
            rule = f"hold only arrays by name, for a {SUFFIX} file"
            raise TypeError(message("save_checkpoint", "arrays", rule, f"{describe(value)} under {key!r}"))
        for name in aliases[key] or [key]:
            tensors[name] = np.asarray(value)
            if isinstance(key, Name):
                names[name] = key, key.variable
    return _library().numpy.save(tensors, {_NAMES: json.dumps(names)} if names else None)
