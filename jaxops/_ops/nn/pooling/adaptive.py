"""Pooling to a given output size, over windows that tile the image."""

from __future__ import annotations

from typing import Any, Literal, overload

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxops._base import checks, numbers
from jaxops._base.checks import Ints, value_error
from jaxops._base.compiled import compiled
from jaxops._base.declare import has_traits
from jaxops._base.dtypes import widened
from jaxops._base.numbers import Real
from jaxops._base.sizes import is_static, require_at_least
from jaxops._base.traits import ReadsNoFloats
from jaxops._base.windows import FORMATS, Sizes, image_axes, per_axis
from jaxops._ops.nn.pooling import window_reductions
from jaxops._ops.nn.pooling.window_reductions import Span, Window
from jaxops._ops.shared.arguments import required_key

_MOST_SLICES = 16  # each compiles a term of its own


def _tiling(name: str, rank: int, x: Any, output_size: Any, data_format: str) -> tuple[Array, Sizes, Sizes]:
    """The image, its spatial axes, and their sizes in the output."""
    x, axes = checks.floating(name, "x", x, rank + 2), image_axes(name, data_format, rank)
    wanted = output_size
    if not isinstance(wanted, list | tuple):
        wanted = checks.integers(name, "output_size", wanted, symbolic=True)
        wanted = wanted * rank if len(wanted) == 1 else wanted
    if len(wanted) != rank:
        raise value_error(name, "output_size", f"be one integer, or one for each of {rank} axes", output_size)
    counts = tuple(
        x.shape[axis] if n is None else checks.integer(name, "output_size", n, symbolic=True)
        for axis, n in zip(axes, wanted)
    )
    for axis, n in zip(axes, counts):
        require_at_least(name, "output_size", "be at least 1", output_size, n, int(x.shape[axis] != 0))
    if 0 not in _pooled_shape(x, axes, counts):
        for axis in axes:
            require_at_least(name, "x", "not be an empty image", f"shape {x.shape}", x.shape[axis], 1)
    return x, axes, counts


def _pooled_shape(x: Array, axes: Sizes, counts: Sizes) -> Sizes:
    return tuple(dict(zip(axes, counts)).get(axis, size) for axis, size in enumerate(x.shape))


def _edges(index: Any, size: Any, count: Any) -> tuple[Any, Any]:
    """Where the window at `index` starts and ends."""
    return index * size // count, -(-(index + 1) * size // count)


def _span(axis: int, size: Any, count: Any) -> Span:
    with jax.enable_x64(True):  # the products pass 2**31 in a few seconds of audio
        starts, ends = _edges((np if is_static((size, count)) else jnp).arange(count, dtype=np.int64), size, count)
        return Span(axis, jnp.asarray(starts, np.int32), jnp.asarray(ends, np.int32), size // count + 2)


def adaptive_means(rank: int, x: Any, output_size: Any, data_format: str) -> Array:
    x, axes, counts = _tiling(f"adaptive_avg_pool{rank}d", rank, x, output_size, data_format)
    return _adaptive_avg_pool(x, axes=axes, counts=counts)


@compiled
def _adaptive_avg_pool(x: Array, *, axes: Sizes, counts: Sizes) -> Array:
    if 0 in x.shape:
        return x.reshape(_pooled_shape(x, axes, counts))
    out = widened(x)
    if all(count == 1 for count in counts):
        return out.mean(axes, keepdims=True).astype(x.dtype)
    for axis, count in zip(axes, counts):
        size = x.shape[axis]
        if size % count == 0:
            out = out.reshape(*out.shape[:axis], count, size // count, *out.shape[axis + 1 :]).mean(axis + 1)
        elif is_static((size, count)) and count <= _MOST_SLICES:
            windows = (lax.slice_in_dim(out, *_edges(n, size, count), axis=axis) for n in range(count))
            out = jnp.stack([window.mean(axis) for window in windows], axis)
        else:
            span = _span(axis, size, count)
            lengths = window_reductions.along((span.ends - span.starts).astype(out.dtype), axis, x.ndim)
            out = window_reductions.window_values(out, span, 0).sum(axis + 1) / lengths
    return out.astype(x.dtype)


def adaptive_avg_pool1d(x: ArrayLike, output_size: Ints) -> Array:
    """`adaptive_avg_pool2d` along the last axis of NCL sequences."""
    return adaptive_means(1, x, output_size, "NCL")


@has_traits(ReadsNoFloats())
def adaptive_avg_pool2d(x: ArrayLike, output_size: Ints, data_format: str = "NCHW") -> Array:
    """The means of windows that tile the image into `output_size`, overlapping where it does not divide.

    A size of `None` keeps the input's.

    >>> jaxops.nn.adaptive_avg_pool2d(jnp.arange(3.0).reshape(1, 1, 1, 3), (1, 2)).tolist()
    [[[[0.5, 1.5]]]]
    """
    return adaptive_means(2, x, output_size, data_format)


def adaptive_avg_pool3d(x: ArrayLike, output_size: Ints, data_format: str = "NCDHW") -> Array:
    """`adaptive_avg_pool2d` over volumes."""
    return adaptive_means(3, x, output_size, data_format)


def adaptive_maxima(rank: int, x: Any, output_size: Any, return_mask: bool, data_format: str) -> Any:
    name = f"adaptive_max_pool{rank}d"
    x, axes, counts = _tiling(name, rank, x, output_size, data_format)
    return _adaptive_max_pool(x, axes=axes, counts=counts, with_mask=checks.flag(name, "return_mask", return_mask))


@compiled
def _adaptive_max_pool(x: Array, *, axes: Sizes, counts: Sizes, with_mask: bool) -> Any:
    if 0 in x.shape:
        out = x.reshape(_pooled_shape(x, axes, counts))
        return (out, out.astype(np.int32)) if with_mask else out
    tiles = [(axis, x.shape[axis], count) for axis, count in zip(axes, counts)]
    if not with_mask and all(is_static((size, n)) and size % n == 0 for _, size, n in tiles):
        return window_reductions.maxima(x, [Window(axis, size // n, size // n, 0, n) for axis, size, n in tiles])
    out, mask = window_reductions.located_maxima(x, [_span(*tile) for tile in tiles])
    return (out, mask) if with_mask else out


@overload
def adaptive_max_pool1d(x: ArrayLike, output_size: Ints, return_mask: Literal[False] = ...) -> Array: ...
@overload
def adaptive_max_pool1d(x: ArrayLike, output_size: Ints, return_mask: Literal[True]) -> tuple[Array, Array]: ...
@overload
def adaptive_max_pool1d(x: ArrayLike, output_size: Ints, return_mask: bool = ...) -> Array | tuple[Array, Array]: ...
def adaptive_max_pool1d(x: ArrayLike, output_size: Ints, return_mask: bool = False) -> Array | tuple[Array, Array]:
    """`adaptive_max_pool2d` along the last axis of NCL sequences."""
    return adaptive_maxima(1, x, output_size, return_mask, "NCL")


@overload
def adaptive_max_pool2d(x: ArrayLike, output_size: Ints, return_mask: Literal[False] = ...) -> Array: ...
@overload
def adaptive_max_pool2d(x: ArrayLike, output_size: Ints, return_mask: Literal[True]) -> tuple[Array, Array]: ...
@overload
def adaptive_max_pool2d(x: ArrayLike, output_size: Ints, return_mask: bool = ...) -> Array | tuple[Array, Array]: ...
def adaptive_max_pool2d(x: ArrayLike, output_size: Ints, return_mask: bool = False) -> Array | tuple[Array, Array]:
    """The maxima of the windows of `adaptive_avg_pool2d`, on NCHW images, and optionally their positions.

    >>> jaxops.nn.adaptive_max_pool2d(jnp.arange(3.0).reshape(1, 1, 1, 3), (1, 2)).tolist()
    [[[[1.0, 2.0]]]]
    """
    return adaptive_maxima(2, x, output_size, return_mask, "NCHW")


@overload
def adaptive_max_pool3d(x: ArrayLike, output_size: Ints, return_mask: Literal[False] = ...) -> Array: ...
@overload
def adaptive_max_pool3d(x: ArrayLike, output_size: Ints, return_mask: Literal[True]) -> tuple[Array, Array]: ...
@overload
def adaptive_max_pool3d(x: ArrayLike, output_size: Ints, return_mask: bool = ...) -> Array | tuple[Array, Array]: ...
def adaptive_max_pool3d(x: ArrayLike, output_size: Ints, return_mask: bool = False) -> Array | tuple[Array, Array]:
    """`adaptive_max_pool2d` over NCDHW volumes."""
    return adaptive_maxima(3, x, output_size, return_mask, "NCDHW")


def _is_inside_unit(u: Any) -> Any:
    return (u > 0) & (u < 1)


def _fractional(rank: int, x: Any, output_size: Any, kernel_size: Any, random_u: Any, with_mask: bool, key: Any) -> Any:
    name = f"fractional_max_pool{rank}d"
    x, axes, counts = _tiling(name, rank, x, output_size, FORMATS[rank][0])
    kernel = per_axis(name, "kernel_size", 0 if kernel_size is None else kernel_size, rank, 0)
    if 0 in x.shape:
        return adaptive_maxima(rank, x, counts, with_mask, FORMATS[rank][0])
    for axis, count, k in zip(axes, counts, kernel):
        rule = f"leave room in {x.shape} for windows of {k or 1}"
        require_at_least(name, "output_size", rule, output_size, x.shape[axis], count + max(k - 1, 0))
    if random_u is None:
        random_u = jax.random.uniform(required_key(name, key), dtype=np.float32)
    elif numbers.is_traced(random_u := numbers.real(name, "random_u", random_u, "lie in (0, 1)", _is_inside_unit)):
        x = jnp.where(jnp.isnan(random_u), jnp.nan, x)
    spans = [_fractional_span(axis, x.shape[axis], n, k, random_u) for axis, n, k in zip(axes, counts, kernel)]
    out, mask = window_reductions.located_maxima(x, spans)
    return (out, mask) if checks.flag(name, "return_mask", with_mask) else out


def _fractional_span(axis: int, size: Any, count: Any, kernel: int, u: Any) -> Span:
    """In float32, as Paddle's rounding decides where a window starts."""
    xp: Any = np if is_static((size, count)) and isinstance(u, float) else jnp
    old, new, u = (xp.asarray(value, np.float32) for value in (size, count, u))
    step = (old - kernel) / xp.maximum(new - (kernel > 0), 1)
    if not kernel:
        base = xp.floor(old / new)
        u = u * xp.minimum((base + 2) / step - 1, (old + 1 - base) / step - (new - 1))
    edges = ((xp.arange(count + 1, dtype=np.float32) + u) * step).astype(np.int32)
    edges = jnp.asarray(edges - edges[0])
    return Span(axis, edges[:-1], edges[:-1] + kernel if kernel else edges[1:], kernel or size // count + 2)


@overload
def fractional_max_pool2d(
    x: ArrayLike, output_size: Ints, kernel_size: Ints | None = ..., random_u: Real | None = ...,
    return_mask: Literal[False] = ..., *, key: Array | None = ...,
) -> Array: ...  # fmt: skip
@overload
def fractional_max_pool2d(
    x: ArrayLike, output_size: Ints, kernel_size: Ints | None = ..., random_u: Real | None = ..., *,
    return_mask: Literal[True], key: Array | None = ...,
) -> tuple[Array, Array]: ...  # fmt: skip
@overload
def fractional_max_pool2d(
    x: ArrayLike, output_size: Ints, kernel_size: Ints | None = ..., random_u: Real | None = ...,
    return_mask: bool = ..., *, key: Array | None = ...,
) -> Array | tuple[Array, Array]: ...  # fmt: skip
def fractional_max_pool2d(
    x: ArrayLike,
    output_size: Ints,
    kernel_size: Ints | None = None,
    random_u: Real | None = None,
    return_mask: bool = False,
    *,
    key: Array | None = None,
) -> Array | tuple[Array, Array]:
    """The maxima of windows at uneven steps, which `random_u` in (0, 1) shifts. Without it, `key` draws one.

    The windows have `kernel_size`, or else each ends where the next starts.
    """
    return _fractional(2, x, output_size, kernel_size, random_u, return_mask, key)


@overload
def fractional_max_pool3d(
    x: ArrayLike, output_size: Ints, kernel_size: Ints | None = ..., random_u: Real | None = ...,
    return_mask: Literal[False] = ..., *, key: Array | None = ...,
) -> Array: ...  # fmt: skip
@overload
def fractional_max_pool3d(
    x: ArrayLike, output_size: Ints, kernel_size: Ints | None = ..., random_u: Real | None = ..., *,
    return_mask: Literal[True], key: Array | None = ...,
) -> tuple[Array, Array]: ...  # fmt: skip
@overload
def fractional_max_pool3d(
    x: ArrayLike, output_size: Ints, kernel_size: Ints | None = ..., random_u: Real | None = ...,
    return_mask: bool = ..., *, key: Array | None = ...,
) -> Array | tuple[Array, Array]: ...  # fmt: skip
def fractional_max_pool3d(
    x: ArrayLike,
    output_size: Ints,
    kernel_size: Ints | None = None,
    random_u: Real | None = None,
    return_mask: bool = False,
    *,
    key: Array | None = None,
) -> Array | tuple[Array, Array]:
    """`fractional_max_pool2d` over NCDHW volumes."""
    return _fractional(3, x, output_size, kernel_size, random_u, return_mask, key)
