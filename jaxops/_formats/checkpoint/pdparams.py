"""Reads and writes `.pdparams`: a pickled dict of NumPy arrays, as `paddle.save` writes a `state_dict`."""

import contextlib
import io
import math
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxops._base import checks
from jaxops._base.checks import describe, type_error, value_error
from jaxops._base.dtypes import CODES
from jaxops._formats import damage, writing
from jaxops._formats.checkpoint import names, pickles, safe_tensors
from jaxops._formats.checkpoint.names import TABLE, StateDict
from jaxops._formats.checkpoint.pickles import Stored
from jaxops._graph.graph import MAX_RANK, printable

_SPLIT = "UnpackBigParamInfor@@"  # under protocols 2 and 3, an array of over 1 GiB is stored in slices
_OP = "save_checkpoint"
_CONTAINERS = (dict, list, tuple)


def read(path: Path, listed_names: bool = False) -> dict[Any, Any]:
    """Each dict keeps its table of variables. With `listed_names`, a list's tensors are (name, array)."""
    with path.open("rb") as file, damage.naming_the_file(path):
        start = file.read(damage.START)
        damage.reject_failed_download(start)
        file.seek(0)
        if safe_tensors.recognised(path, start):
            return safe_tensors.read(file)
        if not start or start.startswith((b"\0", b"PK")):
            raise ValueError("it is not a pickle, which a .pdparams is")
        return _parsed(file, os.fstat(file.fileno()).st_size, listed_names)


def _parsed(file: IO[bytes], size: int, listed_names: bool) -> dict[Any, Any]:
    try:
        pickled = pickles.load(file, size)
        if not isinstance(pickled, dict):
            kind = "single array" if isinstance(pickled, Stored) else type(pickled).__name__
            raise ValueError(f"it holds a {kind}, and a checkpoint is a dict")
        return _unpacked(pickled, listed_names)
    except (LookupError, TypeError, AttributeError, OverflowError, UnicodeError, DeprecationWarning) as error:
        raise ValueError(f"it is truncated or damaged ({type(error).__name__})") from error
    except ValueError as error:
        raise ValueError(printable(error)) from error


def _unpacked(value: Any, listed_names: bool) -> Any:
    match value:
        case Stored():
            array = value.read()
            return array.view(jnp.bfloat16) if array.dtype == np.uint16 else array
        case tuple((str(), Stored() as stored)) if not listed_names:
            return _unpacked(stored, listed_names)
        case list() | tuple():
            return type(value)(_unpacked(item, listed_names) for item in value)
        case dict():
            for whole, split in value.pop(_SPLIT, {}).items():
                value[whole] = _joined(whole, [value.pop(part) for part in split["slices"]], split["OriginShape"])
            table = _taken_table(value)
            return names.with_table({key: _unpacked(item, listed_names) for key, item in value.items()}, table)
    return value


def _joined(key: str, parts: list[Any], shape: Any) -> Stored:
    if len(set(map(id, parts))) < len(parts) or any(type(p) is not Stored or p.dtype != parts[0].dtype for p in parts):
        raise ValueError(f"it is damaged: {printable(key)} lacks a slice")
    sizes = [math.prod(part.shape) for part in parts]
    if any(part.values is not None for part in parts):
        raise ValueError(f"it is damaged: a slice of {printable(key)} is used twice")
    whole = np.empty(sum(sizes), parts[0].dtype.newbyteorder("="))
    for part, target in zip(parts, np.split(whole, np.cumsum(sizes)[:-1])):
        part.read_into(target)
        part.values = target
    return Stored(shape, whole.dtype, "C", b"", whole.reshape(shape))


def _taken_table(stored: dict[Any, Any]) -> dict[str, str]:
    """Takes the variables' names out of `stored`. A weight that is there under both its names keeps the variable's."""
    table = dict(stored.pop(TABLE, {}))
    for key, item in stored.items():
        match item:
            case tuple((str() as variable, Stored() as array)):  # a tensor, anywhere but in a flat `state_dict`
                table[key], stored[key] = variable, array
    table = {key: name for key, name in table.items() if key in stored and isinstance(name, str)}
    for key, variable in table.items():
        is_alias = key != variable and table.get(variable) == variable
        if is_alias and isinstance(stored[key], Stored) and stored[key] is stored[variable]:
            del stored[key]
    return table


def write(arrays: Mapping[Any, Any], path: Path) -> None:
    if not isinstance(arrays, Mapping):
        raise type_error(_OP, "arrays", "be a dict of arrays by name", describe(arrays))
    is_pickle = path.suffix.lower() != safe_tensors.SUFFIX
    _require_few_items(arrays, path)
    checked = _plain_data(arrays, "arrays", 0, is_pickle)
    if is_pickle:
        packed = _packed(checked, not any(map(_has_names, checked.values())))
        _require_readable(packed, path)
        writing.write(path, pickles.dumped(packed))
    else:
        with _checking_readable(path):
            data = safe_tensors.encoded(checked)
        writing.write(path, [data])


@contextlib.contextmanager
def _checking_readable(path: Path) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{_OP}: {path} is not written, as load_checkpoint could not read it: {error}") from error


def _require_few_items(arrays: Mapping[Any, Any], path: Path) -> None:
    """Each takes an opcode at least. `_require_readable` would find the same, but only after many seconds."""
    containers: list[Any] = [arrays]
    count = 0
    for _ in range(pickles.MAX_DEPTH):
        count += sum(map(len, containers))
        if count > pickles.MAX_OPCODES:
            rule = f"hold at most {pickles.MAX_OPCODES:,} items for {path}, so give a long list as an array"
            raise value_error(_OP, "arrays", rule, f"{count:,} or more")
        items = (item for each in containers for item in (each.values() if isinstance(each, Mapping) else each))
        containers = [item for item in items if isinstance(item, _CONTAINERS)]


def _require_readable(packed: dict[Any, Any], path: Path) -> None:
    """The reader itself decides, so that none of its limits can be missed here."""
    hollow = b"".join(pickles.dumped(packed, hollow=True))
    with _checking_readable(path):
        _parsed(io.BytesIO(hollow), len(hollow), listed_names=False)


def _plain_data(given: Any, title: str, depth: int, is_pickle: bool) -> Any:
    """Plain containers, literals and NumPy arrays."""
    if depth > pickles.MAX_DEPTH:
        raise value_error(_OP, "arrays", f"be nested at most {pickles.MAX_DEPTH} deep", "more")
    value = checks.unwrapped(given)
    if isinstance(value, Mapping):
        odd = [key for key in value if not (isinstance(key, str) or (type(key) in (int, bool) and abs(key) < 2**60))]
        if odd:
            raise type_error(_OP, title, "have names or integers as keys", describe(odd[0]))
        if _SPLIT in value:
            raise value_error(_OP, title, "have no key that the format keeps for itself", repr(_SPLIT))
        table = _checked_table(value, title)
        items = {
            _plain_text(key): _plain_data(item, f"{title}[{key!r}]", depth + 1, is_pickle)
            for key, item in value.items()
            if key != TABLE
        }
        # Arithmetic turns a 0-d weight into a NumPy scalar, which `set_state_dict` would not take.
        is_weights = all(isinstance(item, np.ndarray | np.generic) for item in items.values())
        if is_weights and any(isinstance(item, np.ndarray) for item in items.values()):
            # As an array, a uint16 would stand for bfloat16.
            items = {key: x if x.dtype == np.uint16 else np.asarray(x) for key, x in items.items()}
        return names.with_table(items, table)
    if isinstance(value, list | tuple):
        parts = [_plain_data(item, f"{title}[{n}]", depth + 1, is_pickle) for n, item in enumerate(value)]
        return parts if isinstance(value, list) else tuple(parts)
    if type(value) is int and value.bit_length() > pickles.MAX_INTEGER_BITS:
        raise value_error(_OP, title, f"have at most {pickles.MAX_INTEGER_BITS} bits", value.bit_length())
    if value is None or type(value) in (int, float, bool, bytes):  # such as the epoch
        return value
    if isinstance(value, str):
        return _plain_text(value)
    if isinstance(value, np.ndarray) and value.ndim > MAX_RANK and is_pickle:
        raise value_error(_OP, title, f"have at most {MAX_RANK} dimensions", value.ndim)
    # In a pickle, uint16 stands for bfloat16.
    known = {*CODES, "uint32", "uint64"} - {"uint16"} if is_pickle else set(safe_tensors.DTYPE_NAMES.values())
    if isinstance(value, np.generic) and value.dtype.name == "uint16":
        return value
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        raise type_error(_OP, title, "have no mask, which the file cannot hold", describe(value))
    if not (isinstance(value, Array | np.ndarray | np.generic) and value.dtype.name in known):
        rule = "be an array of one of Paddle's dtypes" if is_pickle else "be an array of a dtype that safetensors has"
        raise type_error(_OP, title, rule, describe(value))
    is_scalar = isinstance(value, np.generic) and value.dtype.kind != "V"
    return value if is_scalar else np.asarray(value, value.dtype.name, order="C")


def _plain_text(value: Any) -> Any:
    """A subclass of `str` as a plain one, and anything else as it is. `str` itself would give an enum's name."""
    return str.__str__(value) if isinstance(value, str) else value


def _checked_table(value: Mapping[Any, Any], title: str) -> dict[str, str]:
    table = names.table_of(value)
    if not (isinstance(table, dict) and all(isinstance(variable, str) for variable in table.values())):
        raise type_error(_OP, f"{title}[{TABLE!r}]", "be a dict of variables' names", describe(table))
    return {_plain_text(key): _plain_text(variable) for key, variable in table.items()}


def _has_names(value: Any) -> bool:
    if isinstance(value, dict):
        return isinstance(value, StateDict) or any(map(_has_names, value.values()))
    return isinstance(value, list | tuple) and any(map(_has_names, value))


def _packed(value: Any, with_table: bool = False) -> Any:
    """As `paddle.save` has it: the variables' names in a table if only the top has any, and else beside each array."""
    if isinstance(value, np.ndarray):
        return value.view(np.uint16) if value.dtype == jnp.bfloat16 else value
    if isinstance(value, list | tuple):
        return type(value)(map(_packed, value))
    if not isinstance(value, dict):
        return value
    packed, table = {}, {}
    variables, aliases = names.table_of(value), names.aliases(value)
    for key, given in value.items():
        item = _packed(given)
        packed[key] = item
        if key in variables and isinstance(item, np.ndarray):
            for name in (key, *aliases.get(key, ())):
                packed[name], table[name] = item, variables[key]
    if with_table and table:
        return packed | {TABLE: table}
    return packed | {name: (variable, packed[name]) for name, variable in table.items()}
