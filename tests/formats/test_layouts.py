"""Old file names, one file for each weight, and archives."""

import gzip
import io
import os
import random
import tarfile

import numpy as np
import pytest

import jaxops
from jaxops._formats import archives, files as finding, legacy, weights
from jaxops._formats.export import Export
from tests.formats.test_files import WEIGHTS, contents, needs_posix
from tests.helpers import MODELS, assert_equal

SOURCE = MODELS / "convnet/legacy"
GRAPH, STORED = (SOURCE / "inference.pdmodel").read_bytes(), (SOURCE / WEIGHTS).read_bytes()


@pytest.fixture(scope="module")
def model():
    return jaxops.load(SOURCE)


@pytest.fixture(scope="module")
def separate(model):
    """The weights file is each weight's own file, back to back."""
    arrays = model.params | model.state
    own = {t.name: b"".join(weights.encoded([t], arrays, {})) for t in legacy.read(GRAPH).weights}
    assert b"".join(own.values()) == STORED
    return own


def written(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


def packed(path, files):
    """A value is a file's bytes, or the fields of some other member."""
    with tarfile.open(path, "w" if path.suffix.lower() == ".tar" else "w:gz") as tar:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            for field, value in ({"size": len(data)} if isinstance(data, bytes) else data).items():
                setattr(member, field, value)
            tar.addfile(member, io.BytesIO(data) if isinstance(data, bytes) else None)
    return path


@pytest.mark.parametrize("archive", [None, "m.tar", "m.tar.gz", "m.tgz"])
@pytest.mark.parametrize(
    ("graph", "stored"),
    [("__model__", "__params__"), ("model", "params"), ("__model__", None), ("inference.pdmodel", None)],
)
def test_each_layout_loads_and_saves_under_todays_names(tmp_path, model, separate, graph, stored, archive):
    files = {graph: GRAPH, "infer_cfg.yml": b"arch: SSD"} | ({stored: STORED} if stored else separate)
    if archive:
        path = packed(tmp_path / archive, {f"./m/{name}": data for name, data in files.items()} | {"m/._model": b"\0"})
    else:
        path = written(tmp_path / "m", files)
        assert_equal(jaxops.load(path / (stored or graph)).params, model.params)
    jaxops.load(path).save(tmp_path / "saved")
    assert contents(tmp_path / "saved") == {"inference.pdmodel": GRAPH, WEIGHTS: STORED, "infer_cfg.yml": b"arch: SSD"}
    assert sorted(os.listdir(tmp_path)) == [path.name, "saved"]


@pytest.mark.parametrize("archive", [None, "M.TAR", "M.Tar.GZ", "M.TGZ"])
@pytest.mark.parametrize(("kind", "suffix"), [("legacy", "pdmodel"), ("pir", "json")])
def test_suffixes_may_be_in_upper_case(tmp_path, model, archive, kind, suffix):
    graph = (MODELS / f"convnet/{kind}/inference.{suffix}").read_bytes()
    files = {f"M.{suffix.upper()}": graph, "M.PDIPARAMS": STORED, "M.YML": b"size: 3"}
    path = packed(tmp_path / archive, files) if archive else written(tmp_path / "m", files)
    for given in (path, *([] if archive else [path / "M", path / "M.PDIPARAMS", path / f"M.{suffix.upper()}"])):
        assert_equal((loaded := jaxops.load(given)).params, model.params)
    loaded.save(tmp_path / "saved")
    assert contents(tmp_path / "saved") == {f"M.{suffix}": graph, "M.pdiparams": STORED, "M.YML": b"size: 3"}
    with pytest.raises(FileExistsError, match=r"M\.PDIPARAMS"):
        loaded.save(home := written(tmp_path / "m", files))
    loaded.save(home, doubled := {name: 2 * np.asarray(value) for name, value in loaded.params.items()}, overwrite=True)
    assert contents(home).keys() == files.keys()
    assert_equal(jaxops.load(home).params, doubled)


def test_an_archive_that_shrinks_while_it_is_read_is_rejected(tmp_path, monkeypatch):
    path, find = (
        packed(tmp_path / "m.tar", {"__model__": GRAPH, "padding": bytes(2**18), "__params__": STORED}),
        finding.find_weights,
    )
    monkeypatch.setattr(finding, "find_weights", lambda graph: (find(graph), os.truncate(path, 0))[0])
    with pytest.raises(ValueError, match=r"m\.tar.*truncated"):
        jaxops.load(path)


def test_saving_over_old_names_leaves_no_stale_model(tmp_path):
    model = jaxops.load(written(tmp_path, {"__model__": GRAPH, "__params__": STORED}))
    with pytest.raises(FileExistsError, match="__model__"):
        model.save(tmp_path)
    model.save(tmp_path, overwrite=True)
    assert contents(tmp_path) == {"inference.pdmodel": GRAPH, WEIGHTS: STORED}


def test_an_archive_of_several_models_is_entered_by_path(tmp_path, model):
    files = {f"all/{name}/inference.{s}": d for name in "ab" for s, d in (("pdmodel", GRAPH), ("pdiparams", STORED))}
    with pytest.raises(ValueError, match=r"several models.*m\.tar/all/a, .*m\.tar/all/b"):
        jaxops.load(packed(tmp_path / "m.tar", files))
    assert_equal(jaxops.load(tmp_path / "m.tar/all/b"), model)
    with pytest.raises(ValueError, match="training checkpoint"):
        jaxops.load(packed(tmp_path / "train.tar", {"train/best.pdparams": b""}))


@pytest.mark.parametrize(
    "name",
    [
        "../outside",
        "{}/outside",
        "a/../../outside",
        "..\\outside",
        "a\0",
        pytest.param("link/outside", marks=needs_posix),
    ],
)
def test_a_weights_name_never_leads_outside(tmp_path, separate, name):
    written(tmp_path, {"outside": separate["linear_0.b_0"]})
    graph = Export("__model__", GRAPH).renamed({"linear_0.b_0": name.format(tmp_path)}).data
    folder = written(tmp_path / "m", separate | {"__model__": graph})
    if name.startswith("link"):
        (folder / "link").symlink_to(tmp_path)
    with pytest.raises(ValueError, match="leads outside"):
        jaxops.load(folder)


def test_a_weight_may_lie_in_a_folder_and_a_missing_one_is_named(tmp_path, model, separate):
    written(tmp_path, separate | {"__model__": Export("__model__", GRAPH).renamed({"linear_0.b_0": "head/bias"}).data})
    with pytest.raises(FileNotFoundError, match=r"__params__ or one file for each.*head/bias"):
        jaxops.load(tmp_path)
    written(tmp_path, {"head/bias": separate["linear_0.b_0"]})
    assert_equal(jaxops.load(tmp_path).params["head/bias"], model.params["linear_0.b_0"])


@pytest.mark.parametrize("kind", [tarfile.SYMTYPE, tarfile.LNKTYPE, tarfile.FIFOTYPE])
def test_links_in_an_archive_are_not_followed(tmp_path, kind):
    files = {"inference.pdmodel": GRAPH, WEIGHTS: {"type": kind, "linkname": str(SOURCE / WEIGHTS)}}
    with pytest.raises(FileNotFoundError, match="needs its weights"):
        jaxops.load(packed(tmp_path / "m.tar", files))


def test_bad_archives_name_their_cause(tmp_path, monkeypatch):
    files = {"m/__model__": GRAPH, "m/__params__": STORED}
    whole = packed(tmp_path / "m.tar", files).read_bytes()
    huge = tarfile.TarInfo("m/__params__")
    huge.size = 2**50
    monkeypatch.setattr(archives, "ALLOWANCE", 2**20)
    monkeypatch.setattr(archives, "MAX_MEMBERS", 10)
    for data, pattern in (
        (packed(tmp_path / "m.tar", files | {"../a": b""}).read_bytes(), "leads outside"),
        (packed(tmp_path / "m.tar", {str(n): b"" for n in range(11)}).read_bytes(), "more than 10 members"),
        (whole[:3000], "truncated"),
        (gzip.compress(whole)[:-900], "truncated"),
        (huge.tobuf(tarfile.GNU_FORMAT) + whole, "truncated"),
        (gzip.compress(whole + bytes(2**23)), "unpacks to more than"),
        (b"Not found", "no tar archive"),
        (b"<html>Not found</html>", "web page"),
        (gzip.compress(b"<html>Not found</html>"), "web page"),
        (b"", "empty"),
    ):
        with pytest.raises(ValueError, match=rf"m\.tar.*({pattern})"):
            jaxops.load(written(tmp_path, {"m.tar": data}) / "m.tar")


@pytest.mark.parametrize("name", ["m.tar", "m.tgz"])
def test_seeded_corruption_of_an_archive(tmp_path, name):
    whole = packed(tmp_path / name, {"é/__params__": STORED, "é/__model__": GRAPH}).read_bytes()
    dice, errors = random.Random(name), 0
    for _ in range(int(os.environ.get("JAXOPS_CORRUPTIONS", 30))):
        data = bytearray(whole)
        data[dice.randrange(min(len(data), 1536))] = dice.randrange(256)
        try:
            jaxops.load(written(tmp_path, {name: data}) / name)
        except (ValueError, FileNotFoundError) as error:
            assert name in str(error)
            errors += 1
    assert errors
