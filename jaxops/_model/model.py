"""The model that `load` returns."""

from __future__ import annotations

import copy
import math
import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.core import Tracer
from jax.tree_util import GetAttrKey
from jax.typing import ArrayLike

from jaxops._base import checks
from jaxops._base.checks import describe, message
from jaxops._formats import weights
from jaxops._graph.cut import TensorInfo
from jaxops._graph.graph import Graph, printable
from jaxops._model import arguments, saving
from jaxops._model.predictor import make_predictor
from jaxops._model.program import Export, Program, Weights, as_wide_as_declared, half_dtype

Arrays = Mapping[str, ArrayLike]
PICKLE_VERSION = 2  # the first version had no number


class Model:
    """An exported Paddle model as pure functions of its weights. Get one from `jaxops.load`.

    It is a pytree with `params` and `state` as its leaves, and it hashes by identity. In its methods' signatures,
    `Arrays` is a dict like those two.

    Attributes:
        params: The trainable weights, by name.
        state: The batch-norm statistics and other buffers, by name.
    """

    __module__ = "jaxops"  # pickles name the class by its public path

    def __init__(self, program: Program, params: Weights, state: Weights) -> None:
        self._program, self.params, self.state = program, params, state

    @property
    def _graph(self) -> Graph:
        return self._program.graph

    @property
    def inputs(self) -> list[TensorInfo]:
        """Records with `name`, `shape`, `dtype` and `op`, in the order that `apply` takes. An open size is -1."""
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

    def __call__(self, *inputs: ArrayLike) -> Any:
        """`apply` with the model's own weights."""
        return self.apply(self.params, *inputs)

    def apply(self, params: Arrays, *inputs: ArrayLike, state: Arrays | None = None) -> Any:
        """The model's output in inference mode, or a tuple if it has several. `state` defaults to `self.state`."""
        if state is None:  # differentiating a whole model must not train its statistics
            state = {name: lax.stop_gradient(x) if isinstance(x, Tracer) else x for name, x in self.state.items()}
        return self._call("apply", params, state, inputs)[0]

    def apply_train(
        self, params: Arrays, state: Arrays, *inputs: ArrayLike, key: Array, frozen: Iterable[str] = ()
    ) -> tuple[Any, dict[str, Array]]:
        """`(outputs, new_state)` in training mode: batch norm uses the batch, and dropout draws from `key`.

        A batch norm stays in inference mode if `frozen` names one of its statistics, and a dropout node if its output.
        """
        op = "apply_train"
        key_shape = () if isinstance(key, Array) and jnp.issubdtype(key.dtype, jax.dtypes.prng_key) else (2,)
        if getattr(key, "shape", None) != key_shape:
            raise TypeError(message(op, "key", "be one jax.random key", describe(key)))
        still = arguments.frozen(frozen, self._program.freezable, self._program.declared["params"])
        skipped = self._graph.skipped_updates  # only those matter that the model reads too
        if skipped and (stale := sorted(skipped.intersection(self._graph.body.needs()))):
            text = f"{op}: {printable(stale)} will not be updated, as that takes ops that jaxops does not support"
            warnings.warn(text, stacklevel=2)
        outputs, updated = self._call(op, params, state, inputs, key, still)
        kept = {name: checks.array(op, name, value) for name, value in (state or self.state).items()}
        return outputs, kept | {name: value for name, value in updated.items() if name in kept and name not in still}

    def predictor(self, params: Arrays | None = None, state: Arrays | None = None) -> Callable[..., Any]:
        """A function of the inputs alone, for inference: faster than `apply`, and with exactly Paddle's shapes.

        The weights are prepared once. It is not for `jit` or `grad`.
        """
        op, graph = "predictor", self._graph
        values = self._weights(op, self.params if params is None else params, state)
        values = {name: checks.array(op, name, value) for name, value in values.items()}
        half = half_dtype(graph, values)
        predictor = make_predictor(graph, values, half)

        def run(*inputs: ArrayLike) -> Any:
            # `jnp.asarray` would compile a program of its own for each shape of image.
            # `device_put` shares the memory, which the caller may fill again while the model still runs.
            placed = [jax.device_put(x.copy()) if type(x) is np.ndarray and x.dtype == "f4" else x for x in inputs]
            with arguments.checking_inputs(op, placed, graph.inputs) as given:
                outputs = predictor([as_wide_as_declared(x, tensor, half) for x, tensor in zip(given, graph.inputs)])
            return outputs[0] if len(outputs) == 1 else tuple(outputs)

        return run

    def cut(self, *names: str) -> Model:
        """A model with the same inputs, these `tensors` as its outputs, and only the weights that they need."""
        old, values = self._program, arguments.outputs("cut", names, self._graph)
        program = Program.of(old.export.cut(old.export.read(), values), old.state, old.unnarrowed)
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
        if reshaped:
            program = Program.of(program.export.reshaped(program.graph, reshaped), program.state, program.unnarrowed)
        return assembled(program, {**self.params, **self.state, **new})

    def save(
        self,
        folder: str | os.PathLike[str],
        params: Arrays | None = None,
        state: Arrays | None = None,
        *,
        overwrite: bool = False,
    ) -> None:
        """Write the graph, its settings and the weights, by default its own, into `folder`, in the model's format."""
        values = self._weights("save", self.params if params is None else params, state)
        pieces = weights.encoded(self._graph.weights, values, self._program.unnarrowed)
        overwrite = checks.flag("save", "overwrite", overwrite)
        saving.save(self._program.export, pieces, Path(folder).expanduser(), overwrite)

    def __copy__(self) -> Model:
        return Model(self._program, copy.copy(self.params), copy.copy(self.state))

    def __deepcopy__(self, memo: dict[int, Any]) -> Model:
        return Model(self._program, *copy.deepcopy((self.params, self.state), memo))

    def __getstate__(self) -> dict[str, Any]:
        """Paddle's file and NumPy arrays, which later releases of jaxops and of JAX can read."""
        export, trees = self._program.export, {"params": self.params, "state": self.state}
        stored = jax.tree.map(lambda x: np.asarray(x) if isinstance(x, Array) else x, trees)
        stored |= {"version": PICKLE_VERSION, "name": export.name, "graph": export.data, "settings": export.settings}
        stored |= {"info": export.info, "keys": dict(export.keys)}
        return stored | {"state_names": sorted(self._program.state), "unnarrowed": dict(self._program.unnarrowed)}

    def __setstate__(self, stored: dict[str, Any]) -> None:
        if (version := stored.get("version", 1)) > PICKLE_VERSION:
            known = f"this jaxops reads up to {PICKLE_VERSION}; upgrade jaxops"
            raise ValueError(f"the pickled Model has format version {version}, and {known}")
        names = {"info": stored.get("info"), "keys": stored.get("keys", {})}  # since version 2
        export = Export(stored["name"], stored["graph"], stored["settings"], **names)
        self._program = Program.of(export, stored["state_names"], stored["unnarrowed"])

        def restored(tree: Any) -> Any:
            tree = jax.tree.map(lambda x: checks.array("load", "a weight", x) if isinstance(x, np.ndarray) else x, tree)
            return {export.named(name): x for name, x in tree.items()} if type(tree) is dict else tree

        self.params, self.state = restored(stored["params"]), restored(stored["state"])

    def _weights(self, op: str, params: Any, state: Any) -> dict[str, Any]:
        declared, state = self._program.declared, self.state if state is None else state
        values = arguments.weights(op, "params", params, declared["params"])
        return values | arguments.weights(op, "state", state, declared["state"])

    def _call(self, op: str, params: Any, state: Any, inputs: Any, key: Any = None, frozen: Any = None) -> Any:
        values = {name: checks.array(op, name, value) for name, value in self._weights(op, params, state).items()}
        with arguments.checking_inputs(op, inputs, self._graph.inputs) as given:
            outputs, updated = self._program.run(values, given, key, frozen=frozen)
        return outputs[0] if len(outputs) == 1 else tuple(outputs), updated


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
    for title, tensors in program.declared.items():
        chosen = [(math.prod(weight.shape), weight.dtype.itemsize) for weight in tensors.values()]
        count, size = sum(n for n, _ in chosen), sum(n * width for n, width in chosen)
        lines.append(f"{title:6}  {count:,} values in {len(chosen)} arrays, {size / 1e6:.2f} MB")
    return "\n  ".join(lines)
