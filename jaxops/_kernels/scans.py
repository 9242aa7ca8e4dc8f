"""Running sums, products and extremes.

On CPU one algorithm serves them all. It scans the totals of short blocks, and then finishes each block from the total
before it. Every loop fills the vector registers and uses all threads, along any axis.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._base.windows import spread
from jaxops._kernels.own_call import in_own_call
from jaxops._kernels.tuned import tuned, tuned_linear

_BLOCK = 8  # the elements of a vector register
_LEAST_ELEMENTS = 2048

_Arrays = Sequence[Array]


class _Monoid(NamedTuple):
    combine: Callable[[_Arrays, _Arrays], _Arrays]  # of the earlier and the later
    identity: Sequence[Any]


def _of_one(combine: Callable[[Array, Array], Array], identity: Any) -> _Monoid:
    return _Monoid(lambda earlier, later: [combine(*earlier, *later)], [identity])


# Of the maps `y * factor + term`.
_AFFINE = _Monoid(lambda earlier, later: [earlier[0] * later[0], earlier[1] * later[0] + later[1]], [1, 0])


def cumsum(x: Array, axis: int, reverse: bool = False) -> Array:
    forward, backward = (_on_cpu(_of_one(lax.add, 0), axis - x.ndim, way) for way in (reverse, not reverse))
    return tuned_linear(lambda x: lax.cumsum(x, axis, reverse), forward, backward, x)


def cummax(x: Array, axis: int, reverse: bool = False) -> Array:
    lowest = -np.inf if jnp.issubdtype(x.dtype, jnp.inexact) else jnp.iinfo(x.dtype).min
    return tuned(lambda x: lax.cummax(x, axis, reverse), _on_cpu(_of_one(lax.max, lowest), axis - x.ndim, reverse), x)


def cummin(x: Array, axis: int, reverse: bool = False) -> Array:
    highest = np.inf if jnp.issubdtype(x.dtype, jnp.inexact) else jnp.iinfo(x.dtype).max
    return tuned(lambda x: lax.cummin(x, axis, reverse), _on_cpu(_of_one(lax.min, highest), axis - x.ndim, reverse), x)


@functools.partial(jax.custom_jvp, nondiff_argnums=(1, 2))
def cumprod(x: Array, axis: int, reverse: bool) -> Array:
    return tuned(lambda x: lax.cumprod(x, axis, reverse), _on_cpu(_of_one(lax.mul, 1), axis - x.ndim, reverse), x)


@cumprod.defjvp
def _cumprod_jvp(axis: int, reverse: bool, primals: Any, tangents: Any) -> tuple[Array, Array]:
    (x,), (change,) = primals, tangents
    out = cumprod(x, axis, reverse)
    return out, _recurrence(change * shifted(out, axis, reverse, 1), x, axis - x.ndim, reverse)


def cumlogsumexp(x: Array, axis: int, reverse: bool = False) -> Array:
    def on_cpu(x: Array, axis: int = axis - x.ndim) -> Array | None:
        """Beside the running maximum, it adds up the shares of all the other elements."""
        if not _gains(x):
            return None
        (top,) = _scan(_of_one(lax.max, -np.inf), [x], axis, reverse)
        before = shifted(top, axis, reverse, -np.inf)
        share = jnp.exp(-jnp.where(x == before, 0, abs(x - before)))
        terms = in_own_call(lambda share, is_top: [jnp.where(is_top, share, 1), share], share, x > before)
        return top + jnp.log1p(_scan(_AFFINE, terms, axis, reverse)[1])

    return tuned(lambda x: lax.cumlogsumexp(x, axis, reverse), on_cpu, x)


def shifted(x: Array, axis: int, reverse: bool, first: Any) -> Array:
    """Each element's predecessor in a scan."""
    sides = spread([(-1, 1, 0) if reverse else (1, -1, 0)], (axis % x.ndim,), (0, 0, 0), x.ndim)
    return lax.pad(x, jnp.array(first, x.dtype), sides)


def _recurrence(terms: Array, factors: Array, axis: int, reverse: bool) -> Array:
    """`y[n] = y[n - 1] * factors[n] + terms[n]`."""

    def plain(terms: Array, factors: Array) -> Array:
        return lax.associative_scan(_AFFINE.combine, [factors, terms], reverse, axis % terms.ndim)[1]

    def forward(terms: Array, factors: Array, reverse: bool = reverse) -> Array | None:
        if not _gains(terms):
            return None
        # The first factor meets no `y`, and may be infinite.
        inner = shifted(shifted(factors, axis, not reverse, 1), axis, reverse, 1)
        return _scan(_AFFINE, jnp.broadcast_arrays(inner, terms), axis, reverse)[1]

    def backward(terms: Array, factors: Array) -> Array | None:
        return forward(terms, shifted(factors, axis, not reverse, 1), not reverse)

    return tuned_linear(plain, forward, backward, terms, factors)


def _gains(x: Array) -> bool:
    return x.size >= _LEAST_ELEMENTS and x.dtype.kind in "iuf"


def _on_cpu(monoid: _Monoid, axis: int, reverse: bool) -> Callable[[Array], Array | None]:
    return lambda x: _scan(monoid, [x], axis, reverse)[0] if _gains(x) else None


def _scan(monoid: _Monoid, arrays: _Arrays, axis: int, reverse: bool) -> _Arrays:
    """`axis` counts from the end."""
    shape, size = arrays[0].shape, arrays[0].shape[axis]
    block = min(size, _BLOCK)
    sides = spread([(0, -size % block, 0)], (axis % len(shape),), (0, 0, 0), len(shape))
    identity = [np.array(value, x.dtype) for value, x in zip(monoid.identity, arrays)]
    blocked = (int(np.prod(shape[:axis])), -(-size // block), block, int(np.prod(shape[axis:])) // size)
    blocks = [lax.pad(x, value, sides).reshape(blocked) for x, value in zip(arrays, identity)]
    steps = list(range(block))[:: -1 if reverse else 1]

    def column(blocks: _Arrays, step: int) -> _Arrays:
        return [x[:, :, step : step + 1] for x in blocks]

    def finished(blocks: _Arrays, start: _Arrays | None) -> _Arrays:
        place = lax.broadcasted_iota(np.int32, blocked, 2)
        out = column(blocks, steps[0]) if start is None else monoid.combine(start, column(blocks, steps[0]))
        for step in steps[1:]:
            has_reached = place <= step if reverse else place >= step
            out = [jnp.where(has_reached, *pair) for pair in zip(monoid.combine(out, column(blocks, step)), out)]
        return out

    start = None
    if size > block:
        totals = functools.reduce(monoid.combine, (column(blocks, step) for step in steps))
        running = _scan(monoid, totals, -3, reverse)
        start = [shifted(x, 1, reverse, value) for x, value in zip(running, identity)]
    results = in_own_call(finished, blocks, start)
    return [lax.collapse(y, 1, 3)[:, :size].reshape(shape) for y in results]
