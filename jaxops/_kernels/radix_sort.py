"""A stable radix sort and a radix selection of unsigned keys, as native loops for a CPU."""

import math
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._kernels.native_loops import loop, native, read, read_run, write


def sorted_rows(load: Callable[..., Any], count: int, likely_size: int, like: Any, *arrays: Array) -> Array:
    """The first `count` places of each row, by a radix sort.

    `load(row, keys, places, *arrays)` puts the keys that matter and their places at the start of two arrays.
    It gives how many there are, the bits in which they may differ, and the arrays. `like` has the shape and the dtype
    of all the keys.
    """

    def all_rows(*arrays: Array) -> Array:
        def step(row: Array, state: Any) -> Any:
            orders, keys, places = state
            side, keys, places = _radix_sort(likely_size, *load(row, keys, places, *arrays))
            return write(orders, read_run(places, count, side, 0), row), keys, places

        scratch = (jnp.zeros((2, like.shape[1]), dtype) for dtype in (like.dtype, np.int32))
        return loop(0, like.shape[0], step, (jnp.zeros((like.shape[0], count), np.int32), *scratch))[0]

    return native(all_rows, *arrays)


def load_all(row: Array, keys: Array, places: Array, rows: Array, differing: Array) -> Any:
    size = rows.shape[1]
    return size, read(differing, row), write(keys, read(rows, row), 0), write(places, lax.iota(np.int32, size), 0)


def load_candidates(keys_of: Any, count: int, row: Array, keys: Array, places: Array, *arrays: Array) -> Any:
    """Only the few that may be among the `count` least.

    `lanes` has the least key at each offset within a chunk of the row, and `groups` the least of several of those.
    """
    rows, lanes, groups = arrays
    size, width = rows.shape[1], lanes.shape[1]
    bound = read(groups, row, _radix_select(read(groups, row), np.int32(count - 1)))

    def note_offset(offset: Array, state: Any) -> Any:
        found, offsets = state
        return found + (read(lanes, row, offset) <= bound), write(offsets, offset, found)

    def note_key(place: Array, state: Any) -> Any:
        found, keys, places = state
        key = keys_of(read(rows, row, place))
        return found + (key <= bound), write(keys, key, 0, found), write(places, place, 0, found)

    def visit(chunk: Array, state: Any) -> Any:
        return loop(0, offset_count, lambda n, state: note_key(chunk * width + read(offsets, n), state), state)

    offset_count, offsets = loop(0, width, note_offset, (np.int32(0), jnp.zeros(width, np.int32)))
    state = loop(0, size // width, visit, (np.int32(0), keys, places))
    found, keys, places = loop(size - size % width, size, note_key, state)
    return found, loop(0, found, lambda n, bits: bits | read(keys, 0, n) ^ bound, 0 * bound), keys, places


class _Digits:
    """The digits of keys, from the lowest, in a base that suits the number of keys."""

    def __init__(self, keys: Array, likely_size: int) -> None:
        self.count = math.ceil(8 * keys.itemsize / min(max(likely_size.bit_length() - 2, 4), 11))
        self.bits = math.ceil(8 * keys.itemsize / self.count)

    def of(self, key: Array, number: Array) -> Array:
        return (key >> (number * self.bits).astype(key.dtype)).astype(np.int32) & (2**self.bits - 1)

    def tallies(self, keys: Array, row: Any, size: Any, number: Array) -> Array:
        """How many of `keys[row, :size]` have each value in this digit."""

        def tally(n: Array, tallies: Array) -> Array:
            digit = self.of(read(keys, row, n), number)
            return write(tallies, read(tallies, digit) + 1, digit)

        return loop(0, size, tally, jnp.zeros(2**self.bits, np.int32))


def _radix_sort(likely_size: int, size: Any, differing: Array, keys: Array, places: Array) -> Any:
    """Sorts `keys[0, :size]` with their places. It gives the row that then holds them, and both arrays.

    It makes a stable pass for each digit, to the other row of both arrays and back. It skips a digit that all keys
    share, as small integers do.
    """
    digits = _Digits(keys, likely_size)

    def sort_by_digit(number: Array, state: Any) -> Any:
        side, keys, places = state

        def accumulate(digit: Array, state: Any) -> Any:
            starts, total = state
            return write(starts, total, digit), total + read(tallies, digit)

        def move(n: Array, state: Any) -> Any:
            starts, keys, places = state
            key = read(keys, side, n)
            digit = digits.of(key, number)
            target = read(starts, digit)
            places = write(places, read(places, side, n), 1 - side, target)
            return write(starts, target + 1, digit), write(keys, key, 1 - side, target), places

        is_needed = digits.of(differing, number) != 0
        tallies = digits.tallies(keys, side, is_needed * size, number)
        starts, _ = loop(0, is_needed * tallies.size, accumulate, (jnp.zeros_like(tallies), np.int32(0)))
        _, keys, places = loop(0, is_needed * size, move, (starts, keys, places))
        return side ^ is_needed, keys, places

    return loop(0, digits.count, sort_by_digit, (jnp.zeros((), np.int32), keys, places))


def select_each(rows: Array, ranks: Array) -> Array:
    """The place at each of `ranks`, which has as many for each row."""

    def select(n: Array, places: Array) -> Array:
        keys = read(rows, lax.div(n, np.int32(ranks.size // len(rows))))
        return write(places, _radix_select(keys, read(ranks, n)), n)

    return loop(0, ranks.size, select, jnp.zeros_like(ranks))


def _radix_select(keys: Array, rank: Any) -> Array:
    """From the highest digit down, it keeps the keys that share the wanted one's. Equal keys stay in order."""
    digits = _Digits(keys, keys.size)

    def narrow(state: Any) -> Any:
        number, size, rank, keys, places = state
        tallies = digits.tallies(keys, 0, size, number)
        wanted, rank = lax.while_loop(
            lambda state: state[1] >= read(tallies, state[0]),
            lambda state: (state[0] + 1, state[1] - read(tallies, state[0])),
            (jnp.zeros((), np.int32), rank),
        )

        def keep(n: Array, state: Any) -> Any:
            found, keys, places = state
            key = read(keys, 0, n)
            places = write(places, read(places, n), found)
            return found + (digits.of(key, number) == wanted), write(keys, key, 0, found), places

        size, keys, places = loop(0, size, keep, (np.int32(0), keys, places))
        return number - 1, size, rank, keys, places

    start = np.int32(digits.count - 1), np.int32(keys.size), rank, keys[None], lax.iota(np.int32, keys.size)
    _, _, rank, _, places = lax.while_loop(lambda state: (state[0] >= 0) & (state[1] > 1), narrow, start)
    return read(places, rank)
