"""dropout."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxops._base import checks
from jaxops._base.checks import Ints, message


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
    op = "dropout"
    checks.flag(op, "inplace", inplace)
    upscale = checks.choice(op, "mode", mode, ("upscale_in_train", "downscale_in_infer")) == "upscale_in_train"
    return dropout_with_mask(x, p, axis, checks.flag(op, "training", training), upscale, key)[0]


def dropout_with_mask(x: Any, p: Any, axis: Any, training: bool, upscale: bool, key: Any) -> tuple[Array, Array]:
    op = "dropout"
    x, p = checks.floating(op, "x", x), checks.number(op, "p", p)
    if not 0 <= p <= 1:
        raise ValueError(message(op, "p", "lie in [0, 1]", p))
    axes = range(x.ndim) if axis is None else checks.axes(op, "axis", axis, x.ndim)
    if not training or p == 0:
        return x if upscale or p == 0 else x * (1 - p), jnp.ones(x.shape, bool)
    if key is None or isinstance(key, int):
        raise TypeError(message(op, "key", "be a jax.random key in training", key))
    kept = jax.random.bernoulli(key, 1.0 - p, [size if a in axes else 1 for a, size in enumerate(x.shape)])
    return jnp.where(kept, x / (1 - p) if upscale and p < 1 else x, 0), jnp.broadcast_to(kept, x.shape)
