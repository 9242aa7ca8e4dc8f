"""The inverses of many small matrices. On CPU, LAPACK would take them one by one."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxops._kernels.own_call import in_own_call
from jaxops._kernels.tuned import tuned

LARGEST = 4
_LEAST_COUNT = 256


@jax.custom_jvp
def small_inverses(x: Array) -> Array:
    return tuned(jnp.linalg.inv, _by_elimination, x)


@small_inverses.defjvp
def _small_inverses_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    out = small_inverses(*primals)
    return out, -_product(_product(out, *tangents), out)


def _product(x: Array, y: Array) -> Array:
    return sum((x[..., n, None] * y[..., None, n, :] for n in range(1, x.shape[-1])), x[..., :1] * y[..., :1, :])


def _by_elimination(x: Array) -> Array | None:
    """Gauss and Jordan's, with LAPACK's choice of pivots, and the matrices side by side in the vector registers."""
    size = x.shape[-1]
    if x.size < _LEAST_COUNT * size * size:
        return None

    def eliminate(column: int, rows: list[Array]) -> list[Array]:
        for n in range(column + 1, size):
            is_larger = (abs(rows[n][column]) > abs(rows[column][column]))[None]
            rows[column], rows[n] = (
                jnp.where(is_larger, rows[n], rows[column]),
                jnp.where(is_larger, rows[column], rows[n]),
            )
        pivot = rows[column] / rows[column][column, None]
        return [pivot if n == column else row - row[column, None] * pivot for n, row in enumerate(rows)]

    matrices = x.reshape(-1, size, size)
    identities = jnp.broadcast_to(jnp.eye(size, dtype=x.dtype), matrices.shape)
    rows = list(jnp.concatenate([matrices, identities], 2).transpose(1, 2, 0))
    for column in range(size):
        rows = in_own_call(lambda rows, column=column: eliminate(column, rows), rows)
    return jnp.stack(rows)[:, size:].transpose(2, 0, 1).reshape(x.shape)
