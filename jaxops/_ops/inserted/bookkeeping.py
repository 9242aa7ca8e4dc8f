"""Small ops that passes insert: for gradients, aliases, random keys, layouts and precision."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._base.declare import op
from jaxops._base.traits import Copies, Elementwise, OnHost, Rows
from jaxops._ops.shared.tangents import with_tangent_of


@op("_stop_gradient", pir=None, traits=[Elementwise(), Copies(), OnHost(lambda x: x)])
def _stop_gradient(x: Array) -> Array:
    return lax.stop_gradient(x)


def _new_tag(count: Array, source: Array | None = None) -> tuple[Array, Array]:
    """A new tensor's number and its memory's, which is that of `source` if it has one."""
    new = count + np.int32(1)
    tensor, memory = np.eye(2, dtype=np.int32)
    return new, new * tensor + (new if source is None else source) * memory


op("_new_tag", outputs="Count Out", pir=None, traits=[OnHost(_new_tag)])(_new_tag)


def _after_write_on_host(x: np.ndarray, own: np.ndarray, written: np.ndarray, writer: np.ndarray) -> np.ndarray:
    return written if own[1] == writer[1] and x.shape == written.shape else x


@op("_after_write", pir=None, traits=[OnHost(_after_write_on_host)])
def _after_write(x: Array, own: Array, written: Array, writer: Array) -> Array:
    """`x`, once another variable is written. The gradient of a tensor knows nothing of a write to its detached view."""
    if x.shape != written.shape:
        return x
    written = written.astype(x.dtype)
    seen = with_tangent_of(x, lax.stop_gradient(written), 1) if jnp.issubdtype(x.dtype, jnp.inexact) else written
    return jnp.where(own[0] == writer[0], written, jnp.where(own[1] == writer[1], seen, x))


@op(
    "_at_least_1d",
    pir=None,
    traits=[Copies(), Rows(when=lambda _, ranks: ranks["X"] > 0), OnHost(lambda x: np.atleast_1d(x))],
)
def _at_least_1d(x: Array) -> Array:
    return x if x.ndim else x.reshape(1)


@op("_fold_in", pir=None)
def _fold_in(x: Array, step: Array | None = None, number: int = 0) -> Array:
    return jax.random.fold_in(x, number if step is None else step)


@op("_channels_last", pir=None)
def _channels_last(x: Array, start: int = -1) -> Array:
    """An NCHW image as NHWC. An operand of lower rank lies along the image's axes from `start`, or at their end."""
    before = 4 - x.ndim if start < 0 else min(start, 4 - x.ndim)
    return x.reshape((1,) * before + x.shape + (1,) * (4 - before - x.ndim)).transpose(0, 2, 3, 1) if x.ndim else x


@op("_channels_first", pir=None)
def _channels_first(x: Array) -> Array:
    return x.transpose(0, 3, 1, 2)


@op("_recast", pir=None, traits=[Elementwise()])
def _recast(x: Array, was: str, dtype: str) -> Array:
    """`x` as `dtype`, if it has the dtype `was`."""
    return x.astype(dtype) if x.dtype == was else x
