"""Inference with weights that are prepared once, and with exactly Paddle's shapes."""

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxops._model import arguments, nesting
from jaxops._model.program import Program, Weights, as_wide_as_declared, half_dtype
from jaxops._runtime import integers
from jaxops._runtime.predictor.engine import Engine

_OP = "predictor"


class Predictor:
    """What `Model.predictor` returns. It runs `program` on `weights`, which `model` holds and nobody else."""

    def __init__(self, model: Any, program: Program, weights: Weights, shapes: Iterable[Any]) -> None:
        graph = program.graph
        self._model, self._program, self._half = model, program, half_dtype(graph, weights)
        self._shapes = arguments.input_shapes(_OP, shapes, graph.inputs)
        self._engine = Engine(graph, weights, self._half, len(self._shapes))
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
