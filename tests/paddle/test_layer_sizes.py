"""Check `from_layer`'s models at other sizes: `pytest tests/paddle/test_layer_sizes.py`. It needs Paddle."""

import math
import pickle
import warnings

import jax
import numpy as np
import pytest

import jaxops
from jaxops._layers.paddle_internals import writes_pir
from tests.helpers import assert_close

with warnings.catch_warnings(action="ignore"):
    import paddle
    import paddle.nn.functional as F
    from paddle import nn
    from paddle.static import InputSpec

    from tests.tools.oracle import training
    from tests.tools.oracle.layers import floats

pytestmark = pytest.mark.filterwarnings("ignore", "error:(from_layer|apply_train)")
needs_pir = pytest.mark.skipif(not writes_pir(), reason="it needs Paddle 3")
KEY, X = jax.random.key(0), floats(2, 3, 4)
REFUSAL = "used a size as a Python number at .*InputSpec"


class Calling(nn.Layer):
    def __init__(self, function):
        super().__init__()
        self.fc, self.function = nn.Linear(4, 4), function

    def forward(self, x):
        return self.function(self.fc(x))


def assert_as_paddle(model, layer, *inputs):
    layer.eval()
    expected = [y.numpy() for y in training.flat(layer(*training.tensors(inputs)))]
    assert_close(jax.tree.leaves(model.predictor()(*inputs)), expected, 1e-4)


def without_layer(model):
    return pickle.loads(pickle.dumps(model))


def padding_to_even(y):
    length = y.shape[1]
    assert length < 8, f"{y.shape} is too long"
    return F.pad(y, [0, math.ceil(length / 2) * 2 - length], data_format="NLC")


def by_length(y):
    return y / len(y[0])


def by_batch(y):
    return y / y.shape[0] if len(y) > 2 else y


def in_a_branch(y):
    if y.max() > -100:
        y = y * 2
        y = y / y.shape[1]
    return y


# Each with the lengths at which the export of length 3 is right, and those at which it is not.
USES = {
    "division": (lambda y: y / y.shape[1], [], [6]),
    "square root": (lambda y: y / math.sqrt(y.shape[1]), [], [6]),
    "power": (lambda y: y * y.shape[1] ** -0.5, [], [2]),
    "NumPy": (lambda y: y / float(np.prod(y.shape[1:])), [], [6]),
    "int": (lambda y: y * int(y.shape[1] / 2), [2], [6]),
    "len": (by_length, [], [6]),
    "arange": (lambda y: y + paddle.arange(y.shape[1]).sum().astype("float32"), [], [6]),
    "range": (lambda y: paddle.add_n([y[:, n] for n in range(y.shape[1])]), [], [6]),
    "rows": (lambda y: paddle.add_n([row for row in y[0]]), [], [2, 6]),
    "index": (lambda y: y[:, y.shape[1] - 1], [], [6]),
    "slice": (lambda y: y[:, :5], [4], [6]),
    "branch": (lambda y: y * 2 if y.shape[1] > 4 else y, [1, 4], [5]),
    "rare branch": (lambda y: y * 2 if y.shape[1] == 1000 else y, [6], [1000]),
    "min": (lambda y: y * min(y.shape[1], 2), [6], [1]),
    "padding": (padding_to_even, [5], [4]),
    "in a branch": (in_a_branch, [], [6]),
    "true int": (lambda y: y * (y.shape[1] if type(y.shape[1]) is int else 0), [], [6]),
    "another axis": (lambda y: y.reshape([0, -1, y.shape[2] // 2]) / y.shape[2], [1, 6], []),
    "batch": (by_batch, [6], []),
}


@needs_pir
@pytest.mark.parametrize("name", USES)
def test_a_size_that_python_uses_is_recorded_anew_or_without_the_layer_is_an_error(name):
    function, right, wrong = USES[name]
    model = jaxops.from_layer(layer := Calling(function), X, check=False)
    stored = without_layer(model)
    for length in (3, *right):
        assert_as_paddle(stored, layer, floats(5, length, 4))
    for length in wrong:
        with pytest.raises(ValueError, match=REFUSAL):
            stored(floats(2, length, 4))
        assert_as_paddle(model, layer, floats(2, length, 4))
        assert_as_paddle(without_layer(model), layer, floats(2, length, 4))


def test_the_error_names_the_line_and_a_dynamic_size_is_the_cure():
    layer, line = Calling(in_a_branch), in_a_branch.__code__.co_firstlineno + 3
    with pytest.raises(ValueError, match=f"test_layer_sizes.py:{line}, .*axis 1 of `x` was 3, and is now 6"):
        without_layer(jaxops.from_layer(layer, X))(floats(2, 6, 4))
    assert_as_paddle(jaxops.from_layer(layer, InputSpec([None, None, 4])), layer, floats(2, 6, 4))


class Averaging(nn.Layer):
    def __init__(self):
        super().__init__()
        self.body, self.head = nn.Linear(4, 4), nn.Linear(4, 2)

    def forward(self, x):
        scores = self.head(paddle.tanh(self.body(x)))
        return scores.sum([1, 2]) / (scores.shape[1] * scores.shape[2])


def test_the_error_survives_whatever_is_done_to_the_model():
    layer, longer = Averaging(), floats(2, 6, 4)
    original = jaxops.from_layer(layer, X)
    model = without_layer(original)
    copies = [without_layer(model), original.cut(model.outputs[0].name), model.replace(model.params)]
    for run in (*copies, model.predictor(), jax.jit(model), lambda x: model.apply_train(model.params, {}, x, key=KEY)):
        with pytest.raises(ValueError, match=REFUSAL):
            run(longer)
    wider = model.replace({"head.weight": floats(4, 5), "head.bias": floats(5)})
    with pytest.raises(ValueError, match="axis 2 of a tensor was 2, and is now 5"):
        pickle.loads(pickle.dumps(wider))(X)
    body = model.cut(next(tensor.name for tensor in model.tensors if tensor.op == "tanh"))
    assert_as_paddle(body, nn.Sequential(layer.body, nn.Tanh()), longer)


@needs_pir
def test_each_mode_has_its_own_sizes():
    class Training(Averaging):
        def __init__(self):
            super().__init__()
            self.norm = nn.BatchNorm1D(3)

        def forward(self, x):
            if not self.training:
                return self.body(x)
            self.norm(x)  # nothing reads its result, but its statistics move
            return Averaging.forward(self, x)

    layer, longer = Training(), floats(2, 6, 4)
    model = without_layer(jaxops.from_layer(layer, X, training=True))
    with pytest.raises(ValueError, match=f"apply_train: .*{REFUSAL}"):
        model.apply_train(model.params, model.state, longer, key=KEY)
    outputs, state = model.apply_train(model.params, model.state, X, key=KEY)
    (expected,), _, after = training.step(layer, [X])
    assert_close((outputs, state["norm._mean"]), (expected, after["norm._mean"]), 1e-4)
    assert_as_paddle(model, layer, longer)


@needs_pir
def test_an_input_counts_even_if_only_its_size_is_read():
    class Scaling(nn.Layer):
        def forward(self, x, reference):
            return x / reference.shape[1]

    model = jaxops.from_layer(Scaling(), X, X)
    assert_close(model(floats(2, 6, 4), X), floats(2, 6, 4) / 3)
    with pytest.raises(ValueError, match="axis 1 of `reference` was 3, and is now 6"):
        without_layer(model)(X, floats(2, 6, 4))
    assert_close(model(X, floats(2, 6, 4)), X / 6)


@paddle.jit.not_to_static
def unconverted(y):
    return y.reshape([y.shape[0], 12]) * (2 if y.shape[0] > 4 else 1)


@paddle.jit.not_to_static
def unconverted_mean(y):
    return y.sum(0) / y.shape[0]


def test_code_that_paddle_does_not_convert_may_not_take_a_dynamic_size_for_minus_one():
    model = jaxops.from_layer(layer := Calling(unconverted), X)
    assert_as_paddle(model, layer, floats(4, 3, 4))
    with pytest.raises(ValueError, match=r"was -1, and is now 5\. Read the size in a method"):
        without_layer(model)(floats(5, 3, 4))
    assert_as_paddle(model, layer, floats(5, 3, 4))
    assert_as_paddle(jaxops.from_layer(layer := Calling(unconverted_mean), X, check=False), layer, floats(5, 3, 4))


def by_position(y):
    return paddle.stack([y[n] for n in range(y.shape[0])])


def by_number(y):
    return paddle.stack([row * n for n, row in enumerate(y)])


@pytest.mark.parametrize("function", [by_position, by_number, lambda y: sum(y), lambda y: paddle.stack([*y])])
def test_iterating_over_the_batch_is_recorded(function):
    assert_as_paddle(jaxops.from_layer(layer := Calling(function), X), layer, floats(5, 3, 4))


def test_iterating_over_a_fixed_batch_holds_for_that_batch():
    layer = Calling(lambda y: paddle.stack([y[n] * n for n in range(y.shape[0])]))
    model = jaxops.from_layer(layer, InputSpec(X.shape))
    assert_as_paddle(model, layer, floats(2, 6, 4))
    with pytest.raises(ValueError, match=REFUSAL):
        without_layer(model)(floats(3, 3, 4))


class Segmenter(nn.Layer):
    def __init__(self):
        super().__init__()
        self.down = nn.Sequential(nn.Conv2D(3, 4, 3, 2, 1), nn.GroupNorm(2, 4), nn.PReLU(4))
        self.up = nn.Sequential(nn.Conv2DTranspose(4, 3, 2, 2), nn.BatchNorm2D(3))

    def forward(self, x):
        _, channels, height, width = x.shape
        assert height % 2 == 0 and width % 2 == 0, f"{height} by {width} cannot be halved"
        y = self.up(self.down(x))
        assert paddle.shape(y)[2] >= height and width <= paddle.shape(y)[3]
        if y.shape[2:] != x.shape[2:]:
            y = F.interpolate(y, x.shape[2:])
        return F.interpolate(paddle.where(x > 0, x, y) / channels, scale_factor=2)


class Encoder(nn.Layer):
    def __init__(self):
        super().__init__()
        self.block, self.rnn = nn.TransformerEncoderLayer(4, 2, 8), nn.RNN(nn.GRUCell(4, 4))

    def forward(self, x):
        y = self.rnn(self.block(x * math.sqrt(x.shape[-1])))[0]
        return y, y[:, :1], y[:, -1]


class Selecting(nn.Layer):
    def forward(self, x):
        places = paddle.nonzero(x > 0).astype("float32")
        return places / places.shape[1]


@pytest.mark.parametrize(
    ("kind", "shapes"),
    [
        (Segmenter, [(2, 3, 4, 6), (1, 3, 8, 2)]),
        (Encoder, [(2, 3, 4), (3, 7, 4), (1, 1, 4)]),
        (Selecting, [(2, 3), (2, 6)]),
    ],
)
def test_a_layer_that_depends_on_no_size_runs_at_any(kind, shapes):
    model = jaxops.from_layer(layer := kind(), floats(*shapes[0]), check=False)
    for shape in shapes[1:]:
        assert_as_paddle(model, layer, floats(*shape))
