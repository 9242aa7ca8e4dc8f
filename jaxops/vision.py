"""Regions and detection, with the names, arguments and defaults of `paddle.vision.ops`."""

from jaxops._api.publishing import publish as _publish
from jaxops._ops.vision.anchors import prior_box
from jaxops._ops.vision.boxes import box_coder, yolo_box
from jaxops._ops.vision.nms import matrix_nms, multiclass_nms
from jaxops._ops.vision.proposals import generate_proposals, nms
from jaxops._ops.vision.pyramid import distribute_fpn_proposals
from jaxops._ops.vision.roi_pooling import psroi_pool, roi_align, roi_pool
from jaxops._ops.vision.sampling import deform_conv2d
from jaxops._ops.vision.yolo_loss import yolo_loss

__all__ = [
    "roi_align",
    "roi_pool",
    "psroi_pool",
    "deform_conv2d",
    "prior_box",
    "box_coder",
    "yolo_box",
    "yolo_loss",
    "nms",
    "multiclass_nms",
    "matrix_nms",
    "generate_proposals",
    "distribute_fpn_proposals",
]

_publish(globals())
