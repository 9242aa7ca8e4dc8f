"""What a value may be. A type is a set of possibilities, so "cannot be told" is a type with several."""

from __future__ import annotations

import enum
import functools
import operator
import re
from collections.abc import Iterable
from typing import NamedTuple

from jaxops._port.analysis.bindings import Scope


class Kind(enum.Flag):
    NONE = 0
    TENSOR = enum.auto()
    NUMPY = enum.auto()  # it covers JAX's arrays too
    NUMBER = enum.auto()
    TEXT = enum.auto()
    LIST = enum.auto()
    TUPLE = enum.auto()
    DICT = enum.auto()
    OTHER = enum.auto()
    ARRAYS = TENSOR | NUMPY
    SEQUENCES = LIST | TUPLE
    CONTAINERS = SEQUENCES | DICT
    ANY = ARRAYS | NUMBER | TEXT | CONTAINERS | OTHER


class Dtype(enum.Flag):
    NONE = 0
    BOOL = enum.auto()
    INT = enum.auto()
    FLOAT = enum.auto()
    ANY = BOOL | INT | FLOAT


class Type(NamedTuple):
    kinds: Kind
    dtypes: Dtype = Dtype.ANY  # of an array or a number
    is_size: bool = False  # it follows from shapes and literals other than 0, so it is known under `jit`
    item: Type | None = None  # of a container, if known
    parts: tuple[Type, ...] | None = None  # each item, if their number is known
    result: Type | None = None  # of calling it
    copies: bool = False  # calling it gives a new tensor
    scope: Scope | None = None  # the function or class in this file that it is
    instance_of: Scope | None = None  # a class in this file

    def is_only(self, kinds: Kind) -> bool:
        return bool(self.kinds) and not self.kinds & ~kinds

    @property
    def may_have_gradient(self) -> bool:
        if self.kinds & Kind.CONTAINERS and (not self.item or self.item.may_have_gradient):
            return True
        return bool(self.kinds & Kind.TENSOR and self.dtypes & Dtype.FLOAT and not self.is_size)


NOTHING = Type(Kind.NONE, Dtype.NONE, True)  # None, and what joins to no effect
ANYTHING = Type(Kind.ANY)
LAYER_INPUT = Type(~Kind.NUMPY & ~Kind.OTHER)  # tensors and plain values, alone or in containers
ANY_TENSOR, ANY_NUMPY, ANY_NUMBER, STRING, OBJECT = map(
    Type, (Kind.TENSOR, Kind.NUMPY, Kind.NUMBER, Kind.TEXT, Kind.OTHER)
)
LAYER = Type(Kind.OTHER, result=LAYER_INPUT)  # one of Paddle's own
SIZE, TRUTH = Type(Kind.NUMBER, Dtype.INT, True), Type(Kind.NUMBER, Dtype.BOOL)
SHAPE = Type(Kind.SEQUENCES, is_size=True, item=SIZE)


def join(a: Type, b: Type) -> Type:
    if a == b or not b.kinds:
        return a
    if not a.kinds:
        return b
    numeric = [x.dtypes for x in (a, b) if x.kinds & (Kind.ARRAYS | Kind.NUMBER)]
    items = [_contents(x) for x in (a, b) if x.kinds & Kind.CONTAINERS]
    if len(set(items)) > 1 and not (a.item or b.item):  # or the presumed contents would be joined without end
        items = [ANYTHING]
    is_aligned = a.parts is not None and b.parts is not None and len(a.parts) == len(b.parts)
    return Type(
        a.kinds | b.kinds,
        functools.reduce(operator.or_, numeric, Dtype.NONE) or Dtype.ANY,
        a.is_size and b.is_size,
        joined(items) if items else None,
        tuple(map(join, a.parts or (), b.parts or ())) if is_aligned else None,
        join(a.result, b.result) if a.result and b.result else None,
        a.copies and b.copies,
    )


def joined(types: Iterable[Type]) -> Type:
    return functools.reduce(join, types, NOTHING)


def narrowed(given: Type, kinds: Kind) -> Type:
    if kinds == given.kinds:
        return given
    return given._replace(kinds=kinds, item=_contents(given) if kinds & given.kinds & Kind.CONTAINERS else None)


def container(kinds: Kind, parts: Iterable[Type], is_fixed: bool = False) -> Type:
    found = tuple(_shallow(part, 3) for part in parts)
    return Type(kinds, item=joined(found), parts=found if is_fixed else None)


def _shallow(given: Type, depth: int) -> Type:
    """Without what lies deeper, as `x = [x, x]` would double it at each line."""
    if given.item is None:
        return given
    if not depth:
        return given._replace(item=None, parts=None)
    parts = given.parts and tuple(_shallow(part, depth - 1) for part in given.parts)
    return given._replace(item=_shallow(given.item, depth - 1), parts=parts)


def _contents(given: Type) -> Type:
    holds_tensors = given.kinds & Kind.TENSOR and not given.kinds & Kind.NUMPY
    return given.item or (LAYER_INPUT if holds_tensors else ANYTHING)


def item_of(given: Type, place: int | None = None) -> Type:
    if given.parts and place is not None and -len(given.parts) <= place < len(given.parts):
        return given.parts[place]
    own = Type(given.kinds & (Kind.ARRAYS | Kind.TEXT), given.dtypes, given.is_size)
    if given.kinds & Kind.OTHER:
        return ANYTHING if given.kinds & Kind.NUMPY or not given.kinds & Kind.TENSOR else LAYER_INPUT
    return join(own, _contents(given)) if given.kinds & Kind.CONTAINERS else own


def dtypes_named(name: str) -> Dtype:
    """Of a dtype's name, such as "float32" or "long"."""
    patterns = {
        Dtype.BOOL: "bool_?",
        Dtype.INT: r"u?int\d*|long|short|byte|char",
        Dtype.FLOAT: r"b?float.*|half|double|complex\d*",
    }
    return next((dtypes for dtypes, pattern in patterns.items() if re.fullmatch(pattern, name)), Dtype.ANY)
