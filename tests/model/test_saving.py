"""What `save` does with the settings and the `.pdiparams.info` beside a model."""

import pickle
import shutil
import tarfile

import numpy as np
import pytest

import jaxops
from tests.formats.test_files import GRAPHS, WEIGHTS, contents, every_format
from tests.helpers import MODELS, RECORDED

SETTINGS = {"inference.yml": b"labels: [a]", "infer_cfg.yml": b"arch: YOLO", "config.json": b"{}"}
PARTS, INFO = RECORDED / "checkpoints/parts", "inference.pdiparams.info"


def with_settings(source, folder, settings=SETTINGS):
    shutil.copytree(source, folder, ignore=shutil.ignore_patterns("*.npz"))
    for name, text in settings.items():
        (folder / name).write_bytes(text)
    return folder


def edited(model):
    """Itself, with a new head, and cut at two places."""
    head = model.replace({"linear_0.w_0": np.ones((len(model.params["linear_0.w_0"]), 7)), "linear_0.b_0": np.ones(7)})
    return [model, head, model.cut(model.tensors[0].name), head.cut(head.tensors[-2].name), model]


@every_format
def test_edits_survive_where_the_model_was_loaded_or_saved(tmp_path, kind):
    source, saved = with_settings(MODELS / "convnet" / kind, tmp_path / "source"), tmp_path / "saved"
    (model := jaxops.load(source)).save(saved)
    assert contents(saved).keys() == {*SETTINGS, WEIGHTS, GRAPHS[kind]} and contents(saved).items() > SETTINGS.items()
    for folder in (saved, source):
        (folder / "inference.yml").write_text("edited", encoding="utf-8")
        for variant in edited(model):
            with pytest.warns(UserWarning, match=r"inference\.yml is left as it is"):
                variant.save(folder, overwrite=True)
            assert (folder / "inference.yml").read_text(encoding="utf-8") == "edited" and len(contents(folder)) == 5


@every_format
@pytest.mark.parametrize("origin", ["folder", "archive", "pickle"])
def test_edits_survive_a_later_run_with_a_warning(tmp_path, kind, origin):
    """Its graph cannot tell an edited model from another of the same architecture."""
    source, saved = with_settings(MODELS / "convnet" / kind, tmp_path / "source"), tmp_path / "saved"
    with tarfile.open(tmp_path / "m.tar", "w") as tar:
        tar.add(source, "m")
    for variant in edited(jaxops.load(source))[1:3]:
        shutil.rmtree(saved, ignore_errors=True)
        variant.save(saved)
        (saved / "inference.yml").write_text("edited", encoding="utf-8")
        model = jaxops.load(tmp_path / "m.tar" if origin == "archive" else source)
        with pytest.warns(UserWarning, match=r"inference\.yml is left as it is") as caught:
            (pickle.loads(pickle.dumps(model)) if origin == "pickle" else model).save(saved, overwrite=True)
        assert (saved / "inference.yml").read_text(encoding="utf-8") == "edited" and caught[0].filename == __file__


@pytest.mark.parametrize("other", ["transformer/pir", "transformer/legacy"])
@pytest.mark.parametrize("is_source", [False, True])
def test_another_models_settings_are_set_aside_or_named(tmp_path, other, is_source):
    folder = with_settings(MODELS / "convnet/pir", tmp_path / "source")
    model = jaxops.load(folder)
    shutil.rmtree(folder)
    theirs = {"inference.yml": b"theirs", "inference.yml.old": b"older", "deploy.yaml": b"theirs"}
    folder = with_settings(MODELS / other, folder if is_source else tmp_path / "other", theirs)
    with pytest.warns(UserWarning, match=r"(?s)now inference\.yml\.old1.*deploy\.yaml is left as it is"):
        model.save(folder, overwrite=True)
    assert contents(folder).items() > (theirs | SETTINGS | {"inference.yml.old1": b"theirs"}).items()


def test_a_model_without_settings_names_those_that_it_finds(tmp_path):
    folder = with_settings(MODELS / "transformer/pir", tmp_path / "other")
    (folder / "inference.json").write_text("damaged", encoding="utf-8")
    with pytest.warns(UserWarning, match=r"inference\.yml is left as it is, though it did not come with this model"):
        jaxops.load(MODELS / "convnet/pir").save(folder, overwrite=True)
    assert contents(folder).items() > SETTINGS.items()


def test_the_info_goes_with_its_model_and_never_stays_for_another(tmp_path):
    for name in ("alone", "reordered"):
        model = jaxops.load(PARTS / "legacy" / name)
        model.cut(model.tensors[-2].name).save(tmp_path, overwrite=True)
        assert contents(tmp_path)[INFO] == contents(PARTS / "legacy" / name)[INFO]
    jaxops.load(PARTS / "pir/alone").save(tmp_path, overwrite=True)
    assert contents(tmp_path).keys() == {WEIGHTS, "inference.json"}
