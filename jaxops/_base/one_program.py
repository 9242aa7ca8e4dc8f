"""Runs a user's call as one cached program, where that gives the same.

An eager call then skips the function's checks and its steps' separate launches, and a traced one is not traced again.
That holds where the function reads no value of its arrays, and its other arguments are of kinds that `jit` would make
static anyway. A number that may change from call to call, such as a rate or an offset, must not compile each time.
"""

import functools
import inspect
import re
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax import Array
from jax.core import Tracer

from jaxops._base import declare
from jaxops._base.dtypes import dtype_kind
from jaxops._base.traits import AlongAxis, Broadcasts, Elementwise, FullPrecision, Image, Product, ReadsNoFloats, Rows

_READING_NO_VALUES = {Elementwise, Broadcasts}
_READING_NO_FLOATS = {*_READING_NO_VALUES, AlongAxis, FullPrecision, Image, Product, Rows, ReadsNoFloats}
_SETTINGS = frozenset({int, bool, str, type(None)})
_MOST_PROGRAMS = 256  # of one function, each for any number of shapes

_is_array_type: Callable[[type], bool] = functools.cache(lambda kind: issubclass(kind, Array | Tracer))


def as_one_program(function: Callable[..., Any], general: Callable[..., Any]) -> Callable[..., Any]:
    """`general` is what a call of `function` otherwise runs."""

    @functools.lru_cache(_MOST_PROGRAMS)
    def program_for(keywords: tuple[str, ...], *forms: Any) -> Callable[..., Any] | None:
        return _program(function, general, keywords, forms)

    def call(*args: Any, **kwargs: Any) -> Any:
        # A form is an array's dtype, `float` for a number that is an operand, or a type with a setting or the items.
        forms: list[Any] = []
        operands: list[Any] = []
        for value in (*args, *kwargs.values()) if kwargs else args:
            kind = type(value)
            if kind in _SETTINGS:
                forms.append((kind, value))
            elif _is_array_type(kind):
                forms.append(value.dtype)
                operands.append(value)
            elif kind is float:
                forms.append((float, None))
                operands.append(value)
            elif (kind is list or kind is tuple) and all(type(item) is int for item in value):
                forms.append((kind, tuple(value)))
            else:
                return general(*args, **kwargs)
        program = program_for(tuple(kwargs), *forms)
        return general(*args, **kwargs) if program is None else program(*operands)

    return call


def _program(
    function: Callable[..., Any], general: Callable[..., Any], keywords: tuple[str, ...], forms: Sequence[Any]
) -> Callable[..., Any] | None:
    count = len(forms) - len(keywords)
    if not _gives_the_same(function, [*range(count), *keywords], forms):
        return None

    def run(*operands: Any) -> Any:
        remaining = iter(operands)
        values = [
            next(remaining) if not isinstance(form, tuple) or form[0] is float else _setting(*form) for form in forms
        ]
        return general(*values[:count], **dict(zip(keywords, values[count:])))

    run.__name__ = run.__qualname__ = function.__name__
    return jax.jit(run, inline=True)


def _setting(kind: type, value: Any) -> Any:
    return list(value) if kind is list else value


def _gives_the_same(function: Callable[..., Any], places: Sequence[int | str], forms: Sequence[Any]) -> bool:
    traits = set(map(type, declare.profile(function).traits))
    kinds = {dtype_kind(form) for form in forms if not isinstance(form, tuple)}
    has_floats_only = kinds - {"boolean"} == {"floating"}
    if not kinds or traits.isdisjoint(_READING_NO_FLOATS if kinds <= {"floating", "boolean"} else _READING_NO_VALUES):
        return False
    if Broadcasts in traits and sum(not isinstance(form, tuple) or form[0] is float for form in forms) < 2:
        return False  # `where` of a condition alone
    parameters = inspect.signature(function).parameters
    annotations = dict(enumerate(parameters.values())) | dict(parameters)
    if any(parameter.kind is parameter.VAR_POSITIONAL for parameter in parameters.values()):
        annotations |= dict.fromkeys(range(len(forms)), annotations[0])
    for place, form in zip(places, forms):
        words = set(re.findall(r"\w+", str(annotations[place].annotation))) if place in annotations else {"Any"}
        if not isinstance(form, tuple):
            suits = "ArrayLike" in words
        elif form[0] is float:
            suits = "ArrayLike" in words and Broadcasts in traits and has_floats_only
        else:
            suits = form[1] is None or words.isdisjoint({"Any", "ArrayLike", "DTypeLike", "Integer", "Offsets", "Real"})
        if not suits:
            return False
    return True
