"""A program written against a release keeps working, and what it stored keeps opening."""

import json
import operator

import jax
import pytest

import jaxops
from tests.helpers import MODELS, assert_close, assert_equal, grouped, numbered
from tests.released import snapshot

RELEASE = snapshot.HERE / "fbed7e2"
PUBLIC = json.loads((RELEASE / "public.json").read_text())


def test_signatures_only_gain_optional_arguments():
    for name, old in PUBLIC["signatures"].items():
        new = snapshot.parameters(operator.attrgetter(name)(jaxops))
        positional = [[p[:2] for p in side if p[1] != "KEYWORD_ONLY"] for side in (old, new)]
        assert positional[1][: len(positional[0])] == positional[0], name
        before, after = ({p[0]: p[2:] for p in side} for side in (old, new))
        assert all(key in after and default in ([], after[key]) for key, default in before.items()), name
        assert all(after[key] for key in after.keys() - before.keys()), name


def test_star_imports_keep_their_names():
    for name in PUBLIC["signatures"]:
        module, _, member = name.rpartition(".")
        assert module == "Model" or member in (getattr(jaxops, module) if module else jaxops).__all__


@pytest.mark.parametrize("name", PUBLIC["schemas"])
def test_schemas_only_gain_what_is_optional(name):
    old, new = PUBLIC["schemas"][name], snapshot.schema(name)
    assert (new["outputs"], new["grad"]) == (old["outputs"], old["grad"])
    assert new["checkpoints"][: len(old["checkpoints"])] == old["checkpoints"]
    assert [slot for slot in new["inputs"] if slot in old["inputs"] or not slot[1]] == old["inputs"]
    known = {attr[0]: attr for attr in old["attrs"]}
    kept = [attr for attr in new["attrs"] if attr[0] in known or attr[2] is None]
    assert [attr[:3] for attr in kept] == [attr[:3] for attr in old["attrs"]]
    assert all(not attr[3] or set(attr[3]) >= set(known[attr[0]][3]) > set() for attr in kept)


@pytest.mark.parametrize("name", PUBLIC["weights"])
def test_fixtures_keep_their_names_and_outputs(name):
    model = jaxops.load(MODELS / name)
    assert [list(model.params), list(model.state)] == PUBLIC["weights"][name]
    assert_close(snapshot.outputs(model, MODELS / name), numbered(grouped(RELEASE / "outputs.npz")[name], "y"), 2e-5)


@pytest.mark.parametrize("name", ["convnet/legacy", "convnet/pir"])
def test_a_model_saved_by_the_release_loads(name):
    saved, source = jaxops.load(RELEASE / name), jaxops.load(MODELS / name)
    assert_equal((saved.params, saved.state), jax.tree.map(lambda value: 2 * value, (source.params, source.state)))
