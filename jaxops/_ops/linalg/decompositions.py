"""Factorisations of matrices, which are the last two axes. Half precision is widened to float32."""

from __future__ import annotations

from typing import Annotated, Any, Literal, overload

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.core import max_dim, min_dim
from jax.typing import ArrayLike

from jaxops._base import checks
from jaxops._base.checks import type_error, value_error
from jaxops._base.declare import In, Pir, op
from jaxops._base.dtypes import widened
from jaxops._base.sizes import broadcast_shapes, require_at_least, require_equal, require_shape
from jaxops._ops.linalg.derivatives import adjoint, eigenpairs, full_svd, precise_qr, reflections
from jaxops._ops.shared.arguments import required_key
from jaxops._ops.shared.broadcasting import of_one_rank
from jaxops._ops.shared.declaring import LOWERCASE_SLOTS, LowerX
from jaxops._ops.shared.promotion import is_inexact


def matrices(op: str, x: Any, name: str = "x", square: bool = False) -> Array:
    x = checks.array(op, name, x)
    if not is_inexact(x):
        raise type_error(op, name, "have a floating or complex dtype", x.dtype)
    if x.ndim < 2:
        raise value_error(op, name, "have at least 2 dimensions", f"shape {x.shape}")
    if square:
        require_equal(op, name, "hold square matrices", f"shape {x.shape}", *x.shape[-2:])
    return widened(x)


def hermitian_of(op: str, x: Any, upper: bool) -> Array:
    """The matrices that one triangle of `x` stands for. As in Paddle, both triangles share the gradient."""
    x = matrices(op, x, square=True)
    lower = lax.stop_gradient(adjoint(x) if upper else x)
    mean = jnp.where(jnp.isfinite(x), x, 0) / 2
    mean += adjoint(mean)
    return jnp.tril(lower) + adjoint(jnp.tril(lower, -1)) + (mean - lax.stop_gradient(mean))


@op("cholesky")
def cholesky(x: ArrayLike, upper: bool = False) -> Array:
    """The lower triangular `L` with `L @ L.mT == x`, or its transpose. It is NaN if `x` is not positive definite.

    >>> jaxops.cholesky(jnp.array([[4.0, 2.0], [2.0, 10.0]])).tolist()
    [[2.0, 0.0], [1.0, 3.0]]
    """
    upper = checks.flag("cholesky", "upper", upper)
    factor = lax.linalg.cholesky(hermitian_of("cholesky", x, upper), symmetrize_input=False)
    return adjoint(factor) if upper else factor


def _eigh(op: str, x: Any, triangle: str) -> tuple[Array, Array]:
    upper = checks.choice(op, "UPLO", triangle, ("L", "U")) == "U"
    vectors, values = lax.linalg.eigh(hermitian_of(op, x, upper), lower=not upper, symmetrize_input=False)
    return values, vectors


@op("eigh", outputs="Eigenvalues Eigenvectors")
def eigh(x: ArrayLike, UPLO: Literal["L", "U"] = "L") -> tuple[Array, Array]:
    """The ascending eigenvalues and the eigenvectors of Hermitian matrices, read from one triangle."""
    return _eigh("eigh", x, UPLO)


def eigvalsh(x: ArrayLike, UPLO: Literal["L", "U"] = "L") -> Array:
    """The eigenvalues of `eigh`."""
    return _eigh("eigvalsh", x, UPLO)[0]


@op("eigvalsh", outputs="Eigenvalues Eigenvectors", pir=Pir(renamed={"uplo": "UPLO"}))
def _eigvalsh_op(x: Array, UPLO: Literal["L", "U"] = "L") -> tuple[Array, Array]:
    return _eigh("eigvalsh", x, UPLO)


@op("eig", outputs="Eigenvalues Eigenvectors")
def eig(x: ArrayLike) -> tuple[Array, Array]:
    """The complex eigenvalues and right eigenvectors. JAX cannot run it on a TPU.

    The vectors' gradient needs distinct eigenvalues, and a loss that does not depend on a complex vector's phase.
    """
    return eigenpairs(matrices("eig", x, square=True))


@op("eigvals")
def eigvals(x: ArrayLike) -> Array:
    """The complex eigenvalues, not always in the order of `eig`."""
    return jnp.linalg.eigvals(matrices("eigvals", x, square=True).mT)  # the order is then Paddle's


@op("svd", outputs="U S VH")
def svd(x: ArrayLike, full_matrices: bool = False) -> tuple[Array, Array, Array]:
    """`U`, the descending singular values `S`, and `VH`. Unlike NumPy's, they are reduced by default."""
    x = matrices("svd", x)
    u, s, vh = full_svd(x) if checks.flag("svd", "full_matrices", full_matrices) else jnp.linalg.svd(x, False)
    return u, s, vh


@op("svdvals", outputs="s", slots=LOWERCASE_SLOTS)
def svdvals(x: ArrayLike) -> Array:
    """The descending singular values."""
    return jnp.linalg.svdvals(matrices("svdvals", x))


@overload
def qr(x: ArrayLike, mode: Literal["reduced", "complete"] = ...) -> tuple[Array, Array]: ...
@overload
def qr(x: ArrayLike, mode: Literal["r"]) -> Array: ...
@overload
def qr(x: ArrayLike, mode: str = ...) -> Array | tuple[Array, Array]: ...
def qr(x: ArrayLike, mode: str = "reduced") -> Array | tuple[Array, Array]:
    """`Q` and `R`, "reduced" or "complete", or with the mode "r" only `R`."""
    factors = _qr_op(matrices("qr", x), checks.choice("qr", "mode", mode, ("reduced", "complete", "r")))  # type: ignore[arg-type]
    return factors[1] if mode == "r" else factors


@op("qr", outputs="Q R")
def _qr_op(x: Array, mode: Literal["reduced", "complete", "r"] = "reduced") -> tuple[Array, Array]:
    q, r = precise_qr(matrices("qr", x), mode == "complete")
    return jnp.zeros(0, q.dtype) if mode == "r" else q, r


def householder_product(x: ArrayLike, tau: ArrayLike) -> Array:
    """The first columns of the product of the reflections that `x` and `tau` hold."""
    op = "householder_product"
    x = matrices(op, x)
    tau, (*batch, rows, columns) = checks.of_rank(op, "tau", tau, x.ndim - 1).astype(x.dtype), x.shape
    require_at_least(op, "x", "have at least as many rows as columns", f"shape {x.shape}", rows, columns)
    rule = f"have at most a factor for each column of x, {x.shape}"
    require_shape(op, "tau", rule, tau.shape, (*batch, tau.shape[-1]))
    require_at_least(op, "tau", rule, f"shape {tau.shape}", columns, tau.shape[-1])
    return reflections(x, tau)


def lu(x: ArrayLike, pivot: bool = True, get_infos: bool = False) -> tuple[Array, ...]:
    """`L` and `U` packed in one matrix, and the row swaps, counted from 1.

    With `get_infos`, also the position, from 1, of the first zero on the diagonal of `U`, or 0.
    """
    return _lu_op(matrices("lu", x), pivot)[: 2 + checks.flag("lu", "get_infos", get_infos)]


@op("lu", outputs="Out Pivots Infos", pir=Pir(renamed={"pivot": "pivots"}))
def _lu_op(x: Array, pivots: bool = True) -> tuple[Array, Array, Array]:
    if not checks.flag("lu", "pivot", pivots):
        raise value_error("lu", "pivot", "be True", pivots)
    packed, swaps, _ = lax.linalg.lu(matrices("lu", x))
    nonzero = jnp.diagonal(packed, 0, -2, -1) != 0
    leading = jnp.cumprod(nonzero, -1).sum(-1)
    return packed, swaps + 1, jnp.where(nonzero.all(-1), 0, leading + 1).astype(np.int32)


@op("lu_unpack", outputs="Pmat L U", slots={"y": In("Pivots", dtype="int32")})
def lu_unpack(
    x: ArrayLike, y: ArrayLike, unpack_ludata: bool = True, unpack_pivots: bool = True
) -> tuple[Array, Array, Array]:
    """`P`, `L` and `U` from the two results of `lu`. All three are computed, whatever the flags say."""
    op = "lu_unpack"
    x, swaps = matrices(op, x), checks.array(op, "y", y).astype(np.int32)
    rows, size = x.shape[-2], min_dim(*x.shape[-2:])
    require_shape(op, "y", f"hold the pivots for shape {x.shape}", swaps.shape, (*x.shape[:-2], size))
    order = lax.linalg.lu_pivots_to_permutation(swaps - 1, rows)
    permutation = order[..., None, :] == lax.broadcasted_iota(np.int32, (*order.shape, rows), x.ndim - 2)
    lower = jnp.tril(x[..., :size], -1) + lax.broadcast_to_rank(jnp.eye(rows, size, dtype=x.dtype), x.ndim)
    return permutation.astype(x.dtype), lower, jnp.triu(x[..., :size, :])


@op("determinant", pir=Pir("det"), slots={"x": In("Input")})
def det(x: ArrayLike) -> Array:
    """The determinant."""
    x = matrices("det", x, square=True)
    return jnp.ones(x.shape[:-2], x.dtype) if x.shape[-1] == 0 else jnp.linalg.det(x)


@op("slogdeterminant", pir=Pir("slogdet"), slots={"x": In("Input")})
def slogdet(x: ArrayLike) -> Array:
    """The determinant's sign and the logarithm of its magnitude, stacked along a new first axis."""
    x = matrices("slogdet", x, square=True)
    return jnp.stack([part.astype(x.dtype) for part in jnp.linalg.slogdet(x)])


def matrix_rank(
    x: ArrayLike,
    tol: ArrayLike | None = None,
    hermitian: bool = False,
    atol: ArrayLike | None = None,
    rtol: ArrayLike | None = None,
) -> Array:
    """How many singular values are above `tol`, or above both `atol` and `rtol` times the largest.

    With no tolerance, `rtol` is the dtype's epsilon times the longer side.
    """
    op = "matrix_rank"
    if tol is not None and not (atol is None and rtol is None):
        raise value_error(op, "tol", "not be given together with `atol` or `rtol`", checks.describe(tol))
    x = lax.stop_gradient(matrices(op, x))
    values = jnp.abs(_eigh(op, x, "L")[0]) if checks.flag(op, "hermitian", hermitian) else svdvals(x)
    absolute, relative = (0 if atol is None else atol, rtol) if tol is None else (tol, 0)
    absolute = checks.array(op, "tol", absolute).astype(values.dtype)
    if relative is None:
        relative = jnp.where(absolute > 0, 0, float(jnp.finfo(x.dtype).eps) * jnp.asarray(max_dim(*x.shape[-2:])))
    relative = checks.array(op, "rtol", relative).astype(values.dtype)
    values, absolute, relative = of_one_rank(
        op, "x and its tolerances", values, absolute[..., None], relative[..., None]
    )
    return (values > jnp.maximum(absolute, relative * values.max(-1, keepdims=True, initial=0))).sum(-1, int)


@op("matrix_rank", pir=[Pir(operands="x"), Pir("matrix_rank_tol")])
def _matrix_rank_op(
    x: Array, tol_tensor: Array | None = None, tol: float = 0.0, hermitian: bool = False, use_default_tol: bool = True
) -> Array:
    return matrix_rank(x, (None if use_default_tol else tol) if tol_tensor is None else tol_tensor, hermitian)


@op("matrix_rank_atol_rtol", outputs="out")
def _matrix_rank_within_op(
    x: LowerX,
    atol: Annotated[Array, In("atol")],
    rtol: Annotated[Array | None, In("rtol")] = None,
    hermitian: bool = False,
) -> Array:
    return matrix_rank(x, None, hermitian, atol, rtol)


def _product(x: Array, y: Array) -> Array:
    """Accelerators would multiply below float32 by default."""
    return jnp.matmul(x, y, precision=lax.Precision.HIGHEST)


def ormqr(x: ArrayLike, tau: ArrayLike, y: ArrayLike, left: bool = True, transpose: bool = False) -> Array:
    """`Q @ y`, or without `left` `y @ Q`, where `Q` is `householder_product(x, tau)` or with `transpose` its transpose.

    As in Paddle, `Q` has the shape of `x`, and a complex one is not conjugated.

    >>> jaxops.linalg.ormqr(jnp.array([[0.0], [1.0]]), jnp.array([1.0]), jnp.array([[2.0, 3.0]])).tolist()
    [[0.0, 0.0], [-2.0, -3.0]]
    """
    op = "ormqr"
    x, tau, y = matrices(op, x), checks.array(op, "tau", tau), matrices(op, y, "y")
    (*batch, rows, columns), got = x.shape, f"shape {y.shape}"
    require_at_least(op, "x", "have at least as many rows as columns", f"shape {x.shape}", rows, columns)
    require_shape(op, "tau", f"have a factor for each column of x, {x.shape}", tau.shape, (*batch, columns))
    broadcast_shapes(op, "x and y", x.shape[:-2], checks.of_rank(op, "y", y, x.ndim).shape[:-2])
    basis = householder_product(x, tau)
    basis = basis.mT if checks.flag(op, "transpose", transpose) else basis
    first, second = (basis, y) if checks.flag(op, "left", left) else (y, basis)
    require_equal(op, "y", f"fit a product with Q of shape {basis.shape}", got, first.shape[-1], second.shape[-2])
    return _product(first, second)


def _leading_triples(op: str, x: Array, q: Any, niter: Any, key: Any) -> tuple[Array, Array, Array]:
    """Randomised subspace iteration, after Halko, Martinsson and Tropp."""
    (*batch, rows, columns), niter = x.shape, checks.at_least(op, "niter", niter, 0)
    most, key = min_dim(rows, columns), required_key(op, key)
    rank = min_dim(6, most) if q is None else checks.at_least(op, "q", q, 0)
    if most == 0 or rank == 0:
        empty = [jnp.zeros((*batch, size, 0), x.dtype) for size in (rows, columns)]
        return empty[0], jnp.zeros((*batch, 0), x.real.dtype), empty[1]
    require_at_least(op, "q", f"not exceed a side of x, {x.shape}", rank, most, rank)

    def row_basis(mixtures: Array) -> Array:
        return qr(_product(x.mT.conj(), mixtures))[0]

    basis = row_basis(lax.broadcast_to_rank(jax.random.normal(key, (rows, rank), x.dtype), x.ndim))
    basis = lax.fori_loop(0, niter, lambda _, basis: row_basis(qr(_product(x, basis))[0]), basis)
    u, s, vh = svd(_product(x, basis))
    return u, s, _product(basis, vh.mT.conj())


def svd_lowrank(
    x: ArrayLike, q: int | None = None, niter: int = 2, M: ArrayLike | None = None, *, key: Array
) -> tuple[Array, Array, Array]:
    """Estimates of the `q` leading singular triples `U, S, V` of `x - M`, from a random start and `niter` iterations.

    `q` is by default 6, or the shorter side. Unlike `svd`, it gives `V` and not its transpose.

    >>> round(jaxops.linalg.svd_lowrank(jnp.ones((3, 3)), 1, key=jax.random.key(0))[1].item(), 4)
    3.0
    """
    op = "svd_lowrank"
    x = matrices(op, x)
    if M is not None:
        mean = checks.array(op, "M", M)
        if broadcast_shapes(op, "x and M", x.shape, mean.shape) != x.shape:
            raise value_error(op, "M", f"broadcast to {x.shape}", f"shape {mean.shape}")
        x -= jnp.broadcast_to(mean, x.shape)
    return _leading_triples(op, x, q, niter, key)


def pca_lowrank(
    x: ArrayLike, q: int | None = None, center: bool = True, niter: int = 2, *, key: Array
) -> tuple[Array, Array, Array]:
    """`svd_lowrank` of samples in rows, with `center` less their mean. The columns of `V` are the principal axes.

    >>> x = jnp.array([[1.0, 5.0], [3.0, 5.0]])
    >>> abs(jaxops.linalg.pca_lowrank(x, 1, key=jax.random.key(0))[2]).round(4).tolist()
    [[1.0], [0.0]]
    """
    op = "pca_lowrank"
    x = matrices(op, x)
    x = x - x.mean(-2, keepdims=True) if checks.flag(op, "center", center) else x
    return _leading_triples(op, x, q, niter, key)
