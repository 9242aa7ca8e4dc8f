"""Repeat the calls in the examples of Paddle's docstrings: `python -m tests.tools.check_docstrings --paddle PYTHON`.

Each call is made with x64 off and on, and may differ from Paddle's only as its family's `DOCSTRING_DIFFERENCES` say.
Random functions are compared by shape and dtype.
"""

import argparse
import pickle
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

from tests.cases import DOCSTRING_DIFFERENCES
from tests.cases.table import Tensor
from tests.helpers import ROOT
from tests.tools import replaying

TOLERANCE = 1e-4


def captured(python, names):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "calls.pickle")
        path.write_bytes(pickle.dumps(names))
        served = subprocess.run([python, "-m", "tests.tools.oracle.docstrings", path], cwd=ROOT, capture_output=True)
        if served.returncode:
            sys.exit(served.stderr.decode())
        return pickle.loads(path.read_bytes())


def _on_host(value):
    return value.values.astype(jnp.dtype(value.dtype)) if isinstance(value, Tensor) else value


def _on_device(value):
    return jax.device_put(_on_host(value)) if isinstance(value, Tensor) else value


def problem(name, args, kwargs, result):
    args, kwargs = jax.tree.map(_on_device, (args, {key: kwargs[key] for key in kwargs if key != "name"}))
    try:
        outputs = replaying.replayed(name, args, kwargs)
    except Exception as error:
        return replaying.raised(error)
    expected = [np.asarray(_on_host(y)) for y in jax.tree.leaves(result)]
    tolerance = None if replaying.is_random(name, args, kwargs) else TOLERANCE
    return replaying.differences(outputs, expected, [tolerance] * len(expected))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--paddle", default=sys.executable, metavar="PYTHON", help="a Python that has Paddle 3.3.1")
    parser.add_argument("--only", default="", metavar="PATTERN", help='the functions whose "family:name" it matches')
    parser.add_argument("--verbose", action="store_true", help="also print the accepted differences")
    options = parser.parse_args()
    names = [name for name in replaying.public_functions() if replaying.is_chosen(options.only, name)]
    examples = captured(options.paddle, names)
    calls = {pickle.dumps(call): call for example in examples for call in example or ()}.values()
    print(f"{len(calls)} calls in {len(examples)} examples, of which {examples.count(None)} did not run", flush=True)
    counts = Counter()
    for name, args, kwargs, result in calls:
        text = ", ".join([*map(repr, args), *(f"{key}={value!r}" for key, value in kwargs.items())])
        verdict = "agree"
        for x64 in (True, False):
            with jax.enable_x64(x64):
                found = problem(name, args, kwargs, result)
            if found and verdict != "failed":
                line = f"{name}({' '.join(text.split())[:300]}){'' if x64 else ' with x64 off'}: {found}"
                verdict = "accepted" if replaying.acceptance(DOCSTRING_DIFFERENCES, name, line) else "failed"
                if verdict == "failed" or options.verbose:
                    print(verdict, line, flush=True)
        counts[verdict] += 1
    return replaying.summary(counts, DOCSTRING_DIFFERENCES)


if __name__ == "__main__":
    sys.exit(main())
