"""Checks the weights and inputs that a model is given."""

import contextlib
import functools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxops._base import checks
from jaxops._base.checks import describe, type_error, value_error
from jaxops._base.dtypes import dtype_kind
from jaxops._base.sizes import MOST_ELEMENTS, require_shape
from jaxops._graph import cut
from jaxops._graph.graph import Graph, Op, Tensor, Type, printable
from jaxops._model import keywords, nesting, size_guards
from jaxops._model.program import LayerNotes, Program
from jaxops.errors import ArgumentTypeError, DynamicShapeError


def weights(op: str, title: str, given: Any, declared: Mapping[str, Tensor]) -> dict[str, Any]:
    """Once they have exactly the declared names, shapes and kinds."""
    labels = _labels(op, title, given)
    if given.keys() != declared.keys():
        missing, extra = sorted(declared.keys() - given.keys()), [name for name in given if name not in declared]
        got = f"{describe(missing)} missing and {describe(extra)} extra"
        raise value_error(op, title, f"have the names of model.{title}", got)
    return {name: _as_declared(op, label, given[name], declared[name]) for name, label in labels.items()}


def replacements(title: str, given: Any, declared: Mapping[str, Tensor]) -> dict[str, Array]:
    """Some of the declared weights, in any shapes."""
    op = "replace"
    labels = _labels(op, title, given)
    if extra := [str(name) for name in given if name not in declared]:
        raise cut.unknown_names(op, extra, declared, f"entry in `{title}` named")
    return {n: checks.array(op, label, _of_kind(op, label, given[n], declared[n])) for n, label in labels.items()}


def in_order(op: str, given: Sequence[Any], declared: Sequence[Tensor], notes: LayerNotes) -> Sequence[Any]:
    """The inputs, which may also come in one dict by their names, or nested as a layer's examples were.

    Those of a layer must have sizes for which its export holds.
    """
    inputs, unread = _arranged(op, given, declared, notes)
    if notes.guards and len(inputs) == len(declared):
        shapes = {tensor.name: np.shape(x) for tensor, x in zip(declared, inputs)}
        if all(len(shapes[tensor.name]) == len(tensor.shape) for tensor in declared):  # or `checking_inputs` objects
            shapes |= {name: np.shape(x) for name, x in unread.items()}
            size_guards.require(op, notes.guards, notes.measured, tuple(shapes.items()), notes.reshaped)
    return inputs


def _arranged(
    op: str, given: Sequence[Any], declared: Sequence[Tensor], notes: LayerNotes
) -> tuple[Sequence[Any], dict[str, Any]]:
    """Those that the graph reads, in its order, and the others by their names."""
    if (flat := as_graphs_inputs(op, given, declared, notes)) is not None:
        return flat, {}
    names = [tensor.name for tensor in declared]
    found, paths, constants = dict(nesting.leaves(given)), {n: path for path, n in notes.inputs}, dict(notes.constants)
    path_text = functools.partial(nesting.path_text, "inputs")
    known = map(path_text, (*paths.values(), *constants))
    _require_exactly(op, [path_text(paths[name]) for name in names], list(map(path_text, found)), known)
    for path in (path for path in found if path in constants and repr(found[path]) != constants[path]):
        rule = f"be left out or be {printable(constants[path])}, as the export holds the example's value"
        raise value_error(op, path_text(path), rule, describe(found[path]))
    unread = {name: found[path] for name, path in paths.items() if name not in names and found.get(path) is not None}
    return [found[paths[name]] for name in names], unread


def as_graphs_inputs(op: str, given: Sequence[Any], declared: Sequence[Tensor], notes: LayerNotes) -> Any:
    """Those that are given in the graph's order or by its names. None for those that are nested as a layer's."""
    is_flat = not any(isinstance(x, (*nesting.CONTAINERS, str, type(None))) for x in given)
    # A layer's first arguments, with the rest left out, must not be taken for other inputs that the graph reads.
    is_as_layers = notes.outputs and {(n,) for n in range(len(given))} <= dict(notes.inputs).keys()
    if is_flat and not is_as_layers and (len(given) == len(declared) or not notes.inputs):
        return given
    names = [tensor.name for tensor in declared]
    takes_a_dict = any(path[0] == 0 and len(path) > 1 for path, _ in notes.inputs)
    if len(given) == 1 and isinstance(given[0], Mapping) and (not takes_a_dict or set(given[0]) == set(names)):
        _require_exactly(op, list(map(repr, names)), list(map(repr, given[0])), ())
        return [given[0][name] for name in names]
    return None if notes.inputs else given


def with_keywords(op: str, given: Sequence[Any], named: Mapping[str, Any], program: Program) -> Sequence[Any]:
    """Keywords name the parameters of a layer's `forward`, or else the graph's inputs."""
    if not named or program.notes.parameters is not None:
        return keywords.in_positions(op, program.notes.parameters or (), given, named) if named else given
    names = [tensor.name for tensor in program.graph.inputs]
    *known, others = keywords.in_positions(op, names, given, named)
    return [{name: x for name, x in zip(names, known) if not keywords.is_left_out(x)} | others, *known[len(names) :]]


def _require_exactly(op: str, needed: list[str], given: list[str], allowed: Iterable[str]) -> None:
    known = {*needed, *allowed}
    missing, unknown = [n for n in needed if n not in given], [n for n in given if n not in known]
    if missing or unknown:
        wrong = (("missing", missing), ("unknown", unknown))
        got = " and ".join(f"{printable(', '.join(names))} {word}" for word, names in wrong if names)
        raise value_error(op, "inputs", f"be {', '.join(map(printable, needed))}", got)


def random_key(op: str, given: Any) -> Array:
    shape = () if isinstance(given, Array) and jnp.issubdtype(given.dtype, jax.dtypes.prng_key) else (2,)
    if getattr(given, "shape", None) != shape:
        raise type_error(op, "key", "be one jax.random key", describe(given))
    return given


def key_if_drawn(op: str, given: Any, draw: Op | None) -> Array | None:
    """None for a model that draws nothing, whether or not it was given a key."""
    if given is None and draw:
        raise TypeError(f"{op}: {draw.origin.label} draws random numbers, so pass `key=jax.random.key(seed)`")
    key = None if given is None else random_key(op, given)
    return key if draw else None


@contextlib.contextmanager
def checking_inputs(
    op: str, given: Sequence[Any], declared: Sequence[Tensor], images_stay: bool = False
) -> Iterator[list[Any]]:
    """Gives them as arrays. If a node then fails, its error gains each input whose sizes are not the declared ones.

    With `images_stay`, a NumPy array of float32 is only copied, as a compiled program takes that more quickly.
    """
    if len(given) != len(declared):
        takes = f"{len(declared)} input{'s' * (len(declared) != 1)} ({', '.join(map(str, declared))})"
        raise ArgumentTypeError(f"{op}: the model takes {takes}, but got {len(given)}")
    arrays = [_input(op, printable(tensor.name), x, tensor, images_stay) for x, tensor in zip(given, declared)]
    try:
        yield arrays
    except (ValueError, TypeError) as error:
        for x, tensor in zip(arrays, declared):
            if not (Type(tensor.shape).admits(x.shape) or isinstance(error, DynamicShapeError)):
                rule = f"must match the export's {tensor}, got shape {x.shape}"
                error.args = (f"{error}. Perhaps `{printable(tensor.name)}` {rule}",)
        raise


def _input(op: str, name: str, given: Any, tensor: Tensor, images_stay: bool) -> Any:
    """Of any sizes, as in Paddle. A `.pdmodel` even declares an input that a loop extends with its later size."""
    stays = images_stay and type(given) is np.ndarray and given.dtype == np.float32
    x = _of_kind(op, name, given.copy() if stays else checks.array(op, name, given), tensor)
    if x.ndim != len(tensor.shape):
        raise value_error(op, name, f"match {tensor}", f"shape {x.shape}")
    return x


def input_shapes(op: str, given: Any, declared: Sequence[Tensor]) -> list[list[tuple[int, ...]]]:
    """For each entry, a shape for each input."""
    wanted = "a shape for each of" if len(declared) > 1 else "a shape of"
    rule = f"be a list, with in each entry {wanted} {', '.join(map(str, declared))}"

    def fits(shape: Any, tensor: Tensor) -> bool:
        is_shape = isinstance(shape, list | tuple) and all(isinstance(n, int | np.integer) and n >= 0 for n in shape)
        return is_shape and len(shape) == len(tensor.shape) and math.prod(map(int, shape)) <= MOST_ELEMENTS

    if not isinstance(given, Iterable):
        raise type_error(op, "shapes", rule, describe(given))
    found = []
    for entry in given:
        shapes = [entry] if len(declared) == 1 and fits(entry, declared[0]) else entry
        if not isinstance(shapes, list | tuple) or len(shapes) != len(declared) or not all(map(fits, shapes, declared)):
            raise value_error(op, "shapes", rule, f"the entry {describe(entry)}")
        found.append([tuple(shape) for shape in shapes])
    return found


def outputs(op: str, given: Any, graph: Graph) -> dict[str, str]:
    """Each name, with the graph's value for it."""
    names, known = _names(op, "outputs", given), cut.values_by_name(graph)
    if not names or len(set(names)) < len(names):
        raise value_error(op, "outputs", "name at least one tensor, and each once", describe(names))
    if missing := [name for name in names if name not in known]:
        raise cut.unknown_names(op, missing, known, "tensor")
    return {name: known[name] for name in names}


def frozen(given: Any, freezable: Mapping[str, str], params: Mapping[str, Tensor]) -> frozenset[str]:
    """By the graph's names."""
    op = "apply_train"
    names = _names(op, "frozen", given)
    if weights := [name for name in names if name in params]:
        rule = "name statistics or dropout outputs (to freeze params, keep them from the optimiser)"
        raise value_error(op, "frozen", rule, describe(weights))
    if missing := [name for name in names if name not in freezable]:
        raise cut.unknown_names(op, missing, freezable, "statistic or dropout output")
    return frozenset(freezable[name] for name in names)


def _names(op: str, title: str, given: Any) -> list[str]:
    names = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not all(isinstance(name, str) for name in names):
        raise type_error(op, title, "hold names", describe(given))
    return names


def _labels(op: str, title: str, given: Any) -> dict[str, str]:
    """What a message calls each entry of a dict of weights."""
    if not isinstance(given, Mapping):
        raise type_error(op, title, f"be a dict like model.{title}", describe(given))
    return {name: f"{title}[{printable(name)!r}]" for name in given}


def _of_kind(op: str, name: str, given: Any, tensor: Tensor) -> Any:
    value = checks.unwrapped(given)
    if not isinstance(value, Array | np.ndarray | np.generic):
        raise type_error(op, name, "be a JAX or NumPy array", describe(value))
    if dtype_kind(value.dtype) != dtype_kind(tensor.dtype):
        raise type_error(op, name, f"be {dtype_kind(tensor.dtype)}, as in {tensor}", value.dtype)
    return value


def _as_declared(op: str, name: str, given: Any, tensor: Tensor) -> Any:
    value = _of_kind(op, name, given, tensor)
    if value.shape != tensor.shape:
        filled = tuple(actual if size < 0 else size for size, actual in zip(tensor.shape, value.shape))
        expected = filled if value.ndim == len(tensor.shape) else tensor.shape
        require_shape(op, name, f"match {tensor}", value.shape, expected)
    return value
