"""Each of Paddle's public names exists or is listed in the manual; and the names that give Python's own values."""

import builtins
import dataclasses
import fnmatch
import json
import math
import operator
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops
from tests.helpers import RECORDED, ROOT

PADDLE = json.loads(
    (RECORDED / "paddle_names.json").read_text(encoding="utf-8")
)  # by `python -m tests.tools.oracle.names`
DTYPES = {name: dtype for name, dtype in PADDLE["dtypes"].items() if name not in ("pstring", "raw")}


def exists(name):
    module, _, member = name.rpartition(".")
    return hasattr(getattr(jaxops, module) if module else jaxops, member)


def without_counterpart():
    """The patterns in the first table's second column, and in the second table's first."""
    text = (ROOT / "docs" / "porting.md").read_text(encoding="utf-8").partition("## No counterpart")[2]
    text = text.partition("These whole modules")[0]
    kinds, pytorch_forms = (
        re.findall(r"^\|(.*)\|(.*)\|$", part, re.MULTILINE) for part in text.split("| PyTorch's form |")
    )
    cells = [names for _, names in kinds] + [names for names, _ in pytorch_forms]
    return re.findall(r"`([\w.*]+)`", re.sub(r"\(see .*?\)|outside `nn`", "", " ".join(cells)))


def test_every_name_of_paddles_exists_or_is_listed():
    listed = {name for pattern in without_counterpart() for name in fnmatch.filter(PADDLE["names"], pattern)}
    assert [name for name in PADDLE["names"] if not exists(name) and name not in listed] == []
    assert [name for name in listed if exists(name)] == []


def test_a_star_import_brings_no_builtin_dtype_or_constant():
    names = {}
    exec("from jaxops import *", names)
    del names["__builtins__"]
    assert names.keys() & vars(builtins).keys() == {"slice"}  # which releases have exported
    assert not names.keys() & {*DTYPES, "e", "inf", "nan", "pi", "newaxis"}
    assert names.keys() > {"finfo", "histogramdd"}


@pytest.mark.parametrize("x64", [False, True])
def test_dtype_names_work_wherever_a_dtype_does(x64):
    with jax.enable_x64(x64):
        for name, paddles in DTYPES.items():
            dtype, expected = getattr(jaxops, name), jax.dtypes.canonicalize_dtype(jnp.dtype(paddles))
            assert dtype == paddles
            made = jax.eval_shape(
                lambda x, dtype=dtype: [jaxops.cast(x, dtype), jaxops.zeros([2], dtype), jaxops.to_tensor([1], dtype)],
                np.ones(2, np.float32),
            )
            assert [y.dtype for y in made] == [expected] * 3
    x = jnp.ones(2).astype(jaxops.bfloat16)
    assert x.dtype == jaxops.bfloat16 != jaxops.float16
    assert {jaxops.bfloat16: "found"}[x.dtype] == "found"


def test_constants():
    assert (jaxops.e, jaxops.pi, jaxops.inf) == (2.718281828459045, 3.141592653589793, float("inf"))
    assert math.isnan(jaxops.nan)
    assert jnp.ones(2)[:, jaxops.newaxis].shape == (2, 1)
    assert jaxops.to_tensor(1.0).dtype.name == jaxops.get_default_dtype() == "float32"


@pytest.mark.parametrize("function", ["finfo", "iinfo"])
def test_limits_are_paddles(function):
    for name, expected in PADDLE[function].items():
        for dtype in (name,) if name == "uint16" else (name, getattr(jaxops, name), getattr(jnp, name)):
            found = dataclasses.asdict(getattr(jaxops, function)(dtype))
            assert found == expected
            assert list(map(type, found.values())) == [type(expected[key]) for key in found]


def test_kinds_of_array():
    kinds = {
        "bool": "",
        "uint8": "i",
        "int32": "i",
        "float8_e5m2": "",
        "bfloat16": "f",
        "float32": "f",
        "complex64": "c",
    }
    for dtype, kind in kinds.items():

        def check(x, kind=kind):
            assert jaxops.is_tensor(x) is True
            assert (jaxops.is_integer(x), jaxops.is_floating_point(x), jaxops.is_complex(x)) == tuple(
                kind == letter for letter in "ifc"
            )

        check(x := jax.device_put(np.zeros(2, jnp.dtype(dtype))))
        jax.eval_shape(check, x)
    assert jaxops.is_tensor(jaxops.shape(x))
    assert not any(map(jaxops.is_tensor, (np.ones(2), [1.0], 1.0, None, "x")))


def test_tolist_gives_pythons_numbers():
    assert jaxops.tolist(jnp.array(2)) == 2
    assert jaxops.tolist(np.array([2**40])) == [2**40]
    assert jax.jit(lambda x: jnp.zeros(jaxops.tolist(jaxops.shape(x))))(np.ones((2, 3))).shape == (2, 3)
    with pytest.raises(TypeError, match="tolist: `x` must be known while tracing"):
        jax.jit(jaxops.tolist)(np.ones(2))


def test_broadcast_shapes_takes_any_number():
    assert jaxops.broadcast_shapes() == []
    assert jaxops.broadcast_shapes((2, 0)) == [2, 0]
    assert jaxops.broadcast_shapes([4, 1, 1], (3,), jaxops.shape(np.ones((2, 1)))) == [4, 2, 3]


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("clamp", "Write jaxops.clip."),
        ("softmax", "Write jaxops.nn.softmax."),
        ("nn.matmul", "Write jaxops.matmul."),
        ("nn.Linear", "jaxops.from_layer. Otherwise call jaxops.nn.linear"),
        ("nn.CrossEntropyLoss", "jaxops.nn.cross_entropy"),
        ("nn.functional", "in jaxops.nn itself"),
        ("nn.relu_", "write x = jaxops.nn.relu(x, ...)"),
        ("nn.initializer", "is for parameters"),
        ("optimizer", "use optax"),
        ("hann_window", "jaxops.audio.get_window"),
        ("linalg.cholesy", "Did you mean jaxops.linalg.cholesky?"),
        ("geometric.xyzzy", "module 'jaxops.geometric' has no attribute 'xyzzy'"),
    ],
)
def test_a_missing_name_says_what_to_write(name, advice):
    with pytest.raises(AttributeError, match=re.escape(advice)):
        operator.attrgetter(name)(jaxops)
