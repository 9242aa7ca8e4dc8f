"""Intersection over union, in each of Paddle's meanings, for NumPy and JAX alike.

Boxes lie along the last axes here. The first axis holds x0, y0, x1, y1, and then the class where there is one.
"""

from typing import Any

import numpy as np

from jaxops._kernels.workarounds import rounded_quotient


def _ratio(xp: Any, common: Any, union: Any) -> Any:
    """Boxes of whole pixels often overlap by just the threshold."""
    return common / union if xp is np else rounded_quotient(common, union)


def apart(a: Any, b: Any) -> Any:
    return (b[0] > a[2]) | (b[2] < a[0]) | (b[1] > a[3]) | (b[3] < a[1])


def area(xp: Any, box: Any, pixel: int) -> Any:
    """`pixel` is 1 where the far edges belong to the box."""
    width, height = box[2] - box[0], box[3] - box[1]
    return xp.where((width < 0) | (height < 0), 0, (width + pixel) * (height + pixel))


def common_sides(xp: Any, a: Any, b: Any) -> tuple[Any, Any]:
    return xp.minimum(a[2], b[2]) - xp.maximum(a[0], b[0]), xp.minimum(a[3], b[3]) - xp.maximum(a[1], b[1])


def jaccard(xp: Any, a: Any, b: Any, pixel: int) -> Any:
    """Two empty boxes at one place give NaN, which suppresses."""
    width, height = common_sides(xp, a, b)
    common = (width + pixel) * (height + pixel)
    return xp.where(apart(a, b), 0, _ratio(xp, common, area(xp, a, pixel) + area(xp, b, pixel) - common))


def within_class(xp: Any, a: Any, b: Any, pixel: int = 0) -> Any:
    """The meaning that `nms` has, in which NaN suppresses nothing."""
    width, height = common_sides(xp, a, b)
    common = xp.maximum(width, 0) * xp.maximum(height, 0)
    ratio = _ratio(xp, common, (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - common)
    return xp.where((a[4] != b[4]) | xp.isnan(ratio), -xp.inf, ratio)


def decay(xp: Any, overlap: Any, own: Any, sigma: float | None) -> Any:
    """In matrix NMS, what is left of a score beside a better box, whose `own` largest overlap lessens its effect."""
    return (1 - overlap) / (1 - own) if sigma is None else xp.exp((own * own - overlap * overlap) * sigma)
