"""Tensor arrays: the lists that a Paddle loop appends to. Here each is a repeated slot, and never changes."""

from collections.abc import Sequence
from typing import Annotated, Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.core import Tracer

from jaxops._base import checks
from jaxops._base.checks import value_error
from jaxops._base.declare import Pir, Static, Traced, op
from jaxops._base.traits import OnHost, ReadsShape
from jaxops._ops.core.stack import stack
from jaxops._ops.manipulation.joining import concat

_Index = Annotated[Any, Static("I", attribute=False)]
_TracedIndex = Annotated[Any, Traced("I", attribute=False, dtype="int32")]


def _position(name: str, index: Any, count: int, room: int = 0) -> int:
    position = checks.integer(name, "I", index)
    if not -count <= position < count + room:
        raise value_error(name, "I", f"index an array of {count} tensors", position)
    return position + count if position < 0 else position


def _create() -> list[Array]:
    return []


def _write(x: Array, array: Sequence[Array] | None = None, i: _Index = None) -> list[Array]:
    items = list(array or ())
    position = _position("write_to_array", i, len(items), room=1)
    return [*items[:position], x, *items[position + 1 :]]


def _read(x: Sequence[Array], i: _TracedIndex = None) -> Array:
    if i and isinstance(i[0], Tracer):
        return jnp.take(stack(list(x)), i[0], 0, mode="fill")
    return x[_position("read_from_array", i, len(x))]


def _slice(x: Sequence[Array], starts: Sequence[int], ends: Sequence[int]) -> list[Array]:
    return list(x[checks.integer("slice_array", "starts", starts) : checks.integer("slice_array", "ends", ends)])


def _element(x: Sequence[Array], starts: Annotated[Sequence[int], Traced()]) -> Array:
    return _read(x, starts)


def _pop(x: Sequence[Array], index: int = -1) -> tuple[list[Array], Array]:
    position = _position("array_pop", index, len(x))
    return [*x[:position], *x[position + 1 :]], x[position]


# These never look inside a tensor, so each serves for NumPy's arrays too.
op("create_array", outputs="Out*", ignored={"dtype"}, traits=[OnHost(_create)])(_create)
op("write_to_array", outputs="Out*", pir=Pir("array_write", "array x i"), traits=[OnHost(_write)])(_write)
op("read_from_array", pir=Pir("array_read", "x i"), traits=[OnHost(_read)])(_read)
op("slice_array", outputs="Out*", pir=Pir(operands="x starts ends"), traits=[OnHost(_slice)])(_slice)
op("slice_array_dense", pir=Pir(operands="x starts"), traits=[OnHost(_element)])(_element)
op("array_pop", outputs="Rest* Out", pir=Pir(in_place=True), traits=[OnHost(_pop)])(_pop)


@op(
    "lod_array_length",
    pir=Pir("array_length"),
    traits=[ReadsShape(("X",)), OnHost(lambda x: np.array([len(x)], np.int64))],
)
def _length(x: Sequence[Array]) -> Array:
    return jnp.array([len(x)])


def _lengths(x: Sequence[Any], axis: int, use_stack: bool) -> list[int]:
    return [1 if use_stack else (item.shape or (1,))[axis] for item in x]


def _joined_on_host(x: Sequence[np.ndarray], axis: int, use_stack: bool) -> tuple[np.ndarray, np.ndarray]:
    x = x if use_stack else list(map(np.atleast_1d, x))
    return (np.stack if use_stack else np.concatenate)(x, axis), np.array(_lengths(x, axis, use_stack), np.int32)


@op("tensor_array_to_tensor", outputs="Out OutIndex", pir=Pir("array_to_tensor"), traits=[OnHost(_joined_on_host)])
def _joined(x: Sequence[Array], axis: int = 0, use_stack: bool = False) -> tuple[Array, Array]:
    joined = (stack if use_stack else concat)(list(x), axis)
    return joined, jnp.array(_lengths(x, axis, use_stack), np.int32)
