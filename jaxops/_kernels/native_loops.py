"""Loops over single elements, which XLA's CPU compiler turns into one native function.

XLA does that for a call with the attribute `xla_cpu_small_call`, and LLVM then optimises it as it would C. A step takes
about a nanosecond. So an algorithm that is sequential, such as a radix sort or a running sum, can be written as it is.

An array in a loop is updated in place only if each read of it comes before the write, and leads to it. It must not hold
narrow floats, which XLA would widen and narrow again in every step.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._kernels.own_call import in_own_call

_T = TypeVar("_T")

MOST_ELEMENTS = 2**31 - 1  # places are int32


def native(function: Callable[..., _T], *arrays: Array) -> _T:
    """`function(*arrays)`, on one thread."""
    # A second result makes the last operation a tuple. JAX 0.10 fails to compile one that it would split over threads.
    return in_own_call(lambda *arrays: (function(*arrays), np.int32(0)), *arrays, attribute="xla_cpu_small_call")[0]


def loop(start: Any, end: Any, body: Callable[[Array, _T], _T], carry: _T) -> _T:
    """`lax.fori_loop` with an int32 counter. It also stands for `if`, as a branch would copy its arrays."""

    def step(state: tuple[Array, _T]) -> tuple[Array, _T]:
        return state[0] + 1, body(*state)

    return lax.while_loop(lambda state: state[0] < end, step, (jnp.asarray(start, np.int32), carry))[1]


def read(x: Array, *place: Any) -> Array:
    """`x[place]`, which must exist."""
    rest = x.shape[len(place) :]
    sizes = (1,) * len(place) + rest

    def sliced(x: Array, *starts: Array) -> Array:
        return lax.dynamic_slice(x, starts, sizes, allow_negative_indices=False).reshape(rest)

    if rest or jax.__version_info__ >= (0, 12):
        return sliced(x, *_starts(x, place))
    # Older releases would repeat the read for each use, and then copy the array to keep those before a write.
    return in_own_call(sliced, x, *_starts(x, place))


def read_run(x: Array, length: int, *place: Any) -> Array:
    """`length` elements along the last axis, from `place` on."""
    sizes = (1,) * (x.ndim - 1) + (length,)
    return lax.dynamic_slice(x, _starts(x, place), sizes, allow_negative_indices=False).reshape(length)


def write(x: Array, value: Any, *place: Any) -> Array:
    """`x.at[place].set(value)`. A vector at the place of an element is a run from there on."""
    update = lax.broadcast_to_rank(jnp.asarray(value, x.dtype), x.ndim)
    return lax.dynamic_update_slice(x, update, _starts(x, place), allow_negative_indices=False)


def _starts(x: Array, place: tuple[Any, ...]) -> list[Array]:
    return [jnp.asarray(index, np.int32) for index in (*place, *[0] * (x.ndim - len(place)))]
