"""A layer's arguments as one tuple, whether they were given by position or by keyword."""

from collections.abc import Mapping, Sequence
from typing import Any

from jaxops.errors import ArgumentTypeError


class Keywords(dict[str, Any]):
    """As the last argument: those that have no position. An empty one stands for an argument that was left out."""


def is_left_out(argument: Any) -> bool:
    return isinstance(argument, Keywords) and not argument


def in_positions(op: str, parameters: Sequence[str], given: Sequence[Any], named: Mapping[str, Any]) -> tuple[Any, ...]:
    """`parameters` names those of `forward` that have a position."""
    if twice := named.keys() & parameters[: len(given)]:
        raise ArgumentTypeError(f"{op}: the input {min(twice)!r} is given both by position and by keyword")
    later = (named.get(name, Keywords()) for name in parameters[len(given) :])
    return *given, *later, Keywords({name: value for name, value in named.items() if name not in parameters})


def trimmed(arguments: Sequence[Any]) -> tuple[Any, ...]:
    """Without those at the end that were left out."""
    count = max((position + 1 for position, each in enumerate(arguments) if not is_left_out(each)), default=0)
    return tuple(arguments[:count])
