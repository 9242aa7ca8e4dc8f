"""The layers, losses and vision ops can be differentiated twice, and their custom rules meet finite differences."""

import jax
import numpy as np
import pytest

from tests.cases import FAMILIES
from tests.helpers import answer, assert_close, of_floats, thinned, weighted_sum

_ROWS = {
    case.name: case
    for family in ("nn", "losses", "vision")
    for case in FAMILIES[family].values()
    if case.traceable and case.smooth and not case.description and any(name[0] == "g" for name in answer(case))
    if "'float32'" not in repr(case)  # a cast to float32 would drown the finite differences
}
_STEP = 1e-6


@pytest.mark.parametrize(
    "case", thinned(_ROWS.values(), 24, lambda case: "roi_align" in case.name), ids=lambda case: case.name
)
def test_hessian_products_in_both_modes(case):
    with jax.enable_x64():
        arrays = [x.astype(np.float64) if x.dtype.kind == "f" else x for x in case.arrays()]
        function, positions = of_floats(case, arrays)
        floats = [arrays[n] for n in positions]
        direction = [np.cos(np.arange(x.size)).reshape(x.shape).astype(x.dtype) for x in floats]
        gradient = jax.grad(lambda xs: weighted_sum([y * y for y in function(*xs)]))

        def products(xs):
            return jax.jvp(gradient, (xs,), (direction,))[1], jax.vjp(gradient, xs)[1](direction)[0]

        traced = jax.jit(products).trace(floats)
        if any(word in str(jax.make_jaxpr(function)(*floats)) for word in ("custom_", "jaxops_")):
            moved = ([x + step * d for x, d in zip(floats, direction)] for step in (_STEP, -_STEP))
            expected = [(above - below) / (2 * _STEP) for above, below in zip(*map(jax.jit(gradient), moved))]
            assert_close(traced.lower().compile()(floats), (expected, expected), 1e-4)
        else:  # JAX's own rules
            assert [[y.shape for y in ys] for ys in traced.out_info] == [[x.shape for x in floats]] * 2
