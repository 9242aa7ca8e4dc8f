"""The ways to stack and unstack, and the rules that choose one."""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._base.sizes import Shape, is_static
from jaxops._kernels.rearrange import Target, rearrange
from jaxops._kernels.workarounds import can_pin_layout, pin_layout

_FEW = 8  # up to this many arrays, or elements in a run, interleave in vector registers
# With this many arrays this short, compiling takes far longer than running, so it decides the spelling.
_MANY = 128
_SHORT = 4096
_BRANCHING = 16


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
    if cpu and count <= _FEW and _interleaves(shape, axis, _FEW):
        return [jnp.moveaxis(jnp.stack(arrays), 0, axis)]
    if gpu and count <= _FEW and _interleaves(shape, axis):
        spread = [jnp.broadcast_to(jnp.expand_dims(x, axis), shape) for x in arrays]
        return [lax.select_n(lax.broadcasted_iota(np.int32, shape, axis), *spread)]
    if (cpu or gpu) and _many_and_short(shape, axis):
        flat = lax.concatenate([x.ravel() for x in arrays], 0)
        return [jnp.moveaxis(flat.reshape(count, *first.shape), 0, axis)]
    return [jnp.stack(arrays, axis)]


def _separate(target: Target, axis: int, arrays: list[Array]) -> list[Array]:
    (x,) = arrays
    # Sliced directly, each output would read every cache line of `x`. One transpose first is cheaper.
    scattered = x.shape[axis] >= _FEW and _interleaves(x.shape, axis)
    if target.is_single("gpu") and scattered:
        return list(jnp.unstack(lax.optimization_barrier(jnp.moveaxis(x, axis, 0))))
    if can_pin_layout(target, x.dtype):
        if _many_and_short(x.shape, axis):
            return _by_tree(jnp.moveaxis(x, axis, 0))
        if scattered:
            return list(jnp.unstack(pin_layout(jnp.moveaxis(x, axis, 0))))
    return list(jnp.unstack(x, axis=axis))


def _by_tree(x: Array) -> list[Array]:
    """Unstack axis 0 through equal chunks. XLA compiles a kernel for each distinct slice, and these repeat."""
    if len(x) <= _BRANCHING:
        return list(jnp.unstack(x))
    step = _BRANCHING
    while step * _BRANCHING < len(x):
        step *= _BRANCHING
    chunks = (lax.optimization_barrier(pin_layout(x[i : i + step])) for i in range(0, len(x), step))
    return [part for chunk in chunks for part in _by_tree(chunk)]
