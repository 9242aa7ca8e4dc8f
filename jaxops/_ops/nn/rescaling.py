"""Layers that divide by a magnitude, without centring, and the distances built on them."""

from __future__ import annotations

import functools
import math
from typing import Any, Literal

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxops._base import checks, numbers
from jaxops._base.checks import Ints, message
from jaxops._base.declare import has_traits, op
from jaxops._base.dtypes import widened
from jaxops._base.numbers import Real
from jaxops._base.precision import gradient_in_float32, product_precision
from jaxops._base.sharding import varying_like
from jaxops._base.sizes import broadcast_shapes, require_equal, require_shape
from jaxops._base.traits import FullPrecision, Image, RunsOps
from jaxops._base.windows import channel_axis, format_of, per_channel
from jaxops._ops.math.norms import vector_norm
from jaxops._ops.nn import sliding


def _at_least(x: Array, floor: Real) -> Array:
    return jnp.where(x < floor, floor, x)


def _broadcast(name: str, **operands: Any) -> tuple[Any, ...]:
    """The result's dtype, then the arrays in at least float32."""
    arrays = [checks.floating(name, *operand) for operand in operands.items()]
    shape = broadcast_shapes(name, " and ".join(operands), *(x.shape for x in arrays))
    return jnp.result_type(*arrays), *(jnp.broadcast_to(widened(x), shape) for x in arrays)


@has_traits(RunsOps("p_norm"))
def normalize(x: ArrayLike, p: Real = 2, axis: int = 1, epsilon: Real = 1e-12) -> Array:
    """`x` divided by its `p`-norm along `axis`, or by `epsilon` where that is larger.

    >>> jaxops.nn.normalize(jnp.array([[1.0, 3.0]]), p=1).tolist()
    [[0.25, 0.75]]
    """
    name = "normalize"
    x = checks.floating(name, "x", x)
    wide = widened(x)
    norm = vector_norm(wide, numbers.real(name, "p", p), checks.axis(name, "axis", axis, max(x.ndim, 1)), True)
    return (wide / _at_least(norm, numbers.real(name, "epsilon", epsilon))).astype(x.dtype)


@has_traits(FullPrecision())
def cosine_similarity(x1: ArrayLike, x2: ArrayLike, axis: int = 1, eps: Real = 1e-8) -> Array:
    """The dot product along `axis`, divided by the product of the norms, or by `eps` where that is larger."""
    name = "cosine_similarity"
    dtype, x1, x2 = _broadcast(name, x1=x1, x2=x2)
    axis, floor = checks.axis(name, "axis", axis, x1.ndim), numbers.real(name, "eps", eps) ** 2
    product, first, second = ((a * b).sum(axis) for a, b in ((x1, x2), (x1, x1), (x2, x2)))
    return (product * lax.rsqrt(_at_least(first * second, floor))).astype(dtype)


@has_traits(RunsOps("p_norm"))
def pairwise_distance(x: ArrayLike, y: ArrayLike, p: Real = 2.0, epsilon: Real = 1e-6, keepdim: bool = False) -> Array:
    """The `p`-norm of `x - y + epsilon` along the last axis."""
    name = "pairwise_distance"
    dtype, x, y = _broadcast(name, x=x, y=y)
    difference = jnp.atleast_1d(x - y) + numbers.real(name, "epsilon", epsilon)
    return vector_norm(difference, numbers.real(name, "p", p), -1, checks.flag(name, "keepdim", keepdim)).astype(dtype)


@has_traits(FullPrecision())
def rms_norm(
    input: ArrayLike, normalized_shape: Ints, weight: ArrayLike | None = None, eps: Real = 1e-5
) -> tuple[Array, Array]:
    """Divide by the root mean square over the last axes, which have `normalized_shape`, and multiply by `weight`.

    As in Paddle, it returns the result and the inverse of that root, which has no gradient.
    """
    name = "rms_norm"
    x, shape = (
        checks.floating(name, "input", input),
        checks.integers(name, "normalized_shape", normalized_shape, symbolic=True),
    )
    require_shape(name, "normalized_shape", f"be the last sizes of {x.shape}", shape, x.shape[-len(shape) :])
    axes, wide = tuple(range(-len(shape), 0)), widened(x)
    inverse = lax.rsqrt(jnp.square(wide).mean(axes, keepdims=True) + numbers.real(name, "eps", eps))
    out = wide * inverse
    if weight is not None:
        weight = checks.floating(name, "weight", weight)
        require_shape(name, "weight", f"have shape {shape}", weight.shape, shape)
        out = out * lax.broadcast_to_rank(weight, x.ndim)
    return out.astype(x.dtype), lax.stop_gradient(inverse).squeeze(axes)


def _local_energy(name: str, x: Array, size: int, data_format: str) -> Array:
    """The sum of squares over `size` neighbouring channels."""
    axis = channel_axis(name, x, data_format)
    return sliding.sums(jnp.square(widened(x)), [sliding.Window(axis, size, 1, size // 2, x.shape[axis])])


@has_traits(RunsOps("lrn"))
def local_response_norm(
    x: ArrayLike, size: int, alpha: Real = 1e-4, beta: Real = 0.75, k: Real = 1.0, data_format: str = "NCHW"
) -> Array:
    """`x / (k + alpha * m) ** beta`, where `m` is the mean square over `size` neighbouring channels."""
    name = "local_response_norm"
    x, size = checks.floating(name, "x", x), checks.at_least(name, "size", size, 1)
    alpha, beta, k = (numbers.real(name, *item) for item in (("alpha", alpha), ("beta", beta), ("k", k)))
    return (x * (k + alpha / size * _local_energy(name, x, size, data_format)) ** -beta).astype(x.dtype)


@op("lrn", outputs="Out MidOut", pir=None, traits=[Image(outputs=2), FullPrecision()])
def _lrn_op(
    x: Array,
    n: int = 5,
    k: float = 2.0,
    alpha: float = 1e-4,
    beta: float = 0.75,
    data_format: Literal["AnyLayout", "NCHW", "NHWC"] = "AnyLayout",
) -> tuple[Array, Array]:
    """It takes the sum of the squares, where `local_response_norm` takes their mean."""
    x = checks.floating("lrn", "X", x, 4)
    if n < 1 or n % 2 == 0:
        raise ValueError(message("lrn", "n", "be positive and odd", n))
    divisor = k + alpha * _local_energy("lrn", x, n, format_of(data_format, 2))
    return (x * divisor**-beta).astype(x.dtype), lax.stop_gradient(divisor).astype(x.dtype)


@op("affine_channel", traits=[Image("data_layout", when=lambda attrs, ranks: attrs["data_layout"] != "AnyLayout")])
def _affine_channel_op(
    x: Array, scale: Array, bias: Array, data_layout: Literal["AnyLayout", "NCHW", "NHWC"] = "AnyLayout"
) -> Array:
    """Unlike other ops, it reads "AnyLayout" as channels last."""
    name = "affine_channel"
    axis = channel_axis(name, x, "NCHW" if data_layout == "NCHW" else "NHWC")
    scale, bias = per_channel(name, "Scale", scale, x, axis), per_channel(name, "Bias", bias, x, axis)
    return gradient_in_float32(lambda x, scale, bias: x * scale + bias)(x, scale, bias)


@op("spectral_norm")
def _spectral_norm_op(
    weight: Array, u: Array, v: Array, dim: int = 0, power_iters: int = 1, eps: float = 1e-12
) -> Array:
    """The weight divided by its largest singular value, as power iteration from `u` and `v` estimates it."""
    name = "spectral_norm"
    wide = widened(checks.floating(name, "Weight", weight))
    product = functools.partial(jnp.matmul, precision=product_precision(wide))
    moved = jnp.moveaxis(wide, checks.axis(name, "dim", dim, weight.ndim), 0)
    matrix = moved.reshape(moved.shape[0], math.prod(moved.shape[1:]))
    for slot, vector, size in (("U", u, matrix.shape[0]), ("V", v, matrix.shape[1])):
        require_equal(name, slot, f"have {size} entries", f"shape {vector.shape}", vector.size, size)

    def unit(vector: Array) -> Array:
        return vector / (jnp.linalg.norm(vector) + eps)

    def step(_: Any, vectors: tuple[Array, Array]) -> tuple[Array, Array]:
        right = unit(product(vectors[0], fixed))
        return unit(product(fixed, right)), right

    fixed, *start = lax.stop_gradient((matrix, u.ravel().astype(matrix.dtype), v.ravel().astype(matrix.dtype)))
    left, right = lax.fori_loop(
        0, checks.at_least(name, "power_iters", power_iters, 0), step, varying_like(tuple(start), fixed, start)
    )
    return (wide / product(product(left, matrix), right)).astype(weight.dtype)
