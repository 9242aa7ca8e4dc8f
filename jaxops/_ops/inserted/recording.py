"""The ops that the recorder of layers inserts. Pickled models hold them, so their names and meanings must stay."""

import base64
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._base import checks
from jaxops._base.declare import Integers, op
from jaxops._base.traits import Broadcasts, OnHost
from jaxops._ops.shared.tangents import with_tangent_of


def _decoded(shape: Sequence[int], dtype: str, data: str) -> np.ndarray:
    return np.frombuffer(base64.b64decode(data), jnp.dtype(dtype)).reshape(shape)


@op("_constant", pir=None, traits=[OnHost(_decoded)])
def _constant(shape: Sequence[int] = (), dtype: str = "bool", data: str = "AA==") -> Array:
    """`data` is its bytes in base 64."""
    return checks.array("_constant", "data", _decoded(shape, dtype, data))


@op("_overwritten", pir=None, traits=[Broadcasts(), OnHost(lambda x, new: new.astype(x.dtype))])
def _overwritten(x: Array, new: Array) -> Array:
    """`new`, with the gradient that `x` had, as after a write that Paddle's autograd does not see."""
    new = lax.stop_gradient(new).astype(x.dtype)
    return with_tangent_of(x, new, 1) if jnp.issubdtype(x.dtype, jnp.inexact) else new


@op("_positions", pir=None)
def _positions(x: Array) -> Array:
    return jnp.arange(x.size, dtype=np.int32).reshape(x.shape)


@op("_written_at", pir=None)
def _written_at(x: Array, positions: Integers, new: Array) -> Array:
    """`x`, with `new` at those positions of its elements."""
    return x.ravel().at[positions.ravel()].set(new.ravel().astype(x.dtype), unique_indices=True).reshape(x.shape)
