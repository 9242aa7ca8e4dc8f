"""Each idiom means what it does in eager Paddle, on inputs other than the example."""

import pytest

import jaxops
from jaxops.errors import ValueReadError
from tests.helpers import thinned
from tests.paddle.comparing import MARKS, Calling, assert_trains_alike, floats, model_step, recorded
from tests.paddle.idioms import OUTSIDE_JIT, UNDER_JIT

pytestmark = MARKS
EXAMPLE = floats(3, 4)
# With both signs and with zeros, most conditions go both ways, and selections are also empty.
OTHERS = [floats(3, 4, seed=1), -floats(3, 4, seed=1), floats(3, 4) * 0, floats(6, 4, seed=2)]


@pytest.mark.parametrize("name", UNDER_JIT)
def test_under_jit(name):
    model = recorded(layer := Calling(UNDER_JIT[name]), EXAMPLE)
    for x in OTHERS:
        assert_trains_alike(model, layer, x)


@pytest.mark.parametrize("name", OUTSIDE_JIT)
def test_outside_jit(name, few_paths):
    model = jaxops.from_layer(layer := Calling(OUTSIDE_JIT[name]), EXAMPLE, training=True)
    for x in OTHERS[:2]:
        assert_trains_alike(model, layer, x, jit=False)
    with pytest.raises(ValueReadError, match=r"only outside `jit`.*idioms\.py:\d+"):
        model_step(model, EXAMPLE)


@pytest.mark.parametrize("name", thinned(UNDER_JIT, 6))
def test_whichever_way_from_layer_takes(name):
    model = jaxops.from_layer(layer := Calling(UNDER_JIT[name]), EXAMPLE, training=True)
    assert_trains_alike(model, layer, OTHERS[1])
