"""Factorisations with the derivatives that JAX lacks, or takes below full precision."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxops._base.sizes import surely_less

# By default a GPU rounds a product's operands to TF32, and a TPU to bfloat16.
product = functools.partial(jnp.matmul, precision=lax.Precision.HIGHEST)


def adjoint(x: Array) -> Array:
    return x.mT.conj()


def _column_products(a: Array, b: Array) -> Array:
    return (a.conj() * b).sum(-2, keepdims=True)


@jax.custom_jvp
def eigenpairs(x: Array) -> tuple[Array, Array]:
    values, vectors = jnp.linalg.eig(x)
    return values, vectors


@eigenpairs.defjvp
def _eigenpairs_jvp(primals: Any, tangents: Any) -> tuple[Any, Any]:
    values, vectors = eigenpairs(*primals)
    moved = jnp.linalg.solve(vectors, product(tangents[0].astype(vectors.dtype), vectors))
    diagonal = lax.broadcast_to_rank(jnp.eye(values.shape[-1], dtype=bool), vectors.ndim)
    gaps = jnp.where(diagonal, 1, values[..., None, :] - values[..., None])
    turned = product(vectors, jnp.where(diagonal, 0, moved / gaps))
    along = _column_products(vectors, turned).real.astype(vectors.dtype)  # as in Paddle, only the length is held
    return (values, vectors), (jnp.diagonal(moved, 0, -2, -1), turned - vectors * along)


@jax.custom_jvp
def full_svd(x: Array) -> tuple[Array, Array, Array]:
    u, s, vh = jnp.linalg.svd(x, True)
    return u, s, vh


@full_svd.defjvp
def _full_svd_jvp(primals: Any, tangents: Any) -> tuple[Any, Any]:
    (u, _, _), (du, ds, dvh) = jax.jvp(lambda x: tuple(jnp.linalg.svd(x, False)), primals, tangents)
    # The vectors that only complete a basis are arbitrary, and get no derivative.
    all_u, s, all_vh = full_svd(*primals)
    count = s.shape[-1]
    phases = _column_products(u, all_u[..., :count])
    du = jnp.concatenate([du * phases, jnp.zeros_like(all_u[..., count:])], -1)
    dvh = jnp.concatenate([dvh * adjoint(phases), jnp.zeros_like(all_vh[..., count:, :])], -2)
    return (all_u, s, all_vh), (du, ds, dvh)


@jax.custom_jvp
def reflections(x: Array, tau: Array) -> Array:
    return lax.linalg.householder_product(x, tau)


def _reflected_in_turn(x: Array, tau: Array) -> Array:
    def reflect(q: Array, step: tuple[Array, Array]) -> tuple[Array, None]:
        normal, factor = step[0][..., None], step[1][..., None, None]
        return q - factor * normal * _column_products(normal, q), None

    identity = jnp.broadcast_to(jnp.eye(x.shape[-2], x.shape[-1], dtype=x.dtype), x.shape)
    normals = (jnp.tril(x, -1) + identity)[..., : tau.shape[-1]]
    return lax.scan(reflect, identity, (jnp.moveaxis(normals, -1, 0), jnp.moveaxis(tau, -1, 0)), reverse=True)[0]


reflections.defjvp(lambda primals, tangents: jax.jvp(_reflected_in_turn, primals, tangents))


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def precise_qr(x: Array, full: bool) -> tuple[Array, Array]:
    return lax.linalg.qr(x, full_matrices=full)


@precise_qr.defjvp
def _precise_qr_jvp(full: bool, primals: Any, tangents: Any) -> tuple[Any, Any]:
    """JAX's rule multiplies at the default precision."""
    (x,), (dx,) = primals, tangents
    if full and not surely_less(x.shape[-2], x.shape[-1] + 1):  # the extra columns follow the reflections
        with jax.default_matmul_precision("highest"):
            return jax.jvp(lambda x: lax.linalg.qr(x, full_matrices=True), primals, tangents)
    q, r = precise_qr(x, full)
    count = q.shape[-1]
    moved = lax.linalg.triangular_solve(r[..., :count], dx[..., :count])
    within = product(adjoint(q), moved)
    lower = jnp.tril(within, -1) + jnp.triu(jnp.tril(within - within.conj())) / 4
    dq = moved + product(q, lower - adjoint(lower) - within)
    return (q, r), (dq, jnp.triu(product(adjoint(q), dx - product(dq, r))))
