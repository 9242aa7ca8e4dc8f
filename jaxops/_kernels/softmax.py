"""The softmax and its logarithm. Their gradients need only the result, and each takes one pass on CPU."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxops._kernels.row_fusion import row_fused, row_fused_linear


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def softmax(x: Array, axis: int) -> Array:
    """`axis` counts from the end."""

    def shares(x: Array) -> Array:
        powers = jnp.exp(_below_top(x, axis))
        return powers * (1 / powers.sum(axis, keepdims=True))

    return row_fused(shares, x)


@softmax.defjvp
def _softmax_jvp(axis: int, primals: Any, tangents: Any) -> tuple[Array, Array]:
    out = softmax(*primals, axis)
    return out, softmax_tangent(*tangents, out, axis)


def softmax_tangent(change: Array, out: Array, axis: int) -> Array:
    def symmetric(change: Array, out: Array) -> Array:
        return out * (change - (change * out).sum(axis, keepdims=True))

    return row_fused_linear(symmetric, symmetric, change, out)


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def log_softmax(x: Array, axis: int) -> Array:
    """`axis` counts from the end."""

    def logarithms(x: Array) -> Array:
        lower = _below_top(x, axis)
        return lower - jnp.log(jnp.exp(lower).sum(axis, keepdims=True))

    return row_fused(logarithms, x)


@log_softmax.defjvp
def _log_softmax_jvp(axis: int, primals: Any, tangents: Any) -> tuple[Array, Array]:
    def forward(change: Array, out: Array) -> Array:
        return change - (change * jnp.exp(out)).sum(axis, keepdims=True)

    def backward(change: Array, out: Array) -> Array:
        return change - jnp.exp(out) * change.sum(axis, keepdims=True)

    out = log_softmax(*primals, axis)
    return out, row_fused_linear(forward, backward, *tangents, out)


def _below_top(x: Array, axis: int) -> Array:
    return x - (x.max(axis, keepdims=True) if x.shape[axis] != 0 else 0)
