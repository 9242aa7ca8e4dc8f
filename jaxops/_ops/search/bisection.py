"""Ops that find where values belong in a sorted sequence."""

from __future__ import annotations

import functools
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxops._base import checks
from jaxops._base.declare import has_traits, op
from jaxops._base.sizes import is_static, require_shape
from jaxops._base.traits import ReadsNoFloats
from jaxops._ops.manipulation.gathering import take_along_axis


@has_traits(ReadsNoFloats())
def searchsorted(
    sorted_sequence: ArrayLike,
    values: ArrayLike,
    out_int32: bool = False,
    right: bool = False,
    *,
    side: Literal["left", "right"] | None = None,
    sorter: ArrayLike | None = None,
) -> Array:
    """Where each value would go in the last axis of `sorted_sequence`: before equal ones, or with `right` after.

    A sequence of several dimensions has a row for each row of `values`. `sorter` holds the indices that sort it.

    >>> jaxops.searchsorted(jnp.array([1, 3, 5]), jnp.array([3, 4]), right=True).tolist()
    [2, 2]
    """
    op = "searchsorted"
    rows, values = checks.array(op, "sorted_sequence", sorted_sequence), checks.array(op, "values", values)
    rows = jnp.atleast_1d(rows) if sorter is None else take_along_axis(rows, sorter, -1)
    if rows.ndim > 1:
        rule = f"have a row for each of sorted_sequence, {rows.shape}"
        require_shape(op, "values", rule, values.shape, rows.shape[:-1] + (values.shape[-1:] or (1,)))
    after = checks.choice(op, "side", side, (None, "left", "right")) == "right" or checks.flag(op, "right", right)
    side = "right" if after else "left"
    find = functools.partial(
        jnp.searchsorted, side=side, method="scan_unrolled" if is_static(rows.shape[-1:]) else "compare_all"
    )
    for _ in rows.shape[:-1]:
        find = jax.vmap(find)
    return find(*lax.stop_gradient((rows, values))).astype(np.int32 if checks.flag(op, "out_int32", out_int32) else int)


@op("searchsorted")
def _searchsorted(sorted_sequence: Array, values: Array, out_int32: bool = False, right: bool = False) -> Array:
    return searchsorted(sorted_sequence, values, out_int32, right)


@has_traits(ReadsNoFloats())
def bucketize(x: ArrayLike, sorted_sequence: ArrayLike, out_int32: bool = False, right: bool = False) -> Array:
    """`searchsorted` with the values first, and a vector of boundaries."""
    edges = checks.of_rank("bucketize", "sorted_sequence", sorted_sequence, 1)
    return searchsorted(edges, checks.array("bucketize", "x", x), out_int32, right)
