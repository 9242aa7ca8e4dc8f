"""Inference with weights that are prepared once, and with exactly Paddle's shapes."""

import functools
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxops._graph.graph import Graph
from jaxops._graph.hoist import hoisted
from jaxops._graph.hosting import with_host_marks
from jaxops._graph.prune import pruned
from jaxops._graph.stretches import in_stretches
from jaxops._model import pipelines
from jaxops._runtime import interpreter
from jaxops._runtime.eager import Eager, narrowed
from jaxops._runtime.errors import NeedsValues, in_the_files_terms


class Predictor:
    def __init__(self, graph: Graph, weights: Mapping[str, Array], half: str | None) -> None:
        plain = pipelines.prepared(graph)
        platform = next((device.platform for x in weights.values() for device in x.devices()), None)
        preparing, rest = hoisted(pipelines.tuned(plain, half, platform))
        self._tuned = _Plan(pruned(rest), _prepared(with_host_marks(pruned(preparing)), weights))
        self._plain = functools.cache(lambda: _Plan(plain, weights))

    def __call__(self, inputs: list[Any]) -> list[Any]:
        return in_the_files_terms(lambda: self._tuned(inputs), lambda: self._plain()(inputs))


class _Plan:
    """A graph in stretches. A node that turns out to need values moves out of its stretch."""

    def __init__(self, graph: Graph, weights: Mapping[str, Array]) -> None:
        self._graph, self._weights = with_host_marks(graph), weights
        self._refused: set[str] = set()
        self._runner = Eager(in_stretches(self._graph))

    def __call__(self, inputs: list[Any]) -> list[Any]:
        while True:
            runner = self._runner
            try:
                outputs = runner.block(runner.graph.body, inputs, dict(self._weights))
            except NeedsValues as error:
                if error.label in self._refused and runner is self._runner:
                    raise
                self._refused.add(error.label)
                self._runner = Eager(in_stretches(self._graph, self._refused))
            else:
                return jax.tree.map(lambda y: jax.device_put(narrowed(y)) if isinstance(y, np.ndarray) else y, outputs)


def _prepared(graph: Graph, weights: Mapping[str, Array]) -> dict[str, Array]:
    """A weight that is used as it is stays the same array, with no copy."""
    changed = [name for name in graph.body.results if name not in weights]

    @jax.jit
    def prepare(weights: Mapping[str, Array]) -> dict[str, Array]:
        results = dict(zip(graph.body.results, interpreter.run(graph, weights, [])[0]))
        return {name: results[name] for name in changed}

    return {name: weights[name] for name in graph.body.results if name in weights} | prepare(dict(weights))
