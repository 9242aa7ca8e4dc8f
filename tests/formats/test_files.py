"""Finding, rejecting and saving model files."""

import json
import os
import pickle
import random
import shutil
import subprocess
import sys

import jax
import numpy as np
import pytest

import jaxops
from jaxops._formats import proto, weights
from tests.helpers import MODELS, assert_close, assert_equal, grouped, thinned

GRAPHS = {"legacy": "inference.pdmodel", "pir": "inference.json"}
WEIGHTS = "inference.pdiparams"
every_format = pytest.mark.parametrize("kind", GRAPHS)
needs_posix = pytest.mark.skipif(os.name != "posix", reason="it needs links, pipes or permissions as POSIX has them")


def copied(tmp_path, name):
    return shutil.copytree(MODELS / name, tmp_path / "model", dirs_exist_ok=True)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def edit_pir(folder, change):
    document = json.loads((folder / "inference.json").read_text(encoding="utf-8"))
    change(document, document["program"]["regions"][0]["blocks"][0]["ops"])
    (folder / "inference.json").write_text(json.dumps(document), encoding="utf-8")


@every_format
def test_load_takes_what_people_have(tmp_path, kind):
    folder = copied(tmp_path, f"convnet/{kind}")
    for path in folder.glob("inference.*"):
        path.rename(folder / f"模型 v1.2{path.suffix}")
    (folder / "config.json").write_text("{}", encoding="utf-8")
    (folder / "._模型 v1.2.pdmodel").write_bytes(b"\0\5\x16\7")
    graph = "模型 v1.2" + os.path.splitext(GRAPHS[kind])[1]
    for path in (
        folder,
        f"{folder}/",
        folder / graph,
        str(folder / "模型 v1.2.pdiparams"),
        folder / "模型 v1.2",
    ):
        assert len(jaxops.load(path).params) == 12


def test_folders_with_more_than_one_graph(tmp_path):
    copied(tmp_path, "convnet/legacy")
    folder = copied(tmp_path, "convnet/pir")
    assert "PIR" in str(jaxops.load(folder))
    assert "legacy" in str(jaxops.load(folder / "inference.pdmodel"))
    shutil.copy(folder / "inference.json", folder / "other.json")
    with pytest.raises(ValueError, match=r"several models.*inference\.json, other\.json"):
        jaxops.load(folder)
    with pytest.raises(FileNotFoundError, match="models in its folders model"):
        jaxops.load(tmp_path)
    with pytest.raises(FileNotFoundError, match=r"other\.pdiparams"):
        jaxops.load(folder / "other")


def with_unknown_ops(tmp_path, kind):
    path = copied(tmp_path, f"unsupported/{kind}") / GRAPHS[kind]
    data = path.read_bytes().replace(b"lgamma", b"enigma").replace(b"where_index", b"sequence_up")
    path.write_bytes(data.replace(b"1.nonzero", b"1.sequence_up"))
    return path.parent


@every_format
def test_everything_unsupported_is_listed_together(tmp_path, kind):
    with pytest.raises(ValueError, match="does not support") as raised:
        jaxops.load(with_unknown_ops(tmp_path, kind))
    assert "1 x enigma: no such op" in str(raised.value)
    assert "2 x sequence_up: it works on LoD sequences" in str(raised.value)


@every_format
def test_an_unsupported_tail_can_be_cut_off_while_loading(tmp_path, kind):
    name = next(t.name for t in jaxops.load(MODELS / "unsupported" / kind).tensors if t.op == "reduce_mean")
    model = jaxops.load(with_unknown_ops(tmp_path, kind), outputs=[name])
    assert model(np.arange(8.0).reshape(2, 4)) == 3.5


def test_unsupported_attributes_and_op_versions_are_listed(tmp_path):
    path = copied(tmp_path, "convnet/legacy") / "inference.pdmodel"
    program = proto.Program.FromString(path.read_bytes())
    for op in program.blocks[0].ops:
        if op.type == "batch_norm":
            op.attrs.add(name="fuse_with_relu", type=6, b=True)
            op.attrs.add(name="novel\x1b[2J", type=0, i=1)
    next(pair for pair in program.op_versions.pairs if pair.op == "conv2d").version.number = 9
    path.write_bytes(program.SerializeToString())
    with pytest.raises(
        ValueError, match=r"(?s)2 x batch_norm: `fuse_with_relu`.*novel.*2 x conv2d: `version`"
    ) as raised:
        jaxops.load(path)
    assert "\x1b" not in str(raised.value)


def test_an_old_roll_in_a_file_is_upgraded(tmp_path):
    folder = copied(tmp_path, "assorted/legacy")
    program = proto.Program.FromString((folder / "inference.pdmodel").read_bytes())
    roll = next(op for op in program.blocks[0].ops if op.type == "roll")
    next(attr for attr in roll.attrs if attr.name == "axis").name = "dims"
    next(pair for pair in program.op_versions.pairs if pair.op == "roll").version.number = 0
    (folder / "inference.pdmodel").write_bytes(program.SerializeToString())
    model, answers = jaxops.load(folder), grouped(folder / "answers.npz")["1"]
    assert_close(jax.jit(lambda *xs: model.apply(model.params, *xs)[16])(answers["x0"], answers["x1"]), answers["y16"])


class Explosive:
    def __reduce__(self):
        return pytest.fail, ("a file was unpickled",)


@every_format
@pytest.mark.parametrize(
    ("which", "change", "pattern"),
    [
        ("weights", lambda data: data[:-5], "truncated"),
        ("weights", lambda data: b"", "truncated"),
        ("weights", lambda data: data + data[:60], "another model's"),
        ("weights", lambda data: (MODELS / "transformer/pir" / WEIGHTS).read_bytes(), "another model's"),
        ("weights", lambda data: data[:16] + b"\xff\xff\xff\x7f" + data[20:], "needs 2147483647 bytes"),
        ("weights", lambda data: b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "Git LFS"),
        ("weights", lambda data: pickle.dumps(Explosive()), "paddle.jit.save"),
        ("graph", lambda data: data[: len(data) // 2], "truncated"),
        ("weights", lambda data: b'<?xml version="1.0"?><Error>AccessDenied</Error>', "web page"),
        ("graph", lambda data: b"\xef\xbb\xbf\r\n\n<!DOCTYPE html>\n<html>", "web page"),
        ("graph", lambda data: b"", "truncated|no program"),
        ("graph", lambda data: b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "Git LFS"),
    ],
)
def test_bad_files_name_their_cause(tmp_path, kind, which, change, pattern):
    path = copied(tmp_path, f"convnet/{kind}") / (WEIGHTS if which == "weights" else GRAPHS[kind])
    path.write_bytes(change(path.read_bytes()))
    with pytest.raises(ValueError, match=f"{path.name}.*({pattern})"):
        jaxops.load(path.parent)


@pytest.mark.parametrize("name", ["m.json", "m.pdmodel", "m.pdiparams", "m.pdparams", "m.zip", "m.tar.gz", "download"])
def test_a_web_page_alone_is_called_that(tmp_path, name):
    (tmp_path / name).write_text("<html><body>Sign in</body></html>", encoding="utf-8")
    for path in (tmp_path / name, *([tmp_path] if name.startswith(("m.json", "m.pd")) else [])):
        with pytest.raises(ValueError, match=f"{name}: it is a web page"):
            jaxops.load(path)


def test_a_checkpoint_is_explained_and_never_opened(tmp_path):
    for name in ("best.pdparams", "last.PDPARAMS", "m.safetensors"):
        (tmp_path / name).write_bytes(pickle.dumps(Explosive()))
    for path in (tmp_path, tmp_path / "best", tmp_path / "last", *tmp_path.iterdir()):
        with pytest.raises(ValueError, match=r"training checkpoint.*paddle\.jit\.save"):
            jaxops.load(path)


def test_newer_formats_and_deep_nesting_are_rejected(tmp_path):
    def nest(document, ops):
        inner = []
        for _ in range(40):
            inner = [{"#": "1.if", "I": [{"%": 0}], "O": [], "regions": [{"blocks": [{"args": [], "ops": inner}]}]}]
        ops.extend(inner)

    for change, pattern in (
        (lambda d, _: d["base_code"].update(version=5), "version 5 is newer"),
        (nest, "nested"),
    ):
        edit_pir(folder := copied(tmp_path, "convnet/pir"), change)
        with pytest.raises(ValueError, match=pattern):
            jaxops.load(folder)
    (folder / "inference.json").write_text("[" * 1_000_000, encoding="utf-8")
    with pytest.raises(ValueError, match="nested too deeply"):
        jaxops.load(folder)


def test_wide_integers_are_never_wrapped(tmp_path):
    path = copied(tmp_path, "assorted/pir") / WEIGHTS
    path.write_bytes(path.read_bytes().replace(np.array([2, 0, 1]).tobytes(), np.array([2, 2**40, 1]).tobytes()))
    with pytest.raises(ValueError, match=f"fit in int32, got {2**40}.*jax_enable_x64"):
        jaxops.load(path)
    with jax.enable_x64():
        assert any(value.tolist() == [2, 2**40, 1] for value in jaxops.load(path).state.values())


def scrambled_json(dice, data):
    """Still JSON, with one value replaced."""
    document = parent = json.loads(data)
    while True:
        key = dice.choice(list(parent) if isinstance(parent, dict) else range(len(parent)))
        if not isinstance(parent[key], dict | list) or not parent[key] or dice.random() < 0.05:
            parent[key] = dice.choice([None, -7, 2**70, 1.5, "x", [], {}, [[]], True, 3])
            return json.dumps(document).encode()
        parent = parent[key]


@pytest.mark.parametrize("name", thinned(["convnet/legacy", "assorted/legacy", "convnet/pir", "branching/pir"], 2))
def test_seeded_corruption_ends_in_our_error_or_a_load(tmp_path, name):
    folder, dice, errors = copied(tmp_path, name), random.Random(name), 0
    for path in folder.glob("inference.*"):
        whole = path.read_bytes()
        for attempt in range(int(os.environ.get("JAXOPS_CORRUPTIONS", 30))):
            data = bytearray(whole)
            for _ in range(dice.randint(1, 3)):
                start = dice.randrange(len(data))
                data[start : start + dice.choice([1, 1, 1, 9])] = dice.randbytes(1)
            path.write_bytes(scrambled_json(dice, whole) if path.suffix == ".json" and attempt % 4 else data)
            try:
                str(jaxops.load(path))
            except ValueError as error:
                assert str(folder) in str(error)
                errors += 1
        path.write_bytes(whole)
    assert errors


def test_without_protobuf_load_says_what_to_install():
    code = "import sys; sys.modules['google.protobuf'] = None; from jaxops import load; print('imported'); load('x')"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, encoding="utf-8")
    assert result.stdout == "imported\n"
    assert "pip install protobuf" in result.stderr


@every_format
@pytest.mark.parametrize("name", ["convnet", "assorted"])
def test_unchanged_weights_are_saved_byte_for_byte(tmp_path, name, kind):
    model = jaxops.load(MODELS / name / kind)
    model.save(tmp_path / "new" / "folder", model.params)
    original = contents(MODELS / name / kind)
    assert contents(tmp_path / "new" / "folder") == {file: original[file] for file in (GRAPHS[kind], WEIGHTS)}


@every_format
def test_changed_weights_come_back(tmp_path, kind):
    model = jaxops.load(MODELS / "assorted" / kind)
    params, state = jax.tree.map(lambda value: value + 1, (model.params, model.state))
    model.save(str(tmp_path), params, state)
    again = jaxops.load(tmp_path)
    assert_equal((again.params, again.state), (params, state))


@pytest.mark.parametrize(
    ("change", "error", "pattern"),
    [
        (lambda params: params.pop("linear_0.b_0"), ValueError, r"'linear_0.b_0'\] missing"),
        (lambda params: params.update(more=np.ones(1)), ValueError, r"'more'\] extra"),
        (
            lambda params: params.update({"linear_0.b_0": np.ones((1, 4))}),
            ValueError,
            r"linear_0.b_0.*\(1, 4\)",
        ),
        (lambda params: params.update({"linear_0.b_0": np.ones(4, int)}), TypeError, "floating"),
    ],
)
def test_bad_weights_are_rejected_before_anything_is_written(tmp_path, change, error, pattern):
    model = jaxops.load(MODELS / "convnet/pir")
    change(params := dict(model.params))
    with pytest.raises(error, match=pattern):
        model.save(tmp_path / "new", params)
    assert not list(tmp_path.iterdir())


def test_replacing_a_model_takes_overwrite(tmp_path):
    folder, model = copied(tmp_path, "transformer/pir"), jaxops.load(MODELS / "convnet/legacy")
    before = contents(folder)
    with pytest.raises(FileExistsError, match="overwrite=True"):
        model.save(folder, model.params)
    assert contents(folder) == before
    model.save(folder, model.params, overwrite=True)
    assert sorted(contents(folder)) == ["answers.npz", WEIGHTS, GRAPHS["legacy"]]
    assert_equal(jaxops.load(folder).params, model.params)


@pytest.mark.parametrize(
    ("existing", "renames"), [("convnet/legacy", 1), ("transformer/legacy", 2), ("transformer/pir", 2)]
)
@pytest.mark.parametrize("call", ["fsync", "replace"])
def test_a_failed_save_leaves_what_was_there(tmp_path, monkeypatch, existing, renames, call):
    folder, model = copied(tmp_path, existing), jaxops.load(MODELS / "convnet/legacy")
    before, real = contents(folder), getattr(os, call)
    for successes in range(renames):
        allowed = iter(range(successes))

        def failing(*args, allowed=allowed):
            if next(allowed, None) is None:
                raise KeyboardInterrupt
            real(*args)

        monkeypatch.setattr(os, call, failing)
        with pytest.raises(KeyboardInterrupt):
            model.save(folder, jax.tree.map(lambda value: value + 1, model.params), overwrite=True)
        assert contents(folder) == before


@needs_posix
def test_save_keeps_a_files_mode_and_never_replaces_a_link(tmp_path):
    folder, model = copied(tmp_path, "convnet/pir"), jaxops.load(MODELS / "transformer/pir")
    (folder / WEIGHTS).chmod(0o600)
    (folder / GRAPHS["pir"]).chmod(0o640)
    model.save(folder, overwrite=True)
    assert [(folder / name).stat().st_mode & 0o777 for name in (WEIGHTS, GRAPHS["pir"])] == [0o600, 0o640]
    (folder / WEIGHTS).rename(tmp_path / "shared")
    (folder / WEIGHTS).symlink_to(tmp_path / "shared")
    before = contents(folder)
    with pytest.raises(FileExistsError, match="is a link"):
        jaxops.load(MODELS / "convnet/pir").save(folder, overwrite=True)
    assert contents(folder) == before and (folder / WEIGHTS).is_symlink()


def test_quantised_weights_are_stored_narrower_than_declared(tmp_path):
    folder = copied(tmp_path, "convnet/legacy")
    declared = jaxops.load(folder)._graph.weights
    stored = [weight._replace(dtype=np.dtype("int8")) if len(weight.shape) == 4 else weight for weight in declared]
    values = {weight.name: np.full(weight.shape, -3) for weight in stored}
    (folder / WEIGHTS).write_bytes(b"".join(map(bytes, weights.encoded(stored, values, {}))))
    model = jaxops.load(folder)
    assert_equal(model.params["conv2d_0.w_0"], np.float32(values["conv2d_0.w_0"]))
    model.save(tmp_path / "same")
    assert contents(tmp_path / "same")[WEIGHTS] == contents(folder)[WEIGHTS]
    model.save(tmp_path / "tuned", tuned := jax.tree.map(lambda value: value + 0.25, model.params))
    assert_equal(jaxops.load(tmp_path / "tuned").params, tuned)
