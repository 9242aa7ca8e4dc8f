"""Complex numbers and their parts."""

from typing import Annotated

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxops._base import checks
from jaxops._base.declare import In, op
from jaxops._base.traits import Broadcasts
from jaxops._ops.math.operands import inexact, promoted, unary_op

_Complex = Annotated[ArrayLike, In(dtype="complex64")]


@op("complex", traits=[Broadcasts()])
def complex(real: Annotated[ArrayLike, In("X")], imag: Annotated[ArrayLike, In("Y")]) -> Array:
    """`real + 1j * imag`."""
    parts = [checks.floating("complex", "real and imag", x) for x in promoted("complex", real, imag, ("real", "imag"))]
    return lax.complex(*(x.astype(jnp.promote_types(x.dtype, np.float32)) for x in jnp.broadcast_arrays(*parts)))


def polar(abs: ArrayLike, angle: ArrayLike) -> Array:
    """The complex numbers of these magnitudes and angles."""
    abs, angle = promoted("polar", abs, angle, ("abs", "angle"))
    return complex(abs * jnp.cos(angle), abs * jnp.sin(angle))


@unary_op("real")
def real(x: _Complex) -> Array:
    """The real part."""
    return jnp.real(checks.array("real", "x", x))


@unary_op("imag")
def imag(x: _Complex) -> Array:
    """The imaginary part."""
    return jnp.imag(checks.array("imag", "x", x))


@unary_op("conj")
def conj(x: ArrayLike) -> Array:
    """The complex conjugate."""
    return jnp.conj(checks.array("conj", "x", x))


@unary_op("angle")
def angle(x: ArrayLike) -> Array:
    """The phase in radians. At 0 it is 0, and so is its gradient."""
    x = inexact("angle", x)
    if not jnp.iscomplexobj(x):
        return lax.stop_gradient(jnp.where(jnp.isnan(x), x, jnp.where(x < 0, np.pi, 0)))
    return jnp.where(x == 0, jnp.angle(lax.stop_gradient(x)), jnp.angle(jnp.where(x == 0, 1, x)))
