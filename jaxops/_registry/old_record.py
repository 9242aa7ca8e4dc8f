"""`register`, which makes a record from a one-line signature."""

import re
import typing
from collections.abc import Callable
from types import MappingProxyType
from typing import Any

from jaxops._base.declare import Declaration, Traced
from jaxops._base.schema import Attribute, Schema, Slot
from jaxops._registry.old_versions import CHECKPOINTS
from jaxops._registry.records import RECORDS, Record

_SLOT = re.compile(r"([\w@]+)(\*?)(\??)(?:([=~])(\w+))?(?::(\w+))?")


class OneOf(tuple[Any, ...]):
    """The values that an attribute may have. The first is its default."""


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
    overrides = {slot: attr for slot, _, _, _, attr, _ in inputs if attr}
    order = list(dict.fromkeys([*(s for s, *_ in inputs if s not in overrides), *attrs, *overrides.values()]))
    for name in set(names.split()) - RECORDS.keys():
        schema = Schema(name, _slots(inputs), _slots(outputs), described, grad, CHECKPOINTS.get(name, ()))
        declaration = Declaration(
            name, lambda **given: function(*(given[key] for key in order)), "", grad, (), (), (), frozenset(), ()
        )
        RECORDS[name] = Record(
            schema,
            declaration,
            {key: key for key in order},
            overrides,
            frozenset(slot for slot, _, _, kind, _, _ in inputs if kind == "="),
            {attr: Traced() for _, _, _, kind, attr, _ in inputs if kind == "~"},
            {slot: dtype for slot, *_, dtype in inputs if dtype},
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
