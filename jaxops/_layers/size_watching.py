"""Notes what Python learns of sizes while Paddle traces a layer, as the export holds only where that stays true.

A tensor's `shape` gives stand-ins for its numbers. Each thing that they reveal becomes a guard: an expression in the
sizes of tensors, with the result that it had. If every guard holds for other inputs, Python would take the same path
and pass Paddle the same numbers, so the export is the same. `size_guards.py` tests them when the model is called.
"""

import contextlib
import linecache
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

from jaxops._layers import call_stack, paddle_internals, watched_numbers
from jaxops._layers.tensors import imported_paddle
from jaxops._model import size_expressions
from jaxops._model.size_expressions import Expression
from jaxops._model.size_guards import ADVICE_IF_OPEN, Guard

# Paddle's functions that compare sizes only to reject bad input, or to choose between two ways to the same result.
_ONLY_CHECK = {"conv1d", "conv2d", "conv3d", "conv1d_transpose", "conv2d_transpose", "conv3d_transpose", "embedding"}
_ONLY_CHECK |= {"reshape", "split", "chunk", "where", "is_same_shape", "get_value_for_bool_tensor", "nll_loss"}
_ONLY_CHECK |= {"interpolate", "_interpolate_wrapper", "scaled_dot_product_attention", "layer_norm"}
_ENDLESS = (
    "Python iterates over an axis whose size is dynamic, which would never end. Write a `for` statement in a method, "
    "or give a paddle.static.InputSpec that fixes the size"
)


class SizeWatcher:
    """Without `follows_fixed`, the layer gets plain numbers for fixed sizes, and the inputs' sizes are all guarded."""

    def __init__(self, follows_fixed: bool) -> None:
        self._follows_fixed = follows_fixed
        self._trace: _Trace | None = None
        self.was_read_by_layer = False  # and not only by Paddle's functions

    def start(self, inputs: list[Any]) -> None:
        self._trace = _Trace(inputs)
        if not self._follows_fixed:
            self._trace.guard_inputs("a line that jaxops could not find")

    def stop(self) -> tuple[tuple[Guard, ...], list[Any]]:
        """The guards, and the tensors that they name by position."""
        assert self._trace
        self._trace.require_no_misreading()
        trace, self._trace = self._trace, None
        trace.is_over = True
        return tuple((*learned, place) for learned, place in trace.places.items()), trace.tensors

    @contextlib.contextmanager
    def watching(self, traced: Any) -> Iterator[None]:
        """`traced` is the class of Paddle's tensors while it traces."""
        usual = traced.shape.fget

        def shape(x: Any) -> Any:
            sizes = usual(x)
            if not self._trace:
                return sizes
            source, reader = _Source(x, self._trace), call_stack.paddle_caller()
            self.was_read_by_layer |= reader in ("", "convert_shape", "convert_len")
            # Paddle's own code knows what -1 means.
            follows = [self._follows_fixed if size >= 0 else not reader for size in sizes]
            kind = type(sizes) if type(sizes) in (list, tuple) else _Shape
            return kind([source.size(axis, n) if follows[axis] else n for axis, n in enumerate(sizes)])

        watched = property(shape, traced.shape.fset)
        plain_attributes = paddle_internals.attributes_converted(_plain)  # a `.pdmodel` takes only true numbers
        with mock.patch.object(traced, "shape", watched), _indexing_watched(traced), plain_attributes:
            try:
                yield
            except Exception:
                if self._trace:  # the error may follow from a misreading
                    self._trace.require_no_misreading()
                raise


class _Shape(list[Any]):
    """As `paddle.Size`, which would read each number that is put into it."""

    def __getitem__(self, index: Any) -> Any:
        found = super().__getitem__(index)
        return _Shape(found) if isinstance(index, slice) else found

    def __add__(self, other: Any) -> "_Shape":
        return _Shape([*self, *other])

    def __eq__(self, other: object) -> bool:
        return super().__eq__(list(other) if isinstance(other, tuple) else other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def numel(self) -> Any:
        return math.prod(self)


class _Source:
    """One reading of a tensor's shape."""

    def __init__(self, tensor: Any, trace: "_Trace") -> None:
        self.tensor, self.trace = tensor, trace
        self.input = next((x.name for x in trace.inputs if _is_same(x, tensor)), None)
        # Only a tensor outside branches and loops can be an output, and so be found in the file.
        self.is_outermost = tensor.block == trace.outermost

    def size(self, axis: int, size: int) -> Any:
        return watched_numbers.watched(size, ("size", self, axis, size), self.trace)


class _Trace:
    """What one call of `forward` learns."""

    def __init__(self, inputs: list[Any]) -> None:
        self.inputs, self.input_shapes = inputs, {x.name: tuple(x.shape) for x in inputs}
        self.outermost = imported_paddle().static.default_main_program().global_block()
        self.places: dict[tuple[Expression, Any], str] = {}
        self.tensors: list[Any] = []
        self.misread_at = ""  # the first line that took a dynamic size for -1
        self.is_over = False

    def require_no_misreading(self) -> None:
        if self.misread_at:
            raise TypeError(
                f"{self.misread_at}, which Paddle does not convert, takes a dynamic size for -1. {ADVICE_IF_OPEN}"
            )

    def learned(self, expression: Expression, result: Any) -> Any:
        if self.is_over:
            return result
        reader, sizes = call_stack.paddle_caller(), size_expressions.leaves(expression)
        is_open = any(size < 0 for *_, size in sizes)
        if _is_harmless(expression, result, reader, is_open):
            return result
        can_be_found = all(source.input or source.is_outermost for _, source, *_ in sizes)
        if is_open and not (can_be_found and isinstance(result, bool)):
            # Paddle's C++ may be the one that asks, and an exception would crash it. So the trace goes on, in vain.
            self.misread_at = self.misread_at or _place()
            return result if isinstance(result, bool) else type(result)(1)
        if can_be_found:
            self.places.setdefault((self._in_plain_values(expression), result), _place())
        else:
            self.guard_inputs(_place())
        return result

    def guard_inputs(self, place: str) -> None:
        for name, shape in self.input_shapes.items():
            for axis, size in enumerate(shape):
                if size >= 0:
                    self.places.setdefault((("size", name, axis, size), size), place)

    def _in_plain_values(self, expression: Expression) -> Expression:
        name, *operands = expression
        if name == "size":
            source, *rest = operands
            return name, source.input or self._position(source.tensor), *rest
        return expression if name == "constant" else (name, *map(self._in_plain_values, operands))

    def _position(self, tensor: Any) -> int:
        for position, known in enumerate(self.tensors):
            if _is_same(known, tensor):
                return position
        self.tensors.append(tensor)
        return len(self.tensors) - 1


def _is_same(a: Any, b: Any) -> bool:
    return a.is_same(b) if hasattr(a, "is_same") else a.name == b.name


def _is_harmless(expression: Expression, result: Any, reader: str, is_open: bool) -> bool:
    """Whether the export holds even where the result is another. `reader` is the function that asks, if Paddle's."""
    if reader in _ONLY_CHECK and isinstance(result, bool):
        return True
    if not isinstance(result, bool) and _is_asserting():  # an export drops an assertion on tensors
        return True
    if is_open and expression[0] == "size" and call_stack.is_inside("reshape"):  # it infers a size of -1
        return True
    # An index that is within the axis stays as it is. One beyond it is replaced: `x[:5]` of 3 rows becomes `x[:]`.
    if reader == "parse_index" and expression[0] in ("le", "ge") and not result:
        return True
    return _tests_for_open_size(expression, bool(reader))


def _tests_for_open_size(expression: Expression, is_paddles: bool) -> bool:
    """As `n == -1` and `n < 0` do. Paddle's own code also writes `n > 0`."""
    match expression:
        case ("eq" | "ne" | "lt" | "le" | "gt" | "ge" as comparison, ("size", *_), ("constant", bound)):
            return bound < 0 or (bound == 0 and (is_paddles or comparison in ("lt", "ge")))
    return False


@contextlib.contextmanager
def _indexing_watched(traced: Any) -> Iterator[None]:
    """Python iterates over a tensor by indexing it until it gets an `IndexError`, which a dynamic size never gives."""
    enumerated = paddle_internals.enumeration_class()
    usual_get, usual_set, usual_pair = traced.__getitem__, traced.__setitem__, enumerated.__getitem__

    def get_item(x: Any, index: Any) -> Any:
        if type(index) is int and not call_stack.is_subscripting():
            if index > 0 and x.shape[0] < 0:
                raise TypeError(_ENDLESS)
            if x.shape[0] >= 0 and index >= x.shape[0]:
                raise IndexError(f"the tensor has no row {index}")
        return usual_get(x, _plain(index))

    def set_item(x: Any, index: Any, value: Any) -> Any:
        return usual_set(x, _plain(index), watched_numbers.revealed(value))

    def get_pair(pairs: Any, index: Any) -> Any:
        if isinstance(pairs.len, traced) and not isinstance(index, traced):
            raise TypeError(_ENDLESS)
        return usual_pair(pairs, index)

    with (
        mock.patch.multiple(traced, __getitem__=get_item, __setitem__=set_item),
        mock.patch.object(enumerated, "__getitem__", get_pair),
    ):
        yield


def _plain(x: Any) -> Any:
    """For where Paddle tests `type(x) is int`."""
    if type(x) in (list, tuple):
        return type(x)(map(watched_numbers.revealed, x))
    return watched_numbers.revealed(x)


def _place() -> str:
    file, line = _running_line()
    return f"{Path(file).name}:{line}"


def _is_asserting() -> bool:
    return re.match(r"\s*assert\b", linecache.getline(*_running_line())) is not None


def _running_line() -> tuple[str, int]:
    """In the layer's own code."""
    for frame in call_stack.callers():
        file, line = paddle_internals.original_line(frame.f_code.co_filename, frame.f_lineno)
        if call_stack.is_users(file) or frame.f_code.co_name == "forward":
            break
    return file, line
