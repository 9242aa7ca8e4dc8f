"""Non-maximum suppression in NumPy.

Paddle suppresses in every class, and then keeps the best of all. Here candidates of all classes are visited together,
from the best down, which gives the same boxes and can stop at the last one wanted.
"""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from jaxops._ops.vision import overlap

_BLOCK = 128  # candidates compared at once

BoxBlock = tuple[np.ndarray, np.ndarray]  # positions, and their boxes with classes, as `overlap` takes them


def best_first(scores: np.ndarray, most: int) -> np.ndarray:
    """The positions of the `most` best scores. Of equal ones the earlier comes first."""
    if not 0 < most < len(scores) // 2:
        return np.argsort(-scores, kind="stable")[:most]
    places = np.flatnonzero(~(-scores > np.partition(-scores, most - 1)[most - 1]))
    return places[np.argsort(-scores[places], kind="stable")[:most]]


def in_order(boxes: np.ndarray, classes: Any = 0) -> Iterator[BoxBlock]:
    """Boxes `(n, 4)` that are sorted already."""
    columns = np.empty((5, len(boxes)), boxes.dtype)
    columns[:4], columns[4] = boxes.T, classes
    for start in range(0, len(boxes), _BLOCK):
        yield np.arange(start, min(start + _BLOCK, len(boxes))), columns[:, start : start + _BLOCK]


def candidates(boxes: np.ndarray, scores: np.ndarray, passed: np.ndarray, top_k: int) -> Iterator[BoxBlock]:
    """Of scores `(classes, n)` and boxes `(classes or 1, n, 4)`, those that `passed` and are in their class's `top_k`.

    They are sorted only as far as they are read.
    """
    count, places = scores.shape[1], np.flatnonzero(passed)
    values = scores.ravel()[places]
    room, done = np.full(len(scores), count if top_k < 0 else top_k), 0
    while done < len(places) and room.any():
        chosen = places[best_first(values, 8 * (done + _BLOCK))[done:]]
        done += len(chosen)
        sizes = np.bincount(classes := chosen // count, minlength=len(room))
        if (sizes > room).any():
            rank = np.argsort(np.argsort(classes, kind="stable")) - (sizes.cumsum() - sizes)[classes]
            chosen = chosen[rank < room[classes]]
        room -= np.minimum(sizes, room)
        classes, rows = np.divmod(chosen, count)
        for block, columns in in_order(boxes[classes % len(boxes), rows], classes):
            yield chosen[block], columns


def _overlaps(a: np.ndarray, b: np.ndarray, pixel: int, measure: Any, all_count: bool = False) -> tuple[Any, ...]:
    """The pairs of one class that meet, as places in `a` and in `b`, and their overlaps.

    Most pairs do not meet, and are cheap to rule out. Where `b` is `a`, each box is paired only with earlier ones.
    """
    near = np.ones((a.shape[1], b.shape[1]), bool) if all_count else ~overlap.apart(a[:, :, None], b)
    if a[4].any() or b[4].any():
        near &= a[4][:, None] == b[4]
    if a is b:
        near &= _earlier()[: len(near), : len(near)]
    places = np.flatnonzero(near)
    rows = places // max(b.shape[1], 1)
    columns = places - rows * b.shape[1]
    return rows, columns, measure(np, a.take(rows, 1), b.take(columns, 1), pixel)


@functools.cache
def _earlier() -> np.ndarray:
    return np.tri(_BLOCK, k=-1, dtype=bool)


@np.errstate(all="ignore")
def greedy(
    blocks: Iterable[BoxBlock], most: int, threshold: Any, eta: float, pixel: int, measure: Callable[..., Any]
) -> np.ndarray:
    """The first `most` candidates that overlap no better survivor. Each survivor scales its class's threshold."""
    survivors: list[int] = []
    limits: dict[float, Any] = {}
    kept = None
    for places, boxes in blocks if most else ():
        first, worst = boxes.dtype.type(threshold), np.full(len(places), -np.inf, boxes.dtype)
        if kept is not None:
            new, _, overlaps = _overlaps(boxes, kept, pixel, measure, threshold < 0)
            np.maximum.at(worst, new, overlaps)
            passed = worst <= first
            places, boxes, worst = places[passed], boxes.compress(passed, 1), worst[passed]
        later, earlier, overlaps = _overlaps(boxes, boxes, pixel, measure, threshold < 0)
        alive = [True] * len(places)
        if eta < 1 and threshold > 0.5:
            matrix = np.full((len(places),) * 2, -np.inf, boxes.dtype)
            matrix[earlier, later] = overlaps
            for n, label in enumerate(boxes[4].tolist()):
                alive[n] = worst[n] <= (limit := limits.get(label, first))
                if alive[n]:
                    np.maximum(worst, matrix[n], out=worst)
                    limits[label] = limit * eta if limit > 0.5 else limit
        else:
            strong = ~(overlaps <= first)
            for n, better in zip(later[strong].tolist(), earlier[strong].tolist()):
                if alive[better]:
                    alive[n] = False
        survivors += itertools.compress(places.tolist(), alive)
        if len(survivors) >= most:
            break
        kept = boxes.compress(alive, 1) if kept is None else np.concatenate([kept, boxes.compress(alive, 1)], 1)
    return np.array(survivors[:most], np.intp)


@np.errstate(all="ignore")
def decayed(
    blocks: Iterable[BoxBlock], scores: np.ndarray, most: int, least: float, sigma: float | None, pixel: int
) -> tuple[np.ndarray, np.ndarray]:
    """Matrix NMS: the positions and the values of the `most` best decayed scores above `least`."""
    seen, own = np.empty((5, 0), scores.dtype), np.empty(0, scores.dtype)
    found, values = np.empty(0, np.intp), own
    for places, boxes in blocks if most else ():
        if len(values) == most and values[-1] >= max(scores[places[0]], 0):  # decay only draws a score towards 0
            break
        start, seen = len(own), np.concatenate([seen, boxes], 1)
        pairs = _overlaps(boxes, seen, pixel, overlap.jaccard)
        new, old, overlaps = (x[pairs[1] < start + pairs[0]] for x in pairs)
        own, factors = np.concatenate([own, np.zeros_like(boxes[0])]), np.ones_like(boxes[0])
        _reduce_at(np.fmax, own[start:], new, overlaps)
        _reduce_at(np.fmin, factors, new, overlap.decay(np, overlaps, own[old], sigma))
        found, values = np.concatenate([found, places]), np.concatenate([values, factors * scores[places]])
        best = best_first(values, min(most, int((values > least).sum())))
        found, values = found[best], values[best]
    return found, values


def _reduce_at(function: np.ufunc, out: np.ndarray, places: np.ndarray, values: np.ndarray) -> None:
    """`function.at`, which is slow for these functions, for sorted places."""
    starts = np.flatnonzero(np.diff(places, prepend=-1))
    out[places[starts]] = function(out[places[starts]], function.reduceat(values, starts))


def images_of(counts: Any) -> Iterable[tuple[int, int]]:
    """Where each image's rows start and end."""
    return itertools.pairwise([0, *np.cumsum(counts).tolist()])
