"""Elementary functions as polynomials, for CPUs, where XLA would call the C library for each element.

They take float32 and narrower floats, and are within about three units in the last place. Any other dtype,
and a small array, gets JAX's function.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.polynomial import Chebyshev, Polynomial

from jaxops._base.x64 import call_in_x64, in_float64
from jaxops._kernels.partials import with_partials
from jaxops._kernels.tuned import tuned

_LEAST_ELEMENTS = 2048
_LARGEST_ANGLE = 2.0**25  # whose multiple of `_HALF_PI[0]` is exact in float64
_HALF_PI = (float.fromhex("0x1.921fb54p0"), float.fromhex("0x1.10b4611a62633p-30"))
_IS_NEW = jax.__version_info__ >= (0, 12)  # XLA then vectorises some of these itself

_Function = Callable[..., Array]


def _vectorised(plain: _Function, fast: _Function | None) -> _Function:
    """`fast` gets float32 arrays of one shape."""

    def on_cpu(*arrays: Array) -> Array | None:
        wide = [x.astype(np.float32) for x in jnp.broadcast_arrays(*arrays)]
        return fast(*wide) if fast and wide[0].size >= _LEAST_ELEMENTS else None

    @jax.jit
    @functools.wraps(plain)
    def function(*arrays: Array) -> Array:
        if fast is None or any(x.dtype.name not in ("float32", "bfloat16", "float16") for x in arrays):
            return plain(*arrays)
        rank = max(x.ndim for x in arrays)
        return tuned(plain, on_cpu, *(lax.broadcast_to_rank(x, rank) for x in arrays))

    return function


def _horner(x: Array, coefficients: Any) -> Array:
    """The constant term comes first."""
    *lower, highest = map(float, coefficients)
    return functools.reduce(lambda total, term: total * x + term, lower[-2::-1], x * highest + lower[-1])


@functools.cache
def _economised(term: Callable[[int], float], end: float, degree: int) -> np.ndarray:
    """The coefficients of the polynomial that is nearest to a power series on [0, end]."""
    series = Polynomial([term(n) for n in range(40)])
    return Chebyshev.interpolate(series, degree, (0, end)).convert(kind=Polynomial).coef


def _sine_term(n: int) -> float:
    return (-1) ** (n + 1) / math.factorial(2 * n + 3)


def _cosine_term(n: int) -> float:
    return (-1) ** n / math.factorial(2 * n + 4)


def _arctangent_term(n: int) -> float:
    return (-1) ** (n + 1) / (2 * n + 3)


def _area_tangent_term(n: int) -> float:
    return 1 / (2 * n + 3)


def _sine_and_cosine(angle: Array, quarters: Array) -> tuple[Array, Array]:
    """Of an angle up to π / 4, plus so many quarter turns."""
    square = angle * angle
    sine = angle + angle * square * _horner(square, _economised(_sine_term, 0.62, 3))
    cosine = 1 + square * (square * _horner(square, _economised(_cosine_term, 0.62, 2)) - 0.5)
    sine, cosine = jnp.where(quarters & 1, cosine, sine), jnp.where(quarters & 1, -sine, cosine)
    return jnp.where(quarters & 2, -sine, sine), jnp.where(quarters & 2, -cosine, cosine)


def _circular(plain: _Function, of_both: _Function) -> _Function:
    """`of_both(sine, cosine)`. An array with a huge angle goes the slow way."""

    def reduced(x: Array) -> list[Array]:
        quarters = jnp.round(x.astype(np.float64) * (2 / math.pi))
        angle = x - quarters * _HALF_PI[0] - quarters * _HALF_PI[1]
        return [angle.astype(np.float32), quarters.astype(np.int32)]

    def by_series(x: Array) -> Array:
        angle, quarters = call_in_x64(reduced, [abs(x)])
        sine, cosine = _sine_and_cosine(angle, quarters)
        return of_both(jnp.where(jnp.signbit(x), -sine, sine), cosine)

    return _vectorised(plain, lambda x: lax.cond(abs(x).max() < _LARGEST_ANGLE, by_series, plain, x))


sin = jax.custom_jvp(_circular(jnp.sin, lambda sine, _: sine))
cos = jax.custom_jvp(_circular(jnp.cos, lambda _, cosine: cosine))
tan = jax.custom_jvp(_circular(jnp.tan, lax.div))
sin.defjvps(lambda change, _, x: change * cos(x))
cos.defjvps(lambda change, _, x: -change * sin(x))
tan.defjvps(lambda change, out, _: change * (1 + out * out))


def _angle_of(y: Array, x: Array) -> Array:
    high, low = jnp.maximum(abs(x), abs(y)), jnp.minimum(abs(x), abs(y))
    # Beyond an eighth of a right angle, it measures from the diagonal.
    slope = jnp.where(high == 0, 0, jnp.where(low == np.inf, 1, low / high))
    is_steep = slope > math.tan(math.pi / 8)
    slope = jnp.where(is_steep, (slope - 1) / (slope + 1), slope)
    square = slope * slope
    angle = slope + slope * square * _horner(square, _economised(_arctangent_term, 0.1716, 4))
    angle = jnp.where(is_steep, angle + math.pi / 4, angle)
    angle = jnp.where(abs(y) > abs(x), math.pi / 2 - angle, angle)
    return jnp.copysign(jnp.where(jnp.signbit(x), math.pi - angle, angle), y)


def _other_leg(x: Array) -> Array:
    return jnp.sqrt((1 - x) * (1 + x))


atan2 = _vectorised(jnp.arctan2, _angle_of)
atan = _vectorised(jnp.arctan, None if _IS_NEW else lambda x: _angle_of(x, jnp.ones_like(x)))
asin = _vectorised(jnp.arcsin, None if _IS_NEW else lambda x: _angle_of(x, _other_leg(x)))
acos = _vectorised(jnp.arccos, None if _IS_NEW else lambda x: _angle_of(_other_leg(x), x))


def _log_of_ratio(x: Array, end: float, degree: int) -> Array:
    """`log((1 + x) / (1 - x))`, where the square of `x` is at most `end`."""
    square = x * x
    return 2 * (x + x * square * _horner(square, _economised(_area_tangent_term, end, degree)))


def _softplus(x: Array) -> Array:
    small = jnp.exp(-abs(x))
    return jnp.maximum(x, 0) + _log_of_ratio(small / (2 + small), 1 / 9, 3)


softplus = jax.custom_jvp(_vectorised(jax.nn.softplus, _softplus))
softplus.defjvps(lambda change, _, x: change * lax.logistic(x))


def _logaddexp(x: Array, y: Array) -> Array:
    return jnp.where(jnp.isnan(x - y), x + y, jnp.maximum(x, y) + _softplus(-abs(x - y)))


logaddexp = _vectorised(jnp.logaddexp, _logaddexp)
rsqrt = jax.custom_jvp(_vectorised(lax.rsqrt, None if _IS_NEW else lambda x: 1 / lax.optimization_barrier(jnp.sqrt(x))))
rsqrt.defjvps(lambda change, out, x: change * (-0.5 * out / x))


def _floored_remainder(x: Array, y: Array) -> Array:
    """In float64 it is exact, for quotients that leave room for the digits of `y`."""
    rest = in_float64(lambda x, y: x - jnp.trunc(x / y) * y, x, y)
    return jnp.where((rest != 0) & ((rest < 0) != (y < 0)), rest + y, jnp.where(rest == 0, 0 * x, rest))


def _floored_quotient(x: Array, y: Array) -> Array:
    return in_float64(lambda x, y: jnp.floor(x / y), x, y)


def _if_quotients_are_small(plain: _Function, fast: _Function) -> _Function:
    def is_small(x: Array, y: Array) -> Array:
        return jnp.where(abs(y) < np.inf, abs(x) / abs(y), np.inf).max() < 2**22

    return _vectorised(plain, lambda x, y: lax.cond(is_small(x, y), fast, plain, x, y))


remainder = _if_quotients_are_small(jnp.remainder, _floored_remainder)
floor_divide = _if_quotients_are_small(jnp.floor_divide, _floored_quotient)


def _wide_log(x: Array) -> Array:
    """Of a positive, finite float64, to about twelve digits."""
    bits = x.view(np.int64) - np.float64(math.sqrt(0.5)).view(np.int64)
    fraction = (x.view(np.int64) - (bits >> 52 << 52)).view(np.float64)
    exponent = (bits >> 32).astype(np.int32) >> 20
    return exponent * math.log(2) + _log_of_ratio((fraction - 1) / (fraction + 1), 0.0295, 4)


def _positive_power(x: Array, y: Array) -> Array:
    exponent = jnp.clip(y * _wide_log(x) * (1 / math.log(2)), -200, 200)
    whole = jnp.round(exponent)
    scale = (whole + (2.0**52 + 1023)).view(np.int64) << 52
    return _horner(exponent - whole, [math.log(2) ** n / math.factorial(n) for n in range(9)]) * scale.view(np.float64)


def _power(x: Array, y: Array) -> Array:
    """With C's results for signs, zeros and infinities."""
    size, is_whole = abs(x), y == jnp.floor(y)
    out = in_float64(_positive_power, size, jnp.clip(y, -(2.0**32), 2.0**32))
    out = jnp.where((size > 0) & (size < np.inf), out, jnp.where(y > 0, size, jnp.where(y < 0, 1 / size, y)))
    out = jnp.where(size == 1, 1, out)
    out = jnp.where(jnp.signbit(x) & is_whole & (y != 2 * jnp.floor(y / 2)), -out, out)
    return jnp.where(y == 0, 1, jnp.where((x < 0) & (size < np.inf) & ~is_whole, np.nan, out))


power: _Function = with_partials(
    _vectorised(lax.pow, _power),
    lambda change, _, x, y: change * (y * power(x, y - 1)),
    lambda change, out, x, _: change * (jnp.log(jnp.where(x == 0, 1, x)) * out),
)


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def power_by_roots(x: Array, exponent: float) -> Array:
    """For an exponent that is a small multiple of a half."""
    if exponent % 1:
        x = jnp.sqrt(jnp.where((x == 0) | (x == -np.inf), abs(x), x))
    return (x if exponent >= 0 else 1 / x) ** int(abs(exponent) * (2 if exponent % 1 else 1))


power_by_roots.defjvp(
    lambda exponent, primals, tangents: (
        power_by_roots(*primals, exponent),
        tangents[0] * (exponent * power_by_roots(*primals, exponent - 1) if exponent else 0),
    )
)


def _from_eight_on(x: Array) -> tuple[Array, Array, Array]:
    """`x` moved up to where Stirling's series holds, the product of the steps passed, and its derivative."""
    product, slope = x, jnp.ones_like(x)
    for step in range(1, 8):
        product, slope = product * (x + step), slope * (x + step) + product
    return x + 8, product, slope


def _is_positive(x: Array) -> Array:
    return jnp.where(x > 0, x, np.inf).max() < 1e30


def _if_positive(plain: _Function, of_positive: _Function) -> _Function:
    """Only an array of positive numbers takes the fast way."""
    by_series = functools.partial(in_float64, of_positive)
    return _vectorised(plain, lambda x: lax.cond(_is_positive(x), by_series, plain, x))


def _log_gamma(x: Array) -> Array:
    far, product, _ = _from_eight_on(x)
    series = _horner(1 / (far * far), [1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188]) / far
    return (far - 0.5) * _wide_log(far) - far + math.log(2 * math.pi) / 2 + series - _wide_log(product)


def _digamma(x: Array) -> Array:
    far, product, slope = _from_eight_on(x)
    inverse = 1 / far
    series = _horner(inverse * inverse, [0, 1 / 12, -1 / 120, 1 / 252, -1 / 240, 1 / 132])
    return _wide_log(far) - inverse / 2 - series - slope / product


lgamma = _if_positive(lax.lgamma, _log_gamma)
digamma = _if_positive(lax.digamma, _digamma)


@functools.cache
def polygamma(order: int, general: Callable[[int, Array], Array]) -> _Function:
    """`general(order, x)`, which is derivative `order + 1` of `lgamma`. This is Euler and Maclaurin's sum."""
    plain = functools.partial(general, order)
    bernoulli = [1 / 6, -1 / 30, 1 / 42, -1 / 30]
    series = [b * math.factorial(2 * k + order - 1) / math.factorial(2 * k) for k, b in enumerate(bernoulli, 1)]

    def of_positive(x: Array) -> Array:
        steps = sum((1 / (x + step)) ** (order + 1) for step in range(15, -1, -1))
        inverse = 1 / (x + 16)
        tail = _horner(inverse * inverse, [math.factorial(order - 1), *series]) + math.factorial(order) / 2 * inverse
        return (-1) ** (order + 1) * (math.factorial(order) * steps + inverse**order * tail)

    def on_cpu(x: Array) -> Array:
        return lax.cond(_is_positive(x), of_positive, plain, x)

    return _vectorised(plain, on_cpu if order <= 8 else None)
