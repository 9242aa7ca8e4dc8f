"""How far one of our results is from Paddle's."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxops._graph.passes.scalars import is_same_shape


def error(ours: Any, theirs: np.ndarray) -> float:
    """The largest difference, over Paddle's largest value. It is infinite if shapes, integers or NaNs differ."""
    ours = np.asarray(ours)
    if not is_same_shape(ours.shape, theirs.shape):
        return math.inf
    ours, theirs = ours.ravel(), theirs.ravel()
    if not jnp.issubdtype(theirs.dtype, jnp.inexact):
        return 0.0 if np.array_equal(ours, theirs) else math.inf
    wide = np.complex128 if theirs.dtype.kind == "c" else np.float64
    ours, theirs = ours.astype(wide), theirs.astype(wide)
    finite = np.isfinite(theirs) & np.isfinite(ours)
    if not np.array_equal(ours[~finite], theirs[~finite], equal_nan=True):
        return math.inf
    return float(np.abs(ours[finite] - theirs[finite]).max(initial=0) / np.abs(theirs[finite]).max(initial=1e-30))
