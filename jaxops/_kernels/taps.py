"""The pixels that each tap of a sliding window meets, as a new axis, and the sum that is its transpose."""

import functools
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._base.windows import spread

MOST_TAPS = 16  # along one axis; each compiles a term of its own


def selected(parts: Sequence[Array], axis: int) -> Array:
    """`jnp.stack` as one loop of selections. The masks are constants, as a GPU would spend a kernel on each."""
    shape = (*parts[0].shape[:axis], len(parts), *parts[0].shape[axis:])
    places = np.arange(len(parts)).reshape(spread([-1], (axis,), 1, len(shape)))
    result, *others = (jnp.broadcast_to(jnp.expand_dims(x, axis), shape) for x in parts)
    for place, x in enumerate(others, 1):
        result = lax.select(jnp.broadcast_to(places == place, shape), x, result)
    return result


def unfolded(x: Array, axis: int, kernel: int, stride: int, dilation: int, to: int) -> Array:
    """With the taps along `axis` on the new axis `to`."""
    span = x.shape[axis] - (kernel - 1) * dilation
    starts = range(0, kernel * dilation, dilation)
    return selected([lax.slice_in_dim(x, start, start + span, stride, axis % x.ndim) for start in starts], to)


def folded(parts: Sequence[Array], axis: int, size: int, stride: int, dilation: int, before: int) -> Array:
    """Each tap's part, added to the pixels that it meets in an image of `size` that had `before` padded to it."""

    def placed(tap: int, part: Array) -> Array:
        start = tap * dilation - before
        sides = (start, size - start - (part.shape[axis] - 1) * stride - 1, stride - 1)
        return lax.pad(part, part.dtype.type(0), spread([sides], (axis % part.ndim,), (0, 0, 0), part.ndim))

    return functools.reduce(lax.add, (placed(tap, part) for tap, part in enumerate(parts)))
