"""A file keeps its form: encoding, line ends, indentation and comments. Imports come in all their implementations."""

import codecs
import random

import pytest

from jaxops._port import source
from jaxops._port.source import port
from jaxops.errors import PortError
from tests.port.test_rules import CASES, HEADER
from tests.tools.check_port import faults

BEFORE = """\
import paddle


class Loss(paddle.nn.Layer):  # 损失
    def forward(self, x):
        odd   =  ( 1,2 )   # 不变
        with paddle.no_grad():
            # 权重
            weight = x.exp()
        return paddle.sum(
            x * weight,  # 乘积
            name="总和",  # 名字
        ) + paddle.rand([1])
"""
AFTER = """\
import jaxops


class Loss:  # 损失
    def forward(self, x):
        odd   =  ( 1,2 )   # 不变
        # 权重
        weight = jaxops.detach(jaxops.exp(x))
        # 名字
        return jaxops.sum(
            x * weight,  # 乘积
        ) + jaxops.rand([1])  # jaxops: `rand` draws random numbers: give it a jax.random.key as `key=`

    def __call__(self, *args, **kwargs):
        return self.forward(*args, **kwargs)
"""
FORMS = {
    "plain": str.encode,
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "a byte-order mark": lambda text: codecs.BOM_UTF8 + text.encode(),
    "GBK": lambda text: ("# -*- coding: gbk -*-\n" + text).encode("gbk"),
    "tabs": lambda text: text.replace("    ", "\t").encode(),
    "two spaces": lambda text: text.replace("    ", "  ").encode(),
    "no last line end": lambda text: text.rstrip().encode(),
    "all at once": lambda text: codecs.BOM_UTF8 + text.replace("    ", "\t").replace("\n", "\r\n").encode(),
}


def ported(text):
    result = port(text.encode(), "file.py").data
    assert list(faults(text.encode(), result, "file.py")) == []
    return result.decode()


@pytest.mark.parametrize("form", FORMS)
def test_a_file_comes_out_in_the_same_form(form):
    before, after = FORMS[form](BEFORE), FORMS[form](AFTER)
    assert port(before, "file.py").data == after
    assert port(after, "file.py").data == after


def test_each_line_keeps_its_own_end():
    assert ported("import paddle\nx = paddle.ones([1])\r\ny = 2\n") == "import jaxops\nx = jaxops.ones([1])\r\ny = 2\n"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("import paddle as pd\npd.exp", "import jaxops\njaxops.exp"),
        ("import os, paddle\npaddle.exp", "import os\nimport jaxops\njaxops.exp"),
        ("import paddle.nn.functional\npaddle.nn.functional.relu", "import jaxops\njaxops.nn.relu"),
        ("from paddle.nn import functional as G\nG.relu", "from jaxops import nn as G\nG.relu"),
        ("from paddle import exp, log as ln, nn\nexp, ln", "from jaxops import exp, log as ln\nexp, ln"),
        ("from paddle import clamp\nclamp", "import jaxops\njaxops.clip"),
        ("from paddle.vision import ops\nops.nms", "from jaxops import vision as ops\nops.nms"),
        ("import paddle\njaxops = paddle.exp", "import jaxops as jaxops_\njaxops = jaxops_.exp"),
        ("import paddle\ndef f(paddle): return paddle.exp", "import jaxops\ndef f(paddle): return paddle.exp"),
        ("import paddle\ndef f(x): return(x.unsqueeze(0)).abs()", None),
        ("from paddle import *", "from paddle import *  # jaxops: names from `*` are not followed"),
    ],
)
def test_imports_in_all_their_implementations(before, after):
    assert ported(before).startswith(after or "import jaxops\ndef f(x): return(jaxops.abs(jaxops.unsqueeze(x, 0)))")


@pytest.mark.parametrize(
    "text",
    [
        "",
        "import numpy as np\ndef f(x):\n    x[0] = x.var()\n",
        "import torch\ndef f(x):\n    return x.unsqueeze(0)\n",
        "import jax\ndef f(x):\n    return x.var(keepdims=True).clip(0)\n",
        "text = 'import paddle; paddle.exp(x)'  # paddle.exp\n",
    ],
)
def test_a_file_without_paddle_stays(text):
    assert ported(text) == text


def test_a_name_that_only_a_loop_binds_is_no_trouble():
    loop = "for a in nn.Linear(1, 1):\n   if a: b = 1\n   else: continue\n   b()"
    assert "from_layer" in ported(f"from paddle import nn\nclass A(nn.Layer):\n def f(s):\n  {loop}\n")


@pytest.mark.parametrize("seed", range(3))
def test_rules_compose_to_code_that_compiles_and_stays(seed):
    bodies = random.Random(seed).sample([case[0] for case in CASES.values() if "return" not in case[0]], 8)
    assert "jaxops" in ported(HEADER + "".join(f"    {line}\n" for body in bodies for line in body.splitlines()))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"import paddle\n\nx = (1,\ny = 2\n", "bad.py:3: '\\(' was never closed"),
        (b"x = 1\nprint 'old'\n", "bad.py:2: Missing parentheses"),
        (b"x = 1\n# \xff\n", "bad.py:2: .*(utf|UTF)-8"),
        (b"# coding: nonsense\n", "bad.py:1: .*nonsense"),
        (b"x = 1\0", "bad.py:1: .*null bytes"),
        (b"x = 1" + b" + 1" * 600, "bad.py: code may be nested 500 deep"),
        (b"x = 1" + b" + 1" * 100_000, "bad.py: code may be nested 500 deep"),
        (b"y = x" + b".unsqueeze(0)" * 220, "bad.py: the result would not be Python.*nested parentheses"),
        (b"#" * (source.MOST_BYTES + 1), "bad.py: a file may have 16777216 bytes"),
    ],
    ids=range(9),
)
def test_a_bad_file_is_named_with_its_line(data, message):
    with pytest.raises(PortError, match=message):
        port(data, "bad.py")


@pytest.mark.thorough
@pytest.mark.parametrize(
    "code",
    [
        "y = " + " + ".join(["paddle.exp(x)"] * 490),
        "y = paddle.exp(x)" + ".abs()" * 90,
        "if x == 0: pass\n" + "elif x == 1: y = paddle.exp(x)\n" * 490,
    ],
    ids=["sum", "chain", "elif"],
)
def test_code_just_inside_the_limit_is_ported(code):
    assert "paddle" not in port(f"import paddle\n{code}\n".encode(), "deep.py").data.decode()
