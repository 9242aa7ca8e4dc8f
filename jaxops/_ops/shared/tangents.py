"""For a value whose gradient Paddle takes from another."""

from typing import Any

import jax
from jax import Array

from jaxops._base.sharding import varying_like


def with_tangent_of(x: Array, value: Array, factor: Any) -> Array:
    """`value`, differentiated as `x * factor`."""
    return _with_tangent_of(*varying_like((x, value), x, value, factor), factor)


@jax.custom_jvp
def _with_tangent_of(x: Array, value: Array, factor: Any) -> Array:
    return value


def _tangent(tangent: Array, out: Array, x: Array, value: Array, factor: Any) -> Array:
    with jax.numpy_dtype_promotion("standard"):  # a rule runs in the mode of whoever differentiates
        return (tangent * factor).astype(x.dtype)


_with_tangent_of.defjvps(_tangent, None, None)
