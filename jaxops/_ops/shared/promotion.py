"""Paddle's rules for the dtype in which operands are computed."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxops._base import checks
from jaxops._base.checks import type_error
from jaxops._base.dtypes import dtype_kind
from jaxops._base.precision import in_float32
from jaxops._ops.shared.broadcasting import of_one_rank


def is_inexact(x: Any) -> bool:
    return dtype_kind(x.dtype) in ("floating", "complex")


def inexact(op: str, x: Any, name: str = "x") -> Array:
    """Integers and booleans of any width become float32."""
    x = checks.array(op, name, x)
    return x if is_inexact(x) else x.astype(np.float32)


def real_valued(op: str, x: Any, name: str = "x") -> Array:
    return checks.floating(op, name, inexact(op, x, name))


def integral(op: str, x: Any, name: str = "x") -> Array:
    x = checks.array(op, name, x)
    if is_inexact(x):
        raise type_error(op, name, "hold integers or booleans", x.dtype)
    return x


def cast_dropping_imaginary(x: Array, dtype: np.dtype) -> Array:
    return (x.real if jnp.iscomplexobj(x) and dtype.kind != "c" else x).astype(dtype)


def _kind(x: Any) -> int:
    kinds = (jnp.bool_, jnp.integer, jnp.floating, jnp.complexfloating)
    return next(n for n, kind in enumerate(kinds) if jnp.issubdtype(jnp.result_type(x), kind))


def _common_dtype(x: Any, y: Any) -> np.dtype:
    """A scalar or 0-d operand does not widen an array of its own kind. A Python float makes integers float32."""
    for scalar, other in ((x, y), (y, x)):
        if not np.ndim(scalar) and np.ndim(other) and _kind(scalar) == _kind(other):
            return other.dtype
        if isinstance(scalar, float) and _kind(other) < 2:
            return np.dtype(np.float32)
    with jax.numpy_dtype_promotion("standard"):
        return jnp.result_type(x, y)


def promoted(op: str, x: Any, y: Any, names: Sequence[str] = "xy") -> list[Array]:
    """Two operands in one dtype, ready to broadcast."""
    given = [v if type(v) in (bool, int, float, complex) else checks.array(op, n, v) for n, v in zip(names, (x, y))]
    same = all(isinstance(v, Array) for v in given) and given[0].dtype == given[1].dtype
    if not same:
        dtype = _common_dtype(*given)
        given = [
            v.astype(dtype) if isinstance(v, Array) else checks.scalar(op, n, v, dtype) for n, v in zip(names, given)
        ]
    return of_one_rank(op, " and ".join(names), *given)


def elementwise(op: str, function: Callable[[Array, Array], Array], x: Any, y: Any) -> Array:
    """`function` of the `promoted` operands. It rounds once, as does its gradient over a broadcast."""
    return in_float32(function)(*promoted(op, x, y))


def of_one_kind(op: str, name: str, arrays: Sequence[Array]) -> list[Array]:
    """Arrays in one dtype. Only widths are promoted, as when bfloat16 weights meet a float32 constant."""
    dtypes = {x.dtype for x in arrays}
    if len(dtypes) == 1:
        return list(arrays)
    if not any(all(jnp.issubdtype(d, kind) for d in dtypes) for kind in (jnp.inexact, jnp.integer)):
        got = " and ".join(sorted(map(str, dtypes)))
        raise type_error(op, name, "be all floating or all integers", got)
    dtype = jnp.result_type(*arrays)
    return [x.astype(dtype) for x in arrays]
