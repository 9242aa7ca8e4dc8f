"""Layers, with the names, arguments and defaults of `paddle.nn.functional`."""

from jaxops._ops.nn.activations import gelu, hardsigmoid, hardswish, prelu, relu6
from jaxops._ops.nn.convolution import conv2d, conv2d_transpose
from jaxops._ops.nn.dropout import dropout
from jaxops._ops.nn.normalization import batch_norm, group_norm, instance_norm, layer_norm
from jaxops._ops.nn.patches import unfold
from jaxops._ops.nn.pooling import adaptive_avg_pool2d, adaptive_max_pool2d, avg_pool2d, max_pool2d, max_unpool2d
from jaxops._ops.nn.resizing import interpolate, pad, pixel_shuffle
from jaxops._ops.tensor.indexing import embedding
from jaxops._ops.vision.sampling import affine_grid as affine_grid
from jaxops._ops.vision.sampling import grid_sample as grid_sample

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
