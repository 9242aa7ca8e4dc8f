"""The state of a pickled `Model`. `tests/released` opens the pickles that each release wrote."""

import pickle
import re

import pytest

from jaxops._model import pickling
from tests.helpers import assert_equal, recorded

RECORDED_IN_VERSION_2 = [name for name, group in recorded("layers").items() if "pickle" in group]


def from_version_2(name):
    return pickle.loads(recorded("layers")[name]["pickle"].tobytes())[0]


@pytest.mark.parametrize("name", RECORDED_IN_VERSION_2)
def test_a_model_from_a_layer_is_the_same_after_an_upgrade_and_a_new_pickle(name):
    model = from_version_2(name)
    pickled = pickle.dumps(model)
    again = pickle.loads(pickled)
    assert again._program == model._program
    assert_equal(again, model)
    assert b"jaxops._" not in pickled and b"from_layer" not in pickled


def test_the_state_has_the_keys_that_its_module_states():
    stated = re.findall(r"^    (\w+)(?:, (\w+))?  ", pickling.__doc__, re.MULTILINE)
    assert set(from_version_2("plain").__getstate__()) == {key for pair in stated for key in pair if key}
