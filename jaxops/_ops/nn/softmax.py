"""Activations that work along an axis."""

from typing import Any

import jax
from jax import Array
from jax.typing import ArrayLike

from jaxops._base import checks, dtypes
from jaxops._base.declare import op
from jaxops._base.traits import AlongAxis


def _along(name: str, x: Any, axis: int, dtype: Any) -> tuple[Array, int | None]:
    x = checks.array(name, "x", x)
    x = checks.floating(name, "x", x.astype(dtypes.named(name, dtype, x.dtype)))
    axis = checks.axis(name, "axis", axis, max(x.ndim, 1))
    return x, axis if x.ndim else None


def softmax(x: ArrayLike, axis: int = -1, dtype: Any = None) -> Array:
    """`exp(x)`, scaled to sum to 1 along `axis`. `x` is first cast to `dtype`, if one is given."""
    return jax.nn.softmax(*_along("softmax", x, axis, dtype))


@op("softmax", ignored=["data_format"], traits=[AlongAxis()])
def _softmax_op(x: Array, axis: int = -1) -> Array:
    return softmax(x, axis)


def log_softmax(x: ArrayLike, axis: int = -1, dtype: Any = None) -> Array:
    """The logarithm of `softmax`, without its underflow."""
    return jax.nn.log_softmax(*_along("log_softmax", x, axis, dtype))


@op("log_softmax", traits=[AlongAxis()])
def _log_softmax_op(x: Array, axis: int = -1) -> Array:
    return log_softmax(x, axis)
