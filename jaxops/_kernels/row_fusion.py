"""Lets XLA's library run a function that reduces and then broadcasts, such as a softmax, one row at a time.

JAX 0.12 does so by itself. In older releases `cpu_reductions.py` keeps every reduction apart from its neighbours, since
the library fails where it meets a matrix product or a high rank. In a call of its own, a function meets neither.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.core import Jaxpr, Literal, primitives

from jaxops._kernels.own_call import in_own_call
from jaxops._kernels.tuned import OnCpu, tuned, tuned_linear

_IS_NEEDED = jax.__version_info__ < (0, 12)
_LEAST_ELEMENTS = 2**15
_HIGHEST_RANK = 5

# `lax.reduce` emits what JAX's own rules would, if it does not recognise the function.
_UNGUARDED = {
    primitives.reduce_sum_p: (0, lambda x, y: lax.add(x, y)),
    primitives.reduce_max_p: (-np.inf, lambda x, y: lax.max(x, y)),
}


def row_fused(function: Callable[..., Any], axis: int, *arrays: Array) -> Any:
    """`function(*arrays)`, which reduces along `axis`, counted from the end. Its maxima may lose a NaN."""
    return tuned(function, _isolated(function), *arrays) if _IS_NEEDED and axis == -1 else function(*arrays)


def row_fused_linear(
    function: Callable[..., Array], transposed: Callable[..., Array], axis: int, *arrays: Array
) -> Array:
    """For a function that is linear in its first array."""
    if not _IS_NEEDED or axis != -1:
        return function(*arrays)
    return tuned_linear(function, _isolated(function), _isolated(transposed), *arrays)


def _isolated(function: Callable[..., Any]) -> OnCpu:
    def on_cpu(*arrays: Array) -> Any:
        if arrays[0].size < _LEAST_ELEMENTS or arrays[0].ndim > _HIGHEST_RANK or arrays[0].dtype != jnp.float32:
            return None
        traced = jax.make_jaxpr(function)(*arrays)
        return in_own_call(lambda *arrays: _unguarded(traced.jaxpr, *traced.consts, *arrays), *arrays)

    return on_cpu


def _unguarded(jaxpr: Jaxpr, *arguments: Any) -> list[Array]:
    values = dict(zip((*jaxpr.constvars, *jaxpr.invars), arguments))

    def value_of(atom: Any) -> Any:
        return atom.val if isinstance(atom, Literal) else values[atom]

    for equation in jaxpr.eqns:
        operands, params = list(map(value_of, equation.invars)), equation.params
        if equation.primitive in _UNGUARDED:
            start, combine = _UNGUARDED[equation.primitive]
            results = lax.reduce(operands[0], np.array(start, operands[0].dtype), combine, params["axes"])
        elif equation.primitive is primitives.jit_p:
            results = _unguarded(params["jaxpr"].jaxpr, *params["jaxpr"].consts, *operands)
        else:
            results = equation.primitive.bind(*operands, **params)
        values.update(zip(equation.outvars, jax.tree.leaves(results)))
    return list(map(value_of, jaxpr.outvars))
