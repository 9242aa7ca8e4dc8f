"""Mel scales, filter banks and decibels."""

from __future__ import annotations

import math
from typing import Any, overload

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike, DTypeLike

from jaxops._base import checks, numbers
from jaxops._base.declare import has_traits
from jaxops._base.numbers import Real
from jaxops._base.precision import in_float32
from jaxops._base.traits import FullPrecision
from jaxops._ops.audio.windows import floating_dtype
from jaxops._ops.creation.filling import new_shape
from jaxops._ops.math.reductions import max as largest
from jaxops._ops.nn.norm import normalize
from jaxops._ops.shared.promotion import real_valued

# Slaney's scale is linear up to a knee, and logarithmic above it.
_HZ_PER_MEL, _KNEE_HZ, _KNEE_MEL, _LOG_STEP = 200 / 3, 1000.0, 15.0, math.log(6.4) / 27


def _mels(xp: Any, hertz: Any, htk: bool) -> Any:
    if htk:
        return 2595 / math.log(10) * xp.log1p(hertz / 700)
    above = _KNEE_MEL + xp.log(xp.maximum(hertz / _KNEE_HZ, 1)) / _LOG_STEP
    return xp.where(hertz > _KNEE_HZ, above, hertz / _HZ_PER_MEL)


def _hertz(xp: Any, mels: Any, htk: bool) -> Any:
    if htk:
        return 700 * xp.expm1(mels * (math.log(10) / 2595))
    return xp.where(mels > _KNEE_MEL, _KNEE_HZ * xp.exp(_LOG_STEP * (mels - _KNEE_MEL)), mels * _HZ_PER_MEL)


def _converted(op: str, name: str, convert: Any, value: Any, htk: bool) -> Any:
    htk = checks.flag(op, "htk", htk)
    if isinstance(value, int | float):
        return float(convert(np, value, htk))
    return in_float32(convert)(jnp, real_valued(op, value, name), htk)


@overload
def hz_to_mel(freq: float, htk: bool = ...) -> float: ...  # type: ignore[overload-overlap]
@overload
def hz_to_mel(freq: ArrayLike, htk: bool = ...) -> Array: ...
@has_traits(FullPrecision())
def hz_to_mel(freq: ArrayLike, htk: bool = False) -> float | Array:
    """Frequencies on Slaney's mel scale, or on HTK's. A Python number gives a Python float.

    >>> round(jaxops.audio.hz_to_mel(1000.0), 6)
    15.0
    """
    return _converted("hz_to_mel", "freq", _mels, freq, htk)


@overload
def mel_to_hz(mel: float, htk: bool = ...) -> float: ...  # type: ignore[overload-overlap]
@overload
def mel_to_hz(mel: ArrayLike, htk: bool = ...) -> Array: ...
@has_traits(FullPrecision())
def mel_to_hz(mel: ArrayLike, htk: bool = False) -> float | Array:
    """The inverse of `hz_to_mel`."""
    return _converted("mel_to_hz", "mel", _hertz, mel, htk)


def _evenly(op: str, name: str, first: Any, last: Any, count: int) -> Any:
    """In NumPy's float64 if the ends are known, as a filter's slope is a difference of close frequencies."""
    (count,) = new_shape(op, count, name)
    shares = np.arange(count) / max(count - 1, 1)
    return first + (last - first) * (jnp.asarray(shares) if numbers.is_traced(first, last) else shares)


def _mel_frequencies(op: str, count: int, f_min: Any, f_max: Any, htk: bool) -> Any:
    ends, htk = (numbers.real(op, "f_min", f_min), numbers.real(op, "f_max", f_max)), checks.flag(op, "htk", htk)
    xp = jnp if numbers.is_traced(*ends) else np
    return _hertz(xp, _evenly(op, "n_mels", _mels(xp, ends[0], htk), _mels(xp, ends[1], htk), count), htk)


def _fft_frequencies(op: str, sr: Any, n_fft: Any) -> Any:
    return _evenly(op, "n_fft", 0, numbers.positive(op, "sr", sr) / 2, checks.at_least(op, "n_fft", n_fft, 1) // 2 + 1)


def mel_frequencies(
    n_mels: int = 64, f_min: Real = 0.0, f_max: Real = 11025.0, htk: bool = False, dtype: DTypeLike = "float32"
) -> Array:
    """`n_mels` frequencies from `f_min` to `f_max` hertz, evenly spaced on the mel scale."""
    op = "mel_frequencies"
    frequencies = _mel_frequencies(op, checks.at_least(op, "n_mels", n_mels, 0), f_min, f_max, htk)
    return jnp.asarray(frequencies, floating_dtype(op, dtype))


def fft_frequencies(sr: Real, n_fft: int, dtype: DTypeLike = "float32") -> Array:
    """The frequencies of the bins of `signal.stft`, at `sr` samples a second.

    >>> jaxops.audio.fft_frequencies(8000, 4).tolist()
    [0.0, 2000.0, 4000.0]
    """
    return jnp.asarray(_fft_frequencies("fft_frequencies", sr, n_fft), floating_dtype("fft_frequencies", dtype))


def compute_fbank_matrix(
    sr: Real,
    n_fft: int,
    n_mels: int = 64,
    f_min: Real = 0.0,
    f_max: Real | None = None,
    htk: bool = False,
    norm: Real | str | None = "slaney",
    dtype: DTypeLike = "float32",
) -> Array:
    """Triangular mel filters of shape `(n_mels, n_fft // 2 + 1)`, which multiply a power spectrum.

    `f_max` is half of `sr` by default. With `norm="slaney"` the filters have equal areas. A number makes that
    norm of each filter 1.

    >>> jaxops.audio.compute_fbank_matrix(16000, 400, n_mels=80).shape
    (80, 201)
    """
    op = "compute_fbank_matrix"
    bins, count = _fft_frequencies(op, sr, n_fft)[None], checks.at_least(op, "n_mels", n_mels, 1)
    new_shape(op, (count, bins.size), "n_mels and n_fft")
    highest = numbers.real(op, "sr", sr) / 2 if f_max is None else f_max
    corners = _mel_frequencies(op, count + 2, f_min, highest, htk)[:, None]
    xp: Any = jnp if numbers.is_traced(bins, corners) else np
    low, peak, high = corners[:-2], corners[1:-1], corners[2:]
    if xp is np and not (peak > low).all():
        raise checks.value_error(op, "f_max", f"be above f_min={f_min}", highest)
    filters = xp.maximum(xp.minimum((bins - low) / (peak - low), (high - bins) / (high - peak)), 0)
    if isinstance(norm, str):
        checks.choice(op, "norm", norm, ("slaney",))
        filters = filters * 2 / (high - low)
    elif norm is not None:
        filters = normalize(filters, numbers.real(op, "norm", norm), -1)
    return jnp.asarray(filters, floating_dtype(op, dtype))


@has_traits(FullPrecision())
def power_to_db(spect: ArrayLike, ref_value: Real = 1.0, amin: Real = 1e-10, top_db: Real | None = 80.0) -> Array:
    """`10 * log10(spect / ref_value)`, of powers of at least `amin`, and at most `top_db` below the array's peak.

    >>> jaxops.audio.power_to_db(jnp.array([1.0, 100.0]), top_db=15.0).round().tolist()
    [5.0, 20.0]
    """
    op = "power_to_db"
    reference, least = numbers.positive(op, "ref_value", ref_value), numbers.positive(op, "amin", amin)
    depth = None if top_db is None else numbers.not_negative(op, "top_db", top_db)

    @in_float32
    def decibels(powers: Array) -> Array:
        levels = 10 * (jnp.log10(jnp.maximum(powers, least)) - jnp.log10(lax.max(reference * 1.0, least * 1.0)))
        return levels if depth is None or levels.size == 0 else jnp.maximum(levels, largest(levels) - depth)

    return decibels(checks.floating(op, "spect", spect))


def create_dct(n_mfcc: int, n_mels: int, norm: str | None = "ortho", dtype: DTypeLike = "float32") -> Array:
    """The matrix `(n_mels, n_mfcc)` of a DCT-II, which takes log-mel energies to cepstral coefficients."""
    op = "create_dct"
    sizes = checks.at_least(op, "n_mels", n_mels, 1), checks.at_least(op, "n_mfcc", n_mfcc, 0)
    mel, order = np.indices(new_shape(op, sizes, "n_mels and n_mfcc"), sparse=True)
    is_orthogonal = checks.choice(op, "norm", norm, ("ortho", None))
    scale = np.sqrt(np.where(order == 0, 1, 2) / mel.size) if is_orthogonal else 2
    return jnp.asarray(scale * np.cos(math.pi / mel.size * (mel + 0.5) * order), floating_dtype(op, dtype))
