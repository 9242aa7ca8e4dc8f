"""Views of an array in another shape or dtype, or through strides. Here they are copies."""

from __future__ import annotations

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike, DTypeLike

from jaxops._base import checks, dtypes, numbers
from jaxops._base.checks import Ints, value_error
from jaxops._base.numbers import Integer
from jaxops._base.sizes import divided, require_at_least, surely_less
from jaxops._ops.creation.filling import new_shape
from jaxops._ops.manipulation import shapes, traced_slices
from jaxops._ops.shared.host import is_known


def view(x: ArrayLike, shape_or_dtype: list[int] | tuple[int, ...] | np.ndarray | DTypeLike) -> Array:
    """`reshape`, or with a dtype the same bytes read as that, which resizes the last axis."""
    x = checks.array("view", "x", x)
    if isinstance(shape_or_dtype, list | tuple | np.ndarray):
        return shapes.reshape(x, shape_or_dtype)
    dtype = dtypes.from_argument("view", shape_or_dtype)
    if dtype != np.dtype(shape_or_dtype):
        raise value_error("view", "shape_or_dtype", "have at most 32 bits without jax_enable_x64", shape_or_dtype)
    if dtype.itemsize != x.itemsize:
        rule, got = f"have a last axis that holds whole elements of {dtype}", f"{x.dtype} of shape {x.shape}"
        if not x.ndim:
            raise value_error("view", "x", rule, got)
        divided("view", "x", rule, got, x.shape[-1] * x.itemsize, dtype.itemsize)
    return x.view(dtype)


def view_as(x: ArrayLike, other: ArrayLike) -> Array:
    """`x` in the shape of `other`."""
    return shapes.reshape(x, checks.array("view_as", "other", other).shape)


def unfold(x: ArrayLike, axis: int, size: int, step: int) -> Array:
    """Windows of `size` entries, `step` apart, along `axis`. A new last axis runs through each window.

    >>> jaxops.unfold(jnp.arange(5), 0, 3, 2).tolist()
    [[0, 1, 2], [2, 3, 4]]
    """
    op = "unfold"
    x = checks.array(op, "x", x)
    axis, size, step = (
        checks.axis(op, "axis", axis, x.ndim),
        checks.at_least(op, "size", size, 0),
        checks.at_least(op, "step", step, 1),
    )
    require_at_least(op, "size", f"not exceed the size {x.shape[axis]} of the axis", size, x.shape[axis], size)
    firsts = step * jnp.arange((x.shape[axis] - size) // step + 1)
    return jnp.moveaxis(jnp.take(x, firsts[:, None] + jnp.arange(size)[None], axis), axis + 1, -1)


def as_strided(x: ArrayLike, shape: Ints, stride: Ints, offset: Integer = 0) -> Array:
    """Elements of the flattened `x`, `stride[n]` apart along axis `n`. As in Paddle, `offset` counts bytes."""
    op = "as_strided"
    x, shape, stride = (
        checks.array(op, "x", x),
        new_shape(op, shape),
        checks.integers(op, "stride", stride, symbolic=True),
    )
    if len(stride) != len(shape) or any(surely_less(step, 0) for step in stride):
        raise value_error(op, "stride", f"hold a step of 0 or more for each size of {shape}", stride)
    rule, offset = f"be a multiple of {x.itemsize} bytes", numbers.integer(op, "offset", offset)
    least = checks.at_least(op, "offset", offset, 0) if is_known(offset) else 0
    first = divided(op, "offset", rule, offset, least, x.itemsize)
    end = 0 if 0 in shape else first + 1 + sum((size - 1) * step for size, step in zip(shape, stride))
    require_at_least(op, "shape and stride", f"stay within the {x.size} elements of x", (shape, stride), x.size, end)
    steps = (lax.broadcasted_iota(int, shape, axis) * step for axis, step in enumerate(stride))
    flat = x.ravel()
    if not is_known(offset):
        flat = traced_slices.read_window(flat, 0, jnp.where(offset % x.itemsize == 0, offset // x.itemsize, -1), end)
    return flat[sum(steps, jnp.full(shape, first))]
