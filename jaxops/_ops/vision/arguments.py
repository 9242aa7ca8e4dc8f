"""What the detection ops share: checks of boxes and counts, and the choice between exact and padded results."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.core import Tracer

from jaxops._base import checks, numbers
from jaxops._base.checks import value_error
from jaxops._base.sizes import require_shape


def without_gradient(op: str, name: str, value: Any, rank: int | None = None) -> Array:
    """A floating input through which Paddle passes no gradient."""
    result = checks.floating(op, name, value, rank)
    return lax.stop_gradient(result) if isinstance(result, Tracer) else result


def setting(op: str, name: str, value: Any) -> Any:
    """A threshold, which has no gradient."""
    number = numbers.real(op, name, value)
    return lax.stop_gradient(number) if isinstance(number, Tracer) else number


def require_boxes(op: str, name: str, boxes: Any) -> None:
    require_shape(op, name, "hold 4 coordinates for each box", boxes.shape, (*boxes.shape[:-1], 4))


def real_numbers(op: str, name: str, value: Any, count: int | None = None) -> tuple[float, ...]:
    items: Any = value
    if not isinstance(value, list | tuple):
        items = value.ravel() if isinstance(value, np.ndarray | Array) else [value]
    if count is not None and len(items) != count:
        raise value_error(op, name, f"hold {count} numbers", checks.describe(value))
    return tuple(numbers.real(op, name, item) * 1.0 for item in items)


def require_counted(op: str, name: str, counts: Any, rows: Any) -> None:
    """Where they are known, counts must not reach past the rows. Rows beyond them are padding."""
    if not isinstance(counts, Tracer) and isinstance(rows, int):
        known = np.asarray(counts)
        if known.min(initial=0) < 0 or known.sum() > rows:
            rule = f"be at least 0, and add up to no more than the {rows} boxes"
            raise value_error(op, name, rule, checks.describe(known.tolist()))


def is_traced(*arrays: Any) -> bool:
    return any(isinstance(x, Tracer) for x in jax.tree.leaves(arrays))


def eagerly(numpy_impl: Callable[..., Any], *arrays: Any, **options: Any) -> Any:
    return jax.tree.map(jnp.asarray, numpy_impl(*jax.tree.map(np.asarray, arrays), **options))


def packed(columns: Any, counts: Array) -> Any:
    """Arrays `(images, rows, width)` as one list each: every image's first `counts` rows, then rows of -1."""
    images, most = jax.tree.leaves(columns)[0].shape[:2]
    ends, row = jnp.cumsum(counts), jnp.arange(images * most)
    image = (row[:, None] >= ends[None]).sum(1)
    is_real = image < images
    image = jnp.where(is_real, image, 0)
    place = jnp.where(is_real, row - (ends - counts)[image], 0)
    return jax.tree.map(lambda x: jnp.where(is_real[:, None], x[image, place], -1), columns)
