"""Compare generated programs with a live Paddle: `python -m tests.tools.fuzz --paddle PYTHON`.

Outputs are compared with Paddle Inference's run of the export, through `apply` and `predictor`. Paddle 2
loses a variable that a block writes in place, if that block does not run. Such exports are listed, but do not fail.
"""

import argparse
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import jax

from jaxops._graph import graph_pass
from tests.helpers import ROOT, grouped, numbered
from tests.programs import comparing, generator


def verdict(groups, name, folder, gradients):
    try:
        model = comparing.loaded(groups, name, folder)
    except ValueError as error:
        return "rejected at load", error
    samples = [groups[f"{name}/{n}"] for n in range(2)]
    try:
        for n, sample in enumerate(samples):
            comparing.check(model, sample, gradients and n == 0)
        comparing.assert_close(model.predictor()(samples[0]["x"]), numbered(samples[0], "y"))
    except AssertionError as error:
        return "DIFFERENT", error
    except (ValueError, TypeError) as error:
        return "FAILED", error
    return "agreed", None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--paddle", default=sys.executable, metavar="PYTHON", help="a Python that has Paddle")
    parser.add_argument("--seeds", type=int, nargs=2, default=(0, 500), metavar=("FIRST", "END"))
    parser.add_argument("--gradients", action="store_true", help="also compare them with eager Paddle's")
    parser.add_argument("--keep", type=Path, metavar="NPZ", help="store Paddle's answers here, or reuse them")
    options = parser.parse_args()
    counts, graph_pass.VERIFY = Counter(), True
    with tempfile.TemporaryDirectory() as temporary:
        path = options.keep or Path(temporary, "programs.npz")
        if not path.exists():
            command = [options.paddle, "-m", "tests.tools.oracle.export_programs", "--to", path, "--seeds"]
            subprocess.run([*command, *map(str, options.seeds)], cwd=ROOT, capture_output=True, check=True)
        groups = grouped(path)
        for seed in range(*options.seeds):
            name = f"seed {seed}"
            kind, error = "not run by Paddle", None
            if f"{name}/files" in groups:
                kind, error = verdict(groups, name, Path(temporary, name), options.gradients)
            if error and not all(comparing.agrees_with_itself(groups[f"{name}/{n}"]) for n in range(2)):
                kind += " where the export differs from eager Paddle"
            counts[kind] += 1
            if error:
                print(f"{name} {kind}: {' '.join(str(error).split())[:200]}\n{generator.program(seed)}\n", flush=True)
            jax.clear_caches() if seed % 50 == 49 else None
    print(", ".join(f"{count} {kind}" for kind, count in counts.items()))
    return bool(counts["DIFFERENT"] + counts["FAILED"])


if __name__ == "__main__":
    sys.exit(main())
