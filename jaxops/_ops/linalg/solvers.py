"""Inverses, linear systems and functions of matrices. A singular matrix gives infinities or NaN, and no error."""

from __future__ import annotations

import functools
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.core import max_dim
from jax.typing import ArrayLike

from jaxops._base import checks, numbers
from jaxops._base.checks import value_error
from jaxops._base.declare import NO_EFFECT, In, Pir, has_traits, op
from jaxops._base.dtypes import widened
from jaxops._base.numbers import Real
from jaxops._base.precision import in_float32
from jaxops._base.sizes import broadcast_shapes, is_less, is_static, require_equal, require_shape
from jaxops._base.traits import ReadsNoFloats
from jaxops._kernels import small_inverses
from jaxops._ops.creation.conversion import array_or_data
from jaxops._ops.linalg.decompositions import hermitian_of, lu_unpack, matrices
from jaxops._ops.linalg.derivatives import adjoint, product
from jaxops._ops.linalg.norms import matrix_norm
from jaxops._ops.shared.promotion import inexact


def _system(op: str, a: Any, b: Any, names: tuple[str, str] = ("x", "y"), square: bool = True) -> list[Array]:
    """The matrices and right-hand sides, in one dtype and with the same batch axes."""
    a, b = matrices(op, a, names[0], square), matrices(op, b, names[1])
    got = f"shapes {a.shape} and {b.shape}"
    require_equal(op, " and ".join(names), "have as many rows", got, a.shape[-2], b.shape[-2])
    batch = broadcast_shapes(op, "the batch axes", a.shape[:-2], b.shape[:-2])
    return [jnp.broadcast_to(x, batch + x.shape[-2:]).astype(jnp.promote_types(a.dtype, b.dtype)) for x in (a, b)]


@has_traits(ReadsNoFloats())
@op("inverse", outputs="Output", slots={"x": In("Input")})
def inverse(x: ArrayLike) -> Array:
    """The inverse of each matrix.

    >>> jaxops.inverse(jnp.array([[2.0, 1.0], [1.0, 1.0]])).tolist()
    [[1.0, -1.0], [-1.0, 2.0]]
    """
    x = matrices("inverse", x, square=True)
    is_small = x.ndim > 2 and is_static(x.shape) and 0 < x.shape[-1] <= small_inverses.LARGEST and x.dtype.kind == "f"
    return small_inverses.small_inverses(x) if is_small else jnp.linalg.inv(x)


def solve(x: ArrayLike, y: ArrayLike, left: bool = True) -> Array:
    """The solution of `x @ out == y`, or of `out @ x == y` if not `left`.

    `y` holds vectors if it is 1-D, or has the shape of `x` without the last axis.
    """
    op = "solve"
    x, y = matrices(op, x), checks.array(op, "y", y)
    if not checks.flag(op, "left", left):
        return solve(x.mT, matrices(op, y, "y").mT).mT
    if y.ndim == 1 or y.shape == x.shape[:-1]:
        return jnp.linalg.solve(*_system(op, x, y[..., None]))[..., 0]
    return jnp.linalg.solve(*_system(op, x, y))


@op("solve")
def _solve_op(x: Array, y: Array) -> Array:
    return solve(x, y)


@op("triangular_solve")
def triangular_solve(
    x: ArrayLike, y: ArrayLike, upper: bool = True, transpose: bool = False, unitriangular: bool = False
) -> Array:
    """The solution of `x @ out == y`, reading one triangle of `x`, which is by default the upper one."""
    op = "triangular_solve"
    return lax.linalg.triangular_solve(
        *_system(op, x, y),
        left_side=True,
        lower=not checks.flag(op, "upper", upper),
        transpose_a=checks.flag(op, "transpose", transpose),
        unit_diagonal=checks.flag(op, "unitriangular", unitriangular),
    )


@op("cholesky_solve")
def cholesky_solve(x: ArrayLike, y: ArrayLike, upper: bool = False) -> Array:
    """The solution of `A @ out == x`, where `y` is the Cholesky factor of `A`."""
    op = "cholesky_solve"
    factor, x = _system(op, y, x, ("y", "x"))
    lower = adjoint(factor) if checks.flag(op, "upper", upper) else factor
    return triangular_solve(adjoint(lower), triangular_solve(lower, x, upper=False))


def cholesky_inverse(x: ArrayLike, upper: bool = False) -> Array:
    """The inverse of the matrix whose Cholesky factor is `x`."""
    op = "cholesky_inverse"
    x = matrices(op, x, square=True)
    return inverse(product(x.mT, x) if checks.flag(op, "upper", upper) else product(x, x.mT))


@op("lu_solve", outputs="out", slots={"b": In("b"), "lu": In("lu"), "pivots": In("pivots", dtype="int32")})
def lu_solve(
    b: ArrayLike,
    lu: ArrayLike,
    pivots: ArrayLike,
    trans: Literal["N", "T", "C"] = "N",
) -> Array:
    """The solution of `A @ out == b` from the results of `lu(A)`. Any `trans` but "N" transposes `A`."""
    op = "lu_solve"
    lu, b = _system(op, lu, b, ("lu", "b"))
    pivots = checks.array(op, "pivots", pivots)
    p, lower, upper = lu_unpack(
        lu, jnp.broadcast_to(pivots, broadcast_shapes(op, "pivots", pivots.shape, lu.shape[:-1]))
    )
    if checks.choice(op, "trans", trans, ("N", "T", "C")) == "N":
        return triangular_solve(upper, triangular_solve(lower, product(p.mT, b), upper=False))
    return product(p, triangular_solve(lower.mT, triangular_solve(upper.mT, b, upper=False)))


def pinv(x: ArrayLike, rcond: Real = 1e-15, hermitian: bool = False) -> Array:
    """The pseudo-inverse. Singular values up to `rcond` times the largest count as 0.

    So do those that are only float32's rounding, in a matrix that is rank-deficient at that precision.
    """
    op = "pinv"
    x, rcond = matrices(op, x), numbers.real(op, "rcond", rcond)
    if checks.flag(op, "hermitian", hermitian):
        x = hermitian_of(op, x, upper=False)
    return _pseudo_inverse(hermitian, x, _above_rounding(x, rcond))


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _pseudo_inverse(hermitian: bool, x: Array, rcond: Any) -> Array:
    return jnp.linalg.pinv(x, rcond, hermitian)


@_pseudo_inverse.defjvp
def _pseudo_inverse_jvp(hermitian: bool, primals: Any, tangents: Any) -> tuple[Array, Array]:
    """Golub and Pereyra's formula. JAX's own rule leaks a traced `rcond`."""
    x, dx, p = primals[0], tangents[0], _pseudo_inverse(hermitian, *primals)
    chain = functools.partial(jnp.einsum, "...ab,...bc,...cd->...ad", precision="highest")
    left, right = chain(p, adjoint(p), adjoint(dx)), chain(adjoint(dx), adjoint(p), p)
    return p, left - chain(left, x, p) + right - chain(p, x, right) - chain(p, dx, p)


def _above_rounding(x: Array, rcond: float) -> Any:
    """`rcond` for each matrix. One that is meant for float64 would have float32's rounding inverted.

    The rank is judged with each row and column scaled to 1, so a matrix that is only badly scaled keeps its `rcond`.
    """
    eps = float(jnp.finfo(x.dtype).eps)
    is_too_fine = (rcond > 0) & (rcond < eps)
    if x.real.dtype == np.float64 or numbers.is_surely(is_too_fine, False) or 0 in x.shape:
        return rcond
    scaled, rounding = lax.stop_gradient(x), eps * jnp.asarray(max_dim(*x.shape[-2:]), np.float32)
    for axis in (-1, -2):
        largest = abs(scaled).max(axis, keepdims=True)
        scaled /= jnp.where(largest == 0, 1, largest)
    values = jnp.linalg.svdvals(scaled)
    return jnp.where(is_too_fine & (values[..., -1] <= rounding * values[..., 0]), rounding, rcond)


def lstsq(
    x: ArrayLike, y: ArrayLike, rcond: Real | None = None, driver: str | None = None
) -> tuple[Array, Array, Array, Array]:
    """The least-squares solution of `x @ out == y`, the squared residuals, and the rank and singular values of `x`.

    `driver` only decides which are empty. "gelsy", the default, leaves out the residuals and singular values, "gels"
    the rank and singular values, and "gelsd" and "gelss" nothing. Only a tall `x` has residuals.
    """
    op = "lstsq"
    driver = checks.choice(op, "driver", driver, (None, "gels", "gelsy", "gelsd", "gelss")) or "gelsy"
    x, y = _system(op, x, y, square=False)
    dtype = x.real.dtype
    default = (1e-7 if dtype == np.float32 else 1e-15) * max(x.shape[-2:])
    cutoff = default if rcond is None else numbers.real(op, "rcond", rcond)
    cutoff = numbers.choose(cutoff < 0, float(jnp.finfo(dtype).eps), cutoff)
    cutoff = jnp.broadcast_to(_above_rounding(x, cutoff), x.shape[:-2])
    solution, values = product(_pseudo_inverse(False, x, 0.0 if driver == "gels" else cutoff), y), jnp.linalg.svdvals(x)
    rank, empty = (values > cutoff[..., None] * values[..., :1]).sum(-1, np.int32), jnp.zeros(0, dtype)
    has_residuals = driver != "gelsy" and is_less(op, "x", x.shape[-1], x.shape[-2])
    return (
        solution,
        jnp.square(jnp.abs(product(x, solution) - y)).sum(-2) if has_residuals else empty,
        empty.astype(int) if driver == "gels" else rank,
        values if driver in ("gelsd", "gelss") else empty,
    )


@op("lstsq", outputs="Solution Residuals Rank SingularValues", pir=Pir(operands="x y rcond"), history=[NO_EFFECT])
def _lstsq_op(x: Array, y: Array, rcond: float = 0.0, driver: str = "gels") -> tuple[Array, Array, Array, Array]:
    return lstsq(x, y, rcond, driver)


@op("matrix_power")
def matrix_power(x: ArrayLike, n: int) -> Array:
    """Each matrix multiplied by itself `n` times, or its inverse `-n` times."""
    x, n = matrices("matrix_power", x, square=True), checks.integer("matrix_power", "n", n)
    with jax.default_matmul_precision("highest"):
        return jnp.linalg.matrix_power(x, n)


def matrix_exp(x: ArrayLike) -> Array:
    """The exponential of each matrix."""
    from jax.scipy.linalg import expm  # slow to import

    x = array_or_data("matrix_exp", "x", x)
    matrix = matrices("matrix_exp", x if x.ndim else x.reshape(1, 1), square=True)
    if matrix.size == 0 or matrix.shape[-1] == 1:
        return jnp.exp(matrix).reshape(x.shape)
    with jax.default_matmul_precision("highest"):
        return expm(matrix, max_squarings=32)


def cond(x: ArrayLike, p: float | str | None = None) -> Array:
    """The condition number in a norm that `matrix_norm` takes, by default 2. That of an empty matrix is 0."""
    op = "cond"
    p = checks.choice(op, "p", 2 if p is None else p, ("fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf))
    x = matrices(op, x, square=p not in (2, -2))
    if 0 in x.shape:
        return jnp.zeros(x.shape[:-2], x.real.dtype)
    if p in (2, -2):
        return matrix_norm(x, p) / matrix_norm(x, -float(p))
    return matrix_norm(x, p) * matrix_norm(inverse(x), p)


def _observations(op: str, x: Any, rowvar: bool) -> Array:
    x = inexact(op, x)
    if x.ndim not in (1, 2):
        raise value_error(op, "x", "have 1 or 2 dimensions", f"shape {x.shape}")
    x = jnp.atleast_2d(x)
    return x if checks.flag(op, "rowvar", rowvar) or x.shape[0] == 1 else x.T


def cov(
    x: ArrayLike,
    rowvar: bool = True,
    ddof: bool | int = True,
    fweights: ArrayLike | None = None,
    aweights: ArrayLike | None = None,
) -> Array:
    """The covariances of the rows of `x`, or of its columns. `fweights` are counts, and `aweights` reliabilities."""
    op = "cov"
    x = _observations(op, x, rowvar)
    weights = [jnp.ones(x.shape[1:]) if w is None else checks.array(op, "weights", w) for w in (fweights, aweights)]
    for name, w in zip(("fweights", "aweights"), weights):
        require_shape(op, name, "have one weight for each observation", w.shape, x.shape[1:])
    dtype, x = x.dtype, widened(x)
    counts, trust = (w[None].astype(x.real.dtype) for w in weights)
    w = counts * trust
    centred = x - product(x, w.T) / w.sum()
    lost = ddof if isinstance(ddof, int) else checks.flag(op, "ddof", ddof)
    freedom = w.sum() - (lost if aweights is None else bool(lost) * (w * trust).sum() / w.sum())
    return (product(centred, adjoint(centred * w)) / jnp.maximum(freedom, 0)).squeeze().astype(dtype)


def corrcoef(x: ArrayLike, rowvar: bool = True) -> Array:
    """Pearson's correlations of the rows of `x`, or of its columns."""
    x = _observations("corrcoef", x, rowvar)
    with jax.default_matmul_precision("highest"):
        return in_float32(jnp.corrcoef)(x)
