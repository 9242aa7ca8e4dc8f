"""The sweep's other half: answers pickled cases from a live Paddle, into a folder."""

import os
import pickle
import signal
import sys
from pathlib import Path

import numpy as np

from tests.oracle import answers, programs


def _save(folder, name, compute):
    try:
        np.savez(folder / f"{name}.npz", **compute())
    except Exception as error:
        (folder / f"{name}.refused").write_text(str(error))


def _serve(case, folder):
    folder.mkdir()
    if programs.PADDLE_3:
        _save(folder, "answer", lambda: answers.answer(case))
    function = None if case.description else answers.function_of(case.name)
    if case.exported:
        _save(folder, "exported", lambda: programs.export(case, function, folder / "model"))


def main(root):
    for case in pickle.loads((root / "cases.pickle").read_bytes()):
        if child := os.fork():  # some arguments crash or hang Paddle
            os.waitpid(child, 0)
        else:
            signal.alarm(10)
            _serve(case, root / case.key)
            os._exit(0)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
