"""Connectionist temporal classification: the loss of a sequence of labels whose timing is unknown."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.core import Tracer
from jax.typing import ArrayLike

from jaxops._base import checks, numbers
from jaxops._base.checks import value_error
from jaxops._base.compiled import compiled_if_known
from jaxops._base.declare import Integers, Pir, has_traits, op
from jaxops._base.dtypes import widened
from jaxops._base.numbers import Integer
from jaxops._base.sharding import varying_like
from jaxops._base.sizes import is_static, require_at_least, require_shape
from jaxops._base.traits import FullPrecision, RunsOps
from jaxops._ops.nn.loss.classification import at_label, class_labels
from jaxops._ops.nn.loss.elementwise import reduce_loss
from jaxops._ops.shared.arguments import counts_of

_NEVER = -1e30  # a log-probability. Unlike -inf, it leaves no NaN in the gradient


@has_traits(RunsOps("warpctc"))
def ctc_loss(
    log_probs: ArrayLike,
    labels: ArrayLike,
    input_lengths: ArrayLike,
    label_lengths: ArrayLike,
    blank: Integer = 0,
    reduction: str = "mean",
    norm_by_times: bool = False,
    zero_infinity: bool = False,
) -> Array:
    """Minus the log-probability of padded `labels` `(N, L)`, over all their alignments with the steps `(T, N, C)`.

    As in Paddle, `log_probs` goes through a softmax, so it may hold logits; labels that cannot fit in their steps cost
    0; "mean" first divides each loss by its count of labels; and `norm_by_times` divides only the gradient, by the
    count of steps. `blank` is the class that stands for no label.

    >>> logits, labels = jnp.zeros((2, 1, 2)), jnp.array([[1]])
    >>> jaxops.nn.ctc_loss(logits, labels, jnp.array([2]), jnp.array([1])).item()  # doctest: +ELLIPSIS
    0.287...
    """
    op, x = "ctc_loss", checks.floating("ctc_loss", "log_probs", log_probs, 3)
    loss = _ctc_losses(op, x, labels, input_lengths, label_lengths, blank, norm_by_times)
    loss = jnp.where(jnp.isinf(loss), 0, loss) if checks.flag(op, "zero_infinity", zero_infinity) else loss
    return reduce_loss(
        op, loss / jnp.asarray(label_lengths, loss.dtype) if reduction == "mean" else loss, reduction, x.dtype
    )


@op("warpctc", outputs="Loss", pir=Pir(results="Loss _"), traits=[FullPrecision()])
def _warpctc_op(
    logits: Array,
    label: Integers,
    logits_length: Integers | None = None,
    label_length: Integers | None = None,
    blank: int = 0,
    norm_by_times: bool = False,
) -> Array:
    if logits_length is None or label_length is None:
        raise value_error("warpctc", "LogitsLength", "be given with LabelLength, as a LoD is not read", None)
    x = checks.floating("warpctc", "Logits", logits, 3)
    return _ctc_losses("warpctc", x, label, logits_length, label_length, blank, norm_by_times)[:, None].astype(x.dtype)


def _lengths(op: str, name: str, value: Any, batch: Any, most: Any) -> Array:
    lengths = counts_of(op, name, value)
    require_shape(op, name, f"have one entry for each of {batch} sequences", lengths.shape, (batch,))
    if not isinstance(lengths, Tracer) and is_static([most]):
        known = np.asarray(lengths)
        if (strays := known[(known < 0) | (known > most)]).size:
            raise value_error(op, name, f"lie in [0, {most}]", strays[0])
    return lengths


def blank_class(op: str, blank: Any, classes: Any) -> Any:
    if numbers.is_traced(blank):
        return numbers.integer(op, "blank", blank)
    blank = checks.at_least(op, "blank", blank, 0)
    require_at_least(op, "blank", f"be one of the {classes} classes", blank, classes, blank + 1)
    return blank


def _ctc_losses(op: str, x: Array, labels: Any, steps: Any, counts: Any, blank: Any, by_times: Any) -> Array:
    labels, blank = checks.of_rank(op, "labels", labels, 2), blank_class(op, blank, x.shape[2])
    require_shape(op, "labels", f"have a row for each of {x.shape[1]} sequences", labels.shape[:1], x.shape[1:2])
    steps = _lengths(op, "input_lengths", steps, x.shape[1], x.shape[0])
    counts = _lengths(op, "label_lengths", counts, *labels.shape)
    labels = jnp.where(jnp.arange(labels.shape[1])[None] < counts[:, None], labels, blank)
    labels = class_labels(op, "labels", labels, x.shape[2])
    return _ctc(x, labels, steps, counts, blank=blank, by_times=checks.flag(op, "norm_by_times", by_times))


def _log_sum(*terms: Array) -> Array:
    top = lax.stop_gradient(jnp.stack(terms).max(0))
    return top + jnp.log(sum(jnp.exp(term - top) for term in terms))


@compiled_if_known
def _ctc(x: Array, labels: Array, steps: Array, counts: Array, *, blank: int, by_times: bool) -> Array:
    (times, batch, _), length = x.shape, labels.shape[1]
    running = (jnp.arange(times)[:, None] < steps[None])[:, :, None]
    x = jnp.where(running, widened(x), 0)
    top = lax.stop_gradient(x.max(2, keepdims=True))
    total = jnp.log(jnp.exp(x - top).sum(2, keepdims=True))
    read = jnp.pad(labels, ((0, 0), (1, 0)), constant_values=blank)[None]
    emitted = jnp.maximum(at_label(x, read, 2) - top - total, _NEVER)

    # Place n stands for n labels read: `ended` on the last of them, and `paused` on a blank after it.
    repeats = read[0, :, 1:] == read[0, :, :-1]
    never = jnp.full((batch, 1), _NEVER, x.dtype)

    def step(state: Any, frame: Any) -> Any:
        (ended, paused), (scores, runs) = state, frame
        arrives = _log_sum(ended[:, 1:], paused[:, :-1], jnp.where(repeats, _NEVER, ended[:, :-1])) + scores[:, 1:]
        after = jnp.concatenate([never, arrives], 1), _log_sum(ended, paused) + scores[:, :1]
        return (jnp.where(runs, after[0], ended), jnp.where(runs, after[1], paused)), None

    nothing = jnp.broadcast_to(never, (batch, length + 1))
    state, _ = lax.scan(step, varying_like((nothing, nothing.at[:, 0].set(0)), emitted), (emitted, running))
    loss = -at_label(_log_sum(*state), counts[:, None], 1)[:, 0]
    loss = jnp.where(loss > -_NEVER / 2, jnp.inf, loss)
    place = jnp.arange(length)[None]
    loss = jnp.where(counts + (repeats & (place > 0) & (place < counts[:, None])).sum(1) > steps, 0, loss)
    if by_times:
        fixed = lax.stop_gradient(loss)
        loss = fixed + jnp.where(jnp.isinf(fixed), 0, loss - fixed) / jnp.maximum(steps, 1).astype(loss.dtype)
    return jnp.where((steps < 0) | (steps > times) | (counts > length), jnp.nan, loss)
