"""Reductions and scans along axes."""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._base import checks

# From jaxlib 0.10.2, XLA's CPU compiler can give a wrong sum when it fuses a broadcast product into it
# (compare github.com/jax-ml/jax/issues/39103 and 39257). 0.12.2 does not.
_FUSED_SUMS_GO_WRONG = (0, 10, 2) <= jax.__version_info__ < (0, 12)


def unfused(x: Array) -> Array:
    """`x`, behind a selection that changes no value and that the faulty fusion does not reach through."""
    if not (_FUSED_SUMS_GO_WRONG and jnp.issubdtype(x.dtype, jnp.floating)):
        return x
    return jnp.where(jnp.isnan(x), -x, x)


def reduce(
    op: str, reduction: Callable[..., Array], x: Array, axes: Sequence[int], keep: bool, everything: bool
) -> Array:
    """No axes means all of them."""
    chosen = checks.axes(op, "dim", () if everything else axes, max(x.ndim, 1))
    return reduction(unfused(x), axis=chosen if chosen and x.ndim else None, keepdims=keep)


def total(x: Array, axis: tuple[int, ...] | None, keepdims: bool) -> Array:
    """Booleans and integers add up in int64."""
    return jnp.sum(x, axis, None if jnp.issubdtype(x.dtype, jnp.inexact) else int, keepdims=keepdims)


def _along(op: str, x: Array, axis: int, flatten: bool) -> tuple[Array, int]:
    return (x.ravel(), 0) if flatten or not x.ndim else (x, checks.axis(op, "axis", axis, x.ndim))


def cumsum(x: Array, axis: int, flatten: bool, exclusive: bool, reverse: bool) -> Array:
    values, axis = _along("cumsum", x, axis, flatten)
    if exclusive:
        shift = (-1, 1, 0) if reverse else (1, -1, 0)
        values = lax.pad(
            values, jnp.zeros((), x.dtype), [shift if a == axis else (0, 0, 0) for a in range(values.ndim)]
        )
    sums = lax.cumsum(values, axis, reverse)
    return sums if flatten else sums.reshape(x.shape)


def position(
    op: str, find: Callable[..., Array], x: Array, axis: int, keepdims: bool, flatten: bool, dtype: np.dtype
) -> Array:
    """argmax or argmin."""
    chosen = None if flatten or not x.ndim else checks.axis(op, "axis", axis, x.ndim)
    return find(x, chosen, keepdims=keepdims).astype(dtype)


def argsort(x: Array, axis: int, descending: bool) -> tuple[Array, Array]:
    values, axis = _along("argsort", x, axis, False)
    order = jnp.argsort(values, axis, descending=descending).astype(int)
    return jnp.take_along_axis(values, order, axis).reshape(x.shape), order.reshape(x.shape)


def softmax(op: str, function: Callable[..., Array], x: Array, axis: int) -> Array:
    values, axis = _along(op, checks.floating(op, "X", x), axis, False)
    return function(values, axis).reshape(x.shape)


def p_norm(x: Array, porder: float, axis: int, keepdim: bool, asvector: bool) -> Array:
    axes = None if asvector or not x.ndim else (checks.axis("p_norm", "axis", axis, x.ndim),)
    magnitudes = jnp.where(x == 0, 0, jnp.abs(x))
    if porder == 0:
        return (x != 0).sum(axes, x.dtype, keepdims=keepdim)
    if np.isinf(porder):
        return (jnp.max if porder > 0 else jnp.min)(magnitudes, axes, keepdims=keepdim)
    powers = unfused(magnitudes**porder).sum(axes, keepdims=keepdim)
    # The norm of zeros has gradient 0 in Paddle, and the root alone would give NaN.
    return jnp.where(powers == 0, 0, jnp.where(powers == 0, 1, powers) ** (1 / porder))


def frobenius(x: Array, axis: tuple[int, ...] | None, keepdims: bool) -> Array:
    return jnp.sqrt(jnp.square(x).sum(axis, keepdims=keepdims))
