"""Walks the Python objects that a layer holds: its attributes, containers and closures."""

import functools
import types
from collections import OrderedDict, deque
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from jaxops._layers.tensors import imported_paddle

_PLAIN = (bool, int, float, complex, str, bytes, type(None), np.generic)


def filled_cells(function: types.FunctionType) -> Iterator[tuple[str, types.CellType]]:
    cells = zip(function.__code__.co_freevars, function.__closure__ or ())
    return ((name, cell) for name, cell in cells if cell != types.CellType())  # only an empty one equals that


def _parts(value: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(value, Mapping):
        yield from value.items()
    elif isinstance(value, list | tuple | deque):
        yield from enumerate(value)
    elif isinstance(value, types.FunctionType):
        yield from ((name, cell.cell_contents) for name, cell in filled_cells(value))
    elif isinstance(value, types.MethodType):
        yield from enumerate((value.__self__, value.__func__))
    elif isinstance(value, functools.partial):
        yield from enumerate((value.func, value.args, value.keywords))
    if not isinstance(value, type | types.ModuleType) and not type(value).__module__.startswith("logging"):
        yield from getattr(value, "__dict__", {}).items()


def walk(root: Any) -> Iterator[tuple[tuple[Any, ...], Any]]:
    """Each object with the first path to it. A tensor is a leaf."""
    leaves, seen, waiting = (*_PLAIN, imported_paddle().Tensor), dict[int, Any](), deque([(tuple[Any, ...](), root)])
    while waiting:
        path, value = waiting.popleft()
        yield path, value
        is_empty = type(value) in (dict, OrderedDict) and not value  # a layer has many
        if not (is_empty or isinstance(value, leaves) or id(value) in seen):
            seen[id(value)] = value
            waiting.extend(((*path, key), part) for key, part in _parts(value))


def state(root: Any, identity: Callable[[Any], Any]) -> dict[tuple[Any, ...], Any]:
    """By path, all that Python could tell from another state. `identity` gives that for a tensor."""
    tensor = imported_paddle().Tensor

    def described(value: Any) -> Any:
        if isinstance(value, tensor):
            return identity(value)
        if isinstance(value, np.ndarray):
            return value.shape, value.tobytes()
        return repr(value) if isinstance(value, (*_PLAIN, set)) else type(value).__name__

    return {path: described(value) for path, value in walk(root)}
