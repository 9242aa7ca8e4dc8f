"""What a tensor does while a layer is recorded. The methods that Paddle writes in Python stay its own."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxops._base.dtypes import dtype_kind
from jaxops._layers import call_stack, paddle_internals
from jaxops._layers.recording import indexing, replacements
from jaxops._layers.recording.paths import Restart
from jaxops._layers.recording.recorder import Recorder
from jaxops._layers.tensors import imported_paddle
from jaxops.errors import ValueReadError

ARITHMETIC = {
    "add": "add",
    "sub": "subtract",
    "mul": "multiply",
    "truediv": "divide",
    "floordiv": "floor_divide",
    "mod": "remainder",
    "pow": "pow",
    "matmul": "matmul",
}
COMPARISONS = {
    "lt": "less_than",
    "le": "less_equal",
    "gt": "greater_than",
    "ge": "greater_equal",
    "eq": "equal",
    "ne": "not_equal",
}
_NUMBERS = (bool, int, float, complex)
_KINDS = ("boolean", "integer", "floating", "complex")


class StandIn:
    """Each attribute of `tensor` that is defined here replaces Paddle's."""

    def __init__(self, recorder: Recorder, tensor: Any) -> None:
        self._recorder, self._tensor, self._cell = recorder, tensor, recorder.cell(tensor)
        self._paddle, self._tape = imported_paddle(), recorder.tape
        self._shape: tuple[int, ...] = self._tape.types[self._cell.name].shape or ()
        self._dtype = jnp.dtype(self._tape.types[self._cell.name].dtype)

    @property
    def shape(self) -> Any:
        sizes: list[Any] = getattr(self._paddle, "Size", list)()  # its constructor would take only true integers
        sizes.extend([size if size >= 0 else self._count(axis) for axis, size in enumerate(self._shape)])
        return sizes

    def _count(self, axis: int) -> Any:
        count = self._paddle.shape(self._tensor)[axis].astype("int64")
        self._tape.explored.has_guessed, cell = True, self._recorder.cell(count)
        cell.is_number, cell.counts = (
            True,
            self._tape.selections.get(self._cell.name, "") * (self._shape.count(-1) == 1),
        )
        return count

    @property
    def size(self) -> Any:
        own = NotImplemented if -1 in self._shape else self._recorder.builder.python_attribute(self._tensor, "size")
        return math.prod(self.shape) if own is NotImplemented else own

    @property
    def ndim(self) -> int:
        return len(self._shape)

    @property
    def dtype(self) -> Any:
        return getattr(self._paddle, self._dtype.name)

    @property
    def place(self) -> Any:
        return paddle_internals.current_place()

    @property
    def name(self) -> str:
        return self._cell.name

    @property
    def stop_gradient(self) -> bool:
        return self._cell.stop_gradient

    @stop_gradient.setter
    def stop_gradient(self, stops: bool) -> None:
        cell = self._cell
        if stops and not cell.stop_gradient and call_stack.is_called_by_user():
            # An export has one flag for all the uses of a value, on all paths.
            is_on_a_path = any(region.sides for region in self._recorder.paths.regions)
            self._tape.explored.hides_gradients |= cell.was_read or is_on_a_path
            cell.keeps_history = True
        self._tape.explored.hides_gradients |= cell.keeps_history and not stops
        # A constant has nothing to stop, and an input that is later written into it may have a gradient in JAX.
        cell.stop_gradient, cell.is_stopped = bool(stops), bool(stops) and not self._tape.is_constant(cell.name)

    @property
    def data(self) -> Any:
        return self.detach()

    @data.setter
    def data(self, value: Any) -> None:
        self.set_value(value)

    @property
    def grad(self) -> None:
        replacements.derivative(self._recorder)

    def retain_grads(self) -> None:
        """It changes only `grad`."""

    def element_size(self) -> int:
        return self._dtype.itemsize

    def is_dist(self) -> bool:
        return False

    def is_dense(self) -> bool:
        return True

    is_sparse = is_sparse_coo = is_sparse_csr = is_selected_rows = is_dist
    has_values = is_dense

    def detach(self) -> Any:
        return self._recorder.alias(self._tensor, detached=True)

    def detach_(self) -> Any:
        """Unlike the flag alone, it also drops the tensor's history."""
        self.stop_gradient = True
        if self._cell.keeps_history and (name := self._tape.current(self._cell)) not in self._tape.graph.weight_names:
            self._tape.insert("_stop_gradient", self._tape.types[name], {"X": name}, name)
            self._cell.keeps_history = False
        return self._tensor

    def shared(self) -> Any:
        return self._recorder.alias(self._tensor, detached=False)

    def clone(self, *_: Any) -> Any:
        return self._paddle.assign(self._tensor)

    def __deepcopy__(self, _: Any) -> Any:
        return self.clone().detach()

    def cpu(self, *_: Any, **__: Any) -> Any:
        return self._tensor

    cuda = pin_memory = cpu

    def contiguous(self) -> Any:
        """As in Paddle, the tensor itself moves to new memory if it has to."""
        self._tape.make_contiguous(self._cell)
        return self._tensor

    def set_value(self, value: Any, *_: Any) -> Any:
        value = value if self._recorder.builder.is_tensor(value) else self._paddle.to_tensor(value)
        if self._recorder.kind(value)[:2] != (self._shape, self._dtype):
            raise ValueError(
                f"set_value: a {self._recorder.kind(self._tensor)} is given a {self._recorder.kind(value)}"
            )
        self._tape.explored.hides_gradients |= not value.stop_gradient  # an export would pass it on
        self._recorder.write(self._cell, self._tape.read(self._recorder.cell(value), False), has_gradient=False)
        return self._tensor

    copy_ = set_value

    def numpy(self, *_: Any) -> np.ndarray:
        return self._recorder.value(self._tensor, "`numpy()`, or by a call of NumPy")

    def item(self, *position: int) -> Any:
        """Paddle's own functions call it on sizes and bounds, which their ops also take as tensors."""
        if self._tape.value(self._cell) is None and math.prod(self._shape) == 1 and call_stack.paddle_caller():
            number = self._paddle.reshape(self.detach(), [])
            self._tape.explored.has_guessed, cell = True, self._recorder.cell(number)
            cell.is_number, cell.counts = True, self._cell.counts
            return number
        return self._recorder.value(self._tensor, "`item()`").item(*position)

    def __int__(self) -> int:
        return int(self._number("`int()`, `range()` or as a list's index"))

    __index__ = __int__

    def __float__(self) -> float:
        return float(self._number("`float()`, or by a function of `math`"))

    def _number(self, use: str) -> Any:
        """Paddle's C++ may be the one that asks, and an exception would crash it. The tape raises at its next step."""
        try:
            return self._recorder.value(self._tensor, use).item()
        except ValueReadError:
            if not self._recorder.builder.is_eager(self._tensor):  # C++ reads no other kind
                raise
            return 1

    def __bool__(self) -> bool:
        """To Paddle, a negative tensor is false."""
        if self._dtype == np.bool_:
            condition = self._tensor
        else:
            condition = self._tensor != 0 if self._cell.is_number else self._tensor > 0
            if self._dtype.kind not in "iu":  # an export takes any number but 0 for true; integers are counts
                self._tape.explored.lost_in_export.add(self._recorder.cell(condition).name)
        if self._recorder.builder.is_tensor(condition) and set(self._shape) - {1, -1}:
            raise ValueError(f"{self._tape.origin.label} tests a tensor of shape {self._shape}, which is not one value")
        return condition if isinstance(condition, bool) else self._recorder.decide(condition)

    def __len__(self) -> int:
        """`len` insists on a true `int`. So the caller's module gets a `len` of ours, and the layer runs again."""
        if not self._shape and call_stack.paddle_caller():  # C++ takes it for a list, and would crash on an exception
            self._recorder.unsupported("gives a tensor where Paddle's graphs take only a list of numbers")
            return 0
        if not self._shape:
            raise TypeError("len() of a 0-D tensor")
        caller, modules = next(call_stack.callers()), self._tape.explored.modules_with_len
        if self._shape[0] < 0 and "len" in caller.f_code.co_names and "len" not in caller.f_globals:
            modules.append(caller.f_globals)
            raise self._tape.ended_by(Restart())
        return int(self.shape[0])

    def __hash__(self) -> int:
        return hash(id(self._tensor if self._recorder.builder.is_eager(self._tensor) else self._cell))

    def __repr__(self) -> str:
        return f"Tensor({self._tape.types[self._cell.name]}, being recorded)"

    __str__ = __repr__

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec else repr(self)

    def __getitem__(self, key: Any) -> Any:
        if self._shape[:1] == (-1,) and type(key) is int and call_stack.is_iterating():
            int(self.shape[0])  # only an `IndexError` would end the loop
        return indexing.get_item(self._recorder, self._tensor, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        indexing.set_item(self._recorder, self._tensor, key, value)

    def operate(self, name: str, other: Any, *, is_reflected: bool = False) -> Any:
        """`tensor + other` and its kin, with eager Paddle's dtypes."""
        paddle, recorder, x = self._paddle, self._recorder, self._tensor
        other = other.item() if isinstance(other, np.generic) else other
        other = paddle.to_tensor(other) if isinstance(other, np.ndarray) else other
        is_scalar = isinstance(other, _NUMBERS)
        if not is_scalar and not recorder.builder.is_tensor(other):
            return NotImplemented
        theirs = None if is_scalar else recorder.cell(other)
        if name in COMPARISONS and self._cell.counts and (known := self._compared_count(name, other)) is not None:
            return known
        if is_scalar:
            kind = dtype_kind(np.result_type(type(other)))
            if _KINDS.index(kind) > _KINDS.index(dtype_kind(self._dtype)):
                x = x.astype({"integer": "int64", "floating": "float32", "complex": "complex64"}[kind])
        operands = [x, other]
        if name == "truediv" and not any(
            jnp.issubdtype(jnp.dtype(recorder.kind(each).dtype), jnp.inexact) for each in operands[: 2 - is_scalar]
        ):
            operands[: 2 - is_scalar] = [each.astype("float32") for each in operands[: 2 - is_scalar]]
        result = self._applied(name, operands[0], operands[1], is_reflected)
        cell = recorder.cell(result)
        cell.is_number = self._cell.is_number and (theirs is None or theirs.is_number)
        if name == "mul" and (theirs.counts == self._cell.counts if theirs else other.real > 0):
            cell.counts = self._cell.counts
        elif name in COMPARISONS and self._cell.counts and is_scalar:
            if_empty, if_one, if_more = (getattr(operator, name)(count, other) for count in (0, 1, 2**62))
            cell.tests = (self._cell.counts, if_one) if if_empty != if_one == if_more and other <= 1 else None
        return result

    def _applied(self, name: str, x: Any, other: Any, is_reflected: bool) -> Any:
        paddle = self._paddle
        if not self._recorder.builder.is_tensor(other):
            is_float = dtype_kind(jnp.dtype(self._recorder.kind(x).dtype)) == "floating"
            if is_float and name in ("add", "sub", "mul"):  # these do not round the number to half precision
                sign = -1.0 if name == "sub" else 1.0
                factor, shift = (other, 0) if name == "mul" else (sign, other) if is_reflected else (1.0, sign * other)
                return paddle.scale(x, float(factor), float(shift))
            if name == "pow" and not is_reflected:
                return paddle.pow(x, other if is_float else int(other))
            other = self._recorder.constant(np.array(other).astype(self._recorder.kind(x).dtype))
        function = getattr(paddle, (ARITHMETIC | COMPARISONS)[name])
        return function(other, x) if is_reflected else function(x, other)

    def _compared_count(self, name: str, other: Any) -> bool | None:
        """The result, where it needs no branch."""
        compare, is_scalar = getattr(operator, name), isinstance(other, _NUMBERS)
        if name in ("eq", "ne") and call_stack.paddle_caller():
            # Paddle's own functions only check shapes, or take a short cut. Their ops broadcast, or find the mismatch.
            return compare(True, not is_scalar)
        least = int(self._cell.counts in self._tape.known.not_empty)
        return (
            compare(least, other)
            if is_scalar and compare(least, other) == compare(2**62, other) and other <= least
            else None
        )


def _operator(name: str, is_reflected: bool) -> Callable[[StandIn, Any], Any]:
    return functools.partialmethod(StandIn.operate, name, is_reflected=is_reflected)  # type: ignore[return-value]


for _name in (*ARITHMETIC, *COMPARISONS):
    setattr(StandIn, f"__{_name}__", _operator(_name, False))
for _name in ARITHMETIC:
    setattr(StandIn, f"__r{_name}__", _operator(_name, True))


def attribute(recorder: Recorder, tensor: Any, name: str) -> Any:
    """`tensor.name`."""
    if name == "__class__":
        if recorder.builder.is_eager(tensor):
            return type(tensor)
        is_size = call_stack.is_patch_called_by_user() and recorder.cell(tensor).counts
        return int if is_size else imported_paddle().Tensor
    own = paddle_internals.PRIVATE_METHODS.get(name, name)
    if own in vars(StandIn) and (own != name or hasattr(imported_paddle().Tensor, name)):
        return getattr(StandIn(recorder, tensor), own)
    if name in (attributes := recorder.cell(tensor).attributes):
        return attributes[name]
    found = recorder.builder.python_attribute(tensor, name)
    if found is NotImplemented:
        raise recorder.unsupported(f"uses `Tensor.{name}`, which jaxops cannot record")
    return found


def set_attribute(recorder: Recorder, tensor: Any, name: str, value: Any) -> None:
    if getattr(vars(StandIn).get(name), "fset", None):
        setattr(StandIn(recorder, tensor), name, value)
    elif name == "requires_grad":
        StandIn(recorder, tensor).stop_gradient = not value
    else:
        recorder.cell(tensor).attributes[name] = value
