"""Three blocks of real networks that between them use all six core ops."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import jaxops

Params = dict[str, Array]


def attention_params(rng: np.random.RandomState, width: int) -> Params:
    shapes = {"qkv": (width, 3 * width), "out": (width, width)}
    return {name: jnp.asarray(rng.randn(*shape) / width**0.5, jnp.float32) for name, shape in shapes.items()}


def head_params(rng: np.random.RandomState, width: int, outputs: int, levels: int, side: int = 3) -> list[Array]:
    scale = (width * side * side) ** -0.5
    return [jnp.asarray(rng.randn(outputs, width, side, side) * scale, jnp.float32) for _ in range(levels)]


def _queries_keys_values(params: Params, x: Array, heads: int) -> list[Array]:
    """From (..., tokens, width) to three arrays of (..., tokens, heads, width / heads)."""
    projected = jax.nn.standardize(x) @ params["qkv"]
    return [part.reshape(*x.shape[:-1], heads, -1) for part in jnp.split(projected, 3, axis=-1)]


def _attend(params: Params, q: Array, k: Array, v: Array, bias: Array | float = 0.0) -> Array:
    scores = jnp.einsum("...qhd,...khd->...hqk", q, k) * q.shape[-1] ** -0.5 + bias
    mixed = jnp.einsum("...hqk,...khd->...qhd", jax.nn.softmax(scores), v)
    return mixed.reshape(*mixed.shape[:-2], -1) @ params["out"]


def _windows(x: Array, side: int) -> Array:
    n, h, w, c = x.shape
    return x.reshape(n, h // side, side, w // side, side, c).swapaxes(2, 3).reshape(n, -1, side * side, c)


def shifted_window_block(params: Params, x: Array, window: int, heads: int) -> Array:
    """Swin's attention within shifted windows, on an image of shape (N, H, W, C)."""
    n, h, w, c = x.shape
    shift = window // 2
    # The roll brings opposite edges of the image together. They must not attend to each other.
    wrapped = 2 * (jnp.arange(h) >= h - shift)[:, None] + (jnp.arange(w) >= w - shift)[None, :]
    region = _windows(jaxops.unsqueeze(wrapped, [0, 3]), window)[..., 0]
    apart = jaxops.unsqueeze(region, [2, 3]) != jaxops.unsqueeze(region, [2, 4])

    tokens = _windows(jaxops.roll(x, (-shift, -shift), axis=(1, 2)), window)
    y = _attend(params, *_queries_keys_values(params, tokens, heads), jnp.where(apart, -100.0, 0.0))
    y = y.reshape(n, h // window, w // window, window, window, c).swapaxes(2, 3).reshape(x.shape)
    return x + jaxops.roll(y, (shift, shift), axis=(1, 2))


def rotary_attention(params: Params, x: Array, heads: int) -> Array:
    """Attention over (N, T, C), with positions encoded as rotations in the complex plane."""
    q, k, v = _queries_keys_values(params, x, heads)
    pairs = q.shape[-1] // 2
    angles = jnp.outer(jnp.arange(x.shape[1], dtype=float), 10_000.0 ** (-jnp.arange(pairs, dtype=float) / pairs))
    turns = jaxops.as_complex(jaxops.stack([jnp.cos(angles), jnp.sin(angles)], axis=-1))

    def rotate(t: Array) -> Array:
        points = jaxops.as_complex(t.reshape(*t.shape[:-1], pairs, 2).astype(jnp.float32))
        return jaxops.as_real(points * jaxops.unsqueeze(turns, [0, 2])).reshape(t.shape).astype(t.dtype)

    return x + _attend(params, rotate(q), rotate(k), v)


def detection_head(filters: list[Array], levels: list[Array]) -> Array:
    """One convolution for each (N, C, H, W) level, merged into a row of predictions for each image."""
    maps = [jax.lax.conv(x, kernel, (1, 1), "SAME") for x, kernel in zip(levels, filters)]
    return jaxops.fusion_transpose_flatten_concat(maps, (0, 2, 3, 1), 1, 1)
