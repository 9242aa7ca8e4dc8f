"""Schemas, versions, bad descriptions and shape inference."""

import dataclasses
import json
import random
import re

import jax
import numpy as np
import pytest

from jaxops import registry
from jaxops._registry import attributes
from jaxops._registry.records import RECORDS
from jaxops.registry import infer_shape, run, schema
from tests import cases
from tests.cases import CASES, FAMILIES, UNCOMPARED, UNRECORDED
from tests.helpers import RECORDED, answer, assert_close, assert_equal, compared_outputs, counting, numbered, thinned
from tests.tools import replaying

X = counting(2, 3)
REPORTED = {
    k: v
    for family in FAMILIES
    for k, v in json.loads((RECORDED / f"{family}.json").read_text(encoding="utf-8")).items()
}
DESCRIBED = [case for case in CASES if case.description and case.traceable]
# Ours alone: what PIR's form of the op has, what Paddle 2 meant, or what Paddle lists as an extra.
ADDITIONS = {"dtype", "threshold", "beta", "Seed", "axis", "half_away_from_zero", "minus_one_runs_to_start"}
ADDITIONS |= {"size_one_takes_first"}
REQUIRED_HERE = {("group_norm", "groups"), ("nanmedian", "keepdim")}  # Paddle's default is of no use, or in doubt


# To Paddle a tensor array is one variable, and here a repeated slot.
@pytest.mark.parametrize("name", [name for name in REPORTED if "array" not in name])
def test_schema_agrees_with_paddle(name):
    ours, theirs = schema(name), REPORTED[name]
    added = ADDITIONS | {item.partition(".")[2] for item in cases.ADDITIONS if item.startswith(f"{name}.")}
    inputs = {slot: (optional, repeated) for slot, optional, repeated in theirs["inputs"]}
    for slot in ours.inputs.values():
        if slot.name in inputs:
            assert slot.repeated == inputs[slot.name][1]
            assert slot.optional == inputs[slot.name][0] or name in ("assign", "range", "linspace", "deformable_conv")
    assert ours.inputs.keys() - inputs.keys() <= added
    outputs = {slot: repeated for slot, repeated in theirs["outputs"]}
    assert {slot.name: slot.repeated for slot in ours.outputs.values()}.items() <= outputs.items()
    assert {f"{name}.{slot}" for slot in outputs.keys() - ours.outputs.keys()} <= UNCOMPARED.keys()

    defaults = dict(theirs["attrs"])
    assert ours.attrs.keys() - defaults.keys() <= added
    for attr, default in defaults.items():
        if attr not in ours.attrs:
            assert attr in {
                *attributes.IGNORED,
                *attributes.IDLE,
                *RECORDS[name].declaration.ignored,
            }
        elif default not in (None, "") and attr != "interp_method" and (name, attr) not in REQUIRED_HERE:
            expected = tuple(default) if isinstance(default, list) else default
            assert ours.attrs[attr].default == pytest.approx(expected)
    assert ours.version >= theirs["version"]  # Paddle 3 has dropped some of Paddle 2's histories


def test_every_op_has_a_row_in_the_case_table():
    wanted = {*(f"op.{name}" for name in registry.names()), *replaying.public_functions(of_dtypes=True)}
    assert wanted - {case.name for case in CASES} == UNRECORDED.keys()


def test_ops_that_paddle_3_cannot_run():
    image = counting(1, 2, 3, 3)
    padded = run("pad2d", {"X": image}, {"paddings": [1, 0, 2, 1], "mode": "edge"})["Out"]
    assert_equal(padded, np.pad(image, [(0, 0), (0, 0), (1, 0), (2, 1)], "edge"))
    statistics = {"X": image, "Mean": np.ones(2), "Variance": np.full(2, 4.0)}
    assert_close(run("sync_batch_norm", statistics, {"is_test": True, "epsilon": 0.0})["Y"], (image - 1) / 2)
    assert_equal(run("unsqueeze", {"X": X}, {"axes": [1, 0]})["Out"], X[None, None])
    attrs = {"trans_axis": [1, 0], "flatten_axis": 1, "concat_axis": 0}
    assert_equal(run("fusion_transpose_flatten_concat", {"X": [X, X]}, attrs)["Out"], np.vstack([X.T, X.T]))


def test_core_schemas():
    grads = {name: schema(name).grad for name in ("roll", "stack", "unsqueeze", "as_real", "as_complex")}
    assert list(grads.values()) == ["roll_grad", "stack_grad", "unsqueeze_grad", "as_complex", "as_real"]
    assert schema("fusion_transpose_flatten_concat").grad is None
    assert {schema(name).grad for name in registry.names()} <= {None, *registry.names()}
    assert schema("roll").version == REPORTED["roll"]["version"] == 2
    assert "version 1: axis replaced dims" in str(schema("roll"))
    with pytest.raises(dataclasses.FrozenInstanceError):
        schema("roll").grad = None
    with pytest.raises(TypeError):
        schema("roll").attrs["axis"] = None


def test_grad_ops_use_paddles_slots():
    attrs = {"shifts": [1], "axis": [1]}
    assert_equal(run("roll_grad", {"X": X, "Out@GRAD": X}, attrs)["X@GRAD"], np.roll(X, -1, 1))
    assert_equal(run("stack_grad", {"Y@GRAD": X}, {"axis": 1})["X@GRAD"], list(X.T))
    assert_equal(run("unsqueeze_grad", {"X": X, "Out@GRAD": X[None]}, {"axes": [0]})["X@GRAD"], X)
    forward = run("unsqueeze2", {"X": X}, {"axes": [1, 0]})
    assert forward["XShape"].shape == (0, 2, 3)
    assert_equal(run("unsqueeze2_grad", {"XShape": forward["XShape"], "Out@GRAD": forward["Out"]}, {})["X@GRAD"], X)


def test_tensors_win_over_attributes():
    rolled = jax.vmap(lambda s: run("roll", {"X": X, "ShiftsTensor": s}, {"shifts": [0], "axis": [1]})["Out"])
    assert_equal(jax.jit(rolled)(np.array([[1], [2]])), np.stack([np.roll(X, 1, 1), np.roll(X, 2, 1)]))
    for given in ({"AxesTensor": np.array([1, 0])}, {"AxesTensorList": [np.array([1]), np.array(0)]}):
        assert run("unsqueeze2", {"X": X} | given, {"axes": [2]})["Out"].shape == (1, 2, 1, 3)
    shapes = {"ShapeTensor": [np.array(3), np.array([-1])], "Shape": np.array([6])}
    assert run("reshape2", {"X": X} | shapes, {"shape": [1, 6]})["Out"].shape == (3, 2)
    bounds = {"Start": np.array([1]), "End": np.array([6]), "Step": np.array([2])}
    assert run("range", bounds, {})["Out"].tolist() == [1, 3, 5]


def test_old_descriptions_are_upgraded():
    assert_equal(run("roll", {"X": X}, {"shifts": [1], "dims": [1]}, version=0)["Out"], np.roll(X, 1, 1))
    assert_equal(run("roll", {"X": X}, {"shifts": [1], "axis": [1]}, version=1)["Out"], np.roll(X, 1, 1))
    old = {"shape": [2], "dtype": 2, "fp32_values": [], "int32_values": [4, 5], "int64_values": []}
    assert run("assign_value", {}, old, version=0)["Out"].tolist() == [4, 5]


def test_paddle_2_meanings():
    attrs = {"axes": [1], "starts": [2], "ends": [-1], "strides": [-1], "minus_one_runs_to_start": True}
    assert_equal(run("strided_slice", {"Input": X}, attrs)["Out"], X[:, ::-1])
    attrs = {"out_h": 1, "out_w": 1, "align_corners": False, "align_mode": 0}
    resized = [
        run(op, {"X": 1 + X[None, None]}, attrs)["Out"].item() for op in ("bilinear_interp", "bilinear_interp_v2")
    ]
    assert resized == [1, 1]
    stored = {"scale": [float(np.float32(2.3))] * 2}
    stored["scale_precision"] = "float32"
    assert infer_shape("nearest_interp_v2", {"X": (1, 1, 10, 10)}, stored) == {"Out": (1, 1, 23, 23)}
    assert run("round", {"X": np.array([-0.5, 2.5])}, {"half_away_from_zero": True})["Out"].tolist() == [
        -1,
        3,
    ]


def test_attributes_without_effect_are_ignored():
    attrs = {"use_mkldnn": True, "op_role": 0, "op_callstack": ["x"], "fuse_relu": False}
    assert_equal(run("relu", {"X": X}, attrs)["Out"], X)


@pytest.mark.parametrize(
    ("name", "inputs", "attrs", "version", "error", "pattern"),
    [
        ("rol", {}, {}, None, ValueError, "unknown op 'rol'; did you mean 'roll'"),
        ("roll", {}, {}, None, ValueError, "missing input 'X'"),
        ("roll", {"x": X}, {}, None, ValueError, "unknown input 'x'; did you mean 'X'"),
        (
            "roll",
            {"X": X},
            {"shift": [1]},
            None,
            ValueError,
            "unknown attribute 'shift'; did you mean 'shifts'",
        ),
        ("roll", {"X": X}, {"shifts": [1], "dims": [1]}, None, ValueError, "`dims` became `axis`.*version=0"),
        ("roll", {"X": X}, {"shifts": [1], "dims": [1]}, 1, ValueError, "`dims` became `axis`"),
        ("roll", {"X": X}, {"shifts": [1], "axis": [1]}, 0, ValueError, "`axis` came with version 1"),
        (
            "roll",
            {"X": X, "ShiftsTensor": np.array(1)},
            {},
            1,
            ValueError,
            "`ShiftsTensor` came with version 2",
        ),
        ("roll", {"X": X}, {"shifts": [1]}, 3, ValueError, r"`version` must lie in \[0, 2\]"),
        ("roll", {"X": X}, {"shifts": [1.5]}, None, TypeError, r"`shifts` must be of type list\[int\]"),
        ("roll", {"X": X}, {"shifts": 1}, None, TypeError, r"`shifts` must be of type list\[int\]"),
        ("roll", {"X": [X]}, {"shifts": [1]}, None, TypeError, "`X` must be a JAX or NumPy array"),
        ("roll", [X], {}, None, TypeError, "`inputs` must be a dict"),
        ("stack", {"X": X}, {}, None, TypeError, "`X` must be a list or tuple"),
        ("stack", {"X": [X]}, {"axis": True}, None, TypeError, "`axis` must be of type int"),
        ("stack", {"X": [X]}, {"axis": None}, None, TypeError, "`axis` must be of type int"),
        ("unsqueeze", {"X": X}, {}, None, ValueError, "missing attribute 'axes'"),
    ],
)
def test_bad_descriptions_are_rejected(name, inputs, attrs, version, error, pattern):
    with pytest.raises(error, match=pattern):
        run(name, inputs, attrs, version=version)


def shapes_of(tree, size=int):
    return {
        k: [tuple(map(size, x.shape)) for x in v] if isinstance(v, list) else tuple(map(size, v.shape))
        for k, v in tree.items()
    }


@pytest.mark.parametrize("case", thinned(DESCRIBED, 3), ids=lambda case: case.key)
def test_inferred_shapes_never_contradict_paddle(case):
    (inputs, attrs), _ = case.filled(case.arrays())
    actual = infer_shape(case.description, shapes_of(inputs), attrs)
    compared = jax.tree.leaves(
        [actual[slot] for slot in compared_outputs(case.description)], lambda x: type(x) is tuple
    )
    assert compared == [y.shape for y in numbered(answer(case), "y")]
    if case.description in (
        "unbind",
        "gather_nd",
        "prelu",
        "squeeze2",
    ):  # there a size decides a rank or a count
        return
    dice = random.Random(case.key)
    hidden = shapes_of(inputs, lambda size: -1 if size > 1 and dice.random() < 0.5 else size)
    try:
        inferred = infer_shape(case.description, hidden, attrs)
    except ValueError as error:  # JAX's own code needs some sizes of these ops, and so does the rounding of a scale
        assert re.match("(lu|lstsq|trace|searchsorted): cannot decide|interpolate.*how it rounds", str(error))
        return
    assert jax.tree.structure(inferred) == jax.tree.structure(actual)
    assert all(size in (-1, true) for size, true in zip(jax.tree.leaves(inferred), jax.tree.leaves(actual)))


@pytest.mark.parametrize("seed", range(4))
def test_inference_rejects_what_the_core_ops_reject(seed):
    dice = random.Random(seed)

    def some(low, high, most=3):
        return [dice.randint(low, high) for _ in range(dice.randint(0, most))]

    def outcome(function):
        try:
            return function()
        except (ValueError, TypeError) as error:
            return str(error)

    for _ in range(15):
        x, y = (np.zeros(some(1, 2, 2), np.float32) for _ in range(2))
        fused = {
            "trans_axis": dice.sample(range(x.ndim), x.ndim),
            "flatten_axis": dice.randint(0, 2),
            "concat_axis": 1,
        }
        for name, inputs, attrs in (
            ("roll", {"X": x}, {"shifts": some(-3, 3, 2), "axis": some(-2, 2, 2)}),
            ("unsqueeze", {"X": x}, {"axes": some(-4, 4)}),
            ("unsqueeze2", {"X": x}, {"axes": some(-4, 4)}),
            ("stack", {"X": [x, y]}, {"axis": dice.randint(-3, 3)}),
            ("as_complex", {"X": x}, {}),
            ("fusion_transpose_flatten_concat", {"X": [x, y]}, fused),
        ):
            ran = outcome(lambda: shapes_of(run(name, inputs, attrs)))  # noqa: B023
            assert outcome(lambda: infer_shape(name, shapes_of(inputs), attrs)) == ran  # noqa: B023


FUSED = {"trans_axis": [0, 2, 3, 1], "flatten_axis": 1, "concat_axis": 1}


@pytest.mark.parametrize(
    ("name", "inputs", "attrs", "expected"),
    thinned(
        [
            ("stack", {"X": [(-1, 3), (5, -1), (-1, -1)]}, {}, (3, 5, 3)),
            ("stack", {"X": [(-1, 3), (0, 3)]}, {}, (2, 0, 3)),
            ("stack", {"X": [(-1, 3)] * 300}, {}, (300, -1, 3)),
            ("as_complex", {"X": (4, -1)}, {}, (4,)),
            ("as_real", {"X": (-1,)}, {}, (-1, 2)),
            ("roll", {"X": (-1, 3), "ShiftsTensor": (-1,)}, {"axis": [0, 1]}, (-1, 3)),
            ("roll", {"X": ()}, {"shifts": [1]}, ()),
            ("unsqueeze2", {"X": (2, 3), "AxesTensor": (2,)}, {}, (-1, -1, -1, -1)),
            ("unsqueeze_grad", {"X": (5, -1), "Out@GRAD": (1, -1, 3)}, {"axes": [0]}, (5, 3)),
            ("fusion_transpose_flatten_concat", {"X": [(-1, 4, 2, 2), (-1, 6, 1, 1)]}, FUSED, (-1, 22)),
            ("fusion_transpose_flatten_concat", {"X": [(-1, 4, -1, 2), (7, 6, 1, 1)]}, FUSED, (7, -1)),
            (
                "fusion_transpose_flatten_concat",
                {"X": [(-1, 2, 4, 2), (6, 3, 2, 1)]},
                FUSED | {"flatten_axis": 2},
                (12, 7),
            ),
            (
                "fusion_transpose_flatten_concat",
                {"X": [(-1, 2, -1, 2), (-1, 3, 2, 1)]},
                FUSED | {"flatten_axis": 2},
                (-1, 7),
            ),
            ("reshape2", {"X": (-1, 12)}, {"shape": [-1, 5]}, (-1, 5)),
            ("conv2d", {"Input": (-1, 3, -1, 8), "Filter": (4, 3, 3, 3)}, {"strides": [2, 2]}, (-1, 4, -1, 3)),
            ("conv2d_transpose", {"Input": (1, 3, 4, 4), "Filter": (3, 2, -1, 3)}, {"strides": [2, 2]}, (1, 2, -1, 9)),
            ("lookup_table_v2", {"Ids": (2, 3), "W": (-1, 8)}, {"padding_idx": 1}, (2, 3, 8)),
            (
                "deformable_conv_v1",
                {"Input": (-1, 4, 3, -1), "Offset": (-1, -1, 1, 3), "Filter": (5, -1, -1, 2)},
                {},
                (-1, 5, 1, 3),
            ),
        ],
        3,
    ),
)
def test_unknown_sizes(name, inputs, attrs, expected):
    assert next(iter(infer_shape(name, inputs, attrs).values())) == expected


def test_unknown_sizes_hide_no_mismatch():
    with pytest.raises(ValueError, match=r"x\[1\]"):
        infer_shape("stack", {"X": [(-1, 3), (-1, 4)]}, {})
    with pytest.raises(ValueError, match=r"x\[2\]"):
        infer_shape("stack", {"X": [(-1,), (4,), (5,)]}, {})
    with pytest.raises(ValueError, match="at least -1"):
        infer_shape("as_real", {"X": (-2,)}, {})
