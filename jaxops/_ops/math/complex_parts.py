"""Complex numbers and their parts."""

from __future__ import annotations

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxops._base import checks
from jaxops._base.declare import In, has_traits, op
from jaxops._base.dtypes import widened
from jaxops._base.traits import Broadcasts, Elementwise, ReadsNoFloats
from jaxops._kernels import elementary
from jaxops._ops.shared.promotion import inexact, promoted
from jaxops._ops.shared.tangents import with_tangent_of


@op("complex", slots={"real": In("X"), "imag": In("Y")}, traits=[Broadcasts()])
def complex(real: ArrayLike, imag: ArrayLike) -> Array:
    """`real + 1j * imag`."""
    parts = [checks.floating("complex", "real and imag", x) for x in promoted("complex", real, imag, ("real", "imag"))]
    return lax.complex(*jnp.broadcast_arrays(*map(widened, parts)))


@has_traits(ReadsNoFloats())
def polar(abs: ArrayLike, angle: ArrayLike) -> Array:
    """The complex numbers of these magnitudes and angles."""
    abs, angle = map(widened, promoted("polar", abs, angle, ("abs", "angle")))
    return complex(abs * elementary.cos(angle), abs * elementary.sin(angle))


@op("real", slots={"x": In(dtype="complex64")}, traits=[Elementwise()])
def real(x: ArrayLike) -> Array:
    """The real part."""
    return jnp.real(checks.array("real", "x", x))


@op("imag", slots={"x": In(dtype="complex64")}, traits=[Elementwise()])
def imag(x: ArrayLike) -> Array:
    """The imaginary part."""
    return jnp.imag(checks.array("imag", "x", x))


@op("conj", traits=[Elementwise()])
def conj(x: ArrayLike) -> Array:
    """The complex conjugate."""
    return jnp.conj(checks.array("conj", "x", x))


@op("angle", traits=[Elementwise()])
def angle(x: ArrayLike) -> Array:
    """The phase in radians. At 0 it is 0, and so is its gradient."""
    x = inexact("angle", x)
    if not jnp.iscomplexobj(x):
        return lax.stop_gradient(jnp.where(jnp.isnan(x), x, jnp.where(x < 0, np.pi, 0)))
    fixed, safe = lax.stop_gradient(x), jnp.where(x == 0, 1, x)
    return with_tangent_of(jnp.arctan2(safe.imag, safe.real), elementary.atan2(fixed.imag, fixed.real), 1)
