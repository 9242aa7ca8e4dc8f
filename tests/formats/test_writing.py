"""A save that cannot succeed leaves the old file, and its error names the target."""

import enum
import errno
import os
import pickle
import tempfile

import numpy as np
import pytest

import jaxops
from jaxops._formats.checkpoint import pickles
from tests.formats.test_files import GRAPHS, WEIGHTS, contents, copied, needs_posix
from tests.helpers import MODELS

OLD, NEW = {"a": np.zeros(2)}, {"a": np.ones(2)}
every_suffix = pytest.mark.parametrize("name", ["a.pdparams", "a.safetensors"])


def nested(depth, value):
    return nested(depth - 1, {"a": value}) if depth else value


def failing(code):
    def fail(*_, **__):
        raise OSError(code, os.strerror(code), "a temporary file")

    return fail


@pytest.mark.parametrize(
    ("name", "make", "pattern"),
    [
        ("a.pdparams", lambda: {"losses": [0.5] * 4_100_000}, r"at most 4,000,000 items for .*a\.pdparams"),
        ("a.pdparams", lambda: {"losses": [[0.5] * 2100] * 2000}, "at most 4,000,000 items"),
        ("a.pdparams", lambda: {"seed": 2**2039}, r"'seed'.*at most 2039 bits"),
        ("a.pdparams", lambda: nested(33, 1), "nested at most 32 deep"),
        ("a.pdparams", lambda: nested(31, {"a": np.ones(1), "StructuredToParameterName@@": {"a": "w"}}), "32 deep"),
        ("a.pdparams", lambda: {"StructuredToParameterName@@": 1}, "a dict of variables' names"),
        ("a.pdparams", lambda: {"UnpackBigParamInfor@@": 1}, "keeps for itself"),
        ("a.pdparams", lambda: {"a": np.ma.masked_array([1, 2], [0, 1])}, "have no mask"),
        ("a.safetensors", lambda: {"\ud800": np.ones(1)}, r"a\.safetensors is not written.*surrogate"),
    ],
)
def test_what_could_not_be_read_replaces_nothing(tmp_path, name, make, pattern):
    jaxops.save_checkpoint(OLD, tmp_path / name)
    before = contents(tmp_path)
    with pytest.raises((ValueError, TypeError), match=f"save_checkpoint: .*{pattern}"):
        jaxops.save_checkpoint(make(), tmp_path / name)
    assert contents(tmp_path) == before


def test_the_writer_and_the_reader_have_one_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(pickles, "MAX_OPCODES", 300)
    arrays, path = {"a": np.ones((2, 3)), "b": np.ones((1, 1, 1, 1, 300)), "c": np.array(1), "list": []}, tmp_path / "a"
    with pytest.raises(ValueError, match=r"is not written, as load_checkpoint could not read it: .* 300 opcodes"):
        for _ in range(300):
            jaxops.save_checkpoint(arrays, path)
            arrays["list"].append(None)
    assert len(jaxops.load_checkpoint(path)["list"]) == len(arrays["list"]) - 1
    path.write_bytes(b"".join(map(bytes, pickles.dumped(arrays))))
    with pytest.raises(ValueError, match="more than 300 opcodes"):
        jaxops.load_checkpoint(path)


def test_odd_values_come_back_as_they_were(tmp_path):
    class Split(str, enum.Enum):  # noqa: UP042
        TRAIN = "train"

    value = {"weights": {"count": np.uint16(7), "w": np.ones(())}, Split.TRAIN: Split.TRAIN, "seed": -(2**2039) + 1}
    jaxops.save_checkpoint(value, tmp_path / "a")
    assert jaxops.load_checkpoint(tmp_path / "a") == pickle.loads((tmp_path / "a").read_bytes()) == value


@every_suffix
def test_a_write_protected_checkpoint_stays(tmp_path, name):
    jaxops.save_checkpoint(OLD, path := tmp_path / name)
    before = contents(tmp_path)
    path.chmod(0o444)
    with pytest.raises(PermissionError, match="write-protected") as raised:
        jaxops.save_checkpoint(NEW, path)
    assert raised.value.filename == str(path) and contents(tmp_path) == before


@needs_posix
def test_a_link_does_not_get_around_write_protection(tmp_path):
    jaxops.save_checkpoint(OLD, tmp_path / "best")
    (tmp_path / "best").chmod(0o444)
    (tmp_path / "latest").symlink_to(tmp_path / "best")
    with pytest.raises(PermissionError, match=r"write-protected.*latest"):
        jaxops.save_checkpoint(NEW, tmp_path / "latest")
    assert not jaxops.load_checkpoint(tmp_path / "best")["a"].any()


@pytest.mark.parametrize("protected", [WEIGHTS, GRAPHS["pir"]])  # the one would be replaced, and the other removed
def test_a_write_protected_model_stays(tmp_path, protected):
    before = contents(folder := copied(tmp_path, "transformer/pir"))
    (folder / protected).chmod(0o444)
    with pytest.raises(PermissionError, match="write-protected") as raised:
        jaxops.load(MODELS / "convnet/legacy").save(folder, overwrite=True)
    assert raised.value.filename == str(folder / protected) and contents(folder) == before


@pytest.mark.parametrize(
    ("module", "call", "code"),
    [(os, "fsync", errno.ENOSPC), (os, "replace", errno.EIO), (tempfile, "mkdtemp", errno.EROFS)],
)
def test_the_systems_errors_name_the_target(tmp_path, monkeypatch, module, call, code):
    """The calls are made to fail, since root may write into any folder."""
    folder, model = copied(tmp_path, "transformer/pir"), jaxops.load(MODELS / "convnet/pir")
    jaxops.save_checkpoint(OLD, folder / "a.pdparams")
    before = contents(folder)
    monkeypatch.setattr(module, call, failing(code))
    for path in (folder / "a.pdparams", folder / "a.safetensors"):
        with pytest.raises(OSError) as raised:
            jaxops.save_checkpoint(NEW, path)
        assert (raised.value.errno, raised.value.filename) == (code, str(path))
    with pytest.raises(OSError) as raised:
        model.save(folder, overwrite=True)
    assert raised.value.errno == code and raised.value.filename in map(str, (folder, *folder.glob("inference.*")))
    assert contents(folder) == before


def test_a_file_in_place_of_the_folder_is_called_that(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(NotADirectoryError, match=r"a\.pdparams"):
        jaxops.save_checkpoint(NEW, tmp_path / "file/a.pdparams")


def test_a_model_is_not_saved_with_an_integer_that_load_would_reject(tmp_path):
    before = contents(folder := copied(tmp_path, "assorted/pir"))
    model = jaxops.load(folder)
    wide = {name: np.full(x.shape, 2**40) for name, x in model.state.items() if x.dtype.kind == "i"}
    with pytest.raises(ValueError, match=f"save: .*fit in int32, got {2**40}"):
        model.save(folder, state=model.state | wide, overwrite=True)
    assert contents(folder) == before
