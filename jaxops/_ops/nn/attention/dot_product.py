"""Scaled dot-product attention. The scores and their softmax are in at least float32.

A query that sees no key gives zeros, and a finite gradient.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxops._base import checks, numbers
from jaxops._base.checks import describe, value_error
from jaxops._base.declare import has_traits
from jaxops._base.dtypes import wide_dtype, widened
from jaxops._base.numbers import Real
from jaxops._base.precision import product_precision
from jaxops._base.sizes import broadcast_shapes, divided, require_equal, require_shape
from jaxops._base.traits import KeepsDtype, RunsOps
from jaxops._kernels.attention_blocks import batch_of_scores, default_scale, heads_first, in_query_blocks
from jaxops._kernels.attention_cudnn import fused_attention, suits_cudnn
from jaxops._kernels.softmax import softmax
from jaxops._ops.nn.dropout import dropout
from jaxops._ops.shared.arguments import required_key
from jaxops._ops.shared.promotion import of_one_kind

Hides = Callable[[Array, Array], Any]  # from the rows and the columns of scores, which ones are hidden
Drops = tuple[Real, Array] | None  # the share of the weights to drop, and its random key

_CAUSAL: Hides = operator.lt


class Attended(NamedTuple):
    out: Array
    weights: Array | None
    log_total: Array | None  # the logarithm of each softmax's divisor


def attention(
    q: Array,
    k: Array,
    v: Array,
    hides: Hides,
    scale: float | None,
    drops: Drops = None,
    mask: Array | None = None,
    keeps_weights: bool = False,
    keeps_totals: bool = False,
) -> Attended:
    """Of `(batch, length, heads, features)`."""
    q, k, v = heads_first(q, k, v)
    factor, precision = default_scale(q) if scale is None else scale, product_precision(q)
    share, random_key = drops or (0.0, None)

    def attend(rows: Array, key: Array | None, q: Array, k: Array, v: Array, mask: Array | None = None) -> Attended:
        if q.dtype == wide_dtype(q.dtype):  # the queries are fewer than the scores
            scores = jnp.matmul((q * factor).astype(q.dtype), k.mT, precision=precision)
        else:
            scores = jnp.matmul(q, k.mT, precision=precision, preferred_element_type=wide_dtype(q.dtype)) * factor
        if mask is not None and mask.dtype == bool:
            scores = jnp.where(mask, scores, -jnp.inf)
        elif mask is not None:
            scores += widened(mask).astype(scores.dtype)
        scores = jnp.where(hides(rows, jnp.arange(k.shape[2])[None, None, None]), -jnp.inf, scores)
        weights = softmax(scores, -1, True)
        weights = (dropout(weights, share, key=key) if drops else weights).astype(q.dtype)
        out = jnp.matmul(weights, v, precision=precision)
        return Attended(out, weights if keeps_weights else None, _log_total(scores) if keeps_totals else None)

    masks = [] if mask is None else [mask]
    is_causal = hides is _CAUSAL and not (masks or drops or keeps_weights)
    attended = in_query_blocks(attend, random_key, q, k, v, *masks, is_causal=is_causal)
    return attended._replace(out=attended.out.swapaxes(1, 2))


def _log_total(scores: Array) -> Array:
    top = lax.stop_gradient(scores).max(-1, initial=-jnp.inf)
    sees_nothing = top == -jnp.inf
    total = jnp.exp(scores - jnp.where(sees_nothing, 0, top)[..., None]).sum(-1)
    return top + jnp.log(jnp.where(sees_nothing, 1, total))


def dropout_of(op: str, name: str, p: Any, training: Any, key: Any) -> Drops:
    share = numbers.fraction(op, name, p)
    if numbers.is_surely(share, 0) or not checks.flag(op, "training", training):
        return None
    return share, required_key(op, key, "dropout_key")


def seeded_dropout(op: str, p: Any, training: Any, key: Any, seed_offset: Any, rng_name: Any) -> Drops:
    """For the functions that in Paddle also take a seed."""
    if seed_offset is not None or rng_name:
        rule = "be left out, as `dropout_key` decides the draws"
        raise value_error(op, "fixed_seed_offset and rng_name", rule, describe((seed_offset, rng_name)))
    return dropout_of(op, "dropout", p, training, key)


def later_keys(causal: bool, lead: Any = 0) -> Hides:
    """The first query is level with key number `lead`."""
    return _CAUSAL if causal and lead == 0 else lambda row, column: causal and column > row + lead


def unmasked_attention(q: Array, k: Array, v: Array, causal: bool, scale: float | None) -> Array:
    """With no mask but the causal one, and no dropout, so that cuDNN may compute it."""
    if suits_cudnn(q, k, v, causal) and not numbers.is_traced(scale):
        return fused_attention(_unmasked, q, k, v, causal, scale)
    return _unmasked(q, k, v, causal, scale)


def _unmasked(q: Array, k: Array, v: Array, causal: bool, scale: float | None) -> Array:
    return attention(q, k, v, later_keys(causal), scale).out


@has_traits(RunsOps("flash_attn", "memory_efficient_attention"), KeepsDtype("attn_mask"))
def scaled_dot_product_attention(
    query: ArrayLike,
    key: ArrayLike,
    value: ArrayLike,
    attn_mask: ArrayLike | None = None,
    dropout_p: Real = 0.0,
    is_causal: bool = False,
    training: bool = True,
    backend: None = None,
    scale: Real | None = None,
    enable_gqa: bool = True,
    *,
    dropout_key: Array | None = None,
) -> Array:
    """Attention over arrays of shape `(batch, length, heads, features)`, or without the batch.

    `attn_mask` broadcasts to `(batch, heads, queries, keys)`, and is added to the scores, or if boolean says which
    take part. With `is_causal`, query n sees only the keys up to n, of those that the mask leaves. A query that sees
    no key gives zeros. `key` and `value` may have fewer heads, each shared by a run of the query's. `scale` defaults
    to `features ** -0.5`. Dropout draws from `dropout_key`. Long sequences take memory in proportion to their length.

    >>> query = key = jnp.zeros((1, 2, 1, 1))  # equal scores, so each query averages the values that it sees
    >>> value = jnp.array([2.0, 4.0]).reshape(1, 2, 1, 1)
    >>> jaxops.nn.scaled_dot_product_attention(query, key, value, is_causal=True).ravel().tolist()
    [2.0, 3.0]
    """
    name = "scaled_dot_product_attention"
    checks.choice(name, "backend", backend, (None,))
    q, k, v, batched = attention_operands(name, query, key, value, checks.flag(name, "enable_gqa", enable_gqa))
    factor = numbers.real(name, "scale", 0 if scale is None else scale)
    if numbers.is_traced(factor):  # to Paddle, 0 is not given
        factor = jnp.where(factor == 0, default_scale(q), factor)
    elif not factor:
        factor = None
    causal = checks.flag(name, "is_causal", is_causal)
    mask = None if attn_mask is None else attention_mask(name, attn_mask, q, k)
    drops = dropout_of(name, "dropout_p", dropout_p, training, dropout_key)
    if mask is None and drops is None:
        out = unmasked_attention(q, k, v, causal, factor)
    else:
        out = attention(q, k, v, later_keys(causal), factor, drops, mask).out
    return out if batched else out[0]


def attention_mask(name: str, given: Any, q: Array, k: Array) -> Array:
    shape = batch_of_scores(q, k), q.shape[2], q.shape[1], k.shape[1]
    mask = checks.array(name, "attn_mask", given)
    mask = mask if mask.dtype == bool else checks.floating(name, "attn_mask", mask)
    spread = broadcast_shapes(name, "attn_mask", shape, mask.shape)
    require_shape(name, "attn_mask", f"broadcast to {shape}", spread, shape)
    return lax.broadcast_to_rank(mask, 4)


def attention_operands(
    name: str, query: Any, key: Any, value: Any, may_share: bool
) -> tuple[Array, Array, Array, bool]:
    """The operands as (batch, length, heads, features), and whether they came with a batch."""
    rank = 3 if checks.array(name, "query", query).ndim == 3 else 4
    given = {"query": query, "key": key, "value": value}
    parts = of_one_kind(name, "query, key and value", [checks.floating(name, *item, rank) for item in given.items()])
    q, k, v = (lax.broadcast_to_rank(part, 4) for part in parts)
    shapes = f"shapes {', '.join(str(part.shape) for part in parts)}"
    require_equal(name, "key", "have the features of query", shapes, q.shape[3], k.shape[3])
    for axis in (1, 2):
        require_equal(name, "value", "have the heads and the length of key", shapes, k.shape[axis], v.shape[axis])
    broadcast_shapes(name, "the batches", q.shape[:1], k.shape[:1], v.shape[:1])
    if may_share and k.shape[2] not in (0, q.shape[2]):
        divided(name, "key", "have a divisor of the heads of query", shapes, q.shape[2], k.shape[2])
    else:
        require_equal(name, "key", "have the heads of query", shapes, q.shape[2], k.shape[2])
    return q, k, v, rank == 4
