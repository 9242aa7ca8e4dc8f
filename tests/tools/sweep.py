"""Compare seeded random calls with a live Paddle: `python -m tests.tools.sweep --paddle PYTHON`.

Values and gradients are compared with Paddle 3.3.1. Each call is also exported by Paddle 2 or 3, loaded
here, and compared with that Paddle's run of it.
"""

import argparse
import pickle
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import jax
import numpy as np

from tests import cases
from tests.cases import dice
from tests.helpers import ROOT, assert_close, function_of, gradients_of, numbered, run_export

TOLERANCE = 1e-4


def compare_values(case, folder):
    with np.load(folder / "answer.npz") as answer:
        function = jax.jit(function_of(case)) if case.traceable else function_of(case)
        assert_close(function(*case.arrays()), numbered(answer, "y"), max(TOLERANCE, case.tolerance))


def compare_gradients(case, folder):
    with np.load(folder / "answer.npz") as answer:
        if any(name[0] == "g" for name in answer):
            for name, gradient in gradients_of(case).items():
                if name in answer:
                    assert_close(gradient, answer[name], max(TOLERANCE, 5 * case.tolerance))


def compare_export(case, folder):
    if "scale_grad_by_freq" in case.kwargs:  # it exports as an op that the registry does not have
        return
    if case.name == "nn.batch_norm" and case.kwargs.get("training", case.args[5:6] == (True,)):
        return  # a loaded model runs in inference mode
    if "moving_average" in case.name and not case.args[1].get("is_test"):
        return  # likewise
    with np.load(folder / "exported.npz") as answer:
        assert_close(run_export(case, folder / "model"), numbered(answer, "y"), max(TOLERANCE, case.tolerance))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--paddle", default=sys.executable, metavar="PYTHON", help="a Python that has Paddle")
    parser.add_argument("--seeds", type=int, default=40, help="draws of each family; 0 takes the case table")
    parser.add_argument("--only", default="", help="the draws whose module and name match this pattern")
    options = parser.parse_args()
    names = [name for name, draw in dice.DRAWS.items() if re.search(options.only, f"{draw.__module__}.{name}")]
    drawn = [dice.draw(name, seed) for name in names for seed in range(options.seeds)]
    chosen = list({case.key: case for case in drawn or cases.CASES if case.name != "program"}.values())
    counts = Counter()
    with tempfile.TemporaryDirectory() as temporary:
        root = Path(temporary)
        (root / "cases.pickle").write_bytes(pickle.dumps(chosen))
        print(f"asking Paddle for {len(chosen)} cases", flush=True)
        served = subprocess.run([options.paddle, "-m", "tests.tools.oracle.serve", root], cwd=ROOT, capture_output=True)
        if served.returncode:
            sys.exit(served.stderr.decode())
        for number, case in enumerate(chosen):
            for name, compare in (
                ("answer", compare_values),
                ("answer", compare_gradients),
                ("exported", compare_export),
            ):
                if not (root / case.key / f"{name}.npz").exists():
                    counts["skipped"] += 1  # Paddle rejected it, or crashed
                    continue
                try:
                    compare(case, root / case.key)
                    counts["passed"] += 1
                except (AssertionError, ValueError, TypeError) as error:
                    counts["failed"] += 1
                    print(f"{compare.__name__} {case}:", " ".join(str(error).split())[:260], flush=True)
            if number % 100 == 99:
                jax.clear_caches()
    print(", ".join(f"{counts[kind]} {kind}" for kind in ("passed", "failed", "skipped")))
    return bool(counts["failed"])


if __name__ == "__main__":
    sys.exit(main())
