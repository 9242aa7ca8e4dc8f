"""Compares a model with the live layer that it was made from, on the examples.

Both have their draws fixed, as `fixed_draws.py` does it. Examples such as zeros can make a network amplify rounding, so
a difference counts only if it is far beyond what the layer itself shows when its weights and inputs move a little.
"""

import functools
import warnings
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._base.plain import plain
from jaxops._base.warning import warn
from jaxops._graph import pipelines
from jaxops._graph.facts import downstream
from jaxops._layers import copies, differences, eager, example_inputs, paddle_internals, python_state
from jaxops._layers.eager import Results
from jaxops._layers.paddle_internals import writes_pir
from jaxops._layers.tensors import values_of
from jaxops._model import nesting
from jaxops._model.model import Model
from jaxops._model.program import Program
from jaxops.errors import ValueReadError

_TOLERANCE, _NARROW_TOLERANCE = 1e-3, 3e-2  # of the largest value; the second is for half precision and a GPU's TF32
_GRADIENT_TOLERANCE = 0.1  # rounding moves kinks, such as relu's, and a wrong path changes far more
_MARGIN, _TRIES = 5, 3
_UNCHECKED = "or pass check=False to take the model as it is"
_Paths = list[nesting.Path]
_Errors = Callable[[Results, Results], dict[str, float]]


class Mismatch(ValueError):
    """The model does not compute what the layer does."""


def check_inference(model: Model, layer: Any, examples: Any, paths: _Paths, *, will_train: bool) -> None:
    """A model that trains is checked on other weights, so that a copy of them in its graph shows.

    `paths` says where the graph's outputs are in the layer's. If it is empty, they are all its tensors.
    """
    program, mode = model._program, "eval()"
    if will_train:
        reference = copies.training(layer)
        copies.perturb(reference)
        held = copies.weights_of(reference)
        moved = ({name: values_of(held[name]) for name in part if name in held} for part in (model.params, model.state))
        model = model.replace(*moved)
        reference.eval()
    else:
        reference = copies.evaluating(layer)
    drawn = set() if writes_pir() else _drawn(program, paths)
    live, examples = _live(reference, examples, [path for path in paths if path not in drawn], mode)
    if live is None:
        return
    _require_no_memory(reference, examples, mode, program)
    paths = paths or live(0).paths
    with jax.default_matmul_precision("highest"):
        found = model.predictor()(_inputs(program, examples), key=jax.random.key(0))
    flat = [found] if len(paths) == 1 else found
    outputs = [nesting.at(found, path) for path in paths] if will_train else flat
    ours = Results({path: y for path, y in zip(paths, outputs, strict=True) if path not in drawn})
    _require_same(ours, live, reference, mode)


def check_training(model: Model, layer: Any, examples: Any, paths: _Paths) -> str:
    """It says which gradient differs, if that may be Paddle's fault."""
    program: Any = model._program.training
    reference, mode = copies.training(layer), "training"
    live, examples = _live(reference, examples, paths, mode)
    if live is None:
        return ""
    _require_no_memory(reference, examples, mode, program)
    outputs, state, gradients = _trained(model, _inputs(program, examples), paths or live(0).paths)
    firsts = set(copies.first_names(reference).values())
    weights = {name: values_of(x) for name, x in reference.state_dict().items() if name in firsts} | state
    ours = Results(outputs, weights, gradients)
    _require_same(ours, live, reference, mode)
    for name, size in _differences(_gradient_errors, ours, live, _GRADIENT_TOLERANCE)[:1]:
        text = f"the gradient of {name!r} differs from the live layer's by {size:.0%}"
        if live(0).stops:
            raise Mismatch(f"from_layer: {text}. Stop gradients with `detach()`, {_UNCHECKED}")
        return f"from_layer: {text}; docs/differences.md lists where Paddle's own is wrong"
    return ""


def _trained(model: Model, inputs: dict[str, np.ndarray], paths: _Paths) -> Any:
    """The outputs at `paths`, the new state, and the gradients. It runs once, so it is compiled in the quickest way."""

    def total(params: Any, state: Any, inputs: Any) -> Any:
        found, new = model.apply_train(params, state, inputs, key=jax.random.key(0))
        outputs = [nesting.at(found, path) for path in paths]
        floats = (y for y in jax.tree.leaves(outputs) if jnp.issubdtype(y.dtype, jnp.floating))
        return sum(((y * eager.cotangent(y.shape)).sum() for y in floats), 0.0), (outputs, new)

    step = jax.jit(jax.grad(total, has_aux=True), compiler_options={"xla_backend_optimization_level": 0})
    with plain(), jax.default_matmul_precision("highest"):
        try:
            gradients, (outputs, state) = step(model.params, model.state, inputs)
        except ValueReadError:
            gradients, (outputs, state) = jax.grad(total, has_aux=True)(model.params, model.state, inputs)
    return dict(zip(paths, outputs)), state, gradients


def running_examples(layer: Any, examples: Any) -> Any:
    """The arrays that stand for the examples, or None if the layer fails on all that are tried."""
    with warnings.catch_warnings(action="ignore"):
        live, arrays = _live(layer, examples, [], "")
    return live and arrays


def _live(layer: Any, examples: Any, paths: _Paths, mode: str) -> tuple[Callable[[int], Results] | None, Any]:
    """A function that runs the layer, if it runs at all, and the arrays that it runs on."""
    for arrays in example_inputs.candidates(examples):
        live = functools.cache(functools.partial(eager.run, layer, arrays, paths))
        try:
            live(0)
        except Exception as error:  # the examples may be no more than shapes
            reason = f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"
        else:
            return live, arrays
    warn(f"from_layer: the layer fails on the examples in {mode} mode, so the model is not checked ({reason})")
    return None, examples


def _drawn(program: Program, paths: _Paths) -> set[nesting.Path]:
    """The outputs that depend on the key. The draws of a `.pdmodel` cannot be fixed."""
    graph = pipelines.prepare(program.graph)
    drawn = downstream(graph.body, graph.body.arguments[len(graph.inputs) :])
    return {path for path, value in zip(paths, graph.body.results) if value in drawn}


def _require_no_memory(layer: Any, examples: Any, mode: str, program: Program) -> None:
    if habit := python_state.habit(layer, examples, is_strict=program.export.is_recorded):
        raise ValueError(
            f"from_layer: in {mode} mode, `forward` {habit}, but the model would repeat what one call did. "
            f"Use a buffer, an input or Paddle's random functions, {_UNCHECKED}"
        )


def _inputs(program: Program, examples: Any) -> dict[str, np.ndarray]:
    paths = {name: path for path, name in program.notes.inputs}
    return {tensor.name: values_of(nesting.at(examples, paths[tensor.name])) for tensor in program.graph.inputs}


def _require_same(ours: Results, live: Callable[[int], Results], layer: Any, mode: str) -> None:
    weights = (x for x in copies.weights_of(layer).values() if paddle_internals.has_values(x))
    is_narrow = any(not x.place.is_cpu_place() or (x.is_floating_point() and x.element_size() < 4) for x in weights)
    for name, size in _differences(_value_errors, ours, live, _NARROW_TOLERANCE if is_narrow else _TOLERANCE):
        raise Mismatch(
            f"from_layer: in {mode} mode, {name} differs from the live layer's by {size:.1e} of its largest value. "
            "A model keeps no Python state, and no dropout in eval() mode. "
            f"Write that part another way, or port it as docs/porting.md shows, {_UNCHECKED}"
        )


def _differences(errors: _Errors, ours: Results, live: Callable[[int], Results], tolerance: float) -> list[Any]:
    """Each name with its error, where rounding does not explain that."""
    found = [(name, size) for name, size in errors(ours, live(0)).items() if size > tolerance]
    for seed in range(1, _TRIES + 1):
        own = errors(live(seed), live(0)) if found else {}
        found = [(name, size) for name, size in found if size > _MARGIN * own[name]]
    return found


def _value_errors(ours: Results, theirs: Results) -> dict[str, float]:
    errors = {nesting.path_text("output", path): _error(y, theirs.outputs[path]) for path, y in ours.outputs.items()}
    shared = (name for name in ours.weights if name in theirs.weights)
    return errors | {f"the new {name!r}": _error(ours.weights[name], theirs.weights[name]) for name in shared}


def _error(ours: Any, theirs: Any) -> float:
    """For integers, such as labels, the share that differs."""
    if isinstance(theirs, list | tuple):
        return max(map(_error, ours, theirs), default=0.0) if len(ours) == len(theirs) else np.inf
    if theirs.dtype.kind in "iub" and theirs.size and np.shape(ours) == theirs.shape:
        return float(np.mean(np.asarray(ours) != theirs))
    return differences.error(ours, theirs)


def _gradient_errors(ours: Results, theirs: Results) -> dict[str, float]:
    """By their norms. One that is tiny beside the others may be only rounding, as is a bias's before a norm."""

    def norm(x: Any) -> float:
        return float(np.linalg.norm(np.abs(x).astype(np.float64).ravel()))

    least = 1e-3 * max(map(norm, [*ours.gradients.values(), *theirs.gradients.values()]), default=0.0) + 1e-30
    return {n: norm(ours.gradients.get(n, 0) - x) / max(norm(x), least) for n, x in theirs.gradients.items()}
