"""A call of every public function that `jit` can run, for the sweeps over meshes, traced arguments and JAX's modes."""

import collections
import dataclasses
import functools
import operator

import jax
import numpy as np
import pytest

import jaxops
from tests.cases import CASES
from tests.cases.table import BATCH, Batch, array, call, exactly, int_array
from tests.helpers import answer, assert_close, function_of, numbered, of_floats, quick_jit, thinned, weighted_sum

KEY = exactly([0, 7], "uint32")
_UNIT = {"low": 0.1, "high": 0.9}

# The table lacks these: they draw, are views in Paddle, have other shapes under `jit`, or have no batch there.
UNRECORDED_ROWS = [
    call("as_strided", array(4, 4), [2, 4], [8, 1]),
    call("slice", array(BATCH, 6), [1], [1], [4]),
    call("strided_slice", array(BATCH, 6), [1], [5], [0], [-2]),
    call("narrow", array(BATCH, 6), 1, 2, 3),
    call("unfold", array(BATCH, 6), 1, 2, 2),
    call("view", array(BATCH, 6), [2, 2, 3]),
    call("view_as", array(BATCH, 6), array(BATCH, 3, 2, differentiate=False)),
    call("empty", [2, 3]),
    *(call(name, array(BATCH, 4)) for name in ("empty_like", "numel", "rank", "shape")),
    *(call(name, [2, 4], key=KEY) for name in ("rand", "randn", "standard_normal")),
    *(call(name, array(BATCH, 4, **_UNIT), key=KEY) for name in ("rand_like", "randn_like", "bernoulli", "poisson")),
    call("bernoulli", array(BATCH, 4), 0.3, key=KEY),
    call("standard_gamma", array(BATCH, 4, **_UNIT), key=KEY),
    call("binomial", int_array(BATCH, 4, low=1), array(BATCH, 4, **_UNIT), key=KEY),
    call("multinomial", array(BATCH, 4, **_UNIT), 2, key=KEY),
    *(call(name, array(BATCH, 4), array(BATCH, 4, **_UNIT), key=KEY) for name in ("normal", "log_normal")),
    *(call(name, 0.5, 2.0, [2, 4], key=KEY) for name in ("normal", "log_normal")),
    call("uniform", [2, 4], None, -1.0, 3.0, key=KEY),
    call("randint", 2, 9, [2, 4], key=KEY),
    call("randint_like", array(BATCH, 4), 2, 9, key=KEY),
    call("randperm", 4, key=KEY),
    *(call(f"linalg.{name}_lowrank", array(BATCH, 6, 4), 2, key=KEY).within(1e-3) for name in ("pca", "svd")),
    call("nn.class_center_sample", int_array(4, low=0, high=9), 9, 6, key=KEY),
    call("nn.rms_norm", array(BATCH, 3, 4), [4], array(4)),
    *(
        call(f"nn.{name}", array(BATCH, 4, 4), 0.3, key=KEY)
        for name in ("dropout", "alpha_dropout", "feature_alpha_dropout")
    ),
    call("nn.dropout", array(BATCH, 4), 0.3, mode="downscale_in_infer", key=KEY),
    *(call(f"nn.dropout{rank}d", array(BATCH, 4, *[2] * rank), 0.3, key=KEY) for rank in (1, 2, 3)),
    call("nn.rrelu", array(BATCH, 4), key=KEY),
    call("nn.gumbel_softmax", array(BATCH, 4), 0.7, key=KEY),
    call("nn.scaled_dot_product_attention", *[array(BATCH, 4, 2, 4)] * 3, dropout_p=0.3, scale=0.4, dropout_key=KEY),
    *(call(name, int_array(BATCH, 4, low=0, high=2), size=6) for name in ("argwhere", "nonzero")),
    call("masked_select", array(BATCH, 4), int_array(BATCH, 4, dtype="bool"), size=6),
    call("bincount", int_array(8, low=0, high=5), array(8), size=6),
    *(call(name, int_array(8, low=0, high=4), return_counts=True, size=8) for name in ("unique", "unique_consecutive")),
    *(
        call(name, array(BATCH, 4))
        for name in ("isfinite", "isinf", "isnan", "isposinf", "isneginf", "signbit", "is_empty")
    ),
    *(
        call(f"nn.{name}", array(BATCH, 4))
        for name in ("relu", "leaky_relu", "elu", "hardtanh", "softshrink", "softplus")
    ),
    *(call(name, array(BATCH, 4)) for name in ("nn.thresholded_relu", "to_tensor", "unstack")),
    *(call(name, array(BATCH, 4), array(BATCH, 4), 0.5, 0.5) for name in ("isclose", "allclose")),
    call("nn.maxout", array(BATCH, 4, 2, 2), 2),
    call("signal.frame", array(BATCH, 8), 4, 2),
    call("transpose", array(BATCH, 2, 4), [0, 2, 1]),
    call("repeat_interleave", array(BATCH, 4), 2, 1),
    call("unsqueeze_grad", array(BATCH, 1, 4), [2, 4]),
    *(
        call("top_p_sampling", array(BATCH, 6, low=0, high=0.3), 0.7, mode=mode, key=KEY)
        for mode in ("truncated", "non-truncated")
    ),
    *(
        call(f"geometric.segment_{name}", array(6, 2), int_array(6, low=0, high=4), size=4)
        for name in ("sum", "mean", "max", "min")
    ),
    call("nn.flash_attention", *[array(BATCH, 4, 2, 4)] * 3, 0.3, dropout_key=KEY),
    call("nn.flash_attn_qkvpacked", array(BATCH, 4, 3, 2, 4), 0.3, dropout_key=KEY),
    call("nn.flashmask_attention", *[array(BATCH, 4, 2, 4)] * 3, dropout=0.3, dropout_key=KEY),
    *(call(name, array(BATCH, 4), dx=0.5) for name in ("trapezoid", "cumulative_trapezoid")),
    call("linalg.norm", array(BATCH, 4), 3.0, 1),
    call("nn.pdist", array(4, 6)),
    *(
        dataclasses.replace(case, traceable=True)
        for case in CASES
        if case.name.endswith(("nms", "generate_proposals")) and not case.description
    ),
]
NO_ARRAY_COMES_OUT = {"broadcast_shape", "broadcast_shapes", "tolist"}
NO_ARRAY_COMES_OUT |= {"is_complex", "is_floating_point", "is_integer", "is_tensor"}
ONLY_EAGER = {"vision.distribute_fpn_proposals"}  # it has no form with fixed shapes

_RECORDED = {case.key for case in CASES}
ROWS = collections.defaultdict(list)
for _case in (*UNRECORDED_ROWS, *CASES):
    if _case.traceable and not _case.description and _case.name != "program":
        ROWS[_case.name].append(_case)


def is_data(spec):
    return spec is not KEY and len(spec.shape) > 0 and 0 not in spec.shape


def has_batch(case):
    return any(isinstance(size, Batch) for spec in case.specs for size in spec.shape)


def values_and_gradients(case, arrays, function=None):
    """Of `function`, by default the case's own."""
    function = function or function_of(case)
    positions = of_floats(case, arrays)[1]

    def total(floats):
        given = dict(zip(positions, floats))
        outputs = function(*(given.get(n, x) for n, x in enumerate(arrays)))
        with jax.numpy_dtype_promotion("standard"):
            return weighted_sum(outputs), outputs

    gradients, outputs = jax.grad(total, has_aux=True)([arrays[n] for n in positions])
    return outputs, {f"g{n}": gradient.conj() for n, gradient in zip(positions, gradients)}


def expected(case, jitted=True):
    """Paddle's values and gradients, or for a row without a recording, those of a plain call on one device."""
    if case.key not in _RECORDED or any(case is row for row in UNRECORDED_ROWS):
        run = functools.partial(values_and_gradients, case)
        return jax.device_get((quick_jit(run) if jitted else run)(case.arrays()))
    return numbered(answer(case), "y"), {name: x for name, x in answer(case).items() if name[0] == "g"}


def assert_agree(case, found, wanted):
    assert [jax.typeof(y).dtype for y in found[0]] == [jax.dtypes.canonicalize_dtype(y.dtype) for y in wanted[0]]
    assert_close(found[0], wanted[0], case.tolerance)
    for name, gradient in wanted[1].items():
        if np.abs(gradient).max(initial=0) or np.abs(found[1][name]).max(initial=0) > 1e-6:
            assert_close(found[1][name], gradient, 5 * case.tolerance)


def one_of_each(choose):
    """The chosen row of each function, under one of its names."""
    by_function = {operator.attrgetter(name)(jaxops): choose(rows) for name, rows in ROWS.items()}
    return list(by_function.values())


def each(cases, step):
    return pytest.mark.parametrize("case", thinned(cases, step), ids=lambda case: repr(case)[:100])
