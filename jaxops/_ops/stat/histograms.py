"""Ops that count values in bins."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxops._base import checks, numbers
from jaxops._base.checks import describe, type_error, value_error
from jaxops._base.declare import Added, Integers, Pir, op
from jaxops._base.dtypes import wide_dtype, widened
from jaxops._base.numbers import Real
from jaxops._base.sizes import require_at_least, require_equal, require_shape
from jaxops._base.traits import OnHost, SizedByValues
from jaxops._kernels.workarounds import exact_quotient
from jaxops._ops.creation.conversion import to_tensor
from jaxops._ops.creation.filling import new_shape
from jaxops._ops.search.selecting import known_values, padded_size
from jaxops._ops.shared.host import as_count, index_dtype, is_known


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
        raise type_error(op, "input", "hold real numbers", x.dtype)
    low, high = numbers.real(op, "min", min), numbers.real(op, "max", max)
    if numbers.is_surely(low <= high, False):
        raise value_error(op, "min and max", "be in order", (low, high))
    if not numbers.is_surely(from_data := (low == 0) & (high == 0), False):
        extremes = _extremes(op, "input", x, None, "min or max is given")
        low, high = (numbers.choose(from_data, widened(found), given) for found, given in zip(extremes, (low, high)))
    margin = jnp.where(low == high, 0.5, 0)
    return _edges(low - margin, high + margin, bins, np.dtype(np.float32))


def _bounds(op: str, points: Array, ranges: Any) -> list[tuple[Any, Any]]:
    if ranges is None:
        return list(zip(*_extremes(op, "x", points, 0, "ranges is given")))
    if not isinstance(ranges, list | tuple) or len(ranges) != 2 * points.shape[1]:
        raise value_error(op, "ranges", f"be a list of {2 * points.shape[1]} numbers", describe(ranges))
    bounds = [numbers.real(op, "ranges", bound) for bound in ranges]
    pairs = list(zip(bounds[::2], bounds[1::2]))
    if not numbers.is_traced(*bounds) and not all(-math.inf < low <= high < math.inf for low, high in pairs):
        raise value_error(op, "ranges", "hold finite pairs, each in order", describe(ranges))
    return pairs


def _given_edges(op: str, name: str, given: Any, dtype: np.dtype) -> Array:
    edges = checks.of_rank(op, name, to_tensor(given, dtype) if isinstance(given, list | tuple) else given, 1)
    require_at_least(op, name, "hold an edge", f"shape {edges.shape}", edges.size, 1)
    if is_known(edges) and not (np.asarray(edges)[1:] >= np.asarray(edges)[:-1]).all():
        raise value_error(op, name, "hold increasing edges", describe(edges.tolist()))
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


def _bins(x: np.ndarray, minlength: int) -> int:
    op = "bincount"
    if x.min(initial=0) < 0:
        raise value_error(op, "x", "not be negative", x.min())
    return new_shape(
        op,
        max(int(x.max(initial=-1)) + 1, checks.at_least(op, "minlength", as_count(minlength, truncate=True), 0)),
        "x and minlength",
    )[0]


def _sum_dtype(weights: Any) -> Any:
    return np.int64 if weights is None else np.float32 if weights.dtype == np.float32 else np.float64


def bincount(x: ArrayLike, weights: ArrayLike | None = None, minlength: int = 0, *, size: int | None = None) -> Array:
    """How often each integer from 0 on occurs in the vector `x`, or the sum of its `weights`.

    With `size`, which `jit` needs, there are that many counts, and other values are left out.

    >>> jaxops.bincount(jnp.array([2, 0, 2])).tolist()
    [1, 0, 2]
    """
    op = "bincount"
    values = checks.integer_array(op, "x", checks.of_rank(op, "x", x, 1))
    size = _bins(known_values(op, "x", x), minlength) if size is None else padded_size(op, size)
    if weights is not None:
        weights = checks.array(op, "weights", weights)
        require_shape(op, "weights", f"have the shape of x, {values.shape}", weights.shape, values.shape)
    return _tallied(values, (values >= 0) & (values < size), weights, size, index_dtype(values, _sum_dtype(weights)))


def _tallied(bins: Array, counted: Array, weights: Array | None, size: int, dtype: Any) -> Array:
    amounts = jnp.ones((), dtype) if weights is None else weights.astype(dtype)
    return jnp.zeros(size + 1, dtype).at[jnp.where(counted, bins.astype(int), size)].add(amounts)[:size]


def _bincount_on_host(x: np.ndarray, weights: np.ndarray | None, minlength: int) -> np.ndarray:
    return np.bincount(x, weights, _bins(x, minlength)).astype(_sum_dtype(weights))


@op("bincount", pir=Pir(operands="x weights minlength"), traits=[SizedByValues(), OnHost(_bincount_on_host)])
def _bincount(x: Integers, weights: Array | None = None, minlength: int = 0) -> Array:
    return bincount(x, weights, minlength)


def histogram(
    input: ArrayLike,
    bins: int = 100,
    min: Real = 0.0,
    max: Real = 0.0,
    weight: ArrayLike | None = None,
    density: bool = False,
) -> Array:
    """How many elements, or how much `weight`, fall in each of `bins` equal bins from `min` to `max`.

    Equal bounds stand for the smallest and largest element. With `density` the result integrates to one.

    >>> jaxops.histogram(jnp.array([1, 2, 1]), bins=4, min=0, max=3).tolist()
    [0, 2, 1, 0]
    """
    op = "histogram"
    x, bins = (
        lax.stop_gradient(checks.array(op, "input", input)),
        new_shape(op, checks.at_least(op, "bins", bins, 1), "bins")[0],
    )
    min, max = numbers.real(op, "min", min), numbers.real(op, "max", max)
    if not numbers.is_traced(min, max) and not -np.inf < min <= max < np.inf:
        raise value_error(op, "min and max", "be finite and in order", (min, max))
    if weight is not None:
        weight = lax.stop_gradient(checks.array(op, "weight", weight))
        require_shape(op, "weight", f"have the shape of input, {x.shape}", weight.shape, x.shape)
    x = x if x.itemsize >= 4 else x.astype(np.int32 if x.dtype.kind in "iub" else np.float32)
    low, high = (
        checks.scalar(op, "min and max", bound if numbers.is_traced(bound) else np.float32(bound), x.dtype)
        for bound in (min, max)
    )
    if x.size != 0:
        low, high = jnp.where(low == high, jnp.nanmin(x), low), jnp.where(low == high, jnp.nanmax(x), high)
    margin = (low == high).astype(x.dtype)
    low, high = low - margin, high + margin
    with jax.enable_x64(True):  # for integers, the product may pass 2**31
        wide = np.int64 if x.dtype.kind in "iu" else x.dtype
        offsets, span = (v.astype(wide) - low.astype(wide) for v in (x, high))
        divide = lax.div if x.dtype.kind in "iu" else exact_quotient  # a last digit decides a value on a bin's edge
        found = divide(offsets * bins, span).astype(x.dtype)
        width = span.astype(np.float32) / bins
    density = checks.flag(op, "density", density)
    dtype = int if weight is None and not density else np.float32
    counts = _tallied(jnp.minimum(found, bins - 1), (x >= low) & (x <= high), weight, bins, dtype)
    return counts / (counts.sum() * width) if density and x.size != 0 else counts


@op("histogram", history=[Added("Weight", "density")])
def _histogram(
    x: Array, weight: Array | None = None, bins: int = 100, min: float = 0.0, max: float = 0.0, density: bool = False
) -> Array:
    return histogram(x, bins, min, max, weight, density)
