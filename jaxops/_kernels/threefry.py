"""JAX's default random bits, about ten times as fast on CPU.

There JAX computes Threefry's twenty rounds in a loop that stores both words of every element after each four. Written
out, they fuse into one pass. The bits are the same.
"""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.random import define_prng_impl, threefry_prng_impl

from jaxops._base.plain import is_plain
from jaxops._kernels.own_call import in_own_call
from jaxops._kernels.tuned import tuned

_LEAST_ELEMENTS = 2048
_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))


def fast_key(key: Array) -> Array:
    """The same key, for one of `jax.random`'s samplers that only takes bits from it."""
    if is_plain() or jax.random.key_impl(key) != threefry_prng_impl.name:
        return key
    return jax.random.wrap_key_data(jax.random.key_data(key), impl=_UNROLLED)


def _random_bits(key: Array, width: int, shape: tuple[int, ...]) -> Array:
    counts_elements = jax.threefry_partitionable.value

    def on_cpu(key: Array) -> Array | None:
        if not counts_elements or width > 32 or not _LEAST_ELEMENTS <= key.size // 2 * math.prod(shape) < 2**32:
            return None
        words = [lax.expand_dims(word, range(-len(shape), 0)) for word in jnp.unstack(key, axis=-1)]
        # In a call, or XLA would hash again for each use of the bits.
        return in_own_call(functools.partial(_hashed, shape), *words)

    def plain(key: Array) -> Array:
        return threefry_prng_impl.random_bits(key, width, shape)

    return tuned(plain, on_cpu, key) if all(type(size) is int for size in shape) else plain(key)


def _hashed(shape: tuple[int, ...], first: Array, second: Array) -> Array:
    counter = lax.iota(np.uint32, math.prod(shape)).reshape(shape)
    schedule = first, second, first ^ second ^ np.uint32(0x1BD11BDA)
    left, right = first, counter + second
    for number in range(1, 6):
        for distance in _ROTATIONS[(number - 1) % 2]:
            left = left + right
            right = (right << distance | right >> 32 - distance) ^ left
        left, right = left + schedule[number % 3], right + (schedule[(number + 1) % 3] + number)
    return left ^ right


_UNROLLED = define_prng_impl(
    key_shape=threefry_prng_impl.key_shape,
    seed=threefry_prng_impl.seed,
    split=threefry_prng_impl.split,
    random_bits=_random_bits,
    fold_in=threefry_prng_impl.fold_in,
    name="unrolled_threefry",
    tag="ufry",
)
