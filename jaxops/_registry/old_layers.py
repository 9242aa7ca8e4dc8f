"""Records of the layers: convolution, pooling, normalisation, resizing, sampling, dropout and recurrence."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxops import nn
from jaxops._base import checks
from jaxops._ops.nn import dropout, normalization, pooling, recurrent, resizing
from jaxops._ops.vision import sampling
from jaxops._registry.old_record import OneOf, register

_FORMAT = OneOf(("NCHW", "NHWC", "AnyLayout"))
_ALGORITHM = OneOf(("EXPLICIT", "SAME", "VALID"))


def _layout(data_format: str) -> str:
    return "NHWC" if data_format == "NHWC" else "NCHW"


def _padding(paddings: Any, algorithm: str) -> Any:
    return paddings if algorithm == "EXPLICIT" else algorithm


def _conv(
    x: Array,
    weight: Array,
    strides: Any,
    paddings: Any,
    algorithm: str,
    dilations: Any,
    groups: int,
    layout: str,
) -> Array:
    return nn.conv2d(x, weight, None, strides, _padding(paddings, algorithm), dilations, groups, _layout(layout))


def _conv_transpose(
    x: Array,
    weight: Array,
    strides: Any,
    paddings: Any,
    algorithm: str,
    dilations: Any,
    groups: int,
    layout: str,
    extra: Any,
    size: Any,
) -> Array:
    padding, extra = _padding(paddings, algorithm), 0 if size else extra or 0
    return nn.conv2d_transpose(
        x, weight, None, strides, padding, extra, dilations, groups, size or None, _layout(layout)
    )


def _pool(
    x: Array,
    kind: str,
    ksize: Any,
    strides: Any,
    paddings: Any,
    algorithm: str,
    ceil_mode: bool,
    exclusive: bool,
    whole: bool,
    adaptive: bool,
    layout: str,
) -> Array:
    layout, padding = _layout(layout), _padding(paddings, algorithm)
    if whole or adaptive:
        size = (1, 1) if whole else ksize
        return nn.adaptive_avg_pool2d(x, size, layout) if kind == "avg" else pooling.adaptive_maxima(x, size, layout)[0]
    padding = 0 if padding == "VALID" else padding  # the op, unlike the Python function, takes it with ceil_mode
    if kind == "avg":
        return nn.avg_pool2d(x, ksize, strides, padding, ceil_mode, exclusive, None, layout)
    return nn.max_pool2d(x, ksize, strides, padding, False, ceil_mode, layout)


def _pool_with_index(
    x: Array, ksize: Any, strides: Any, paddings: Any, whole: bool, adaptive: bool, ceil_mode: bool
) -> Any:
    if whole or adaptive:
        return pooling.adaptive_maxima(x, (1, 1) if whole else ksize, "NCHW")
    return nn.max_pool2d(x, ksize, strides, paddings, True, ceil_mode)


def _unpool(x: Array, mask: Array, kind: str, ksize: Any, strides: Any, paddings: Any, layout: str, size: Any) -> Array:
    return nn.max_unpool2d(x, mask, ksize, strides, paddings, layout, size if any(size) else None)


def _batch_norm(
    x: Array,
    scale: Any,
    bias: Any,
    mean: Array,
    variance: Array,
    is_test: bool,
    use_global_stats: bool,
    trainable_statistics: bool,
    momentum: Any,
    epsilon: float,
    layout: str,
) -> tuple[Array, ...]:
    frozen = use_global_stats or (is_test and not trainable_statistics)
    return normalization.batch_norm_fully(x, mean, variance, scale, bias, frozen, momentum, epsilon, _layout(layout))


def _instance_norm(x: Array, scale: Any, bias: Any, epsilon: float) -> tuple[Array, ...]:
    out, mean, variance = normalization.group_norm_fully("instance_norm", x, scale, bias, epsilon, None, "NCHW")
    return out, mean.ravel(), lax.rsqrt(variance + epsilon).ravel()


def _interpolation(name: str, method: str, scale: Any) -> None:
    first_version = isinstance(scale, float)  # there, in Paddle 2, the scale decides only the size

    def interpolate(
        x: Array,
        layout: str,
        depth: int,
        height: int,
        width: int,
        scale: Any,
        method: str,
        corners: bool,
        align_mode: int,
        lone_first: bool,
        size: Any,
    ) -> Array:
        factors = (scale,) if first_version else scale
        factors = factors * (x.ndim - 2) if len(factors) == 1 else factors
        if size is None and not (factors and all(checks.number(name, "scale", factor) > 0 for factor in factors)):
            size = (depth, height, width)[5 - x.ndim :]
        layout = _layout(layout) if x.ndim == 4 else {"NCHW": "NCDHW", "NHWC": "NDHWC"}[_layout(layout)]
        return resizing.resize(x, size, factors, method, corners, align_mode, layout, first_version, lone_first)

    register(
        name,
        "X SizeTensor*=size OutSize=size Scale=scale -> Out",
        interpolate,
        data_layout=_FORMAT,
        out_d=0,
        out_h=0,
        out_w=0,
        scale=scale,
        interp_method=OneOf((method,)),
        align_corners=True,
        align_mode=OneOf((1, 0)),
        size_one_takes_first=first_version,
    )


def _pad2d(x: Array, paddings: Any, value: float, mode: str, layout: str) -> Array:
    return nn.pad(x, paddings[2:] + paddings[:2], "replicate" if mode == "edge" else mode, value, layout)


def _key(seed: Array | None) -> Array | None:
    """A `Seed` input is Paddle's integer, or a JAX key of either kind."""
    if seed is None or jnp.issubdtype(seed.dtype, jax.dtypes.prng_key) or seed.shape == (2,):
        return seed
    return jax.random.key(seed.reshape(()))


def _dropout(x: Array, seed: Array | None, p: float, is_test: bool, implementation: str) -> tuple[Array, Array]:
    if seed is None and not is_test and p:
        raise ValueError("dropout: missing input 'Seed', an integer or a jax.random key, as is_test is False")
    out, mask = dropout.dropout_with_mask(x, p, None, not is_test, implementation == "upscale_in_train", _key(seed))
    return out, mask.astype(jnp.uint8)


def _rnn(
    x: Array,
    initial: Any,
    weights: Any,
    lengths: Any,
    seed: Any,
    mode: str,
    layers: int,
    both_ways: bool,
    hidden: int,
    p: float,
    is_test: bool,
) -> Any:
    return recurrent.rnn(
        x,
        initial,
        weights,
        lengths,
        mode=mode,
        layers=layers,
        directions=1 + both_ways,
        hidden=hidden,
        drop=0 if is_test else p,
        key=_key(seed),
    )


# fmt: off
_CONV: dict[str, Any] = dict(
    strides=(1, 1), paddings=(0, 0), padding_algorithm=_ALGORITHM, dilations=(1, 1), groups=1, data_format=_FORMAT
)
register("conv2d depthwise_conv2d", "Input Filter -> Output", _conv, **_CONV)
register("conv2d_transpose depthwise_conv2d_transpose", "Input Filter -> Output", _conv_transpose,
         **_CONV, output_padding=(), output_size=())
register("unfold", "X -> Y", nn.unfold,
         kernel_sizes=list[int], strides=list[int], paddings=list[int], dilations=list[int])

register("pool2d", "X -> Out", _pool,
         pooling_type=OneOf(("max", "avg")), ksize=list[int], strides=(1, 1), paddings=(0, 0),
         padding_algorithm=_ALGORITHM, ceil_mode=False, exclusive=True, global_pooling=False, adaptive=False,
         data_format=_FORMAT)
register("max_pool2d_with_index", "X -> Out Mask", _pool_with_index,
         ksize=list[int], strides=(1, 1), paddings=(0, 0), global_pooling=False, adaptive=False, ceil_mode=False)
register("unpool", "X Indices:int32 -> Out", _unpool,
         unpooling_type=OneOf(("max",)), ksize=list[int], strides=(1, 1), paddings=(0, 0),
         data_format=OneOf(("NCHW",)), output_size=(0, 0))

register("batch_norm sync_batch_norm",
         "X Scale? Bias? Mean Variance MomentumTensor~momentum -> Y MeanOut VarianceOut SavedMean SavedVariance",
         _batch_norm, is_test=False, use_global_stats=False, trainable_statistics=False, momentum=0.9, epsilon=1e-5,
         data_layout=_FORMAT)
register("layer_norm", "X Scale? Bias? -> Y Mean Variance", normalization.layer_norm_fully,
         epsilon=1e-5, begin_norm_axis=1)
register("group_norm", "X Scale? Bias? -> Y Mean Variance",
         lambda *operands: normalization.group_norm_fully("group_norm", *operands),
         epsilon=1e-5, groups=int, data_layout=OneOf(("NCHW", "NHWC")))
register("instance_norm", "X Scale? Bias? -> Y SavedMean SavedVariance", _instance_norm, epsilon=1e-5)

_interpolation("nearest_interp_v2", "nearest", scale=[])
_interpolation("bilinear_interp_v2", "bilinear", scale=[])
_interpolation("bicubic_interp_v2", "bicubic", scale=[])
_interpolation("nearest_interp", "nearest", scale=0.0)
_interpolation("bilinear_interp", "bilinear", scale=0.0)
register("pad", "X -> Out", resizing.pad_every_axis, paddings=list[int], pad_value=0.0)
register("pad2d", "X Paddings=paddings -> Out", _pad2d, paddings=list[int], pad_value=0.0,
         mode=OneOf(("constant", "reflect", "edge")), data_format=OneOf(("NCHW", "NHWC")))
register("pad3d", "X Paddings=paddings -> Out", nn.pad, paddings=list[int],
         mode=OneOf(("constant", "reflect", "replicate", "circular")), value=0.0, data_format=OneOf(("NCDHW", "NDHWC")))
register("pixel_shuffle", "X -> Out", nn.pixel_shuffle, upscale_factor=1, data_format=OneOf(("NCHW", "NHWC")))
register("pixel_unshuffle", "X -> Out", resizing.pixel_unshuffle,
         downscale_factor=1, data_format=OneOf(("NCHW", "NHWC")))
register("channel_shuffle", "X -> Out", resizing.channel_shuffle, groups=int, data_format=OneOf(("NCHW", "NHWC")))
register("shuffle_channel", "X -> Out", resizing.channel_shuffle, group=1)

register("grid_sampler", "X Grid -> Output", sampling.grid_sample, mode=OneOf(("bilinear", "nearest")),
         padding_mode=OneOf(("zeros", "border", "reflection")), align_corners=True, half_away_from_zero=False)
register("affine_grid", "Theta OutputShape=output_shape -> Output", sampling.affine_grid,
         output_shape=(), align_corners=True)
_DEFORMABLE: dict[str, Any] = dict(strides=(1, 1), paddings=(0, 0), dilations=(1, 1), groups=1, deformable_groups=1)
register("deformable_conv", "Input Offset Filter Mask? -> Output", sampling.deform_conv2d, **_DEFORMABLE)
register("deformable_conv_v1", "Input Offset Filter -> Output",
         lambda x, offset, weight, *attrs: sampling.deform_conv2d(x, offset, weight, None, *attrs), **_DEFORMABLE)

register("lookup_table_v2", "Ids:int32 W -> Out",
         lambda ids, table, padding: nn.embedding(ids, table, None if padding == -1 else padding), padding_idx=-1)
register("dropout", "X Seed?:int32 -> Out Mask", _dropout, dropout_prob=0.5, is_test=False,
         dropout_implementation=OneOf(("downgrade_in_infer", "upscale_in_train")))
register("rnn", "Input PreState* WeightList* SequenceLength?:int32 Seed?:int32 -> Out State*", _rnn,
         mode=OneOf(recurrent.GATES), num_layers=1, is_bidirec=False, hidden_size=100, dropout_prob=0.0, is_test=False)
# fmt: on
