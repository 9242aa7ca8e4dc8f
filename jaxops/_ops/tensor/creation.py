"""Ops that make arrays."""

import math
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.core import max_dim

from jaxops._base import checks
from jaxops._base.checks import message
from jaxops._base.sizes import is_static, require_at_least


def full(op: str, shape: Sequence[int], value: Any, dtype: np.dtype) -> Array:
    shape = checks.integers(op, "shape", shape, symbolic=True)
    for size in shape:
        require_at_least(op, "shape", "not hold a negative size", shape, size, 0)
    return jnp.full(shape, checks.scalar(op, "value", value, dtype))


def constant(op: str, shape: Sequence[int], values: Sequence[Any], dtype: np.dtype) -> Array:
    if len(values) != math.prod(shape):
        raise ValueError(message(op, "values", f"fill the shape {tuple(shape)}", f"{len(values)} values"))
    host = np.array(values)
    checks.fits(op, "values", host.astype(np.int64) if dtype.kind in "iu" else host, dtype)
    with np.errstate(over="ignore"):
        return jnp.asarray(host.astype(dtype).reshape(shape))


def arange(start: Any, end: Any, step: Any, dtype: np.dtype) -> Array:
    op = "range"
    step = checks.number(op, "Step", step)
    if step == 0:
        raise ValueError(message(op, "Step", "not be 0", step))
    if is_static([start, end]):
        start, end = checks.number(op, "Start", start), checks.number(op, "End", end)
        count = max(math.ceil((end - start) / step), 0)
        checks.scalar(op, "End", start + max(count - 1, 0) * step, dtype)
    else:
        if any(isinstance(value, float) and not value.is_integer() for value in (start, end, step)):
            raise ValueError(message(op, "Start, End and Step", "be whole beside a symbolic size", (start, end, step)))
        start, end, step = (int(value) if isinstance(value, float) else value for value in (start, end, step))
        count = max_dim(-((start - end) // step), 0)
    return (jnp.asarray(start) + jnp.arange(count) * step).astype(dtype)
