"""Each rule, before and after. In the table, a case is a function's body, and `--` parts its three sections."""

import re
import textwrap

import pytest

from jaxops._port.rules import RULES, arguments
from jaxops._port.source import port
from tests.helpers import ROOT
from tests.tools.check_port import faults

HEADER = """\
import copy
import math
import typing

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import nn


def function(x, other, sep):
"""
_PARTS = re.split(r"(?m)^== (.*)\n", (ROOT / "tests/port/befores_and_afters.txt").read_text(encoding="utf-8"))
CASES = {title: text.split("--\n") for title, text in zip(_PARTS[1::2], _PARTS[2::2])}


def outcome(before):
    """The ported body, and what does not run under `jit`, by its line there."""
    source = (HEADER + textwrap.indent(before, "    ")).encode()
    result = port(source, "case.py")
    assert list(faults(source, result.data, "case.py")) == []
    header, _, body = result.data.decode().partition(HEADER.splitlines(True)[-1])
    eager = "".join(f"{line - header.count(chr(10)) - 1}: {text}\n" for line, text in result.not_jittable)
    return [textwrap.dedent(body), eager] if eager else [textwrap.dedent(body)]


@pytest.mark.parametrize("title", CASES)
def test_before_and_after(title):
    before, *after = CASES[title]
    assert outcome(before) == after


def test_each_rule_has_a_case():
    """A case is named after its rule's file, or for the arguments after the rule itself."""
    files = {rule.__module__.rpartition(".")[2] for group in RULES.values() for rule in group}
    of_arguments = {rule.__name__ for rule in arguments.SIGNATURE + arguments.NOTES}
    assert files | of_arguments == {title.partition(",")[0] for title in CASES}
