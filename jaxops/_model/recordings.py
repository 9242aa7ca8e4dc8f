"""The graphs that are recorded from one layer in one mode. Each holds for the inputs of one signature.

A signature is the nesting of the arguments, the shape and dtype of each array, and the `repr` of anything else.
`_layers/recording` makes the graphs, and this module only knows it as a function.
"""

import itertools
import uuid
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.core import Tracer

from jaxops._base import checks
from jaxops._base.dtypes import dtype_kind
from jaxops._base.sizes import Shape, is_static
from jaxops._formats import recorded
from jaxops._formats.export import Export
from jaxops._graph.graph import Block, Graph, Tensor, Type, printable
from jaxops._model import arguments, keywords, nesting
from jaxops._model.program import LayerNotes, Program, Weights
from jaxops._model.size_guards import SizeGuardError
from jaxops.errors import ValueReadError

Signature = tuple[nesting.Outline, tuple[tuple[Shape, str], ...]]


@dataclass(frozen=True, eq=False)
class Input:
    """An array among the layer's arguments. It has no value if it was left out."""

    shape: Shape
    dtype: np.dtype
    value: Any = None


class Values(NamedTuple):
    """For a run in which Python may read any tensor."""

    weights: Weights
    key: Array | None
    frozen: frozenset[str] | None  # None in inference


class Request(NamedTuple):
    arguments: tuple[Any, ...]  # with an `Input` for each array
    weights: Sequence[Tensor]
    state: frozenset[str]
    notes: LayerNotes  # of which the recorder fills in what depends on the arguments
    values: Values | None = None


class Recording(NamedTuple):
    program: Program | None  # None for a run on values, which gives the next two
    outputs: Any = None
    updates: Weights = {}


@dataclass(frozen=True)
class Recordings:
    """Two are equal if they come from one conversion, so `jit` never takes one layer's graph for another's."""

    first: Request = field(compare=False)  # the examples'
    record: Callable[[Request], Recording] | None = field(compare=False)  # None once it is unpickled
    token: str = field(default_factory=lambda: uuid.uuid4().hex)
    found: dict[Signature, Program | str] = field(default_factory=dict, compare=False)  # or why it needs values

    def may_run(self, given: tuple[Any, ...]) -> bool:
        key = signature(given)
        return key in self.found or (bool(self.record) and is_static([size for shape, _ in key[1] for size in shape]))

    def program(self, op: str, given: tuple[Any, ...]) -> Program:
        key = signature(given)
        if key not in self.found:
            if not (self.record and self.may_run(given)):
                known = "; ".join(_text(each) for each in self.found) or "no inputs"
                raise ValueError(
                    f"{op}: the model has no recording for {_text(key)}, only for {known}. Recording anew takes fixed "
                    "sizes and the layer, which a pickle lacks. Call the model at each size before you pickle it"
                )
            try:
                self.add(given, self.record(self.first._replace(arguments=given)))
            except ValueReadError as error:
                self.found[key] = str(error)
        if isinstance(program := self.found[key], str):
            raise ValueReadError(program)
        return program

    def add(self, given: tuple[Any, ...], recording: Recording) -> None:
        """Constants such as an epoch's number seldom change the graph, and equal programs share compiled code."""
        assert recording.program
        same = (program for program in self.found.values() if program == recording.program)
        self.found[signature(given)] = next(same, recording.program)

    def for_examples(self, op: str) -> Program:
        """What a `Model` holds. Where the layer needs values, its graph has only the inputs."""
        try:
            return replace(self.program(op, self.first.arguments), recordings=self)
        except ValueReadError:
            return self.without_graph()

    def without_graph(self) -> Program:
        named = named_inputs(self.first)
        inputs = [Tensor(name, each.shape, each.dtype) for name, (_, each) in named.items()]
        graph = Graph("recorded", inputs, [], [], set(), Block(list(named), [], []), {})
        notes = self.first.notes._replace(inputs=tuple((path, name) for name, (path, _) in named.items()))
        return Program(Export(recorded.NAME, recorded.encode(graph)), self.first.state, graph, {}, notes, None, self)

    def reshaped(self, shapes: Mapping[str, Shape]) -> "Recordings":
        weights = [weight._replace(shape=shapes.get(weight.name, weight.shape)) for weight in self.first.weights]
        return Recordings(self.first._replace(weights=weights), self.record)

    def run_on_values(self, op: str, given: tuple[Any, ...], values: Values, reason: str) -> tuple[Any, Weights]:
        """The layer's Python runs, and each node is computed as soon as it is recorded."""
        arrays = [leaf.value for _, leaf in nesting.leaves(given) if isinstance(leaf, Input)]
        if is_staged([arrays, values.weights, values.key]):
            raise ValueReadError(f"{op}: the model runs only outside `jit` and `vmap`, since {reason}")
        if self.record is None:
            raise ValueReadError(f"{op}: the model needs its layer, which a pickle does not hold, since {reason}")
        return self.record(self.first._replace(arguments=given, values=values))[1:3]


def is_staged(tree: Any) -> bool:
    """Whether a value is unknown now. Under `jax.grad` alone, none is."""
    leaves = [*jax.tree.leaves(tree), jnp.zeros(()) + 0]  # inside `jit`, arithmetic on constants is staged too
    return any(isinstance(x, Tracer) and x.to_concrete_value() is None for x in leaves)


def resolved(op: str, program: Program, given: Sequence[Any]) -> tuple[Program, Sequence[Any]]:
    """The program that holds for these inputs, and those that it reads, in its order."""
    recordings = program.recordings
    if not program.export.is_recorded:
        try:
            return program, arguments.in_order(op, given, program.graph.inputs, program.notes)
        except SizeGuardError:
            if not (recordings and recordings.may_run(layers_arguments(op, program, given))):
                raise
    nested = layers_arguments(op, program, given)
    found = recordings.program(op, nested)
    paths = {name: path for path, name in found.notes.inputs}
    values = {paths[tensor.name]: nesting.at(nested, paths[tensor.name]).value for tensor in found.graph.inputs}
    if missing := [nesting.path_text("inputs", path) for path, value in values.items() if value is None]:
        raise ValueError(f"{op}: the layer reads {printable(', '.join(missing))}, so that cannot be left out")
    return found, list(values.values())


def layers_arguments(op: str, program: Program, given: Sequence[Any]) -> tuple[Any, ...]:
    """As `forward` takes them. The examples supply each constant that is left out, and each array that is not read."""
    example, declared, notes = program.recordings.first.arguments, program.graph.inputs, program.notes
    paths = {name: path for path, name in notes.inputs}
    read = {paths[tensor.name] for tensor in declared}
    if (flat := arguments.as_graphs_inputs(op, given, declared, notes)) is not None:
        by_path = {paths[tensor.name]: x for tensor, x in zip(declared, flat)}
        given = nesting.mapped(lambda path, _: by_path.get(path, keywords.Keywords()), example)
    return keywords.trimmed(_completed(op, tuple(given), example, (), read))


def _completed(op: str, given: Any, example: Any, path: nesting.Path, read: Collection[nesting.Path]) -> Any:
    left_out = keywords.Keywords()
    if keywords.is_left_out(given):
        return given if any(own in read for own, _ in nesting.leaves(example, path)) else example
    if isinstance(given, Mapping):
        known = example if isinstance(example, Mapping) else {}
        keys = dict.fromkeys([*known, *given])  # `jit` sorts them
        items = {k: _completed(op, given.get(k, left_out), known.get(k, left_out), (*path, k), read) for k in keys}
        return nesting.like(given, {key: item for key, item in items.items() if not keywords.is_left_out(item)})
    if isinstance(given, nesting.CONTAINERS):
        others = example if isinstance(example, list | tuple) else ()
        pairs = itertools.zip_longest(given, others[: len(given)] if path else others, fillvalue=left_out)
        return nesting.like(given, [_completed(op, *pair, (*path, n), read) for n, pair in enumerate(pairs)])
    x = checks.unwrapped(given)
    if not isinstance(x, Array | np.ndarray) and not (isinstance(x, np.generic) and isinstance(example, Input)):
        return given
    # JAX narrows the int64 that Paddle's ops want, and NumPy's float64 is seldom meant.
    is_alike = isinstance(example, Input) and dtype_kind(example.dtype) == dtype_kind(x.dtype)
    usual: Any = {"int32": np.dtype(np.int64), "float64": np.dtype(np.float32)}.get(x.dtype.name, x.dtype)
    return Input(x.shape, example.dtype if is_alike else usual, x)


def signature(given: tuple[Any, ...]) -> Signature:
    inputs = [leaf for _, leaf in nesting.leaves(given) if isinstance(leaf, Input)]
    positions = {leaf: position for position, leaf in enumerate(inputs)}
    outline = nesting.outline(given, lambda leaf: positions[leaf] if isinstance(leaf, Input) else None, repr)
    return outline, tuple((tuple(each.shape), each.dtype.name) for each in inputs)


class _Text(str):
    """A constant of which only the `repr` is left."""

    __repr__ = str.__str__


def with_signature(known: Signature) -> tuple[Any, ...]:
    """Arguments that have it."""
    filled = nesting.filled(known[0], [Input(shape, jnp.dtype(dtype)) for shape, dtype in known[1]])
    return nesting.mapped(lambda _, leaf: leaf if isinstance(leaf, Input) else _Text(leaf), filled)


def _text(known: Signature) -> str:
    def shown(_: nesting.Path, leaf: Any) -> _Text:
        return _Text(Type(leaf.shape, leaf.dtype) if isinstance(leaf, Input) else leaf)

    return printable(nesting.mapped(shown, with_signature(known)))


def named_inputs(request: Request) -> dict[str, tuple[nesting.Path, Input]]:
    """Each goes by its key or its parameter's name, and by its whole path where two would share that."""
    parameters, words = request.notes.parameters or (), {}
    inputs = {path: leaf for path, leaf in nesting.leaves(request.arguments) if isinstance(leaf, Input)}
    for first, *rest in inputs:
        words[first, *rest] = [parameters[first] if first < len(parameters) else f"input_{first}", *rest]
    short = {path: parts[-1] if isinstance(parts[-1], str) else "" for path, parts in words.items()}
    counts = Counter(short.values())
    names = (name if name and counts[name] == 1 else ".".join(map(str, words[path])) for path, name in short.items())
    return dict(zip(names, inputs.items()))
