"""Which values lie in a set, or in one shard of a range of ids."""

from __future__ import annotations

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxops._base import checks, numbers
from jaxops._base.checks import type_error, value_error
from jaxops._base.declare import Integers, op
from jaxops._base.numbers import Integer
from jaxops._base.sizes import is_static, require_equal
from jaxops._kernels import ordering
from jaxops._ops.shared.host import is_known
from jaxops._ops.shared.promotion import of_one_kind

_FEW = 32  # up to this many values, comparing with each is quicker than sorting them


def isin(x: ArrayLike, test_x: ArrayLike, assume_unique: bool = False, invert: bool = False) -> Array:
    """Whether each element of `x` is in `test_x`, or with `invert` is not. `assume_unique` has no effect.

    >>> jaxops.isin(jnp.array([1, 2, 3]), jnp.array([3, 1])).tolist()
    [True, False, True]
    """
    name = "isin"
    checks.flag(name, "assume_unique", assume_unique)
    operands = [checks.array(name, "x", x), checks.array(name, "test_x", test_x).ravel()]
    x, values = map(lax.stop_gradient, of_one_kind(name, "x and test_x", operands))
    if is_static(values.shape) and values.size > _FEW:
        values = values[ordering.order(values)]
        found = jnp.take(values, jnp.searchsorted(values, x, method="scan_unrolled"), mode="clip") == x
    else:
        found = (x[..., None] == lax.broadcast_to_rank(values, x.ndim + 1)).any(-1)
    return ~found if checks.flag(name, "invert", invert) else found


def shard_index(input: ArrayLike, index_num: int, nshards: int, shard_id: Integer, ignore_value: Integer = -1) -> Array:
    """Each id's position in shard `shard_id` of `nshards` over `range(index_num)`, or `ignore_value` if in another.

    The last axis of `input` has size 1. A traced id out of range is in no shard.

    >>> jaxops.shard_index(jnp.array([[16], [1]]), 20, 2, 1).tolist()
    [[6], [-1]]
    """
    name = "shard_index"
    ids, count = checks.array(name, "input", input), checks.at_least(name, "index_num", index_num, 1)
    shards, shard = checks.at_least(name, "nshards", nshards, 1), numbers.integer(name, "shard_id", shard_id)
    if ids.dtype.kind != "i" or ids.itemsize < 4:
        raise type_error(name, "input", "be int32 or int64", ids.dtype)
    rule, got = "have at least 2 dimensions, the last of size 1", f"shape {ids.shape}"
    require_equal(name, "input", rule, got, ids.shape[-1] if ids.ndim > 1 else 0, 1)
    if is_known(shard) and not 0 <= shard < shards:
        raise value_error(name, "shard_id", f"lie in [0, {shards - 1}]", shard)
    checks.require_fit(name, "index_num", np.asarray(count), ids.dtype)
    if is_known(ids) and (strays := (known := np.asarray(ids))[(known < 0) | (known >= count)]).size:
        raise value_error(name, "input", f"lie in [0, {count - 1}]", strays[0])
    size = -(-count // shards)
    first, end = (numbers.choose(n * size < count, n * size, count) for n in (shard, shard + 1))
    ignored = checks.scalar(name, "ignore_value", numbers.integer(name, "ignore_value", ignore_value), ids.dtype)
    return jnp.where((ids >= first) & (ids < end), ids - first, ignored)


@op("shard_index")
def _shard_index_op(x: Integers, index_num: int, nshards: int, shard_id: int, ignore_value: int = -1) -> Array:
    return shard_index(x, index_num, nshards, shard_id, ignore_value)
