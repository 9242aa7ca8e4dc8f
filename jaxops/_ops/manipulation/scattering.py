"""Ops that write elements by index.

Of several writes to one position the last wins, as on Paddle's CPU, and only that one gets a gradient. An index out
of range is rejected if it is known while tracing, and writes nothing if it is traced.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import Annotated, Any, Literal, get_args

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.core import max_dim
from jax.typing import ArrayLike

from jaxops._base import checks
from jaxops._base.checks import Ints, describe, type_error, value_error
from jaxops._base.compiled import compiled
from jaxops._base.declare import In, Integers, Pir, op
from jaxops._base.numbers import Real
from jaxops._base.plain import is_plain
from jaxops._base.precision import gradient_in_float32, in_float32
from jaxops._base.sharding import scattered_by_rows
from jaxops._base.sizes import Shape, broadcast_shapes, require_at_least, require_shape, surely_less
from jaxops._base.traits import FullPrecision, Indexes, IntegerBound
from jaxops._kernels.ordering import first_true
from jaxops._ops.creation.filling import new_shape
from jaxops._ops.manipulation.gathering import along_axis, coordinates, has_plain_index, indices
from jaxops._ops.shared.broadcasting import broadcast_to
from jaxops._ops.shared.declaring import TERMS
from jaxops._ops.shared.host import is_known, namespace, takes_numpy

_Reduce = Literal["assign", "add", "mul", "multiply", "mean", "amin", "amax"]
_Index = Annotated[ArrayLike, In(dtype="int32")]


def _adds(base: str, updates: str) -> IntegerBound:
    return IntegerBound(lambda **given: given[base] + given[updates] * TERMS)


def _value(op: str, name: str, value: Any, like: Array) -> Array:
    return (
        checks.scalar(op, name, value, like.dtype)
        if isinstance(value, int | float | complex)
        else checks.array(op, name, value)
    )


def _stretched(op: str, name: str, values: Array, shape: Shape) -> Array:
    while values.ndim > len(shape) and values.shape[0] == 1:
        values = values.reshape(values.shape[1:])
    require_shape(op, name, f"broadcast to {shape}", broadcast_shapes(op, name, values.shape, shape), shape)
    return broadcast_to(values, shape)


def scatter(x: ArrayLike, index: ArrayLike, updates: ArrayLike, overwrite: bool = True) -> Array:
    """`x` with row `index[n]` replaced by `updates[n]`. Without `overwrite`, by the sum of the updates that name it.

    Args:
        x: An array of shape `(N, ...)`.
        index: The rows to write, of shape `(K,)` or `(K, 1)`.
        updates: The new rows, of shape `(K, ...)`.
        overwrite: Where an index repeats, True keeps the last update, and False adds them up.

    Returns:
        An array of the shape of `x`.

    >>> jaxops.scatter(jnp.array([1, 2, 3]), jnp.array([0, 0]), jnp.array([10, 20]), overwrite=False).tolist()
    [30, 2, 3]
    """
    op = "scatter"
    return _scatter(
        checks.array(op, "x", x), index, checks.array(op, "updates", updates), checks.flag(op, "overwrite", overwrite)
    )


@op(
    "scatter",
    traits=[
        takes_numpy(when=lambda ids, **_: has_plain_index(ids)),
        _adds("x", "updates"),
        FullPrecision(),
        Indexes("entries", "Ids", updates="Updates"),
    ],
)
def _scatter(x: Array, ids: _Index, updates: Array, overwrite: bool = True) -> Array:
    op = "scatter"
    if not x.ndim:
        raise value_error(op, "x", "have at least 1 dimension", "shape ()")
    index = indices(op, "index", ids, x.shape[0], xp=namespace(x))
    if index.shape[1:] not in ((), (1,)):
        raise value_error(op, "index", "be 0-d, 1-D or one column", f"shape {index.shape}")
    if 0 in index.shape:
        return x
    updates = updates[None] if not index.ndim and updates.ndim < x.ndim else updates
    rule = f"have a row like those of x, {x.shape}, for each index"
    require_shape(op, "updates", rule, updates.shape, (*(updates.shape[:1] or (index.size,)), *x.shape[1:]))
    require_at_least(op, "updates", rule, f"shape {updates.shape}", updates.shape[0], index.size)
    updates = updates if updates.shape[0] == index.size else updates[: index.size]
    return put(x, (index.ravel(),), updates, "assign" if overwrite else "add", False)


def scatter_nd_add(x: ArrayLike, index: ArrayLike, updates: ArrayLike) -> Array:
    """Add `updates` at the coordinates along the last axis of `index`, which are those that `gather_nd` takes."""
    op = "scatter_nd_add"
    return _scatter_nd_add(checks.array(op, "x", x), index, checks.array(op, "updates", updates))


def scatter_nd(index: ArrayLike, updates: ArrayLike, shape: Ints) -> Array:
    """`scatter_nd_add` onto zeros of `shape`."""
    updates = checks.array("scatter_nd", "updates", updates)
    return _scatter_nd_add(jnp.zeros(new_shape("scatter_nd", shape), updates.dtype), index, updates)


@op(
    "scatter_nd_add",
    traits=[takes_numpy(when=has_plain_index), _adds("x", "updates"), Indexes("coordinates", updates="Updates")],
)
def _scatter_nd_add(x: Array, index: _Index, updates: Array) -> Array:
    op = "scatter_nd_add"
    index, key = coordinates(op, x, index)
    shape = index.shape[:-1] + x.shape[len(key) :]
    require_shape(op, "updates", f"have the shape {shape} of what the index names", updates.shape, shape)
    if key:
        return put(x, key, updates, "add")
    leading = tuple(range(index.ndim - 1))
    return in_float32(lambda x, updates: x + updates.sum(leading, x.dtype))(x, updates.astype(x.dtype))


def put_along_axis(
    arr: ArrayLike,
    indices: ArrayLike,
    values: ArrayLike,
    axis: int,
    reduce: Literal["assign", "add", "mul", "multiply", "mean", "amin", "amax"] = "assign",
    include_self: bool = True,
    broadcast: bool = True,
) -> Array:
    """Write `values` where `take_along_axis` would read, or combine them with what is there as `reduce` says.

    Without `include_self`, a position that is written loses its old value first.

    >>> jaxops.put_along_axis(jnp.zeros((2, 2), int), jnp.array([[1], [0]]), 7, 1).tolist()
    [[0, 7], [7, 0]]
    """
    op = "put_along_axis"
    arr = checks.array(op, "arr", arr)
    values, axis = _value(op, "values", values, arr), checks.axis(op, "axis", axis, arr.ndim)
    reduce, include_self = (
        checks.choice(op, "reduce", reduce, get_args(_Reduce)),
        checks.flag(op, "include_self", include_self),
    )
    shape = checks.array(op, "indices", indices).shape
    # Paddle leaves `indices` as they are if they are longer than `arr` along any axis.
    stretch = checks.flag(op, "broadcast", broadcast) and not any(map(surely_less, arr.shape, shape))
    key = along_axis(op, arr, indices, axis, stretch)
    if broadcast or not values.ndim:
        values = _stretched(op, "values", values, jnp.broadcast_shapes(*(part.shape for part in key)))
    return _put_along(arr, key, axis, values, reduce, include_self)


def _put_along(x: Array, key: Key, axis: int, values: Array, reduce: str, include_self: bool) -> Array:
    op = "put_along_axis"
    shape = broadcast_shapes(op, "indices", *(part.shape for part in key))
    if values.shape != shape:
        rule, got = f"be at least as large as the indices, {shape}", f"shape {values.shape}"
        if values.ndim != x.ndim:
            raise value_error(op, "values", rule, got)
        for size, least in zip(values.shape, shape):
            require_at_least(op, "values", rule, got, size, least)
        values = values[tuple(slice(size) for size in shape)]
    for a in set(range(x.ndim)) - {axis}:
        require_at_least(op, "indices", f"fit within {x.shape}", f"shape {shape}", x.shape[a], shape[a])
    write = functools.partial(put, reduce=reduce, include_self=include_self)
    has_batch = axis > 0 and namespace(x) is jnp and shape[0] == x.shape[0]
    return scattered_by_rows(write, x, key, values) if has_batch else write(x, key, values)


@op(
    "put_along_axis",
    outputs="Result",
    pir=Pir(renamed={"axis": "Axis", "reduce": "Reduce", "include_self": "Include_self"}),
    traits=[
        takes_numpy(when=lambda index, Reduce, **_: has_plain_index(index) and Reduce in ("assign", "add")),
        _adds("input", "value"),
        Indexes("elements", attribute="Axis", updates="Value"),
    ],
)
def _put_along_axis(
    input: Array, index: Integers, value: Array, Axis: int, Reduce: _Reduce = "assign", Include_self: bool = True
) -> Array:
    op = "put_along_axis"
    axis = checks.axis(op, "Axis", Axis, input.ndim)
    return _put_along(input, along_axis(op, input, index, axis, False), axis, value, Reduce, Include_self)


def _entries(op: str, x: Array, index: Any, axis: int) -> Array:
    index = indices(op, "index", index, x.shape[axis], xp=namespace(x))
    if index.ndim > 1:
        raise value_error(op, "index", "be 0-d or 1-D", f"shape {index.shape}")
    return index.ravel()


def index_add(x: ArrayLike, index: ArrayLike, axis: int, value: ArrayLike, alpha: Real = 1) -> Array:
    """Add entry `n` of `alpha * value` to entry `index[n]` of `x`, along `axis`."""
    op = "index_add"
    x, value = checks.array(op, "x", x), checks.array(op, "value", value)
    return _index_add(x, index, value * broadcast_to(checks.scalar(op, "alpha", alpha, value.dtype), value.shape), axis)


@op(
    "index_add",
    traits=[
        takes_numpy(when=has_plain_index),
        _adds("x", "add_value"),
        Indexes("entries", attribute="axis", updates="AddValue"),
    ],
)
def _index_add(x: Array, index: _Index, add_value: Array, axis: int = 0) -> Array:
    op, xp = "index_add", namespace(x)
    axis = checks.axis(op, "axis", axis, x.ndim)
    index = _entries(op, x, index, axis)
    shape = (*x.shape[:axis], index.size, *x.shape[axis + 1 :])
    require_shape(op, "value", f"have the shape {shape} of what the index names", add_value.shape, shape)
    return xp.moveaxis(put(xp.moveaxis(x, axis, 0), (index,), xp.moveaxis(add_value, axis, 0), "add"), 0, axis)


def index_fill(x: ArrayLike, index: ArrayLike, axis: int, value: ArrayLike) -> Array:
    """`x` with the scalar `value` in the entries at `index` along `axis`."""
    op = "index_fill"
    x = checks.array(op, "x", x)
    axis = checks.axis(op, "axis", axis, x.ndim)
    named = jnp.zeros(x.shape[axis], bool).at[_entries(op, x, index, axis)].set(True, mode="drop")
    return gradient_in_float32(jnp.where)(
        jnp.expand_dims(named, [a for a in range(x.ndim) if a != axis]), checks.scalar(op, "value", value, x.dtype), x
    )


def index_put(x: ArrayLike, indices: Sequence[ArrayLike], value: ArrayLike, accumulate: bool = False) -> Array:
    """What `x[indices] = value` leaves, or with `accumulate` adds. An index holds integers, or is a mask.

    Unlike `x.at[mask]`, it takes a traced mask.

    >>> jaxops.index_put(jnp.array([1, 2, 3]), [jnp.array([True, False, True])], jnp.array([7, 8])).tolist()
    [7, 2, 8]
    """
    op = "index_put"
    x = checks.array(op, "x", x)
    if not isinstance(indices, list | tuple):
        raise type_error(op, "indices", "be a list or tuple of arrays", describe(indices))
    given: list[Any] = [item if isinstance(item, np.ndarray) else checks.array(op, "indices", item) for item in indices]
    return _index_put(x, given, _value(op, "value", value, x), checks.flag(op, "accumulate", accumulate))


@op(
    "index_put",
    outputs="out",
    traits=[takes_numpy(when=has_plain_index), _adds("x", "value"), Indexes("arrays", "indices", updates="value")],
)
def _index_put(
    x: Annotated[Array, In("x")],
    index: Sequence[Annotated[Array, In("indices", "int32")]],
    value: Annotated[Array, In("value")],
    accumulate: bool = False,
) -> Array:
    op, xp, reduce = "index_put", namespace(x), "add" if accumulate else "assign"
    firsts = list(itertools.accumulate((item.ndim if item.dtype == bool else 1 for item in index), initial=0))
    if not 0 < firsts[-1] <= x.ndim:
        raise value_error(op, "indices", f"cover 1 to {x.ndim} axes of x", firsts[-1])
    rest, parts = x.shape[firsts[-1] :], []
    for item, first in zip(index, firsts):
        if item.dtype != bool:
            parts.append(indices(op, "indices", item, x.shape[first], xp=xp))
            continue
        if not item.ndim:
            raise value_error(op, "indices", "hold masks of at least 1 dimension", "shape ()")
        require_shape(op, "indices", f"hold masks that match {x.shape}", item.shape, x.shape[first : first + item.ndim])
        if not is_known(item):
            parts.append(item)
        else:
            parts += [xp.asarray(found) for found in np.nonzero(item)]
    if any(part.dtype == bool for part in parts):
        return _put_by_traced_masks(x, parts, value, rest, reduce)
    shape = broadcast_shapes(op, "indices", *(part.shape for part in parts))
    return put(x, tuple(parts), _stretched(op, "value", value, shape + rest), reduce)


def _put_by_traced_masks(x: Array, parts: list[Array], value: Array, rest: Shape, reduce: str) -> Array:
    """A mask stands for as many positions as the integer indices or `value` have, or else for at most its size."""
    op, masks = "index_put", [part for part in parts if part.dtype == bool]
    others = [part.shape for part in parts if part.dtype != bool]
    *outer, count = broadcast_shapes(
        op, "indices and value", (1,), value.shape[: max(value.ndim - len(rest), 0)], *others
    )
    if 0 in x.shape or count == 0:
        return x
    if count == 1 and len(parts) == 1:
        value = _stretched(op, "value", _stretched(op, "value", value.astype(x.dtype), rest), x.shape)
        return jnp.where(
            masks[0].reshape(*masks[0].shape, *[1] * len(rest)), x + value if reduce == "add" else value, x
        )
    length = functools.reduce(max_dim, (mask.size for mask in masks)) if count == 1 else count
    key, found = [], []
    for part in parts:
        if part.dtype == bool:
            found.append(part.sum())
            key += [
                jnp.where(found[-1] == 1, along[:1], along)
                for along in jnp.unravel_index(first_true(part.ravel(), size=length)[0], part.shape)
            ]
        else:
            key.append(part)
    # Positions past the real ones go to a spare row.
    counts = jnp.stack(found)
    real = jnp.arange(length) < jnp.where(counts.min() == 0, 0, counts.max() if count == 1 else length)
    shape = (*outer, length)
    key[0] = jnp.where(key[0] < 0, key[0] + x.shape[0], key[0])
    key[0] = jnp.where(jnp.broadcast_to(real, shape), jnp.broadcast_to(key[0], shape), x.shape[0])
    spare = jnp.concatenate([x, jnp.zeros((1, *x.shape[1:]), x.dtype)])
    return put(spare, tuple(key), _stretched(op, "value", value, shape + rest), reduce)[:-1]


Key = tuple[Any, ...]


def put(x: Any, key: Key, values: Array, reduce: str, include_self: bool = True) -> Array:
    """`x` with `values`, of the shape of `x[key]`, combined into it. `key` has an array for each leading axis."""
    values = values.astype(x.dtype)
    if 0 in values.shape or 0 in x.shape:
        return x
    if namespace(x) is jnp:
        return _put_on_device(x, key, values, reduce=reduce, include_self=include_self)
    x = x.copy()
    if reduce == "assign" or not include_self:
        x[key] = values if reduce == "assign" else 0
    if reduce == "add":
        np.add.at(x, key, values)
    return x


@compiled
def _put_on_device(x: Array, key: Key, values: Array, *, reduce: str, include_self: bool) -> Array:
    if x.dtype == bool:  # XLA cannot add booleans
        return _put_on_device(x.astype(int), key, values.astype(int), reduce=reduce, include_self=include_self) != 0
    key = tuple(jnp.broadcast_arrays(*key))
    if reduce == "assign":
        return (_last_writes if is_plain() else _assigned)(x, key, values)
    return _combined(x, key, values, reduce, include_self)


@in_float32
def _combined(x: Array, key: Key, values: Array, reduce: str, include_self: bool) -> Array:
    x = x if include_self else _cleared(x, key, reduce)
    if reduce in ("amin", "amax"):
        return (x.at[key].min if reduce == "amin" else x.at[key].max)(values, mode="drop")
    if reduce in ("mul", "multiply"):
        return x * _products(jnp.ones_like(x), key, values)
    total = x.at[key].add(values, mode="drop")
    if reduce != "mean":
        return total
    counts = jnp.full(x.shape[: len(key)], int(include_self)).at[key].add(1, mode="drop")
    counts = _widened(jnp.maximum(counts, 1), x.ndim).astype(x.dtype)
    return total // counts if x.dtype.kind in "iu" else total / counts


def _widened(x: Array, rank: int) -> Array:
    return jnp.expand_dims(x, range(x.ndim, rank))


def _cleared(x: Array, key: Key, reduce: str) -> Array:
    """By a mask, which has a cheaper derivative than a write at indices that may repeat."""
    written = jnp.zeros(x.shape[: len(key)], np.int32).at[key].set(1, mode="drop") > 0
    return jnp.where(_widened(written, x.ndim), _neutral(reduce, x.dtype), x)


def _last_writes(x: Array, key: Key, values: Array) -> Array:
    """An assignment as a sum onto zeros, which does not depend on the order of the writes."""
    turn = jnp.arange(key[0].size).reshape(key[0].shape)
    last = jnp.zeros(x.shape[: len(key)], turn.dtype).at[key].max(turn, mode="drop")
    values = jnp.where(_widened(last[key] == turn, values.ndim), values, jnp.zeros((), x.dtype))
    return _cleared(x, key, "add").at[key].add(values, mode="drop")


@jax.custom_jvp
def _assigned(x: Array, key: Key, values: Array) -> Array:
    """XLA's CPU kernel writes in order by itself."""
    return lax.platform_dependent(
        x, key, values, cpu=lambda x, key, values: x.at[key].set(values, mode="drop"), default=_last_writes
    )


@_assigned.defjvp
def _assigned_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    if tangents[0].dtype == jax.dtypes.float0:
        return _assigned(*primals), tangents[0]
    return _assigned(*primals), _last_writes(tangents[0], primals[1], tangents[2])


def _neutral(reduce: str, dtype: np.dtype) -> np.ndarray:
    if reduce not in ("amin", "amax"):
        return np.array(reduce in ("mul", "multiply"), dtype)
    low, high = (np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype.kind in "iu" else (-np.inf, np.inf)
    return np.array(high if reduce == "amin" else low, dtype)


@jax.custom_jvp
def _products(ones: Array, key: Key, values: Array) -> Array:
    """JAX has no derivative for this where indices repeat."""
    return ones.at[key].multiply(values, mode="drop")


@_products.defjvp
def _products_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    ones, key, values = primals
    nonzero = jnp.where(values == 0, 1, values)
    zeros = (values == 0).astype(int)
    other_zeros = jnp.zeros(ones.shape, int).at[key].add(zeros, mode="drop")[key] - zeros
    others = jnp.where(other_zeros > 0, 0, _products(ones, key, nonzero)[key] / nonzero)
    return _products(*primals), jnp.zeros_like(ones).at[key].add(others * tangents[2], mode="drop")


_REDUCTIONS = {"sum": "add", "prod": "mul", "mean": "mean", "amin": "amin", "amax": "amax"}


def _scattered(op: str, input: Any, dim: Any, index: Any, src: Any, reduce: Any, include_self: bool) -> Array:
    input = checks.array(op, "input", input)
    axis, index = checks.axis(op, "dim", dim, input.ndim), checks.of_rank(op, "index", index, input.ndim)
    return put_along_axis(input, index, src, axis, reduce, checks.flag(op, "include_self", include_self), False)


def scatter_add(input: ArrayLike, dim: int, index: ArrayLike, src: ArrayLike) -> Array:
    """`input` with each element of `src` added at the position along `dim` that `index` gives it.

    >>> jaxops.scatter_add(jnp.zeros(3, int), 0, jnp.array([2, 0, 2]), jnp.array([1, 2, 3])).tolist()
    [2, 0, 4]
    """
    return _scattered("scatter_add", input, dim, index, src, "add", True)


def scatter_reduce(
    input: ArrayLike,
    dim: int,
    index: ArrayLike,
    src: ArrayLike,
    reduce: Literal["sum", "prod", "mean", "amin", "amax"],
    *,
    include_self: bool = True,
) -> Array:
    """As `scatter_add`, by "sum", "prod", "mean", "amin" or "amax". Without `include_self`, old values take no part.

    >>> jaxops.scatter_reduce(jnp.ones(3, int), 0, jnp.array([2, 0, 2]), jnp.array([5, 2, 3]), "amax").tolist()
    [2, 1, 5]
    """
    op = "scatter_reduce"
    known = (*_REDUCTIONS, "add", "mul", "multiply", "assign")  # Paddle passes on those of `put_along_axis`
    how = checks.choice(op, "reduce", reduce, known)
    return _scattered(op, input, dim, index, src, _REDUCTIONS.get(how, how), include_self)
