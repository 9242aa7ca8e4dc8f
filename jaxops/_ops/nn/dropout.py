"""Layers that are random in training."""

from __future__ import annotations

from typing import Any, Literal

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxops._base import checks, numbers
from jaxops._base.checks import Ints, value_error
from jaxops._base.declare import Integers, Pir, op
from jaxops._base.numbers import Real
from jaxops._base.traits import Draws, Elementwise, Trains
from jaxops._base.windows import image_axes
from jaxops._kernels.threefry import fast_key
from jaxops._ops.shared.arguments import key_of, required_key, required_seed

_SELU_FLOOR = -1.6732632423543772 * 1.0507009873554805


def _kept(name: str, x: Array, p: Real, axis: Any, key: Any) -> Array:
    """Which elements stay, with one draw for each position along `axis`."""
    axes = range(x.ndim) if axis is None else checks.axes(name, "axis", axis, x.ndim)
    shape = [size if a in axes else 1 for a, size in enumerate(x.shape)]
    if numbers.is_surely(p, 1):
        return jnp.zeros(shape, bool)
    return jax.random.bernoulli(fast_key(required_key(name, key)), 1.0 - p, shape)


def _dropped(name: str, x: Any, p: Any, axis: Any, training: bool, upscale: bool, key: Any) -> tuple[Array, Array]:
    x, p = checks.floating(name, "x", x), numbers.fraction(name, "p", p)
    if not checks.flag(name, "training", training) or numbers.is_surely(p, 0):
        checks.axes(name, "axis", () if axis is None else axis, x.ndim)
        return x if upscale or numbers.is_surely(p, 0) else x * (1 - p), jnp.ones(x.shape, bool)
    kept = _kept(name, x, p, axis, key)
    scaled = x / numbers.choose(p < 1, 1 - p, 1) if upscale else x
    dropped = p * 0  # a bad traced rate is NaN, and keeps nothing
    return jnp.where(kept, scaled, dropped), jnp.broadcast_to(kept, x.shape)


@numbers.in_float32_if_traced
def dropout(
    x: ArrayLike,
    p: Real = 0.5,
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

    Args:
        x: A floating array of any shape.
        p: The probability of a zero. It may be traced.
        axis: The axes along which the mask varies. None means all of them.
        training: False drops nothing, and needs no key.
        inplace: Has no effect.
        mode: "upscale_in_train" or "downscale_in_infer".
        key: A `jax.random` key.

    Returns:
        An array of the shape of `x`.

    >>> jaxops.nn.dropout(jnp.array([4.0]), 0.25, training=False, mode="downscale_in_infer").tolist()
    [3.0]
    """
    name = "dropout"
    checks.flag(name, "inplace", inplace)
    upscale = checks.choice(name, "mode", mode, ("upscale_in_train", "downscale_in_infer")) == "upscale_in_train"
    return _dropped(name, x, p, axis, training, upscale, key)[0]


@op(
    "dropout",
    outputs="Out Mask",
    pir=Pir(operands="x _ dropout_prob", renamed={"p": "dropout_prob", "mode": "dropout_implementation"}),
    traits=[Elementwise(), Trains(), Draws(lambda a: a["is_test"] or a["dropout_prob"] == 0)],
)
def _dropout_op(
    x: Array,
    seed: Integers | None = None,
    dropout_prob: float = 0.5,
    is_test: bool = False,
    dropout_implementation: Literal["downgrade_in_infer", "upscale_in_train"] = "downgrade_in_infer",
) -> tuple[Array, Array]:
    if not is_test and 0 < dropout_prob < 1:
        required_seed("dropout", seed)
    upscale = dropout_implementation == "upscale_in_train"
    out, mask = _dropped("dropout", x, dropout_prob, None, not is_test, upscale, key_of(seed))
    return out, mask.astype(jnp.uint8)


@numbers.in_float32_if_traced
def dropout1d(
    input: ArrayLike, p: Real = 0.5, training: bool = True, inplace: bool = False, *, key: Array | None = None
) -> Array:
    """`dropout` of whole channels of `(N, C, L)` or `(C, L)`. As in Paddle, the batch shares its draws."""
    name = "dropout1d"
    x = checks.array(name, "input", input)
    checks.flag(name, "inplace", inplace)
    if x.ndim not in (2, 3):
        raise value_error(name, "input", "have 2 or 3 dimensions", f"shape {x.shape}")
    return _dropped(name, x, p, -2, training, True, key)[0]


def _of_channels(rank: int, x: Any, p: Real, training: bool, data_format: str, key: Any) -> Array:
    name = f"dropout{rank}d"
    image_axes(name, data_format, rank)
    return _dropped(name, checks.of_rank(name, "x", x, rank + 2), p, (0, data_format.index("C")), training, True, key)[
        0
    ]


@numbers.in_float32_if_traced
def dropout2d(
    x: ArrayLike, p: Real = 0.5, training: bool = True, data_format: str = "NCHW", *, key: Array | None = None
) -> Array:
    """`dropout` of whole channels, drawn for each image."""
    return _of_channels(2, x, p, training, data_format, key)


@numbers.in_float32_if_traced
def dropout3d(
    x: ArrayLike, p: Real = 0.5, training: bool = True, data_format: str = "NCDHW", *, key: Array | None = None
) -> Array:
    """`dropout` of whole channels, drawn for each volume."""
    return _of_channels(3, x, p, training, data_format, key)


def _saturated(name: str, x: Any, p: Real, axis: Any, training: bool, key: Any) -> Array:
    x, p = checks.floating(name, "x", x), numbers.fraction(name, "p", p)
    if not checks.flag(name, "training", training) or numbers.is_surely(p, 0):
        return x
    if numbers.is_surely(p, 1):
        return x * 0
    scale = (numbers.choose(p < 1, 1 - p, 1) * (1 + p * _SELU_FLOOR**2)) ** -0.5
    return (jnp.where(_kept(name, x, p, axis, key), x, _SELU_FLOOR) - p * _SELU_FLOOR) * scale


@numbers.in_float32_if_traced
def alpha_dropout(x: ArrayLike, p: Real = 0.5, training: bool = True, *, key: Array | None = None) -> Array:
    """Dropout for `selu`: dropped elements take its floor, and the result keeps a mean of 0 and a variance of 1."""
    return _saturated("alpha_dropout", x, p, None, training, key)


@numbers.in_float32_if_traced
def feature_alpha_dropout(x: ArrayLike, p: Real = 0.5, training: bool = True, *, key: Array | None = None) -> Array:
    """`alpha_dropout` of whole channels, which are on axis 1."""
    return _saturated("feature_alpha_dropout", x, p, (0, 1), training, key)


def _slopes(x: Any, lower: Real, upper: Real, training: bool, key: Any) -> tuple[Array, Array]:
    name = "rrelu"
    x, lower, upper = (
        checks.floating(name, "x", x),
        numbers.fraction(name, "lower", lower),
        numbers.fraction(name, "upper", upper),
    )
    is_traced = numbers.is_traced(lower, upper)
    if is_traced:
        upper = jnp.where(upper < lower, jnp.nan, upper)
    elif upper < lower:
        raise value_error(name, "upper", f"be at least lower, {lower}", upper)
    slope: Any = (lower + upper) / 2
    if checks.flag(name, "training", training) and (is_traced or lower < upper):
        slope = jax.random.uniform(fast_key(required_key(name, key)), x.shape, x.dtype, lower, upper)
    slopes = jnp.where(x < 0, slope, jnp.ones_like(x))
    return x * slopes, slopes


@numbers.in_float32_if_traced
def rrelu(
    x: ArrayLike, lower: Real = 1 / 8, upper: Real = 1 / 3, training: bool = True, *, key: Array | None = None
) -> Array:
    """`leaky_relu` with a slope for each element: uniform in [`lower`, `upper`] in training, and else their mean."""
    return _slopes(x, lower, upper, training, key)[0]


@op(
    "rrelu", outputs="Out Noise", pir=Pir(operands="x"), traits=[Elementwise(), Trains(), Draws(lambda a: a["is_test"])]
)
def _rrelu_op(
    x: Array, seed: Integers | None = None, lower: float = 1 / 8, upper: float = 1 / 3, is_test: bool = False
) -> tuple[Array, Array]:
    if not is_test and lower < upper:
        required_seed("rrelu", seed)
    return _slopes(x, lower, upper, not is_test, key_of(seed))
