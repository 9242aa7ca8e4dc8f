"""Non-maximum suppression of one image, with fixed shapes.

Each step takes the best candidate left in any class, and updates that class alone. So nothing is sorted, no matrix of
overlaps is made, and the steps are about as many as the boxes wanted.

Scores are `(classes, n)`, and -inf where they are no candidates. Boxes are `(classes or 1, 4, n)`.
"""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxops._ops.vision import overlap


def _row(x: Array, index: Any, axis: int = 0) -> Array:
    return lax.dynamic_index_in_dim(x, index, axis, keepdims=False, allow_negative_indices=False)


def _put(x: Array, index: Any, row: Any) -> Array:
    return lax.dynamic_update_index_in_dim(x, jnp.asarray(row, x.dtype), index, 0, allow_negative_indices=False)


def _first(found: Array) -> Array:
    """Quicker than `argmax`."""
    return jnp.where(found, jnp.arange(found.shape[0], dtype=jnp.int32), found.shape[0] - 1).min().astype(jnp.int32)


def _next(boxes: Array, scores: Array, live: Array, best: Array, top_k: int) -> tuple[Any, ...]:
    """The best candidate's class, place and score; whether it is in its class's `top_k`; and the rest of that class."""
    score = best.max()
    label = _first(best == score)
    row, places = _row(live, label), jnp.arange(live.shape[1])
    place, counts = _first(row == score), jnp.bool(True)
    if top_k >= 0:
        given = _row(scores, label)
        counts = ((given > score) | ((given == score) & (places < place))).sum() < top_k
    rest = jnp.where(counts & (places != place), row, -jnp.inf)
    return label, place, score, counts, rest, _row(boxes, label % boxes.shape[0])


def greedy(
    boxes: Array, scores: Array, top_k: int, most: Any, threshold: float, eta: float, pixel: int, measure: Callable
) -> tuple[Array, Array]:
    """The flat positions of the `most` best survivors, the best first, and how many there are."""
    adapts = eta < 1 and threshold > 0.5

    def step(state: Any) -> Any:
        count, found, live, best, adaptive = state
        label, place, _, counts, rest, theirs = _next(boxes, scores, live, best, top_k)
        worst, limit = measure(jnp, theirs, _row(theirs, place, 1), pixel), threshold
        if adapts:  # a lower threshold applies to the overlaps with earlier survivors too
            worst, before = jnp.maximum(worst, _row(adaptive[0], label)), _row(adaptive[1], label)
            limit = jnp.where(before > 0.5, before * eta, before)
            adaptive = _put(adaptive[0], label, worst), _put(adaptive[1], label, limit)
        live = _put(live, label, jnp.where(worst <= limit, rest, -jnp.inf))
        found = _put(found, count, label * live.shape[1] + place)
        return count + counts, found, live, _put(best, label, _row(live, label).max()), adaptive

    adaptive = (jnp.full_like(scores, -jnp.inf), jnp.full(scores.shape[:1], threshold, scores.dtype)) if adapts else ()
    state = jnp.int32(0), jnp.zeros(most, jnp.int32), scores, scores.max(1), adaptive
    count, found, *_ = lax.while_loop(lambda s: (s[0] < most) & (s[3].max() > -jnp.inf), step, state)
    return found, count


def decayed(
    boxes: Array, scores: Array, top_k: int, most: Any, least: float, sigma: float | None, pixel: int
) -> tuple[Array, Array]:
    """Matrix NMS: the flat positions and the values of the `most` best decayed scores above `least`, then -inf."""

    def step(state: Any) -> Any:
        turn, (values, found, turns), live, best, own, factors = state
        label, place, score, counts, rest, theirs = _next(boxes, scores, live, best, top_k)
        overlaps = overlap.jaccard(jnp, theirs, _row(theirs, place, 1), pixel)
        live, own = _put(live, label, rest), _put(own, label, _ignoring_nan(_row(own, label), overlaps, place, 1))
        decay = overlap.decay(jnp, overlaps, _row(_row(own, label), place), sigma)
        factors = _put(factors, label, _ignoring_nan(_row(factors, label), decay, place, -1))
        value = score * _row(_row(factors, label), place)
        # The newest of the worst makes room.
        slot = jnp.where(values == values.min(), turns, -1).argmax()
        enters = counts & (value > least) & (value > _row(values, slot))
        entry = zip((values, found, turns), (value, label * live.shape[1] + place, turn))
        kept = tuple(_put(x, slot, jnp.where(enters, new, _row(x, slot))) for x, new in entry)
        return turn + 1, kept, live, _put(best, label, _row(live, label).max()), own, factors

    def goes_on(state: Any) -> Array:
        score = state[3].max()
        return (score > -jnp.inf) & (jnp.maximum(score, 0) > state[1][0].min())  # decay only draws a score towards 0

    empty = jnp.full(most, -jnp.inf, scores.dtype), jnp.zeros(most, jnp.int32), jnp.zeros(most, jnp.int32)
    state = jnp.int32(0), empty, scores, scores.max(1), jnp.zeros_like(scores), jnp.ones_like(scores)
    values, found, turns = lax.while_loop(goes_on, step, state)[1]
    negated, _, found = lax.sort((-values, turns, found), num_keys=2)
    return found, -negated


def _ignoring_nan(old: Array, new: Array, place: Array, sign: int) -> Array:
    """The larger of the two, or for a negative `sign` the smaller, at every place but the box's own."""
    return jnp.where((sign * new > sign * old) & (jnp.arange(old.shape[0]) != place), new, old)
