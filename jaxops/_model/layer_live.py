"""Runs a copy of a layer in eager Paddle."""

import contextlib
import math
import random
import warnings
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._model import layer_modes, nesting
from jaxops._model.layer_modes import values_of

_JITTER = 1e-5


class Results(NamedTuple):
    outputs: dict[nesting.Path, Any]
    weights: dict[str, Any] = {}  # after the call
    gradients: dict[str, Any] = {}  # of the floating outputs, each summed with its `cotangent`


def cotangent(shape: Iterable[int]) -> np.ndarray:
    return np.cos(np.arange(math.prod(shape))).astype(np.float32).reshape(tuple(shape))


def run(layer: Any, examples: Any, paths: Iterable[nesting.Path], seed: int) -> Results:
    """With a `seed` other than 0, on weights and inputs that are a little off. Only training gives gradients."""
    paddle, clone = layer_modes.imported_paddle(), layer_modes.copied(layer)
    if seed:
        layer_modes.perturb(clone, _JITTER, seed)
    with _quietly(), paddle.set_grad_enabled(clone.training):
        found = clone(*_tensors(examples, seed))
        outputs = {path: nesting.at(found, path) for path in paths}
        flowing = [y for _, y in nesting.leaves(outputs) if isinstance(y, paddle.Tensor) and not y.stop_gradient]
        if clone.training and (floats := [y for y in flowing if y.is_floating_point()]):
            terms = [(y.astype("float32") * paddle.to_tensor(cotangent(y.shape))).sum() for y in floats]
            paddle.add_n(terms).backward()
    weights = layer_modes.weights_of(clone)
    trained = (name for name in layer_modes.first_names(clone).values() if not weights[name].stop_gradient)
    gradients = {n: 0 if weights[n].grad is None else values_of(weights[n].grad) for n in trained if weights[n].is_leaf}
    values = {path: jax.tree.map(values_of, y) for path, y in outputs.items()}
    return Results(values, {name: values_of(x) for name, x in weights.items()}, gradients)


def python_state(layer: Any, examples: Any) -> str:
    """What changes from call to call where an export cannot follow, if anything does."""
    clone, calls = layer_modes.copied(layer), []
    with _quietly(), layer_modes.imported_paddle().no_grad():
        for _ in range(2):  # the first may only fill caches
            clone(*_tensors(examples, 0))
            parts = clone.named_sublayers(include_self=True)
            held = {f"{path}.{name}".lstrip("."): x for path, part in parts for name, x in vars(part).items()}
            state = {f"changes `self.{name}`": repr(x) for name, x in held.items() if isinstance(x, int | float)}
            _, numbers, position, *_ = np.random.get_state()
            generators = random.getstate(), np.asarray(numbers).tobytes(), position
            calls.append(state | {"draws from Python's or NumPy's generator": generators})
    return next((habit for habit, value in calls[1].items() if calls[0].get(habit) != value), "")


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    with layer_modes.generators_restored(), warnings.catch_warnings(action="ignore"):
        yield


def _tensors(examples: Any, seed: int) -> list[Any]:
    paddle, rng = layer_modes.imported_paddle(), np.random.default_rng(seed)

    def tensor(x: Any) -> Any:
        if not layer_modes.is_array(x):
            return x
        if (values := values_of(x)).dtype.kind == "f" and seed:
            noise = rng.normal(0, _JITTER, values.shape) * np.maximum(abs(values), 1)
            values = np.asarray(values + noise, values.dtype)
        is_bfloat16 = values.dtype == jnp.bfloat16
        return paddle.to_tensor(values.astype(np.float32), "bfloat16") if is_bfloat16 else paddle.to_tensor(values)

    return paddle.utils.map_structure(tensor, list(examples))
