"""Attention in memory that is linear in the length: a block of queries at a time, computed again for the gradient.

Each query still meets all its keys at once, so masks and the softmax mean exactly what they do for short sequences.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxops._base import sharding
from jaxops._base.dtypes import wide_dtype, widened
from jaxops._base.plain import is_plain
from jaxops._base.precision import gradient_in_float32
from jaxops._base.sizes import is_static

# Up to this many queries, or scores, computing twice costs more than the memory is worth.
SHORT, FEW_SCORES = 1024, 2**26
MOST_SCORES = 2**24  # of a block, unless it would then be too short
LEAST_ROWS = 128
_BANDS = 4  # which skip three eighths of a causal mask's scores


def default_scale(q: Array) -> Array:
    return lax.rsqrt(jnp.maximum(jnp.asarray(q.shape[-1], wide_dtype(q.dtype)), 1))


def heads_first(q: Array, k: Array, v: Array) -> list[Array]:
    """From `(batch, length, heads, features)`, with each head of a key repeated for the queries that share it."""
    if k.shape[2] != q.shape[2]:
        k, v = (gradient_in_float32(jnp.repeat)(part, q.shape[2] // k.shape[2], 2) for part in (k, v))
    return [part.swapaxes(1, 2) for part in (q, k, v)]


def batch_of_scores(q: Array, k: Array) -> Any:
    return k.shape[0] if q.shape[0] == 1 else q.shape[0]


def in_query_blocks(
    attend: Callable[..., Any], key: Array | None, q: Array, k: Array, v: Array, *masks: Array, is_causal: bool = False
) -> Any:
    """`attend(rows, key, q, k, v, *masks)`, of arrays whose axes are (batch, heads, length, features or keys).

    A mask may broadcast. The results have the queries along axis 2, as has `rows`, which holds their numbers. Each
    block gets a random key of its own. With `is_causal`, a band of queries may get only the keys up to its last.
    """
    queries, size = q.shape[2], _block_size(q, k, masks)
    rows = jnp.arange(queries).reshape(1, 1, queries, 1)
    if not (is_causal and _may_cut(q, k, masks) and queries >= _BANDS * LEAST_ROWS) or sharding.may_be_partitioned():
        return _in_blocks(attend, size, key, rows, q, k, v, *masks)
    bands = [
        _in_blocks(attend, size, key, rows[:, :, start:end], q[:, :, start:end], k[:, :, :end], v[:, :, :end])
        for start, end in itertools.pairwise(queries * n // _BANDS for n in range(_BANDS + 1))
    ]
    return jax.tree.map(lambda *parts: lax.concatenate(parts, 2), *bands)


def _in_blocks(attend: Callable[..., Any], size: int | None, key: Array | None, *operands: Array) -> Any:
    rows, _, _, _, *masks = operands
    if size is None:
        return attend(rows, key, *operands[1:])
    queries, size = rows.size, min(size, rows.size)
    is_cut = [True, True, False, False, *(mask.shape[2] == queries for mask in masks)]
    cut, whole = [x for x, flag in zip(operands, is_cut) if flag], queries // size * size
    # The blocks' gradients for the others add up in the dtype that those have outside the loop.
    shared = [x if flag or x.dtype == bool else widened(x) for x, flag in zip(operands, is_cut)]

    def block(parts: list[Array]) -> Any:
        remaining = iter(parts)
        rows, *given = (
            next(remaining) if flag else x.astype(own.dtype) for x, own, flag in zip(shared, operands, is_cut)
        )
        return attend(rows, None if key is None else jax.random.fold_in(key, rows[0, 0, 0, 0]), *given)

    blocks = [jnp.moveaxis(x[:, :, :whole].reshape(*x.shape[:2], whole // size, size, x.shape[3]), 2, 0) for x in cut]
    stacked = lax.map(jax.checkpoint(block, prevent_cse=False), blocks)
    results = jax.tree.map(lambda y: lax.collapse(jnp.moveaxis(y, 0, 2), 2, 4), stacked)
    if whole == queries:
        return results
    rest = jax.checkpoint(block)([x[:, :, whole:] for x in cut])
    return jax.tree.map(lambda *parts: lax.concatenate(parts, 2), results, rest)


def _may_cut(q: Array, k: Array, masks: Sequence[Array]) -> bool:
    """Not an axis that is symbolic, or sharded by its type."""
    is_sharded = any(sharding.spec_of(x)[2] for x in (q, *masks))
    return not is_plain() and is_static((q.shape[2], k.shape[2])) and not is_sharded


def _block_size(q: Array, k: Array, masks: Sequence[Array]) -> int | None:
    """None for one block."""
    if not _may_cut(q, k, masks):
        return None
    others = batch_of_scores(q, k), q.shape[1], k.shape[2]
    queries, each = q.shape[2], math.prod(size for size in others if is_static([size]))
    if queries <= SHORT or queries * each <= FEW_SCORES:
        return None
    most = max(MOST_SCORES // each, LEAST_ROWS)
    return next((size for size in range(most, most // 2, -1) if queries % size == 0), most)
