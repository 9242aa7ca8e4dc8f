"""Sorting on CPU, where XLA's own sort calls a function for each comparison.

Values become unsigned keys in the same order, so the algorithms are stable and know nothing of NaN.
"""

import functools
from collections.abc import Callable
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._base.x64 import call_in_x64
from jaxops._kernels import radix_sort
from jaxops._kernels.native_loops import MOST_ELEMENTS, loop, native, read, write
from jaxops._kernels.own_call import in_own_call

_LEAST_ELEMENTS = 2048  # that repay compiling the loops
_LONGEST_IN_NETWORK = 2048
_CACHED = 2**17  # the keys that a network sorts at once
_MOST_SELECTED = 2  # the ranks that are found one by one faster than by a sort
_CHUNKS = 16  # of a row, which one loop reads side by side
_SHORT = 32  # the longest reduction into which XLA fuses its operand


def _unsigned_keys(x: Array, descending: bool) -> Array:
    """All NaNs are one value, the largest, and so are both zeros."""
    unsigned = np.dtype(f"uint{8 * x.itemsize}").type
    bits, sign = (x.astype(unsigned) if x.dtype == bool else x.view(unsigned)), unsigned(1 << 8 * x.itemsize - 1)
    if jnp.issubdtype(x.dtype, jnp.floating):
        magnitude, infinity = bits & ~sign, np.array(np.inf, x.dtype).view(unsigned)
        bits = jnp.where(magnitude > infinity, ~unsigned(0), jnp.where(bits < sign, bits | sign, sign - magnitude))
    elif jnp.issubdtype(x.dtype, jnp.signedinteger):
        bits = bits ^ sign
    return ~bits if descending else bits


def _has_keys(x: Array) -> bool:
    """Whether this file's algorithms take it, and gain anything."""
    is_real = x.dtype.kind in "iub" or x.dtype.name in ("float64", "float32", "float16", "bfloat16")
    return is_real and _LEAST_ELEMENTS <= x.size <= MOST_ELEMENTS


def first_places(x: Array, count: int, descending: bool) -> Array | None:
    """The first `count` places of each row's order."""
    if not _has_keys(x) or count == 0:
        return None
    rows, size = x.reshape(-1, x.shape[-1]), x.shape[-1]
    keys_of: Callable[[Array], Array] = functools.partial(_unsigned_keys, descending=descending)
    if count == 1:
        return _place_of_least(keys_of, x)[..., None]
    like = jax.eval_shape(keys_of, rows)
    if size >= 4 * count * _CHUNKS:
        if rows.itemsize < 4:  # see `native_loops.py`
            rows, keys_of = keys_of(rows), lambda keys: keys
        lanes = _least_of_chunks(keys_of(rows), size // _CHUNKS)
        load = functools.partial(radix_sort.load_candidates, keys_of, count)
        places = radix_sort.sorted_rows(load, count, 2 * count, like, rows, lanes, _least_of_chunks(lanes, 3 * count))
    elif size <= _LONGEST_IN_NETWORK and len(rows) >= 32 and rows.itemsize <= 4:
        places = _by_network(keys_of(rows))[:, :count]
    else:
        keys = keys_of(rows)
        differing = lax.reduce_or(keys ^ keys[:, :1], (1,))
        places = radix_sort.sorted_rows(radix_sort.load_all, count, size, like, keys, differing)
    return places.reshape(*x.shape[:-1], count)


def ranked_places(x: Array, ranks: Array) -> Array | None:
    """The places that each row's ascending order has at `ranks`, which must lie within it."""
    if not _has_keys(x):
        return None
    size, count = x.shape[-1], ranks.shape[-1]
    batch = np.broadcast_shapes(x.shape[:-1], ranks.shape[:-1])
    x, ranks = jnp.broadcast_to(x, (*batch, size)), jnp.broadcast_to(ranks, (*batch, count)).astype(np.int32)
    if count > _MOST_SELECTED or size < 128 * count:
        return jnp.take_along_axis(cast(Array, first_places(x, size, False)), ranks, -1, mode="promise_in_bounds")
    keys = _unsigned_keys(x, False).reshape(-1, size)
    return native(radix_sort.select_each, keys, ranks.ravel()).reshape(ranks.shape)


def extreme_places(x: Array, largest: bool) -> Array | None:
    """The first place of each row's largest or smallest value. Either way a NaN wins."""
    if not _has_keys(x):
        return None
    return _place_of_least(lambda x: jnp.where(x != x, 0, _unsigned_keys(x, largest)), x)


def first_true(mask: Array, size: int) -> tuple[Array, Array] | None:
    """Each row's first `size` true places, then zeros; and how many it has. It takes 32 flags at a time."""
    if not _has_keys(mask) or size == 0:
        return None
    rows = jnp.pad(mask.reshape(-1, mask.shape[-1]), [(0, 0), (0, -mask.shape[-1] % 32)])
    words = (rows.reshape(len(rows), -1, 32).astype(np.uint32) << np.arange(32, dtype=np.uint32)).sum(2, np.uint32)

    def note_row(words: Array, row: Array, places: Array) -> Array:
        def note_word(number: Array, state: Any) -> Any:
            def note_lowest(state: Any) -> Any:
                word, found, places = state
                place = 32 * number + lax.population_count(~word & word - 1).astype(np.int32)
                return word & word - 1, found + 1, write(places, place, row, found)

            start = read(words, row, number), *state
            return lax.while_loop(lambda state: (state[0] != 0) & (state[1] < size), note_lowest, start)[1:]

        return loop(0, words.shape[1], note_word, (np.int32(0), places))[1]

    def note_all(words: Array) -> Array:
        return loop(0, len(words), functools.partial(note_row, words), jnp.zeros((len(words), size), np.int32))

    counts = lax.population_count(words).astype(np.int32).sum(1)
    return native(note_all, words).reshape(*mask.shape[:-1], size), counts.reshape(mask.shape[:-1])


def _least_of_chunks(keys: Array, width: int) -> Array:
    """The elementwise minimum of each row's whole chunks of this width."""
    return keys[:, : keys.shape[1] // width * width].reshape(len(keys), -1, width).min(1)


def _place_of_least(keys_of: Callable[[Array], Array], x: Array) -> Array:
    """The first place of the least key in each row, in two passes that fill the vector registers."""
    size = x.shape[-1]
    least = _least_term(lambda start, end: keys_of(x[..., start:end]), size)[..., None]

    def places(start: int, end: int) -> Array:
        keys = keys_of(x[..., start:end])
        return jnp.where(keys == least, start + lax.broadcasted_iota(np.int32, keys.shape, x.ndim - 1), size)

    return _least_term(places, size)


def _least_term(terms: Callable[[int, int], Array], size: int) -> Array:
    """The minimum along the last axis of `terms(0, size)`, which XLA would store, and reduce an element at a time."""
    if size <= _SHORT:
        return terms(0, size).min(-1)
    width = max(-(-size // (8 * _CHUNKS)), 1) * 8
    starts = [*range(0, size - width, width), size - width]  # an overlap changes no minimum
    lanes = functools.reduce(lax.min, (terms(start, start + width) for start in starts))
    return lanes.min(-1) if width <= 4 * _SHORT else _least_term(lambda start, end: lanes[..., start:end], width)


def _by_network(keys: Array) -> Array:
    """Batcher's bitonic network, with the rows side by side in the vector registers.

    Each step compares every place with the one whose index differs in the bits of a mask, and puts the lesser key
    first. So places past the end act as if they held the largest keys, and no row is padded.
    """
    count, size = keys.shape
    masks = [
        mask for bit in range((size - 1).bit_length()) for mask in (2 ** (bit + 1) - 1, *2 ** np.arange(bit)[::-1])
    ]
    pairs = np.pad(np.array(masks, np.int32), (0, len(masks) % 2)).reshape(-1, 2)

    def exchange(columns: Array, mask: Array) -> Array:
        places = lax.iota(np.int32, size)
        partners = jnp.where(places ^ mask < size, places ^ mask, places)
        others = columns.at[partners].get(mode="promise_in_bounds", wrap_negative_indices=False)
        return jnp.where((places < partners)[:, None], jnp.minimum(columns, others), jnp.maximum(columns, others))

    def there_and_back(columns: Array, masks: Any) -> tuple[Array, None]:
        return in_own_call(exchange, in_own_call(exchange, columns, masks[0]), masks[1]), None

    def sort(keys: Array) -> Array:
        columns = keys.T.astype(np.uint64) << 32 | lax.broadcasted_iota(np.uint64, keys.shape[::-1], 0)
        return lax.scan(there_and_back, columns, pairs)[0].astype(np.int32).T

    blocks = -(-keys.size // _CACHED)
    padded = jnp.pad(keys, [(0, -count % blocks), (0, 0)]).reshape(blocks, -1, size)
    return call_in_x64(lambda keys: [lax.map(sort, keys)], [padded])[0].reshape(-1, size)[:count]
