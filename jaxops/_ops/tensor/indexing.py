"""Ops that pick elements by index.

Paddle raises on an index that is out of range. So do these, when the index is known while tracing. A traced
one gives NaN, or an integer type's extreme, where plain JAX indexing would silently take a neighbour.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.core import Tracer
from jax.typing import ArrayLike

from jaxops._base import checks
from jaxops._base.checks import message
from jaxops._base.sizes import broadcast_shapes, is_static, require_at_least, require_equal


def indices(op: str, name: str, index: Any, sizes: Any, *, negative: bool = True) -> Array:
    """Integers that index axes of `sizes`: one size, or one for each entry along the last axis."""
    result = checks.array(op, name, index)
    if not jnp.issubdtype(result.dtype, jnp.integer):
        raise TypeError(message(op, name, "hold integers", result.dtype))
    if not isinstance(index, Tracer) and is_static(np.ravel(np.array(sizes, object)).tolist()):
        values, limits = np.asarray(index), np.asarray(sizes, np.int64)
        wrong = (values >= limits) | (values < (-limits if negative else 0))
        if wrong.any():
            rule = f"lie in [{f'-{sizes}' if negative else 0}, {sizes})"
            raise ValueError(message(op, name, rule, values[wrong][0]))
    return result.astype(np.int32) if result.itemsize < 4 else result


def gather(x: ArrayLike, index: ArrayLike, axis: int | None = None) -> Array:
    """The entries of `x` at `index` along `axis` (0 by default). `index` is 0-d, 1-D or one column.

    >>> gather(jnp.array([[1, 2], [3, 4], [5, 6]]), jnp.array([2, 0])).tolist()
    [[5, 6], [1, 2]]
    """
    op = "gather"
    x = checks.array(op, "x", x)
    axis = checks.axis(op, "axis", 0 if axis is None else axis, x.ndim)
    index = indices(op, "index", index, x.shape[axis])
    if index.shape[1:] not in ((), (1,)):
        raise ValueError(message(op, "index", "be 0-d, 1-D or one column", f"shape {index.shape}"))
    return jnp.take(x, index.reshape(index.shape[:1]), axis, mode="fill")


def index_select(x: ArrayLike, index: ArrayLike, axis: int = 0) -> Array:
    """The entries of `x` at the 1-D `index` along `axis`.

    >>> index_select(jnp.array([[1, 2], [3, 4]]), jnp.array([1, 1]), axis=1).tolist()
    [[2, 2], [4, 4]]
    """
    op = "index_select"
    x = checks.array(op, "x", x)
    axis = checks.axis(op, "axis", axis, x.ndim)
    index = indices(op, "index", index, x.shape[axis])
    if index.ndim == 0 or index.shape[1:] not in ((), (1,)):
        raise ValueError(message(op, "index", "be 1-D or one column", f"shape {index.shape}"))
    return jnp.take(x, index.reshape(index.shape[:1]), axis, mode="fill")


def gather_nd(x: ArrayLike, index: ArrayLike) -> Array:
    """Index the leading axes of `x` by the coordinates along the last axis of `index`.

    >>> gather_nd(jnp.array([[1, 2], [3, 4]]), jnp.array([[1, 0], [0, 1]])).tolist()
    [3, 2]
    """
    op = "gather_nd"
    x, shape = checks.array(op, "x", x), checks.array(op, "index", index).shape
    if not shape or not is_static(shape[-1:]) or shape[-1] > x.ndim:
        rule = f"end in a known size of at most {x.ndim}, the rank of x"
        raise ValueError(message(op, "index", rule, f"shape {shape}"))
    index = indices(op, "index", index, x.shape[: shape[-1]])
    if shape[-1] == 0:
        return jnp.broadcast_to(x, shape[:-1] + x.shape)
    return x.at[jnp.unstack(index, axis=-1)].get(mode="fill")


def take_along_axis(x: Array, index: Array, axis: int) -> Array:
    op = "take_along_axis"
    axis = checks.axis(op, "Axis", axis, x.ndim)
    index = checks.of_rank(op, "Index", indices(op, "Index", index, x.shape[axis]), x.ndim)
    for a in set(range(x.ndim)) - {axis}:  # the result has the index's shape: nothing broadcasts
        if index.shape[a] != x.shape[a]:
            require_at_least(op, "Index", f"fit within {x.shape}", index.shape, x.shape[a], index.shape[a])
            x = lax.slice_in_dim(x, 0, index.shape[a], axis=a)
    return jnp.take_along_axis(x, index, axis, mode="fill")


def index_sample(x: Array, index: Array) -> Array:
    op = "index_sample"
    x = checks.of_rank(op, "X", x, 2)
    index = checks.of_rank(op, "Index", indices(op, "Index", index, x.shape[1], negative=False), 2)
    require_equal(
        op, "Index", f"have a row for each of X, {x.shape}", f"shape {index.shape}", x.shape[0], index.shape[0]
    )
    return x.at[jnp.arange(x.shape[0])[:, None], index].get(mode="fill", wrap_negative_indices=False)


def masked_fill(x: Array, mask: Array, value: Array) -> Array:
    broadcast_shapes("masked_fill", "x, mask and value", x.shape, mask.shape, value.shape)
    return jnp.where(mask, value.astype(x.dtype), x)


def where(condition: Array, x: Array, y: Array) -> Array:
    broadcast_shapes("where", "Condition, X and Y", condition.shape, x.shape, y.shape)
    return jnp.where(condition, x, y)


def embedding(
    x: ArrayLike,
    weight: ArrayLike,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    sparse: bool = False,
    scale_grad_by_freq: bool = False,
) -> Any:
    """The rows of `weight` for the ids in `x`. The id `padding_idx` gives zeros, and no gradient.

    With `max_norm`, Paddle shrinks the rows it looks up, in place. This then returns `(out, new_weight)`.
    `sparse` changes no value: JAX's gradients are dense.

    >>> embedding(jnp.array([2, 0]), jnp.array([[1.0], [2.0], [3.0]]), padding_idx=0).tolist()
    [[3.0], [0.0]]
    """
    op = "embedding"
    weight = checks.floating(op, "weight", weight, 2)
    ids = indices(op, "x", x, weight.shape[0], negative=False)
    checks.flag(op, "sparse", sparse)
    if max_norm:
        limit = checks.number(op, "max_norm", max_norm)
        norms = jnp.linalg.norm(weight, checks.number(op, "norm_type", norm_type), axis=1)
        used = jnp.zeros(len(weight), bool).at[ids].set(True)
        factors = jnp.where(used & (norms > limit), limit / (norms + 1e-7), 1)
        weight = with_tangent_of(weight, lax.stop_gradient(weight * factors[:, None]), 1)
    rows = weight.at[ids].get(mode="fill", wrap_negative_indices=False)
    if checks.flag(op, "scale_grad_by_freq", scale_grad_by_freq):
        counts = jnp.zeros(len(weight), np.float32).at[ids].add(1)
        rows = with_tangent_of(rows, lax.stop_gradient(rows), 1 / counts[ids][..., None])
    if padding_idx is not None:
        padding, count = checks.integer(op, "padding_idx", padding_idx), weight.shape[0]
        rule = f"lie in [{-count}, {count - 1}]"
        require_at_least(op, "padding_idx", rule, padding, count, max(padding + 1, -padding))
        rows = jnp.where((ids == (padding if padding >= 0 else padding + count))[..., None], 0, rows)
    return (rows, weight) if max_norm else rows


@jax.custom_jvp
def with_tangent_of(x: Array, value: Array, factor: Any) -> Array:
    """`value`, differentiated as `x * factor`."""
    return value


with_tangent_of.defjvps(lambda tangent, out, x, value, factor: (tangent * factor).astype(x.dtype), None, None)


def topk(
    x: ArrayLike, k: int, axis: int | None = None, largest: bool = True, sorted: bool = True
) -> tuple[Array, Array]:
    """The `k` largest or smallest values along `axis` (the last by default), and their indices.

    The result is always sorted, with the earlier of equal values first. NaN counts as the largest.

    >>> [part.tolist() for part in topk(jnp.array([3, 1, 4, 1]), 2, largest=False)]
    [[1, 1], [1, 3]]
    """
    op = "topk"
    x = checks.array(op, "x", x)
    axis = checks.axis(op, "axis", -1 if axis is None else axis, max(x.ndim, 1))
    k, size = checks.integer(op, "k", k, symbolic=True), x.shape[axis] if x.ndim else 1
    checks.flag(op, "sorted", sorted)
    for larger, smaller in ((k, 1), (size, k)):
        require_at_least(op, "k", f"lie in [1, {size}]", k, larger, smaller)
    keys = jnp.moveaxis(jnp.atleast_1d(lax.stop_gradient(x)), axis, -1)
    floating = jnp.issubdtype(x.dtype, jnp.floating)
    if not checks.flag(op, "largest", largest):
        keys = -keys if floating else ~keys
    if floating:  # top_k orders by bits, which tell the signs of NaN and of zero apart
        keys = jnp.where(jnp.isnan(keys), np.nan if largest else -np.nan, jnp.where(keys == 0, 0, keys))
    chosen = jnp.moveaxis(lax.top_k(keys, k)[1], -1, axis).astype(int)
    return (jnp.take_along_axis(x, chosen, axis), chosen) if x.ndim else (x, chosen[0])
