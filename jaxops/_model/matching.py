"""Finds each weight of an export in a training checkpoint, by name alone."""

import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from jaxops._formats.checkpoints import Entry
from jaxops._graph.graph import Tensor, printable
from jaxops._model.arguments import kind


def matched(
    entries: Sequence[Entry], weights: Sequence[Tensor], wanted: Collection[str], optional: Collection[str]
) -> dict[str, np.ndarray]:
    """The values of the `wanted` weights. Only the `optional` ones may be absent: a `state_dict` lacks some buffers."""
    known = defaultdict(list)
    for entry in entries:
        for name in {entry.variable, entry.key}:
            known[name].append(entry)
    found = {w.name: next((name for name in _spellings(w.name) if name in known), None) for w in weights}
    claims = Counter(found.values())
    values, problems, notes = {}, list[str](), list[str]()
    for weight in (weight for weight in weights if weight.name in wanted):
        if (name := found[weight.name]) is None:
            (notes if weight.name in optional else problems).append(f"{weight} is not in the checkpoint")
            continue
        first, *others = known[name]  # tied weights are stored once for each name
        stored = Tensor(first.key, first.values.shape, first.values.dtype)
        if claims[name] > 1 or any(other.values.tobytes() != first.values.tobytes() for other in others):
            problems.append(f"{weight} is ambiguous, as several weights go by {printable(name)}")
        elif stored.shape != weight.shape or kind(stored.dtype) != kind(weight.dtype):
            problems.append(f"{weight} does not match the checkpoint's {stored}")
        else:
            values[weight.name] = first.values if weight.dtype.kind in "iu" else first.values.astype(weight.dtype)
    used = {id(entry) for name in found.values() if name is not None for entry in known[name]}
    for entry in (entry for entry in entries if id(entry) not in used):
        variable = f" ({printable(entry.variable)})" if entry.variable else ""
        notes.append(f"the checkpoint's {printable(entry.key)}{variable} is not in the export")
    if problems:
        raise ValueError("\n  ".join(["load: the checkpoint does not match the export:", *problems, *notes]))
    if notes:
        warnings.warn("\n  ".join(["load: these are left as they are:", *notes]), stacklevel=5)
    return values


def _spellings(name: str) -> Iterator[str]:
    """Each `copy.deepcopy` of a layer adds a suffix to its weights' names."""
    yield name
    while match := re.fullmatch(r"(.+)_deepcopy_\d+", name):
        yield (name := match[1])
