"""A checkpoint's table of names.

A weight has two names in Paddle: its variable's (`linear_0.w_0`), and its key in a `state_dict` (`head.weight`).
`paddle.save` writes a table from keys to variables. In memory it is an attribute of the dict, so that the
entries are only weights.
"""

from __future__ import annotations

import copy
from collections import OrderedDict
from collections.abc import Iterable, Mapping
from typing import Any

import jax
from jax.tree_util import DictKey

TABLE = "StructuredToParameterName@@"


class StateDict(dict[Any, Any]):
    """A dict of weights, with the table that gives each key's variable."""

    def __init__(self, items: Any = (), table: Mapping[str, str] | None = None) -> None:
        super().__init__(items)
        self.table = dict(table or {})

    def __or__(self, other: Any) -> Any:
        return _merged(self, other) if isinstance(other, dict) else NotImplemented

    def __ror__(self, other: Any) -> Any:
        return _merged(other, self) if isinstance(other, dict) else NotImplemented

    def __ior__(self, other: Any) -> Any:
        self.update(other)
        return self

    def update(self, other: Any = (), /, **more: Any) -> None:
        super().update(other, **more)
        self.table |= table_of(other)

    def copy(self) -> StateDict:
        return StateDict(self, self.table)

    __copy__ = copy

    def __deepcopy__(self, memo: dict[int, Any]) -> StateDict:
        return StateDict(copy.deepcopy(dict(self), memo), self.table)

    def __reduce__(self) -> tuple[Any, ...]:
        """An `OrderedDict` can have an attribute too, and its pickle opens without jaxops, as in `paddle.load`."""
        return OrderedDict, (), {TABLE: self.table}, None, iter(self.items())


def table_of(weights: Any) -> dict[str, str]:
    """The table of a `StateDict`, of an `OrderedDict`, or of a dict that has it as an entry, as Paddle's file does."""
    if isinstance(weights, StateDict):
        return weights.table
    if isinstance(weights, OrderedDict) and hasattr(weights, TABLE):
        return getattr(weights, TABLE)
    return weights.get(TABLE, {}) if isinstance(weights, Mapping) else {}


def with_table(items: dict[Any, Any], table: Mapping[str, str]) -> dict[Any, Any]:
    return StateDict(items, table) if table else items


def for_paddle(items: dict[str, Any], table: dict[str, str]) -> dict[str, Any]:
    """`paddle.save` rejects a subclass of `dict`, but for `OrderedDict`. Sorted, that has a dict's order of leaves."""
    if not table:
        return items
    ordered = OrderedDict((key, items[key]) for key in sorted(items))
    setattr(ordered, TABLE, table)
    return ordered


def aliases(weights: Mapping[Any, Any]) -> dict[str, list[str]]:
    """For each weight that goes by its variable's name, the keys that only the table has.

    A file may store a weight under both names. It is read as one entry, and written under both again.
    """
    found: dict[str, list[str]] = {}
    table = table_of(weights)
    for key, variable in table.items():
        if key not in weights and variable in weights and table.get(variable) == variable:
            found.setdefault(variable, []).append(key)
    return found


def _merged(first: dict[Any, Any], second: dict[Any, Any]) -> StateDict:
    return StateDict({**first, **second}, table_of(first) | table_of(second))


def _flattened(weights: StateDict) -> tuple[list[tuple[DictKey, Any]], Any]:
    """In a dict's order. The table is part of the structure, or `jit` could return another dict's."""
    keys = tuple(sorted(weights))
    return [(DictKey(key), weights[key]) for key in keys], (keys, frozenset(weights.table.items()))


def _unflattened(structure: Any, values: Iterable[Any]) -> StateDict:
    keys, table = structure
    return StateDict(zip(keys, values), dict(table))


jax.tree_util.register_pytree_with_keys(StateDict, _flattened, _unflattened)
