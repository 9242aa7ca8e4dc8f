"""Finds what a layer carries from call to call outside its weights. An export repeats what one call did."""

import random
from typing import Any

import numpy as np

from jaxops._layers import copies, differences, eager, paddle_internals, reachable, watched_numbers
from jaxops._layers.tensors import imported_paddle, values_of
from jaxops._model import nesting, size_expressions

_TOLERANCE = 1e-3  # on a GPU, two calls may add up in different orders
# States of the Mersenne Twister whose next 312 draws are just above 0, and just below 1.
_EXTREME_STATES = ((0, 0x00000040) * 312, (0x12DD9BB3,) * 624)
_Results = dict[Any, np.ndarray]  # the outputs by position, and the new weights by name
_Attribute = tuple[str, str]  # a sublayer's path, and a name


def habit(layer: Any, examples: Any, *, is_strict: bool) -> str:
    """What `forward` does that a graph cannot follow, or nothing. Unless it `is_strict`, state may change unread."""
    clone = copies.copied(layer)
    weights = {name: x.clone() for name, x in copies.weights_of(clone).items() if paddle_internals.has_values(x)}

    def call(state: tuple[int, ...] | None = None) -> tuple[_Results, bool]:
        _restore(clone, weights)
        return _call(clone, examples, state)

    first, _ = call()  # it may fill caches, or make layers
    numbers, state = _numbers(clone), reachable.state(clone, lambda _: "a tensor")
    second, draws = call()
    later = reachable.state(clone, lambda _: "a tensor") if is_strict else state
    for keys in (keys for keys, value in later.items() if state.get(keys) != value):
        return f"changes `{paddle_internals.attribute_text(keys)}` on each call"
    for (path, name), value in _numbers(clone).items():
        if repr(numbers.get((path, name))) != repr(value) and _is_read(clone, (path, name), examples):
            attribute = f"{path}.{name}" if path else name
            return f"changes `self.{attribute}`, and then reads it"
    if _differ(first, second):
        return "computes something else on its second call, from the same inputs and weights"
    # A draw may change nothing, as when a layer is skipped with a chance of 0.
    states = [*_EXTREME_STATES, *(random.Random(seed).getstate()[1][:-1] for seed in range(3))] if draws else []
    if any(_differ(first, call(state)[0]) for state in states):
        return "draws from Python's or NumPy's generator"
    return ""


def _call(clone: Any, examples: Any, state: tuple[int, ...] | None = None) -> tuple[_Results, bool]:
    """With Python's and NumPy's generators in this `state`. It also says whether `forward` drew from them."""
    paddle = imported_paddle()
    with eager.repeatably(clone.training), paddle.set_grad_enabled(clone.training):
        if state:
            random.setstate((random.getstate()[0], (*state, 0), None))
            np.random.set_state(("MT19937", np.array(state, np.uint32), 0, 0, 0.0))
        before = _generators()
        outputs = [y for _, y in nesting.leaves(eager.call(clone, eager.tensors(examples, 0)))]
        draws = _generators() != before
    found = dict[Any, Any](enumerate(outputs)) | copies.weights_of(clone)
    held = (name for name, x in found.items() if isinstance(x, paddle.Tensor) and paddle_internals.has_values(x))
    return {name: values_of(found[name]) for name in held}, draws


def _differ(a: _Results, b: _Results) -> bool:
    return any(differences.error(a[name], b[name]) > _TOLERANCE for name in a.keys() & b.keys())


def _generators() -> Any:
    _, numbers, position, *_ = np.random.get_state()
    return random.getstate(), np.asarray(numbers).tobytes(), position


def _restore(clone: Any, weights: dict[str, Any]) -> None:
    for name, x in copies.weights_of(clone).items():
        if name in weights and (x.shape, x.dtype) == (weights[name].shape, weights[name].dtype):
            x.detach().set_value(weights[name].detach())  # `forward` may have computed it


def _numbers(clone: Any) -> dict[_Attribute, Any]:
    parts = clone.named_sublayers(include_self=True)
    return {(path, name): x for path, part in parts for name, x in vars(part).items() if isinstance(x, int | float)}


class _Reader:
    has_learned = False

    def learned(self, expression: size_expressions.Expression, result: Any) -> Any:
        self.has_learned = True
        return result


def _is_read(layer: Any, attribute: _Attribute, examples: Any) -> bool:
    """A count of calls that only grows changes no result."""
    (path, name), clone, reader = attribute, copies.copied(layer), _Reader()
    held = vars(dict(clone.named_sublayers(include_self=True))[path])
    held[name] = watched_numbers.watched(held[name], ("constant", held[name]), reader)
    _call(clone, examples)
    return reader.has_learned
