"""Imports Paddle, and reads its tensors."""

import importlib
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np


def imported_paddle(user: str = "jaxops.from_layer") -> Any:
    try:
        return importlib.import_module("paddle")
    except ImportError as error:
        raise ImportError(f"{user} needs Paddle: pip install paddlepaddle") from error


def is_array(x: Any) -> bool:
    return isinstance(x, imported_paddle().Tensor | jax.Array | np.ndarray)


def dtype_of(x: Any) -> np.dtype:
    return jnp.dtype(x.dtype.name.lower())


def values_of(x: Any) -> np.ndarray:
    """Paddle gives bfloat16 as its bits."""
    values = np.asarray(x.numpy() if hasattr(x, "numpy") else x)
    return values.view(jnp.bfloat16) if values.dtype == np.uint16 else values
