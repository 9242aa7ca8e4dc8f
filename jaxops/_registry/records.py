"""Turns each declaration's signature into a record."""

import collections.abc
import dataclasses
import difflib
import importlib
import inspect
import pkgutil
import types
import typing
from collections.abc import Iterable, Iterator
from types import MappingProxyType
from typing import Annotated, Any, Literal, NamedTuple, TypeVar

from jax import Array

from jaxops import _ops
from jaxops._base.checks import describe
from jaxops._base.declare import DECLARED, Declaration, In, Static, Traced
from jaxops._base.schema import Attribute, Schema, Slot
from jaxops._base.traits import SizedByValues
from jaxops.errors import ArgumentError, ArgumentTypeError

_T = TypeVar("_T")


class Record(NamedTuple):
    schema: Schema
    declaration: Declaration
    parameters: dict[str, str]  # slot or attribute -> the function's parameter
    overrides: dict[str, str]  # slot -> the attribute that its values replace; the first slot given wins
    static: frozenset[str]  # slots whose values must be known while tracing
    traced: dict[str, Traced]  # attributes whose values need not be
    dtypes: dict[str, str]  # for shape inference

    def trait(self, kind: type[_T]) -> _T | None:
        return next((trait for trait in self.declaration.traits if type(trait) is kind), None)


def _alternatives(annotation: Any) -> Iterator[Any]:
    """The alternatives of a union, and the marks of `Annotated`, at any depth."""
    origin = typing.get_origin(annotation)
    if origin in (Annotated, typing.Union, types.UnionType):
        for part in typing.get_args(annotation):
            yield from _alternatives(part)
    else:
        yield annotation


def _element(parts: list[Any]) -> list[Any]:
    sequences = (part for part in parts if typing.get_origin(part) in (collections.abc.Sequence, list))
    return [item for sequence in sequences for item in _alternatives(typing.get_args(sequence)[0])]


def _attribute(name: str, parts: list[Any], default: Any) -> Attribute:
    default = None if default is inspect.Parameter.empty else default
    if typing.get_origin(parts[0]) is Literal:
        choices = typing.get_args(parts[0])
        return Attribute(name, type(choices[0]).__name__, default, choices)
    kind = (_element(parts) or parts)[0]
    if kind not in (bool, int, float, str):
        raise TypeError(f"the attribute {name!r} has the annotation {parts[0]}, which is no type of Paddle's")
    return Attribute(name, f"list[{kind.__name__}]" if _element(parts) else kind.__name__, default)


def _record(declaration: Declaration) -> Record:
    inputs: list[Slot] = []
    attrs: list[Attribute] = []
    parameters, overrides, static, traced, dtypes = {}, {}, set(), {}, {}
    for parameter in inspect.signature(declaration.function, eval_str=True).parameters.values():
        parts, name = list(_alternatives(parameter.annotation)), parameter.name.removesuffix("_")
        element = _element(parts)
        source = next((part for part in parts if isinstance(part, Static)), None)
        if source is None and Array in (*parts, *element) and parts[0] not in (int, float):  # not a `Real`
            marks = (part for part in (*parts, *element, declaration.slots.get(name), In()) if isinstance(part, In))
            mark = next(marks)
            name = mark.name or "".join(word.capitalize() for word in name.split("_"))
            inputs.append(Slot(name, types.NoneType in parts, Array in element))
            dtypes[name] = mark.dtype
            static.update([name] * mark.known)
        elif source is None or source.attribute:
            attrs.append(_attribute(name, parts, parameter.default))
        if isinstance(source, Traced):
            traced[name] = source
        for text in source.slots if source else ():
            slot = text.removesuffix("*")
            inputs.append(Slot(slot, True, slot != text))
            overrides[slot] = name
            if isinstance(source, Traced):
                dtypes[slot] = source.dtype
            if not isinstance(source, Traced) or source.where:
                static.add(slot)
        parameters[name] = parameter.name
    outputs = [Slot(text.removesuffix("*"), False, text.endswith("*")) for text in declaration.outputs.split()]
    history = tuple(declaration.history)
    schema = Schema(declaration.name, _by_name(inputs), _by_name(outputs), _by_name(attrs), declaration.grad, history)
    return Record(schema, declaration, parameters, overrides, frozenset(static), traced, dtypes)


def _by_name(items: Any) -> Any:
    return MappingProxyType({item.name: item for item in items})


for _module in pkgutil.walk_packages(_ops.__path__, f"{_ops.__name__}."):
    importlib.import_module(_module.name)

RECORDS = {name: _record(declaration) for name, declaration in DECLARED.items()}
ROW_COUNT = "RowCount"


def register(name: str) -> None:
    """For an op that is declared outside `_ops`."""
    RECORDS[name] = _record(DECLARED[name])


def padded_name(op: str) -> str:
    return f"_padded_{op}"


def _padded_record(record: Record, function: Any) -> Record:
    """The form with fixed shapes of an op whose sizes depend on values. Its last output counts the real rows."""
    schema = dataclasses.replace(record.schema, outputs={**record.schema.outputs, ROW_COUNT: Slot(ROW_COUNT)})
    return record._replace(schema=schema, declaration=record.declaration._replace(function=function, traits=()))


for _name, _found in list(RECORDS.items()):
    if (_sized := _found.trait(SizedByValues)) and _sized.padded:
        RECORDS[padded_name(_name)] = _padded_record(_found, _sized.padded)


def op_names() -> list[str]:
    """The ops that are Paddle's, without those that only passes make."""
    return sorted(name for name in RECORDS if is_op(name))


def is_op(name: str) -> bool:
    return name in RECORDS and not name.startswith("_")


def find(name: str) -> Record:
    if not isinstance(name, str):
        raise ArgumentTypeError(f"an op's name must be a string, got {describe(name)}")
    if not is_op(name):
        raise ArgumentError(f"unknown op {name!r}{suggestion(name, op_names())}")
    return RECORDS[name]


def suggestion(name: object, known: Iterable[str]) -> str:
    by_lowercase = {item.lower(): item for item in known}
    nearest = difflib.get_close_matches(str(name).lower()[:100], by_lowercase, 1, 0.5)
    return f"; did you mean {by_lowercase[nearest[0]]!r}?" if nearest else ""
