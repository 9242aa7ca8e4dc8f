"""Shape arithmetic, done on the host while tracing.

A value that follows from shapes and constants is a NumPy array, exact in int64 whatever x64 says. Where it
holds symbolic sizes, its dtype is object.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.core import Tracer, max_dim, min_dim
from jax.errors import InconclusiveDimensionOperation

from jaxops._base.dtypes import DTYPES
from jaxops._base.sizes import is_static
from jaxops._ops.math.arithmetic import aligned
from jaxops._registry import call
from jaxops._registry.call import Values
from jaxops._registry.old_tensors import fill_value
from jaxops._registry.records import Record

SHAPE_OPS = ("shape", "shape64", "size")
_SMALL = 64  # more elements than any shape has; larger constants are left to XLA
# These only move the elements of their first input.
_MOVES = frozenset(
    ("slice", "strided_slice", "gather", "concat", "stack", "split", "unstack", "unbind", "assign", "flip")
) | {"reshape2", "squeeze2", "unsqueeze2", "flatten_contiguous_range"}
_INTEGER_ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {
    "elementwise_add": operator.add,
    "elementwise_sub": operator.sub,
    "elementwise_mul": operator.mul,
    "elementwise_div": lambda x, y: x // y if not is_static([x, y]) or (x < 0) == (y < 0) else -(-x // y),
    "elementwise_floordiv": operator.floordiv,
    "elementwise_mod": operator.mod,
    "elementwise_max": max_dim,
    "elementwise_min": min_dim,
    # On symbolic sizes == answers False by accident, and the inequalities raise.
    "equal": lambda x, y: x <= y and x >= y,
    "not_equal": lambda x, y: x < y or x > y,
    "less_than": operator.lt,
    "less_equal": operator.le,
    "greater_than": operator.gt,
    "greater_equal": operator.ge,
}


def evaluate(record: Record, operands: Values, options: Values) -> Values | None:
    """The op's outputs as host values, or None if it has to run on the device."""
    op, arrays = record.schema.name, jax.tree.leaves(list(operands.values()))
    if op in SHAPE_OPS:
        shape = arrays[0].shape
        return {"Out": _integers(math.prod(shape) if op == "size" else shape, np.int32 if op == "shape" else np.int64)}
    if not all(isinstance(x, np.ndarray) and x.size <= _SMALL for x in arrays):
        return None
    settings = jax.tree.leaves(options)
    if any(isinstance(value, Tracer) for value in settings):
        return None
    try:
        out = _exactly(op, arrays, options)
    except InconclusiveDimensionOperation:
        return None
    if out is not None:
        return {"Out": out}
    if not is_static(settings) or op == "fill_constant":
        return None
    if op in _MOVES and not any(x.dtype == object for x in arrays[1:] if op == "gather"):
        return _moved(record, operands, options)
    if any(x.dtype == object for x in arrays):
        return None
    results = jax.eval_shape(lambda: call.apply(record, operands, options))
    return _now(record, operands, options) if all(y.size <= _SMALL for y in jax.tree.leaves(results)) else None


def _now(record: Record, operands: Values, options: Values) -> Values:
    with jax.ensure_compile_time_eval():
        return jax.tree.map(np.asarray, call.apply(record, operands, options))


def _integers(values: Any, dtype: Any) -> np.ndarray:
    """NumPy refuses a Python int that `dtype` cannot hold."""
    array = np.array(values, object)
    return array.astype(dtype) if is_static(array.ravel().tolist()) else array


def _exactly(op: str, arrays: list[np.ndarray], options: Values) -> np.ndarray | None:
    """Constants, casts and integer arithmetic, which JAX would narrow, or cannot do on symbolic sizes."""
    if op == "assign_value" and options["dtype"] in DTYPES:
        return np.array(options["values"]).astype(DTYPES[options["dtype"]]).reshape(options["shape"])
    if op == "fill_constant" and options["dtype"] in DTYPES:
        shape, value = options["shape"], fill_value(options["value"], options["str_value"], options["tensor"])
        if not is_static(shape) or not 0 <= math.prod(shape) <= _SMALL:
            return None
        dtype = DTYPES[options["dtype"]]
        if not is_static([value]):
            return np.full(shape, value, object) if dtype.kind == "i" else None
        if dtype == np.int64 and value == 2.0**63:  # the largest int64, which the file rounds to a double
            value = 2**63 - 1
        with np.errstate(over="ignore"):
            return np.full(shape, np.array(value, dtype))
    if not arrays or not all(x.dtype.kind in "iO" for x in arrays):
        return None
    x, width = arrays[0].astype(object), np.int32 if all(x.dtype == np.int32 for x in arrays) else np.int64
    if op in _INTEGER_ARITHMETIC and arrays[0].itemsize >= 4:
        pair = aligned(op, x, arrays[1].astype(object), options["axis"])
        out = np.frompyfunc(_INTEGER_ARITHMETIC[op], 2, 1)(*pair)
        return _integers(out, width if op.startswith("elementwise") else bool)
    if op == "cast" and options["out_dtype"] in (2, 3):
        return _integers(x, DTYPES[options["out_dtype"]])
    if op == "scale" and arrays[0].itemsize >= 4:
        factor, bias = (int(v) if isinstance(v, float) else v for v in (options["scale"], options["bias"]))
        affine = np.frompyfunc(
            lambda n: n * factor + bias if options["bias_after_scale"] else (n + bias) * factor, 1, 1
        )
        return _integers(affine(x), width)
    if op == "reduce_prod" and x.ndim == 1:
        return _integers(x.prod(keepdims=options["keep_dim"]), width)
    return None


def _moved(record: Record, operands: Values, options: Values) -> Values:
    """Run the real op on the elements' positions, then look the elements up."""
    slot = next(iter(operands))
    parts, tree = jax.tree.flatten(operands[slot])
    elements = np.concatenate([part.ravel() for part in parts])
    starts = np.cumsum([0, *(part.size for part in parts)])
    positions = [np.arange(start, start + p.size, dtype=np.int32).reshape(p.shape) for start, p in zip(starts, parts)]
    moved = _now(record, operands | {slot: jax.tree.unflatten(tree, positions)}, options)

    def looked_up(where: np.ndarray) -> np.ndarray:
        found = elements[where.ravel()].reshape(where.shape)
        return _integers(found, np.int64) if found.dtype == object else found

    return jax.tree.map(looked_up, moved)
