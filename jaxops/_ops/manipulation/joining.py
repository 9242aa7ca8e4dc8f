"""Ops that join arrays along an axis."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxops._base import checks
from jaxops._base.checks import value_error
from jaxops._base.declare import Pir, Static, op
from jaxops._base.sizes import MOST_SIZES, require_shape
from jaxops._base.traits import AlongAxis
from jaxops._ops.shared.host import as_count, host_sizes, is_known, is_size, namespace, takes_numpy
from jaxops._ops.shared.promotion import of_one_kind


def concat(x: Sequence[ArrayLike], axis: int = 0) -> Array:
    """Join arrays along an axis that they have. Pieces of `shape(...)` and known integers give sizes again.

    >>> jaxops.concat([jnp.zeros((2, 1)), jnp.ones((2, 2))], axis=-1).shape
    (2, 3)
    """
    op = "concat"
    if isinstance(x, list | tuple) and any(map(is_size, x)) and all(map(_may_be_sizes, x)):
        return host_sizes(_concat(list(map(host_sizes, x)), axis))
    if not isinstance(x, list | tuple) or not x or any(isinstance(item, int | float) for item in x):
        return _concat(checks.arrays(op, "x", x), axis)
    return _concat([checks.array(op, f"x[{i}]", item) for i, item in enumerate(x)], axis)


def _may_be_sizes(x: Any) -> bool:
    if is_size(x) or type(x) is int:
        return True
    return isinstance(x, np.ndarray | Array) and is_known(x) and x.dtype.kind == "i" and x.size <= MOST_SIZES


@op("concat", pir=Pir(operands="x axis"), traits=[takes_numpy(), AlongAxis()])
def _concat(x: Sequence[Array], axis: Annotated[int, Static("AxisTensor")] = 0) -> Array:
    op = "concat"
    if not x:
        raise value_error(op, "x", "hold at least one array", x)
    xp, arrays = namespace(x[0]), [item if item.ndim else item.reshape(1) for item in x]
    if xp is jnp or not all(item.dtype.kind in "iO" for item in arrays):
        arrays = of_one_kind(op, "x", arrays)
    first = arrays[0].shape
    axis = checks.axis(op, "axis", as_count(axis), len(first))
    for i, item in enumerate(arrays):
        expected = (*first[:axis], *item.shape[axis : axis + 1], *first[axis + 1 :])
        rule = f"have the shape of x[0], {first}, except along axis {axis}"
        require_shape(op, f"x[{i}]", rule, item.shape, expected if item.ndim > axis else first)
    return xp.concatenate(arrays, axis)


def cat(x: Sequence[ArrayLike], axis: int = 0) -> Array:
    """Another name for `concat`.

    >>> jaxops.cat([jnp.array([1]), jnp.array([2, 3])]).tolist()
    [1, 2, 3]
    """
    return concat(x, axis)


def hstack(x: Sequence[ArrayLike]) -> Array:
    """Join along axis 1, or vectors end to end."""
    arrays = checks.arrays("hstack", "x", x)
    return concat(arrays, int(arrays[0].ndim > 1))


def vstack(x: Sequence[ArrayLike]) -> Array:
    """Join along axis 0, with each vector as a row."""
    return concat([jnp.atleast_2d(item) for item in checks.arrays("vstack", "x", x)])


def dstack(x: Sequence[ArrayLike]) -> Array:
    """Join along axis 2, after `atleast_3d`."""
    return concat([jnp.atleast_3d(item) for item in checks.arrays("dstack", "x", x)], 2)


def column_stack(x: Sequence[ArrayLike]) -> Array:
    """Join along axis 1, with each vector as a column."""
    return concat(
        [item if item.ndim > 1 else item.reshape(item.size, 1) for item in checks.arrays("column_stack", "x", x)], 1
    )
