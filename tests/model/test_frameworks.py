"""A model as a pytree, and the manual's page on fine-tuning, with Equinox, Orbax and Flax."""

import contextlib
import copy
import pickle
import pickletools
import re
import shutil

import jax
import numpy as np
import pytest

import jaxops
from tests.helpers import MODELS, ROOT, assert_close, assert_equal, grouped

FOLDER = MODELS / "convnet/pir"
ANSWER = grouped(FOLDER / "answers.npz")["0"]
BLOCKS = re.findall(r"```python\n(.*?)```", (ROOT / "docs/fine-tuning.md").read_text(encoding="utf-8"), re.DOTALL)


def test_a_model_is_a_pytree_of_its_weights():
    model = jaxops.load(FOLDER)
    paths = [jax.tree_util.keystr(path) for path, _ in jax.tree.leaves_with_path(model)]
    assert paths == [f".{title}[{name!r}]" for title in ("params", "state") for name in getattr(model, title)]
    doubled = jax.tree.map(lambda value: 2 * np.asarray(value), model)
    assert_equal(doubled.state, {name: 2 * np.asarray(value) for name, value in model.state.items()})
    assert "576 values" in repr(jax.tree.map(lambda _: None, model))


def test_a_model_is_a_jit_argument_that_traces_once():
    model, traces = jaxops.load(FOLDER), []

    @jax.jit
    def run(model, x):
        traces.append(x)
        return model(x), model

    y, returned = run(model, ANSWER["x0"])
    assert_close(y, ANSWER["y0"])
    for same in (returned, jaxops.load(FOLDER), copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert_equal(run(same, ANSWER["x0"])[0], y)
    bias = model.params["linear_0.b_0"]
    assert_close(run(model.replace({"linear_0.b_0": bias + 1}), ANSWER["x0"])[0], ANSWER["y0"] + 1)
    assert len(traces) == 1
    assert jax.tree.structure(model) != jax.tree.structure(jaxops.load(MODELS / "convnet/legacy"))


def test_a_model_hashes_by_identity():
    model = jaxops.load(FOLDER)
    assert len({model, model, copy.copy(model)}) == 2
    run = jax.jit(lambda model, x: model.apply(model.params, x), static_argnums=0)
    assert (
        run.eval_shape(model, ANSWER["x0"]).shape == jax.jit(model).eval_shape(ANSWER["x0"]).shape == ANSWER["y0"].shape
    )


def test_the_gradient_of_a_model_leaves_out_its_statistics():
    grads = jax.jit(jax.grad(lambda model: model(ANSWER["x0"]).sum()))(jaxops.load(FOLDER))
    assert_equal(grads.params["linear_0.b_0"], np.full(4, len(ANSWER["x0"])))
    assert not any(np.any(grad) for grad in grads.state.values())


def test_copies_have_dicts_of_their_own():
    model = jaxops.load(FOLDER)
    for copied in (copy.copy(model), copy.deepcopy(model)):
        assert_equal(copied, model)
        copied.params.clear()
    assert len(model.params) == 12


@pytest.mark.parametrize("kind", ["legacy", "pir"])
def test_a_pickle_needs_neither_the_files_nor_our_private_classes(tmp_path, kind):
    folder = shutil.copytree(MODELS / "assorted" / kind, tmp_path / "model")
    (folder / "inference.yml").write_text("size: 3", encoding="utf-8")
    model = jaxops.load(folder)
    model.save(tmp_path / "before")
    pickled = pickle.dumps(model, 2)
    shutil.rmtree(folder)
    names = {name for opcode, name, _ in pickletools.genops(pickled) if opcode.name == "GLOBAL"}
    assert {name for name in names if name.startswith("jax")} == {"jaxops Model"}
    pickle.loads(pickled).save(tmp_path / "after")
    before, after = ({p.name: p.read_bytes() for p in (tmp_path / side).iterdir()} for side in ("before", "after"))
    assert before == after and len(after) == 3


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    """What the manual's blocks define, but for Paddle's and Flax's."""
    names, folder = {}, tmp_path_factory.mktemp("page")
    shutil.copytree(FOLDER, folder / "tests/models/convnet/pir")
    with contextlib.chdir(folder):
        for block in BLOCKS:
            if not block.startswith(("# needs Paddle", "from flax")):
                exec(block, names)
    return names


def changed(before, after):
    return {name for name in before if not np.array_equal(before[name], after[name])}


@pytest.mark.thorough
def test_the_manual_trains_all_but_the_frozen_layers(page):
    model, tuned, early = page["model"], page["tuned"], page["early"]
    assert early.params and early.state
    assert changed(model.params, tuned.params) == model.params.keys() - early.params.keys()
    assert changed(model.state, tuned.state) == model.state.keys() - early.state.keys()
    assert_equal(page["again"], tuned)


def statistics_after_a_step(page):
    backbone = page["backbone"]
    return backbone.apply_train(backbone.params, backbone.state, page["images"], key=page["key"])[1]


def test_equinox_trains_a_backbone_and_orbax_restores_it(page):
    backbone, tuned = page["backbone"], page["tagger"].backbone
    assert changed(backbone.params, tuned.params) == set(backbone.params)
    assert_close(tuned.state, statistics_after_a_step(page))
    assert len(jax.tree.leaves(page["moments"][0].mu)) == len(backbone.params) + 2
    assert isinstance(page["restored"], jaxops.Model)
    assert_equal(page["restored"], tuned)


def test_flax_trains_a_backbone(page):
    pytest.importorskip("flax.nnx", exc_type=ImportError)  # Flax reads JAX's internals, and lags behind the newest
    exec(next(block for block in BLOCKS if block.startswith("from flax")), names := dict(page))
    backbone, module = page["backbone"], names["module"]
    params, stats = ({name: v[...] for name, v in held.items()} for held in (module.params, module.stats))
    assert changed(backbone.params, params) == set(backbone.params)
    assert_close(stats, statistics_after_a_step(page))
    assert len(jax.tree.leaves(names["flax_optimizer"].opt_state[0].mu)) == len(backbone.params) + 2
