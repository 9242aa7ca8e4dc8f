"""Evenly spaced values. Known ones are computed on the host, to round as Paddle's CPU kernels do."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.core import max_dim
from jax.export import is_symbolic_dim
from jax.typing import ArrayLike, DTypeLike

from jaxops._base import checks, dtypes
from jaxops._base.checks import describe, type_error, value_error
from jaxops._base.declare import Added, In, Pir, Static, op
from jaxops._base.dtypes import has_int64, host_dtype_of
from jaxops._base.sizes import is_static, require_within_limit
from jaxops._base.traits import OnHost, OutputShape
from jaxops._ops.creation.conversion import converted
from jaxops._ops.creation.filling import new_shape
from jaxops._ops.shared.host import as_count, as_host_array, index_dtype, is_known

_Known = Annotated[Array | None, In(known=True)]


def _bound(op: str, name: str, value: Any) -> Any:
    """A Python number, or a symbolic size."""
    if isinstance(value, np.ndarray) and value.dtype == object and value.size == 1:
        value = value.item()
    return value if is_symbolic_dim(value) else checks.number(op, name, value)


def _steps(op: str, bounds: dict[str, Any], dtype: np.dtype) -> tuple[Any, Any, Any]:
    """The first value, the step and the count. As in Paddle, the bounds are converted to `dtype` first."""
    names = "`, `".join(bounds)
    values = [_bound(op, name, value) for name, value in bounds.items()]
    if not all(is_symbolic_dim(value) or math.isfinite(value) for value in values):
        raise value_error(op, names, "be finite", tuple(values))
    if dtype.kind not in "iu" and not is_static(values) and any(is_static([v]) and v % 1 for v in values):
        raise value_error(op, names, "be whole beside a symbolic size", tuple(values))
    exact = dtype.kind in "iu" or not is_static(values)
    number = int if exact else np.float64 if dtype == np.float64 else np.float32
    start, end, step = (value if is_symbolic_dim(value) else number(value) for value in values)
    if step == 0:
        raise value_error(op, list(bounds)[2], f"not be 0 in {dtype}", values[2])
    with np.errstate(over="ignore"):
        count = max_dim(-((start - end) // step), 0) if exact else math.ceil(np.clip((end - start) / step, 0, 2.0**62))
    require_within_limit(op, names, (count,))
    return start, step, count


def _stepped_on_host(start: Any, step: Any, count: int, dtype: np.dtype) -> np.ndarray:
    """Each value is the one before plus the step, so that rounding adds up as in Paddle."""
    values = np.full(count, step)
    values[:1] = start
    return np.add.accumulate(values).astype(dtype)


def _stepped(op: str, bounds: dict[str, Any], dtype: np.dtype) -> Array:
    start, step, count = _steps(op, bounds, dtype)
    narrow = index_dtype(None, dtype)
    if isinstance(step, np.floating):
        if start % 1 or step % 1 or abs(start) + abs(step) * count > 2**24:
            return jnp.asarray(_stepped_on_host(start, step, count, narrow))
        start, step = int(start), int(step)
    if is_static([start, step, count]):
        for extreme in (start, start + max(count - 1, 0) * step):
            checks.require_fit(op, list(bounds)[1], np.asarray(extreme), narrow)
    return (jnp.asarray(start) + jnp.arange(count) * (step if count != 1 else 0)).astype(narrow)


def _host_dtype(op: str, dtype: DTypeLike | None, otherwise: str) -> np.dtype:
    if not jnp.issubdtype(dtypes.from_argument(op, dtype, otherwise), jnp.number):
        raise type_error(op, "dtype", "be a dtype of numbers", describe(dtype))
    return jnp.dtype(otherwise if dtype is None else dtype)


def arange(
    start: ArrayLike = 0, end: ArrayLike | None = None, step: ArrayLike = 1, dtype: DTypeLike | None = None
) -> Array:
    """Values from `start` up to but not including `end`: integers if all three are, and float32 otherwise.

    The count is computed in `dtype`, so that it can be one less than `jnp.arange`'s.

    Args:
        start: The first value. Given alone, it is the end, and the values start at 0.
        end: The bound, which is not included.
        step: The difference between neighbours.
        dtype: The dtype of the result.

    Returns:
        A vector of `ceil((end - start) / step)` values.

    >>> jaxops.arange(0, 1, 1 / 25).shape
    (25,)
    """
    if end is None and dtype is None and type(start) is type(step) is int and step == 1 and 0 <= start <= 2**24:
        return jnp.arange(start)  # the usual call, kept quick
    bounds = dict(zip(("start", "end", "step"), (0, start, step) if end is None else (start, end, step)))
    integral = not any(isinstance(_bound("arange", *item), float) for item in bounds.items())
    return _stepped("arange", bounds, _host_dtype("arange", dtype, "int64" if integral else "float32"))


def _described(start: Any, end: Any, step: Any, dtype: int) -> tuple[str, dict[str, Any], np.dtype]:
    bounds = {"Start": start, "End": end, "Step": step}
    if any(bound is None or bound.size != 1 for bound in bounds.values()):
        raise value_error("range", "Start, End and Step", "each hold one value", describe((start, end, step)))
    given = next((bound.dtype for bound in bounds.values() if bound.dtype != object), np.dtype(np.int64))
    return "range", bounds, host_dtype_of("range", dtype, given)


def _range_on_host(**arguments: Any) -> np.ndarray | None:
    op, bounds, dtype = _described(**arguments)
    steps = _steps(op, bounds, dtype)
    return _stepped_on_host(*steps, dtype) if is_static(steps) else None


@op(
    "range",
    pir=Pir("arange"),
    traits=[OnHost(_range_on_host), OutputShape(lambda **arguments: _steps(*_described(**arguments))[2:])],
)
def _range(start: _Known = None, end: _Known = None, step: _Known = None, dtype: int = -1) -> Array:
    return _stepped(*_described(start, end, step, dtype))


def _spaced_on_host(start: Any, stop: Any, count: int, dtype: np.dtype) -> np.ndarray:
    """In float64. Each half is counted from its own end."""
    start, stop = (converted(as_host_array(value).reshape(()), dtype) for value in (start, stop))
    at, step = np.arange(count), np.float64(stop - start) / max(count - 1, 1)
    return np.where(at < max(count // 2, 1), float(start) + step * at, float(stop) - step * (count - 1 - at))


def _spaced(op: str, start: Any, stop: Any, count: Any, dtype: np.dtype) -> Any:
    """On the host if it can be, and not yet in `dtype`."""
    (count,) = new_shape(op, checks.integer(op, "num", as_count(count, truncate=True), symbolic=True), "num")
    ends = {"start": start, "stop": stop}
    if all(map(is_known, ends.values())) and is_static([count, *(_bound(op, *item) for item in ends.items())]):
        return _spaced_on_host(checks.number(op, "start", start), checks.number(op, "stop", stop), count, dtype)
    start, stop = (checks.scalar(op, name, value, index_dtype(None, dtype)) for name, value in ends.items())
    at, gaps = jnp.arange(count), jnp.maximum(jnp.asarray(count) - 1, 1)
    start, stop = (value.astype(float if dtype.kind in "iu" or dtype.itemsize > 4 else "f4") for value in (start, stop))
    offsets = jnp.where(early := at < jnp.maximum(jnp.asarray(count) // 2, 1), at, at - gaps).astype(start.dtype)
    return jnp.where(early, start, stop) + (stop - start) * offsets / gaps.astype(start.dtype)


def _as(op: str, values: Any, dtype: np.dtype) -> Array:
    on_host = isinstance(values, np.ndarray)
    return checks.array(op, "stop", converted(values, dtype if on_host else index_dtype(None, dtype)))


def linspace(start: ArrayLike, stop: ArrayLike, num: int, dtype: DTypeLike | None = None) -> Array:
    """`num` evenly spaced values from `start` to `stop`, both included. An integer dtype truncates toward zero.

    Args:
        start: The first value.
        stop: The last value.
        num: How many values to give.
        dtype: The dtype of the result, float32 by default.

    Returns:
        A vector of shape `(num,)`.

    >>> jaxops.linspace(-1, 2, 3, "int32").tolist()
    [-1, 0, 2]
    """
    op = "linspace"
    dtype = _host_dtype(op, dtype, "float32")
    narrow = index_dtype(None, dtype)
    with jax.enable_x64(dtype.kind in "iu" or has_int64()):  # float32 would put some integers one off
        values = _spaced(op, start, stop, num, dtype)
        values = values if isinstance(values, np.ndarray) else converted(values, narrow)
    return _as(op, values, dtype)


def _powers(start: Any, stop: Any, count: Any, base: Any, dtype: np.dtype) -> Any:
    op = "logspace"
    exponents = _spaced(op, start, stop, count, dtype)
    if isinstance(exponents, np.ndarray) and is_known(base):
        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            return np.float64(converted(np.asarray(checks.number(op, "base", base)), dtype)) ** exponents
    return jnp.power(checks.scalar(op, "base", base, index_dtype(None, dtype)), exponents)


def logspace(
    start: ArrayLike, stop: ArrayLike, num: int, base: ArrayLike = 10.0, dtype: DTypeLike | None = None
) -> Array:
    """`base` to the power of each value of `linspace(start, stop, num)`.

    >>> jaxops.logspace(0, 3, 4, base=2).tolist()
    [1.0, 2.0, 4.0, 8.0]
    """
    dtype = _host_dtype("logspace", dtype, "float32")
    return _as("logspace", _powers(start, stop, num, base, dtype), dtype)


_Count = Annotated[Sequence[int] | None, Static("Num", attribute=False)]


def _linspace_on_host(start: Any, stop: Any, count: Any, dtype: int) -> np.ndarray | None:
    if "c" in (start.dtype.kind, stop.dtype.kind):
        return None
    values = _spaced("linspace", start, stop, count, host_dtype_of("linspace", dtype))
    return converted(values, host_dtype_of("linspace", dtype)) if isinstance(values, np.ndarray) else None


@op(
    "linspace",
    pir=Pir(operands="start stop count"),
    history=[Added("dtype")],
    traits=[OnHost(_linspace_on_host), OutputShape(lambda count, **_: count)],
)
def _linspace(start: Array, stop: Array, count: _Count = None, dtype: int = 5) -> Array:
    return linspace(
        start, stop, checks.integer("linspace", "Num", count, symbolic=True), host_dtype_of("linspace", dtype)
    )


@op("logspace", traits=[OutputShape(lambda num, **_: num.ravel().tolist())])
def _logspace(
    start: Array, stop: Array, num: Annotated[Array, In(dtype="int32", known=True)], base: Array, dtype: int = 5
) -> Array:
    return logspace(start, stop, checks.integer("logspace", "Num", num), base, host_dtype_of("logspace", dtype))
