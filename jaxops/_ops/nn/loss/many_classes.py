"""Classifiers over very many classes: by a tree, by clusters, by angular margins, and by a sample of the classes."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Annotated, Any, Literal, overload

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.core import Tracer, min_dim
from jax.typing import ArrayLike

from jaxops._base import checks, numbers
from jaxops._base.checks import describe, value_error
from jaxops._base.declare import In, Integers, Pir, has_traits, op
from jaxops._base.dtypes import widened
from jaxops._base.numbers import Real
from jaxops._base.precision import product_precision
from jaxops._base.sizes import require_at_least, require_equal, require_shape, require_within_limit, surely_less
from jaxops._base.traits import FullPrecision
from jaxops._ops.nn.loss.classification import at_label, class_labels
from jaxops._ops.nn.loss.elementwise import reduce_loss, softplus_pair
from jaxops._ops.nn.softmax import log_softmax
from jaxops._ops.shared.arguments import required_key
from jaxops._ops.shared.broadcasting import with_bias

_LARGEST_LOGIT = 40  # Paddle clips those of a tree's nodes


def _one_for_each_row(op: str, name: str, value: Array, rows: tuple[int, ...]) -> Array:
    """With a last axis of size 1, which it may come with."""
    expected = (*rows, 1) if value.ndim > len(rows) else rows
    require_shape(op, name, f"have shape {rows} or {(*rows, 1)}", value.shape, expected)
    return value.reshape(*rows, 1)


def _default_paths(op: str, label: Any, classes: int, rows: Any) -> tuple[Array, Array, Array]:
    """In a complete binary tree, numbered from 1 at the root, class c is the leaf c + classes."""
    label = _one_for_each_row(op, "label", class_labels(op, "label", label, classes), (rows,))
    checks.require_fit(op, "num_classes", np.asarray(2 * classes), label.dtype)
    below = (label + classes) >> jnp.arange((classes - 1).bit_length(), dtype=label.dtype)[None]
    turns = jnp.where((label >= 0) & (label < classes), below & 1, jnp.nan)
    return (below >> 1) - 1, turns, below > 1


def _given_paths(op: str, table: Any, code: Any, nodes: Any, rows: Any) -> tuple[Array, Array, Array]:
    if table is None or code is None:
        raise value_error(op, "path_table and path_code", "be given together", "one of them")
    table, code = checks.of_rank(op, "path_table", table, 2), checks.array(op, "path_code", code)
    require_equal(op, "path_table", f"have the {rows} rows of input", f"shape {table.shape}", table.shape[0], rows)
    require_shape(op, "path_code", f"have the shape of path_table, {table.shape}", code.shape, table.shape)
    on_path = jnp.cumsum(table < 0, 1) == 0
    return class_labels(op, "path_table", jnp.where(on_path, table, -1), nodes, -1), code != 0, on_path


def hsigmoid_loss(
    input: ArrayLike,
    label: ArrayLike,
    num_classes: int,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    path_table: ArrayLike | None = None,
    path_code: ArrayLike | None = None,
    is_sparse: bool = False,
) -> Array:
    """The cost `(N, 1)` of the binary choices on each row's way through a tree, whose nodes are the rows of `weight`.

    The tree is complete over `num_classes`, unless `path_table` lists each row's nodes, up to a negative one, and
    `path_code` its choices. As in Paddle, each step that a path is short of the longest adds log 2, and logits are
    clipped to 40 in the value but not in the gradient. `is_sparse` has no effect.

    >>> round(jaxops.nn.hsigmoid_loss(jnp.ones((1, 3)), jnp.array([1]), 2, jnp.zeros((1, 3))).item(), 4)
    0.6931
    """
    name = "hsigmoid_loss"
    x, weight = checks.floating(name, "input", input, 2), checks.floating(name, "weight", weight, 2)
    classes, (count, features) = checks.at_least(name, "num_classes", num_classes, 2), weight.shape
    checks.flag(name, "is_sparse", is_sparse)
    got = f"shape {weight.shape}"
    require_equal(name, "weight", f"have the {x.shape[1]} features of input", got, features, x.shape[1])
    is_default = path_table is None and path_code is None
    least = classes - 1 if is_default else 1
    require_at_least(name, "weight", f"have a row for each node, at least {least}", got, count, least)
    if is_default:
        nodes, turns, on_path = _default_paths(name, label, classes, x.shape[0])
    else:
        nodes, turns, on_path = _given_paths(name, path_table, path_code, count, x.shape[0])
    nodes = jnp.where(on_path, nodes, 0)
    rows = jnp.take(widened(weight), nodes, 0)
    logits = jnp.einsum("npd,nd->np", rows, widened(x), precision=product_precision(rows))
    if bias is not None:
        bias = checks.floating(name, "bias", bias).ravel()
        require_at_least(name, "bias", f"have one for each node, at least {least}", bias.size, bias.size, least)
        logits += jnp.take(widened(bias), nodes)
    logits = jnp.where(on_path, logits, 0)
    fixed = lax.stop_gradient(logits)
    logits = jnp.clip(fixed, -_LARGEST_LOGIT, _LARGEST_LOGIT) + jnp.where(jnp.isinf(fixed), 0, logits - fixed)
    left, right = softplus_pair(logits)
    return ((1 - turns) * left + turns * right).sum(1, keepdims=True).astype(x.dtype)


@op(
    "hierarchical_sigmoid",
    pir=Pir("hsigmoid_loss", "x label w bias path_table path_code", "Out _ _"),
    ignored=("remote_prefetch", "trainer_id", "height_sections", "epmap", "table_names"),
    traits=[FullPrecision()],
)
def _hsigmoid_op(
    x: Array,
    w: Array,
    label: Integers,
    path_table: Annotated[Array | None, In(dtype="int32")] = None,
    path_code: Annotated[Array | None, In(dtype="int32")] = None,
    bias: Array | None = None,
    num_classes: int = 2,
    is_sparse: bool = False,
) -> Array:
    return hsigmoid_loss(x, label, num_classes, w, bias, path_table, path_code, is_sparse)


def _scores(op: str, name: str, x: Array, weight: Any, least: int = 0) -> Array:
    weight = checks.floating(op, name, weight, 2)
    got = f"shape {weight.shape}"
    require_equal(op, name, f"take {x.shape[1]} features", got, weight.shape[0], x.shape[1])
    require_at_least(op, name, f"give at least {least} scores", got, weight.shape[1], least)
    return jnp.matmul(x, weight, precision=product_precision(x, weight))


@has_traits(FullPrecision())
def adaptive_log_softmax_with_loss(
    input: ArrayLike,
    label: ArrayLike,
    head_weight: ArrayLike,
    tail_weights: Sequence[Sequence[ArrayLike]],
    cutoffs: Sequence[int],
    head_bias: ArrayLike | None = None,
) -> tuple[Array, Array]:
    """The log-probability of each label, and minus their mean, where rare classes lie in clusters.

    The head scores the classes below `cutoffs[0]`, and then each cluster. Cluster n ends at `cutoffs[n + 1]`, and
    scores its classes through the two matrices `tail_weights[n]`. Every cluster is computed for every row.

    >>> tails = [[jnp.zeros((4, 1)), jnp.zeros((1, 2))]]
    >>> x, label, head = jnp.ones((2, 4)), jnp.array([0, 2]), jnp.zeros((4, 2))
    >>> out, _ = jaxops.nn.adaptive_log_softmax_with_loss(x, label, head, tails, [1, 3])
    >>> jnp.exp(out).round(4).tolist()
    [0.5, 0.25]
    """
    op = "adaptive_log_softmax_with_loss"
    x, ends = checks.floating(op, "input", input), checks.integers(op, "cutoffs", cutoffs)
    if not ends or any(low >= high for low, high in itertools.pairwise((0, *ends))):
        raise value_error(op, "cutoffs", "be positive and increasing", ends)
    if x.ndim not in (1, 2):
        raise value_error(op, "input", "have 1 or 2 dimensions", f"shape {x.shape}")
    pairs = tail_weights[: len(ends) - 1] if isinstance(tail_weights, list | tuple) else []
    if len(pairs) < len(ends) - 1 or not all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in pairs):
        rule = f"hold two matrices for each of {len(ends) - 1} clusters"
        raise value_error(op, "tail_weights", rule, describe(tail_weights))
    label = class_labels(op, "label", label, ends[-1])
    require_shape(op, "label", f"have shape {x.shape[:-1]}", label.shape, x.shape[:-1])
    rows, column = jnp.atleast_2d(x), label.reshape(label.size, 1)

    head = _scores(op, "head_weight", rows, head_weight, ends[0] + len(pairs))
    if head_bias is not None:
        bias = checks.floating(op, "head_bias", head_bias)
        require_equal(op, "head_bias", "have one for each score", f"shape {bias.shape}", bias.size, head.shape[1])
        head = with_bias(head, bias.reshape(1, bias.size))
    in_head, in_tail = jnp.where(column < ends[0], column, -1), jnp.zeros(column.shape, widened(x).dtype)
    for n, ((narrowing, widening), (low, high)) in enumerate(zip(pairs, itertools.pairwise(ends))):
        name, inside = f"tail_weights[{n}]", (column >= low) & (column < high)
        scores = _scores(op, name, _scores(op, name, rows, narrowing), widening, high - low)
        in_tail = jnp.where(
            inside, at_label(log_softmax(widened(scores)), jnp.where(inside, column - low, 0), 1), in_tail
        )
        in_head = jnp.where(inside, ends[0] + n, in_head)
    out = (at_label(log_softmax(widened(head)), in_head, 1) + in_tail).reshape(label.shape)
    return out.astype(x.dtype), reduce_loss(op, -out, "mean", x.dtype)


def _no_group(op: str, group: Any) -> None:
    if group is not None and group is not False:
        raise value_error(op, "group", "be None or False, as JAX shards the arrays instead", describe(group))


@overload
def margin_cross_entropy(
    logits: ArrayLike, label: ArrayLike, margin1: Real = ..., margin2: Real = ..., margin3: Real = ...,
    scale: Real = ..., group: bool | None = ..., return_softmax: Literal[False] = ..., reduction: str | None = ...,
) -> Array: ...  # fmt: skip
@overload
def margin_cross_entropy(
    logits: ArrayLike, label: ArrayLike, margin1: Real = ..., margin2: Real = ..., margin3: Real = ...,
    scale: Real = ..., group: bool | None = ..., *, return_softmax: Literal[True], reduction: str | None = ...,
) -> tuple[Array, Array]: ...  # fmt: skip
@overload
def margin_cross_entropy(
    logits: ArrayLike, label: ArrayLike, margin1: Real = ..., margin2: Real = ..., margin3: Real = ...,
    scale: Real = ..., group: bool | None = ..., return_softmax: bool = ..., reduction: str | None = ...,
) -> Array | tuple[Array, Array]: ...  # fmt: skip
@has_traits(FullPrecision())
def margin_cross_entropy(
    logits: ArrayLike,
    label: ArrayLike,
    margin1: Real = 1.0,
    margin2: Real = 0.5,
    margin3: Real = 0.0,
    scale: Real = 64.0,
    group: bool | None = None,
    return_softmax: bool = False,
    reduction: str | None = "mean",
) -> Array | tuple[Array, Array]:
    """The cross entropy of `scale` times cosines, the label's `cos(t)` becoming `cos(margin1 * t + margin2) - margin3`.

    The defaults are ArcFace's. Unreduced losses have a last axis of size 1. The softmax has no gradient.

    >>> cosines = jnp.array([[1.0, 0.0]])
    >>> round(jaxops.nn.margin_cross_entropy(cosines, jnp.array([0]), margin2=0.0, margin3=1.0).item(), 4)
    0.6931
    """
    op = "margin_cross_entropy"
    _no_group(op, group)
    x = checks.floating(op, "logits", logits)
    require_at_least(op, "logits", "have a class", f"shape {x.shape}", x.shape[-1] if x.ndim else 0, 1)
    label = _one_for_each_row(op, "label", class_labels(op, "label", label, x.shape[-1]), x.shape[:-1])
    times, plus = numbers.real(op, "margin1", margin1), numbers.real(op, "margin2", margin2)
    target = at_label(widened(x), label, -1)
    is_idle = (times == 1) & (plus == 0)  # then the logits need not be cosines
    if not numbers.is_surely(is_idle, True):
        skips = is_idle & (abs(target) >= 1) if numbers.is_traced(is_idle) else False
        target = numbers.choose(skips, target, jnp.cos(times * jnp.arccos(numbers.choose(skips, 0, target)) + plus))
    is_target = lax.broadcasted_iota(label.dtype, x.shape, x.ndim - 1) == label
    with_margin = jnp.where(is_target, target - numbers.real(op, "margin3", margin3), widened(x))
    log_probabilities = log_softmax(numbers.real(op, "scale", scale) * with_margin)
    loss = reduce_loss(op, -at_label(log_probabilities, label, -1), "none" if reduction is None else reduction, x.dtype)
    if not checks.flag(op, "return_softmax", return_softmax):
        return loss
    return loss, lax.stop_gradient(jnp.exp(log_probabilities)).astype(x.dtype)


def class_center_sample(
    label: ArrayLike, num_classes: int, num_samples: int, group: bool | None = None, *, key: Array
) -> tuple[Array, Array]:
    """Each label's position in a sample of the classes, and that sample: the labels' classes, then random others.

    The sample outgrows `num_samples` if more classes are present, so traced labels may not outnumber it.

    >>> positions, sample = jaxops.nn.class_center_sample(jnp.array([7, 2, 7]), 10, 4, key=jax.random.key(0))
    >>> positions.tolist(), sample[:2].tolist(), sample.shape
    ([1, 0, 1], [2, 7], (4,))
    """
    op = "class_center_sample"
    _no_group(op, group)
    classes = checks.at_least(op, "num_classes", num_classes, 1)
    size = checks.at_least(op, "num_samples", num_samples, 1)
    require_at_least(op, "num_samples", f"not exceed num_classes={classes}", size, classes, size)
    require_within_limit(op, "num_classes", (classes,))
    labels = checks.of_rank(op, "label", class_labels(op, "label", label, classes), 1)
    if not isinstance(checks.unwrapped(label), Tracer):
        size = max(size, np.unique(np.asarray(checks.unwrapped(label))).size)
    elif not surely_less(min_dim(labels.size, classes), size + 1):
        raise value_error(op, "num_samples", f"be at least the {labels.size} labels, if they are traced", size)
    inside = (labels >= 0) & (labels < classes)
    present = jnp.zeros(classes, bool).at[jnp.where(inside, labels, classes)].set(True, mode="drop")
    turns = jnp.where(present, jnp.arange(classes) - classes, jax.random.permutation(required_key(op, key), classes))
    positions = jnp.where(inside, jnp.cumsum(present)[labels] - 1, -1)
    return positions.astype(labels.dtype), jnp.argsort(turns)[:size].astype(labels.dtype)
