"""as_complex and as_real, each the other's grad op.

That holds in Paddle's convention. JAX's complex cotangents are the conjugates of Paddle's, so each rule
below conjugates on its complex side.
"""

from __future__ import annotations

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxops._base import checks, declare
from jaxops._base.checks import type_error, value_error
from jaxops._base.declare import In, has_traits
from jaxops._base.sharding import sharded_as
from jaxops._base.sizes import require_equal
from jaxops._base.traits import Rows, ShardsItself, Views
from jaxops._kernels.grad_op import with_grad_op
from jaxops._kernels.stacking import join, separate


@has_traits(ShardsItself())
@declare.op("as_complex", grad="as_real", traits=[Views(), Rows(when=lambda attrs, ranks: ranks["X"] > 1)])
def as_complex(x: ArrayLike) -> Array:
    """Read pairs along the last axis as real and imaginary parts, keeping every bit.

    Args:
        x: A float32 or float64 array of shape `(..., 2)`. The result is complex64 or complex128.

    >>> jaxops.as_complex(jnp.array([[1.0, 2.0], [3.0, jnp.inf]])).tolist()
    [(1+2j), (3+infj)]
    """
    op = "as_complex"
    x = checks.array(op, "x", x)
    if x.dtype not in (jnp.float32, jnp.float64):
        raise type_error(op, "x", "be float32 or float64", x.dtype)
    if x.ndim == 0:
        raise value_error(op, "x", "have at least 1 dimension", "shape ()")
    require_equal(op, "x", "have a last dimension of 2", f"shape {x.shape}", x.shape[-1], 2)
    return _as_complex(x)


@has_traits(ShardsItself())
@declare.op("as_real", slots={"x": In(dtype="complex64")}, grad="as_complex", traits=[Views()])
def as_real(x: ArrayLike) -> Array:
    """Append an axis that holds the real and imaginary parts, keeping every bit.

    Args:
        x: A complex array. The result has shape `(*x.shape, 2)`.

    >>> jaxops.as_real(jnp.array([1 + 2j, 3 - 4j])).tolist()
    [[1.0, 2.0], [3.0, -4.0]]
    """
    x = checks.array("as_real", "x", x)
    if not jnp.issubdtype(x.dtype, jnp.complexfloating):
        raise type_error("as_real", "x", "be complex64 or complex128", x.dtype)
    return _as_real(x)


@jax.jit
def _as_complex(x: Array) -> Array:
    def differentiable(x: Array) -> Array:
        return with_grad_op(_to_complex, lambda g: _to_real(jnp.conj(g)), x)

    return sharded_as(differentiable, x, lambda spec: spec[:-1])


@jax.jit
def _as_real(x: Array) -> Array:
    def differentiable(x: Array) -> Array:
        return with_grad_op(_to_real, lambda g: jnp.conj(_to_complex(g)), x)

    return sharded_as(differentiable, x, lambda spec: (*spec, ()))


@jax.named_scope("as_complex")
def _to_complex(x: Array) -> Array:
    return lax.complex(*separate(x, x.ndim - 1))


@jax.named_scope("as_real")
def _to_real(x: Array) -> Array:
    return join([lax.real(x), lax.imag(x)], x.ndim)
