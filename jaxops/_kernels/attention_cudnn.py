"""A JAX primitive for attention that lowers to cuDNN's kernel where that runs, and to our own implementation elsewhere.

cuDNN has a gradient, but no forward mode and no second derivative. So the primitive has three views: the function,
its tangent, and that one's transpose, the gradient. Any further derivative is our own implementation's.
"""

import functools
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from jaxops._base import sharding
from jaxops._base.plain import is_plain
from jaxops._base.sizes import is_static
from jaxops._kernels.target import AMPERE, cuda_generation, naming_a_device, target_of

_OUT, _TANGENT, _GRADIENTS = range(3)
_MOST_FEATURES = 128
_LEAST_LENGTH = 16
_MOST_BATCH = 2**16 - 1


class _Attention(NamedTuple):
    implementation: Callable[..., Array]
    causal: bool
    scale: float | None  # None for the usual one

    def run(self, q: Array, k: Array, v: Array) -> Array:
        return self.implementation(q, k, v, self.causal, self.scale)


def suits_cudnn(q: Array, k: Array, v: Array, causal: bool) -> bool:
    """Of `(batch, length, heads, features)`, with no mask but the causal one, and no dropout."""
    sizes = (*q.shape, *k.shape, *v.shape)
    if is_plain() or sharding.is_on_a_mesh([q, k, v]) or not is_static(sizes) or 0 in sizes:
        return False
    is_half = q.dtype == k.dtype == v.dtype and q.dtype in (jnp.bfloat16, jnp.float16)
    fits = k.shape == v.shape and len(q) == len(k) and q.shape[3] % 8 == 0 and q.shape[3] <= _MOST_FEATURES
    lengths = {q.shape[1], k.shape[1]}
    return is_half and fits and min(lengths) >= _LEAST_LENGTH and not (causal and len(lengths) > 1)


@functools.partial(jax.jit, static_argnums=(0, 4, 5))
def fused_attention(
    implementation: Callable[..., Array], q: Array, k: Array, v: Array, causal: bool, scale: float | None
) -> Array:
    """`implementation(q, k, v, causal, scale)`, for operands that suit cuDNN."""
    return _attention_p.bind(q, k, v, attention=_Attention(implementation, causal, scale), view=_OUT)[0]


def _by_cudnn(q: Array, k: Array, v: Array, causal: bool, scale: float | None) -> Array:
    return jax.nn.dot_product_attention(q, k, v, is_causal=causal, scale=scale, implementation="cudnn")


def at_even_lengths(
    q: Array, k: Array, v: Array, causal: bool, scale: float | None, implementation: Literal["cudnn", "xla"] = "cudnn"
) -> Array:
    """JAX rejects cuDNN's gradient at an odd length, so this pads. A causal mask hides the added key already."""
    batch, queries, keys = len(q), q.shape[1], k.shape[1]
    q, k, v = (jnp.pad(x, [(0, 0), (0, x.shape[1] % 2), (0, 0), (0, 0)]) for x in (q, k, v))
    lengths = jnp.full(batch, keys, jnp.int32) if keys % 2 and not causal else None
    options: Any = {"is_causal": causal, "scale": scale, "key_value_seq_lengths": lengths}
    return jax.nn.dot_product_attention(q, k, v, implementation=implementation, **options)[:, :queries]


def _evaluate(*operands: Array, attention: _Attention, view: int) -> list[Array]:
    if view == _OUT:
        return [attention.run(*operands)]
    if view == _TANGENT:
        return [jax.jvp(attention.run, operands[:3], operands[3:])[1]]
    return list(jax.vjp(attention.run, *operands[:3])[1](operands[3]))


def _lower_for_cuda(context: mlir.LoweringRuleContext, *operands: Any, attention: _Attention, view: int) -> Any:
    target, batch = target_of("gpu", context), context.avals_in[0].shape[0]  # type: ignore[attr-defined]
    is_alone = not target.partitioned and not target.exported
    if view != _TANGENT and is_alone and batch <= _MOST_BATCH and cuda_generation(context) >= AMPERE:
        implementation = _by_cudnn if view == _OUT else at_even_lengths
        context, attention = naming_a_device(context), attention._replace(implementation=implementation)
    return mlir.lower_fun(_evaluate)(context, *operands, attention=attention, view=view)


def _push_tangents(primals: Any, tangents: Any, *, attention: _Attention, view: int) -> tuple[Any, Any]:
    tangents = tuple(map(ad.instantiate_zeros, tangents))
    if view != _OUT:
        return jax.jvp(functools.partial(_evaluate, attention=attention, view=view), tuple(primals), tangents)
    out = _attention_p.bind(*primals, attention=attention, view=_OUT)
    return out, _attention_p.bind(*primals, *tangents, attention=attention, view=_TANGENT)


def _transpose(cotangents: Any, *operands: Any, attention: _Attention, view: int) -> list[Any]:
    other = _GRADIENTS if view == _TANGENT else _TANGENT
    results = _attention_p.bind(*operands[:3], *map(ad.instantiate_zeros, cotangents), attention=attention, view=other)
    return [None] * 3 + [y if ad.is_undefined_primal(x) else None for y, x in zip(results, operands[3:])]


def _batch(operands: Any, axes: Any, **params: Any) -> tuple[Any, Any]:
    size = next(x.shape[axis] for x, axis in zip(operands, axes) if axis is not None)
    moved = [lax.broadcast(x, (size,)) if axis is None else jnp.moveaxis(x, axis, 0) for x, axis in zip(operands, axes)]
    if not is_static([size]) or not size:
        results = jax.vmap(functools.partial(_evaluate, **params))(*moved)
    else:
        merged = _attention_p.bind(*(lax.collapse(x, 0, 2) for x in moved), **params)
        results = [y.reshape(size, -1, *y.shape[1:]) for y in merged]
    return results, [0] * len(results)


def _result_types(*operands: Any, attention: _Attention, view: int) -> list[Any]:
    return [x.update(weak_type=False) for x in operands[: 3 if view == _GRADIENTS else 1]]


_attention_p = Primitive("jaxops_attention")
_attention_p.multiple_results = True
_attention_p.def_impl(_evaluate)
_attention_p.def_abstract_eval(_result_types)
ad.primitive_jvps[_attention_p] = _push_tangents
ad.primitive_transposes[_attention_p] = _transpose
batching.primitive_batchers[_attention_p] = _batch
mlir.register_lowering(_attention_p, mlir.lower_fun(_evaluate))
mlir.register_lowering(_attention_p, _lower_for_cuda, platform="cuda")
