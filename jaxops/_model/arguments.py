"""Checks the weights and inputs that a model is given."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from jax import Array

from jaxops._base import checks
from jaxops._base.checks import describe, message
from jaxops._base.dtypes import dtype_kind
from jaxops._base.sizes import require_shape
from jaxops._graph import cut
from jaxops._graph.graph import Graph, Tensor, Type, printable
from jaxops._runtime.errors import NeedsValues


def weights(op: str, title: str, given: Any, declared: Mapping[str, Tensor]) -> dict[str, Any]:
    """Once they have exactly the declared names, shapes and kinds."""
    labels = _labels(op, title, given)
    if given.keys() != declared.keys():
        missing, extra = sorted(declared.keys() - given.keys()), [name for name in given if name not in declared]
        got = f"{describe(missing)} missing and {describe(extra)} extra"
        raise ValueError(message(op, title, f"have the names of model.{title}", got))
    return {name: _as_declared(op, label, given[name], declared[name]) for name, label in labels.items()}


def replacements(title: str, given: Any, declared: Mapping[str, Tensor]) -> dict[str, Array]:
    """Some of the declared weights, in any shapes."""
    labels = _labels(op := "replace", title, given)
    if extra := [str(name) for name in given if name not in declared]:
        raise cut.unknown_names(op, extra, declared, f"entry in `{title}` named")
    return {n: checks.array(op, label, _of_kind(op, label, given[n], declared[n])) for n, label in labels.items()}


@contextlib.contextmanager
def checking_inputs(op: str, given: Sequence[Any], declared: Sequence[Tensor]) -> Iterator[list[Array]]:
    """Gives them as arrays. If a node then fails, its error gains each input whose sizes are not the declared ones."""
    if len(given) != len(declared):
        rule = f"be the model's {len(declared)} ({', '.join(map(str, declared))})"
        raise TypeError(message(op, "inputs", rule, len(given)))
    arrays = [_input(op, printable(tensor.name), x, tensor) for x, tensor in zip(given, declared)]
    try:
        yield arrays
    except (ValueError, TypeError) as error:
        for x, tensor in zip(arrays, declared):
            if not (Type(tensor.shape).admits(x.shape) or isinstance(error, NeedsValues)):
                rule = f"must match the export's {tensor}, got shape {x.shape}"
                error.args = (f"{error}. Perhaps `{printable(tensor.name)}` {rule}",)
        raise


def _input(op: str, name: str, given: Any, tensor: Tensor) -> Array:
    """Of any sizes, as in Paddle. A `.pdmodel` even declares an input that a loop extends with its later size."""
    x = _of_kind(op, name, checks.array(op, name, given), tensor)
    if x.ndim != len(tensor.shape):
        raise ValueError(message(op, name, f"match {tensor}", f"shape {x.shape}"))
    return x


def outputs(op: str, given: Any, graph: Graph) -> dict[str, str]:
    """Each name, with the graph's value for it."""
    names, known = _names(op, "outputs", given), cut.values_by_name(graph)
    if not names or len(set(names)) < len(names):
        raise ValueError(message(op, "outputs", "name at least one tensor, and each once", describe(names)))
    if missing := [name for name in names if name not in known]:
        raise cut.unknown_names(op, missing, known, "tensor")
    return {name: known[name] for name in names}


def frozen(given: Any, freezable: Mapping[str, str], params: Mapping[str, Tensor]) -> frozenset[str]:
    """By the graph's names."""
    names = _names(op := "apply_train", "frozen", given)
    if weights := [name for name in names if name in params]:
        rule = "name statistics or dropout outputs (to freeze params, keep them from the optimiser)"
        raise ValueError(message(op, "frozen", rule, describe(weights)))
    if missing := [name for name in names if name not in freezable]:
        raise cut.unknown_names(op, missing, freezable, "statistic or dropout output")
    return frozenset(freezable[name] for name in names)


def _names(op: str, title: str, given: Any) -> list[str]:
    names = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not all(isinstance(name, str) for name in names):
        raise TypeError(message(op, title, "hold names", describe(given)))
    return names


def _labels(op: str, title: str, given: Any) -> dict[str, str]:
    """What a message calls each entry of a dict of weights."""
    if not isinstance(given, Mapping):
        raise TypeError(message(op, title, f"be a dict like model.{title}", describe(given)))
    return {name: f"{title}[{printable(name)!r}]" for name in given}


def _of_kind(op: str, name: str, given: Any, tensor: Tensor) -> Any:
    value = checks.unwrapped(given)
    if not isinstance(value, Array | np.ndarray | np.generic):
        raise TypeError(message(op, name, "be a JAX or NumPy array", describe(value)))
    if dtype_kind(value.dtype) != dtype_kind(tensor.dtype):
        raise TypeError(message(op, name, f"be {dtype_kind(tensor.dtype)}, as in {tensor}", value.dtype))
    return value


def _as_declared(op: str, name: str, given: Any, tensor: Tensor) -> Any:
    value = _of_kind(op, name, given, tensor)
    if value.shape != tensor.shape:
        filled = tuple(actual if size < 0 else size for size, actual in zip(tensor.shape, value.shape))
        expected = filled if value.ndim == len(tensor.shape) else tensor.shape
        require_shape(op, name, f"match {tensor}", value.shape, expected)
    return value
