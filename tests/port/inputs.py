"""The inputs of the functions in `paddle_code.py`, by parameter name. Paddle's environment reads it too."""

import inspect

import numpy as np

_rng = np.random.RandomState(0)
INPUTS = {
    "x": _rng.randn(2, 3, 4).astype("float32"),
    "y": _rng.randn(2, 3, 4).astype("float32"),
    "image": _rng.randn(2, 4, 6, 6).astype("float32"),
    "scores": _rng.randn(5, 4).astype("float32"),
    "chances": _rng.uniform(0.1, 0.9, (5, 4)).astype("float32"),
    "labels": np.int64([0, 3, 1, 3, 2]),
    "index": np.int64([2, 0]),
    "mask": _rng.rand(2, 3, 4) < 0.5,
    "pixels": np.uint8([[200, 100], [250, 3]]),
}


def names_for(function):
    """The gradient is with respect to the first."""
    return list(inspect.signature(function).parameters)


def examples(namespace):
    return {name: value for name, value in namespace.items() if inspect.isfunction(value) and name.startswith("uses_")}
