"""Inference with weights that are prepared once, and with exactly Paddle's shapes."""

import functools
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.core import Tracer

from jaxops._graph.graph import Graph, Segment
from jaxops._graph.hoist import hoist_weight_computation
from jaxops._graph.hosting import mark_host_nodes
from jaxops._graph.prune import prune
from jaxops._graph.randomness import first_draw
from jaxops._graph.segments import split_into_segments
from jaxops._model import arguments, nesting, pipelines
from jaxops._model.program import Program, Weights, as_wide_as_declared, half_dtype
from jaxops._runtime import compiler_options, integers
from jaxops._runtime.errors import NeedsValues, in_the_files_terms
from jaxops._runtime.interpreter import interpret
from jaxops._runtime.pieces import planner
from jaxops._runtime.segment_runner import SegmentRunner, in_jax_dtype
from jaxops._runtime.trace_caches import Sweeper
from jaxops._runtime.values import or_zero

_OP = "predictor"


class Predictor:
    """What `Model.predictor` returns. It runs `program` on `weights`, which `model` holds and nobody else."""

    def __init__(self, model: Any, program: Program, weights: Weights, shapes: Iterable[Any]) -> None:
        graph = program.graph
        self._model, self._program, self._half = model, program, half_dtype(graph, weights)
        self._shapes = arguments.input_shapes(_OP, shapes, graph.inputs)
        self._engine = _Engine(graph, weights, self._half, len(self._shapes))
        for entry in self._shapes:
            zeros = [np.zeros(shape, tensor.dtype) for shape, tensor in zip(entry, graph.inputs)]
            self._checked(self._engine.compile, zeros, jax.random.key(0))

    def __call__(self, *inputs: Any, key: Array | None = None) -> Any:
        given = arguments.in_order(_OP, inputs, self._program.graph.inputs, self._program.notes)
        return nested(self._program, self._checked(self._engine, given, key))

    def _checked(self, action: Callable[[list[Any]], Any], inputs: Sequence[Any], key: Any) -> Any:
        declared, key = self._program.graph.inputs, arguments.key_if_drawn(_OP, key, self._program.first_draw)
        with arguments.checking_inputs(_OP, inputs, declared, images_stay=True) as given:
            arrays = [as_wide_as_declared(x, tensor, self._half) for x, tensor in zip(given, declared)]
            return action(arrays if key is None else [*arrays, key])

    def __reduce__(self) -> tuple[Any, ...]:
        """As the call that makes it, so that a pickle holds nothing of ours but a `Model`."""
        return operator.methodcaller("predictor", shapes=self._shapes), (self._model,)

    def __copy__(self) -> "Predictor":
        return self  # nothing can change it, and a copy would compile again

    def __deepcopy__(self, memo: dict[int, Any]) -> "Predictor":
        return self


def nested(program: Program, outputs: list[Any]) -> Any:
    """The graph's outputs as the user gets them."""
    if any(map(integers.is_pair, outputs)):
        outputs = list(map(integers.as_output, outputs, program.large_outputs))
    if program.notes.outputs:
        return nesting.filled(program.notes.outputs, outputs)
    return outputs[0] if len(outputs) == 1 else tuple(outputs)


def copied(arrays: Any) -> Any:
    """In buffers of their own, so that donating or deleting the one leaves the other."""
    with jax.ensure_compile_time_eval():
        return jax.device_put(arrays, may_alias=False)


class _Engine:
    """`reserved` is how many shapes will be compiled ahead."""

    def __init__(self, graph: Graph, weights: Mapping[str, Array], half: str | None, reserved: int) -> None:
        plain, sweeper = pipelines.prepare(graph), Sweeper(reserved)
        platform = next((device.platform for x in weights.values() for device in x.devices()), None)
        once, per_call = hoist_weight_computation(pipelines.optimise(plain, half, platform))
        prepared = _prepare_weights(mark_host_nodes(prune(once)), weights)
        self._optimised = _SegmentedGraph(prune(per_call), prepared, reserved, sweeper)
        self._unoptimised = functools.cache(lambda: _SegmentedGraph(plain, weights, 0, sweeper))
        may_cut = _cpu_of(weights) is not None and self._optimised.is_one_program and not first_draw(plain)
        self._plan = planner(mark_host_nodes(plain), weights, sweeper) if may_cut else lambda inputs: None

    def __call__(self, inputs: list[Any]) -> list[Any]:
        pieces = self._plan(inputs)
        run = functools.partial(pieces.run, self._optimised) if pieces else self._optimised
        return in_the_files_terms(lambda: run(inputs), lambda: self._unoptimised()(inputs))

    def compile(self, inputs: list[Any]) -> None:
        pieces = self._plan(inputs)
        piece = pieces.cut(inputs, 0) if pieces else inputs
        in_the_files_terms(lambda: self._optimised.compile(piece), lambda: self._unoptimised().compile(inputs))


class _SegmentedGraph:
    """A node that turns out to need values moves out of its segment."""

    def __init__(self, graph: Graph, weights: Mapping[str, Array], reserved: int, sweeper: Sweeper) -> None:
        self._graph, self._weights, self._needing_values = mark_host_nodes(graph), weights, set[str]()
        self._runner = SegmentRunner(split_into_segments(self._graph), reserved, sweeper, _cpu_of(weights))
        self._weight_ids = set(map(id, weights.values()))
        self.is_one_program = [node.op for node in self._runner.graph.body.nodes] == [Segment.op]

    def __call__(self, inputs: list[Any]) -> list[Any]:
        outputs = self._with_runner(lambda runner: runner.block(runner.graph.body, inputs, dict(self._weights)))
        return jax.tree.map(self._for_the_caller, integers.with_large_as_pairs(list(map(or_zero, outputs))))

    def _for_the_caller(self, y: Any) -> Array:
        if not isinstance(y, Array):
            return jax.device_put(in_jax_dtype(y))
        return copied(y) if id(y) in self._weight_ids else y

    def compile(self, inputs: list[Any]) -> None:
        scope = {**self._weights, **dict(zip(self._graph.body.arguments, inputs))}
        self._with_runner(lambda runner: runner.compile_first_segment(scope))

    def _with_runner(self, action: Callable[[SegmentRunner], Any]) -> Any:
        while True:
            runner = self._runner  # another thread may replace it
            try:
                return action(runner)
            except NeedsValues as error:
                if error.node_id in self._needing_values and runner is self._runner:
                    raise
                self._needing_values.add(error.node_id)
                graph = split_into_segments(self._graph, self._needing_values)
                self._runner = SegmentRunner(graph, runner.reserved, runner.sweeper, runner.cpu)


def _cpu_of(weights: Mapping[str, Array]) -> Any:
    """The device that holds them all, if that is a CPU."""
    devices = {device for x in weights.values() if not isinstance(x, Tracer) for device in x.devices()}
    return devices.pop() if [device.platform for device in devices] == ["cpu"] else None


def _prepare_weights(graph: Graph, weights: Mapping[str, Array]) -> dict[str, Array]:
    """A weight that is used as it is stays the same array, with no copy."""
    is_alone = _cpu_of(weights) is not None and compiler_options.is_outermost()

    @functools.partial(jax.jit, compiler_options=compiler_options.to_run_once() if is_alone else None)
    def computed(weights: Mapping[str, Array]) -> dict[str, Array]:
        return {name: y for name, y in zip(graph.body.results, interpret(graph, weights, [])[0]) if name not in weights}

    return {name: weights[name] for name in graph.body.results if name in weights} | computed(dict(weights))
