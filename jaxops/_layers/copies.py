"""Copies of a live Paddle layer, in the mode that each use needs. The user's own layer is never changed."""

import contextlib
import copy
import functools
import random
import types
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import numpy as np

from jaxops._layers import paddle_internals, reachable
from jaxops._layers.tensors import imported_paddle, values_of


def weights_of(layer: Any) -> dict[str, Any]:
    """By their `state_dict` names, with the buffers that are not saved. A tied weight has each of its names."""
    return dict(layer.to_static_state_dict())


def first_names(layer: Any) -> dict[str, str]:
    """For each weight's automatic name, its first in the `state_dict`."""
    return {tensor.name: key for key, tensor in reversed(weights_of(layer).items())}


def distinct_weights(layer: Any) -> dict[str, Any]:
    """Those that have values, each under its first name."""
    held = weights_of(layer)
    firsts = {id(tensor): name for name, tensor in reversed(held.items())}
    return {name: x for name, x in held.items() if firsts[id(x)] == name and paddle_internals.has_values(x)}


def copied(layer: Any, *, shares_weights: bool = False) -> Any:
    """With its closures, so that a hook or a `lambda` that holds a part of the layer then holds the copy's."""
    paddle, parts = imported_paddle(), [part for _, part in reachable.walk(layer)]
    # Paddle rejects to copy a tensor that `forward` computed, unless it is detached.
    computed = (x for x in parts if isinstance(x, paddle.Tensor) and not x.is_leaf)
    memo = {id(tensor): copy.deepcopy(tensor.detach()) for tensor in computed}
    memo |= {id(tensor): tensor for tensor in weights_of(layer).values() if shares_weights}
    closures = [part for part in parts if isinstance(part, types.FunctionType) and part.__closure__]
    memo |= {id(cell): types.CellType() for function in closures for cell in function.__closure__ or ()}
    memo |= {id(function): _with_cells(function, memo) for function in closures}
    clone = copy.deepcopy(layer, memo)

    def captured(value: Any) -> Any:
        """Any other object may be one that cannot be copied, such as a file."""
        if id(value) in memo or isinstance(value, paddle.nn.Layer | paddle.Tensor):
            return copy.deepcopy(value, memo)
        if isinstance(value, types.MethodType):
            return types.MethodType(value.__func__, captured(value.__self__))
        if type(value) not in (list, dict):
            return tuple(map(captured, value)) if type(value) is tuple else value
        own = memo[id(value)] = value.copy()
        for key in value if isinstance(value, dict) else range(len(value)):
            own[key] = captured(value[key])
        return own

    for _, cell in (pair for function in closures for pair in reachable.filled_cells(function)):
        memo[id(cell)].cell_contents = captured(cell.cell_contents)
    return clone


def _with_cells(function: Any, cells: dict[int, Any]) -> types.FunctionType:
    closure = tuple(cells[id(cell)] for cell in function.__closure__)
    new = types.FunctionType(function.__code__, function.__globals__, None, function.__defaults__, closure)
    for name in (*functools.WRAPPER_ASSIGNMENTS, "__kwdefaults__", "__dict__"):
        setattr(new, name, getattr(function, name))
    return new


def evaluating(layer: Any) -> Any:
    clone = copied(layer)
    clone.eval()
    return clone


def training(layer: Any) -> Any:
    """If the layer is training already, a part of it that was put in `eval()` mode stays there."""
    clone = copied(layer)
    resting = [part for part in clone.sublayers() if clone.training and not part.training]
    clone.train()
    for part in resting:
        part.training = False
    return clone


def perturb(clone: Any, size: float = 0.03, seed: int = 0) -> None:
    """Moves each trainable weight by about this share, by default as a few steps of training do."""
    rng = np.random.default_rng(seed)
    for weight in (x for x in clone.parameters() if not x.stop_gradient and x.is_floating_point()):
        values = values_of(weight).astype(np.float32)
        moved = values + size * rng.standard_normal(values.shape, np.float32) * (values if values.any() else 1)
        weight.set_value(imported_paddle().to_tensor(moved).astype(weight.dtype))


def frozen_statistics(in_training: Any) -> frozenset[str]:
    """Those of the batch norms that do not use the batch."""
    names, parts = first_names(in_training), in_training.sublayers(include_self=True)
    variables = (getattr(x, "name", "") for part in parts for x in paddle_internals.frozen_statistics(part))
    return frozenset(names[variable] for variable in variables if variable in names)


def _derives_weights(layer: Any) -> bool:
    """Whether `eval()` writes any tensor after the weights have changed."""
    probe = training(layer)
    perturb(probe)
    before = {name: x.numpy().tobytes() for name, x in weights_of(probe).items()}
    probe.eval()
    return any(x.numpy().tobytes() != before.get(name) for name, x in weights_of(probe).items())


def evaluating_while_exported(layer: Any) -> Any:
    """A copy whose export computes what `eval()` derives from the weights, such as a block's merged branches.

    Stored in the export, those would be out of date after the first step of training.
    """
    paddle, clone = imported_paddle(), training(layer)
    before = weights_of(clone)
    clone.eval()
    if not _derives_weights(layer):
        return clone
    made = [name for name, x in weights_of(clone).items() if x is not before.get(name)]
    clone.train()  # the layers that `eval()` created stay, as an export cannot create them
    parts = dict(clone.named_sublayers(include_self=True))
    for prefix, _, name in (key.rpartition(".") for key in made):
        paddle_internals.drop_buffer(parts[prefix], name)

    def stand_in(weight: Any, value: Any) -> None:
        for part in parts.values():
            held = paddle_internals.own_weight_names(part)
            vars(part).update({name: value for name in held if getattr(part, name).is_same(weight)})

    def evaluate(*_: Any) -> None:
        with mock.patch.object(paddle.pir.Value, "set_value", stand_in, create=True):
            clone.eval()

    clone.register_forward_pre_hook(evaluate)
    return clone


def once_evaluated(in_training: Any) -> Any:
    """A copy that has the layers which `eval()` creates, since a recording cannot create any."""
    clone = copied(in_training)
    clone.eval()
    clone.train()
    return clone


def generators_reset() -> Callable[[], None]:
    """A function that puts Python's, NumPy's and Paddle's generators back as they are now."""
    paddle = imported_paddle()
    pythons, numpys, paddles = random.getstate(), np.random.get_state(), paddle.get_rng_state()

    def reset() -> None:
        random.setstate(pythons)
        np.random.set_state(numpys)
        paddle.set_rng_state(paddles)

    return reset


@contextlib.contextmanager
def generators_restored() -> Iterator[None]:
    reset = generators_reset()
    try:
        yield
    finally:
        reset()
