"""The attention that Paddle's GPU build calls and exports. FlashAttention aligns its causal mask at the end."""

from __future__ import annotations

from typing import Annotated, Any

from jax import Array
from jax.typing import ArrayLike

from jaxops._base import checks, numbers
from jaxops._base.declare import In, Pir, Seed, has_traits, op
from jaxops._base.numbers import Real
from jaxops._base.traits import Draws, Product, RunsOps, Trains
from jaxops._ops.nn.attention.dot_product import (
    Drops,
    attention,
    attention_mask,
    attention_operands,
    later_keys,
    seeded_dropout,
    unmasked_attention,
)
from jaxops._ops.shared.arguments import required_seed


def _attended(
    name: str,
    operands: Any,
    causal: bool,
    at_end: bool,
    scale: Any,
    drops: Drops,
    mask: Any = None,
    keeps: bool = False,
) -> tuple[Array, Array | None]:
    """With `at_end`, the last query is level with the last key, and otherwise the first with the first."""
    query, key, value = operands
    q, k, v, _ = attention_operands(name, checks.of_rank(name, "query", query, 4), key, value, True)
    lead = k.shape[1] - q.shape[1] if at_end else 0
    causal = causal and not (at_end and q.shape[1] == 1)  # one step of decoding sees every key
    if mask is None and drops is None and not keeps and not (causal and lead != 0):
        return unmasked_attention(q, k, v, causal, scale), None
    mask = None if mask is None else attention_mask(name, mask, q, k)
    return attention(q, k, v, later_keys(causal, lead), scale, drops, mask, keeps)[:2]


@has_traits(RunsOps("flash_attn"))
def flash_attention(
    query: ArrayLike,
    key: ArrayLike,
    value: ArrayLike,
    dropout: Real = 0.0,
    causal: bool = False,
    return_softmax: bool = False,
    *,
    fixed_seed_offset: None = None,
    rng_name: str = "",
    training: bool = True,
    softmax_scale: Real | None = None,
    dropout_key: Array | None = None,
) -> tuple[Array, Array | None]:
    """`(out, weights)` of attention over `(batch, length, heads, features)`. `weights` needs `return_softmax`.

    With `causal`, the last query sees every key, the one before it all but the last, and so on, as new tokens see a
    cache. A query that sees no key gives zeros. `key` and `value` may have fewer heads. Dropout draws from
    `dropout_key`.

    >>> query, key = jnp.zeros((1, 2, 1, 1)), jnp.zeros((1, 3, 1, 1))
    >>> value = jnp.array([2.0, 4.0, 0.0]).reshape(1, 3, 1, 1)
    >>> out, _ = jaxops.nn.flash_attention(query, key, value, causal=True)
    >>> [round(x, 3) for x in out.ravel().tolist()]
    [3.0, 2.0]
    """
    name = "flash_attention"
    drops = seeded_dropout(name, dropout, training, dropout_key, fixed_seed_offset, rng_name)
    scale = None if softmax_scale is None else numbers.real(name, "softmax_scale", softmax_scale)
    causal, keeps = checks.flag(name, "causal", causal), checks.flag(name, "return_softmax", return_softmax)
    return _attended(name, (query, key, value), causal, True, scale, drops, keeps=keeps)


def _drops(name: str, rate: float, is_test: bool, seed: Array | None) -> Drops:
    return None if is_test or not numbers.fraction(name, "dropout", rate) else (rate, required_seed(name, seed))


@op(
    "flash_attn",
    outputs="out",
    pir=Pir(operands="q k v _ attn_mask", results="out _ _ _"),
    ignored=["rng_name", "return_softmax"],
    traits=[Product(), Trains(), Draws(lambda attrs: attrs["is_test"] or attrs["dropout"] == 0)],
)
def _flash_attn_op(
    q: Annotated[Array, In("q")],
    k: Annotated[Array, In("k")],
    v: Annotated[Array, In("v")],
    attn_mask: Annotated[Array | None, In("attn_mask")] = None,
    seed: Seed | None = None,
    dropout: float = 0.0,
    causal: bool = False,
    is_test: bool = False,
) -> Array:
    name = "flash_attn"
    return _attended(name, (q, k, v), causal, True, None, _drops(name, dropout, is_test, seed), attn_mask)[0]


@op(
    "memory_efficient_attention",
    outputs="output",
    pir=Pir(operands="query key value bias # # # # _ _", results="output _ _"),
    ignored=["max_seqlen_q", "max_seqlen_k"],  # they go with packed sequences, whose inputs are not read
    traits=[Product(), Trains(), Draws(lambda attrs: attrs["is_test"] or attrs["dropout_p"] == 0)],
)
def _memory_efficient_attention_op(
    query: Annotated[Array, In("query")],
    key: Annotated[Array, In("key")],
    value: Annotated[Array, In("value")],
    bias: Annotated[Array | None, In("bias")] = None,
    seed: Seed | None = None,
    causal: bool = False,
    dropout_p: float = 0.0,
    scale: float = -1.0,
    is_test: bool = False,
) -> Array:
    name = "memory_efficient_attention"
    drops = _drops(name, dropout_p, is_test, seed)
    return _attended(name, (query, key, value), causal, False, None if scale < 0 else scale, drops, bias)[0]
