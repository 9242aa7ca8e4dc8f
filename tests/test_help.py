"""What `help` and a type checker show of the public functions."""

import inspect
import operator
import pickle
import re

import pytest

import jaxops
from tests.tools import replaying

FUNCTIONS = {name: operator.attrgetter(name)(jaxops) for name in replaying.public_functions()}


def test_signatures_show_plain_types():
    leaks = re.compile(r"\bIn\(|Annotated|\._[a-z]|\b_[A-Za-z]|-> 'Any'")
    assert [name for name, function in FUNCTIONS.items() if leaks.search(str(inspect.signature(function)))] == []


def test_a_function_goes_by_its_public_module():
    assert [name for name, function in FUNCTIONS.items() if "._" in function.__module__] == []
    assert all(pickle.loads(pickle.dumps(function)) is function for function in FUNCTIONS.values())


@pytest.mark.parametrize("pattern", [r"nn\..*(loss|entropy|kl_div|cost)", r"vision\."])
def test_every_loss_and_vision_function_has_an_example(pattern):
    chosen = {name: function for name, function in FUNCTIONS.items() if re.match(pattern, name)}
    assert chosen and [name for name, function in chosen.items() if f"jaxops.{name}(" not in function.__doc__] == []
