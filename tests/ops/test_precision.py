"""Every function at thousands of terms, in half precision beside float32, and in float32 beside float64."""

import collections
import contextlib
import inspect
import operator
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jaxops
from jaxops._registry.records import RECORDS
from tests.cases import CASES
from tests.helpers import MODELS, equations, of_floats, quick_jit, thinned
from tests.ops.enlarging import enlargements

HALF_ROUNDINGS = 4  # of the largest expected value
SINGLE_ROUNDINGS = 64  # a float32 sum that runs term by term rounds thousands of times, to either side


def has_floats(case):
    return case.name != "program" and any(
        np.dtype(spec.dtype).kind in "fc" and 0 not in spec.shape for spec in case.specs
    )


ROWS = collections.defaultdict(list)
for _case in filter(has_floats, CASES):
    ROWS[_case.name].append(_case)


def in_dtype(arrays, dtype):
    wanted = {"f": dtype, "c": np.complex128 if dtype == np.float64 else np.complex64}
    with np.errstate(over="ignore"):
        return [x.astype(wanted.get("f" if x.dtype == jnp.bfloat16 else x.dtype.kind, x.dtype)) for x in arrays]


def values_and_gradients(case, arrays):
    function, positions = of_floats(case, arrays)
    outputs, pullback = jax.vjp(function, *(arrays[n] for n in positions))
    # Positive, so that terms add up, and exact in every dtype.
    cotangents = [((jnp.arange(y.size) * 7 % 11 + 5) / 16).reshape(y.shape).astype(y.dtype) for y in outputs]
    return [*outputs, *pullback(cotangents)]


def results_in(dtypes, case, arrays):
    def each(inputs):
        return [values_and_gradients(case, arrays) for arrays in inputs]

    return (quick_jit(each) if case.traceable else each)([in_dtype(arrays, dtype) for dtype in dtypes])


def roundings(found, expected, dtype):
    """The largest error, in roundings of the largest expected value. Both may overflow `dtype` alike."""
    limits, found, expected = jnp.finfo(dtype), np.asarray(found), np.asarray(expected)
    with np.errstate(all="ignore"):
        found, rounded, expected = (x.astype(complex) for x in (found, expected.astype(found.dtype), expected))
        unit = abs(expected[np.isfinite(expected)]).max(initial=0) * float(limits.eps) + float(
            limits.smallest_subnormal
        )
        errors = np.where((found == rounded) | (np.isnan(found) & np.isnan(rounded)), 0, abs(found - expected) / unit)
    return np.nan_to_num(errors, nan=np.inf).max(initial=0)


def errors_of(enlarged):
    """By dtype, for each output and then each gradient."""
    case, halves = enlarged.as_case(), [jnp.bfloat16, np.float16] * enlarged.case.half
    arrays = in_dtype(in_dtype(enlarged.arrays(), jnp.bfloat16), np.float16) if halves else enlarged.arrays()
    single, *found = results_in([np.float32, *halves], case, arrays)
    with jax.enable_x64():
        (double,) = results_in([np.float64], case, arrays)
    pairs = [(np.float32, single, double), *((dtype, half, single) for dtype, half in zip(halves, found))]
    return {np.dtype(dtype).name: [roundings(*pair, dtype) for pair in zip(*both)] for dtype, *both in pairs}


def richest(name):
    return max(ROWS[name], key=lambda case: (any(s.shape for s in case.specs), case.half, case.smooth, len(case.specs)))


# By a pattern of names: the dtypes that may be further off, by how many roundings, and why.
EXCEPTIONS = {
    "nan_to_num|clip": (
        "float32 float16",
        np.inf,
        "an infinity becomes the dtype's own largest number",
    ),
    "op.fake_.*quantize.*|op.quantize_linear": ("float32", np.inf, "a last digit decides between two levels"),
    "nn.interpolate|nn.upsample|op.*_interp.*": ("float32", 8000, "positions are in the input's dtype, as in Paddle"),
    "nn.hsigmoid_loss": ("float32", 400, "a path of thousands of equal nodes rounds the same way at each"),
    ".*quantile": ("float32", 400, "the position between two ranks is rounded at thousands"),
    ".*instance_norm": ("float32", 2000, "the weight's gradient is a sum of normalised values, which cancel"),
    "nn.(sparse|flashmask)_attention": ("float32", np.inf, "with thousands of features, one key has all the weight"),
    r"(linalg\.|op\.)?(inv.*|.*det.*|svd.*|qr|pinv|cond|lstsq|matrix_(norm|power)|norm|eig.*|cholesky.*|.*solve)": (
        "float32",
        np.inf,
        "the matrix's condition number magnifies the rounding",
    ),
}
NOT_ENLARGED = {
    **dict.fromkeys(("combinations", "diagflat"), "its output would have millions of elements"),
    **dict.fromkeys(("linspace", "full", "op.range"), "its inputs are single numbers"),
    "reshape": "its target shape is for one size",
    "nn.gumbel_softmax": "it draws, so the table holds only a single number",
    "op.generate_proposals_v2": "its inputs' sizes are multiples of each other, and it adds up nothing",
}


def limit(name, dtype):
    for names, (dtypes, most, _) in EXCEPTIONS.items():
        if re.fullmatch(names, name) and dtype in dtypes.split():
            return most
    return SINGLE_ROUNDINGS if dtype == "float32" else HALF_ROUNDINGS


def function_behind(name):
    is_op = name.startswith("op.")
    return inspect.unwrap(RECORDS[name[3:]].declaration.function if is_op else operator.attrgetter(name)(jaxops))


# One name for each function. An op that is declared on a public function goes by the public name.
DISTINCT = {function_behind(name): name for name in sorted(ROWS, key=lambda name: not name.startswith("op."))}.values()


@pytest.mark.parametrize("name", thinned(DISTINCT, 150))
def test_thousands_of_terms_round_a_few_times(name):
    calls = list(enlargements(richest(name)))
    assert bool(calls) != (name in NOT_ENLARGED)
    own_axis = [] if name.startswith("op.") else calls[1:][-1:]  # an op's public function tries it
    for enlarged in calls[:1] + own_axis:  # the batch, and the last operand's own axis
        for dtype, errors in errors_of(enlarged).items():
            assert max(errors, default=0) <= limit(name, dtype), (enlarged, dtype, errors)


ADDING = {"reduce_sum", "reduce_prod", "cumsum", "cumprod", "reduce_window_sum", "select_and_scatter_add"}
ADDING |= {"scatter-add", "scatter-mul", "scatter_add", "scatter_mul"}
READ_ONCE = (  # these move each element to one place, or from one, so their sums have one term
    r"(nn\.|linalg\.|op\.)?(diag.*|trace|einsum|kthvalue|mode|m?sort|argsort|top_?k.*|nanmedian|.*max_(un)?pool.*|pool2d"
    r"|unpool.*|nll_loss|rnnt_loss|warprnnt|index_put|put_along_axis|scatter)"
)


@pytest.mark.parametrize("name", thinned([name for name in ROWS if not re.fullmatch(READ_ONCE, name)], 40))
def test_no_row_has_a_sum_in_half_precision(name):
    """It reads the program, so it reaches the rows and the axes that the sweep above does not."""
    for case in (case for case in ROWS[name] if case.traceable and case.half):
        arrays = in_dtype(case.arrays(), jnp.bfloat16)
        for equation in equations(jax.make_jaxpr(lambda xs, case=case: values_and_gradients(case, xs))(arrays).jaxpr):
            if equation.primitive.name in ADDING and equation.outvars[0].aval.dtype == jnp.bfloat16:
                keeps_size = equation.invars[0].aval.size == equation.outvars[0].aval.size
                is_idle = equation.primitive is lax.reduce_sum_p and keeps_size
                assert is_idle or equation.params.get("unique_indices"), (case, equation)


NOT_ON_A_TPU = ("linalg.eig", "linalg.eigvals", "op.eig", "op.eigvals")  # JAX has no lowering


@pytest.mark.parametrize("name", thinned([name for name in ROWS if richest(name).traceable], 40))
def test_a_tpu_is_asked_for_more_than_bfloat16(name):
    case = richest(name)
    with jax.default_matmul_precision(None):
        traced = jax.jit(lambda xs: values_and_gradients(case, xs)).trace(case.arrays())
        with pytest.raises(NotImplementedError) if name in NOT_ON_A_TPU else contextlib.nullcontext():
            text = traced.lower(lowering_platforms=("tpu",)).as_text()
            products = re.findall(r"stablehlo\.(?:dot_general|convolution).*f32>$", text, re.MULTILINE)
            assert [line for line in products if "HIGH" not in line] == []


@pytest.mark.parametrize("dtype", [np.float32, jnp.bfloat16])
@pytest.mark.parametrize("setting", [None, "bfloat16", "highest"])
def test_a_models_products_follow_the_users_default_if_there_is_one(setting, dtype):
    model = jaxops.load(MODELS / "convnet/pir")
    params, x = jax.tree.map(lambda value: value.astype(dtype), (model.params, np.ones((1, 3, 16, 16))))
    with jax.default_matmul_precision(setting):
        text = jax.jit(model.apply).trace(params, x).lower(lowering_platforms=("tpu",)).as_text()
    expected = "HIGHEST" if setting == "highest" else "HIGH" if (setting, dtype) == (None, np.float32) else "DEFAULT"
    assert set(re.findall("DEFAULT|HIGHEST|HIGH", text)) == {expected}
