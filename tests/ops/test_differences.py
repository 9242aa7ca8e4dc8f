"""Where we part from Paddle's CPU kernels on purpose, as `docs/differences.md` says. The values are worked by hand."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops
from jaxops import nn, to_tensor

TWICE = np.array([0, 0])


def third_derivative_of_silu(x):
    s = 1 / (1 + np.exp(-x))
    return s * (1 - s) * (3 * (1 - 2 * s) + x * (1 - 6 * s * (1 - s)))


KEPT = {
    "softmax has no floor": (lambda: jaxops.log(nn.softmax(to_tensor([0.0, -200]))), [0, -np.inf]),
    "cross_entropy has no floor": (lambda: nn.cross_entropy(to_tensor([[0.0, -200]]), to_tensor([1])), 200),
    "argsort is stable": (lambda: jaxops.argsort(jnp.zeros(20), stable=False), range(20)),
    "max pooling passes NaN on": (lambda: nn.max_pool1d(to_tensor([[[np.nan, 1]]]), 2).ravel(), [np.nan]),
    "scatter's winner": (lambda: jax.grad(lambda u: jaxops.scatter(jnp.zeros(2), TWICE, u).sum())(jnp.ones(2)), [0, 1]),
    "index_put's winner": (
        lambda: jax.grad(lambda u: jaxops.index_put(jnp.zeros(2), (TWICE,), u).sum())(jnp.ones(2)),
        [0, 1],
    ),
    "a tied median": (lambda: jnp.sort(jax.grad(jaxops.median)(jnp.ones(3))), [0, 0, 1]),
    "a cast to integers": (lambda: jax.grad(lambda x: jaxops.cast(jaxops.cast(x, "int32"), "float32") * 2.7)(1.3), 0),
    "einsum's two cases": (lambda: jaxops.einsum("aA->a", to_tensor([[1.0, 2], [3, 4]])), [3, 7]),
    "topk is sorted": (lambda: jaxops.topk(to_tensor([1, 3, 5, 4]), 3, sorted=False)[0], [5, 4, 3]),
    "SAME with a mask": (lambda: nn.max_pool2d(jnp.ones((1, 1, 3, 5)), 2, 2, "SAME", True)[0].shape, (1, 1, 2, 3)),
    "smoothing along the axis": (
        lambda: nn.cross_entropy(jnp.log(to_tensor([[[0.2], [0.8]]])), to_tensor([[0]]), axis=1, label_smoothing=0.5),
        -0.75 * np.log(0.2) - 0.25 * np.log(0.8),
    ),
    "silu's third derivative": (lambda: jax.grad(jax.grad(jax.grad(nn.silu)))(0.5), third_derivative_of_silu(0.5)),
}


@pytest.mark.parametrize("name", KEPT)
def test_a_difference_is_kept(name):
    compute, expected = KEPT[name]
    np.testing.assert_allclose(compute(), expected, 1e-5)
