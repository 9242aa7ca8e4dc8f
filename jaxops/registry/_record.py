"""`register`, which makes a record from a one-line signature."""

import difflib
import re
import typing
from collections.abc import Callable, Iterable
from types import MappingProxyType
from typing import Any, NamedTuple

from jaxops._checks import describe
from jaxops.registry._schema import Attribute, Schema, Slot
from jaxops.registry._versions import CHECKPOINTS

_SLOT = re.compile(r"([\w@]+)(\*?)(\??)(?:([=~])(\w+))?(?::(\w+))?")


class Record(NamedTuple):
    schema: Schema
    function: Callable[..., Any]
    overrides: dict[str, str]  # slot -> the attribute that its values replace; the first slot given wins
    static: frozenset[str]  # slots whose values must be known while tracing
    dtypes: dict[str, str]  # for shape inference, where a slot does not take float32


class OneOf(tuple[Any, ...]):
    """The values that an attribute may have. The first is its default."""


RECORDS: dict[str, Record] = {}


def register(
    names: str, signature: str, function: Callable[..., Any], /, grad: str | None = None, **attrs: Any
) -> None:
    """Add an op under each of the space-separated `names`.

    `signature` is "inputs -> outputs". After a slot's name, `*` makes it repeated and `?` optional. `=attr`
    makes it an optional input that replaces an attribute and must be known while tracing; `~attr` is the
    same, but may be traced. `:dtype` is a dtype that it takes, if not float32.

    Each attribute is given as its default, as `OneOf`, or as a type if it is required. A tuple is a list of
    integers, and a list one of floats.

    `function` takes the inputs that replace no attribute, then the attributes, in order. Last come values
    that only a slot supplies. It returns the output, or a tuple of them.
    """
    inputs, outputs = ([_SLOT.findall(token)[0] for token in side.split()] for side in signature.split("->"))
    described = MappingProxyType({key: _attribute(key, value) for key, value in attrs.items()})
    for name in names.split():
        RECORDS[name] = Record(
            Schema(name, _slots(inputs), _slots(outputs), described, grad, CHECKPOINTS.get(name, ())),
            function,
            overrides={slot: attr for slot, _, _, _, attr, _ in inputs if attr},
            static=frozenset(slot for slot, _, _, kind, _, _ in inputs if kind == "="),
            dtypes={slot: dtype for slot, *_, dtype in inputs if dtype},
        )


def _slots(tokens: list[Any]) -> MappingProxyType[str, Slot]:
    slots = (Slot(name, bool(optional or attr), bool(many)) for name, many, optional, _, attr, _ in tokens)
    return MappingProxyType({slot.name: slot for slot in slots})


def _attribute(name: str, value: Any) -> Attribute:
    if isinstance(value, OneOf):
        return Attribute(name, type(value[0]).__name__, value[0], tuple(value))
    if typing.get_origin(value):
        return Attribute(name, str(value))
    if isinstance(value, type):
        return Attribute(name, value.__name__)
    if isinstance(value, tuple | list):
        return Attribute(name, "list[int]" if isinstance(value, tuple) else "list[float]", tuple(value))
    return Attribute(name, type(value).__name__, value)


def find(name: str) -> Record:
    if not isinstance(name, str):
        raise TypeError(f"an op's name must be a string, got {describe(name)}")
    if name not in RECORDS:
        raise ValueError(f"unknown op {name!r}{suggestion(name, RECORDS)}")
    return RECORDS[name]


def suggestion(name: object, known: Iterable[str]) -> str:
    by_lowercase = {item.lower(): item for item in known}
    nearest = difflib.get_close_matches(str(name).lower()[:100], by_lowercase, 1, 0.5)
    return f"; did you mean {by_lowercase[nearest[0]]!r}?" if nearest else ""
