"""The precision in which sums and products run.

A sum in half precision stalls after a few hundred terms. JAX makes one wherever an element is read many times, as it
transposes a broadcast into a sum and a gather into a scatter, in the operand's dtype. Widening the operand first, and
narrowing the result, moves those sums to float32. XLA fuses both casts into their neighbours.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any, ParamSpec, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.core import Tracer

from jaxops._base.dtypes import dtype_kind
from jaxops._base.plain import is_plain

_P = ParamSpec("_P")
_T = TypeVar("_T")


def is_half(x: Any) -> bool:
    """Whether it is a JAX array of floats that are narrower than float32."""
    return isinstance(x, Array) and x.dtype.itemsize < 4 and dtype_kind(x.dtype) == "floating"


def in_float32(function: Callable[_P, _T]) -> Callable[_P, _T]:
    """Run `function`, and so its gradient, with the half-precision arrays among its positional arguments widened.

    The results are rounded once, to that dtype, unless another floating argument promotes it.
    """

    @functools.wraps(function)
    def run(*args: _P.args, **kwargs: _P.kwargs) -> _T:
        if not any(map(is_half, _items(args))):
            return function(*args, **kwargs)
        results = function(*map(_widened, args), **kwargs)
        floats = [x for x in _items(args) if isinstance(x, Array) and dtype_kind(x.dtype) == "floating"]
        dtype, *others = {x.dtype for x in floats if is_half(x) or not jax.typeof(x).weak_type}
        return results if others else jax.tree.map(lambda y: _narrowed(y, dtype), results)

    return run


def gradient_in_float32(function: Callable[_P, _T]) -> Callable[_P, _T]:
    """`in_float32` for a function whose value needs no widening, so that an eager call pays nothing for it."""
    wide = in_float32(function)

    @functools.wraps(function)
    def run(*args: _P.args, **kwargs: _P.kwargs) -> _T:
        may_have_gradient = any(isinstance(x, Tracer) for x in _items(args))
        return (wide if may_have_gradient else function)(*args, **kwargs)

    return run


def _items(args: tuple[Any, ...]) -> Iterator[Any]:
    for argument in args:
        yield from argument if isinstance(argument, list) else (argument,)


def _widened(argument: Any) -> Any:
    if isinstance(argument, list):
        return list(map(_widened, argument))
    return argument.astype(np.float32) if is_half(argument) else argument


def _narrowed(result: Any, dtype: np.dtype) -> Any:
    return result.astype(dtype) if isinstance(result, Array) and result.dtype == np.float32 else result


def loop_invariant(x: Array) -> Callable[[], Array]:
    """Call this outside a loop, and its result in each step to read `x`. The steps' gradients add up in float32."""
    if not is_half(x):
        return lambda: x
    return functools.partial(_with_wide_tangent, lax.stop_gradient(x), x.astype(np.float32))


@jax.custom_jvp
def _with_wide_tangent(x: Array, wide: Array) -> Array:
    return x


_with_wide_tangent.defjvps(None, lambda tangent, out, x, wide: tangent.astype(x.dtype))


def product_precision(*operands: Array) -> lax.Precision | None:
    """The `precision` of a matrix product or convolution. By default a TPU would round float32 to bfloat16.

    A default that the user has set stands. `HIGH` changes nothing on a CPU or a GPU, but Pallas lacks it on a TPU.
    """
    has_single = any(x.dtype in (jnp.float32, jnp.complex64) for x in operands)
    if not has_single or jax.config.jax_default_matmul_precision is not None:  # type: ignore[attr-defined]
        return None
    return lax.Precision.HIGHEST if is_plain() else lax.Precision.HIGH
