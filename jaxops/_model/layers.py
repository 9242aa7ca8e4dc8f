"""A model from a live Paddle layer."""

import tempfile
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

from jaxops._base import checks
from jaxops._base.checks import describe, message
from jaxops._formats import weights
from jaxops._graph import likeness, support
from jaxops._model import layer_check, layer_export, layer_modes, nesting, pipelines, state_dicts
from jaxops._model.layer_export import PORTING, Exported, NotExportable
from jaxops._model.model import Model, assembled
from jaxops._model.program import Program

_DIFFERS = (
    "the model has the layer's eval() graph, and the layer computes something else in training, so this trains another "
    "network than Paddle does. Use `from_layer(..., training=True)`"
)
_UNKNOWN = (
    "the model has the layer's eval() graph, which may not be what Paddle trains, as the layer could not be exported "
    "in training mode. `from_layer(..., training=True)` says why"
)


def from_layer(layer: Any, examples: tuple[Any, ...], training: bool, check: bool) -> Model:
    op, paddle = "from_layer", layer_modes.imported_paddle()
    if not isinstance(layer, paddle.nn.Layer):
        raise TypeError(message(op, "layer", "be a paddle.nn.Layer", describe(layer)))
    training, check = checks.flag(op, "training", training), checks.flag(op, "check", check)
    if training and not layer_export.writes_pir():
        rule = "come with Paddle 3 and its PIR format, as a .pdmodel does not say where gradients stop"
        raise ValueError(
            message(op, "training=True", rule, f"Paddle {paddle.__version__}, which writes a .pdmodel here")
        )
    layer = layer._layers if isinstance(layer, paddle.DataParallel) else layer
    # An `InputSpec` has no values to check with.
    check &= not any(isinstance(x, paddle.static.InputSpec) for _, x in nesting.leaves(examples))
    with layer_modes.generators_restored(), tempfile.TemporaryDirectory() as scratch:
        clone = layer_modes.evaluating_while_exported(layer) if training else layer_modes.evaluating(layer)
        exported = layer_export.export(clone, examples, Path(scratch, "eval"), trains=False, nested=training)
        program, arrays = _with_weights(exported, "eval()")
        clone, folder = layer_modes.training(layer), Path(scratch, "training")
        if training:
            trained = layer_export.export(clone, examples, folder, trains=True, nested=True)
            second, more = _with_weights(trained, "training")
            _require_no_written_parameter(second, layer)
            model = assembled(state_dicts.with_layers_keys(program.trained_as(second), layer), arrays | more)
        else:
            program = state_dicts.with_layers_keys(program, layer)
            model = assembled(_with_training_notes(program, clone, examples, folder), arrays)
        if check and training:
            layer_check.check_training(model, layer, examples, trained.paths)
        if check:
            layer_check.check_inference(model, layer, examples, exported.paths)
    return model


def _with_weights(exported: Exported, mode: str) -> tuple[Program, dict[str, Any]]:
    """Under their `state_dict` names."""
    program, problems = Program.with_problems(exported.export, notes=exported.notes)
    if problems:
        text = f"from_layer: in {mode} mode, the layer uses what jaxops does not support:"
        raise ValueError("\n".join([text, support.listing(problems), PORTING]))
    loaded = weights.read(exported.source, exported.weights, program.graph.weight_names)
    return replace(program, unnarrowed=loaded.unnarrowed), loaded.arrays


def _require_no_written_parameter(program: Program, layer: Any) -> None:
    for name, weight in layer.named_parameters():
        if name in program.graph.updates and not weight.stop_gradient:
            raise ValueError(f"from_layer: `forward` writes the parameter {name!r}; do that to `params` between steps")


def _with_training_notes(program: Program, clone: Any, examples: tuple[Any, ...], folder: Path) -> Program:
    """Which batch norms stay frozen, and whether the `eval()` graph then trains as the layer does."""
    frozen = layer_modes.frozen_statistics(clone) & program.state
    try:
        with warnings.catch_warnings(action="ignore"):
            trained = layer_export.export(clone, examples, folder, trains=True, nested=False)
    except NotExportable:
        return replace(program, notes=program.notes._replace(frozen=frozen, warning=_UNKNOWN))
    second, problems = Program.with_problems(trained.export, notes=trained.notes)
    is_alike = not problems and likeness.are_alike(*(pipelines.prepare(p.graph, frozen) for p in (program, second)))
    return replace(program, notes=program.notes._replace(frozen=frozen, warning="" if is_alike else _DIFFERS))
