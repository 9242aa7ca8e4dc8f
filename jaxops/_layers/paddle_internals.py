"""All that touches Paddle's private parts. When a release of Paddle moves one, this is the file to change."""

import contextlib
import functools
import importlib.util
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any
from unittest import mock

from jaxops._layers import call_stack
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

    with contextlib.ExitStack() as stack:
        stack.enter_context(paddle.set_grad_enabled(True))
        stack.enter_context(mock.patch.object(paddle.nn.Layer, "__setattr__", set_attribute))
        if writes_pir():
            # They go by a program's address, so what a failed export leaves in them can crash a later one.
            tables = _exporters_tables()
            stack.enter_context(mock.patch.multiple(tables._global_parameter_recorder, params_dict={}, tensor2value={}))
            stack.enter_context(mock.patch.object(tables._global_inplace_map, "params_dict", {}))
            stack.enter_context(_writes_kept(as_traced))
            stack.enter_context(_block_arguments_copied(paddle))
        if as_traced:
            stack.enter_context(mock.patch("paddle.static.pir_io._inference_optimize"))  # it sets `is_test` everywhere
            stack.enter_context(mock.patch.object(traced, "set_value", set_value, create=True))
        yield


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


def ops_replaced(replacements: Mapping[str, Callable[..., Any]]) -> Any:
    """A context. Each replacement gets Paddle's own function of that name, and then its arguments."""
    ops = imported_paddle()._C_ops
    present = (name for name in replacements if hasattr(ops, name))
    patches: dict[str, Any] = {name: functools.partial(replacements[name], getattr(ops, name)) for name in present}
    return mock.patch.multiple(ops, **patches)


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


def drop_buffer(layer: Any, name: str) -> None:
    layer._buffers.pop(name, None)


def frozen_statistics(layer: Any) -> list[Any]:
    """Its running mean and variance, if it is a batch norm that does not use the batch."""
    is_frozen = getattr(layer, "_use_global_stats", False) or not layer.training
    return [getattr(layer, name) for name in ("_mean", "_variance") if is_frozen and hasattr(layer, name)]
