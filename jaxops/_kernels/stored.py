"""Tells XLA's CPU compiler where a fused loop should end."""

import jax
import jax.numpy as jnp
from jax import Array, lax

_DROPS_BARRIERS_BEFORE_FUSING = jax.__version_info__ < (0, 12)


def stored(x: Array) -> Array:
    """`x`, computed once into memory. XLA would otherwise compute it anew for each shifted view that reads it."""
    if _DROPS_BARRIERS_BEFORE_FUSING:
        # XLA never repeats a division. The barrier hides the ones from its simplifier, and LLVM then removes it.
        return x / lax.optimization_barrier(jnp.ones_like(x))
    return lax.optimization_barrier(x)
