"""Normalisation layers. Statistics are taken in float32 at least, and variances are the biased ones."""

from __future__ import annotations

import functools
import math
from collections.abc import Hashable
from typing import Annotated, Any, Literal, overload

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxops._base import checks, numbers
from jaxops._base.checks import Ints, value_error
from jaxops._base.compiled import compiled_if_known
from jaxops._base.declare import Pir, Traced, has_traits, op
from jaxops._base.dtypes import wide_dtype, widened
from jaxops._base.numbers import Real
from jaxops._base.precision import gradient_in_float32, product_precision
from jaxops._base.schema import Checkpoint
from jaxops._base.sharding import varying_like
from jaxops._base.sizes import divided, require_equal, require_shape
from jaxops._base.traits import CarriesAxis, FullPrecision, Image, Rows, RunsOps, Trains
from jaxops._base.windows import channel_axis, format_of, per_channel
from jaxops._ops.linalg.norms import vector_norm
from jaxops._ops.nn.pooling import window_reductions
from jaxops._ops.shared.host import as_count

Normalized = tuple[Array, Array, Array]  # the result, and the mean and variance that it used


@compiled_if_known
def _normalize(
    x: Array, weight: Any, bias: Any, given: Any = None, *, axes: Any, epsilon: Real, over: Any = None
) -> Normalized:
    """`over` names the mapped axes that the statistics also cover."""
    wide = widened(x)
    weight, bias = (jnp.asarray(idle if v is None else v, wide.dtype) for v, idle in ((weight, 1), (bias, 0)))
    if given is None and 0 in x.shape:  # a mean of nothing is NaN, which would reach the weight's gradient
        given = [jnp.full([1 if a in axes else n for a, n in enumerate(x.shape)], value) for value in (0, 1)]
    if given is None:
        out, mean, variance = _standardized(axes, over, wide, weight, bias, epsilon * 1.0)
    else:
        mean, variance = (lax.stop_gradient(value).astype(wide.dtype) for value in given)
        out = (wide - mean) * (lax.rsqrt(variance + epsilon) * weight) + bias
    return out.astype(x.dtype), *lax.stop_gradient((mean, variance))


@functools.partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def _standardized(axes: Any, over: Any, x: Array, weight: Array, bias: Array, epsilon: Real) -> Normalized:
    mean = _mean(x, axes, over)
    variance = _mean(jnp.square(x - mean), axes, over)
    return (x - mean) * (lax.rsqrt(variance + epsilon) * weight) + bias, mean, variance


def _mean(x: Array, axes: Any, over: Any) -> Array:
    mean = x.mean(axes, keepdims=True)
    return mean if over is None else lax.pmean(mean, over)


@_standardized.defjvp
def _standardized_jvp(axes: Any, over: Any, primals: Any, tangents: Any) -> tuple[Normalized, Normalized]:
    """Grouped so that the backward pass takes two sums and one more pass over `x`, where JAX's own takes twice that."""
    (x, weight, _, epsilon), (x_dot, weight_dot, bias_dot, epsilon_dot) = primals, tangents
    results = _standardized.fun(axes, over, *primals)
    centred, factor = x - results[1], lax.rsqrt(results[2] + epsilon)
    mean_dot, variance_dot = _mean(x_dot, axes, over), 2 * _mean(x_dot * centred, axes, over)
    factor_dot = -0.5 * factor**3 * (variance_dot + epsilon_dot)
    if not weight.ndim or any(weight.shape[axis] == 1 != x.shape[axis] for axis in axes):  # `scale` is then small
        scale, scale_dot = factor * weight, factor_dot * weight + factor * weight_dot
        out_dot = x_dot * scale + centred * scale_dot + (bias_dot - mean_dot * scale)
    else:
        out_dot = (x_dot * factor + centred * factor_dot - mean_dot * factor) * weight
        out_dot = out_dot + centred * factor * weight_dot + bias_dot
    return results, (out_dot, mean_dot, variance_dot)


def _affine(name: str, x: Array, axis: int, weight: Any, bias: Any) -> list[Array | None]:
    named = (("weight", weight), ("bias", bias))
    return [None if value is None else per_channel(name, argument, value, x, axis) for argument, value in named]


@overload
def batch_norm(
    x: ArrayLike, running_mean: ArrayLike, running_var: ArrayLike, weight: ArrayLike | None = ...,
    bias: ArrayLike | None = ..., training: Literal[False] = ..., momentum: Real = ..., epsilon: Real = ...,
    data_format: str = ..., use_global_stats: Literal[True] | None = ..., *, axis_name: Hashable | None = ...,
) -> Array: ...  # fmt: skip
@overload
def batch_norm(
    x: ArrayLike, running_mean: ArrayLike, running_var: ArrayLike, weight: ArrayLike | None = ...,
    bias: ArrayLike | None = ..., *, training: Literal[True], momentum: Real = ..., epsilon: Real = ...,
    data_format: str = ..., use_global_stats: bool | None = ..., axis_name: Hashable | None = ...,
) -> tuple[Array, Array, Array]: ...  # fmt: skip
@overload
def batch_norm(
    x: ArrayLike, running_mean: ArrayLike, running_var: ArrayLike, weight: ArrayLike | None = ...,
    bias: ArrayLike | None = ..., training: bool = ..., momentum: Real = ..., epsilon: Real = ...,
    data_format: str = ..., use_global_stats: bool | None = ..., *, axis_name: Hashable | None = ...,
) -> Array | tuple[Array, Array, Array]: ...  # fmt: skip
def batch_norm(
    x: ArrayLike,
    running_mean: ArrayLike,
    running_var: ArrayLike,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    training: bool = False,
    momentum: Real = 0.9,
    epsilon: Real = 1e-5,
    data_format: str = "NCHW",
    use_global_stats: bool | None = None,
    *,
    axis_name: Hashable | None = None,
) -> Array | tuple[Array, Array, Array]:
    """Normalise each channel: by the running statistics, or in training by the batch's.

    Returns the result. With `training=True` or `use_global_stats=False`, where Paddle may update the
    statistics in place, it returns `(out, new_running_mean, new_running_var)`. Each new value is
    `momentum * old + (1 - momentum) * batch`, in at least float32, since half precision would round each step away.

    Inside `shard_map` or `vmap`, `axis_name` names the mapped axis, or a tuple of them, that the batch is split over.
    The statistics are then those of the whole batch. Under `jit` with a sharded batch they always are.

    Args:
        x: An array of shape `(N, C, ...)`, or `(N, ..., C)` in a channels-last format.
        running_mean: A vector of shape `(C,)`.
        running_var: A vector of shape `(C,)`.
        weight: A scale for each channel.
        bias: A shift for each channel.
        training: Use the batch's statistics, and return new running ones.
        momentum: The share of the old value in each new statistic.
        epsilon: Added to the variance.
        data_format: Such as "NCHW" or "NHWC". Only the place of the C counts.
        use_global_stats: True uses the running statistics even in training.
        axis_name: The mapped axis that the batch is split over.

    Returns:
        An array of the shape of `x`, or in training the triple `(out, new_running_mean, new_running_var)`.

    >>> x = jnp.array([[1.0], [3.0]])
    >>> out, mean, var = jaxops.nn.batch_norm(x, jnp.zeros(1), jnp.ones(1), training=True, momentum=0.5)
    >>> mean.tolist(), var.tolist()
    ([1.0], [1.0])
    """
    name = "batch_norm"
    training = checks.flag(name, "training", training)
    frozen = not training if use_global_stats is None else checks.flag(name, "use_global_stats", use_global_stats)
    arrays = x, running_mean, running_var, weight, bias
    out, mean, variance, *_ = batch_norm_fully(*arrays, frozen, momentum, epsilon, data_format, axis_name)
    return (out, mean, variance) if training or not frozen else out


def batch_norm_fully(
    x: Any,
    mean: Any,
    variance: Any,
    weight: Any,
    bias: Any,
    frozen: bool,
    momentum: Any,
    epsilon: Real,
    data_format: str,
    axis_name: Any = None,
) -> tuple[Array, ...]:
    """The result, the new running mean and variance, and the mean and inverse deviation that were used."""
    name = "batch_norm"
    x, epsilon = checks.floating(name, "x", x), numbers.not_negative(name, "epsilon", epsilon)
    axis = channel_axis(name, x, data_format)
    running = [
        per_channel(name, argument, v, x, axis) for argument, v in (("running_mean", mean), ("running_var", variance))
    ]
    axes = tuple(a for a in range(x.ndim) if a != axis)
    affine, frozen = _affine(name, x, axis, weight, bias), frozen or 0 in x.shape  # an empty batch has no statistics
    over = None if frozen or axis_name is None else axis_name
    parts = 1 if over is None else _mapped_size(over)
    out, *used = _normalize(x, *affine, running if frozen else None, axes=axes, epsilon=epsilon, over=over)
    # Paddle leaves a batch of one value per channel as it is, and its statistics too.
    if not frozen and parts == 1 and all(x.shape[a] == 1 for a in axes):
        out = x
    elif not frozen:
        kept = checks.scalar(name, "momentum", momentum, used[0].dtype)
        running = [(old * kept + new * (1 - kept)).astype(wide_dtype(old.dtype)) for old, new in zip(running, used)]
    return out, *(value.ravel() for value in (*running, used[0], lax.rsqrt(used[1] + epsilon)))


def _mapped_size(axis_name: Any) -> int:
    try:
        return lax.axis_size(axis_name)
    except NameError:
        rule = "name an axis of an enclosing shard_map or vmap"
        raise value_error("batch_norm", "axis_name", rule, checks.describe(axis_name)) from None


def layer_norm(
    x: ArrayLike,
    normalized_shape: Ints,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    epsilon: Real = 1e-5,
) -> Array:
    """Normalise over the last axes, which have `normalized_shape`. `weight` and `bias` may be flattened.

    >>> jaxops.nn.layer_norm(jnp.array([[1.0, 3.0]]), 2, epsilon=0).tolist()
    [[-1.0, 1.0]]
    """
    name = "layer_norm"
    x = checks.floating(name, "x", x)
    sizes = list(map(as_count, normalized_shape)) if isinstance(normalized_shape, list | tuple) else normalized_shape
    shape = checks.integers(name, "normalized_shape", sizes, symbolic=True)
    require_shape(name, "normalized_shape", f"be the last sizes of {x.shape}", shape, x.shape[-len(shape) :])
    given = (("weight", weight), ("bias", bias))
    scale, shift = (None if value is None else checks.array(name, argument, value) for argument, value in given)
    return layer_norm_fully(x, scale, shift, epsilon, -len(shape))[0]


@op(
    "layer_norm",
    outputs="Y Mean Variance",
    traits=[
        Rows(when=lambda attrs, ranks: attrs["begin_norm_axis"] not in (0, -ranks["X"])),
        FullPrecision(),
        CarriesAxis(position=lambda attrs, shape, axis: axis if axis < attrs["begin_norm_axis"] % len(shape) else None),
    ],
)
def layer_norm_fully(
    x: Array, scale: Array | None = None, bias: Array | None = None, epsilon: Real = 1e-5, begin_norm_axis: int = 1
) -> Normalized:
    name = "layer_norm"
    x = checks.floating(name, "x", x)
    first = checks.axis(name, "begin_norm_axis", begin_norm_axis, x.ndim)
    shape, affine = x.shape[first:], []
    for argument, value in (("weight", scale), ("bias", bias)):
        if value is not None:
            value = checks.floating(name, argument, value)
            require_equal(
                name, argument, f"have an entry for each of {shape}", value.shape, math.prod(shape), value.size
            )
        affine.append(None if value is None else value.reshape((1,) * first + shape))
    axes = tuple(range(first, x.ndim))
    out, mean, variance = _normalize(x, *affine, axes=axes, epsilon=numbers.not_negative(name, "epsilon", epsilon))
    return out, mean.squeeze(axes), variance.squeeze(axes)


def group_norm(
    x: ArrayLike,
    num_groups: int,
    epsilon: Real = 1e-5,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    data_format: str = "NCHW",
) -> Array:
    """Normalise each example within each of `num_groups` runs of channels.

    >>> jaxops.nn.group_norm(jnp.array([[1.0, 3.0, 10.0, 20.0]]), 2, epsilon=0).round(3).tolist()
    [[-1.0, 1.0, -1.0, 1.0]]
    """
    groups = checks.at_least("group_norm", "num_groups", num_groups, 1)
    return group_norm_fully("group_norm", x, weight, bias, epsilon, groups, data_format)[0]


def group_norm_fully(
    name: str, x: Any, weight: Any, bias: Any, epsilon: Real, groups: int | None, data_format: str
) -> Normalized:
    """With `groups=None`, each channel is a group."""
    x = checks.floating(name, "x", x)
    axis = channel_axis(name, x, data_format)
    channels = x.shape[axis]
    if groups is None:
        groups, size = channels, 1
    else:
        groups = checks.at_least(name, "groups", groups, 1)
        size = divided(name, "num_groups", f"divide the {channels} channels", groups, channels, groups)
    grouped = [
        None if value is None else value.reshape(*value.shape[:axis], groups, size, *value.shape[axis + 1 :])
        for value in (x, *_affine(name, x, axis, weight, bias))
    ]
    axes = tuple(a for a in range(1, x.ndim + 1) if a != axis)
    out, mean, variance = _normalize(*grouped, axes=axes, epsilon=numbers.not_negative(name, "epsilon", epsilon))
    return out.reshape(x.shape), mean.squeeze(axes), variance.squeeze(axes)


def instance_norm(
    x: ArrayLike,
    running_mean: ArrayLike | None = None,
    running_var: ArrayLike | None = None,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    use_input_stats: bool = True,
    momentum: Real = 0.9,
    eps: Real = 1e-5,
    data_format: str = "NCHW",
) -> Array:
    """Normalise each channel of each example by its own statistics.

    The running statistics and `momentum` have no effect, as in Paddle. Paddle also ignores
    `use_input_stats=False` and a channels-last `data_format`; those are rejected.

    >>> jaxops.nn.instance_norm(jnp.array([[[1.0, 3.0]]]), eps=0).tolist()
    [[[-1.0, 1.0]]]
    """
    name = "instance_norm"
    checks.choice(name, "use_input_stats", use_input_stats, (True,))
    checks.choice(name, "data_format", data_format, ("NC", "NCL", "NCHW", "NCDHW"))
    return group_norm_fully(name, x, weight, bias, numbers.not_negative(name, "eps", eps), None, data_format)[0]


def _is_frozen(is_test: bool, use_global_stats: bool, trainable_statistics: bool) -> bool:
    return use_global_stats or (is_test and not trainable_statistics)


_BATCH_NORM: dict[str, Any] = {
    "outputs": "Y MeanOut VarianceOut SavedMean SavedVariance",
    "pir": Pir(operands="x mean variance scale bias", renamed={"data_format": "data_layout"}),
    "traits": [
        Image(
            "data_layout", apart=lambda a, _: _is_frozen(a["is_test"], a["use_global_stats"], a["trainable_statistics"])
        ),
        # An export sets use_global_stats on every layer.
        Trains({"is_test": False, "use_global_stats": False}, updates={"Mean": "MeanOut", "Variance": "VarianceOut"}),
        FullPrecision(),
    ],
}


@op("batch_norm", **_BATCH_NORM)
@op("sync_batch_norm", **_BATCH_NORM)
def _batch_norm_op(
    *,
    x: Array,
    scale: Array | None = None,
    bias: Array | None = None,
    mean: Array,
    variance: Array,
    is_test: bool = False,
    use_global_stats: bool = False,
    trainable_statistics: bool = False,
    momentum: Annotated[float, Traced("MomentumTensor")] = 0.9,
    epsilon: float = 1e-5,
    data_layout: Literal["NCHW", "NHWC", "AnyLayout"] = "NCHW",
) -> tuple[Array, ...]:
    frozen = _is_frozen(is_test, use_global_stats, trainable_statistics)
    return batch_norm_fully(x, mean, variance, scale, bias, frozen, momentum, epsilon, format_of(data_layout, 2))


@op(
    "group_norm",
    outputs="Y Mean Variance",
    pir=Pir(renamed={"data_format": "data_layout"}),
    traits=[Image("data_layout"), FullPrecision()],
)
def _group_norm_op(
    x: Array,
    scale: Array | None = None,
    bias: Array | None = None,
    *,
    epsilon: float = 1e-5,
    groups: int,
    data_layout: Literal["NCHW", "NHWC"] = "NCHW",
) -> Normalized:
    return group_norm_fully("group_norm", x, scale, bias, epsilon, groups, data_layout)


@op(
    "instance_norm",
    outputs="Y SavedMean SavedVariance",
    history=[Checkpoint("made Scale and Bias optional")],
    traits=[FullPrecision()],
)
def _instance_norm_op(
    x: Array, scale: Array | None = None, bias: Array | None = None, epsilon: float = 1e-5
) -> Normalized:
    out, mean, variance = group_norm_fully("instance_norm", x, scale, bias, epsilon, None, "NCHW")
    return out, mean.ravel(), lax.rsqrt(variance + epsilon).ravel()


def floored_norm(x: Array, floor: Real) -> Array:
    return jnp.where(x < floor, floor, x)


@has_traits(RunsOps("p_norm"))
def normalize(x: ArrayLike, p: Real = 2, axis: int = 1, epsilon: Real = 1e-12) -> Array:
    """`x` divided by its `p`-norm along `axis`, or by `epsilon` where that is larger.

    Args:
        x: A floating array.
        p: The order of the norm.
        axis: The axis along which the vectors lie.
        epsilon: The least divisor.

    Returns:
        An array of the shape of `x`.

    >>> jaxops.nn.normalize(jnp.array([[1.0, 3.0]]), p=1).tolist()
    [[0.25, 0.75]]
    """
    name = "normalize"
    x = checks.floating(name, "x", x)
    wide = widened(x)
    norm = vector_norm(wide, numbers.real(name, "p", p), checks.axis(name, "axis", axis, max(x.ndim, 1)), True)
    return (wide / floored_norm(norm, numbers.real(name, "epsilon", epsilon))).astype(x.dtype)


@has_traits(FullPrecision())
def rms_norm(
    input: ArrayLike, normalized_shape: Ints, weight: ArrayLike | None = None, eps: Real = 1e-5
) -> tuple[Array, Array]:
    """Divide by the root mean square over the last axes, which have `normalized_shape`, and multiply by `weight`.

    As in Paddle, it returns the result and the inverse of that root, which has no gradient.
    """
    name = "rms_norm"
    x, shape = (
        checks.floating(name, "input", input),
        checks.integers(name, "normalized_shape", normalized_shape, symbolic=True),
    )
    require_shape(name, "normalized_shape", f"be the last sizes of {x.shape}", shape, x.shape[-len(shape) :])
    axes, wide = tuple(range(-len(shape), 0)), widened(x)
    inverse = lax.rsqrt(jnp.square(wide).mean(axes, keepdims=True) + numbers.real(name, "eps", eps))
    out = wide * inverse
    if weight is not None:
        weight = checks.floating(name, "weight", weight)
        require_shape(name, "weight", f"have shape {shape}", weight.shape, shape)
        out = out * lax.broadcast_to_rank(weight, x.ndim)
    return out.astype(x.dtype), lax.stop_gradient(inverse).squeeze(axes)


def _local_energy(name: str, x: Array, size: int, data_format: str) -> Array:
    """The sum of squares over `size` neighbouring channels."""
    axis = channel_axis(name, x, data_format)
    return window_reductions.sums(
        jnp.square(widened(x)), [window_reductions.Window(axis, size, 1, size // 2, x.shape[axis])]
    )


@has_traits(RunsOps("lrn"))
def local_response_norm(
    x: ArrayLike, size: int, alpha: Real = 1e-4, beta: Real = 0.75, k: Real = 1.0, data_format: str = "NCHW"
) -> Array:
    """`x / (k + alpha * m) ** beta`, where `m` is the mean square over `size` neighbouring channels."""
    name = "local_response_norm"
    x, size = checks.floating(name, "x", x), checks.at_least(name, "size", size, 1)
    alpha, beta, k = (numbers.real(name, *item) for item in (("alpha", alpha), ("beta", beta), ("k", k)))
    return (x * (k + alpha / size * _local_energy(name, x, size, data_format)) ** -beta).astype(x.dtype)


@op("lrn", outputs="Out MidOut", pir=None, traits=[Image(outputs=2), FullPrecision()])
def _lrn_op(
    x: Array,
    n: int = 5,
    k: float = 2.0,
    alpha: float = 1e-4,
    beta: float = 0.75,
    data_format: Literal["AnyLayout", "NCHW", "NHWC"] = "AnyLayout",
) -> tuple[Array, Array]:
    """It takes the sum of the squares, where `local_response_norm` takes their mean."""
    x = checks.floating("lrn", "X", x, 4)
    if n < 1 or n % 2 == 0:
        raise value_error("lrn", "n", "be positive and odd", n)
    divisor = k + alpha * _local_energy("lrn", x, n, format_of(data_format, 2))
    return (x * divisor**-beta).astype(x.dtype), lax.stop_gradient(divisor).astype(x.dtype)


@op("affine_channel", traits=[Image("data_layout", when=lambda attrs, ranks: attrs["data_layout"] != "AnyLayout")])
def _affine_channel_op(
    x: Array, scale: Array, bias: Array, data_layout: Literal["AnyLayout", "NCHW", "NHWC"] = "AnyLayout"
) -> Array:
    """Unlike other ops, it reads "AnyLayout" as channels last."""
    name = "affine_channel"
    axis = channel_axis(name, x, "NCHW" if data_layout == "NCHW" else "NHWC")
    scale, bias = per_channel(name, "Scale", scale, x, axis), per_channel(name, "Bias", bias, x, axis)
    return gradient_in_float32(lambda x, scale, bias: x * scale + bias)(x, scale, bias)


@op("spectral_norm")
def _spectral_norm_op(
    weight: Array, u: Array, v: Array, dim: int = 0, power_iters: int = 1, eps: float = 1e-12
) -> Array:
    """The weight divided by its largest singular value, as power iteration from `u` and `v` estimates it."""
    name = "spectral_norm"
    wide = widened(checks.floating(name, "Weight", weight))
    product = functools.partial(jnp.matmul, precision=product_precision(wide))
    moved = jnp.moveaxis(wide, checks.axis(name, "dim", dim, weight.ndim), 0)
    matrix = moved.reshape(moved.shape[0], math.prod(moved.shape[1:]))
    for slot, vector, size in (("U", u, matrix.shape[0]), ("V", v, matrix.shape[1])):
        require_equal(name, slot, f"have {size} entries", f"shape {vector.shape}", vector.size, size)

    def unit(vector: Array) -> Array:
        return vector / (jnp.linalg.norm(vector) + eps)

    def step(_: Any, vectors: tuple[Array, Array]) -> tuple[Array, Array]:
        right = unit(product(vectors[0], fixed))
        return unit(product(fixed, right)), right

    fixed, *start = lax.stop_gradient((matrix, u.ravel().astype(matrix.dtype), v.ravel().astype(matrix.dtype)))
    left, right = lax.fori_loop(
        0, checks.at_least(name, "power_iters", power_iters, 0), step, varying_like(tuple(start), fixed, start)
    )
    return (wide / product(product(left, matrix), right)).astype(weight.dtype)
