"""Frames of a signal, and the short-time Fourier transform."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxops._base import checks
from jaxops._base.checks import value_error
from jaxops._base.declare import has_traits, op
from jaxops._base.dtypes import widened
from jaxops._base.precision import gradient_in_float32, in_float32, is_half
from jaxops._base.sizes import require_at_least, require_equal, require_shape, require_within_limit
from jaxops._base.traits import IntegerBound, RunsPerShard
from jaxops._ops.fft import complex_to_complex, complex_to_real, real_to_complex
from jaxops._ops.shared.declaring import TERMS
from jaxops._ops.shared.promotion import inexact


def _positions(count: Any, length: Any, hop: int) -> Array:
    """Where each element of each frame lies in the signal."""
    return hop * jnp.arange(count)[:, None] + jnp.arange(length)[None]


@gradient_in_float32
def _frames(op: str, x: Array, length: int, hop: Any) -> Array:
    """The last axis as two: frames, and their elements."""
    hop = checks.at_least(op, "hop_length", hop, 1)
    require_at_least(op, "x", f"be as long as a frame, {length}", f"shape {x.shape}", x.shape[-1], length)
    count = (x.shape[-1] - length) // hop + 1
    require_within_limit(op, "hop_length", (*x.shape[:-1], count, length))
    return x[..., _positions(count, length, hop)]


@in_float32
def _overlapped(op: str, frames: Array, hop: Any) -> Array:
    hop, (*batch, count, length) = checks.at_least(op, "hop_length", hop, 1), frames.shape
    shape = (*batch, (count - 1) * hop + length)
    if count == 0:
        require_at_least(op, "hop_length", f"be at most {length}, as x has no frames", hop, length, hop)
    require_within_limit(op, "hop_length", shape)
    return jnp.zeros(shape, frames.dtype).at[..., _positions(count, length, hop)].add(checks.numeric(op, "x", frames))


def _with_time_last(op: str, x: Any, axis: int, rank: int) -> Array:
    x = checks.array(op, "x", x)
    if x.ndim < rank:
        raise value_error(op, "x", f"have at least {rank} dimensions", f"shape {x.shape}")
    return x if checks.choice(op, "axis", axis, (-1, 0)) else x.T


@op("frame")
def frame(x: ArrayLike, frame_length: int, hop_length: int, axis: int = -1) -> Array:
    """Overlapping frames: `(..., frame_length, frames)`, or with axis=0 `(frames, frame_length, ...)`."""
    op = "frame"
    length = checks.at_least(op, "frame_length", frame_length, 1)
    out = _frames(op, _with_time_last(op, x, axis, 1), length, hop_length).mT
    return out if axis else out.T


@op("overlap_add", traits=[IntegerBound(lambda x, **_: x * TERMS)])
def overlap_add(x: ArrayLike, hop_length: int, axis: int = -1) -> Array:
    """Add up frames, laid out as `frame` gives them, into one signal."""
    out = _overlapped("overlap_add", _with_time_last("overlap_add", x, axis, 2).mT, hop_length)
    return out if axis else out.T


def _window(op: str, window: Any, win_length: Any, n_fft: int, dtype: Any) -> Array:
    """The window, in the middle of `n_fft` elements."""
    length = checks.at_least(op, "win_length", n_fft if win_length is None else win_length, 1)
    if length > n_fft:
        raise value_error(op, "win_length", f"be at most n_fft={n_fft}", length)
    window = jnp.ones(length, dtype) if window is None else checks.array(op, "window", window)
    window = widened(window) if is_half(window) else window
    require_shape(op, "window", f"have win_length={length} elements", window.shape, (length,))
    return jnp.pad(window, ((n_fft - length) // 2, (n_fft - length + 1) // 2))


@has_traits(RunsPerShard())
def stft(
    x: ArrayLike,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: ArrayLike | None = None,
    center: bool = True,
    pad_mode: str = "reflect",
    normalized: bool = False,
    onesided: bool | None = None,
) -> Array:
    """The spectra of windowed frames of a signal, or of a batch of them: `(..., frequencies, frames)`.

    The hop is a quarter of `n_fft` by default, and the window rectangular. `center` pads each end by half of `n_fft`.
    """
    op = "stft"
    x, n_fft = widened(inexact(op, x)), checks.at_least(op, "n_fft", n_fft, 1)
    if x.ndim not in (1, 2):
        raise value_error(op, "x", "have 1 or 2 dimensions", f"shape {x.shape}")
    if checks.flag(op, "center", center):
        mode = checks.choice(op, "pad_mode", pad_mode, ("reflect", "constant"))
        if mode == "reflect" and x.shape[-1] == 0:
            raise value_error(op, "x", "have samples to reflect", f"shape {x.shape}")
        x = jnp.pad(x, [(0, 0)] * (x.ndim - 1) + [(n_fft // 2, n_fft // 2)], mode)
    frames = _frames(op, x, n_fft, n_fft // 4 if hop_length is None else hop_length)
    frames *= lax.broadcast_to_rank(_window(op, window, win_length, n_fft, x.dtype), frames.ndim)
    onesided = not jnp.iscomplexobj(frames) if onesided is None else checks.flag(op, "onesided", onesided)
    norm = "ortho" if checks.flag(op, "normalized", normalized) else "backward"
    return (real_to_complex if onesided else complex_to_complex)(op, frames, None, -1, norm, True).mT


@op("stft")
def _stft_op(x: Array, window: Array, n_fft: int, hop_length: int, normalized: bool, onesided: bool) -> Array:
    return stft(x, n_fft, hop_length, None, window, False, normalized=normalized, onesided=onesided)


@has_traits(RunsPerShard())
def istft(
    x: ArrayLike,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: ArrayLike | None = None,
    center: bool = True,
    normalized: bool = False,
    onesided: bool = True,
    length: int | None = None,
    return_complex: bool = False,
) -> Array:
    """The signal whose `stft` is nearest to `x`, cut to `length`. It is NaN where no window reaches."""
    op = "istft"
    x, n_fft = widened(inexact(op, x)), checks.at_least(op, "n_fft", n_fft, 1)
    if x.ndim not in (2, 3):
        raise value_error(op, "x", "have 2 or 3 dimensions", f"shape {x.shape}")
    count = n_fft // 2 + 1 if checks.flag(op, "onesided", onesided) else n_fft
    require_equal(op, "x", f"have {count} frequencies", f"shape {x.shape}", x.shape[-2], count)
    if checks.flag(op, "return_complex", return_complex) and onesided:
        raise value_error(op, "onesided", "be False for a complex result", onesided)
    norm = "ortho" if checks.flag(op, "normalized", normalized) else "backward"
    frames = (complex_to_complex if return_complex else complex_to_real)(op, x.mT, n_fft, -1, norm, False)
    window, hop = _window(op, window, win_length, n_fft, x.real.dtype), n_fft // 4 if hop_length is None else hop_length
    signal = _overlapped(op, frames * lax.broadcast_to_rank(window, x.ndim), hop)
    envelope = _overlapped(op, jnp.broadcast_to(window * window, frames.shape[-2:]), hop)
    start = n_fft // 2 if checks.flag(op, "center", center) else 0
    stop = signal.shape[-1] - start if length is None else start + checks.integer(op, "length", length, symbolic=True)
    return signal[..., start:stop] / lax.broadcast_to_rank(envelope[start:stop], signal.ndim)
