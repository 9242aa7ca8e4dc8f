"""Ops that pick elements by index.

Paddle raises on an index that is out of range. So do these, when the index is known while tracing. A traced
one gives NaN, or an integer type's extreme, where plain JAX indexing would silently take a neighbour.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxops._base import checks
from jaxops._base.checks import type_error, value_error
from jaxops._base.compiled import compiled
from jaxops._base.declare import Added, In, Integers, Pir, Static, op
from jaxops._base.dtypes import dtype_kind
from jaxops._base.precision import gradient_in_float32
from jaxops._base.sizes import is_static, require_at_least, require_equal, require_shape
from jaxops._base.traits import Indexes, Rows
from jaxops._kernels import gathers
from jaxops._ops.shared.broadcasting import broadcast_to
from jaxops._ops.shared.host import is_known, namespace, operand, takes_numpy


def indices(op: str, name: str, index: Any, sizes: Any, *, negative: bool = True, xp: Any = jnp) -> Array:
    """Integers that index axes of `sizes`: one size, or one for each entry along the last axis."""
    index = checks.unwrapped(index)
    result: Any = np.asarray(index) if xp is np else checks.array(op, name, index)
    if dtype_kind(result.dtype) != "integer":
        raise type_error(op, name, "hold integers", result.dtype)
    known = isinstance(index, int) or (is_known(index) and getattr(index, "dtype", np.dtype(object)).kind != "O")
    if known and (type(sizes) is int or is_static(np.ravel(np.array(sizes, object)).tolist())):
        values, limits = np.asarray(index), np.asarray(sizes, np.int64)
        wrong = (values >= limits) | (values < (-limits if negative else 0))
        if np.count_nonzero(wrong):
            rule = f"lie in [{f'-{sizes}' if negative else 0}, {sizes})"
            raise value_error(op, name, rule, values[wrong][0])
    return result.astype(np.int32) if result.itemsize < 4 else result


def has_plain_index(index: Any, **_: Any) -> bool:
    """NumPy cannot index by a symbolic size, so such a call is left to the device."""
    return all(part.dtype != object for part in jax.tree.leaves(index))


def _require_entries(op: str, sizes: Sequence[Any], index: Array) -> None:
    """Even a traced index is out of range on an empty axis, and JAX cannot read there."""
    if 0 in sizes and index.size != 0:
        raise value_error(op, "index", "be empty, as the axis that it indexes is", f"shape {index.shape}")


@gradient_in_float32
def _taken(op: str, x: Array, index: Any, axis: Any, least_rank: int) -> Array:
    xp, axis = namespace(x), checks.axis(op, "axis", axis, x.ndim)
    index = indices(op, "index", index, x.shape[axis], xp=xp)
    if index.ndim < least_rank or index.shape[1:] not in ((), (1,)):
        rule = f"be {'' if least_rank else '0-d, '}1-D or one column"
        raise value_error(op, "index", rule, f"shape {index.shape}")
    _require_entries(op, [x.shape[axis]], index)
    index = index[:, 0] if index.ndim == 2 else index
    return x[(*[slice(None)] * axis, index, ...)] if xp is np else _rows_at(x, index, axis=axis)


@compiled
def _rows_at(x: Array, index: Array, *, axis: int) -> Array:
    if axis == 0 or 0 in x.shape or not isinstance(x.dtype, np.dtype):
        return jnp.take(x, index, axis, mode="fill")
    index, is_inside = _from_start(index, x.shape[axis])
    is_inside = is_inside.reshape(*[1] * axis, *index.shape, *[1] * (x.ndim - axis - 1))
    return gathers.or_filled(gathers.taken(x, index, axis), is_inside)


def _from_start(index: Array, size: Any) -> tuple[Array, Array]:
    """With negative indices counted from the start, and which ones lie inside the axis."""
    index = jnp.where(index < 0, index + size, index)
    return index, (index >= 0) & (index < size)


def gather(x: ArrayLike, index: ArrayLike, axis: int | None = None) -> Array:
    """The entries of `x` at `index` along `axis` (0 by default). `index` is 0-d, 1-D or one column.

    >>> jaxops.gather(jnp.array([[1, 2], [3, 4], [5, 6]]), jnp.array([2, 0])).tolist()
    [[5, 6], [1, 2]]
    """
    x = operand("gather", "x", x) if is_known(index) else checks.array("gather", "x", x)
    return _taken("gather", x, index, 0 if axis is None else axis, 0)


@op(
    "gather",
    pir=Pir(operands="x index axis"),
    history=[Added("Axis")],
    ignored=["overwrite"],
    traits=[takes_numpy(when=has_plain_index), Indexes("entries", attribute="axis")],
)
def _gather(x: Array, index: Integers, axis: Annotated[int, Static("Axis")] = 0) -> Array:
    return _taken("gather", x, index, axis, 0)


def index_select(x: ArrayLike, index: ArrayLike, axis: int = 0) -> Array:
    """The entries of `x` at the 1-D `index` along `axis`.

    >>> jaxops.index_select(jnp.array([[1, 2], [3, 4]]), jnp.array([1, 1]), axis=1).tolist()
    [[2, 2], [4, 4]]
    """
    return _taken("index_select", checks.array("index_select", "x", x), index, axis, 1)


@op(
    "index_select",
    pir=Pir(renamed={"axis": "dim"}),
    traits=[takes_numpy(when=has_plain_index), Indexes("entries", attribute="dim")],
)
def _index_select(x: Array, index: Integers, dim: int = 0) -> Array:
    return _taken("index_select", x, index, dim, 1)


@gradient_in_float32
def at_indices(x: Array, key: tuple[Any, ...], *, negative: bool = True) -> Array:
    """`x[key]`, for indices that `indices` has checked."""
    return x[(*key, ...)] if namespace(x) is np else x.at[key].get(mode="fill", wrap_negative_indices=negative)


def coordinates(op: str, x: Array, index: Any) -> tuple[Array, tuple[Array, ...]]:
    """The checked `index`, and the key to the leading axes of `x` that its last axis lists."""
    shape = np.shape(index) if namespace(x) is np else checks.array(op, "index", index).shape
    if not shape or not is_static(shape[-1:]) or shape[-1] > x.ndim:
        rule = f"end in a known size of at most {x.ndim}, the rank of x"
        raise value_error(op, "index", rule, f"shape {shape}")
    index = indices(op, "index", index, x.shape[: shape[-1]], xp=namespace(x))
    return index, tuple(index[..., n] for n in range(shape[-1]))


def gather_nd(x: ArrayLike, index: ArrayLike) -> Array:
    """Index the leading axes of `x` by the coordinates along the last axis of `index`.

    >>> jaxops.gather_nd(jnp.array([[1, 2], [3, 4]]), jnp.array([[1, 0], [0, 1]])).tolist()
    [3, 2]
    """
    return _gather_nd(checks.array("gather_nd", "x", x), index)


@op("gather_nd", traits=[takes_numpy(when=has_plain_index), Indexes("coordinates")])
def _gather_nd(x: Array, index: Annotated[ArrayLike, In(dtype="int32")]) -> Array:
    index, key = coordinates("gather_nd", x, index)
    if 0 not in x.shape[len(key) :]:
        _require_entries("gather_nd", x.shape, index)
    return at_indices(x, key) if key else broadcast_to(x, index.shape[:-1] + x.shape)


def along_axis(op: str, x: Array, index: Any, axis: int, broadcast: bool) -> tuple[Array, ...]:
    """The key to the elements that `index` names along `axis`. Its entries broadcast together."""
    xp, index = namespace(x), indices(op, "indices", index, x.shape[axis], xp=namespace(x))
    if index.ndim != x.ndim:
        raise value_error(op, "indices", f"have {x.ndim} dimensions", f"shape {index.shape}")
    lengths = [x.shape[a] if broadcast and size == 1 else size for a, size in enumerate(index.shape)]
    key = []
    for a, (size, length) in enumerate(zip(x.shape, lengths)):
        if a != axis and length != size and not (broadcast and size == 1):
            if broadcast:
                require_equal(op, "indices", f"broadcast against {x.shape}", f"shape {index.shape}", size, length)
            require_at_least(op, "indices", f"fit within {x.shape}", f"shape {index.shape}", size, length)
        steps = index if a == axis else xp.arange(1 if size == 1 else length, dtype=index.dtype)
        key.append(steps if a == axis else steps.reshape([steps.size if b == a else 1 for b in range(x.ndim)]))
    return tuple(key)


def take_along_axis(arr: ArrayLike, indices: ArrayLike, axis: int, broadcast: bool = True) -> Array:
    """The elements at `indices` along `axis`, and at their own positions along the other axes.

    Without `broadcast` the result has the shape of `indices`, which may be smaller than `arr`.

    >>> jaxops.take_along_axis(jnp.array([[1, 2], [3, 4]]), jnp.array([[1], [0]]), 1).tolist()
    [[2], [3]]
    """
    op = "take_along_axis"
    arr = checks.array(op, "arr", arr)
    axis = checks.axis(op, "axis", axis, arr.ndim)
    return _taken_along(arr, along_axis(op, arr, indices, axis, checks.flag(op, "broadcast", broadcast)), axis)


@gradient_in_float32
def _taken_along(x: Array, key: tuple[Array, ...], axis: int) -> Array:
    if namespace(x) is np:
        return x[key]
    corner = lax.slice(
        x, [0] * x.ndim, [n if a == axis else part.size for a, (n, part) in enumerate(zip(x.shape, key))]
    )
    return _elements_at(corner, key[axis], axis=axis)


@compiled
def _elements_at(x: Array, index: Array, *, axis: int) -> Array:
    """`jnp.take_along_axis`."""
    if 0 in x.shape or any(n != m for a, (n, m) in enumerate(zip(x.shape, index.shape)) if a != axis):
        return jnp.take_along_axis(x, index, axis, mode="fill")
    index, is_inside = _from_start(index, x.shape[axis])
    return gathers.or_filled(gathers.taken_along(x, index, axis), is_inside)


@op(
    "take_along_axis",
    outputs="Result",
    pir=Pir(renamed={"axis": "Axis"}),
    traits=[takes_numpy(when=has_plain_index), Indexes("elements", attribute="Axis")],
)
def _take_along_axis(input: Array, index: Integers, Axis: int) -> Array:
    axis = checks.axis("take_along_axis", "Axis", Axis, input.ndim)
    return _taken_along(input, along_axis("take_along_axis", input, index, axis, False), axis)


def index_sample(x: ArrayLike, index: ArrayLike) -> Array:
    """From each row of the matrix `x`, the elements that the same row of `index` names.

    >>> jaxops.index_sample(jnp.array([[1, 2, 3], [4, 5, 6]]), jnp.array([[2], [0]])).tolist()
    [[3], [4]]
    """
    return _index_sample(checks.array("index_sample", "x", x), index)


@op("index_sample", traits=[takes_numpy(when=has_plain_index), Rows(("X", "Index"))])
def _index_sample(x: Array, index: Annotated[ArrayLike, In(dtype="int32")]) -> Array:
    op, xp = "index_sample", namespace(x)
    if x.ndim != 2:
        raise value_error(op, "x", "have 2 dimensions", f"shape {x.shape}")
    index = indices(op, "index", index, x.shape[1], negative=False, xp=xp)
    require_shape(op, "index", f"have a row for each of x, {x.shape}", index.shape, (x.shape[0], *index.shape[-1:]))
    _require_entries(op, x.shape, index)
    return xp.take_along_axis(x, index, 1) if xp is np else _of_each_row(x, index)


def _of_each_row(x: Array, index: Array) -> Array:
    """`x[n, index[n]]` for each row. XLA keeps a sharded batch in place only if the gather has it as a batch."""
    return jax.vmap(lambda row, at: at_indices(row, (at,), negative=False))(x, index)


def take(x: ArrayLike, index: ArrayLike, mode: Literal["raise", "wrap", "clip"] = "raise") -> Array:
    """The elements of the flattened `x` at `index`. `mode` says what becomes of an index that is out of range."""
    op = "take"
    x = checks.array(op, "x", x).ravel()
    _require_entries(op, x.shape, checks.array(op, "index", index))
    if checks.choice(op, "mode", mode, ("raise", "wrap", "clip")) != "raise":
        index = checks.array(op, "index", index)
        index = index % jnp.asarray(x.size) if mode == "wrap" else jnp.clip(index, 0, jnp.asarray(x.size) - 1)
    return at_indices(x, (indices(op, "index", index, x.size),))


def multiplex(inputs: Sequence[ArrayLike], index: ArrayLike) -> Array:
    """Row `n` of the result is row `n` of `inputs[index[n]]`. `index` is one column."""
    op = "multiplex"
    arrays = checks.arrays(op, "inputs", inputs)
    for i, item in enumerate(arrays):
        require_shape(
            op, f"inputs[{i}]", f"have the shape of inputs[0], {arrays[0].shape}", item.shape, arrays[0].shape
        )
    index = indices(op, "index", index, len(arrays), negative=False)
    if index.shape[1:] != (1,) or not arrays[0].ndim:
        raise value_error(op, "index", "be one column, of rows of the inputs", f"shape {index.shape}")
    require_at_least(
        op, "index", f"have no more rows than {arrays[0].shape}", index.shape, arrays[0].shape[0], index.shape[0]
    )
    return _of_each_row(jnp.stack(arrays, 1)[: index.shape[0]], index[:, 0])


@op("multiplex")
def _multiplex(x: Sequence[Array], ids: Integers) -> Array:
    return multiplex(x, ids)
