"""What only an accelerator would get wrong, told from the operations that are asked for."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jaxops
from tests.cases import CASES, EDGE_CASES
from tests.cases.table import array, call
from tests.helpers import counting, equations, function_of, thinned, weighted_sum
from tests.tools.replaying import replayed

_PLAIN_PRODUCTS = ("linalg.matmul", "linalg.multi_dot")  # these follow JAX's setting, as `@` does
# JAX has no second derivative of eigenvalues, and takes that of a loop without our rule for `qr`.
_FIRST_ORDER = ("linalg.eigvals", "linalg.svd_lowrank", "linalg.pca_lowrank")
_OPS = {"cholesky_solve", "lu_solve", "lstsq", "matrix_power", "solve", "inverse", "determinant", "svd", "eig", "qr"}
LINALG = [
    case
    for case in (*CASES, *(row for rows in EDGE_CASES.values() for row in rows))
    if (case.name.startswith("linalg.") and case.name not in _PLAIN_PRODUCTS) or case.description in _OPS
]
LINALG += [
    call("linalg.cholesky_inverse", array(3, 3), True),
    call("linalg.qr", array(2, 3)),
    call("linalg.det", array(4, 4)),
]


def test_every_linalg_function_but_the_plain_products_is_checked():
    assert {f"linalg.{name}" for name in jaxops.linalg.__all__} - {case.name for case in LINALG} == set(_PLAIN_PRODUCTS)


@pytest.mark.parametrize("case", thinned(LINALG, 6), ids=lambda case: repr(case)[:70])
def test_linalg_multiplies_in_full_precision_to_the_second_derivative(case):
    arrays = case.arrays()

    def total(*floats):
        remaining = iter(floats)
        given = [next(remaining) if x.dtype.kind in "fc" else x for x in arrays]
        outputs = function_of(case)(*given) if case.description else replayed(case.name, *case.filled(given))
        return jnp.asarray(weighted_sum([y * y for y in outputs]))

    def everything(*floats):
        gradient = jax.value_and_grad(total, range(len(floats)))
        if case.name in _FIRST_ORDER:
            return total(*floats), gradient(*floats)
        return total(*floats), jax.grad(lambda *xs: weighted_sum(gradient(*xs)), range(len(floats)))(*floats)

    with jax.default_matmul_precision(None):
        jaxpr = jax.make_jaxpr(everything)(*(x for x in arrays if x.dtype.kind in "fc")).jaxpr
    precisions = {eqn.params["precision"] for eqn in equations(jaxpr) if eqn.primitive is lax.dot_general_p}
    assert precisions <= {(lax.Precision.HIGHEST,) * 2}


X, TWICE = counting(3, 3), np.array([1, 1, 0])
_REDUCTIONS = ("assign", "add", "mul", "mean", "amin", "amax")
WRITES = {
    "scatter": lambda x: jaxops.scatter(x, TWICE, 2 * x),
    "summing scatter": lambda x: jaxops.scatter(x, TWICE, 2 * x, overwrite=False),
    "scatter_nd_add": lambda x: jaxops.scatter_nd_add(x, TWICE[:, None], x),
    "index_add": lambda x: jaxops.index_add(x, TWICE, 1, x),
    "index_put": lambda x: jaxops.index_put(x, [TWICE, TWICE], x[0]),
    "slice_scatter": lambda x: jaxops.slice_scatter(x, x[:2], [0], [2], [-4], [-2]),
    "diagonal_scatter": lambda x: jaxops.diagonal_scatter(x, x[0, :2], -1),
    **{
        f"put_along_axis {how}": lambda x, how=how: jaxops.put_along_axis(x, TWICE[None], x, 1, how, False)
        for how in _REDUCTIONS
    },
}
PROMISERS = (lax.gather_p, lax.scatter_p, lax.scatter_add_p, lax.scatter_mul_p, lax.scatter_min_p, lax.scatter_max_p)


@pytest.mark.parametrize("name", thinned(list(WRITES), 3, lambda name: "scatter" in name))
def test_indices_are_unique_or_sorted_where_xla_is_promised_so(name, monkeypatch):
    seen = []

    def checking(run):
        def checked(operand, indices, *rest, **params):
            seen.append(params)
            rows = list(map(tuple, np.reshape(indices, (-1, indices.shape[-1])).tolist()))
            batched = params["dimension_numbers"].operand_batching_dims  # then each has a slice of its own
            assert batched or not params["unique_indices"] or len(set(rows)) == len(rows)
            assert batched or not params["indices_are_sorted"] or rows == sorted(rows)
            return run(operand, indices, *rest, **params)

        return checked

    for primitive in PROMISERS:
        monkeypatch.setattr(primitive, "impl", checking(primitive.impl))
    with jax.disable_jit():  # the derivative takes the path that accelerators take
        jax.grad(lambda x: WRITES[name](x).sum())(jnp.asarray(X))
    assert seen
