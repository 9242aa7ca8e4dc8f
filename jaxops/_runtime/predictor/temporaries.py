"""Estimates, from a jaxpr, the temporaries that XLA's CPU compiler will give a program."""

import collections
import itertools
from typing import Any, NamedTuple

from jax.extend.core import Jaxpr, Var, primitives

_SMALL_PEAK = 24 << 20  # bytes by this estimate, which leaves a margin to glibc's 32 MB
_LEFT_OVER = 5 << 20  # of a larger peak; XLA's own placing may double it
_MOST_SPARES = 24

# These read their operands from memory, and write their results to it. A division is how `materialize` stores.
_UNFUSED = {primitives.dot_general_p, primitives.conv_general_dilated_p, primitives.scan_p, primitives.while_p}
_STORED = {*_UNFUSED, primitives.div_p, primitives.concatenate_p}


class _Life(NamedTuple):
    size: int  # in bytes
    start: int
    end: int

    def overlaps(self, other: "_Life") -> bool:
        return self.start <= other.end and other.start <= self.end


def spare_sizes(jaxpr: Jaxpr) -> tuple[int, ...]:
    """The bytes of buffers that can hold most temporaries, each one at a time. As in XLA, the largest go first."""
    waiting, sizes = sorted(_lives(jaxpr), reverse=True), list[int]()
    if _peak(waiting) <= _SMALL_PEAK:
        return ()
    while _peak(waiting) > _LEFT_OVER and len(sizes) < _MOST_SPARES:
        tenants: list[_Life] = []
        for life in waiting:
            if not any(map(life.overlaps, tenants)):
                tenants.append(life)
        sizes.append(tenants[0].size)
        waiting = list((collections.Counter(waiting) - collections.Counter(tenants)).elements())
    return tuple(sizes)


def _peak(lives: list[_Life]) -> int:
    changes = sorted(change for life in lives for change in ((life.start, life.size), (life.end + 1, -life.size)))
    return max(itertools.accumulate(size for _, size in changes), default=0)


def _bytes(atom: Any) -> int:
    return atom.aval.size * atom.aval.dtype.itemsize


def _lives(jaxpr: Jaxpr) -> list[_Life]:
    """Of the values that XLA is likely to store. A fused one keeps alive the stored ones that it is made from."""
    lives: dict[int, _Life] = {}
    steps = itertools.count()

    def stored(atom: Any, step: int) -> frozenset[int]:
        number = len(lives)
        lives[number] = _Life(_bytes(atom), step, step)
        return frozenset([number])

    def walk(jaxpr: Jaxpr, arguments: list[frozenset[int]]) -> list[frozenset[int]]:
        sources: dict[Any, frozenset[int]] = dict(zip(jaxpr.invars, arguments))

        def sources_of(atom: Any) -> frozenset[int]:
            return sources.get(atom, frozenset()) if isinstance(atom, Var) else frozenset()

        for equation in jaxpr.eqns:
            operands, step = list(map(sources_of, equation.invars)), next(steps)
            if equation.primitive is primitives.jit_p:
                sources.update(zip(equation.outvars, walk(equation.params["jaxpr"].jaxpr, operands)))
                continue
            read = frozenset().union(*operands)
            if equation.primitive in _UNFUSED:
                for atom, own in zip(equation.invars, operands):
                    if own and [lives[number].size for number in own] != [_bytes(atom)]:
                        sources[atom] = stored(atom, step)
            if equation.primitive in _STORED or equation.primitive.name == "optimization_barrier":
                sources.update((y, stored(y, step)) for y in equation.outvars)
                if equation.primitive is primitives.scan_p:
                    walk(equation.params["jaxpr"].jaxpr, [])
                end = next(steps)
                kept = read.union(*map(sources_of, (*equation.invars, *equation.outvars)))
                lives.update((number, lives[number]._replace(end=end)) for number in kept)
            else:
                sources.update(dict.fromkeys(equation.outvars, read))
        return list(map(sources_of, jaxpr.outvars))

    walk(jaxpr, [])
    return [life for life in lives.values() if life.size >= 2**18]
