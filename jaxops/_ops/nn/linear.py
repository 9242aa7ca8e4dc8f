"""Layers made of matrix products: linear, bilinear and attention."""

from __future__ import annotations

import math
from typing import Annotated, Any

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxops._base import checks
from jaxops._base.checks import message
from jaxops._base.declare import In, Pir, op
from jaxops._base.sizes import broadcast_shapes, divided, require_equal, require_shape
from jaxops._base.traits import Product, Rows
from jaxops._kernels.attention_blocks import batch_of_scores, default_scale, heads_first, in_query_blocks
from jaxops._kernels.attention_cudnn import fused_attention, suits_cudnn
from jaxops._ops.math.products import matmul
from jaxops._ops.nn.dropout import dropout, probability
from jaxops._ops.nn.softmax import softmax
from jaxops._ops.shared.arguments import required_key
from jaxops._ops.shared.promotion import of_one_kind

_HIDDEN = -1e4  # what Paddle adds to the scores of later positions


def _added(name: str, argument: str, x: Array, term: Array) -> Array:
    rank = len(broadcast_shapes(name, argument, x.shape, term.shape))
    return lax.broadcast_to_rank(x, rank) + lax.broadcast_to_rank(term, rank)


def linear(x: ArrayLike, weight: ArrayLike, bias: ArrayLike | None = None) -> Array:
    """`x @ weight + bias`, with a weight of shape `(in, out)`.

    >>> jaxops.nn.linear(jnp.ones((1, 2)), jnp.ones((2, 3)), jnp.arange(3.0)).tolist()
    [[2.0, 3.0, 4.0]]
    """
    name = "linear"
    x, weight = checks.array(name, "x", x), checks.array(name, "weight", weight)
    if x.ndim and weight.ndim == 2:
        rule = f"take the {x.shape[-1]} features of x"
        require_equal(name, "weight", rule, f"shape {weight.shape}", x.shape[-1], weight.shape[0])
    out = matmul(x, weight)
    return out if bias is None else _added(name, "bias", out, checks.array(name, "bias", bias))


def _is_plain_layer(_: Any, ranks: Any) -> bool:
    return ranks["input"] > 1 and ranks["weight"] <= 2 and ranks["bias"] <= 1


@op("linear_v2", outputs="out", traits=[Product(), Rows(("input",), _is_plain_layer)])
def _linear_op(
    input: Annotated[Array, In("input")],
    weight: Annotated[Array, In("weight")],
    bias: Annotated[Array, In("bias")],
    transpose_weight: bool = False,
) -> Array:
    return linear(input, weight.T if transpose_weight else weight, bias)


def bilinear(x1: ArrayLike, x2: ArrayLike, weight: ArrayLike, bias: ArrayLike | None = None) -> Array:
    """`x1[n] @ weight[k] @ x2[n] + bias[0, k]` at `[n, k]`."""
    name = "bilinear"
    operands = [checks.floating(name, *operand) for operand in (("x1", x1, 2), ("x2", x2, 2), ("weight", weight, 3))]
    x1, x2, weight = of_one_kind(name, "x1, x2 and weight", operands)
    require_equal(name, "x2", f"have the {x1.shape[0]} rows of x1", f"shape {x2.shape}", x2.shape[0], x1.shape[0])
    expected = (weight.shape[0], x1.shape[1], x2.shape[1])
    require_shape(name, "weight", f"have shape {expected}", weight.shape, expected)
    out = jnp.einsum("ni,kij,nj->nk", x1, weight, x2)
    if bias is None:
        return out
    bias = checks.floating(name, "bias", bias)
    require_shape(name, "bias", f"have shape {(1, expected[0])}", bias.shape, (1, expected[0]))
    return out + bias


@op("bilinear_tensor_product", pir=Pir("bilinear"), traits=[Product(), Rows(("X", "Y"))])
def _bilinear_op(x: Array, y: Array, weight: Array, bias: Array | None = None) -> Array:
    return bilinear(x, y, weight, bias)


def scaled_dot_product_attention(
    query: ArrayLike,
    key: ArrayLike,
    value: ArrayLike,
    attn_mask: ArrayLike | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    training: bool = True,
    backend: None = None,
    scale: float | None = None,
    enable_gqa: bool = True,
    *,
    dropout_key: Array | None = None,
) -> Array:
    """Attention over arrays of shape `(batch, length, heads, features)`, or without the batch.

    `attn_mask` broadcasts to `(batch, heads, queries, keys)`, and is added to the scores, or if boolean says which
    take part. With `is_causal`, query n sees the keys up to n. `key` and `value` may have fewer heads, each shared
    by a run of the query's. `scale` defaults to `features ** -0.5`. Dropout draws from `dropout_key`. Long
    sequences take memory in proportion to their length.

    >>> query = key = jnp.zeros((1, 2, 1, 1))  # equal scores, so each query averages the values that it sees
    >>> value = jnp.array([2.0, 4.0]).reshape(1, 2, 1, 1)
    >>> jaxops.nn.scaled_dot_product_attention(query, key, value, is_causal=True).ravel().tolist()
    [2.0, 3.0]
    """
    name = "scaled_dot_product_attention"
    checks.choice(name, "backend", backend, (None,))
    q, k, v, batched = _batched(name, query, key, value, checks.flag(name, "enable_gqa", enable_gqa))
    factor = None if scale is None else checks.number(name, "scale", scale)
    causal = checks.flag(name, "is_causal", is_causal)
    if causal and attn_mask is not None:  # Paddle drops the mask on CPU
        raise ValueError(message(name, "attn_mask", "be None with is_causal", checks.describe(attn_mask)))
    mask = None if attn_mask is None else _mask(name, attn_mask, q, k)
    drops = probability(name, "dropout_p", dropout_p) and checks.flag(name, "training", training)
    random_key = required_key(name, dropout_key, "dropout_key") if drops else None
    if mask is None and not drops and suits_cudnn(q, k, v, causal):
        out = fused_attention(_attention, q, k, v, causal, factor or None)
    else:
        out = _attention(q, k, v, causal, factor, mask, dropout_p, random_key)
    return out if batched else out[0]


def _attention(
    q: Array, k: Array, v: Array, causal: bool, scale: Any, mask: Any = None, share: float = 0.0, key: Any = None
) -> Array:
    """`share` of the weights are dropped, if there is a random `key`."""
    (q, k, v), scale = heads_first(q, k, v), scale or default_scale(q)

    def attend(rows: Array, key: Array | None, q: Array, k: Array, v: Array, mask: Any = None) -> Array:
        scores = (q * scale).astype(q.dtype) @ k.mT
        if causal:
            scores = jnp.where(lax.broadcasted_iota(int, (1, 1, 1, k.shape[2]), 3) > rows, scores + _HIDDEN, scores)
        if mask is not None:
            scores += (jnp.where(mask, 0, -math.inf) if mask.dtype == bool else mask).astype(scores.dtype)
        weights = softmax(scores)
        return (weights if key is None else dropout(weights, share, key=key)) @ v

    return in_query_blocks(attend, key, q, k, v, *([] if mask is None else [mask])).swapaxes(1, 2)


def _mask(name: str, given: Any, q: Array, k: Array) -> Array:
    shape = batch_of_scores(q, k), q.shape[2], q.shape[1], k.shape[1]
    mask = checks.array(name, "attn_mask", given)
    mask = mask if mask.dtype == bool else checks.floating(name, "attn_mask", mask)
    spread = broadcast_shapes(name, "attn_mask", shape, mask.shape)
    require_shape(name, "attn_mask", f"broadcast to {shape}", spread, shape)
    return lax.broadcast_to_rank(mask, 4)


def _batched(name: str, query: Any, key: Any, value: Any, may_share: bool) -> tuple[Array, Array, Array, bool]:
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
