"""The sweep's other half: answers pickled cases from a live Paddle, into a folder."""

import pickle
import sys
from pathlib import Path

import numpy as np

from tests.tools.oracle import answers, programs
from tests.tools.oracle.forks import forked


def _save(folder, name, compute):
    try:
        np.savez(folder / f"{name}.npz", **compute())
    except Exception as error:
        (folder / f"{name}.rejected").write_text(str(error), encoding="utf-8")


def _serve(case, folder):
    folder.mkdir()
    if programs.PADDLE_3:
        _save(folder, "answer", lambda: answers.answer(case))
    function = None if case.description else answers.function_of(case.name)
    if case.exported:
        _save(folder, "exported", lambda: programs.export(case, function, folder / "model"))


def main(root):
    for case in pickle.loads((root / "cases.pickle").read_bytes()):
        forked(_serve, case, root / case.key)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
