"""The functions of Paddle's that are replaced while a layer is recorded, as they would not just build ops."""

import functools
import inspect
import itertools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from jaxops._formats import recorded
from jaxops._graph import facts
from jaxops._graph.graph import Block, Graph, Op, Origin, Tensor
from jaxops._layers import call_stack
from jaxops._layers.recording.recorder import Recorder
from jaxops._layers.tensors import imported_paddle, values_of
from jaxops._model import custom_gradient, nesting
from jaxops.errors import UnsupportedModelError


def to_tensor(
    recorder: Recorder, usual: Any, data: Any, dtype: Any = None, place: Any = None, stop_gradient: bool = True
) -> Any:
    paddle, is_tensor = imported_paddle(), recorder.builder.is_tensor

    def stacked(part: Any, kind: np.dtype) -> Any:
        if isinstance(part, list | tuple):
            return paddle.stack([stacked(item, kind) for item in part])
        return part.astype(kind.name) if is_tensor(part) else recorder.constant(np.array(part, kind))

    leaves = [leaf for _, leaf in nesting.leaves(data)] if isinstance(data, list | tuple) else [data]
    if any(map(is_tensor, leaves)):
        kind = np.result_type(*(recorder.kind(leaf).dtype if is_tensor(leaf) else leaf for leaf in leaves))
        tensor = paddle.assign(stacked(data, kind)).detach()
        tensor = tensor.astype(dtype) if dtype else tensor
    else:
        with recorder.builder.paused():
            values = values_of(usual(data, dtype, place))
        tensor = recorder.constant(values)
    recorder.cell(tensor).stop_gradient = stop_gradient
    return tensor


def broadcast_shape(recorder: Recorder, usual: Any, x_shape: Any, y_shape: Any) -> Any:
    if not any(map(recorder.builder.is_tensor, (*x_shape, *y_shape))):
        return usual(x_shape, y_shape)
    pairs = itertools.zip_longest(reversed(x_shape), reversed(y_shape), fillvalue=1)
    return [b if type(a) is int and a == 1 else a for a, b in pairs][::-1]


def length(recorder: Recorder, sized: Any) -> Any:
    return sized.shape[0] if recorder.builder.is_tensor(sized) and sized.ndim else len(sized)


def eager_only_op(recorder: Recorder, name: str, *_: Any) -> None:
    raise recorder.cannot_record(name)


def derivative(recorder: Recorder, *_: Any, **__: Any) -> None:
    error = UnsupportedModelError(
        f"{call_stack.users_line()} takes a derivative inside `forward`. Take it in JAX: return the value, and apply "
        "`jax.grad` or `jax.vjp` to the model"
    )
    raise recorder.tape.ended_by(error)


def recompute(recorder: Recorder, function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """As in Paddle, there is a gradient only if an argument has one, and the second call updates statistics again."""
    paddle, tape = imported_paddle(), recorder.tape
    tensors = filter(recorder.builder.is_tensor, (leaf for _, leaf in nesting.leaves((arguments, options))))
    has_gradient = paddle.is_grad_enabled() and not all(tensor.stop_gradient for tensor in tensors)
    tape.explored.hides_gradients, first = True, len(tape.nodes)
    with paddle.set_grad_enabled(has_gradient):
        outputs = function(*arguments, **options)
    recorder.catch_up()
    if has_gradient and any(name in tape.graph.buffers for node in tape.nodes[first:] for name in node.needs()):
        function(*arguments, **options)
    return outputs


def apply_py_layer(recorder: Recorder, _: Any, kind: Any, *arguments: Any, **options: Any) -> Any:
    """Its `forward` is recorded with no gradient, and its `backward` as a graph for `custom_gradient.py`."""
    paddle, tape, is_tensor = imported_paddle(), recorder.tape, recorder.builder.is_tensor
    if kind.__name__ == "RecomputeFunction" and call_stack.is_paddles(inspect.getfile(kind)):
        bound = inspect.signature(kind.forward).bind(None, *arguments, **options).arguments
        return recompute(recorder, bound["run_function"], *bound.get("args", ()), **bound.get("kwargs", {}))
    context = paddle.autograd.PyLayerContext()
    inputs = [leaf for _, leaf in nesting.leaves((arguments, options)) if is_tensor(leaf)]
    has_gradient = paddle.is_grad_enabled()
    sources = [tape.read(recorder.cell(x), has_gradient, copies=True) for x in inputs]  # `forward` may write them
    with paddle.no_grad():
        outputs = recorder.region(lambda: kind.forward(context, *arguments, **options), context)
    if not has_gradient:
        return outputs
    results = [leaf for _, leaf in nesting.leaves(outputs) if is_tensor(leaf)]
    fixed = [recorder.cell(y) for y in getattr(context, "non_differentiable", ())]
    varied = [y for y in results if y.is_floating_point() or y.is_complex() if recorder.cell(y) not in fixed]
    values = [tape.read(recorder.cell(y), has_gradient=False) for y in varied]
    names = {id(y): tape.new_name(recorder.kind(y)) for y in varied}
    first = len(tape.nodes)
    given = [recorder.tensor(tape.new_cell(names[id(y)])) if id(y) in names else paddle.zeros_like(y) for y in results]
    with paddle.no_grad():
        gradients = recorder.region(functools.partial(kind.backward, context, *given), context)
    gradients = [leaf for _, leaf in nesting.leaves(gradients)]
    if len(gradients) != len(inputs):
        raise ValueError(f"{kind.__name__}.backward gives {len(gradients)} gradients for {len(inputs)} tensors")
    pairs = [
        (source, tape.current(recorder.cell(gradient)))
        for source, gradient in zip(sources, gradients)
        if gradient is not None and tape.is_inexact(source)
    ]
    backward = Block(list(names.values()), tape.nodes[first:], [gradient for _, gradient in pairs])
    del tape.nodes[first:]
    stops = all(x.stop_gradient for x in inputs)
    cells = {id(y): tape.new_cell(tape.new_name(recorder.kind(y)), stop_gradient=stops) for y in varied}
    if not (pairs and cells):
        return outputs
    graph, saved = _closed(recorder, backward)
    slots = {"X": [source for source, _ in pairs], "Value": values} | ({"Saved": saved} if saved else {})
    attrs = {"backward": recorded.encode(graph).decode()}
    tape.add(Op(tape.origin, custom_gradient.NAME, slots, {"Out": [cell.name for cell in cells.values()]}, attrs))
    return nesting.mapped(lambda _, y: recorder.tensor(cells[id(y)]) if id(y) in cells else y, outputs)


def _closed(recorder: Recorder, backward: Block) -> tuple[Graph, list[str]]:
    """A graph that takes what the block reads from outside as further arguments, and those."""
    types, saved, defined = recorder.tape.types, list[str](), set(backward.arguments)
    for node in (*backward.walk(), Op(Origin(""), "", {"X": backward.results}, {})):
        saved += [name for name in dict.fromkeys(node.reads()) if name not in defined]
        defined.update(node.reads(), node.writes())
    if any(map(facts.draws, backward.walk())):
        raise recorder.unsupported("calls a `PyLayer` whose `backward` draws random numbers")
    body = replace(backward, arguments=[*backward.arguments, *saved])
    inputs, outputs = (
        [Tensor(name, types[name].shape or (), np.dtype(types[name].dtype)) for name in names]
        for names in (body.arguments, body.results)
    )
    return Graph("recorded", inputs, outputs, [], set(), body, types), saved
