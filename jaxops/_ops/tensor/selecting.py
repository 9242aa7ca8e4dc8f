"""Ops that choose between elements by a mask."""

from typing import Annotated, Any

from jax import Array

from jaxops._base import checks
from jaxops._base.checks import message
from jaxops._base.declare import (
    Booleans,
    In,
)
from jaxops._base.sizes import (
    Shape,
    broadcast_shapes,
    require_within_limit,
)
from jaxops._base.traits import (
    Broadcasts,
)
from jaxops._ops.tensor.hosted import (
    namespace,
    op_on_host,
)
from jaxops._ops.tensor.shapes import of_one_kind


def _mask(op: str, name: str, value: Any) -> Array:
    mask = checks.array(op, name, value)
    if mask.dtype != bool:
        raise TypeError(message(op, name, "hold booleans", mask.dtype))
    return mask


def _together(op: str, name: str, *arrays: Array) -> Shape:
    shape = broadcast_shapes(op, name, *(x.shape for x in arrays))
    require_within_limit(op, name, shape)
    return shape


def _chosen(op: str, name: str, mask: Array, x: Array, y: Array) -> Array:
    xp, shape = namespace(mask), _together(op, name, mask, x, y)
    return xp.where(*(xp.broadcast_to(item, shape) for item in (mask, x, y)))


@op_on_host("where", traits=[Broadcasts()])
def _where(condition: Booleans, x: Array, y: Array) -> Array:
    if {x.dtype.kind, y.dtype.kind} != {"i", "O"}:
        x, y = of_one_kind("where", "X and Y", (x, y))
    return _chosen("where", "Condition, X and Y", condition, x, y)


@op_on_host("masked_fill", outputs="out", traits=[Broadcasts()])
def _masked_fill(
    x: Annotated[Array, In("x")], mask: Annotated[Array, In("mask", "bool")], value: Annotated[Array, In("value")]
) -> Array:
    return _chosen("masked_fill", "x, mask and value", mask, value.astype(x.dtype), x)
