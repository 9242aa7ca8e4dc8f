"""Lists the arrays of a checkpoint, and the parts that they fall into."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jax import Array

from jaxops._base import checks
from jaxops._base.checks import describe, type_error, value_error
from jaxops._formats.checkpoint import names, pdparams
from jaxops._formats.checkpoint.pickles import MAX_DEPTH

MAX_PATH = 4096


class Entry(NamedTuple):
    path: str  # the keys that lead to it, joined by dots
    key: str  # the last of those: its name in its `state_dict`
    variable: str | None  # its name in an export, if the checkpoint tells
    values: np.ndarray


def listed(checkpoint: Any, weights: Collection[str]) -> list[Entry]:
    """From a file or a dict. Under the name of one of the `weights`, numbers and lists count as arrays too."""
    if isinstance(checkpoint, str | os.PathLike):
        checkpoint = pdparams.read(Path(checkpoint).expanduser(), listed_names=True)
    elif not isinstance(checkpoint, Mapping):
        raise type_error("load", "checkpoint", "be a path or a dict", describe(checkpoint))

    def walk(given: Any, outer: str, key: str, variable: str | None, depth: int) -> Iterator[Entry]:
        path, value = outer + key, checks.unwrapped(given)
        if depth > MAX_DEPTH or len(path) > MAX_PATH:
            rule = f"be nested at most {MAX_DEPTH} deep, under names of at most {MAX_PATH} characters"
            raise value_error("load", "checkpoint", rule, describe(path))
        inner = f"{path}." if depth else ""
        is_named_number = key in weights or (variable and isinstance(value, np.generic))
        match value:
            case Mapping():
                table, aliases = names.table_of(value), names.aliases(value)
                for name, item in ((name, item) for name, item in value.items() if name != names.TABLE):
                    found = list(walk(item, inner, str(name), table.get(name), depth + 1))
                    yield from found
                    for alias in aliases.get(name, ()):
                        yield from (entry._replace(path=inner + alias, key=alias) for entry in found)
            case tuple((str() as name, np.ndarray() as array)):
                yield Entry(path, key, name, array)
            case _ if hasattr(given, "stop_gradient"):  # a Paddle tensor
                yield Entry(path, key, variable or given.name, given.numpy())
            case _ if isinstance(value, Array | np.ndarray) or is_named_number:
                yield Entry(path, key, variable, np.asarray(value))
            case list() | tuple():
                for number, item in enumerate(value):
                    yield from walk(item, inner, str(number), None, depth + 1)

    return list(walk(checkpoint, "", "", None, 0))


def parts(entries: Sequence[Entry]) -> dict[str, list[Entry]]:
    """The entries under each prefix that ends in a dot, and all of them under the empty one. Outer parts come first."""
    found = defaultdict(list, {"": list(entries)})
    for entry in entries:
        prefix = ""
        for step in entry.path.split(".", 2 * MAX_DEPTH)[:-1]:
            prefix = f"{prefix}{step}."
            found[prefix].append(entry)
    return dict(found)
