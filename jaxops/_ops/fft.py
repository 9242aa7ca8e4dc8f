"""Discrete Fourier transforms.

`n` or `s` crops the input or pads it with zeros, and for a real result gives its length. `norm` says which direction is
divided by the length: "backward", "forward", or with "ortho" both, by its root.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike, DTypeLike

from jaxops._base import checks, dtypes, numbers
from jaxops._base.checks import Ints, value_error
from jaxops._base.declare import Complexes, has_traits, op
from jaxops._base.dtypes import widened
from jaxops._base.numbers import Real
from jaxops._base.sizes import require_at_least
from jaxops._base.traits import AlongAxis, RunsPerShard
from jaxops._ops.shared.host import as_count
from jaxops._ops.shared.promotion import inexact, real_valued

_OPPOSITE = {"backward": "forward", "ortho": "ortho", "forward": "backward"}


def _arguments(op: str, x: Array, s: Any, axes: Any, norm: str, reverse: bool = False) -> tuple[Array, Any, Any, str]:
    """What NumPy's functions take. With `reverse`, they scale as their inverse would."""
    sizes = None if s is None else checks.integers(op, "n or s", s, symbolic=True)
    axes = checks.axes(op, "axes", range(-len(sizes or x.shape), 0) if axes is None else axes, x.ndim)
    if not axes or (sizes is not None and len(sizes) != len(axes)):
        raise value_error(op, "axes", f"name at least one axis, and one for each size in s={s}", axes)
    for size in sizes or ():
        require_at_least(op, "n or s", "be positive", sizes, size, 1)
    norm = checks.choice(op, "norm", norm, tuple(_OPPOSITE))
    return widened(x), sizes, axes, _OPPOSITE[norm] if reverse else norm


def _transformed(function: Any, x: Array, sizes: Any, axes: Any, norm: str, last: Callable[[int], int]) -> Array:
    """JAX has no transform of no points. `last` gives the result's size along the last of `axes`."""
    if sizes is not None or all(x.shape[axis] != 0 for axis in axes):
        return function(x, sizes, axes, norm)
    shape = [last(size) if axis == axes[-1] else size for axis, size in enumerate(x.shape)]
    return jnp.zeros(shape, x.real.dtype if function is jnp.fft.irfftn else jnp.promote_types(x.dtype, np.complex64))


def complex_to_complex(op: str, x: Any, s: Any, axes: Any, norm: str, forward: bool) -> Array:
    function = jnp.fft.fftn if forward else jnp.fft.ifftn
    return _transformed(function, *_arguments(op, inexact(op, x), s, axes, norm), last=lambda n: n)


def real_to_complex(op: str, x: Any, s: Any, axes: Any, norm: str, forward: bool) -> Array:
    x, s, axes, norm = _arguments(op, real_valued(op, x), s, axes, norm, not forward)
    out = _transformed(jnp.fft.rfftn, x, s, axes, norm, lambda n: n // 2 + 1)
    return out if forward else out.conj()


def complex_to_real(op: str, x: Any, s: Any, axes: Any, norm: str, forward: bool) -> Array:
    x, s, axes, norm = _arguments(op, inexact(op, x), s, axes, norm, forward)
    if s is None:
        require_at_least(op, "x", "have 2 elements or more along the last axis", x.shape, x.shape[axes[-1]], 2)
    return _transformed(jnp.fft.irfftn, x.conj() if forward else x, s, axes, norm, lambda n: 2 * n - 2)


@op("fft_c2c", traits=[AlongAxis("axes")])
def _c2c_op(x: Complexes, axes: Sequence[int], normalization: str, forward: bool) -> Array:
    return complex_to_complex("fft_c2c", x, None, axes, normalization, forward)


@op("fft_r2c", traits=[AlongAxis("axes")])
def _r2c_op(x: Array, axes: Sequence[int], normalization: str, forward: bool, onesided: bool) -> Array:
    return (real_to_complex if onesided else complex_to_complex)("fft_r2c", x, None, axes, normalization, forward)


@op("fft_c2r", traits=[AlongAxis("axes")])
def _c2r_op(x: Complexes, axes: Sequence[int], normalization: str, forward: bool, last_dim_size: int = 0) -> Array:
    leading = [x.shape[axis] for axis in checks.axes("fft_c2r", "axes", axes, x.ndim)[:-1]]
    sizes = [*leading, last_dim_size] if last_dim_size else None
    return complex_to_real("fft_c2r", x, sizes, axes, normalization, forward)


@has_traits(RunsPerShard())
def fft(x: ArrayLike, n: int | None = None, axis: int = -1, norm: str = "backward") -> Array:
    """The transform along one axis."""
    return complex_to_complex("fft", x, n, -1 if axis is None else axis, norm, True)


@has_traits(RunsPerShard())
def fft2(x: ArrayLike, s: Ints | None = None, axes: Ints = (-2, -1), norm: str = "backward") -> Array:
    """`fftn` over two axes."""
    return complex_to_complex("fft2", x, s, axes, norm, True)


@has_traits(RunsPerShard())
def fftn(x: ArrayLike, s: Ints | None = None, axes: Ints | None = None, norm: str = "backward") -> Array:
    """`fft` over several axes: by default the last `len(s)`, or all."""
    return complex_to_complex("fftn", x, s, axes, norm, True)


@has_traits(RunsPerShard())
def ifft(x: ArrayLike, n: int | None = None, axis: int = -1, norm: str = "backward") -> Array:
    """The inverse transform along one axis."""
    return complex_to_complex("ifft", x, n, -1 if axis is None else axis, norm, False)


@has_traits(RunsPerShard())
def ifft2(x: ArrayLike, s: Ints | None = None, axes: Ints = (-2, -1), norm: str = "backward") -> Array:
    """`ifftn` over two axes."""
    return complex_to_complex("ifft2", x, s, axes, norm, False)


@has_traits(RunsPerShard())
def ifftn(x: ArrayLike, s: Ints | None = None, axes: Ints | None = None, norm: str = "backward") -> Array:
    """`ifft` over several axes: by default the last `len(s)`, or all."""
    return complex_to_complex("ifftn", x, s, axes, norm, False)


@has_traits(RunsPerShard())
def rfft(x: ArrayLike, n: int | None = None, axis: int = -1, norm: str = "backward") -> Array:
    """The non-negative frequencies of a real signal along one axis."""
    return real_to_complex("rfft", x, n, -1 if axis is None else axis, norm, True)


@has_traits(RunsPerShard())
def rfft2(x: ArrayLike, s: Ints | None = None, axes: Ints = (-2, -1), norm: str = "backward") -> Array:
    """`rfftn` over two axes."""
    return real_to_complex("rfft2", x, s, axes, norm, True)


@has_traits(RunsPerShard())
def rfftn(x: ArrayLike, s: Ints | None = None, axes: Ints | None = None, norm: str = "backward") -> Array:
    """`rfft` over several axes: by default the last `len(s)`, or all."""
    return real_to_complex("rfftn", x, s, axes, norm, True)


@has_traits(RunsPerShard())
def irfft(x: ArrayLike, n: int | None = None, axis: int = -1, norm: str = "backward") -> Array:
    """The real signal with these non-negative frequencies along one axis."""
    return complex_to_real("irfft", x, n, -1 if axis is None else axis, norm, False)


@has_traits(RunsPerShard())
def irfft2(x: ArrayLike, s: Ints | None = None, axes: Ints = (-2, -1), norm: str = "backward") -> Array:
    """`irfftn` over two axes."""
    return complex_to_real("irfft2", x, s, axes, norm, False)


@has_traits(RunsPerShard())
def irfftn(x: ArrayLike, s: Ints | None = None, axes: Ints | None = None, norm: str = "backward") -> Array:
    """`irfft` over several axes: by default the last `len(s)`, or all."""
    return complex_to_real("irfftn", x, s, axes, norm, False)


@has_traits(RunsPerShard())
def hfft(x: ArrayLike, n: int | None = None, axis: int = -1, norm: str = "backward") -> Array:
    """The real spectrum of a Hermitian signal, given its first half, along one axis."""
    return complex_to_real("hfft", x, n, -1 if axis is None else axis, norm, True)


@has_traits(RunsPerShard())
def hfft2(x: ArrayLike, s: Ints | None = None, axes: Ints = (-2, -1), norm: str = "backward") -> Array:
    """`hfftn` over two axes."""
    return complex_to_real("hfft2", x, s, axes, norm, True)


@has_traits(RunsPerShard())
def hfftn(x: ArrayLike, s: Ints | None = None, axes: Ints | None = None, norm: str = "backward") -> Array:
    """`hfft` over several axes: by default the last `len(s)`, or all."""
    return complex_to_real("hfftn", x, s, axes, norm, True)


@has_traits(RunsPerShard())
def ihfft(x: ArrayLike, n: int | None = None, axis: int = -1, norm: str = "backward") -> Array:
    """The first half of the Hermitian signal with this real spectrum along one axis."""
    return real_to_complex("ihfft", x, n, -1 if axis is None else axis, norm, False)


@has_traits(RunsPerShard())
def ihfft2(x: ArrayLike, s: Ints | None = None, axes: Ints = (-2, -1), norm: str = "backward") -> Array:
    """`ihfftn` over two axes."""
    return real_to_complex("ihfft2", x, s, axes, norm, False)


@has_traits(RunsPerShard())
def ihfftn(x: ArrayLike, s: Ints | None = None, axes: Ints | None = None, norm: str = "backward") -> Array:
    """`ihfft` over several axes: by default the last `len(s)`, or all."""
    return real_to_complex("ihfftn", x, s, axes, norm, False)


def _frequencies(op: str, function: Any, n: int, d: Real, dtype: Any) -> Array:
    d = numbers.not_zero(op, "d", d)
    dtype = dtypes.from_argument(op, dtype, np.float32)
    return function(checks.at_least(op, "n", as_count(n), 1), d).astype(dtype if dtype.kind not in "iu" else np.float32)


def fftfreq(n: int, d: Real = 1.0, dtype: DTypeLike | None = None) -> Array:
    """The frequencies that `fft` gives for `n` samples, `d` apart."""
    return _frequencies("fftfreq", jnp.fft.fftfreq, n, d, dtype)


def rfftfreq(n: int, d: Real = 1.0, dtype: DTypeLike | None = None) -> Array:
    """The frequencies that `rfft` gives for `n` samples, `d` apart."""
    return _frequencies("rfftfreq", jnp.fft.rfftfreq, n, d, dtype)


def fftshift(x: ArrayLike, axes: Ints | None = None) -> Array:
    """Move frequency 0 to the middle of these axes, by default all."""
    x = checks.array("fftshift", "x", x)
    return jnp.fft.fftshift(x, None if axes is None else checks.axes("fftshift", "axes", axes, x.ndim))


def ifftshift(x: ArrayLike, axes: Ints | None = None) -> Array:
    """Undo `fftshift`."""
    x = checks.array("ifftshift", "x", x)
    return jnp.fft.ifftshift(x, None if axes is None else checks.axes("ifftshift", "axes", axes, x.ndim))
