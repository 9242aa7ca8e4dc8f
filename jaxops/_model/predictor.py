"""Inference with weights that are prepared once, and with exactly Paddle's shapes."""

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.core import Tracer

from jaxops._graph.graph import printable
from jaxops._model import arguments, nesting, recordings
from jaxops._model.program import Program, Weights, as_wide_as_declared, half_dtype, weights_for
from jaxops._runtime import integers
from jaxops._runtime.predictor.engine import Engine
from jaxops.errors import ValueReadError

_OP = "predictor"


class Predictor:
    """What `Model.predictor` returns. It runs `program` on `weights`, which `model` holds and nobody else."""

    def __init__(self, model: Any, program: Program, weights: Weights, shapes: Iterable[Any]) -> None:
        graph = program.graph
        self._model, self._program, self._weights, self._half = model, program, weights, half_dtype(graph, weights)
        self._shapes = arguments.input_shapes(_OP, shapes, graph.inputs)
        self._engines: dict[int, Engine] = {}  # by the program's `id`; a layer may have several
        if not program.export.is_recorded:
            self._engine(program)
        for entry in self._shapes if graph.outputs else ():
            zeros = [np.zeros(shape, tensor.dtype) for shape, tensor in zip(entry, graph.inputs)]
            by_name = [dict(zip((tensor.name for tensor in graph.inputs), zeros))]
            found, given = recordings.resolved(_OP, program, by_name) if program.recordings else (program, zeros)
            self._checked(found, self._engine(found).compile, given, jax.random.key(0))

    def __call__(self, *inputs: Any, key: Array | None = None, **named: Any) -> Any:
        try:
            program, given = recordings.resolved(
                _OP, self._program, arguments.with_keywords(_OP, inputs, named, self._program)
            )
        except ValueReadError:
            return self._model(*inputs, key=key, **named)
        return nested(program, self._checked(program, self._engine(program), given, key))

    def _engine(self, program: Program) -> Engine:
        if id(program) not in self._engines:
            weights = weights_for(_OP, program.graph, self._weights)
            self._engines[id(program)] = Engine(program.graph, weights, self._half, len(self._shapes))
        return self._engines[id(program)]

    def _checked(self, program: Program, action: Callable[[list[Any]], Any], inputs: Sequence[Any], key: Any) -> Any:
        declared, key = program.graph.inputs, arguments.key_if_drawn(_OP, key, program.first_draw)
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
    if program.notes.failures:
        outputs = _unless_failed(program.notes.failures, *outputs)
    return nesting.arranged(program.notes.outputs, outputs)


def _unless_failed(messages: Sequence[str], *results: Any) -> list[Any]:
    """A compiled program cannot raise what the layer would, so its floats become NaN, and their gradients too."""
    *outputs, failure = results
    if (number := failure.to_concrete_value() if isinstance(failure, Tracer) else failure) is None:
        factor = jnp.where(failure > 0, np.nan, 1)
        return [y * factor.astype(y.dtype) if jnp.issubdtype(y.dtype, jnp.inexact) else y for y in outputs]
    if number:
        raise ValueError(f"the layer raises {printable(messages[int(number) - 1])}")
    return outputs
