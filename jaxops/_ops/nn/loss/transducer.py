"""The transducer loss: that of a sequence of labels, each of which may be emitted at any step."""

from __future__ import annotations

from typing import Annotated, Any

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxops._base import checks, numbers
from jaxops._base.compiled import compiled_if_known
from jaxops._base.declare import In, Pir, has_traits, op
from jaxops._base.dtypes import widened
from jaxops._base.numbers import Integer, Real
from jaxops._base.sharding import varying_like
from jaxops._base.sizes import require_at_least, require_shape
from jaxops._base.traits import FullPrecision, RunsOps
from jaxops._ops.nn.loss.classification import at_label, class_labels
from jaxops._ops.nn.loss.ctc import blank_class
from jaxops._ops.nn.loss.elementwise import reduce_loss

_NEVER = -1e30  # a log-probability. Unlike -inf, it leaves no NaN in the gradient


@has_traits(RunsOps("warprnnt"))
def rnnt_loss(
    input: ArrayLike,
    label: ArrayLike,
    input_lengths: ArrayLike,
    label_lengths: ArrayLike,
    blank: Integer = 0,
    fastemit_lambda: Real = 0.001,
    reduction: str = "mean",
) -> Array:
    """Minus the log-probability of padded `label` `(N, U)`, over all its alignments in `input` `(N, T, U + 1, C)`.

    As in Paddle on CPU, `input` holds log-probabilities, and goes through no softmax. `fastemit_lambda` changes only
    the gradient: that of emitting a label is `1 + fastemit_lambda` times the true one.

    >>> halves = jnp.log(jnp.full((1, 2, 2, 2), 0.5))
    >>> round(jnp.exp(-jaxops.nn.rnnt_loss(halves, jnp.array([[1]]), jnp.array([2]), jnp.array([1]))).item(), 4)
    0.25
    """
    name, x = "rnnt_loss", checks.floating("rnnt_loss", "input", input, 4)
    loss = _transducer_losses(name, x, label, input_lengths, label_lengths, blank, fastemit_lambda)
    return reduce_loss(name, loss, reduction, x.dtype)


@op("warprnnt", outputs="loss", pir=Pir(results="loss _"), traits=[FullPrecision()])
def _warprnnt_op(
    input: Annotated[Array, In("input")],
    label: Annotated[Array, In("label", "int32")],
    input_lengths: Annotated[Array, In("input_lengths", "int32")],
    label_lengths: Annotated[Array, In("label_lengths", "int32")],
    blank: int = 0,
    fastemit_lambda: float = 0.0,
) -> Array:
    x = checks.floating("warprnnt", "input", input, 4)
    return _transducer_losses("warprnnt", x, label, input_lengths, label_lengths, blank, fastemit_lambda).astype(
        x.dtype
    )


def _transducer_losses(op: str, x: Array, label: Any, steps: Any, counts: Any, blank: Any, fastemit: Any) -> Array:
    (batch, times, places, classes), blank = x.shape, blank_class(op, blank, x.shape[3])
    for size in (times, places):
        require_at_least(op, "input", "have a step, and a place for no label", f"shape {x.shape}", size, 1)
    label = checks.array(op, "label", label)
    require_shape(op, "label", f"have shape {(batch, places - 1)}", label.shape, (batch, places - 1))
    steps = class_labels(op, "input_lengths", steps, times + 1)
    counts = class_labels(op, "label_lengths", counts, places)
    for name, lengths in (("input_lengths", steps), ("label_lengths", counts)):
        require_shape(op, name, f"have one entry for each of {batch} sequences", lengths.shape, (batch,))
    label = class_labels(op, "label", jnp.where(jnp.arange(places - 1)[None] < counts[:, None], label, blank), classes)
    return _transducer(x, label, steps, counts, blank=blank, fastemit=numbers.real(op, "fastemit_lambda", fastemit))


@compiled_if_known
def _transducer(x: Array, label: Array, steps: Array, counts: Array, *, blank: int, fastemit: float) -> Array:
    """A path waits from (t, u) to (t + 1, u), or emits to (t, u + 1). Each diagonal t + u follows from the last."""
    batch, times, places, _ = x.shape
    following = jnp.pad(label, ((0, 0), (0, 1)), constant_values=blank)[:, None, :, None]
    waits, emits = widened(x[..., blank]), widened(at_label(x, following, 3)[..., 0])
    place = jnp.arange(places)[None]
    time = jnp.arange(times + places - 1)[:, None] - place
    running = (time >= 0)[:, None] & (time[:, None] < steps[None, :, None])

    def by_diagonal(scores: Array, allowed: Array) -> Array:
        skewed = scores[:, jnp.clip(time, 0, times - 1), place].swapaxes(0, 1)
        return jnp.maximum(jnp.where(running & allowed[None], skewed, _NEVER), _NEVER)

    waits, emits = by_diagonal(waits, place <= counts[:, None]), by_diagonal(emits, place < counts[:, None])
    emits += fastemit * jnp.where(jnp.isfinite(emits), emits - lax.stop_gradient(emits), 0)

    def step(reached: Array, moves: tuple[Array, Array]) -> tuple[Array, Array]:
        waited, emitted = reached + moves[0], jnp.roll(reached + moves[1], 1, 1)  # the last place never emits
        top = lax.stop_gradient(jnp.maximum(waited, emitted))
        reached = top + jnp.log(jnp.exp(waited - top) + jnp.exp(emitted - top))
        return reached, at_label(reached, counts[:, None], 1)[:, 0]

    start = jnp.full((batch, places), _NEVER, waits.dtype).at[:, 0].set(0)
    _, ends = lax.scan(step, varying_like(start, waits, emits), (waits, emits))
    loss = -at_label(ends, jnp.maximum(steps + counts - 1, 0)[None], 0)[0]
    return jnp.where((steps < 0) | (steps > times), jnp.nan, jnp.where(loss > -_NEVER / 2, jnp.inf, loss))
