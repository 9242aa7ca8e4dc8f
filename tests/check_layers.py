"""Check `from_layer` on live layers: `pytest tests/check_layers.py`. It needs Paddle, and for most tests Paddle 3."""

import copy
import random
import warnings

import jax
import numpy as np
import pytest

import jaxops
from jaxops._model.layer_export import writes_pir
from tests.helpers import assert_close, assert_equal, weighted_sum

with warnings.catch_warnings(action="ignore"):
    import paddle
    import paddle.nn.functional as F
    from paddle import nn

    from tests.oracle import layers, training

pytestmark = pytest.mark.filterwarnings("ignore", "error:(from_layer|apply_train)")
needs_pir = pytest.mark.skipif(not writes_pir(), reason="training=True needs Paddle 3")
KEY, X = jax.random.key(0), layers.floats(4, 3)


class Calling(nn.Layer):
    def __init__(self, function):
        super().__init__()
        self.fc, self.norm, self.function = nn.Linear(3, 3), nn.BatchNorm1D(3), function

    def forward(self, x):
        return self.function(self, self.norm(self.fc(x)))


def modes(layer):
    return [part.training for part in layer.sublayers(include_self=True)]


@pytest.mark.parametrize("mode", ["train", "eval"])
@pytest.mark.parametrize("name", layers.LAYERS)
def test_the_layer_and_the_generators_are_left_as_they_were(name, mode):
    kind, examples, with_training = layers.LAYERS[name]
    if with_training and not writes_pir():
        with pytest.raises(ValueError, match="from_layer: `training=True` must come with Paddle 3"):
            jaxops.from_layer(kind(), *examples, training=True)
        return
    layer = layers.built(kind)
    getattr(layer, mode)()
    layer(*training.tensors(examples))  # some keep what they computed

    def observed():
        return modes(layer), training.arrays(layer), paddle.rand([3]).numpy(), random.random(), np.random.rand()

    def seed():
        paddle.seed(1), random.seed(1), np.random.seed(1)

    seed()
    before = observed()
    seed()
    with paddle.no_grad():
        model = jaxops.from_layer(layer, *examples, training=with_training)
    assert_equal(observed(), before)
    layer.eval()
    expected = [y.numpy() for y in training.flat(layer(*training.tensors(examples)))]
    assert_close(jax.tree.leaves(model(*examples)), expected)


def test_by_default_a_frozen_norm_stays_frozen_and_only_another_graph_warns():
    layer, (pair,) = layers.built(layers.Plain), layers.LAYERS["plain"][1]
    model = jaxops.from_layer(layer, pair)
    outputs, state = model.apply_train(model.params, model.state, pair, key=KEY)
    expected, _, after = training.step(layer, [pair])
    assert_close((outputs, state), (expected, {name: after[name] for name in state}))
    for function in (lambda self, y: F.dropout2d(y[..., None, None], training=self.training), failing_in_training):
        model = jaxops.from_layer(Calling(function), X)
        with pytest.warns(UserWarning, match="training=True"):
            model.apply_train(model.params, model.state, X, key=KEY)


@needs_pir
def test_a_part_in_eval_mode_stays_there_if_the_layer_is_training():
    layer = Calling(lambda _, y: y)
    layer.norm.eval()
    for with_training in (False, True):
        model = jaxops.from_layer(layer, X, training=with_training)
        assert_equal(model.apply_train(model.params, model.state, X, key=KEY), (model(X), model.state))
    layer.eval()
    model = jaxops.from_layer(layer, X, training=True)
    assert model.apply_train(model.params, model.state, X, key=KEY)[1]["norm._mean"].any()


def failing_in_training(self, y):
    if self.training:
        y = y * float(np.asarray(y.tolist()).sum())
    return y


@needs_pir
def test_what_paddle_cannot_export_names_the_line():
    line = failing_in_training.__code__.co_firstlineno + 2
    with pytest.raises(ValueError, match=rf"in training mode at .*check_layers.py:{line}: .*port it"):
        jaxops.from_layer(Calling(failing_in_training), X, training=True)


@needs_pir
@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda _, y: paddle.masked_select(y, y > 0).mean(), r"training needs fixed shapes.*masked_select.*port it"),
        (
            lambda _, y: paddle.geometric.segment_sum(y, paddle.zeros([4], "int32")),
            r"(?s)support:.*segment_pool.*port it",
        ),
        (lambda _, y: {"loss": y, "owner": object()}, "must return tensors and plain values"),
        (lambda self, y: y + paddle.assign(y[0].detach(), self.fc.bias), "writes the parameter 'fc.bias'"),
        (lambda _, y: None, "must return a tensor"),
    ],
)
def test_what_cannot_train_is_refused(function, words):
    with pytest.raises(ValueError, match=words):
        jaxops.from_layer(Calling(function), X, training=True)


@pytest.mark.parametrize(
    "function",
    [
        lambda _, y: y * (1.0 if paddle.in_dynamic_mode() else 1.01),
        lambda _, y: y + np.random.rand(),
        lambda _, y: F.dropout(y, training=True),
        lambda _, y: y.argmax(1) + paddle.in_dynamic_mode() * 1,
    ],
)
def test_a_difference_from_the_live_layer_is_refused(function):
    with pytest.raises(ValueError, match=r"in eval\(\) mode, output differs from the live layer's.*check=False"):
        jaxops.from_layer(Calling(function), X)
    assert len(jaxops.from_layer(Calling(function), X, check=False)(X)) == len(X)


@needs_pir
def test_a_copy_of_the_weights_that_inference_reads_is_refused_for_training():
    class Caching(Calling):
        def eval(self):
            super().eval()
            self.total = float(self.fc.weight.sum())

    with pytest.raises(ValueError, match=r"in eval\(\) mode, output differs"):
        jaxops.from_layer(Caching(lambda self, y: y if self.training else y * self.total), X, training=True)


def counting(self, y):
    self.calls = getattr(self, "calls", 0) + 1
    return y * (2.0 if self.calls > 100 else 1.0)


def stopping_late(self, y):
    again = self.fc(y)
    y.stop_gradient = True  # an export has one flag for all the uses of a value
    return again * y


@needs_pir
@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda _, y: y * (2.0 if random.random() < 1e-9 else 1.0), "draws from Python's or NumPy's generator"),
        (counting, "changes `self.calls`"),
        (stopping_late, r"the gradient of '\w+\.\w+' differs from the live layer's"),
    ],
)
def test_training_that_an_export_cannot_follow_warns(function, words):
    with pytest.warns(UserWarning, match=words) as caught:
        jaxops.from_layer(Calling(function), X, training=True)
    assert __file__ in [warning.filename for warning in caught if "from_layer" in str(warning.message)]


def keeping(self, y):
    self.last = y * 2
    return self.last + 1


def averaging(self, y):
    if self.training:
        self.average.set_value(self.average * 0.9 + y.detach().max(0))
    return y - self.average


@needs_pir
def test_a_tensor_left_by_a_call_is_no_weight_and_a_buffer_is_updated():
    (layer := Calling(keeping))(paddle.to_tensor(X[:2]))
    assert "last" not in jaxops.from_layer(layer, X, training=True).state
    (layer := Calling(averaging)).register_buffer("average", paddle.ones([3]))
    model = jaxops.from_layer(layer, X, training=True)
    state = model.apply_train(model.params, model.state, X, key=KEY)[1]
    assert_close(state["average"], training.step(layer, [X])[2]["average"])


@needs_pir
@pytest.mark.parametrize("example", [np.zeros((2, 3, 32, 32), "float32"), paddle.ones([1, 3, 64, 64])])
def test_examples_that_amplify_rounding_are_no_reason_to_refuse(example):
    model = jaxops.from_layer(paddle.vision.models.resnet18(num_classes=3), example, training=True)
    assert model.outputs[0].shape == (-1, 3)


def test_examples_that_are_only_shapes_are_not_checked():
    layer = nn.Sequential(nn.Embedding(5, 3))
    assert jaxops.from_layer(layer, paddle.static.InputSpec([None, None], "int64")).inputs[0].shape == (-1, -1)
    with pytest.warns(UserWarning, match="the layer fails on the examples"):
        jaxops.from_layer(layer, np.full((2, 4), 99))


@needs_pir
def test_keys_that_repeat_in_nested_inputs_stay_apart():
    class Views(nn.Layer):
        def forward(self, views, image):
            return views[0]["image"] - 2 * views[1]["image"] + 5 * image

    given = [{"image": X}, {"image": X * X}], X + 1
    for with_training in (False, True):
        assert_close(jaxops.from_layer(Views(), *given, training=with_training)(*given), X - 2 * X * X + 5 * (X + 1))


@needs_pir
@pytest.mark.parametrize(
    "build",
    [
        lambda: nn.LSTM(4, 3, 2, "bidirect"),
        lambda: nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 8, dropout=0.0), 2),
        lambda: nn.Sequential(tied := nn.Linear(4, 4), nn.BatchNorm1D(5), tied, nn.InstanceNorm1D(5)),
        lambda: nn.utils.weight_norm(nn.Conv1DTranspose(5, 2, 3), dim=1),
        lambda: paddle.jit.to_static(nn.Sequential(nn.Linear(4, 4), nn.BatchNorm(5, act="relu")), full_graph=True),
    ],
)
def test_paddles_own_layers_train_and_take_their_weights_back(build):
    layer, x = build(), layers.floats(2, 5, 4)
    model = jaxops.from_layer(layer, x, training=True)
    outputs, state = model.apply_train(model.params, model.state, x, key=KEY)
    gradients = jax.grad(lambda params: weighted_sum(model.apply_train(params, model.state, x, key=KEY)[0]))(
        model.params
    )
    expected, theirs, after = training.step(copy.deepcopy(layer), [x])
    assert_close((outputs, state), (expected, {name: after[name] for name in state}), 1e-4)
    np.testing.assert_allclose(*(np.hstack([np.ravel(g[n]) for n in gradients]) for g in (gradients, theirs)), 0, 1e-3)
    layer.set_state_dict({name: np.asarray(w) + 0.1 for name, w in model.params.items()})
    layer.eval()
    tuned = model.apply(jax.tree.map(lambda w: w + 0.1, model.params), x)
    assert_close(tuned, [y.numpy() for y in training.flat(layer(paddle.to_tensor(x)))], 1e-4)
