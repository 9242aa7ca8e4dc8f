"""Convolutions, pooling, resizing, norms and attention."""

import functools
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from benchmarks.calls.call import SAME, Call, below, fixed, mapped, normal, uniform


def _convolution(name: str, x: Any, weight: Any, **options: Any) -> Call:
    def by_lax(_: Any, x: jax.Array, weight: jax.Array) -> jax.Array:
        stride, dilation = ((options.get(option, 1),) * (x.ndim - 2) for option in ("stride", "dilation"))
        sides = [(options.get("padding", 0),) * 2] * (x.ndim - 2)
        return lax.conv_general_dilated(x, weight, stride, sides, None, dilation, None, options.get("groups", 1))

    is_slow_in_xla = options.get("groups", 1) > 1  # its gradient takes seconds
    return Call(f"nn.{name}", [x, weight], torch=SAME, plain=None if is_slow_in_xla else by_lax, **options)


def _window_maxima(size: int, stride: int, padding: int, _: Any, x: jax.Array) -> jax.Array:
    sizes, strides = ((1, 1, *[n] * (x.ndim - 2)) for n in (size, stride))
    return lax.reduce_window(x, -np.inf, lax.max, sizes, strides, [(0, 0)] * 2 + [(padding,) * 2] * (x.ndim - 2))


def _attention(nn: Any, *heads: Any, **options: Any) -> Any:
    return nn.scaled_dot_product_attention(*(x.transpose(1, 2) for x in heads), **options).transpose(1, 2)


def _convolutions(n: int, c: int, s: int, t: int) -> Iterator[Call]:
    image, signal, video = normal(n, c, s, s), normal(n, 4 * c, 2 * t), normal(2, c // 2, 8, s // 2, s // 2)
    yield _convolution("conv2d 3x3", image, normal(c, c, 3, 3), padding=1)
    yield _convolution("conv2d 1x1", image, normal(4 * c, c, 1, 1))
    yield _convolution("conv2d strided", image, normal(2 * c, c, 3, 3), stride=2, padding=1)
    yield _convolution("conv2d stem", normal(n, 3, 4 * s, 4 * s), normal(c, 3, 7, 7), stride=2, padding=3)
    yield _convolution("conv2d depthwise", image, normal(c, 1, 5, 5), padding=2, groups=c)
    yield _convolution("conv2d dilated", image, normal(c, c, 3, 3), padding=6, dilation=6)
    yield _convolution("conv1d", signal, normal(4 * c, 4 * c, 5), padding=2)
    yield _convolution("conv1d depthwise", signal, normal(4 * c, 1, 31), padding=15, groups=4 * c)
    yield _convolution("conv3d", video, normal(c // 2, c // 2, 3, 3, 3), padding=1)
    yield _convolution("conv3d depthwise", video, normal(c // 2, 1, 3, 3, 3), padding=1, groups=c // 2)
    for rank, x, weight, stride, padding in (
        (1, normal(2, 4 * c, t), normal(4 * c, 2 * c, 16), 8, 4),
        (2, image, normal(c, c // 2, 4, 4), 2, 1),
        (3, video, normal(c // 2, c // 2, 2, 2, 2), 2, 0),
    ):
        name, torch = f"nn.conv{rank}d_transpose", f"conv_transpose{rank}d"
        yield Call(name, [x, weight], stride=stride, padding=padding, torch=torch)


def _pools(n: int, c: int, s: int, t: int) -> Iterator[Call]:
    image = normal(n, c, s, s)
    for rank, x in enumerate((normal(n, 4 * c, 2 * t), image, normal(2, c // 2, 8, s // 2, s // 2)), 1):
        yield Call(f"nn.max_pool{rank}d", [x], 3, 2, 1, torch=SAME, plain=functools.partial(_window_maxima, 3, 2, 1))
        means = lambda nn, x, rank=rank: getattr(nn, f"avg_pool{rank}d")(x, 3, 1, 1, count_include_pad=False)  # noqa: E731
        yield Call(f"nn.avg_pool{rank}d", [x], 3, 1, 1, torch=means)
        yield Call(f"nn.adaptive_avg_pool{rank}d", [x], 6, torch=SAME)
        yield Call(f"nn.adaptive_max_pool{rank}d", [x], 6, torch=SAME)
    yield Call("nn.max_pool2d 13x13", [normal(n, 4 * c, 20, 20)], 13, 1, 6, torch=SAME)
    with_mask = lambda nn, x: nn.max_pool2d(x, 2, return_indices=True)  # noqa: E731
    yield Call("nn.max_pool2d with a mask", [image], 2, return_mask=True, torch=with_mask)
    yield Call("nn.adaptive_avg_pool2d to 1", [image], 1, torch=SAME, plain=lambda _, x: x.mean((2, 3), keepdims=True))
    yield Call("nn.lp_pool2d", [image], 2.0, 2, torch=SAME)
    yield Call("nn.fractional_max_pool2d", [image], s * 2 // 3, random_u=0.3)
    corners = np.broadcast_to(4 * s * np.arange(s)[:, None] + 2 * np.arange(s), (n, c, s, s))
    yield Call("nn.max_unpool2d", [image, fixed(corners.copy())], 2, torch=SAME)
    yield Call("nn.maxout", [image], 2, torch=lambda _, x: x.unflatten(1, (-1, 2)).amax(2))


def _rearrangements(n: int, c: int, s: int) -> Iterator[Call]:
    image = normal(n, c, s, s)
    for mode in ("nearest", "bilinear"):
        resized = lambda _, x, mode=mode: jax.image.resize(x, (n, c, 2 * s, 2 * s), mode)  # noqa: E731
        yield Call(f"nn.interpolate {mode}", [image], scale_factor=2, mode=mode, torch=SAME, plain=resized)
    options = {"size": [8 * s, 16 * s], "mode": "bilinear", "align_corners": True}
    yield Call("nn.interpolate logits", [normal(2, 19, s, 2 * s)], torch=SAME, **options)
    yield Call("nn.interpolate bicubic", [normal(n, 3, 4 * s, 4 * s)], size=[6 * s] * 2, mode="bicubic", torch=SAME)
    grid = uniform(n, s, s, 2, low=-0.9, high=0.9)
    yield Call("nn.grid_sample", [normal(n, c // 2, s, s), grid], align_corners=False, torch=SAME)
    yield Call("nn.affine_grid", [normal(n, 2, 3)], [n, 3, 4 * s, 4 * s], align_corners=False, torch=SAME)
    for mode in ("constant", "reflect"):
        padded = lambda _, x, mode=mode: jnp.pad(x, [(0, 0), (0, 0), (3, 3), (3, 3)], mode)  # noqa: E731
        yield Call(f"nn.pad {mode}", [image], [3] * 4, mode=mode, torch=SAME, plain=padded)
    for name in ("pixel_shuffle", "pixel_unshuffle"):
        yield Call(f"nn.{name}", [image], 2, torch=SAME)
    yield Call(
        "nn.channel_shuffle", [image], 2, torch=lambda _, x: x.unflatten(1, (2, -1)).transpose(1, 2).flatten(1, 2)
    )
    yield Call("nn.temporal_shift", [image], 2)
    yield Call("nn.unfold", [normal(n, c // 4, s, s)], 3, paddings=1, torch=lambda nn, x: nn.unfold(x, 3, padding=1))
    folded = lambda nn, x: nn.fold(x, [s, s], 3, padding=1)  # noqa: E731
    yield Call("nn.fold", [normal(n, c // 4 * 9, s * s)], [s, s], 3, paddings=1, torch=folded)


def _norms(n: int, c: int, s: int, t: int, d: int) -> Iterator[Call]:
    image, tokens, affine = normal(n, c, s, s), normal(n, t, d), [normal(c), normal(c)]
    yield Call(
        "nn.batch_norm training",
        [image, *affine],
        use=lambda f, x, w, b: f(x, 0 * w, 0 * w + 1, w, b, training=True),
        torch=lambda nn, x, w, b: nn.batch_norm(x, None, None, w, b, training=True),
    )
    yield Call(
        "nn.layer_norm",
        [tokens, normal(d), normal(d)],
        use=lambda f, x, w, b: f(x, [d], w, b),
        torch=SAME,
        plain=lambda nn, x, w, b: nn.standardize(x, algorithm="stable") * w + b,
    )
    yield Call("nn.group_norm", [image, *affine], use=lambda f, x, w, b: f(x, 8, weight=w, bias=b), torch=SAME)
    yield Call(
        "nn.instance_norm", [image], torch=SAME, plain=lambda nn, x: nn.standardize(x, (2, 3), algorithm="stable")
    )
    yield Call(
        "nn.rms_norm",
        [tokens, normal(d)],
        use=lambda f, x, w: f(x, [d], w, 1e-5),
        torch=SAME,
        plain=lambda _, x, w: x * lax.rsqrt(jnp.square(x).mean(-1, keepdims=True) + 1e-5) * w,
    )
    yield Call("nn.normalize", [image], torch=SAME, plain=lambda _, x: x / jnp.linalg.norm(x, axis=1, keepdims=True))
    yield Call("nn.local_response_norm", [image], 5, torch=SAME)
    yield Call("nn.cosine_similarity", [tokens, tokens], 2, torch=SAME)
    yield Call("nn.pairwise_distance", [normal(n * t, d)] * 2, torch=SAME)
    yield Call("nn.softmax", [normal(n, 4, t, t)], -1, torch=SAME, plain=SAME)
    yield Call("nn.softmax of channels", [normal(n, 19, 2 * s, 2 * s)], 1, torch=SAME, plain=SAME)
    yield Call("nn.log_softmax", [normal(n * t // 8, 8 * d)], -1, torch=SAME, plain=SAME)


def calls(n: int, c: int, s: int, t: int, d: int) -> Iterator[Call]:
    yield from _convolutions(n, c, s, t)
    yield from _pools(n, c, s, t)
    yield from _rearrangements(n, c, s)
    yield from _norms(n, c, s, t, d)
    yield Call(
        "nn.linear",
        [normal(n, t, d), normal(d, d), normal(d)],
        torch=lambda nn, x, w, b: nn.linear(x, w.T, b),
        plain=lambda _, x, w, b: x @ w + b,
    )
    yield Call("nn.linear of one row", [normal(1, 4 * d), normal(4 * d, 4 * d)], torch="matmul", plain="matmul")
    yield Call("nn.bilinear", [normal(t, c), normal(t, c), normal(c, c, c)], torch=SAME)
    name, plain = "nn.scaled_dot_product_attention", "dot_product_attention"
    yield Call(name, [normal(n, t // 2, 6, 64)] * 3, torch=_attention, plain=plain)
    causal = functools.partial(_attention, is_causal=True)
    yield Call(f"{name} causal", [normal(1, 4 * t, 8, 64)] * 3, is_causal=True, torch=causal, plain=plain)
    heads = [normal(n, t // 2, 6, 64)] * 3
    yield Call("nn.flash_attention", heads, causal=True, torch=causal)
    yield Call("nn.flashmask_attention", heads, causal=True, window_size=t // 8)
    affine = [normal(n * t, d), normal(d), normal(d)]
    yield Call("nn.fused_rms_norm", affine, 1e-6, torch=lambda nn, x, w, b: nn.rms_norm(x, [d], w, 1e-6) + b)
    yield Call("nn.fused_layer_norm", affine, 1e-5, torch=lambda nn, x, w, b: nn.layer_norm(x, [d], w, b))
    rotary = "nn.fused_rotary_position_embedding"
    yield Call(rotary, [normal(n, t, 12, 64)], use=lambda f, x: f(x)[0])
    yield Call("nn.embedding", [below(60 * t, n, t), normal(60 * t, d // 2)], torch=SAME, plain=lambda _, at, x: x[at])
    yield Call("nn.one_hot", [below(80, n, 16 * t)], 80, torch=lambda nn, x: nn.one_hot(x, 80).float(), plain=SAME)
    yield Call("nn.sequence_mask", [mapped(np.ravel, below(t, n, t))], t)
