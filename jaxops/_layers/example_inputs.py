"""Arrays for the check, where an example is a `paddle.static.InputSpec` and has no values."""

from collections.abc import Iterator
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxops._layers import paddle_internals
from jaxops._layers.tensors import imported_paddle, is_array
from jaxops._model import nesting

_OPEN_SIZES = (8, 64, 224)  # a network that halves its images several times needs one of the larger


def candidates(examples: tuple[Any, ...]) -> Iterator[tuple[Any, ...]]:
    """The examples with each spec filled in, at one size after another."""
    paddle, given = imported_paddle(), [x for _, x in nesting.leaves(examples)]
    specs = [x for x in given if isinstance(x, paddle.static.InputSpec)]
    if not specs:
        yield examples
        return
    batch = next((x.shape[0] for x in given if is_array(x) and x.ndim), 2)
    for size in _OPEN_SIZES if any(-1 in spec.shape[1:] for spec in specs) else _OPEN_SIZES[:1]:
        yield _filled(examples, batch, size)


def _filled(examples: tuple[Any, ...], batch: int, size: int) -> tuple[Any, ...]:
    paddle, rng = imported_paddle(), np.random.default_rng(0)

    def array(x: Any) -> Any:
        if not isinstance(x, paddle.static.InputSpec):
            return x
        shape = [n if n >= 0 else size if axis else batch for axis, n in enumerate(x.shape)]
        name = paddle_internals.dtype_name(x)
        dtype = jnp.dtype("bfloat16" if name == "uint16" else name)
        # Ones are valid as ids, labels, lengths and masks alike.
        return np.asarray(rng.uniform(0.1, 1, shape) if jnp.issubdtype(dtype, jnp.inexact) else np.ones(shape), dtype)

    return tuple(paddle.utils.map_structure(array, list(examples)))
