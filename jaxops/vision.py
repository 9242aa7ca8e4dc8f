"""Regions and detection, with the names, arguments and defaults of `paddle.vision.ops`."""

from jaxops._ops.vision.sampling import deform_conv2d

__all__ = ["deform_conv2d"]
