"""Losses that want a margin between scores or distances."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxops._base import checks, numbers
from jaxops._base.checks import value_error
from jaxops._base.declare import has_traits, op
from jaxops._base.dtypes import widened
from jaxops._base.numbers import Real
from jaxops._base.sizes import require_shape
from jaxops._base.traits import FullPrecision
from jaxops._ops.linalg.norms import vector_norm
from jaxops._ops.nn.loss.classification import at_label, class_labels
from jaxops._ops.nn.loss.elementwise import loss_operands, magnitude, reduce_loss, softplus_pair


def _relu(x: Array) -> Array:
    return jnp.where(x <= 0, 0, x)


def _clipped(x: Array) -> Array:
    """As `_relu`, but with the slope of 1 at 0 that Paddle's `clip` has."""
    return jnp.where(x < 0, 0, x)


@has_traits(FullPrecision())
def margin_ranking_loss(
    input: ArrayLike, other: ArrayLike, label: ArrayLike, margin: Real = 0.0, reduction: str = "mean"
) -> Array:
    """By how much `input` fails to lead `other` by `margin`, or where `label` is -1, to trail it.

    >>> input, other = jnp.array([3.0, 3.0]), jnp.array([1.0, 1.0])
    >>> jaxops.nn.margin_ranking_loss(input, other, jnp.array([1.0, -1.0]), 0.5, "none").tolist()
    [0.0, 2.5]
    """
    op = "margin_ranking_loss"
    dtype, x, y, sign = loss_operands(op, input=input, other=other, label=label)
    loss = _relu((y - x) * sign + numbers.real(op, "margin", margin))
    return reduce_loss(op, loss if numbers.is_surely(margin, 0) else jnp.atleast_1d(loss), reduction, dtype)


@has_traits(FullPrecision())
def hinge_embedding_loss(input: ArrayLike, label: ArrayLike, margin: Real = 1.0, reduction: str = "mean") -> Array:
    """The distance `input` where `label` is 1, and what it lacks of `margin` where `label` is -1.

    >>> jaxops.nn.hinge_embedding_loss(jnp.array([0.25, 0.25]), jnp.array([1.0, -1.0]), reduction="none").tolist()
    [0.25, 0.75]
    """
    op = "hinge_embedding_loss"
    dtype, x, sign = loss_operands(op, input=input, label=label)
    loss = jnp.where(sign == 1, x, jnp.where(sign == -1, _relu(numbers.real(op, "margin", margin) - x), 0))
    return reduce_loss(op, jnp.atleast_1d(loss), reduction, dtype)


@op("hinge_loss", outputs="Loss", traits=[FullPrecision()])
def _hinge_loss_op(logits: Array, labels: Array) -> Array:
    dtype, x, y = loss_operands("hinge_loss", same=2, Logits=logits, Labels=labels)
    return _relu(1 - x * (2 * lax.stop_gradient(y) - 1)).astype(dtype)


@has_traits(FullPrecision())
def soft_margin_loss(input: ArrayLike, label: ArrayLike, reduction: str = "mean") -> Array:
    """`log(1 + exp(-label * input))`, for labels of 1 and -1.

    >>> round(jaxops.nn.soft_margin_loss(jnp.array([1.0]), jnp.array([-1.0])).item(), 4)  # log(1 + e)
    1.3133
    """
    dtype, x, sign = loss_operands("soft_margin_loss", same=2, input=input, label=label)
    return reduce_loss("soft_margin_loss", softplus_pair(sign * x)[1], reduction, dtype)


@has_traits(FullPrecision())
def multi_label_soft_margin_loss(
    input: ArrayLike, label: ArrayLike, weight: ArrayLike | None = None, reduction: str = "mean"
) -> Array:
    """The binary cross entropy of logits, times `weight`, and averaged over the classes of the last axis.

    >>> round(jaxops.nn.multi_label_soft_margin_loss(jnp.zeros((1, 3)), jnp.array([[1.0, 0.0, 1.0]])).item(), 4)
    0.6931
    """
    op = "multi_label_soft_margin_loss"
    dtype, x, y, scale = loss_operands(op, same=2, input=input, label=label, weight=weight)
    if_false, if_true = softplus_pair(x)
    return reduce_loss(op, jnp.atleast_1d((y * if_true + (1 - y) * if_false) * scale).mean(-1), reduction, dtype)


@has_traits(FullPrecision())
def multi_margin_loss(
    input: ArrayLike,
    label: ArrayLike,
    p: int = 1,
    margin: Real = 1.0,
    weight: ArrayLike | None = None,
    reduction: str = "mean",
) -> Array:
    """What each label's score `(N, C)` lacks of leading each other score by `margin`, to the power `p`, over C.

    `weight` has an entry for each class, and a row counts by its label's.

    >>> jaxops.nn.multi_margin_loss(jnp.array([[1.0, 0.5]]), jnp.array([0])).item()  # (1 - 1.0 + 0.5) / 2
    0.25
    """
    op, x = "multi_margin_loss", checks.floating("multi_margin_loss", "input", input, 2)
    target = class_labels(op, "label", label, x.shape[1]).reshape(-1, 1)
    require_shape(op, "label", "have one entry for each sample", target.shape[:1], x.shape[:1])
    margin, p = numbers.real(op, "margin", margin), numbers.real(op, "p", p)
    lack = _clipped(margin - at_label(widened(x), target, 1) + x) ** p
    below = jnp.asarray(numbers.choose(margin < 0, margin, 1), lack.dtype)
    own = numbers.choose(margin < 0, -(below**p), 0)  # Paddle takes this off, though it was clipped
    loss = jnp.where(jnp.arange(x.shape[1])[None] == target, own, lack).mean(1)
    if weight is not None:
        scale = widened(checks.floating(op, "weight", weight))
        require_shape(op, "weight", "have one entry for each class", scale.shape, x.shape[1:])
        loss *= at_label(scale[None], target, 1)[:, 0]
    return reduce_loss(op, loss, reduction, x.dtype)


@has_traits(FullPrecision())
def multi_label_margin_loss(input: ArrayLike, label: ArrayLike, reduction: str = "mean") -> Array:
    """As `multi_margin_loss` with a margin of 1, summed over the classes that `label` `(N, C)` lists before any -1.

    >>> jaxops.nn.multi_label_margin_loss(jnp.array([[1.0, 0.5]]), jnp.array([[0, -1]])).item()
    0.25
    """
    op, x = "multi_label_margin_loss", checks.floating("multi_label_margin_loss", "input", input, 2)
    target = class_labels(op, "label", label, x.shape[1], -1)
    require_shape(op, "label", f"have the shape of input, {x.shape}", target.shape, x.shape)
    listed = (jnp.cumsum(target == -1, 1) == 0)[:, :, None]
    is_other = ~(listed & (target[:, :, None] == jnp.arange(x.shape[1])[None, None])).any(1, keepdims=True)
    scores = at_label(widened(x), jnp.where(target == -1, 0, target), 1)
    lack = jnp.maximum(1 - scores[:, :, None] + x[:, None], 0)  # half the slope at 0, as in Paddle
    return reduce_loss(op, jnp.where(listed & is_other, lack, 0).sum(1).mean(1), reduction, x.dtype)


@has_traits(FullPrecision())
def cosine_embedding_loss(
    input1: ArrayLike, input2: ArrayLike, label: ArrayLike, margin: Real = 0, reduction: str = "mean"
) -> Array:
    """One minus the cosine of each pair of vectors where `label` is 1, and its excess over `margin` where it is -1.

    >>> across, up = jnp.array([[1.0, 0.0]]), jnp.array([[0.0, 1.0]])
    >>> jaxops.nn.cosine_embedding_loss(across, up, jnp.array([1])).item()
    1.0
    """
    op = "cosine_embedding_loss"
    (dtype, a, b), sign = loss_operands(op, same=2, input1=input1, input2=input2), checks.of_rank(op, "label", label, 1)
    if a.ndim not in (1, 2):
        raise value_error(op, "input1", "have 1 or 2 dimensions", f"shape {a.shape}")
    cosine = (a * b).sum(-1) / jnp.sqrt(((a * a).sum(-1) + 1e-11) * ((b * b).sum(-1) + 1e-11))
    _, cosine, sign = loss_operands(op, input1=cosine, label=sign)
    excess = _clipped(cosine - numbers.real(op, "margin", margin))
    return reduce_loss(op, jnp.where(sign == 1, 1 - cosine, jnp.where(sign == -1, excess, 0)), reduction, dtype)


def _distance(a: Array, b: Array, p: Real = 2, epsilon: Real = 1e-6) -> Array:
    sizes = jnp.atleast_1d(magnitude(a - b + epsilon))
    if numbers.is_traced(p):
        return vector_norm(sizes, p, -1)
    if p == 0 or math.isinf(p):
        return (
            jnp.sign(sizes).sum(-1)
            if p == 0
            else sizes.max(-1, initial=0)
            if p > 0
            else sizes.min(-1, initial=math.inf)
        )
    total = (sizes**p).sum(-1)
    return jnp.where(total == 0, 0, jnp.where(total == 0, 1, total) ** (1 / p))


def _triplet(op: str, distance: Any, margin: Real, swap: bool, reduction: str, **given: Any) -> Array:
    dtype, anchor, positive, negative = loss_operands(op, same=3, **given)
    margin = numbers.real(op, "margin", margin, "be at least 0", lambda margin: margin >= 0)
    far = distance(anchor, negative)
    far = jnp.minimum(far, distance(positive, negative)) if checks.flag(op, "swap", swap) else far
    return reduce_loss(op, _clipped(distance(anchor, positive) - far + margin), reduction, dtype)


@has_traits(FullPrecision())
def triplet_margin_loss(
    input: ArrayLike,
    positive: ArrayLike,
    negative: ArrayLike,
    margin: Real = 1.0,
    p: Real = 2,
    epsilon: Real = 1e-06,
    swap: bool = False,
    reduction: str = "mean",
) -> Array:
    """What `negative` lacks of being `margin` farther from `input` than `positive` is, in the `p`-norm.

    With `swap`, its distance from `positive` counts where that is less.

    >>> anchor, positive, negative = jnp.array([[0.0]]), jnp.array([[2.0]]), jnp.array([[2.5]])
    >>> round(jaxops.nn.triplet_margin_loss(anchor, positive, negative).item(), 4)  # 2 - 2.5 + 1
    0.5
    """
    op = "triplet_margin_loss"
    norm = numbers.real(op, "p", p), numbers.real(op, "epsilon", epsilon)
    given = {"input": input, "positive": positive, "negative": negative}
    return _triplet(op, lambda a, b: _distance(a, b, *norm), margin, swap, reduction, **given)


@has_traits(FullPrecision())
def triplet_margin_with_distance_loss(
    input: ArrayLike,
    positive: ArrayLike,
    negative: ArrayLike,
    distance_function: Callable[[Array, Array], Array] | None = None,
    margin: Real = 1.0,
    swap: bool = False,
    reduction: str = "mean",
) -> Array:
    """As `triplet_margin_loss`, with any distance. The default is the Euclidean one.

    `distance_function` takes two batches of vectors, and gives the distance of each pair.

    >>> anchor, positive, negative = jnp.array([[0.0]]), jnp.array([[2.0]]), jnp.array([[1.0]])
    >>> squared = lambda a, b: ((a - b) ** 2).sum(-1)
    >>> jaxops.nn.triplet_margin_with_distance_loss(anchor, positive, negative, squared).item()  # 4 - 1 + 1
    4.0
    """
    op, given = "triplet_margin_with_distance_loss", {"input": input, "positive": positive, "negative": negative}
    return _triplet(op, distance_function or _distance, margin, swap, reduction, **given)
