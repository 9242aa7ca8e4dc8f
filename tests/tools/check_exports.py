"""Compare exported models with Paddle's outputs: `python -m tests.tools.check_exports FOLDER ...`.

It finds each folder with an `io.npz` that holds the input `x`, or the inputs `x0`, `x1`, ..., and the outputs `y0`,
`y1`, ... With `x`, an optional `gx` is the gradient of the outputs' sum weighted by `cos(arange(size))`; with `x0`, of
their plain sum. Each model runs through `predictor`, and through `jit(apply)` where that can run it.
"""

import argparse
import sys
import time
from pathlib import Path

import jax
import numpy as np

import jaxops
from jaxops.errors import DynamicShapeError
from tests.helpers import numbered, weighted_sum


def relative_error(actual, expected):
    if np.shape(actual) != expected.shape:
        return np.inf
    difference = np.abs(np.asarray(actual, float) - expected).max(initial=0)
    return np.nan_to_num(difference / (np.abs(expected).max(initial=0) or 1), nan=np.inf)


def worst(outputs, expected):
    return max(relative_error(y, wanted) for y, wanted in zip(jax.tree.leaves(outputs), expected, strict=True))


def unpadded(outputs, expected):
    """Without the rows past Paddle's, if those are all padding."""
    pairs = zip(jax.tree.leaves(outputs), expected, strict=True)
    return [y[: len(wanted)] if y.ndim and wanted.ndim and (y[len(wanted) :] == -1).all() else y for y, wanted in pairs]


def errors_of(folder, ways):
    model, io, errors = jaxops.load(folder), dict(np.load(folder / "io.npz")), {}
    inputs, expected = [io["x"]] if "x" in io else numbered(io, "x"), numbered(io, "y")
    if "predictor" in ways:
        errors["predictor"] = worst(model.predictor()(*inputs), expected)
    if "apply" not in ways:
        return errors
    try:
        errors["apply"] = worst(unpadded(jax.jit(model.apply)(model.params, *inputs), expected), expected)
    except DynamicShapeError as error:
        print(f"(not by apply: {error.explanation})", end=" ")
    if "gx" in io:
        total = weighted_sum if "x" in io else lambda outputs: sum(y.sum() for y in jax.tree.leaves(outputs))
        gradient = jax.jit(jax.grad(lambda x, params: total(model.apply(params, x, *inputs[1:]))))
        errors["gradient"] = relative_error(gradient(inputs[0], model.params), io["gx"])
    return errors


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--tolerance", type=float, default=1e-3, help="of the largest expected value")
    parser.add_argument("--only", choices=("apply", "predictor"))
    options = parser.parse_args()
    folders = [io.parent for root in options.folders for io in sorted(root.rglob("io.npz"))]
    passed = 0
    for count, folder in enumerate(folders, 1):
        print(f"[{count}/{len(folders)}] {folder}", end=" ", flush=True)
        start = time.perf_counter()
        try:
            errors = errors_of(folder, [options.only] if options.only else ["apply", "predictor"])
        except (ValueError, TypeError) as error:
            print(f"FAILED: {error}")
            continue
        good = max(errors.values(), default=np.inf) <= options.tolerance
        passed += good
        figures = (f"{name} {error:.1e}" for name, error in errors.items())
        print(*figures, f"({time.perf_counter() - start:.1f} s)", "ok" if good else "FAILED")
        jax.clear_caches()
    print(f"{passed} passed, {len(folders) - passed} failed")
    return 0 if folders and passed == len(folders) else 1


if __name__ == "__main__":
    sys.exit(main())
