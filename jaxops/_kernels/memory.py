"""Splitting a rearrangement into passes on CPU."""

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.experimental.layout import Layout, with_layout_constraint

from jaxops._kernels.rearrange import Target


def can_pin(target: Target, dtype: np.dtype) -> bool:
    """Whether `in_memory` may be used. `jax.export` cannot serialise a layout."""
    return target.is_single("cpu") and not target.exported and jnp.issubdtype(dtype, jnp.floating)


def in_memory(x: Array) -> Array:
    """Keep XLA's CPU compiler from fusing `x` away. It drops barriers early, but honours layouts."""
    return with_layout_constraint(x, Layout(tuple(range(x.ndim))))
