"""A fault of ours is raised. It never picks a slower way that hides it."""

import functools

import numpy as np
import pytest

import jaxops
from jaxops._base.checks import value_error
from jaxops._base.traits import OnHost, OutputShape
from jaxops._graph import graph_pass as passes
from jaxops._registry.records import RECORDS
from jaxops._runtime import control
from tests.helpers import MODELS, recorded
from tests.programs import comparing

X = np.ones((4, 3), np.float32)
every_error = pytest.mark.parametrize("error", [ValueError, TypeError])
both_ways = pytest.mark.parametrize("way", [lambda model: model, jaxops.Model.predictor], ids=["apply", "predictor"])


def raising(error):
    def function(*_, **__):
        raise error

    return function


@pytest.fixture
def redeclare(monkeypatch):
    monkeypatch.setattr(passes, "VERIFY", False)  # the verifier would meet the fault first

    def change(op, **parts):
        monkeypatch.setitem(RECORDS, op, RECORDS[op]._replace(declaration=RECORDS[op].declaration._replace(**parts)))

    return change


@pytest.fixture
def program(tmp_path):
    return functools.partial(comparing.loaded, recorded("programs_pir"), folder=tmp_path)


@every_error
@both_ways
def test_in_an_op_that_a_pass_inserts(redeclare, way, error):
    redeclare("_channels_first", function=raising(error("planted")))
    with pytest.raises(error, match="planted"):
        way(jaxops.load(MODELS / "convnet/pir"))(np.ones((1, 3, 8, 8), np.float32))


@both_ways
def test_a_error_by_the_optimised_graph_alone(redeclare, way):
    redeclare("_channels_first", function=raising(value_error("planted", "x", "differ", "it")))
    with pytest.raises(RuntimeError, match=r"a fault in jaxops.*planted"):
        way(jaxops.load(MODELS / "convnet/pir"))(np.ones((1, 3, 8, 8), np.float32))


@every_error
@both_ways
@pytest.mark.parametrize("name", ["nested loops", "early returns"])
def test_in_compiling_a_loop_or_a_branch(program, monkeypatch, name, way, error):
    monkeypatch.setattr(control, "on_device", raising(error("planted")))
    with pytest.raises(error, match="planted"):
        way(program(name))(X)


@every_error
@pytest.mark.parametrize(("op", "trait"), [("shape64", OnHost), ("fill_any_like", OutputShape)])
def test_in_a_traits_function(program, redeclare, op, trait, error):
    others = [other for other in RECORDS[op].declaration.traits if type(other) is not trait]
    redeclare(op, traits=(*others, trait(raising(error("planted")))))
    with pytest.raises(error, match="planted"):
        program("write to an outer tensor")(X)
