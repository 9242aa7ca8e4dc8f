"""Reads and writes `.safetensors`, with that library."""

import json
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

import jax.numpy as jnp
import numpy as np

from jaxops._base.checks import describe, type_error
from jaxops._formats.checkpoint import names
from jaxops._graph.graph import printable

SUFFIX = ".safetensors"
DTYPE_NAMES = {"BOOL": "bool", "BF16": "bfloat16", "F16": "float16", "F32": "float32", "F64": "float64"}
DTYPE_NAMES |= {f"{kind[0].upper()}{bits}": f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)}
DTYPE_NAMES |= {"C64": "complex64", "F8_E4M3": "float8_e4m3fn", "F8_E5M2": "float8_e5m2"}
MAX_HEADER_BYTES = 10**8  # the library's own limit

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


def read(file: IO[bytes]) -> dict[Any, Any]:
    tensors, metadata = _header(file)
    try:
        given, table = {}, {}
        for key, (name, variable) in json.loads(metadata.get(_NAMES, "{}")).items():
            given[key], table[key], table[name] = str(name), str(variable), str(variable)
    except (json.JSONDecodeError, AttributeError, TypeError, RecursionError) as error:
        raise ValueError(f"it is truncated or damaged ({printable(error)})") from error
    arrays = {}
    for key, (code, shape) in tensors.items():  # they lie back to back
        if code not in DTYPE_NAMES:
            raise ValueError(f"its tensor {printable(key)} has the dtype {code}, which is not read")
        arrays[given.get(key, key)] = array = np.empty(shape, jnp.dtype(DTYPE_NAMES[code]))
        if file.readinto(array.reshape(-1).view(np.uint8)) < array.nbytes:  # type: ignore[attr-defined]
            raise ValueError("it was truncated while it was being read")
    return names.with_table(arrays, table)


def _header(file: IO[bytes]) -> tuple[dict[str, tuple[str, list[int]]], dict[str, str]]:
    """Each tensor's dtype and shape, in the file's order, and the metadata. `file` is left at the first tensor.

    The library maps what it opens, whichever backend it has, and a mapped file that shrinks kills the process. So it
    checks a private copy, with a hole in place of the data.
    """
    library, size = _library(), os.fstat(file.fileno()).st_size
    start = file.read(8)
    with tempfile.TemporaryDirectory() as folder:
        with Path(folder, "header").open("wb") as copy:
            copy.writelines([start, file.read(min(int.from_bytes(start, "little"), size, MAX_HEADER_BYTES))])
            copy.truncate(size)
        try:
            with library.safe_open(copy.name, "np") as opened:
                slices = ((key, opened.get_slice(key)) for key in opened.offset_keys())
                return {key: (s.get_dtype(), s.get_shape()) for key, s in slices}, opened.metadata() or {}
        except library.SafetensorError as error:
            raise ValueError(f"it is truncated or damaged ({printable(error)})") from error


def encoded(arrays: Mapping[Any, Any]) -> bytes:
    """Two names cannot share their data here, so a weight that has both goes by its `state_dict` keys."""
    tensors, noted = {}, {}
    table, aliases = names.table_of(arrays), names.aliases(arrays)
    for key, value in arrays.items():
        if not isinstance(key, str) or key == "__metadata__" or not isinstance(value, np.ndarray | np.generic):
            rule = f"hold only arrays by name, for a {SUFFIX} file"
            raise type_error("save_checkpoint", "arrays", rule, f"{describe(value)} under {key!r}")
        for name in aliases.get(key, [key]):
            tensors[name] = np.asarray(value)
            if key in table:
                noted[name] = key, table[key]
    library = _library()
    try:
        return library.numpy.save(tensors, {_NAMES: json.dumps(noted)} if noted else None)
    except library.SafetensorError as error:  # as for a header that is too long to read
        raise ValueError(printable(error)) from error
