"""`load`, and the model that it returns."""

import functools
import math
import os
from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxops._base import checks
from jaxops._base.checks import describe, message
from jaxops._base.sizes import require_shape
from jaxops._formats import files, legacy, pir, weights
from jaxops._graph import support, training
from jaxops._graph.graph import Graph, Tensor, printable
from jaxops._model import pipelines
from jaxops._model.predictor import Predictor
from jaxops._runtime.sharded import on_any_mesh

Weights = dict[str, Array]


def load(path: str | os.PathLike[str]) -> "Model":
    source = files.find_graph(Path(path).expanduser())
    data, graph, problems = read_graph(source)
    if problems:
        raise ValueError(f"{source} uses what jaxops does not support:\n{support.listing(problems)}")
    model = Model(source, data, graph)
    pipelines.warn_of_overflow(source, graph)
    return model


def read_graph(path: Path) -> tuple[bytes, Graph, support.Problems]:
    with files.reading(path) as file:
        if (size := path.stat().st_size) > files.MAX_GRAPH_BYTES:
            raise ValueError(f"it has {size} bytes, and a graph may have {files.MAX_GRAPH_BYTES}")
        data = file.read()
        return data, *pipelines.checked(pipelines.assigned((pir if path.suffix == ".json" else legacy).read(data)))


def state_names(graph: Graph) -> set[str]:
    fixed = {weight.name for weight in graph.weights if not jnp.issubdtype(weight.dtype, jnp.inexact)}
    return fixed | graph.buffers | training.statistics(graph)


def summary(source: Path, graph: Graph) -> str:
    state = state_names(graph)
    lines = [f"Paddle model {printable(source.name)} ({graph.format}), {sum(1 for _ in graph.body.walk())} ops"]
    lines += [f"input   {tensor}" for tensor in graph.inputs] + [f"output  {tensor}" for tensor in graph.outputs]
    for title, wanted in (("params", False), ("state ", True)):
        chosen = [(math.prod(w.shape), w.dtype.itemsize) for w in graph.weights if (w.name in state) == wanted]
        count, size = sum(n for n, _ in chosen), sum(n * width for n, width in chosen)
        lines.append(f"{title}  {count:,} values in {len(chosen)} arrays, {size / 1e6:.2f} MB")
    return "\n  ".join(lines)


class Model:
    """An exported Paddle model as pure functions of its weights. Get one from `jaxops.load`.

    Attributes:
        params: The trainable weights, by name.
        state: The batch-norm statistics and other buffers, by name.
    """

    def __init__(self, source: Path, data: bytes, graph: Graph) -> None:
        self._source, self._data, self._graph = source.absolute(), data, graph
        arrays: Weights = {}
        self._stored: list[weights.Stored] = []
        path = source.with_suffix(files.WEIGHTS_SUFFIX)
        if path.is_file():
            with files.reading(path) as file:
                arrays, self._stored = weights.read(file, graph.weights)
        elif graph.weights:
            raise FileNotFoundError(f"{source} needs its weights beside it, as {path.name}")
        state = state_names(graph)
        self.params: Weights = {name: value for name, value in arrays.items() if name not in state}
        self.state: Weights = {name: value for name, value in arrays.items() if name in state}
        self._declared = {
            "params": {weight.name: weight for weight in graph.weights if weight.name not in state},
            "state": {weight.name: weight for weight in graph.weights if weight.name in state},
        }
        self._run = jax.jit(functools.partial(_run, graph), static_argnames="frozen")

    def __repr__(self) -> str:
        return summary(self._source, self._graph)

    def apply(
        self,
        params: Mapping[str, ArrayLike],
        *inputs: ArrayLike,
        state: Mapping[str, ArrayLike] | None = None,
    ) -> Any:
        """The model's output in inference mode, or a tuple if it has several. `state` defaults to `self.state`."""
        return self._call("apply", params, state, inputs, None)[0]

    def apply_train(
        self, params: Mapping[str, ArrayLike], state: Mapping[str, ArrayLike], *inputs: ArrayLike, key: Array
    ) -> tuple[Any, Weights]:
        """`(outputs, new_state)` in training mode: batch norm uses the batch, and dropout draws from `key`."""
        key_shape = () if isinstance(key, Array) and jnp.issubdtype(key.dtype, jax.dtypes.prng_key) else (2,)
        if getattr(key, "shape", None) != key_shape:
            raise TypeError(message("apply_train", "key", "be one jax.random key", describe(key)))
        outputs, updated = self._call("apply_train", params, state, inputs, key)
        kept = {name: checks.array("apply_train", name, value) for name, value in (state or self.state).items()}
        return outputs, kept | {name: value for name, value in updated.items() if name in kept}

    def predictor(
        self, params: Mapping[str, ArrayLike] | None = None, state: Mapping[str, ArrayLike] | None = None
    ) -> Callable[..., Any]:
        """A function of the inputs alone, for inference: faster than `apply`, and with exactly Paddle's shapes.

        The weights are prepared once. It is not for `jit` or `grad`.
        """
        op = "predictor"
        values = self._weights(op, self.params if params is None else params, state)
        values = {name: checks.array(op, name, value) for name, value in values.items()}
        half = _half(self._graph, values)
        predictor = Predictor(self._graph, values, half)

        def run(*inputs: ArrayLike) -> Any:
            outputs = predictor([_widened(x, t, half) for x, t in zip(self._inputs(op, inputs), self._graph.inputs)])
            return outputs[0] if len(outputs) == 1 else tuple(outputs)

        return run

    def save(
        self,
        folder: str | os.PathLike[str],
        params: Mapping[str, ArrayLike],
        state: Mapping[str, ArrayLike] | None = None,
        *,
        overwrite: bool = False,
    ) -> None:
        """Write the graph and these weights into `folder`, with the format and base name they came with."""
        pieces = weights.encoded(self._stored, self._weights("save", params, state))
        graph_path = Path(folder).expanduser() / self._source.name
        paths = [graph_path.with_suffix(suffix) for suffix in (files.WEIGHTS_SUFFIX, *files.GRAPH_SUFFIXES)]
        existing = [path for path in paths if path.exists()]
        if existing and not checks.flag("save", "overwrite", overwrite):
            raise FileExistsError(f"save: {existing[0]} exists; pass overwrite=True to replace that model")
        contents: dict[str, Any] = {}
        if graph_path not in existing or graph_path.read_bytes() != self._data:
            # Another model's graph, left in the other format, would be paired with these weights.
            contents = dict.fromkeys(path.name for path in existing) | {graph_path.name: [self._data]}
        if pieces:
            contents[paths[0].name] = pieces
        files.replace(graph_path.parent, contents)

    def _weights(self, op: str, params: Any, state: Any) -> dict[str, Any]:
        """`params` and `state` together, once each has exactly the declared names, shapes and kinds."""
        together: dict[str, Any] = {}
        for title, given in (("params", params), ("state", self.state if state is None else state)):
            declared = self._declared[title]
            if not isinstance(given, Mapping):
                raise TypeError(message(op, title, f"be a dict like model.{title}", describe(given)))
            if given.keys() != declared.keys():
                missing, extra = (
                    sorted(declared.keys() - given.keys()),
                    [n for n in given if n not in declared],
                )
                got = f"{describe(missing)} missing and {describe(extra)} extra"
                raise ValueError(message(op, title, f"have the names of model.{title}", got))
            for name, value in given.items():
                _check_like(op, f"{title}[{printable(name)!r}]", value, declared[name])
            together |= given
        return together

    def _inputs(self, op: str, inputs: tuple[Any, ...]) -> list[Array]:
        declared = self._graph.inputs
        if len(inputs) != len(declared):
            rule = f"be the model's {len(declared)} ({', '.join(map(str, declared))})"
            raise TypeError(message(op, "inputs", rule, len(inputs)))
        arrays = [checks.array(op, printable(tensor.name), x) for tensor, x in zip(declared, inputs)]
        for tensor, x in zip(declared, arrays):
            _check_like(op, printable(tensor.name), x, tensor)
        return arrays

    def _call(
        self, op: str, params: Any, state: Any, inputs: tuple[Any, ...], key: Array | None
    ) -> tuple[Any, Weights]:
        values = {name: checks.array(op, name, value) for name, value in self._weights(op, params, state).items()}
        outputs, updated = self._run(values, self._inputs(op, inputs), key, frozen=None if key is None else frozenset())
        return outputs[0] if len(outputs) == 1 else tuple(outputs), updated


@functools.cache
def _kind(dtype: np.dtype) -> str:
    kinds = {
        "floating": jnp.floating,
        "integer": jnp.integer,
        "complex": jnp.complexfloating,
        "boolean": jnp.bool,
    }
    return next((name for name, kind in kinds.items() if jnp.issubdtype(dtype, kind)), str(dtype))


def _check_like(op: str, name: str, value: Any, tensor: Tensor) -> None:
    if not isinstance(value, Array | np.ndarray | np.generic):
        raise TypeError(message(op, name, "be a JAX or NumPy array", describe(value)))
    if _kind(value.dtype) != _kind(tensor.dtype):
        raise TypeError(message(op, name, f"be {_kind(tensor.dtype)}, as in {tensor}", value.dtype))
    if value.shape != tensor.shape:
        expected = tuple(given if size < 0 else size for size, given in zip(tensor.shape, value.shape))
        require_shape(
            op,
            name,
            f"match {tensor}",
            value.shape,
            expected if value.ndim == len(tensor.shape) else tensor.shape,
        )


def _run(graph: Graph, values: Weights, inputs: list[Array], key: Array | None, frozen: frozenset[str] | None) -> Any:
    half = _half(graph, values)
    arguments = [_widened(x, tensor, half) for x, tensor in zip(inputs, graph.inputs)]
    return on_any_mesh(pipelines.traced(graph, frozen, half), values, arguments if key is None else [*arguments, key])


def _half(graph: Graph, values: Weights) -> str | None:
    """The half-precision dtype that the caller gave most of the float32 weights, if any."""
    sizes: Counter[str] = Counter()
    for weight in graph.weights:
        sizes[values[weight.name].dtype.name] += values[weight.name].size * (weight.dtype == np.float32)
    return next((name for name, size in sizes.most_common(1) if size and name in ("bfloat16", "float16")), None)


def _widened(x: Array, tensor: Tensor, half: str | None) -> Array:
    """An input at least as wide as declared, unless the caller has narrowed the weights too."""
    dtype = jax.dtypes.canonicalize_dtype(tensor.dtype)
    return x.astype(dtype) if x.itemsize < dtype.itemsize and x.dtype.name != half else x
