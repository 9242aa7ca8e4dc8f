"""stack and its grad op."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.export import is_symbolic_dim
from jax.typing import ArrayLike

from jaxops._base import checks, declare
from jaxops._base.checks import value_error
from jaxops._base.declare import In, has_traits
from jaxops._base.sharding import sharded_as, vary_alike
from jaxops._base.sizes import is_static, require_shape
from jaxops._base.traits import CarriesAxis, OnHost, Rows, ShardsItself
from jaxops._kernels.grad_op import with_grad_op
from jaxops._kernels.stacking import join, separate
from jaxops._ops.shared.host import HostSizes, as_host_array, host_sizes, is_size


def _stack_on_host(x: Sequence[np.ndarray], axis: int) -> np.ndarray | None:
    symbolic = any(item.dtype == object for item in x)
    return np.stack(x, axis) if symbolic or len({item.dtype.kind for item in x}) == 1 else None


@has_traits(ShardsItself())
@declare.op(
    "stack",
    outputs="Y",
    grad="stack_grad",
    traits=[
        OnHost(_stack_on_host),
        Rows(when=lambda attrs, ranks: attrs["axis"] % (ranks["X"] + 1) > 0),
        CarriesAxis(position=lambda attrs, shape, axis: axis + (attrs["axis"] % (len(shape) + 1) <= axis)),
    ],
)
def stack(x: Sequence[ArrayLike], axis: int = 0) -> Array:
    """Join arrays along a new axis.

    Args:
        x: A non-empty list or tuple of arrays with one shape and one dtype.
        axis: The new axis's position in the result.

    Unlike `jnp.stack`, it rejects mixed dtypes, as promotion can change values. Sizes from `jaxops.shape` give a
    result that can be passed as a shape.

    >>> jaxops.stack([jnp.array([1, 2]), jnp.array([3, 4])], axis=-1).tolist()
    [[1, 3], [2, 4]]
    """
    if isinstance(x, list | tuple) and any(map(is_size, x)) and all(map(_may_be_size, x)):
        return _stack_sizes(x, axis)
    arrays = checks.arrays("stack", "x", x)
    return _stack(arrays, _new_axis(arrays, axis))


def _may_be_size(item: Any) -> bool:
    return is_size(item) or type(item) is int


def _stack_sizes(x: Sequence[Any], axis: Any) -> Any:
    """The result is known under `jit`, so it can still be a shape."""
    if any(isinstance(item, HostSizes) or is_symbolic_dim(item) for item in x):
        items = [as_host_array(item) for item in x]
        return host_sizes(np.stack(items, _new_axis(items, axis)))
    with jax.ensure_compile_time_eval():
        arrays = checks.arrays("stack", "x", x)
        return _stack(arrays, _new_axis(arrays, axis))


def _new_axis(arrays: Sequence[Any], axis: Any) -> int:
    shape = arrays[0].shape
    for i, item in enumerate(arrays):
        if item.shape != shape:
            require_shape("stack", f"x[{i}]", f"have the shape of x[0], {shape}", item.shape, shape)
    return checks.axis("stack", "axis", axis, len(shape) + 1)


@has_traits(ShardsItself())
@declare.op("stack_grad", slots={"out_grad": In("Y@GRAD")}, outputs="X@GRAD*", pir=None)
def stack_grad(out_grad: ArrayLike, axis: int = 0) -> list[Array]:
    """The grad op of `stack`: the list of slices of `out_grad` along `axis`.

    >>> [part.tolist() for part in jaxops.stack_grad(jnp.array([[1, 3], [2, 4]]), axis=-1)]
    [[1, 2], [3, 4]]
    """
    op = "stack_grad"
    out_grad = checks.array(op, "out_grad", out_grad)
    axis = checks.axis(op, "axis", axis, out_grad.ndim)
    count = out_grad.shape[axis]
    if not is_static([count]):
        got = f"the symbolic size {count}; cannot decide how many arrays to return"
        raise value_error(op, "out_grad", f"have a known size along axis {axis}", got)
    if count == 0:
        raise value_error(op, "out_grad", f"not be empty along axis {axis}", f"shape {out_grad.shape}")
    return unstack_along(out_grad, axis)


@functools.partial(jax.jit, static_argnums=1)
def _stack(arrays: list[Array], axis: int) -> Array:
    forward, backward = functools.partial(_forward, axis), functools.partial(_backward, axis)
    return sharded_as(
        lambda arrays: with_grad_op(forward, backward, vary_alike(arrays)),
        arrays,
        lambda spec: (*spec[:axis], (), *spec[axis:]),
    )


@functools.partial(jax.jit, static_argnums=1)
def unstack_along(x: Array, axis: int) -> list[Array]:
    forward, backward = functools.partial(_backward, axis), functools.partial(_forward, axis)
    return sharded_as(lambda x: with_grad_op(forward, backward, x), x, lambda spec: spec[:axis] + spec[axis + 1 :])


@jax.named_scope("stack")
def _forward(axis: int, arrays: list[Array]) -> Array:
    return join(arrays, axis)


@jax.named_scope("stack_grad")
def _backward(axis: int, out_grad: Array) -> list[Array]:
    return separate(out_grad, axis)
