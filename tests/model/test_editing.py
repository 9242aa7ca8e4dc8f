"""Looking inside a model, cutting it, replacing its weights and freezing its layers."""

import functools
import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops
from jaxops import registry
from jaxops._formats import proto
from tests.helpers import MODELS, RECORDED, assert_close, assert_equal, grouped, numbered, recorded, thinned
from tests.programs import comparing

every_format = pytest.mark.parametrize("kind", ["legacy", "pir"])
X = np.random.default_rng(0).normal(size=(4, 3)).astype(np.float32)


@functools.cache
def small(kind):
    """`softmax(concat([head(a), head(b)]))`, where a and b halve `dropout(norm(first(x))) + twin(x) * 0.5`."""
    return jaxops.load(RECORDED / "checkpoints" / kind)


def named(model, op):
    return [tensor.name for tensor in model.tensors if tensor.op == op]


def reloaded(model, folder):
    model.save(folder, overwrite=True)
    return jaxops.load(folder)


def head(model, classes):
    rng = np.random.default_rng(1)
    old = {name: value.shape for name, value in model.params.items() if value.shape[-1] == 5}
    return {name: rng.normal(size=(*shape[:-1], classes)).astype(np.float32) for name, shape in old.items()}


@every_format
def test_tensors_are_described(kind):
    model = small(kind)
    assert [tensor[:4] for tensor in model.inputs] == [("x", (-1, 3), np.float32, "feed")]
    assert model.outputs == model.tensors[-1:] and model.outputs[0].shape == (-1, 5)
    ops = [tensor.op for tensor in model.tensors]
    assert ops[:3] == ["matmul_v2", "elementwise_add", "batch_norm"] and set(ops) <= set(registry.names())
    assert len({tensor.name for tensor in model.tensors}) == len(ops)
    assert model.tensors == jaxops.load(RECORDED / "checkpoints" / kind).tensors


@every_format
def test_a_cut_gives_paddles_inner_tensor_with_only_its_weights(tmp_path, kind):
    folder, name = RECORDED / "checkpoints" / kind, named(small(kind), "elementwise_add")[0]
    with pytest.warns(UserWarning, match="auxiliary"):
        whole, early = (jaxops.load(folder, outputs=o, checkpoint=folder / "flat.pdparams") for o in (None, [name]))
    expected = grouped(folder / "expected.npz")[""]
    for model in (whole.cut(name), early, reloaded(early, tmp_path)):
        assert [tensor.name for tensor in model.outputs] == [name]
        assert (len(model.params), model.state) == (2, {}) and model.params.keys() < whole.params.keys()
        assert_close(model(expected["x"]), expected["first"])


@every_format
def test_a_new_head(tmp_path, kind):
    old = small(kind)
    halves = np.concatenate(old.cut(*named(old, "split"))(X))
    bias, matrix = (new := head(old, 7)).values()
    model = old.replace(params=new)
    assert (old.outputs[0].shape, model.outputs[0].shape) == ((-1, 5), (-1, 7))
    assert [t.name for t in model.tensors] == [t.name for t in old.tensors]
    assert (list(model.params), list(model.state)) == (list(old.params), list(old.state))
    again = reloaded(model, tmp_path)
    assert again.tensors == model.tensors and not any(5 in tensor.shape for tensor in again.tensors)
    scores = np.exp(halves @ matrix + bias)
    assert_close(again(X), scores / scores.sum(1, keepdims=True))


def test_the_saved_files_hold_no_stale_shape_or_variable(tmp_path):
    small("pir").replace(head(small("pir"), 7)).save(tmp_path / "pir")
    text = (tmp_path / "pir/inference.json").read_text(encoding="utf-8")
    assert "[-1,5]" not in text and json.loads(text)["base_code"]["magic"] == "pir"
    small("legacy").cut(small("legacy").tensors[0].name).save(tmp_path / "legacy")
    (block,) = proto.Program.FromString((tmp_path / "legacy/inference.pdmodel").read_bytes()).blocks
    assert ([op.type for op in block.ops], len(block.vars)) == (["feed", "matmul_v2", "fetch"], 5)


@every_format
def test_bad_edits_are_rejected_at_once(kind):
    model = small(kind)
    (bias, _), (matrix, wide) = head(model, 7).items()
    statistic, name = next(iter(model.state)), model.tensors[0].name
    for edit, error, pattern in (
        (lambda: model.replace({matrix: wide}), ValueError, r"node \d+ \(.*add.*\(7,\)|node \d+.*add.*\(2, 7\)"),
        (lambda: model.replace(state={statistic: np.ones(9)}), ValueError, r"node \d+ \(batch_norm"),
        (lambda: model.replace({bias + "x": wide}), ValueError, rf"nearest: \['{bias}'"),
        (lambda: model.replace({statistic: wide}), ValueError, "no entry in `params`"),
        (lambda: model.replace({bias: np.ones(5, int)}), TypeError, "floating"),
        (lambda: model.cut(name + "x"), ValueError, rf"nearest: \['{name}'"),
        (lambda: model.cut(name, name), ValueError, "each once"),
        (lambda: model.cut(), ValueError, "at least one"),
        (lambda: model.cut([name]), TypeError, "hold names"),
    ):
        with pytest.raises(error, match=pattern):
            edit()


def test_a_mismatch_inside_a_loop_is_named():
    model = jaxops.load(MODELS / "branching/pir")
    name = next(name for name, value in model.params.items() if value.ndim == 2)
    with pytest.raises(ValueError, match=r"do not fit node \d+.*inside node \d+ \(while\)"):
        model.replace({name: np.ones((4, 9))})


@every_format
def test_frozen_nodes_stay_in_inference_mode(kind):
    model = small(kind).cut(*named(small(kind), "dropout"))
    dropout, statistics, y = model.outputs[0].name, list(model.state), model(X)

    def train(frozen):
        return model.apply_train(model.params, model.state, X, key=jax.random.key(0), frozen=frozen)

    assert_close(train([dropout, *statistics]), (y, model.state))
    dropped, state = train(statistics[0])
    assert_equal(state, model.state)
    assert_close(dropped, np.where(dropped == 0, 0, 2 * y))
    assert np.any(dropped == 0)
    normalised, state = train({dropout})
    assert np.all(normalised != 0) and not any(np.array_equal(state[name], model.state[name]) for name in state)
    for frozen, pattern in (([dropout + "x"], "nearest"), (model.params, "optimiser")):
        with pytest.raises(ValueError, match=pattern):
            train(frozen)


@every_format
@pytest.mark.parametrize(
    "name", thinned(["write through detach", "write to an outer tensor", "a list filled in a loop", "early returns"], 3)
)
def test_cuts_through_writes_and_control_flow(tmp_path, kind, name):
    """A tensor is the same whether or not the ops that later overwrite it are kept."""
    recording = recorded(f"programs_{kind}")
    model, sample = comparing.loaded(recording, name, tmp_path / "source"), recording[f"{name}/0"]
    names = [tensor.name for tensor in model.tensors]
    every = reloaded(model.cut(*names), tmp_path / "cut")
    assert [tensor.name for tensor in every.outputs] == names
    values = dict(zip(names, every.predictor()(sample["x"])))
    assert_close([values[tensor.name] for tensor in model.outputs], numbered(sample, "y"), comparing.TOLERANCE)
    for tensor in [t for t in model.tensors if jnp.issubdtype(t.dtype, jnp.floating) and len(t.shape) > 1][:3]:
        assert_close(model.cut(tensor.name).predictor()(sample["x"]), values[tensor.name])
