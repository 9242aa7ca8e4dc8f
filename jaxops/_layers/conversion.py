"""A model from a live Paddle layer. In each mode it is Paddle's export if that is right, and else a recording."""

import contextlib
import functools
import tempfile
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from jaxops._base import checks
from jaxops._base.checks import describe, type_error, value_error
from jaxops._base.warning import warn
from jaxops._formats import weights
from jaxops._graph import pipelines
from jaxops._graph.facts import draws
from jaxops._graph.graph import Tensor
from jaxops._graph.passes import support
from jaxops._layers import checking, copies, eager, example_inputs, exporting, fixed_draws, paddle_internals, same_graph
from jaxops._layers.recording import session
from jaxops._layers.tensors import dtype_of, imported_paddle, is_array, values_of
from jaxops._model import keywords, nesting, size_guards, state_dicts
from jaxops._model.model import Model, assembled
from jaxops._model.program import LayerNotes, Program
from jaxops._model.recordings import Input, Recording, Recordings, Request
from jaxops._runtime import one_program
from jaxops.errors import DynamicShapeError, LayerExportError, UnsupportedModelError

_EXPORT_FAILURES = (
    LayerExportError,
    UnsupportedModelError,
    DynamicShapeError,
    size_guards.SizeGuardError,
    checking.Mismatch,
)


class _Converted(NamedTuple):
    """The layer in one mode."""

    program: Program
    arrays: dict[str, Any]  # the weights, under their `state_dict` names
    paths: list[nesting.Path]  # where each of the graph's outputs is in the layer's, if it is an export
    doubt: str = ""  # the check's warning


def from_layer(layer: Any, examples: tuple[Any, ...], named: dict[str, Any], training: bool, check: bool) -> Model:
    op, paddle = "from_layer", imported_paddle()
    if not isinstance(layer, paddle.nn.Layer):
        raise type_error(op, "layer", "be a paddle.nn.Layer", describe(layer))
    training, check = checks.flag(op, "training", training), checks.flag(op, "check", check)
    if training and not paddle_internals.writes_pir():
        rule = "come with Paddle 3 and its PIR format, as a .pdmodel does not say where gradients stop"
        raise value_error(op, "training=True", rule, f"Paddle {paddle.__version__}, which writes a .pdmodel here")
    layer = paddle_internals.without_data_parallel(layer)
    parameters = tuple(parameter.name for parameter in eager.parameters(layer))
    if named:
        examples = eager.with_defaults(layer, keywords.in_positions(op, parameters, examples, named))
    source = functools.cache(functools.partial(copies.training if training else copies.evaluating, layer))
    in_mode = functools.partial(_Mode, layer, source, examples, parameters, nested=training, check=check)
    with copies.generators_restored():
        if not training:
            return _model(layer, in_mode(trains=False).converted(), None)
        trained = in_mode(trains=True).converted()
        return _model(layer, in_mode(trains=False).converted(), trained)


def _model(layer: Any, inferred: _Converted, trained: _Converted | None) -> Model:
    program, arrays = inferred.program, inferred.arrays
    if trained:
        program, arrays = program.trained_as(trained.program), arrays | trained.arrays
        program = replace(program, file_weights={**trained.program.file_weights, **program.file_weights})
    return assembled(state_dicts.with_layers_keys(program, layer), arrays)


@dataclass(frozen=True)
class _Mode:
    """Converts the layer in training mode, or in `eval()` mode."""

    layer: Any
    source: Callable[[], Any]  # gives the copy that is recorded, which later changes to the layer do not reach
    examples: tuple[Any, ...]
    parameters: tuple[str, ...]
    trains: bool
    nested: bool  # for `training=True`
    check: bool

    def converted(self) -> _Converted:
        try:
            converted = self._checked_export()
        except _EXPORT_FAILURES as error:
            if not paddle_internals.writes_pir():
                raise
            converted = self._in_place_of_export(str(error).removeprefix("from_layer: "))
        if converted.doubt and not converted.program.export.is_recorded:  # the fault may be the exporter's
            with contextlib.suppress(LayerExportError, UnsupportedModelError, checking.Mismatch):
                converted = min(converted, self._checked_recording(), key=lambda each: bool(each.doubt))
        if converted.doubt:
            warn(converted.doubt)
        return converted

    def _in_place_of_export(self, reason: str) -> _Converted:
        try:
            return self._checked_recording()
        except (LayerExportError, UnsupportedModelError) as error:
            if self.trains or not self.nested:
                error.args = (f"from_layer: {error}\nNor does an export serve: {reason}",)
                raise
            warn(f"from_layer: the model trains, but `apply` fails on the examples: {error}")
            return self._with_all_weights(self._recordings(LayerNotes()).without_graph())

    def _checked_export(self) -> _Converted:
        exported = self._exported()
        program = exported.program
        if self.trains:
            _require_no_written_parameter(program, self.layer)
            for obstacle in one_program.obstacles(program.graph):
                raise obstacle
        elif not self.nested:
            program = _with_training_notes(program, self.layer, self.examples)
        if self.check:
            trial = paddle_internals.writes_pir() and self._recordings(LayerNotes()).first
            if trial and session.defeats_export(self._recorded, trial, nested=self.nested):
                raise checking.Mismatch("it would lose a write through a view, or a stop of a gradient")
            exported = exported._replace(doubt=self._check(exported, self._exported))
        if program.notes.guards and paddle_internals.writes_pir():
            notes = LayerNotes(frozen=program.notes.frozen, trains_alike=program.notes.trains_alike)
            program = replace(program, recordings=self._recordings(notes))
        return exported._replace(program=program)

    def _exported(self) -> _Converted:
        evaluating = copies.evaluating_while_exported if self.nested else copies.evaluating
        copy = functools.partial(copies.training if self.trains else evaluating, self.layer)
        with tempfile.TemporaryDirectory() as scratch:
            exported = exporting.export(copy, self.examples, Path(scratch), trains=self.trains, nested=self.nested)
            program = _supported(exported, "training" if self.trains else "eval()")
            loaded = weights.read(exported.source, exported.weights, program.graph.weight_names)
        _require_guards_hold(program, self.examples)
        notes = program.notes._replace(parameters=self.parameters)
        return _Converted(
            replace(program, file_weights=loaded.file_weights, notes=notes), loaded.arrays, exported.paths
        )

    def _checked_recording(self) -> _Converted:
        notes = LayerNotes()
        if not self.nested:
            notes = LayerNotes(frozen=copies.frozen_statistics(copies.training(self.layer)), trains_alike=None)

        def recorded(fixes_draws: bool = False) -> _Converted:
            return self._with_all_weights(self._recordings(notes, fixes_draws).for_examples("from_layer"))

        converted = recorded()
        again = functools.partial(recorded, fixes_draws=True)
        return converted._replace(doubt=self._check(converted, again)) if self.check else converted

    @functools.cached_property
    def _recorded(self) -> Any:
        return copies.once_evaluated(self.source()) if self.nested and not self.trains else self.source()

    def _recordings(self, notes: LayerNotes, fixes_draws: bool = False) -> Recordings:
        source, recorded, trains, nested = self.source(), self._recorded, self.trains, self.nested

        def record(request: Request) -> Recording:
            with fixed_draws.fixed(trains) if fixes_draws else contextlib.nullcontext():
                return session.record(recorded, request, nested=nested)

        def described(_: nesting.Path, x: Any) -> Any:
            return Input(tuple(x.shape), dtype_of(x)) if is_array(x) else x

        held = copies.distinct_weights(source)
        declared = [Tensor(name, tuple(x.shape), dtype_of(x)) for name, x in held.items()]
        trained = {id(x) for x in source.parameters() if not x.stop_gradient}
        state = frozenset(name for name, x in held.items() if id(x) not in trained)
        arguments = nesting.mapped(described, self._arrays)
        notes = notes._replace(parameters=self.parameters, as_traced=trains)
        return Recordings(Request(arguments, declared, state, notes), record)

    @functools.cached_property
    def _arrays(self) -> tuple[Any, ...]:
        """The examples, with an array for each `InputSpec`."""
        first, *others = example_inputs.candidates(self.examples)
        copy = copies.training if self.trains else copies.evaluating
        return (others and checking.running_examples(copy(self.layer), self.examples)) or first

    def _with_all_weights(self, program: Program) -> _Converted:
        loaded = weights.Loaded()
        for name, tensor in copies.distinct_weights(self.source()).items():
            loaded.add(name, values_of(tensor))
        return _Converted(replace(program, file_weights=loaded.file_weights), loaded.arrays, [])

    def _check(self, converted: _Converted, convert_again: Callable[[], _Converted]) -> str:
        """A layer that may draw is converted once more, with its draws fixed."""
        graph = converted.program.graph
        if not graph.outputs or any(map(draws, graph.body.ops())):
            is_export = not converted.program.export.is_recorded
            with (
                fixed_draws.fixed(self.trains) if is_export else contextlib.nullcontext(),
                warnings.catch_warnings(action="ignore"),
            ):
                converted = convert_again()
        model = _model(self.layer, converted, converted if self.trains else None)
        if self.trains:
            return checking.check_training(model, self.layer, self.examples, converted.paths)
        checking.check_inference(model, self.layer, self.examples, converted.paths, will_train=self.nested)
        return ""


def _require_guards_hold(program: Program, examples: tuple[Any, ...]) -> None:
    """They fail on the examples themselves where Python has taken a dynamic size for -1."""
    notes, arrays = program.notes, next(example_inputs.candidates(examples))
    shapes = tuple((name, tuple(nesting.at(arrays, path).shape)) for path, name in notes.inputs)
    size_guards.require("from_layer", notes.guards, notes.measured, shapes, ())


def _supported(exported: exporting.Exported, mode: str) -> Program:
    program, problems = Program.with_problems(exported.export, notes=exported.notes)
    if problems:
        text = f"from_layer: in {mode} mode, the layer uses what jaxops does not support:"
        raise UnsupportedModelError("\n".join([text, support.listing(problems)]))
    return program


def _require_no_written_parameter(program: Program, layer: Any) -> None:
    for name, weight in layer.named_parameters():
        if name in program.graph.updates and not weight.stop_gradient:
            raise ValueError(f"from_layer: `forward` writes the parameter {name!r}; do that to `params` between steps")


def _with_training_notes(program: Program, layer: Any, examples: tuple[Any, ...]) -> Program:
    """Which batch norms stay frozen, and whether the `eval()` graph then trains as the layer does."""
    copy = functools.partial(copies.training, layer)
    frozen = copies.frozen_statistics(copy()) & program.state
    try:
        with warnings.catch_warnings(action="ignore"), tempfile.TemporaryDirectory() as scratch:
            trained = exporting.export(copy, examples, Path(scratch), trains=True, nested=False)
    except LayerExportError:
        return replace(program, notes=program.notes._replace(frozen=frozen, trains_alike=None))
    second, problems = Program.with_problems(trained.export, notes=trained.notes)
    # Sizes that only training reads may lead it to another graph.
    has_same_guards = {guard[:2] for guard in second.notes.guards} <= {guard[:2] for guard in program.notes.guards}
    graphs = (pipelines.prepare(each.graph, frozen | each.always_frozen) for each in (program, second))
    is_alike = has_same_guards and not problems and same_graph.are_alike(*graphs)
    return replace(program, notes=program.notes._replace(frozen=frozen, trains_alike=is_alike))
