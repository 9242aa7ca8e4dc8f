"""Record real Paddle's answers for the tests. With Paddle 3.3.1: `python -m tests.tools.oracle.record [FAMILY ...]`.

Cases that are already recorded are kept, unless `--all` is given.
"""

import argparse
import json
import re
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import paddle
from paddle.base import core
from paddle.base.framework import OpProtoHolder

from tests.cases import FAMILIES, UNRECORDED
from tests.tools.oracle import answers, blocks, edges, programs

RECORDED = Path(__file__).parents[2] / "recorded"
PROGRAMS_OF_AN_OP = 2


def schemas(names):
    """What Paddle reports of each op."""
    versions, protos, reports = core.get_op_version_map(), OpProtoHolder.instance().op_proto_map, {}
    for name in sorted(names):
        if (proto := protos.get(name)) and name not in (
            "shape64",
            "interp_antialias",
        ):  # PIR ops, with no slot names of their own
            defaults = core.get_op_attrs_default_value(name.encode())
            reports[name] = {
                "inputs": [[slot.name, slot.dispensable, slot.duplicable] for slot in proto.inputs],
                "outputs": [[slot.name, slot.duplicable] for slot in proto.outputs],
                "attrs": [[a.name, defaults.get(a.name)] for a in proto.attrs if not a.name.startswith("op_")],
                "version": versions[name].version_id() if name in versions else 0,
            }
    return reports


def exported(case):
    """The case as a PIR `program`, with that program's outputs `p0`, `p1`, ..."""
    with tempfile.TemporaryDirectory() as folder:
        outputs = programs.export(case, answers.function_of(case.name), Path(folder, "model"))
        text = Path(folder, "model.json").read_bytes()
    return {"program": np.frombuffer(text, np.uint8)} | {f"p{name[1:]}": y for name, y in outputs.items()}


def recording(case):
    result = answers.answer(case)
    if case.name == "program":
        return exported(case)
    if case.description or not case.exported:
        return result
    try:
        return result | exported(case)
    except Exception:  # some functions work only eagerly, and a test fails if that leaves a PIR op without a program
        return result


def record(family, keep):
    path, old = RECORDED / f"{family}.npz", {}
    for name, value in np.load(path).items() if keep and path.exists() else ():
        key, _, item = name.rpartition("/")
        old.setdefault(key, {})[item] = value
    table, seen, failures = {}, Counter(), []
    for key, case in FAMILIES[family].items():
        try:
            group = old.get(key) or recording(case)
        except Exception as error:
            failures.append(f"Paddle rejects {case}: {' '.join(str(error).split())[-300:]}")
            continue
        names = set(re.findall(rb'"#":"1\.(\w+)"', bytes(group.get("program", b""))))
        if case.name == "program" or any(seen[name] < PROGRAMS_OF_AN_OP for name in names):
            seen.update(names)
        else:
            group = {item: value for item, value in group.items() if item[0] != "p"}
        table |= {f"{key}/{item}": value for item, value in group.items()}
    np.savez_compressed(path, **table)
    described = {case.description for case in FAMILIES[family].values() if case.description}
    described |= {name[3:] for name in UNRECORDED if name.startswith("op.") and family == "core"}
    text = json.dumps(schemas(described), separators=(",", ":")).replace('},"', '},\n"')
    path.with_suffix(".json").write_text(text + "\n", encoding="utf-8")
    return failures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", metavar="FAMILY", help=", ".join(FAMILIES))
    parser.add_argument("--all", action="store_true")
    options = parser.parse_args()
    assert paddle.__version__ == "3.3.1", paddle.__version__
    for family in options.families or FAMILIES:  # first, as these fork, which is unsafe once Paddle has threads
        edges.record(family, RECORDED / f"{family}_edges.json.gz", not options.all)
    failures = [line for family in options.families or FAMILIES for line in record(family, not options.all)]
    if not options.families:
        np.savez_compressed(RECORDED / "blocks.npz", **blocks.record())
    return "\n".join(failures) or None


if __name__ == "__main__":
    raise SystemExit(main())
