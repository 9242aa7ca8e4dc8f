"""Elementwise functions of one array. Those with fractional results take integers as float32."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxops._base import checks
from jaxops._base.declare import Added, Before, Pir
from jaxops._base.traits import IntegerBound
from jaxops._ops.math.operands import hosted, inexact, is_inexact, real_valued, unary_op


@unary_op("acos")
def acos(x: ArrayLike) -> Array:
    """The inverse cosine."""
    return jnp.arccos(inexact("acos", x))


@unary_op("acosh")
def acosh(x: ArrayLike) -> Array:
    """The inverse hyperbolic cosine."""
    return jnp.arccosh(inexact("acosh", x))


@unary_op("asin")
def asin(x: ArrayLike) -> Array:
    """The inverse sine."""
    return jnp.arcsin(inexact("asin", x))


@unary_op("asinh")
def asinh(x: ArrayLike) -> Array:
    """The inverse hyperbolic sine."""
    return jnp.arcsinh(inexact("asinh", x))


@unary_op("atan")
def atan(x: ArrayLike) -> Array:
    """The inverse tangent."""
    return jnp.arctan(inexact("atan", x))


@unary_op("atanh")
def atanh(x: ArrayLike) -> Array:
    """The inverse hyperbolic tangent."""
    return jnp.arctanh(inexact("atanh", x))


@unary_op("cos")
def cos(x: ArrayLike) -> Array:
    """The cosine."""
    return jnp.cos(inexact("cos", x))


@unary_op("cosh")
def cosh(x: ArrayLike) -> Array:
    """The hyperbolic cosine."""
    return jnp.cosh(inexact("cosh", x))


@unary_op("sin")
def sin(x: ArrayLike) -> Array:
    """The sine."""
    return jnp.sin(inexact("sin", x))


@unary_op("sinh")
def sinh(x: ArrayLike) -> Array:
    """The hyperbolic sine."""
    return jnp.sinh(inexact("sinh", x))


@unary_op("tan")
def tan(x: ArrayLike) -> Array:
    """The tangent."""
    return jnp.tan(inexact("tan", x))


@unary_op("tanh")
def tanh(x: ArrayLike) -> Array:
    """The hyperbolic tangent."""
    return jnp.tanh(inexact("tanh", x))


@unary_op("exp", np.exp)
def exp(x: ArrayLike) -> Array:
    """e to the power `x`."""
    return jnp.exp(inexact("exp", x))


@unary_op("expm1")
def expm1(x: ArrayLike) -> Array:
    """`exp(x) - 1`, accurate near 0."""
    return jnp.expm1(inexact("expm1", x))


@unary_op("log", np.log)
def log(x: ArrayLike) -> Array:
    """The natural logarithm."""
    return jnp.log(inexact("log", x))


@unary_op("log10")
def log10(x: ArrayLike) -> Array:
    """The logarithm to base 10."""
    return jnp.log10(inexact("log10", x))


@unary_op("log1p")
def log1p(x: ArrayLike) -> Array:
    """`log(1 + x)`, accurate near 0."""
    return jnp.log1p(inexact("log1p", x))


@unary_op("log2", np.log2)
def log2(x: ArrayLike) -> Array:
    """The logarithm to base 2."""
    return jnp.log2(inexact("log2", x))


@unary_op("reciprocal", np.reciprocal)
def reciprocal(x: ArrayLike) -> Array:
    """`1 / x`."""
    return jnp.reciprocal(inexact("reciprocal", x))


@unary_op("rsqrt")
def rsqrt(x: ArrayLike) -> Array:
    """`1 / sqrt(x)`."""
    return lax.rsqrt(inexact("rsqrt", x))


@unary_op("sqrt", np.sqrt)
def sqrt(x: ArrayLike) -> Array:
    """The square root."""
    return jnp.sqrt(inexact("sqrt", x))


@unary_op("isfinite_v2", np.isfinite, pir=Pir("isfinite"))
def isfinite(x: ArrayLike) -> Array:
    """Whether each element is neither infinite nor NaN."""
    return jnp.isfinite(checks.array("isfinite", "x", x))


@unary_op("isinf_v2", np.isinf, pir=Pir("isinf"))
def isinf(x: ArrayLike) -> Array:
    """Whether each element is infinite."""
    return jnp.isinf(checks.array("isinf", "x", x))


@unary_op("isnan_v2", np.isnan, pir=Pir("isnan"))
def isnan(x: ArrayLike) -> Array:
    """Whether each element is NaN."""
    return jnp.isnan(checks.array("isnan", "x", x))


@unary_op("erf")
def erf(x: ArrayLike) -> Array:
    """The error function."""
    return lax.erf(real_valued("erf", x))


@unary_op("square", np.square, "iufO", traits=[IntegerBound(lambda x: x * x)])
def square(x: ArrayLike) -> Array:
    """`x * x`."""
    x = checks.array("square", "x", x)
    return x * x


@unary_op("abs", np.abs, "iuf")
def abs(x: ArrayLike) -> Array:
    """The magnitude. Its gradient at 0 is 0, where JAX's is 1."""
    x = checks.array("abs", "x", x)
    return jnp.where(x == 0, 0, jnp.abs(x)) if is_inexact(x) else jnp.abs(x)


@unary_op("sign", np.sign, "iuf")
def sign(x: ArrayLike) -> Array:
    """-1, 0 or 1, and for a complex number `x / abs(x)`. Its gradient is 0."""
    x = checks.array("sign", "x", x)
    return x if x.dtype == bool else jnp.sign(lax.stop_gradient(x))


@unary_op("ceil", np.ceil)
def ceil(x: ArrayLike) -> Array:
    """Round up. Integers keep their dtype."""
    return jnp.ceil(checks.real("ceil", "x", x))


@unary_op("floor", np.floor)
def floor(x: ArrayLike) -> Array:
    """Round down. Integers keep their dtype."""
    return jnp.floor(checks.real("floor", "x", x))


@unary_op("trunc")
def _trunc_op(x: Array) -> Array:
    return trunc(x)


def trunc(input: ArrayLike) -> Array:
    """Round toward zero. Integers keep their dtype."""
    return jnp.trunc(lax.stop_gradient(checks.real("trunc", "input", input)))


def round(x: ArrayLike, decimals: int = 0) -> Array:
    """Round to `decimals` places, and halves to the even neighbour. Integers are returned as they are.

    >>> round(jnp.array([0.5, 1.5, 2.5])).tolist()
    [0.0, 2.0, 2.0]
    """
    return _round_op(checks.array("round", "x", x), checks.integer("round", "decimals", decimals))


@unary_op(
    "round",
    history=[Added("decimals")],
    meanings=[Before((3, 1), {"half_away_from_zero": True})],
    traits=[
        hosted(lambda x, decimals, half_away_from_zero: None if decimals or half_away_from_zero else np.rint(x), "f")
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
        raise ValueError(checks.message("round", "decimals", "lie in [-308, 308]", decimals))
    wide = lax.stop_gradient(x).astype(jnp.promote_types(x.dtype, np.float32))
    # XLA would multiply by the reciprocal of a constant, which moves halves.
    unit = lax.optimization_barrier(jnp.full_like(wide, 10.0 ** max(decimals, -decimals)))
    out = lax.round(wide * unit, method) / unit if decimals > 0 else lax.round(wide / unit, method) * unit
    return out.astype(x.dtype)
