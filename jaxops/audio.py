"""Windows, mel filters and decibels, as in `paddle.audio.functional`."""

from jaxops._api.publishing import publish as _publish
from jaxops._ops.audio.features import (
    compute_fbank_matrix,
    create_dct,
    fft_frequencies,
    hz_to_mel,
    mel_frequencies,
    mel_to_hz,
    power_to_db,
)
from jaxops._ops.audio.windows import get_window

__all__ = [
    "compute_fbank_matrix",
    "create_dct",
    "fft_frequencies",
    "get_window",
    "hz_to_mel",
    "mel_frequencies",
    "mel_to_hz",
    "power_to_db",
]

_publish(globals())
