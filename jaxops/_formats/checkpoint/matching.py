"""Finds the one part of a training checkpoint that holds an export's weights, or says why there is none.

A part is all that lies under one prefix, such as `Student.`. Each part is paired with the weights by their keys in the
`.pdiparams.info`, and if none fits so, by their automatic names, and then by the order of those. Of the parts that fit,
those that nest or hold equal values count as one. If one is left it is taken; otherwise the error names the rivals, or
lists what the nearest part lacks.
"""

import itertools
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from jaxops._base.checks import describe, value_error
from jaxops._base.warning import warn
from jaxops._formats.checkpoint import entries, pairing
from jaxops._formats.checkpoint.entries import Entry
from jaxops._formats.checkpoint.pairing import Pairs, are_identical, suits
from jaxops._formats.checkpoint.pickles import MAX_DEPTH
from jaxops._graph.graph import Tensor, printable
from jaxops.errors import CheckpointMismatchError

_NO_TABLE = (
    "The checkpoint has no table of variable names, and the export no readable .pdiparams.info, so only the export's "
    "own names can match. Set the checkpoint in the Paddle layer, and pass that layer's state_dict()."
)


class Matched(NamedTuple):
    values: dict[str, np.ndarray]
    keys: dict[str, tuple[str, ...]]  # each weight's names in the `state_dict`


class _Attempt(NamedTuple):
    prefix: str
    pairs: Pairs
    problems: list[str]
    doubts: list[str]  # it may well be the part, but cannot be loaded
    is_renumbered: bool = False


@dataclass(frozen=True)
class Matcher:
    weights: Sequence[Tensor]  # of the whole export
    wanted: Sequence[Tensor]  # those that a cut leaves
    optional: Collection[str]  # a `state_dict` lacks some buffers
    keys: Mapping[str, str]  # from the `.pdiparams.info`

    def matched(self, listed: Sequence[Entry], prefix: str | None) -> Matched:
        every = entries.parts(listed)
        roots = [""] if prefix is None else _roots(every, prefix)
        least = max(sum(weight.name not in self.optional for weight in self.wanted), 1)
        inner = {name for name, part in every.items() if name.startswith(tuple(roots)) and len(part) >= least}
        parts = {name: part for name, part in every.items() if name in roots or name in inner}
        failures: list[_Attempt] = []
        for attempts in self._rounds(parts):
            if fits := [attempt for attempt in attempts if not attempt.problems]:
                break
            failures += [attempt for attempt in attempts if prefix is not None or not attempt.is_renumbered]
        chosen = self._chosen(fits, roots if prefix is not None else []) if fits else min(failures, key=_distance)
        root = next(root for root in roots if chosen.prefix.startswith(root))
        problems, notes = chosen.problems + chosen.doubts, self._notes(chosen.pairs, every[root])
        if chosen.is_renumbered and prefix is None and len(every[chosen.prefix]) == len(listed):
            problems.append('its layers have other numbers; to pair them in the order they were built, pass prefix=""')
        if problems:
            hint = [] if self.keys or any(entry.variable for entry in listed) or chosen.pairs else [_NO_TABLE]
            lines = ["load: the checkpoint does not match the export:", *hint, *problems, *notes]
            raise CheckpointMismatchError("\n  ".join(lines))
        if notes:
            warn("\n  ".join(["load: the checkpoint and the export differ:", *notes]))
        paired = [weight for weight in self.wanted if weight.name in chosen.pairs]
        values = {weight.name: pairing.values_for(chosen.pairs[weight.name][0], weight) for weight in paired}
        return Matched(values, _keys({name: chosen.pairs[name] for name in values}, root))

    def _rounds(self, parts: Mapping[str, list[Entry]]) -> Iterator[list[_Attempt]]:
        """An attempt at every part, for each kind of name. The surer kinds come first."""
        layouts = list(self._layouts())
        for keys in layouts:
            yield [self._attempt(name, pairing.by_key(self.weights, name, part, keys)) for name, part in parts.items()]
        attempts, buffers = [], [weight for weight in self.weights if weight.name in self.optional]
        for name, part in parts.items():
            pairs = pairing.with_buffers(pairing.by_name(self.weights, name, part), buffers, part)
            attempts.append(self._attempt(name, pairs))
            if attempts[-1].problems:
                renumbered = self._attempt(name, *pairing.by_order(self.weights, name, part))
                attempts.append(renumbered._replace(is_renumbered=True))
        for attempt in (attempt for attempt in attempts if not attempt.problems):
            attempt.doubts.extend(self._contradictions(attempt, parts[attempt.prefix], layouts))
        yield attempts

    def _layouts(self) -> Iterator[dict[str, str]]:
        """The keys, and then without each level that all share: toolkits wrap a network to export it."""
        keys = {weight.name: self.keys[weight.name] for weight in self.weights if weight.name in self.keys}
        shared = _shared_levels(key for name, key in keys.items() if name not in self.optional)
        for wrapper in itertools.accumulate(shared, initial="") if keys else ():
            yield {name: key.removeprefix(wrapper) for name, key in keys.items()}

    def _attempt(self, prefix: str, pairs: Pairs, doubtful: Collection[str] = ()) -> _Attempt:
        claims = Counter(found[0].path for found in pairs.values())
        problems, doubts = [], []
        for weight in self.wanted:
            if weight.name not in pairs:
                if weight.name not in self.optional:
                    problems.append(f"{weight} is not in the checkpoint")
                continue
            first, *others = pairs[weight.name]
            if claims[first.path] > 1 or not all(are_identical(other.values, first.values) for other in others):
                problems.append(f"{weight} is ambiguous, as several go by {printable(first.variable or first.key)}")
            elif not suits(first, weight):
                stored = Tensor(first.path, first.values.shape, first.values.dtype)
                problems.append(f"{weight} does not match the checkpoint's {stored}")
            elif weight.name in doubtful:
                doubts.append(f"{weight} is ambiguous, as the checkpoint has more layers like it than the export")
        return _Attempt(prefix, pairs, problems, doubts)

    def _contradictions(self, attempt: _Attempt, part: list[Entry], layouts: list[dict[str, str]]) -> Iterator[str]:
        """Where some keys have changed since the export, the others must agree with the automatic names."""
        at = {entry.path: entry for entry in part}
        for weight in (weight for weight in self.wanted if weight.name in attempt.pairs):
            ours = attempt.pairs[weight.name][0]
            named = (at.get(attempt.prefix + keys[weight.name]) for keys in layouts if weight.name in keys)
            other = next((entry for entry in named if entry and suits(entry, weight)), None)
            if other and not are_identical(other.values, ours.values):
                by_key, by_name = printable(other.path), printable(ours.path)
                yield f"{weight} is ambiguous: {by_key} by the .pdiparams.info, but {by_name} by its automatic name"

    def _chosen(self, fits: list[_Attempt], named: Sequence[str]) -> _Attempt:
        """Parts that hold one another give the same pairs, and the innermost speaks for them."""
        distinct: dict[frozenset[tuple[str, str]], _Attempt] = {}
        for fit in fits:
            paired = (w for w in self.weights if w.name in fit.pairs and w.name not in self.optional)
            used = frozenset((w.name, fit.pairs[w.name][0].path) for w in paired if suits(fit.pairs[w.name][0], w))
            # The outer one stays if it has buffers that lie outside the inner.
            distinct[used] = max(fit, distinct.get(used, fit), key=lambda fit: len(fit.pairs))
        # Any one block may fit a cut, but it is no rival to the model around it, which fits more of the whole export.
        counts = [(len(used), fit) for used, fit in distinct.items()]
        rivals = [a for n, a in counts if not any(m > n and a.prefix.startswith(b.prefix) for m, b in counts)]
        rivals = [fit for fit in rivals if fit.prefix in named] or rivals
        if all(self._agree(rivals[0].pairs, rival.pairs) for rival in rivals[1:]):
            return rivals[0]
        names = ", ".join(repr(printable(rival.prefix)) for rival in rivals[:20]) + ", ..." * (len(rivals) > 20)
        text = f"load: {len(rivals)} parts of the checkpoint fit the export: {names}; choose one with prefix="
        raise CheckpointMismatchError(text)

    def _agree(self, a: Pairs, b: Pairs) -> bool:
        shared = a.keys() & b.keys() & {weight.name for weight in self.wanted}
        return all(are_identical(a[name][0].values, b[name][0].values) for name in shared)

    def _notes(self, pairs: Pairs, part: Sequence[Entry]) -> list[str]:
        notes = []
        for weight in (weight for weight in self.wanted if weight.name in self.optional):
            if weight.name not in pairs:
                notes.append(f"{weight} is not in the checkpoint, and keeps the export's value")
            elif weight.name not in self.keys and not pairing.is_named(pairs[weight.name][0], weight):
                notes.append(f"{weight} is taken from {printable(pairs[weight.name][0].path)}, by shape and order")
        used = {id(entry.values) for found in pairs.values() for entry in found}
        for entry in (entry for entry in part if id(entry.values) not in used):
            variable = f" ({printable(entry.variable)})" if entry.variable not in (None, entry.key) else ""
            notes.append(f"the checkpoint's {printable(entry.path)}{variable} is not in the export")
        return notes


def _shared_levels(paths: Iterable[str]) -> list[str]:
    """The levels that all the paths start with, each with its dot."""
    levels = zip(*(path.split(".", MAX_DEPTH)[:-1] for path in paths))
    return [f"{steps[0]}." for steps in itertools.takewhile(lambda steps: len(set(steps)) == 1, levels)]


def _distance(attempt: _Attempt) -> tuple[int, int]:
    return len(attempt.problems), -len(attempt.pairs)


def _roots(parts: Mapping[str, list[Entry]], prefix: str) -> list[str]:
    """The part of that name, or else those that end in it, as `model.Student.` does in `Student.`."""
    dotted = prefix if prefix.endswith(".") or not prefix else f"{prefix}."
    if roots := [dotted] if dotted in parts else [name for name in parts if name.endswith(f".{dotted}")]:
        return roots
    outer = [printable(name) for name in parts if name.count(".") == 1]
    rule = f"name a part of the checkpoint, such as one of {describe(outer)}"
    raise value_error("load", "prefix", rule, describe(prefix))


def _keys(paired: Mapping[str, Sequence[Entry]], root: str) -> dict[str, tuple[str, ...]]:
    """As the layer that the user chose has them: within the dict that holds them all, and without the prefix."""
    dicts = {entry.path.removesuffix(entry.key) for found in paired.values() for entry in found}
    start = max(len("".join(_shared_levels(dicts))), len(root))
    return {name: tuple(entry.path[start:] for entry in _with_keys(found, name)) for name, found in paired.items()}


def _with_keys(found: Sequence[Entry], weight: str) -> list[Entry]:
    """Those that tell a key. One under its variable's name does only if the layer chose that name, and has no other."""
    own_names = tuple(f".{name}" for name in pairing.names_before_copying(weight))
    keyed = [e for e in found if (e.key != e.variable if e.variable else not f".{e.path}".endswith(own_names))]
    return keyed or [entry for entry in found if entry.variable and not pairing.is_automatic(entry.variable)]
