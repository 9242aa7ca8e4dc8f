"""Activations. Each comparison is placed so that the gradient at a kink is Paddle's."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxops._base import checks
from jaxops._base.checks import message
from jaxops._base.sizes import require_shape
from jaxops._base.windows import channel_axis, per_channel


def gelu(x: ArrayLike, approximate: bool | str = False) -> Array:
    """The Gaussian error linear unit. It is exact by default, where `jax.nn.gelu` approximates.

    >>> round(float(gelu(1.0)), 5), round(float(gelu(1.0, approximate=True)), 5)
    (0.84134, 0.84119)
    """
    x = checks.floating("gelu", "x", x)
    checks.choice("gelu", "approximate", approximate, (False, True, "none", "tanh"))
    return jax.nn.gelu(x, approximate in (True, "tanh"))


def hardsigmoid(x: ArrayLike, slope: float = 0.1666667, offset: float = 0.5) -> Array:
    """`slope * x + offset`, held within [0, 1].

    >>> hardsigmoid(jnp.array([-5.0, 1.0, 5.0]), slope=0.25).tolist()
    [0.0, 0.75, 1.0]
    """
    op = "hardsigmoid"
    line = checks.floating(op, "x", x) * checks.number(op, "slope", slope) + checks.number(op, "offset", offset)
    return bounded(line, 0, 1)


def hardswish(x: ArrayLike) -> Array:
    """`x * relu6(x + 3) / 6`.

    >>> hardswish(jnp.array([-4.0, 1.5, 4.0])).tolist()
    [-0.0, 1.125, 4.0]
    """
    return general_hardswish(checks.floating("hardswish", "x", x), 6.0, 6.0, 3.0)


def general_hardswish(x: Array, threshold: float, scale: float, offset: float) -> Array:
    return x * bounded(x + offset, 0, threshold) / scale


def relu6(x: ArrayLike) -> Array:
    """`x` held within [0, 6], with gradient 0 at both ends.

    >>> relu6(jnp.array([-1.0, 2.0, 7.0])).tolist()
    [0.0, 2.0, 6.0]
    """
    return bounded(checks.floating("relu6", "x", x), 0, 6)


def bounded(x: Array, low: float, high: float) -> Array:
    return jnp.where(x <= low, low, jnp.where(x >= high, high, x))


def prelu(x: ArrayLike, weight: ArrayLike, data_format: str = "NCHW") -> Array:
    """`x` where it is positive and `weight * x` elsewhere, with one weight, or one for each channel.

    >>> prelu(jnp.array([[-2.0, -2.0, 3.0]]), jnp.array([0.5, 0.25, 0.1])).tolist()
    [[-1.0, -0.5, 3.0]]
    """
    op = "prelu"
    x, weight = checks.floating(op, "x", x), checks.floating(op, "weight", weight)
    if weight.ndim > 1:
        raise ValueError(message(op, "weight", "be 0-d or 1-D", f"shape {weight.shape}"))
    if weight.size == 1:
        return leaky(x, weight.reshape(()))
    return leaky(x, per_channel(op, "weight", weight, x, channel_axis(op, x, data_format)))


def prelu_by_mode(x: Array, alpha: Array, data_format: str, mode: str) -> Array:
    if mode != "element":
        return prelu(x, alpha.reshape(() if mode == "all" else -1), data_format)
    require_shape("prelu", "Alpha", f"have one weight for each of {x.shape[1:]}", (alpha.size,), (x[0].size,))
    return leaky(x, alpha.reshape(x.shape[1:]))


def leaky(x: Array, slope: Array | float) -> Array:
    return jnp.where(x > 0, x, x * slope)


def softplus(x: Array, beta: float, threshold: float) -> Array:
    return jnp.where(x * beta > threshold, x, jax.nn.softplus(x * beta) / beta)


def selu(x: Array, scale: float, alpha: float) -> Array:
    return scale * jax.nn.elu(x, alpha)


def softshrink(x: Array, threshold: float) -> Array:
    return jnp.where(jnp.abs(x) <= threshold, 0, x - jnp.sign(x) * threshold)
