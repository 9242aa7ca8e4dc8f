"""Layers, with the names, arguments and defaults of `paddle.nn.functional`."""

from jaxops._ops.activations import gelu, hardsigmoid, hardswish, prelu, relu6
from jaxops._ops.convolution import conv2d, conv2d_transpose, unfold
from jaxops._ops.dropout import dropout
from jaxops._ops.indexing import embedding
from jaxops._ops.normalization import batch_norm, group_norm, instance_norm, layer_norm
from jaxops._ops.pooling import adaptive_avg_pool2d, adaptive_max_pool2d, avg_pool2d, max_pool2d, max_unpool2d
from jaxops._ops.resizing import interpolate, pad, pixel_shuffle

__all__ = [
    "conv2d",
    "conv2d_transpose",
    "max_pool2d",
    "max_unpool2d",
    "avg_pool2d",
    "adaptive_avg_pool2d",
    "adaptive_max_pool2d",
    "batch_norm",
    "layer_norm",
    "group_norm",
    "instance_norm",
    "interpolate",
    "pad",
    "unfold",
    "pixel_shuffle",
    "embedding",
    "dropout",
    "gelu",
    "hardsigmoid",
    "hardswish",
    "prelu",
    "relu6",
]
