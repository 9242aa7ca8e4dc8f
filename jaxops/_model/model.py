"""The model that `load` returns."""

from __future__ import annotations

import copy
import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax import Array, lax
from jax.core import Tracer
from jax.tree_util import GetAttrKey
from jax.typing import ArrayLike

from jaxops._base import checks
from jaxops._base.warning import warn
from jaxops._formats import weights
from jaxops._graph.cut import TensorInfo
from jaxops._graph.graph import Graph, printable
from jaxops._model import arguments, pickling, recordings, saving, state_dicts
from jaxops._model.predictor import Predictor, nested
from jaxops._model.program import Program, Weights, weights_for
from jaxops._runtime import integers
from jaxops._runtime.predictor.engine import copied
from jaxops.errors import DynamicShapeError, ValueReadError

Arrays = Mapping[str, ArrayLike]
_TRAINING_WARNINGS = {
    False: "the model has the layer's eval() graph, and the layer computes something else in training, so this trains "
    "another network than Paddle does. Use `from_layer(..., training=True)`",
    None: "the model has the layer's eval() graph, which may not be what Paddle trains, as the layer could not be "
    "exported in training mode. Use `from_layer(..., training=True)`",
}


class Model:
    """An exported Paddle model as pure functions of its weights. Get one from `jaxops.load`.

    It is a pytree with `params` and `state` as its leaves, and it hashes by identity. In its methods' signatures,
    `Arrays` is a dict like those two.

    Attributes:
        params: The trainable weights, by name.
        state: The batch-norm statistics and other buffers, by name.
    """

    __module__ = "jaxops"  # pickle stores this, and no other way gives a stored model a public name

    def __init__(self, program: Program, params: Weights, state: Weights) -> None:
        self._program, self.params, self.state = program, params, state

    @property
    def _graph(self) -> Graph:
        return self._program.graph

    @property
    def inputs(self) -> list[TensorInfo]:
        """Records with `name`, `shape`, `dtype` and `op`, in the order that `apply` takes. A dynamic size is -1."""
        return list(self._program.described[0])

    @property
    def outputs(self) -> list[TensorInfo]:
        """The same records, in the order that `apply` returns."""
        return list(self._program.described[1])

    @property
    def tensors(self) -> list[TensorInfo]:
        """What the nodes compute outside branches and loops, in the order of execution. `cut` takes their names."""
        return list(self._program.described[2])

    def __repr__(self) -> str:
        return summary(self._program)

    def __call__(self, *inputs: Any, key: Array | None = None, **named: Any) -> Any:
        """`apply` with the model's own weights."""
        return self.apply(self.params, *inputs, key=key, **named)

    def apply(
        self, params: Arrays, *inputs: Any, state: Arrays | None = None, key: Array | None = None, **named: Any
    ) -> Any:
        """The model's output in inference mode, or a tuple if it has several. `state` defaults to `self.state`.

        The inputs are arrays in order, keywords, or one dict by their names. A model that draws random numbers needs a
        `key`.
        """
        if state is None:  # differentiating a whole model must not train its statistics
            state = {name: lax.stop_gradient(x) if isinstance(x, Tracer) else x for name, x in self.state.items()}
        given = arguments.with_keywords("apply", inputs, named, self._program)
        return _call("apply", self._program, self._weights("apply", params, state), given, key, None)[0]

    def apply_train(
        self, params: Arrays, state: Arrays, *inputs: Any, key: Array, frozen: Iterable[str] = (), **named: Any
    ) -> tuple[Any, dict[str, Array]]:
        """`(outputs, new_state)` in training mode: batch norm uses the batch, and dropout draws from `key`.

        A model from `from_layer(..., training=True)` runs the layer's own training graph.
        A batch norm stays in inference mode if `frozen` names one of its statistics, and a dropout node if its output.
        """
        op, program = "apply_train", self._program.training or self._program
        key = arguments.random_key(op, key)
        held = arguments.frozen(frozen, self._program.freezable, self._program.declared["params"])
        if not program.notes.trains_alike:
            warn(f"{op}: {_TRAINING_WARNINGS[program.notes.trains_alike]}")
        skipped = (
            program.graph.skipped_updates - held - program.always_frozen
        )  # only those matter that the model reads too
        stale = sorted(skipped.intersection(program.graph.body.needs())) if skipped else []
        if stale:
            raise ValueError(
                f"{op}: {printable(stale)} cannot be updated, as that takes ops that jaxops does not support. "
                "To train with them fixed, name them in `frozen`"
            )
        given = arguments.with_keywords(op, inputs, named, program)
        outputs, updated = _call(op, program, self._weights(op, params, state), given, key, held)
        held |= program.always_frozen
        kept = {name: checks.array(op, name, value) for name, value in (state or self.state).items()}
        return outputs, kept | {name: value for name, value in updated.items() if name in kept and name not in held}

    def predictor(
        self, params: Arrays | None = None, state: Arrays | None = None, *, shapes: Iterable[Sequence[Any]] = ()
    ) -> Callable[..., Any]:
        """A function of the inputs alone, for inference: faster than `apply`, and with exactly Paddle's shapes.

        The weights are prepared once. It is not for `jit` or `grad`. Each new shape of input compiles on its first
        call, or now if it is in `shapes`. For a model with several inputs, an entry there has a shape for each.
        It takes inputs and a `key` as `apply` does. It has its own copy of the weights, and can be pickled.
        """
        op, program = "predictor", self._program
        given = self._weights(op, self.params if params is None else params, state)
        own = assembled(program, copied({name: checks.array(op, name, value) for name, value in given.items()}))
        return Predictor(own, program, own.params | own.state, shapes)

    def cut(self, *names: str) -> Model:
        """A model with the same inputs, these `tensors` as its outputs, and only the weights that they need."""
        self._require_export("cut")
        if self._program.training:
            raise ValueError(
                "cut: the model has a second graph for training, in which these names mean nothing. Give `from_layer` "
                "a layer that returns what you need, or leave out `training=True`"
            )
        program = self._program.cut(arguments.outputs("cut", names, self._graph))
        return assembled(program, {**self.params, **self.state})

    def replace(self, params: Arrays | None = None, state: Arrays | None = None) -> Model:
        """A model with the given entries replaced, and the others kept.

        Their shapes may differ, as for a new head. Shapes are then inferred again, and a node that no longer fits
        raises a `ValueError`.
        """
        program, new, reshaped = self._program, Weights(), dict[str, tuple[int, ...]]()
        for title, given in (("params", params), ("state", state)):
            declared = program.declared[title]
            arrays = arguments.replacements(title, {} if given is None else given, declared)
            reshaped |= {name: x.shape for name, x in arrays.items() if x.shape != declared[name].shape}
            new |= arrays
        return assembled(program.reshaped(reshaped) if reshaped else program, {**self.params, **self.state, **new})

    def save(
        self,
        folder: str | os.PathLike[str],
        params: Arrays | None = None,
        state: Arrays | None = None,
        *,
        overwrite: bool = False,
    ) -> None:
        """Write the graph, its settings and the weights, by default its own, into `folder`, in the model's format."""
        self._require_export("save")
        values = self._weights("save", self.params if params is None else params, state)
        chunks = weights.encoded(self._graph.weights, values, self._program.file_weights)
        overwrite = checks.flag("save", "overwrite", overwrite)
        saving.save(self._program.export, chunks, Path(folder).expanduser(), overwrite)

    def state_dict(self, params: Arrays | None = None, state: Arrays | None = None) -> dict[str, np.ndarray]:
        """The weights, by default its own, under Paddle's keys, for `save_checkpoint` or a layer's `set_state_dict`.

        They are NumPy arrays of the export's dtypes. The keys come from `from_layer`, from the `checkpoint` that the
        model was loaded with, or else from its `.pdiparams.info`. Where they are unknown, a `ValueError` says so.
        """
        values = self._weights("state_dict", self.params if params is None else params, state)
        return state_dicts.state_dict(self._program, values)

    def __copy__(self) -> Model:
        return Model(self._program, copy.copy(self.params), copy.copy(self.state))

    def __deepcopy__(self, memo: dict[int, Any]) -> Model:
        return Model(self._program, *copy.deepcopy((self.params, self.state), memo))

    def __getstate__(self) -> dict[str, Any]:
        return pickling.to_state(self._program, self.params, self.state)

    def __setstate__(self, stored: dict[str, Any]) -> None:
        self._program, self.params, self.state = pickling.from_state(stored)

    def _weights(self, op: str, params: Any, state: Any) -> dict[str, Any]:
        declared, state = self._program.declared, self.state if state is None else state
        values = arguments.weights(op, "params", params, declared["params"])
        return values | arguments.weights(op, "state", state, declared["state"])

    def _require_export(self, op: str) -> None:
        if self._program.export.is_recorded:
            raise ValueError(
                f"{op}: Paddle cannot export this layer, so the model has no file of Paddle's. Hand the weights back "
                "to Paddle, with `layer.set_state_dict(model.state_dict())`, or pickle the model"
            )


def _call(op: str, program: Program, weights: Weights, inputs: Any, key: Any, frozen: frozenset[str] | None) -> Any:
    """The outputs, and the state that is written. `frozen` is None for inference."""
    found = None
    try:
        found, given = recordings.resolved(op, program, inputs)
        _require_same_dropouts(program, found, frozen)
        outputs, updated = _run(op, found, weights, given, key, frozen)
    except (ValueReadError, DynamicShapeError) as error:
        if found is program:  # an export
            raise
        _require_same_dropouts(program, None, frozen)
        held = None if frozen is None else frozen | program.notes.frozen
        values = recordings.Values({name: checks.array(op, name, x) for name, x in weights.items()}, key, held)
        reason = (
            f"it needs fixed shapes there for {error.explanation}" if isinstance(error, DynamicShapeError) else error
        )
        given = recordings.layers_arguments(op, program, inputs)
        outputs, updated = program.recordings.run_on_values(op, given, values, str(reason))
    return outputs, {name: integers.as_state(op, name, x) for name, x in updated.items()}


def _run(op: str, program: Program, weights: Weights, inputs: Any, key: Any, frozen: frozenset[str] | None) -> Any:
    if frozen is None:
        key = arguments.key_if_drawn(op, key, program.first_draw)
    else:
        frozen |= program.always_frozen
    values = weights_for(op, program.graph, weights)
    with arguments.checking_inputs(op, inputs, program.graph.inputs) as given:
        outputs, updated = program.run(values, given, key, frozen=frozen)
    return nested(program, outputs), updated


def _require_same_dropouts(program: Program, found: Program | None, frozen: frozenset[str] | None) -> None:
    if not frozen or found is program or (found and found.export.data == program.export.data):
        return
    if nodes := sorted(frozen - {weight.name for weight in program.recordings.first.weights}):
        raise ValueError(
            f"apply_train: `frozen` names the dropout {printable(nodes)} of the examples' graph, and these inputs need "
            "another graph. Put that dropout in eval() mode before `from_layer`"
        )


jax.tree_util.register_pytree_with_keys(
    Model,
    lambda model: (((GetAttrKey("params"), model.params), (GetAttrKey("state"), model.state)), model._program),
    lambda program, children: Model(program, *children),
)


def assembled(program: Program, arrays: Mapping[str, Array]) -> Model:
    return Model(program, *({name: arrays[name] for name in names} for names in program.declared.values()))


def summary(program: Program) -> str:
    graph = program.graph
    lines = [f"Paddle model {printable(program.export.name)} ({graph.format}), {sum(1 for _ in graph.body.walk())} ops"]
    lines += [f"input   {tensor}" for tensor in graph.inputs] + [f"output  {tensor}" for tensor in graph.outputs]
    if program.training:
        lines.append(f"train   a graph of its own, {sum(1 for _ in program.training.graph.body.walk())} ops")
    for title, tensors in program.declared.items():
        chosen = [(math.prod(weight.shape), weight.dtype.itemsize) for weight in tensors.values()]
        count, size = sum(n for n, _ in chosen), sum(n * width for n, width in chosen)
        lines.append(f"{title:6}  {count:,} values in {len(chosen)} arrays, {size / 1e6:.2f} MB")
    return "\n  ".join(lines)
