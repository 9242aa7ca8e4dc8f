"""A notebook's code cells are ported, and all else in it stays. No other file passes as ported."""

import json
from pathlib import Path

import pytest

from jaxops._cli.main import main


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def notebook(*texts, language="python"):
    """As Jupyter writes it, with a cell of text first."""
    outputs = [{"name": "stdout", "output_type": "stream", "text": ["paddle 飞桨\n"]}]
    cells = [{"cell_type": "code", "metadata": {}, "outputs": outputs, "source": x.splitlines(True)} for x in texts]
    title = {"cell_type": "markdown", "metadata": {}, "source": ["import paddle"]}
    content = {"cells": [title, *cells], "metadata": {"kernelspec": {"language": language}}, "nbformat": 4}
    return (json.dumps(content, indent=1, ensure_ascii=False) + "\n").encode()


CELLS = {
    "!echo paddle's\n%matplotlib inline\nimport paddle": "!echo paddle's\n%matplotlib inline\nimport jaxops",
    "": "",
    "a = b = paddle.ones([2])\n# the end\n": "a = b = jaxops.ones([2])\n# the end\n",
    "%%bash\necho paddle.exp": "%%bash\necho paddle.exp",
    'text = """\n%time paddle\n"""\nlen?': 'text = """\n%time paddle\n"""\nlen?',
    "%%time\nwith paddle.no_grad():\n    !ls\n    n = 1": "%%time\n!ls\nn = 1",
    "a.var()\na[0] = 5": "jaxops.var(a)\na = jaxops.at(a)[0].set(5)  # jaxops: `b` no longer sees this change: "
    "if it should, hand it the new array",
}


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"], ids=["LF", "CRLF"])
def test_code_cells_are_ported_as_one_file(line_end, capsys):
    Path("in.ipynb").write_bytes(notebook(*CELLS).replace(b"\n", line_end))
    assert main(["port", "in.ipynb", "-o", "out.ipynb", "--strict"]) == 1
    assert Path("out.ipynb").read_bytes() == notebook(*CELLS.values()).replace(b"\n", line_end)
    assert "out.ipynb:cell 8:2: `b` no longer sees" in capsys.readouterr().out
    assert main(["port", "out.ipynb", "-o", "again.ipynb", "--strict"]) == 1
    assert Path("again.ipynb").read_bytes() == Path("out.ipynb").read_bytes()


def test_a_folders_notebooks_are_ported_and_an_import_goes_below_a_magic():
    Path("src").mkdir()
    Path("src/in.ipynb").write_bytes(notebook("%%time\ny = x.unsqueeze(0)"))
    assert main(["port", "src", "-o", "out"]) == 0
    assert Path("out/in.ipynb").read_bytes() == notebook("%%time\nimport jaxops\ny = jaxops.unsqueeze(x, 0)")


@pytest.mark.parametrize(
    ("name", "data", "output", "message"),
    [
        ("in.ipynb", notebook("import paddle", "%time paddle.ones([1])"), "out", "cell 3:1: what `%time` runs is not"),
        ("in.ipynb", notebook("%%writefile a.py\nimport paddle"), "out", "cell 2:1: what `%%writefile` runs is not"),
        ("in.ipynb", notebook("x = 1\ny = = 2"), "out", "in.ipynb:cell 2:2: invalid syntax"),
        ("in.ipynb", notebook("x = 1", language="julia"), "out", "the notebook's language is julia"),
        ("in.ipynb", b"import paddle", "out", "a notebook must be JSON"),
        ("in.ipynb", b'{"worksheets": []}', "out", "not a notebook of format 4"),
        ("in.ipynb", b'{"cells": [{"cell_type": "code", "source": [1]}]}', "out", "not a notebook of format 4"),
        ("in.ipynb", notebook("import paddle"), "out.py", "is a notebook, so it cannot be written as out.py"),
        ("in.py", notebook("import paddle"), "out.py", "is a notebook"),
        ("in.py", b"import paddle", "out.ipynb", "is no notebook"),
        ("in.json", b'{"code": "import paddle"}', "out", "neither a .py file nor a notebook"),
        ("in.yml", b"loss: paddle.nn.L1Loss", "out", "neither a .py file nor a notebook"),
        ("in.md", b"# import paddle", "out", "neither a .py file nor a notebook"),
    ],
    ids=range(13),
)
def test_what_is_not_ported_is_rejected(name, data, output, message, capsys):
    Path(name).write_bytes(data)
    assert main(["port", name, "-o", output]) == 2
    assert message in capsys.readouterr().err
    assert not Path(output).exists()


def test_a_script_needs_no_suffix():
    Path("script").write_bytes(b"import paddle\npaddle.exp\n")
    assert main(["port", "script", "-o", "out"]) == 0
    assert Path("out").read_bytes() == b"import jaxops\njaxops.exp\n"
