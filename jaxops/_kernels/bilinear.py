"""A JAX primitive for a bilinear function whose two gradients have fast implementations of their own.

A `custom_vjp` would forbid forward mode. Here the function and its gradients are three views of one form that is
linear in each of `x`, `weight` and `out`: each gives one of them from the other two. So they are each other's
transposes, to any order, and each is traced only once for its shapes, when the program is lowered.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from jaxops._base.sizes import Shape

_X, _WEIGHT, _OUT = range(3)


class Form(NamedTuple):
    """`x` and `out` lead with a batch axis, and all three have one dtype."""

    views: tuple[Callable[..., Array], ...]  # for each of the three, `view(the other two, shape of the result, attrs)`
    shapes: tuple[Shape, ...]  # of the three, without the batch axis
    attrs: Any

    def __repr__(self) -> str:
        return str(self.attrs)


def bilinear_form(form: Form, x: Array, weight: Array) -> Array:
    return _bilinear_p.bind(x, weight, form=form, gives=_OUT)


def bilinear_transposed(form: Form, out: Array, weight: Array) -> Array:
    return _bilinear_p.bind(weight, out, form=form, gives=_X)


def _shape(a: Any, b: Any, form: Form, gives: int) -> Shape:
    return form.shapes[gives] if gives == _WEIGHT else ((b if gives == _X else a).shape[0], *form.shapes[gives])


def _evaluate(a: Array, b: Array, *, form: Form, gives: int) -> Array:
    return form.views[gives](a, b, _shape(a, b, form, gives), form.attrs)


def _transpose(cotangent: Any, a: Any, b: Any, *, form: Form, gives: int) -> list[Any]:
    first, second = (role for role in range(3) if role != gives)
    wanted, known = (first, {second: b}) if ad.is_undefined_primal(a) else (second, {first: a})
    known[gives] = ad.instantiate_zeros(cotangent)
    result = _bilinear_p.bind(*(known[role] for role in sorted(known)), form=form, gives=wanted)
    return [result, None] if wanted == first else [None, result]


def _batch(operands: Any, axes: Any, *, form: Form, gives: int) -> tuple[Array, int]:
    weight = int(gives == _OUT)
    if gives == _WEIGHT or axes[weight] is not None:
        return jax.vmap(functools.partial(_evaluate, form=form, gives=gives), axes)(*operands), 0
    images, merged = jnp.moveaxis(operands[1 - weight], axes[1 - weight], 0), list(operands)
    merged[1 - weight] = jax.lax.collapse(images, 0, 2)
    result = _bilinear_p.bind(*merged, form=form, gives=gives)
    return result.reshape(*images.shape[:2], *result.shape[1:]), 0


_bilinear_p = Primitive("jaxops_bilinear")
_bilinear_p.def_impl(_evaluate)
_bilinear_p.def_abstract_eval(lambda a, b, *, form, gives: jax.core.ShapedArray(_shape(a, b, form, gives), a.dtype))
ad.defjvp(
    _bilinear_p,
    lambda tangent, a, b, **params: _bilinear_p.bind(tangent, b, **params),
    lambda tangent, a, b, **params: _bilinear_p.bind(a, tangent, **params),
)
ad.primitive_transposes[_bilinear_p] = _transpose
batching.primitive_batchers[_bilinear_p] = _batch
mlir.register_lowering(_bilinear_p, mlir.lower_fun(_evaluate, multiple_results=False))
