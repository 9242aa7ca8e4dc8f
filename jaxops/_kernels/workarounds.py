"""Workarounds for XLA. Each leaves values as they are, and names the behaviour and the versions of JAX that have it."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxops._base.plain import is_plain
from jaxops._base.x64 import in_float64
from jaxops._kernels.target import Target

_DROPS_BARRIERS_BEFORE_FUSING = jax.__version_info__ < (0, 12)
_BATCHED_PRODUCTS_TAKE_ONE_THREAD = jax.__version_info__ < (0, 12)
_WIDENED_TO_MOVE = ("bfloat16", "float16", "float8_e4m3fn", "float8_e5m2") if jax.__version_info__ < (0, 12) else ()
CONVOLVES_BY_ROWS = jax.__version_info__ < (0, 12)  # on CPU, threads share only a row's pixels and filters
TILES_TRANSPOSES = jax.__version_info__ >= (0, 12)  # on CPU, if nothing else is fused with one


def opaque_like(x: Array, value: ArrayLike) -> Array:
    """`value` in the shape and dtype of `x`, hidden from XLA's simplifier.

    In JAX 0.10 to 0.12, that would turn a division by a shared value into a product with its rounded reciprocal.
    """
    return lax.optimization_barrier(jnp.full_like(x, value))


def materialize(x: Array) -> Array:
    """`x`, computed once into memory.

    XLA copies a cheap producer into each loop that reads it, which repeats the work, and lets the copies round
    differently. Before JAX 0.12 its CPU compiler also drops a barrier before it fuses.
    """
    if _DROPS_BARRIERS_BEFORE_FUSING:
        # XLA never repeats a division. The barrier hides the ones from its simplifier, and LLVM then removes it.
        return x / opaque_like(x, 1)
    return lax.optimization_barrier(x)


def split_for_threads(matrices: Array) -> list[Array]:
    """A batch of matrices in the parts that `side_by_side` should multiply by.

    Before JAX 0.12, XLA's CPU runtime gives a batch of small products one thread, but it runs separate ones at once.
    """
    return jnp.array_split(matrices, 2) if _BATCHED_PRODUCTS_TAKE_ONE_THREAD else [matrices]


def side_by_side(result: Array, temporaries: Sequence[Sequence[Array]]) -> Array:
    """`result`, with the `temporaries` of each computation that leads to it kept until then.

    XLA would let one computation reuse the memory of another, and so make it wait.
    """
    if len(temporaries) == 1:
        return result
    probe = sum(x[(0,) * x.ndim] for own in temporaries for x in own if x.size)
    return jnp.where((probe < 0) & (probe > 1), 0, result)  # never, which only LLVM sees


@functools.partial(jax.custom_jvp, nondiff_argnums=(0, 1, 2))
def extreme_of(reduction: Callable[..., Array], axes: Any, keepdims: bool, x: Array) -> Array:
    """`jnp.max` or `jnp.min` of floats, with a gradient that rounding cannot turn into NaN.

    JAX 0.10 to 0.12 divide the gradient by how many elements equal the result. Where XLA computes `x` twice, and the
    copies round differently, that is none of them.
    """
    return reduction(x, axes, keepdims=keepdims)


@extreme_of.defjvp
def _extreme_of_jvp(reduction: Callable[..., Array], axes: Any, keepdims: bool, primals: Any, tangents: Any) -> Any:
    return jax.jvp(lambda x: reduction(x, axes, keepdims=keepdims), (materialize(*primals),), tangents)


def as_bits(target: Target, move: Callable[..., Array], *arrays: Array) -> Array:
    """`move(*arrays)`, which only rearranges them. Reshape the result afterwards, or XLA's loop takes the new shape.

    Before JAX 0.12, XLA's CPU compiler widens narrow floats and rounds them back, even to move them.
    """
    dtype = arrays[0].dtype
    if not target.is_single("cpu") or dtype.name not in _WIDENED_TO_MOVE:
        return move(*arrays)
    return move(*(x.view(f"uint{8 * dtype.itemsize}") for x in arrays)).view(dtype)


def in_row_order(move: Callable[..., Array], *arrays: Array) -> Array:
    """`move(*arrays)`, which only rearranges them, and which finds a new first axis of size 1 on each.

    In JAX 0.10 to 0.12, XLA's CPU compiler may store a gather or a transpose in another layout and then copy it, as it
    does for one of several results. With an axis to drop afterwards, it writes the result once, in order.
    """
    return move(*(x[None] for x in arrays))[0]


def can_pin_layout(target: Target, dtype: np.dtype) -> bool:
    """`jax.export` cannot serialise a layout."""
    is_plain_number = jnp.issubdtype(dtype, jnp.floating) or (isinstance(dtype, np.dtype) and dtype.kind in "iub")
    return target.is_single("cpu") and not target.exported and is_plain_number


def pin_layout(x: Array) -> Array:
    """`x` in row-major memory, so that a rearrangement runs in two passes.

    In JAX 0.10 to 0.12, XLA's CPU compiler would merge two transposes into one slow one, but it honours a layout.
    """
    from jax.experimental.layout import Layout, with_layout_constraint  # `import jaxops` needs nothing experimental

    pinned = with_layout_constraint(x, Layout(tuple(range(x.ndim))))
    return pinned if _DROPS_BARRIERS_BEFORE_FUSING else lax.optimization_barrier(pinned)


def exact_quotient(x: Array, divisor: ArrayLike) -> Array:
    """In JAX 0.10 to 0.12, XLA multiplies by the reciprocal of a shared divisor, and 21 / 7 then exceeds 3."""
    return rounded_quotient(x, jnp.where(_opaque_isnan(x), x, divisor))


def rounded_quotient(x: Array, y: Array) -> Array:
    """`x / y`, where its last digit decides a comparison or a rounding.

    In JAX 0.10 to 0.12, XLA divides float32 on a GPU to within two units in the last place, and float64 exactly.
    """
    if is_plain() or (x.dtype, y.dtype) != (np.float32, np.float32):
        return x / y
    return lax.platform_dependent(x, y, cuda=_through_float64, default=jnp.divide)


@jax.custom_jvp
def _through_float64(x: Array, y: Array) -> Array:
    # LLVM would narrow a division again. No float32 quotient is so near a tie that the second rounding matters.
    return in_float64(lambda x, y: x * (1 / y), x, y)


@_through_float64.defjvp
def _through_float64_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    return _through_float64(*primals), jax.jvp(jnp.divide, primals, tangents)[1]


def rounded_product(x: Array, factor: ArrayLike) -> Array:
    """In JAX 0.10 to 0.12, XLA fuses a product into an addition, and so rounds once where Paddle does twice."""
    return jnp.where(_opaque_isnan(x), x, x * factor)


def _opaque_isnan(x: Array) -> Array:
    """`isnan(x)`, which XLA cannot work out even where `x` is a constant."""
    return jnp.isnan(x) | lax.optimization_barrier(np.False_)
