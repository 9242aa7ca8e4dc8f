"""Reading and writing slices. Bounds count from either end and are clamped, as Python's are.

On an axis that an integer index drops, the position may be traced. Out of range, where Paddle raises, a traced one
reads NaN or an integer type's extreme, and writes nothing.
"""

from __future__ import annotations

import builtins
from collections.abc import Sequence
from typing import Annotated, Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.core import max_dim, min_dim
from jax.typing import ArrayLike

from jaxops._base import checks, numbers
from jaxops._base.checks import Ints, traced_error, value_error
from jaxops._base.declare import Added, Attrs, Before, Pir, Static, Traced, op
from jaxops._base.numbers import Integer, Offsets
from jaxops._base.sizes import (
    broadcast_shapes,
    is_less,
    is_static,
    require_at_least,
    require_equal,
    require_shape,
    surely_less,
)
from jaxops._base.traits import AlongAxis, CarriesAxis, Rows, Views
from jaxops._ops.creation.filling import TYPED_VALUES, listed_values
from jaxops._ops.manipulation import traced_slices
from jaxops._ops.manipulation.traced_slices import read_window
from jaxops._ops.shared.broadcasting import broadcast_to
from jaxops._ops.shared.host import is_known, namespace, operand, takes_numpy

_TO_THE_END = 2**31 - 1  # how Paddle writes an open bound
_Span = tuple[Any, Any, int]  # the lowest position taken, the count, and the stride


def slice(input: ArrayLike, axes: Ints, starts: Offsets, ends: Offsets) -> Array:
    """`input[start:end]` along each of `axes`.

    Args:
        input: The array to slice.
        axes: The axes to slice.
        starts: The first position on each of them. A negative one counts from the end.
        ends: The position after the last on each of them. One past the end is clamped.

    Returns:
        An array of the same rank, with those axes shortened.

    >>> jaxops.slice(jnp.arange(10), [0], [-3], [100]).tolist()
    [7, 8, 9]
    """
    return read_slice("slice", operand("slice", "input", input), axes, starts, ends)


def strided_slice(x: ArrayLike, axes: Ints, starts: Offsets, ends: Offsets, strides: Ints) -> Array:
    """`x[start:end:stride]` along each of `axes`.

    Args:
        x: The array to slice.
        axes: The axes to slice.
        starts: The first position on each of them. A negative one counts from the end.
        ends: The position after the last on each of them. One past the end is clamped.
        strides: The step on each of them. A negative one runs backward.

    Returns:
        An array of the same rank, with those axes shortened.

    >>> jaxops.strided_slice(jnp.arange(10), [0], [8], [1], [-3]).tolist()
    [8, 5, 2]
    """
    op = "strided_slice"
    return read_slice(op, operand(op, "x", x), axes, starts, ends, checks.integers(op, "strides", strides))


def crop(x: ArrayLike, shape: Ints | None = None, offsets: Offsets | None = None) -> Array:
    """The block of `shape` that starts at `offsets`. A size of -1 runs to the end.

    An offset may be traced where its size is given. A block out of range is then NaN.

    >>> jaxops.crop(jnp.arange(6).reshape(2, 3), [1, -1], [1, 1]).tolist()
    [[4, 5]]
    """
    op = "crop"
    sizes = () if shape is None else checks.integers(op, "shape", shape, symbolic=True)
    return _crop(checks.array(op, "x", x), sizes, () if offsets is None else numbers.integers(op, "offsets", offsets))


@op("crop_tensor", pir=Pir("crop", "x shape offsets"), traits=[takes_numpy()])
def _crop(
    x: Array,
    shape: Annotated[Sequence[int], Static("ShapeTensor*", "Shape")] = (),
    offsets: Annotated[Sequence[int], Static("OffsetsTensor*", "Offsets")] = (),
) -> Array:
    op = "crop"
    shape, offsets = shape or [-1] * x.ndim, offsets or [0] * x.ndim
    if not len(shape) == len(offsets) == x.ndim:
        raise value_error(op, "shape and offsets", f"have an entry for each axis of {x.shape}", (shape, offsets))
    if numbers.is_traced(*offsets):
        return _crop_at_traced(x, shape, offsets)
    ends = [size if length == -1 else first + length for size, length, first in zip(x.shape, shape, offsets)]
    for size, first, end in zip(x.shape, offsets, ends):
        for larger, smaller in ((first, 0), (end, first), (size, end)):
            require_at_least(op, "shape and offsets", f"lie within {x.shape}", (shape, offsets), larger, smaller)
    return read_slice(op, x, range(x.ndim), offsets, ends)


def _crop_at_traced(x: Array, shape: Sequence[int], offsets: Sequence[Any]) -> Array:
    traced = [axis for axis, first in enumerate(offsets) if not is_known(first)]
    sizes = [-1 if axis in traced else size for axis, size in enumerate(shape)]
    x = _crop(x, sizes, [0 if axis in traced else first for axis, first in enumerate(offsets)])
    for axis in traced:
        if shape[axis] == -1:
            rule = "be known while tracing where the size is -1, as they then decide it"
            raise traced_error("crop", "offsets", rule, checks.describe(offsets[axis]))
        for larger, smaller in ((shape[axis], 0), (x.shape[axis], shape[axis])):
            require_at_least("crop", "shape", f"lie within {x.shape}", shape, larger, smaller)
        x = read_window(x, axis, offsets[axis], shape[axis])
    return x


def _spans(
    op: str, x: Array, axes: Any, starts: Any, ends: Any, strides: Any, dropped: Sequence[int]
) -> dict[int, _Span]:
    axes = checks.axes(op, "axes", axes, x.ndim)

    def listed(name: str, values: Any) -> Sequence[Any]:
        if dropped and len(values) == len(axes):
            return [
                v if a in dropped and not is_known(v) else checks.integer(op, name, v, symbolic=True)
                for a, v in zip(axes, values)
            ]
        values = numbers.integers(op, name, values)
        if numbers.is_traced(*values):
            rule = "be known while tracing, as they decide a size; `narrow` takes a traced start and a length"
            raise traced_error(op, name, rule, "a traced value")
        if len(values) != len(axes):
            raise value_error(op, name, f"hold one value for each of axes={axes}", values)
        return values

    steps = (1,) * len(axes) if strides is None else listed("strides", checks.integers(op, "strides", strides))
    if 0 in steps:
        raise value_error(op, "strides", "not be 0", strides)
    spans = {}
    for axis, start, end, step in zip(axes, listed("starts", starts), listed("ends", ends), steps):
        if not is_known(start):
            spans[axis] = (start, 1, 1)
        else:
            end = end if is_known(end) else start + 1
            # A computed index of -1 has the bounds -1 and 0. There Paddle reads the last entry, but writes nothing.
            if op != "set_value" and axis in dropped and (start, end, step) == (-1, 0, 1):
                end = _TO_THE_END
            spans[axis] = _span(op, x.shape[axis], start, end, step)
    return spans


def _span(op: str, size: Any, start: Any, end: Any, stride: int) -> _Span:
    low, high = (0, size) if stride > 0 else (-1, size - 1)

    def clamped(name: str, bound: Any) -> Any:
        if is_static([bound]) and abs(bound) >= _TO_THE_END:
            return high if bound > 0 else low
        return max_dim(bound + size, low) if is_less(op, name, bound, 0) else min_dim(bound, high)

    first, last = clamped("starts", start), clamped("ends", end)
    count = (max_dim(last - first if stride > 0 else first - last, 0) + abs(stride) - 1) // abs(stride)
    return 0 if count == 0 else first if stride > 0 else first + (count - 1) * stride, count, stride


def _position(index: Array, size: Any) -> tuple[Array, Array]:
    """A traced index as a position that exists, and whether it was in range."""
    index = index.astype(int)
    index = jnp.where(index < 0, index + size, index)
    return jnp.clip(index, 0, jnp.asarray(size) - 1), (index >= 0) & (index < jnp.asarray(size))


def _key(x: Array, spans: dict[int, _Span]) -> tuple[Any, ...]:
    """The spans as NumPy's index."""
    key: list[Any] = [builtins.slice(None)] * x.ndim
    for axis, (first, count, stride) in spans.items():
        positions = range(first, first + count * abs(stride), abs(stride))[:: 1 if stride > 0 else -1]
        stop = None if positions.stop < 0 else positions.stop
        key[axis] = builtins.slice(positions.start, stop, stride) if count else builtins.slice(0)
    return (*key, ...)


def read_slice(
    op: str, x: Array, axes: Any, starts: Any, ends: Any, strides: Any = None, drop: Sequence[int] = ()
) -> Array:
    """A slice, less the axes in `drop`, each of which must be left with size 1."""
    dropped = checks.axes(op, "decrease_axis", drop, x.ndim)
    spans = _spans(op, x, axes, starts, ends, strides, dropped)
    if namespace(x) is np:
        x = x[_key(x, spans)]
    else:
        for axis, span in sorted(spans.items(), key=lambda item: is_known(item[1][0])):
            x = _read_along(x, axis, *span)
    for axis in dropped:
        require_equal(op, "decrease_axis", "name axes that are left with size 1", x.shape, x.shape[axis], 1)
    return x.squeeze(dropped)


def _read_along(x: Array, axis: int, first: Any, count: Any, stride: int) -> Array:
    if not is_known(first):
        first = first.astype(int)
        return read_window(x, axis, jnp.where(first < 0, first + x.shape[axis], first), 1)
    if is_static([first, count, x.shape[axis]]):
        # Given no strides, an eager slice takes its start as an operand, and compiles once for all of them.
        starts, limits = [0] * x.ndim, list(x.shape)
        starts[axis], limits[axis] = first, first + max((count - 1) * abs(stride) + 1, 0)
        x = lax.slice(x, starts, limits)
        x = x if abs(stride) == 1 else lax.slice_in_dim(x, 0, None, abs(stride), axis)
    elif count != x.shape[axis]:  # unlike a slice, a gather needs no proof that its bounds are in order
        x = jnp.take(x, first + abs(stride) * jnp.arange(count), axis, mode="clip")
    return jnp.flip(x, axis) if stride < 0 else x


def write_slice(
    x: Array,
    value: Array,
    axes: Any,
    starts: Any,
    ends: Any,
    steps: Any,
    drop: Sequence[int] = (),
    add: Sequence[int] = (),
    op: str = "set_value",
) -> Array:
    """`x` with `value` broadcast into a slice. The index had integers on `drop`, and None at `add`."""
    dropped = checks.axes(op, "decrease_axes", drop, x.ndim)
    spans = _spans(op, x, axes, starts, ends, steps or None, dropped)
    shape = tuple(spans[a][1] if a in spans else size for a, size in enumerate(x.shape))
    seen = [size for a, size in enumerate(shape) if a not in dropped]
    for count, position in enumerate(add):
        seen.insert(position - sum(a < position for a in dropped) + count, 1)
    while value.ndim > len(seen) and value.shape[0] == 1:
        value = value.reshape(value.shape[1:])
    wide = broadcast_shapes(op, "the value and the slice", value.shape, tuple(seen))
    require_shape(op, "ValueTensor", f"broadcast to the slice's shape {tuple(seen)}", wide, tuple(seen))
    if 0 in shape:
        return x
    if namespace(x) is np:
        x = x.astype(object if value.dtype == object and x.dtype.kind == "i" else x.dtype)
        x[_key(x, spans)] = np.broadcast_to(value, seen).reshape(shape)
        return x
    value = broadcast_to(value.astype(x.dtype), tuple(seen)).reshape(shape)
    value = jnp.flip(value, [a for a, span in spans.items() if span[2] < 0])
    firsts: list[Any] = [spans[a][0] if a in spans else 0 for a in range(x.ndim)]
    exists: Any = True
    for axis, first in enumerate(firsts):
        if not is_known(first):
            firsts[axis], in_range = _position(first, x.shape[axis])
            exists &= (in_range & (first != -1)) if op == "set_value" else in_range
    if all(abs(stride) == 1 for _, _, stride in spans.values()):
        value = value if exists is True else jnp.where(exists, value, lax.dynamic_slice(x, firsts, shape))
        return lax.dynamic_update_slice(x, value, firsts)
    # The other axes stay whole, so that XLA can leave them sharded.
    front = range(len(spans))
    x, value = (jnp.moveaxis(part, list(spans), front) for part in (x, value))
    positions = jnp.ix_(*(firsts[a] + abs(stride) * jnp.arange(count) for a, (_, count, stride) in spans.items()))
    x = x.at[positions].set(value if exists is True else jnp.where(exists, value, x[positions]), unique_indices=True)
    return jnp.moveaxis(x, front, list(spans))


def _indexed(attrs: Attrs) -> list[int]:
    """The positions among the bounds that stand for an integer index."""
    dropped = attrs.get("decrease_axis") or attrs.get("decrease_axes") or ()
    return [n for n, axis in enumerate(attrs.get("axes") or ()) if axis in dropped]


def _bounds(*slots: str) -> Traced:
    return Traced(*slots, dtype="int32", where=_indexed)


def _unsliced_axis(attrs: Attrs, shape: tuple[int, ...], axis: int) -> int | None:
    if axis in {each % len(shape) for each in attrs["axes"]}:
        return None
    return axis - sum(each % len(shape) < axis for each in attrs["decrease_axis"])


_UNSLICED = CarriesAxis(("Input",), _unsliced_axis)
_Starts = Annotated[Sequence[int], _bounds("StartsTensor", "StartsTensorList*")]
_Ends = Annotated[Sequence[int], _bounds("EndsTensor", "EndsTensorList*")]
_KEEPS_RANK = AlongAxis("axes", when=lambda attrs, ranks: not attrs["decrease_axis"])
_ROWS = Rows(("Input",), lambda attrs, ranks: all(axis not in (0, -ranks["Input"]) for axis in attrs["axes"]))
_PADDLE_2 = [Before((3, 0), {"minus_one_runs_to_start": True})]


@op("slice", pir=Pir(operands="input starts ends"), traits=[Views(), takes_numpy(), _KEEPS_RANK, _ROWS, _UNSLICED])
def _slice(
    input: Array, axes: Sequence[int], starts: _Starts = (), ends: _Ends = (), decrease_axis: Sequence[int] = ()
) -> Array:
    return read_slice("slice", input, axes, starts, ends, None, decrease_axis)


def _ends(ends: Any, strides: Any, minus_one_runs_to_start: bool) -> Any:
    """Paddle 2 writes `x[::-1]` with an end of -1, which to Paddle 3 is the last element."""
    if not minus_one_runs_to_start or len(ends) != len(strides):
        return ends
    return [-(2**31) if stride < 0 and end == -1 else end for end, stride in zip(ends, strides)]


@op(
    "strided_slice",
    pir=Pir(operands="input starts ends strides"),
    meanings=_PADDLE_2,
    traits=[Views(), takes_numpy(), _KEEPS_RANK, _ROWS, _UNSLICED],
)
def _strided_slice(
    input: Array,
    axes: Sequence[int],
    starts: _Starts = (),
    ends: _Ends = (),
    strides: Annotated[Sequence[int], Static("StridesTensor", "StridesTensorList*")] = (),
    decrease_axis: Sequence[int] = (),
    minus_one_runs_to_start: bool = False,
) -> Array:
    op = "strided_slice"
    if minus_one_runs_to_start and len(axes) == len(ends) == len(strides):  # any lower end stops short of the start
        lengths = (input.shape[axis] for axis in checks.axes(op, "axes", axes, input.ndim))
        ends = [0 if s < 0 and surely_less(end, -n) else end for end, s, n in zip(ends, strides, lengths)]
    return read_slice(op, input, axes, starts, _ends(ends, strides, minus_one_runs_to_start), strides, decrease_axis)


@op(
    "set_value",
    pir=[Pir(operands="input starts ends steps"), Pir("set_value_with_tensor", "input value_tensor starts ends steps")],
    history=[
        Added("StartsTensorList", "EndsTensorList", "StepsTensorList", "steps"),
        Added("decrease_axes"),
        Added("none_axes"),
        TYPED_VALUES,
    ],
    meanings=_PADDLE_2,
    ignored=["dtype"],
    traits=[takes_numpy()],
)
def _set_value(
    input: Array,
    value_tensor: Array | None = None,
    *,
    values: Sequence[float] = (),
    shape: Sequence[int] = (),
    axes: Sequence[int],
    starts: Annotated[Sequence[int], _bounds("StartsTensorList*")] = (),
    ends: Annotated[Sequence[int], _bounds("EndsTensorList*")] = (),
    steps: Annotated[Sequence[int], Static("StepsTensorList*")] = (),
    decrease_axes: Sequence[int] = (),
    none_axes: Sequence[int] = (),
    minus_one_runs_to_start: bool = False,
) -> Array:
    if value_tensor is None:
        dtype = np.dtype(np.int64) if input.dtype == object else input.dtype
        value_tensor = namespace(input).asarray(listed_values("set_value", shape or (len(values),), values, dtype))
    return write_slice(
        input, value_tensor, axes, starts, _ends(ends, steps, minus_one_runs_to_start), steps, decrease_axes, none_axes
    )


def narrow(input: ArrayLike, dim: int, start: Integer, length: int) -> Array:
    """`length` entries along `dim`, from `start` on. `start` may be traced, and then a block out of range is NaN.

    >>> jax.jit(lambda start: jaxops.narrow(jnp.arange(5), 0, start, 2))(3).tolist()
    [3, 4]
    """
    op = "narrow"
    input = checks.array(op, "input", input)
    dim, start = checks.axis(op, "dim", dim, input.ndim), numbers.integer(op, "start", start, symbolic=True)
    length, size = checks.integer(op, "length", length, symbolic=True), input.shape[dim]
    if not is_known(start):
        for larger, smaller in ((length, 0), (size, length)):
            require_at_least(op, "length", f"lie in [0, {size}]", length, larger, smaller)
        return traced_slices.read_window(input, dim, jnp.where(start < 0, start + size, start), length)
    first = start + size if is_less(op, "start", start, 0) else start
    for larger, smaller in ((first, 0), (length, 0), (size, first + length)):
        require_at_least(op, "start and length", f"lie within the size {size}", (start, length), larger, smaller)
    return read_slice(op, input, [dim], [first], [first + length])


def slice_scatter(x: ArrayLike, value: ArrayLike, axes: Ints, starts: Offsets, ends: Offsets, strides: Ints) -> Array:
    """`x` with `value` broadcast into what `strided_slice` would read.

    `starts` and `ends` may be traced, as when a cache is filled. If `value` then does not fit, nothing is written.

    >>> write = jax.jit(lambda at: jaxops.slice_scatter(jnp.zeros(4), jnp.ones(2), [0], [at], [at + 2], [1]))
    >>> write(1).tolist()
    [0.0, 1.0, 1.0, 0.0]
    """
    op = "slice_scatter"
    steps = checks.integers(op, "strides", strides)
    x, value = checks.array(op, "x", x), checks.array(op, "value", value)
    starts, ends = numbers.integers(op, "starts", starts), numbers.integers(op, "ends", ends)
    if numbers.is_traced(*starts, *ends):
        return traced_slices.write_window(op, x, value, checks.axes(op, "axes", axes, x.ndim), starts, ends, steps)
    return write_slice(x, value, axes, starts, ends, steps, op=op)


def select_scatter(x: ArrayLike, values: ArrayLike, axis: int, index: ArrayLike) -> Array:
    """`x` with `values` as its entry `index` along `axis`. The index may be traced."""
    op = "select_scatter"
    x, values, index = checks.array(op, "x", x), checks.array(op, "values", values), checks.unwrapped(index)
    axis = checks.axis(op, "axis", axis, x.ndim)
    if is_known(index):
        index, size = checks.integer(op, "index", index), x.shape[axis]
        require_at_least(op, "index", f"lie in [-{size}, {size})", index, size, max(index + 1, -index))
    else:
        index = checks.integer_array(op, "index", index).reshape(())
    return write_slice(x, values, [axis], [index], [index + 1], [1], [axis], op=op)
