"""Nucleus sampling, with no sort.

A draw is the token at which the probabilities, added from the largest down, reach some mass. Non-negative floats are
in the order of their bits, so that token's probability is found bit by bit, with one masked sum for each.
"""

from __future__ import annotations

from typing import Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxops._base import checks
from jaxops._base.checks import type_error
from jaxops._base.compiled import compiled
from jaxops._base.declare import In, Pir, Seed, op
from jaxops._base.sharding import varying_like
from jaxops._base.sizes import require_at_least, require_equal
from jaxops._base.traits import Draws
from jaxops._ops.search.sorting import topk
from jaxops._ops.shared.arguments import required_key, required_seed

_NAME = "top_p_sampling"


def _token_at_mass(probabilities: Array, mass: Array) -> Array:
    """Of equal tokens the earlier comes first. A mass beyond the total gives the least token above 0."""
    bits, mass = probabilities.view(np.int32), jnp.maximum(mass, 1e-30)

    def mass_from(least: Array) -> Array:
        return jnp.where(bits >= least, probabilities, 0).sum(1, keepdims=True)

    def try_bit(step: Array, found: Array) -> Array:
        higher = found | (np.int32(1 << 30) >> step)
        return jnp.where(mass_from(higher) >= mass, higher, found)

    found = lax.fori_loop(np.int32(0), np.int32(31), try_bit, varying_like(jnp.zeros_like(bits[:, :1]), mass))
    found = jnp.where(bits >= jnp.maximum(found, 1), bits, bits.max(1, keepdims=True)).min(1, keepdims=True)
    turns = jnp.cumsum(bits == found, 1, dtype=np.int32)
    needed = jnp.ceil((mass - mass_from(found + 1)) / jnp.maximum(found.view(np.float32), 1e-37))
    return (turns >= jnp.clip(needed, 1, turns[:, -1:].astype(np.float32)).astype(np.int32)).argmax(1, keepdims=True)


@compiled
def _sample(x: Array, ps: Array, threshold: Array | None, uniform: Array, *, truncates: bool) -> Array:
    probabilities, token = jnp.maximum(x.astype(np.float32), 0), lax.broadcasted_iota(int, x.shape, 1)
    is_allowed = token == probabilities.argmax(1, keepdims=True)  # the likeliest token always is
    is_allowed |= probabilities >= (0 if threshold is None else threshold)
    if not truncates:
        last = _token_at_mass(probabilities, ps)
        least = jnp.take_along_axis(probabilities, last, 1)
        is_allowed &= (probabilities > least) | ((probabilities == least) & (token <= last))
    allowed = jnp.where(is_allowed, probabilities, 0)
    return _token_at_mass(allowed, (1 - uniform) * (ps if truncates else allowed.sum(1, keepdims=True)))


def _for_each_row(name: str, value: Any, rows: Any) -> Array:
    column = checks.not_complex(_NAME, name, value)
    if column.size != 1:
        require_equal(_NAME, name, f"hold one value, or one for each of {rows} rows", column.shape, column.size, rows)
    return jnp.broadcast_to(lax.stop_gradient(column).reshape(column.size, 1), (rows, 1))


def _uniform(rows: Any, topp_seed: Any, seed: Any, key: Any) -> Array:
    """One number in [0, 1) for each row. As in Paddle, a fixed `seed` gives every row the same."""
    is_fixed = seed != -1
    if is_fixed or (key is None and topp_seed is not None):
        key = jax.random.key(seed)
    key = required_key(_NAME, key)
    if topp_seed is None:
        return jnp.broadcast_to(jax.random.uniform(key, () if is_fixed else (rows, 1), np.float32), (rows, 1))
    seeds = _for_each_row("topp_seed", topp_seed, rows)
    if not jnp.issubdtype(seeds.dtype, jnp.integer):
        raise type_error(_NAME, "topp_seed", "hold integers", seeds.dtype)
    return jax.vmap(lambda own: jax.random.uniform(jax.random.fold_in(key, own[0]), (1,), np.float32))(seeds)


def top_p_sampling(
    x: ArrayLike,
    ps: ArrayLike,
    threshold: ArrayLike | None = None,
    topp_seed: ArrayLike | None = None,
    seed: int = -1,
    k: int = 0,
    mode: str = "truncated",
    return_top: bool = False,
    *,
    key: Array | None = None,
) -> tuple[Array, ...]:
    """Draw a token from each row of probabilities, among the likeliest that together reach `ps`.

    Args:
        x: Probabilities of shape `(batch, tokens)`, and not logits.
        ps: The mass to draw from: one number, or one for each row. 0 always gives the likeliest token.
        threshold: A token that is less likely than this is not drawn, unless it is the likeliest.
        topp_seed: An integer for each row. Rows with equal integers draw alike.
        seed: If it is not -1, it replaces `key`.
        k: How many of the likeliest tokens `return_top` gives.
        mode: With "truncated", the token that crosses `ps` has only its share below it. With "non-truncated" it has
            all its probability.
        return_top: Whether to return the `k` largest probabilities and their tokens too.
        key: A `jax.random` key.

    Returns:
        Each drawn token's probability and its index, both of shape `(batch, 1)`.

    >>> jaxops.top_p_sampling(jnp.array([[0.25, 0.5, 0.25]]), 0.4, key=jax.random.key(0))[1].tolist()
    [[1]]
    """
    x, count = lax.stop_gradient(checks.floating(_NAME, "x", x, 2)), checks.at_least(_NAME, "k", k, 0)
    require_at_least(_NAME, "x", f"have a token, and at least k={count}", f"shape {x.shape}", x.shape[1], max(count, 1))
    truncates = checks.choice(_NAME, "mode", mode, ("truncated", "non-truncated")) == "truncated"
    masses = _for_each_row("ps", ps, x.shape[0]).astype(np.float32)
    least = None if threshold is None else _for_each_row("threshold", threshold, x.shape[0]).astype(np.float32)
    uniform = _uniform(x.shape[0], topp_seed, checks.integer(_NAME, "seed", seed), key)
    ids = _sample(x, masses, least, uniform, truncates=truncates)
    drawn = jnp.take_along_axis(x, ids, 1), ids
    return (*drawn, *topk(x, count)) if checks.flag(_NAME, "return_top", return_top) else drawn


@op(
    "top_p_sampling",
    outputs="out ids topk_scores topk_ids",
    pir=Pir(operands="x ps threshold topp_seed"),
    traits=[Draws()],
)
def _top_p_sampling_op(
    x: Annotated[Array, In("x")],
    ps: Annotated[Array, In("ps")],
    threshold: Annotated[Array | None, In("threshold")] = None,
    topp_seed: Annotated[Array | None, In("topp_seed", "int32")] = None,
    key: Seed | None = None,
    seed: int = -1,
    k: int = 0,
    mode: str = "truncate",
) -> tuple[Array, ...]:
    """Paddle's kernel takes any mode but "truncated" for the other, even this default."""
    given = None if seed != -1 else required_seed(_NAME, key)
    mode = mode if mode == "truncated" else "non-truncated"
    return top_p_sampling(x, ps, threshold, topp_seed, seed, k, mode, True, key=given)
