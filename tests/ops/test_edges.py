"""Empty and 0-d inputs, by the rules of `tests.tools.check_edges`. Select a family with `-k "family:math"`."""

import collections

import pytest

from tests.cases import DOCSTRING_DIFFERENCES, EDGE_DIFFERENCES, FAMILIES, edges
from tests.helpers import thinned
from tests.tools import check_edges, replaying

KEYS = collections.defaultdict(list)
for _family in FAMILIES:
    for _key, (_case, _) in edges.edges(_family).items():
        KEYS[f"family:{_family}", _case.name].append(_key)


@pytest.mark.parametrize(("family", "name"), thinned(KEYS, 32))
def test_answers_as_paddle_does_or_rejects_in_our_style(family, name):
    verdicts = [check_edges.judged(family.removeprefix("family:"), key, quick=True) for key in KEYS[family, name]]
    assert [line for verdict, line in verdicts if verdict == "failed"] == []


def test_every_public_function_is_swept():
    assert check_edges.unswept() == []


@pytest.mark.parametrize("accepted", [DOCSTRING_DIFFERENCES, EDGE_DIFFERENCES], ids=["docstrings", "edges"])
def test_the_manual_states_each_accepted_difference(accepted):
    assert replaying.undocumented(accepted) == []
