"""Norms and distances. Where a norm is 0, so is its gradient."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike, DTypeLike

from jaxops._base import checks, dtypes, numbers
from jaxops._base.checks import Ints, value_error
from jaxops._base.compiled import compiled
from jaxops._base.declare import Added, Pir, has_traits, op
from jaxops._base.numbers import Real
from jaxops._base.precision import in_float32
from jaxops._base.sharding import varying_like
from jaxops._base.sizes import broadcast_shapes, is_static, require_equal
from jaxops._base.traits import AlongAxis, FullPrecision, Ignores, RunsOps
from jaxops._kernels.distances import pairwise_distances
from jaxops._kernels.workarounds import extreme_of
from jaxops._ops.math import unary
from jaxops._ops.math.reductions import Axes, chosen_axes, reduce_op
from jaxops._ops.shared.promotion import cast_dropping_imaginary, inexact, promoted


@in_float32
def _norm(x: Array, p: float, axes: Axes, keep: bool) -> Array:
    if numbers.is_traced(p):
        return _norm_of_traced_order(x, p, axes, keep)
    magnitudes = x if p == 2 and not jnp.iscomplexobj(x) else unary.abs(x)
    if p == 0:
        return (x != 0).sum(axes, magnitudes.dtype, keepdims=keep)
    if x.size == 0:
        return magnitudes.sum(axes, keepdims=keep)
    if np.isinf(p):
        return extreme_of(jnp.max if p > 0 else jnp.min, axes, keep, magnitudes)
    powers = (magnitudes ** (int(p) if p in (1, 2) else p)).sum(axes, keepdims=keep)
    if p < 0 or p == 1:
        return powers ** (1 / p)
    safe = jnp.where(powers == 0, 1, powers)  # the root's gradient at 0 is infinite
    return jnp.where(powers == 0, 0, jnp.sqrt(safe) if p == 2 else safe ** (1 / p))


def _norm_of_traced_order(x: Array, p: Any, axes: Axes, keep: bool) -> Array:
    magnitudes, order = unary.abs(x), jnp.where((p == 0) | jnp.isinf(p), 2, p)
    powers = jnp.where(magnitudes == 0, 0, jnp.where(magnitudes == 0, 1, magnitudes) ** order).sum(axes, keepdims=keep)
    is_zero = (powers == 0) | ((p < 0) & (magnitudes == 0).any(axes, keepdims=keep))
    out = jnp.where(is_zero, 0, jnp.where(is_zero, 1, powers) ** (1 / order))
    for limit in (0, np.inf, -np.inf):
        out = jnp.where(p == limit, _norm(x, limit, axes, keep), out)
    return out


def _prepared(op: str, x: Any, dtype: Any = None) -> Array:
    x = checks.array(op, "x", x)
    return inexact(op, cast_dropping_imaginary(x, dtypes.from_argument(op, dtype, x.dtype)))


def _vector_norm(op: str, x: Array, p: Any, axis: Any, keepdim: bool) -> Array:
    return _norm(
        x, numbers.real(op, "p", p), chosen_axes(op, "axis", axis, x.ndim), checks.flag(op, "keepdim", keepdim)
    )


@has_traits(RunsOps("p_norm"))
def vector_norm(
    x: ArrayLike, p: Real = 2.0, axis: Ints | None = None, keepdim: bool = False, *, dtype: DTypeLike | None = None
) -> Array:
    """The `p`-norm of the elements along `axis`. With p=0 it counts those that are not 0."""
    return _vector_norm("vector_norm", _prepared("vector_norm", x, dtype), p, axis, keepdim)


@op(
    "p_norm",
    history=[Added("asvector")],
    ignored={"epsilon"},
    traits=[
        AlongAxis(when=lambda attrs, _: not attrs["asvector"]),
        FullPrecision(),
        Ignores(lambda attrs: 0 if attrs["porder"] >= 0 else None),
    ],
)
def _p_norm_op(x: Array, porder: float = 2.0, axis: int = -1, keepdim: bool = False, asvector: bool = False) -> Array:
    return _vector_norm("p_norm", _prepared("p_norm", x), porder, None if asvector else axis, keepdim)


reduce_op(
    "frobenius_norm",
    lambda x, axes, keep: _norm(inexact("frobenius_norm", x), 2, axes, keep),
    Pir(operands="x dim"),
    None,
    FullPrecision(),
)


@in_float32
def _matrix_norm(op: str, x: Array, p: Any, axis: Any, keepdim: bool) -> Array:
    axes = checks.axes(op, "axis", axis, x.ndim)
    if len(axes) != 2:
        raise value_error(op, "axis", "name two axes for a matrix norm", axes)
    if checks.choice(op, "p", p, ("fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf)) == "fro" or x.size == 0:
        out = _norm(x, 2, axes, True)
    elif p in ("nuc", 2, -2):
        values = jnp.linalg.svdvals(jnp.moveaxis(x, axes, (-2, -1)))
        out = jnp.expand_dims(values.sum(-1) if p == "nuc" else values[..., 0 if p == 2 else -1], axes)
    else:
        summed, compared = axes[::-1] if np.isinf(p) else axes
        out = _norm(_norm(x, 1, (summed,), True), p * np.inf, (compared,), True)
    return out if checks.flag(op, "keepdim", keepdim) else out.squeeze(axes)


@has_traits(RunsOps("p_norm"))
def matrix_norm(x: ArrayLike, p: float | str = "fro", axis: Sequence[int] = (-2, -1), keepdim: bool = False) -> Array:
    """The norm of the matrices along two axes. `p` is "fro", "nuc", or plus or minus 1, 2 or infinity."""
    return _matrix_norm("matrix_norm", _prepared("matrix_norm", x), p, axis, keepdim)


def norm(
    x: ArrayLike,
    p: Real | str | None = None,
    axis: Ints | None = None,
    keepdim: bool = False,
    *,
    dtype: DTypeLike | None = None,
) -> Array:
    """`matrix_norm` if `axis` names two axes or `p` is "nuc", and otherwise `vector_norm`.

    `p` is 2 by default, which for two axes is the largest singular value, and not the Frobenius norm.

    Args:
        x: An array of any shape.
        p: The order of the norm: a number, "fro" or "nuc".
        axis: One axis for a vector norm, or two for a matrix norm. None flattens `x`.
        keepdim: Keep each reduced axis, with size 1.
        dtype: The dtype to convert `x` to first.

    Returns:
        The shape of `x` without the reduced axes, or with 1 in their place under `keepdim`.

    >>> round(jaxops.norm(jnp.array([3.0, -4.0])).item(), 4), jaxops.norm(jnp.array([3.0, -4.0]), p=1).item()
    (5.0, 7.0)
    """
    op = "norm"
    x, p = _prepared(op, x, dtype), 2.0 if p is None else p
    axes = () if axis is None else checks.integers(op, "axis", axis)
    if len(axes) == 2 or (isinstance(p, str) and p != "fro"):
        return _matrix_norm(op, x, p, axes or range(x.ndim), keepdim)
    return _vector_norm(op, x, 2 if isinstance(p, str) else p, axes, keepdim)


@op("dist", traits=[FullPrecision()])
def dist(x: ArrayLike, y: ArrayLike, p: Real = 2.0) -> Array:
    """The `p`-norm of all of `x - y`."""
    x, y = promoted("dist", x, y)
    return _distance("dist", checks.numeric("dist", "x", x), y, p=p, axis=None)


@in_float32
def _distance(op: str, x: Array, y: Array, *, p: Any, axis: int | None) -> Array:
    return _vector_norm(op, inexact(op, x - y), p, axis, False)


@has_traits(FullPrecision())
def cdist(
    x: ArrayLike, y: ArrayLike, p: Real = 2.0, compute_mode: str = "use_mm_for_euclid_dist_if_necessary"
) -> Array:
    """The `p`-distance from each row of `x` to each row of `y`.

    On CPU a Euclidean distance comes from a matrix product in float64, unless `compute_mode` forbids a product.
    Unlike Paddle's float32 product, it stays accurate for close rows. Any other distance comes from differences.
    """
    op = "cdist"
    modes = ("use_mm_for_euclid_dist_if_necessary", "use_mm_for_euclid_dist", "donot_use_mm_for_euclid_dist")
    checks.choice(op, "compute_mode", compute_mode, modes)
    x, y = checks.floating(op, "x", x), checks.floating(op, "y", y)
    got = f"shapes {x.shape} and {y.shape}"
    if x.ndim < 2 or y.ndim < 2:
        raise value_error(op, "x and y", "have at least 2 dimensions", got)
    require_equal(op, "x and y", "have rows of one length", got, x.shape[-1], y.shape[-1])
    x, y = promoted(op, x[..., None, :], y[..., None, :, :])
    if numbers.is_surely(numbers.real(op, "p", p), 2) and compute_mode != modes[2]:
        return _euclidean(x.squeeze(-2), y.squeeze(-3))
    return _distance(op, x, y, p=p, axis=-1)


@compiled
@in_float32
def _euclidean(x: Array, y: Array) -> Array:
    batch = broadcast_shapes("cdist", "x and y", x.shape[:-2], y.shape[:-2])
    return pairwise_distances(*varying_like([jnp.broadcast_to(v, (*batch, *v.shape[-2:])) for v in (x, y)], x, y))


@has_traits(FullPrecision())
def pdist(x: ArrayLike, p: Real = 2.0) -> Array:
    """The `p`-distance between each pair of rows, in the order of an upper triangle."""
    x = checks.floating("pdist", "x", x, 2)
    first, second = (np if is_static(x.shape[:1]) else jnp).triu_indices(x.shape[0], 1)
    if numbers.is_surely(numbers.real("pdist", "p", p), 2):
        return _euclidean(x, x)[first, second]
    return in_float32(lambda x: _distance("pdist", x[first], x[second], p=p, axis=-1))(x)


@op("renorm", traits=[FullPrecision()])
def renorm(x: ArrayLike, p: Real, axis: int, max_norm: Real) -> Array:
    """Scale down each slice along `axis` whose `p`-norm is above `max_norm`."""
    op = "renorm"
    x, limit = checks.floating(op, "x", x), numbers.real(op, "max_norm", max_norm)
    kept = checks.axis(op, "axis", axis, x.ndim)
    return _limited(x, numbers.real(op, "p", p), tuple(n for n in range(x.ndim) if n != kept), limit)


@in_float32
def _limited(x: Array, p: float, axes: Axes, limit: float) -> Array:
    norms = _norm(x, p, axes, True)
    return jnp.where(norms > limit, x * (limit / jnp.where(norms > limit, norms, 1)), x)


@op("clip_by_norm", traits=[FullPrecision()])
def _clip_by_norm_op(x: Array, max_norm: float) -> Array:
    return _limited(checks.floating("clip_by_norm", "X", x), 2, None, max_norm)


@op("squared_l2_norm", traits=[FullPrecision()])
def _squared_l2_norm_op(x: Array) -> Array:
    return in_float32(lambda x: jnp.square(x).sum())(x).reshape(1)


@op("l1_norm", traits=[FullPrecision()])
def _l1_norm_op(x: Array) -> Array:
    return unary.abs(x).sum()


@op("norm", outputs="Out Norm", traits=[AlongAxis(), FullPrecision()])
def _normalized_op(x: Array, axis: int, epsilon: float = 1e-10) -> tuple[Array, Array]:
    return _normalized(x, checks.axis("norm", "axis", axis, x.ndim), epsilon)


@in_float32
def _normalized(x: Array, axis: int, epsilon: float) -> tuple[Array, Array]:
    norms = jnp.sqrt(jnp.square(x).sum(axis, keepdims=True) + epsilon)
    return x / norms, lax.stop_gradient(norms)
