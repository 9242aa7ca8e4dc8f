"""Losses over classes. A label out of range is rejected where it is known, and gives NaN where it is traced."""

from __future__ import annotations

from typing import Any, Literal, overload

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxops._base import checks, numbers
from jaxops._base.checks import type_error, value_error
from jaxops._base.compiled import compiled_if_known
from jaxops._base.declare import Attrs, Integers, Pir, has_traits, op
from jaxops._base.dtypes import wide_dtype, widened
from jaxops._base.numbers import Integer, Real
from jaxops._base.precision import product_precision
from jaxops._base.sizes import is_static, require_at_least, require_equal, require_shape
from jaxops._base.traits import CarriesAxis, FullPrecision, ReadsNoFloats, RunsOps, before_the_last
from jaxops._ops.nn.loss.elementwise import reduce_loss


def class_labels(op: str, name: str, value: Any, classes: Any, ignored: int | None = None) -> Array:
    label = checks.array(op, name, value)
    if not jnp.issubdtype(label.dtype, jnp.integer):
        raise type_error(op, name, "hold integers", label.dtype)
    if not numbers.is_traced(label, ignored) and is_static([classes]):
        known = np.asarray(label).astype(np.int64)
        if (strays := known[((known < 0) | (known >= classes)) & (known != ignored)]).size:
            rule = f"lie in [0, {classes - 1}]" + ("" if ignored is None else f", or be {ignored}")
            raise value_error(op, name, rule, strays[0])
    return label if label.dtype.itemsize >= 4 else label.astype(jnp.int32)


def at_label(x: Array, label: Array, axis: int) -> Array:
    """The entries of `x` at `label`, which has size 1 along `axis`."""
    inside = (label >= 0) & (label < x.shape[axis])
    values = jnp.take_along_axis(x, jnp.where(inside, label, 0), axis, mode="promise_in_bounds")
    return jnp.where(inside, values, jnp.nan)


def _at_counted_label(x: Array, label: Array, axis: int, ignored: int) -> Array:
    """An ignored label gets 1, as a NaN would trip `debug_nans` even where it is then dropped."""
    return jnp.where(label == ignored, 1, at_label(x, jnp.where(label == ignored, 0, label), axis))


def _one_hot(label: Array, x: Array, axis: int) -> Array:
    inside = (label >= 0) & (label < x.shape[axis])
    hot = lax.broadcasted_iota(label.dtype, x.shape, axis) == label
    return jnp.where(inside, hot.astype(wide_dtype(x.dtype)), jnp.nan)


def _labelled(op: str, x: Any, label: Any, soft: bool, axis: Any, ignored: int | None) -> tuple[Array, Array, int]:
    """The scores; the labels, at the scores' rank; and the axis of the classes."""
    x = checks.floating(op, "input", x)
    axis = checks.axis(op, "axis", axis, x.ndim)
    if 0 not in (*x.shape[:axis], *x.shape[axis + 1 :]):
        require_at_least(op, "input", "have a class", f"shape {x.shape}", x.shape[axis], 1)
    if soft:
        label, expected = lax.stop_gradient(checks.array(op, "label", label)).astype(widened(x).dtype), x.shape
    else:
        label = class_labels(op, "label", label, x.shape[axis], ignored)
        expected = (*x.shape[:axis], *[1] * (label.ndim == x.ndim), *x.shape[axis + 1 :])
    require_shape(op, "label", f"have shape {expected}, for scores of shape {x.shape}", label.shape, expected)
    return x, label if label.ndim == x.ndim else jnp.expand_dims(label, axis), axis


def _finite_log(x: Array) -> Array:
    return jnp.where(x == 0, -1e20, jnp.log(jnp.where(x == 0, 1, x)))


@compiled_if_known
def _entropy(x: Array, label: Array, *, axis: int, ignored: int, from_logits: bool) -> tuple[Array, Array]:
    """The losses, with size 1 along `axis`, and the probabilities."""
    x, is_soft = widened(x), jnp.issubdtype(label.dtype, jnp.floating)
    if from_logits:
        top = lax.stop_gradient(x.max(axis, keepdims=True, initial=-np.inf))
        total = jnp.log(jnp.exp(x - top).sum(axis, keepdims=True))

    def log_probability(scores: Array) -> Array:
        return scores - top - total if from_logits else _finite_log(scores)

    if is_soft:
        loss = -jnp.where(label == 0, 0, label * log_probability(x)).sum(axis, keepdims=True)
    else:
        loss = jnp.where(label == ignored, 0, -log_probability(_at_counted_label(x, label, axis, ignored)))
    return loss, lax.stop_gradient(jnp.exp(log_probability(x)) if from_logits else x)


def _class_weights(op: str, weight: Any, x: Array, label: Array, axis: int, ignored: int) -> Array:
    """The weight of each sample, with size 1 along `axis`."""
    weight = widened(checks.floating(op, "weight", weight))
    require_shape(op, "weight", f"have one entry for each of {x.shape[axis]} classes", weight.shape, (x.shape[axis],))
    weight = jnp.expand_dims(weight, [n for n in range(x.ndim) if n != axis])
    if jnp.issubdtype(label.dtype, jnp.floating):
        return (label * weight).sum(axis, keepdims=True)
    return jnp.where(label == ignored, 0, _at_counted_label(weight, label, axis, ignored))


@has_traits(RunsOps("softmax_with_cross_entropy"))
def cross_entropy(
    input: ArrayLike,
    label: ArrayLike,
    weight: ArrayLike | None = None,
    ignore_index: Integer = -100,
    reduction: str = "mean",
    soft_label: bool = False,
    axis: int = -1,
    use_softmax: bool = True,
    label_smoothing: Real = 0.0,
) -> Array:
    """The cross entropy of logits along `axis`, or without `use_softmax` of probabilities.

    `label` holds classes, with size 1 along `axis` or without that axis, or with `soft_label` distributions. A mean is
    over the samples' `weight`s if there are any. Otherwise, as in Paddle, ignored samples count in it as losses of 0
    unless `ignore_index` is at least 0. `label_smoothing` spreads that share of each label evenly over the classes.

    Args:
        input: Logits of shape `(N, ..., C)`, if the classes are on the last axis.
        label: Integer classes of shape `(N, ...)` or `(N, ..., 1)`, or distributions in the shape of `input`.
        weight: A weight for each class, of shape `(C,)`.
        ignore_index: A label whose samples have a loss of 0.
        reduction: "mean", "sum" or "none".
        soft_label: `label` holds distributions.
        axis: The axis of the classes.
        use_softmax: False means that `input` holds probabilities.
        label_smoothing: A share between 0 and 1.

    Returns:
        A 0-d array, or with `reduction="none"` a loss for each sample.

    >>> jaxops.nn.cross_entropy(jnp.zeros((2, 4)), jnp.array([1, 3])).item()  # doctest: +ELLIPSIS
    1.386...
    """
    op, given = "cross_entropy", checks.array("cross_entropy", "label", label)
    ignored, smoothing = (
        numbers.integer(op, "ignore_index", ignore_index),
        numbers.fraction(op, "label_smoothing", label_smoothing),
    )
    soft = checks.flag(op, "soft_label", soft_label)
    if soft and not numbers.is_traced(ignored) and ignored > 0:
        raise value_error(op, "ignore_index", "be left out with soft labels", ignored)
    smooths = not numbers.is_surely(smoothing, 0)
    soft = jnp.issubdtype(given.dtype, jnp.floating) if smooths else soft
    may_ignore = not smooths or numbers.is_traced(smoothing)  # Paddle ignores no label while it smooths
    x, labels, axis = _labelled(op, input, given, soft, axis, ignored if may_ignore else None)
    target, counted = labels, labels != ignored
    if smooths:
        skipped = may_ignore and not soft and (smoothing == 0) & ~counted  # a traced share may be 0
        target = labels if soft else _one_hot(numbers.choose(skipped, 0, labels), x, axis)
        target = (1 - smoothing) * target + smoothing / jnp.asarray(x.shape[-1 if soft else axis], target.dtype)
        if may_ignore and not soft:
            target = jnp.where(skipped, 0, target)
            counted = (smoothing != 0) | (counted & (lax.broadcasted_iota(int, x.shape, axis) == 0))
        else:
            counted = target != ignored
    loss, _ = _entropy(x, target, axis=axis, ignored=ignored, from_logits=checks.flag(op, "use_softmax", use_softmax))
    weights = 1.0 if weight is None else _class_weights(op, weight, x, target, axis, ignored)
    if reduction != "mean" or (weight is None and numbers.is_surely(ignored < 0, True)) or 0 in x.shape:
        loss = loss * weights if given.ndim == x.ndim or smooths else (loss * weights).squeeze(axis)
        return reduce_loss(op, loss, reduction, x.dtype)
    weights = jnp.broadcast_to(weights, loss.shape).astype(loss.dtype)
    total = numbers.choose(ignored >= 0, jnp.where(counted, weights, 0).sum(), weights.sum())
    return ((loss * weights).sum() / jnp.where(total == 0, 1, total)).astype(x.dtype)


@overload
def softmax_with_cross_entropy(
    logits: ArrayLike, label: ArrayLike, soft_label: bool = ..., ignore_index: Integer = ...,
    numeric_stable_mode: bool = ..., return_softmax: Literal[False] = ..., axis: int = ...,
) -> Array: ...  # fmt: skip
@overload
def softmax_with_cross_entropy(
    logits: ArrayLike, label: ArrayLike, soft_label: bool = ..., ignore_index: Integer = ...,
    numeric_stable_mode: bool = ..., *, return_softmax: Literal[True], axis: int = ...,
) -> tuple[Array, Array]: ...  # fmt: skip
@overload
def softmax_with_cross_entropy(
    logits: ArrayLike, label: ArrayLike, soft_label: bool = ..., ignore_index: Integer = ...,
    numeric_stable_mode: bool = ..., return_softmax: bool = ..., axis: int = ...,
) -> Array | tuple[Array, Array]: ...  # fmt: skip
def softmax_with_cross_entropy(
    logits: ArrayLike,
    label: ArrayLike,
    soft_label: bool = False,
    ignore_index: Integer = -100,
    numeric_stable_mode: bool = True,
    return_softmax: bool = False,
    axis: int = -1,
) -> Array | tuple[Array, Array]:
    """`cross_entropy` of each sample, with size 1 along `axis`. The softmax beside it passes no gradient.

    It is always computed stably.

    >>> loss = jaxops.nn.softmax_with_cross_entropy(jnp.zeros((1, 4)), jnp.array([[2]]))
    >>> loss.shape, round(loss.item(), 4)  # log(4)
    ((1, 1), 1.3863)
    """
    op = "softmax_with_cross_entropy"
    soft, ignored = checks.flag(op, "soft_label", soft_label), numbers.integer(op, "ignore_index", ignore_index)
    arrays = checks.floating(op, "logits", logits), checks.array(op, "label", label)
    softmax, loss = _softmax_with_cross_entropy_op(*arrays, soft, True, ignored, axis)
    return (loss, softmax) if checks.flag(op, "return_softmax", return_softmax) else loss


def _before_the_classes(attrs: Attrs, shape: tuple[int, ...], axis: int) -> int | None:
    return axis if axis < attrs["axis"] % len(shape) else None


@op(
    "softmax_with_cross_entropy",
    outputs="Softmax Loss",
    pir=Pir("cross_entropy_with_softmax"),
    ignored=["numeric_stable_mode"],
    traits=[FullPrecision(), CarriesAxis(("Logits", "Label"), _before_the_classes)],
)
def _softmax_with_cross_entropy_op(
    logits: Array,
    label: Integers,
    soft_label: bool = False,
    use_softmax: bool = True,
    ignore_index: int = -100,
    axis: int = -1,
) -> tuple[Array, Array]:
    x, label, axis = _labelled("softmax_with_cross_entropy", logits, label, soft_label, axis, ignore_index)
    loss, softmax = _entropy(x, label, axis=axis, ignored=ignore_index, from_logits=use_softmax)
    return softmax.astype(x.dtype), loss.astype(x.dtype)


@op("cross_entropy", outputs="Y", pir=None, traits=[FullPrecision()])
def _cross_entropy_op(x: Array, label: Integers, soft_label: bool = False, ignore_index: int = -100) -> Array:
    """It takes probabilities."""
    x, target, axis = _labelled("cross_entropy", x, label, soft_label, -1, ignore_index)
    loss = _entropy(x, target, axis=axis, ignored=ignore_index, from_logits=False)[0].astype(x.dtype)
    return loss if label.ndim == x.ndim else loss.squeeze(axis)


@op("cross_entropy2", outputs="Y", pir=None, traits=[FullPrecision()])
def _cross_entropy2_op(x: Array, label: Integers, ignore_index: int = -100) -> Array:
    return _cross_entropy_op(x, label, False, ignore_index)


def nll_loss(
    input: ArrayLike,
    label: ArrayLike,
    weight: ArrayLike | None = None,
    ignore_index: Integer = -100,
    reduction: str = "mean",
) -> Array:
    """Minus the log-probability `(N, C, ...)` of each label. A mean is over the weights of the labels not ignored.

    `weight` has an entry for each class, and a label equal to `ignore_index` adds nothing.

    >>> jaxops.nn.nll_loss(jnp.array([[-1.0, -2.0], [-3.0, -4.0]]), jnp.array([1, 0])).item()
    2.5
    """
    return _nll(input, label, weight, numbers.integer("nll_loss", "ignore_index", ignore_index), reduction)[0]


def _nll(input: Any, label: Any, weight: Any, ignored: int, reduction: str) -> tuple[Array, Array]:
    op, x, label = "nll_loss", checks.floating("nll_loss", "input", input), checks.array("nll_loss", "label", label)
    if x.ndim < 2:
        raise value_error(op, "input", "have a batch and classes", f"shape {x.shape}")
    if label.ndim == x.ndim > 2 and label.shape[-1] == 1 != label.shape[1]:
        label = label[..., 0]
    x, label, _ = _labelled(op, x, label, False, 1, ignored)
    weights = (label != ignored).astype(widened(x).dtype)
    weights = weights if weight is None else lax.stop_gradient(_class_weights(op, weight, x, label, 1, ignored))
    chosen = widened(_at_counted_label(x, label, 1, ignored))
    loss, total = jnp.where(label == ignored, 0, -chosen * weights).squeeze(1), weights.sum()
    out = (
        loss.sum() / jnp.where(total == 0, 1, total)
        if reduction == "mean"
        else reduce_loss(op, loss, reduction, loss.dtype)
    )
    return out.astype(x.dtype), (total * (reduction != "none")).astype(x.dtype)


@op("nll_loss", outputs="Out Total_weight", traits=[FullPrecision()])
def _nll_loss_op(
    x: Array,
    label: Integers,
    weight: Array | None = None,
    ignore_index: int = -100,
    reduction: Literal["mean", "sum", "none"] = "mean",
) -> tuple[Array, Array]:
    return _nll(x, label, weight, ignore_index, reduction)


@has_traits(ReadsNoFloats())
@numbers.in_float32_if_traced
def label_smooth(label: ArrayLike, prior_dist: ArrayLike | None = None, epsilon: Real = 0.1) -> Array:
    """Mix a share `epsilon` of `prior_dist`, which is uniform by default, into distributions along the last axis."""
    op = "label_smooth"
    x, epsilon = checks.floating(op, "label", label), numbers.fraction(op, "epsilon", epsilon)
    classes = x.shape[-1] if x.ndim else 1
    if prior_dist is None:  # Paddle adds no share to a 0-d label
        return (1 - epsilon) * x + (epsilon * min(x.ndim, 1) / jnp.asarray(classes, float)).astype(x.dtype)
    prior = lax.stop_gradient(checks.floating(op, "prior_dist", prior_dist)).astype(x.dtype)
    require_equal(op, "prior_dist", f"have {classes} entries", f"shape {prior.shape}", prior.size, classes)
    return (1 - epsilon) * x + epsilon * prior.reshape((1,) * (x.ndim - 1) + x.shape[-1:])


@op("label_smooth", traits=[CarriesAxis(position=before_the_last)])
def _label_smooth_op(x: Array, prior_dist: Array | None = None, epsilon: float = 0.0) -> Array:
    return label_smooth(x, prior_dist, epsilon)


@has_traits(FullPrecision())
def dice_loss(input: ArrayLike, label: ArrayLike, epsilon: Real = 1e-05) -> Array:
    """One minus the Dice coefficient of probabilities `(N, ..., C)` and labels `(N, ..., 1)`, averaged over N.

    >>> round(jaxops.nn.dice_loss(jnp.array([[0.75, 0.25]]), jnp.array([[0]])).item(), 4)  # 1 - 2 * 0.75 / (1 + 1)
    0.25
    """
    op = "dice_loss"
    x, target, axis = _labelled(op, input, label, False, -1, None)
    hot, axes = _one_hot(target, x, axis), range(1, x.ndim)
    sizes = (widened(x) + hot).sum(axes) + numbers.real(op, "epsilon", epsilon)
    return (1 - 2 * (widened(x) * hot).sum(axes) / sizes).mean().astype(x.dtype)


@has_traits(FullPrecision())
def npair_loss(anchor: ArrayLike, positive: ArrayLike, labels: ArrayLike, l2_reg: Real = 0.002) -> Array:
    """The cross entropy of matching each anchor `(N, D)` to the positives with its label, and a penalty on lengths.

    `labels` `(N,)` has each pair's class, and `l2_reg` weighs the penalty.

    >>> anchor = positive = jnp.zeros((2, 3))  # both positives match equally well
    >>> round(jaxops.nn.npair_loss(anchor, positive, jnp.array([0.0, 1.0])).item(), 4)
    0.6931
    """
    op = "npair_loss"
    a, b = checks.floating(op, "anchor", anchor, 2), checks.floating(op, "positive", positive)
    classes = checks.array(op, "labels", labels).ravel()
    require_shape(op, "positive", f"have the shape of anchor, {a.shape}", b.shape, a.shape)
    require_shape(op, "labels", "have one entry for each anchor", classes.shape, a.shape[:1])
    same = (classes[:, None] == classes[None]).astype(widened(a).dtype)
    scores = jnp.matmul(widened(a), widened(b).T, precision=product_precision(widened(a)))
    loss, _ = _entropy(scores, same / same.sum(1, keepdims=True), axis=1, ignored=-1, from_logits=True)
    lengths = (jnp.square(widened(a)) + jnp.square(widened(b))).sum(1).mean()
    return (loss.mean() + lengths * numbers.real(op, "l2_reg", l2_reg) / 4).astype(a.dtype)
