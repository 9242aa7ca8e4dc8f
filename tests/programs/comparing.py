"""Compares a loaded program with Paddle's recording of it."""

import jax
import numpy as np

import jaxops
from tests.helpers import numbered, weighted_sum

TOLERANCE = 1e-4


def names(groups):
    return [key.removesuffix("/files") for key in groups if key.endswith("/files")]


def loaded(groups, name, folder):
    folder.mkdir(parents=True, exist_ok=True)
    for file, data in groups[f"{name}/files"].items():
        (folder / file).write_bytes(data)
    return jaxops.load(folder)


def assert_close(actual, expected):
    """On a scale of at least 1, as a difference of equal values is zero only up to rounding."""
    for ours, theirs in zip(jax.tree.leaves(actual), expected, strict=True):
        assert np.shape(ours) == theirs.shape, f"shape {np.shape(ours)}, where Paddle has {theirs.shape}"
        np.testing.assert_allclose(ours, theirs, 0, TOLERANCE * np.abs(theirs).max(initial=1))


def is_close(actual, expected):
    try:
        assert_close(actual, expected)
    except (AssertionError, ValueError):
        return False
    return True


def agrees_with_itself(sample):
    """Whether Paddle's export means what its eager code does."""
    return is_close(numbered(sample, "eager"), numbered(sample, "y"))


def check(model, sample, with_gradient):
    """The outputs are those of the export. Only eager Paddle has gradients."""
    if not (with_gradient and "gx" in sample and agrees_with_itself(sample)):
        assert_close(model.apply(model.params, sample["x"]), numbered(sample, "y"))
        return

    def total(x):
        outputs = model.apply(model.params, x)
        return weighted_sum(outputs), outputs

    gradient, outputs = jax.jit(jax.grad(total, has_aux=True))(sample["x"])
    assert_close(outputs, numbered(sample, "y"))
    np.testing.assert_allclose(
        gradient, sample["gx"], 0, TOLERANCE * max(np.abs(sample["gx"]).max(), 1), err_msg="gradient"
    )
