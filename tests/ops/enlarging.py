"""Rows of the case table at real sizes. Inputs are repeated along an axis, so that they stay valid and terms add up."""

import dataclasses

import jax
import numpy as np

from tests.cases.table import Batch
from tests.helpers import function_of

TERMS = 2400
_MOST_ELEMENTS = 2**19  # of all inputs and outputs together


@dataclasses.dataclass
class Enlarged:
    """`case` with the axes in `places`, each an input's number and its axis, `TERMS` long. Axis -1 is a new batch."""

    case: object
    places: frozenset
    resized: int | None = None  # an argument that states the old size, which grows too

    def __repr__(self):
        return f"{self.case!r} with {sorted(self.places)} enlarged"

    def arrays(self):
        arrays = self.case.arrays()
        for number, axis in self.places:
            x = arrays[number][None] if axis < 0 else arrays[number]
            x = x.take(np.arange(TERMS), max(axis, 0), mode="wrap")
            if x.dtype.kind in "fc":  # equal terms would all round the same way
                factors = np.random.default_rng(number).uniform(0.6, 1, x.shape).astype(x.real.dtype)
                x = x * factors if x.dtype.kind == "f" else x.real * factors + 1j * x.imag
            arrays[number] = x
        return arrays

    def as_case(self):
        args, kwargs = _resized((self.case.args, self.case.kwargs), self.resized)
        return dataclasses.replace(self.case, args=args, kwargs=kwargs)

    def is_accepted(self):
        arrays = self.arrays()
        if sum(x.size for x in arrays) > _MOST_ELEMENTS:
            return False
        function = function_of(self.as_case())
        try:
            outputs = jax.eval_shape(function, *arrays) if self.case.traceable else function(*arrays)
        except (ValueError, TypeError):
            return False
        return len(outputs) < TERMS and sum(y.size for y in (*arrays, *outputs)) <= _MOST_ELEMENTS


def _resized(tree, size):
    if isinstance(tree, dict):
        return {key: _resized(value, size) for key, value in tree.items()}
    if isinstance(tree, list | tuple):
        return type(tree)(_resized(item, size) for item in tree)
    return TERMS if type(tree) in (int, Batch) and tree == size else tree


def enlargements(case):
    """Calls that the function accepts, in which each axis of an input grows once if it can."""
    sizes = {(n, axis): size for n, spec in enumerate(case.specs) for axis, size in enumerate(spec.shape) if size}
    grown = set()
    for place, size in sizes.items():
        if place in grown:
            continue
        # Axes that must agree have one size. Of each other input, try the first such axis, and the last.
        alike = [other for other, length in sizes.items() if length == size and other[0] != place[0]]
        groups = [{place}, *({place, *dict(order).items()} for order in (alike[::-1], alike))]
        groups += [{place, other} for other in alike]
        distinct = dict.fromkeys(map(frozenset, groups))
        options = (Enlarged(case, group, resized) for resized in (None, size) for group in distinct)
        if found := next((option for option in options if option.is_accepted()), None):
            grown |= found.places
            yield found
    batched = Enlarged(case, frozenset((n, -1) for n in range(len(case.specs))))
    if not grown and batched.is_accepted():  # square matrices
        yield batched
