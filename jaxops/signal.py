"""Frames and short-time Fourier transforms, as in `paddle.signal`."""

from jaxops._api.publishing import publish as _publish
from jaxops._ops.signal import frame, istft, overlap_add, stft

__all__ = ["frame", "istft", "overlap_add", "stft"]

_publish(globals())
