"""Compare exported models with Paddle's outputs: `python -m tests.check_exports FOLDER ...`.

It finds each folder with an `io.npz` that holds the input `x`, the outputs `y0`, `y1`, ... and optionally
`gx`, the gradient with respect to `x` of the outputs' sum weighted by `cos(arange(size))`.
"""

import argparse
import sys
import time
from pathlib import Path

import jax
import numpy as np

import jaxops
from tests.helpers import weighted_sum


def relative_error(actual, expected):
    if np.shape(actual) != expected.shape:
        return np.inf
    return np.nan_to_num(np.abs(np.asarray(actual, float) - expected).max() / np.abs(expected).max(), nan=np.inf)


def errors_of(folder):
    model = jaxops.load(folder)
    with np.load(folder / "io.npz") as io:
        outputs = jax.tree.leaves(model.apply(model.params, io["x"]))
        assert len(outputs) == sum(name[0] == "y" for name in io), "another number of outputs"
        errors = {"output": max(relative_error(y, io[f"y{n}"]) for n, y in enumerate(outputs))}
        if "gx" in io:
            gradient = jax.jit(jax.grad(lambda x, params: weighted_sum(model.apply(params, x))))(io["x"], model.params)
            errors["gradient"] = relative_error(gradient, io["gx"])
    return errors


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--tolerance", type=float, default=1e-3, help="of the largest expected value")
    options = parser.parse_args()
    folders = [io.parent for root in options.folders for io in sorted(root.rglob("io.npz"))]
    passed = 0
    for count, folder in enumerate(folders, 1):
        print(f"[{count}/{len(folders)}] {folder}", end=" ", flush=True)
        start = time.perf_counter()
        try:
            errors = errors_of(folder)
        except (ValueError, TypeError) as error:
            print(f"FAILED: {error}")
            continue
        good = max(errors.values()) <= options.tolerance
        passed += good
        figures = (f"{name} {error:.1e}" for name, error in errors.items())
        print(*figures, f"({time.perf_counter() - start:.1f} s)", "ok" if good else "FAILED")
        jax.clear_caches()
    print(f"{passed} passed, {len(folders) - passed} failed")
    return 0 if folders and passed == len(folders) else 1


if __name__ == "__main__":
    sys.exit(main())
