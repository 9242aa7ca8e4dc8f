"""Reads and writes `.pdiparams`: tensors back to back, with no names, in the order of the graph's weights."""

import math
import struct
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import IO, Any

import jax
import numpy as np
from jax import Array

from jaxops._base import checks
from jaxops._base.dtypes import CODES, DTYPES
from jaxops._formats import files, proto
from jaxops._graph.graph import Tensor, declared_shape, printable


class Loaded:
    """Weights on the device, and the file's own values of those that are held in another form."""

    def __init__(self) -> None:
        self.arrays: dict[str, Array] = {}
        self.file_weights: dict[str, np.ndarray] = {}

    def add(self, name: str, values: np.ndarray) -> None:
        dtype = jax.dtypes.canonicalize_dtype(values.dtype)
        checks.require_fit("load", printable(name), values, dtype)
        with np.errstate(over="ignore"), jax.ensure_compile_time_eval():
            self.arrays[name] = jax.device_put(values.astype(dtype, copy=False)).block_until_ready()
        if dtype != values.dtype and dtype.kind in "fc":
            self.file_weights[name] = values


def paths(graph: files.File, tensors: Sequence[Tensor]) -> list[tuple[files.File, Sequence[Tensor]]]:
    """The files of a graph's weights, each with the tensors that it holds."""
    whole = files.find_weights(graph)
    return [(whole, tensors)] if whole else [(files.find_weight(graph, tensor.name), [tensor]) for tensor in tensors]


def read(graph: files.File, tensors: Sequence[Tensor], wanted: Collection[str]) -> Loaded:
    loaded = Loaded()
    for path, held in paths(graph, tensors):
        with files.reading(path) as file:
            for (name, shape, dtype), values in _decoded(file, held):
                if name in wanted:
                    loaded.add(name, values.astype(dtype, copy=False).reshape(shape))
                    if (values.shape, values.dtype) != (shape, dtype):
                        loaded.file_weights[name] = values
    return loaded


def _stands_for(stored: Tensor, declared: Tensor) -> bool:
    """Quantisation keeps the declarations, but stores a filter as int8, and scales with other axes of size 1."""
    is_quantised = stored.dtype == np.int8 and declared.dtype.kind == "f"
    sizes = ([size for size in tensor.shape if size != 1] for tensor in (stored, declared))
    same_shape = stored.shape == declared.shape or (next(sizes) == next(sizes) and len(declared.shape) <= 1)
    return same_shape and (stored.dtype == declared.dtype or is_quantised)


def _decoded(file: IO[bytes], tensors: Sequence[Tensor]) -> Iterator[tuple[Tensor, np.ndarray]]:
    length = files.size_of(file)

    def take(count: int, what: str) -> bytes:
        if not 0 <= count <= length - file.tell():
            raise ValueError(
                f"it is truncated or damaged: {what} needs {count} bytes, and {length - file.tell()} are left"
            )
        data = file.read(count)
        if len(data) < count:
            raise ValueError("it was truncated while it was being read")
        return data

    for position, expected in enumerate(tensors):
        name = printable(expected.name)
        if file.tell() == length:
            raise ValueError(f"it is truncated or another model's: it ends after {position} of {len(tensors)} weights")
        version, levels = struct.unpack("<IQ", take(12, name))
        if version or levels:
            raise ValueError(
                f"it is damaged or not a weights file: {name} has version {version} and {levels} LoD levels"
            )
        message = proto.TensorDesc.FromString(take(struct.unpack("<Ii", take(8, name))[1], name))
        found = Tensor(expected.name, declared_shape(expected.name, list(message.dims)), DTYPES[message.dtype])
        if not _stands_for(found, expected) or -1 in found.shape:
            raise ValueError(f"it holds another model's weights: the graph has {expected}, and the file {found}")
        data = take(math.prod(found.shape) * found.dtype.itemsize, name)
        yield expected, np.frombuffer(data, found.dtype).reshape(found.shape)
    if file.tell() != length:
        raise ValueError(f"it holds another model's weights: {length - file.tell()} bytes follow the graph's last")


def as_declared(op: str, tensor: Tensor, array: Any, original: np.ndarray | None) -> np.ndarray:
    """In the export's dtype. A value that was narrowed on loading, and is unchanged, gets its lost digits back."""
    given = np.asarray(array)
    checks.require_fit(op, printable(tensor.name), given, tensor.dtype)
    values = given.astype(tensor.dtype, copy=False)
    if original is None or original.shape != given.shape:
        return values
    with np.errstate(over="ignore"):
        loaded = original.astype(given.dtype)
    return np.where((loaded == given) | (np.isnan(loaded) & np.isnan(given)), original, values)


def encoded(
    tensors: Sequence[Tensor], arrays: Mapping[str, Any], file_weights: Mapping[str, np.ndarray]
) -> list[bytes | np.ndarray]:
    """The chunks of the file. Every value is checked and converted before any chunk is written."""
    chunks: list[bytes | np.ndarray] = []
    for tensor in tensors:
        original = file_weights.get(tensor.name)
        values = as_declared("save", tensor, arrays[tensor.name], original)
        # What `load` would reject must not replace a good model.
        checks.require_fit("save", printable(tensor.name), values, jax.dtypes.canonicalize_dtype(values.dtype))
        if original is not None and _stands_for(Tensor("", original.shape, original.dtype), tensor):
            values = original if np.array_equal(original.ravel(), values.ravel()) else values
        description = proto.TensorDesc(dtype=CODES[values.dtype.name], dims=values.shape).SerializeToString()
        header = struct.pack("<IQIi", 0, 0, 0, len(description)) + description
        chunks += [header, np.ascontiguousarray(values).reshape(-1).view(np.uint8)]
    return chunks
