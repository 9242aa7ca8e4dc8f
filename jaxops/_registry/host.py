"""Runs an op on the host, through its NumPy twin.

A value that follows from shapes and constants is a NumPy array, exact in int64 whatever x64 says. Where it holds
symbolic sizes, its dtype is object.
"""

import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.core import Tracer
from jax.errors import InconclusiveDimensionOperation

from jaxops._base.checks import is_refusal
from jaxops._base.sizes import is_static, require_within_limit
from jaxops._base.traits import Makes, OnHost, ReadsShape
from jaxops._registry import call
from jaxops._registry.call import Values
from jaxops._registry.records import Record

SMALL = 64  # more elements than any shape has; larger constants are left to XLA


def is_small(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.size <= SMALL


def _answer(function: Callable[..., Any], record: Record, operands: Values, options: Values) -> Any:
    """What a trait's function gives. None for symbolic sizes that it cannot compare, and for a call that is refused."""
    try:
        with np.errstate(all="ignore"):
            return function(**call.bound(record, operands, options))
    except InconclusiveDimensionOperation:
        return None
    except Exception as error:
        if is_refusal(error) or _is_refused(record, operands, options):
            return None
        raise


def _is_refused(record: Record, operands: Values, options: Values) -> bool:
    try:
        with jax.ensure_compile_time_eval():  # some checks need the values
            call.apply(record, operands, options)
    except Exception as error:
        if is_refusal(error):
            return True
        raise
    return False


def made_shape(record: Record, operands: Values, options: Values) -> tuple[int, ...] | None:
    """The shape that a `Makes` op would give, if its sizes are plain numbers."""
    makes = record.trait(Makes)
    shape = _answer(makes.shape, record, operands, options) if makes else None
    return tuple(map(int, shape)) if shape is not None and is_static(shape) else None


def by_twin(record: Record, operands: Values, options: Values) -> Values | None:
    """None where the op has no twin, or the twin declines. The op itself then runs, and words any refusal."""
    on_host = record.trait(OnHost)
    if on_host is None:
        return None
    require_within_limit(record.schema.name, "shape", made_shape(record, operands, options) or ())
    results = _answer(on_host.twin, record, operands, options)
    if results is None:
        return None
    return jax.tree.map(lambda y: np.asarray(y) if isinstance(y, np.generic) else y, call.by_slot(record, results))


def while_tracing(record: Record, operands: Values, options: Values, wanted: bool) -> Values | None:
    """The op's outputs as host values, or None if it is left to the device. Only `wanted` ones may be large."""
    reads_shape = record.trait(ReadsShape)
    read = [value for slot, value in operands.items() if not (reads_shape and slot in reads_shape.slots)]
    arrays = jax.tree.leaves(read)
    if not all(isinstance(x, np.ndarray) and (wanted or x.size <= SMALL) for x in arrays):
        return None
    settings = jax.tree.leaves(options)
    if any(isinstance(value, Tracer) for value in settings):
        return None
    if not wanted and record.trait(Makes) is not None:
        shape = made_shape(record, operands, options)
        if shape is None or math.prod(shape) > SMALL:
            return None
    results = by_twin(record, operands, options)
    if results or not wanted or reads_shape or not is_static(settings) or any(x.dtype == object for x in arrays):
        return results
    with jax.ensure_compile_time_eval():
        return jax.tree.map(np.asarray, call.apply(record, operands, options))
