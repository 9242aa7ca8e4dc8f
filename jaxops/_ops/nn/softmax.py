"""Activations that work along an axis."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Annotated, Any

import jax
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike, DTypeLike

from jaxops._base import checks, dtypes, numbers
from jaxops._base.declare import In, Pir, Seed, has_traits, op
from jaxops._base.dtypes import wide_dtype
from jaxops._base.numbers import Real
from jaxops._base.precision import in_float32
from jaxops._base.sizes import divided, require_shape
from jaxops._base.traits import AlongAxis, Draws, FullPrecision, Ignores, OnHost, ReadsNoFloats
from jaxops._kernels import softmax as kernels
from jaxops._kernels.threefry import fast_key
from jaxops._ops.nn.pooling import window_reductions
from jaxops._ops.shared.arguments import required_key, required_seed


def _along(name: str, x: Any, axis: int, dtype: Any) -> tuple[Array, int | None]:
    x = checks.array(name, "x", x)
    x = checks.floating(name, "x", x.astype(dtypes.from_argument(name, dtype, x.dtype)))
    axis = checks.axis(name, "axis", axis, max(x.ndim, 1))
    return x, axis if x.ndim else None


@functools.partial(jax.jit, static_argnums=(0, 2))
@in_float32
def _shares(kernel: Callable[[Array, int], Array], x: Array, axis: int | None) -> Array:
    return kernel(x[None], -1)[0] if axis is None else kernel(x, axis - x.ndim)


def softmax(x: ArrayLike, axis: int = -1, dtype: DTypeLike | None = None) -> Array:
    """`exp(x)`, scaled to sum to 1 along `axis`. `x` is first cast to `dtype`, if one is given.

    >>> jaxops.nn.softmax(jnp.array([[3.0, 3.0], [0.0, -jnp.inf]])).tolist()
    [[0.5, 0.5], [1.0, 0.0]]
    """
    return _shares(kernels.softmax, *_along("softmax", x, axis, dtype))


def _softmax_on_host(x: np.ndarray, axis: int) -> np.ndarray | None:
    """Padding cannot hide a count of boxes that the shares are taken over."""
    powers = np.exp(x - x.max(axis, keepdims=True, initial=-np.inf))
    return powers / powers.sum(axis, keepdims=True) if x.dtype in (np.float32, np.float64) else None


@op(
    "softmax",
    ignored=["data_format"],
    traits=[AlongAxis(), OnHost(_softmax_on_host), FullPrecision(), Ignores(-np.inf, keeps_axis=True, is_ordered=True)],
)
def _softmax_op(x: Array, axis: int = -1) -> Array:
    return softmax(x, axis)


def log_softmax(x: ArrayLike, axis: int = -1, dtype: DTypeLike | None = None) -> Array:
    """The logarithm of `softmax`, without its underflow.

    >>> jaxops.nn.log_softmax(jnp.array([0.0, -200.0])).tolist()
    [0.0, -200.0]
    """
    return _shares(kernels.log_softmax, *_along("log_softmax", x, axis, dtype))


@op("log_softmax", traits=[AlongAxis(), FullPrecision(), Ignores(-np.inf, keeps_axis=True, is_ordered=True)])
def _log_softmax_op(x: Array, axis: int = -1) -> Array:
    return log_softmax(x, axis)


def gumbel_softmax(
    x: ArrayLike, temperature: Real = 1.0, hard: bool = False, axis: int = -1, *, key: Array | None = None
) -> Array:
    """The `softmax` of `(x + noise) / temperature`, with Gumbel noise drawn from `key`.

    With `hard`, the value is one-hot at the largest entry, and the gradient stays that of the softmax.
    """
    name = "gumbel_softmax"
    x, along = _along(name, x, axis, None)
    temperature = numbers.positive(name, "temperature", temperature)
    if along is None or 0 in x.shape:
        return softmax(x)
    wide = wide_dtype(x.dtype)
    noisy = (x.astype(wide) + jax.random.gumbel(fast_key(required_key(name, key)), x.shape, wide)) / temperature
    soft = softmax(noisy, along)
    if checks.flag(name, "hard", hard):
        chosen = jax.nn.one_hot(noisy.argmax(along), x.shape[along], dtype=wide, axis=along)
        soft = chosen + (soft - lax.stop_gradient(soft))
    return soft.astype(x.dtype)


@op("gumbel_softmax", pir=Pir(operands="x"), traits=[Draws(), FullPrecision()])
def _gumbel_softmax_op(
    x: Array, key: Seed | None = None, temperature: float = 1.0, hard: bool = False, axis: int = -1
) -> Array:
    return gumbel_softmax(x, temperature, hard, axis, key=required_seed("gumbel_softmax", key))


def _halves(name: str, x: Any, axis: int) -> list[Array]:
    x = checks.floating(name, "x", x)
    axis = checks.axis(name, "axis", axis, x.ndim)
    half = divided(name, "x", f"have an even size on axis {axis}", f"shape {x.shape}", x.shape[axis], 2)
    return list(lax.split(x, (half, half), axis))


@has_traits(ReadsNoFloats())
def glu(x: ArrayLike, axis: int = -1) -> Array:
    """The first half of `x` along `axis`, times the sigmoid of the second."""
    values, gates = _halves("glu", x, axis)
    return values * jax.nn.sigmoid(gates)


@has_traits(ReadsNoFloats())
def swiglu(x: ArrayLike, y: ArrayLike | None = None) -> Array:
    """`silu(x) * y`. Without `y`, they are the halves of `x` along its last axis."""
    name = "swiglu"
    x, y = _halves(name, x, -1) if y is None else (checks.floating(name, "x", x), checks.floating(name, "y", y))
    require_shape(name, "y", f"have the shape of x, {x.shape}", y.shape, x.shape)
    return jax.nn.silu(x) * y


@op("swiglu", outputs="out")
def _swiglu_op(x: Annotated[Array, In("x")], y: Annotated[Array | None, In("y")] = None) -> Array:
    return swiglu(x, y)


@op("maxout", traits=[AlongAxis(when=lambda attrs, _: attrs["axis"] == 1)])  # it takes no axis of 2
def maxout(x: ArrayLike, groups: int, axis: int = 1) -> Array:
    """The maximum of each run of `groups` consecutive channels of images, which are on `axis`.

    >>> jaxops.nn.maxout(jnp.array([1.0, 3.0, 4.0, 2.0]).reshape(1, 4, 1, 1), 2).ravel().tolist()
    [3.0, 4.0]
    """
    name = "maxout"
    x, groups = checks.floating(name, "x", x, 4), checks.at_least(name, "groups", groups, 1)
    axis = checks.choice(name, "axis", checks.integer(name, "axis", axis), (1, 3, -1)) % 4
    count = divided(name, "groups", f"divide the {x.shape[axis]} channels", groups, x.shape[axis], groups)
    return window_reductions.maxima(x, [window_reductions.Window(axis, groups, groups, 0, count)])
