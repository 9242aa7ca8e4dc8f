"""Mends the sums, maxima and minima of jaxlib 0.10 and 0.11 on CPU.

XLA hands a reduction of 4,096 elements or more to the library YNNPACK, with the operations around it. In those releases
the library gives wrong numbers, or crashes, if one of them is a product (github.com/jax-ml/jax/issues/39103, 39257 and
40412), and its maxima and minima lose a NaN. Alone, its sums are right, and far faster than XLA's own.

JAX derives most sums itself, for gradients, so no op can guard them all. XLA's flag against the library comes too late
once JAX has run. So these rules replace JAX's for lowering a reduction on CPU, in the whole process:

- A short reduction gets a reducer that the library does not recognise. XLA then fuses it with its neighbours.
- A large one starts with a short one, so that XLA stores only a fraction of its operand.
- A long one runs in a call of its own, which no fusion crosses. Beside a maximum or minimum, a sum looks for NaN.

The releases concerned no longer change, so it is safe to lean on the details of their lowering.
"""

import functools
import math
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.core import Primitive, primitives
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import stablehlo
from jax.interpreters import mlir

from jaxops._base.sizes import is_static, surely_less
from jaxops._kernels.own_call import emit_own_call, in_own_call
from jaxops._kernels.target import target_of

_DTYPES = ("float64", "float32", "float16", "bfloat16")  # those that the library takes
_LEAST_ELEMENTS = 4096
_LEAST_FOLDED = 2**18
_LEAST_RUN = 64
_MOST_FUSED_TERMS = 32  # XLA stores the operand of a longer reduction, even without the library

# Each reduction, with the sum that takes the same parameters.
_SUMS = {
    primitives.reduce_sum_p: primitives.reduce_sum_p,
    primitives.reduce_max_p: primitives.reduce_sum_p,
    primitives.reduce_min_p: primitives.reduce_sum_p,
    primitives.reduce_window_sum_p: primitives.reduce_window_sum_p,
    primitives.reduce_window_max_p: primitives.reduce_window_sum_p,
    primitives.reduce_window_min_p: primitives.reduce_window_sum_p,
}


_COMBINED_BY = {primitives.reduce_sum_p: lax.add, primitives.reduce_max_p: lax.max, primitives.reduce_min_p: lax.min}


def mend_cpu_reductions() -> None:
    if jax.__version_info__ >= (0, 12):
        return
    for reduction in _SUMS:
        mlir.register_lowering(reduction, functools.partial(_lower, reduction), platform="cpu")
    jax.clear_caches()  # what was compiled before may be wrong, and our ops would share it


def _lower(reduction: Primitive, context: Any, x: ir.Value, **params: Any) -> list[ir.Value]:
    operand = context.avals_in[0]
    if not _reaches_the_library(operand, params):
        return [_as_jax_does(reduction, context, x, params)]
    # XLA has to recognise the reducer to combine the results of several devices.
    if not target_of("cpu", context).partitioned:
        if _is_short(operand, params):
            return [_with_disguised_reducer(_as_jax_does(reduction, context, x, params), operand.dtype)]
        if fold := _fold_of(operand, params):
            return mlir.lower_fun(functools.partial(_folded, reduction, params, *fold), False)(context, x)
    return emit_own_call(context, lambda context, x: [_keeping_nan(reduction, context, x, params)], [x])


def _as_jax_does(reduction: Primitive, context: Any, x: ir.Value, params: Mapping[str, Any]) -> ir.Value:
    (result,) = mlir._lowerings[reduction].rule(context, x, **params)
    return result  # type: ignore[return-value]


def _reaches_the_library(operand: Any, params: Mapping[str, Any]) -> bool:
    windows = zip(params.get("window_dimensions", ()), params.get("window_strides", ()))
    if any(size != 1 and size != stride for size, stride in windows):
        return False
    return operand.dtype.name in _DTYPES and not surely_less(operand.size, _LEAST_ELEMENTS)


def _is_short(operand: Any, params: Mapping[str, Any]) -> bool:
    sizes = [operand.shape[axis] for axis in params["axes"]] if "axes" in params else params["window_dimensions"]
    return is_static(sizes) and math.prod(sizes) <= _MOST_FUSED_TERMS


def _fold_of(operand: Any, params: Mapping[str, Any]) -> tuple[int, int, int] | None:
    """An axis, how many neighbouring runs along it a first pass should combine, and their length.

    Each run fills a few vector registers. Runs that lie far apart would compete for the same lines of the cache.
    """
    is_large = is_static(operand.shape) and operand.size >= _LEAST_FOLDED and operand.dtype.itemsize >= 4
    if not is_large or operand.sharding.mesh.explicit_axes:
        return None
    sizes = {axis: operand.shape[axis] for axis in sorted(params.get("axes", ()))}
    whole = [(parts, axis) for parts in range(8, 3, -1) for axis, size in sizes.items() if size % parts == 0]
    with_a_rest = [(8, axis) for axis, size in sizes.items() if size >= _LEAST_RUN]
    for parts, axis in whole + with_a_rest:
        share, inner = sizes[axis] // parts, math.prod(operand.shape[axis + 1 :])
        if share * inner >= 16:
            lengths = range(-(-_LEAST_RUN // inner), min(share, 8 * _LEAST_RUN))
            return axis, parts, next((n for n in lengths if share % n == 0), share)
    return None


def _folded(reduction: Primitive, params: Mapping[str, Any], axis: int, parts: int, length: int, x: Array) -> Array:
    """By slices, as LLVM does not always vectorise a short reduction."""
    if rest := x.shape[axis] % parts:
        most, last = lax.split(x, (x.shape[axis] - rest, rest), axis)
        results = _folded(reduction, params, axis, parts, length, most), reduction.bind(last, **params)
        return _COMBINED_BY[reduction](*results)
    runs = jnp.unstack(x.reshape(*x.shape[:axis], -1, parts, length, *x.shape[axis + 1 :]), axis=axis + 1)
    folded = functools.reduce(_COMBINED_BY[reduction], runs)
    return in_own_call(lambda x: reduction.bind(lax.collapse(x, axis, axis + 2), **params), folded)


def _with_disguised_reducer(result: Any, dtype: np.dtype) -> ir.Value:
    """The reducer first rounds one operand to the precision that it already has."""
    bits, reduce = jnp.finfo(dtype), result.owner
    while not reduce.regions:  # a sharding constraint may follow it
        reduce = reduce.operands[0].owner
    combine = reduce.regions[0].blocks[0].operations[0]
    with ir.InsertionPoint(combine):
        combine.operands[1] = stablehlo.reduce_precision(combine.operands[1], bits.nexp, bits.nmant)
    return result


def _keeping_nan(reduction: Primitive, context: Any, x: ir.Value, params: Mapping[str, Any]) -> ir.Value:
    result = _as_jax_does(reduction, context, x, params)
    if reduction is _SUMS[reduction]:
        return result
    # Magnitudes add up to NaN only if one of them is NaN.
    total = _as_jax_does(_SUMS[reduction], context, stablehlo.abs(x), params)
    is_nan = stablehlo.compare(total, total, stablehlo.ComparisonDirectionAttr.get("NE"))
    return stablehlo.select(is_nan, total, result)
