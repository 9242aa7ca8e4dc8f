"""The gamma function's logarithm and its derivatives, with C's values at the poles, where XLA has NaN."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._base.dtypes import widened
from jaxops._kernels import elementary


@jax.custom_jvp
def log_gamma(x: Array) -> Array:
    return jnp.where((x == 1) | (x == 2), 0, elementary.lgamma(x))


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def psi(n: int, x: Array) -> Array:
    """Derivative `n + 1` of `log_gamma`."""
    if not n:
        return jnp.where(x == 0, jnp.divide(-1, x), elementary.digamma(jnp.where(x == 0, 1, x)))
    return elementary.polygamma(n, _by_zeta)(x)


def _by_zeta(n: int, x: Array) -> Array:
    wide, sign = widened(x), (-1) ** (n + 1)

    def series(at: Array) -> Array:
        return lax.polygamma(jnp.full_like(at, n), at)

    # XLA's series diverges below about -9. The terms from `x` on are those of all integer steps, less those below it.
    reflected = series(wide - jnp.floor(wide)) + sign * series(jnp.ceil(wide) - wide) - sign * series(1 - wide)
    negative = jnp.where(wide == jnp.floor(wide), sign * np.inf, reflected)
    positive = jnp.where(wide == np.inf, np.nan, series(wide))  # as Paddle; JAX 0.12 gives the limit, 0
    return jnp.where(wide <= 0, negative, positive).astype(x.dtype)


@psi.defjvp
def _psi_jvp(n: int, primals: Any, tangents: Any) -> tuple[Array, Array]:
    return psi(n, *primals), tangents[0] * psi(n + 1, *primals)


log_gamma.defjvps(lambda tangent, out, x: tangent * psi(0, x))
