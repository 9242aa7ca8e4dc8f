"""The places of the largest values in each row, with the earlier of equal values first. NaN counts as the largest."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._base.sizes import is_static
from jaxops._kernels.target import by_platform

_BLOCK = 32
_LEAST_SHARE = 4  # how many times the chosen blocks must fit into a row


def top_places(rows: Array, k: int, largest: bool) -> Array:
    """Without `largest`, those of the smallest."""

    def directly(rows: Array) -> Array:
        return lax.top_k(_keys(rows, largest), k)[1]

    is_long = is_static((rows.shape[-1], k)) and 0 < _LEAST_SHARE * k * _BLOCK <= rows.shape[-1]
    if not is_long or not jnp.issubdtype(rows.dtype, jnp.floating) or rows.itemsize < 2:
        return directly(rows).astype(int)
    return by_platform(rows, cpu=directly, accelerator=lambda rows: _by_blocks(rows, k, largest)).astype(int)


def _keys(values: Array, largest: bool) -> Array:
    """`lax.top_k` orders floats by their bits, which tell the signs of NaN and of zero apart."""
    if not jnp.issubdtype(values.dtype, jnp.floating):
        return values if largest else ~values
    keys = values if largest else -values
    return jnp.where(jnp.isnan(keys), np.nan if largest else -np.nan, jnp.where(keys == 0, 0, keys))


def _by_blocks(rows: Array, k: int, largest: bool) -> Array:
    """The best k values lie in the k blocks with the best maxima, so the keys of the others are never stored."""
    size, lowest = rows.shape[-1], np.iinfo(f"int{8 * rows.itemsize}").min

    def ranks(values: Array) -> Array:
        """Integers in the order of the keys, whose maximum has no rule for NaN."""
        bits = _keys(values, largest).view(f"int{8 * rows.itemsize}")
        return jnp.where(bits < 0, bits ^ ~lowest, bits)

    padded = jnp.pad(ranks(rows), [*[(0, 0)] * (rows.ndim - 1), (0, -size % _BLOCK)], constant_values=lowest)
    maxima = padded.reshape(*rows.shape[:-1], -(-size // _BLOCK), _BLOCK).max(-1)
    starts = jnp.sort(lax.top_k(maxima, k)[1])[..., None] * _BLOCK
    places = lax.collapse(starts + lax.broadcasted_iota(np.int32, (*starts.shape[:-1], _BLOCK), rows.ndim), -2)
    candidates = jnp.where(places < size, ranks(jnp.take_along_axis(rows, places, -1, mode="clip")), lowest)
    return jnp.take_along_axis(places, lax.top_k(candidates, k)[1], -1, mode="promise_in_bounds")
