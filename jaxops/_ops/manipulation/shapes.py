"""Ops that give the same elements another shape or order."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Annotated, Any, overload

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxops._base import checks
from jaxops._base.checks import Ints, value_error
from jaxops._base.declare import Attrs, Before, Pir, Renamed, Static, op
from jaxops._base.sizes import Shape, divided, is_static, require_at_least, require_equal, surely_less
from jaxops._base.traits import AlongAxis, CarriesAxis, Reshapes, Rows, ShapedBy, Views
from jaxops._ops.creation.conversion import array_or_data
from jaxops._ops.shared.arguments import of_rank_at_least
from jaxops._ops.shared.host import as_count, names_no_axis, namespace, operand, takes_numpy, with_x_shape


def reshape(x: ArrayLike, shape: Ints) -> Array:
    """Give `x` a new shape, in which 0 copies the size at that position and one -1 takes what is left.

    >>> jaxops.reshape(jnp.zeros((2, 3, 4)), [0, -1]).shape
    (2, 12)
    """
    return _reshaped(operand("reshape", "x", x), shape)


def _reshaped(x: Array, shape: Any, zeros_always_copy: bool = False) -> Array:
    op = "reshape"
    shape = checks.integers(op, "shape", shape, symbolic=True)
    if shape.count(-1) > 1 or any(surely_less(size, -1) for size in shape):
        raise value_error(op, "shape", "have at most one -1, and no size below that", shape)
    if 0 in x.shape:
        sizes = _sizes_of_empty(x.shape, shape, zeros_always_copy)
    elif 0 in shape[x.ndim :]:
        raise value_error(op, "shape", f"have a 0 only within the {x.ndim} dimensions of x", shape)
    else:
        sizes = [x.shape[axis] if size == 0 else size for axis, size in enumerate(shape)]
    rule = f"hold the {x.size} elements of x, of shape {x.shape}"
    if -1 in sizes:
        known = -math.prod(sizes)
        if known == 0:
            raise value_error(op, "shape", "not leave a -1 beside an empty dimension", shape)
        sizes[sizes.index(-1)] = divided(op, "shape", rule, shape, x.size, known)
    require_equal(op, "shape", rule, shape, math.prod(sizes), x.size)
    return x.reshape(sizes)


def _sizes_of_empty(old: Shape, shape: Shape, zeros_always_copy: bool) -> list[int]:
    """A 0 is a size here. A -1 beside as many zeros as `old` has takes what its other sizes leave."""
    if -1 not in shape or 0 not in shape:
        return list(shape)
    copied = [size or (old[axis] if axis < len(old) else 0) for axis, size in enumerate(shape)]
    total, known = (math.prod(size for size in sizes if size not in (0, -1)) for sizes in (old, shape))
    if shape.count(0) != old.count(0) or total % known != 0 or (zeros_always_copy and 0 not in copied):
        return copied
    return [total // known if size == -1 else size for size in shape]


def _open_size(attrs: Attrs, _: Shape, axis: int) -> int | None:
    """A 0 at the axis copies its size. Otherwise the -1 takes it up."""
    sizes = list(attrs["shape"])
    return axis if sizes[axis : axis + 1] == [0] else sizes.index(-1) if -1 in sizes else None


@op(
    "reshape2",
    outputs="Out XShape",
    pir=Pir("reshape", "x shape"),
    meanings=[Before((3, 1), {"zeros_always_copy": True})],
    traits=[
        Views(),
        takes_numpy(),
        Rows(when=lambda attrs, ranks: tuple(attrs["shape"][:1]) == (0,)),
        Reshapes(_open_size),
        ShapedBy(),
    ],
)
def _reshape2(
    x: Array, shape: Annotated[Sequence[int], Static("ShapeTensor*", "Shape")] = (), zeros_always_copy: bool = False
) -> tuple[Array, Array]:
    return with_x_shape(_reshaped(x, shape, zeros_always_copy), x)


def flatten(x: ArrayLike, start_axis: int = 0, stop_axis: int = -1) -> Array:
    """Merge the axes from `start_axis` to `stop_axis`, both included.

    >>> jaxops.flatten(jnp.zeros((2, 3, 4)), 1).shape
    (2, 12)
    """
    return _flattened(operand("flatten", "x", x), start_axis, stop_axis)


def _flattened(x: Array, start_axis: int, stop_axis: int) -> Array:
    op = "flatten"
    start = checks.axis(op, "start_axis", start_axis, max(x.ndim, 1))
    stop = checks.axis(op, "stop_axis", stop_axis, max(x.ndim, 1))
    if stop < start:
        raise value_error(op, "stop_axis", f"not come before start_axis={start_axis}", stop_axis)
    return x.reshape(*x.shape[:start], math.prod(x.shape[start : stop + 1]), *x.shape[stop + 1 :])


def _spare_rows(axes: Any, rank: int) -> bool:
    return bool(axes) and all(axis not in (0, -rank) for axis in axes)


def _flattened_axis(attrs: Attrs, shape: Shape, axis: int) -> int:
    start, stop = attrs["start_axis"] % len(shape), attrs["stop_axis"] % len(shape)
    return min(axis, start) if axis <= stop else axis - (stop - start)


@op(
    "flatten_contiguous_range",
    outputs="Out XShape",
    pir=Pir("flatten"),
    traits=[
        Views(),
        takes_numpy(),
        Rows(when=lambda attrs, ranks: _spare_rows([attrs["start_axis"]], ranks["X"])),
        Reshapes(_flattened_axis),
    ],
)
def _flatten_range(x: Array, start_axis: int = 1, stop_axis: int = 1) -> tuple[Array, Array]:
    return with_x_shape(_flattened(x, start_axis, stop_axis), x)


@op(
    "flatten2",
    outputs="Out XShape",
    pir=None,
    traits=[takes_numpy(), Rows(when=lambda attrs, ranks: attrs["axis"] == 1)],
)
def _flatten2(x: Array, axis: int = 1) -> tuple[Array, Array]:
    axis = checks.axis("flatten2", "axis", axis, x.ndim + 1)
    shape = (math.prod(x.shape[:axis]), math.prod(x.shape[axis:])) if x.ndim else (1,)
    return with_x_shape(x.reshape(shape), x)


def unflatten(x: ArrayLike, axis: int, shape: Ints) -> Array:
    """Split `axis` into axes of the sizes in `shape`, of which one may be -1.

    >>> jaxops.unflatten(jnp.zeros((2, 6)), 1, [-1, 2]).shape
    (2, 3, 2)
    """
    op = "unflatten"
    x = checks.array(op, "x", x)
    axis, shape = checks.axis(op, "axis", axis, x.ndim), checks.integers(op, "shape", shape, symbolic=True)
    return _reshaped(x, (*x.shape[:axis], *shape, *x.shape[axis + 1 :]))


def squeeze(x: ArrayLike, axis: Ints | None = None) -> Array:
    """Drop those of the given axes, or of all, that have size 1. Unlike `jnp.squeeze`, it keeps the others.

    >>> jaxops.squeeze(jnp.zeros((1, 3, 1)), [0, 1]).shape
    (3, 1)
    """
    array = operand("squeeze", "x", x)
    return array if names_no_axis(axis) else _squeezed(array, axis)


def _squeezed(x: Array, axis: Any) -> Array:
    op = "squeeze"
    named = () if axis is None else checks.integers(op, "axis", axis)
    axes = {checks.axis(op, "axis", a, max(x.ndim, 1)) for a in named} or range(x.ndim)
    dropped = [a for a in range(x.ndim) if a in axes and x.shape[a] == 1]
    for a in axes if x.ndim else ():
        if not is_static([x.shape[a]]):  # the result's rank would depend on whether it is 1
            require_at_least(op, "axis", "name sizes that are known to be 1 or more", named, x.shape[a], 2)
    return x.squeeze(tuple(dropped))


def _squeezed_axis(attrs: Attrs, shape: Shape, axis: int) -> int | None:
    """None if the rank depends on a dynamic size."""
    named = {each % len(shape) for each in attrs["axes"]} or set(range(len(shape)))
    if axis in named or any(shape[each] < 0 for each in named):
        return None
    return axis - sum(each < axis and shape[each] == 1 for each in named)


@op(
    "squeeze2",
    outputs="Out XShape",
    pir=Pir("squeeze", "x axes"),
    traits=[
        Views(),
        takes_numpy(),
        Rows(when=lambda attrs, ranks: _spare_rows(attrs["axes"], ranks["X"])),
        Reshapes(),
        CarriesAxis(position=_squeezed_axis),
    ],
)
def _squeeze2(x: Array, axes: Sequence[int] = ()) -> tuple[Array, Array]:
    return with_x_shape(_squeezed(x, axes), x)


def transpose(x: ArrayLike, perm: Ints) -> Array:
    """Reorder the axes, so that axis `n` of the result is axis `perm[n]` of `x`.

    >>> jaxops.transpose(jnp.zeros((2, 3, 4)), [2, 0, 1]).shape
    (4, 2, 3)
    """
    return _transposed(checks.array("transpose", "x", x), "perm", perm)


def _transposed(x: Array, name: str, perm: Any) -> Array:
    order = checks.axes("transpose", name, perm, x.ndim)
    if len(order) != x.ndim:
        raise value_error("transpose", name, f"be a permutation of the axes of {x.shape}", perm)
    return x.transpose(order)


def _transposed_axis(attrs: Attrs, shape: Shape, axis: int) -> int | None:
    order = [each % len(shape) for each in attrs["axis"]]
    return order.index(axis) if axis in order else None


@op(
    "transpose2",
    outputs="Out XShape",
    pir=Pir("transpose", renamed={"perm": "axis"}),
    ignored=["data_format"],
    traits=[
        Views(),
        takes_numpy(),
        Rows(when=lambda attrs, ranks: tuple(attrs["axis"][:1]) == (0,)),
        CarriesAxis(position=_transposed_axis),
    ],
)
def _transpose2(x: Array, axis: Sequence[int]) -> tuple[Array, Array]:
    return with_x_shape(_transposed(x, "axis", axis), x)


def t(input: ArrayLike) -> Array:
    """The transpose of a matrix. A vector or a scalar stays as it is."""
    input = checks.array("t", "input", input)
    if input.ndim > 2:
        raise value_error("t", "input", "have at most 2 dimensions", f"shape {input.shape}")
    return input.T


def moveaxis(x: ArrayLike, source: Ints, destination: Ints) -> Array:
    """Move the axes in `source` to the positions in `destination`. The others keep their order."""
    op = "moveaxis"
    x = checks.array(op, "x", x)
    source, destination = checks.axes(op, "source", source, x.ndim), checks.axes(op, "destination", destination, x.ndim)
    if len(source) != len(destination):
        raise value_error(op, "destination", f"name as many axes as source={source}", destination)
    return jnp.moveaxis(x, source, destination)


def flip(x: ArrayLike, axis: Ints) -> Array:
    """Reverse the order along each axis in `axis`.

    >>> jaxops.flip(jnp.array([[1, 2], [3, 4]]), [1]).tolist()
    [[2, 1], [4, 3]]
    """
    return _flip(operand("flip", "x", x), checks.integers("flip", "axis", axis))


@op("reverse", pir=Pir(operands="x axis"), traits=[takes_numpy(), AlongAxis()])
@op("flip", history=[Renamed("dims", to="axis")], traits=[takes_numpy(), AlongAxis()])
def _flip(x: Array, axis: Sequence[int]) -> Array:
    return namespace(x).flip(x, checks.axes("flip", "axis", axis, x.ndim)) if x.ndim else x


def rot90(x: ArrayLike, k: int = 1, axes: Ints = (0, 1)) -> Array:
    """Turn by `k` quarter turns, from the first of `axes` toward the second."""
    x = checks.array("rot90", "x", x)
    plane = checks.axes("rot90", "axes", axes, x.ndim)
    if len(plane) != 2:
        raise value_error("rot90", "axes", "name two axes", axes)
    return jnp.rot90(x, checks.integer("rot90", "k", as_count(k)), plane)


@op("reshape", pir=None, traits=[takes_numpy()])
def _reshape(x: Array, shape: Annotated[Sequence[int], Static("ShapeTensor*", "Shape")] = ()) -> Array:
    return _reshaped(x, shape, zeros_always_copy=True)


@op("transpose", pir=None, ignored=["data_format"], traits=[takes_numpy()])
def _transpose(x: Array, axis: Sequence[int]) -> Array:
    return _transposed(x, "axis", axis)


def matrix_transpose(x: ArrayLike) -> Array:
    """`x` with its last two axes swapped.

    >>> jaxops.matrix_transpose(jnp.ones((4, 2, 3))).shape
    (4, 3, 2)
    """
    return of_rank_at_least("matrix_transpose", x, 2).mT


def ravel(input: ArrayLike) -> Array:
    """All the elements as a vector.

    >>> jaxops.ravel(jnp.array([[1, 2], [3, 4]])).tolist()
    [1, 2, 3, 4]
    """
    return checks.array("ravel", "input", input).ravel()


def _each(op: str, inputs: Sequence[Any], widen: Any) -> Any:
    if len(inputs) == 1 and isinstance(inputs[0], list | tuple):
        inputs = (
            inputs[0] if any(isinstance(checks.unwrapped(item), Array | np.ndarray) for item in inputs[0]) else inputs
        )
    results = [widen(array_or_data(op, f"inputs[{i}]", item)) for i, item in enumerate(inputs)]
    return results[0] if len(results) == 1 else results


@overload
def atleast_1d(x: ArrayLike, /) -> Array: ...
@overload
def atleast_1d(*inputs: ArrayLike) -> list[Array]: ...
def atleast_1d(*inputs: ArrayLike) -> Array | list[Array]:
    """The array, or a list of the arrays, with axes of size 1 added up to one dimension, as in NumPy."""
    return _each("atleast_1d", inputs, jnp.atleast_1d)


@overload
def atleast_2d(x: ArrayLike, /) -> Array: ...
@overload
def atleast_2d(*inputs: ArrayLike) -> list[Array]: ...
def atleast_2d(*inputs: ArrayLike) -> Array | list[Array]:
    """The array, or a list of the arrays, with axes of size 1 added up to two dimensions, as in NumPy."""
    return _each("atleast_2d", inputs, jnp.atleast_2d)


@overload
def atleast_3d(x: ArrayLike, /) -> Array: ...
@overload
def atleast_3d(*inputs: ArrayLike) -> list[Array]: ...
def atleast_3d(*inputs: ArrayLike) -> Array | list[Array]:
    """The array, or a list of the arrays, with axes of size 1 added up to three dimensions, as in NumPy."""
    return _each("atleast_3d", inputs, jnp.atleast_3d)
