"""Follows bindings into one another, visiting each only once however many ask."""

from collections import defaultdict
from collections.abc import Callable

from jaxops._port.analysis.bindings import Binding

Step = Callable[[Binding], tuple[int, list[Binding]]]  # what a binding shows, as bits, and those that it leads to


def reached(start: Binding, step: Step, known: dict[Binding, int]) -> int:
    """The bits of all that `start` leads to. `known` keeps the answer for each of them."""
    leading_to, pending, changed = defaultdict(list), [start], []
    while pending:
        if (binding := pending.pop()) not in known:
            known[binding] = 0  # for a step that asks again
            known[binding], following = step(binding)
            for other in following:
                leading_to[other].append(binding)
            pending += following
        changed.append(binding)
    changed = list(dict.fromkeys(changed))
    for binding in changed:
        for earlier in leading_to[binding]:
            if known[binding] & ~known[earlier]:
                known[earlier] |= known[binding]
                changed.append(earlier)
    return known[start]
