"""Elementwise activations. Each comparison is placed so that the gradient at a kink is Paddle's."""

from __future__ import annotations

import math
from typing import Any, Literal

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxops._base import checks, numbers
from jaxops._base.checks import value_error
from jaxops._base.compiled import compiled
from jaxops._base.declare import NO_EFFECT, Added, Before, Pir, op
from jaxops._base.numbers import Real
from jaxops._base.precision import gradient_in_float32, in_float32
from jaxops._base.schema import Checkpoint
from jaxops._base.sizes import require_shape
from jaxops._base.traits import Elementwise, FullPrecision, Image
from jaxops._base.windows import channel_axis, per_channel
from jaxops._kernels import elementary
from jaxops._ops.shared.tangents import with_tangent_of

_EACH = [Elementwise()]


def _inexact(name: str, x: Any) -> Array:
    """For the activations that Paddle computes on complex numbers too."""
    x = checks.array(name, "x", x)
    return x if jnp.iscomplexobj(x) else checks.floating(name, "x", x)


def _promoted(name: str, x: Any) -> Array:
    """For those that take integers, as float32."""
    x = checks.array(name, "x", x)
    return x if jnp.issubdtype(x.dtype, jnp.inexact) else x.astype(jnp.float32)


def _bounded(x: Array, low: Real, high: Real) -> Array:
    return jnp.where(x <= low, low, jnp.where(x >= high, high, x))


@op("relu", traits=_EACH)
def relu(x: ArrayLike) -> Array:
    """`max(x, 0)`, with gradient 0 at 0. NaN passes through.

    >>> jaxops.nn.relu(jnp.array([-1.0, 2.0])).tolist()
    [0.0, 2.0]
    """
    return jax.nn.relu(checks.array("relu", "x", x))


def relu6(x: ArrayLike) -> Array:
    """`x` held within [0, 6], with gradient 0 at both ends.

    >>> jaxops.nn.relu6(jnp.array([-1.0, 2.0, 7.0])).tolist()
    [0.0, 2.0, 6.0]
    """
    return _relu6_op(checks.floating("relu6", "x", x))


@op("relu6", traits=_EACH)
def _relu6_op(x: Array, threshold: float = 6.0) -> Array:
    return _bounded(x, 0, threshold)


@numbers.in_float32_if_traced
def hardtanh(x: ArrayLike, min: Real = -1.0, max: Real = 1.0) -> Array:
    """`x` held within [`min`, `max`], with gradient 0 at both ends."""
    name = "hardtanh"
    return _bounded(checks.floating(name, "x", x), numbers.real(name, "min", min), numbers.real(name, "max", max))


@op("brelu", pir=Pir("hardtanh"), traits=_EACH)
def _brelu_op(x: Array, t_min: float = 0.0, t_max: float = 24.0) -> Array:
    return hardtanh(x, t_min, t_max)


@numbers.in_float32_if_traced
def leaky_relu(x: ArrayLike, negative_slope: Real = 0.01) -> Array:
    """`x` where it is positive, and `negative_slope * x` elsewhere.

    >>> jaxops.nn.leaky_relu(jnp.array([-4.0, 4.0]), 0.25).tolist()
    [-1.0, 4.0]
    """
    name = "leaky_relu"
    return jax.nn.leaky_relu(checks.floating(name, "x", x), numbers.real(name, "negative_slope", negative_slope))


@op(
    "leaky_relu",
    pir=Pir(renamed={"negative_slope": "alpha"}),
    history=[Checkpoint("corrected the result for an alpha above 1")],
    traits=_EACH,
)
def _leaky_relu_op(x: Array, alpha: float = 0.02) -> Array:
    return leaky_relu(x, alpha)


def prelu(x: ArrayLike, weight: ArrayLike, data_format: str = "NCHW") -> Array:
    """`x` where it is positive and `weight * x` elsewhere, with one weight, or one for each channel.

    >>> jaxops.nn.prelu(jnp.array([[-2.0, -2.0, 3.0]]), jnp.array([0.5, 0.25, 0.1])).tolist()
    [[-1.0, -0.5, 3.0]]
    """
    name = "prelu"
    x, weight = checks.floating(name, "x", x), checks.floating(name, "weight", weight)
    if weight.ndim > 1:
        raise value_error(name, "weight", "be 0-d or 1-D", f"shape {weight.shape}")
    if weight.size == 1:
        return _leaky(x, weight.reshape(()))
    return _leaky(x, per_channel(name, "weight", weight, x, channel_axis(name, x, data_format)))


@op("prelu", traits=[Image(when=lambda attrs, ranks: attrs["mode"] != "element")])
def _prelu_op(
    x: Array, alpha: Array, data_format: str = "NCHW", mode: Literal["all", "channel", "element"] = "all"
) -> Array:
    if mode != "element":
        return prelu(x, alpha.reshape(() if mode == "all" else -1), data_format)
    rule = f"have one weight for each of {x.shape[1:]}"
    require_shape("prelu", "Alpha", rule, (alpha.size,), (math.prod(x.shape[1:]),))
    return _leaky(x, alpha.reshape(1, *x.shape[1:]))


@gradient_in_float32
def _leaky(x: Array, slope: Array) -> Array:
    return jnp.where(x > 0, x, x * slope)


@op("thresholded_relu", history=[Added("value")], traits=_EACH)
@numbers.in_float32_if_traced
def thresholded_relu(x: ArrayLike, threshold: Real = 1.0, value: Real = 0.0) -> Array:
    """`x` where it exceeds `threshold`, and `value` elsewhere."""
    name = "thresholded_relu"
    x = checks.floating(name, "x", x)
    return jnp.where(x > numbers.real(name, "threshold", threshold), x, numbers.real(name, "value", value))


@op("elu", traits=_EACH)
@numbers.in_float32_if_traced
def elu(x: ArrayLike, alpha: Real = 1.0) -> Array:
    """`x` where it is positive, and `alpha * (exp(x) - 1)` elsewhere.

    >>> jaxops.nn.elu(jnp.array([-jnp.inf, 3.0]), alpha=2.0).tolist()
    [-2.0, 3.0]
    """
    return jax.nn.elu(checks.floating("elu", "x", x), numbers.real("elu", "alpha", alpha))


@op("celu", traits=_EACH)
@numbers.in_float32_if_traced
def celu(x: ArrayLike, alpha: Real = 1.0) -> Array:
    """`x` where it is positive, and `alpha * (exp(x / alpha) - 1)` elsewhere."""
    x, alpha = checks.floating("celu", "x", x), numbers.not_zero("celu", "alpha", alpha)
    return jnp.where(x > 0, x, alpha * jnp.expm1(jnp.where(x > 0, 0, x) / alpha))


@op("selu", traits=_EACH)
@numbers.in_float32_if_traced
def selu(x: ArrayLike, scale: Real = 1.0507009873554805, alpha: Real = 1.6732632423543772) -> Array:
    """`scale * elu(x, alpha)`."""
    name = "selu"
    x, alpha = checks.floating(name, "x", x), numbers.real(name, "alpha", alpha)
    return numbers.real(name, "scale", scale) * jax.nn.elu(x, alpha)


@op("gelu", traits=_EACH)
def gelu(x: ArrayLike, approximate: bool | str = False) -> Array:
    """The Gaussian error linear unit. It is exact by default, where `jax.nn.gelu` approximates.

    >>> round(float(jaxops.nn.gelu(1.0)), 5), round(float(jaxops.nn.gelu(1.0, approximate=True)), 5)
    (0.84134, 0.84119)
    """
    x = checks.floating("gelu", "x", x)
    checks.choice("gelu", "approximate", approximate, (False, True, "none", "tanh"))
    return jax.nn.gelu(x) if approximate in (True, "tanh") else _gelu(x)


@compiled
@in_float32
def _gelu(x: Array) -> Array:
    """Paddle's formula. JAX's, with `erfc`, takes twice as long."""
    return x * (0.5 + 0.5 * lax.erf(x * math.sqrt(0.5)))


@op("sigmoid", traits=_EACH)
def sigmoid(x: ArrayLike) -> Array:
    """`1 / (1 + exp(-x))`.

    >>> jaxops.nn.sigmoid(jnp.array([0.0, jnp.inf])).tolist()
    [0.5, 1.0]
    """
    return jax.nn.sigmoid(_promoted("sigmoid", x))


@op("logsigmoid", traits=_EACH)
def log_sigmoid(x: ArrayLike) -> Array:
    """The logarithm of `sigmoid(x)`, without its underflow."""
    return -elementary.softplus(-_inexact("log_sigmoid", x))


@numbers.in_float32_if_traced
def hardsigmoid(x: ArrayLike, slope: Real = 0.1666667, offset: Real = 0.5) -> Array:
    """`slope * x + offset`, held within [0, 1].

    >>> jaxops.nn.hardsigmoid(jnp.array([-5.0, 1.0, 5.0]), slope=0.25).tolist()
    [0.0, 0.75, 1.0]
    """
    name = "hardsigmoid"
    x = checks.floating(name, "x", x)
    return _ramp(x, numbers.real(name, "slope", slope), numbers.real(name, "offset", offset))


@in_float32  # rounding the line would move its kinks
def _ramp(x: Array, slope: Real, offset: Real) -> Array:
    return _bounded(x * slope + offset, 0, 1)


@op("hard_sigmoid", pir=Pir("hardsigmoid"), traits=_EACH)
def _hard_sigmoid_op(x: Array, slope: float = 0.2, offset: float = 0.5) -> Array:
    return hardsigmoid(x, slope, offset)


def silu(x: ArrayLike, inplace: bool = False) -> Array:
    """`x * sigmoid(x)`. `inplace` changes nothing.

    >>> round(jaxops.nn.silu(jnp.array(1.0)).item(), 4)
    0.7311
    """
    checks.flag("silu", "inplace", inplace)
    return jax.nn.silu(_inexact("silu", x))


@op("silu", traits=_EACH)
def _silu_op(x: Array) -> Array:
    return silu(x)


def swish(x: ArrayLike) -> Array:
    """`x * sigmoid(x)`, as `silu`.

    >>> round(jaxops.nn.swish(jnp.array(1.0)).item(), 4)
    0.7311
    """
    return _swish_op(checks.floating("swish", "x", x))


@op("swish", traits=_EACH)
def _swish_op(x: Array, beta: float = 1.0) -> Array:
    return x * sigmoid(beta * x)


def hardswish(x: ArrayLike) -> Array:
    """`x * relu6(x + 3) / 6`.

    >>> jaxops.nn.hardswish(jnp.array([-4.0, 1.5, 4.0])).tolist()
    [-0.0, 1.125, 4.0]
    """
    return _hard_swish_op(_inexact("hardswish", x))


@op("hard_swish", pir=Pir("hardswish"), traits=_EACH)
def _hard_swish_op(x: Array, threshold: float = 6.0, scale: float = 6.0, offset: float = 3.0) -> Array:
    return in_float32(lambda x: x * _bounded(x + offset, 0, threshold) / scale)(x)


@op("softplus", history=[Added("beta", "threshold")], traits=[*_EACH, FullPrecision()])
@numbers.in_float32_if_traced
def softplus(x: ArrayLike, beta: Real = 1.0, threshold: Real = 20.0) -> Array:
    """`log(1 + exp(beta * x)) / beta`, or `x` itself where `beta * x` exceeds `threshold`.

    >>> round(jaxops.nn.softplus(jnp.array(0.0)).item(), 4)
    0.6931
    """
    name = "softplus"
    x, beta = _inexact(name, x), numbers.real(name, "beta", beta)
    linear = jnp.real(x) * beta > numbers.real(name, "threshold", threshold)
    return jnp.where(linear, x, elementary.softplus(x * beta) / beta)


def mish(x: ArrayLike) -> Array:
    """`x * tanh(softplus(x))`.

    >>> round(jaxops.nn.mish(jnp.array(1.0)).item(), 4)
    0.8651
    """
    return _mish_op(checks.floating("mish", "x", x))


@op("mish", pir=Pir(renamed={"lambda": "threshold"}), history=[NO_EFFECT], traits=_EACH)
def _mish_op(x: Array, threshold: float = 20.0) -> Array:
    return _mish(x, threshold=threshold)


@compiled
@in_float32
def _mish(x: Array, *, threshold: float) -> Array:
    """`tanh(log(1 + e))` is a quotient of polynomials in `e`. From 20 on it is 1, even in float64."""
    if threshold < 20:
        return x * jnp.tanh(softplus(x, 1, threshold))
    power = jnp.exp(jnp.minimum(x, 20))
    numerator = power * (power + 2)
    gate = numerator / (numerator + 2)
    slope = gate + 4 * jnp.minimum(x, 20) * (power / (numerator + 2)) * ((power + 1) / (numerator + 2))
    return with_tangent_of(x, x * gate, slope)


@op("softsign", traits=_EACH)
def softsign(x: ArrayLike) -> Array:
    """`x / (1 + abs(x))`."""
    x = _inexact("softsign", x)
    return x / (1 + jnp.abs(x)).astype(x.dtype)


@op("stanh", traits=_EACH)
@numbers.in_float32_if_traced
def stanh(x: ArrayLike, scale_a: Real = 0.67, scale_b: Real = 1.7159) -> Array:
    """`scale_b * tanh(scale_a * x)`."""
    name = "stanh"
    inner = numbers.real(name, "scale_a", scale_a) * _promoted(name, x)
    return numbers.real(name, "scale_b", scale_b) * jnp.tanh(inner)


@op("tanh_shrink", traits=[*_EACH, FullPrecision()])
def tanhshrink(x: ArrayLike) -> Array:
    """`x - tanh(x)`."""
    x = checks.floating("tanhshrink", "x", x)
    return x - jnp.tanh(x)


def hardshrink(x: ArrayLike, threshold: Real = 0.5) -> Array:
    """`x`, with 0 where its magnitude is below `threshold`."""
    return _hard_shrink_op(checks.floating("hardshrink", "x", x), numbers.real("hardshrink", "threshold", threshold))


@op(
    "hard_shrink",
    pir=Pir("hardshrink"),
    history=[Checkpoint("corrected the result for a negative threshold")],
    meanings=[Before((3, 1), {"zero_at_threshold": True})],
    traits=_EACH,
)
def _hard_shrink_op(x: Array, threshold: float = 0.5, zero_at_threshold: bool = False) -> Array:
    return jnp.where(jnp.abs(x) <= threshold if zero_at_threshold else jnp.abs(x) < threshold, 0, x)


@numbers.in_float32_if_traced
def softshrink(x: ArrayLike, threshold: Real = 0.5) -> Array:
    """`x` moved toward 0 by `threshold`, and no further than 0."""
    name = "softshrink"
    x, threshold = checks.floating(name, "x", x), numbers.not_negative(name, "threshold", threshold)
    return jnp.where(jnp.abs(x) <= threshold, 0, x - jnp.sign(x) * threshold)


@op("softshrink", pir=Pir(renamed={"threshold": "lambda"}), traits=_EACH)
def _softshrink_op(x: Array, lambda_: float = 0.5) -> Array:
    return softshrink(x, lambda_)
