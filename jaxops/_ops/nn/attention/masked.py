"""Attention in the layouts of Paddle's fused kernels. A query that sees no key gives zeros."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any, Literal, overload

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.core import Tracer
from jax.typing import ArrayLike

from jaxops._base import checks, numbers
from jaxops._base.checks import describe, type_error, value_error
from jaxops._base.declare import has_traits
from jaxops._base.dtypes import widened
from jaxops._base.numbers import Real
from jaxops._base.sizes import divided, is_static, require_at_least, require_equal, require_shape
from jaxops._base.traits import KeepsDtype, Product, RunsOps
from jaxops._kernels.attention_blocks import default_scale
from jaxops._ops.nn.attention.dot_product import Hides, attention, later_keys, seeded_dropout, unmasked_attention
from jaxops._ops.shared.promotion import of_one_kind

_BLOCK = 128  # the side of the square that one entry of a block mask covers


def _operands(op: str, query: Any, key: Any, value: Any) -> list[Array]:
    given = {"query": query, "key": key, "value": value}
    return of_one_kind(op, "query, key and value", [checks.floating(op, *item, 4) for item in given.items()])


def _integers(op: str, name: str, value: Any, rank: int) -> Array:
    result = checks.of_rank(op, name, value, rank)
    if not jnp.issubdtype(result.dtype, jnp.integer):
        raise type_error(op, name, "hold integers", result.dtype)
    return result


@has_traits(RunsOps("flash_attn"))
def flash_attn_qkvpacked(
    qkv: ArrayLike,
    dropout: Real = 0.0,
    causal: bool = False,
    return_softmax: bool = False,
    *,
    fixed_seed_offset: None = None,
    rng_name: str = "",
    training: bool = True,
    dropout_key: Array | None = None,
) -> tuple[Array, Array | None]:
    """Self-attention of `(batch, length, groups + 2, heads, features)`: groups of queries, then the key and the value.

    It gives `(batch, length, groups * heads, features)`, and the weights or None.

    >>> jaxops.nn.flash_attn_qkvpacked(jnp.ones((1, 5, 3, 2, 4)), causal=True)[0].shape
    (1, 5, 2, 4)
    """
    op = "flash_attn_qkvpacked"
    packed = checks.floating(op, "qkv", qkv, 5)
    batch, length, parts, heads, features = packed.shape
    require_at_least(op, "qkv", "hold a query, a key and a value along axis 2", f"shape {packed.shape}", parts, 3)
    q = packed[:, :, :-2].reshape(batch, length, (parts - 2) * heads, features)
    k, v, causal = packed[:, :, -2], packed[:, :, -1], checks.flag(op, "causal", causal)
    drops = seeded_dropout(op, dropout, training, dropout_key, fixed_seed_offset, rng_name)
    keeps_weights = checks.flag(op, "return_softmax", return_softmax)
    if not drops and not keeps_weights:
        return unmasked_attention(q, k, v, causal, None), None
    return attention(q, k, v, later_keys(causal), None, drops, keeps_weights=keeps_weights)[:2]


def _hidden_by_spans(op: str, spans: Any, q: Array, k: Array, causal: bool) -> Hides:
    name = "startend_row_indices"
    spans = _integers(op, name, spans, 4)
    batch, heads, keys, bounds = spans.shape
    rule = f"have shape ({k.shape[0]}, heads, {k.shape[1]}, {'1 or 2' if causal else '2 or 4'})"
    if heads not in (1, q.shape[2], k.shape[2]) or bounds not in ((1, 2) if causal else (2, 4)):
        raise value_error(op, name, f"{rule}, with 1 head or those of key or query", f"shape {spans.shape}")
    require_shape(op, name, rule, spans.shape, (k.shape[0], heads, k.shape[1], bounds))

    def hides(row: Array, _: Array) -> Array:
        reached = [row >= spans[..., n].reshape(batch, heads, 1, keys) for n in range(bounds)]
        if bounds == 4:
            return reached[0] & ~reached[1] | reached[2] & ~reached[3]
        return reached[0] if bounds == 1 else reached[0] & ~reached[1] if causal else reached[0] | ~reached[1]

    return hides


def _hidden_by_blocks(op: str, blocks: Any, shape: tuple[int, ...]) -> Hides:
    blocks, expected = _integers(op, "block_mask", blocks, 4), (*shape[:2], *(-(-n // _BLOCK) for n in shape[2:]))
    require_shape(op, "block_mask", f"have shape {expected}", blocks.shape, expected)
    return lambda row, column: blocks[:, :, row[0, 0] // _BLOCK, column[0, 0] // _BLOCK] == 0


@overload
def flashmask_attention(
    query: ArrayLike, key: ArrayLike, value: ArrayLike, startend_row_indices: ArrayLike | None = ..., *,
    dropout: Real = ..., causal: bool = ..., window_size: int | Sequence[int] | None = ...,
    return_softmax_lse: Literal[False] = ..., return_seed_offset: bool = ..., fixed_seed_offset: None = ...,
    rng_name: str = ..., training: bool = ..., softmax_scale: Real | None = ..., block_mask: ArrayLike | None = ...,
    dropout_key: Array | None = ...,
) -> Array: ...  # fmt: skip
@overload
def flashmask_attention(
    query: ArrayLike, key: ArrayLike, value: ArrayLike, startend_row_indices: ArrayLike | None = ..., *,
    dropout: Real = ..., causal: bool = ..., window_size: int | Sequence[int] | None = ...,
    return_softmax_lse: Literal[True], return_seed_offset: bool = ..., fixed_seed_offset: None = ...,
    rng_name: str = ..., training: bool = ..., softmax_scale: Real | None = ..., block_mask: ArrayLike | None = ...,
    dropout_key: Array | None = ...,
) -> list[Array]: ...  # fmt: skip
@overload
def flashmask_attention(
    query: ArrayLike, key: ArrayLike, value: ArrayLike, startend_row_indices: ArrayLike | None = ..., *,
    dropout: Real = ..., causal: bool = ..., window_size: int | Sequence[int] | None = ...,
    return_softmax_lse: bool = ..., return_seed_offset: bool = ..., fixed_seed_offset: None = ..., rng_name: str = ...,
    training: bool = ..., softmax_scale: Real | None = ..., block_mask: ArrayLike | None = ...,
    dropout_key: Array | None = ...,
) -> Array | list[Array]: ...  # fmt: skip
@has_traits(RunsOps("flash_attn"))
def flashmask_attention(
    query: ArrayLike,
    key: ArrayLike,
    value: ArrayLike,
    startend_row_indices: ArrayLike | None = None,
    *,
    dropout: Real = 0.0,
    causal: bool = False,
    window_size: int | Sequence[int] | None = None,
    return_softmax_lse: bool = False,
    return_seed_offset: bool = False,
    fixed_seed_offset: None = None,
    rng_name: str = "",
    training: bool = True,
    softmax_scale: Real | None = None,
    block_mask: ArrayLike | None = None,
    dropout_key: Array | None = None,
) -> Array | list[Array]:
    """Attention of `(batch, length, heads, features)`, in which each key is hidden from spans of the queries.

    `startend_row_indices` is `(batch, heads or 1, keys, bounds)`. With `causal`, the bounds `a` hide the queries from a
    on, and `a, b` those in [a, b). Without, `a, b` hide those from a on and before b, and `a, b, c, d` those in [a, b)
    and [c, d). `window_size` instead gives how far a query sees, back and ahead. A 0 in `block_mask` hides 128 keys
    from 128 queries. `return_softmax_lse` adds the log-sum-exp `(batch, heads, queries)`.

    >>> x = jnp.arange(3.0).reshape(1, 3, 1, 1)
    >>> jaxops.nn.flashmask_attention(0 * x, x, x, causal=True, window_size=1).ravel().tolist()
    [0.0, 0.5, 1.5]
    """
    op = "flashmask_attention"
    q, k, v = _operands(op, query, key, value)
    (batch, queries, heads, features), (_, keys, shared, _) = q.shape, k.shape
    require_shape(op, "key", "have the batch and the features of query", k.shape, (batch, keys, shared, features))
    require_shape(op, "value", "have the batch, length and heads of key", v.shape, (*k.shape[:3], v.shape[3]))
    if shared != heads:
        rule, got = f"have a divisor of the {heads} heads of query", f"shape {k.shape}"
        require_at_least(op, "key", rule, got, shared, 1)
        divided(op, "key", rule, got, heads, shared)
    checks.choice(op, "return_seed_offset", return_seed_offset, (False,))
    causal, masks, mask_heads = checks.flag(op, "causal", causal), list[Hides](), 1
    if causal or window_size is not None:
        rule = "have the length of query, with causal or window_size"
        require_equal(op, "key", rule, f"shape {k.shape}", keys, queries)
    if window_size is not None:
        if startend_row_indices is not None:
            raise value_error(op, "window_size", "be None with startend_row_indices", describe(window_size))
        back, ahead = checks.pair(op, "window_size", window_size, 0)
        masks.append(lambda row, column: (row - column > back) | (column - row > ahead))
    elif startend_row_indices is not None:
        spans = checks.array(op, "startend_row_indices", startend_row_indices)
        masks, mask_heads = [_hidden_by_spans(op, spans, q, k, causal)], spans.shape[1]
    if block_mask is not None:
        masks.append(_hidden_by_blocks(op, block_mask, (batch, mask_heads, queries, keys)))

    def hides(row: Array, column: Array) -> Array:
        hidden = functools.reduce(operator.or_, (mask(row, column) for mask in masks), later_keys(causal)(row, column))
        return hidden if mask_heads in (1, heads) else jnp.repeat(hidden, heads // shared, 1)

    scale = None if softmax_scale is None else numbers.real(op, "softmax_scale", softmax_scale)
    drops = seeded_dropout(op, dropout, training, dropout_key, fixed_seed_offset, rng_name)
    gives_totals = checks.flag(op, "return_softmax_lse", return_softmax_lse)
    if not (masks or drops or gives_totals):
        return unmasked_attention(q, k, v, causal, scale)
    out, _, log_total = attention(q, k, v, hides, scale, drops, keeps_totals=gives_totals)
    return [out, log_total] if log_total is not None else out


def _sparse_head(q: Array, k: Array, v: Array, offsets: Array, columns: Array, keys: Array, pairs: Any) -> Array:
    """One head. Entries after the last offset are padding."""
    length, entry = q.shape[0], jnp.arange(columns.size)
    rows = jnp.zeros(columns.size, int).at[offsets[1:-1]].add(1, mode="drop").cumsum()
    listed = (entry >= offsets[0]) & (entry < offsets[-1])
    columns = jnp.where(listed, jnp.where(columns < 0, length, columns), 0)
    seen = listed & keys[columns] if pairs is None else listed & keys[columns] & pairs[rows, columns]
    scores = jnp.where(seen, (q[rows] * jnp.take(k, columns, 0)).sum(1) * default_scale(q), -jnp.inf)
    top = jax.ops.segment_max(lax.stop_gradient(scores), rows, length, indices_are_sorted=True)
    shares = jnp.exp(scores - jnp.where(seen, top[rows], 0))
    total = jax.ops.segment_sum(shares, rows, length, indices_are_sorted=True)
    terms = jnp.where(seen[:, None], (shares / jnp.where(seen, total[rows], 1))[:, None] * v[columns], 0)
    return jax.ops.segment_sum(terms, rows, length, indices_are_sorted=True)


def _require_csr(op: str, offsets: Array, columns: Array, length: Any) -> None:
    if isinstance(offsets, Tracer) or isinstance(columns, Tracer) or not is_static([length]):
        return
    starts, places = np.asarray(offsets), np.asarray(columns)
    if (np.diff(starts, prepend=0, append=places.shape[2]) < 0).any():
        rule = f"rise from 0 to at most the {places.shape[2]} columns"
        raise value_error(op, "sparse_csr_offset", rule, describe(starts.tolist()))
    listed = places[np.arange(places.shape[2]) < starts[..., -1:]]
    if (strays := listed[(listed < 0) | (listed >= length)]).size:
        raise value_error(op, "sparse_csr_columns", f"lie in [0, {length - 1}]", strays[0])


@has_traits(Product(), KeepsDtype("key_padding_mask", "attn_mask"))
def sparse_attention(
    query: ArrayLike,
    key: ArrayLike,
    value: ArrayLike,
    sparse_csr_offset: ArrayLike,
    sparse_csr_columns: ArrayLike,
    key_padding_mask: ArrayLike | None = None,
    attn_mask: ArrayLike | None = None,
) -> Array:
    """Attention of `(batch, heads, length, features)`, in which query n sees the keys `columns[offset[n]:offset[n+1]]`.

    Each head has its own offsets and columns. A 0 hides a key in `key_padding_mask` `(batch, length)`, and a pair in
    `attn_mask` `(length, length)`. Only the listed scores are computed.

    >>> x = jnp.arange(3.0).reshape(1, 1, 3, 1)
    >>> jaxops.nn.sparse_attention(0 * x, x, x, jnp.array([[[0, 2, 3, 3]]]), jnp.array([[[0, 1, 2]]])).ravel().tolist()
    [0.5, 2.0, 0.0]
    """
    op = "sparse_attention"
    q, k, v = _operands(op, query, key, value)
    batch, heads, length, _ = q.shape
    offsets = _integers(op, "sparse_csr_offset", sparse_csr_offset, 3)
    columns = _integers(op, "sparse_csr_columns", sparse_csr_columns, 3)
    keys = jnp.ones((batch, length)) if key_padding_mask is None else key_padding_mask
    keys = checks.array(op, "key_padding_mask", keys) != 0
    pairs = None if attn_mask is None else checks.array(op, "attn_mask", attn_mask) != 0
    for name, given, expected in (
        ("key", k, q.shape),
        ("value", v, q.shape),
        ("sparse_csr_offset", offsets, (batch, heads, length + 1)),
        ("sparse_csr_columns", columns, (batch, heads, columns.shape[2])),
        ("key_padding_mask", keys, (batch, length)),
        ("attn_mask", pairs, (length, length)),
    ):
        if given is not None:
            require_shape(op, name, f"have shape {expected}", given.shape, expected)
    _require_csr(op, offsets, columns, length)
    if q.size == 0 or columns.size == 0:
        return jnp.zeros_like(q)
    each_head = jax.vmap(jax.vmap(_sparse_head, (0, 0, 0, 0, 0, None, None)), (0, 0, 0, 0, 0, 0, None))
    return each_head(widened(q), widened(k), widened(v), offsets, columns, keys, pairs).astype(q.dtype)
