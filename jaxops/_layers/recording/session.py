"""Records one layer in one mode, for one set of inputs."""

import contextlib
import functools
import traceback
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from jaxops._base import checks
from jaxops._base.checks import describe
from jaxops._formats import recorded
from jaxops._formats.export import Export
from jaxops._graph import pipelines
from jaxops._graph.graph import Block, Graph, Tensor, Type, printable
from jaxops._layers import call_stack, copies, eager, paddle_internals
from jaxops._layers.paddle_internals import OpBuilder
from jaxops._layers.recording import indexing, legacy_ops, replacements, stand_in
from jaxops._layers.recording.paths import FAILURE, Restart
from jaxops._layers.recording.recorder import Recorder
from jaxops._layers.recording.tape import Explored, NotMergeable, Tape
from jaxops._layers.tensors import imported_paddle
from jaxops._model import nesting
from jaxops._model.program import Program, as_wide_as_declared
from jaxops._model.recordings import Input, Recording, Request, named_inputs
from jaxops._runtime import integers
from jaxops._runtime.values import on_device
from jaxops.errors import LayerExportError, UnsupportedModelError, ValueReadError

MOST_RUNS, _TRIAL_RUNS = 2048, 60


def record(layer: Any, request: Request, *, nested: bool) -> Recording:
    """`layer` is only read, as each run has a copy of it. `nested` is for `training=True`."""
    run = _last_run(layer, request, Explored(), nested, MOST_RUNS)
    return run.computed() if request.values else Recording(run.program())


def defeats_export(layer: Any, request: Request, *, nested: bool) -> bool:
    """Whether the layer does, on any path, something that Paddle's exporter silently gets wrong.

    The check sees only the paths that the examples take. These trials take the others too, also those that depend on
    the batch size. Where one fails, what it has seen counts.
    """

    def with_any_batch(_: nesting.Path, leaf: Any) -> Any:
        return replace(leaf, shape=(-1, *leaf.shape[1:])) if isinstance(leaf, Input) and leaf.shape else leaf

    for arguments in (request.arguments, nesting.mapped(with_any_batch, request.arguments)):
        explored = Explored(is_trial=True)
        with contextlib.suppress(LayerExportError, UnsupportedModelError, ValueReadError):
            body = _last_run(layer, request._replace(arguments=arguments), explored, nested, _TRIAL_RUNS).pruned().body
            if not request.notes.as_traced:  # an export for inference can be saved, so it stays if it can
                explored.lost_in_export &= {name for node in body.walk() for name in node.writes()}
        if explored.lost_in_export or (explored.hides_gradients and request.notes.as_traced):
            return True
    return False


def _last_run(layer: Any, request: Request, explored: Explored, nested: bool, most_runs: int) -> "_Run":
    # What follows from constants is computed now, even inside a caller's `jit`.
    computing = contextlib.nullcontext() if request.values else jax.ensure_compile_time_eval()
    with computing, warnings.catch_warnings(action="ignore"):
        for _ in range(most_runs):
            try:
                return _Run(layer, request, explored, nested).finished()
            except NotMergeable as error:
                explored.keep_apart(error.region)
            except Restart:
                continue
    raise ValueReadError(f"the conditions on tensors need over {most_runs} runs of `forward`. Use `paddle.where`")


class _Run:
    def __init__(self, layer: Any, request: Request, explored: Explored, nested: bool) -> None:
        self.request, self.explored, self.nested, self.trains = request, explored, nested, request.notes.as_traced
        self.layer, self.held = copies.copied(layer, shares_weights=True), copies.weights_of(layer)
        self.inputs = named_inputs(request)
        self.variables = {path: f"%input {name}" for name, (path, _) in self.inputs.items()}
        declared = [Tensor(name, each.shape, each.dtype) for name, (_, each) in self.inputs.items()]
        body = Block(list(self.variables.values()), [], [])
        self.graph = Graph("recorded", declared, [], list(request.weights), set(request.state), body, {})
        sources = [*zip(body.arguments, declared), *((weight.name, weight) for weight in request.weights)]
        explored.types |= {name: Type(tensor.shape, tensor.dtype) for name, tensor in sources}
        explored.types[FAILURE] = Type((), np.dtype(np.int32))
        self.tape = Tape(self.graph, explored, request)
        for variable, tensor, (_, given) in zip(body.arguments, declared, self.inputs.values()):
            if request.values and given.value is not None:
                array = checks.array("apply", tensor.name, given.value)
                self.tape.known.values[variable] = as_wide_as_declared(array, tensor, None)

    def finished(self) -> "_Run":
        tape = self.tape
        with self._explained(), OpBuilder() as builder:
            recorder = self.recorder = Recorder(tape, builder)
            self._patch(recorder)
            tape.constant(np.zeros((), np.int32), FAILURE)
            outputs = recorder.region(self._forward)
            tensors = [nesting.at(outputs, path) for path in eager.tensor_paths(outputs)]
            if not tensors:
                raise TypeError(f"`forward` must return a tensor, alone or in dicts and lists, got {describe(outputs)}")
            results = [tape.read(recorder.cell(y), has_gradient=True) for y in tensors]
            outline = nesting.outline(outputs, functools.partial(_position, tensors), lambda leaf: leaf)
        self.results, self.outline = results, outline if self.nested else ()
        return self

    def computed(self) -> Recording:
        values = self.tape.known.values
        if any(name not in values for name in self.results):
            raise ValueError("the layer reads an input that was left out, or a weight that the model does not have")
        outputs = [integers.as_output(y, may_be_large=False) for y in on_device([values[n] for n in self.results])]
        updates = on_device({name: values[name] for name in self.request.state & values.keys()})
        return Recording(None, nesting.arranged(self.outline, outputs), updates)

    def pruned(self) -> Graph:
        tape, kinds = self.tape, (self.tape.types[name] for name in self.results)
        outputs = [Tensor(f"output_{n}", kind.shape or (), np.dtype(kind.dtype)) for n, kind in enumerate(kinds)]
        results = [*self.results, FAILURE] if self.explored.failures else self.results
        body = replace(self.graph.body, nodes=tape.nodes, results=results)
        return pipelines.assign(replace(self.graph, outputs=outputs, body=body, types=tape.types), as_traced=True)

    def program(self) -> Program:
        paths, state = tuple((path, name) for name, (path, _) in self.inputs.items()), self.request.state
        notes = self.request.notes._replace(inputs=paths, outputs=self.outline, failures=tuple(self.explored.failures))
        return replace(Program.of(Export(recorded.NAME, recorded.encode(self.pruned())), state, {}, notes), state=state)

    def _forward(self) -> Any:
        recorder, tape = self.recorder, self.tape
        recorder.roots.append(self.layer)
        cells = [tape.new_cell(each.name, stop_gradient=each.name in self.request.state) for each in self.graph.weights]
        for cell in cells:
            recorder.bind(self.held[cell.name], cell)
        if self.nested and not self.trains:  # it may derive tensors from the weights, which training changes
            for name in sorted(self.held.keys() - self.graph.weight_names):  # those that it made, and now writes
                recorder.cell(self.held[name]).memory.write_error = ""
            self.layer.eval()
        for cell in (cell for cell in cells if not cell.stop_gradient):
            cell.memory.write_error = f"writes the parameter {cell.name!r}; do that to `params` between steps"

        def given(path: nesting.Path, leaf: Any) -> Any:
            return recorder.tensor(tape.new_cell(self.variables[path])) if isinstance(leaf, Input) else leaf

        arguments = nesting.mapped(given, self.request.arguments)
        recorder.roots.append(arguments)
        with imported_paddle().set_grad_enabled(True):
            outputs = eager.call(self.layer, arguments)
        self._store_buffers()
        return nesting.mapped(self._as_on_any_path, outputs) if self.explored.unifies_outputs else outputs

    def _as_on_any_path(self, _: nesting.Path, leaf: Any) -> Any:
        """A loss is often a 0-d tensor on one path, and `zeros([1])` or 0 on another."""
        if self.recorder.builder.is_tensor(leaf):
            return leaf.reshape([]) if self.recorder.kind(leaf).shape == (1,) else leaf
        return (
            self.recorder.constant(np.array(leaf, np.float32)) if self.nested and type(leaf) in (int, float) else leaf
        )

    def _store_buffers(self) -> None:
        """A buffer that `forward` replaced with another tensor has that one's value from then on."""
        recorder, tape, now = self.recorder, self.tape, paddle_internals.buffers_of(self.layer)
        names = sorted(name for name in self.request.state if now.get(name, self.held[name]) is not self.held[name])
        for name, value in {name: tape.read(recorder.cell(now[name]), False, copies=True) for name in names}.items():
            if tape.types[value][:2] == tape.types[name][:2]:
                tape.insert("assign", tape.types[name], {"X": value}, name)
            elif name in recorder.used:  # or else an earlier call only left it there
                raise ValueError(f"the buffer {name!r}, a {tape.types[name]}, becomes a {tape.types[value]}")

    def _patch(self, recorder: Recorder) -> None:
        def bound(function: Callable[..., Any]) -> Callable[..., Any]:
            return functools.partial(function, recorder)

        def call_layer(usual: Any, layer: Any, *arguments: Any, **options: Any) -> Any:
            run = functools.partial(usual, layer, *arguments, **options)
            return run() if layer is self.layer else recorder.region(run, (arguments, options))

        handlers = paddle_internals.Handlers(
            operand=recorder.operand,
            integer_if_known=bound(indexing.integer_if_known),
            attribute=bound(stand_in.attribute),
            set_attribute=bound(stand_in.set_attribute),
            eager_only_op=bound(replacements.eager_only_op),
            legacy_op=bound(legacy_ops.legacy_op),
            call_layer=call_layer,
            apply_py_layer=bound(replacements.apply_py_layer),
            to_tensor=bound(replacements.to_tensor),
            broadcast_shape=bound(replacements.broadcast_shape),
            derivative=bound(replacements.derivative),
        )
        recorder.builder.hand_to(handlers)
        for names in self.explored.modules_with_len:
            recorder.builder.add_global(names, "len", bound(replacements.length), len)

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        """What the layer's code or Paddle's raises gains the last line of the former that ran."""
        try:
            try:
                yield
            finally:
                if self.tape.ending:
                    raise self.tape.ending
        except (ValueReadError, UnsupportedModelError):
            raise
        except Exception as error:
            frames = reversed(traceback.extract_tb(error.__traceback__))
            places = (f" at {each.filename}:{each.lineno}" for each in frames if call_stack.is_users(each.filename))
            reason = printable(" ".join(f"{type(error).__name__}: {error}".split()))
            text = f"the layer fails{next(places, '')}: {reason}"
            if self.explored.has_guessed and not self.request.values:  # it may run on real values
                raise ValueReadError(f"{text}, unless the values of its tensors are known") from error
            raise LayerExportError(f"in {'training' if self.trains else 'eval()'} mode, {text}") from error


def _position(tensors: list[Any], leaf: Any) -> int | None:
    found = next((n for n, y in enumerate(tensors) if y is leaf), None)
    if found is None and not isinstance(leaf, bool | int | float | str | None):
        raise TypeError(f"`forward` must return tensors and plain values, got {describe(leaf)}")
    return found
