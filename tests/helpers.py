"""What several test files share."""

import collections
import functools
import operator
import re
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.extend.core import jaxprs_in_params

import jaxops
from jaxops import registry
from jaxops._runtime.predictor import compiler_options
from tests.cases import FAMILIES, UNCOMPARED
from tests.cases.table import weights

ROOT = Path(__file__).parents[1]
MODELS = ROOT / "tests" / "models"
RECORDED = ROOT / "tests" / "recorded"


@functools.cache
def recorded(name):
    return grouped(RECORDED / f"{name}.npz")


@functools.cache
def _answers():
    return {key: group for family in FAMILIES for key, group in recorded(family).items()}


def answer(case):
    """Paddle's outputs `y0`, `y1`, ..., its gradients `g0`, `g1`, ..., and for some cases their PIR `program`."""
    return _answers()[case.key]


def quick_jit(function):
    """For sweeps of tracing, passes, partitioning and dtypes, where faster machine code would only cost time."""
    return jax.jit(function, compiler_options=compiler_options.to_run_once())


def thinned(rows, one_in, keep=lambda row: False):
    """Parameters of a test. The quick suite runs those to `keep`, and a sample of the rest; see `conftest.py`."""
    sampled = pytest.mark.sampled(one_in)
    return [pytest.param(*(row if type(row) is tuple else (row,)), marks=() if keep(row) else sampled) for row in rows]


def grouped(path):
    """A recording's arrays, grouped by the part of their key before the slash."""
    groups = collections.defaultdict(dict)
    with np.load(path) as arrays:
        for key, value in arrays.items():
            group, _, item = key.rpartition("/")
            groups[group][item] = value
    return dict(groups)


def numbered(group, letter):
    """The arrays `y0`, `y1`, ... of a group, for the letter y."""
    return [group[f"{letter}{n}"] for n in range(sum(bool(re.fullmatch(rf"{letter}\d+", key)) for key in group))]


def compared_outputs(name):
    return [slot for slot in registry.schema(name).outputs if f"{name}.{slot}" not in UNCOMPARED]


def function_of(case):
    """The case as a function from its arrays to a flat list of outputs."""

    def function(*arrays):
        args, kwargs = case.filled(arrays)
        if case.description:
            results = registry.run(case.description, *args)
            return jax.tree.leaves([results[slot] for slot in compared_outputs(case.description)])
        return jax.tree.leaves(operator.attrgetter(case.name)(jaxops)(*args, **kwargs))

    return function


def of_floats(case, arrays):
    """The case as a function of its differentiable inputs alone, and their positions."""
    positions = [n for n, spec in enumerate(case.specs) if spec.has_gradient and arrays[n].size]

    def function(*floats):
        given = dict(zip(positions, floats))
        outputs = function_of(case)(*(given.get(n, x) for n, x in enumerate(arrays)))
        return [y for y in outputs if jnp.issubdtype(y.dtype, jnp.inexact)]

    return function, positions


def gradients_of(case):
    """By the recorder's names, and in Paddle's convention for complex numbers."""
    arrays = case.arrays()
    function, positions = of_floats(case, arrays)
    gradient = jax.grad(lambda xs: weighted_sum(function(*xs)))
    gradients = (jax.jit(gradient) if case.traceable else gradient)([arrays[n] for n in positions])
    return {f"g{n}": np.conj(gradient) for n, gradient in zip(positions, gradients)}


def run_export(case, path):
    model = jaxops.load(path)
    given = {f"x{n}": x for n, x in enumerate(case.arrays())}
    inputs = [given[tensor.name] for tensor in model._graph.inputs]  # an export drops unused ones
    return model.apply(model.params, *inputs) if case.traceable else model.predictor()(*inputs)


def weighted_sum(outputs):
    total = 0.0
    for y in jax.tree.leaves(outputs):
        parts = [y.real, y.imag] if jnp.iscomplexobj(y) else [y] if jnp.issubdtype(y.dtype, jnp.floating) else []
        for phase, part in enumerate(parts):
            total += (part * weights(part.shape, phase).astype(part.dtype)).sum()
    return total


def assert_close(actual, expected, tolerance=1e-5):
    """Same structure and shapes, and no difference above `tolerance` times the largest expected value."""
    for ours, theirs in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        ours, theirs = np.asarray(ours), np.asarray(theirs)
        assert ours.shape == theirs.shape
        if tolerance == 0 or not np.issubdtype(theirs.dtype, np.inexact):
            np.testing.assert_array_equal(ours, theirs)
        else:
            scale = np.abs(theirs[np.isfinite(theirs)]).max(initial=1e-30)
            np.testing.assert_allclose(ours.astype(theirs.dtype), theirs, rtol=0, atol=tolerance * scale)


def assert_equal(actual, expected):
    assert_close(actual, expected, 0)


def compiled_text(function, *args, **options):
    return jax.jit(function, **options).lower(*args).compile().as_text()


def equations(jaxpr):
    for equation in jaxpr.eqns:
        yield equation
        for inner in jaxprs_in_params(equation.params):
            yield from equations(inner)
        for pair in equation.params.get("jaxprs", ()):  # those of a linear solve
            yield from equations(pair.jaxpr) if pair else ()


def collectives(text):
    return set(re.findall(r" (all-gather|all-reduce|all-to-all|reduce-scatter|collective-permute)[\w-]*\(", text))


def fused_by_numpy(arrays, order, flatten_axis, concat_axis, xp=np):
    moved = [x.transpose(order) for x in arrays]
    sizes = [(int(np.prod(x.shape[:flatten_axis])), int(np.prod(x.shape[flatten_axis:]))) for x in moved]
    return xp.concatenate([x.reshape(size) for x, size in zip(moved, sizes)], concat_axis)


def counting(*shape, dtype=np.float32, start=0):
    return (start + np.arange(int(np.prod(shape)))).astype(dtype).reshape(shape)


def mesh_of(kind, **sizes):
    devices = jax.devices("cpu")[: np.prod(list(sizes.values()))]
    return jax.make_mesh(tuple(sizes.values()), tuple(sizes), (kind,) * len(sizes), devices=devices)
