"""`x[key]` and `x[key] = value`, as calls of Paddle's ops. As in Paddle, integers and slices apply before arrays."""

import math
from typing import Any

import numpy as np

from jaxops._layers import paddle_internals
from jaxops._layers.recording.recorder import Recorder
from jaxops._layers.tensors import imported_paddle

_ALL, _FAR = slice(None), 2**31 - 1


def integer_if_known(recorder: Recorder, bound: Any) -> Any:
    """An int if it is known, and else a 0-d tensor."""
    if not recorder.builder.is_tensor(bound):
        return bound if bound is None else int(bound)
    known = recorder.tape.value(recorder.cell(bound))
    return imported_paddle().assign(bound).reshape([]).astype("int64") if known is None else int(known.item())


def _part(recorder: Recorder, part: Any) -> Any:
    """One index, as a number, a slice of numbers, None, an ellipsis, or a tensor with axes."""
    paddle = imported_paddle()
    if isinstance(part, slice):
        return slice(*(integer_if_known(recorder, bound) for bound in (part.start, part.stop, part.step)))
    if isinstance(part, list | tuple | range | np.ndarray | bool | np.bool_):
        part = paddle.to_tensor(
            part if isinstance(part, np.ndarray | bool | np.bool_) else list(part) or np.zeros(0, int)
        )
    if part is None or part is ...:
        return part
    is_array = recorder.builder.is_tensor(part) and (part.ndim or part.dtype == paddle.bool)
    return part if is_array else integer_if_known(recorder, part)


def _split(recorder: Recorder, x: Any, key: Any) -> tuple[list[Any], list[tuple[int, Any]]]:
    """An index of numbers and slices, and the arrays that index what that gives, each with its first axis."""
    paddle, parts = imported_paddle(), [_part(recorder, part) for part in (key if isinstance(key, tuple) else [key])]

    def is_array(part: Any) -> bool:
        return recorder.builder.is_tensor(part) and (part.ndim > 0 or part.dtype == paddle.bool)

    def width(part: Any) -> int:
        return 0 if part is None or part is ... else part.ndim if is_array(part) and part.dtype == paddle.bool else 1

    spare = x.ndim - sum(map(width, parts))
    if spare < 0 or sum(part is ... for part in parts) > 1:
        raise IndexError(f"{recorder.tape.origin.label} gives too many indices for {x.ndim} axes")
    basic: list[Any] = []
    arrays: list[tuple[int, Any]] = []
    for part in parts:
        if is_array(part):
            axis = sum(each is None or isinstance(each, slice) for each in basic)
            arrays.append((axis, part if part.ndim else part.reshape([1])))
            basic += [_ALL] * width(part) or [None]  # one boolean adds an axis, and selects all or nothing
        else:
            basic += [_ALL] * spare if part is ... else [part]
    return basic, arrays


def _sliced(recorder: Recorder, x: Any, basic: list[Any]) -> Any:
    paddle, axis = imported_paddle(), 0
    for part in basic:
        size = (*(recorder.kind(x).shape or ()), 1)[axis]
        if part is None:
            x = paddle.unsqueeze(x, [axis])
        elif not isinstance(part, slice):
            if type(part) is int and size >= 0 and not -size <= part < size:
                raise IndexError(f"{recorder.tape.origin.label} gives the index {part} for an axis of size {size}")
            x = paddle_internals.sliced(
                x, axis, part, _FAR if type(part) is int and part == -1 else part + 1, drops=True
            )
            continue
        elif (step := 1 if part.step is None else int(part.step)) != 1:
            first, last = (0, _FAR) if step > 0 else (-1, -_FAR)
            start, stop = (
                given if bound is None else int(bound) for bound, given in ((part.start, first), (part.stop, last))
            )
            x = paddle.strided_slice(x, [axis], [start], [stop], [step])
        elif part.start is not None or part.stop is not None:
            start, stop = 0 if part.start is None else part.start, _FAR if part.stop is None else part.stop
            x = paddle_internals.sliced(x, axis, start, stop, drops=False)
        axis += 1
    return x


def _gathered(recorder: Recorder, x: Any, arrays: list[tuple[int, Any]]) -> Any:
    paddle, axes, columns = imported_paddle(), list[int](), list[Any]()
    for axis, array in arrays:
        own = paddle.unbind(paddle.nonzero(array), 1) if array.dtype == paddle.bool else [array.astype("int64")]
        axes += range(axis, axis + len(own))
        columns += own
    if len({recorder.kind(column).shape for column in columns}) > 1:
        zeros = sum(map(paddle.zeros_like, columns))
        columns = [column + zeros for column in columns]
    if axes != list(range(len(axes))):
        x = paddle.transpose(x, [*axes, *(axis for axis in range(x.ndim) if axis not in axes)])
    y, depth = paddle.gather_nd(x, paddle.stack(columns, -1)), columns[0].ndim
    before = axes[0] if axes[-1] - axes[0] < len(axes) else 0  # arrays side by side leave their axes in that place
    if not before:
        return y
    return paddle.assign(
        paddle.transpose(y, [*range(depth, depth + before), *range(depth), *range(depth + before, y.ndim)])
    )


def get_item(recorder: Recorder, x: Any, key: Any) -> Any:
    basic, arrays = _split(recorder, x, key)
    y = _sliced(recorder, x, basic)
    return _gathered(recorder, y, arrays) if arrays else recorder.alias(x, detached=False) if y is x else y


def set_item(recorder: Recorder, x: Any, key: Any, value: Any) -> None:
    paddle, cell = imported_paddle(), recorder.cell(x)
    if not recorder.builder.is_tensor(value):
        value = recorder.constant(np.array(value).astype(recorder.kind(x).dtype))
    has_gradient = paddle.is_grad_enabled()
    if has_gradient and not value.stop_gradient:  # Paddle then lets the gradient of the other elements through too
        cell.stop_gradient = cell.is_stopped = False
    new = recorder.cell(_written(recorder, x, *_split(recorder, x, key), value.astype(x.dtype)))
    recorder.write(cell, new.name, has_gradient, new.stop_gradient)


def _span(part: int | slice) -> tuple[int, int, int]:
    if isinstance(part, slice):
        return part.start or 0, _FAR if part.stop is None else part.stop, part.step or 1
    return part, part + 1 or _FAR, 1


def _written(recorder: Recorder, x: Any, basic: list[Any], arrays: list[tuple[int, Any]], value: Any) -> Any:
    paddle, shape, value_shape = imported_paddle(), recorder.kind(x).shape or (), recorder.kind(value).shape or ()
    while len(value_shape) > len(shape) and value_shape[0] == 1:
        value, value_shape = value[0], value_shape[1:]
    parts = [part for part in basic if part is not None]
    bounds = [each for part in parts for each in ((part.start, part.stop) if isinstance(part, slice) else [part])]
    if not arrays and len(parts) == len(basic) and not any(map(recorder.builder.is_tensor, bounds)):
        _sliced(recorder, x, basic)  # it checks the indices
        spans = {axis: _span(part) for axis, part in enumerate(parts) if part != _ALL}
        dropped = [axis for axis, part in enumerate(parts) if not isinstance(part, slice)]
        if not spans:
            return paddle.where(paddle.zeros_like(x, "bool"), x, value)
        if -1 in shape and all(shape[axis] >= 0 for axis in spans):
            return _written_beside_selection(recorder, x, parts, value)
        if all(step > 0 for *_, step in spans.values()):
            return paddle_internals.with_slices_set(x, value, spans, dropped)
    if (
        len(arrays) == 1
        and arrays[0][1].dtype == paddle.bool
        and all(isinstance(p, slice) and p == _ALL for p in basic)
    ):
        (_, mask), after = arrays[0], x.ndim - arrays[0][0] - arrays[0][1].ndim
        if (
            set(value_shape[: len(value_shape) - after]) <= {1} and len(value_shape) <= x.ndim
        ):  # the same for each position
            return paddle.where(paddle.unsqueeze(mask, [-1] * after) if after else mask, value, x)
    if -1 in shape:
        return _written_in_selection(recorder, x, basic, arrays, value)
    positions = _sliced(recorder, recorder.constant(np.arange(math.prod(shape)).reshape(shape)), basic)
    positions = _gathered(recorder, positions, arrays) if arrays else positions
    if not positions.ndim:
        positions = positions.reshape([1])
    return paddle.index_put(x.reshape([-1]), (positions,), value).reshape(list(shape))


def _written_beside_selection(recorder: Recorder, x: Any, parts: list[Any], value: Any) -> Any:
    """As in `boxes[:, 2] = ...`. Each fixed axis is joined from its old and its new entries, which padding allows."""
    paddle = imported_paddle()
    axis = next((axis for axis, part in enumerate(parts) if part != _ALL), None)
    if axis is None:
        return paddle.where(paddle.zeros_like(x, "bool"), x, value)
    size = x.shape[axis]
    chosen = np.arange(size)[parts[axis]]
    inner = _sliced(recorder, x, parts[: axis + 1])
    new = _written_beside_selection(recorder, inner, [*parts[:axis], *[_ALL] * chosen.ndim, *parts[axis + 1 :]], value)
    order = np.arange(size)
    order[chosen] = size + np.arange(chosen.size).reshape(chosen.shape)
    return paddle.concat([x, new if chosen.ndim else new.unsqueeze(axis)], axis).index_select(
        recorder.constant(order), axis
    )


def _written_in_selection(
    recorder: Recorder, x: Any, basic: list[Any], arrays: list[tuple[int, Any]], value: Any
) -> Any:
    """Only arrays for the leading axes can do without the sizes. Any other index reads them."""
    is_leading = bool(arrays) and len(basic) == sum(
        a.ndim if a.dtype == imported_paddle().bool else 1 for _, a in arrays
    )
    if not is_leading:
        int(x.size)
    return imported_paddle().index_put(x, tuple(array for _, array in arrays), value)
