"""Lines operands up for broadcasting, as NumPy does or from the attribute `axis`."""

from typing import Any

from jax import Array, lax

from jaxops._base.checks import value_error
from jaxops._base.precision import gradient_in_float32
from jaxops._base.sizes import Shape, broadcast_shapes
from jaxops._ops.shared.host import namespace


@gradient_in_float32
def broadcast_to(x: Any, shape: Shape) -> Any:
    """For an array of JAX's or NumPy's."""
    return namespace(x).broadcast_to(x, shape)


@gradient_in_float32
def with_bias(x: Array, bias: Array) -> Array:
    return x + bias


def of_one_rank(op: str, name: str, *arrays: Array) -> list[Array]:
    """Arrays that broadcast together, with the leading axes that strict rank promotion asks for."""
    rank = len(broadcast_shapes(op, name, *(x.shape for x in arrays)))
    return [lax.broadcast_to_rank(x, rank) if x.ndim else x for x in arrays]


def aligned(op: str, x: Any, y: Any, axis: int) -> tuple[Any, Any]:
    """The operands, ready to broadcast: the one of lower rank starts at `axis`, or with -1 ends at the end."""
    rank, spare = max(x.ndim, y.ndim), abs(x.ndim - y.ndim)
    if axis != -1 and spare:
        start, short = axis + spare + 1 if axis < 0 else axis, min(x, y, key=lambda item: item.ndim)
        shape = short.shape
        while start + len(shape) > rank and shape[-1:] == (1,):
            shape = shape[:-1]
        if start < 0 or start + len(shape) > rank:
            raise value_error(op, "axis", f"place {short.shape} within {rank} dimensions", axis)
        placed = short.reshape(shape + (1,) * (rank - start - len(shape)))
        x, y = (placed, y) if short is x else (x, placed)
    broadcast_shapes(op, "X and Y", x.shape, y.shape)
    return x, y
