"""A write gets a note unless it is shown that nothing else sees it. The answers are Paddle 2.6.2's and 3.3.1's."""

import numpy as np
import pytest

from jaxops._port.source import port
from tests.helpers import assert_close, recorded
from tests.port.writes import SOURCES, result_of

RECORDINGS = recorded("writes_paddle2"), recorded("writes_paddle3")


def noted_lines(source):
    result = port(source.encode(), "file.py", lines_of_input=True)
    return [source.splitlines()[line - 1].strip() for line, text in result.notes if "no longer sees" in text]


@pytest.mark.parametrize("title", [title for title in SOURCES if title.startswith("shared")])
def test_a_write_that_changes_the_answer_has_a_note(title):
    assert noted_lines(SOURCES[title])
    result = result_of(port(SOURCES[title].encode(), "file.py").data)
    assert not np.array_equal(result, RECORDINGS[1][title]["y"]), "the case needs no note"


@pytest.mark.parametrize("title", [title for title in SOURCES if title.startswith("unshared")])
def test_a_write_that_nothing_else_sees_has_none(title):
    ported = port(SOURCES[title].encode(), "file.py")
    assert ported.notes == []
    for recording in RECORDINGS:
        assert_close(result_of(ported.data), recording[title]["y"])


@pytest.mark.parametrize(
    "code",
    [
        "a = b = paddle.ones([2])\na[0] = 5",
        "a = paddle.ones([2, 2])\nrow = a[0]\na[0] = 5",
        "a = paddle.ones([2])\ndef write():\n    a[0] = 5",
        "from tables import table\ndef write():\n    a = table()\n    a[0] = 5",
        "def write(keep):\n    a = paddle.ones([2])\n    keep(a)\n    a[0] = 5",
    ],
)
def test_a_write_that_another_file_may_see_has_a_note(code):
    assert noted_lines(f"import paddle\n{code}\n") == ["a[0] = 5"]


def test_stop_gradient_is_shared_by_names_and_not_by_views():
    source = "import paddle\ndef f(x):\n    a = paddle.exp(x)\n    b = {}\n    a.stop_gradient = True\n    return b\n"
    assert noted_lines(source.format("[a]")) == ["a.stop_gradient = True"]
    assert noted_lines(source.format("a[0]")) == []


def test_a_name_with_very_many_origins_counts_as_shared():
    choices = "    if x: b = paddle.ones([2])\n" * 100
    source = f"import paddle\ndef f(x):\n    a = b = paddle.ones([2])\n{choices}    a[0] = 5\n    return b\n"
    assert noted_lines(source) == ["a[0] = 5"]
