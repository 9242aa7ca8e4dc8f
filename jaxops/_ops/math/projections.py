"""Products with orthonormal bases: one given as reflections, and a random one that captures a low rank."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.core import min_dim
from jax.typing import ArrayLike

from jaxops._base import checks
from jaxops._base.checks import message
from jaxops._base.sizes import broadcast_shapes, require_at_least, require_equal, require_shape
from jaxops._ops.math.factors import householder_product, matrices, qr, svd
from jaxops._ops.shared.arguments import required_key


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
            raise ValueError(message(op, "M", f"broadcast to {x.shape}", f"shape {mean.shape}"))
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
