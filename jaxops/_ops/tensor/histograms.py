"""The edges of equal bins, and histograms over several dimensions."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxops._base import checks, numbers
from jaxops._base.checks import describe, message
from jaxops._base.dtypes import wide_dtype, widened
from jaxops._base.numbers import Real
from jaxops._base.sizes import require_at_least, require_equal, require_shape
from jaxops._kernels.workarounds import exact_quotient
from jaxops._ops.shared.host import is_known
from jaxops._ops.tensor.conversion import to_tensor
from jaxops._ops.tensor.creation import new_shape


def _edges(low: Any, high: Any, bins: int, dtype: np.dtype) -> Array:
    """A last digit decides the bin of a value on an edge, so each step is rounded as in Paddle's `linspace`."""
    low, high = (lax.stop_gradient(jnp.asarray(bound).astype(dtype)) for bound in (low, high))
    at = np.arange(bins + 1)
    early = at < max((bins + 1) // 2, 1)  # each half is counted from its own end
    offsets = exact_quotient(high - low, max(bins, 1)) * np.where(early, at, at - bins).astype(dtype)
    return jnp.where(early, low, high) + jnp.nextafter(offsets, offsets)  # so that XLA cannot fuse the product in


def _extremes(op: str, name: str, x: Array, axis: int | None, unless: str) -> tuple[Array, Array]:
    require_at_least(op, name, f"have an element, unless {unless}", f"shape {x.shape}", x.size, 1)
    return x.min(axis), x.max(axis)


def histogram_bin_edges(input: ArrayLike, bins: int = 100, min: Real = 0.0, max: Real = 0.0) -> Array:
    """The `bins + 1` float32 edges of equal bins from `min` to `max`, or if both are 0, over the range of `input`.

    Equal bounds are moved 0.5 apart each way.

    >>> jaxops.histogram_bin_edges(jnp.array([1, 2, 1]), 4).tolist()
    [1.0, 1.25, 1.5, 1.75, 2.0]
    """
    op = "histogram_bin_edges"
    x, bins = lax.stop_gradient(checks.array(op, "input", input)), checks.at_least(op, "bins", bins, 0)
    new_shape(op, bins + 1, "bins")
    if jnp.iscomplexobj(x):
        raise TypeError(message(op, "input", "hold real numbers", x.dtype))
    low, high = numbers.real(op, "min", min), numbers.real(op, "max", max)
    if numbers.is_surely(low <= high, False):
        raise ValueError(message(op, "min and max", "be in order", (low, high)))
    if not numbers.is_surely(from_data := (low == 0) & (high == 0), False):
        extremes = _extremes(op, "input", x, None, "min or max is given")
        low, high = (numbers.choose(from_data, widened(found), given) for found, given in zip(extremes, (low, high)))
    margin = jnp.where(low == high, 0.5, 0)
    return _edges(low - margin, high + margin, bins, np.dtype(np.float32))


def _bounds(op: str, points: Array, ranges: Any) -> list[tuple[Any, Any]]:
    if ranges is None:
        return list(zip(*_extremes(op, "x", points, 0, "ranges is given")))
    if not isinstance(ranges, list | tuple) or len(ranges) != 2 * points.shape[1]:
        raise ValueError(message(op, "ranges", f"be a list of {2 * points.shape[1]} numbers", describe(ranges)))
    bounds = [numbers.real(op, "ranges", bound) for bound in ranges]
    pairs = list(zip(bounds[::2], bounds[1::2]))
    if not numbers.is_traced(*bounds) and not all(-math.inf < low <= high < math.inf for low, high in pairs):
        raise ValueError(message(op, "ranges", "hold finite pairs, each in order", describe(ranges)))
    return pairs


def _given_edges(op: str, name: str, given: Any, dtype: np.dtype) -> Array:
    edges = checks.of_rank(op, name, to_tensor(given, dtype) if isinstance(given, list | tuple) else given, 1)
    require_at_least(op, name, "hold an edge", f"shape {edges.shape}", edges.size, 1)
    if is_known(edges) and not (np.asarray(edges)[1:] >= np.asarray(edges)[:-1]).all():
        raise ValueError(message(op, name, "hold increasing edges", describe(edges.tolist())))
    return lax.stop_gradient(edges).astype(dtype)


def _all_edges(op: str, points: Array, bins: Any, ranges: Any) -> list[Array]:
    each = bins if isinstance(bins, list | tuple) else [bins] * points.shape[1]
    require_equal(op, "bins", f"have {points.shape[1]} entries", describe(bins), len(each), points.shape[1])
    if each is bins and all(isinstance(item, list | tuple) or np.ndim(item) for item in each):
        return [_given_edges(op, f"bins[{n}]", item, points.dtype) for n, item in enumerate(each)]
    counts = new_shape(op, [checks.integer(op, "bins", item) for item in each], "bins")
    return [_edges(*pair, count, points.dtype) for pair, count in zip(_bounds(op, points, ranges), counts)]


def histogramdd(
    x: ArrayLike,
    bins: int | Sequence[int] | Sequence[ArrayLike] = 10,
    ranges: Sequence[Real] | None = None,
    density: bool = False,
    weights: ArrayLike | None = None,
) -> tuple[Array, list[Array]]:
    """How many points, or how much of `weights`, fall in each cell of a grid; and its edges along each dimension.

    The last axis of `x` holds a point's coordinates. `bins` is a count, or for each dimension a count or the edges.
    `ranges` lists each dimension's lowest and highest edge, by default the points'. A last bin includes its upper edge.
    With `density` the result integrates to one. Half precision is widened to float32.

    >>> jaxops.histogramdd(jnp.array([[0.0, 0.0], [1.0, 0.0], [2.0, 2.0]]), 2)[0].tolist()
    [[1.0, 0.0], [1.0, 1.0]]
    """
    op = "histogramdd"
    x = lax.stop_gradient(checks.floating(op, "x", x))
    rule = "have at least 2 dimensions, and a coordinate along the last"
    require_at_least(op, "x", rule, f"shape {x.shape}", x.shape[-1] if x.ndim > 1 else 0, 1)
    points = x.reshape(math.prod(x.shape[:-1]), x.shape[-1]).astype(wide_dtype(x.dtype))
    amounts = jnp.ones((), int)  # float32 stops counting at 2**24
    if weights is not None:
        weights = lax.stop_gradient(checks.array(op, "weights", weights))
        require_shape(op, "weights", f"have one for each point, {x.shape[:-1]}", weights.shape, x.shape[:-1])
        amounts = weights.ravel().astype(points.dtype)
    edges = _all_edges(op, points, bins, ranges)

    # Along each dimension, a first and a last cell take what lies outside.
    cells = tuple(
        jnp.searchsorted(edge, at, "right") - (at == edge[-1]).astype(np.int32) for edge, at in zip(edges, points.T)
    )
    shape = new_shape(op, [edge.size + 1 for edge in edges], "bins")
    counts = jnp.zeros(shape, amounts.dtype).at[cells].add(amounts)[(slice(1, -1),) * len(edges)].astype(points.dtype)
    if not checks.flag(op, "density", density):
        return counts, edges
    total = counts.sum()
    for widths in jnp.meshgrid(*map(jnp.diff, edges), indexing="ij", sparse=True):
        counts /= widths
    return counts / total, edges
