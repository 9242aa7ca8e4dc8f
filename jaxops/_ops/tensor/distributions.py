"""Draws from the less common distributions. Each takes a JAX `key`, as `random.py`'s do."""

from __future__ import annotations

from typing import Annotated

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxops._base import checks
from jaxops._base.checks import Ints
from jaxops._base.declare import In, Pir, Seed, op
from jaxops._base.dtypes import wide_dtype
from jaxops._base.sharding import varying_like
from jaxops._base.sizes import broadcast_shapes, require_at_least
from jaxops._base.traits import Draws
from jaxops._ops.shared.arguments import required_key, required_seed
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
    if any(jax.typeof(x).manual_axis_type.varying for x in (required_key(op, key), trials, prob)):
        rule = "not vary over a mesh, which JAX's sampler cannot follow; give shard_map `check_vma=False`"
        raise TypeError(checks.message(op, "count, prob and key", rule, "one that does"))
    return jax.random.binomial(key, trials, jnp.clip(prob, 0, 1), dtype=dtype).astype(int)


@op("binomial", outputs="out", pir=Pir(operands="count prob"), traits=[Draws()])
def _binomial_op(
    count: Annotated[Array, In("count")], prob: Annotated[Array, In("prob")], key: Seed | None = None
) -> Array:
    return binomial(count, prob, key=required_seed("binomial", key))


def standard_gamma(x: ArrayLike, *, key: Array) -> Array:
    """Gamma draws of scale 1, with the concentrations in `x`. As in Paddle, they are never 0, and have no gradient.

    >>> jaxops.standard_gamma(jnp.ones((2, 3)), key=jax.random.key(0)).shape
    (2, 3)
    """
    op = "standard_gamma"
    x = lax.stop_gradient(checks.floating(op, "x", x))
    dtype = wide_dtype(x.dtype)
    draws = jax.random.gamma(varying_like(required_key(op, key), x), jnp.where(x <= 0, 1, x).astype(dtype), dtype=dtype)
    return jnp.maximum(jnp.where(x <= 0, 0, draws).astype(x.dtype), jnp.finfo(x.dtype).tiny)


@op("standard_gamma", outputs="out", pir=Pir(operands="x"), traits=[Draws()])
def _standard_gamma_op(x: Annotated[Array, In("x")], key: Seed | None = None) -> Array:
    return standard_gamma(x, key=required_seed("standard_gamma", key))


@op("dirichlet", pir=Pir(operands="alpha"), traits=[Draws()])
def _dirichlet(alpha: Array, key: Seed | None = None) -> Array:
    """With the concentrations along the last axis. As in Paddle, it has no gradient."""
    op = "dirichlet"
    alpha = lax.stop_gradient(checks.floating(op, "Alpha", alpha))
    require_at_least(op, "Alpha", "have an axis of categories", f"shape {alpha.shape}", alpha.ndim, 1)
    return jax.random.dirichlet(
        varying_like(required_seed(op, key), alpha), alpha, dtype=wide_dtype(alpha.dtype)
    ).astype(alpha.dtype)


@op("exponential", pir=Pir(operands="x", renamed={"lam": "lambda"}), traits=[Draws()])
def _exponential(x: Array, key: Seed | None = None, lambda_: float = 1.0) -> Array:
    """In the shape and dtype of `x`, at the rate `lambda`."""
    op = "exponential"
    x = checks.floating(op, "X", x)
    if not lambda_ > 0:
        raise ValueError(checks.message(op, "lambda", "be positive", lambda_))
    return (jax.random.exponential(required_seed(op, key), x.shape, wide_dtype(x.dtype)) / lambda_).astype(x.dtype)


def log_normal(mean: ArrayLike = 1.0, std: ArrayLike = 2.0, shape: Ints | None = None, *, key: Array) -> Array:
    """The exponential of `normal(mean, std, shape)`.

    >>> jaxops.log_normal(0.0, 0.0, [2], key=jax.random.key(0)).tolist()
    [1.0, 1.0]
    """
    return jnp.exp(normal(mean, std, shape, key=required_key("log_normal", key)))
