"""The ways to stack and unstack, and the rules that choose one."""

import functools
import math

import jax.numpy as jnp
from jax import Array, lax

from jaxops._base.sizes import Shape, is_static
from jaxops._kernels import workarounds
from jaxops._kernels.rearrange import rearrange
from jaxops._kernels.taps import selected
from jaxops._kernels.target import Target
from jaxops._kernels.transposes import VECTOR, by_rows
from jaxops._kernels.workarounds import as_bits, can_pin_layout, in_row_order, pin_layout

# With this many arrays this short, compiling takes far longer than running, so it decides the implementation.
_MANY = 128
_SHORT = 4096
_BRANCHING = 16
_BAND = 64  # the elements of each array that a first pass takes apart together
_LINE = 64  # bytes


def join(arrays: list[Array], axis: int) -> Array:
    return rearrange(_join, _separate, axis, arrays)[0]


def separate(x: Array, axis: int) -> list[Array]:
    return rearrange(_separate, _join, axis, [x])


def _interleaves(shape: Shape, axis: int, longest_run: int = 1) -> bool:
    """Whether the stacked array's memory changes from one input to the next every few elements."""
    return axis > 0 and is_static(shape[axis:]) and math.prod(shape[axis + 1 :]) <= longest_run


def _many_and_short(shape: Shape, axis: int) -> bool:
    return is_static(shape) and shape[axis] >= _MANY and math.prod(shape) <= _SHORT * shape[axis]


def _join(target: Target, axis: int, arrays: list[Array]) -> list[Array]:
    count, first = len(arrays), arrays[0]
    shape = (*first.shape[:axis], count, *first.shape[axis:])
    cpu, gpu = target.is_single("cpu"), target.is_single("gpu")
    if cpu and count <= VECTOR and _interleaves(shape, axis, VECTOR):
        interleave = functools.partial(as_bits, target, lambda *arrays: jnp.moveaxis(jnp.stack(arrays), 0, axis + 1))
        return [in_row_order(interleave, *arrays)]
    if gpu and count <= VECTOR and _interleaves(shape, axis):
        return [selected(arrays, axis)]
    if (cpu or gpu) and _many_and_short(shape, axis):
        flat = lax.concatenate([x.ravel() for x in arrays], 0)
        return [jnp.moveaxis(flat.reshape(count, *first.shape), 0, axis)]
    if count > VECTOR and can_pin_layout(target, first.dtype) and is_static(shape) and first.size:
        return [_join_many(target, arrays, shape, axis).reshape(shape)]
    return [jnp.stack(arrays, axis)]


def _join_many(target: Target, arrays: list[Array], shape: Shape, axis: int) -> Array:
    """XLA concatenates more than a few an element at a time: bfloat16 before JAX 0.12, and all types from then on."""
    first = arrays[0]
    if not workarounds.TILES_TRANSPOSES and first.dtype == jnp.bfloat16:
        return as_bits(target, functools.partial(_in_groups, target, axis), *arrays)
    if workarounds.TILES_TRANSPOSES and _interleaves(shape, axis) and len(arrays) >= 4 * VECTOR and first.size % 4 == 0:
        return pin_layout(jnp.stack([x.reshape(-1, math.gcd(first.size, VECTOR)) for x in arrays], 1)).mT
    return jnp.stack(arrays, axis)


def _in_groups(target: Target, axis: int, *arrays: Array) -> Array:
    """A few at a time, and then those stacks."""
    groups = [_join(target, axis, list(arrays[n : n + VECTOR]))[0] for n in range(0, len(arrays), VECTOR)]
    while len(groups) > 1:
        groups = [
            lax.concatenate(list(map(pin_layout, groups[n : n + VECTOR])), axis) for n in range(0, len(groups), VECTOR)
        ]
    return groups[0]


def _separate(target: Target, axis: int, arrays: list[Array]) -> list[Array]:
    (x,) = arrays
    # Sliced directly, each output would read every cache line of `x`. One transpose first is cheaper.
    scattered = x.shape[axis] >= VECTOR and _interleaves(x.shape, axis)
    if target.is_single("gpu") and scattered:
        return list(jnp.unstack(lax.optimization_barrier(jnp.moveaxis(x, axis, 0))))
    if can_pin_layout(target, x.dtype):
        if _many_and_short(x.shape, axis):
            return _by_tree(jnp.moveaxis(x, axis, 0))
        if scattered and _gains_from_transposing(x.shape[axis] * x.itemsize):
            return _by_transposing(target, x, axis)
    return list(jnp.unstack(x, axis=axis))


def _gains_from_transposing(row: int) -> bool:
    """Slices share the cache lines of a short row of so many bytes. Those of a long one spread over the cache."""
    return row >= (_LINE // 2 if workarounds.TILES_TRANSPOSES else _LINE) and (row <= 4 * _LINE or row % _LINE == 0)


def _by_transposing(target: Target, x: Array, axis: int) -> list[Array]:
    count, shape, band = x.shape[axis], x.shape[:axis] + x.shape[axis + 1 :], _BAND if x.itemsize > 2 else VECTOR
    in_few_sets = count * x.itemsize % _LINE == 0 and is_static(shape) and x.size and math.prod(shape) % band == 0
    if workarounds.TILES_TRANSPOSES or not in_few_sets:
        return list(jnp.unstack(pin_layout(jnp.moveaxis(x, axis, 0))))
    bands = as_bits(target, lambda x: by_rows(x.reshape(1, -1, count), band), x)
    return [part.reshape(shape) for part in jnp.unstack(bands, axis=1)]


def _by_tree(x: Array) -> list[Array]:
    """Unstack axis 0 through equal chunks. XLA compiles a kernel for each distinct slice, and these repeat."""
    if len(x) <= _BRANCHING:
        return list(jnp.unstack(x))
    step = _BRANCHING
    while step * _BRANCHING < len(x):
        step *= _BRANCHING
    chunks = (lax.optimization_barrier(pin_layout(x[i : i + step])) for i in range(0, len(x), step))
    return [part for chunk in chunks for part in _by_tree(chunk)]
