"""Masks and decoders for batches of sequences of different lengths."""

from __future__ import annotations

from typing import Annotated, Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.core import Tracer
from jax.typing import ArrayLike, DTypeLike

from jaxops._base import checks, dtypes
from jaxops._base.checks import describe, traced_error
from jaxops._base.compiled import compiled
from jaxops._base.declare import In, Integers, Pir, Static, has_traits, op
from jaxops._base.precision import in_float32
from jaxops._base.sharding import varying_like
from jaxops._base.sizes import is_static, require_at_least, require_shape, surely_less
from jaxops._base.traits import FullPrecision, OnHost, OutputShape, SizedByValues
from jaxops._ops.manipulation.gathering import indices
from jaxops._ops.nn.loss.classification import class_labels
from jaxops._ops.shared.host import as_count, is_known
from jaxops._ops.stat.quantiles import values_at


def _longest(name: str, argument: str, lengths: Any) -> int:
    if isinstance(lengths, Tracer):
        raise traced_error(name, argument, "be known while tracing, as it decides a shape", describe(lengths))
    return int(np.max(np.asarray(lengths), initial=0))


def sequence_mask(x: ArrayLike, maxlen: int | None = None, dtype: DTypeLike = "int64") -> Array:
    """For each length in `x`, a row of `maxlen` that is 1 before it. Under `jit`, `maxlen` must be given.

    >>> jaxops.nn.sequence_mask(jnp.array([1, 3])).tolist()
    [[1, 0, 0], [1, 1, 1]]
    """
    name = "sequence_mask"
    lengths = checks.array(name, "x", x)
    count = -1 if maxlen is None else checks.integer(name, "maxlen", as_count(maxlen, truncate=True), symbolic=True)
    count = _longest(name, "x", x) if surely_less(count, 0) else count
    steps = lax.broadcast_to_rank(jnp.arange(count), lengths.ndim + 1)
    return (steps < lengths[..., None]).astype(dtypes.from_argument(name, dtype))


def _mask_on_host(x: np.ndarray, maxlen: int, out_dtype: int) -> np.ndarray | None:
    if x.dtype == object or not is_static([maxlen]):
        return None
    return (np.arange(_mask_shape(x, maxlen)[-1]) < x[..., None]).astype(dtypes.DTYPES[out_dtype])


def _mask_of_fixed_size(x: Array, maxlen: int, out_dtype: int) -> tuple[Array, int]:
    return sequence_mask(x, maxlen, dtypes.dtype_of("sequence_mask", out_dtype)), 0


def _mask_shape(x: Any, maxlen: int, **_: Any) -> tuple[int, ...]:
    return *x.shape, _longest("sequence_mask", "X", x) if surely_less(maxlen, 0) else maxlen


@op(
    "sequence_mask",
    outputs="Y",
    pir=Pir(operands="x maxlen"),
    traits=[
        OnHost(_mask_on_host),
        OutputShape(_mask_shape),
        SizedByValues(
            _mask_of_fixed_size,
            when=lambda attrs, ranks: "maxlen" not in attrs or attrs["maxlen"] >= 0,
        ),
    ],
)
def _sequence_mask_op(x: Integers, *, maxlen: Annotated[int, Static("MaxLenTensor")] = -1, out_dtype: int) -> Array:
    return sequence_mask(x, maxlen, dtypes.dtype_of("sequence_mask", out_dtype))


def _decoded(input: Array, transition: Array, length: Array, include_bos_eos_tag: bool) -> tuple[Array, Array]:
    """The scores, and paths as long as the input."""
    name = "viterbi_decode"
    x, transition = checks.floating(name, "Input", input, 3), checks.floating(name, "Transition", transition)
    batch, steps, tags = x.shape
    require_shape(name, "Transition", f"have shape {(tags, tags)}", transition.shape, (tags, tags))
    require_shape(name, "Length", f"have shape {(batch,)}", length.shape, (batch,))
    require_at_least(name, "Input", "have a step", f"shape {x.shape}", steps, 1)
    require_at_least(name, "Input", "have enough tags", f"shape {x.shape}", tags, 1 + include_bos_eos_tag)
    return _viterbi_decode(*lax.stop_gradient((x, transition.astype(x.dtype))), length, tagged=include_bos_eos_tag)


@compiled
@in_float32
def _viterbi_decode(x: Array, transition: Array, lengths: Array, *, tagged: bool) -> tuple[Array, Array]:
    """With `tagged`, the last row of `transition` scores a path's first tag, and the row before scores its last."""

    def forward(best: Array, item: tuple[Array, Array]) -> tuple[Array, Array]:
        time, emitted = item
        routes, running = best[:, :, None] + transition[None], (time < lengths)[:, None]
        staying = lax.broadcasted_iota(int, best.shape, 1)
        return jnp.where(running, routes.max(1) + emitted, best), jnp.where(running, routes.argmax(1), staying)

    def backward(tag: Array, sources: Array) -> tuple[Array, Array]:
        return jnp.take_along_axis(sources, tag[:, None], 1)[:, 0], tag

    times, first = jnp.arange(x.shape[1]), x[:, 0] + transition[-1:] if tagged else x[:, 0]
    best, sources = lax.scan(forward, varying_like(first, transition, lengths), (times[1:], x.swapaxes(0, 1)[1:]))
    if tagged:
        best = best + jnp.where((lengths > 0)[:, None], transition[-2:-1], 0)
    start, rest = lax.scan(backward, best.argmax(1), sources, reverse=True)
    return best.max(1), jnp.where(times[None] < lengths[:, None], jnp.concatenate([start[None], rest]).T, 0)


def _viterbi_on_host(**given: Any) -> tuple[np.ndarray, np.ndarray]:
    scores, path = _viterbi_decode_op(**given)
    return np.asarray(scores), np.asarray(path, np.int64)


@op(
    "viterbi_decode",
    outputs="Scores Path",
    traits=[OnHost(_viterbi_on_host), SizedByValues(lambda **given: (*_decoded(**given), 0))],
)
def _viterbi_decode_op(
    input: Array, transition: Array, length: Integers, include_bos_eos_tag: bool = True
) -> tuple[Array, Array]:
    """Each sequence's best path, then zeros: up to the longest length, or if that is traced, the input's."""
    scores, path = _decoded(input, transition, length, include_bos_eos_tag)
    return scores, path if isinstance(length, Tracer) else path[:, : _longest("viterbi_decode", "Length", length)]


@has_traits(FullPrecision())
def viterbi_decode(
    potentials: ArrayLike, transition_params: ArrayLike, lengths: ArrayLike, include_bos_eos_tag: bool = True
) -> tuple[Array, Array]:
    """`(scores, paths)` of the best sequence of tags, for `potentials` of shape `(batch, steps, tags)`.

    `transition_params[a, b]` is the score of tag b after tag a. With `include_bos_eos_tag`, its last row scores the
    first tag, and the row before that the last tag. A path has zeros after its length. The paths are as wide as the
    longest, or with traced `lengths` as `potentials`.

    >>> potentials = jnp.array([[[1.0, 0.0], [0.0, 2.0]]])
    >>> jaxops.viterbi_decode(potentials, jnp.zeros((2, 2)), jnp.array([2]), False)[1].tolist()
    [[0, 1]]
    """
    name = "viterbi_decode"
    x, transition = (
        checks.floating(name, "potentials", potentials, 3),
        checks.floating(name, "transition_params", transition_params),
    )
    counts = class_labels(name, "lengths", lengths, x.shape[1] + 1)
    scores, path = _decoded(x, transition, counts, checks.flag(name, "include_bos_eos_tag", include_bos_eos_tag))
    return scores, path[:, : _longest(name, "lengths", checks.unwrapped(lengths))] if is_known(lengths) else path


@op("gather_tree", slots={"ids": In(dtype="int32"), "parents": In(dtype="int32")})
def gather_tree(ids: ArrayLike, parents: ArrayLike) -> Array:
    """The whole sequences of a beam search, traced back from its last step. Both are `(steps, batch, beams)`."""
    op = "gather_tree"
    ids, parents = checks.of_rank(op, "ids", ids, 3), indices(op, "parents", parents, np.shape(ids)[-1], negative=False)
    require_shape(op, "parents", f"have the shape of ids, {ids.shape}", parents.shape, ids.shape)
    last = varying_like(lax.broadcasted_iota(parents.dtype, ids.shape[1:], 1), parents)
    return lax.scan(
        lambda beams, step: (values_at(step[1], beams), values_at(step[0], beams)), last, (ids, parents), reverse=True
    )[1]
