"""Every number that decides no shape may be traced, and a float has the gradient that finite differences show."""

import dataclasses
import inspect
import operator
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jaxops
from jaxops import nn
from tests.helpers import assert_close, assert_equal, equations, function_of, quick_jit, thinned, weighted_sum
from tests.ops.jittable_calls import ROWS, assert_agree, each, expected, values_and_gradients
from tests.tools import replaying

# The floats that cannot be traced, by why not.
STATIC = {
    "it decides a shape": r".*\.(scale_factor|aspect_ratios)",
    "it decides the dtype": r".*\.quant_\w+",
    "it chooses between singular values and sums": r"linalg\.(matrix_norm|cond)\.p",
}
NO_GRADIENT = {
    "it moves boxes, which have none in Paddle": r"vision\..*\.spatial_scale",
    "it changes the table, as an optimiser's step does": r"nn\.embedding\.(max_norm|norm_type)",
    "edges have none in Paddle": r"histogram.*",
}
# For a parameter that no row gives, and that is None by default.
VALUES = {"eps": 0.2, "posinf": 9.0, "neginf": -9.0, "rcond": 1e-3, "divisor_override": 3.0, "softmax_scale": 0.4}
VALUES |= {"high": 9, "p": 2.0}


def signature_of(name):
    return inspect.signature(operator.attrgetter(name)(jaxops))


def is_listed(reasons, name):
    return any(re.fullmatch(pattern, name) for pattern in reasons.values())


def with_numbers(case, numbers):
    bound = signature_of(case.name).bind(*case.args, **case.kwargs)
    bound.arguments.update(numbers)
    return dataclasses.replace(case, args=bound.args, kwargs=bound.kwargs)


def numbers_of(case):
    """By parameter, the call's numbers that may be traced. A default counts."""
    bound = signature_of(case.name).bind(*case.args, **case.kwargs)
    bound.apply_defaults()
    given, found = bound.arguments, {}
    for name, value in given.items():
        annotation, leaves = bound.signature.parameters[name].annotation, jax.tree.leaves(value)
        is_setting = (
            isinstance(value, float) and "ArrayLike" in annotation and name not in "xy" and "range" not in case.name
        )
        if leaves and {*map(type, leaves)} <= {int, float} and (is_setting or re.search("Real|Integer", annotation)):
            is_float = "Real" in annotation and any(spec.has_gradient for spec in case.specs)
            found[name] = jax.tree.map(float, value) if is_float else value
    left_out = ["p", "dropout", "dropout_p"] * (given.get("key", 0) is None or given.get("dropout_key", 0) is None)
    left_out += ["correction"] * (given.get("unbiased") is not None)
    left_out += ["p"] * (case.name.rpartition(".")[2] == "norm" and np.size(given["axis"]) == 2)
    left_out += ["dx"] * (given.get("x") is not None)
    left_out += ["label_smoothing"] * (not given.get("label_smoothing"))  # below, as Paddle's loss jumps at 0
    return {name: value for name, value in found.items() if name not in left_out}


def as_arrays(numbers):
    return jax.tree.map(lambda n: np.asarray(n, np.float32 if type(n) is float else np.int32), numbers)


def only_floats(numbers):
    return {name: value for name, value in numbers.items() if {*map(type, jax.tree.leaves(value))} == {float}}


def traced_parameters(name):
    return {p.name for p in signature_of(name).parameters.values() if re.search("Real|Integer", p.annotation)}


def covering(name, rows):
    """Up to three rows, and one more for each parameter that they leave at None."""
    chosen = [case for case in rows if numbers_of(case)]
    chosen = (
        chosen[:2]
        + chosen[2:][-1:]
        + [c for n, c in enumerate(chosen) if numbers_of(c).keys() - {p for d in chosen[:n] for p in numbers_of(d)}]
    )
    missing = traced_parameters(name) - {parameter for case in chosen for parameter in numbers_of(case)}
    if values := {parameter: VALUES[parameter] for parameter in missing & VALUES.keys()}:
        chosen.append(with_numbers(rows[0], values))
    return list({case.key: case for case in chosen}.values())


SWEPT = [case for name, rows in ROWS.items() for case in covering(name, rows)]


def test_every_float_is_swept_or_listed():
    swept, left = {f"{case.name}.{parameter}" for case in SWEPT for parameter in numbers_of(case)}, []
    for name in replaying.public_functions():
        for parameter in signature_of(name).parameters.values():
            is_number = re.search("float|Real|Integer", parameter.annotation) or type(parameter.default) is float
            left += [f"{name}.{parameter.name}"] if is_number and "ArrayLike" not in parameter.annotation else []
    assert [name for name in left if name not in swept and not is_listed(STATIC, name)] == []


@each(SWEPT, 12)
def test_traced_numbers_give_the_same_and_have_a_gradient(case):
    numbers, arrays = numbers_of(case), case.arrays()
    others, floats = as_arrays(numbers), as_arrays(only_floats(numbers))

    @quick_jit
    def run(others, floats, arrays):
        def function(floats):
            return function_of(with_numbers(case, others | floats))

        found = values_and_gradients(case, arrays, function(floats))
        return found, jax.value_and_grad(lambda floats: weighted_sum(function(floats)(*arrays)))(floats)

    with jax.numpy_dtype_promotion("strict"):
        found, (total, slopes) = jax.device_get(run(others, floats, arrays))
        assert_agree(case, found, expected(case))
        for name, value in floats.items():
            if (
                np.ndim(value)
                or not (case.smooth and np.isfinite(value + total))
                or is_listed(NO_GRADIENT, f"{case.name}.{name}")
            ):
                continue
            step = 2e-3 * max(abs(value), 0.1)
            above, below = (
                float(run(others, floats | {name: np.float32(value + s)}, arrays)[1][0]) for s in (step, -step)
            )
            sides = [(above - total) / step, (total - below) / step]  # one is NaN at the end of a range
            error = 2e-2 * abs(slopes[name]) + 2e-6 * max(1, abs(total)) / step
            assert np.nanmin(sides) - error <= slopes[name] <= np.nanmax(sides) + error, name


@each([case for case in SWEPT if case.half and only_floats(numbers_of(case)) and case.specs], 12)
def test_a_traced_float_keeps_half_precision_and_its_gradient_is_summed_in_float32(case):
    arrays = [x.astype(jnp.bfloat16) if x.dtype == np.float32 else x for x in case.arrays()]
    floats = as_arrays(only_floats(numbers_of(case)))

    def pulled_back(floats, arrays):
        outputs, pull_back = jax.vjp(lambda floats: function_of(with_numbers(case, floats))(*arrays), floats)
        return outputs, pull_back(
            [y if jnp.issubdtype(y.dtype, jnp.inexact) else np.zeros(y.shape, jax.dtypes.float0) for y in outputs]
        )

    jaxpr, (outputs, _) = jax.make_jaxpr(pulled_back, return_shape=True)(floats, arrays)
    assert [y.dtype for y in outputs] == [y.dtype for y in jax.eval_shape(function_of(case), *arrays)]
    sums = (
        eqn.outvars[0].aval
        for eqn in equations(jaxpr.jaxpr)
        if eqn.primitive is lax.reduce_sum_p and eqn.invars[0].aval.size > eqn.outvars[0].aval.size
    )
    assert [total for total in sums if total.dtype == jnp.bfloat16] == []


X, KEY = np.float32([[-2, 0, 0.5], [3, -1, 4]]), jax.random.key(0)
LABELS, WEIGHTS = np.array([2, -100]), np.float32([0.2, 0.5, 0.9])
# Values at which a known number takes a shortcut or another formula.
SPECIAL = {
    "dropout": (lambda p: nn.dropout(X, p, key=KEY), [0.0, 0.4, 1.0]),
    "alpha_dropout": (lambda p: nn.alpha_dropout(X, p, key=KEY), [0.0, 0.4, 1.0]),
    "norm": (lambda p: jaxops.norm(X, p, 1), [0.0, 1.0, 2.0, 2.5, -1.0, np.inf, -np.inf]),
    "triplet": (lambda p: nn.triplet_margin_loss(X, X[::-1], X * 2, 9.0, p), [0.0, 1.0, 3.0, np.inf]),
    "lp_pool": (lambda p: nn.lp_pool1d(abs(X)[None], p, 2), [1.0, 2.5, np.inf]),
    "logit": (lambda eps: jaxops.logit(X, eps), [0.0, 0.1]),
    "scale": (lambda s: nn.scaled_dot_product_attention(*[X[:, None]] * 3, scale=s), [0.0, 0.1]),
    "beta": (lambda beta: jaxops.addmm(np.float32([np.nan, 1]), X, X.T, beta), [0.0, 2.0]),
    "focal": (lambda gamma: nn.sigmoid_focal_loss(X * 100, 1.0 * (X > 0), gamma=gamma), [0.0, 2.0]),
    "margin": (lambda m: nn.multi_margin_loss(X, LABELS % 3, margin=m), [-0.5, 0.0, 1.0]),
    "angle": (lambda m: nn.margin_cross_entropy(X, LABELS % 3, margin2=m, scale=1.0), [0.0]),
    "max_norm": (lambda limit: jax.tree.leaves(nn.embedding(LABELS % 2, X, max_norm=limit))[0], [0.0, 1.0]),
    "smoothing": (lambda s: nn.cross_entropy(X, LABELS, label_smoothing=s), [0.0]),
    "smoothing, weighted": (lambda s: nn.cross_entropy(X, LABELS % 4, WEIGHTS, 2, label_smoothing=s), [0.0, 0.2]),
    "ignore_index": (lambda n: nn.cross_entropy(X, LABELS % 4, ignore_index=n), [-100, 0, 2]),
    "histogram": (lambda high: jaxops.histogram_bin_edges(X, 3, 0.0, high), [0.0, 6.0]),
    "offsets": (lambda n: jaxops.kthvalue(X, n), [1, 3]),
}


@pytest.mark.parametrize("name", thinned(SPECIAL, 3))
def test_vmap_over_special_values_gives_what_each_gives_when_known(name):
    function, values = SPECIAL[name]
    known = jax.tree.map(lambda *results: np.stack(results), *map(function, values))
    assert_close(jax.jit(jax.vmap(function))(np.array(values)), known)


@pytest.mark.parametrize(
    ("function", "value"),
    [
        (lambda p: nn.dropout(X, p, key=KEY), 1.5),
        (lambda p: nn.alpha_dropout(X, p, key=KEY), -0.1),
        (lambda t: nn.softshrink(X, t), -1.0),
        (lambda e: nn.layer_norm(X, 3, epsilon=e), -1e-3),
        (lambda r: nn.temporal_shift(X[:, :, None, None], 2, r), 0.6),
    ],
)
def test_a_value_that_is_rejected_when_known_gives_nan_when_traced(function, value):
    with pytest.raises(ValueError, match="must"):
        function(value)
    assert np.isnan(jax.jit(function)(value)).all()


def test_what_is_no_number_gets_our_error():
    with pytest.raises(TypeError, match=r"leaky_relu: `negative_slope` must be one real number, got a traced .*\(3,\)"):
        jax.jit(nn.leaky_relu)(X, WEIGHTS)
    with pytest.raises(TypeError, match="tril: `diagonal` must hold integers, got a traced float32"):
        jax.jit(jaxops.tril)(X, 1.0)
    with pytest.raises(ValueError, match=r"matrix_norm: `p` must be one of .*got a traced"):
        jax.jit(jaxops.linalg.matrix_norm)(X, 1.0)


def test_a_learned_slope_sums_thousands_of_terms_in_bfloat16():
    x = -jnp.ones(4096, jnp.bfloat16)
    assert_equal(
        jax.grad(lambda slope: jaxops.sum(nn.leaky_relu(x=x, negative_slope=slope), dtype="float32"))(0.25), -4096.0
    )
