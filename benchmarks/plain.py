"""The `jax.numpy` lines that a user would write instead of the core ops."""

from collections.abc import Sequence

import jax.numpy as jnp
from jax import Array, lax

roll, stack, unsqueeze = jnp.roll, jnp.stack, jnp.expand_dims


def as_complex(x: Array) -> Array:
    return lax.complex(x[..., 0], x[..., 1])


def as_real(x: Array) -> Array:
    return jnp.stack([x.real, x.imag], axis=-1)


def fusion_transpose_flatten_concat(
    x: Sequence[Array], trans_axis: Sequence[int], flatten_axis: int, concat_axis: int
) -> Array:
    assert flatten_axis == 1
    return jnp.concatenate([item.transpose(trans_axis).reshape(len(item), -1) for item in x], concat_axis)
