"""Runs a graph for inference, with its weights prepared once."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import jax
from jax import Array
from jax.core import Tracer

from jaxops._graph import pipelines
from jaxops._graph.graph import Graph, Segment
from jaxops._graph.passes.hoist import hoist_weight_computation
from jaxops._graph.passes.host_nodes import mark_host_nodes
from jaxops._graph.passes.prune import prune
from jaxops._graph.passes.randomness import first_draw
from jaxops._graph.passes.segments import split_into_segments
from jaxops._runtime import integers
from jaxops._runtime.failures import in_the_files_terms
from jaxops._runtime.interpreter import interpret
from jaxops._runtime.predictor import compiler_options
from jaxops._runtime.predictor.segment_runner import SegmentRunner, in_jax_dtype
from jaxops._runtime.predictor.sub_batches import planner
from jaxops._runtime.predictor.trace_caches import Sweeper
from jaxops._runtime.values import or_zero
from jaxops.errors import DynamicShapeError


def copied(arrays: Any) -> Any:
    """In buffers of their own, so that donating or deleting the one leaves the other."""
    with jax.ensure_compile_time_eval():
        return jax.device_put(arrays, may_alias=False)


class Engine:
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
        plan = self._plan(inputs)
        run = functools.partial(plan.run, self._optimised) if plan else self._optimised
        return in_the_files_terms(lambda: run(inputs), lambda: self._unoptimised()(inputs))

    def compile(self, inputs: list[Any]) -> None:
        plan = self._plan(inputs)
        first = plan.cut(inputs, 0) if plan else inputs
        in_the_files_terms(lambda: self._optimised.compile(first), lambda: self._unoptimised().compile(inputs))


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
            except DynamicShapeError as error:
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
