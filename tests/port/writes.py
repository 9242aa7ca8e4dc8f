"""The cases of writes.txt, each the body of a function that has a new tensor `t`. Paddle's environment reads it."""

import re
import textwrap
from pathlib import Path

_HEADER = """\
import functools
import types

import paddle
import paddle.nn.functional as F
from paddle import nn


def function():
    t = paddle.to_tensor([[1.0, 2.0], [3.0, 4.0]])
"""
_PARTS = re.split(r"(?m)^== (.*)\n", Path(__file__).with_suffix(".txt").read_text(encoding="utf-8"))
SOURCES = {title: _HEADER + textwrap.indent(body, "    ") for title, body in zip(_PARTS[1::2], _PARTS[2::2])}


def result_of(source):
    names = {}
    exec(source, names)
    return names["function"]()
