"""Ops that repeat elements."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Annotated, Any, Literal

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxops._base import checks
from jaxops._base.checks import Ints, describe, type_error, value_error
from jaxops._base.declare import (
    Added,
    Attrs,
    Pir,
    Static,
    has_traits,
    op,
)
from jaxops._base.precision import gradient_in_float32
from jaxops._base.sizes import (
    Shape,
    broadcast_shapes,
    require_at_least,
    require_equal,
    surely_less,
)
from jaxops._base.traits import AlongAxis, CarriesAxis, OutputShape, Position, ReadsNoFloats, ReadsShape, ShapedBy
from jaxops._ops.creation.filling import new_shape
from jaxops._ops.shared import broadcasting
from jaxops._ops.shared.host import (
    is_known,
    namespace,
    takes_numpy,
)


def expand(x: ArrayLike, shape: Ints) -> Array:
    """Broadcast to `shape`, in which -1 keeps the size that `x` has there.

    >>> jaxops.expand(jnp.zeros((3, 1)), [2, -1, 4]).shape
    (2, 3, 4)
    """
    x = checks.array("expand", "x", x)
    return broadcasting.broadcast_to(x, _expanded(x, shape))


def broadcast_to(x: ArrayLike, shape: Ints) -> Array:
    """Another name for `expand`."""
    x = checks.array("broadcast_to", "x", x)
    return broadcasting.broadcast_to(x, _expanded(x, shape, "broadcast_to"))


def expand_as(x: ArrayLike, y: ArrayLike) -> Array:
    """Broadcast `x` to the shape of `y`.

    >>> jaxops.expand_as(jnp.array([1, 2]), jnp.zeros((2, 2))).tolist()
    [[1, 2], [1, 2]]
    """
    x = checks.array("expand_as", "x", x)
    return broadcasting.broadcast_to(x, _expanded(x, checks.array("expand_as", "y", y).shape, "expand_as"))


def _from_the_end(_: Attrs, shape: Shape, axis: int) -> int:
    return axis - len(shape)


def _unrepeated(attribute: str, keeps: int) -> Position:
    """An axis is carried if its entry is `keeps`, or if it has none. The entries belong to the last axes."""

    def position(attrs: Attrs, shape: Shape, axis: int) -> int | None:
        entries = (*[keeps] * len(shape), *attrs[attribute])
        return axis - len(shape) if entries[axis - len(shape)] == keeps else None

    return position


def _expanded(x: Array, shape: Any, op: str = "expand") -> Shape:
    shape = checks.integers(op, "shape", shape, symbolic=True)
    if not shape and op in ("expand", "broadcast_to"):
        return x.shape
    added = len(shape) - x.ndim
    if added < 0 or -1 in shape[:added] or any(surely_less(size, -1) for size in shape):
        rule = f"have at least the {x.ndim} dimensions of x, with -1 only for one of those"
        raise value_error(op, "shape", rule, shape)
    sizes = [*shape[:added], *(old if new == -1 else new for old, new in zip(x.shape, shape[added:]))]
    for old, new in zip(x.shape, sizes[added:]):
        if old != 1:
            require_equal(op, "shape", f"keep each size of {x.shape} that is not 1", shape, old, new)
    return new_shape(op, sizes)


@op(
    "expand_v2",
    pir=Pir("expand", "x shape"),
    traits=[takes_numpy(), OutputShape(_expanded), ShapedBy(), CarriesAxis(position=_unrepeated("shape", -1))],
)
def _expand(x: Array, shape: Annotated[Sequence[int], Static("Shape", "expand_shapes_tensor*")] = ()) -> Array:
    return broadcasting.broadcast_to(x, _expanded(x, shape))


def _expanded_as(x: Array, y: Array | None, target_shape: Sequence[int]) -> Shape:
    return _expanded(x, target_shape if y is None else y.shape, "expand_as_v2")


@op(
    "expand_as_v2",
    pir=Pir("expand_as"),
    history=[Added("Y")],
    traits=[
        takes_numpy(),
        ReadsShape(("Y",)),
        OutputShape(_expanded_as),
        CarriesAxis(("X", "Y"), _from_the_end, lambda _, ranks: "Y" in ranks),
    ],
)
def _expand_as(x: Array, y: Array | None = None, target_shape: Sequence[int] = ()) -> Array:
    return broadcasting.broadcast_to(x, _expanded_as(x, y, target_shape))


def broadcast_shape(x_shape: Ints, y_shape: Ints) -> list[int]:
    """The shape that arrays of these two shapes broadcast to."""
    op = "broadcast_shape"
    return list(
        broadcast_shapes(
            op, "x_shape and y_shape", new_shape(op, x_shape, "x_shape"), new_shape(op, y_shape, "y_shape")
        )
    )


def _listed(op: str, name: str, values: Any) -> list[Array]:
    if not isinstance(values, list | tuple) or not values:
        raise type_error(op, name, "be a list or tuple of at least one array", describe(values))
    return [checks.array(op, f"{name}[{i}]", item) for i, item in enumerate(values)]


def broadcast_tensors(input: Sequence[ArrayLike]) -> list[Array]:
    """The arrays, each broadcast to the shape that they have in common."""
    return _broadcast_tensors(_listed("broadcast_tensors", "input", input))


def _common(x: Sequence[Array]) -> Shape:
    return new_shape("broadcast_tensors", broadcast_shapes("broadcast_tensors", "X", *(item.shape for item in x)), "X")


@op(
    "broadcast_tensors",
    outputs="Out*",
    traits=[takes_numpy(), OutputShape(_common), CarriesAxis(position=_from_the_end)],
)
def _broadcast_tensors(x: Sequence[Array]) -> list[Array]:
    shape = _common(x)
    return [broadcasting.broadcast_to(item, shape) for item in x]


@has_traits(ReadsNoFloats())
def meshgrid(*args: ArrayLike | Sequence[ArrayLike], indexing: Literal["ij", "xy"] | None = "ij") -> list[Array]:
    """A grid for each of the vectors, which may come in one list. Unlike in `jnp`, vector `n` runs along axis `n`.

    >>> [grid.shape for grid in jaxops.meshgrid(jnp.arange(2), jnp.arange(3))]
    [(2, 3), (2, 3)]
    """
    vectors = _listed("meshgrid", "args", args[0] if len(args) == 1 and isinstance(args[0], list | tuple) else args)
    grids = _meshgrid(vectors)
    swapped = checks.choice("meshgrid", "indexing", indexing, ("ij", "xy", None)) == "xy" and len(grids) > 1
    return [grid.swapaxes(0, 1) for grid in grids] if swapped else grids


def _grid(x: Sequence[Array]) -> Shape:
    for i, vector in enumerate(x):
        if vector.ndim > 1:
            raise value_error("meshgrid", f"x[{i}]", "be 0-d or 1-D", f"shape {vector.shape}")
    return new_shape("meshgrid", [vector.size for vector in x], "x")


@op("meshgrid", outputs="Out*", traits=[takes_numpy(), OutputShape(_grid)])
def _meshgrid(x: Sequence[Array]) -> list[Array]:
    shape = _grid(x)
    return [broadcasting.broadcast_to(v.reshape(v.size, *[1] * (len(x) - 1 - i)), shape) for i, v in enumerate(x)]


@has_traits(ReadsNoFloats())
def tile(x: ArrayLike, repeat_times: Ints) -> Array:
    """Repeat the whole of `x` along each axis. The counts belong to the last axes, and may add leading ones.

    >>> jaxops.tile(jnp.array([1, 2]), [2, 2]).tolist()
    [[1, 2, 1, 2], [1, 2, 1, 2]]
    """
    return _tile(checks.array("tile", "x", x), checks.integers("tile", "repeat_times", repeat_times, symbolic=True))


def _tiled(x: Array, repeat_times: Sequence[int]) -> Shape:
    for count in repeat_times:
        require_at_least("tile", "repeat_times", "not be negative", repeat_times, count, 0)
    pairs = itertools.zip_longest(x.shape[::-1], repeat_times[::-1], fillvalue=1)
    return new_shape("tile", [size * count for size, count in pairs][::-1], "repeat_times")


@op(
    "tile",
    pir=Pir(operands="x repeat_times"),
    traits=[takes_numpy(), OutputShape(_tiled), CarriesAxis(position=_unrepeated("repeat_times", 1))],
)
def _tile(
    x: Array, repeat_times: Annotated[Sequence[int], Static("RepeatTimes", "repeat_times_tensor*")] = ()
) -> Array:
    _tiled(x, repeat_times)
    return gradient_in_float32(namespace(x).tile)(x, tuple(repeat_times))


@op("expand", pir=None, traits=[takes_numpy(), OutputShape(lambda x, expand_times: _tiled(x, expand_times))])
def _expand_times(
    x: Array, expand_times: Annotated[Sequence[int], Static("ExpandTimes", "expand_times_tensor*")] = ()
) -> Array:
    """Paddle 1's name for `tile`."""
    return _tile(x, expand_times)


def repeat_interleave(x: ArrayLike, repeats: Ints, axis: int | None = None, *, output_size: int | None = None) -> Array:
    """Repeat each entry along `axis`, or of the flattened `x`: all as often, or each as often as `repeats` says.

    Counts that are traced need `output_size`, their sum.

    >>> jaxops.repeat_interleave(jnp.array([1, 2]), [2, 1]).tolist()
    [1, 1, 2]
    """
    op = "repeat_interleave"
    x = checks.array(op, "x", x)
    x, axis = (x.ravel(), 0) if axis is None else (x, checks.axis(op, "axis", axis, x.ndim))
    if output_size is not None and not is_known(repeats):
        (total,) = new_shape(op, output_size, "output_size")
        counts = checks.integer_array(op, "repeats", repeats)
        return gradient_in_float32(jnp.repeat)(x, counts, axis, total_repeat_length=total)
    result = _repeated(x, axis, checks.integers(op, "repeats", repeats, symbolic=True), "repeats")
    if output_size is not None:
        size = result.shape[axis]
        require_equal(op, "output_size", f"be {size}, the sum of the repeats", output_size, size, output_size)
    return result


def _repeated_shape(x: Array, axis: int, counts: Sequence[int], name: str) -> Shape:
    op = "repeat_interleave"
    axis = checks.axis(op, "dim", axis, x.ndim)
    if len(counts) != 1:
        rule = f"have an entry for each along axis {axis} of {x.shape}"
        require_equal(op, name, rule, len(counts), x.shape[axis], len(counts))
    for count in counts:
        require_at_least(op, name, "not be negative", count, count, 0)
    total = counts[0] * x.shape[axis] if len(counts) == 1 else sum(counts)
    return new_shape(op, (*x.shape[:axis], total, *x.shape[axis + 1 :]), name)


@gradient_in_float32
def _repeated(x: Array, axis: int, counts: Sequence[int], name: str) -> Array:
    _repeated_shape(x, axis, counts, name)
    if len(counts) == 1:
        return namespace(x).repeat(x, counts[0], axis)
    return x.take(np.repeat(np.arange(len(counts)), np.array(counts, int)), axis)


def _counts(Repeats: int, counts: Sequence[int] | None) -> tuple[Sequence[int], str]:
    if counts is None:
        return [checks.at_least("repeat_interleave", "Repeats", Repeats, 1)], "Repeats"
    return counts, "RepeatsTensor"


@op(
    "repeat_interleave",
    pir=[
        Pir(operands="x", renamed={"repeats": "Repeats", "axis": "dim"}),
        Pir("repeat_interleave_with_tensor_index", "x counts", renamed={"axis": "dim"}),
    ],
    ignored=["output_size"],
    traits=[
        takes_numpy(),
        OutputShape(lambda x, dim, **given: _repeated_shape(x, dim, *_counts(**given))),
        AlongAxis("dim"),
    ],
)
def _repeat_interleave(
    x: Array,
    counts: Annotated[Sequence[int] | None, Static("RepeatsTensor", attribute=False)] = None,
    Repeats: int = 0,
    dim: int = 0,
) -> Array:
    return _repeated(x, dim, *_counts(Repeats, counts))
