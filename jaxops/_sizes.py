"""Comparisons of sizes that may be symbolic, where `==` alone would answer False by accident."""

from collections.abc import Sequence
from typing import Any

from jax.errors import InconclusiveDimensionOperation
from jax.export import is_symbolic_dim

from jaxops._checks import message

Shape = tuple[int, ...]


class SymbolicMismatch(ValueError):
    """Two sizes, one of them symbolic, had to be equal. Shape inference assumes that they are."""

    sizes: tuple[Any, Any]


def is_static(sizes: Sequence[Any]) -> bool:
    return not any(is_symbolic_dim(size) for size in sizes)


def surely_less(left: Any, right: Any) -> bool:
    """Whether `left < right` holds for every value of the symbols."""
    try:
        return bool(left < right)
    except InconclusiveDimensionOperation:
        return False


def require_equal(op: str, name: str, rule: str, got: object, left: Any, right: Any) -> None:
    if left == right:
        return
    text = message(op, name, rule, got)
    if is_static((left, right)):
        raise ValueError(text)
    if not (surely_less(left, right) or surely_less(right, left)):
        text += f"; cannot decide whether the symbolic size {left} equals {right}"
    error = SymbolicMismatch(text)
    error.sizes = (left, right)
    raise error


def require_shape(op: str, name: str, rule: str, shape: Shape, expected: Shape) -> None:
    if shape == expected:
        return
    got = f"shape {shape}"
    if len(shape) != len(expected):
        raise ValueError(message(op, name, rule, got))
    # A certain mismatch is reported before one that cannot be decided.
    for pair in sorted(zip(shape, expected), key=is_static, reverse=True):
        require_equal(op, name, rule, got, *pair)
