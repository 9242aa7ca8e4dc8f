"""Every PIR op that we read has a small program, recorded from real Paddle with its outputs."""

import json
import re

import pytest

from jaxops._base.declare import DECLARED
from tests import helpers
from tests.cases import FAMILIES
from tests.helpers import answer, assert_close, fused_by_numpy, numbered, run_export, thinned

PROGRAMS = [
    (family, case) for family, cases in FAMILIES.items() for case in cases.values() if "program" in answer(case)
]


def op_names(text):
    return {
        name
        for found in re.findall(r'"#":"1\.(\w+)"', bytes(text).decode())
        for name in (found, found.removesuffix("_"))
    }


_ROWS = thinned([c for _, c in PROGRAMS], 9)


@pytest.mark.parametrize("case", _ROWS, ids=[f"family:{f}-{c!r}"[:130] for f, c in PROGRAMS])
def test_a_program_gives_paddles_outputs(tmp_path, case):
    (tmp_path / "model.json").write_bytes(answer(case)["program"])
    assert_close(run_export(case, tmp_path), numbered(answer(case), "p"), case.tolerance)


def test_every_pir_name_has_a_program():
    groups = (group for name in ("programs_pir", "random", "gpu_ops") for group in helpers.recorded(name).values())
    others = (op_names(group.get("inference.json", b"")) for group in groups)
    recorded = set().union(*(op_names(answer(case)["program"]) for _, case in PROGRAMS), *others)
    declared = {form.name or name for name, op in DECLARED.items() if name[0] != "_" for form in op.pir}
    gpu_only = ["fusion_transpose_flatten_concat", "memcpy_h2d", "sync_batch_norm"]  # below, and in test_nn.py
    assert sorted(declared - recorded) == gpu_only


def test_a_copy_to_the_gpu_changes_no_value(tmp_path):
    """Paddle cannot run this one op on CPU, so its program is that of the copy back."""
    (case,) = (case for _, case in PROGRAMS if b"memcpy_d2h" in bytes(answer(case)["program"]))
    (tmp_path / "model.json").write_bytes(bytes(answer(case)["program"]).replace(b"memcpy_d2h", b"memcpy_h2d"))
    assert_close(run_export(case, tmp_path), case.arrays())


def test_the_fused_op_loads(tmp_path):
    """Paddle has it on GPU alone, so its program is a stack's, whose operand is a list too."""
    (case,) = (case for _, case in PROGRAMS if case.args[:1] == ("paddle.stack([x, y])",))
    order = {"#": "0.a_array", "D": [{"#": "0.a_i32", "D": axis} for axis in (2, 0, 1)]}
    attrs = {"trans_axis": order, "flatten_axis": {"#": "0.a_i32", "D": 2}, "concat_axis": {"#": "0.a_i32", "D": 1}}
    fused = {"#": "1.fusion_transpose_flatten_concat", "A": [{"N": name, "AT": at} for name, at in attrs.items()]}
    program = json.loads(
        bytes(answer(case)["program"]), object_hook=lambda op: op | fused if op.get("#") == "1.stack" else op
    )
    (tmp_path / "model.json").write_text(json.dumps(program), encoding="utf-8")
    assert_close(run_export(case, tmp_path), fused_by_numpy(case.arrays(), (2, 0, 1), 2, 1))
