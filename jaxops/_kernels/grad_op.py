"""Joins a linear op to its grad op, in a function that every JAX transformation accepts."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from jaxops._base.plain import is_plain


def with_grad_op(op: Callable[..., Any], grad_op: Callable[..., Any], x: Any, *indices: Any) -> Any:
    """`op(x, *indices)`, differentiated by `grad_op(cotangent, *indices)`.

    `x` is an array or a list of them. Only `indices`, integer arrays, are kept for the backward pass.

    A `custom_vjp` alone would forbid forward mode. The op is linear, so its tangent is the transpose of
    the `custom_vjp`'s pullback, and reverse mode transposes that back into the grad op.
    """
    if is_plain() or not jnp.issubdtype(jax.tree.leaves(x)[0].dtype, jnp.inexact):
        return op(x, *indices)

    def apply(x: Any, indices: Any) -> Any:
        return op(x, *indices)

    reverse = jax.custom_vjp(apply)
    reverse.defvjp(
        lambda x, indices: (apply(x, indices), indices),
        lambda indices, cotangent: (grad_op(cotangent, *indices), None),
    )

    def push_tangent(primals: Any, tangents: Any) -> tuple[Any, Any]:
        x, indices = primals
        out, pullback = jax.vjp(lambda x: reverse(x, indices), x)
        (tangent,) = jax.linear_transpose(pullback, out)((tangents[0],))
        return out, tangent

    forward = jax.custom_jvp(apply)
    forward.defjvp(push_tangent)
    return forward(x, indices)
