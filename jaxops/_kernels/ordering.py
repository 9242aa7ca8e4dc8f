"""The order of values, for every op that sorts, ranks or selects. Each function gives places, and has no gradient.

The earlier of equal values comes first, and NaN counts as the largest.
"""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._base.compiled import compiled
from jaxops._base.sizes import is_static
from jaxops._kernels import ordering_cpu
from jaxops._kernels.target import by_platform
from jaxops._kernels.tuned import tuned

_BLOCK = 32
_LEAST_SHARE = 4  # how many times the chosen blocks must fit into a row


@compiled
def order(x: Array, *, axis: int = -1, descending: bool = False) -> Array:
    """The places that sort `x` along `axis`."""
    back = axis % x.ndim - x.ndim

    def on_cpu(x: Array) -> Array | None:
        places = ordering_cpu.first_places(jnp.moveaxis(x, back, -1), x.shape[back], descending)
        return None if places is None else jnp.moveaxis(places, -1, back)

    return tuned(lambda x: jnp.argsort(x, axis, descending=descending).astype(int), on_cpu, lax.stop_gradient(x))


@compiled
def places_at_ranks(rows: Array, ranks: Array) -> Array:
    """Each row's ascending `order` at its `ranks`, which are clipped to it."""

    def plain(rows: Array, ranks: Array) -> Array:
        return jnp.take_along_axis(jnp.argsort(rows).astype(int), ranks, -1, mode="promise_in_bounds")

    ranks = jnp.clip(lax.broadcast_to_rank(ranks, rows.ndim), 0, rows.shape[-1] - 1)
    return tuned(plain, ordering_cpu.ranked_places, lax.stop_gradient(rows), ranks)


@compiled
def extreme_place(x: Array, *, axis: int, largest: bool) -> Array:
    """`argmax` or `argmin`, which keeps `axis`. Here a NaN also counts as the smallest."""
    back = axis % x.ndim - x.ndim

    def on_cpu(x: Array) -> Array | None:
        if math.prod(x.shape[back:]) >= _BLOCK * x.shape[back]:  # XLA then fills its registers with other axes
            return None
        places = ordering_cpu.extreme_places(jnp.moveaxis(x, back, -1), largest)
        return None if places is None else jnp.expand_dims(places, back)

    return tuned(
        lambda x: (jnp.argmax if largest else jnp.argmin)(x, axis, keepdims=True), on_cpu, lax.stop_gradient(x)
    )


@compiled
def top_places(rows: Array, *, k: int, largest: bool = True) -> Array:
    """The places of each row's `k` largest values, or without `largest` of its smallest."""

    def directly(rows: Array) -> Array:
        return lax.top_k(_keys(rows, largest), k)[1]

    def plain(rows: Array) -> Array:
        is_long = is_static((rows.shape[-1], k)) and 0 < _LEAST_SHARE * k * _BLOCK <= rows.shape[-1]
        if not is_long or not jnp.issubdtype(rows.dtype, jnp.floating) or rows.itemsize < 2:
            return directly(rows).astype(int)
        return by_platform(rows, cpu=directly, accelerator=lambda rows: _by_blocks(rows, k, largest)).astype(int)

    rows = lax.stop_gradient(rows)
    return (
        tuned(plain, lambda rows: ordering_cpu.first_places(rows, k, largest), rows) if is_static([k]) else plain(rows)
    )


@compiled
def first_true(mask: Array, *, size: int) -> tuple[Array, Array]:
    """The first `size` places where a vector is true, then zeros; and how many such places it has."""

    def plain(mask: Array) -> tuple[Array, Array]:
        # `jnp.nonzero` would alarm `checkify`.
        turns = jnp.where(mask, jnp.minimum(jnp.cumsum(mask) - 1, size), size)
        return jnp.zeros(size + 1, int).at[turns].set(jnp.arange(mask.size))[:size], mask.sum()

    return tuned(plain, lambda mask: ordering_cpu.first_true(mask, size), mask) if is_static([size]) else plain(mask)


def _keys(values: Array, largest: bool) -> Array:
    """`lax.top_k` orders floats by their bits, which tell the signs of NaN and of zero apart."""
    if not jnp.issubdtype(values.dtype, jnp.floating):
        return values if largest else ~values
    keys = values if largest else -values
    return jnp.where(jnp.isnan(keys), np.nan if largest else -np.nan, jnp.where(keys == 0, 0, keys))


def _by_blocks(rows: Array, k: int, largest: bool) -> Array:
    """The best k values lie in the k blocks with the best maxima, so the keys of the others are never stored."""
    size, lowest = rows.shape[-1], np.iinfo(f"int{8 * rows.itemsize}").min

    def ranks(values: Array) -> Array:
        """Integers in the order of the keys, whose maximum has no rule for NaN."""
        bits = _keys(values, largest).view(f"int{8 * rows.itemsize}")
        return jnp.where(bits < 0, bits ^ ~lowest, bits)

    padded = jnp.pad(ranks(rows), [*[(0, 0)] * (rows.ndim - 1), (0, -size % _BLOCK)], constant_values=lowest)
    maxima = padded.reshape(*rows.shape[:-1], -(-size // _BLOCK), _BLOCK).max(-1)
    starts = jnp.sort(lax.top_k(maxima, k)[1])[..., None] * _BLOCK
    places = lax.collapse(starts + lax.broadcasted_iota(np.int32, (*starts.shape[:-1], _BLOCK), rows.ndim), -2)
    candidates = jnp.where(places < size, ranks(jnp.take_along_axis(rows, places, -1, mode="clip")), lowest)
    return jnp.take_along_axis(places, lax.top_k(candidates, k)[1], -1, mode="promise_in_bounds")
