"""Inference with weights that are prepared once, and with exactly Paddle's shapes."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import jax
from jax import Array

from jaxops._graph.graph import Graph, Segment
from jaxops._graph.hoist import hoist_weight_computation
from jaxops._graph.hosting import mark_host_nodes
from jaxops._graph.prune import prune
from jaxops._graph.randomness import first_draw
from jaxops._graph.segments import split_into_segments
from jaxops._model import pipelines
from jaxops._runtime.errors import NeedsValues, in_the_files_terms
from jaxops._runtime.interpreter import interpret
from jaxops._runtime.pieces import planner
from jaxops._runtime.segment_runner import SegmentRunner, in_jax_dtype
from jaxops._runtime.values import or_zero


class Predictor:
    """`reserved` is how many shapes will be compiled ahead."""

    def __init__(self, graph: Graph, weights: Mapping[str, Array], half: str | None, reserved: int) -> None:
        plain = pipelines.prepare(graph)
        devices = {device for x in weights.values() for device in x.devices()}
        platform = next((device.platform for device in devices), None)
        once, per_call = hoist_weight_computation(pipelines.optimise(plain, half, platform))
        prepared = _prepare_weights(mark_host_nodes(prune(once)), weights)
        self._optimised = _SegmentedGraph(prune(per_call), prepared, reserved)
        self._unoptimised = functools.cache(lambda: _SegmentedGraph(plain, weights, 0))
        may_cut = platform == "cpu" and len(devices) == 1 and self._optimised.is_one_program and not first_draw(plain)
        self._plan = planner(mark_host_nodes(plain), weights) if may_cut else lambda inputs: None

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

    def __init__(self, graph: Graph, weights: Mapping[str, Array], reserved: int) -> None:
        self._graph, self._weights, self._needing_values = mark_host_nodes(graph), weights, set[str]()
        self._runner = SegmentRunner(split_into_segments(self._graph), reserved)
        self.is_one_program = [node.op for node in self._runner.graph.body.nodes] == [Segment.op]

    def __call__(self, inputs: list[Any]) -> list[Any]:
        outputs = self._with_runner(lambda runner: runner.block(runner.graph.body, inputs, dict(self._weights)))
        outputs = list(map(or_zero, outputs))
        return jax.tree.map(lambda y: y if isinstance(y, Array) else jax.device_put(in_jax_dtype(y)), outputs)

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
                self._runner = SegmentRunner(split_into_segments(self._graph, self._needing_values), runner.reserved)


def _prepare_weights(graph: Graph, weights: Mapping[str, Array]) -> dict[str, Array]:
    """A weight that is used as it is stays the same array, with no copy."""

    @jax.jit
    def computed(weights: Mapping[str, Array]) -> dict[str, Array]:
        return {name: y for name, y in zip(graph.body.results, interpret(graph, weights, [])[0]) if name not in weights}

    return {name: weights[name] for name in graph.body.results if name in weights} | computed(dict(weights))
