"""Questions about dtypes, and about what kind of array a value is. The answers are Python's own values."""

from __future__ import annotations

import dataclasses
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.export import is_symbolic_dim
from jax.typing import ArrayLike, DTypeLike

from jaxops._base import checks, dtypes
from jaxops._base.checks import message
from jaxops._ops.shared.host import HostSizes


@dataclasses.dataclass(frozen=True)
class FloatLimits:
    min: float
    max: float
    eps: float
    resolution: float
    smallest_normal: float
    tiny: float
    bits: int
    dtype: str


@dataclasses.dataclass(frozen=True)
class IntegerLimits:
    min: int
    max: int
    bits: int
    dtype: str


def _of_kind(op: str, dtype: Any, kind: type, rule: str) -> np.dtype:
    """As wide as it is named, whatever x64 says."""
    if not jnp.issubdtype(dtypes.from_argument(op, dtype), kind):
        raise ValueError(message(op, "dtype", rule, jnp.dtype(dtype)))
    return jnp.dtype(dtype)


def finfo(dtype: DTypeLike) -> FloatLimits:
    """The `min`, `max`, `eps`, `resolution`, `tiny`, `smallest_normal`, `bits` and `dtype` of a floating dtype.

    A complex dtype has those of its parts. As in Paddle, the string "uint16" stands for bfloat16.

    >>> jaxops.finfo("float16").max
    65504.0
    """
    dtype = "bfloat16" if isinstance(dtype, str) and dtype == "uint16" else dtype
    info = jnp.finfo(_of_kind("finfo", dtype, jnp.inexact, "be floating or complex"))
    tiny, resolution = float(info.tiny), 10.0 ** -int(-np.log10(float(info.eps)))
    return FloatLimits(
        float(info.min), float(info.max), float(info.eps), resolution, tiny, tiny, info.bits, info.dtype.name
    )


def iinfo(dtype: DTypeLike) -> IntegerLimits:
    """The `min`, `max`, `bits` and `dtype` of an integer dtype.

    >>> jaxops.iinfo("int8").min
    -128
    """
    info = jnp.iinfo(_of_kind("iinfo", dtype, jnp.integer, "be an integer dtype"))
    return IntegerLimits(int(info.min), int(info.max), info.bits, info.dtype.name)


def get_default_dtype() -> str:
    """The name of the dtype that Python's floats get, which is always float32.

    >>> jaxops.get_default_dtype()
    'float32'
    """
    return "float32"


def is_tensor(x: Any) -> bool:
    """Whether `x` is a JAX array, traced or not, or what `shape` gives. As in Paddle, a NumPy array is none.

    >>> jaxops.is_tensor(jnp.ones(2)), jaxops.is_tensor(np.ones(2))
    (True, False)
    """
    return isinstance(x, HostSizes) or (not is_symbolic_dim(x) and isinstance(checks.unwrapped(x), Array))


def _dtype_of(op: str, x: Any) -> np.dtype:
    return checks.array(op, "x", x).dtype


def is_floating_point(x: ArrayLike) -> bool:
    """Whether `x` holds real floats. As in Paddle, the 8-bit ones do not count.

    >>> jaxops.is_floating_point(jnp.ones(2, "bfloat16"))
    True
    """
    dtype = _dtype_of("is_floating_point", x)
    return jnp.issubdtype(dtype, jnp.floating) and dtype.itemsize > 1


def is_complex(x: ArrayLike) -> bool:
    """Whether `x` holds complex numbers.

    >>> jaxops.is_complex(jnp.array([1j]))
    True
    """
    return jnp.issubdtype(_dtype_of("is_complex", x), jnp.complexfloating)


def is_integer(x: ArrayLike) -> bool:
    """Whether `x` holds integers, which booleans are not.

    >>> jaxops.is_integer(jnp.arange(2)), jaxops.is_integer(jnp.array(True))
    (True, False)
    """
    return jnp.issubdtype(_dtype_of("is_integer", x), jnp.integer)
