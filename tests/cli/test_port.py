"""`jaxops port`: what it reads, writes and prints, and its exit status."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from jaxops._cli.main import main
from tests.helpers import ROOT

CLEAN = "import paddle\n\ny = paddle.ones([2]).unsqueeze(0)\n"
PORTED = "import jaxops\n\ny = jaxops.unsqueeze(jaxops.ones([2]), 0)\n"
NOTED = "import paddle\nimport paddle.nn as nn\nx = paddle.rand([2])\ny = x[x > 0]\n"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = {"clean.py": CLEAN, "inner/noted.py": NOTED, "inner/plain.py": "x = 1\n", ".git/hook.py": CLEAN}
    for name, text in (files | {"venv/pyvenv.cfg": "", "venv/other.py": CLEAN, "notes.txt": ""}).items():
        Path("src", name).parent.mkdir(parents=True, exist_ok=True)
        Path("src", name).write_bytes(text.encode())


def printed(capsys):
    """Stdout and stderr, with paths and line ends as on POSIX."""
    return [text.replace(os.sep, "/").replace("\r\n", "\n") for text in capsys.readouterr()]


def test_a_file_is_written_and_never_run(capsys):
    Path("boom.py").write_bytes(b"open('ran', 'w')\n" + CLEAN.encode())
    assert main(["port", "boom.py", "-o", "out.py"]) == 0
    assert Path("out.py").read_text(encoding="utf-8") == "open('ran', 'w')\n" + PORTED
    assert not Path("ran").exists()
    assert printed(capsys)[0] == "1 file: 1 changed, 0 with notes\n"


def test_without_an_output_it_prints_a_diff_and_the_inputs_lines(capsys):
    assert main(["port", "src/inner/noted.py"]) == 0
    out, err = printed(capsys)
    assert out.startswith("--- src/inner/noted.py\n+++ src/inner/noted.py\n@@") and "\n+import jaxops\n" in out
    assert "src/inner/noted.py:3: `rand` draws" in err and "src/inner/noted.py:4: a boolean mask" in err
    assert Path("src/inner/noted.py").read_text(encoding="utf-8") == NOTED


def test_a_folder_gets_a_summary(capsys):
    assert main(["port", "src", "-o", "new/out"]) == 0
    written = {path.relative_to("new/out").as_posix() for path in Path("new").rglob("*.*")}
    assert written == {"clean.py", "inner/noted.py", "inner/plain.py"}
    lines = printed(capsys)[0].splitlines()
    assert [line.partition(": ")[0] for line in lines] == [
        *("Left to do:", "new/out/inner/noted.py:2", ""),
        *("Runs, but not under jit:", "new/out/inner/noted.py:3", ""),
        "3 files",
    ]
    assert lines[-1] == "3 files: 2 changed, 1 with notes"


def test_strict_fails_on_notes_and_on_those_of_an_earlier_run():
    assert main(["port", "src/clean.py", "-o", "a.py", "--strict"]) == 0
    assert main(["port", "src/inner/noted.py", "-o", "b.py", "--strict"]) == 1
    assert main(["port", "b.py", "-o", "c.py", "--strict"]) == 1
    assert Path("c.py").read_bytes() == Path("b.py").read_bytes()


def test_an_output_is_overwritten_only_by_force(capsys):
    Path("out").mkdir()
    Path("out/clean.py").write_bytes(b"mine")
    assert main(["port", "src", "-o", "out"]) == 2
    assert "out/clean.py exists; pass --force" in printed(capsys)[1]
    assert [path.read_text(encoding="utf-8") for path in Path("out").iterdir()] == ["mine"]
    assert main(["port", "src/clean.py", "-o", "out", "--force"]) == 0
    assert Path("out/clean.py").read_text(encoding="utf-8") == PORTED


@pytest.mark.parametrize(
    ("source", "output", "message"),
    [
        ("src/clean.py", "src/inner/../clean.py", "would replace an input"),
        ("src/clean.py", "src", "would replace an input"),
        ("src/clean.py", "link.py", "would replace an input"),
        ("src", "src", "must lie outside the input folder"),
        ("src", "src/out", "must lie outside the input folder"),
        ("src/inner", "src/notes.txt", "must be a folder"),
        ("missing.py", "out.py", "missing.py"),
        ("empty", "out", "holds no .py file"),
    ],
)
def test_an_input_is_never_overwritten_and_bad_paths_are_named(source, output, message, capsys):
    link = Path.hardlink_to if os.name == "nt" else Path.symlink_to  # on Windows, a symbolic one needs a privilege
    link(Path("link.py"), "src/clean.py")
    Path("empty").mkdir()
    assert main(["port", source, "-o", output, "--force"]) == 2
    assert message in printed(capsys)[1]
    assert Path("src/clean.py").read_text(encoding="utf-8") == CLEAN


def test_a_syntax_error_stops_only_its_own_file(capsys):
    Path("src/broken.py").write_bytes(b"x = 1\ny = = 2\n")
    assert main(["port", "src", "-o", "out"]) == 2
    out, err = printed(capsys)
    assert "src/broken.py:2: invalid syntax" in err and out.endswith("; 1 more failed\n")
    assert Path("out/clean.py").exists() and not Path("out/broken.py").exists()


@pytest.mark.thorough
def test_without_libcst_it_names_the_extra():
    code = "import sys; sys.modules['libcst'] = None; from jaxops._cli.main import main; sys.exit(main(['port', 'x']))"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, encoding="utf-8", cwd=ROOT)
    assert done.returncode == 2 and "the extra `port`" in done.stderr
