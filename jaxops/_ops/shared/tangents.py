"""For a value whose gradient Paddle takes from another."""

from typing import Any

import jax
from jax import Array


@jax.custom_jvp
def with_tangent_of(x: Array, value: Array, factor: Any) -> Array:
    """`value`, differentiated as `x * factor`."""
    return value


with_tangent_of.defjvps(lambda tangent, out, x, value, factor: (tangent * factor).astype(x.dtype), None, None)
