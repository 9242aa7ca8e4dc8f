"""`OnHost`, `OutputShape` and `ReadsShape`: what the host says of a call, against what the op gives."""

import dataclasses
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.interpreters.partial_eval import dce_jaxpr

from jaxops._base.traits import OnHost, OutputShape, ReadsShape, SizedByValues
from jaxops._registry import call, host
from jaxops.errors import InputError
from tests.helpers import thinned
from tests.traits.calls import assert_same, calls_of, declaring, of_integers, results_of

SYMBOLIC = {"floordiv": lambda a, b: a // b, "mod": lambda a, b: a % b, "max": max, "min": min}


def compared(on_host, results):
    """NumPy may leave out what no model reads."""
    slots = [slot for slot in on_host if on_host[slot] is not None]
    return (jax.tree.leaves([side[slot] for slot in slots]) for side in (on_host, results))


def signatures(arrays):
    return [(y.shape, jax.dtypes.canonicalize_dtype(y.dtype)) for y in arrays]


@pytest.mark.parametrize("op", thinned(declaring(OnHost), 16))
def test_a_numpy_impl_gives_what_the_op_gives(op):
    calls = calls_of(op) + of_integers(op)
    on_host = {each: host.run_numpy_impl(each.record, *each.arguments()) for each in calls}
    answered = [each for each in calls if on_host[each] is not None]
    assert answered, "NumPy declines every call"
    for each, results in zip(answered, results_of(answered)):
        actual, expected = compared(on_host[each], results)
        assert signatures(actual) == signatures(expected), each.label
        assert_same(actual, expected, each.label)


def in_other_forms(each):
    """With no rows, as after an NMS that finds nothing, and with its floats in other dtypes."""
    rows = next((x.shape[:1] for x in jax.tree.leaves(each.operands)), ())
    changes = [lambda x: x[:0] if x.shape[:1] == rows != () and each.op[0] != "_" else x]
    for dtype in (bool, np.uint8, np.float16, jnp.bfloat16, np.complex64) * (not each.record.trait(ReadsShape)):
        changes.append(lambda x, dtype=dtype: np.array(np.fmin(abs(x), 9), dtype) if x.dtype == np.float32 else x)
    return [dataclasses.replace(each, operands=jax.tree.map(change, each.operands)) for change in changes]


@pytest.mark.parametrize("op", thinned(declaring(OnHost), 16))
def test_a_numpy_impl_takes_or_declines_whatever_the_op_takes(op):
    for each in (other for given in calls_of(op)[:4] for other in in_other_forms(given)):
        on_host = host.run_numpy_impl(each.record, *each.arguments())
        if on_host is not None and each.case.traceable:
            try:
                actual, expected = compared(on_host, jax.eval_shape(each.run))
            except (ValueError, TypeError) as error:
                assert isinstance(error, InputError), each.label  # NumPy need not check
            else:
                assert signatures(actual) == signatures(expected), (
                    each.label,
                    signatures(jax.tree.leaves(each.operands)),
                )


def with_a_symbol(each, size):
    """The arguments, with `size` for the last element of each integer operand and computable attribute in turn."""
    operands, options = each.arguments()
    for slot, values in operands.items():
        first = next(iter(jax.tree.leaves(values)), np.zeros(0))
        if first.dtype.kind == "i" and first.size and first.flat[-1] > 0:
            symbolic = first.astype(object)
            symbolic.flat[-1] = size
            changed = [symbolic, *values[1:]] if isinstance(values, list) else symbolic
            yield operands | {slot: changed}, options, first.flat[-1]
    operand_names = " ".join(form.operands or "" for form in each.record.declaration.pir).split()
    for name, value in each.attrs.items():
        *others, last = value if isinstance(value, tuple) and value else [value]
        if (name in each.record.overrides.values() or name in operand_names) and type(last) is int and last > 0:
            yield operands, options | {name: (*others, size) if isinstance(value, tuple) else size}, last


@pytest.mark.parametrize("op", thinned([op for op in declaring(OnHost, OutputShape) if op[0] != "_"], 16))
def test_a_symbolic_size_is_computed_with_or_declined(op):
    (size,) = jax.export.symbolic_shape("size")
    for each in calls_of(op) + of_integers(op):
        for operands, options, value in [] if each.record.trait(SizedByValues) else with_a_symbol(each, size):
            found = []
            jax.eval_shape(lambda: found.append(host.while_tracing(each.record, operands, options, False)))  # noqa: B023
            if found[0] and (plain := host.run_numpy_impl(each.record, *each.arguments())):
                names = SYMBOLIC | {"size": int(value)}
                evaluate = np.frompyfunc(lambda n, names=names: eval(str(n).replace("^", "**"), names), 1, 1)
                actual, expected = compared(found[0], plain)
                assert_same([evaluate(y) if y.dtype == object else y for y in actual], expected, each.label)


@pytest.mark.parametrize("op", declaring(OutputShape))
def test_the_size_that_an_op_makes_is_foreseen(op):
    foreseen = {each: host.output_shape(each.record, *each.arguments()) for each in calls_of(op)}
    assert any(shape is not None for shape in foreseen.values())
    for each, shape in foreseen.items():
        if shape is not None:
            assert any(y.size / 2 <= math.prod(shape) <= y.size * 2 for y in jax.tree.leaves(each.shapes)), each.label


@pytest.mark.parametrize("op", thinned(declaring(ReadsShape), 4))
def test_an_op_that_reads_a_shape_needs_no_values(op):
    for each in calls_of(op):
        slots = each.record.trait(ReadsShape).slots
        assert set(slots) <= each.record.schema.inputs.keys()
        given = {slot: x for slot, x in each.operands.items() if slot in slots}
        shapes = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype), given)
        traced = jax.make_jaxpr(lambda given, each=each: each.run(each.operands | given))(shapes).jaxpr
        assert not any(dce_jaxpr(traced, [True] * len(traced.outvars))[1]), each.label
        on_host = each.record.trait(OnHost).numpy_impl(
            **call.by_parameter(each.record, *each.arguments(each.operands | shapes))
        )
        assert_same(call.by_slot(each.record, on_host), host.run_numpy_impl(each.record, *each.arguments()), each.label)
