"""Compare seeded random calls with a live Paddle: `python -m tests.sweep --paddle PYTHON`.

Values and gradients are compared with Paddle 3.3.1. Each call is also exported by Paddle 2 or 3, loaded
here, and compared with that Paddle's run of it.
"""

import argparse
import pickle
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import jax
import numpy as np

import jaxops
from tests import cases
from tests.cases import draws
from tests.helpers import ROOT, assert_close, function_of, gradients_of, numbered

TOLERANCE = 1e-4


def compare_values(case, folder):
    with np.load(folder / "answer.npz") as answer:
        assert_close(jax.jit(function_of(case))(*case.arrays()), numbered(answer, "y"), TOLERANCE)


def compare_gradients(case, folder):
    with np.load(folder / "answer.npz") as answer:
        if any(name[0] == "g" for name in answer):
            for name, gradient in gradients_of(case).items():
                if name in answer:
                    assert_close(gradient, answer[name], TOLERANCE)


def compare_export(case, folder):
    if "scale_grad_by_freq" in case.kwargs:  # it exports as an op that the registry does not have
        return
    if case.name == "nn.batch_norm" and case.kwargs.get("training", case.args[5:6] == (True,)):
        return  # a loaded model runs in inference mode
    model = jaxops.load(folder / "model")
    given = {f"x{n}": x for n, x in enumerate(case.arrays())}
    with np.load(folder / "exported.npz") as answer:
        inputs = [given[tensor.name] for tensor in model._graph.inputs]  # an export drops unused ones
        assert_close(model.apply(model.params, *inputs), numbered(answer, "y"), TOLERANCE)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--paddle", default=sys.executable, metavar="PYTHON", help="a Python that has Paddle")
    parser.add_argument("--seeds", type=int, default=40, help="draws of each family; 0 takes the case table")
    parser.add_argument("--only", default="", help="the families whose name contains this")
    options = parser.parse_args()
    drawn = [draws.draw(name, seed) for name in draws.DRAWS if options.only in name for seed in range(options.seeds)]
    chosen = list({case.key: case for case in drawn or cases.CASES}.values())
    counts = Counter()
    with tempfile.TemporaryDirectory() as temporary:
        root = Path(temporary)
        (root / "cases.pickle").write_bytes(pickle.dumps(chosen))
        print(f"asking Paddle for {len(chosen)} cases", flush=True)
        served = subprocess.run([options.paddle, "-m", "tests.oracle.serve", root], cwd=ROOT, capture_output=True)
        if served.returncode:
            sys.exit(served.stderr.decode())
        for number, case in enumerate(chosen):
            for name, compare in (
                ("answer", compare_values),
                ("answer", compare_gradients),
                ("exported", compare_export),
            ):
                if not (root / case.key / f"{name}.npz").exists():
                    counts["skipped"] += 1  # Paddle refused it, or crashed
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
