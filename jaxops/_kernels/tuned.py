"""A JAX primitive for a function that has a faster implementation on CPU.

The choice is made when the program is lowered, since only then are the platform and the number of devices known. Any
other platform, a program that XLA partitions, and symbolic sizes get the plain function, which also defines the
derivatives. The fast one is never traced for them, and is never transformed, so it may use native loops.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend.core import ClosedJaxpr, Primitive, jaxpr_as_fun
from jax.interpreters import ad, batching, mlir

from jaxops._base import dtypes, sharding, x64
from jaxops._base.plain import is_plain
from jaxops._base.sizes import is_static
from jaxops._kernels.own_call import emit_own_call
from jaxops._kernels.target import target_of, with_plain_types

OnCpu = Callable[..., Any]
"""Gives what the plain function gives, or None where it would gain nothing.

Each enclosing `vmap` adds a first axis to every operand, of size 1 where that one is not mapped.
"""


class _Plan(NamedTuple):
    plain: ClosedJaxpr
    cpu: OnCpu | None  # None for the plain function in a call of its own
    cpu_transposed: OnCpu | None  # if it is linear in its first operand
    has_int64: bool

    def __repr__(self) -> str:
        return self.plain.jaxpr.debug_info.func_name


def tuned(plain: Callable[..., Any], cpu: OnCpu, *arrays: Array) -> Any:
    """`plain(*arrays)`. Neither function may close over a tracer."""
    return _apply(plain, cpu, None, arrays)


def tuned_linear(plain: Callable[..., Array], cpu: OnCpu, cpu_transposed: OnCpu, x: Array, *others: Array) -> Array:
    """`plain(x, *others)`, which is linear in `x`. Its gradient on CPU is `cpu_transposed(cotangent, *others)`."""
    return _apply(plain, cpu, cpu_transposed, (x, *others))


def isolated(function: Callable[..., Any], *arrays: Array) -> Any:
    """`function(*arrays)`. On CPU no fusion crosses it, so its operands and its results are computed once."""
    return _apply(function, None, None, arrays)


def never(*arrays: Array) -> None:
    """The `OnCpu` of a direction in which the plain function is the fastest."""


def _apply(plain: Callable[..., Any], cpu: OnCpu | None, cpu_transposed: OnCpu | None, arrays: Any) -> Any:
    arrays = [jnp.asarray(x) for x in arrays]
    if is_plain() or sharding.explicit_mesh(arrays) or not all(is_static(x.shape) and x.size for x in arrays):
        return plain(*arrays)
    jaxpr, shapes = jax.make_jaxpr(plain, return_shape=True)(*arrays)
    results = _tuned_p.bind(*arrays, plan=_Plan(jaxpr, cpu, cpu_transposed, dtypes.has_int64()))
    return jax.tree.unflatten(jax.tree.structure(shapes), results)


def _evaluate(*arrays: Array, plan: _Plan) -> list[Array]:
    with jax.enable_x64(plan.has_int64):
        return jaxpr_as_fun(plan.plain)(*arrays)


def _lower(context: mlir.LoweringRuleContext, *operands: Any, plan: _Plan) -> Any:
    return x64.lower_in_mode(plan.has_int64, functools.partial(_evaluate, plan=plan), context, *operands)


def _lower_for_cpu(context: Any, *operands: Any, plan: _Plan) -> Any:
    if target_of("cpu", context).partitioned or not all(is_static(x.shape) and x.size for x in context.avals_in):
        return _lower(context, *operands, plan=plan)
    if plan.cpu is None:
        return emit_own_call(context, functools.partial(_lower, plan=plan), operands)
    local = with_plain_types(context)
    with jax.enable_x64(plan.has_int64), jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
        fast = jax.make_jaxpr(plan.cpu)(*local.avals_in)
    if not fast.out_avals:
        return _lower(context, *operands, plan=plan)

    def run(*arrays: Array) -> list[Array]:
        results = zip(jaxpr_as_fun(fast)(*arrays), context.avals_out, strict=True)
        return [jnp.broadcast_to(y.astype(like.dtype), like.shape) for y, like in results]

    return x64.lower_in_mode(plan.has_int64, run, local, *operands)


def _push_tangents(primals: Any, tangents: Any, *, plan: _Plan) -> tuple[Any, Any]:
    results = _tuned_p.bind(*primals, plan=plan)
    moving = [n for n, tangent in enumerate(tangents) if not isinstance(tangent, ad.Zero)]
    if plan.cpu_transposed and moving == [0]:
        return results, _tuned_p.bind(tangents[0], *primals[1:], plan=plan)

    def of_moving(*arrays: Array) -> list[Array]:
        given = dict(zip(moving, arrays))
        return _evaluate(*(given.get(n, x) for n, x in enumerate(primals)), plan=plan)

    changes = jax.jvp(of_moving, [primals[n] for n in moving], [tangents[n] for n in moving])[1]
    return results, [ad.Zero(jax.typeof(y)) if y.dtype == jax.float0 else y for y in changes]


def _transpose(cotangents: Any, x: Any, *others: Array, plan: _Plan) -> list[Any]:
    assert plan.cpu and plan.cpu_transposed

    def transposed(cotangent: Array, *others: Array) -> Array:
        # `vjp`, as a plain function may have a loop or a rule that `linear_transpose` cannot take.
        zero = sharding.varying_as(jnp.zeros(x.aval.shape, x.aval.dtype), x.aval)
        return jax.vjp(lambda x: _evaluate(x, *others, plan=plan)[0], zero)[1](cotangent)[0]

    with jax.enable_x64(plan.has_int64):
        result = tuned_linear(transposed, plan.cpu_transposed, plan.cpu, ad.instantiate_zeros(cotangents[0]), *others)
    return [result, *[None] * len(others)]


def _batch(arrays: Any, axes: Any, *, plan: _Plan) -> tuple[Any, Any]:
    if plan.cpu_transposed and axes[0] is None:  # its transpose also sums over the batch
        results = jax.vmap(functools.partial(_evaluate, plan=plan), tuple(axes))(*arrays)
        return results, [0] * len(results)
    moved = [x[None] if axis is None else jnp.moveaxis(x, axis, 0) for x, axis in zip(arrays, axes)]

    def mapped(*arrays: Array) -> list[Array]:
        operands = [x[0] if axis is None else x for x, axis in zip(arrays, axes)]
        in_axes = [None if axis is None else 0 for axis in axes]
        return jax.vmap(functools.partial(_evaluate, plan=plan), in_axes)(*operands)

    with jax.enable_x64(plan.has_int64):
        results = _apply(mapped, plan.cpu, plan.cpu_transposed, moved)
    return results, [0] * len(results)


_tuned_p = Primitive("jaxops_tuned")
_tuned_p.multiple_results = True
_tuned_p.def_impl(_evaluate)
_tuned_p.def_abstract_eval(lambda *_, plan: plan.plain.out_avals)
ad.primitive_jvps[_tuned_p] = _push_tangents
ad.primitive_transposes[_tuned_p] = _transpose
batching.primitive_batchers[_tuned_p] = _batch
mlir.register_lowering(_tuned_p, _lower)
mlir.register_lowering(_tuned_p, _lower_for_cpu, platform="cpu")
