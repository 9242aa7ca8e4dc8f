"""A JAX primitive for ops that only rearrange data, implemented when the program is lowered.

The fastest implementation depends on the platform and on whether XLA will partition the program. While tracing,
neither is known: under `jit(in_shardings=...)` a tracer shows no mesh. And a rearrangement's transpose is
its inverse, which has a fast implementation too, whereas JAX would transpose a gather into a slow scatter.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from jaxops._base.plain import is_plain
from jaxops._kernels.target import Target, target_of

Implementation = Callable[..., Sequence[Array]]
"""`implementation(target, attrs, arrays, *indices)` gives a list of arrays, the same for every target."""


class _Plan(NamedTuple):
    implementation: Implementation
    inverse: Implementation
    attrs: Any
    index_count: int
    # For each enclosing vmap, innermost first, the batch axis of each index. Arrays are batched on axis 0.
    index_axes: tuple[tuple[int | None, ...], ...] = ()

    def __repr__(self) -> str:
        return f"{self.implementation.__name__.lstrip('_')}({self.attrs})"


def rearrange(
    implementation: Implementation, inverse: Implementation, attrs: Any, arrays: Sequence[Array], *indices: Array
) -> list[Array]:
    """Apply `implementation`. Given the same hashable `attrs` and `indices`, `inverse` must undo it."""
    # On an Explicit mesh, the plain implementation's operations carry the rules for shardings in types.
    if is_plain() or any(jax.typeof(x).sharding.mesh.explicit_axes for x in (*arrays, *indices)):
        return list(implementation(Target(), attrs, list(arrays), *indices))
    return _rearrange_p.bind(*indices, *arrays, plan=_Plan(implementation, inverse, attrs, len(indices)))


def _implemented(target: Target, plan: _Plan, *operands: Array) -> list[Array]:
    target = target._replace(batched_indices=any(0 in axes for axes in plan.index_axes))
    function = functools.partial(plan.implementation, target, plan.attrs)
    for axes in plan.index_axes:
        function = jax.vmap(function, in_axes=(0, *axes))
    return list(function(list(operands[plan.index_count :]), *operands[: plan.index_count]))


def _evaluate(*operands: Array, plan: _Plan) -> list[Array]:
    """Reached under `jax.disable_jit`, one operation at a time, where no implementation is faster."""
    return _implemented(Target(), plan, *operands)


def _result_types(*operands: Any, plan: _Plan) -> list[Any]:
    return jax.make_jaxpr(functools.partial(_implemented, Target(), plan))(*operands).out_avals


def _lower(platform: str, context: mlir.LoweringRuleContext, *operands: Any, plan: _Plan) -> Any:
    return mlir.lower_fun(functools.partial(_implemented, target_of(platform, context), plan))(context, *operands)


def _push_tangents(primals: Any, tangents: Any, *, plan: _Plan) -> tuple[Any, Any]:
    indices = primals[: plan.index_count]
    tangents = [ad.instantiate_zeros(t) for t in tangents[plan.index_count :]]
    return _rearrange_p.bind(*primals, plan=plan), _rearrange_p.bind(*indices, *tangents, plan=plan)


def _transpose(cotangents: Any, *operands: Any, plan: _Plan) -> list[Any]:
    indices, arrays = operands[: plan.index_count], operands[plan.index_count :]
    inverted = plan._replace(implementation=plan.inverse, inverse=plan.implementation)
    results = _rearrange_p.bind(*indices, *map(ad.instantiate_zeros, cotangents), plan=inverted)
    wanted = [result if ad.is_undefined_primal(x) else None for result, x in zip(results, arrays)]
    return [None] * plan.index_count + wanted


def _batch(operands: Any, axes: Any, *, plan: _Plan) -> tuple[Any, Any]:
    count = plan.index_count
    size = next(x.shape[axis] for x, axis in zip(operands, axes) if axis is not None)
    moved = [x if axis is None else jnp.moveaxis(x, axis, 0) for x, axis in zip(operands, axes)]
    arrays = [lax.broadcast(x, (size,)) if axis is None else x for x, axis in zip(moved[count:], axes[count:])]
    index_axes = tuple(None if axis is None else 0 for axis in axes[:count])
    plan = plan._replace(index_axes=(*plan.index_axes, index_axes))
    results = _rearrange_p.bind(*moved[:count], *arrays, plan=plan)
    return results, [0] * len(results)


_rearrange_p = Primitive("jaxops_rearrange")
_rearrange_p.multiple_results = True
_rearrange_p.def_impl(_evaluate)
_rearrange_p.def_abstract_eval(_result_types)
ad.primitive_jvps[_rearrange_p] = _push_tangents
ad.primitive_transposes[_rearrange_p] = _transpose
batching.primitive_batchers[_rearrange_p] = _batch
mlir.register_lowering(_rearrange_p, functools.partial(_lower, "tpu"))  # and any other plug-in
mlir.register_lowering(_rearrange_p, functools.partial(_lower, "cpu"), platform="cpu")
mlir.register_lowering(_rearrange_p, functools.partial(_lower, "gpu"), platform="gpu")
