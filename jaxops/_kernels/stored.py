"""Tells XLA's CPU compiler where a fused loop should end."""

import jax
import jax.numpy as jnp
from jax import Array, lax

_DROPS_BARRIERS_BEFORE_FUSING = jax.__version_info__ < (0, 12)
# From jaxlib 0.10.2, XLA's CPU compiler can give a wrong sum when it fuses a broadcast product into it
# (compare github.com/jax-ml/jax/issues/39103 and 39257). 0.12.2 does not.
_FUSED_SUMS_GO_WRONG = (0, 10, 2) <= jax.__version_info__ < (0, 12)


def stored(x: Array) -> Array:
    """`x`, computed once into memory. XLA would otherwise compute it anew for each shifted view that reads it."""
    if _DROPS_BARRIERS_BEFORE_FUSING:
        # XLA never repeats a division. The barrier hides the ones from its simplifier, and LLVM then removes it.
        return x / lax.optimization_barrier(jnp.ones_like(x))
    return lax.optimization_barrier(x)


def unfused(x: Array) -> Array:
    """`x`, behind a selection that changes no value and that the faulty fusion does not reach through."""
    if not (_FUSED_SUMS_GO_WRONG and jnp.issubdtype(x.dtype, jnp.floating)):
        return x
    return jnp.where(jnp.isnan(x), -x, x)
