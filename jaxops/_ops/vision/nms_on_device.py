"""Non-maximum suppression with fixed shapes.

Each step takes the best candidate left in any class, and updates that class alone. So nothing is sorted, no matrix of
overlaps is made, and the steps are about as many as the boxes wanted.

Scores are `(classes, n)`, and -inf where they are no candidates. Boxes are `(classes or 1, 4, n)`.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxops._base import numbers
from jaxops._base.sharding import loop_start
from jaxops._base.sizes import is_static
from jaxops._kernels.target import by_platform
from jaxops._ops.vision import overlap

_IMAGES = "jaxops_images"


def over_images(suppress: Callable[..., Any], images: Any) -> Any:
    """`suppress(image, together)` for each of the `images`, which hands `together` on to `greedy` or `decayed`.

    A CPU takes them in turn. An accelerator takes them together in one loop, as a step of one image leaves it idle.
    """
    in_turn = functools.partial(lax.map, lambda image: suppress(image, False))
    at_once = jax.vmap(lambda image: suppress(image, True), axis_name=_IMAGES)
    is_mapped = jax.sharding.get_abstract_mesh().manual_axes  # there JAX cannot reduce over the axis of a `vmap`
    if not is_static(images[0].shape[:1]) or len(images[0]) == 1 or is_mapped:
        return in_turn(images)
    return by_platform(images, cpu=in_turn, accelerator=at_once)


def _row(x: Array, index: Any, axis: int = 0) -> Array:
    return lax.dynamic_index_in_dim(x, index, axis, keepdims=False, allow_negative_indices=False)


def _put(x: Array, row: Any, index: Any) -> Array:
    return lax.dynamic_update_index_in_dim(x, jnp.asarray(row, x.dtype), index, 0, allow_negative_indices=False)


def _first(found: Array) -> Array:
    """Quicker than `argmax`."""
    return jnp.where(found, jnp.arange(found.shape[0], dtype=jnp.int32), found.shape[0] - 1).min().astype(jnp.int32)


class _Visit(NamedTuple):
    label: Array
    place: Array
    score: Array
    counts: Array  # whether it is in its class's `top_k`
    overlaps: Array  # with every box of its class


def _search(
    boxes: Array,
    tables: tuple[Array, ...],
    top_k: int,
    measure: Any,
    visit: Any,
    goes_on: Any,
    result: Any,
    together: bool,
) -> Any:
    """Visit candidates from the best down, while `goes_on(result, score)`.

    `tables` has the scores, and then anything else with a row for each class. `visit(candidate, result, *rows)` gives
    the new result, and the new rows of the candidate's class.
    """
    scores, places = tables[0], jnp.arange(tables[0].shape[1])

    def state_of(result: Any, tables: Any, best: Array) -> Any:
        # Reading the next rows only after the last were written lets XLA update the tables in place.
        label = _first(best == best.max())
        return result, tables, best, label, [_row(table, label) for table in tables]

    def is_running(state: Any) -> Array:
        return (state[2].max() > -jnp.inf) & goes_on(state[0], state[2].max())

    def step(state: Any) -> Any:
        result, tables, best, label, (live, *rows) = state
        place, score, counts = _first(live == best.max()), best.max(), jnp.bool(True)
        if top_k >= 0:
            given = _row(scores, label)
            counts = ((given > score) | ((given == score) & (places < place))).sum() < top_k
        theirs = _row(boxes, label % boxes.shape[0])
        candidate = _Visit(label, place, score, counts, measure(theirs, _row(theirs, place, 1)))
        result, *rows = visit(candidate, result, jnp.where(counts & (places != place), live, -jnp.inf), *rows)
        if together:  # an image that is done keeps its result
            result = jax.tree.map(functools.partial(jnp.where, is_running(state)), result, state[0])
        return state_of(result, [_put(*pair, label) for pair in zip(tables, rows)], _put(best, rows[0].max(), label))

    def any_is_running(state: Any) -> Array:
        """With a condition of its own for each image, JAX would copy all the tables at every step."""
        return lax.pmax(is_running(state).astype(jnp.int32), _IMAGES) > 0

    start = loop_start(step, state_of(result, list(tables), scores.max(1)))
    return lax.while_loop(any_is_running if together else is_running, step, start)[0]


def greedy(
    boxes: Array,
    scores: Array,
    top_k: int,
    most: Any,
    threshold: float,
    eta: float,
    pixel: int,
    measure: Callable,
    together: bool = False,
) -> tuple[Array, Array]:
    """The flat positions of the `most` best survivors, the best first, and how many there are."""

    def visit(box: _Visit, result: Any, live: Array, *adaptive: Array) -> Any:
        if adaptive:  # a lower threshold applies to the overlaps with earlier survivors too
            adaptive = (
                jnp.maximum(box.overlaps, adaptive[0]),
                jnp.where((adaptive[1] > 0.5) & (eta < 1), adaptive[1] * eta, adaptive[1]),
            )
        worst, limit = adaptive or (box.overlaps, threshold)
        found = _put(result[0], box.label * live.shape[0] + box.place, result[1])
        return (found, result[1] + box.counts.astype(jnp.int32)), jnp.where(worst <= limit, live, -jnp.inf), *adaptive

    tables: tuple[Array, ...] = (scores,)
    if not any(numbers.is_surely(adapts, False) for adapts in (eta < 1, threshold > 0.5)):
        tables += jnp.full_like(scores, -jnp.inf), jnp.full(scores.shape[:1], threshold, scores.dtype)
    overlaps, nothing = functools.partial(measure, jnp, pixel=pixel), (jnp.zeros(most, jnp.int32), jnp.int32(0))
    return _search(boxes, tables, top_k, overlaps, visit, lambda result, _: result[1] < most, nothing, together)


def decayed(
    boxes: Array, scores: Array, top_k: int, most: Any, least: float, sigma: float | None, pixel: int, together: bool
) -> tuple[Array, Array]:
    """Matrix NMS: the flat positions and the values of the `most` best decayed scores above `least`, then -inf."""

    def visit(box: _Visit, result: Any, live: Array, own: Array, factors: Array) -> Any:
        (values, turns, found), turn = result
        value = box.score * _row(factors, box.place)
        slot = _first(turns == jnp.where(values == values.min(), turns, turns.min()).max())  # the newest of the worst
        enters = box.counts & (value > least) & (value > values.min())
        entry = zip((values, turns, found), (value, turn, box.label * live.shape[0] + box.place))
        kept = tuple(_put(x, jnp.where(enters, new, _row(x, slot)), slot) for x, new in entry)
        decay = overlap.decay(jnp, box.overlaps, _row(own, box.place), sigma)
        return (kept, turn + 1), live, jnp.fmax(own, box.overlaps), jnp.fmin(factors, decay)

    def goes_on(result: Any, score: Array) -> Array:
        return jnp.maximum(score, 0) > result[0][0].min()  # decay only draws a score towards 0

    slots = jnp.full(most, -jnp.inf, scores.dtype), ~jnp.arange(most, dtype=jnp.int32), jnp.zeros(most, jnp.int32)
    tables = scores, jnp.zeros_like(scores), jnp.ones_like(scores)
    overlaps = functools.partial(overlap.jaccard, jnp, pixel=pixel)
    (values, turns, found), _ = _search(boxes, tables, top_k, overlaps, visit, goes_on, (slots, jnp.int32(0)), together)
    negated, _, found = lax.sort((-values, turns, found), num_keys=2)
    return found, -negated
