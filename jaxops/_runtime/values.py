"""What a value is while a graph runs, and how two of them come to one type where control flow joins.

A value is a JAX array, a NumPy array if it is known while tracing, an `Int64`, a list of those, or None if it is not
set.

JAX needs both sides of a join to have one type, and Paddle does not. So a side gives way to the other if it is not
set, or if it is a scalar in a variable that the file declares with axes, as `total = 0` is before `total += x`.
"""

from collections.abc import MutableMapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._graph.graph import Type
from jaxops._graph.passes.scalars import is_same_shape
from jaxops._registry import call
from jaxops._runtime.integers import Int64, is_pair, with_large_as_pairs

Scope = MutableMapping[str, Any]
SKIPPED = object()  # in a trial run, the value of a node that was left out; nothing can read it


def or_zero(value: Any) -> Any:
    """Paddle fills a variable that is not set yet with a scalar, and programs compute with that."""
    return np.zeros((), np.float32) if value is None else value


def on_device(values: Any) -> Any:
    return jax.tree.map(lambda value: call.to_device("apply", "a result", value), with_large_as_pairs(values))


def gives_way(value: Any, declared: Type) -> bool:
    return value is None or (getattr(value, "ndim", None) == 0 and declared.rank > 0)


def have_one_type(a: Any, b: Any) -> bool:
    if isinstance(a, list) or isinstance(b, list):
        return type(a) is type(b) and len(a) == len(b) and all(map(have_one_type, a, b))
    if a is None or b is None:
        return a is b
    is_same_kind = jnp.issubdtype(a.dtype, jnp.inexact) == jnp.issubdtype(b.dtype, jnp.inexact)
    return is_same_kind and is_same_shape(a.shape, b.shape)


def promoted_type(a: Any, b: Any) -> Any:
    """Of two that `have_one_type`, the first with a dtype that holds both."""

    def promote(x: Any, y: Any) -> Any:
        if is_pair(x) or is_pair(y):
            return x if is_pair(x) else Int64(*[jax.ShapeDtypeStruct(x.shape, np.int32)] * 2)
        return jax.ShapeDtypeStruct(x.shape, jnp.promote_types(x.dtype, y.dtype))

    return jax.tree.map(promote, a, b, is_leaf=is_pair)


def cast_to_types(values: list[Any], types: list[Any]) -> list[Any]:
    """Each value in the shape and dtype of its type, and not weakly typed. One that is not set becomes zeros."""

    def convert(x: Any, like: Any) -> Any:
        if is_pair(like):
            return jax.tree.map(convert, x if is_pair(x) else Int64.of(x), like)
        if is_pair(x):
            x = x.saturated()
        return lax.convert_element_type(x.reshape(like.shape) if x.ndim else jnp.full(like.shape, x), like.dtype)

    def zeros(like: Any) -> Array:
        return jnp.zeros(like.shape, like.dtype)

    return [
        jax.tree.map(zeros, like) if value is None else jax.tree.map(convert, value, like, is_leaf=is_pair)
        for value, like in zip(values, types)
    ]


def type_text(value: Any) -> str:
    return f"a list of {len(value)}" if isinstance(value, list) else f"{value.dtype}{list(value.shape)}"
