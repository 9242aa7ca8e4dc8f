"""Inference with weights that are prepared once, and with exactly Paddle's shapes."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import jax
from jax import Array

from jaxops._graph.graph import Graph
from jaxops._graph.hoist import hoist_weight_computation
from jaxops._graph.hosting import mark_host_nodes
from jaxops._graph.prune import prune
from jaxops._graph.segments import split_into_segments
from jaxops._model import pipelines
from jaxops._runtime.errors import NeedsValues, in_the_files_terms
from jaxops._runtime.interpreter import interpret
from jaxops._runtime.segment_runner import SegmentRunner, in_jax_dtype
from jaxops._runtime.values import or_zero


def make_predictor(graph: Graph, weights: Mapping[str, Array], half: str | None) -> Callable[[list[Any]], list[Any]]:
    plain = pipelines.prepare(graph)
    platform = next((device.platform for x in weights.values() for device in x.devices()), None)
    once, per_call = hoist_weight_computation(pipelines.optimise(plain, half, platform))
    optimised = _SegmentedGraph(prune(per_call), _prepare_weights(mark_host_nodes(prune(once)), weights))
    unoptimised = functools.cache(lambda: _SegmentedGraph(plain, weights))
    return lambda inputs: in_the_files_terms(lambda: optimised(inputs), lambda: unoptimised()(inputs))


class _SegmentedGraph:
    """A node that turns out to need values moves out of its segment."""

    def __init__(self, graph: Graph, weights: Mapping[str, Array]) -> None:
        self._graph, self._weights, self._needing_values = mark_host_nodes(graph), weights, set[str]()
        self._runner = SegmentRunner(split_into_segments(self._graph))

    def __call__(self, inputs: list[Any]) -> list[Any]:
        while True:
            runner = self._runner  # another thread may replace it
            try:
                outputs = runner.block(runner.graph.body, inputs, dict(self._weights))
            except NeedsValues as error:
                if error.node_id in self._needing_values and runner is self._runner:
                    raise
                self._needing_values.add(error.node_id)
                self._runner = SegmentRunner(split_into_segments(self._graph, self._needing_values))
            else:
                outputs = list(map(or_zero, outputs))
                return jax.tree.map(lambda y: y if isinstance(y, Array) else jax.device_put(in_jax_dtype(y)), outputs)


def _prepare_weights(graph: Graph, weights: Mapping[str, Array]) -> dict[str, Array]:
    """A weight that is used as it is stays the same array, with no copy."""

    @jax.jit
    def computed(weights: Mapping[str, Array]) -> dict[str, Array]:
        return {name: y for name, y in zip(graph.body.results, interpret(graph, weights, [])[0]) if name not in weights}

    return {name: weights[name] for name in graph.body.results if name in weights} | computed(dict(weights))
