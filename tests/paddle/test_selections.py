"""A loaded export with selections runs as one program, and its padding reaches no value and no gradient."""

import jax
import numpy as np
import pytest

import jaxops
from jaxops.errors import DynamicShapeError
from tests.helpers import assert_close
from tests.paddle.comparing import MARKS, floats, nn, paddle

pytestmark = MARKS[:2]
USES = {
    "log": lambda x: paddle.masked_select(x, x > 0).log().sum(),
    "division": lambda x: (1 / x[x > 0]).sum() / (paddle.shape(x[x > 0])[0] + 1).astype("float32"),
    "rows": lambda x: x[x[:, 0] > 0].exp().sum(0).max(),
    "nonzero": lambda x: paddle.gather_nd(x, paddle.nonzero(x > 0)).square().sum(),
    "computed end": lambda x: x.flatten().sort()[: (x < 0).sum()].mean(),
}


class Using(nn.Layer):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def loaded(function, folder):
    paddle.jit.save(Using(function), str(folder / "inference"), [paddle.static.InputSpec([None, 4])])
    return jaxops.load(folder)


@pytest.mark.parametrize("name", USES)
def test_values_and_gradients_under_jit(name, tmp_path):
    step, x = jax.jit(jax.value_and_grad(loaded(USES[name], tmp_path))), floats(5, 4)
    (expected := USES[name](tensor := paddle.to_tensor(x, stop_gradient=False))).backward()
    assert_close(step(x), (expected.numpy(), tensor.grad.numpy()))
    assert np.isfinite(step(-abs(x))[1]).all()  # most then select nothing


def test_a_use_that_would_see_the_padding_names_the_node(tmp_path):
    model, x = loaded(lambda x: x[x > 0].flip(0)[0], tmp_path), floats(5, 4)
    with pytest.raises(DynamicShapeError, match=r"node \d+ \(flip.*how many rows"):
        model(x)
    assert model.predictor()(x) == x[x > 0][-1]
