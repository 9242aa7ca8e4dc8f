"""`predictor` gives what `apply` gives, and compiles for a few sizes only."""

import contextlib
import copy
import gc
import logging
import pickle
import pickletools

import jax
import numpy as np
import pytest
from jax.extend.core import Jaxpr

import jaxops
from jaxops._runtime.predictor import segment_runner, sub_batches, trace_caches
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


def traces():
    gc.collect()
    return sum(type(each) is Jaxpr for each in gc.get_objects())


@pytest.mark.parametrize("in_sub_batches", thinned([False, True], 4))
@pytest.mark.cpu
def test_traces_do_not_pile_up_and_other_programs_stay_compiled(caplog, monkeypatch, in_sub_batches):
    monkeypatch.setattr(trace_caches, "SHAPES_PER_SWEEP", 1)
    if in_sub_batches:  # each batch is traced, but all share one program
        monkeypatch.setattr(sub_batches, "_sub_batch_size", lambda *_: 2)
    else:
        monkeypatch.setattr(segment_runner, "MAX_PROGRAMS", 1)
    model, x = jaxops.load(MODELS / "convnet/pir"), jax.device_put(np.ones((1, 3, 16, 16), np.float32))
    run, others, counts = model.predictor(), [model, jax.jit(model.apply), model.predictor()], []

    def call_others():
        return others[0](x), others[1](model.params, x), others[2](x)

    call_others()
    for batch in range(4, 9) if in_sub_batches else (1, 2, 3, 1, 2):
        run(np.ones((batch, 3, 16, 12 + 4 * len(counts) * (not in_sub_batches)), np.float32))
        counts.append(traces())
    assert counts[-1] < counts[2] + 5  # each shape would leave dozens
    with compilations(caplog) as found:
        call_others()
    assert not found


@pytest.mark.parametrize("name", ["convnet/pir", "transformer/legacy"])
def test_it_outlives_donated_weights(name):
    model, sample = jaxops.load(MODELS / name), grouped(MODELS / name / "answers.npz")["1"]
    run = model.predictor()
    jax.jit(lambda model: jax.tree.map(lambda x: x + 1, model), donate_argnums=0)(model)
    assert all(x.is_deleted() for x in jax.tree.leaves(model))
    assert_close(run(*numbered(sample, "x")), numbered(sample, "y"))
    assert_close(pickle.loads(pickle.dumps(run))(*numbered(sample, "x")), numbered(sample, "y"))
    if name == "convnet/pir":  # the file's own graph runs, to name the node
        with pytest.raises(ValueError, match=r"^node \d+ \(conv2d"):
            run(np.zeros((1, 5, 2, 3), np.float32))


def test_it_outlives_a_donated_output_that_follows_from_the_weights_alone():
    model, x = jaxops.load(MODELS / "convnet/legacy"), np.ones((1, 3, 16, 16), np.float32)
    bias = next(tensor for tensor in model.tensors if tensor.op == "reshape2" and -1 not in tensor.shape)
    run = (cut := model.cut(bias.name)).predictor()
    run(x).delete()
    assert_close(run(x).ravel(), cut.params)


def test_its_pickle_is_a_model_and_the_shapes_to_compile(caplog):
    model, sample = jaxops.load(MODELS / "convnet/pir"), grouped(MODELS / "convnet/pir/answers.npz")["1"]
    doubled = jax.tree.map(lambda value: 2 * value, model)
    run = doubled.predictor(model.params, model.state, shapes=iter([sample["x0"].shape]))
    pickled = pickle.dumps(run, 2)
    texts = [text for _, text, _ in pickletools.genops(pickled) if isinstance(text, str)]
    assert [text for text in texts if text.startswith("jaxops")] == ["jaxops Model"]
    again = pickle.loads(pickled)
    with compilations(caplog) as found:
        outputs = [each(sample["x0"]) for each in (again, copy.copy(run), copy.deepcopy(run))]
    assert not found
    assert_close(outputs, numbered(sample, "y") * 3)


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
    for module, name in ((segment_runner, "MAX_PROGRAMS"), (sub_batches, "LEAST_WORK"), (sub_batches, "LEAST_REUSE")):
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
def test_bad_shapes_are_rejected(shapes):
    with pytest.raises(
        (ValueError, TypeError), match=r"predictor: `shapes` must be a list, .* a shape of \w+: float32"
    ):
        jaxops.load(MODELS / "convnet/pir").predictor(shapes=shapes)


def test_a_shape_that_a_node_rejects_is_rejected_at_once():
    with pytest.raises(ValueError, match=r"^node \d+ \(conv2d.*Input=\[\(1, 5, 2, 3\)\]"):
        jaxops.load(MODELS / "convnet/pir").predictor(shapes=[(1, 5, 2, 3)])
