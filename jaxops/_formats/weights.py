"""Reads and writes `.pdiparams`: tensors back to back, with no names, in the order of the graph's weights."""

import math
import os
import struct
from collections.abc import Mapping, Sequence
from typing import Any, BinaryIO, NamedTuple

import jax
import numpy as np
from jax import Array

from jaxops._base import checks
from jaxops._base.dtypes import DTYPES
from jaxops._formats import proto
from jaxops._graph.graph import Tensor, declared, printable


class Stored(NamedTuple):
    """What it takes to write a tensor back as it was."""

    tensor: Tensor
    header: bytes
    unnarrowed: np.ndarray | None  # the file's values, where JAX holds them in a narrower dtype


def read(file: BinaryIO, tensors: Sequence[Tensor]) -> tuple[dict[str, Array], list[Stored]]:
    length = file.seek(0, os.SEEK_END)
    file.seek(0)
    arrays, stored = {}, []

    def take(count: int, what: str) -> bytes:
        if not 0 <= count <= length - file.tell():
            raise ValueError(
                f"it is truncated or damaged: {what} needs {count} bytes, and {length - file.tell()} are left"
            )
        return file.read(count)

    for position, expected in enumerate(tensors):
        name = printable(expected.name)
        if file.tell() == length:
            raise ValueError(f"it is truncated or another model's: it ends after {position} of {len(tensors)} weights")
        header = take(12, name)
        version, levels = struct.unpack("<IQ", header)
        if version or levels:
            raise ValueError(
                f"it is damaged or not a weights file: {name} has version {version} and {levels} LoD levels"
            )
        header += take(8, name)
        description = take(struct.unpack("<Ii", header[12:])[1], name)
        message = proto.TensorDesc.FromString(description)
        found = declared(expected.name, list(message.dims), DTYPES[message.dtype])
        if found != expected or -1 in found.shape:
            raise ValueError(f"it holds another model's weights: the graph has {expected}, and the file {found}")
        data = take(math.prod(found.shape) * found.dtype.itemsize, name)
        values = np.frombuffer(data, found.dtype).reshape(found.shape)
        dtype = jax.dtypes.canonicalize_dtype(found.dtype)
        checks.fits("load", name, values, dtype)
        with np.errstate(over="ignore"), jax.ensure_compile_time_eval():
            arrays[found.name] = jax.device_put(values.astype(dtype, copy=False)).block_until_ready()
        stored.append(Stored(found, header + description, None if dtype == found.dtype else values))
    if file.tell() != length:
        raise ValueError(f"it holds another model's weights: {length - file.tell()} bytes follow the graph's last")
    return arrays, stored


def encoded(stored: Sequence[Stored], arrays: Mapping[str, Any]) -> list[bytes | np.ndarray]:
    """The pieces of the file. Every value is checked and converted before any piece is written."""
    pieces: list[bytes | np.ndarray] = []
    for tensor, header, original in stored:
        given = np.asarray(arrays[tensor.name])
        checks.fits("save", printable(tensor.name), given, tensor.dtype)
        values = given.astype(tensor.dtype, copy=False)
        if original is not None:  # a value that has not changed gets its lost digits back
            with np.errstate(over="ignore"):
                loaded = original.astype(given.dtype)
            values = np.where((loaded == given) | (np.isnan(loaded) & np.isnan(given)), original, values)
        pieces += [header, np.ascontiguousarray(values).reshape(-1).view(np.uint8)]
    return pieces
