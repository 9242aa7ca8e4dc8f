"""Reads and writes `.pdparams`: a pickled dict of NumPy arrays, as `paddle.save` writes a `state_dict`."""

import io
import mmap
import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxops._base import checks
from jaxops._base.checks import describe, message
from jaxops._base.dtypes import CODES
from jaxops._formats import pickles, writing
from jaxops._graph.graph import printable

_NAMES = "StructuredToParameterName@@"
_SPLIT = "UnpackBigParamInfor@@"  # under protocols 2 and 3, an array of over 1 GiB is stored in slices


class Entry(NamedTuple):
    key: str  # its name in the `state_dict`
    variable: str | None  # its name in an export, if the file tells
    values: np.ndarray


class Checkpoint(NamedTuple):
    contents: dict[str, Any]
    entries: list[Entry]  # the arrays, from any depth


def read(path: Path) -> Checkpoint:
    with path.open("rb") as file:
        try:
            start = file.read(64)
            if start.startswith(b"version https://git-lfs"):
                raise ValueError("it is a Git LFS pointer, not the data; run `git lfs pull`")
            if not start or start.startswith((b"\0", b"PK")):
                raise ValueError("it is not a pickle, which a .pdparams is")
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as stream:  # where no read can exceed the file
                pickled = pickles.loads(stream, len(stream))
            if not isinstance(pickled, dict):
                raise ValueError(f"it holds a {type(pickled).__name__}, and a checkpoint is a dict")
            entries: list[Entry] = []
            return Checkpoint(_unpacked(pickled, "", None, entries), entries)
        except (LookupError, TypeError, AttributeError, OverflowError, UnicodeError, DeprecationWarning) as error:
            raise ValueError(f"cannot read {path}: it is truncated or damaged ({type(error).__name__})") from error
        except ValueError as error:
            raise ValueError(f"cannot read {path}: {printable(error)}") from error


def _unpacked(value: Any, key: str, variable: Any, entries: list[Entry]) -> Any:
    match value:
        case np.ndarray():
            value = value.view(jnp.bfloat16) if value.dtype == np.uint16 else value
            entries.append(Entry(key, variable if isinstance(variable, str) else None, value))
        case tuple((str() as name, np.ndarray() as array)):  # a tensor, anywhere but in a flat `state_dict`
            return _unpacked(array, key, name, entries)
        case list() | tuple():
            return type(value)(_unpacked(item, key, None, entries) for item in value)
        case dict():
            names = value.pop(_NAMES, {})
            for whole, split in value.pop(_SPLIT, {}).items():
                parts = [value.pop(part) for part in split["slices"]]
                if len({id(part) for part in parts}) < len(parts) or any(type(p) is not np.ndarray for p in parts):
                    raise ValueError(f"it is damaged: {printable(whole)} lacks a slice")
                value[whole] = np.concatenate(parts).reshape(split["OriginShape"])
            return {name: _unpacked(item, str(name), names.get(name), entries) for name, item in value.items()}
    return value


def write(arrays: Mapping[str, Any], path: Path) -> None:
    buffer = io.BytesIO()
    _Pickler(buffer, protocol=4).dump(_packed(arrays, "arrays", 0))
    writing.write(path, [buffer.getbuffer()])


def _packed(arrays: Any, title: str, depth: int) -> dict[str, Any]:
    op = "save_checkpoint"
    if not isinstance(arrays, Mapping) or not all(isinstance(key, str) for key in arrays):
        raise TypeError(message(op, title, "be a dict of arrays by name", describe(arrays)))
    if depth >= pickles.MAX_NESTING:
        raise ValueError(message(op, "arrays", f"be nested at most {pickles.MAX_NESTING} deep", "more"))
    packed: dict[str, Any] = {}
    for key, given in arrays.items():
        name, value = f"{title}[{key!r}]", checks.unwrapped(given)
        if isinstance(value, Mapping):
            packed[key] = _packed(value, name, depth + 1)
        elif type(value) in (int, float, bool, str):  # such as the epoch
            packed[key] = value
        elif isinstance(value, Array | np.ndarray | np.generic) and value.dtype.name in CODES:
            array = np.asarray(value, value.dtype.name, order="C")
            packed[key] = array.view(np.uint16) if array.dtype == jnp.bfloat16 else array
        else:
            raise TypeError(message(op, name, "be an array of one of Paddle's dtypes", describe(value)))
    return packed


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """NumPy 2 would name a module that NumPy 1 lacks, and Paddle 2 runs on NumPy 1."""
        if not isinstance(value, np.ndarray):
            return NotImplemented
        return np.ndarray, ((0,), "b"), (1, value.shape, value.dtype, False, value.tobytes())
