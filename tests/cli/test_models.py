"""The command line."""

import io
import os
import subprocess
import sys
import tarfile

import numpy as np
import pytest

import jaxops
from jaxops._cli import comparing
from jaxops._cli.main import main
from jaxops._layers import differences
from jaxops._version import __version__
from tests.formats.test_files import Explosive, contents, copied, needs_posix, with_unknown_ops
from tests.helpers import MODELS, RECORDED, assert_close, assert_equal, grouped, recorded
from tests.programs import comparing as programs

SMALL = RECORDED / "checkpoints/pir"


def call(*arguments):
    return main(list(map(str, arguments)))


@pytest.fixture
def x(tmp_path):
    np.save(tmp_path / "x.npy", np.float32([[1, 0, 2], [-1, 3, 0]]))
    return tmp_path / "x.npy"


def test_version():
    printed = subprocess.run(
        [sys.executable, "-m", "jaxops", "--version"], capture_output=True, encoding="utf-8"
    ).stdout
    assert printed == f"jaxops {__version__}\n"


def test_inspect(tmp_path, capsys):
    assert call("inspect", MODELS / "convnet/pir", "--tensors") == 0
    printed = " ".join(capsys.readouterr().out.split())
    expected = "image: float32[?, 3, ?, ?]", "576 values", "2 batch_norm", "%57: float32[?, 4] matmul_v2 /Linear/"
    assert all(text in printed for text in expected) and "predictor" not in printed
    assert call("inspect", with_unknown_ops(tmp_path, "legacy"), "--tensors") == 1
    printed = capsys.readouterr().out
    assert "1  enigma  UNSUPPORTED" in printed and "mean_0.tmp_0: float32[]" in printed
    assert call("inspect", "nowhere") == 2
    assert "no Paddle model at nowhere" in capsys.readouterr().err


def test_commands_take_upper_case_and_name_a_web_page(tmp_path, x, capsys):
    with tarfile.open(archive := tmp_path / "M.TAR.GZ", "w:gz") as tar:
        for path in SMALL.glob("inference.*"):
            tar.add(path, path.name.upper())
    assert call("inspect", archive) == call("run", archive, x, "-o", tmp_path / "out.npz") == 0
    archive.write_text("<!DOCTYPE html>", encoding="utf-8")
    assert call("inspect", archive) == 2
    assert "M.TAR.GZ: it is a web page" in capsys.readouterr().err


def test_a_model_that_apply_cannot_run_is_pointed_out_and_run(tmp_path, capsys):
    folder = MODELS / "unsupported/pir"
    assert call("inspect", folder) == 0
    printed = capsys.readouterr().out
    assert "model.predictor()" in printed and "node 19 (nonzero)" in printed
    np.save(tmp_path / "x.npy", x := np.float32([[1, -1, 2, 0], [0, 0, -1, 2]]))
    assert call("run", folder, tmp_path / "x.npy", "-o", tmp_path / "out.npz") == 0
    with np.load(tmp_path / "out.npz") as saved:
        assert_equal(saved["y0"], np.argwhere(x + 1))  # it adds 1 where the mean is positive


@pytest.mark.parametrize(
    ("name", "rejected"), [("branches of different shapes", True), ("a decoder that stops", False)]
)
def test_inspect_traces_control_flow(tmp_path, capsys, name, rejected):
    programs.loaded(recorded("programs_pir"), name, tmp_path / "source").save(tmp_path / "model")
    assert call("inspect", tmp_path / "model") == 0
    assert ("(if): its branches give" in (printed := capsys.readouterr().out)) == ("predictor" in printed) == rejected


def test_run_with_several_inputs(tmp_path, capsys):
    whole, answers = jaxops.load(MODELS / "assorted/pir"), grouped(MODELS / "assorted/pir/answers.npz")["1"]
    whole.cut(whole.outputs[16].name, whole.outputs[4].name).save(tmp_path / "model")
    inputs, out = [tmp_path / "x0.npy", tmp_path / "x1.npy"], tmp_path / "out.npz"
    for path in inputs:
        np.save(path, answers[path.stem])
    assert call("run", tmp_path / "model", *inputs, "-o", out) == 0
    np.save(inputs[0], np.array([Explosive()]))
    assert call("run", tmp_path / "model", *inputs, "-o", out) == 2
    assert "x0.npy" in capsys.readouterr().err
    with np.load(out) as saved:
        assert_close([saved["y0"], saved["y1"]], [answers["y16"], answers["y4"]])


def test_run_rejects_an_output_that_would_destroy_its_data(tmp_path, x, capsys):
    folder = copied(tmp_path, SMALL)
    (folder / "inference.yml").write_text("size: 3", encoding="utf-8")
    if os.name == "posix":
        (tmp_path / "soft link").symlink_to(folder / "inference.pdiparams")
        os.link(folder / "inference.json", tmp_path / "hard link")
    with tarfile.open(archive := tmp_path / "model.tar", "w") as tar:
        tar.add(folder, "model")
    before = contents(folder), x.read_bytes(), archive.read_bytes()
    outputs = [*folder.glob("inference.*"), *tmp_path.glob("* link"), x]
    for model, output in [(archive, archive), *((folder, output) for output in outputs)]:
        assert call("run", model, x, "-o", output) == 2
        assert "would replace" in capsys.readouterr().err
    assert (contents(folder), x.read_bytes(), archive.read_bytes()) == before


@needs_posix
def test_run_writes_through_a_link_and_into_a_pipe(tmp_path, x):
    link, target, pipe = tmp_path / "link", tmp_path / "target", tmp_path / "pipe"
    target.touch(0o600)
    link.symlink_to(target)
    os.mkfifo(pipe)
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        assert call("run", SMALL, x, "-o", link) == call("run", SMALL, x, "-o", pipe) == 0
        piped = reader.read()
    assert link.is_symlink() and pipe.is_fifo() and target.stat().st_mode & 0o777 == 0o600
    for data in (piped, target.read_bytes()):
        assert_close(np.load(io.BytesIO(data))["y0"].sum(1), np.ones(4))


def test_compare_names_the_first_tensor_that_departs(x, monkeypatch, capsys):
    """Paddle is played by the same model, and then by one with another bias in its head."""
    shift = {"by": 0}

    def other(folder, feeds):
        model = jaxops.load(folder)
        params = {
            name: value + shift["by"] * np.arange(5) for name, value in model.params.items() if value.shape == (5,)
        }
        outputs = model.replace(params).predictor()(feeds["x"])
        return [np.asarray(y) for y in (outputs if isinstance(outputs, tuple) else [outputs])]

    monkeypatch.setitem(sys.modules, "paddle", None)
    assert call("compare", SMALL, x) == 2
    assert "pip install paddlepaddle" in capsys.readouterr().err
    monkeypatch.setitem(sys.modules, "paddle", sys)
    monkeypatch.setattr(comparing, "run_paddle", other)
    assert call("compare", SMALL, x) == 0
    shift["by"] = 1
    assert call("compare", SMALL, x) == 1
    first = next(t for t in jaxops.load(SMALL).tensors if t.op == "elementwise_add" and t.shape == (-1, 5))
    assert f"first at {first} elementwise_add" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("ours", "theirs", "expected"),
    [
        ([1.0, 5.0, np.nan, np.inf], [1.0, 4.0, np.nan, np.inf], 0.25),
        ([np.nan], [1.0], np.inf),
        ([1.0], [-np.inf], np.inf),
        ([10**6], [10**6 + 1], np.inf),
        ([[1.0, 1.0]], [1.0, 1.0], np.inf),
        ([], [], 0),
    ],
)
def test_the_error_that_compare_prints(ours, theirs, expected):
    assert differences.error(ours, np.array(theirs)) == expected
