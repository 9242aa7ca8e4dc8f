"""`from_layer` on live layers. Most of these tests need Paddle 3."""

import copy
import importlib
import random
import warnings
from unittest import mock

import jax
import numpy as np
import pytest

import jaxops
from jaxops._base.traits import Draws
from jaxops._layers import fixed_draws, paddle_internals
from jaxops._layers.paddle_internals import writes_pir
from jaxops._registry.records import RECORDS
from tests.helpers import assert_close, assert_equal, weighted_sum

with warnings.catch_warnings(action="ignore"):
    import paddle
    import paddle.nn.functional as F
    from paddle import nn

    from tests.paddle.comparing import assert_trains_alike
    from tests.tools.oracle import layers, training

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


@needs_pir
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
def test_what_paddle_cannot_export_names_the_line_under_jit():
    line = failing_in_training.__code__.co_firstlineno + 2
    model = jaxops.from_layer(Calling(failing_in_training), X, training=True)
    with pytest.raises(ValueError, match=rf"only outside `jit`.*test_layers.py:{line} reads a tensor's value"):
        jax.jit(model.apply_train)(model.params, model.state, X, key=KEY)
    recorder = paddle_internals._exporters_tables()._global_parameter_recorder
    assert recorder.tensor2value == {}  # or a later export may crash


@needs_pir
@pytest.mark.parametrize(
    ("function", "words"),
    [
        (
            lambda _, y: paddle.geometric.segment_sum(y, paddle.zeros([4], "int32")),
            r"test_layers.py:\d+ calls `segment_pool`.*port it",
        ),
        (lambda _, y: {"loss": y, "owner": object()}, "must return tensors and plain values"),
        (lambda self, y: y + paddle.assign(y[0].detach(), self.fc.bias), "writes the parameter 'fc.bias'"),
        (lambda _, y: None, "must return a tensor"),
    ],
)
def test_what_cannot_train_is_rejected(function, words):
    with pytest.raises(ValueError, match=words):
        jaxops.from_layer(Calling(function), X, training=True)


@pytest.mark.parametrize(
    "function",
    [
        lambda _, y: y * (1.0 if type(y) is paddle.Tensor else 1.01),
        lambda _, y: F.dropout(y, training=True),
        lambda _, y: y.argmax(1) + (type(y) is paddle.Tensor) * 1,
    ],
)
def test_a_difference_from_the_live_layer_is_rejected(function):
    with pytest.raises(ValueError, match=r"in eval\(\) mode, output differs from the live layer's.*check=False"):
        jaxops.from_layer(Calling(function), X)
    assert len(jaxops.from_layer(Calling(function), X, check=False)(X)) == len(X)


@needs_pir
def test_a_copy_of_the_weights_that_inference_reads_follows_training():
    class Caching(Calling):
        def eval(self):
            super().eval()
            self.total = float(self.fc.weight.sum())

    layer = Caching(lambda self, y: y if self.training else y * self.total)
    model = jaxops.from_layer(layer, X, training=True)
    model = model.replace(jax.tree.map(lambda w: w + 1, model.params))
    layer.set_state_dict(model.state_dict())
    layer.eval()
    assert_close(model(X), layer(paddle.to_tensor(X)).numpy())


def counting(self, y):
    self.calls = getattr(self, "calls", 0) + 1
    return y * (2.0 if self.calls > 100 else 1.0)


def stopping_late(self, y):
    again = self.fc(y)
    y.stop_gradient = True  # an export has one flag for all the uses of a value
    return again * y


def starting_once(self, y):
    if not getattr(self, "has_started", False):
        self.has_started = True
        return y * 2
    return y


def stopping_in_a_list(self, y):
    steps = []
    for _ in range(y.shape[0]):
        steps.append(y)
    with paddle.no_grad():  # an export already flags an item of a list as having no gradient
        last = paddle.stack(steps).sum(0)
    return last * y


@needs_pir
@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda _, y: y * (2.0 if random.random() < 1e-9 else 1.0), "draws from Python's or NumPy's generator"),
        (lambda _, y: y * (2.0 if np.random.rand() > 1 - 1e-9 else 1.0), "draws from Python's or NumPy's generator"),
        (counting, "changes `self.calls`, and then reads it"),
        (starting_once, "something else on its second call"),
    ],
)
def test_training_that_an_export_cannot_follow_is_rejected(function, words):
    with pytest.raises(ValueError, match=f"{words}.*check=False"):
        jaxops.from_layer(Calling(function), X, training=True)


@needs_pir
@pytest.mark.parametrize("function", [stopping_late, stopping_in_a_list])
def test_a_stop_that_an_export_would_lose_is_kept(function):
    assert_trains_alike(jaxops.from_layer(layer := Calling(function), X, training=True), layer, X)


@needs_pir
@pytest.mark.parametrize("make", [lambda y: paddle.expand(y[:, :1], y.shape), lambda y: paddle.full(y.shape, 2.0) * y])
def test_a_dynamic_size_that_reaches_paddles_cpp_does_not_crash(make):
    layer = Calling(paddle.jit.not_to_static(lambda _, y: make(y)))
    assert_trains_alike(jaxops.from_layer(layer, X, training=True), layer, np.concatenate([X, -X]))


ARE_POINTERS = []


@paddle.jit.not_to_static
def look_at_arguments(y):
    """Paddle gives one object for each address, so a copy is told by its identity."""
    if isinstance(y, paddle.pir.Value):
        ARE_POINTERS.extend(a is b for a, b in zip(y.block.args(), y.block.args()))


def doubling(self, y):
    for _ in range(y.shape[0]):
        y = y * 2
        look_at_arguments(y)
    return y


@needs_pir
def test_a_loop_holds_no_pointer_into_paddles_list_of_arguments():
    jaxops.from_layer(Calling(doubling), X)
    assert ARE_POINTERS and not any(ARE_POINTERS)


def counting_in_vain(self, y):
    self.calls = getattr(self, "calls", 0) + 1
    return y * 2 if np.random.rand() > 0.0 else y  # as a layer that is skipped with a chance of 0


@needs_pir
def test_python_state_that_changes_no_result_is_accepted():
    layer = Calling(counting_in_vain)
    model = jaxops.from_layer(layer, X, training=True)
    assert_close(model.apply_train(model.params, model.state, X, key=KEY)[0], training.step(layer, [X])[0][0], 1e-4)


@needs_pir
def test_a_gradient_that_paddle_has_wrong_only_warns():
    def loss(_, y):
        return F.cross_entropy(y, paddle.full_like(y, 2.0), soft_label=True)  # Paddle assumes that they add up to 1

    with pytest.warns(UserWarning, match="the gradient of .* differs.*Paddle's own is wrong") as caught:
        jaxops.from_layer(Calling(loss), X, training=True)
    assert __file__ in [warning.filename for warning in caught if "from_layer" in str(warning.message)]


class Drawing(nn.Layer):
    """Every kind of draw, one after another."""

    def __init__(self, then):
        super().__init__()
        self.rnn, self.attention = nn.GRU(4, 4, 2, dropout=0.5), nn.MultiHeadAttention(4, 2, dropout=0.5)
        self.drops, self.then = nn.Sequential(nn.Dropout(0.3), nn.RReLU()), then

    def forward(self, x):
        y = self.drops(self.attention(self.rnn(x)[0])) + x
        y = F.dropout2d(y.unsqueeze(3), 0.2, self.training).squeeze(3)
        y = y + y * paddle.floor(0.7 + paddle.rand([x.shape[0], 1, 1])) + paddle.randn([4])
        rates = paddle.full([4], 0.6)
        y = y + F.alpha_dropout(rates, 0.2, self.training)  # Paddle cannot export it on a dynamic size
        y = y + paddle.bernoulli(rates) + paddle.poisson(rates) + paddle.standard_gamma(rates)
        y = y + paddle.distribution.Dirichlet(rates).sample() + (rates * 1).exponential_() + F.gumbel_softmax(y)
        counts = paddle.randint(1, 5, [4]) + paddle.randperm(4) + paddle.multinomial(rates, 4)
        counts = counts + paddle.binomial(paddle.full([4], 3, "int64"), rates)
        return self.then(y + counts.astype("float32"))


def writing_a_view(y):
    row = y[:, 0]
    row[:, 1:] = 0.0
    return y


@needs_pir
def test_each_kind_of_draw_passes_the_check_and_stays_in_the_model():
    x = layers.floats(2, 3, 4)
    model = jaxops.from_layer(Drawing(lambda y: y), x, training=True)
    first, second = (model.apply_train(model.params, model.state, x, key=jax.random.key(n))[0] for n in (0, 1))
    assert abs(first - second).max() > 1


@needs_pir
def test_each_op_that_draws_can_be_fixed():
    drawing = {name for name, record in RECORDS.items() if record.trait(Draws)}
    fixed = {name.removesuffix("_") for name in fixed_draws.SOURCES | fixed_draws.DROPOUTS}
    old_names = {"uniform_random", "gaussian_random", "gaussian_random_batch_size_like"}
    assert drawing - fixed == old_names


@needs_pir
def test_the_draws_of_ops_that_run_only_on_a_gpu_are_fixed():
    """Paddle's own Python makes the calls, and stand-ins for its kernels show what they would get."""
    from paddle.incubate.nn.memory_efficient_attention import memory_efficient_attention

    flash, x = importlib.import_module("paddle.nn.functional.flash_attention"), paddle.ones([1, 2, 1, 8])
    lengths = {"flash_attn": 4, "memory_efficient_attention": 3, "top_p_sampling": 4}
    kernels = {name: mock.Mock(return_value=(x,) * length) for name, length in lengths.items()}
    backend = mock.patch.object(flash, "_select_sdp", return_value="flash_attn")
    gpu_flags = mock.patch.object(paddle, "get_flags", lambda names: dict.fromkeys(names, 2))
    with mock.patch.multiple(paddle._C_ops, **kernels), backend, gpu_flags, fixed_draws.fixed(trains=True):
        flash.flash_attention(x, x, x, dropout=0.25)
        memory_efficient_attention(x, x, x, p=0.25, scale=0.5)
        paddle.tensor.top_p_sampling(x[0, 0], paddle.full([1], 0.25))
    floats = {name: [n for n in kernel.call_args.args if type(n) is float] for name, kernel in kernels.items()}
    assert (floats["flash_attn"], floats["memory_efficient_attention"]) == ([0.0], [0.0, 0.5])
    assert kernels["top_p_sampling"].call_args.args[1].tolist() == [0.0]


@needs_pir
@pytest.mark.parametrize("with_training", [False, True])
def test_a_write_through_a_view_is_kept_behind_any_draw(with_training, views):
    x = layers.floats(2, 3, 4)
    y = jaxops.from_layer(Drawing(writing_a_view), x, training=with_training)(x, key=KEY)
    assert not y[:, 0, 1:].any() and y[:, 0, 0].all() and y[:, 1:].all()


def scaling(self, y):
    y = F.dropout(y, 0.5, training=self.training) + 0.0
    y.scale_(3.0)
    y.add_(paddle.ones_like(y))
    F.relu_(y)
    paddle.to_tensor(y).scale_(0.0)  # a copy
    return y


@needs_pir
@pytest.mark.parametrize("check", [False, True])
def test_a_method_that_writes_in_place_has_its_effect(check):
    layer = Calling(scaling)
    model = jaxops.from_layer(layer, X, training=True, check=check)
    y = np.asarray(model.apply_train(model.params, model.state, X, key=KEY)[0])
    kept = np.maximum(6 * layer.norm(layer.fc(paddle.to_tensor(X))).numpy() + 1, 0)
    assert (y == 1).any() and not (y == 1).all()
    assert_close(y, np.where(y == 1, 1, kept).astype("float32"), 1e-4)


def scaling_in_a_branch(self, y):
    if y.max() > 100:
        y.scale_(3.0)
    return y


@needs_pir
def test_a_write_that_an_exported_branch_would_lose_is_kept():
    model = jaxops.from_layer(layer := Calling(scaling_in_a_branch), X, check=False)
    layer.eval()
    assert_close(model(X * 1e4), layer(paddle.to_tensor(X * 1e4)).numpy())


class Sparse(nn.Layer):
    def __init__(self):
        super().__init__()
        self.table, self.padded = nn.Embedding(9, 4, sparse=True), nn.Embedding(9, 4, padding_idx=1, sparse=True)

    def forward(self, ids):
        return self.table(ids) * self.padded(ids) + F.embedding(ids, self.table.weight * 2, sparse=True)


@needs_pir
def test_sparse_gradients_are_dense_ones():
    layer, ids = Sparse(), np.array([[1, 2, 2], [8, 0, 1]])
    model = jaxops.from_layer(layer, ids, training=True)
    found = jax.grad(lambda params: model.apply_train(params, {}, ids, key=KEY)[0].sum())(model.params)
    counts, weights = np.bincount(ids.ravel(), minlength=9)[:, None], training.arrays(layer)
    is_real = np.arange(9)[:, None] != 1
    np.testing.assert_allclose(found["table.weight"], counts * (weights["padded.weight"] * is_real + 2), 1e-5)
    np.testing.assert_allclose(found["padded.weight"], counts * weights["table.weight"] * is_real, 1e-5)


@needs_pir
@pytest.mark.parametrize(("frozen", "trained"), [("bias", "weight"), ("weight", "bias")])
def test_half_of_a_batch_norm_trains_with_its_true_gradient(frozen, trained):
    layer = Calling(lambda _, y: y)
    expected = training.step(copy.deepcopy(layer), [X])[1][f"norm.{trained}"]
    getattr(layer.norm, frozen).stop_gradient = True
    model = jaxops.from_layer(layer, X, training=True)
    found = jax.grad(lambda p: weighted_sum([model.apply_train(p, model.state, X, key=KEY)[0]]))(model.params)
    assert_close(found[f"norm.{trained}"], expected, 1e-4)


def keeping(self, y):
    self.last = y * 2
    return self.last + 1


def averaging(self, y):
    if self.training:
        self.average.set_value(self.average * 0.9 + y.detach().max(0))
        self.count.add_(paddle.ones([1]))
    return y - self.average


@needs_pir
def test_a_tensor_left_by_a_call_is_no_weight_and_a_buffer_is_updated():
    (layer := Calling(keeping))(paddle.to_tensor(X[:2]))
    assert "last" not in jaxops.from_layer(layer, X, training=True).state
    (layer := Calling(averaging)).register_buffer("average", paddle.ones([3]))
    layer.register_buffer("count", paddle.ones([1]))
    model = jaxops.from_layer(layer, X, training=True)
    state = model.apply_train(model.params, model.state, X, key=KEY)[1]
    assert_close(state["average"], training.step(layer, [X])[2]["average"])
    assert state["count"] == 2


@needs_pir
@pytest.mark.parametrize("example", [np.zeros((2, 3, 32, 32), "float32"), paddle.ones([1, 3, 64, 64])])
def test_examples_that_amplify_rounding_are_no_reason_to_reject(example):
    model = jaxops.from_layer(paddle.vision.models.resnet18(num_classes=3), example, training=True)
    assert model.outputs[0].shape == (-1, 3)


def test_examples_that_are_only_shapes_are_checked_on_made_up_values():
    layer = nn.Sequential(nn.Embedding(5, 3))
    assert jaxops.from_layer(layer, paddle.static.InputSpec([None, None], "int64")).inputs[0].shape == (-1, -1)
    with pytest.raises(ValueError, match="output differs from the live layer's"):
        jaxops.from_layer(Calling(lambda _, y: F.dropout(y, training=True)), paddle.static.InputSpec([None, 3]))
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
