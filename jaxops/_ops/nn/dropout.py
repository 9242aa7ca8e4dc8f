"""dropout."""

from typing import Any, Literal

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxops._base import checks
from jaxops._base.checks import Ints, message
from jaxops._base.declare import Integers, Pir, op
from jaxops._base.traits import Elementwise, Trains


def dropout(
    x: ArrayLike,
    p: float = 0.5,
    axis: Ints | None = None,
    training: bool = True,
    inplace: bool = False,
    mode: str = "upscale_in_train",
    *,
    key: Array | None = None,
) -> Array:
    """In training, zero each element with probability `p`, drawn from the random `key`.

    With `axis`, one draw is made for each position along those axes, and shared along the others. Mode
    "upscale_in_train" divides what training keeps by `1 - p`; "downscale_in_infer" instead multiplies by
    `1 - p` outside training. `inplace` changes nothing.

    >>> dropout(jnp.array([4.0]), 0.25, training=False, mode="downscale_in_infer").tolist()
    [3.0]
    """
    name = "dropout"
    checks.flag(name, "inplace", inplace)
    upscale = checks.choice(name, "mode", mode, ("upscale_in_train", "downscale_in_infer")) == "upscale_in_train"
    return dropout_with_mask(x, p, axis, checks.flag(name, "training", training), upscale, key)[0]


def dropout_with_mask(x: Any, p: Any, axis: Any, training: bool, upscale: bool, key: Any) -> tuple[Array, Array]:
    name = "dropout"
    x, p = checks.floating(name, "x", x), checks.number(name, "p", p)
    if not 0 <= p <= 1:
        raise ValueError(message(name, "p", "lie in [0, 1]", p))
    axes = range(x.ndim) if axis is None else checks.axes(name, "axis", axis, x.ndim)
    if not training or p == 0:
        return x if upscale or p == 0 else x * (1 - p), jnp.ones(x.shape, bool)
    if key is None or isinstance(key, int):
        raise TypeError(message(name, "key", "be a jax.random key in training", key))
    kept = jax.random.bernoulli(key, 1.0 - p, [size if a in axes else 1 for a, size in enumerate(x.shape)])
    return jnp.where(kept, x / (1 - p) if upscale and p < 1 else x, 0), jnp.broadcast_to(kept, x.shape)


def key_of(seed: Array | None) -> Array | None:
    """A `Seed` input is Paddle's integer, or a JAX key of either kind."""
    if seed is None or jnp.issubdtype(seed.dtype, jax.dtypes.prng_key) or seed.shape == (2,):
        return seed
    return jax.random.key(seed.reshape(()))


@op(
    "dropout",
    outputs="Out Mask",
    pir=Pir(operands="x _ dropout_prob", renamed={"p": "dropout_prob", "mode": "dropout_implementation"}),
    traits=[Elementwise(), Trains(key="Seed")],
)
def _dropout_op(
    x: Array,
    seed: Integers | None = None,
    dropout_prob: float = 0.5,
    is_test: bool = False,
    dropout_implementation: Literal["downgrade_in_infer", "upscale_in_train"] = "downgrade_in_infer",
) -> tuple[Array, Array]:
    if seed is None and not is_test and dropout_prob:
        raise ValueError("dropout: missing input 'Seed', an integer or a jax.random key, as is_test is False")
    upscale = dropout_implementation == "upscale_in_train"
    out, mask = dropout_with_mask(x, dropout_prob, None, not is_test, upscale, key_of(seed))
    return out, mask.astype(jnp.uint8)
