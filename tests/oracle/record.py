"""Record real Paddle's answers for the tests. With Paddle 3.3.1: `python -m tests.oracle.record`."""

import json
import re
from pathlib import Path

import numpy as np
import paddle
from paddle.base import core
from paddle.base.framework import OpProtoHolder

from tests.cases import CASES
from tests.oracle import answers, blocks

RECORDED = Path(__file__).parents[1] / "recorded"


def schemas():
    """What Paddle reports of each op in the docs' table."""
    table = (RECORDED.parents[1] / "docs" / "op-table.md").read_text()
    versions, protos, reports = core.get_op_version_map(), OpProtoHolder.instance().op_proto_map, {}
    for name in re.findall(r"^\| `(\w+)`", table, re.MULTILINE):
        if (proto := protos.get(name)) and name != "shape64":  # a PIR op, with no slot names of its own
            defaults = core.get_op_attrs_default_value(name.encode())
            reports[name] = {
                "inputs": [[slot.name, slot.dispensable, slot.duplicable] for slot in proto.inputs],
                "outputs": [[slot.name, slot.duplicable] for slot in proto.outputs],
                "attrs": [[a.name, defaults.get(a.name)] for a in proto.attrs if not a.name.startswith("op_")],
                "version": versions[name].version_id() if name in versions else 0,
            }
    return reports


def main():
    assert paddle.__version__ == "3.3.1", paddle.__version__
    table = {}
    for case in CASES:
        try:
            table |= {f"{case.key}/{name}": value for name, value in answers.answer(case).items()}
        except Exception as error:
            error.add_note(f"while recording {case}")
            raise
    np.savez_compressed(RECORDED / "cases.npz", **table)
    (RECORDED / "schemas.json").write_text(json.dumps(schemas(), separators=(",", ":")).replace('},"', '},\n"') + "\n")
    np.savez_compressed(RECORDED / "blocks.npz", **blocks.record())


if __name__ == "__main__":
    main()
