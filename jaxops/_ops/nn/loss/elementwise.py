"""Losses of each element beside its label, and what all losses share.

Where Paddle passes no gradient to a label, neither do these.
"""

from __future__ import annotations

import math
from typing import Annotated, Any, Literal

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxops._base import checks, numbers
from jaxops._base.declare import Added, In, has_traits, op
from jaxops._base.dtypes import widened
from jaxops._base.numbers import Real
from jaxops._base.sizes import broadcast_shapes, require_shape
from jaxops._base.traits import CarriesAxis, FullPrecision, RunsOps
from jaxops._kernels import elementary
from jaxops._ops.shared.tangents import with_tangent_of

_IGNORED = -100  # the label that Paddle's losses of logits pass over


def loss_operands(op: str, *, same: int = 0, **given: Any) -> tuple[Any, ...]:
    """The result's dtype, then each array in at least float32 and broadcast, or 1 for None.

    The first is floating. The first `same` must have one shape.
    """
    names = list(given)
    arrays = {n: (checks.array if i else checks.floating)(op, n, given[n]) for i, n in enumerate(names[: same or 1])}
    for name, x in arrays.items():
        require_shape(
            op, name, f"have the shape of {names[0]}, {arrays[names[0]].shape}", x.shape, arrays[names[0]].shape
        )
    arrays |= {name: checks.array(op, name, x) for name, x in given.items() if name not in arrays and x is not None}
    shape = broadcast_shapes(op, ", ".join(arrays), *(x.shape for x in arrays.values()))
    dtype = jnp.result_type(*(x for x in arrays.values() if jnp.issubdtype(x.dtype, jnp.floating)))
    return dtype, *(jnp.broadcast_to(widened(arrays[n].astype(dtype)), shape) if n in arrays else 1 for n in names)


def reduce_loss(op: str, loss: Array, reduction: str, dtype: Any) -> Array:
    if checks.choice(op, "reduction", reduction, ("mean", "sum", "none")) != "none":
        loss = loss.mean() if reduction == "mean" else loss.sum()
    return loss.astype(dtype)


def magnitude(x: Array) -> Array:
    """Its slope at 0 is 0, where that of `jnp.abs` is 1."""
    return x * jnp.sign(x)


def softplus_pair(x: Array) -> tuple[Array, Array]:
    """`softplus(x)` and `softplus(-x)`, from one exponential."""
    tail = elementary.softplus(jnp.where(x < 0, x, -x))
    return jnp.where(x < 0, 0, x) + tail, jnp.where(x < 0, -x, 0) + tail


@has_traits(FullPrecision())
def l1_loss(input: ArrayLike, label: ArrayLike, reduction: str = "mean") -> Array:
    """The absolute difference. Here and in every loss, `reduction` is "mean", "sum" or "none".

    >>> jaxops.nn.l1_loss(jnp.array([1.0, 5.0]), jnp.array([2.0, 2.0])).item()
    2.0
    """
    dtype, x, y = loss_operands("l1_loss", input=input, label=label)
    return reduce_loss("l1_loss", magnitude(x - y), reduction, dtype)


@has_traits(FullPrecision())
def mse_loss(input: ArrayLike, label: ArrayLike, reduction: str = "mean") -> Array:
    """The squared difference.

    >>> jaxops.nn.mse_loss(jnp.array([1.0, 5.0]), jnp.array([2.0, 2.0])).item()
    5.0
    """
    dtype, x, y = loss_operands("mse_loss", input=input, label=label)
    return reduce_loss("mse_loss", jnp.square(x - y), reduction, dtype)


@has_traits(FullPrecision())
def square_error_cost(input: ArrayLike, label: ArrayLike) -> Array:
    """The squared difference of each element.

    >>> jaxops.nn.square_error_cost(jnp.array([1.0, 5.0]), jnp.array([2.0, 2.0])).tolist()
    [1.0, 9.0]
    """
    dtype, x, y = loss_operands("square_error_cost", input=input, label=label)
    return jnp.square(x - y).astype(dtype)


def _huber(difference: Array, delta: Real) -> Array:
    size = magnitude(difference)
    inner = jnp.where(size <= delta, difference, 0)
    return jnp.where(size <= delta, inner * inner / 2, delta * (size - delta / 2))


@has_traits(RunsOps("huber_loss"))
def smooth_l1_loss(
    input: ArrayLike, label: ArrayLike, reduction: str = "mean", delta: Real = 1.0, is_huber: bool = True
) -> Array:
    """Half the squared difference up to `delta`, and then a line of slope `delta`, or of slope 1 unless `is_huber`.

    >>> jaxops.nn.smooth_l1_loss(jnp.array([0.5, 3.0]), jnp.zeros(2), reduction="none").tolist()
    [0.125, 2.5]
    """
    op = "smooth_l1_loss"
    (dtype, x, y), delta = loss_operands(op, same=2, input=input, label=label), numbers.real(op, "delta", delta)
    return reduce_loss(
        op, _huber(y - x, delta) / (1 if checks.flag(op, "is_huber", is_huber) else delta), reduction, dtype
    )


@op("huber_loss", outputs="Out Residual", traits=[FullPrecision(), CarriesAxis(("X", "Y"))])
def _huber_loss_op(x: Array, y: Array, delta: float) -> tuple[Array, Array]:
    dtype, x, y = loss_operands("huber_loss", same=2, X=x, Y=y)
    return _huber(y - x, delta).astype(dtype), lax.stop_gradient(y - x).astype(dtype)


def _bce(x: Array, label: Array) -> Array:
    """Each logarithm stops at -100, and the slope at 1e12, so that probabilities of 0 and 1 can be learnt from."""
    label, fixed = lax.stop_gradient((label, x))
    loss = (label - 1) * jnp.maximum(jnp.log1p(-fixed), -100) - label * jnp.maximum(jnp.log(fixed), -100)
    return with_tangent_of(x, loss, (x - label) / jnp.maximum(x * (1 - x), 1e-12))


@has_traits(RunsOps("bce_loss"))
def binary_cross_entropy(
    input: ArrayLike, label: ArrayLike, weight: ArrayLike | None = None, reduction: str = "mean"
) -> Array:
    """The cross entropy of probabilities, each times its `weight`. One outside [0, 1] gives NaN.

    Args:
        input: Probabilities, of any shape.
        label: Targets between 0 and 1, in the same shape.
        weight: A factor for each loss. It is broadcast.
        reduction: "mean", "sum" or "none".

    Returns:
        A 0-d array, or with `reduction="none"` a loss for each element, in the shape of `input`.

    >>> round(jaxops.nn.binary_cross_entropy(jnp.array([0.5]), jnp.array([1.0])).item(), 4)  # -log(0.5)
    0.6931
    """
    op = "binary_cross_entropy"
    dtype, x, y, scale = loss_operands(op, same=2, input=input, label=label, weight=weight)
    return reduce_loss(op, _bce(x, y) * scale, reduction, dtype)


@op("bce_loss", traits=[FullPrecision(), CarriesAxis(("X", "Label"))])
def _bce_loss_op(x: Array, label: Array) -> Array:
    dtype, x, label = loss_operands("bce_loss", same=2, X=x, Label=label)
    return _bce(x, label).astype(dtype)


def _sigmoid_cross_entropy(x: Array, label: Array, extra: Any = 0, ignored: int = _IGNORED) -> Array:
    """`extra` is more weight for the term that a label of 1 has."""
    (label, extra), (if_false, if_true) = lax.stop_gradient((label, extra)), softplus_pair(x)
    return jnp.where(jnp.trunc(label) == ignored, 0, (1 - label) * if_false + (label + extra) * if_true)


@has_traits(RunsOps("sigmoid_cross_entropy_with_logits"))
def binary_cross_entropy_with_logits(
    logit: ArrayLike,
    label: ArrayLike,
    weight: ArrayLike | None = None,
    reduction: str = "mean",
    pos_weight: ArrayLike | None = None,
) -> Array:
    """`binary_cross_entropy` of `sigmoid(logit)`, without its loss of precision. `pos_weight` scales the positives.

    A label of -100 has a loss of 0, which counts in a mean.

    Args:
        logit: Logits, of any shape.
        label: Targets between 0 and 1, in the same shape.
        weight: A factor for each loss. It is broadcast.
        reduction: "mean", "sum" or "none".
        pos_weight: A factor for the positive term, usually one for each class on the last axis.

    Returns:
        A 0-d array, or with `reduction="none"` a loss for each element, in the shape of `logit`.

    >>> logit, label = jnp.array([0.0]), jnp.array([1.0])
    >>> round(jaxops.nn.binary_cross_entropy_with_logits(logit, label, pos_weight=jnp.array([2.0])).item(), 4)
    1.3863
    """
    op = "binary_cross_entropy_with_logits"
    dtype, x, y, scale, positive = loss_operands(
        op, same=2, logit=logit, label=label, weight=weight, pos_weight=pos_weight
    )
    return reduce_loss(op, _sigmoid_cross_entropy(x, y, y * (positive - 1)) * scale, reduction, dtype)


@op(
    "sigmoid_cross_entropy_with_logits",
    traits=[
        FullPrecision(),
        CarriesAxis(
            ("X", "Label", "pos_weight"), lambda attrs, shape, axis: None if attrs["normalize"] else axis - len(shape)
        ),
    ],
)
def _sigmoid_cross_entropy_op(
    x: Array,
    label: Array,
    pos_weight: Annotated[Array | None, In("pos_weight")] = None,
    normalize: bool = False,
    ignore_index: int = -100,
) -> Array:
    dtype, x, label, factor = loss_operands(
        "sigmoid_cross_entropy_with_logits", same=2, X=x, Label=label, pos_weight=pos_weight
    )
    loss, counts = _sigmoid_cross_entropy(x, label, factor - 1, ignore_index), jnp.trunc(label) != ignore_index
    return (loss / jnp.maximum(counts.sum(), 1) if normalize else loss).astype(dtype)


@has_traits(FullPrecision())
def sigmoid_focal_loss(
    logit: ArrayLike,
    label: ArrayLike,
    normalizer: ArrayLike | None = None,
    alpha: Real = 0.25,
    gamma: Real = 2.0,
    reduction: str = "sum",
) -> Array:
    """The cross entropy of logits, times the probability of the wrong answer to the power `gamma`.

    Positives count `alpha` times and negatives `1 - alpha` times, and all is divided by `normalizer`. A label of -100
    has a loss of 0.

    Args:
        logit: Logits, of any shape.
        label: Targets of 0 or 1, in the same shape.
        normalizer: One number to divide by, usually the count of positives.
        alpha: The weight of the positives, between 0 and 1.
        gamma: How strongly easy samples are played down.
        reduction: "mean", "sum" or "none".

    Returns:
        A 0-d array, or with `reduction="none"` a loss for each element, in the shape of `logit`.

    >>> round(jaxops.nn.sigmoid_focal_loss(jnp.array([0.0]), jnp.array([1.0])).item(), 4)  # 0.25 * 0.5**2 * log(2)
    0.0433
    """
    op = "sigmoid_focal_loss"
    dtype, x, y, divisor = loss_operands(op, same=2, logit=logit, label=label, normalizer=normalizer)
    alpha, gamma = numbers.real(op, "alpha", alpha), numbers.real(op, "gamma", gamma)
    wrong = jnp.where(jnp.trunc(y) == _IGNORED, 1, lax.logistic(x) * (1 - y) + lax.logistic(-x) * y)
    at_zero = numbers.choose(gamma == 0, 1.0, 0.0)
    focus = jnp.where(wrong == 0, at_zero, jnp.where(wrong == 0, 1, wrong) ** gamma)  # no NaN in the gradient
    loss = (alpha * y + (1 - alpha) * (1 - y)) * focus * _sigmoid_cross_entropy(x, y)
    return reduce_loss(op, loss / divisor, reduction, dtype)


def log_loss(input: ArrayLike, label: ArrayLike, epsilon: Real = 0.0001) -> Array:
    """The cross entropy of each probability, with `epsilon` added inside both logarithms.

    >>> round(jaxops.nn.log_loss(jnp.array([[0.4]]), jnp.array([[1.0]]), epsilon=0.1).item(), 4)  # -log(0.4 + 0.1)
    0.6931
    """
    dtype, x, y = loss_operands("log_loss", same=2, input=input, label=label)
    y, epsilon = lax.stop_gradient(y), numbers.real("log_loss", "epsilon", epsilon)
    return ((y - 1) * jnp.log(1 - x + epsilon) - y * jnp.log(x + epsilon)).astype(dtype)


@op("log_loss", outputs="Loss", traits=[FullPrecision(), CarriesAxis(("Predicted", "Labels"))])
def _log_loss_op(predicted: Array, labels: Array, epsilon: float) -> Array:
    return log_loss(predicted, labels, epsilon)


def _divergence(op: str, input: Any, label: Any, reduction: str, log_target: bool) -> Array:
    dtype, x, y = loss_operands(op, same=2, input=input, label=label)
    y = lax.stop_gradient(y)
    if checks.flag(op, "log_target", log_target):
        loss = jnp.exp(y) * (y - x)
    else:
        loss = jnp.where(y <= 0, 0, y * (jnp.log(jnp.where(y <= 0, 1, y)) - x))
    if checks.choice(op, "reduction", reduction, ("mean", "batchmean", "sum", "none")) == "batchmean":
        return (loss.sum() / (x.shape or (1,))[0]).astype(dtype)
    return reduce_loss(op, loss, reduction, dtype)


@has_traits(RunsOps("kldiv_loss"))
def kl_div(input: ArrayLike, label: ArrayLike, reduction: str = "mean", log_target: bool = False) -> Array:
    """The Kullback-Leibler divergence of the log-probabilities `input` from the probabilities `label`.

    "batchmean" divides the sum by the size of the batch. With `log_target`, `label` holds logarithms too.

    >>> guess, truth = jnp.array([0.5, 0.5]), jnp.array([1.0, 0.0])
    >>> round(jaxops.nn.kl_div(jnp.log(guess), truth, reduction="sum").item(), 4)  # log(2)
    0.6931
    """
    return _divergence("kl_div", input, label, reduction, log_target)


@op(
    "kldiv_loss",
    outputs="Loss",
    history=[Added("log_target")],
    traits=[
        FullPrecision(),
        CarriesAxis(("X", "Target"), lambda attrs, _, axis: axis if attrs["reduction"] == "none" else None),
    ],
)
def _kldiv_loss_op(
    x: Array, target: Array, reduction: Literal["mean", "batchmean", "sum", "none"] = "mean", log_target: bool = False
) -> Array:
    return _divergence("kldiv_loss", x, target, reduction, log_target)


@has_traits(FullPrecision())
def poisson_nll_loss(
    input: ArrayLike,
    label: ArrayLike,
    log_input: bool = True,
    full: bool = False,
    epsilon: Real = 1e-08,
    reduction: str = "mean",
) -> Array:
    """The negative log-likelihood of counts `label` at the rates `input`, or with `log_input` at their exponentials.

    `full` adds Stirling's approximation of the term that depends on the label alone.

    >>> jaxops.nn.poisson_nll_loss(jnp.array([0.0]), jnp.array([3.0])).item()  # exp(0) - 3 * 0
    1.0
    """
    op = "poisson_nll_loss"
    dtype, x, y = loss_operands(op, same=2, input=input, label=label)
    epsilon = numbers.positive(op, "epsilon", epsilon)
    loss = jnp.exp(x) - y * x if checks.flag(op, "log_input", log_input) else x - y * jnp.log(x + epsilon)
    if checks.flag(op, "full", full):
        count = jnp.where(y > 1, y, 1)
        loss += jnp.where(y > 1, count * jnp.log(count) - count + jnp.log(2 * math.pi * count) / 2, 0)
    return reduce_loss(op, loss, reduction, dtype)


@has_traits(FullPrecision())
def gaussian_nll_loss(
    input: ArrayLike,
    label: ArrayLike,
    variance: ArrayLike,
    full: bool = False,
    epsilon: Real = 1e-06,
    reduction: str = "mean",
) -> Array:
    """The negative log-likelihood of `label` under normal distributions around `input`. `full` adds the constant.

    `variance` is at least `epsilon`, and may lack the last axis. A negative one gives NaN.

    >>> jaxops.nn.gaussian_nll_loss(jnp.array([0.0]), jnp.array([2.0]), jnp.array([1.0])).item()  # (log(1) + 2**2) / 2
    2.0
    """
    op = "gaussian_nll_loss"
    spread, rank = checks.floating(op, "variance", variance), checks.floating(op, "input", input).ndim
    spread = spread[..., None] if spread.ndim < rank else spread
    dtype, x, y, spread = loss_operands(
        op, input=input, label=label, variance=checks.of_rank(op, "variance", spread, rank)
    )
    fixed = lax.stop_gradient(spread)
    spread = jnp.where(fixed < 0, jnp.nan, jnp.maximum(fixed, numbers.real(op, "epsilon", epsilon))) + (spread - fixed)
    loss = (jnp.log(spread) + jnp.square(x - y) / spread + checks.flag(op, "full", full) * math.log(2 * math.pi)) / 2
    return reduce_loss(op, loss, reduction, dtype)
