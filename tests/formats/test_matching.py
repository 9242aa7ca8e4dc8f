"""Which weights of a checkpoint go into an export. See `tests/tools/oracle/parts.py`."""

import copy
import os
import pickle
import shutil
import tarfile
import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import safetensors.numpy

import jaxops
from tests.formats.test_files import Explosive, every_format
from tests.helpers import RECORDED, assert_close, assert_equal, grouped

PARTS, TABLE = RECORDED / "checkpoints/parts", "StructuredToParameterName@@"
pytestmark = pytest.mark.filterwarnings("ignore:load. the checkpoint and the export differ")
every_export = pytest.mark.parametrize("export", ["alone", "inside", "wrapped"])


def loaded(kind, export, checkpoint, **options):
    given = PARTS / kind / f"{checkpoint}.pdparams" if isinstance(checkpoint, str) else checkpoint
    return jaxops.load(PARTS / kind / export, checkpoint=given, **options)


def assert_gives(model, kind, answer):
    answers = grouped(PARTS / kind / "answers.npz")[""]
    assert_close(model(answers["x"]), answers[answer])


def unpickled(kind, name):
    """Arrays under plain `state_dict` names, and the table of variables."""
    arrays = pickle.loads((PARTS / kind / f"{name}.pdparams").read_bytes())
    return arrays, arrays.pop(TABLE)


@every_format
@every_export
def test_where_several_parts_fit_they_are_named_and_a_prefix_chooses(kind, export):
    for checkpoint, parts, answers in (
        ("distilled", ["Teacher.", "Student."], {"Student.": "distilled", "Teacher": "teacher"}),
        ("copied", ["Teacher.", "Student."], {"Student.": "copied"}),
        ("deep", ["module.Teacher.", "module.Student2.", "module.Student."], {"Student": "deep"}),
        ("ema", ["model.", "ema."], {"model.": "single", "ema": "ema"}),
        ("nested", ["model.Teacher.", "model.Student."], {"Student.": "distilled", "model.Teacher.": "teacher"}),
    ):
        with pytest.raises(ValueError, match=f"{len(parts)} parts .* prefix=") as raised:
            loaded(kind, export, checkpoint)
        assert all(repr(part) in str(raised.value) for part in parts)
        for prefix, answer in answers.items():
            assert_gives(loaded(kind, export, checkpoint, prefix=prefix), kind, answer)


@every_format
@every_export
def test_the_one_part_that_fits_is_taken(kind, export):
    with pytest.warns(UserWarning, match=r"Teacher\.a\.weight.*not in the export"):
        assert_gives(loaded(kind, export, "wider"), kind, "wider")
    with pytest.raises(ValueError, match=r"does not match the checkpoint's Teacher\.a\.bias"):
        loaded(kind, export, "wider", prefix="Teacher.")


@every_format
def test_repeated_blocks_are_not_parts_even_for_a_cut(kind):
    assert_gives(whole := loaded(kind, "blocks", "blocks"), kind, "blocks")
    for tensor in whole.tensors[0], whole.tensors[3]:
        assert_equal(loaded(kind, "blocks", "blocks", outputs=[tensor.name]).params, whole.cut(tensor.name).params)


@every_format
def test_a_cut_does_not_hide_a_part(kind):
    first = jaxops.load(PARTS / kind / "alone").tensors[0].name
    arrays = jaxops.load_checkpoint(PARTS / kind / "distilled.pdparams") | {"Student.b.bias": np.ones(7)}
    with pytest.raises(ValueError, match="2 parts"):
        loaded(kind, "alone", arrays, outputs=[first])
    cut = loaded(kind, "alone", "single", outputs=[first])  # its unused layer has the shape of the first
    assert_equal(cut.params, [unpickled(kind, "single")[0]["a.weight"]])


def test_an_empty_prefix_chooses_the_top_and_equal_parts_need_none():
    (single, _), (second, _) = unpickled("legacy", "single"), unpickled("legacy", "second")
    with pytest.raises(ValueError, match=r"2 parts.*'', 'ema\.'"):
        loaded("legacy", "alone", single | {"ema": second})
    assert_gives(loaded("legacy", "alone", single | {"ema": second}, prefix=""), "legacy", "single")
    assert_gives(loaded("legacy", "alone", {"a": single, "b": copy.deepcopy(single)}), "legacy", "single")


def test_a_whole_checkpoint_is_renumbered_only_on_request():
    with pytest.raises(ValueError, match='prefix=""'):
        loaded("pir", "alone", "second")
    assert_gives(loaded("pir", "alone", "second", prefix=""), "pir", "second")


def test_a_buffer_paired_by_its_shape_is_pointed_out():
    with pytest.warns(UserWarning, match="taken from shift, by shape and order"):
        assert_gives(loaded("pir", "alone", "single"), "pir", "single")


def test_bad_prefixes_are_rejected():
    with pytest.raises(ValueError, match=r"`prefix` must name a part.*'Teacher\.', 'Student\.'.*got 'Stud'"):
        loaded("pir", "alone", "distilled", prefix="Stud")
    with pytest.raises(ValueError, match="`prefix` must come with a `checkpoint`"):
        loaded("pir", "alone", None, prefix="Student.")
    with pytest.raises(TypeError, match="`prefix` must be a string"):
        loaded("pir", "alone", "distilled", prefix=1)
    with pytest.raises(TypeError, match="`checkpoint` must be a path or a dict"):
        loaded("pir", "alone", [1])


def test_the_info_tells_layers_that_were_built_in_another_order(tmp_path):
    with tarfile.open(tmp_path / "m.tgz", "w:gz") as tar:
        tar.add(PARTS / "legacy/reordered", "m")
    assert_gives(loaded("legacy", "reordered", "single"), "legacy", "single")
    assert_gives(loaded("legacy", tmp_path / "m.tgz", "distilled", prefix="Student."), "legacy", "distilled")


def test_renamed_layers_go_by_automatic_names_unless_the_info_disagrees():
    arrays, table = unpickled("legacy", "blocks")
    for renames, is_rejected in (({"2": "head"}, False), ({"2": "head", "0": "1", "1": "0"}, True)):
        keys = {key: renames.get(key[0], key[0]) + key[1:] for key in arrays}
        renamed = {keys[key]: (table[key], value) for key, value in arrays.items()}
        if is_rejected:
            with pytest.raises(ValueError, match=r"0\.0\.weight by the \.pdiparams\.info, but 1\.0\.weight"):
                loaded("legacy", "blocks", renamed)
        else:
            assert_gives(loaded("legacy", "blocks", renamed), "legacy", "blocks")


@pytest.mark.parametrize("info", [b"", b"<html>", pickle.dumps(Explosive()), pickle.dumps([1]), pickle.dumps({"a": 1})])
def test_a_damaged_info_stops_no_load_and_runs_no_code(tmp_path, info):
    folder = shutil.copytree(PARTS / "legacy/blocks", tmp_path / "m")
    (folder / "inference.pdiparams.info").write_bytes(info)
    model = jaxops.load(folder)
    assert_equal(jaxops.load(folder, checkpoint=model.params), model)
    with pytest.warns(UserWarning, match=r"cannot read inference\.pdiparams\.info") as caught:
        assert_equal(loaded("legacy", folder, "blocks"), loaded("legacy", "blocks", "blocks"))
    assert os.path.samefile(caught[0].filename, __file__)


@every_format
def test_a_dict_serves_as_its_file_does(kind):
    flat, nested = (jaxops.load_checkpoint(PARTS / kind / f"{name}.pdparams") for name in ("single", "nested"))
    arrays, table = unpickled(kind, "single")
    tensors = {
        key: types.SimpleNamespace(name=table[key], stop_gradient=False, numpy=value.copy)
        for key, value in arrays.items()
    }
    for given in (flat, copy.deepcopy(flat), jax.tree.map(jnp.asarray, flat), arrays | {TABLE: table}, tensors):
        assert_gives(loaded(kind, "alone", given), kind, "single")
    assert_gives(loaded(kind, "alone", nested, prefix="Student."), kind, "distilled")
    assert_gives(loaded(kind, "alone", nested["model"], prefix="Student."), kind, "distilled")


def test_a_dict_may_hold_lists_or_paddles_bfloat16_and_is_copied():
    params = {
        name: np.full(value.shape, 1.5, np.float32) for name, value in loaded("pir", "blocks", None).params.items()
    }
    lists, halves = (
        {k: f(v) for k, v in params.items()} for f in (np.ndarray.tolist, lambda v: v.astype(jnp.bfloat16).view("u2"))
    )
    models, before = [loaded("pir", "blocks", given) for given in (params, lists, halves)], copy.deepcopy(params)
    for value in params.values():
        value[...] = 0
    assert_equal([model.params for model in models], [before] * 3)


def test_a_checkpoint_without_a_table_needs_the_info(tmp_path):
    arrays, _ = unpickled("legacy", "distilled")
    safetensors.numpy.save_file(arrays, path := tmp_path / "a.safetensors")
    for given in (arrays, path):
        assert_gives(loaded("legacy", "reordered", given, prefix="Student."), "legacy", "distilled")
        with pytest.raises(ValueError, match="2 parts"):
            loaded("legacy", "alone", given)
        with pytest.raises(ValueError, match="no table of variable names"):
            loaded("pir", "alone", given, prefix="Student.")
