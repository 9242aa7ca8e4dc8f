"""Each of Paddle's functions in the case table is recorded with eager Paddle's values."""

import jax
import numpy as np
import pytest

from tests import cases
from tests.helpers import assert_close, thinned
from tests.paddle.comparing import MARKS, nn, paddle, recorded
from tests.tools.oracle import answers

pytestmark = MARKS[:2]
FIRST_CASES = {
    case.name: case
    for case in reversed(cases.CASES)
    if not case.description and case.specs and case.name not in answers.SUBSTITUTES and case.exported
}


class OneCall(nn.Layer):
    def __init__(self, case):
        super().__init__()
        self.case = case

    def forward(self, *inputs):
        args, kwargs = self.case.filled(inputs)
        return paddle.utils.flatten(answers.function_of(self.case.name)(*args, **kwargs))


@pytest.mark.parametrize("name", thinned(sorted(FIRST_CASES), 10))
def test_a_function(name, few_paths):
    layer, arrays = OneCall(case := FIRST_CASES[name]), case.arrays()
    try:
        answers.function_of(name)
    except AttributeError:
        pytest.skip("this release of Paddle lacks it")
    expected = [y.numpy() for y in layer(*map(paddle.to_tensor, arrays))]
    found = recorded(layer, *arrays, training=False)(*arrays, key=jax.random.key(0))
    assert_close(jax.tree.map(np.asarray, found), expected, max(case.tolerance, 1e-4))
