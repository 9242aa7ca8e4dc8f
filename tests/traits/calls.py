"""Calls of an op for its traits' tests: its rows, and seeded variations of their ranks, axes and options."""

import dataclasses
import functools
import re

import jax
import numpy as np

from jaxops._base.traits import ReadsShape
from jaxops._registry import call
from jaxops._registry.records import RECORDS
from tests.cases.dice import Dice
from tests.cases.table import Case, Input
from tests.helpers import quick_jit
from tests.traits.rows import ROWS

VARIATIONS, ATTEMPTS = 20, 200
# Distinct sizes show a wrong axis in the shape, and equal ones suit more attributes.
SHAPES = [(2, 4, 6, 3)] * 4 + [(2, 2, 2, 2)] * 2 + [(2, 4, 3), (2, 2, 2), (2, 2), (2,), ()]
IS_AXIS = re.compile(r"axis|axes|dims?$", re.IGNORECASE).search


@dataclasses.dataclass(eq=False)
class Call:
    op: str
    label: str
    operands: dict  # by slot: a NumPy array, or a list of them
    attrs: dict
    shapes: dict  # of the outputs, by slot
    case: Case

    @property
    def record(self):
        return RECORDS[self.op]

    def arguments(self, operands=None):
        return call.arguments(self.record, self.operands if operands is None else operands, self.attrs)

    def run(self, operands=None):
        return call.run_function(self.record, *self.arguments(operands))


def accepted(case):
    """The case as a `Call`, or None if the op rejects it."""
    record, ((inputs, attrs), _) = RECORDS[case.description], case.filled(case.arrays())
    try:
        operands, options = call.arguments(record, *call.validated(record, inputs, attrs, None))
        given = ({name: value for name, value in part.items() if value is not None} for part in (operands, options))
        found = Call(case.description, repr(case), *given, {}, case)
        found.shapes = jax.eval_shape(found.run) if case.traceable else found.run()
    except (ValueError, TypeError):
        return None
    return found


def _axes(dice, old, rank):
    if isinstance(old, int):
        return dice.between(-rank - 1, rank)
    count = dice.pick(len(old), len(old), dice.between(0, rank))
    turn = dice.pick(0, rank)
    return [axis - dice.pick(0, turn) for axis in sorted(range(rank), key=lambda _: dice.random())[:count]]


def varied(case, dice):
    inputs, attrs = case.args
    schema, first = RECORDS[case.description].schema, next(iter(case.specs), None)
    shape = tuple(dice.pick(*[first.shape] * 6, *SHAPES)) if first and case.traceable else None
    are_alike = dice.pick(True, True, False)

    def reshaped(spec):
        if shape is None or type(spec) is not Input:
            return spec
        if spec is first or (are_alike and spec.shape == first.shape):
            return dataclasses.replace(spec, shape=shape)
        start = dice.between(0, len(shape))
        part = tuple(dice.pick(size, size, 1) for size in shape[start : dice.pick(None, None, start + 1, start + 2)])
        return spec if are_alike else dataclasses.replace(spec, shape=part)

    attrs = dict(attrs)
    for name, attribute in schema.attrs.items():
        old = attrs.get(name, attribute.default)
        if attribute.choices and dice.random() < 0.3:
            attrs[name] = dice.pick(*attribute.choices)
        elif attribute.type == "bool" and dice.random() < 0.3:
            attrs[name] = not old
        elif "int" in attribute.type and IS_AXIS(name) and old is not None and dice.random() < 0.7:
            attrs[name] = _axes(dice, old, len(shape or ()))
    return dataclasses.replace(case, args=(jax.tree.map(reshaped, inputs), attrs))


@functools.cache
def calls_of(op):
    rows, dice = ROWS[op], Dice(op)
    assert rows, f"{op} has a trait, so it needs a row in the case table or in rows.py"
    found = {case.key: accepted(case) for case in rows}
    assert all(found.values()), f"{op} rejects one of its rows"
    for _ in range(0 if op.startswith("_") else ATTEMPTS):  # passes give their own ops only what suits them
        case = varied(dice.pick(*rows), dice)
        if case.key not in found and sum(map(bool, found.values())) < len(rows) + VARIATIONS:
            found[case.key] = accepted(case)
    return list(filter(None, found.values()))


@functools.cache
def of_integers(op):
    """A few of the op's calls with integers for floats, as sizes are."""

    def whole(spec):
        if type(spec) is not Input or spec.dtype != "float32":
            return spec
        if spec.values is not None and not np.isnan(spec.values).any():  # values that the call depends on
            return spec
        return dataclasses.replace(spec, dtype="int64", low=1 if spec.low >= 0 else -4, high=6, values=None)

    cases = [each.case for each in calls_of(op)[::3] if not each.record.trait(ReadsShape)]
    changed = (dataclasses.replace(case, args=(jax.tree.map(whole, case.args[0]), case.args[1])) for case in cases)
    return [found for old, new in zip(cases, changed) if new != old and (found := accepted(new))]


def results_of(calls):
    """By slot, what each call gives. They are compiled together where they can be."""
    if not all(each.case.traceable for each in calls):
        return [each.run() for each in calls]
    traced = [{slot: x for slot, x in each.operands.items() if slot not in each.record.static} for each in calls]
    return quick_jit(lambda given: [each.run(each.operands | own) for each, own in zip(calls, given)])(traced)


def declaring(*kinds):
    return [op for op, record in RECORDS.items() if any(record.trait(kind) is not None for kind in kinds)]


def assert_same(actual, expected, label, tolerance=1e-5):
    for ours, theirs in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        ours, theirs = np.asarray(ours), np.asarray(theirs)
        assert ours.shape == theirs.shape, label
        if theirs.dtype.kind in "biu":
            np.testing.assert_array_equal(ours, theirs, label)
        else:
            scale = np.abs(theirs[np.isfinite(theirs)]).max(initial=1)
            np.testing.assert_allclose(ours.astype(theirs.dtype), theirs, 0, tolerance * scale, err_msg=label)
