"""Every PIR op that we read has a small program, recorded from real Paddle with its outputs."""

import re

import pytest

from jaxops._base.declare import DECLARED
from tests import helpers
from tests.cases import FAMILIES
from tests.helpers import answer, assert_close, numbered, run_export, thinned

PROGRAMS = [
    (family, case) for family, cases in FAMILIES.items() for case in cases.values() if "program" in answer(case)
]


def op_names(text):
    return {
        name
        for found in re.findall(r'"#":"1\.(\w+)"', bytes(text).decode())
        for name in (found, found.removesuffix("_"))
    }


# For each name, the program with the fewest other ops.
_BY_SIZE = sorted((case for _, case in PROGRAMS), key=lambda case: -len(op_names(answer(case)["program"])))
SMALLEST = {name: case for case in _BY_SIZE for name in op_names(answer(case)["program"])}
_ROWS = thinned([c for _, c in PROGRAMS], len(PROGRAMS), lambda case: any(case is c for c in SMALLEST.values()))


@pytest.mark.parametrize("case", _ROWS, ids=[f"family:{f}-{c!r}"[:130] for f, c in PROGRAMS])
def test_a_program_gives_paddles_outputs(tmp_path, case):
    (tmp_path / "model.json").write_bytes(answer(case)["program"])
    assert_close(run_export(case, tmp_path), numbered(answer(case), "p"), case.tolerance)


def test_every_pir_name_has_a_program():
    others = (op_names(group.get("inference.json", b"")) for group in helpers.recorded("programs_pir").values())
    recorded = set(SMALLEST).union(*others)
    declared = {form.name or name for name, op in DECLARED.items() if name[0] != "_" for form in op.pir}
    assert sorted(declared - recorded) == ["memcpy_h2d", "sync_batch_norm"]  # GPU only: below, and in test_nn.py


def test_a_copy_to_the_gpu_changes_no_value(tmp_path):
    """Paddle cannot run this one op on CPU, so its program is that of the copy back."""
    (case,) = (case for _, case in PROGRAMS if b"memcpy_d2h" in bytes(answer(case)["program"]))
    (tmp_path / "model.json").write_bytes(bytes(answer(case)["program"]).replace(b"memcpy_d2h", b"memcpy_h2d"))
    assert_close(run_export(case, tmp_path), case.arrays())
