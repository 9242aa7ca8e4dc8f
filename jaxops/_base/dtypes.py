"""Paddle's numbers for dtypes, as attributes and files use them."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._base.checks import describe, type_error, value_error
from jaxops.errors import ArgumentTypeError

_NAMES = {0: "bool", 1: "int16", 2: "int32", 3: "int64", 4: "float16", 5: "float32", 6: "float64"}
_NAMES |= {20: "uint8", 21: "int8", 22: "bfloat16", 23: "complex64", 24: "complex128"}

DTYPES = {code: jnp.dtype(name) for code, name in _NAMES.items()}
CODES = {name: code for code, name in _NAMES.items()}


@functools.cache
def dtype_kind(dtype: np.dtype) -> str:
    kinds = {"floating": jnp.floating, "integer": jnp.integer, "complex": jnp.complexfloating, "boolean": jnp.bool}
    return next((name for name, family in kinds.items() if jnp.issubdtype(dtype, family)), str(dtype))


def has_int64() -> bool:
    """Whether JAX's x64 mode is on."""
    return jax.dtypes.canonicalize_dtype(np.int64) == np.int64


def wide_dtype(dtype: np.dtype) -> np.dtype:
    """Half precision and integers become float32, since sums and positions need its digits."""
    return dtype if dtype.kind in "fc" and dtype.itemsize >= 4 else np.dtype(np.float32)


def widened(x: Any) -> Any:
    return x.astype(wide_dtype(x.dtype), copy=False)


def dtype_of(op: str, code: int, otherwise: Any = None) -> np.dtype:
    """The dtype that JAX uses for `code`. An op may let -1 stand for `otherwise`."""
    if code == -1 and otherwise is not None:
        return otherwise
    if code not in DTYPES:
        raise value_error(op, "dtype", f"be one of Paddle's codes {_NAMES}", code)
    return jax.dtypes.canonicalize_dtype(DTYPES[code])


def from_argument(op: str, dtype: Any, otherwise: Any = None) -> np.dtype:
    """The dtype that JAX uses for a public function's argument: a string or a dtype, or None for `otherwise`."""
    if dtype is None and otherwise is not None:
        dtype = otherwise
    try:
        result = jnp.dtype(dtype)
    except TypeError:
        raise _no_dtype(op, dtype) from None
    if dtype is None or not (result.kind == "b" or jnp.issubdtype(result, jnp.number)):
        raise _no_dtype(op, dtype)
    return jax.dtypes.canonicalize_dtype(result)


def unnarrowed(op: str, dtype: Any) -> np.dtype:
    """As `from_argument`, but 64 bits wide whatever x64 says."""
    from_argument(op, dtype)
    return jnp.dtype(dtype)


def _no_dtype(op: str, given: Any) -> ArgumentTypeError:
    return type_error(op, "dtype", f"be a dtype or one of {', '.join(CODES)}", describe(given))


def host_dtype_of(op: str, code: int, otherwise: Any = None) -> np.dtype:
    """As `dtype_of`, but 64 bits wide whatever x64 says: the dtype on the host."""
    dtype = dtype_of(op, code, otherwise)
    return DTYPES.get(code, dtype)
