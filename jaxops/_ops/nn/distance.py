"""The distance and the similarity of pairs of vectors."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxops._base import checks, numbers
from jaxops._base.declare import has_traits
from jaxops._base.dtypes import widened
from jaxops._base.numbers import Real
from jaxops._base.sizes import broadcast_shapes
from jaxops._base.traits import FullPrecision, RunsOps
from jaxops._ops.linalg.norms import vector_norm
from jaxops._ops.nn.norm import floored_norm


def _broadcast(name: str, **operands: Any) -> tuple[Any, ...]:
    """The result's dtype, then the arrays in at least float32."""
    arrays = [checks.floating(name, *operand) for operand in operands.items()]
    shape = broadcast_shapes(name, " and ".join(operands), *(x.shape for x in arrays))
    return jnp.result_type(*arrays), *(jnp.broadcast_to(widened(x), shape) for x in arrays)


@has_traits(FullPrecision())
def cosine_similarity(x1: ArrayLike, x2: ArrayLike, axis: int = 1, eps: Real = 1e-8) -> Array:
    """The dot product along `axis`, divided by the product of the norms, or by `eps` where that is larger."""
    name = "cosine_similarity"
    dtype, x1, x2 = _broadcast(name, x1=x1, x2=x2)
    axis, floor = checks.axis(name, "axis", axis, x1.ndim), numbers.real(name, "eps", eps) ** 2
    product, first, second = ((a * b).sum(axis) for a, b in ((x1, x2), (x1, x1), (x2, x2)))
    return (product * lax.rsqrt(floored_norm(first * second, floor))).astype(dtype)


@has_traits(RunsOps("p_norm"))
def pairwise_distance(x: ArrayLike, y: ArrayLike, p: Real = 2.0, epsilon: Real = 1e-6, keepdim: bool = False) -> Array:
    """The `p`-norm of `x - y + epsilon` along the last axis."""
    name = "pairwise_distance"
    dtype, x, y = _broadcast(name, x=x, y=y)
    difference = jnp.atleast_1d(x - y) + numbers.real(name, "epsilon", epsilon)
    return vector_norm(difference, numbers.real(name, "p", p), -1, checks.flag(name, "keepdim", keepdim)).astype(dtype)
