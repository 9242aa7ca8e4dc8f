"""Windows for spectral analysis. Each shape gets the positions `n` of a symmetric window of `size` points."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import i0e
from jax.typing import DTypeLike

from jaxops._base import checks, dtypes, numbers
from jaxops._base.checks import describe, type_error, value_error
from jaxops._ops.creation.filling import new_shape


def _centred(n: Array, size: int) -> Array:
    """From -1 to 1."""
    return (2 * n - (size - 1)) / (size - 1)


def _general_cosine(n: Array, size: int, a: Sequence[Any]) -> Array:
    terms = (weight * jnp.cos(order * math.pi * _centred(n, size)) for order, weight in enumerate(a))
    return sum(terms, jnp.zeros_like(n))


def _bohman(n: Array, size: int) -> Array:
    distance = abs(_centred(n, size))
    inner = (1 - distance) * jnp.cos(math.pi * distance) + jnp.sin(math.pi * distance) / math.pi
    return jnp.where((n == 0) | (n == size - 1), 0, inner)


def _kaiser(n: Array, size: int, beta: Any) -> Array:
    """By the scaled Bessel function, which does not overflow."""
    height = abs(beta) * 2 * jnp.sqrt(n * (size - 1 - n)) / (size - 1)
    return i0e(height) / i0e(jnp.asarray(beta, n.dtype)) * jnp.exp(height - abs(beta))


def _tukey(n: Array, size: int, alpha: Any = 0.5) -> Array:
    from_edge, share = 1 - abs(_centred(n, size)), jnp.minimum(alpha, 1)
    is_tapered = (share > 0) & (from_edge < share)
    return jnp.where(is_tapered, (1 - jnp.cos(math.pi * from_edge / jnp.where(share > 0, share, 1))) / 2, 1)


def _exponential(n: Array, size: int, center: Any = None, tau: Any = 1.0) -> Array:
    return jnp.exp(-abs(n - ((size - 1) / 2 if center is None else center)) / tau)


def _taylor(n: Array, size: int, nbar: Any = 4, sll: Any = 30, norm: Any = True) -> Array:
    """It has `nbar` nearly equal sidelobes, `sll` decibels below the main one."""
    orders = np.arange(1, checks.at_least("get_window", "nbar", nbar, 1), dtype=n.dtype)
    level = (jnp.arccosh(10 ** (sll / 20)) / math.pi) ** 2
    zeros = (level + (orders - 0.5) ** 2) * nbar**2 / (level + (nbar - 0.5) ** 2)
    ratios = 1 - (orders[:, None] / orders[None]) ** 2 + np.eye(orders.size, dtype=n.dtype)
    weights = (1 - orders[:, None] ** 2 / zeros[None]).prod(1) / ratios.prod(1) * (-1) ** (orders + 1)
    window = 1 + (weights[:, None] * jnp.cos(2 * math.pi * orders[:, None] * (n[None] - (size - 1) / 2) / size)).sum(0)
    return numbers.choose(norm != 0, window / (1 + weights.sum()), window)


_SHAPES: dict[str, Callable[..., Array]] = {
    "bartlett": lambda n, size: 1 - abs(_centred(n, size)),
    "blackman": lambda n, size: _general_cosine(n, size, (0.42, 0.5, 0.08)),
    "bohman": _bohman,
    "cosine": lambda n, size: jnp.sin(math.pi / size * (n + 0.5)),
    "exponential": _exponential,
    "gaussian": lambda n, size, std: jnp.exp(-0.5 * ((n - (size - 1) / 2) / std) ** 2),
    "general_cosine": _general_cosine,
    "general_gaussian": lambda n, size, p, sig: jnp.exp(-0.5 * abs((n - (size - 1) / 2) / sig) ** (2 * p)),
    "general_hamming": lambda n, size, alpha: _general_cosine(n, size, (alpha, 1 - alpha)),
    "hamming": lambda n, size: _general_cosine(n, size, (0.54, 0.46)),
    "hann": lambda n, size: _general_cosine(n, size, (0.5, 0.5)),
    "kaiser": _kaiser,
    "nuttall": lambda n, size: _general_cosine(n, size, (0.3635819, 0.4891775, 0.1365995, 0.0106411)),
    "taylor": _taylor,
    "triang": lambda n, size: 1 - abs(2 * n - (size - 1)) / (size + size % 2),
    "tukey": _tukey,
}


def get_window(
    window: str | tuple[Any, ...], win_length: int, fftbins: bool = True, dtype: DTypeLike = "float64"
) -> Array:
    """A window of `win_length` points: periodic, as `signal.stft` needs, or without `fftbins` symmetric.

    `window` is "hann", "hamming", "blackman", "bartlett", "bohman", "cosine", "nuttall", "taylor", "triang" or "tukey",
    or a tuple of a name and its parameters: `("gaussian", std)`, `("kaiser", beta)`, `("exponential", center, tau)`,
    `("general_gaussian", p, sig)`, `("tukey", alpha)` or `("taylor", nbar, sll)`.

    >>> jaxops.audio.get_window("bartlett", 4).tolist()
    [0.0, 0.5, 1.0, 0.5]
    """
    op = "get_window"
    name, *given = window if isinstance(window, tuple) and window else (window,)
    shape = _SHAPES[checks.choice(op, "window", name, tuple(_SHAPES))]
    parameters = list(inspect.signature(shape).parameters.values())[2:]
    if not sum(parameter.default is parameter.empty for parameter in parameters) <= len(given) <= len(parameters):
        rule = f"be ({', '.join([repr(name), *(parameter.name for parameter in parameters)])})"
        raise value_error(op, "window", rule, describe(window))
    values = [_parameter(parameter.name, value) for parameter, value in zip(parameters, given)]
    (length,) = new_shape(op, checks.at_least(op, "win_length", win_length, 0), "win_length")
    is_periodic, dtype = checks.flag(op, "fftbins", fftbins), floating_dtype(op, dtype)
    if name == "exponential" and not is_periodic and values and values[0] is not None:
        raise value_error(op, "center", "be None in a symmetric window", describe(values[0]))
    if length <= 1:
        return jnp.ones(length, dtype)
    return shape(jnp.arange(length, dtype=float), length + is_periodic, *values).astype(dtype)


def _parameter(name: str, value: Any) -> Any:
    if name == "a":
        return [numbers.real("get_window", name, weight) for weight in value]
    return None if value is None and name == "center" else numbers.real("get_window", name, value)


def floating_dtype(op: str, dtype: Any) -> np.dtype:
    if dtypes.dtype_kind(result := dtypes.from_argument(op, dtype)) != "floating":
        raise type_error(op, "dtype", "be a floating dtype", result)
    return result
