"""Frames and short-time Fourier transforms, as in `paddle.signal`."""

from jaxops._ops.math.signals import frame, istft, overlap_add, stft
from jaxops._publishing import publish as _publish

__all__ = ["frame", "istft", "overlap_add", "stft"]

_publish(globals())
