"""A program written against a release keeps working, and what it stored keeps opening."""

import functools
import json
import operator
import pickle
import pickletools

import jax
import orbax.checkpoint as ocp
import pytest
import safetensors.numpy

import jaxops
from tests.formats.test_checkpoints import described
from tests.helpers import MODELS, assert_close, assert_equal, grouped, numbered, recorded, thinned
from tests.model.test_state_dict import assert_same, student
from tests.released import snapshot

PUBLIC = {
    path.parent.name: json.loads(path.read_text(encoding="utf-8"))
    for path in sorted(snapshot.HERE.glob("*/public.json"))
}
STORED = sorted(path.parent.relative_to(snapshot.HERE) for path in snapshot.HERE.glob("*/*/*/model.pickle"))
every_release = pytest.mark.parametrize("release", PUBLIC)


def every(part, step=1):
    rows = [(release, name) for release in PUBLIC for name in PUBLIC[release][part]]
    return pytest.mark.parametrize(("release", "name"), thinned(rows, step))


@functools.cache
def fixture(name):
    model = jaxops.load(MODELS / name)
    return model, snapshot.outputs(model, MODELS / name)


def assert_doubled(model, name):
    expected = snapshot.doubled(fixture(name)[0])
    assert [sorted(model.params), sorted(model.state)] == [sorted(expected.params), sorted(expected.state)]
    assert_equal((model.params, model.state), (expected.params, expected.state))


@every_release
def test_signatures_only_gain_optional_arguments(release):
    for name, old in PUBLIC[release]["signatures"].items():
        new = snapshot.parameters(operator.attrgetter(name)(jaxops))
        positional = [[p[:2] for p in side if p[1] not in ("KEYWORD_ONLY", "VAR_KEYWORD")] for side in (old, new)]
        assert positional[1][: len(positional[0])] == positional[0], name
        before, after = ({p[0]: p[2:] for p in side} for side in (old, new))
        assert all(key in after and default in ([], after[key]) for key, default in before.items()), name
        collecting = {p[0] for p in new if p[1] == "VAR_KEYWORD"}
        assert all(after[key] for key in after.keys() - before.keys() - collecting), name


@every_release
def test_star_imports_keep_their_names(release):
    for name in PUBLIC[release].get("exported", PUBLIC[release]["signatures"]):
        module, _, member = name.rpartition(".")
        assert module == "Model" or member in (getattr(jaxops, module) if module else jaxops).__all__


@every("schemas")
def test_schemas_only_gain_what_is_optional(release, name):
    old, new = PUBLIC[release]["schemas"][name], snapshot.schema(name)
    assert (new["outputs"], new["grad"]) == (old["outputs"], old["grad"])
    assert new["checkpoints"][: len(old["checkpoints"])] == old["checkpoints"]
    assert [slot for slot in new["inputs"] if slot in old["inputs"] or not slot[1]] == old["inputs"]
    known = {attr[0]: attr for attr in old["attrs"]}
    kept = [attr for attr in new["attrs"] if attr[0] in known or attr[2] is None]
    assert [attr[:3] for attr in kept] == [attr[:3] for attr in old["attrs"]]
    assert all(not attr[3] or set(attr[3]) >= set(known[attr[0]][3]) > set() for attr in kept)


@every("weights", 5)
def test_fixtures_keep_their_names_and_outputs(release, name):
    model, outputs = fixture(name)
    assert [list(model.params), list(model.state)] == PUBLIC[release]["weights"][name]
    assert_close(outputs, numbered(grouped(snapshot.HERE / release / "outputs.npz")[name], "y"), 2e-5)


@every_release
@pytest.mark.parametrize("name", snapshot.SAVED)
def test_a_model_saved_by_a_release_loads(release, name):
    assert_doubled(jaxops.load(snapshot.HERE / release / name), name)


@pytest.mark.parametrize("stored", STORED, ids=str)
def test_a_releases_pickle_and_checkpoints_open(stored, tmp_path):
    folder, name = snapshot.HERE / stored, "/".join(stored.parts[1:])
    with ocp.StandardCheckpointer() as checkpointer:
        assert_doubled(checkpointer.restore(folder / "orbax", fixture(name)[0]), name)
    assert_doubled(jaxops.load(MODELS / name, checkpoint=folder / "weights.pdparams"), name)
    model = pickle.loads((folder / "model.pickle").read_bytes())
    assert_doubled(model, name)
    halved = jax.tree.map(lambda value: value / 2, model)
    assert_close(snapshot.outputs(halved, MODELS / name), fixture(name)[1])
    model.save(tmp_path)
    assert all(path.read_bytes() == (tmp_path / path.name).read_bytes() for path in folder.glob("inference.*"))


@pytest.mark.parametrize("folder", sorted(snapshot.HERE.glob("*/named")), ids=lambda folder: folder.parent.name)
def test_a_releases_files_keep_the_names_of_their_weights(folder, tmp_path):
    expected, model = snapshot.named(), pickle.loads((folder / "model.pickle").read_bytes())
    assert jax.tree.structure(model) == jax.tree.structure(expected)
    assert_same(model.state_dict(), student("pir"))
    for name in ("flat.pdparams", "nested.pdparams", "flat.safetensors"):
        arrays = jaxops.load_checkpoint(folder / name)
        assert_same(arrays.get("model", arrays), jax.device_get(expected.params | expected.state))
        jaxops.save_checkpoint(arrays, tmp_path / name)
        read = safetensors.numpy.load if name.endswith("safetensors") else pickle.loads
        ours, theirs = (read((place / name).read_bytes()) for place in (tmp_path, folder))
        assert dict(described(ours)) == dict(described(theirs))
        if folder.parent.name == "bf6ad18":
            assert_same(jaxops.load(snapshot.NAMED / "alone", checkpoint=tmp_path / name).state_dict(), student("pir"))


def test_a_pickle_from_a_layer_that_lists_no_keys_goes_by_its_names():
    stored = pickle.loads(recorded("layers")["plain"]["pickle"].tobytes())[0].__getstate__()
    (model := object.__new__(jaxops.Model)).__setstate__(stored | {"keys": {}})
    assert_same(model.state_dict(), stored["params"] | stored["state"])


def test_a_new_pickle_names_the_public_class_and_has_a_version():
    pickled = pickle.dumps(fixture("convnet/pir")[0], 2)
    arguments = [argument for opcode, argument, _ in pickletools.genops(pickled) if "PUT" not in opcode.name]
    assert [name for name in arguments if isinstance(name, str) and name.startswith("jaxops")] == ["jaxops Model"]
    assert arguments[arguments.index("version") + 1] == 3


def test_a_pickle_that_names_the_classs_private_module_opens():
    pickled = pickle.dumps(snapshot.doubled(fixture("convnet/pir")[0]), 2)
    assert_doubled(pickle.loads(pickled.replace(b"cjaxops\nModel", b"cjaxops._model.model\nModel")), "convnet/pir")


def test_a_pickle_of_a_later_format_is_refused():
    state = fixture("convnet/pir")[0].__getstate__() | {"version": 4}
    with pytest.raises(ValueError, match=r"format version 4.*upgrade jaxops"):
        object.__new__(jaxops.Model).__setstate__(state)
