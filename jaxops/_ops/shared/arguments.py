"""Checks of random keys and of counts."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxops._base import checks
from jaxops._base.checks import describe, message


def required_key(name: str, key: Any, argument: str = "key") -> Array:
    if key is None or isinstance(key, int):
        raise TypeError(message(name, argument, "be a jax.random key, as this call is random", describe(key)))
    return key


def counts_of(op: str, name: str, value: Any) -> Array:
    counts = checks.array(op, name, value)
    counts = checks.of_rank(op, name, counts, 1) if counts.ndim else counts[None]
    if not jnp.issubdtype(counts.dtype, jnp.integer):
        raise TypeError(message(op, name, "hold integers", counts.dtype))
    return counts
