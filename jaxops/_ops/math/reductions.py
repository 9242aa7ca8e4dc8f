"""Reductions. An `axis` of None, or an empty list, means all axes."""

from __future__ import annotations

import builtins
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike, DTypeLike

from jaxops._base import checks, dtypes, numbers
from jaxops._base.checks import Ints, value_error
from jaxops._base.declare import In, Pir, has_traits, op
from jaxops._base.numbers import Real
from jaxops._base.precision import in_float32
from jaxops._base.sizes import is_static, require_equal
from jaxops._base.traits import AlongAxis, FullPrecision, Ignores, IntegerBound
from jaxops._base.x64 import checked_int64
from jaxops._kernels import scans
from jaxops._kernels.workarounds import extreme_of
from jaxops._ops.creation.conversion import converted
from jaxops._ops.shared.declaring import TERMS, LowerX, power_bound
from jaxops._ops.shared.host import names_no_axis, numpy_function, on_sizes
from jaxops._ops.shared.promotion import cast_dropping_imaginary, inexact, is_inexact

Axes = tuple[int, ...] | None


def chosen_axes(op: str, name: str, axis: Any, rank: int) -> Axes:
    """The axes as NumPy takes them. A 0-d array counts as having one."""
    chosen = checks.axes(op, name, () if axis is None else axis, builtins.max(rank, 1))
    return chosen if chosen and rank else None


def run_reduction(op: str, reduction: Callable[..., Any], x: Any, axis: Any, keepdim: bool, dtype: Any = None) -> Array:
    """Check a public function's arguments, and call `reduction(x, axes, keepdims)`."""
    x = checks.array(op, "x", x)
    axes, keep = chosen_axes(op, "axis", axis, x.ndim), checks.flag(op, "keepdim", keepdim)
    return _reduced(op, reduction, x, axes, keep, dtype)


def _reduced(op: str, reduction: Callable[..., Any], x: Array, axes: Axes, keep: bool, dtype: Any) -> Array:
    """After conversion to `dtype`, unless that is None."""

    def reduce() -> Array:
        if dtype is None:
            return in_float32(reduction)(x, axes, keep)
        terms = cast_dropping_imaginary(x, dtypes.from_argument(op, dtype))
        return in_float32(reduction)(terms, axes, keep).astype(terms.dtype)

    widens = dtype is None and reduction is _sum and x.dtype == np.int32
    return checked_int64(op, x, np.int64 if widens else dtype, reduce)


def reduce_op(
    name: str, reduction: Callable[..., Any], pir: Pir, numpy_impl: Any = None, *traits: Any, takes: str = "float32"
) -> None:
    """Declare an op with the attributes that Paddle's older reductions share."""

    def axes_of(x: Any, dim: Any, reduce_all: bool) -> Axes:
        return chosen_axes(name, "dim", () if reduce_all else dim, x.ndim)

    def adapter(
        x: Array, dim: Sequence[int] = (0,), keep_dim: bool = False, reduce_all: bool = False, out_dtype: int = -1
    ) -> Array:
        dtype = None if out_dtype == -1 else dtypes.host_dtype_of(name, out_dtype)
        return _reduced(name, reduction, x, axes_of(x, dim, reduce_all), keep_dim, dtype)

    def on_host(x: np.ndarray, dim: Any, keep_dim: bool, reduce_all: bool, out_dtype: int) -> Any:
        axes = axes_of(x, dim, reduce_all)
        if out_dtype == -1 or (x.dtype == object and out_dtype in (2, 3)):
            return numpy_impl(x, axes, keep_dim)
        dtype = dtypes.DTYPES[out_dtype]
        return numpy_impl(x.astype(dtype), axes, keep_dim).astype(dtype) if np.can_cast(x.dtype, dtype) else None

    along = AlongAxis("dim", lambda attrs, _: bool(attrs["dim"]) and not attrs["reduce_all"])
    renamed = {"axis": "dim", "dims": "dim", "keepdim": "keep_dim", "dtype": "out_dtype"}
    op(
        name,
        slots={"x": In(dtype=takes)},
        pir=pir._replace(renamed=renamed),
        traits=[along, *([numpy_function(on_host)] if numpy_impl else []), *traits],
    )(adapter)


def _host(function: Any) -> Callable[..., Any]:
    return lambda x, axes, keep: function(x, axes, keepdims=keep)


def _sum(x: Array, axes: Axes, keep: bool) -> Array:
    dtype = None if is_inexact(x) else int if x.dtype in (bool, np.int32) else x.dtype
    return jnp.sum(x, axes, dtype, keepdims=keep)


def _sum_on_host(x: np.ndarray, axes: Axes, keep: bool) -> Any:
    wide = np.int64 if x.dtype in (bool, np.int32) else np.float64 if x.dtype.kind == "f" else x.dtype
    out = x.sum(axes, wide, keepdims=keep)
    return out.astype(x.dtype) if x.dtype.kind == "f" else out


def sum(x: ArrayLike, axis: Ints | None = None, dtype: DTypeLike | None = None, keepdim: bool = False) -> Array:
    """The sum, after conversion to `dtype`. Booleans and int32 add up in int64, and other dtypes in their own.

    Args:
        x: An array of any shape.
        axis: One axis or several. None means all of them.
        dtype: The dtype to convert `x` to first.
        keepdim: Keep each reduced axis, with size 1.

    Returns:
        The shape of `x` without the reduced axes, or with 1 in their place under `keepdim`.

    >>> jaxops.sum(jnp.array([[1, 2], [3, 4]]), axis=1, keepdim=True).tolist()
    [[3], [7]]
    """
    if dtype is None and (out := _of_sizes("sum", _sum_on_host, x, axis, keepdim)) is not None:
        return out
    return run_reduction("sum", _sum, x, axis, keepdim, dtype)


def _of_sizes(op: str, numpy_impl: Callable[..., Any], x: Any, axis: Any, keepdim: bool) -> Any:
    return on_sizes(lambda sizes: numpy_impl(sizes, chosen_axes(op, "axis", axis, sizes.ndim), keepdim), x)


def _count(x: Array, axes: Axes) -> Any:
    return math.prod(x.shape if axes is None else (x.shape[axis] for axis in axes))


def _mean(x: Array, axes: Axes, keep: bool) -> Array:
    if is_inexact(x):
        return jnp.mean(x, axes, keepdims=keep)
    if x.dtype == bool:
        return jnp.any(x, axes, keepdims=keep)
    if _count(x, axes) == 0:
        return converted(jnp.mean(x, axes, np.float32, keepdims=keep), x.dtype)
    with jax.enable_x64(True):  # the mean fits where the sum does not
        total = jnp.sum(x, axes, np.int64, keepdims=keep)
        return lax.div(total, jnp.asarray(_count(x, axes), np.int64)).astype(x.dtype)


def mean(x: ArrayLike, axis: Ints | None = None, keepdim: bool = False, *, dtype: DTypeLike | None = None) -> Array:
    """The mean, after conversion to `dtype`. That of integers is an integer, rounded toward zero.

    Args:
        x: An array of any shape.
        axis: One axis or several. None means all of them.
        keepdim: Keep each reduced axis, with size 1.
        dtype: The dtype to convert `x` to first.

    Returns:
        The shape of `x` without the reduced axes, or with 1 in their place under `keepdim`.

    >>> jaxops.mean(jnp.array([1, 2])).item()
    1
    """
    return run_reduction("mean", _mean, x, axis, keepdim, dtype)


@op("mean", pir=Pir("mean_all"), traits=[FullPrecision(), Ignores(0, averages=True)])
def _mean_all_op(x: Array) -> Array:
    return mean(x)


def _prod(x: Array, axes: Axes, keep: bool) -> Array:
    if not is_inexact(x) or not is_static(x.shape) or x.size == 0:
        return jnp.prod(x, axes, keepdims=keep).astype(x.dtype)
    out = _product_over(tuple(range(x.ndim)) if axes is None else axes, x)
    return out if keep else out.squeeze(axes)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _product_over(axes: tuple[int, ...], x: Array) -> Array:
    return jnp.prod(x, axes, keepdims=True)


@_product_over.defjvp
def _product_over_jvp(axes: tuple[int, ...], primals: Any, tangents: Any) -> tuple[Array, Array]:
    """Each factor's derivative is the product of those before it and those after it, axis by axis."""
    (x,), (change,) = primals, tangents
    for axis in axes:
        before, after = (scans.cumprod(scans.shifted(x, axis, way, 1), axis, way) for way in (False, True))
        x, change = _product_over((axis,), x), (change * (before * after)).sum(axis, keepdims=True)
    return x, change


def _prod_on_host(x: np.ndarray, axes: Axes, keep: bool) -> Any:
    return x.prod(axes, x.dtype, keepdims=keep)


def prod(x: ArrayLike, axis: Ints | None = None, keepdim: bool = False, dtype: DTypeLike | None = None) -> Array:
    """The product, after conversion to `dtype`. Integers keep their width."""
    if names_no_axis(axis):
        return run_reduction("prod", lambda x, axes, keep: x, x, axis, keepdim, dtype)
    if dtype is None and (out := _of_sizes("prod", _prod_on_host, x, axis, keepdim)) is not None:
        return out
    return run_reduction("prod", _prod, x, axis, keepdim, dtype)


def _extreme(op: str, function: Callable[..., Array]) -> Callable[..., Array]:
    def reduction(x: Array, axes: Axes, keep: bool) -> Array:
        if _count(x, axes) == 0:
            raise value_error(op, "x", "have elements along the axes reduced", f"shape {x.shape}")
        if jnp.issubdtype(x.dtype, jnp.floating):
            return extreme_of(function, axes, keep, x)
        return function(x, axes, keepdims=keep)

    return reduction


def max(x: ArrayLike, axis: Ints | None = None, keepdim: bool = False) -> Array:
    """The largest element, or NaN if there is one. Equal ones share the gradient.

    `axis` and `keepdim` are as in `sum`.

    >>> jaxops.max(jnp.array([[1, 5], [4, 2]]), axis=0).tolist()
    [4, 5]
    """
    return run_reduction("max", _extreme("max", jnp.max), x, axis, keepdim)


def min(x: ArrayLike, axis: Ints | None = None, keepdim: bool = False) -> Array:
    """The smallest element, or NaN if there is one. Equal ones share the gradient.

    `axis` and `keepdim` are as in `sum`.

    >>> jaxops.min(jnp.array([[1, 5], [4, 2]]), axis=0).tolist()
    [1, 2]
    """
    return run_reduction("min", _extreme("min", jnp.min), x, axis, keepdim)


def _truths(x: Any) -> Any:
    """On symbolic sizes != answers True by accident, where the inequalities raise."""
    return np.asarray((x > 0) | (x < 0)) if x.dtype == object else x != 0


def _all(x: Array, axes: Axes, keep: bool) -> Array:
    return _truths(x).all(axes, keepdims=keep)


def _any(x: Array, axes: Axes, keep: bool) -> Array:
    return _truths(x).any(axes, keepdims=keep)


def all(x: ArrayLike, axis: Ints | None = None, keepdim: bool = False) -> Array:
    """Whether every element is nonzero."""
    return run_reduction("all", _all, x, axis, keepdim)


def any(x: ArrayLike, axis: Ints | None = None, keepdim: bool = False) -> Array:
    """Whether some element is nonzero."""
    return run_reduction("any", _any, x, axis, keepdim)


reduce_op(
    "reduce_sum",
    _sum,
    Pir("sum", "x dim"),
    _sum_on_host,
    IntegerBound(lambda x, **_: x * TERMS),
    FullPrecision(),
    Ignores(0),
)
reduce_op(
    "reduce_prod",
    _prod,
    Pir("prod", "x dim"),
    _prod_on_host,
    IntegerBound(lambda x, **_: power_bound(x, 8)),
    FullPrecision(),
    Ignores(1),
)
reduce_op("reduce_mean", _mean, Pir("mean", "x dim"), None, FullPrecision(), Ignores(0, averages=True))
reduce_op("reduce_max", _extreme("reduce_max", jnp.max), Pir("max", "x dim"), _host(np.max), Ignores(-math.inf))
reduce_op("reduce_min", _extreme("reduce_min", jnp.min), Pir("min", "x dim"), _host(np.min), Ignores(math.inf))
reduce_op("reduce_amax", _extreme("reduce_amax", jnp.max), Pir("amax"), _host(np.max), Ignores(-math.inf))
reduce_op("reduce_amin", _extreme("reduce_amin", jnp.min), Pir("amin"), _host(np.min), Ignores(math.inf))
reduce_op("reduce_all", _all, Pir("all"), _all, Ignores(1), takes="bool")
reduce_op("reduce_any", _any, Pir("any"), _any, Ignores(0), takes="bool")


def logsumexp(x: ArrayLike, axis: Ints | None = None, keepdim: bool = False) -> Array:
    """`log(sum(exp(x)))`, without overflow."""
    op = "logsumexp"
    return run_reduction(
        op, lambda x, axes, keep: jax.nn.logsumexp(x, axes, keepdims=keep), inexact(op, x), axis, keepdim
    )


@op(
    "logsumexp",
    traits=[
        AlongAxis(when=lambda attrs, _: bool(attrs["axis"]) and not attrs["reduce_all"]),
        FullPrecision(),
        Ignores(-math.inf),
    ],
)
def _logsumexp_op(x: Array, axis: Sequence[int] = (), keepdim: bool = False, reduce_all: bool = False) -> Array:
    return logsumexp(x, () if reduce_all else axis, keepdim)


def _variance(op: str, x: Any, axis: Any, keepdim: bool, correction: Real, root: bool = False) -> Array:
    def variance(x: Array, axes: Axes, keep: bool) -> Array:
        squares = _sum(jnp.square(x - _mean(x, axes, True)), axes, keep)
        count = jnp.asarray(_count(x, axes), x.dtype)
        result = squares / jnp.where(count == 0, 0, jnp.maximum(count - correction, 0))
        return jnp.sqrt(result) if root else result

    return run_reduction(op, variance, checks.floating(op, "x", x), axis, keepdim)


def var(
    x: ArrayLike,
    axis: Ints | None = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: Real = 1,
) -> Array:
    """The variance, divided by the count less `correction`. `unbiased=False` means a correction of 0.

    Args:
        x: A floating array of any shape.
        axis: One axis or several. None means all of them.
        unbiased: False divides by the count, and True by one less.
        keepdim: Keep each reduced axis, with size 1.
        correction: What to subtract from the count. Give this or `unbiased`.

    Returns:
        The shape of `x` without the reduced axes, or with 1 in their place under `keepdim`.

    >>> jaxops.var(jnp.array([1.0, 3.0])).item()
    2.0
    """
    correction = numbers.real("var", "correction", correction)
    if unbiased is not None and not numbers.is_surely(correction, 1):
        raise value_error("var", "correction", "not be given together with `unbiased`", checks.describe(correction))
    return _variance(
        "var", x, axis, keepdim, correction if unbiased is None else checks.flag("var", "unbiased", unbiased)
    )


def std(x: ArrayLike, axis: Ints | None = None, unbiased: bool = True, keepdim: bool = False) -> Array:
    """The square root of `var`."""
    return _variance("std", x, axis, keepdim, checks.flag("std", "unbiased", unbiased), root=True)


def nansum(x: ArrayLike, axis: Ints | None = None, dtype: DTypeLike | None = None, keepdim: bool = False) -> Array:
    """`sum`, with NaN taken as 0."""
    x = checks.array("nansum", "x", x)
    return run_reduction("nansum", _sum, jnp.where(jnp.isnan(x), jnp.zeros_like(x), x), axis, keepdim, dtype)


# Only Paddle's GPU builds export these three. `unbiased` is already part of `correction`.
@op("var", outputs="out", ignored={"unbiased"}, traits=[FullPrecision()])
def _var_op(x: LowerX, axis: Sequence[int] = (), keepdim: bool = False, correction: float = 1.0) -> Array:
    return var(x, axis, None, keepdim, correction=correction)


@op("std", outputs="out", ignored={"unbiased"}, traits=[FullPrecision()])
def _std_op(x: LowerX, axis: Sequence[int] = (), keepdim: bool = False, correction: float = 1.0) -> Array:
    return _variance("std", x, axis, keepdim, correction, root=True)


@op(
    "nansum",
    outputs="out",
    pir=Pir(operands="x axis"),
    traits=[IntegerBound(lambda x, **_: x * TERMS), FullPrecision()],
)
def _nansum_op(x: LowerX, axis: Sequence[int] = (), dtype: int = -1, keepdim: bool = False) -> Array:
    return nansum(x, axis, None if dtype == -1 else dtypes.host_dtype_of("nansum", dtype), keepdim)


@has_traits(FullPrecision())
def nanmean(x: ArrayLike, axis: Ints | None = None, keepdim: bool = False) -> Array:
    """The mean of the elements that are not NaN."""
    op = "nanmean"
    return run_reduction(op, lambda x, axes, keep: jnp.nanmean(x, axes, keepdims=keep), inexact(op, x), axis, keepdim)


def count_nonzero(x: ArrayLike, axis: Ints | None = None, keepdim: bool = False) -> Array:
    """How many elements are not 0."""
    return run_reduction("count_nonzero", _sum, checks.array("count_nonzero", "x", x) != 0, axis, keepdim)


@op(
    "reduce_as",
    outputs="out",
    slots={"x": In("x"), "target": In("target")},
    traits=[IntegerBound(lambda x, **_: x * TERMS), FullPrecision()],
)
def reduce_as(x: ArrayLike, target: ArrayLike) -> Array:
    """Sum `x` down to the shape of `target`, which broadcasts to that of `x`."""
    op = "reduce_as"
    x, shape = checks.array(op, "x", x), checks.array(op, "target", target).shape
    rule, spare = f"broadcast to the shape of x, {x.shape}", x.ndim - len(shape)
    if spare < 0:
        raise value_error(op, "target", rule, f"shape {shape}")
    for size, wanted in zip(x.shape[spare:], shape):
        require_equal(op, "target", rule, f"shape {shape}", size if wanted == 1 else wanted, size)
    axes = tuple(n for n, size in enumerate((1,) * spare + shape) if size == 1)
    return _reduced(op, _sum, x, axes, True, None).reshape(shape)
