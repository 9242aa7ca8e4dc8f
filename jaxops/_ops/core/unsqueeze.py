"""unsqueeze and its grad op."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Annotated, Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxops._base import checks, declare
from jaxops._base.checks import Ints, type_error, value_error
from jaxops._base.declare import In, Pir, Static
from jaxops._base.sizes import Shape, is_static, require_equal, require_shape
from jaxops._base.traits import CarriesAxis, OnHost, Reshapes, Rows, Views
from jaxops._kernels.grad_op import with_grad_op
from jaxops._ops.shared.host import host_sizes, is_size

_MAX_RANK = 9


def unsqueeze(
    x: ArrayLike,
    axes: Ints | None = None,
    *,
    axis: Ints | None = None,
    inplace: bool = False,
    sequential: bool = False,
) -> Array:
    """Insert dimensions of size 1.

    Args:
        x: An array of any dtype.
        axes: Distinct positions in the result, which has at most 9 dimensions.
        axis: Paddle's name for `axes`. Where the two readings below differ, it needs `sequential=True`.
        inplace: Changes nothing: JAX arrays are immutable, and under `jit` the op never copies.
        sequential: Insert the axes one at a time, each counted in the shape so far.

    `paddle.unsqueeze` is sequential: pass `sequential=True` when you port it. The two readings agree on
    one axis and on increasing non-negative axes, and can differ otherwise:

    >>> x = jnp.zeros((2, 3))
    >>> jaxops.unsqueeze(x, [1, 0]).shape, jaxops.unsqueeze(x, [1, 0], sequential=True).shape
    ((1, 1, 2, 3), (1, 2, 1, 3))
    """
    op = "unsqueeze"
    sized = is_size(x) and not isinstance(x, np.integer)
    array: Any = host_sizes(x) if sized else checks.array(op, "x", x)
    if axes is not None and axis is not None:
        raise type_error(op, "axis", "be left out when `axes` is given", checks.describe(axis))
    name = "axes" if axis is None else "axis"
    given = checks.integers(op, name, axes if axis is None else axis)
    checks.flag(op, "inplace", inplace)
    if (rank := array.ndim + len(given)) > _MAX_RANK:
        rule = f"give a result of at most {_MAX_RANK} dimensions"
        raise value_error(op, name, rule, f"{rank}, from axes {given} and shape {array.shape}")
    if checks.flag(op, "sequential", sequential):
        positions = _one_at_a_time(name, given, array.ndim)
    elif axis is not None and len(given) > 1:
        positions = _in_both_readings(given, array.shape)
    else:
        positions = _in_the_result(name, given, array.ndim)
    if sized:
        return cast(Array, host_sizes(np.expand_dims(array, positions)))
    if isinstance(x, np.integer):  # perhaps a size, which has to stay known under jit
        with jax.ensure_compile_time_eval():
            return checks.array(op, "x", np.expand_dims(x, positions))
    return _unsqueeze(array, positions)


def _one_at_a_time(name: str, axes: tuple[int, ...], rank: int) -> tuple[int, ...]:
    positions: list[int] = []
    for axis in axes:
        new = checks.axis("unsqueeze", name, axis, rank + len(positions) + 1)
        positions = [p + (p >= new) for p in positions] + [new]
    return tuple(sorted(positions))


def _in_the_result(name: str, axes: tuple[int, ...], rank: int) -> tuple[int, ...]:
    positions = {checks.axis("unsqueeze", name, axis, rank + len(axes)) for axis in axes}
    if len(positions) < len(axes):
        raise value_error("unsqueeze", name, "name distinct positions unless sequential=True", axes)
    return tuple(sorted(positions))


def _in_both_readings(axes: tuple[int, ...], shape: Shape) -> tuple[int, ...]:
    """The keyword `axis` marks code ported from Paddle, which must not silently get another shape."""
    rank = len(shape) + len(axes)

    def result(reading: Callable[..., tuple[int, ...]]) -> Shape:
        positions, rest = reading("axis", axes, len(shape)), iter(shape)
        return tuple(1 if n in positions else next(rest) for n in range(rank))

    each_fits = all(-count <= axis < count for count, axis in enumerate(axes, len(shape) + 1))
    distinct = len({axis % rank for axis in axes if -rank <= axis < rank}) == len(axes)
    paddles = result(_one_at_a_time) if each_fits else "an error"
    if paddles != (ours := result(_in_the_result) if distinct else "an error"):
        rule = "come with sequential=True where Paddle's reading and that of `axes` differ"
        got = f"{axes}, which for shape {shape} gives {paddles} in Paddle and {ours} as `axes`"
        raise value_error("unsqueeze", "axis", rule, got)
    return _one_at_a_time("axis", axes, len(shape))


def unsqueeze_grad(out_grad: ArrayLike, x_shape: Ints) -> Array:
    """The grad op of `unsqueeze`: `out_grad` in the shape of the input.

    >>> jaxops.unsqueeze_grad(jnp.zeros((1, 2, 1, 3)), (2, 3)).shape
    (2, 3)
    """
    op = "unsqueeze_grad"
    out_grad = checks.array(op, "out_grad", out_grad)
    x_shape = checks.integers(op, "x_shape", x_shape, symbolic=True)
    return _unsqueeze_grad(out_grad, _inserted_axes(op, out_grad.shape, x_shape))


_OutGrad = Annotated[Array, In("Out@GRAD")]


@declare.op("unsqueeze", grad="unsqueeze_grad", pir=None)
def _unsqueeze_op(x: Array, *, axes: Sequence[int], inplace: bool = False) -> Array:
    return unsqueeze(x, axes, inplace=inplace)


@declare.op("unsqueeze_grad", outputs="X@GRAD", pir=None)
def _unsqueeze_grad_op(
    x: Array, out: Array | None, out_grad: _OutGrad, *, axes: Sequence[int] = (), inplace: bool = False
) -> Array:
    if axes:
        shape = unsqueeze(x, axes).shape
        require_shape("unsqueeze_grad", "Out@GRAD", f"have the shape of Out, {shape}", out_grad.shape, shape)
    return unsqueeze_grad(out_grad, x.shape)


def _shifted_axis(attrs: declare.Attrs, shape: Shape, axis: int) -> int:
    for rank, inserted in enumerate(attrs["axes"], len(shape) + 1):
        axis += inserted % rank <= axis
    return axis


@declare.op(
    "unsqueeze2",
    outputs="Out XShape",
    grad="unsqueeze2_grad",
    pir=Pir("unsqueeze", "x axes"),
    traits=[
        OnHost(lambda x, axes: (functools.reduce(np.expand_dims, axes, x), None)),
        Rows(when=lambda attrs, ranks: all(axis > 0 or -ranks["X"] <= axis < 0 for axis in attrs["axes"])),
        Reshapes(),
        Views(),
        CarriesAxis(position=_shifted_axis),
    ],
)
def _unsqueeze2_op(
    x: Array, *, axes: Annotated[Sequence[int], Static("AxesTensorList*", "AxesTensor")] = ()
) -> tuple[Array, Array]:
    """Released Paddle's op. It passes the input's shape to its grad op as an empty array."""
    return unsqueeze(x, axes, sequential=True), jnp.zeros((0, *x.shape), x.dtype)


@declare.op("unsqueeze2_grad", outputs="X@GRAD", pir=None)
def _unsqueeze2_grad_op(x_shape: Array, out_grad: _OutGrad, *, axes: Sequence[int] = ()) -> Array:
    return unsqueeze_grad(out_grad, x_shape.shape[1:])


def _inserted_axes(op: str, shape: Shape, x_shape: Shape) -> tuple[int, ...]:
    rule = f"be out_grad's shape {shape} less dimensions of size 1"
    inserted: list[int] = []
    for position, size in enumerate(shape):
        rest = x_shape[position - len(inserted) :]
        spare = len(shape) - position > len(rest)
        if spare and size == 1 and rest[:1] != (1,):
            inserted.append(position)
        elif rest:
            require_equal(op, "x_shape", rule, x_shape, size, rest[0])
        elif not is_static([size]):
            require_equal(op, "x_shape", rule, x_shape, size, 1)
    if len(shape) - len(inserted) != len(x_shape):
        raise value_error(op, "x_shape", rule, x_shape)
    return tuple(inserted)


@functools.partial(jax.jit, static_argnums=1)
def _unsqueeze(x: Array, positions: tuple[int, ...]) -> Array:
    return with_grad_op(functools.partial(_forward, positions), functools.partial(_backward, positions), x)


@functools.partial(jax.jit, static_argnums=1)
def _unsqueeze_grad(x: Array, positions: tuple[int, ...]) -> Array:
    return with_grad_op(functools.partial(_backward, positions), functools.partial(_forward, positions), x)


@jax.named_scope("unsqueeze")
def _forward(positions: tuple[int, ...], x: Array) -> Array:
    return jnp.expand_dims(x, positions)


@jax.named_scope("unsqueeze_grad")
def _backward(positions: tuple[int, ...], out_grad: Array) -> Array:
    return jnp.squeeze(out_grad, positions)
