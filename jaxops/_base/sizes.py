"""Comparisons of sizes that may be symbolic, where `==` alone would answer False by accident."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

from jax.export import is_symbolic_dim
from jax.extend.core import InconclusiveDimensionOperation

from jaxops._base.checks import value_error
from jaxops.errors import SymbolicSizeError

Shape = tuple[int, ...]

MOST_ELEMENTS = 2**32
MOST_SIZES = 64  # more elements than any shape has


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
    error = value_error(op, name, rule, got)
    if is_static((left, right)):
        raise error
    is_certain = surely_less(left, right) or surely_less(right, left)
    doubt = "" if is_certain else f"; cannot decide whether the symbolic size {left} equals {right}"
    raise SymbolicSizeError(f"{error}{doubt}", (left, "==", right))


def require_shape(op: str, name: str, rule: str, shape: Shape, expected: Shape) -> None:
    if shape == expected:
        return
    got = f"shape {shape}"
    if len(shape) != len(expected):
        raise value_error(op, name, rule, got)
    # A certain mismatch is reported before one that cannot be decided.
    for pair in sorted(zip(shape, expected), key=is_static, reverse=True):
        require_equal(op, name, rule, got, *pair)


def is_less(op: str, name: str, left: Any, right: Any) -> bool:
    try:
        return bool(left < right)
    except InconclusiveDimensionOperation:
        text = f"{op}: cannot decide whether {left} < {right} for `{name}`; constrain the symbolic size"
        raise SymbolicSizeError(text, (left, ">=", right)) from None


def require_at_least(op: str, name: str, rule: str, got: object, size: Any, least: Any) -> None:
    if is_less(op, name, size, least):
        raise value_error(op, name, rule, got)


def divided(op: str, name: str, rule: str, got: object, size: Any, divisor: Any) -> Any:
    """`size // divisor`, which must leave no remainder."""
    quotient = size // divisor
    # For symbolic sizes, JAX deduces neither of these from the other.
    require_equal(op, name, rule, got, size % divisor, 0)
    require_equal(op, name, rule, got, quotient * divisor, size)
    return quotient


def broadcast_shapes(op: str, name: str, *shapes: Shape) -> Shape:
    result = []
    for sizes in itertools.zip_longest(*(shape[::-1] for shape in shapes), fillvalue=1):
        first, *others = [size for size in sizes if size != 1] or [1]
        for size in others:
            require_equal(op, name, "broadcast together", f"shapes {shapes}", first, size)
        result.append(first)
    return tuple(result[::-1])


def require_within_limit(op: str, name: str, shape: Sequence[Any]) -> None:
    """Reject a shape of more than `MOST_ELEMENTS` elements, which XLA would abort on. A symbolic size counts as 1."""
    if math.prod(max(int(size), 1) for size in shape if not is_symbolic_dim(size)) > MOST_ELEMENTS:
        raise value_error(op, name, "give a tensor of at most 2**32 elements", f"shape {tuple(shape)}")
