"""Paddle's `range`, which unlike `arange` includes its end."""

from __future__ import annotations

import math
from typing import Annotated, Any

import numpy as np
from jax import Array
from jax.export import is_symbolic_dim
from jax.typing import ArrayLike, DTypeLike

from jaxops._base import checks, dtypes
from jaxops._base.checks import type_error, value_error
from jaxops._base.declare import In, op
from jaxops._base.sizes import require_within_limit
from jaxops._ops.creation.ranges import arange
from jaxops._ops.shared.host import as_host_array

_Known = Annotated[Array, In(known=True)]


def _bound(name: str, value: Any) -> Any:
    """A finite Python number, or a symbolic size."""
    if isinstance(value, np.ndarray) and value.size == 1:
        value = as_host_array(value).item()
    if not is_symbolic_dim(value) and not math.isfinite(value := checks.number("range", name, value)):
        raise value_error("range", name, "be finite", value)
    return value


def range(
    start: ArrayLike = 0, end: ArrayLike | None = None, step: ArrayLike = 1, dtype: DTypeLike | None = None
) -> Array:
    """Values from `start` up to and including `end`, in float32 by default. Paddle deprecates it for `arange`.

    >>> jaxops.range(1, 3).tolist()
    [1.0, 2.0, 3.0]
    """
    name, narrow = "range", dtypes.from_argument("range", dtype, "float32")
    if narrow.kind in "bc":
        raise type_error(name, "dtype", "be a dtype of real numbers", narrow)
    given = (0, start, step) if end is None else (start, end, step)
    first, last, stride = map(_bound, ("start", "end", "step"), given)
    if any(map(is_symbolic_dim, (first, last))):
        return arange(first, last + (1 if checks.integer(name, "step", stride) > 0 else -1), stride, narrow)

    # As in Paddle, the count and each value are rounded in the dtype.
    number: Any = int if narrow.kind in "iu" else np.float64 if np.dtype(dtype or "f4") == np.float64 else np.float32
    first, last, stride = number(first), number(last), number(stride)
    if stride == 0:
        raise value_error(name, "step", f"not be 0 in {narrow}", step)
    with np.errstate(over="ignore", invalid="ignore"):
        steps = (last - first) / stride
    count = int(np.clip((int(steps) if number is int else steps) + 1, -1, 2.0**62))
    if count < 0:
        raise value_error(name, "step", f"lead from {first} toward {last}", stride)
    require_within_limit(name, "start, end and step", (count,))
    values = np.full(count, stride)
    values[:1] = first
    values = np.add.accumulate(values)
    checks.require_fit(name, "end", values, narrow)
    return checks.array(name, "end", values.astype(narrow))


@op("range_v2")
def _range_op(start: _Known, end: _Known, step: _Known, dtype: int = 5) -> Array:
    return range(start, end, step, dtypes.host_dtype_of("range_v2", dtype))
