"""Ops that turn ids into vectors."""

from __future__ import annotations

from typing import Annotated, overload

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxops._base import checks, numbers
from jaxops._base.checks import traced_error
from jaxops._base.declare import Checkpoint, Integers, Pir, Static, op
from jaxops._base.dtypes import host_dtype_of, widened
from jaxops._base.numbers import Integer, Real
from jaxops._base.sizes import require_at_least
from jaxops._base.traits import CarriesAxis, FullPrecision, OutputShape, Rows
from jaxops._ops.creation.filling import new_shape
from jaxops._ops.linalg.norms import vector_norm
from jaxops._ops.manipulation.gathering import at_indices, has_plain_index, indices
from jaxops._ops.shared.host import as_count, index_dtype, is_known, namespace, takes_numpy
from jaxops._ops.shared.tangents import with_tangent_of


def one_hot(x: ArrayLike, num_classes: int = -1) -> Array:
    """A new last axis of float32 zeros, with a one at each id. -1 takes the largest id plus one, which `jit` cannot.

    >>> jaxops.nn.one_hot(jnp.array([2, 0]), 3).tolist()
    [[0.0, 0.0, 1.0], [1.0, 0.0, 0.0]]
    """
    op = "one_hot"
    depth = checks.integer(op, "num_classes", as_count(num_classes, truncate=True), symbolic=True)
    if depth == -1 and not is_known(x):
        raise traced_error(op, "num_classes", "be given, as x is traced", depth)
    if depth == -1:
        depth = int(np.asarray(indices(op, "x", x, 2**31, negative=False, xp=np)).max(initial=0)) + 1
    require_at_least(op, "num_classes", "be at least 1, or -1", depth, depth, 1)
    return _hot(op, indices(op, "x", x, depth, negative=False), depth, np.dtype(np.float32))


def _hot(op: str, ids: Array, depth: int, dtype: np.dtype) -> Array:
    shape = new_shape(op, (*ids.shape, depth), "num_classes")
    return (_marks if namespace(ids) is np else _marks_on_device)(ids, shape[-1], index_dtype(ids, dtype))


def _marks(ids: Array, depth: int, dtype: np.dtype) -> Array:
    steps = namespace(ids).arange(depth, dtype=ids.dtype).reshape(*[1] * ids.ndim, depth)
    return (ids[..., None] == steps).astype(dtype)


_marks_on_device = jax.jit(_marks, static_argnums=(1, 2), inline=True)


@op(
    "one_hot_v2",
    pir=Pir("one_hot", "x depth"),
    traits=[
        takes_numpy(when=lambda x, **_: has_plain_index(x)),
        OutputShape(lambda x, depth, **_: (*x.shape, depth)),
        Rows(when=lambda attrs, ranks: ranks["X"] > 0),
        CarriesAxis(),
    ],
)
def _one_hot(
    x: Integers, depth: Annotated[int, Static("depth_tensor")] = -1, dtype: int = 5, allow_out_of_range: bool = False
) -> Array:
    op = "one_hot_v2"
    require_at_least(op, "depth", "be at least 1", depth, depth, 1)
    ids = x if allow_out_of_range else indices(op, "X", x, depth, negative=False, xp=namespace(x))
    return _hot(op, ids, depth, host_dtype_of(op, dtype))


@overload
def embedding(
    x: ArrayLike, weight: ArrayLike, padding_idx: Integer | None = ..., max_norm: None = ..., norm_type: Real = ...,
    sparse: bool = ..., scale_grad_by_freq: bool = ...,
) -> Array: ...  # fmt: skip
@overload
def embedding(
    x: ArrayLike, weight: ArrayLike, padding_idx: Integer | None = ..., max_norm: Real | None = ...,
    norm_type: Real = ..., sparse: bool = ..., scale_grad_by_freq: bool = ...,
) -> Array | tuple[Array, Array]: ...  # fmt: skip
def embedding(
    x: ArrayLike,
    weight: ArrayLike,
    padding_idx: Integer | None = None,
    max_norm: Real | None = None,
    norm_type: Real = 2.0,
    sparse: bool = False,
    scale_grad_by_freq: bool = False,
) -> Array | tuple[Array, Array]:
    """The rows of `weight` for the ids in `x`. The id `padding_idx` gives zeros, and no gradient.

    With `max_norm`, Paddle shrinks the rows it looks up, in place. This then returns `(out, new_weight)`.
    `sparse` changes no value: JAX's gradients are dense.

    >>> jaxops.nn.embedding(jnp.array([2, 0]), jnp.array([[1.0], [2.0], [3.0]]), padding_idx=0).tolist()
    [[3.0], [0.0]]
    """
    op = "embedding"
    weight = checks.floating(op, "weight", weight, 2)
    ids = indices(op, "x", x, weight.shape[0], negative=False)
    checks.flag(op, "sparse", sparse)
    shrinks = max_norm is not None and not numbers.is_surely(limit := numbers.real(op, "max_norm", max_norm), 0)
    if shrinks:
        norms = vector_norm(widened(weight), numbers.real(op, "norm_type", norm_type), 1)
        used = jnp.zeros(weight.shape[0], bool).at[ids].set(True)
        factors = jnp.where(used & (norms > limit) & (limit != 0), limit / (norms + 1e-7), 1)
        weight = with_tangent_of(weight, lax.stop_gradient(weight * factors[:, None]).astype(weight.dtype), 1)
    rows = at_indices(weight, (ids,), negative=False)
    if checks.flag(op, "scale_grad_by_freq", scale_grad_by_freq):
        counts = jnp.zeros(weight.shape[0], np.float32).at[ids].add(1)
        rows = with_tangent_of(rows, lax.stop_gradient(rows), 1 / counts[ids][..., None])
    if padding_idx is not None:
        padding, count = numbers.integer(op, "padding_idx", padding_idx), weight.shape[0]
        if is_known(padding):
            rule = f"lie in [{-count}, {count - 1}]"
            require_at_least(op, "padding_idx", rule, padding, count, max(padding + 1, -padding))
        rows = jnp.where((ids == numbers.choose(padding >= 0, padding, padding + count))[..., None], 0, rows)
    return (rows, weight) if shrinks else rows


@op(
    "lookup_table_v2",
    pir=Pir("embedding", renamed={"sparse": ""}),
    history=[Checkpoint("accepted int32 ids")],
    traits=[Rows(("Ids",), lambda attrs, ranks: ranks["Ids"] > 0), FullPrecision(), CarriesAxis(("Ids",))],
)
def _lookup_table(ids: Integers, w: Array, padding_idx: int = -1) -> Array:
    return embedding(ids, w, None if padding_idx == -1 else padding_idx)
