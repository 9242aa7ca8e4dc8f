"""The arrays among a call's arguments.

`jax.tree` would also take apart the functions and wrappers that users pass, and is slower than a small eager op.
"""

from collections.abc import Callable, Iterable
from typing import Any

from jax import Array

from jaxops._base.checks import unwrapped

_NEVER_ARRAYS = frozenset({int, float, bool, str, type(None)})


def mapped(function: Callable[[Any], Any], value: Any) -> Any:
    """`function` of each item in nested lists, tuples and dicts that may be an array."""
    if type(value) in _NEVER_ARRAYS:
        return value
    if isinstance(value, dict):
        return {key: mapped(function, item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = [mapped(function, item) for item in value]
        return items if isinstance(value, list) else tuple(items)
    return function(unwrapped(value))


def found(values: Iterable[Any]) -> list[Array]:
    """JAX's arrays, in the order of `mapped`."""
    arrays = []
    for value in values:
        if type(value) in _NEVER_ARRAYS:
            continue
        if isinstance(value, list | tuple | dict):
            arrays += found(value.values() if isinstance(value, dict) else value)
        elif isinstance(value, Array) or isinstance(value := unwrapped(value), Array):
            arrays.append(value)
    return arrays


def replaced(value: Any, arrays: Iterable[Array]) -> Any:
    """With `arrays` in place of those that are `found`."""
    remaining = iter(arrays)
    return mapped(lambda item: next(remaining) if isinstance(item, Array) else item, value)
