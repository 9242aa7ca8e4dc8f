"""Runs a large batch on CPU in sub-batches, side by side.

A sub-batch stays in the cache, and a core that has a sub-batch of its own does not wait for the others after each
kernel.
"""

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
from jax.core import Tracer
from jaxlib import xla_client

from jaxops._base.cores import CORES
from jaxops._base.plain import plain
from jaxops._graph.graph import Graph
from jaxops._runtime.interpreter import interpret
from jaxops._runtime.predictor.row_axes import row_axes, work_of
from jaxops._runtime.predictor.trace_caches import Sweeper
from jaxops.errors import DynamicShapeError, NodeInputError

LEAST_WORK = 2**26  # a sub-batch's multiplications, below which starting it costs too much
LEAST_REUSE = 128  # the same for each weight, since every sub-batch reads them all
_CACHED = 2**21  # the elements of a sub-batch's largest image


class SubBatches(NamedTuple):
    batch: int
    rows: int  # of each sub-batch; the last overlaps the one before, so that all share one program
    inputs: tuple[bool, ...]  # which ones are cut
    outputs: list[int | None]  # their row axes

    def cut(self, inputs: list[Array], start: int) -> list[Array]:
        rows = slice(start, start + self.rows)
        return [_placed_as(x, np.asarray(x)[rows]) if is_cut else x for x, is_cut in zip(inputs, self.inputs)]

    def run(self, function: Callable[[list[Array]], list[Array]], inputs: list[Array]) -> list[Array]:
        results = []
        for number, start in enumerate(range(0, self.batch, self.rows)):
            with xla_client.execution_stream_id(1 + number % CORES):  # XLA runs one program of a stream at a time
                results.append(function(self.cut(inputs, min(start, self.batch - self.rows))))
        if any(isinstance(y, Tracer) for y in results[0]):  # the caller's `jit` closes over the inputs
            return function(inputs)
        return [parts[0] if axis is None else self.joined(parts, axis) for axis, *parts in zip(self.outputs, *results)]

    def joined(self, parts: list[Array], axis: int) -> Array:
        *earlier, last = map(np.asarray, parts)
        repeated = -self.batch % self.rows * last.shape[axis] // self.rows
        return _placed_as(parts[0], np.concatenate([*earlier, np.split(last, [repeated], axis)[1]], axis))


def _placed_as(like: Any, values: np.ndarray) -> Any:
    """NumPy cuts and joins, since JAX would compile a program for each size."""
    return values if isinstance(like, np.ndarray) else jax.device_put(values, like.sharding if like.committed else None)


def planner(graph: Graph, weights: Mapping[str, Array], sweeper: Sweeper) -> Callable[[list[Array]], SubBatches | None]:
    """Gives the sub-batches for some inputs, or None if they should run whole. `graph` is not optimised."""
    weight_count = sum(x.size for x in weights.values())
    open_batches = [tensor.shape[:1] == (-1,) for tensor in graph.inputs]

    def traced(types: tuple[Any, ...]) -> Any:
        with plain():
            return jax.make_jaxpr(lambda *arguments: interpret(graph, *arguments)[0])(dict(weights), list(types))

    @functools.lru_cache(256)
    def plan(types: tuple[Any, ...], batch: int) -> SubBatches | None:
        sweeper.count()
        is_cut = tuple(is_open and x.shape[0] == batch for x, is_open in zip(types, open_batches))
        try:
            whole = traced(types)
            if len(whole.out_avals) != len(graph.outputs):  # one is an `Int64`
                return None
            if not (rows := _sub_batch_size(batch, *work_of(whole.jaxpr), weight_count)):
                return None
            part = traced(tuple(x.update(shape=(rows, *x.shape[1:])) if cut else x for x, cut in zip(types, is_cut)))
        except (NodeInputError, DynamicShapeError):
            return None
        axes = row_axes(whole, part, batch, rows)
        return None if axes is None else SubBatches(batch, rows, is_cut, axes)

    def plan_for(inputs: list[Array]) -> SubBatches | None:
        batch = next((x.shape[0] for x, is_open in zip(inputs, open_batches) if is_open), 0)
        placed = (x for x in inputs if not isinstance(x, np.ndarray))
        if batch < 4 or any(isinstance(x, Tracer) or x.sharding.num_devices > 1 for x in placed):
            return None
        types = (jax.ShapeDtypeStruct(x.shape, x.dtype, weak_type=jax.typeof(x).weak_type) for x in inputs)
        return plan(tuple(types), batch)

    return plan_for


def _sub_batch_size(batch: int, multiplications: int, largest: int, weight_count: int) -> int | None:
    """At least two, as JAX traces sizes of 1 differently."""
    if not multiplications:
        return None
    least = max(2, math.ceil(batch * max(LEAST_WORK, LEAST_REUSE * weight_count) / multiplications))
    cached = max(least, _CACHED * batch // largest)

    def time(rows: int) -> float:
        return math.ceil(batch / (rows * CORES)) * rows * (1 if rows <= cached else 1.1)

    return min(range(min(math.ceil(batch / 2), 2 * cached + 1), least - 1, -1), key=time, default=None)
