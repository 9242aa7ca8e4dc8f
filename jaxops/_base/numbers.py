"""Numbers that decide no shape, such as a rate or an offset. Each may be a Python number, or traced.

A known number stays a Python number, so it compiles as a constant. Compiled code cannot raise, so a traced number
that breaks its rule becomes NaN.
"""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.core import Tracer

from jaxops._base import checks
from jaxops._base.checks import describe, type_error, value_error
from jaxops._base.precision import is_half

Real = float | Array
"""A real number, or an array of one element. It may be traced."""

Integer = int | Array
"""An integer, or an array of one. It may be traced."""

Offsets = checks.Ints
"""One integer or several, of which any may be traced."""

_P = ParamSpec("_P")
_T = TypeVar("_T")


def is_traced(*values: Any) -> bool:
    return any(isinstance(checks.unwrapped(value), Tracer) for value in values)


def real(op: str, name: str, value: Any, rule: str = "", holds: Callable[[Any], Any] | None = None) -> Any:
    """A Python number, or a 0-d tracer that promotes no dtype, as a Python float does not."""
    if not is_traced(value):
        number = checks.number(op, name, value)
        if holds and not holds(number):
            raise value_error(op, name, rule, number)
        return number
    value = checks.unwrapped(value)
    if value.size != 1 or not any(jnp.issubdtype(value.dtype, kind) for kind in (jnp.floating, jnp.integer)):
        raise type_error(op, name, "be one real number", describe(value))
    number = lax.full_like(0.0, value.reshape(()))
    return number if holds is None else number * jnp.where(holds(number), 1.0, np.nan)


def fraction(op: str, name: str, value: Any) -> Any:
    return real(op, name, value, "lie in [0, 1]", lambda number: (number >= 0) & (number <= 1))


def positive(op: str, name: str, value: Any) -> Any:
    return real(op, name, value, "be positive", lambda number: number > 0)


def not_negative(op: str, name: str, value: Any) -> Any:
    return real(op, name, value, "not be negative", lambda number: number >= 0)


def not_zero(op: str, name: str, value: Any) -> Any:
    return real(op, name, value, "not be 0", lambda number: number != 0)


def integer(op: str, name: str, value: Any, *, symbolic: bool = False) -> Any:
    """A Python int, or a 0-d tracer that promotes no dtype."""
    if not is_traced(value):
        return checks.integer(op, name, value, symbolic=symbolic)
    if (value := checks.integer_array(op, name, value)).size != 1:
        raise type_error(op, name, "be one integer", describe(value))
    return lax.full_like(0, value.reshape(()))


def integers(op: str, name: str, values: Any) -> tuple[Any, ...]:
    """Several, of which any may be traced or symbolic."""
    if type(values) in (list, tuple) and all(type(value) is int for value in values):  # the usual call, kept quick
        return tuple(values)
    if is_traced(values):
        values = list(checks.integer_array(op, name, values).ravel())
    if isinstance(values, list | tuple) and is_traced(*values):
        return tuple(integer(op, name, value, symbolic=True) for value in values)
    return checks.integers(op, name, values, symbolic=True)


def is_surely(value: Any, expected: Any) -> bool:
    """Whether it is known, and equal. A shortcut for one value tests this."""
    return not isinstance(value, Tracer) and value == expected


def choose(condition: Any, if_true: Any, if_false: Any) -> Any:
    """`where`, but for a known condition the chosen value itself."""
    if isinstance(condition, Tracer):
        return jnp.where(condition, if_true, if_false)
    return if_true if condition else if_false


def in_float32_if_traced(function: Callable[_P, _T]) -> Callable[_P, _T]:
    """For a function of one array and of numbers. A traced number's gradient is a long sum, so it is in float32."""

    first = function.__code__.co_varnames[0]

    @functools.wraps(function)
    def run(*args: Any, **kwargs: Any) -> Any:
        if not args and first in kwargs:
            args = (kwargs.pop(first),)
        if not (args and is_half(x := args[0]) and any(map(_is_traced_float, (*args[1:], *kwargs.values())))):
            return function(*args, **kwargs)
        return function(x.astype(np.float32), *args[1:], **kwargs).astype(x.dtype)  # type: ignore

    return run


def _is_traced_float(value: Any) -> bool:
    return is_traced(value) and jnp.issubdtype(checks.unwrapped(value).dtype, jnp.floating)
