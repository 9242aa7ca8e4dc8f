"""Checks of random keys and of counts."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxops._base import checks
from jaxops._base.checks import describe, type_error, value_error
from jaxops.errors import ArgumentError


def required_key(name: str, key: Any, argument: str = "key") -> Array:
    if key is None or isinstance(key, int):
        raise type_error(name, argument, "be a jax.random key, as this call is random", describe(key))
    return key


def key_of(seed: Array | None) -> Array | None:
    """A `Seed` input is Paddle's integer, or a JAX key of either kind."""
    if seed is None or jnp.issubdtype(seed.dtype, jax.dtypes.prng_key) or seed.shape == (2,):
        return seed
    return jax.random.key(seed.reshape(()))


def required_seed(op: str, seed: Array | None, fixed: int = 0) -> Array:
    """The key in a `Seed` input. As in Paddle, a `seed` attribute other than 0 gives the same numbers at each call."""
    if (key := jax.random.key(fixed) if fixed else key_of(seed)) is None:
        text = f"{op}: missing input 'Seed', an integer or a jax.random key, as this call is random"
        raise ArgumentError(text)
    return key


def counts_of(op: str, name: str, value: Any) -> Array:
    counts = checks.array(op, name, value)
    counts = checks.of_rank(op, name, counts, 1) if counts.ndim else counts[None]
    if not jnp.issubdtype(counts.dtype, jnp.integer):
        raise type_error(op, name, "hold integers", counts.dtype)
    return counts


def of_rank_at_least(op: str, x: Any, least: int) -> Array:
    array = checks.array(op, "x", x)
    if array.ndim < least:
        raise value_error(op, "x", f"have a rank of at least {least}", f"shape {array.shape}")
    return array
