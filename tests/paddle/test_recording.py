"""What a recorded model does besides computing: sizes, pickles, errors, and what it leaves alone."""

import functools
import gc
import pickle
import queue
import threading

import jax
import numpy as np
import pytest

import jaxops
from jaxops._base.traits import Views
from jaxops._layers import paddle_internals
from jaxops._registry.records import RECORDS
from jaxops.errors import UnsupportedModelError, ValueReadError
from tests.helpers import assert_close, assert_equal
from tests.paddle import generated
from tests.paddle.comparing import (
    KEY,
    MARKS,
    Calling,
    assert_same_step,
    assert_trains_alike,
    eager_step,
    floats,
    model_step,
    nn,
    paddle,
    recorded,
    training,
)
from tests.paddle.idioms import OUTSIDE_JIT, UNDER_JIT
from tests.tools.oracle import layers

pytestmark = MARKS
X, LONGER = floats(3, 4), floats(5, 4, seed=1)
OUTSIDE = nn.Linear(4, 4)


@pytest.mark.parametrize("seed", range(8))
def test_a_generated_layer(seed, tmp_path):
    assert generated.outcome(seed, tmp_path).startswith(("matches", "Paddle rejects"))


@pytest.mark.parametrize("name", layers.LAYERS)
def test_the_recording_of_a_layer_that_exports_passes_the_check(name):
    kind, examples, _ = layers.LAYERS[name]
    assert recorded(layers.built(kind), *examples, check=True)._program.training.export.is_recorded


@pytest.mark.parametrize(
    "build",
    [
        lambda: nn.LSTM(4, 3, 2, "bidirect"),
        lambda: nn.RNN(nn.GRUCell(4, 3)),
        lambda: nn.TransformerEncoderLayer(4, 2, 8, dropout=0.0),
        lambda: nn.Sequential(nn.BatchNorm(5, act="relu"), nn.GroupNorm(5, 5), nn.InstanceNorm1D(5), nn.PReLU(5)),
        lambda: nn.utils.weight_norm(nn.Conv1DTranspose(5, 2, 3), dim=1),
        lambda: paddle.jit.to_static(nn.Linear(4, 4), full_graph=True),
    ],
)
def test_paddles_own_layers(build):
    assert_trains_alike(recorded(layer := build(), floats(2, 5, 4)), layer, floats(3, 5, 4))


def test_a_pickle_runs_the_sizes_that_were_recorded():
    model = recorded(layer := Calling(UNDER_JIT["with_a_py_layer"]), X)
    model_step(model, LONGER)
    stored = pickle.dumps(model)
    assert b"paddle.nn" not in stored and b"jaxops._" not in stored
    again = pickle.loads(stored)
    for x in (X, LONGER):
        assert_trains_alike(again, layer, x)
    assert_equal((again(X), again.state_dict()), (model(X), model.state_dict()))
    assert jax.tree.structure(again) == jax.tree.structure(model)
    with pytest.raises(ValueError, match=r"no recording for \(float32\[7, 4\],\), only for .*\[3, 4\].*\[5, 4\]"):
        model_step(again, floats(7, 4))
    reading = recorded(Calling(OUTSIDE_JIT["reading_an_int"]), X)
    with pytest.raises(ValueReadError, match="needs its layer, which a pickle does not hold"):
        pickle.loads(pickle.dumps(reading))(X)


def test_jit_does_not_take_one_layers_recording_for_anothers():
    def scaling(factor):
        return recorded(Calling(lambda _, y: y * factor if len(y) > 4 else y), X)

    run = jax.jit(lambda model: model(LONGER))
    assert_close(run(scaling(3.0)), 1.5 * run(scaling(2.0)))


@pytest.mark.parametrize("name", ["selecting_rows", "reading_numpy", "returning_a_selection"])
def test_inference_and_the_weights_way_back(name):
    layer = Calling((UNDER_JIT | OUTSIDE_JIT)[name])
    model = recorded(layer, X, check=True)
    model = model.replace(jax.tree.map(lambda w: w + 0.1, model.params))
    layer.set_state_dict(model.state_dict())
    layer.eval()
    expected = layer(paddle.to_tensor(LONGER)).numpy()
    assert_close((model(LONGER), model.predictor(shapes=[X.shape])(LONGER)), (expected, expected), 1e-4)
    for call in (functools.partial(model.save, "unused"), functools.partial(model.cut, "output_0")):
        with pytest.raises(ValueError, match=r"Hand the weights back to Paddle, with `layer\.set_state_dict"):
            call()


def test_a_new_head_is_recorded_anew():
    model = recorded(Calling(lambda self, y: self.other(y) / self.other.weight.shape[1]), X)
    wider = model.replace({"other.weight": np.ones((4, 8), "float32"), "other.bias": np.zeros(8, "float32")})
    expected = (X @ model.params["fc.weight"]).sum(1, keepdims=True).repeat(8, 1) / 8
    assert_close((wider(X), wider.apply_train(wider.params, wider.state, X, key=KEY)[0]), (expected, expected))


class Classifying(nn.Layer):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(4, 4)

    def forward(self, x, mask=None, labels=None, *, epoch=0):
        scores = self.fc(x) * (1 if epoch < 5 else 2)
        scores = scores if mask is None else scores * mask
        return {"scores": scores} | ({} if labels is None else {"loss": nn.functional.cross_entropy(scores, labels)})


@pytest.mark.parametrize("more", [{}, {"epoch": 7}])
def test_inputs_may_be_given_by_keyword(more):
    layer, labels = Classifying(), np.array([0, 3, 1])
    model = jaxops.from_layer(layer, X, labels=labels, training=True, **more)
    expected = layer(*training.tensors([X, None, labels]), **more)
    step = jax.jit(lambda **named: model.apply_train(model.params, {}, key=KEY, **named)[0])
    assert_close(step(labels=labels, x=X), {name: y.numpy() for name, y in expected.items()})
    with pytest.raises(TypeError, match="'x' is given both by position and by keyword"):
        model(X, x=X)


def test_other_arguments_than_the_examples_are_recorded_anew():
    layer = Classifying()
    model = recorded(layer, X, labels=np.array([0, 3, 1]), epoch=1)
    scores = layer.fc(paddle.to_tensor(X)).numpy()
    assert_close(model(X, epoch=9), {"scores": scores * 2})
    assert_close(model(x=X, mask=X), {"scores": scores * X})
    assert_close(jax.jit(lambda epoch: model(X, epoch=epoch))(np.int32(9)), {"scores": scores * 2})


class Keeping(nn.Layer):
    """It holds a tensor in a list, and reaches itself through a closure and a hook."""

    def __init__(self, seen):
        super().__init__()
        self.fc, self.norm, self.anchors = nn.Linear(4, 4), nn.BatchNorm1D(4), [paddle.arange(4.0)]
        self.step, self.tied = lambda x: self.norm(self.fc(x)), self.fc

        def note(_, __, y):
            seen[:] = [y]

        self.fc.register_forward_post_hook(note)
        self.last, self.factors = lambda: seen[0], {self.fc.bias: 2.0}

    def forward(self, x):
        return self.step(x) * self.anchors[0] + self.last() + self.tied(x) * self.factors[self.fc.bias]


def test_closures_hooks_and_lists_have_their_meaning_and_stay_as_they_were():
    layer = Keeping(seen := [])
    before = training.arrays(layer)
    model = jaxops.from_layer(layer, X, training=True)
    assert_trains_alike(model, layer, LONGER)
    assert_equal(training.arrays(layer), before)
    assert seen == [] and all(x.grad is None for x in layer.parameters()) and "tied.weight" not in model.params


def test_later_changes_to_the_layer_do_not_reach_the_model():
    layer = Calling(lambda self, y: y * self.factor)
    layer.factor = 2.0
    model, expected = recorded(layer, X), eager_step(layer, LONGER)
    layer.factor = 3.0
    assert_same_step(model_step(model, LONGER), expected)


def test_paddle_is_patched_only_meanwhile_and_for_one_thread():
    owners = (paddle.Tensor, paddle.pir.Value, nn.Layer, paddle._C_ops, paddle.autograd.PyLayer, paddle.no_grad)
    other, found = Calling(UNDER_JIT["setting_items"]), queue.SimpleQueue()
    expected = eager_step(other, X)[:2]

    def waiting_for_a_thread(_, y):
        def train():
            other.clear_gradients(False)
            loss = other(paddle.to_tensor(X))
            loss.sum().backward()
            found.put((loss.numpy(), other.fc.bias.grad is not None))

        (thread := threading.Thread(target=train)).start()
        thread.join()
        return y * 2

    before = [dict(vars(owner)) for owner in owners]
    recorded(Calling(waiting_for_a_thread), X)
    assert [dict(vars(owner)) for owner in owners] == before
    assert_close(found.get_nowait(), (expected[0][0], True))


def test_a_layer_that_is_recorded_on_each_call_leaves_no_program_behind():
    model, counts = recorded(Calling(OUTSIDE_JIT["reading_numpy"]), X), []
    for _ in range(6):
        model(X)
        gc.collect()
        counts.append(len(paddle_internals.OpBuilder._retired))
    assert counts[-1] <= counts[1]


def counting(self, y):
    self.calls = getattr(self, "calls", 0) + 1
    return y


def logging(self, y):
    self.__dict__.setdefault("history", []).append(1.0)
    return y


def deriving(self, y):
    return paddle.grad(y.square().sum(), y)[0]


def hooking(self, y):
    y.register_hook(lambda gradient: -gradient)
    return y


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (counting, "changes `self.calls` on each call"),
        (logging, r"changes `self\.history"),
        (lambda _, y: y * np.random.rand(), "draws from Python's or NumPy's generator"),
        (deriving, rf"test_recording.py:{deriving.__code__.co_firstlineno + 1} takes a derivative.*Take it in JAX"),
        (hooking, rf"test_recording.py:{hooking.__code__.co_firstlineno + 1} uses `Tensor._register_grad_hook`"),
        (lambda _, y: paddle._legacy_C_ops.reshape2(y, None, "shape", [-1])[0], "`reshape2`, which jaxops cannot"),
        (lambda _, y: y.flip(y.argmax() % 2), "gives a tensor where Paddle's graphs take only a list of numbers"),
        (lambda _, y: OUTSIDE(y), "reaches a trainable tensor from outside the layer"),
        (lambda self, y: y + self.other.bias.set_value(y[0]), "writes the parameter 'other.bias'"),
    ],
)
def test_what_cannot_be_recorded_is_an_error(function, words):
    with pytest.raises(ValueError, match=words):
        recorded(Calling(function), X, check=True)


@pytest.mark.parametrize("reads_a_value", [False, True])
def test_an_input_that_is_written_into_a_new_tensor_has_its_gradient(reads_a_value):
    class Writing(nn.Layer):
        def forward(self, x):
            z, w = paddle.full([4], 0.0), paddle.full([4], float(x.max()) if reads_a_value else 1.0)
            if x.sum() > -100:
                z[1:] = x[0, 1:] * 2
            return z.sum() + w.add_(x[1]).sum()

    expected = np.zeros_like(X)
    expected[0, 1:], expected[1] = 2, 1
    assert_close(jax.grad(recorded(Writing(), X))(X), expected)


def test_the_check_finds_a_recording_that_differs():
    def differing(_, y):
        return y * (1.0 if type(y) is paddle.Tensor else 1.5)

    with pytest.raises(ValueError, match="in training mode, output differs from the live layer's"):
        jaxops.from_layer(Calling(differing), X, training=True)


def test_a_failed_assert_raises_or_under_jit_gives_nan():
    model = recorded(Calling(UNDER_JIT["asserting"]), X)
    bad = np.where(np.eye(3, 4), np.inf, X).astype("float32")
    bad[1:] = 0  # these rows alone would give numbers
    with pytest.raises(ValueError, match=r"the layer raises AssertionError: it diverged, at .*idioms\.py"):
        model(bad)
    assert np.isnan(jax.jit(model)(bad)).all()


def test_a_layer_whose_inference_cannot_be_recorded_still_trains():
    def segmenting(self, y):
        return y if self.training else paddle.geometric.segment_sum(y, paddle.zeros([3], "int32"))

    with pytest.warns(UserWarning, match="the model trains, but `apply` fails.*segment_pool"):
        model = jaxops.from_layer(layer := Calling(segmenting), X, training=True)
    assert_trains_alike(pickle.loads(pickle.dumps(model)), layer, LONGER)
    with pytest.raises(UnsupportedModelError, match="segment_pool"):
        model(X)


@pytest.mark.parametrize("reads", [False, True])
def test_draws_follow_the_key_and_frozen_statistics_stay(reads):
    def dropping(self, y):
        return nn.functional.dropout(self.norm(y), training=self.training) + (int(y.sum() > 1e9) if reads else 0)

    model = recorded(Calling(dropping), X, check=True)
    run = functools.partial(model.apply_train, model.params, model.state, floats(40, 4))
    (first, state), (again, _), (other, kept) = (
        run(key=KEY),
        run(key=KEY),
        run(key=jax.random.key(1), frozen=model.state),
    )
    assert_equal((first, kept), (again, model.state))
    assert 0.3 < np.mean(first == 0) < 0.7 and ((first == 0) != (other == 0)).any() and state["norm._mean"].any()


VIEWS = {
    "slice": lambda x: x[1:],
    "strided_slice": lambda x: x[::2],
    "reshape2": lambda x: x.reshape([-1]),
    "flatten_contiguous_range": paddle.flatten,
    "squeeze2": lambda x: x[:1].squeeze(0),
    "unsqueeze2": lambda x: x.unsqueeze(0),
    "transpose2": lambda x: x.transpose([1, 0]),
    "unbind": lambda x: x.unbind(1)[1],
    "diagonal": paddle.diagonal,
    "as_complex": lambda x: paddle.as_complex(x.reshape([-1, 2])),
    "as_real": lambda x: paddle.as_real(paddle.as_complex(x.reshape([-1, 2]))),
}


@pytest.mark.parametrize("op", [name for name, record in RECORDS.items() if record.trait(Views)])
def test_an_op_that_views_shows_a_later_write(op):
    def writing(_, y):
        view = VIEWS[op](z := y.detach().clone())
        z.scale_(0.0, 3.0)
        return paddle.real(view) if view.is_complex() else view

    (expected,) = eager_step(layer := Calling(writing), X)[0]
    assert (expected == 3).all()
    assert_equal(recorded(layer, X)(X), expected)
