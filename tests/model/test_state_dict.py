"""The keys under which a model's weights go back to Paddle. The expected ones are in Paddle's own checkpoints."""

import pickle
import shutil

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import safetensors.numpy

import jaxops
from tests.formats.test_matching import PARTS, TABLE, assert_gives, loaded, unpickled
from tests.helpers import RECORDED, assert_equal

pytestmark = pytest.mark.filterwarnings("ignore:load. the checkpoint and the export differ")


def student(kind, prefix=""):
    """The single student's `state_dict`, without the head that no export has."""
    return {prefix + key: x for key, x in unpickled(kind, "single")[0].items() if not key.startswith("auxiliary")}


def assert_same(actual, expected):
    assert sorted(actual) == sorted(expected)
    assert {key: (type(x), x.dtype) for key, x in actual.items()} == {
        k: (type(x), x.dtype) for k, x in expected.items()
    }
    assert_equal(actual, expected)


@pytest.mark.parametrize(
    ("kind", "export", "checkpoint", "prefix"),
    [("legacy", "reordered", None, None), ("legacy", "wrapped", "single", None), ("pir", "alone", "deep", "Student.")],
)
def test_trained_weights_go_back_under_their_keys(tmp_path, kind, export, checkpoint, prefix):
    model, trained = loaded(kind, export, checkpoint, prefix=prefix), loaded(kind, export, "single")
    params, state = pickle.loads(pickle.dumps((trained.params, trained.state)))
    assert_same(weights := model.state_dict(params, state), student(kind))
    assert_same(pickle.loads(pickle.dumps(model.replace(params, state))).state_dict(), student(kind))

    jaxops.save_checkpoint(weights, tmp_path / "a.pdparams")
    written = pickle.loads((tmp_path / "a.pdparams").read_bytes())
    assert sorted(written.pop(TABLE).values()) == sorted(params | state)
    assert_same(written, student(kind))
    jaxops.save_checkpoint({"model": weights, "epoch": 1}, tmp_path / "nested.pdparams")
    written = pickle.loads((tmp_path / "nested.pdparams").read_bytes())["model"]
    assert_same({key: values for key, (_, values) in written.items()}, student(kind))
    jaxops.save_checkpoint(weights, tmp_path / "a.safetensors")
    assert_same(safetensors.numpy.load_file(tmp_path / "a.safetensors"), student(kind))

    for given in (weights, *tmp_path.iterdir()):
        assert_gives(again := loaded(kind, export, given), kind, "single")
        assert_same(again.state_dict(), student(kind))


def test_models_that_share_a_jitted_step_keep_their_own_keys():
    @jax.jit
    def step(model):
        return optax.apply_updates(model, jax.tree.map(jnp.zeros_like, model))

    arrays, table = unpickled("pir", "single")
    wrapped = {f"net.{key}": (table[key], values) for key, values in arrays.items()}
    bare, plain, inside = (step(loaded("pir", "alone", given)) for given in (None, "single", wrapped))
    assert_same(plain.state_dict(), student("pir"))
    assert_same(inside.state_dict(), student("pir", "net."))
    with pytest.raises(ValueError, match="no key is known"):
        bare.state_dict()


def test_a_shared_jitted_step_keeps_each_models_info(tmp_path):
    step, info = jax.jit(lambda model: model), "inference.pdiparams.info"
    (model := loaded("legacy", "alone", None)).save(tmp_path / "bare")
    (tmp_path / "bare" / info).unlink()
    step(jaxops.load(tmp_path / "bare"))
    step(model).save(tmp_path / "full")
    assert (tmp_path / "full" / info).read_bytes() == (PARTS / "legacy/alone" / info).read_bytes()


def test_models_with_the_same_keys_are_one_structure():
    models = [loaded("legacy", "alone", given) for given in (None, "single", "second")]
    models.append(pickle.loads(pickle.dumps(models[1])))
    assert all(jax.tree.structure(model) == jax.tree.structure(models[0]) for model in models)


def test_unknown_keys_are_an_error():
    model = loaded("pir", "alone", None)
    for bare in (model, loaded("pir", "alone", model.params | model.state)):
        with pytest.raises(ValueError, match=r"no key is known for .*linear_0.*checkpoint=layer\.state_dict\(\)"):
            bare.state_dict()
    with pytest.raises(ValueError, match=r"state_dict: `params` must have the names of model\.params"):
        loaded("legacy", "alone", None).state_dict({})


def test_a_buffer_that_paddle_does_not_save_is_left_out():
    folder = RECORDED / "checkpoints/pir"
    paddles = pickle.loads((folder / "flat.pdparams").read_bytes())
    expected = {key: x for key, x in paddles.items() if key != TABLE and not key.startswith("auxiliary")}
    assert_same(jaxops.load(folder, checkpoint=folder / "flat.pdparams").state_dict(), expected)


@pytest.mark.parametrize("kind", ["legacy", "pir"])
def test_a_tied_weight_has_each_of_its_keys(tmp_path, kind):
    arrays, table = unpickled(kind, "single")
    tied = arrays | {"tied.weight": arrays["a.weight"].copy(), TABLE: table | {"tied.weight": table["a.weight"]}}
    jaxops.save_checkpoint(loaded(kind, "alone", tied).state_dict(), tmp_path / "a")
    assert_same(jaxops.load_checkpoint(tmp_path / "a"), student(kind) | {"tied.weight": arrays["a.weight"]})


def test_keys_in_several_dicts_keep_the_names_of_those():
    arrays, table = unpickled("pir", "single")
    nested = {}
    for key, values in arrays.items():
        layer, _, name = key.rpartition(".")
        (nested.setdefault(layer, {}) if layer else nested)[name] = table[key], values
    assert_same(loaded("pir", "alone", {"model": nested}).state_dict(), student("pir"))


def test_a_variable_may_be_named_as_its_key_is(tmp_path):
    """As with `ParamAttr(name=...)`."""
    arrays, table = unpickled("pir", "single")
    folder = shutil.copytree(PARTS / "pir/alone", tmp_path / "export")
    name = table["a.bias"].replace("b_0", "bias")  # it keeps its place in the order of the weights
    graph = folder / "inference.json"
    graph.write_bytes(graph.read_bytes().replace(f'"{table["a.bias"]}"'.encode(), f'"{name}"'.encode()))
    arrays[name], table[name], expected = arrays.pop("a.bias"), name, student("pir")
    expected[name] = expected.pop("a.bias")
    weights = jaxops.load(folder, checkpoint=arrays | {TABLE: table}).state_dict()
    assert_same(jaxops.load(folder, checkpoint=weights).state_dict(), expected)


def test_weights_get_the_exports_dtypes_and_are_copies():
    model = loaded("legacy", "alone", "single")
    halves = model.state_dict(jax.tree.map(lambda x: jnp.full_like(x, 1.5, jnp.bfloat16), model.params))
    assert_same({"a.bias": halves["a.bias"]}, {"a.bias": np.full(3, 1.5, np.float32)})
    for values in model.state_dict().values():
        values[...] = 0
    assert_same(model.state_dict(), student("legacy"))


def test_a_layer_takes_the_state_dict_of_its_model(tmp_path):
    paddle = pytest.importorskip("paddle")

    class Tied(paddle.nn.Layer):
        def __init__(self):
            super().__init__()
            self.first, self.norm, self.second = (
                paddle.nn.Linear(3, 3),
                paddle.nn.BatchNorm1D(3),
                paddle.nn.Linear(3, 3),
            )
            self.second.weight = self.first.weight
            self.register_buffer("count", paddle.to_tensor([2], "int64"))
            self.register_buffer("unsaved", paddle.ones([3]), persistable=False)

        def forward(self, x):
            return self.second(self.norm(self.first(x))) * self.count.astype("float32") + self.unsaved

    x = np.random.default_rng(0).normal(size=(4, 3)).astype("float32")
    model = jaxops.from_layer(Tied(), x, check=False)
    model = jax.jit(lambda model: model.replace(jax.tree.map(lambda value: value + 1, model.params)))(model)
    model = pickle.loads(pickle.dumps(model))
    jaxops.save_checkpoint(model.state_dict(), tmp_path / "a.pdparams")
    for weights in (model.state_dict(), paddle.load(str(tmp_path / "a.pdparams"))):
        (layer := Tied()).eval()
        assert layer.set_state_dict(weights) == ([], [])
        np.testing.assert_allclose(model(x), layer(paddle.to_tensor(x)).numpy(), rtol=1e-5)


def test_paddle_saves_a_state_dict(tmp_path):
    paddle = pytest.importorskip("paddle")
    paddle.save(loaded("pir", "alone", "single").state_dict(), str(path := tmp_path / "a.pdparams"))
    assert_same({key: x.numpy() for key, x in paddle.load(str(path)).items()}, student("pir"))
    assert_gives(loaded("pir", "alone", path), "pir", "single")
