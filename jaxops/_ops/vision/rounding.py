"""Arithmetic rounded as Paddle's kernels round it, for results that are then cut to whole numbers."""

from typing import Any

import jax.numpy as jnp
from jax import Array


def quotient(x: Array, divisor: Any) -> Array:
    """XLA would multiply by the reciprocal of a shared divisor, and 21 / 7 would exceed 3."""
    return x / jnp.where(jnp.isnan(x), x, divisor)


def product(x: Array, factor: Any) -> Array:
    """XLA would fuse this with an addition that follows, and round only once."""
    return jnp.where(jnp.isnan(x), x, x * factor)
