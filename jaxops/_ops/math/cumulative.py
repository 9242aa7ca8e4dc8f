"""Running sums, products, extremes and differences. An `axis` of None flattens the array first."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike, DTypeLike

from jaxops._base import checks, dtypes
from jaxops._base.checks import value_error
from jaxops._base.compiled import compiled
from jaxops._base.declare import Added, Pir, has_traits, op
from jaxops._base.dtypes import widened
from jaxops._base.numbers import Real
from jaxops._base.precision import in_float32
from jaxops._base.traits import AlongAxis, FullPrecision, Ignores, IntegerBound, ReadsNoFloats
from jaxops._base.x64 import checked_int64
from jaxops._kernels import gathers, scans
from jaxops._ops.manipulation.joining import concat
from jaxops._ops.shared.declaring import TERMS, LowerX, power_bound
from jaxops._ops.shared.host import as_count, numpy_function
from jaxops._ops.shared.promotion import cast_dropping_imaginary, promoted, real_valued
from jaxops._ops.shared.tangents import with_tangent_of

_UNLESS_FLATTENED = AlongAxis(when=lambda attrs, _: not attrs["flatten"])


def _along(op: str, x: Any, axis: int | None) -> tuple[Any, int, tuple[int, ...]]:
    """The values to scan, their axis, and the result's shape."""
    if axis is None:
        return x.ravel(), 0, (x.size,)
    return x if x.ndim else x.ravel(), checks.axis(op, "axis", as_count(axis), max(x.ndim, 1)), x.shape


def _scanned(
    op: str,
    scan: Callable[..., Array],
    first: Any,
    x: Array,
    axis: int | None,
    exclusive: bool = False,
    reverse: bool = False,
) -> Array:
    """With `exclusive`, each result leaves out its own element, and the scan starts from `first`."""
    values, axis, shape = _along(op, x, axis)
    if exclusive:
        values = scans.shifted(values, axis, reverse, first)
    return (_running(values, scan=scan, axis=axis, reverse=reverse) if x.size != 0 else values).reshape(shape)


@compiled
def _running(x: Array, *, scan: Callable[..., Array], axis: int, reverse: bool) -> Array:
    return in_float32(scan)(x, axis, reverse)


def _converted(op: str, x: Any, dtype: Any) -> Array:
    x = checks.array(op, "x", x)
    return cast_dropping_imaginary(x, dtypes.from_argument(op, dtype, x.dtype))


def cumsum(x: ArrayLike, axis: int | None = None, dtype: DTypeLike | None = None) -> Array:
    """Running sums, after conversion to `dtype`, which for integers and booleans is int64 by default.

    With no `axis`, they run over the flattened `x`.

    >>> jaxops.cumsum(jnp.array([[1, 2], [3, 4]])).tolist()
    [1, 3, 6, 10]
    """
    op = "cumsum"
    x = checks.array(op, "x", x)
    dtype = np.int64 if dtype is None and x.dtype.kind in "biu" else dtype
    return checked_int64(op, x, dtype, lambda: _scanned(op, scans.cumsum, 0, _converted(op, x, dtype), axis))


def _cumsum_on_host(x: np.ndarray, axis: int, flatten: bool, exclusive: bool, reverse: bool, dtype: int) -> Any:
    values, axis, shape = _along("cumsum", x, None if flatten else axis)
    return None if exclusive or reverse or dtype != -1 else values.cumsum(axis, x.dtype).reshape(shape)


@op(
    "cumsum",
    pir=Pir(operands="x axis"),
    history=[Added("flatten")],
    traits=[
        _UNLESS_FLATTENED,
        numpy_function(_cumsum_on_host, "iufO"),
        IntegerBound(lambda x, **_: x * TERMS),
        FullPrecision(),
        Ignores(0, keeps_axis=True, is_ordered=True),
    ],
)
def _cumsum_op(
    x: Array, axis: int = -1, flatten: bool = False, exclusive: bool = False, reverse: bool = False, dtype: int = -1
) -> Array:
    op, along = "cumsum", None if flatten else axis
    wanted = dtypes.host_dtype_of(op, dtype, x.dtype)
    return checked_int64(
        op, x, wanted, lambda: _scanned(op, scans.cumsum, 0, _converted(op, x, wanted), along, exclusive, reverse)
    )


def cumprod(x: ArrayLike, dim: int | None = None, *, dtype: DTypeLike | None = None) -> Array:
    """Running products, after conversion to `dtype`."""
    op = "cumprod"
    x = checks.array(op, "x", x)

    def products() -> Array:
        return _scanned(op, scans.cumprod, 1, checks.numeric(op, "x", _converted(op, x, dtype)), dim)

    return checked_int64(op, x, dtype, products)


@op(
    "cumprod",
    history=[Added("exclusive", "reverse")],
    traits=[AlongAxis("dim"), IntegerBound(lambda x, **_: power_bound(x, 8)), FullPrecision()],
)
def _cumprod_op(x: Array, dim: int, exclusive: bool = False, reverse: bool = False) -> Array:
    return _scanned("cumprod", scans.cumprod, 1, x, dim, exclusive, reverse)


def logcumsumexp(x: ArrayLike, axis: int | None = None, dtype: DTypeLike | None = None) -> Array:
    """`log(cumsum(exp(x)))`, without overflow."""
    op = "logcumsumexp"
    return _scanned(op, scans.cumlogsumexp, None, real_valued(op, _converted(op, x, dtype)), axis)


@op("logcumsumexp", traits=[_UNLESS_FLATTENED, FullPrecision()])
def _logcumsumexp_op(
    x: Array, axis: int = -1, flatten: bool = False, exclusive: bool = False, reverse: bool = False
) -> Array:
    x = real_valued("logcumsumexp", x)
    return _scanned(
        "logcumsumexp", scans.cumlogsumexp, jnp.finfo(x.dtype).min, x, None if flatten else axis, exclusive, reverse
    )


def _records(op: str, scan: Callable[..., Array], x: Any, axis: int | None, dtype: Any) -> tuple[Array, Array]:
    index_type = dtypes.from_argument(op, dtype)
    checks.choice(op, "dtype", index_type.name, ("int32", "int64"))
    values, axis, shape = _along(op, checks.numeric(op, "x", x), axis)
    if values.size == 0:
        return values.reshape(shape), jnp.zeros(shape, index_type)
    values, positions = _running_records(values, scan=scan, axis=axis)
    return values.reshape(shape), positions.astype(index_type).reshape(shape)


@compiled
@in_float32
def _running_records(x: Array, *, scan: Callable[..., Array], axis: int) -> tuple[Array, Array]:
    records = scan(lax.stop_gradient(x), axis)
    places = jnp.where((x == records) | jnp.isnan(x), lax.broadcasted_iota(np.int32, x.shape, axis), 0)
    places = scans.cummax(places, axis)
    return with_tangent_of(gathers.taken_along(x, places, axis), records, 1), places


def cummax(x: ArrayLike, axis: int | None = None, dtype: DTypeLike = "int64") -> tuple[Array, Array]:
    """Running maxima, and where each was last met, as indices of `dtype`."""
    return _records("cummax", scans.cummax, x, axis, dtype)


def cummin(x: ArrayLike, axis: int | None = None, dtype: DTypeLike = "int64") -> tuple[Array, Array]:
    """Running minima, and where each was last met, as indices of `dtype`."""
    return _records("cummin", scans.cummin, x, axis, dtype)


@op("cummax", outputs="out indices", traits=[AlongAxis()])
def _cummax_op(x: LowerX, axis: int = -1, dtype: int = 3) -> tuple[Array, Array]:
    return cummax(x, axis, dtypes.dtype_of("cummax", dtype))


@op("cummin", outputs="out indices", traits=[AlongAxis()])
def _cummin_op(x: LowerX, axis: int = -1, dtype: int = 3) -> tuple[Array, Array]:
    return cummin(x, axis, dtypes.dtype_of("cummin", dtype))


@has_traits(ReadsNoFloats())
def diff(
    x: ArrayLike, n: int = 1, axis: int = -1, prepend: ArrayLike | None = None, append: ArrayLike | None = None
) -> Array:
    """Differences of neighbours along `axis`, taken `n` times, after joining `prepend` and `append` to `x`."""
    op = "diff"
    parts = checks.arrays(op, "prepend, x and append", [part for part in (prepend, x, append) if part is not None])
    axis = checks.axis(op, "axis", axis, parts[0].ndim)
    return jnp.diff(concat(parts, axis), checks.at_least(op, "n", as_count(n), 1), axis)


def _integral(op: str, total: Callable[..., Array], y: Any, x: Any, dx: Any, axis: int) -> Array:
    """The `total` of the trapezia along `axis`."""
    y = checks.floating(op, "y", y)
    axis = checks.axis(op, "axis", axis, y.ndim)
    before, wide = (slice(None),) * axis, widened(y)
    heights = (wide[*before, 1:] + wide[*before, :-1]) / 2
    if x is None:
        return total(heights * checks.scalar(op, "dx", 1 if dx is None else dx, wide.dtype), axis).astype(y.dtype)
    if dx is not None:
        raise value_error(op, "dx", "not be given together with `x`", checks.describe(dx))
    x = checks.floating(op, "x", x)
    x = x.reshape(x.shape + (1,) * (y.ndim - 1 - axis)) if x.ndim == 1 else x
    if x.ndim < y.ndim - axis:
        raise value_error(op, "x", f"be a vector, or have axis {axis} of y, {y.shape}", f"shape {x.shape}")
    areas = jnp.multiply(*promoted(op, jnp.diff(widened(x), axis=axis - y.ndim), heights))
    return total(areas, axis - y.ndim + areas.ndim).astype(jnp.result_type(x, y))


@has_traits(FullPrecision())
def trapezoid(y: ArrayLike, x: ArrayLike | None = None, dx: Real | None = None, axis: int = -1) -> Array:
    """The integral by the trapezoidal rule, of samples at the points `x` or `dx` apart."""
    return _integral("trapezoid", jnp.sum, y, x, dx, axis)


@has_traits(FullPrecision())
def cumulative_trapezoid(y: ArrayLike, x: ArrayLike | None = None, dx: Real | None = None, axis: int = -1) -> Array:
    """`trapezoid` up to each sample after the first."""
    return _integral("cumulative_trapezoid", scans.cumsum, y, x, dx, axis)
