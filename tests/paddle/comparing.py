"""Compares a model with the eager layer that it came from."""

import warnings
from unittest import mock

import jax
import numpy as np
import pytest

import jaxops
from jaxops._layers import conversion, copies
from jaxops._layers.paddle_internals import writes_pir
from jaxops.errors import LayerExportError
from tests.helpers import assert_close, weighted_sum

with warnings.catch_warnings(action="ignore"):
    import paddle
    from paddle import nn

    from tests.tools.oracle import training
    from tests.tools.oracle.answers import weighted_sum as paddles_weighted_sum

KEY = jax.random.key(0)
MARKS = [
    pytest.mark.filterwarnings("ignore", "error:(from_layer|apply_train)"),
    pytest.mark.skipif(not writes_pir(), reason="recording needs Paddle 3"),
    pytest.mark.usefixtures("views"),
]


class Calling(nn.Layer):
    """`function` gets the layer, and what its `fc` makes of the input."""

    def __init__(self, function):
        super().__init__()
        paddle.seed(0)
        self.fc, self.other, self.norm = nn.Linear(4, 4), nn.Linear(4, 4), nn.BatchNorm1D(4)
        self.function = function
        self.register_buffer("average", paddle.linspace(0, 1, 4))
        self.register_buffer("bound", paddle.to_tensor(0.25))

    def forward(self, x):
        return self.function(self, self.fc(x))


def floats(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype("float32")


def recorded(layer, *examples, training=True, check=False, **named):
    """As if Paddle could not export the layer."""
    with mock.patch.object(conversion._Mode, "_checked_export", side_effect=LayerExportError("it was not tried")):
        return jaxops.from_layer(layer, *examples, training=training, check=check, **named)


def eager_step(layer, *inputs):
    """The outputs, the gradients and the new weights, from a copy of the layer."""
    layer = copies.training(layer)
    outputs = training.flat(layer(*training.tensors(inputs)))
    if flowing := [y for y in outputs if y.is_floating_point() and not y.stop_gradient]:
        paddle.add_n([paddles_weighted_sum([y]) for y in flowing]).backward()
    gradients = {name: x.grad.numpy() for name, x in layer.named_parameters() if x.grad is not None}
    return [y.numpy() for y in outputs], gradients, training.arrays(layer)


def model_step(model, *inputs, jit=True):
    def total(params, inputs):
        outputs, state = model.apply_train(params, model.state, *inputs, key=KEY)
        leaves = [y for y in jax.tree.leaves(outputs) if isinstance(y, jax.Array)]
        return sum((weighted_sum([y]) for y in leaves if y.dtype.kind == "f"), 0.0), (leaves, state)

    step = jax.grad(total, has_aux=True)
    gradients, (outputs, state) = (jax.jit(step) if jit else step)(model.params, inputs)
    return outputs, gradients, state


def assert_same_step(ours, theirs, tolerance=1e-4):
    (outputs, gradients, state), (expected, their_gradients, after) = ours, theirs
    for y, want in zip(outputs, expected, strict=True):
        y = y.reshape(want.shape) if {y.shape, want.shape} == {(), (1,)} else y
        np.testing.assert_allclose(y, want, tolerance, tolerance * np.abs(want[np.isfinite(want)]).max(initial=0.1))
        assert y.shape == want.shape and (y.dtype.kind == "f") == (want.dtype.kind == "f")
    scale = max((np.abs(g).max() for g in their_gradients.values()), default=0)
    for name in {*gradients, *their_gradients}:
        found, want = (side.get(name, 0) for side in (gradients, their_gradients))
        np.testing.assert_allclose(found, want, 0, 10 * tolerance * max(scale, 0.01), err_msg=name)
    shared = state.keys() & after.keys()
    assert_close(*({name: side[name] for name in shared} for side in (state, after)), tolerance)


def assert_trains_alike(model, layer, *inputs, jit=True):
    assert_same_step(model_step(model, *inputs, jit=jit), eager_step(layer, *inputs))
