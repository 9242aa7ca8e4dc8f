"""Runs an op on the host, through its NumPy implementation.

A value that follows from shapes and constants is a NumPy array, exact in int64 whatever x64 says. Where it holds
symbolic sizes, its dtype is object.
"""

import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.core import Tracer
from jax.extend.core import InconclusiveDimensionOperation

from jaxops._base.sizes import MOST_SIZES, is_static, require_within_limit
from jaxops._base.traits import OnHost, OutputShape, ReadsShape
from jaxops._registry import call
from jaxops._registry.call import Values
from jaxops._registry.records import Record
from jaxops.errors import InputError


def is_small(value: Any) -> bool:
    """Larger constants are left to XLA."""
    return isinstance(value, np.ndarray) and value.size <= MOST_SIZES


def _answer(function: Callable[..., Any], record: Record, operands: Values, options: Values) -> Any:
    """What a trait's function gives. None for symbolic sizes that it cannot compare, and for an invalid call."""
    try:
        with np.errstate(all="ignore"):
            return function(**call.by_parameter(record, operands, options))
    except (InconclusiveDimensionOperation, InputError):
        return None
    except Exception:  # a NumPy implementation has no checks, so only the op can say whose fault this is
        if _is_invalid(record, operands, options):
            return None
        raise


def _is_invalid(record: Record, operands: Values, options: Values) -> bool:
    try:
        with jax.ensure_compile_time_eval():  # some checks need the values
            call.run_function(record, operands, options)
    except InputError:
        return True
    return False


def output_shape(record: Record, operands: Values, options: Values) -> tuple[int, ...] | None:
    """The shape that an `OutputShape` op would give, if its sizes are plain numbers."""
    foreseen = record.trait(OutputShape)
    shape = _answer(foreseen.shape, record, operands, options) if foreseen else None
    return tuple(map(int, shape)) if shape is not None and is_static(shape) else None


def run_numpy_impl(record: Record, operands: Values, options: Values, *, only_small: bool = False) -> Values | None:
    """None where the op has none, or it declines. The op's own function then runs, and words any error."""
    on_host, shape = record.trait(OnHost), output_shape(record, operands, options)
    require_within_limit(record.schema.name, "shape", shape or ())
    may_be_large = record.trait(OutputShape) is not None if shape is None else math.prod(shape) > MOST_SIZES
    if only_small and may_be_large:
        return None
    if on_host is None or (results := _answer(on_host.numpy_impl, record, operands, options)) is None:
        return None
    return jax.tree.map(lambda y: np.asarray(y) if isinstance(y, np.generic) else y, call.by_slot(record, results))


def while_tracing(record: Record, operands: Values, options: Values, wanted: bool) -> Values | None:
    """The op's outputs as host values, or None if it is left to the device. Only `wanted` ones may be large."""
    reads_shape = record.trait(ReadsShape)
    read = [value for slot, value in operands.items() if not (reads_shape and slot in reads_shape.slots)]
    arrays, settings = jax.tree.leaves(read), jax.tree.leaves(options)
    are_known = all(isinstance(x, np.ndarray) if wanted else is_small(x) for x in arrays)
    if not are_known or any(isinstance(value, Tracer) for value in settings):
        return None
    results = run_numpy_impl(record, operands, options, only_small=not wanted)
    if results or not wanted or reads_shape or not is_static(settings) or any(x.dtype == object for x in arrays):
        return results
    with jax.ensure_compile_time_eval():  # a size needs it, so JAX computes it now
        return jax.tree.map(np.asarray, call.run_function(record, operands, options))
