"""Shorthands for joining, cutting and viewing arrays, which Paddle builds from its other ops."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, overload

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.core import min_dim
from jax.typing import ArrayLike, DTypeLike

from jaxops._base import checks, dtypes, numbers
from jaxops._base.checks import Ints, message
from jaxops._base.numbers import Integer, Offsets
from jaxops._base.sizes import (
    divided,
    is_less,
    require_at_least,
    surely_less,
)
from jaxops._ops.shared.host import (
    is_known,
)
from jaxops._ops.tensor import joining, shapes, slicing, windows
from jaxops._ops.tensor.conversion import array_or_data
from jaxops._ops.tensor.creation import new_shape


def _each(op: str, inputs: Sequence[Any], widen: Any) -> Any:
    if len(inputs) == 1 and isinstance(inputs[0], list | tuple):
        inputs = (
            inputs[0] if any(isinstance(checks.unwrapped(item), Array | np.ndarray) for item in inputs[0]) else inputs
        )
    results = [widen(array_or_data(op, f"inputs[{i}]", item)) for i, item in enumerate(inputs)]
    return results[0] if len(results) == 1 else results


@overload
def atleast_1d(x: ArrayLike, /) -> Array: ...
@overload
def atleast_1d(*inputs: ArrayLike) -> list[Array]: ...
def atleast_1d(*inputs: ArrayLike) -> Array | list[Array]:
    """The array, or a list of the arrays, with axes of size 1 added up to one dimension, as in NumPy."""
    return _each("atleast_1d", inputs, jnp.atleast_1d)


@overload
def atleast_2d(x: ArrayLike, /) -> Array: ...
@overload
def atleast_2d(*inputs: ArrayLike) -> list[Array]: ...
def atleast_2d(*inputs: ArrayLike) -> Array | list[Array]:
    """The array, or a list of the arrays, with axes of size 1 added up to two dimensions, as in NumPy."""
    return _each("atleast_2d", inputs, jnp.atleast_2d)


@overload
def atleast_3d(x: ArrayLike, /) -> Array: ...
@overload
def atleast_3d(*inputs: ArrayLike) -> list[Array]: ...
def atleast_3d(*inputs: ArrayLike) -> Array | list[Array]:
    """The array, or a list of the arrays, with axes of size 1 added up to three dimensions, as in NumPy."""
    return _each("atleast_3d", inputs, jnp.atleast_3d)


def hstack(x: Sequence[ArrayLike]) -> Array:
    """Join along axis 1, or vectors end to end."""
    arrays = checks.arrays("hstack", "x", x)
    return joining.concat(arrays, int(arrays[0].ndim > 1))


def vstack(x: Sequence[ArrayLike]) -> Array:
    """Join along axis 0, with each vector as a row."""
    return joining.concat([jnp.atleast_2d(item) for item in checks.arrays("vstack", "x", x)])


def dstack(x: Sequence[ArrayLike]) -> Array:
    """Join along axis 2, after `atleast_3d`."""
    return joining.concat([jnp.atleast_3d(item) for item in checks.arrays("dstack", "x", x)], 2)


def column_stack(x: Sequence[ArrayLike]) -> Array:
    """Join along axis 1, with each vector as a column."""
    return joining.concat(
        [item if item.ndim > 1 else item.reshape(item.size, 1) for item in checks.arrays("column_stack", "x", x)], 1
    )


def tensor_split(x: ArrayLike, num_or_indices: Ints, axis: int = 0) -> list[Array]:
    """Split at the given positions, or into that many parts, of which the earlier ones may be longer by one."""
    op, name = "tensor_split", "num_or_indices"
    x = checks.array(op, "x", x)
    axis = checks.axis(op, "axis", axis, x.ndim)
    if isinstance(num_or_indices, list | tuple):
        cuts = checks.integers(op, name, num_or_indices, symbolic=True)
    else:
        count = checks.at_least(op, name, num_or_indices, 1)
        cuts = tuple(n * (x.shape[axis] // count) + min_dim(n, x.shape[axis] % count) for n in range(1, count))
    return [slicing.read_slice(op, x, [axis], [start], [end]) for start, end in zip((0, *cuts), (*cuts, x.shape[axis]))]


def narrow(input: ArrayLike, dim: int, start: Integer, length: int) -> Array:
    """`length` entries along `dim`, from `start` on. `start` may be traced, and then a block out of range is NaN.

    >>> jax.jit(lambda start: jaxops.narrow(jnp.arange(5), 0, start, 2))(3).tolist()
    [3, 4]
    """
    op = "narrow"
    input = checks.array(op, "input", input)
    dim, start = checks.axis(op, "dim", dim, input.ndim), numbers.integer(op, "start", start, symbolic=True)
    length, size = checks.integer(op, "length", length, symbolic=True), input.shape[dim]
    if not is_known(start):
        for larger, smaller in ((length, 0), (size, length)):
            require_at_least(op, "length", f"lie in [0, {size}]", length, larger, smaller)
        return windows.read_window(input, dim, jnp.where(start < 0, start + size, start), length)
    first = start + size if is_less(op, "start", start, 0) else start
    for larger, smaller in ((first, 0), (length, 0), (size, first + length)):
        require_at_least(op, "start and length", f"lie within the size {size}", (start, length), larger, smaller)
    return slicing.read_slice(op, input, [dim], [first], [first + length])


def slice_scatter(x: ArrayLike, value: ArrayLike, axes: Ints, starts: Offsets, ends: Offsets, strides: Ints) -> Array:
    """`x` with `value` broadcast into what `strided_slice` would read.

    `starts` and `ends` may be traced, as when a cache is filled. If `value` then does not fit, nothing is written.

    >>> write = jax.jit(lambda at: jaxops.slice_scatter(jnp.zeros(4), jnp.ones(2), [0], [at], [at + 2], [1]))
    >>> write(1).tolist()
    [0.0, 1.0, 1.0, 0.0]
    """
    op = "slice_scatter"
    steps = checks.integers(op, "strides", strides)
    x, value = checks.array(op, "x", x), checks.array(op, "value", value)
    starts, ends = numbers.integers(op, "starts", starts), numbers.integers(op, "ends", ends)
    if numbers.is_traced(*starts, *ends):
        return windows.write_window(op, x, value, checks.axes(op, "axes", axes, x.ndim), starts, ends, steps)
    return slicing.write_slice(x, value, axes, starts, ends, steps, op=op)


def select_scatter(x: ArrayLike, values: ArrayLike, axis: int, index: ArrayLike) -> Array:
    """`x` with `values` as its entry `index` along `axis`. The index may be traced."""
    op = "select_scatter"
    x, values, index = checks.array(op, "x", x), checks.array(op, "values", values), checks.unwrapped(index)
    axis = checks.axis(op, "axis", axis, x.ndim)
    if is_known(index):
        index, size = checks.integer(op, "index", index), x.shape[axis]
        require_at_least(op, "index", f"lie in [-{size}, {size})", index, size, max(index + 1, -index))
    else:
        index = checks.integer_array(op, "index", index).reshape(())
    return slicing.write_slice(x, values, [axis], [index], [index + 1], [1], [axis], op=op)


def view(x: ArrayLike, shape_or_dtype: list[int] | tuple[int, ...] | np.ndarray | DTypeLike) -> Array:
    """`reshape`, or with a dtype the same bytes read as that, which resizes the last axis."""
    x = checks.array("view", "x", x)
    if isinstance(shape_or_dtype, list | tuple | np.ndarray):
        return shapes.reshape(x, shape_or_dtype)
    dtype = dtypes.from_argument("view", shape_or_dtype)
    if dtype != np.dtype(shape_or_dtype):
        raise ValueError(
            message("view", "shape_or_dtype", "have at most 32 bits without jax_enable_x64", shape_or_dtype)
        )
    if dtype.itemsize != x.itemsize:
        rule, got = f"have a last axis that holds whole elements of {dtype}", f"{x.dtype} of shape {x.shape}"
        if not x.ndim:
            raise ValueError(message("view", "x", rule, got))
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
        raise ValueError(message(op, "stride", f"hold a step of 0 or more for each size of {shape}", stride))
    rule, offset = f"be a multiple of {x.itemsize} bytes", numbers.integer(op, "offset", offset)
    least = checks.at_least(op, "offset", offset, 0) if is_known(offset) else 0
    first = divided(op, "offset", rule, offset, least, x.itemsize)
    end = 0 if 0 in shape else first + 1 + sum((size - 1) * step for size, step in zip(shape, stride))
    require_at_least(op, "shape and stride", f"stay within the {x.size} elements of x", (shape, stride), x.size, end)
    steps = (lax.broadcasted_iota(int, shape, axis) * step for axis, step in enumerate(stride))
    flat = x.ravel()
    if not is_known(offset):
        flat = windows.read_window(flat, 0, jnp.where(offset % x.itemsize == 0, offset // x.itemsize, -1), end)
    return flat[sum(steps, jnp.full(shape, first))]
