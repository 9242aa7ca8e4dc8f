"""64-bit arithmetic for a step of a computation, while JAX's x64 mode is off."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.core import Tracer
from jax.extend.core import ClosedJaxpr, Primitive, jaxpr_as_fun
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import stablehlo
from jax.interpreters import ad, batching, mlir

from jaxops._base import checks, dtypes
from jaxops._base.plain import is_plain
from jaxops._base.sizes import is_static


def checked_int64(op: str, x: Array, dtype: Any, compute: Callable[[], Array]) -> Array:
    """`compute()`, which Paddle gives in `dtype`. If `x` is known, an int64 that int32 would wrap is an error."""
    if dtypes.has_int64() or dtype is None or x.dtype == bool or dtypes.unnarrowed(op, dtype) != np.int64:
        return compute()
    x = lax.stop_gradient(x) if isinstance(x, Tracer) else x  # under `grad` alone, it is still known
    if isinstance(x, Tracer):
        return compute()
    with jax.enable_x64(True):
        result = compute()
        if not isinstance(result, Tracer):
            values = np.asarray(result)
            if jnp.issubdtype(x.dtype, jnp.inexact) and values.shape == np.shape(x):
                values = values[np.isfinite(x)]  # a NaN or an infinity is no integer, of any width
            checks.require_fit(op, "the result", values, np.dtype(np.int32))
        return result.clip(-(2**31), 2**31 - 1).astype(np.int32)


def call_in_x64(function: Callable[..., list[Array]], arrays: Sequence[Array]) -> list[Array]:
    """`function(*arrays)` with x64 on. It takes and gives 32-bit arrays, and has no gradient.

    `jax.enable_x64` alone covers only the tracing. `vmap` and the lowering come later, and would narrow some int64
    operations, so a primitive turns the mode on for them too.
    """
    with jax.enable_x64(True):
        if is_plain() or not all(is_static(x.shape) for x in arrays):  # the lowering has 32-bit symbolic sizes
            return function(*arrays)
        body = jax.make_jaxpr(function)(*arrays)
    return _x64_p.bind(*arrays, body=body)


def in_float64(function: Callable[..., Array], *arrays: Array) -> Array:
    """`call_in_x64` of float32 arrays, which are widened for `function`. Its result is rounded back."""

    def wide(*arrays: Array) -> list[Array]:
        return [function(*(x.astype(np.float64) for x in arrays)).astype(np.float32)]

    return call_in_x64(wide, arrays)[0]


def _evaluate(*arrays: Array, body: ClosedJaxpr) -> list[Array]:
    with jax.enable_x64(True):
        return jaxpr_as_fun(body)(*arrays)


def lower_in_mode(has_int64: bool, function: Callable[..., Any], context: Any, *operands: Any) -> Any:
    """`mlir.lower_fun`, with x64 on or off."""
    if has_int64 != dtypes.has_int64():
        # An export passes its platform and its symbolic sizes to each inner function, in the mode's own width.
        scalar = ir.RankedTensorType.get([], ir.IntegerType.get_signless(64 if has_int64 else 32))
        context = context.replace(dim_var_values=tuple(stablehlo.convert(scalar, x) for x in context.dim_var_values))
    with jax.enable_x64(has_int64):
        return mlir.lower_fun(function)(context, *operands)


def _lower(context: mlir.LoweringRuleContext, *operands: Any, body: ClosedJaxpr) -> Any:
    return lower_in_mode(True, jaxpr_as_fun(body), context, *operands)


def _batch(arrays: Any, axes: Any, *, body: ClosedJaxpr) -> tuple[Any, Any]:
    results = call_in_x64(jax.vmap(jaxpr_as_fun(body), tuple(axes)), arrays)
    return results, [0] * len(results)


def _push_tangents(primals: Any, _: Any, *, body: ClosedJaxpr) -> tuple[Any, Any]:
    return _x64_p.bind(*primals, body=body), [ad.Zero(y.to_tangent_aval()) for y in body.out_avals]


_x64_p = Primitive("jaxops_x64")
_x64_p.multiple_results = True
_x64_p.def_impl(_evaluate)
_x64_p.def_abstract_eval(lambda *_, body: body.out_avals)
ad.primitive_jvps[_x64_p] = _push_tangents
batching.primitive_batchers[_x64_p] = _batch
mlir.register_lowering(_x64_p, _lower)
