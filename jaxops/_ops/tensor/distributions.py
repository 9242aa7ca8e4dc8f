"""Draws from the binomial, gamma and log-normal distributions. Each takes a JAX `key`, as `random.py`'s do."""

from __future__ import annotations

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxops._base import checks
from jaxops._base.checks import Ints
from jaxops._base.dtypes import wide_dtype
from jaxops._base.sizes import broadcast_shapes
from jaxops._ops.shared.arguments import required_key
from jaxops._ops.tensor.random import normal


def binomial(count: ArrayLike, prob: ArrayLike, *, key: Array) -> Array:
    """The number of successes in `count` trials of chance `prob`. As in Paddle, both are brought into range.

    >>> jaxops.binomial(jnp.array([5, 7]), jnp.array([0.0, 1.0]), key=jax.random.key(0)).tolist()
    [0, 7]
    """
    op = "binomial"
    count, prob = checks.array(op, "count", count), checks.floating(op, "prob", prob)
    shape, dtype = broadcast_shapes(op, "count and prob", count.shape, prob.shape), wide_dtype(prob.dtype)
    count, prob = (jnp.broadcast_to(lax.stop_gradient(x).astype(dtype), shape) for x in (count, prob))
    trials = jnp.maximum(jnp.floor(count), 0)
    return jax.random.binomial(required_key(op, key), trials, jnp.clip(prob, 0, 1), dtype=dtype).astype(int)


def standard_gamma(x: ArrayLike, *, key: Array) -> Array:
    """Gamma draws of scale 1, with the concentrations in `x`. As in Paddle, they are never 0, and have no gradient.

    >>> jaxops.standard_gamma(jnp.ones((2, 3)), key=jax.random.key(0)).shape
    (2, 3)
    """
    op = "standard_gamma"
    x = lax.stop_gradient(checks.floating(op, "x", x))
    dtype = wide_dtype(x.dtype)
    draws = jax.random.gamma(required_key(op, key), jnp.where(x <= 0, 1, x).astype(dtype), dtype=dtype)
    return jnp.maximum(jnp.where(x <= 0, 0, draws).astype(x.dtype), jnp.finfo(x.dtype).tiny)


def log_normal(mean: ArrayLike = 1.0, std: ArrayLike = 2.0, shape: Ints | None = None, *, key: Array) -> Array:
    """The exponential of `normal(mean, std, shape)`.

    >>> jaxops.log_normal(0.0, 0.0, [2], key=jax.random.key(0)).tolist()
    [1.0, 1.0]
    """
    return jnp.exp(normal(mean, std, shape, key=required_key("log_normal", key)))
