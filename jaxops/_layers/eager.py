"""Runs a copy of a layer in eager Paddle."""

import contextlib
import inspect
import math
import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._layers import call_stack, copies, fixed_draws, paddle_internals
from jaxops._layers.patches import Patches
from jaxops._layers.tensors import imported_paddle, is_array, values_of
from jaxops._model import keywords, nesting

_JITTER = 1e-5


class Results(NamedTuple):
    outputs: dict[nesting.Path, Any]
    weights: dict[str, Any] = {}  # after the call
    gradients: dict[str, Any] = {}  # of the floating outputs, each summed with its `cotangent`
    stops: bool = False  # whether the call used `no_grad`, `stop_gradient` or a hook on a gradient
    paths: list[nesting.Path] = []  # of all the tensors among its outputs


def cotangent(shape: Iterable[int]) -> np.ndarray:
    return np.cos(np.arange(math.prod(shape))).astype(np.float32).reshape(tuple(shape))


def parameters(layer: Any) -> list[inspect.Parameter]:
    """Those of `forward` that have a position."""
    found = inspect.signature(getattr(layer.forward, "dygraph_function", layer.forward)).parameters.values()
    return [each for each in found if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]


def with_defaults(layer: Any, arguments: Sequence[Any]) -> tuple[Any, ...]:
    """In place of those that were left out."""
    given = list(keywords.trimmed(arguments))
    for position, (argument, parameter) in enumerate(zip(given, parameters(layer))):
        if keywords.is_left_out(argument):
            if parameter.default is parameter.empty:
                raise TypeError(f"`forward` needs its argument {parameter.name!r}")
            given[position] = parameter.default
    return tuple(given)


def call(layer: Any, arguments: Sequence[Any]) -> Any:
    given = with_defaults(layer, arguments)
    return layer(*given[:-1], **given[-1]) if given and isinstance(given[-1], keywords.Keywords) else layer(*given)


def tensor_paths(outputs: Any) -> list[nesting.Path]:
    """In the order of Paddle's export."""
    paddle = imported_paddle()
    paths = [path for path, y in nesting.leaves(outputs) if isinstance(y, paddle.Tensor)]
    numbers = {path: number for number, path in enumerate(paths)}
    numbered = nesting.mapped(lambda path, _: numbers.get(path), outputs)
    return [paths[number] for number in paddle.utils.flatten(numbered) if number is not None]


def run(layer: Any, examples: Any, paths: Iterable[nesting.Path], seed: int) -> Results:
    """With a `seed` other than 0, on weights and inputs that are a little off. Only training gives gradients.

    Without `paths`, it gives every tensor among the outputs.
    """
    paddle, clone = imported_paddle(), copies.copied(layer)
    if seed:
        copies.perturb(clone, _JITTER, seed)
    with repeatably(clone.training), paddle.set_grad_enabled(clone.training), paddle_internals.with_every_gradient():
        inputs = tensors(examples, seed)
        with _noting_stops() as stops:
            found = call(clone, inputs)
        outputs = {path: nesting.at(found, path) for path in paths or tensor_paths(found)}
        flowing = [y for _, y in nesting.leaves(outputs) if isinstance(y, paddle.Tensor) and not y.stop_gradient]
        if clone.training and (floats := [y for y in flowing if y.is_floating_point()]):
            terms = [(y.astype("float32") * paddle.to_tensor(cotangent(y.shape))).sum() for y in floats]
            paddle.add_n(terms).backward()
    weights = copies.weights_of(clone)
    trained = (name for name in copies.first_names(clone).values() if not weights[name].stop_gradient)
    gradients = {n: 0 if weights[n].grad is None else values_of(weights[n].grad) for n in trained if weights[n].is_leaf}
    values = {path: jax.tree.map(values_of, y) for path, y in outputs.items()}
    return Results(
        values, {name: values_of(x) for name, x in weights.items()}, gradients, bool(stops), tensor_paths(found)
    )


@contextlib.contextmanager
def repeatably(trains: bool) -> Iterator[None]:
    with copies.generators_restored(), fixed_draws.fixed(trains), warnings.catch_warnings(action="ignore"):
        yield


@contextlib.contextmanager
def _noting_stops() -> Iterator[list[str]]:
    paddle, stops = imported_paddle(), list[str]()
    flag = paddle.Tensor.stop_gradient

    def set_flag(x: Any, value: bool) -> None:
        if value and patches.apply() and not x.stop_gradient and call_stack.is_called_by_user():
            stops.append("stop_gradient")
        flag.__set__(x, value)

    def noted(usual: Any, *arguments: Any, **options: Any) -> Any:
        stops.append(usual.__name__)
        return usual(*arguments, **options)

    with Patches() as patches:
        patches.set(paddle.Tensor, "stop_gradient", property(flag.__get__, set_flag))
        patches.replace(paddle.Tensor, "register_hook", noted)
        patches.replace(paddle.no_grad, "__enter__", noted)
        patches.replace(paddle.set_grad_enabled, "__init__", noted)
        yield stops


def tensors(examples: Any, seed: int) -> list[Any]:
    paddle, rng = imported_paddle(), np.random.default_rng(seed)

    def tensor(x: Any) -> Any:
        if not is_array(x):
            return x
        if (values := values_of(x)).dtype.kind == "f" and seed:
            noise = rng.normal(0, _JITTER, values.shape) * np.maximum(abs(values), 1)
            values = np.asarray(values + noise, values.dtype)
        is_bfloat16 = values.dtype == jnp.bfloat16
        return paddle.to_tensor(values.astype(np.float32), "bfloat16") if is_bfloat16 else paddle.to_tensor(values)

    return paddle.utils.map_structure(tensor, list(examples))
