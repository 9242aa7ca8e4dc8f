"""Elementwise functions of one array. Those with fractional results take integers as float32."""

from __future__ import annotations

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxops._base import checks
from jaxops._base.checks import type_error
from jaxops._base.declare import Added, Before, Pir, op
from jaxops._base.dtypes import widened
from jaxops._base.traits import Elementwise, FullPrecision, IntegerBound
from jaxops._kernels import elementary
from jaxops._kernels.workarounds import opaque_like, rounded_quotient
from jaxops._ops.shared.host import numpy_function, numpy_ufunc, operand
from jaxops._ops.shared.promotion import inexact, is_inexact, real_valued


@op("acos", traits=[Elementwise(), FullPrecision()])
def acos(x: ArrayLike) -> Array:
    """The inverse cosine.

    >>> round(jaxops.acos(jnp.array(-1.0)).item(), 4)
    3.1416
    """
    return elementary.acos(inexact("acos", x))


@op("acosh", traits=[Elementwise()])
def acosh(x: ArrayLike) -> Array:
    """The inverse hyperbolic cosine."""
    return jnp.arccosh(inexact("acosh", x))


@op("asin", traits=[Elementwise(), FullPrecision()])
def asin(x: ArrayLike) -> Array:
    """The inverse sine.

    >>> round(2 * jaxops.asin(jnp.array(1.0)).item(), 4)
    3.1416
    """
    return elementary.asin(inexact("asin", x))


@op("asinh", traits=[Elementwise()])
def asinh(x: ArrayLike) -> Array:
    """The inverse hyperbolic sine."""
    return jnp.arcsinh(inexact("asinh", x))


@op("atan", traits=[Elementwise()])
def atan(x: ArrayLike) -> Array:
    """The inverse tangent.

    >>> round(4 * jaxops.atan(jnp.array(1.0)).item(), 4)
    3.1416
    """
    return elementary.atan(inexact("atan", x))


@op("atanh", traits=[Elementwise(), FullPrecision()])
def atanh(x: ArrayLike) -> Array:
    """The inverse hyperbolic tangent."""
    return jnp.arctanh(inexact("atanh", x))


@op("cos", traits=[Elementwise()])
def cos(x: ArrayLike) -> Array:
    """The cosine.

    >>> jaxops.cos(jnp.array([0.0, jnp.pi])).tolist()
    [1.0, -1.0]
    """
    return elementary.cos(inexact("cos", x))


@op("cosh", traits=[Elementwise(), FullPrecision()])
def cosh(x: ArrayLike) -> Array:
    """The hyperbolic cosine."""
    return jnp.cosh(inexact("cosh", x))


@op("sin", traits=[Elementwise()])
def sin(x: ArrayLike) -> Array:
    """The sine.

    >>> jaxops.sin(jnp.array([0.0, jnp.pi / 2])).tolist()
    [0.0, 1.0]
    """
    return elementary.sin(inexact("sin", x))


@op("sinh", traits=[Elementwise(), FullPrecision()])
def sinh(x: ArrayLike) -> Array:
    """The hyperbolic sine."""
    return jnp.sinh(inexact("sinh", x))


@op("tan", traits=[Elementwise(), FullPrecision()])
def tan(x: ArrayLike) -> Array:
    """The tangent."""
    return elementary.tan(inexact("tan", x))


@op("tanh", traits=[Elementwise()])
def tanh(x: ArrayLike) -> Array:
    """The hyperbolic tangent.

    >>> round(jaxops.tanh(jnp.array(1.0)).item(), 4)
    0.7616
    """
    return jnp.tanh(inexact("tanh", x))


@op("exp", traits=[Elementwise(), numpy_ufunc(np.exp), FullPrecision()])
def exp(x: ArrayLike) -> Array:
    """e to the power `x`.

    >>> round(jaxops.exp(jnp.array(1.0)).item(), 4)
    2.7183
    """
    return jnp.exp(inexact("exp", x))


@op("expm1", traits=[Elementwise(), FullPrecision()])
def expm1(x: ArrayLike) -> Array:
    """`exp(x) - 1`, accurate near 0."""
    return jnp.expm1(inexact("expm1", x))


@op("log", traits=[Elementwise(), numpy_ufunc(np.log), FullPrecision()])
def log(x: ArrayLike) -> Array:
    """The natural logarithm.

    >>> round(jaxops.log(jnp.array(2.0)).item(), 4)
    0.6931
    """
    return jnp.log(inexact("log", x))


@op("log10", traits=[Elementwise(), FullPrecision()])
def log10(x: ArrayLike) -> Array:
    """The logarithm to base 10."""
    return jnp.log10(inexact("log10", x))


@op("log1p", traits=[Elementwise()])
def log1p(x: ArrayLike) -> Array:
    """`log(1 + x)`, accurate near 0."""
    return jnp.log1p(inexact("log1p", x))


@op("log2", traits=[Elementwise(), numpy_ufunc(np.log2), FullPrecision()])
def log2(x: ArrayLike) -> Array:
    """The logarithm to base 2.

    >>> round(jaxops.log2(jnp.array(8.0)).item(), 4)
    3.0
    """
    return jnp.log2(inexact("log2", x))


@op("reciprocal", traits=[Elementwise(), numpy_ufunc(np.reciprocal), FullPrecision()])
def reciprocal(x: ArrayLike) -> Array:
    """`1 / x`."""
    return jnp.reciprocal(inexact("reciprocal", x))


@op("rsqrt", traits=[Elementwise(), FullPrecision()])
def rsqrt(x: ArrayLike) -> Array:
    """`1 / sqrt(x)`.

    >>> round(jaxops.rsqrt(jnp.array(4.0)).item(), 4)
    0.5
    """
    return elementary.rsqrt(inexact("rsqrt", x))


@op("sqrt", traits=[Elementwise(), numpy_ufunc(np.sqrt)])
def sqrt(x: ArrayLike) -> Array:
    """The square root.

    >>> jaxops.sqrt(jnp.array([4.0, 9.0])).tolist()
    [2.0, 3.0]
    """
    return jnp.sqrt(inexact("sqrt", x))


@op("isfinite_v2", pir=Pir("isfinite"), traits=[Elementwise(), numpy_ufunc(np.isfinite)])
def isfinite(x: ArrayLike) -> Array:
    """Whether each element is neither infinite nor NaN."""
    return jnp.isfinite(checks.array("isfinite", "x", x))


@op("isinf_v2", pir=Pir("isinf"), traits=[Elementwise(), numpy_ufunc(np.isinf)])
def isinf(x: ArrayLike) -> Array:
    """Whether each element is infinite."""
    return jnp.isinf(checks.array("isinf", "x", x))


@op("isnan_v2", pir=Pir("isnan"), traits=[Elementwise(), numpy_ufunc(np.isnan)])
def isnan(x: ArrayLike) -> Array:
    """Whether each element is NaN."""
    return jnp.isnan(checks.array("isnan", "x", x))


@op("erf", traits=[Elementwise()])
def erf(x: ArrayLike) -> Array:
    """The error function.

    >>> round(jaxops.erf(jnp.array(1.0)).item(), 4)
    0.8427
    """
    return lax.erf(real_valued("erf", x))


@op("square", traits=[Elementwise(), numpy_ufunc(np.square, "iufO"), IntegerBound(lambda x: x * x), FullPrecision()])
def square(x: ArrayLike) -> Array:
    """`x * x`.

    >>> jaxops.square(jnp.array([-2, 3])).tolist()
    [4, 9]
    """
    x = checks.array("square", "x", x)
    return x * x


@op("abs", traits=[Elementwise(), numpy_ufunc(np.abs, "iuf")])
def abs(x: ArrayLike) -> Array:
    """The magnitude. Its gradient at 0 is 0, where JAX's is 1.

    >>> jaxops.abs(jnp.array([-2.0, 3.0])).tolist()
    [2.0, 3.0]
    """
    x = checks.array("abs", "x", x)
    return jnp.where(x == 0, 0, jnp.abs(x)) if is_inexact(x) else jnp.abs(x)


@op("sign", traits=[Elementwise(), numpy_ufunc(np.sign, "iuf")])
def sign(x: ArrayLike) -> Array:
    """-1, 0 or 1, and for a complex number `x / abs(x)`. Its gradient is 0.

    >>> jaxops.sign(jnp.array([-3, 0, 2])).tolist()
    [-1, 0, 1]
    """
    x = checks.array("sign", "x", x)
    return x if x.dtype == bool else jnp.sign(lax.stop_gradient(x))


@op("ceil", traits=[Elementwise(), numpy_ufunc(np.ceil)])
def ceil(x: ArrayLike) -> Array:
    """Round up. Integers keep their dtype.

    >>> jaxops.ceil(jnp.array([-1.5, 1.5])).tolist()
    [-1.0, 2.0]
    """
    return jnp.ceil(checks.not_complex("ceil", "x", x))


@op("floor", traits=[Elementwise(), numpy_ufunc(np.floor)])
def floor(x: ArrayLike) -> Array:
    """Round down. Integers keep their dtype.

    >>> jaxops.floor(jnp.array([-1.5, 1.5])).tolist()
    [-2.0, 1.0]
    """
    return jnp.floor(checks.not_complex("floor", "x", x))


@op("trunc", traits=[Elementwise()])
def _trunc_op(x: Array) -> Array:
    return trunc(x)


def trunc(input: ArrayLike) -> Array:
    """Round toward zero. Integers keep their dtype."""
    return jnp.trunc(lax.stop_gradient(checks.not_complex("trunc", "input", input)))


def round(x: ArrayLike, decimals: int = 0) -> Array:
    """Round to `decimals` places, and halves to the even neighbour. Integers are returned as they are.

    >>> jaxops.round(jnp.array([0.5, 1.5, 2.5])).tolist()
    [0.0, 2.0, 2.0]
    """
    return _round_op(checks.array("round", "x", x), checks.integer("round", "decimals", decimals))


@op(
    "round",
    history=[Added("decimals")],
    meanings=[Before((3, 1), {"half_away_from_zero": True})],
    traits=[
        Elementwise(),
        numpy_function(
            lambda x, decimals, half_away_from_zero: None if decimals or half_away_from_zero else np.rint(x), "f"
        ),
    ],
)
def _round_op(x: Array, decimals: int = 0, half_away_from_zero: bool = False) -> Array:
    if jnp.iscomplexobj(x):
        return lax.complex(*(_round_op(part, decimals, half_away_from_zero) for part in (x.real, x.imag)))
    if not is_inexact(x):
        return x
    method = lax.RoundingMethod.AWAY_FROM_ZERO if half_away_from_zero else lax.RoundingMethod.TO_NEAREST_EVEN
    if not decimals:
        return lax.round(x, method)
    if not -308 <= decimals <= 308:
        raise checks.value_error("round", "decimals", "lie in [-308, 308]", decimals)
    wide = widened(lax.stop_gradient(x))
    unit = opaque_like(wide, 10.0 ** max(decimals, -decimals))  # a rounded reciprocal would move halves
    if decimals > 0:
        return rounded_quotient(lax.round(wide * unit, method), unit).astype(x.dtype)
    return (lax.round(rounded_quotient(wide, unit), method) * unit).astype(x.dtype)


def positive(x: ArrayLike) -> Array:
    """`+x`, which booleans do not have.

    >>> jaxops.positive(jnp.array([-1, 2])).tolist()
    [-1, 2]
    """
    array = operand("positive", "x", x)
    if array.dtype == bool:
        raise type_error("positive", "x", "hold numbers", array.dtype)
    return array
