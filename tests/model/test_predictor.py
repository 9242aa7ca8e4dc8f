"""`predictor` gives what `apply` gives, and compiles for a few sizes only."""

import contextlib
import logging

import jax
import numpy as np
import pytest

import jaxops
from jaxops._runtime import pieces, segment_runner
from tests.helpers import MODELS, assert_close, grouped, numbered, recorded, thinned
from tests.programs import comparing

FIXTURES = sorted(path.parent.relative_to(MODELS).as_posix() for path in MODELS.glob("*/*/answers.npz"))


@contextlib.contextmanager
def compilations(caplog):
    found = []
    caplog.clear()
    with jax.log_compiles(), caplog.at_level(logging.WARNING):
        yield found
    found += [record for record in caplog.records if record.getMessage().startswith("Finished XLA compilation")]


@pytest.mark.parametrize("name", thinned(FIXTURES, 3))
def test_outputs_match_paddle(name):
    sample = grouped(MODELS / name / "answers.npz")["1"]
    outputs = jaxops.load(MODELS / name).predictor()(*numbered(sample, "x"))
    assert all(isinstance(y, jax.Array) for y in jax.tree.leaves(outputs))
    assert [y.dtype for y in jax.tree.leaves(outputs)] == [
        jax.dtypes.canonicalize_dtype(y.dtype) for y in numbered(sample, "y")
    ]
    assert_close(outputs, numbered(sample, "y"))


def test_it_takes_other_weights_and_names_bad_shapes_as_the_file_has_them():
    model, x = jaxops.load(MODELS / "convnet/pir"), grouped(MODELS / "convnet/pir/answers.npz")["0"]["x0"]
    params, state = jax.tree.map(lambda value: value * 0.9, (model.params, model.state))
    run = model.predictor(params, state)
    assert_close(run(x), model.apply(params, x, state=state))
    with pytest.raises(ValueError, match=r"^node \d+ \(conv2d.*Input=\[\(1, 5, 2, 3\)\]"):
        run(np.zeros((1, 5, 2, 3), np.float32))


def test_it_compiles_once_for_each_shape_and_keeps_a_bounded_number(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(segment_runner, "MAX_PROGRAMS", 2)
    run, counts = comparing.loaded(recorded("programs_pir"), "no_grad", tmp_path).predictor(), []
    for rows in (2, 3, 2, 3, 4, 3, 2):
        with compilations(caplog) as found:
            run(np.ones((rows, 3), np.float32))
        counts.append(len(found))
    assert counts == [1, 1, 0, 0, 1, 0, 1]


@pytest.mark.parametrize("kind", ["pir", "legacy"])
def test_a_new_count_of_rows_compiles_nothing(tmp_path, caplog, kind):
    model = comparing.loaded(recorded(f"programs_{kind}"), "a network on chosen rows", tmp_path)
    run, x = model.predictor(), np.random.default_rng(0).uniform(0, 1, (16, 3)).astype(np.float32)

    def with_rows(count):
        return run(np.where(np.arange(16)[:, None] < count, x, -1))

    whole = with_rows(16)
    with compilations(caplog) as found:
        parts = [with_rows(count) for count in range(9, 16)]
    assert not found
    for count, (shares, by_column, turned) in enumerate(parts, 9):
        assert_close((shares, turned), (np.asarray(whole[0])[:count], np.asarray(whole[2])[:, :count]))
        assert_close(by_column.sum(0), np.ones(3))
    assert [y.shape for y in with_rows(0)] == [(0, 3), (0, 3), (3, 0)]


def test_shapes_that_are_compiled_ahead_compile_nothing_later(caplog, monkeypatch):
    for module, name in ((segment_runner, "MAX_PROGRAMS"), (pieces, "LEAST_WORK"), (pieces, "LEAST_REUSE")):
        monkeypatch.setattr(module, name, 1)
    model, shapes = jaxops.load(MODELS / "convnet/pir"), [(1, 3, 16, 16), [2, 3, 8, 24], [(7, 3, 16, 16)]]
    run = model.predictor(shapes=iter(shapes))
    images = [np.ones(np.ravel(shape), np.float32) for shape in shapes]
    with compilations(caplog) as found:
        outputs = list(map(run, images))
    assert not found
    assert_close(outputs[1], model(images[1]))


def test_what_comes_before_a_count_of_rows_is_compiled_ahead_and_not_run(tmp_path, caplog):
    model, counts = comparing.loaded(recorded("programs_pir"), "a network on chosen rows", tmp_path), []
    for shapes in ([], [], [(16, 3)]):  # the first fills JAX's own caches
        run = model.predictor(shapes=shapes)
        with compilations(caplog) as found:
            run(np.ones((16, 3), np.float32))
        counts.append(len(found))
    assert counts[2] == counts[1] - 1


@pytest.mark.parametrize(
    "shapes", [(1, 3, 16, 16), [(3, 16, 16)], [(-1, 3, 16, 16)], [(1, 3, 16.0, 16)], [(2**20, 3, 2**20, 1)], ["x"], 3]
)
def test_bad_shapes_are_refused(shapes):
    with pytest.raises(
        (ValueError, TypeError), match=r"predictor: `shapes` must be a list, .* a shape of \w+: float32"
    ):
        jaxops.load(MODELS / "convnet/pir").predictor(shapes=shapes)


def test_a_shape_that_a_node_refuses_is_refused_at_once():
    with pytest.raises(ValueError, match=r"^node \d+ \(conv2d.*Input=\[\(1, 5, 2, 3\)\]"):
        jaxops.load(MODELS / "convnet/pir").predictor(shapes=[(1, 5, 2, 3)])
