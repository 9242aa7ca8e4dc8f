"""The exception classes: which one each kind of failure raises, and that it survives a pickle."""

import inspect
import json
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops
from jaxops import errors
from tests.helpers import MODELS


def load_graph(folder, text):
    (folder / "inference.json").write_text(text, encoding="utf-8")
    return jaxops.load(folder / "inference.json")


def load_with_an_unknown_op(folder):
    text = (MODELS / "convnet/pir/inference.json").read_text(encoding="utf-8")
    return load_graph(folder, json.dumps(json.loads(text)).replace('"1.conv2d"', '"1.novel"'))


def convnet(**options):
    return jaxops.load(MODELS / "convnet/pir", **options)


FAILURES = {
    errors.ArgumentError: (ValueError, lambda _: jaxops.roll(jnp.ones(2), 1, 5)),
    errors.ArgumentTypeError: (TypeError, lambda _: jaxops.roll("text", 1)),
    errors.ArgumentIndexError: (IndexError, lambda _: jaxops.at(jnp.ones(2))[5].get()),
    errors.TracedValueError: (TypeError, lambda _: jax.jit(jaxops.unsqueeze)(jnp.ones(2), 0)),
    errors.SymbolicSizeError: (
        ValueError,
        lambda _: jax.eval_shape(jaxops.as_complex, jax.ShapeDtypeStruct(jax.export.symbolic_shape("n"), "float32")),
    ),
    errors.NodeInputError: (TypeError, lambda _: convnet()(np.ones((1, 7, 16, 16), np.float32))),
    errors.UnreadableFileError: (ValueError, lambda folder: load_graph(folder, "damaged")),
    errors.UnsupportedModelError: (ValueError, load_with_an_unknown_op),
    errors.CheckpointMismatchError: (ValueError, lambda _: convnet(checkpoint={"other": np.ones(2)})),
}


@pytest.mark.parametrize("kind", FAILURES)
def test_a_failure_raises_its_class_which_is_a_built_in_one_too(kind, tmp_path):
    built_in, fail = FAILURES[kind]
    with pytest.raises(built_in) as raised:
        fail(tmp_path)
    assert type(raised.value) is kind


@pytest.mark.parametrize("kind", [kind for name, kind in inspect.getmembers(errors, inspect.isclass) if name[0] != "_"])
def test_an_error_can_be_sent_from_another_process(kind):
    again = pickle.loads(pickle.dumps(kind("the text")))
    assert (type(again), str(again)) == (kind, "the text")
