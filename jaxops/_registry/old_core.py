"""Records of the six core ops, their grad ops, and released Paddle's `unsqueeze2`."""

from typing import Any

import jax.numpy as jnp
from jax import Array

import jaxops
from jaxops._base.sizes import require_shape
from jaxops._registry.old_record import register


def with_x_shape(out: Array, x: Array) -> tuple[Array, Array]:
    """Paddle passes a shape to a grad op as an empty array, `XShape`."""
    return out, jnp.zeros((0, *x.shape), x.dtype)


def _roll_grad(x: Array | None, out_grad: Array, shifts: Any, axis: Any) -> Array:
    if x is not None:
        require_shape("roll_grad", "Out@GRAD", f"have the shape of X, {x.shape}", out_grad.shape, x.shape)
    return jaxops.roll_grad(out_grad, shifts, axis)


def _unsqueeze_grad(x: Array, out: Array | None, out_grad: Array, axes: Any, inplace: bool) -> Array:
    if axes:
        shape = jaxops.unsqueeze(x, axes).shape
        require_shape("unsqueeze_grad", "Out@GRAD", f"have the shape of Out, {shape}", out_grad.shape, shape)
    return jaxops.unsqueeze_grad(out_grad, x.shape)


register("roll", "X ShiftsTensor~shifts:int32 -> Out", jaxops.roll, "roll_grad", shifts=(), axis=())
register("roll_grad", "X? Out@GRAD ShiftsTensor~shifts:int32 -> X@GRAD", _roll_grad, shifts=(), axis=())
register(
    "unsqueeze",
    "X -> Out",
    lambda x, axes, inplace: jaxops.unsqueeze(x, axes, inplace=inplace),
    "unsqueeze_grad",
    axes=list[int],
    inplace=False,
)
register("unsqueeze_grad", "X Out? Out@GRAD -> X@GRAD", _unsqueeze_grad, axes=(), inplace=False)
register(
    "unsqueeze2",
    "X AxesTensorList*=axes AxesTensor=axes -> Out XShape",
    lambda x, axes: with_x_shape(jaxops.unsqueeze(x, axes, sequential=True), x),
    "unsqueeze2_grad",
    axes=(),
)
register(
    "unsqueeze2_grad",
    "XShape Out@GRAD -> X@GRAD",
    lambda x_shape, out_grad, axes: jaxops.unsqueeze_grad(out_grad, x_shape.shape[1:]),
    axes=(),
)
register("stack", "X* -> Y", jaxops.stack, "stack_grad", axis=0)
register("stack_grad", "Y@GRAD -> X@GRAD*", jaxops.stack_grad, axis=0)
register("as_complex", "X -> Out", jaxops.as_complex, "as_real")
register("as_real", "X:complex64 -> Out", jaxops.as_real, "as_complex")
register(
    "fusion_transpose_flatten_concat",
    "X* -> Out",
    jaxops.fusion_transpose_flatten_concat,
    trans_axis=list[int],
    flatten_axis=int,
    concat_axis=int,
)
