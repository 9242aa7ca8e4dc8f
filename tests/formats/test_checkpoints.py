"""Checkpoints that Paddle 2.6.2 (legacy) and 3.3.1 (pir) wrote, ours, and hostile ones."""

import copy
import os
import pickle
import pickletools
import random
import sys
import tracemalloc

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import safetensors.numpy

import jaxops
from jaxops._formats.checkpoint import pickles, safe_tensors
from tests.helpers import RECORDED, assert_close, assert_equal, grouped

FOLDER = RECORDED / "checkpoints"
NAMES = "StructuredToParameterName@@"
every_format = pytest.mark.parametrize("kind", ["legacy", "pir"])


def expected(kind):
    return grouped(FOLDER / kind / "expected.npz")


def bits(arrays):
    return {name: (value.dtype, value.shape, value.tobytes()) for name, value in arrays.items()}


def stored(tmp_path, value, protocol=4):
    (tmp_path / "a.pdparams").write_bytes(value if isinstance(value, bytes) else pickle.dumps(value, protocol))
    return tmp_path / "a.pdparams"


@every_format
def test_paddles_checkpoints_load_bit_for_bit(kind):
    flat, old, nested = (
        jaxops.load_checkpoint(FOLDER / kind / f"{n}.pdparams") for n in ("flat", "protocol2", "nested")
    )
    assert bits(flat) == bits(old) == bits(nested["model"]) == bits(expected(kind)["weights"])
    assert nested["epoch"] == 3 and flat["first.weight"].flags.writeable


@every_format
@pytest.mark.parametrize("protocol", [2, 4])
def test_a_static_programs_weights_load_from_inside_a_dict(kind, protocol):
    weights = {"fc_0.w_0": np.arange(6, dtype=np.float32).reshape(2, 3), "fc_0.b_0": np.full(3, 0.5, np.float32)}
    loaded = jaxops.load_checkpoint(FOLDER / kind / f"static{protocol}.pdparams")
    assert bits(loaded.pop("model")) == bits(weights) and loaded == {"epoch": 1}


@pytest.mark.parametrize(
    "arguments",
    [("1 + 1",), ("data + 1", {"data": np.ones(1)}), ("data", {"data": 1}), ("data", {"data": np.ones(1)}, {})],
)
def test_no_other_use_of_eval_loads(tmp_path, arguments):
    class Evaluated:
        def __reduce__(self):
            return eval, arguments

    with pytest.raises(ValueError, match=r"a\.pdparams.*refers to builtins\.eval"):
        jaxops.load_checkpoint(stored(tmp_path, {"a": Evaluated()}))


@every_format
def test_every_dtype_comes_and_goes(tmp_path, kind):
    arrays, values = jaxops.load_checkpoint(FOLDER / kind / "dtypes.pdparams"), np.array([[1.5, 2, 0], [3, 100, 7.25]])
    wanted = {name: values.astype(jnp.dtype(name[2:])) for name in arrays if name != "scalar"}
    assert len(wanted) == 12 and bits(arrays) == bits(wanted | {"scalar": np.array(2.5, np.float32)})

    jaxops.save_checkpoint(arrays, path := tmp_path / "new/a.pdparams")
    assert bits(jaxops.load_checkpoint(path)) == bits(arrays)
    paddles = pickle.loads((FOLDER / kind / "dtypes.pdparams").read_bytes())
    ours = pickle.loads(path.read_bytes())
    assert ours.pop(NAMES) == paddles.pop(NAMES) and bits(ours) == bits(paddles)
    assert not any("core" in str(text) for _, text, _ in pickletools.genops(path.read_bytes()))  # NumPy 1 reads it


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_whatever_numpy_pickles_comes_back(tmp_path, protocol):
    x = np.arange(6.0).reshape(2, 3)
    arrays = {"fortran": x.T, "strided": x[:, ::2], "swapped": x.astype(">f4"), "empty": x[:0], "scalar": np.float32(2)}
    split = {"UnpackBigParamInfor@@": {"big": {"OriginShape": (2, 3), "slices": ["a", "b"]}}, "a": x[0], "b": x[1]}
    assert_equal(jaxops.load_checkpoint(stored(tmp_path, arrays | split, protocol)), arrays | {"big": x})
    jaxops.save_checkpoint({"model": arrays | {"jax": jnp.ones(2)}, "epoch": 1}, tmp_path / "b")
    assert_equal(pickle.loads((tmp_path / "b").read_bytes()), {"model": arrays | {"jax": np.ones(2)}, "epoch": 1})


def described(value):
    if isinstance(value, np.ndarray | np.generic):
        return type(value), value.dtype, value.shape, value.tobytes()
    if isinstance(value, dict):
        return [(key, described(item)) for key, item in value.items()]
    return type(value), list(map(described, value)) if isinstance(value, list | tuple) else value


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_whatever_is_loaded_can_be_saved(tmp_path, protocol):
    x = np.random.default_rng(0).normal(size=(9, 11))  # too long for a short string
    value = {"none": None, "tuple": (1, (), [x, None]), 7: {-1: True}, "scalars": [np.float32(2), np.bool_(1), 2**70]}
    value |= {"é" * 300: "模型\ud800" * 200, "bytes": [b"\xff", b"\xff" * 300], "wide": np.uint64([2**63]), "tied": x}
    value |= {"fortran": x.T, "empty": {}, "best": np.float64(0.5), "0-d": np.array(1, np.int8)}
    loaded = jaxops.load_checkpoint(stored(tmp_path, value, protocol))
    assert described(loaded) == described(value)
    jaxops.save_checkpoint(loaded, path := tmp_path / "b.pdparams")
    assert described(pickle.loads(path.read_bytes())) == described(jaxops.load_checkpoint(path)) == described(value)


@every_format
@pytest.mark.parametrize("name", ["single.pdopt", "single.pdparams", "ema.pdparams", "nested.pdparams"])
def test_paddles_files_are_saved_as_paddle_wrote_them(tmp_path, kind, name):
    jaxops.save_checkpoint(jaxops.load_checkpoint(source := FOLDER / "parts" / kind / name), tmp_path / name)
    assert described(pickle.loads((tmp_path / name).read_bytes())) == described(pickle.loads(source.read_bytes()))


def with_one_edited(arrays):
    arrays["head.bias"] = arrays["head.bias"] + 0
    return arrays


def merged_in_place(arrays):
    merged = jaxops.load_checkpoint(FOLDER / "parts/pir/blocks.pdparams")  # it has another table
    merged.clear()
    merged |= arrays
    return merged


@pytest.mark.parametrize(
    "handled",
    [
        with_one_edited,
        merged_in_place,
        copy.copy,
        copy.deepcopy,
        lambda arrays: arrays.copy(),
        lambda arrays: {} | arrays | {"head.bias": arrays["head.bias"]},
        lambda arrays: pickle.loads(pickle.dumps(arrays)),
        lambda arrays: jax.tree.map(jnp.asarray, arrays),
    ],
)
def test_a_checkpoint_that_is_read_and_written_again_keeps_its_table(tmp_path, handled):
    paddles = pickle.loads((source := FOLDER / "pir/flat.pdparams").read_bytes())
    jaxops.save_checkpoint(handled(jaxops.load_checkpoint(source)), tmp_path / "a.safetensors")
    jaxops.save_checkpoint({"model": jaxops.load_checkpoint(tmp_path / "a.safetensors")}, tmp_path / "nested")
    jaxops.save_checkpoint(handled(jaxops.load_checkpoint(tmp_path / "nested")["model"]), tmp_path / "flat")
    ours = pickle.loads((tmp_path / "flat").read_bytes())
    assert ours.pop(NAMES) == paddles.pop(NAMES) and bits(ours) == bits(paddles)


def test_checkpoints_that_share_a_jitted_function_keep_their_own_tables(tmp_path):
    step = jax.jit(lambda arrays: arrays)
    for name in ("single", "second"):  # they have the same keys
        source = FOLDER / f"parts/pir/{name}.pdparams"
        jaxops.save_checkpoint(step(jaxops.load_checkpoint(source)), tmp_path / name)
        assert pickle.loads((tmp_path / name).read_bytes())[NAMES] == pickle.loads(source.read_bytes())[NAMES]


def test_what_is_loaded_has_a_dicts_leaves_and_pickles_without_us(tmp_path):
    arrays = jaxops.load_checkpoint(source := FOLDER / "pir/flat.pdparams")
    paths = [[path for path, _ in jax.tree.leaves_with_path(tree)] for tree in (arrays, expected("pir")["weights"])]
    assert paths[0] == paths[1] and {type(key) for key in arrays} == {str}
    assert b"jaxops" not in pickle.dumps(arrays)
    jaxops.save_checkpoint(jaxops.load_checkpoint(stored(tmp_path, arrays)), tmp_path / "b")
    assert described(pickle.loads((tmp_path / "b").read_bytes())) == described(pickle.loads(source.read_bytes()))
    assert type(jaxops.load_checkpoint(stored(tmp_path, dict(arrays)))) is dict  # it has no table


def test_safetensors_come_and_go(tmp_path):
    paddles = [jaxops.load_checkpoint(FOLDER / f"parts/pir/single.{s}") for s in ("safetensors", "pdparams")]
    assert bits(paddles[0]) == bits(paddles[1])
    arrays = jaxops.load_checkpoint(FOLDER / "pir/dtypes.pdparams") | {"transposed": np.arange(6).reshape(2, 3).T}
    for extra in ({}, {"a_complex128": 1}, {"a_complex128": {"a": np.ones(1)}}):
        with pytest.raises(TypeError, match=r"a_complex128.*safetensors|safetensors.*a_complex128"):
            jaxops.save_checkpoint(arrays | extra, tmp_path / "a.safetensors")
    del arrays["a_complex128"]
    jaxops.save_checkpoint(arrays, path := tmp_path / "a.SAFETENSORS")
    assert bits(safetensors.numpy.load_file(path)) == bits(jaxops.load_checkpoint(path)) == bits(arrays)
    assert bits(jaxops.load_checkpoint(path.rename(tmp_path / "download"))) == bits(arrays)
    assert bits(jaxops.load_checkpoint(stored(tmp_path, {"a": arrays["scalar"]}).rename(path))).keys() == {"a"}


def test_bad_safetensors_name_their_cause(tmp_path, monkeypatch):
    whole, path = safetensors.numpy.save({"a": np.ones(9)}), tmp_path / "a.safetensors"
    for data, pattern in (
        (whole[:-1], "truncated or damaged"),
        (b"", "truncated or damaged"),
        ((2**50).to_bytes(8, "little") + whole[8:], "truncated or damaged"),
        (safetensors.numpy.save({"a": np.ones(9)}, {"jaxops.names": "[]"}), "truncated or damaged"),
        (safetensors.numpy.save({"a": np.ones(1, jnp.float8_e8m0fnu)}), "dtype F8_E8M0"),
        (b"<!DOCTYPE html>", "web page"),
    ):
        path.write_bytes(data)
        with pytest.raises(ValueError, match=rf"a\.safetensors.*{pattern}"):
            jaxops.load_checkpoint(path)
    path.write_bytes(whole)
    monkeypatch.setitem(sys.modules, "safetensors.numpy", None)
    with pytest.raises(ImportError, match="pip install 'safetensors"):
        jaxops.load_checkpoint(path)


@pytest.mark.parametrize("protocol", [2, 3, 4])
@pytest.mark.parametrize(("count", "sliced"), [(1, False), (100, False), (2, True)])
def test_reading_takes_little_more_memory_than_the_arrays(tmp_path, protocol, count, sliced):
    whole = np.random.default_rng(0).random(500_000, np.float32)
    arrays = {str(n): part for n, part in enumerate(np.split(whole, count))}
    split = {"UnpackBigParamInfor@@": {"big": {"OriginShape": whole.shape, "slices": list(arrays)}}} if sliced else {}
    path, read = stored(tmp_path, arrays | split, protocol), jaxops.load_checkpoint
    read(FOLDER / "pir/flat.pdparams")  # imports the reader
    tracemalloc.start()
    try:
        loaded, (_, peak) = read(path), tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert whole.nbytes < peak < 1.3 * whole.nbytes
    assert_equal(np.concatenate(list(loaded.values())), whole)


@pytest.mark.parametrize(
    ("name", "module", "parser"), [("a.pdparams", pickles, "load"), ("a.safetensors", safe_tensors, "_header")]
)
def test_a_checkpoint_that_shrinks_while_it_is_read_is_rejected(tmp_path, monkeypatch, name, module, parser):
    jaxops.save_checkpoint({"a": np.ones(100_000)}, path := tmp_path / name)
    parse = getattr(module, parser)
    monkeypatch.setattr(module, parser, lambda *arguments: (parse(*arguments), os.truncate(path, 100))[0])
    with pytest.raises(ValueError, match=f"{name}.*truncated"):
        jaxops.load_checkpoint(path)


def test_safetensors_never_maps_the_users_file(tmp_path, monkeypatch):
    arrays = {"b": np.arange(3.0), "empty": np.ones((0, 2)), "a": np.ones(2, jnp.float8_e4m3fn), "c": np.uint16([7])}
    safetensors.numpy.save_file(arrays, path := tmp_path / "a.safetensors")
    opened, real = [], safetensors.safe_open
    monkeypatch.setattr(safetensors, "safe_open", lambda name, *rest: (opened.append(str(name)), real(name, *rest))[1])
    assert bits(jaxops.load_checkpoint(path)) == bits(arrays)
    assert len(opened) == 1 and opened[0] != str(path) and not os.path.exists(opened[0])


@pytest.mark.parametrize(
    "arrays", [[np.ones(1)], {1.5: np.ones(1)}, {"a": [{1}]}, {"a": np.array([None])}, {"a": np.ones(1, "u2")}]
)
def test_save_checkpoint_rejects_what_paddle_would_not_read(tmp_path, arrays):
    with pytest.raises(TypeError, match="save_checkpoint: `arrays"):
        jaxops.save_checkpoint(arrays, tmp_path / "a.pdparams")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("protocol", [0, 2, 4])
def test_no_code_runs(tmp_path, protocol):
    class Maker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    with pytest.raises(ValueError, match=r"a\.pdparams.*refers to \w+\.mkdir"):
        jaxops.load_checkpoint(stored(tmp_path, {"a": Maker()}, protocol))
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("value", "pattern"),
    [
        ({"a": np.array([None])}, "object array"),
        ({"a": np.zeros(1, [("a", "O")])}, "dtype V8"),
        ({"a": np.ndarray}, "more than arrays"),
        ([np.ones(1)], "holds a list"),
        ({(1, 2): 3}, "neither text"),
        (b"", "not a pickle"),
        (b"\n<!doctype html><html>", "web page"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (b"\x80\4\x8e" + (2**50).to_bytes(8, "little") + b".", "only 1 remain"),
        (b"\x80\4}K\1)" + b"\x85" * 10**4 + b"s.", "nested more than 32"),
        (b"\x80\4}K\1]\x94h\0as.", "nested more than 32"),
        (b"\x80\4}K\1)" + b"q\0h\0\x86" * 30 + b"s.", "repeats its parts"),
        (b"\x80\2}K\1cnumpy\nndarray\n\x8a\6\0\0\0\0\0\1\x85Rs.", "damaged"),
        (b"\x80\2c_codecs\nencode\nq\0X\0\0\1\0" + b"a" * 2**16 + b"\x85q\1" + b"h\0h\1R" * 99, "many times its size"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_hostile_pickles_are_rejected(tmp_path, value, pattern):
    with pytest.raises(ValueError, match=rf"a\.pdparams.*{pattern}"):
        jaxops.load_checkpoint(stored(tmp_path, value))


@pytest.mark.parametrize("name", ["legacy/flat", "legacy/protocol2", "pir/nested", "pir/dtypes"])
def test_seeded_corruption_ends_in_our_error_or_a_load(tmp_path, name):
    whole, dice, errors = (FOLDER / f"{name}.pdparams").read_bytes(), random.Random(name), 0
    for _ in range(10 * int(os.environ.get("JAXOPS_CORRUPTIONS", 30))):
        data = bytearray(whole)
        for _ in range(dice.randint(1, 3)):
            start = dice.randrange(len(data))
            data[start : start + dice.choice([0, 1, 1, 9])] = dice.randbytes(1)
        try:
            assert isinstance(jaxops.load_checkpoint(stored(tmp_path, bytes(data))), dict)
        except ValueError as error:
            assert "a.pdparams" in str(error)
            errors += 1
    assert errors


@every_format
@pytest.mark.parametrize("name", ["flat", "nested"])
def test_a_checkpoint_goes_into_an_export_of_a_copy(kind, name):
    with pytest.warns(UserWarning, match=r"(?s)eager_tmp.*not in the checkpoint.*auxiliary\.weight.*not in the export"):
        model = jaxops.load(FOLDER / kind, checkpoint=FOLDER / kind / f"{name}.pdparams")
    assert all("_deepcopy_" in name for name in model.params)
    assert_close(model(expected(kind)[""]["x"]), expected(kind)[""]["y"])


def test_a_checkpoint_without_a_table_goes_by_the_exports_names(tmp_path):
    model = jaxops.load(FOLDER / "pir")
    arrays = {name: np.asarray(value) + 1 for name, value in (model.params | model.state).items()}
    jaxops.save_checkpoint(arrays, tmp_path / "a.pdparams")
    for checkpoint in (tmp_path / "a.pdparams", arrays):
        loaded = jaxops.load(FOLDER / "pir", checkpoint=checkpoint)
        assert_equal(loaded.params | loaded.state, arrays)


def test_what_does_not_match_is_listed_and_never_guessed(tmp_path):
    arrays = pickle.loads((FOLDER / "pir/flat.pdparams").read_bytes())
    arrays[NAMES]["head.weight"] = "linear_9.w_0"
    arrays["head.bias"] = np.ones(7, np.float32)
    del arrays["norm._mean"], arrays["twin.bias"]
    with pytest.raises(ValueError, match="does not match the export") as raised:
        jaxops.load(FOLDER / "pir", checkpoint=stored(tmp_path, arrays))
    for text in (
        "[2, 5] is not in",
        "head.bias: float32[7]",
        "[4] is not in",
        "head.weight (linear_9.w_0)",
        "ambiguous",
    ):
        assert text in str(raised.value)
