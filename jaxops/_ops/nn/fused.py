"""The layers of `paddle.incubate.nn.functional` that language models call. XLA does the fusing."""

from __future__ import annotations

import math
from typing import Any

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxops._base import checks, numbers
from jaxops._base.checks import value_error
from jaxops._base.compiled import compiled
from jaxops._base.declare import has_traits
from jaxops._base.dtypes import wide_dtype, widened
from jaxops._base.numbers import Real
from jaxops._base.sizes import Shape, divided, require_at_least, require_equal, require_shape
from jaxops._base.traits import FullPrecision, KeepsDtype, Product, RunsOps
from jaxops._kernels import elementary
from jaxops._ops.manipulation.gathering import at_indices, indices
from jaxops._ops.nn.norm import layer_norm_fully, rms_norm

_ROTARY = "fused_rotary_position_embedding"
_LARGEST_FLOAT8 = 448


@has_traits(Product(), KeepsDtype("sin", "cos"))  # it is on Paddle's white list
def fused_rotary_position_embedding(
    q: ArrayLike,
    k: ArrayLike | None = None,
    v: ArrayLike | None = None,
    sin: ArrayLike | None = None,
    cos: ArrayLike | None = None,
    position_ids: ArrayLike | None = None,
    use_neox_rotary_style: bool = True,
    time_major: bool = False,
    rotary_emb_base: Real = 10000.0,
) -> tuple[Array, Array | None, Array | None]:
    """`q`, `k` and `v`, with pairs of features turned by an angle that grows with the position. None stays None.

    Args:
        q: Of shape `(batch, length, heads, features)`, or with `time_major` `(length, batch, heads, features)`.
        k: As `q`, with any number of heads.
        v: As `k`.
        sin: The sine for each position and feature: `(positions, features)` or `(batch or 1, positions, 1, features)`.
            Without it, pair n turns by `position / rotary_emb_base ** (2 * n / features)`.
        cos: As `sin`.
        position_ids: Each token's position, of shape `(batch, length)`. By default they count from 0.
        use_neox_rotary_style: Whether the pairs are neighbours. Otherwise they are the two halves, as in Llama.
        time_major: Whether the length comes before the batch.
        rotary_emb_base: The base of the default angles.

    >>> q = jnp.array([1.0, 0.0, 1.0, 0.0]).reshape(1, 2, 1, 2)
    >>> [round(x, 2) for x in jaxops.nn.fused_rotary_position_embedding(q)[0].ravel().tolist()]
    [1.0, 0.0, 0.54, 0.84]
    """
    is_swapped = checks.flag(_ROTARY, "time_major", time_major)
    are_neighbours = checks.flag(_ROTARY, "use_neox_rotary_style", use_neox_rotary_style)
    q = checks.floating(_ROTARY, "q", q, 4)
    (batch, length), features = q.shape[1::-1] if is_swapped else q.shape[:2], q.shape[3]
    divided(_ROTARY, "q", "have an even number of features", f"shape {q.shape}", features, 2)
    if (sin is None) != (cos is None):
        raise value_error(_ROTARY, "sin and cos", "be given together", "only one")
    if sin is None:
        positions = _positions(position_ids, 2**31, batch, length)
        base = numbers.positive(_ROTARY, "rotary_emb_base", rotary_emb_base)
        angles = _angles(positions.astype(wide_dtype(q.dtype)), features, base, are_neighbours)
        tables = [elementary.sin(angles), elementary.cos(angles)]
    else:
        tables = [_rows_of(*table, position_ids, (batch, length, features)) for table in (("sin", sin), ("cos", cos))]
    tables = [table.swapaxes(0, 1)[:, :, None] if is_swapped else table[:, :, None] for table in tables]

    def turned(name: str, given: Any) -> Array:
        x = checks.floating(_ROTARY, name, given, 4)
        require_shape(
            _ROTARY, name, f"differ from q, {q.shape}, in heads alone", x.shape, (*q.shape[:2], x.shape[2], features)
        )
        return _rotate(x, *tables, are_neighbours=are_neighbours)

    return turned("q", q), None if k is None else turned("k", k), None if v is None else turned("v", v)


def _positions(given: Any, count: Any, batch: Any, length: Any) -> Array:
    if given is None:
        return jnp.arange(length)[None]
    positions = indices(_ROTARY, "position_ids", given, count, negative=False)
    expected = (1 if positions.shape[:1] == (1,) else batch, length)
    require_shape(_ROTARY, "position_ids", f"have shape {(batch, length)}", positions.shape, expected)
    return positions


def _angles(positions: Array, features: Any, base: Any, are_neighbours: bool) -> Array:
    feature = jnp.arange(features)
    pair = feature // 2 if are_neighbours else feature % (features // 2)
    return positions[..., None] * base ** (-2 * pair.astype(positions.dtype) / features)[None, None]


def _rows_of(name: str, given: Any, position_ids: Any, sizes: Shape) -> Array:
    """A table's row for each token, as `(batch or 1, length, features)`."""
    table, (batch, length, features) = widened(checks.floating(_ROTARY, name, given)), sizes
    rule = f"have shape (positions, {features}) or (1 or {batch}, positions, 1, {features})"
    if table.ndim not in (2, 4):
        raise value_error(_ROTARY, name, rule, f"shape {table.shape}")
    count = table.shape[table.ndim // 4]
    expected = (count, features) if table.ndim == 2 else (1 if table.shape[0] == 1 else batch, count, 1, features)
    require_shape(_ROTARY, name, rule, table.shape, expected)
    table = table[None] if table.ndim == 2 else table[:, :, 0]
    least = length if position_ids is None else 1
    require_at_least(_ROTARY, name, f"have at least {least} positions", f"shape {expected}", count, least)
    if position_ids is None:
        return table[:, :length]
    positions = _positions(position_ids, count, batch, length)
    if table.shape[0] == 1:
        return at_indices(table[0], (positions,), negative=False)
    return jnp.take_along_axis(table, jnp.where(positions < 0, count, positions)[..., None], 1, mode="fill")


@compiled
def _rotate(x: Array, sin: Array, cos: Array, *, are_neighbours: bool) -> Array:
    wide, half, axis = widened(x), x.shape[3] // 2, 4 if are_neighbours else 3
    first, second = jnp.unstack(wide.reshape(*x.shape[:3], *((half, 2) if are_neighbours else (2, half))), axis=axis)
    return (wide * cos + jnp.stack([-second, first], axis).reshape(x.shape) * sin).astype(x.dtype)


def _per_feature(op: str, name: str, value: Any, shape: Shape, rank: int) -> Array:
    value = widened(checks.floating(op, name, value))
    require_equal(op, name, f"have an entry for each of {shape}", f"shape {value.shape}", value.size, math.prod(shape))
    return lax.broadcast_to_rank(value.reshape(shape), rank)


def _with_residual(op: str, x: Array, first: int, bias: Any, residual: Any, alpha: Any = 1) -> Array:
    """In float32 at least. Paddle reads `bias` only beside a residual."""
    if residual is None:
        return widened(x)
    residual = checks.floating(op, "residual", residual)
    require_shape(op, "residual", f"have the shape of x, {x.shape}", residual.shape, x.shape)
    total = widened(x) + alpha * widened(residual)
    return total if bias is None else total + _per_feature(op, "bias", bias, x.shape[first:], x.ndim)


def _rounded(op: str, out: Array, dtype: Any, scale: Any, round_type: Any, high: Any, low: Any) -> Array:
    """To `dtype`, or with a positive `scale` to int8 or float8."""
    if (scale := checks.number(op, "quant_scale", scale)) <= 0:
        return out.astype(dtype)
    high, low = checks.number(op, "quant_max_bound", high), checks.number(op, "quant_min_bound", low)
    if checks.choice(op, "quant_max_bound", high, (127, _LARGEST_FLOAT8)) == _LARGEST_FLOAT8:
        return jnp.clip(high * scale * out, low, high).astype(jnp.float8_e4m3fn)
    is_even = checks.choice(op, "quant_round_type", round_type, (0, 1)) == 0
    method = lax.RoundingMethod.TO_NEAREST_EVEN if is_even else lax.RoundingMethod.AWAY_FROM_ZERO
    return jnp.clip(lax.round(high * scale * out, method), low, high).astype(jnp.int8)


@has_traits(FullPrecision())
def fused_rms_norm(
    x: ArrayLike,
    norm_weight: ArrayLike,
    norm_bias: ArrayLike | None,
    epsilon: Real,
    begin_norm_axis: int = 1,
    bias: ArrayLike | None = None,
    residual: ArrayLike | None = None,
    quant_scale: float = -1,
    quant_round_type: int = 0,
    quant_max_bound: float = 0,
    quant_min_bound: float = 0,
) -> tuple[Array, Array | None]:
    """`(out, total)`, where `out` is the RMS norm of `total = x + residual + bias` from `begin_norm_axis` on.

    Without a residual, `x` itself is normalised, `bias` is not read, and `total` is None. With a positive
    `quant_scale`, `out` is multiplied by it and by `quant_max_bound`, and rounded: to int8 for 127, or float8 for 448.

    >>> jaxops.nn.fused_rms_norm(jnp.array([[2.0, -2.0]]), jnp.array([1.0, 3.0]), None, 0.0)[0].tolist()
    [[1.0, -3.0]]
    """
    op = "fused_rms_norm"
    x = checks.floating(op, "x", x)
    first = checks.axis(op, "begin_norm_axis", begin_norm_axis, x.ndim)
    total, shape = _with_residual(op, x, first, bias, residual), x.shape[first:]
    out = rms_norm(total, shape, None, numbers.not_negative(op, "epsilon", epsilon))[0]
    out *= _per_feature(op, "norm_weight", norm_weight, shape, x.ndim)
    if norm_bias is not None:
        out += _per_feature(op, "norm_bias", norm_bias, shape, x.ndim)
    out = _rounded(op, out, x.dtype, quant_scale, quant_round_type, quant_max_bound, quant_min_bound)
    return out, None if residual is None else total.astype(x.dtype)


@has_traits(RunsOps("layer_norm"))
def fused_layer_norm(
    x: ArrayLike,
    norm_weight: ArrayLike | None,
    norm_bias: ArrayLike | None,
    epsilon: Real,
    residual_alpha: Real = 1.0,
    begin_norm_axis: int = 1,
    bias: ArrayLike | None = None,
    residual: ArrayLike | None = None,
    quant_scale: float = -1,
    quant_round_type: int = 0,
    quant_max_bound: float = 0,
    quant_min_bound: float = 0,
) -> tuple[Array, Array | None, Array, Array]:
    """`(out, total, mean, inverse deviation)`: as `fused_rms_norm`, with a layer norm, and `residual_alpha * residual`.

    The statistics are flattened. As in Paddle, with neither `norm_weight` nor `norm_bias`, `out` is not normalised.

    >>> jaxops.nn.fused_layer_norm(jnp.array([[1.0, 3.0]]), jnp.ones(2), None, 0.0)[0].tolist()
    [[-1.0, 1.0]]
    """
    op = "fused_layer_norm"
    x, epsilon = checks.floating(op, "x", x), numbers.not_negative(op, "epsilon", epsilon)
    first = checks.axis(op, "begin_norm_axis", begin_norm_axis, x.ndim)
    total = _with_residual(op, x, first, bias, residual, numbers.real(op, "residual_alpha", residual_alpha))
    given = {"norm_weight": norm_weight, "norm_bias": norm_bias}
    weight, shift = (None if v is None else _per_feature(op, n, v, x.shape[first:], x.ndim) for n, v in given.items())
    out, mean, variance = layer_norm_fully(total, weight, shift, epsilon, first)
    out = total if weight is None and shift is None else out
    out = _rounded(op, out, x.dtype, quant_scale, quant_round_type, quant_max_bound, quant_min_bound)
    statistics = lax.stop_gradient((mean.ravel(), lax.rsqrt(variance + epsilon).ravel()))
    return out, None if residual is None else total.astype(x.dtype), *statistics
