"""The less common elementwise functions."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxops._base import checks, numbers
from jaxops._base.declare import In, Pir, has_traits, op
from jaxops._base.dtypes import wide_dtype, widened
from jaxops._base.numbers import Real
from jaxops._base.precision import in_float32
from jaxops._base.sharding import vary_alike
from jaxops._base.traits import Broadcasts, Elementwise, FullPrecision, ReadsNoFloats
from jaxops._kernels import elementary
from jaxops._kernels.partials import with_partials
from jaxops._ops.math import unary
from jaxops._ops.shared.broadcasting import of_one_rank
from jaxops._ops.shared.declaring import LOWERCASE_SLOTS
from jaxops._ops.shared.host import as_count
from jaxops._ops.shared.promotion import elementwise, inexact, integral, promoted, real_valued


def _reals(op: str, x: Any, y: Any) -> list[Array]:
    return [real_valued(op, item, "x and y") for item in promoted(op, x, y)]


@op("atan2", slots={"x": In("X1"), "y": In("X2")}, traits=[Broadcasts()])
def atan2(x: ArrayLike, y: ArrayLike) -> Array:
    """The angle whose tangent is `x / y`, in the right quadrant. Integers give float64."""
    x, y = promoted("atan2", x, y)
    return in_float32(elementary.atan2)(
        *(checks.floating("atan2", "x and y", v.astype(float) if v.dtype.kind in "biu" else v) for v in (x, y))
    )


@op("elementwise_fmax", pir=Pir("fmax"), traits=[Broadcasts()])
def fmax(x: ArrayLike, y: ArrayLike) -> Array:
    """The larger of each pair, passing over NaN. Of equal ones, `x` gets the gradient."""
    return elementwise("fmax", lambda x, y: jnp.where((x >= y) | jnp.isnan(y), x, y), x, y)


@op("elementwise_fmin", pir=Pir("fmin"), traits=[Broadcasts()])
def fmin(x: ArrayLike, y: ArrayLike) -> Array:
    """The smaller of each pair, passing over NaN. Of equal ones, `x` gets the gradient."""
    return elementwise("fmin", lambda x, y: jnp.where((x <= y) | jnp.isnan(y), x, y), x, y)


@op("elementwise_heaviside", pir=Pir("heaviside"), traits=[Broadcasts()])
def heaviside(x: ArrayLike, y: ArrayLike) -> Array:
    """1 where `x` is positive, `y` where it is 0, and 0 elsewhere, at NaN too."""
    return elementwise("heaviside", lambda x, y: jnp.where(x == 0, y, (x > 0).astype(x.dtype)), x, y)


@op("copysign", outputs="out", slots=LOWERCASE_SLOTS, traits=[Broadcasts()])
def copysign(x: ArrayLike, y: ArrayLike) -> Array:
    """The magnitude of `x` with the sign of `y`."""
    return elementwise("copysign", _with_sign_of, x, y)


def _with_sign_of(x: Array, y: Array) -> Array:
    if x.dtype == bool:
        return jnp.broadcast_arrays(x, y)[0]
    return jnp.where(jnp.signbit(checks.not_complex("copysign", "y", y)), -unary.abs(x), unary.abs(x))


@op("nextafter", outputs="out", slots=LOWERCASE_SLOTS, traits=[Broadcasts()])
def nextafter(x: ArrayLike, y: ArrayLike) -> Array:
    """The next float after `x` toward `y`. Its gradient is 0."""
    return jnp.nextafter(*lax.stop_gradient(_reals("nextafter", x, y)))


@op("lerp", traits=[Broadcasts()])
def lerp(x: ArrayLike, y: ArrayLike, weight: ArrayLike) -> Array:
    """`x + weight * (y - x)`."""
    op = "lerp"
    x, y = _reals(op, x, y)
    return _between(*of_one_rank(op, "x, y and weight", x, y, checks.array(op, "weight", weight).astype(x.dtype)))


@in_float32
def _between(x: Array, y: Array, weight: Array) -> Array:
    return jnp.where(jnp.abs(weight) < 0.5, x + weight * (y - x), y - (y - x) * (1 - weight))  # exact at both ends


@numbers.in_float32_if_traced
def logit(x: ArrayLike, eps: Real | None = None) -> Array:
    """`log(x / (1 - x))`, after clipping `x` to `[eps, 1 - eps]` if `eps` is given."""
    x = real_valued("logit", x)
    if eps is not None and not numbers.is_surely(margin := numbers.real("logit", "eps", eps), 0):
        margin = numbers.choose(margin == 0, -np.inf, margin)
        x = jnp.where(x > 1 - margin, 1 - margin, x)
        x = jnp.where(x < margin, margin, x)
    return _log_odds(x)


@jax.custom_jvp
def _log_odds(x: Array) -> Array:
    return jnp.log(x / (1 - x))


_log_odds.defjvps(lambda tangent, out, x: tangent / jnp.where(jnp.isnan(out), out, x * (1 - x)))


@op("logit", traits=[Elementwise()])
def _logit_op(x: Array, eps: float = 1e-6) -> Array:
    return logit(x, eps)


@op("erfinv", traits=[Elementwise(), FullPrecision()])
def erfinv(x: ArrayLike) -> Array:
    """The inverse of `erf`. It is infinite at -1 and 1, and beyond them."""
    x = real_valued("erfinv", x)
    return lax.erf_inv(jnp.where(jnp.abs(x) > 1, jnp.sign(x), x))


@op("lgamma", traits=[Elementwise()])
def lgamma(x: ArrayLike) -> Array:
    """The logarithm of the gamma function's magnitude."""
    return log_gamma(real_valued("lgamma", x))


@op("gammaln", outputs="out", slots=LOWERCASE_SLOTS, traits=[Elementwise()])
def gammaln(x: ArrayLike) -> Array:
    """As `lgamma`."""
    return log_gamma(real_valued("gammaln", x))


@has_traits(ReadsNoFloats())
def multigammaln(x: ArrayLike, p: int) -> Array:
    """The logarithm of the multivariate gamma function of dimension `p`."""
    x, p = real_valued("multigammaln", x), checks.at_least("multigammaln", "p", as_count(p), 1)
    return _multivariate_log_gamma(x, p)


@in_float32
def _multivariate_log_gamma(x: Array, p: int) -> Array:
    halves = lax.broadcasted_iota(x.dtype, (*x.shape, p), x.ndim) / 2
    return log_gamma(x[..., None] - halves).sum(-1) + p * (p - 1) * math.log(math.pi) / 4


@op("digamma", traits=[Elementwise()])
def digamma(x: ArrayLike) -> Array:
    """The derivative of `lgamma`."""
    return psi(0, real_valued("digamma", x))


@op("polygamma", outputs="out", slots=LOWERCASE_SLOTS, traits=[Elementwise()])
def polygamma(x: ArrayLike, n: int) -> Array:
    """The `n`th derivative of `digamma`."""
    x, n = real_valued("polygamma", x), checks.at_least("polygamma", "n", n, 0)
    return psi(n, x)


@has_traits(ReadsNoFloats())
def gammainc(x: ArrayLike, y: ArrayLike) -> Array:
    """The regularised lower incomplete gamma function of shape `x`, up to `y`. It is 0 where `x` is."""
    return _incomplete_gamma(lax.igamma, 0, *_reals("gammainc", x, y))


@in_float32
def _incomplete_gamma(function: Callable[[Array, Array], Array], at_zero: int, x: Array, y: Array) -> Array:
    x, y = jnp.broadcast_arrays(x, y)
    return jnp.where(x == 0, at_zero, function(jnp.where(x == 0, 1, x), y))


@op("gammaincc", outputs="out", slots=LOWERCASE_SLOTS, traits=[Broadcasts()])
def gammaincc(x: ArrayLike, y: ArrayLike) -> Array:
    """`1 - gammainc(x, y)`."""
    return _incomplete_gamma(lax.igammac, 1, *_reals("gammaincc", x, y))


@op("i0e", outputs="out", slots=LOWERCASE_SLOTS, traits=[Elementwise()])
def i0e(x: ArrayLike) -> Array:
    """`i0(x) * exp(-abs(x))`."""
    return lax.bessel_i0e(real_valued("i0e", x))


@op("i1e", outputs="out", slots=LOWERCASE_SLOTS, traits=[Elementwise()])
def i1e(x: ArrayLike) -> Array:
    """`i1(x) * exp(-abs(x))`."""
    return lax.bessel_i1e(real_valued("i1e", x))


@op("i0", outputs="out", slots=LOWERCASE_SLOTS, traits=[Elementwise()])
def i0(x: ArrayLike) -> Array:
    """The modified Bessel function of the first kind and order 0."""
    return _i0(real_valued("i0", x))


@jax.custom_jvp
def _i0(x: Array) -> Array:
    return jnp.i0(x)


@op("i1", outputs="out", slots=LOWERCASE_SLOTS, traits=[Elementwise()])
def i1(x: ArrayLike) -> Array:
    """The modified Bessel function of the first kind and order 1."""
    x = real_valued("i1", x)
    return lax.bessel_i1e(x) * jnp.exp(jnp.abs(x))


_i0.defjvps(lambda tangent, out, x: tangent * i1(x))  # JAX's rule cancels near 0


@has_traits(ReadsNoFloats())
def sinc(x: ArrayLike) -> Array:
    """`sin(pi * x) / (pi * x)`, and 1 where that is NaN: at 0, and as in Paddle at NaN and the infinities."""
    return _sinc(real_valued("sinc", x))


@in_float32
def _sinc(x: Array) -> Array:
    angle = x * np.pi
    angle = jnp.where(jnp.isfinite(angle), angle, 0)
    small = jnp.abs(angle) < 0.1  # there the quotient's derivative cancels, so the series takes over
    square, large = jnp.square(jnp.where(small, angle, 0)), jnp.where(small, 1, angle)
    series = 1 - square / 6 * (1 - square / 20 * (1 - square / 42 * (1 - square / 72)))
    return jnp.where(small, series, elementary.sin(large) / large)


def neg(x: ArrayLike) -> Array:
    """`-x`."""
    return -checks.numeric("neg", "x", x)


@has_traits(ReadsNoFloats())
def frac(x: ArrayLike) -> Array:
    """`x - trunc(x)`."""
    x = checks.numeric("frac", "x", x)
    return x - unary.trunc(x)


@has_traits(ReadsNoFloats())
def sgn(x: ArrayLike) -> Array:
    """As `sign`, but a complex number's direction has a gradient."""
    x = checks.array("sgn", "x", x)
    if not jnp.iscomplexobj(x):
        return unary.sign(x)
    length = jnp.abs(jnp.where(x == 0, 1, x))
    return lax.complex(*(jnp.where(jnp.isnan(part), 0, part) for part in (x.real / length, x.imag / length)))


def signbit(x: ArrayLike) -> Array:
    """Whether the sign bit is set, as it is for -0.0."""
    return jnp.signbit(real_valued("signbit", x))


def isposinf(x: ArrayLike) -> Array:
    """Whether each element is plus infinity."""
    return jnp.isposinf(real_valued("isposinf", x))


def isneginf(x: ArrayLike) -> Array:
    """Whether each element is minus infinity."""
    return jnp.isneginf(real_valued("isneginf", x))


def isreal(x: ArrayLike) -> Array:
    """Whether each element's imaginary part is 0."""
    return jnp.isreal(checks.array("isreal", "x", x))


@has_traits(ReadsNoFloats())
@numbers.in_float32_if_traced
def nan_to_num(x: ArrayLike, nan: Real = 0.0, posinf: Real | None = None, neginf: Real | None = None) -> Array:
    """Replace NaN and the infinities, those by default with the largest finite numbers."""
    given = {"nan": nan, "posinf": posinf, "neginf": neginf}
    values = {name: numbers.real("nan_to_num", name, value) for name, value in given.items() if value is not None}
    return jnp.nan_to_num(checks.array("nan_to_num", "x", x), **values)


def deg2rad(x: ArrayLike) -> Array:
    """Degrees as radians."""
    return inexact("deg2rad", x) * (np.pi / 180)


def rad2deg(x: ArrayLike) -> Array:
    """Radians as degrees."""
    return inexact("rad2deg", x) * (180 / np.pi)


@has_traits(ReadsNoFloats())
def logaddexp(x: ArrayLike, y: ArrayLike) -> Array:
    """`log(exp(x) + exp(y))`, without overflow."""
    return in_float32(elementary.logaddexp)(*_reals("logaddexp", x, y))


@has_traits(ReadsNoFloats())
def hypot(x: ArrayLike, y: ArrayLike) -> Array:
    """`sqrt(x**2 + y**2)`, without overflow."""
    return in_float32(_hypotenuse)(*_reals("hypot", x, y))


# JAX would differentiate each step that guards against overflow.
_hypotenuse = with_partials(
    jnp.hypot, lambda change, out, x, _: change * _share(x, out), lambda change, out, _, y: change * _share(y, out)
)


def _share(leg: Array, hypotenuse: Array) -> Array:
    return leg / jnp.where(hypotenuse == 0, 1, hypotenuse)


@has_traits(ReadsNoFloats())
def ldexp(x: ArrayLike, y: ArrayLike) -> Array:
    """`x * 2**y`, in float32 unless either is float64."""
    x, y = real_valued("ldexp", x), real_valued("ldexp", y, "y")
    dtype = wide_dtype(jnp.result_type(x, y))
    x, y = of_one_rank("ldexp", "x and y", x.astype(dtype), y.astype(dtype))
    return x * 2**y


@has_traits(ReadsNoFloats())
def frexp(x: ArrayLike) -> tuple[Array, Array]:
    """A mantissa of magnitude in `[0.5, 1)` and an exponent of 2, both in the dtype of `x`."""
    x = checks.floating("frexp", "x", x)
    mantissa, exponent = jnp.frexp(x)
    return mantissa, jnp.where(jnp.isnan(x), np.nan, jnp.where(jnp.isinf(x), 1, exponent)).astype(x.dtype)


def gcd(x: ArrayLike, y: ArrayLike) -> Array:
    """The greatest common divisor."""
    return jnp.gcd(*vary_alike([integral("gcd", item, "x and y") for item in promoted("gcd", x, y)]))


def lcm(x: ArrayLike, y: ArrayLike) -> Array:
    """The least common multiple."""
    return jnp.lcm(*vary_alike([integral("lcm", item, "x and y") for item in promoted("lcm", x, y)]))


@jax.custom_jvp
def log_gamma(x: Array) -> Array:
    """It and its derivatives have C's values at the poles, where XLA has NaN."""
    return jnp.where((x == 1) | (x == 2), 0, elementary.lgamma(x))


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def psi(n: int, x: Array) -> Array:
    """Derivative `n + 1` of `log_gamma`."""
    if not n:
        return jnp.where(x == 0, jnp.divide(-1, x), elementary.digamma(jnp.where(x == 0, 1, x)))
    return elementary.polygamma(n, _by_zeta)(x)


def _by_zeta(n: int, x: Array) -> Array:
    wide, sign = widened(x), (-1) ** (n + 1)

    def series(at: Array) -> Array:
        return lax.polygamma(jnp.full_like(at, n), at)

    # XLA's series diverges below about -9. The terms from `x` on are those of all integer steps, less those below it.
    reflected = series(wide - jnp.floor(wide)) + sign * series(jnp.ceil(wide) - wide) - sign * series(1 - wide)
    negative = jnp.where(wide == jnp.floor(wide), sign * np.inf, reflected)
    positive = jnp.where(wide == np.inf, np.nan, series(wide))  # as Paddle; JAX 0.12 gives the limit, 0
    return jnp.where(wide <= 0, negative, positive).astype(x.dtype)


@psi.defjvp
def _psi_jvp(n: int, primals: Any, tangents: Any) -> tuple[Array, Array]:
    return psi(n, *primals), tangents[0] * psi(n + 1, *primals)


log_gamma.defjvps(lambda tangent, out, x: tangent * psi(0, x))
