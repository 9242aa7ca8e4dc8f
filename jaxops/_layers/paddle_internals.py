"""All that touches Paddle's private parts. When a release of Paddle moves one, this is the file to change."""

import contextlib
import ctypes
import functools
import importlib.util
import inspect
import re
import sys
import traceback
import types
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple
from unittest import mock

import jax.numpy as jnp
import numpy as np

from jaxops._base.dtypes import CODES
from jaxops._graph.graph import Type
from jaxops._layers import call_stack
from jaxops._layers.patches import Patches
from jaxops._layers.tensors import imported_paddle


@contextlib.contextmanager
def _writes_kept(trains: bool) -> Iterator[None]:
    """Keeps the effect of in-place methods, such as `y.scale_(3.0)`, which PIR's exporter turns into plain calls.

    Paddle keeps a table for `y[i] = v`, by which converted code reads the newest value of a tensor. The results of
    these methods go into it too. The table knows nothing of views, so the check has to find a write through one.
    Only an export that `trains` writes to buffers.
    """
    paddle = imported_paddle()
    usual = paddle.tensor.creation._to_tensor_static

    def to_tensor(data: Any, *rest: Any, **options: Any) -> Any:
        """It copies in the live layer, so a write to its result must not show in `data`."""
        return usual(paddle.assign(data) if isinstance(data, paddle.pir.Value) else data, *rest, **options)

    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch.object(paddle.tensor.creation, "_to_tensor_static", to_tensor))
        for owner in (paddle.pir.Value, paddle, paddle.nn.functional):
            names = [name for name, x in vars(owner).items() if re.fullmatch(r"[a-z]\w*_", name) and callable(x)]
            methods: dict[str, Any] = {name: _keeping(owner, name, trains) for name in names}
            stack.enter_context(mock.patch.multiple(owner, **methods))
        yield


def _keeping(owner: Any, name: str, trains: bool) -> Callable[..., Any]:
    paddle, usual = imported_paddle(), getattr(owner, name)

    @paddle.jit.not_to_static
    def write(*arguments: Any, **options: Any) -> Any:
        result, target = usual(*arguments, **options), arguments[0] if arguments else options.get("x")
        if not isinstance(target, paddle.pir.Value):
            return result
        if result is None:  # some do nothing at all while Paddle traces
            result = getattr(owner, name.removesuffix("_"))(*arguments, **options)
        if not isinstance(result, paddle.pir.Value) or result.is_same(target):
            return result
        if trains and target.persistable:
            paddle.assign(result, target)
            return target
        if result.block != target.block and call_stack.discards_result():  # the table ends with the block
            raise NotImplementedError(f"a branch or a loop loses what `{name}` writes; write `y = y.{name}(...)`")
        newest = _exporters_tables()._global_inplace_map
        newest.add(paddle.static.default_main_program(), target, result)
        return result

    return write


def writes_pir() -> bool:
    return getattr(imported_paddle().framework, "use_pir_api", bool)()


def traced_class() -> Any:
    """The class of Paddle's tensors while it traces."""
    paddle = imported_paddle()
    return paddle.pir.Value if writes_pir() else paddle.static.Variable


@contextlib.contextmanager
def exporter_mended(as_traced: bool) -> Iterator[None]:
    """Paddle's exporter, changed where it would not do what the layer does."""
    paddle = imported_paddle()
    usual, traced = paddle.nn.Layer.__setattr__, traced_class()

    def set_attribute(layer: Any, name: str, value: Any) -> None:
        """A tensor that a call left on the layer, as `weight_norm` does, is a buffer, and would be read as it was."""
        is_leftover = isinstance(value, traced) and name in layer._non_persistable_buffer_names_set
        if is_leftover and (name in vars(layer) or not _was_read(getattr(layer, name, None))):
            vars(layer)[name] = value
        else:
            usual(layer, name, value)

    @paddle.jit.not_to_static
    def set_value(buffer: Any, value: Any) -> None:
        paddle.assign(value, buffer)

    def full(usual: Any, shape: Any, value: Any, *rest: Any, **options: Any) -> Any:
        """An operator calls it for an operand that is no tensor, and it would crash the process on an array."""
        if isinstance(value, np.ndarray | list | tuple):
            value = np.asarray(value).item()
        return usual(shape, value, *rest, **options)

    with contextlib.ExitStack() as stack:
        stack.enter_context(paddle.set_grad_enabled(True))
        stack.enter_context(mock.patch.object(paddle.nn.Layer, "__setattr__", set_attribute))
        if writes_pir():
            # They go by a program's address, so what a failed export leaves in them can crash a later one.
            tables = _exporters_tables()
            stack.enter_context(mock.patch.multiple(tables._global_parameter_recorder, params_dict={}, tensor2value={}))
            stack.enter_context(mock.patch.object(tables._global_inplace_map, "params_dict", {}))
            stack.enter_context(_writes_kept(as_traced))
            stack.enter_context(ops_replaced(dict.fromkeys(_buildable_ops(), _built)))
            stack.enter_context(ops_replaced({"full": full}))
            stack.enter_context(_block_arguments_copied(paddle))
        if as_traced:
            stack.enter_context(mock.patch("paddle.static.pir_io._inference_optimize"))  # it sets `is_test` everywhere
            stack.enter_context(mock.patch.object(traced, "set_value", set_value, create=True))
        yield


def _buildable_ops() -> set[str]:
    """The functions of `_C_ops` that can add an op to a program."""
    paddle = imported_paddle()
    buildable = vars(paddle.base.core.pir.ops)
    return {name for name, x in vars(paddle._C_ops).items() if inspect.isbuiltin(x) and x is buildable.get(name)}


def _built(usual: Any, *arguments: Any, **options: Any) -> Any:
    """While it builds, C++ takes fewer forms of a number than eager Paddle does. It crashes on some of the others."""

    def accepted(x: Any) -> Any:
        if type(x) is str and _NUMBER.fullmatch(x):
            return float(x)
        if type(x) is np.ndarray:
            return x.item() if x.size == 1 else x.tolist()
        return list(map(_size_tensor, x)) if _mixes_tensors_and_integers(x) else x

    return usual(*map(accepted, arguments), **options)


def _is_tensor(x: Any) -> bool:
    """`isinstance` would ask a stand-in for its class."""
    paddle = imported_paddle()
    return issubclass(type(x), (paddle.pir.Value, paddle.Tensor))


def _mixes_tensors_and_integers(x: Any) -> bool:
    has_tensor = issubclass(type(x), list | tuple) and any(map(_is_tensor, x))
    return has_tensor and any(not _is_tensor(item) and isinstance(item, int | np.integer) for item in x)


def _size_tensor(n: Any) -> Any:
    return n.reshape([]).astype("int64") if _is_tensor(n) else imported_paddle().full([], n, "int64")


def _block_arguments_copied(paddle: Any) -> Any:
    """A context. `Block.args` gives pointers into a list that is freed when a loop gains a variable.

    pybind11 then takes such a pointer for any new value that lands at its address, which crashes the process.
    """
    usual = paddle.pir.Block.args
    return mock.patch.object(paddle.pir.Block, "args", lambda block: [value._clone() for value in usual(block)])


def _was_read(buffer: Any) -> bool:
    if buffer is None or writes_pir():
        return buffer is not None and not buffer.use_empty()
    return any(buffer.name in op.input_arg_names for block in buffer.block.program.blocks for op in block.ops)


def _exporters_tables() -> Any:
    """The module in which Paddle keeps the weights and the written tensors of each program that it traces."""
    names = (f"paddle.jit.{package}.parameter_recorder" for package in ("dy2static", "pir_dy2static"))  # it has moved
    return importlib.import_module(next(name for name in names if importlib.util.find_spec(name)))


def with_every_gradient() -> Any:
    """A context in which gradients are dense, and a batch norm's weight and bias get one if the other is frozen."""

    def embedding(usual: Any, ids: Any, table: Any, padding: int, sparse: bool) -> Any:
        return usual(ids, table, padding, False)

    def thawed(x: Any) -> Any:
        if x is not None and x.stop_gradient:
            x = x.detach()
            x.stop_gradient = False
        return x

    def batch_norm(usual: Any, x: Any, mean: Any, variance: Any, weight: Any, bias: Any, *rest: Any) -> Any:
        if any(part is not None and not part.stop_gradient for part in (weight, bias)):
            weight, bias = thawed(weight), thawed(bias)
        return usual(x, mean, variance, weight, bias, *rest)

    return ops_replaced({"embedding": embedding, "batch_norm": batch_norm})


@contextlib.contextmanager
def ops_replaced(replacements: Mapping[str, Callable[..., Any]]) -> Iterator[None]:
    """Each replacement gets Paddle's own function of that name, and then its arguments."""
    ops = imported_paddle()._C_ops
    with Patches() as patches:
        for name in replacements.keys() & vars(ops).keys():
            patches.replace(ops, name, replacements[name])
        yield


def attributes_converted(convert: Callable[[Any], Any]) -> Any:
    """A context in which the attributes of a `.pdmodel`'s nodes pass through `convert`."""
    node = imported_paddle().base.framework.Operator
    usual = node._update_desc_plain_attr
    return mock.patch.object(node, "_update_desc_plain_attr", lambda op, name, value: usual(op, name, convert(value)))


def enumeration_class() -> Any:
    """What converted code gets from `enumerate(tensor)`."""
    return imported_paddle().jit.dy2static.convert_operators.VariableTuple


def original_line(file: str, line: int) -> tuple[str, int]:
    """Paddle runs a rewritten copy of the layer's code, and keeps a table of its lines."""
    origin = imported_paddle().jit.dy2static.origin_info.global_origin_info_map.get((file, line))
    return (origin.location.filepath, origin.location.lineno) if origin else (file, line)


def dtype_name(spec: Any) -> str:
    return imported_paddle().base.data_feeder.convert_dtype(spec.dtype)


def without_data_parallel(layer: Any) -> Any:
    return layer._layers if isinstance(layer, imported_paddle().DataParallel) else layer


def add_first_pre_hook(layer: Any, hook: Callable[..., Any]) -> None:
    layer.register_forward_pre_hook(hook)
    layer._forward_pre_hooks.move_to_end(next(reversed(layer._forward_pre_hooks)), last=False)


def has_values(tensor: Any) -> bool:
    """An RNN holds a tensor that has none."""
    return tensor._is_initialized()


def own_weight_names(layer: Any) -> list[str]:
    return [name for name, x in (layer._parameters | layer._buffers).items() if x is not None]


def buffers_of(layer: Any) -> dict[str, Any]:
    """Under each of their names."""
    own = {name: x for name, x in layer._buffers.items() if x is not None}
    parts = ((prefix, part) for prefix, part in layer._sub_layers.items() if part is not None)
    return own | {f"{prefix}.{name}": x for prefix, part in parts for name, x in buffers_of(part).items()}


def attribute_text(keys: tuple[Any, ...]) -> str:
    """How a layer's code reaches what these keys lead to, from its `__dict__` on."""
    return ".".join(str(key) for key in ("self", *keys) if key not in ("_sub_layers", "_buffers"))


def drop_buffer(layer: Any, name: str) -> None:
    layer._buffers.pop(name, None)


def frozen_statistics(layer: Any) -> list[Any]:
    """Its running mean and variance, if it is a batch norm that does not use the batch."""
    is_frozen = getattr(layer, "_use_global_stats", False) or not layer.training
    return [getattr(layer, name) for name in ("_mean", "_variance") if is_frozen and hasattr(layer, name)]


def release() -> tuple[int, ...]:
    """A development build calls itself 0.0.0, and is newer than any other."""
    number = tuple(map(int, re.findall(r"\d+", imported_paddle().__version__)[:2]))
    return number if any(number) else (sys.maxsize,)


def has_views() -> bool:
    return imported_paddle().get_flags("FLAGS_use_stride_kernel")["FLAGS_use_stride_kernel"]


def current_place() -> Any:
    place = imported_paddle().base.core.Place()
    place.set_place(imported_paddle().framework._current_expected_place())
    return place


def legacy_slots(op: str) -> tuple[list[str], list[str]]:
    """The names of the tensors that a function of `_legacy_C_ops` takes, and of those that it returns."""
    ops = imported_paddle().base.core.eager.ops.legacy
    return ops.get_core_ops_args_info().get(op, []), ops.get_core_ops_returns_info().get(op, [])


def sliced(x: Any, axis: int, start: Any, end: Any, *, drops: bool) -> Any:
    return imported_paddle()._C_ops.slice(x, [axis], [start], [end], [1], [axis] * drops)


def with_slices_set(x: Any, value: Any, bounds: Mapping[int, tuple[int, int, int]], dropped: list[int]) -> Any:
    """`bounds` has a start, an end and a step, by axis."""
    starts, ends, steps = map(list, zip(*bounds.values()))
    return imported_paddle()._C_ops.set_value_with_tensor(x, value, starts, ends, steps, list(bounds), dropped, [])


# The methods in C++ that Paddle's own Python calls, each with the name of its stand-in.
PRIVATE_METHODS = {
    "_is_initialized": "has_values",
    "_copy_to": "clone",
    "_new_shared_tensor": "shared",
    "_tensor_use_gpudnn": "cpu",
}
_NUMBER = re.compile(r"[-+]?(inf|nan|(\d+\.?|\.\d)\d*(e[-+]?\d+)?)")
# While it builds, C++ takes a list of tensors as sizes only if all have one shape and dtype.
_OPS_WITH_SIZES = ("reshape", "reshape_", "expand", "full", "slice", "strided_slice", "tile", "uniform", "gaussian")
_SPECIAL_METHODS = re.compile(
    r"__(r?(add|sub|mul|truediv|floordiv|mod|pow|matmul|and|or|xor|lshift|rshift)|lt|le|gt|ge|eq|ne|neg|pos|abs|invert"
    r"|bool|int|float|complex|index|len|hash|repr|str|format|deepcopy|getitem|setitem|array)__"
)


class BuiltOp(NamedTuple):
    name: str
    operands: list[list[Any]]  # the keys of each operand's tensors
    results: list[list[tuple[Any, Type]]]
    attrs: dict[str, Any]


class Handlers(NamedTuple):
    """What stands in for Paddle's own code. Those from `call_layer` on get that code as their first argument."""

    operand: Callable[[Any], Any]
    integer_if_known: Callable[[Any], Any]
    attribute: Callable[[Any, str], Any]
    set_attribute: Callable[[Any, str, Any], None]
    eager_only_op: Callable[..., Any]  # it gets the op's name first, as does the next
    legacy_op: Callable[..., Any]
    call_layer: Callable[..., Any]
    apply_py_layer: Callable[..., Any]
    to_tensor: Callable[..., Any]
    broadcast_shape: Callable[..., Any]
    derivative: Callable[..., Any]


class OpBuilder(Patches):
    """A context in which this thread's Python is eager Paddle's, while its C++ builds ops, as it does for an export.

    Without a tracer, each function of `_C_ops` adds an op to a program, and returns a `pir.Value`.
    """

    # Programs whose values may still be held, each with the number of values that there were before it.
    _retired: list[tuple[Any, int]] = []

    def __init__(self) -> None:
        super().__init__()
        paddle = self._paddle = imported_paddle()
        self._value, self._tracer = paddle.pir.Value, paddle.base.framework._dygraph_tracer()
        self._methods = dict(vars(paddle.Tensor))
        self._lists: dict[Any, list[Any]] = {}  # the keys of the tensors in each list that C++ has made
        # A value points into its program, so reading one whose program is gone would crash the process.
        programs, count = (paddle.pir.Program(), paddle.pir.Program()), sys.getrefcount(self._value)
        self._retired[:] = [*(entry for entry in self._retired if entry[1] < count), (programs, count)]
        self._new, self._taken = (program.global_block() for program in programs)
        self.callback(self._take_ops)  # a program aborts the process if it is freed while the other uses its values
        self.callback(paddle.pir.set_insertion_point, paddle.pir.get_current_insertion_point())
        paddle.pir.set_insertion_point_to_block_end(self._new)
        self.callback(paddle.base.core._switch_tracer, self._tracer)
        paddle.base.core._switch_tracer(None)

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Paddle is as usual meanwhile."""
        thread, self.thread = self.thread, None
        self._paddle.base.core._switch_tracer(self._tracer)
        try:
            yield
        finally:
            self.thread = thread
            self._paddle.base.core._switch_tracer(self._tracer if thread is None else None)

    def is_eager(self, x: Any) -> bool:
        return issubclass(type(x), self._paddle.Tensor)

    is_tensor = staticmethod(_is_tensor)

    def key(self, tensor: Any) -> Any:
        """Several Python objects may stand for one value."""
        return self._value.hash(tensor) if type(tensor) is self._value else ("eager", id(tensor))

    def placeholder(self, kind: Type) -> Any:
        dtype = getattr(self._paddle, jnp.dtype(kind.dtype).name)
        return self._paddle._pir_ops.data("x", list(kind.shape or ()), dtype, self._paddle.base.core.Place())

    def python_attribute(self, tensor: Any, name: str) -> Any:
        """What an eager tensor would give, or `NotImplemented` if C++ would compute that."""
        if self.is_eager(tensor) and (name not in self._methods or name in ("persistable", "is_leaf", "__dict__")):
            return object.__getattribute__(tensor, name)
        if name not in self._methods:
            raise AttributeError(f"'Tensor' object has no attribute {name!r}")
        if name == "type":
            return self._paddle.base.core.VarDesc.VarType.DENSE_TENSOR
        found = self._methods[name]
        if isinstance(found, property | types.FunctionType):
            return found.__get__(tensor)
        return NotImplemented if hasattr(found, "__get__") else found

    def new_ops(self) -> list[BuiltOp]:
        """Those that were built since the last call."""
        if self._new.empty():
            return []
        with self.paused():
            return [built for op in self._take_ops() if (built := self._described(op))]

    def _take_ops(self) -> list[Any]:
        ops = self._new.ops
        for op in ops:
            self._taken.move_op_to_block_end(op)
        return ops

    def _described(self, op: Any) -> BuiltOp | None:
        """None for an op that only names or groups values."""
        name, keys = op.name().removeprefix("pd_op."), [value.hash() for value in op.operands_source()]
        if name == "builtin.combine":
            self._lists[op.result(0).hash()] = keys
        if name in ("data", "builtin.combine", "builtin.split"):
            return None
        operands = [self._lists.get(key, [key]) if key else [] for key in keys]
        results = [[(part, self._type(part)) for part in self._tensors(result)] for result in op.results()]
        attrs = {key: self._attribute(value) for key, value in op.attrs().items() if key != "op_callstack"}
        return BuiltOp(name, operands, results, attrs)

    def _tensors(self, result: Any) -> list[Any]:
        """A list of tensors is split as soon as it is made."""
        if not result.initialized() or result.is_dense_tensor_type():
            return [result] if result.initialized() else []
        return [] if result.use_empty() else result.first_use().owner().results()

    def _type(self, value: Any) -> Type:
        return Type(tuple(max(size, -1) for size in value.shape), jnp.dtype(value.dtype.name.lower()))

    def _attribute(self, value: Any) -> Any:
        return CODES.get(value.name.lower(), -1) if isinstance(value, self._paddle.base.core.DataType) else value

    def hand_to(self, handlers: Handlers) -> None:
        paddle = self._paddle

        def paused(usual: Any, *arguments: Any, **options: Any) -> None:
            with self.paused():
                usual(*arguments, **options)

        def is_variable(usual: Any, kind: Any, x: Any) -> bool:
            return self.is_tensor(x) or usual(kind, x)

        def undecorated(_: Any, function: Any, *arguments: Any, **options: Any) -> Any:
            return function.dygraph_function(*arguments, **options)

        def set_on_layer(usual: Any, layer: Any, name: str, value: Any) -> None:
            if type(value) is not self._value or name in layer._parameters:
                return usual(layer, name, value)
            vars(layer).pop(name, None)
            layer._buffers[name] = value  # as for an eager tensor

        self._replace_operands(handlers)
        self._replace_tensors(handlers)
        self._replace_ops(handlers)
        self.replace(paddle.Tensor, "__init__", paused)
        self.replace(type(paddle.static.Variable), "__instancecheck__", is_variable)
        self.replace(paddle.jit.dy2static.program_translator.StaticFunction, "__call__", undecorated)
        self.replace(traceback, "extract_stack", lambda *_, **__: [])  # it takes most of an op's time
        self.replace(paddle.nn.Layer, "__setattr__", set_on_layer)
        self.replace(paddle.nn.Layer, "__call__", handlers.call_layer)
        self.replace(paddle.autograd.PyLayer, "apply", handlers.apply_py_layer)
        self.replace(paddle.tensor.creation, "_to_tensor_non_static", handlers.to_tensor)
        self.replace(paddle, "broadcast_shape", handlers.broadcast_shape)
        for name in ("run_partial_grad", "run_backward"):
            self.replace(paddle.base.core.eager, name, handlers.derivative)

    def _replace_operands(self, handlers: Handlers) -> None:
        """C++ never lets go of what the hook returns, and those values would keep every program alive."""
        guard, probe = self._paddle.pir.core.static_op_arg_cast_guard, self.placeholder(Type((), jnp.dtype("float32")))
        returned: list[Any] = []
        with guard(lambda _: probe):
            before = sys.getrefcount(probe)
            self._paddle._C_ops.relu(probe)
            leaks = sys.getrefcount(probe) > before
        self.new_ops()

        def operand(tensor: Any) -> Any:
            returned.append(handlers.operand(tensor) if self.apply() else tensor)
            return returned[-1]

        def release() -> None:
            for value in (probe, *returned) if leaks else ():
                ctypes.pythonapi.Py_DecRef(ctypes.cast(id(value), ctypes.c_void_p))

        self.callback(release)
        self.enter_context(guard(operand))

    def _replace_tensors(self, handlers: Handlers) -> None:
        def special(name: str, _: Any, tensor: Any, *arguments: Any, **options: Any) -> Any:
            return handlers.attribute(tensor, name)(*arguments, **options)

        def missing(*_: Any) -> None:
            raise TypeError("a pir.Value does not support this")

        for kind in (self._paddle.Tensor, self._value):
            for name in filter(_SPECIAL_METHODS.fullmatch, self._methods):
                self.replace(kind, name, functools.partial(special, name), missing)
            self.replace(kind, "__getattribute__", lambda _, *arguments: handlers.attribute(*arguments))
            self.replace(kind, "__setattr__", lambda _, *arguments: handlers.set_attribute(*arguments))
        self.set(self._value, "__array_ufunc__", None)  # NumPy then leaves `array + tensor` to us

    def _replace_ops(self, handlers: Handlers) -> None:
        paddle, ops = self._paddle, self._paddle._C_ops

        def eager_only(handler: Any, name: str, _: Any, *arguments: Any, **__: Any) -> Any:
            return handler(name, *arguments)

        def as_values(x: Any) -> Any:
            """C++ asks for an eager tensor's stand-in only where it expects a tensor, and not a number."""
            if _mixes_tensors_and_integers(x):  # some ops take only integers there
                x = [handlers.integer_if_known(item) if _is_tensor(item) else item for item in x]
            if issubclass(type(x), list | tuple) and any(map(self.is_eager, x)):
                return list(map(as_values, x))
            return handlers.operand(x) if self.is_eager(x) else x

        def built(usual: Any, *arguments: Any, **options: Any) -> Any:
            return _built(usual, *map(as_values, arguments), **options)

        # Those that only eager Paddle has would run at once, and crash without a tracer.
        buildable = _buildable_ops()
        for module, handler in ((ops, handlers.eager_only_op), (paddle._legacy_C_ops, handlers.legacy_op)):
            for name in [name for name, function in vars(module).items() if inspect.isbuiltin(function)]:
                is_built = module is ops and name in buildable
                self.replace(module, name, built if is_built else functools.partial(eager_only, handler, name))
        for name, replacement in _as_in_eager_mode().items():
            self.replace(ops, name, replacement)
        for name in _OPS_WITH_SIZES:
            self.replace(ops, name, _with_sizes)


def _with_sizes(usual: Any, *arguments: Any, **options: Any) -> Any:
    def sizes(x: Any) -> Any:
        are_tensors = issubclass(type(x), list | tuple) and all(map(_is_tensor, x))
        return list(map(_size_tensor, x)) if are_tensors else x

    return usual(*map(sizes, arguments), **options)


def _as_in_eager_mode() -> dict[str, Callable[..., Any]]:
    """Replacements for the ops that C++ builds with other arguments, or for which it infers a wrong shape."""
    paddle = imported_paddle()
    ops = paddle._C_ops

    def linear(_: Any, x: Any, weight: Any, bias: Any = None) -> Any:
        product = ops.matmul(x, weight, False, False)
        return product if bias is None else ops.add(product, bias)

    def full(usual: Any, shape: Any, value: Any, *rest: Any, **options: Any) -> Any:
        is_rounded = type(value) is int and 2**53 < abs(value) < 2**63  # C++ would make it a double
        return usual(shape, paddle.to_tensor(value) if is_rounded else value, *rest, **options)

    def slice_(usual: Any, x: Any, axes: Any, starts: Any, ends: Any, _: Any, *rest: Any) -> Any:
        """Unless a flag says that a bound is computed, C++ infers a size as if that bound were -1."""
        flags = [-1 if _is_tensor(start) or _is_tensor(end) else 1 for start, end in zip(starts, ends)]
        return usual(x, axes, starts, ends, flags, *rest)

    def squeeze(usual: Any, x: Any, axes: Any) -> Any:
        """C++ would guess whether a dynamic size is 1, so each size that decides the rank is read."""
        for axis in (axes or range(x.ndim)) if x.ndim and isinstance(axes, list) else ():
            int(x.shape[axis])
        return usual(x, axes)

    return {
        "linear": linear,
        "full": full,
        "zeros": lambda _, shape, *rest: ops.full(shape, 0.0, *rest),
        "ones": lambda _, shape, *rest: ops.full(shape, 1.0, *rest),
        "slice": slice_,
        "squeeze": squeeze,
        "squeeze_": squeeze,
        "gather": lambda usual, x, index, axis, **out: usual(x, index, int(axis), **out),
        "pow": lambda usual, x, y, **out: usual(x, float(y) if _is_tensor(y) else y, **out),
        # While it builds, it crashes without all three results, and takes one more argument: whether to sort.
        "unique": lambda usual, x, *rest: usual(x, True, True, True, *rest[3:5], True),
    }
