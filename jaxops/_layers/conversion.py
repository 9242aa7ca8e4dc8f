"""A model from a live Paddle layer."""

import functools
import tempfile
import warnings
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from jaxops._base import checks
from jaxops._base.checks import describe, type_error, value_error
from jaxops._formats import weights
from jaxops._graph import pipelines
from jaxops._graph.facts import draws
from jaxops._graph.passes import support
from jaxops._layers import checking, copies, example_inputs, exporting, fixed_draws, paddle_internals, same_graph
from jaxops._layers.exporting import PORTING
from jaxops._layers.tensors import imported_paddle
from jaxops._model import nesting, size_guards, state_dicts
from jaxops._model.model import Model, assembled
from jaxops._model.program import Program
from jaxops.errors import LayerExportError, UnsupportedModelError


class _Converted(NamedTuple):
    """The layer in one mode."""

    program: Program
    arrays: dict[str, Any]  # the weights, under their `state_dict` names
    paths: list[nesting.Path]  # where each of the graph's outputs is in the layer's


def from_layer(layer: Any, examples: tuple[Any, ...], training: bool, check: bool) -> Model:
    op, paddle = "from_layer", imported_paddle()
    if not isinstance(layer, paddle.nn.Layer):
        raise type_error(op, "layer", "be a paddle.nn.Layer", describe(layer))
    training, check = checks.flag(op, "training", training), checks.flag(op, "check", check)
    if training and not paddle_internals.writes_pir():
        rule = "come with Paddle 3 and its PIR format, as a .pdmodel does not say where gradients stop"
        raise value_error(op, "training=True", rule, f"Paddle {paddle.__version__}, which writes a .pdmodel here")
    layer = paddle_internals.without_data_parallel(layer)
    convert = functools.partial(_converted, layer, examples, nested=training)
    with copies.generators_restored():
        inferred, trained = convert(trains=False), None
        if training:
            trained = convert(trains=True)
            _require_no_written_parameter(trained.program, layer)
        else:
            inferred = inferred._replace(program=_with_training_notes(inferred.program, layer, examples))
        if check and trained:
            steady = _with_fixed_draws(trained, convert, trains=True)
            checking.check_training(_model(layer, inferred, steady), layer, examples, steady.paths)
        if check:
            steady = _with_fixed_draws(inferred, convert, trains=False)
            checking.check_inference(_model(layer, steady, trained), layer, examples, steady.paths)
    return _model(layer, inferred, trained)


def _model(layer: Any, inferred: _Converted, trained: _Converted | None) -> Model:
    program, arrays = inferred.program, inferred.arrays
    if trained:
        program, arrays = program.trained_as(trained.program), arrays | trained.arrays
    return assembled(state_dicts.with_layers_keys(program, layer), arrays)


def _with_fixed_draws(converted: _Converted, convert: Callable[..., _Converted], *, trains: bool) -> _Converted:
    """A second export for the check, if the first one draws."""
    if not any(map(draws, converted.program.graph.body.ops())):
        return converted
    with fixed_draws.fixed(trains), warnings.catch_warnings(action="ignore"):  # the first export gave them
        return convert(trains=trains)


def _converted(layer: Any, examples: tuple[Any, ...], *, trains: bool, nested: bool) -> _Converted:
    """`nested` is for `training=True`."""
    evaluating = copies.evaluating_while_exported if nested else copies.evaluating
    copy = functools.partial(copies.training if trains else evaluating, layer)
    with tempfile.TemporaryDirectory() as scratch:
        exported = exporting.export(copy, examples, Path(scratch), trains=trains, nested=nested)
        program = _supported(exported, "training" if trains else "eval()")
        loaded = weights.read(exported.source, exported.weights, program.graph.weight_names)
    _require_guards_hold(program, examples)
    return _Converted(replace(program, file_weights=loaded.file_weights), loaded.arrays, exported.paths)


def _require_guards_hold(program: Program, examples: tuple[Any, ...]) -> None:
    """They fail on the examples themselves where Python has taken a dynamic size for -1."""
    notes, arrays = program.notes, next(example_inputs.candidates(examples))
    shapes = tuple((name, tuple(nesting.at(arrays, path).shape)) for path, name in notes.inputs)
    size_guards.require("from_layer", notes.guards, notes.measured, shapes, ())


def _supported(exported: exporting.Exported, mode: str) -> Program:
    program, problems = Program.with_problems(exported.export, notes=exported.notes)
    if problems:
        text = f"from_layer: in {mode} mode, the layer uses what jaxops does not support:"
        raise UnsupportedModelError("\n".join([text, support.listing(problems), PORTING]))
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
