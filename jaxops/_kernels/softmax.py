"""The softmax and its logarithm. Their gradients need only the result, and each takes one pass on CPU."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxops._kernels.row_fusion import row_fused, row_fused_linear


@functools.partial(jax.custom_jvp, nondiff_argnums=(1, 2))
def softmax(x: Array, axis: int, may_be_hidden: bool = False) -> Array:
    """`axis` counts from the end. With `may_be_hidden`, a row of `-inf` gives zeros."""

    def shares(x: Array) -> Array:
        top = _top(x, axis)
        powers = jnp.exp(x - (jnp.maximum(top, jnp.finfo(x.dtype).min) if may_be_hidden else top))
        total = powers.sum(axis, keepdims=True)
        return powers * (1 / (total + jnp.finfo(x.dtype).tiny if may_be_hidden else total))

    return row_fused(shares, axis, x)


@softmax.defjvp
def _softmax_jvp(axis: int, may_be_hidden: bool, primals: Any, tangents: Any) -> tuple[Array, Array]:
    def symmetric(change: Array, out: Array) -> Array:
        return out * (change - (change * out).sum(axis, keepdims=True))

    out = softmax(*primals, axis, may_be_hidden)
    return out, row_fused_linear(symmetric, symmetric, axis, *tangents, out)


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def log_softmax(x: Array, axis: int) -> Array:
    """`axis` counts from the end."""

    def logarithms(x: Array) -> Array:
        lower = x - _top(x, axis)
        return lower - jnp.log(jnp.exp(lower).sum(axis, keepdims=True))

    return row_fused(logarithms, axis, x)


@log_softmax.defjvp
def _log_softmax_jvp(axis: int, primals: Any, tangents: Any) -> tuple[Array, Array]:
    def forward(change: Array, out: Array) -> Array:
        return change - (change * jnp.exp(out)).sum(axis, keepdims=True)

    def backward(change: Array, out: Array) -> Array:
        return change - jnp.exp(out) * change.sum(axis, keepdims=True)

    out = log_softmax(*primals, axis)
    return out, row_fused_linear(forward, backward, axis, *tangents, out)


def _top(x: Array, axis: int) -> Array:
    return lax.expand_dims(lax.reduce_max(x, (axis % x.ndim,)), (axis,))
