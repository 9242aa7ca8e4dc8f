"""Every number that decides no shape may be traced, and a float has the gradient that finite differences show."""

import dataclasses
import inspect
import operator

import jax
import numpy as np

import jaxops
from tests.anywhere import ROWS, assert_agree, expected, values_and_gradients
from tests.helpers import function_of, weighted_sum

DECIDE_A_SHAPE = {"scale_factor", "aspect_ratios"}
CHOOSE_AN_ALGORITHM = {
    "matrix_norm",
    "cond",
}  # `p` says whether singular values are needed, as it does for a matrix in `norm`
WHERE_NONE = {"eps": 0.2, "posinf": 9.0, "neginf": -9.0, "rcond": 1e-3, "dx": 0.5, "divisor_override": 3.0}
WHERE_NONE |= {"scale": 0.4, "softmax_scale": 0.4, "padding_idx": 1}


def signature_of(case):
    return inspect.signature(operator.attrgetter(case.name)(jaxops))


def numbers_of(case, kinds=("Real", "Integer")):
    """By parameter, the numbers of the call that may be traced. A default counts."""
    bound = signature_of(case).bind(*case.args, **case.kwargs)
    bound.apply_defaults()
    found = {}
    for name, value in bound.arguments.items():
        annotation, leaves = signature_of(case).parameters[name].annotation, jax.tree.leaves(value)
        is_scalar = (
            "Real" in kinds
            and "ArrayLike" in annotation
            and isinstance(value, float)
            and name not in "xy"
            and "range" not in case.name
        )
        if (is_scalar or any(kind in annotation for kind in kinds)) and leaves:
            found |= {name: value} if all(type(leaf) in (int, float) for leaf in leaves) else {}
            found |= (
                {name: jax.tree.map(float, value)}
                if name in found and "Real" in annotation and any(s.has_gradient for s in case.specs)
                else {}
            )
    if any(name in bound.arguments and bound.arguments[name] is None for name in ("key", "dropout_key")):
        found = {name: value for name, value in found.items() if name not in ("p", "dropout", "dropout_p")}
    if bound.arguments.get("unbiased") is not None:
        found.pop("correction", None)
    if case.name.endswith(".norm") or case.name == "norm":
        return {} if np.size(bound.arguments["axis"]) == 2 else found
    return found


def with_numbers(case, numbers):
    bound = signature_of(case).bind(*case.args, **case.kwargs)
    bound.arguments.update(numbers)
    return dataclasses.replace(case, args=bound.args, kwargs=bound.kwargs)


def called(case, numbers, arrays):
    return function_of(with_numbers(case, numbers))(*arrays)


EVERY = [case for rows in ROWS.values() for case in rows if numbers_of(case)]
SAMPLE = EVERY


def check_traced(case):
    numbers, arrays = numbers_of(case), case.arrays()
    floats = {name: value for name, value in numbers.items() if all(type(n) is float for n in jax.tree.leaves(value))}

    @jax.jit
    def run(numbers, floats, arrays):
        def total(floats):
            return weighted_sum(called(case, numbers | floats, arrays))

        found = values_and_gradients(case, arrays, lambda *arrays: called(case, numbers | floats, arrays))
        return found, total(floats), jax.grad(total)(floats)

    numbers, floats = jax.tree.map(lambda n: np.asarray(n, "f4" if type(n) is float else "i4"), (numbers, floats))
    found, total, slopes = run(numbers, floats, arrays)
    assert_agree(case, found, expected(case))
    for name, value in floats.items():
        if np.ndim(value) == 0 and np.isfinite(value) and np.isfinite(total) and case.smooth:
            step = 2e-3 * max(abs(value), 0.1)
            above, below = (run(numbers, floats | {name: np.float32(value + s)}, arrays)[1] for s in (step, -step))
            sides = [(above - total) / step, (total - below) / step]
            error = 2e-2 * abs(slopes[name]) + 2e-6 * max(1, abs(total)) / step
            assert np.isfinite(slopes[name]), name
            assert np.nanmin(sides) - error <= slopes[name] <= np.nanmax(sides) + error, (name, slopes[name], sides)
