"""Keeps the batched factorisations and solves of jaxlib on CPU from hanging, before release 0.11.1.

Such a call runs on a thread of XLA's pool, hands its matrices to the same pool, and waits. Once every thread waits so,
none is left to do the work. On two cores, the two independent solves in one gradient are enough.

jaxlib does a small batch on the calling thread. So these rules replace JAX's for the CPU, in the whole process: they
cut a large batch into a loop over small ones for each core. As in `cpu_reductions.py`, JAX derives such calls itself.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.extend.core import Primitive
from jax.interpreters import mlir

from jaxops._base import x64
from jaxops._base.cores import CORES
from jaxops._base.sizes import is_static
from jaxops._kernels.target import target_of, with_plain_types

_MOST_CORES = 8  # each compiles a loop of its own; no function of ours has so many calls under way at once
_SMALL_BATCH = 200_000  # operations, by jaxlib's estimate

# An upper bound of that estimate for a complex matrix, in cubes of its longer side.
_COSTS = {
    lax.linalg.cholesky_p: 3,
    lax.linalg.lu_p: 3,
    lax.linalg.triangular_solve_p: 3,
    lax.linalg.householder_product_p: 12,
    lax.linalg.qr_p: 12,
    lax.linalg.eig_p: 120,
    lax.linalg.eigh_p: 120,
    lax.linalg.svd_p: 120,
}


def mend_cpu_lapack() -> None:
    if jax.__version_info__ >= (0, 11, 1) or not 1 < CORES <= _MOST_CORES:
        return
    for primitive in _COSTS:
        original = mlir._platform_specific_lowerings["cpu"].get(primitive) or mlir._lowerings[primitive]
        mlir.register_lowering(primitive, functools.partial(_lower, primitive, original.rule), platform="cpu")


def _lower(primitive: Primitive, original: Callable[..., Any], context: Any, *operands: Any, **params: Any) -> Any:
    shapes, target = [x.shape for x in context.avals_in], target_of("cpu", context)
    if target.partitioned or target.exported or not is_static(sum(shapes, ())):
        return original(context, *operands, **params)
    batch = shapes[0][:-2]
    side = max(size for shape in shapes for size in shape[len(batch) :])
    most = max(_SMALL_BATCH // (_COSTS[primitive] * side**3 + 1), 1)
    if math.prod(batch) <= most or 0 in sum(shapes, ()):
        return original(context, *operands, **params)
    run = functools.partial(_in_small_batches, lambda arrays: primitive.bind(*arrays, **params), batch, most)
    is_wide = any(x.dtype.name in ("float64", "complex128") for x in context.avals_in)
    return x64.lower_in_mode(is_wide, run, with_plain_types(context), *operands)


def _in_small_batches(function: Callable[..., Any], batch: tuple[int, ...], most: int, *arrays: Array) -> list[Array]:
    count = math.prod(batch)
    loops = min(CORES, -(-count // most))
    steps = -(-count // (loops * most))
    size = -(-count // (loops * steps))

    def dealt(x: Array) -> Array:
        flat = lax.collapse(x, 0, len(batch))
        copies = jnp.broadcast_to(flat[-1:], (loops * steps * size - count, *flat.shape[1:]))
        return jnp.concatenate([flat, copies]).reshape(loops, steps, size, *flat.shape[1:])

    def joined(*parts: Array) -> Array:
        return lax.collapse(jnp.concatenate(parts), 0, 2)[:count].reshape(*batch, *parts[0].shape[2:])

    results = [jax.tree.leaves(lax.map(function, shares)) for shares in zip(*map(dealt, arrays))]
    return list(map(joined, *results))
