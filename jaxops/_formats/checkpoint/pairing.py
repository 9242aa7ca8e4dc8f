"""The three ways to pair an export's weights with one part of a checkpoint. Each gives a weight's entries."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from jaxops._base.dtypes import dtype_kind
from jaxops._formats.checkpoint.entries import Entry
from jaxops._graph.graph import Tensor

Pairs = dict[str, list[Entry]]  # several entries if the weight is tied, or ambiguous

_AUTOMATIC = re.compile(r"(.+?)_(\d{1,9})(\.[a-z]_\d+)?((?:_deepcopy_\d{1,9})*)")


def values_for(entry: Entry, weight: Tensor) -> np.ndarray:
    """Paddle hands bfloat16 to NumPy as uint16."""
    is_bfloat16 = entry.values.dtype == np.uint16 and dtype_kind(weight.dtype) == "floating"
    return entry.values.view(jnp.bfloat16) if is_bfloat16 else entry.values


def suits(entry: Entry, weight: Tensor) -> bool:
    values = values_for(entry, weight)
    return values.shape == weight.shape and dtype_kind(values.dtype) == dtype_kind(weight.dtype)


def names_before_copying(name: str) -> Iterator[str]:
    """Each `copy.deepcopy` of a layer adds a suffix to its weights' names."""
    yield name
    while match := re.fullmatch(r"(.+)_deepcopy_\d+", name):
        name = match[1]
        yield name


def is_automatic(name: str) -> bool:
    return bool(_AUTOMATIC.fullmatch(name))


def is_named(entry: Entry, weight: Tensor) -> bool:
    names = names_before_copying(weight.name)
    return any(name == entry.variable or f".{entry.path}".endswith(f".{name}") for name in names)


def by_key(weights: Sequence[Tensor], prefix: str, part: Sequence[Entry], keys: Mapping[str, str]) -> Pairs:
    """By the weights' `keys` in the exported layer's `state_dict`. One that has none, such as a scale, by its name."""
    at, tied = {entry.path: entry for entry in part}, defaultdict(list)
    for entry in part:
        tied[entry.variable].append(entry)
    pairs = by_name([weight for weight in weights if weight.name not in keys], prefix, part)
    for name in (weight.name for weight in weights if weight.name in keys):
        if found := at.get(prefix + keys[name]) or at.get(prefix + name):
            others = tied[found.variable] if found.variable else []
            pairs[name] = [found, *(o for o in others if o is not found and are_identical(o.values, found.values))]
    return pairs


def by_name(weights: Sequence[Tensor], prefix: str, part: Sequence[Entry]) -> Pairs:
    """By the export's own names, as keys or as the checkpoint's variables."""
    keyed, variables = defaultdict(list), defaultdict(list)
    for entry in part:
        for name in {entry.key, entry.path.removeprefix(prefix)}:
            keyed[name].append(entry)
        if entry.variable and entry.variable != entry.key:
            variables[entry.variable].append(entry)
    pairs = {}
    for weight in weights:
        if name := next((name for name in names_before_copying(weight.name) if name in keyed or name in variables), ""):
            own = keyed.get(name, [])
            pairs[weight.name] = own + [e for e in variables.get(name, []) if not own or e.values is own[0].values]
    return pairs


def with_buffers(pairs: Pairs, buffers: Sequence[Tensor], part: Sequence[Entry]) -> Pairs:
    """A buffer's number counts all the tensors that its process made, so two processes seldom agree on it."""
    numbered = [weight for weight in buffers if (match := _AUTOMATIC.fullmatch(weight.name)) and not match[3]]
    return pairs | by_order(numbered, "", part)[0] if numbered else pairs


class _Automatic(NamedTuple):
    """`linear_3.w_0_deepcopy_7` is a copy of the role `.w_0` in the fourth linear layer that its process built."""

    family: Any
    number: int
    role: str
    copies: tuple[int, ...]
    name: str


def _families(shapes: Mapping[str, tuple[int, ...]]) -> dict[Any, list[_Automatic]]:
    found = defaultdict(list)
    for name, shape in shapes.items():
        if match := _AUTOMATIC.fullmatch(name):
            # Buffers have no role, and only those of one shape are told apart by their order.
            family = match[1] if match[3] else (match[1], shape)
            copies = tuple(map(int, match[4].split("_deepcopy_")[1:]))
            found[family].append(_Automatic(family, int(match[2]), match[3] or "", copies, name))
    return found


def by_order(weights: Sequence[Tensor], prefix: str, part: Sequence[Entry]) -> tuple[Pairs, set[str]]:
    """By the order in which the layers of each kind were built, for a part that was not the first in its process.

    Beside the pairs come the weights whose place could be read in two ways.
    """
    variables = defaultdict(list)
    for entry in part:
        variables[entry.variable or entry.key].append(entry)
    declared = {weight.name: weight for weight in weights}
    theirs = _families({name: entries[0].values.shape for name, entries in variables.items()})
    pairs, doubtful = by_name(weights, prefix, part), set[str]()
    for family, ours in _families({name: weight.shape for name, weight in declared.items()}).items():
        readings = [_renumbered(ours, theirs[family], numbers) for numbers in _numberings(ours, theirs[family])]
        scores = [sum(suits(variables[new][0], declared[old]) for old, new in names.items()) for names in readings]
        best, *rivals = [names for names, score in zip(readings, scores) if score == max(scores)] or [{}]
        doubtful |= {name for rival in rivals for name in best if rival.get(name) != best[name]}
        for weight in ours:
            pairs.pop(weight.name, None)
        pairs |= {old: variables[new] for old, new in best.items()}
    return pairs, doubtful


def _numberings(ours: list[_Automatic], theirs: list[_Automatic]) -> list[dict[int, int]]:
    old, new = (sorted({name.number for name in side}) for side in (ours, theirs))
    if len(old) == len(new):
        return [dict(zip(old, new))]
    if not new or not ours[0].role:
        return []
    # One side has layers that the other lacks. The export's numbers start at 0, or at its first layer.
    return [{number: number - start + new[0] for number in old} for start in sorted({0, old[0]})]


def _renumbered(ours: list[_Automatic], theirs: list[_Automatic], numbers: Mapping[int, int]) -> dict[str, str]:
    """A layer's copies pair in the order that they were made, where both sides have as many."""
    old, new = defaultdict(list), defaultdict(list)
    for name in sorted(ours, key=lambda name: (len(name.copies), name.copies)):
        old[numbers[name.number], name.role].append(name.name)
    for name in sorted(theirs, key=lambda name: (len(name.copies), name.copies)):
        new[name.number, name.role].append(name.name)
    return {a: b for place, names in old.items() if len(names) == len(new[place]) for a, b in zip(names, new[place])}


def are_identical(a: np.ndarray, b: np.ndarray) -> bool:
    """Bit for bit, so that a NaN equals itself."""
    if a is b or (a.shape, a.dtype) != (b.shape, b.dtype):
        return a is b
    return np.array_equal(a.ravel().view(np.uint8), b.ravel().view(np.uint8))
