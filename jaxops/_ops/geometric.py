"""Reductions over segments of rows, and message passing along a graph's edges. An empty segment gives 0."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxops._base import checks
from jaxops._base.checks import value_error
from jaxops._base.compiled import compiled
from jaxops._base.declare import has_traits
from jaxops._base.precision import in_float32
from jaxops._base.sizes import broadcast_shapes, require_at_least, require_shape, surely_less
from jaxops._base.traits import FullPrecision
from jaxops._ops.creation.filling import new_shape
from jaxops._ops.manipulation.gathering import at_indices, indices
from jaxops._ops.search.selecting import known_values, padded_size
from jaxops._ops.shared.promotion import is_inexact, of_one_kind
from jaxops._ops.shared.tangents import with_tangent_of

_REDUCTIONS = ("sum", "mean", "max", "min")
_MESSAGES = ("add", "sub", "mul", "div")


@compiled
@in_float32
def _segment_reduce(rows: Array, ids: Array, *, count: int, reduction: str) -> Array:
    shape, options = (count, *rows.shape[1:]), dict[str, Any](mode="drop", wrap_negative_indices=False)
    if 0 in (*shape, *ids.shape):
        return jnp.zeros(shape, rows.dtype)

    def sums(terms: Array) -> Array:
        return jnp.zeros((count, *terms.shape[1:]), terms.dtype).at[ids].add(terms, **options)

    if reduction == "sum":
        return sums(rows)
    sizes = jnp.expand_dims(sums(jnp.ones_like(ids)), range(1, rows.ndim))
    if reduction == "mean":
        return lax.div(sums(rows), jnp.maximum(sizes, 1).astype(rows.dtype))
    low, high = (-np.inf, np.inf) if is_inexact(rows) else (np.iinfo(rows.dtype).min, np.iinfo(rows.dtype).max)
    places, values = jnp.full(shape, low if reduction == "max" else high, rows.dtype).at[ids], lax.stop_gradient(rows)
    out = jnp.where(sizes > 0, (places.max if reduction == "max" else places.min)(values, **options), 0)
    if not is_inexact(rows):
        return out
    # As in Paddle, each of several equal extremes gets the whole gradient.
    return with_tangent_of(sums(jnp.where(values == out.at[ids].get(mode="clip"), rows, 0)), out, 1)


def _rows(op: str, name: str, value: Any) -> Array:
    rows = checks.not_complex(op, name, checks.numeric(op, name, value))
    require_at_least(op, name, "have at least 1 dimension", "shape ()", rows.ndim, 1)
    return rows


def _ids(op: str, name: str, value: Any, count: Any) -> Array:
    """One integer below `count` for each row, as a vector or a column."""
    ids = indices(op, name, value, count, negative=False)
    if not ids.ndim or ids.shape[1:] not in ((), (1,)):
        raise value_error(op, name, "be 1-D or one column", f"shape {ids.shape}")
    return ids.reshape(ids.shape[:1])


def _segments(op: str, reduction: str, data: Any, segment_ids: Any, size: Any) -> Array:
    rows = _rows(op, "data", data)
    if size is None:
        size = int(known_values(op, "segment_ids", segment_ids).astype(np.int64).max(initial=-1)) + 1
    count = new_shape(op, (padded_size(op, size), *rows.shape[1:]), "size")[0]
    ids = _ids(op, "segment_ids", segment_ids, count)
    require_shape(op, "segment_ids", f"have one entry for each row of {rows.shape}", ids.shape, rows.shape[:1])
    return _segment_reduce(rows, ids, count=count, reduction=reduction)


@has_traits(FullPrecision())
def segment_sum(data: ArrayLike, segment_ids: ArrayLike, *, size: int | None = None) -> Array:
    """Row n is the sum of the rows of `data` whose id is n. Under `jit`, `size` gives the number of segments.

    The ids need not be sorted. A row whose traced id is out of range is left out, so -1 can mark padding.

    >>> jaxops.geometric.segment_sum(jnp.array([1, 2, 4]), jnp.array([0, 0, 2])).tolist()
    [3, 0, 4]
    """
    return _segments("segment_sum", "sum", data, segment_ids, size)


@has_traits(FullPrecision())
def segment_mean(data: ArrayLike, segment_ids: ArrayLike, *, size: int | None = None) -> Array:
    """As `segment_sum`, with the mean of each segment."""
    return _segments("segment_mean", "mean", data, segment_ids, size)


def segment_max(data: ArrayLike, segment_ids: ArrayLike, *, size: int | None = None) -> Array:
    """As `segment_sum`, with the largest values of each segment."""
    return _segments("segment_max", "max", data, segment_ids, size)


def segment_min(data: ArrayLike, segment_ids: ArrayLike, *, size: int | None = None) -> Array:
    """As `segment_sum`, with the smallest values of each segment."""
    return _segments("segment_min", "min", data, segment_ids, size)


def _at_ends(op: str, name: str, nodes: Array, index: Any) -> Array:
    """The features of one end of each edge."""
    ids = _ids(op, name, index, nodes.shape[0])
    require_at_least(
        op, name, "be empty, as there is no node", f"shape {ids.shape}", nodes.shape[0], int(ids.size != 0)
    )
    return at_indices(nodes, (ids,), negative=False)


def _received(op: str, messages: Array, dst_index: Any, reduce_op: str, out_size: Any, nodes: Any) -> Array:
    reduction = checks.choice(op, "reduce_op", reduce_op, _REDUCTIONS)
    count = 0 if out_size is None else checks.integer(op, "out_size", out_size, symbolic=True)
    count = new_shape(op, (nodes if surely_less(count, 1) else count, *messages.shape[1:]), "out_size")[0]
    ids = _ids(op, "dst_index", dst_index, count)
    require_shape(op, "dst_index", f"be as long as src_index, {messages.shape[0]}", ids.shape, messages.shape[:1])
    return _segment_reduce(messages, ids, count=count, reduction=reduction)


def _combined(op: str, first: Array, second: Array, message_op: str) -> Array:
    """Of two rows for each edge, whose features broadcast. A vector counts as one column."""
    require_shape(op, "y", f"give a row for each of {first.shape[0]} edges", second.shape[:1], first.shape[:1])
    rank = max(first.ndim, second.ndim, 2)
    first, second = (
        jnp.expand_dims(x, range(1, 1 + rank - x.ndim)) for x in of_one_kind(op, "x and y", [first, second])
    )
    broadcast_shapes(op, "x and y", first.shape, second.shape)
    if checks.choice(op, "message_op", message_op, _MESSAGES) != "div":
        return {"add": jnp.add, "sub": jnp.subtract, "mul": jnp.multiply}[message_op](first, second)
    return checks.floating(op, "x", first) / (second + 1e-12)


def send_u_recv(
    x: ArrayLike, src_index: ArrayLike, dst_index: ArrayLike, reduce_op: str = "sum", out_size: int | None = None
) -> Array:
    """Each edge sends row `src_index` of `x` to row `dst_index` of the result, where `reduce_op` combines them.

    `reduce_op` is "sum", "mean", "max" or "min". The result has `out_size` rows, by default as many as `x`.

    >>> jaxops.geometric.send_u_recv(jnp.array([1, 2, 4]), jnp.array([0, 1, 2]), jnp.array([1, 0, 1])).tolist()
    [2, 5, 0]
    """
    op = "send_u_recv"

    @in_float32
    def passed(nodes: Array) -> Array:
        return _received(
            op, _at_ends(op, "src_index", nodes, src_index), dst_index, reduce_op, out_size, nodes.shape[0]
        )

    return passed(_rows(op, "x", x))


def send_ue_recv(
    x: ArrayLike,
    y: ArrayLike,
    src_index: ArrayLike,
    dst_index: ArrayLike,
    message_op: str = "add",
    reduce_op: str = "sum",
    out_size: int | None = None,
) -> Array:
    """As `send_u_recv`, but `message_op` first combines each message with its edge's row of `y`.

    `message_op` is "add", "sub", "mul" or "div".
    """
    op = "send_ue_recv"

    @in_float32
    def passed(nodes: Array, edges: Array) -> Array:
        messages = _combined(op, _at_ends(op, "src_index", nodes, src_index), edges, message_op)
        return _received(op, messages, dst_index, reduce_op, out_size, nodes.shape[0])

    return passed(_rows(op, "x", x), _rows(op, "y", y))


def send_uv(x: ArrayLike, y: ArrayLike, src_index: ArrayLike, dst_index: ArrayLike, message_op: str = "add") -> Array:
    """For each edge, `message_op` of row `src_index` of `x` and row `dst_index` of `y`."""
    op = "send_uv"

    @in_float32
    def passed(sources: Array, targets: Array) -> Array:
        ends = _at_ends(op, "src_index", sources, src_index), _at_ends(op, "dst_index", targets, dst_index)
        return _combined(op, *ends, message_op)

    return passed(_rows(op, "x", x), _rows(op, "y", y))
